"""A file's values with the line of each, so that an error can point at one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from goldgate.errors import InputError

KeyPath = tuple[str | int, ...]
T = TypeVar("T")


@dataclass
class Document:
    """A file's values, and where each was written."""

    file: Path | None
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    flags: dict[KeyPath, str] = field(default_factory=dict)
    """The flag that gave a value, for those that are not the file's."""

    def line(self, path: KeyPath) -> int | None:
        """The line of this value, or of the nearest one that holds it."""
        return _nearest(self.lines, path)

    def flag(self, path: KeyPath) -> str | None:
        """The flag that gave this value, or the nearest one that holds it."""
        return _nearest(self.flags, path)

    def error(self, path: KeyPath, cause: str, fix: str = "") -> InputError:
        if flag := self.flag(path):
            return InputError(cause, fix, flag)
        return InputError(cause, fix, self.file, self.line(path))


def _nearest(known: dict[KeyPath, T], path: KeyPath) -> T | None:
    while path and path not in known:
        path = path[:-1]
    return known.get(path)
