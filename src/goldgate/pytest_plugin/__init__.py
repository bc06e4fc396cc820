"""pytest's entry point. Every project that has goldgate installed loads it, so it imports nothing
of goldgate until it meets a suite."""

from fnmatch import fnmatch
from pathlib import Path

import pytest

_SUITE_FILES = ["goldgate.yaml", "goldgate.yml", "*.goldgate.yaml"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "goldgate_suites", "names of the files that are goldgate suites", "args", _SUITE_FILES
    )
    group = parser.getgroup("goldgate", "goldgate suites")
    group.addoption(
        "--goldgate-baseline",
        metavar="VERSION|PATH|git:REF",
        help="gate against this baseline, not the current one",
    )
    group.addoption("--goldgate-trials", type=int, metavar="N", help="trials of each case")
    group.addoption("--goldgate-live", action="store_true", help="replay nothing")
    group.addoption(
        "--goldgate-set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key of the suite; repeatable",
    )


def pytest_configure(config: pytest.Config) -> None:
    # -k matches markers too, so one named `goldgate` would make `-k gate` pick every case.
    config.addinivalue_line("markers", "golden: a case of a goldgate suite, or its gate")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not _matches(file_path, parent.config.getini("goldgate_suites")):
        return None
    if file_path.suffix == ".py":
        # pytest itself collects a module that is named as tests are, or on its command line.
        is_collected = parent.session.isinitpath(file_path) or _matches(
            file_path, parent.config.getini("python_files")
        )
        if is_collected:
            return None
        return pytest.Module.from_parent(parent, path=file_path)
    from goldgate.pytest_plugin.items import SuiteFile

    # -k matches a file's name too, and `-k gate` should not pick all of `goldgate.yaml`.
    name = file_path.stem.removesuffix("goldgate").rstrip(".") or "suite"
    return SuiteFile.from_parent(parent, path=file_path, name=name)


def pytest_pycollect_makeitem(
    collector: pytest.Collector, name: str, obj: object
) -> pytest.Collector | None:
    """A `Suite.of(...)` at the top of a module is collected, unless its name starts with `_`."""
    is_suite = type(obj).__module__ == "goldgate.suite.suite" and getattr(obj, "code", None)
    if not is_suite or name.startswith("_") or not isinstance(collector, pytest.Module):
        return None
    from goldgate.pytest_plugin.items import PythonSuite

    return PythonSuite.from_parent(collector, name=name)


def _matches(path: Path, patterns: list[str]) -> bool:
    return any(fnmatch(path.name, each.partition(":")[0]) for each in patterns)
