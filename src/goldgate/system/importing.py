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
    """Return the file or module, and the name in it. A Windows path has a colon of its own."""
    source, _, name = target.rpartition(":")
    if not source or not all(part.isidentifier() for part in name.split(".")):
        fix = "write it as file.py:name or module:name"
        raise InputError(f"`{target}` does not name a function", fix)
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
    """Import the target, and refuse it unless it can be called."""
    found: Callable[..., Any] = import_object(target, folder)
    if not callable(found):
        raise InputError(f"`{target}` is a {type(found).__name__}", "name a function instead")
    return found


_directories: dict[Path, Path] = {}
"""By a suite's folder, this holds the working directory that its code last changed to."""


def enter_users_directory(folder: Path) -> None:
    """Go where the code of the suite in `folder` last changed to, if anywhere."""
    moved_to = _directories.pop(folder.resolve(), None)
    if moved_to:
        with suppress(OSError):
            os.chdir(moved_to)


@contextmanager
def users_directory(folder: Path) -> Iterator[None]:
    """Let a suite's code keep the working directory that it changes to, and goldgate its own."""
    home = Path.cwd()
    folder = folder.resolve()
    enter_users_directory(folder)
    try:
        yield
    finally:
        with suppress(OSError):  # The code may have removed the directory that it was in.
            if Path.cwd() != home:
                _directories[folder] = Path.cwd()
        os.chdir(home)


class _SavedImports(NamedTuple):
    """This is what a suite's code had imported when its last run ended."""

    path: list[str]
    modules: dict[str, ModuleType]
    stamps: list[tuple[int, int] | None]


_saved_imports: dict[Hashable, _SavedImports] = {}


@contextmanager
def own_modules(suite: Hashable) -> Iterator[None]:
    """Keep a suite's imports from the next suite in this process, which may use the same names.

    A module that the caller could import too stays loaded and shared, so that its mocks hold. The
    others leave `sys.modules` with the block, and come back for the suite's next run.
    """
    path_before = list(sys.path)
    modules_before = dict(sys.modules)
    saved = _saved_imports.pop(suite, None)
    if saved:
        _restore_imports(saved)
    try:
        yield
    finally:
        new_entries = [entry for entry in sys.path if entry not in path_before]
        own_entries = [entry for entry in new_entries if not is_installed(entry)]
        sys.path[:] = path_before + [entry for entry in new_entries if entry not in own_entries]
        own = _take_private_modules(modules_before)
        stamps = [_stamp(module) for module in own.values()]
        _saved_imports[suite] = _SavedImports(own_entries, own, stamps)


def _restore_imports(saved: _SavedImports) -> None:
    """Bring a suite's modules back, unless one was edited, or imported by the caller since."""
    sys.path[:0] = [entry for entry in saved.path if entry not in sys.path]
    for (name, module), stamp in zip(saved.modules.items(), saved.stamps, strict=True):
        if _stamp(module) != stamp or _is_same(sys.modules.get(name), module):
            return
    sys.modules.update(saved.modules)


def _take_private_modules(before: dict[str, ModuleType]) -> dict[str, ModuleType]:
    """Remove the user's modules that are not the caller's, and put back those that they hid."""
    private: dict[str, ModuleType] = {}
    for name, module in list(sys.modules.items()):
        if "." in name or before.get(name) is module or not _is_users(name, module):
            continue
        family = _take_family(name)
        found = before.get(name) or importlib.util.find_spec(name)
        if _is_same(found, module):
            sys.modules.update(family)
        else:
            private.update(family)
    for name, module in before.items():
        if name not in sys.modules and _is_users(name, module):
            sys.modules[name] = module
    return private


def _take_family(name: str) -> dict[str, ModuleType]:
    """Remove a top-level module and its submodules from `sys.modules`, and return them."""
    family = [each for each in list(sys.modules) if each.partition(".")[0] == name]
    return {each: sys.modules.pop(each) for each in family}


def _location(module: Any) -> Path | None:
    """Return the file of a module or of a spec, or the first folder of a namespace package."""
    spec = module
    if isinstance(module, ModuleType):
        spec = vars(module).get("__spec__")
    if not isinstance(spec, importlib.machinery.ModuleSpec):
        return None
    if spec.has_location and spec.origin:
        return Path(spec.origin)
    with suppress(KeyError, StopIteration):  # Its parent may be out of `sys.modules`.
        return Path(next(iter(spec.submodule_search_locations or ())))
    return None


def _is_same(one: Any, other: Any) -> bool:
    here, there = _location(one), _location(other)
    return bool(here and there and here.resolve() == there.resolve())


def is_installed(place: str | Path) -> bool:
    """Return True for a path among the installed libraries."""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)


def _is_users(name: str, module: ModuleType) -> bool:
    """Return True for a module that is neither Python's, goldgate's nor an installed library's."""
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names or top in ("goldgate", "__main__"):
        return False
    place = _location(module)
    return place is not None and not is_installed(place)


def _stamp(module: ModuleType) -> tuple[int, int] | None:
    """Return the time and size of a module's file, which change when it is edited."""
    place = _location(module)
    with suppress(OSError):
        if place and place.is_file():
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
        if loaded is None or not _is_users(name, loaded):
            continue
        if not _is_same(loaded, finder.find_spec(name, None)):
            _take_family(name)


def _package_of(path: Path, folder: Path) -> str:
    """Import the file's package and return its dotted name, or "" if the file is in none."""
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    if root != path.parent:
        _search_first(root)
    elif root != folder and root.is_relative_to(folder):
        root = folder  # Folders without `__init__.py` are packages too, but hide no library.
        if str(root) not in sys.path:
            sys.path.append(str(root))
    parts = path.parent.relative_to(root).parts
    if not parts or not all(map(str.isidentifier, parts)):
        return ""
    top = sys.modules.get(parts[0]) or importlib.util.find_spec(parts[0])
    place = _location(top)
    if place is None or not place.resolve().is_relative_to(root / parts[0]):
        return ""
    return importlib.import_module(".".join(parts)).__name__


_sources: dict[Path, bytes] = {}
"""This holds each file's source as it was last run, so that an edited file is run again."""


def _run_file(path: Path, package: str) -> ModuleType:
    """Return the file's one module, registered under each name that it could be imported by."""

    def is_this_file(name: str) -> bool:
        place = _location(sys.modules.get(name))
        return place is not None and place.resolve() == path

    names = []
    if package:
        names.append(f"{package}.{path.stem}".removesuffix(".__init__"))
    is_name_free = path.stem not in sys.modules or is_this_file(path.stem)
    if is_name_free and path.stem not in sys.stdlib_module_names:
        names.append(path.stem)
    if not names:
        names.append(f"_goldgate_{path.stem}_{abs(hash(path)):x}")
    source = path.read_bytes()
    module = next((sys.modules[name] for name in names if is_this_file(name)), None)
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
        if file.is_relative_to(folder) and not is_installed(file) and frame.filename != __file__:
            return InputError(cause, fix, frame.filename, frame.lineno)
    return InputError(cause, fix)
