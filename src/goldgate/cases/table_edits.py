"""Add a case to a CSV or TSV file, or set one cell, and leave the other cells as they are typed."""

import csv
import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeGuard

from goldgate.cases.cells import check_cell
from goldgate.cases.columns import JSON_COLUMNS, LABELS, Columns
from goldgate.cases.rows import Row, name_columns
from goldgate.cases.tables import FENCE_END, Dialect, find_dialect, read_delimited, read_table
from goldgate.errors import InputError
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.system.files.yaml_edits import with_final_newline

# What a spreadsheet would run as a formula, or a reader would take for the file's own marks.
_UNSAFE = re.compile(r"\A\s*([=+@]|-(?!\d+(\.\d+)?\Z))|\A |\Asep=|[\r\x00\ufeff]")
_Homes = dict[tuple[str, str | None], str]
"""This maps a field, and a key inside it, to the column that holds it."""


def table_with(path: Path, text: str, rows: Sequence[Row], columns: Columns) -> str:
    """Return the file's text with these cases at its end, and any columns that they need."""
    table = _Table(path, text, columns)
    records = [_cells(row, table.columns, columns) for row in rows]
    table.widen([column for record in records for column in record])
    lines = [table.line([record.get(column, "") for column in table.columns]) for record in records]
    return with_final_newline("\n".join(table.lines)) + "".join(line + "\n" for line in lines)


def table_with_field(
    path: Path, text: str, line: int, field: str, value: Any, columns: Columns
) -> str:
    """Return the file's text with this field set in the row that starts on this line."""
    table = _Table(path, text, columns)
    column = columns.renamed.get(field, field)
    if _is_safe(value):
        return table.with_cells(line, {column: value})
    if field in LABELS:
        column = f"{field}_json"
    return table.with_cells(line, {column: _json(value)})


def table_with_fields(path: Path, text: str, line: int, fields: Row, columns: Columns) -> str:
    """Return the text with these fields set, each in the columns that suit it. None clears one."""
    table = _Table(path, text, columns)
    placements = columns.layout(table.columns, table=True).placements
    emptied = {column: "" for column, field, _ in placements if field in fields}
    given = {field: value for field, value in fields.items() if value is not None}
    return table.with_cells(line, emptied | _cells(given, table.columns, columns))


class _Table:
    def __init__(self, path: Path, text: str, columns: Columns) -> None:
        self._path = path
        self._dialect: Dialect = {"delimiter": ","}
        if path.suffix.lower() == ".tsv":
            self._dialect = {"delimiter": "\t"}
        self.lines = [""]
        self.rows: dict[int, list[str]] = {}
        """This has the header and all rows below it, by line."""
        self.columns: list[str] = []
        if not text:
            return
        start, _ = next(read_table(path, columns.names), (0, []))
        if start:
            self._dialect = find_dialect(path, columns.names)
            self.lines = text.split("\n")
            rows = read_delimited(path, self._dialect, (line + "\n" for line in self.lines))
            self.rows = {at: cells for at, cells in rows if at >= start and cells != FENCE_END}
            self.columns = name_columns([cell.strip() for cell in self.rows[start]], columns.names)

    def widen(self, wanted: list[str]) -> None:
        """Add those of the columns that the table lacks, with an empty cell in each row."""
        new = [column for column in dict.fromkeys(wanted) if column not in self.columns]
        if not self.rows:
            self.lines, self.columns = [self.line(new)], new
            return
        if not new:
            return
        header = list(next(iter(self.rows.values())))
        separator = self._dialect["delimiter"]
        before_name = separator
        if self._dialect.get("skipinitialspace"):
            before_name += " "
        for line, cells in self.rows.items():
            last_index = line + _height(cells) - 2
            if cells == header:
                self.lines[last_index] += "".join(before_name + name for name in new)
                cells += new
            else:
                missing = len(header) + len(new) - len(cells)
                self.lines[last_index] += separator * missing
                cells += [""] * missing
        self.columns += new

    def with_cells(self, line: int, new: dict[str, str]) -> str:
        self.widen(list(new))
        cells = self.rows[line]
        height = _height(cells)
        cells += [""] * (len(self.columns) - len(cells))
        for column, cell in new.items():
            cells[self.columns.index(column)] = cell
        self.lines[line - 1 : line - 1 + height] = [self.line(cells)]
        return "\n".join(self.lines)

    def line(self, cells: list[str]) -> str:
        stream = io.StringIO()
        dialect = dict(self._dialect)
        if "quoting" in dialect:
            dialect["quotechar"] = None
        try:
            csv.writer(stream, lineterminator="\n", **dialect).writerow(cells)
        except csv.Error as error:
            cause = "the file quotes no cells, so it cannot hold a tab or a line break"
            raise InputError(cause, "save it from a spreadsheet first", self._path) from error
        return stream.getvalue().removesuffix("\n")


