"""When an issue was created, from the many ways in which trackers write that."""

import re
import warnings
from collections.abc import Sequence

from goldgate.errors import import_extra

_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2\d\d")
_HAS_YEAR = re.compile(r"\d{4}|\d[/. -]\w+[/. -]\d\d")  # Without one, pandas makes it up.


def read_dates(cells: Sequence[str]) -> list[float | None]:
    """A column's timestamps, with None for a cell that is empty, unreadable or ambiguous."""
    dated = {cell: _DAY_AND_MONTH.match(cell) for cell in {*cells} if _HAS_YEAR.search(cell)}
    numeric = [found for found in dated.values() if found]
    # 03/04/2024 is read only where the column as a whole fits just one of the two orders.
    day_first = any(int(found[1]) > 12 or found[2] == "." for found in numeric)
    month_first = any(int(found[3]) > 12 for found in numeric)
    read = _timestamps([cell for cell, found in dated.items() if not found], day_first=False)
    if day_first != month_first:
        read |= _timestamps([found.string for found in numeric], day_first)
    return [read.get(cell) for cell in cells]


def _timestamps(cells: list[str], day_first: bool) -> dict[str, float]:
    pandas = import_extra("pandas", "bench")
    with warnings.catch_warnings(action="ignore"):
        moments = pandas.to_datetime(
            cells, format="mixed", dayfirst=day_first, utc=True, errors="coerce"
        )
    pairs = zip(cells, moments, strict=True)
    return {cell: moment.timestamp() for cell, moment in pairs if moment is not pandas.NaT}
