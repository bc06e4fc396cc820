"""Find what differs between two texts, by line and by word, in bounded time and space."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from goldgate.plurals import count
from goldgate.reports.wording import printable
from goldgate.system.redaction import redact

# difflib takes quadratic time, so it sees no more than this many lines or words of a side.
_MOST_ITEMS = 600
_WORD = re.compile(r"\w+|\s+|.")

Stretch = tuple[str, bool]
"""A stretch is a piece of a line, and whether that piece changed."""


class DiffLine(NamedTuple):
    sign: Literal["-", "+", " ", "@"]
    """`@` is a remark on lines that are left out."""
    spans: list[Stretch]

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.spans)


def diff_lines(before: str, after: str, *, lines: int, width: int) -> list[DiffLine]:
    """Return about `lines` printable lines around the changes, each cut near `width`."""
    old, new = (redact(text).replace("\r\n", "\n").split("\n") for text in (before, after))
    start = 0
    if old != new:
        start = max(0, _shared_start(old, new) - 2)
    end = start + _MOST_ITEMS
    rows = [_gap(start)] if start else []
    matcher = SequenceMatcher(None, old[start:end], new[start:end], autojunk=False)
    for kind, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if len(rows) >= lines:
            return [*rows, DiffLine("@", [("and more", False)])]
        gone, come = old[start:][old_from:old_to], new[start:][new_from:new_to]
        if kind == "equal":
            rows += _context(gone, width)
        else:
            rows += _replacement(gone, come, max(2, (lines - len(rows)) // 2), width)
    if max(len(old), len(new)) > end:
        rows.append(DiffLine("@", [("and more", False)]))
    return rows


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _gap(size: int, noun: str = "unchanged line") -> DiffLine:
    return DiffLine("@", [(count(size, noun), False)])


def _context(same: list[str], width: int) -> list[DiffLine]:
    def rows(lines: list[str]) -> list[DiffLine]:
        return [DiffLine(" ", [(_window(line, 0, width), False)]) for line in lines]

    if len(same) <= 5:
        return rows(same)
    return [*rows(same[:2]), _gap(len(same) - 4), *rows(same[-2:])]


def _replacement(gone: list[str], come: list[str], room: int, width: int) -> list[DiffLine]:
    removed, added = [], []
    for index in range(min(room, max(len(gone), len(come)))):
        old = gone[index] if index < len(gone) else ""
        new = come[index] if index < len(come) else ""
        old_spans, new_spans = _changed_words(old, new, width)
        if index < len(gone):
            removed.append(DiffLine("-", old_spans))
        if index < len(come):
            added.append(DiffLine("+", new_spans))
    for shown, side in ((removed, gone), (added, come)):
        if len(side) > room:
            shown.append(_gap(len(side) - room, "more line"))
    return removed + added


def _changed_words(old: str, new: str, width: int) -> tuple[list[Stretch], list[Stretch]]:
    first_change = _shared_start(old, new)
    start = 0
    if max(len(old), len(new)) > width and first_change > width * 3 // 4:
        start = first_change - width // 4
    old, new = _window(old, start, width), _window(new, start, width)
    a, b = _WORD.findall(old), _WORD.findall(new)
    head = _shared_start(a, b)
    tail = _shared_start(a[head:][::-1], b[head:][::-1])
    gone, come = a[head : len(a) - tail], b[head : len(b) - tail]
    steps: list[tuple[str, int, int, int, int]] = [("replace", 0, len(gone), 0, len(come))]
    if max(len(gone), len(come)) <= _MOST_ITEMS:
        steps = [*SequenceMatcher(None, gone, come, autojunk=False).get_opcodes()]
    kept = head + tail + sum(j - i for kind, i, j, _, _ in steps if kind == "equal")
    # Marking nearly every word of two unrelated lines helps nobody.
    if 4 * kept < len(a) + len(b):
        return [(old, False)], [(new, False)]

    def stretches(words: list[str], middle: list[Stretch]) -> list[Stretch]:
        start, end = "".join(words[:head]), "".join(words[len(words) - tail :])
        return [each for each in ((start, False), *middle, (end, False)) if each[0]]

    return (
        stretches(a, [("".join(gone[i:j]), kind != "equal") for kind, i, j, _, _ in steps]),
        stretches(b, [("".join(come[i:j]), kind != "equal") for kind, _, _, i, j in steps]),
    )


def _window(line: str, start: int, width: int) -> str:
    shown = printable(line[start : start + width])
    if start:
        shown = "..." + shown
    if len(line) > start + width:
        shown += "..."
    return shown
