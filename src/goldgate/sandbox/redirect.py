"""Make a Python process use a copy of a folder wherever it would use the original.

An editable install, a `.pth` file or an absolute path would otherwise run today's code under an old
commit's name, or test the original in place of an agent's work. A write to the user's files can be
refused here too, so that the report can name it, and so that Python is held back where the kernel
cannot make those files read-only.

This file is put beside the copy as `sitecustomize.py`, so that every Python which is started there
runs it. So it imports nothing of goldgate there, and suits older Pythons. `isolated.py` brings it
to a Python that would skip it.
"""

from __future__ import annotations

import errno
import json
import os
import sys
from collections.abc import Iterable
from functools import cached_property
from importlib import machinery, util
from typing import Any

SETTINGS, LEAKS, WRITES = "redirect.json", "leaks", "writes"

_LONGEST_NOTE = 10_000
_TO_WRITE = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# These audit events change the file that their first argument leads to.
_CHANGES_CONTENT = {"open", "os.truncate", "os.chmod", "os.chown", "os.utime", "sqlite3.connect"}
# These change a name in a folder, even if it is a link. The numbers say which arguments are paths.
_CHANGES_ENTRY = {
    "os.remove": (0,),
    "os.rmdir": (0,),
    "os.mkdir": (0,),
    "shutil.rmtree": (0,),
    "os.rename": (0, 1),
    "os.link": (0, 1),
    "os.symlink": (1,),
}

# ruff: noqa: PTH100, PTH102, PTH110, PTH113, PTH118, PTH119, PTH120, PTH123, PTH202
# pathlib would slow the start of each Python.


def write_hooks(
    folder: os.PathLike[str],
    original: os.PathLike[str],
    copy: os.PathLike[str],
    *,
    changed: Iterable[os.PathLike[str]],
    shared: Iterable[os.PathLike[str]] = (),
    read_only: Iterable[os.PathLike[str]] = (),
    libraries: Iterable[os.PathLike[str]] = (),
    writable: Iterable[os.PathLike[str]] = (),
    is_enforced: bool = False,
    any_release: bool = False,
) -> None:
    """Make the folder that redirects each Python which has it first on its path.

    `changed` are the original's files that the copy has otherwise. A read of one is noted, and so
    is a read of a duplicate. With `any_release`, an installed module of the same name counts as a
    duplicate unless it equals the copy's.

    `shared` are the parts of the original that are used where they are. A write to `read_only`,
    outside `writable`, is refused, and is noted unless it is to `libraries`. `is_enforced` says
    that the kernel refuses it too.
    """
    import shutil

    from goldgate.sandbox import isolated

    # A sandbox hides the original, so its files are known there by their hashes.
    changed_by_name: dict[str, dict[str, str | None]] = {}
    for path in map(os.fspath, changed):
        changed_by_name.setdefault(os.path.basename(path), {})[path] = _digest(path)
    settings = {
        "root": original,
        "checkout": copy,
        "changed": changed_by_name,
        "shared": list(shared),
        "read_only": list(read_only),
        "libraries": list(libraries),
        "writable": list(writable),
        "is_enforced": is_enforced,
        "any_release": any_release,
        "isolated": isolated.FILE_NAME,
    }
    os.mkdir(folder)
    with open(os.path.join(folder, SETTINGS), "w", encoding="utf-8") as file:
        json.dump(settings, file, default=os.fspath)
    shutil.copy(__file__, os.path.join(folder, "sitecustomize.py"))
    shutil.copy(isolated.__file__, os.path.join(folder, isolated.FILE_NAME))
    open(os.path.join(folder, LEAKS), "w").close()  # A sandbox may write this file, and no other.


def first_note(folder: os.PathLike[str], name: str) -> list[str]:
    """Return the paths in the first entry of LEAKS or WRITES in a folder of hooks, if any.

    A leak is a changed file and the path by which it was read. A write is one path.
    """
    try:
        with open(os.path.join(folder, name), "rb") as notes:
            entry = notes.read(_LONGEST_NOTE).partition(b"\0\0")[0]
    except FileNotFoundError:
        return []
    return [os.fsdecode(path) for path in entry.split(b"\0") if path]


def _add_note(file: str, *paths: str) -> None:
    with open(file, "ab") as notes:
        notes.write(b"\0".join(map(os.fsencode, paths)) + b"\0\0")