def _height(cells: list[str]) -> int:
    return 1 + sum(cell.count("\n") for cell in cells)


def _cells(row: Row, present: list[str], columns: Columns) -> dict[str, str]:
    """Return a case's cells by column, using the columns that are present where they fit."""
    homes: _Homes = {}
    if present:
        for column, field, key in columns.layout(present, table=True).placements:
            if column not in JSON_COLUMNS:
                homes[field, key] = column
    else:
        for target, name in columns.renamed.items():
            homes[columns.place(target, takes_checks=True)] = name

    cells: dict[str, str] = {}
    for field, value in row.items():
        column = homes.get((field, None), field)
        if f"{field}_json" in JSON_COLUMNS and not (_is_safe(value) and value.strip()):
            cells |= {column: "", f"{field}_json": _json(value)}
        elif field == "expected":
            cells |= _check_cells(value, homes, columns)
        elif field == "metadata":
            rest = {}
            for key, item in value.items():
                if (field, key) in homes and _is_safe(item):
                    cells[homes[field, key]] = item
                else:
                    rest[key] = item
            if rest:
                cells[column] = _json(rest)
        elif isinstance(value, str):
            cells[column] = value
        else:
            cells[column] = _json(value)
    return cells


def _check_cells(expected: dict[str, Any], homes: _Homes, columns: Columns) -> dict[str, str]:
    """Put each check in a column of its own where a cell can say it, and the rest in `expected`."""
    cells = {}
    rest = {}
    for check, value in expected.items():
        cell = _as_cell(check, value)
        is_plain = check == columns.match and ("expected", None) in homes
        if cell is None or (is_plain and ("expected", check) not in homes):
            rest[check] = value
        elif check in columns.ambiguous:
            cells[homes.get(("expected", check), f"expected.{check}")] = cell
        else:
            cells[homes.get(("expected", check), check)] = cell
    if not rest:
        return cells
    cell = None
    if rest.keys() == {columns.match}:
        cell = _as_cell(columns.match, rest[columns.match])
    if not cell or cell.lstrip().startswith("{"):
        cell = _json(rest)
    cells[homes.get(("expected", None), "expected")] = cell
    return cells


def _as_cell(check: str, value: Any) -> str | None:
    """Return the simplest cell that reads back as this value, if there is one."""
    if check not in CHECK_KEYS:
        return None  # Only the suite knows that a column of this name is a check.
    as_json = _json(value)
    if CHECK_KEYS[check].value == "number" and type(value) in (int, float) and _is_safe(as_json):
        return as_json
    candidates = [value]
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        candidates.append("|".join(value))
    for cell in (*candidates, as_json):
        with suppress(InputError):
            if _is_safe(cell) and cell.strip() and _json(check_cell(check, cell)) == as_json:
                return cell
    return None


def _is_safe(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and not _UNSAFE.search(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\ufeff", "\\ufeff")
