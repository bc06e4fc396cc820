"""Find the user's own function from `file.py:name` or `module:name`."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from goldgate.errors import InputError, suggest


def split_target(target: str) -> tuple[str, str]:
    """The file or module, and the name in it. The last colon divides them: paths have drives."""
    source, _, name = target.rpartition(":")
    if not source or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(
            f"`{target}` does not name a function", "write it as file.py:name or module:name"
        )
    return source, name


def import_callable(target: str, folder: Path) -> Callable[..., Any]:
    """Import the target. Its paths and modules are looked up from `folder`."""
    source, name = split_target(target)
    try:
        with users_directory(folder):
            found: Any = _import(source, folder)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise _import_error(source, folder, error) from error
    for part in name.split("."):
        if not hasattr(found, part):
            public = (each for each in dir(found) if not each.startswith("_"))
            raise InputError(f"{source} has no `{name}`", suggest(part, public))
        found = getattr(found, part)
    if not callable(found):
        raise InputError(f"`{target}` is a {type(found).__name__}", "name a function instead")
    return found  # type: ignore[no-any-return]


_directories: dict[Path, Path] = {}


def enter_users_directory(folder: Path) -> None:
    """Go where the code of the suite in `folder` last changed to, if anywhere."""
    if moved_to := _directories.pop(folder.resolve(), None):
        with suppress(OSError):
            os.chdir(moved_to)


@contextmanager
def users_directory(folder: Path) -> Iterator[None]:
    """Let a suite's code keep the working directory that it changes to, and goldgate its own."""
    key, home = folder.resolve(), Path.cwd()
    enter_users_directory(key)
    try:
        yield
    finally:
        with suppress(OSError):  # The code may have removed the directory that it was in.
            if (moved_to := Path.cwd()) != home:
                _directories[key] = moved_to
        os.chdir(home)


def _import(source: str, folder: Path) -> ModuleType:
    if not source.endswith(".py"):
        _search_first(folder)
        return importlib.import_module(source)
    path = (folder / source).resolve()
    if not path.is_file():
        path = (folder / source.replace("\\", "/")).resolve()
    if not path.is_file():
        raise InputError(f"there is no file {source}", "paths are relative to the suite file")
    _search_first(path.parent)
    return _run_file(path)


def _search_first(folder: Path) -> None:
    entry = str(folder.resolve())
    if entry in sys.path:
        sys.path.remove(entry)
    sys.path.insert(0, entry)


_loaded: dict[Path, tuple[bytes, ModuleType]] = {}


def _run_file(path: Path) -> ModuleType:
    # Compiled from the source, not from a cached .pyc, which misses an edit of the same size made
    # within a second. A notebook that edits its agent gets the new one for the same reason.
    source = path.read_bytes()
    if path in _loaded and _loaded[path][0] == source:
        return _loaded[path][1]
    name = path.stem
    holder = getattr(sys.modules.get(name), "__file__", None)
    if name in sys.stdlib_module_names or (name in sys.modules and holder != str(path)):
        name = f"_goldgate_{len(_loaded)}_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), module.__dict__)
    except BaseException:
        del sys.modules[name]
        raise
    _loaded[path] = source, module
    return module


def _import_error(source: str, folder: Path, error: BaseException) -> InputError:
    import traceback

    cause = f"cannot import {source}: {type(error).__name__}: {error}"
    fix = "mend the error, so that Python can import the file"
    if isinstance(error, ModuleNotFoundError):
        fix = f"install `{error.name}` for {sys.executable}, or correct the name"
    if isinstance(error, SyntaxError):
        return InputError(cause, fix, error.filename, error.lineno)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).is_relative_to(folder.resolve()) and frame.filename != __file__:
            return InputError(cause, fix, frame.filename, frame.lineno)
    return InputError(cause, fix)
