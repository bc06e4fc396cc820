"""A suite is its settings together with where they came from: a file, or Python code."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import msgspec
from msgspec import field

from goldgate.errors import InputError
from goldgate.records import GoldenExample
from goldgate.suite.settings import (
    apply_override,
    find_suite,
    read_suite_file,
    resolve_settings,
    variables_in,
)
from goldgate.suite.spec import AgentSpec, SuiteFile, WorkspaceSpec
from goldgate.system.files.document import Document
from goldgate.system.importing import import_callable, import_object
from goldgate.system.layout import RunFolder
from goldgate.system.redaction import is_secret_name

_PYTHON_SUITE = re.compile(r".+\.py:[\w.]+", re.DOTALL)
_NAME = re.compile(r"\w[\w .-]*")


class SuiteCode(NamedTuple):
    """A suite that is written in Python has this beyond its settings."""

    functions: Mapping[str, Callable[..., Any] | None]
    """Each function is under the name that the settings give it. It is None in a worker's copy."""
    source: str | None = None
    """The suite can be imported from this `file.py:name`, if that is known."""


class Suite(SuiteFile, kw_only=True):
    """This is a suite and where it lives. One that is built in code needs no file at its `path`."""

    path: Path
    written: Document = field(default_factory=lambda: Document(None, {}))
    """These are the file's values with any `--set`, before `${NAME}` was filled in."""
    overrides: dict[str, Any] = field(default_factory=dict)
    cases: Sequence[dict[str, Any]] | None = None
    """A suite in Python may have these in the place of a `dataset`."""
    code: SuiteCode | None = None

    @staticmethod
    def of(
        *,
        name: str = "goldgate",
        cases: Iterable[GoldenExample | Mapping[str, Any]] | None = None,
        folder: str | PathLike[str] = ".",
        **settings: Any,
    ) -> "Suite":
        """Make a suite from a suite file's keys, with functions in the place of `file.py:name`.

        `name` names its runs in the store, and `folder` is what its paths are relative to.
        """

        return _suite_of(name, cases, Path(folder), settings)

    @property
    def runs(self) -> RunFolder:
        return RunFolder(self.folder, self.path.stem)

    @property
    def reference(self) -> str:
        """Return how a command names the suite. That is empty for one that only a program has."""
        if self.code:
            return self.code.source or ""
        return str(self.path)

    @property
    def agent_specs(self) -> list[AgentSpec]:
        return [spec for spec in (self.agent, *self.agents.values()) if spec]

    @property
    def python_targets(self) -> list[str]:
        """Return the `file.py:name` of each of the user's functions."""
        agents = [spec.python for spec in self.agent_specs if spec.python]
        return [*agents, *self.checks.values(), *self.helper_targets]

    @property
    def helper_targets(self) -> list[str]:
        """Return the user's functions that a trial runs beside its agent and its checks."""
        targets = []
        if self.environment:
            targets.append(self.environment)
        if self.simulator and self.simulator.python:
            targets.append(self.simulator.python)
        return targets

    @property
    def workspace_spec(self) -> WorkspaceSpec | None:
        if isinstance(self.workspace, str):
            return WorkspaceSpec(folder=self.workspace)
        return self.workspace

    @property
    def answer_paths(self) -> list[Path]:
        """Return the paths that hold the right answers, which an agent's workspace leaves out."""
        folders = [self.folder / name for name in (self.baselines, self.reports) if name]
        paths = [*self.dataset_paths, *folders, self.path]
        return [path for path in paths if path.resolve() != self.folder.resolve()]

    @property
    def folder(self) -> Path:
        """Return the folder that the suite's paths are relative to."""
        return self.path.parent

    @property
    def dataset_paths(self) -> list[Path]:
        if isinstance(self.dataset, str):
            return [self.folder / self.dataset]
        return [self.folder / name for name in self.dataset]

    def place(self, error: InputError, *keys: str) -> InputError:
        """Return the error at the line of these keys, or at the flag that set them."""
        flag = self.written.flag(keys)
        if flag:
            return error.at(flag)
        return error.at(self.reference or None, self.written.line(keys))

    def __repr__(self) -> str:
        return f"Suite({str(self.path)!r})"  # The fields may hold keys.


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
    """Load a suite. Without `need_secrets`, a variable with a secret's name may be unset."""
    if is_python_suite(path):
        return with_overrides(import_suite(os.fspath(path)), overrides)
    file = find_suite(path)
    written = read_suite_file(file)
    for key, value in overrides.items():
        apply_override(written, key, value)
    defaults = {}
    if not need_secrets:
        defaults = {name: "" for name in variables_in(written.data) if is_secret_name(name)}
    suite = build_suite(written, file, defaults=defaults)
    suite.overrides = dict(overrides)
    return suite


def with_overrides(suite: Suite, overrides: Mapping[str, Any]) -> Suite:
    """Return a copy of a suite that is written in Python, with these dotted keys set."""
    if not overrides:
        return suite
    written = deepcopy(suite.written)
    for key, value in overrides.items():
        apply_override(written, key, value)
    changed = build_suite(written, suite.path)
    changed.overrides = dict(overrides)
    changed.code = suite.code
    if "dataset" not in overrides:
        changed.cases = suite.cases
    return changed


def build_suite(
    written: Document,
    file: Path,
    variables: Mapping[str, str] | None = None,
    defaults: Mapping[str, str] | None = None,
) -> Suite:
    """Make a suite of these values. `variables` win over the environment, and `defaults` do not."""
    settings = resolve_settings(written, file.parent, variables or {}, defaults or {})
    return Suite(**msgspec.structs.asdict(settings), path=file, written=written)


