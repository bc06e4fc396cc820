"""Keeps ids unique across a golden set, in a few bytes a case."""

from array import array
from bisect import bisect_right
from pathlib import Path

from goldgate.errors import InputError


class Ids:
    """Holds 64-bit hashes in place of the ids: a million collide once in 30 million sets."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._hashes = array("q")
        self._lines = array("I")
        self._files: list[Path] = []
        self._file_starts: list[int] = []
        self._repeats: dict[str, int] = {}

    def claim(self, case_id: str, file: Path, line: int) -> None:
        key = hash(case_id)
        if key in self._seen:
            index = self._hashes.index(key)
            first = self._files[bisect_right(self._file_starts, index) - 1]
            place = "line " if first == file else f"{first}:"
            cause = f"the id is repeated; it is first used at {place}{self._lines[index]}"
            raise InputError(cause, "give each case its own id")
        if not self._files or self._files[-1] is not file:
            self._files.append(file)
            self._file_starts.append(len(self._hashes))
        self._seen.add(key)
        self._hashes.append(key)
        self._lines.append(line)

    def unused(self, derived: str) -> str:
        """A derived id, with a suffix where rows share it."""
        case_id = derived
        while hash(case_id) in self._seen:
            self._repeats[derived] = self._repeats.get(derived, 1) + 1
            case_id = f"{derived}-{self._repeats[derived]}"
        return case_id
