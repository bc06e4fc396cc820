"""Add a case to a CSV or TSV file, or set one cell, and leave the other cells as they are typed."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeGuard

from goldgate.cases.cells import check_cell
from goldgate.cases.columns import JSON_COLUMNS, LABELS, Columns
from goldgate.cases.fields import as_checks
from goldgate.cases.rows import Row, name_columns
from goldgate.cases.tables import FENCE_END, Dialect, find_dialect, read_delimited, read_table
from goldgate.errors import InputError
from goldgate.suite.check_keys import ANY_OF, CHECK_KEYS

# What a spreadsheet would run as a formula, or a reader would take for the file's own marks.
_UNSAFE = re.compile(r"\A\s*([=+@]|-(?!\d+(\.\d+)?\Z))|\A |\Asep=|[\r\x00\ufeff]")


def table_with(path: Path, text: str, rows: Sequence[Row], columns: Columns) -> str:
    """The file's text with these cases at its end, and any columns that they need."""
    table = _Table(path, text, columns)
    records = [_cells(row, table.columns, columns) for row in rows]
    table.widen([column for record in records for column in record])
    lines = [table.line([record.get(column, "") for column in table.columns]) for record in records]
    text = "\n".join(table.lines)
    return text + "\n" * (not text.endswith("\n")) + "".join(line + "\n" for line in lines)


def table_with_field(
    path: Path, text: str, line: int, field: str, value: Any, columns: Columns
) -> str:
    """The file's text with this field set in the row that starts on this line."""
    table = _Table(path, text, columns)
    column = columns.renamed.get(field, field)
    if field in LABELS and not _is_safe(value):
        column = f"{field}_json"
    return table.with_cells(line, {column: value if _is_safe(value) else _json(value)})


def table_with_fields(path: Path, text: str, line: int, fields: Row, columns: Columns) -> str:
    """Likewise for whole fields, each in the columns that suit its new value. None clears one."""
    table = _Table(path, text, columns)
    steps = columns.plan(table.columns, True)[0]
    emptied = {column: "" for column, field, _ in steps if field in fields}
    given = {field: value for field, value in fields.items() if value is not None}
    return table.with_cells(line, emptied | _cells(given, table.columns, columns))


class _Table:
    def __init__(self, path: Path, text: str, columns: Columns) -> None:
        self._path = path
        self._dialect: Dialect = {"delimiter": "\t" if path.suffix.lower() == ".tsv" else ","}
        self.lines = [""]
        self.rows: dict[int, list[str]] = {}
        """The header and all rows below it, by line."""
        self.columns: list[str] = []
        start = next(read_table(path, columns.names), (0, []))[0] if text else 0
        if start:
            self._dialect = find_dialect(path, columns.names)
            self.lines = text.split("\n")
            rows = read_delimited(path, self._dialect, (line + "\n" for line in self.lines))
            self.rows = {at: cells for at, cells in rows if at >= start and cells != FENCE_END}
            self.columns = name_columns([cell.strip() for cell in self.rows[start]], columns.names)

    def widen(self, wanted: list[str]) -> None:
        new = [column for column in dict.fromkeys(wanted) if column not in self.columns]
        if not self.rows:
            self.lines, self.columns = [self.line(new)], new
            return
        header = list(next(iter(self.rows.values())))
        gap = self._dialect["delimiter"]
        names = gap + " " * self._dialect.get("skipinitialspace", False)
        for line, cells in self.rows.items() if new else ():
            is_header = cells == header
            added = new if is_header else [""] * (len(header) + len(new) - len(cells))
            last = line + _height(cells) - 2
            self.lines[last] += "".join((names if is_header else gap) + cell for cell in added)
            cells += added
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
        unquoted: Dialect = {"quotechar": None} if "quoting" in self._dialect else {}
        try:
            csv.writer(stream, lineterminator="\n", **self._dialect | unquoted).writerow(cells)
        except csv.Error as error:
            cause = "the file quotes no cells, so it cannot hold a tab or a line break"
            raise InputError(cause, "save it from a spreadsheet first", self._path) from error
        return stream.getvalue().removesuffix("\n")


def _height(cells: list[str]) -> int:
    return 1 + sum(cell.count("\n") for cell in cells)


def _cells(row: Row, present: list[str], columns: Columns) -> dict[str, str]:
    steps = columns.plan(present, True)[0] if present else []
    homes = {(field, key): column for column, field, key in steps if column not in JSON_COLUMNS}
    if not present:
        homes = {columns.place(target, True): name for target, name in columns.renamed.items()}
    cells: dict[str, str] = {}
    for field, value in row.items():
        column = homes.get((field, None), field)
        if f"{field}_json" in JSON_COLUMNS and not (_is_safe(value) and value.strip()):
            cells |= {column: "", f"{field}_json": _json(value)}
        elif field == "expected":
            cells |= _check_cells(value, homes, columns)
        elif field == "metadata":
            own = {key for key in value if (field, key) in homes and _is_safe(value[key])}
            cells |= {homes[field, key]: value[key] for key in own}
            if rest := {key: item for key, item in value.items() if key not in own}:
                cells[column] = _json(rest)
        else:
            cells[column] = value if isinstance(value, str) else _json(value)
    return cells


def _check_cells(
    expected: dict[str, Any], homes: dict[tuple[str, str | None], str], columns: Columns
) -> dict[str, str]:
    """Each check in a column of its own where a cell can say it, and the rest as JSON."""
    cells, rest = {}, {}
    # In the `expected` cell, these would read as the fields of a JSON value.
    apart = columns.inner - {ANY_OF} if as_checks(expected, columns.match) is expected else ()
    for check, value in expected.items():
        if check in apart:
            column = homes.get(("expected", check), f"expected.{check}")
            cells[column] = value if _is_safe(value) else _json(value)
            continue
        cell = _as_cell(check, value)
        is_plain = check == columns.match and ("expected", None) in homes
        if cell is None or (is_plain and ("expected", check) not in homes):
            rest[check] = value
        else:
            cells[homes.get(("expected", check), check)] = cell
    if rest:
        cell = (
            _as_cell(columns.match, rest[columns.match]) if rest.keys() == {columns.match} else None
        )
        says_it = cell is not None and not cell.lstrip().startswith("{")
        cells[homes.get(("expected", None), "expected")] = cell if cell and says_it else _json(rest)
    return cells


def _as_cell(check: str, value: Any) -> str | None:
    """The simplest cell that reads back as this value, if there is one."""
    if check not in CHECK_KEYS:
        return None  # Only the suite knows that a column of this name is a check.
    if CHECK_KEYS[check].value == "number" and type(value) in (int, float):
        return _json(value) if _is_safe(_json(value)) else None
    texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
    for cell in (value, "|".join(value) if texts else None, _json(value)):
        try:
            if _is_safe(cell) and cell.strip() and _json(check_cell(check, cell)) == _json(value):
                return cell
        except InputError:
            continue
    return None


def _is_safe(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and not _UNSAFE.search(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\ufeff", "\\ufeff")
