"""The differences between two states of a file, as edits that can be made one by one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from itertools import groupby, islice, product
from typing import NamedTuple

PLAIN, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
_MOST_LINES = 20_000
_MOST_PAIRED = 300
_ALIKE = 60
_RENAMED = 0.5
_MOST_RENAMES = 10_000


class File(NamedTuple):
    """This is a file as git sees it: a link holds its target, and a submodule its commit."""

    mode: str
    content: bytes

    @property
    def lines(self) -> list[bytes]:
        return self.content.splitlines(keepends=True)

    @property
    def is_text(self) -> bool:
        return self.mode in (PLAIN, EXECUTABLE) and b"\0" not in self.content


@dataclass(frozen=True)
class Edit:
    """An edit puts lines in the place of others. `start` and `new_start` count from 0."""

    path: str
    start: int
    old: tuple[bytes, ...]
    new_start: int
    new: tuple[bytes, ...]
    modes: tuple[str | None, str | None] | None = None
    """Where the whole file comes, goes or is replaced, these are its modes before and after."""
    new_path: str | None = None
    """This is set in a renamed file. The edit without lines moves it, and the others do not."""

    @cached_property
    def key(self) -> str:
        return blake2b(repr(self).encode(), digest_size=8).hexdigest()

    @property
    def is_move(self) -> bool:
        return bool(self.new_path) and not (self.old or self.new)

    @property
    def final_path(self) -> str:
        return self.new_path or self.path

    def reversed(self) -> "Edit":
        modes = self.modes and (self.modes[1], self.modes[0])
        back = self.path if self.is_move else None
        return Edit(self.final_path, self.new_start, self.new, self.start, self.old, modes, back)


def edits_between(path: str, old: File | None, new: File | None) -> list[Edit]:
    """List the hunks. A file that is new, gone, binary, very long or of another mode has one."""
    before, after = (old.lines if old else []), (new.lines if new else [])
    if old == new:
        return []
    by_line = old and new and old.mode == new.mode and old.is_text and new.is_text
    if not by_line or max(len(before), len(after)) > _MOST_LINES:
        modes = (old.mode if old else None, new.mode if new else None)
        return [Edit(path, 0, tuple(before), 0, tuple(after), modes)]
    from rapidfuzz.distance import Indel

    edits = []
    for is_equal, run in groupby(Indel.opcodes(before, after), lambda op: op.tag == "equal"):
        if not is_equal:
            steps = list(run)
            start, new_start = steps[0].src_start, steps[0].dest_start
            gone, come = before[start : steps[-1].src_end], after[new_start : steps[-1].dest_end]
            edits.append(Edit(path, start, tuple(gone), new_start, tuple(come)))
    return edits


def with_renames(edits: Sequence[Edit]) -> list[Edit]:
    """Turn a deleted file and a similar new one into a move and the hunks between them."""
    from rapidfuzz.distance import Indel

    gone = [edit for edit in edits if edit.modes and not edit.modes[1] and edit.old]
    come = [edit for edit in edits if edit.modes and not edit.modes[0] and edit.new]
    pairs = [
        (Indel.normalized_similarity(old.old, new.new), old, new)
        for old, new in islice(product(gone, come), _MOST_RENAMES)
        if old.modes == new.reversed().modes and old.modes in ((PLAIN, None), (EXECUTABLE, None))
    ]
    renames: dict[str, list[Edit]] = {}
    for likeness, old, new in sorted(pairs, key=lambda pair: -pair[0]):
        if likeness >= _RENAMED and old.key not in renames and new.key not in renames:
            files = File(PLAIN, b"".join(old.old)), File(PLAIN, b"".join(new.new))
            hunks = edits_between(old.path, *files)
            if not any(hunk.modes for hunk in hunks):
                parts = [*hunks, Edit(old.path, 0, (), 0, ())]
                renames[old.key] = [replace(part, new_path=new.path) for part in parts]
                renames[new.key] = []
    return [part for edit in edits for part in renames.get(edit.key, [edit])]


def edited(file: File | None, edits: Iterable[Edit]) -> File | None:
    """Return the file after some of its edits, or None if they delete it."""
    lines, mode = (file.lines, file.mode) if file else ([], PLAIN)
    result: list[bytes] = []
    done = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.new_start, len(edit.new))):
        if edit.modes:
            if edit.modes[1] is None:
                return None
            mode = edit.modes[1]
        result += [*lines[done : edit.start], *edit.new]
        done = max(done, edit.start + len(edit.old))
    *ended, last = [*result, *lines[done:]] or [b""]
    # A file's last line may have no line end, and here be the last no longer.
    ended = [line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in ended]
    return File(mode, b"".join([*ended, last]))


def by_line(edit: Edit) -> list[Edit]:
    """Split an edit into one for each line. A reworded line stays with its new wording."""
    is_new_text = edit.modes == (None, PLAIN) and not any(b"\0" in line for line in edit.new)
    if (edit.modes and not is_new_text) or len(edit.old) + len(edit.new) > _MOST_PAIRED:
        return [edit]
    parts, at, new_at = [], 0, 0
    for gone, come in _steps(edit.old, edit.new):
        old, new = edit.old[at : at + gone], edit.new[new_at : new_at + come]
        start, new_start = edit.start + at, edit.new_start + new_at
        parts.append(Edit(edit.path, start, old, new_start, new, None, edit.new_path))
        at, new_at = at + gone, new_at + come
    return parts or [edit]


def _steps(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """Yield how many old and new lines each part takes, pairing the most similar ones first."""
    from rapidfuzz.fuzz import ratio

    pairs = ((ratio(a, b), i, j) for i, a in enumerate(old) for j, b in enumerate(new))
    likeness, i, j = max(pairs, key=lambda pair: pair[0], default=(0, 0, 0))
    if likeness >= _ALIKE:
        yield from _steps(old[:i], new[:j])
        yield 1, 1
        yield from _steps(old[i + 1 :], new[j + 1 :])
    elif len(old) == len(new):
        yield from [(1, 1)] * len(old)
    else:
        yield from [(1, 0)] * len(old) + [(0, 1)] * len(new)


def carried_over(edit: Edit, later: Sequence[Edit]) -> Edit | None:
    """Return the edit as it applies after the `later` ones, or None if they touch its lines."""
    shift = 0
    for other in later:
        if other.path != edit.path:
            continue
        if edit.modes or other.modes:
            return None
        if other.start + len(other.old) <= edit.start:
            shift += len(other.new) - len(other.old)
        elif other.start < edit.start + len(edit.old):
            return None
    return replace(edit, start=edit.start + shift)
