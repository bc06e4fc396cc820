"""Make a Python process use a checkout of another version, wherever it would use the user's tree.

An editable install, a `.pth` file or an absolute path would otherwise run today's code under an old
commit's name. This file is copied beside each checkout as `sitecustomize.py`, so that every Python
which the agent starts runs it too. So it imports nothing of goldgate, and suits older Pythons.
"""

from __future__ import annotations

import json
import os
import sys
from importlib import machinery, util
from typing import Any

SETTINGS, LEAKS = "redirect.json", "leaks"

# ruff: noqa: PTH100, PTH110, PTH118, PTH119, PTH120, PTH123, PTH202
# pathlib would slow the start of each Python.


class Redirect:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, SETTINGS), encoding="utf-8") as file:
            settings = json.load(file)
        self._leaks = os.path.join(folder, LEAKS)
        self._root: str = settings["root"]
        self._checkout: str = settings["checkout"]
        self._shared = tuple(each + os.sep for each in settings["shared"])
        self._changed: dict[str, list[str]] = settings["changed"]
        """By their names, today's files that this version has otherwise, or lacks."""
        self._looking: set[str] = set()
        self._finding: set[str] = set()

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self._finder_for)
        sys.path_importer_cache.clear()
        sys.addaudithook(self._audit)

    def _moved(self, path: str) -> str | None:
        """The place in the checkout, for one in the user's tree that versions do not share."""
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
        """For the import hooks of editable installs, which go by no folder on the path."""
        if name in self._finding:  # Another hook asks the others in turn, as this one does.
            return None
        self._finding.add(name)
        try:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            finders = (each for each in later if hasattr(each, "find_spec"))
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            self._finding.discard(name)
        if not (moved := spec and spec.has_location and self._moved(spec.origin or "")):
            return spec
        if not os.path.exists(moved):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return util.spec_from_file_location(name, moved)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Note it when today's file is read all the same: where it is, or as an installed copy."""
        if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_WRONLY:
            return
        path = os.fsdecode(arguments[0])
        folder, name = os.path.split(path)
        if os.path.basename(folder) == "__pycache__":
            name = name.partition(".")[0] + ".py"
            path = os.path.join(os.path.dirname(folder), name)
        if name not in self._changed or name in self._looking:
            return
        self._looking.add(name)
        try:
            real = os.path.realpath(path)
            for todays in () if real.startswith(self._checkout + os.sep) else self._changed[name]:
                if real == todays or _is_copy(real, todays):
                    with open(self._leaks, "a", encoding="utf-8") as leaks:
                        leaks.write(json.dumps([todays, real]) + "\n")
        except OSError:
            pass
        finally:
            self._looking.discard(name)


def _is_copy(path: str, original: str) -> bool:
    if not 0 < os.path.getsize(path) == os.path.getsize(original):
        return False
    with open(path, "rb") as one, open(original, "rb") as other:
        return one.read() == other.read()


if __name__ == "sitecustomize":
    _here = os.path.dirname(os.path.abspath(__file__))
    Redirect(_here).install()
    # The environment's own `sitecustomize`, which this one hides.
    _spec = machinery.PathFinder.find_spec(__name__, [each for each in sys.path if each != _here])
    if _spec and _spec.loader:
        _spec.loader.exec_module(util.module_from_spec(_spec))
