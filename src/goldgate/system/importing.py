"""Import users' own code from `file.py:name` or `module:name`, and keep each suite's apart."""

import importlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from goldgate.errors import InputError, suggest


def split_target(target: str) -> tuple[str, str]:
    """The file or module, and the name in it. The last colon divides them: paths have drives."""
    source, _, name = target.rpartition(":")
    if not source or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(
            f"`{target}` does not name a function", "write it as file.py:name or module:name"
        )
    return source, name


def import_object(target: str, folder: Path) -> Any:
    """Import the target. Its paths and modules are looked up from `folder`."""
    source, name = split_target(target)
    folder = folder.resolve()
    try:
        with users_directory(folder):
            found: Any = _import(source, folder)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise _import_error(source, folder, error) from error
    for part in name.split("."):
        if not hasattr(found, part):
            public = (each for each in dir(found) if not each.startswith("_"))
            raise InputError(f"{source} has no `{name}`", suggest(part, public))
        found = getattr(found, part)
    return found


def import_callable(target: str, folder: Path) -> Callable[..., Any]:
    found: Callable[..., Any] = import_object(target, folder)
    if not callable(found):
        raise InputError(f"`{target}` is a {type(found).__name__}", "name a function instead")
    return found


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


class _Parked(NamedTuple):
    """What a suite's code had imported when its last run ended."""

    path: list[str]
    modules: dict[str, ModuleType]
    stamps: list[tuple[int, int] | None]


_parked: dict[Hashable, _Parked] = {}


@contextmanager
def own_modules(suite: Hashable) -> Iterator[None]:
    """Keep a suite's imports from the next suite in this process, which may use the same names.

    A module that the caller could import too stays loaded and shared, so that its mocks hold. The
    others leave `sys.modules` with the block, and come back for the suite's next run.
    """
    path, modules = list(sys.path), dict(sys.modules)
    if parked := _parked.pop(suite, None):
        sys.path[:0] = [entry for entry in parked.path if entry not in path]
        is_superseded = any(_is_same(modules.get(n), m) for n, m in parked.modules.items())
        if not is_superseded and parked.stamps == [*map(_stamp, parked.modules.values())]:
            sys.modules.update(parked.modules)
    try:
        yield
    finally:
        added = [entry for entry in sys.path if entry not in path and not _is_installed(entry)]
        sys.path[:] = path + [entry for entry in sys.path if entry not in (*path, *added)]
        own = _take_private_modules(modules)
        _parked[suite] = _Parked(added, own, [*map(_stamp, own.values())])


def _take_private_modules(before: dict[str, ModuleType]) -> dict[str, ModuleType]:
    """Remove the user's modules that are not the caller's, and put back those that they hid."""
    private: dict[str, ModuleType] = {}
    for name, module in list(sys.modules.items()):
        if "." in name or before.get(name) is module or not _is_users(name, module):
            continue
        family = _take_family(name)
        found = before.get(name) or importlib.util.find_spec(name)
        (sys.modules if _is_same(found, module) else private).update(family)
    for name, module in before.items():
        if _is_users(name, module):
            sys.modules.setdefault(name, module)
    return private


def _take_family(name: str) -> dict[str, ModuleType]:
    family = [each for each in list(sys.modules) if each.partition(".")[0] == name]
    return {each: sys.modules.pop(each) for each in family}


def _place(module: Any) -> Path | None:
    """The file of a module or of its spec, or the first folder of a namespace package."""
    spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else module
    if not isinstance(spec, importlib.machinery.ModuleSpec):
        return None
    if spec.has_location and spec.origin:
        return Path(spec.origin)
    with suppress(KeyError, StopIteration):  # Its parent may be out of `sys.modules`.
        return Path(next(iter(spec.submodule_search_locations or ())))
    return None


def _is_same(one: Any, other: Any) -> bool:
    here, there = _place(one), _place(other)
    return bool(here and there and here.resolve() == there.resolve())


def _is_installed(place: str | Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)


def _is_users(name: str, module: ModuleType) -> bool:
    if (top := name.partition(".")[0]) in sys.stdlib_module_names or top in (
        "goldgate",
        "__main__",
    ):
        return False
    return (place := _place(module)) is not None and not _is_installed(place)


def _stamp(module: ModuleType) -> tuple[int, int] | None:
    with suppress(OSError):
        if (place := _place(module)) and place.is_file():
            return place.stat().st_mtime_ns, place.stat().st_size
    return None


def _import(source: str, folder: Path) -> ModuleType:
    if not source.endswith(".py"):
        _search_first(folder)
        return importlib.import_module(source)
    path = (folder / source).resolve()
    if not path.is_file():
        path = (folder / source.replace("\\", "/")).resolve()
    if not path.is_file():
        raise InputError(f"there is no file {source}", "paths are relative to the suite file")
    package = _package_of(path, folder)
    _search_first(path.parent)
    return _run_file(path, package)


def _search_first(folder: Path) -> None:
    """Put the folder first on the import path, also for names that are loaded from elsewhere."""
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    for finder, name, _ in pkgutil.iter_modules([str(folder)]):
        loaded = sys.modules.get(name)
        if (
            loaded
            and _is_users(name, loaded)
            and not _is_same(loaded, finder.find_spec(name, None))
        ):
            _take_family(name)


def _package_of(path: Path, folder: Path) -> str:
    """The dotted name of the file's package, which is imported. Empty where it is in none."""
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    if root != path.parent:
        _search_first(root)
    elif root != folder and root.is_relative_to(folder):
        root = folder  # Folders without `__init__.py` are packages too, but hide no library.
        sys.path += [str(root)] * (str(root) not in sys.path)
    parts = path.parent.relative_to(root).parts
    if not parts or not all(map(str.isidentifier, parts)):
        return ""
    top = sys.modules.get(parts[0]) or importlib.util.find_spec(parts[0])
    if not ((place := _place(top)) and place.resolve().is_relative_to(root / parts[0])):
        return ""
    return importlib.import_module(".".join(parts)).__name__


_sources: dict[Path, bytes] = {}


def _run_file(path: Path, package: str) -> ModuleType:
    """The file's one module, under each name that other code could import it by."""

    def is_it(name: str) -> bool:
        return (place := _place(sys.modules.get(name))) is not None and place.resolve() == path

    names = [f"{package}.{path.stem}".removesuffix(".__init__")] if package else []
    if path.stem not in sys.stdlib_module_names and (
        path.stem not in sys.modules or is_it(path.stem)
    ):
        names.append(path.stem)
    names = names or [f"_goldgate_{path.stem}_{abs(hash(path)):x}"]
    source = path.read_bytes()
    module = next((sys.modules[name] for name in names if is_it(name)), None)
    if module is None or _sources.get(path, source) != source:
        spec = importlib.util.spec_from_file_location(names[0], path)
        assert spec is not None
        module = importlib.util.module_from_spec(spec)
        sys.modules.update(dict.fromkeys(names, module))
        try:
            # From the source, since a cached .pyc misses an edit of the same size within a second.
            exec(compile(source, str(path), "exec", dont_inherit=True), module.__dict__)
        except BaseException:
            for name in names:
                sys.modules.pop(name, None)
            raise
    _sources[path] = source
    sys.modules.update(dict.fromkeys(names, module))
    if package:
        vars(sys.modules[package]).setdefault(path.stem, module)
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
        file = Path(frame.filename)
        if file.is_relative_to(folder) and not _is_installed(file) and frame.filename != __file__:
            return InputError(cause, fix, frame.filename, frame.lineno)
    return InputError(cause, fix)
