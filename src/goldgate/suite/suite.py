"""A suite is its settings and where they came from: a file, or Python code."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import msgspec
from msgspec import field

from goldgate.errors import InputError
from goldgate.records import GoldenExample
from goldgate.suite.check_keys import ANY_OF, inner_keys, takes_mapping
from goldgate.suite.settings import (
    _fill,
    _is_text,
    _name_plugins,
    _protect_nearest_env_file,
    apply_override,
    find_suite,
    read_env_file,
    variables_in,
)
from goldgate.suite.spec import (
    AgentSpec,
    SuiteFile,
    WorkspaceSpec,
)
from goldgate.system.files.document import Document, convert, read_yaml
from goldgate.system.importing import import_callable, import_object
from goldgate.system.layout import RunFolder
from goldgate.system.redaction import is_secret_name


class SuiteCode(NamedTuple):
    """What a suite that is written in Python has beyond its settings."""

    functions: Mapping[str, Callable[..., Any] | None]
    """By the name that the settings give each. None for one that lives in a worker process."""
    source: str | None = None
    """Where the suite can be imported from, as `file.py:name`, if that is known."""


class Suite(SuiteFile, kw_only=True):
    """A suite and where it lives. One that is built in code needs no file at its `path`."""

    path: Path
    written: Document = field(default_factory=lambda: Document(None, {}))
    """The file's values with any `--set`, before `${NAME}` was filled in."""
    overrides: dict[str, Any] = field(default_factory=dict)
    cases: Sequence[dict[str, Any]] | None = None
    """Those that a suite in Python has in the place of a `dataset`."""
    code: SuiteCode | None = None

    @staticmethod
    def of(
        *,
        name: str = "goldgate",
        cases: Iterable[GoldenExample | Mapping[str, Any]] | None = None,
        folder: str | PathLike[str] = ".",
        **settings: Any,
    ) -> "Suite":
        """A suite with no file. It takes a suite file's keys, with functions for `file.py:name`.

        `name` names its runs in the store, and `folder` is what its paths are relative to.
        """

        return suite_of(name, cases, Path(folder), settings)

    @property
    def runs(self) -> RunFolder:
        return RunFolder(self.folder, self.path.stem)

    @property
    def reference(self) -> str:
        """How a command names the suite. Empty for one that only a program has."""
        return (self.code.source or "") if self.code else str(self.path)

    @property
    def agent_specs(self) -> list[AgentSpec]:
        return [spec for spec in (self.agent, *self.agents.values()) if spec]

    @property
    def python_targets(self) -> list[str]:
        """The `file.py:name` of each of the user's functions."""
        agents = [spec.python for spec in self.agent_specs if spec.python]
        return [*agents, *self.checks.values(), *self.helper_targets]

    @property
    def helper_targets(self) -> list[str]:
        """Those that a trial runs beside its agent and its checks."""
        return [
            *filter(None, [self.environment, self.simulator.python if self.simulator else None])
        ]

    @property
    def workspace_spec(self) -> WorkspaceSpec | None:
        given = self.workspace
        return WorkspaceSpec(folder=given) if isinstance(given, str) else given

    @property
    def answer_paths(self) -> list[Path]:
        """What holds the right answers, and so is kept from an agent in a workspace."""
        folders = [self.folder / name for name in (self.baselines, self.reports) if name]
        paths = [*self.dataset_paths, *folders, self.path]
        return [path for path in paths if path.resolve() != self.folder.resolve()]

    @property
    def folder(self) -> Path:
        """What the suite's paths are relative to."""
        return self.path.parent

    @property
    def dataset_paths(self) -> list[Path]:
        names = [self.dataset] if isinstance(self.dataset, str) else self.dataset
        return [self.folder / name for name in names]

    def place(self, error: InputError, *keys: str) -> InputError:
        """The error, at the line of these keys in the suite file, or at the flag that set them."""
        if flag := self.written.flag(keys):
            return error.at(flag)
        return error.at(self.reference or None, self.written.line(keys))

    def __repr__(self) -> str:
        return f"Suite({str(self.path)!r})"  # The fields may hold keys.


_PYTHON_SUITE = re.compile(r".+\.py:[\w.]+", re.DOTALL)


