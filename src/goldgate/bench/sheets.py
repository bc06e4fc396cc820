"""The review sheet as a file, CSV or xlsx, in which no issue's text is taken for a formula."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from goldgate.cases.tables import loose, read_table
from goldgate.errors import InputError
from goldgate.reports.wording import printable
from goldgate.system.files.text import replacing

_FORMULA = re.compile(r"'*[=+\-@]")


def write_sheet(path: Path, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    writers = {".csv": _write_csv, ".xlsx": _write_xlsx}
    if path.suffix.lower() not in writers:
        raise InputError("its extension names no sheet", "end its name with .csv or .xlsx", path)
    if path.exists():
        raise InputError("it exists, and may hold corrections", "choose another name", path)
    with replacing(path) as file:
        writers[path.suffix.lower()](file, [[*map(printable, row)] for row in (header, *rows)])


def read_sheet(path: Path, columns: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """These columns of each row, with its line."""
    rows = read_table(path, columns)
    line, header = next(rows, (None, []))
    places = {loose(name): at for at, name in enumerate(header)}
    for name in columns:
        if loose(name) not in places:
            fix = "keep the columns that `goldgate bench review` wrote"
            raise InputError(f"there is no column `{name}`", fix, path, line)
    return [
        (line, {name: _unguarded(cells[places[loose(name)]].strip()) for name in columns})
        for line, cells in rows
    ]


def _write_csv(file: BinaryIO, rows: list[list[str]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([f"'{c}" if _FORMULA.match(c) else c for c in row] for row in rows)
    file.write(text.getvalue().encode("utf-8-sig"))  # Excel needs the mark to see UTF-8.


def _write_xlsx(file: BinaryIO, rows: list[list[str]]) -> None:
    from openpyxl import Workbook

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    for number, row in enumerate(rows, 1):
        for column, text in enumerate(row, 1):
            sheet.cell(number, column, text).data_type = "s"
    for letter, texts in zip("ABCDEFGHIJ", zip(*rows, strict=True), strict=False):
        sheet.column_dimensions[letter].width = min(60, max(map(len, texts)) + 2)
    sheet.freeze_panes = "A2"
    workbook.save(file)


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
