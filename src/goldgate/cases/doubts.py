"""Rows of a table that can be read in two ways. The report says which way was taken."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from goldgate.cases.cells import number_in
from goldgate.cases.delimited import find_dialect
from goldgate.cases.problems import Note
from goldgate.cases.rows import Row
from goldgate.cases.workbooks import is_workbook
from goldgate.plurals import count, first_few

_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*", re.I)
_DECIMALS_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")


class Doubts:
    def __init__(self, path: Path, names: list[str], note: Note) -> None:
        self._path = path
        self._names = names
        self._note = note
        self._short: list[int] = []
        self._rows = 0
        self._offsets: set[float | None] = set()
        """Of each row's `number` from its place, until two differ."""

    def is_case(self, line: int, cells: Row, fields: Row, *, is_short: bool) -> bool:
        """Whether the row is a case at all. Notes whatever is doubtful about it."""
        place = f"{self._path}:{line}"
        if fields.get("input") == "" and not fields.get("turns") and not cells.get("input_json"):
            if _TOTAL.fullmatch(next(filter(None, cells.values()), "")):
                self._note(f"{place}: this row of totals is not read as a case")
                return False
            self._note(f"{place}: the input is empty, so the agent is given empty text")
        for check, value in (fields.get("expected") or {}).items():
            if check.startswith(("number", "max_")) and (mark := self._doubtful_mark(value)):
                taken = "thousands" if mark == "," else "decimals"
                self._note(f"{place}: the `{mark}` of `{check}` {value} is read as marking {taken}")
        self._short += [line] * is_short
        if len(self._offsets) < 2:
            number = (
                number_in(str(fields.get("expected", {}).get("number")))
                if "number" in cells
                else None
            )
            self._offsets.add(None if number is None else number - self._rows)
        self._rows += 1
        return True

    def note_the_whole(self) -> None:
        if self._short:
            self._note(
                f"{self._path}: the last cells are missing, and read as empty, in "
                f"{count(len(self._short), 'row')} (line {first_few([*map(str, self._short)], 5)})"
                "; if a line break cut a row in two, put its cell in double quotes"
            )
        if self._rows > 1 and self._offsets in ({0}, {1}):
            self._note(
                f"{self._path}: the column `number` counts the rows, and yet it is the check that "
                "each reply gives that number; if it is a counter, write "
                "`columns: {metadata: [number]}` in the suite"
            )

    def _doubtful_mark(self, value: Any) -> str | None:
        found = isinstance(value, str) and _DECIMALS_OR_THOUSANDS.fullmatch(value.strip())
        # A workbook holds a number that it understood with a point, and with no 0 at its end.
        is_typed = found and (found[1] == "," or found[0].endswith("0"))
        return (
            found[1]
            if found and (self._has_semicolons or (is_typed and self._is_workbook))
            else None
        )

    @cached_property
    def _is_workbook(self) -> bool:
        return is_workbook(self._path)

    @cached_property
    def _has_semicolons(self) -> bool:
        """Spreadsheets part cells with `;` in the countries where 1,250 is less than 1.250."""
        dialect = {} if self._is_workbook else find_dialect(self._path, self._names)
        return dialect.get("delimiter") == ";"