class Redirect:
    """These are the import hooks and the audit hook of one process."""

    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, SETTINGS), encoding="utf-8") as file:
            settings = json.load(file)
        self._folder = folder
        self._isolated = os.path.join(folder, settings["isolated"])
        self._leaks = os.path.join(folder, LEAKS)
        self._root: str = settings["root"]
        self._checkout: str = settings["checkout"]
        self._shared = tuple(each + os.sep for each in settings["shared"])
        self._changed: dict[str, dict[str, str | None]] = settings["changed"]
        """By name and path, the hashes of the original's files that the copy has otherwise."""
        self._any_release: bool = settings["any_release"]
        self._writes = os.path.join(folder, WRITES)
        self._read_only = tuple(each + os.sep for each in settings["read_only"])
        self._libraries = tuple(each + os.sep for each in settings["libraries"])
        self._writable = tuple(each + os.sep for each in settings["writable"])
        self._is_enforced: bool = settings["is_enforced"]
        self._looking: set[str] = set()
        self._finding: set[str] = set()

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self._finder_for)
        sys.path_importer_cache.clear()
        sys.addaudithook(self._audit)

    def _moved(self, path: str) -> str | None:
        """Return the copy's counterpart of a path, if that is in the original and not shared."""
        real = os.path.realpath(path) + os.sep
        if real.startswith(self._root + os.sep) and not real.startswith(self._shared):
            return os.path.normpath(self._checkout + real[len(self._root) :])
        return None

    def _finder_for(self, entry: str) -> Any:
        if not (moved := self._moved(entry)):
            raise ImportError
        return machinery.FileFinder(
            moved,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        )

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Redirect the import hooks of editable installs, which go by no folder on the path."""
        if name in self._finding:  # Another hook asks the others in turn, as this one does.
            return None
        self._finding.add(name)
        try:
            spec = self._ask_later_finders(name, path, target)
        finally:
            self._finding.discard(name)
        if spec is None or not spec.has_location:
            return spec
        moved = self._moved(spec.origin or "")
        if moved is None:
            return spec
        if not os.path.exists(moved):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return util.spec_from_file_location(name, moved)

    def _ask_later_finders(self, name: str, path: Any, target: Any) -> Any:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return spec
        return None

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGES_ENTRY:
            for position in _CHANGES_ENTRY[event]:
                folder, name = os.path.split(os.fsdecode(arguments[position]).rstrip(os.sep))
                real = os.path.normpath(os.path.join(os.path.realpath(folder), name))
                if event != "os.mkdir" or not os.path.exists(real):
                    self._refuse_write(real)
        elif event in _CHANGES_CONTENT and not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[0])
            if event == "sqlite3.connect":
                self._check_database(path)
            elif event != "open" or arguments[2] & _TO_WRITE:
                self._refuse_write(os.path.realpath(path))
            if event == "open" and not arguments[2] & os.O_WRONLY:
                self._note_leak(path)
        elif event == "subprocess.Popen" and isinstance(arguments[1], list):
            self._pass_on(arguments[1], os.fsdecode(arguments[2] or os.curdir))

    def _pass_on(self, command: list[Any], folder: str) -> None:
        """Change a command that is about to start, so that an isolated Python has the hooks."""
        words = [os.fsdecode(word) for word in command]
        hooked = self._isolated_module.with_hooks(words, folder, self._folder)
        if hooked[0] == words[0]:  # The program itself has been chosen already.
            command[:] = hooked

    @cached_property
    def _isolated_module(self) -> Any:
        spec = util.spec_from_file_location("isolated", self._isolated)
        assert spec and spec.loader
        module = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def _check_database(self, name: str) -> None:
        """SQLite opens its own files, and falls back on reading if the kernel refuses the rest."""
        if name.startswith("file:"):
            from urllib.parse import unquote, urlsplit

            address = urlsplit(name)
            if "mode=ro" in address.query.split("&"):
                return
            name = unquote(address.path)
        if not self._is_enforced:
            self._refuse_write(os.path.realpath(name))

    def _refuse_write(self, real: str) -> None:
        place = real + os.sep
        if not place.startswith(self._read_only) or place.startswith(self._writable):
            return
        # Libraries try to keep caches beside their code, and do without if they cannot.
        if not place.startswith(self._libraries) and "__pycache__" not in real:
            _add_note(self._writes, real)
        raise PermissionError(errno.EACCES, "another version may not write to your files", real)

    def _note_leak(self, path: str) -> None:
        """Note it when today's file is read all the same: where it is, or as an installed copy."""
        folder, name = os.path.split(path)
        if os.path.basename(folder) == "__pycache__":
            name = name.partition(".")[0] + ".py"
            path = os.path.join(os.path.dirname(folder), name)
        if name not in self._changed or name in self._looking:
            return
        self._looking.add(name)
        try:
            real = os.path.realpath(path)
            if real.startswith(self._checkout + os.sep) and "site-packages" not in real:
                return
            digest = _digest(real)
            for todays, todays_digest in self._changed[name].items():
                is_duplicate = digest is not None and digest == todays_digest
                if real == todays or is_duplicate or self._is_other_release(real, todays, digest):
                    _add_note(self._leaks, todays, real)
        except OSError:
            pass
        finally:
            self._looking.discard(name)

    def _is_other_release(self, path: str, todays: str, digest: str | None) -> bool:
        """Return True if a file is a changed module as some earlier install left it."""
        if not self._any_release or digest is None:
            return False
        name = os.path.relpath(todays, self._root)
        module = path.rpartition("-packages" + os.sep)[2]
        if name not in (module, os.path.join("src", module)):
            return False
        return digest != _digest(os.path.join(self._checkout, name))


def _digest(path: str) -> str | None:
    """Return a hash of a file, or None if it is absent or empty, and so like many others."""
    import hashlib

    if not (os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path)):
        return None
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


if __name__ == "sitecustomize":
    _here = os.path.dirname(os.path.abspath(__file__))
    Redirect(_here).install()
    # The environment's own `sitecustomize`, which this one hides.
    _later = [each for each in sys.path if not os.path.exists(os.path.join(each, SETTINGS))]
    _spec = machinery.PathFinder.find_spec(__name__, _later)
    if _spec and _spec.loader:
        _spec.loader.exec_module(util.module_from_spec(_spec))