def load_suite(
    path: str | PathLike[str] = ".", overrides: Mapping[str, Any] | None = None
) -> Suite:
    """Read and check a suite file, or import a suite that is named as `file.py:name`.

    `overrides` maps dotted keys, like `gate.confirm`, to values.
    """
    return read_suite(path, overrides or {})


def is_python_suite(path: str | PathLike[str]) -> bool:
    return bool(_PYTHON_SUITE.fullmatch(os.fspath(path)))


def read_suite(
    path: str | PathLike[str], overrides: Mapping[str, Any], *, need_secrets: bool = True
) -> Suite:
    """Without `need_secrets`, a variable that is named like a secret may be unset."""
    if is_python_suite(path):
        return with_overrides(import_suite(os.fspath(path)), overrides)

    file = find_suite(path)
    written = read_yaml(file, _is_text)
    if not isinstance(written.data, dict):
        fix = "a suite is a mapping with `dataset` and `agent`; `goldgate init` writes one"
        raise InputError("this is not a suite", fix, file, 1)
    expected, own = written.data.get("expected"), written.data.get("checks")
    if isinstance(expected, dict) and not takes_mapping(str(written.data.get("match"))):
        inner = inner_keys(own if isinstance(own, dict) else ())
        if not inner.isdisjoint(expected.keys() - {ANY_OF}):  # Only now are they known as checks.
            written = read_yaml(file, partial(_is_text, inner=inner))
    for key, value in overrides.items():
        apply_override(written, key, value)
    blanks = () if need_secrets else filter(is_secret_name, variables_in(written.data))
    suite = build_suite(written, file, defaults=dict.fromkeys(blanks, ""))
    suite.overrides = dict(overrides)
    return suite


def with_overrides(suite: Suite, overrides: Mapping[str, Any]) -> Suite:
    """A copy of a suite that is written in Python, with these dotted keys set."""
    if not overrides:
        return suite
    written = deepcopy(suite.written)
    for key, value in overrides.items():
        apply_override(written, key, value)
    changed = build_suite(written, suite.path)
    changed.overrides, changed.code = dict(overrides), suite.code
    changed.cases = None if "dataset" in overrides else suite.cases
    return changed


def build_suite(
    written: Document,
    file: Path,
    variables: Mapping[str, str] | None = None,
    defaults: Mapping[str, str] | None = None,
) -> Suite:
    """The suite that these values give. `variables` win over the environment; `defaults` do not."""
    known = {**os.environ, **(variables or {})}
    env_file = _fill(written, written.data.get("env_file"), ("env_file",), known)
    from_file = read_env_file(file.parent, env_file if isinstance(env_file, str) else None)
    _protect_nearest_env_file(file.parent)
    filled = _fill(written, written.data, (), {**(defaults or {}), **from_file, **known})
    settings = convert(replace(written, data=_name_plugins(filled)), SuiteFile)
    suite = Suite(**msgspec.structs.asdict(settings), path=file, written=written)
    _check_paths(suite)
    return suite


def _check_paths(suite: Suite) -> None:
    """Refuse now what would otherwise fail after the calls were paid for."""
    for key in ("baselines", "reports"):
        if (name := getattr(suite, key)) is None:
            continue
        try:
            (suite.folder / name).stat()
        except FileNotFoundError:
            continue
        except (OSError, ValueError) as error:
            cause = f"`{key}` cannot be used: {getattr(error, 'strerror', error)}"
            raise suite.written.error((key,), cause, "name another folder") from None
        if key == "reports" and not (suite.folder / name).is_dir():
            raise suite.written.error((key,), f"`reports` is the file {name}", "name a folder")


_NAME = re.compile(r"\w[\w .-]*")


