"""Find a table's header below any title, and match names however they are typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

HEADER_WITHIN = 30
"""The header is one of this many first rows that are not empty."""

MAX_COLUMNS = 16_384
"""As many as a spreadsheet has."""

# An underscore at the start is part of the name: `__expected` is not `expected`.
_SEPARATORS = re.compile(r"[\s\u200b\ufeff]+|(?<=[^\W_])[_-]+")


class Header(NamedTuple):
    known: int
    """How many of its cells are names that the reader asked for."""
    position: int


def loose(name: str) -> str:
    """What `Must Mention`, `must-mention` and `mustMention` have in common."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_header(rows: Sequence[Sequence[str]], names: Collection[str]) -> Header:
    """The row with the most of these names, or else the first that is as wide as the table."""
    wanted = {loose(name) for name in names}
    best = Header(0, 0)
    widest_above = 0
    for position, cells in enumerate(rows):
        known = len(wanted & {loose(cell) for cell in cells if len(cell) < 200})
        # One cell of data may read `input` by chance; a title is narrower than its header.
        if known > best.known and (known > 1 or widest_above < max(filled(cells), 2)):
            best = Header(known, position)
        widest_above = max(widest_above, filled(cells))
    if best.known or not rows:
        return best
    usual = Counter(map(filled, rows)).most_common(1)[0][0]
    return Header(0, next(at for at, cells in enumerate(rows) if filled(cells) >= min(usual, 2)))