def _suite_of(
    name: str, cases: Iterable[Any] | None, folder: Path, settings: Mapping[str, Any]
) -> Suite:
    """Read the settings as a suite file's are read, with a name in the place of each function."""
    if not _NAME.fullmatch(name):
        fix = "it names a folder of the store, so use letters, digits, `-` and `_`"
        raise InputError(f"`{name}` cannot be a suite's name", fix)
    if cases is not None and "dataset" in settings:
        raise InputError("the suite has both `cases` and a `dataset`", "keep one of them")
    data = dict(settings)
    if "agent" in data:
        data["agent"] = _as_section(data["agent"])
    if callable(data.get("simulator")):
        data["simulator"] = _as_section(data["simulator"])
    if isinstance(data.get("agents"), Mapping):
        data["agents"] = {key: _as_section(agent) for key, agent in data["agents"].items()}

    functions: dict[str, Callable[..., Any]] = {}
    written = Document(None, _as_written(data, folder, functions))
    suite = build_suite(written, folder / f"{name}.py")
    suite.code = SuiteCode(functions)
    if cases is not None:
        suite.cases = [_as_row(case, suite) for case in cases]
    return suite


def _as_section(agent: Any) -> Any:
    """Spell out a bare function, or its name, as `{python: ...}`."""
    if callable(agent) or isinstance(agent, str):
        return {"python": agent}
    return agent


def _as_written(value: Any, folder: Path, functions: dict[str, Callable[..., Any]]) -> Any:
    """Return the value as a suite file would have it, and add its functions to `functions`."""
    if isinstance(value, Mapping):
        return {key: _as_written(item, folder, functions) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_written(item, folder, functions) for item in value]
    if callable(value):
        target = _name_of(value, folder)
        while target in functions and functions[target] is not value:
            target += "'"  # Two lambdas have the same name.
        functions[target] = value
        return target
    if isinstance(value, PathLike):
        return os.fspath(value)
    return value


def _as_row(case: Any, suite: Suite) -> dict[str, Any]:
    """Return a case as a file would hold it, so the agent gets the same values wherever it runs."""
    if isinstance(case, GoldenExample):
        case_id = case.id
    elif isinstance(case, Mapping):
        case_id = case.get("id", "")
    else:
        raise InputError(f"the case {case!r:.60} is no GoldenExample", "give one, or a dict")
    try:
        row: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(case))
    except (TypeError, UnicodeEncodeError) as error:
        fix = "a case is stored, so give it JSON values, and let the agent build its objects"
        raise InputError(f"the case `{case_id}` cannot be written as JSON: {error}", fix) from error
    if isinstance(case, GoldenExample):
        if case.simulated_user is None:
            del row["simulated_user"]
        elif not suite.simulator:
            cause = f"nobody plays the `simulated_user` of the case `{case_id}`"
            raise InputError(cause, "give the suite a `simulator`")
    return row


def _name_of(function: Callable[..., Any], folder: Path) -> str:
    """Return the `file.py:name` that baselines record for a function. It may not be importable."""
    named = getattr(function, "func", function)  # A partial is named for the function in it.
    module = getattr(named, "__module__", None) or ""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file:
        with suppress(ValueError):
            module = Path(file).resolve().relative_to(folder.resolve()).as_posix()
    return f"{module}:{getattr(named, '__qualname__', type(named).__qualname__)}"


def import_suite(source: str) -> Suite:
    """Import the suite that `file.py:name` names."""
    suite = import_object(source, Path())
    if not isinstance(suite, Suite):
        raise InputError(f"`{source}` is a {type(suite).__name__}", "name a `Suite.of(...)`")
    return found_at(suite, source)


def found_at(suite: Suite, source: str) -> Suite:
    """Return a copy of the suite that knows how a command names it."""
    code = suite.code or SuiteCode({})
    return msgspec.structs.replace(suite, code=SuiteCode(code.functions, source))


def load_function(suite: Suite, target: str) -> Callable[..., Any]:
    """Return the user's function that the suite's settings name."""
    code = suite.code
    if code is None or target not in code.functions:
        return import_callable(target, suite.folder)
    function = code.functions[target]
    if function:
        return function
    # This is a worker's copy of a Python suite, which came without its functions.
    if code.source is None:
        return import_callable(target, suite.folder)
    imported = import_suite(code.source).code or SuiteCode({})
    function = imported.functions.get(target)
    if not function:
        raise InputError(f"`{code.source}` no longer has {target}", "run the command again")
    return function


def for_another_process(suite: Suite) -> Suite:
    """Return a copy without cases and functions. That process imports the functions for itself."""
    if suite.code is None:
        return suite
    code = SuiteCode(dict.fromkeys(suite.code.functions), suite.code.source)
    return msgspec.structs.replace(suite, cases=None, code=code)


def require_importable(suite: Suite, target: str) -> None:
    """Refuse a function that another process could not import, or would find another for."""
    if suite.code is None or suite.code.source:
        return
    function = suite.code.functions.get(target)
    if not function:
        return
    module = getattr(function, "__module__", "__main__")
    name = target.rpartition(":")[2]
    with suppress(ValueError, AttributeError, ImportError):
        if module != "__main__" and resolve_name(f"{module}:{name}") is function:
            return
    fix = "define it at the top of a module, or run the suite as `goldgate run file.py:name`"
    raise InputError(f"another process cannot import {target}", fix)