def suite_of(
    name: str, cases: Iterable[Any] | None, folder: Path, settings: Mapping[str, Any]
) -> Suite:
    """The settings are read as a suite file's are, with a name in the place of each function."""
    if not _NAME.fullmatch(name):
        fix = "it names a folder of the store, so use letters, digits, `-` and `_`"
        raise InputError(f"`{name}` cannot be a suite's name", fix)
    if cases is not None and "dataset" in settings:
        raise InputError("the suite has both `cases` and a `dataset`", "keep one of them")
    functions: dict[str, Callable[..., Any]] = {}

    def written(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: written(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [written(item) for item in value]
        if not callable(value):
            return os.fspath(value) if isinstance(value, os.PathLike) else value
        target = _name_of(value, folder)
        while functions.setdefault(target, value) is not value:
            target += "'"
        return target

    def agent(value: Any) -> Any:
        return {"python": value} if callable(value) or isinstance(value, str) else value

    data = dict(settings)
    if "agent" in data:
        data["agent"] = agent(data["agent"])
    if callable(data.get("simulator")):
        data["simulator"] = agent(data["simulator"])
    if isinstance(data.get("agents"), Mapping):
        data["agents"] = {key: agent(value) for key, value in data["agents"].items()}
    suite = build_suite(Document(None, written(data)), folder / f"{name}.py")
    suite.cases = None if cases is None else [_as_row(case, suite) for case in cases]
    suite.code = SuiteCode(functions)
    return suite


def _as_row(case: Any, suite: Suite) -> dict[str, Any]:
    """As a file would hold it, so that the agent gets the same values wherever it runs."""
    if not isinstance(case, GoldenExample | Mapping):
        raise InputError(f"the case {case!r:.60} is no GoldenExample", "give one, or a dict")
    try:
        row: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(case))
    except (TypeError, UnicodeEncodeError) as error:
        name = case.id if isinstance(case, GoldenExample) else case.get("id", "")
        fix = "a case is stored, so give it JSON values, and let the agent build its objects"
        raise InputError(f"the case `{name}` cannot be written as JSON: {error}", fix) from error
    if isinstance(case, GoldenExample) and case.simulated_user is None:
        del row["simulated_user"]
    elif isinstance(case, GoldenExample) and not suite.simulator:
        cause = f"nobody plays the `simulated_user` of the case `{case.id}`"
        raise InputError(cause, "give the suite a `simulator`")
    return row


def _name_of(function: Callable[..., Any], folder: Path) -> str:
    """`file.py:name`, which baselines record and a resume checks. It may not be importable."""
    named = getattr(function, "func", function)
    module = getattr(named, "__module__", None) or ""
    if file := getattr(sys.modules.get(module), "__file__", None):
        with suppress(ValueError):
            module = Path(file).resolve().relative_to(folder.resolve()).as_posix()
    return f"{module}:{getattr(named, '__qualname__', type(named).__qualname__)}"


def import_suite(source: str) -> Suite:
    """The suite that `file.py:name` names."""
    suite = import_object(source, Path())
    if not isinstance(suite, Suite):
        raise InputError(f"`{source}` is a {type(suite).__name__}", "name a `Suite.of(...)`")
    return found_at(suite, source)


def found_at(suite: Suite, source: str) -> Suite:
    """A copy that knows how a command names it."""
    functions = suite.code.functions if suite.code else {}
    return msgspec.structs.replace(suite, code=SuiteCode(functions, source))


def load_function(suite: Suite, target: str) -> Callable[..., Any]:
    """The agent or check that the suite's settings name."""
    code = suite.code
    if code is None or target not in code.functions:
        return import_callable(target, suite.folder)
    if function := code.functions[target]:
        return function
    if code.source is None:
        return import_callable(target, suite.folder)
    imported = import_suite(code.source).code
    if not (function := imported and imported.functions.get(target)):
        raise InputError(f"`{code.source}` no longer has {target}", "run the command again")
    return function


def for_another_process(suite: Suite) -> Suite:
    """A copy without its cases and functions. That process imports the functions for itself."""
    if suite.code is None:
        return suite
    code = SuiteCode(dict.fromkeys(suite.code.functions), suite.code.source)
    return msgspec.structs.replace(suite, cases=None, code=code)


def require_importable(suite: Suite, target: str) -> None:
    """Refuse a function that another process could not import, or would find another for."""
    code = suite.code
    if code is None or code.source or not (function := code.functions.get(target)):
        return
    module = getattr(function, "__module__", "__main__")
    try:
        found = module != "__main__" and resolve_name(f"{module}:{target.rpartition(':')[2]}")
    except (ValueError, AttributeError, ImportError):
        found = None
    if found is not function:
        fix = "define it at the top of a module, or run the suite as `goldgate run file.py:name`"
        raise InputError(f"another process cannot import {target}", fix)
