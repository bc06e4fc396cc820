"""The cells of an xlsx sheet, as the text that a person sees in them."""

import datetime
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from goldgate.cases.headers import HEADER_WITHIN, find_header
from goldgate.errors import InputError, suggest
from goldgate.system.files.text import MIB, open_bytes

MAX_UNPACKED_BYTES = 256 * MIB
_MAX_ROWS = 1_048_576
_MAX_MERGED_CELLS = 100_000
_SHEET = re.compile(r"(.*\.xls[xm])#(.+)", re.IGNORECASE)
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """The file and the sheet of `cases.xlsx#Sheet`."""
    named = _SHEET.fullmatch(path.name)
    return (path.with_name(named[1]), named[2]) if named else (path, None)


def is_workbook(path: Path) -> bool:
    """Whether the file is xlsx by its content: exports are often named for the wrong format."""
    with open_bytes(split_sheet(path)[0]) as file:
        return file.seekable() and file.read(4) == b"PK\x03\x04"


def read_sheet(path: Path, names: Collection[str]) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, of the named sheet or the only one that has these columns."""
    import zipfile

    import openpyxl

    file, wanted = split_sheet(path)
    try:
        with open_bytes(file) as stream, zipfile.ZipFile(stream) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                cause = f"the workbook unpacks to over {MAX_UNPACKED_BYTES // MIB} MiB"
                raise InputError(cause, "save the sheet as CSV, which has no limit")
            with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
                values = openpyxl.load_workbook(stream, read_only=True, data_only=True)
                formulas = openpyxl.load_workbook(stream, read_only=True)
            with closing(values), closing(formulas):
                sheet = _choose_sheet(values.worksheets, wanted, names)
                merged = _merged_cells(archive.read(sheet._worksheet_path))
                yield from _rows(sheet, formulas[sheet.title], merged)
    except InputError as error:
        raise error.at(path) from error
    except Exception as error:  # openpyxl lets through whatever zipfile, zlib and XML raise.
        cause = f"cannot read it as an xlsx workbook: {error}"
        raise InputError(cause, "save it again as xlsx, or as CSV", path) from error


def _choose_sheet(sheets: list[Any], wanted: str | None, names: Collection[str]) -> Any:
    titles = {sheet.title: sheet for sheet in sheets}
    if wanted is not None:
        if wanted not in titles:
            raise InputError(f"there is no sheet `{wanted}`", suggest(wanted, titles))
        return titles[wanted]
    known = {}
    for sheet in [each for each in sheets if each.sheet_state == "visible"] or sheets:
        rows = ([str(cell.value or "") for cell in cells] for cells in _cells(sheet))
        if first := list(islice(filter(any, rows), HEADER_WITHIN)):
            known[sheet.title] = min(find_header(first, names).known, 2)
    best = [title for title, count in known.items() if count == max(known.values())]
    if len(best) > 1:
        fix = f"name each sheet to read after the file, as in `cases.xlsx#{best[0]}`"
        raise InputError(f"several sheets may hold the rows: {', '.join(best)}", fix)
    return titles[best[0]] if best else sheets[0]


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some writers state a size that leaves rows out.
    return islice(sheet.iter_rows(), _MAX_ROWS)


def _merged_cells(xml: bytes) -> dict[int, dict[int, int]]:
    """For each row, the columns that show a cell merged down into it, and that cell's row."""
    from openpyxl.utils import range_boundaries

    merged: dict[int, dict[int, int]] = {}
    left = _MAX_MERGED_CELLS
    for found in _MERGE.finditer(xml):
        column, top, _, bottom = (each or 1 for each in range_boundaries(found[1].decode()))
        if (left := left - abs(bottom - top)) < 0:
            raise InputError(f"over {_MAX_MERGED_CELLS:,} cells are merged", "unmerge them")
        for row in range(top + 1, bottom + 1):
            merged.setdefault(row, {})[column - 1] = top
    return merged


def _rows(
    sheet: Any, formulas: Any, merged: dict[int, dict[int, int]]
) -> Iterator[tuple[int, list[str]]]:
    above: list[str] = []
    for number, (cells, written) in enumerate(zip(_cells(sheet), _cells(formulas), strict=True), 1):
        texts = [_text(cell, source) for cell, source in zip(cells, written, strict=True)]
        has_content = any(map(str.strip, texts))
        for column in merged.get(number, ()):
            texts += [""] * (column + 1 - len(texts))
            texts[column] = above[column] if column < len(above) else ""
        above = texts
        if has_content:
            yield number, texts


def _text(cell: Any, written: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        cause = f"cell {cell.coordinate} holds the error {value}"
        raise InputError(cause, "format the cell as text, and type it again", None, cell.row)
    if value is None:
        if written.data_type == "f" and cell.data_type != "str":
            cause = f"cell {written.coordinate} holds a formula that was never calculated"
            fix = "open and save the file in a spreadsheet; if it is text, format the cell as text"
            raise InputError(cause, fix, None, written.row)
        return ""
    if isinstance(value, str):
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
        return re.sub("\r\n?", "\n", text)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _number_text(value, cell.number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _number_text(value: float, number_format: str) -> str:
    """The number with the zeros and percent sign of its format, but never rounded by it."""
    shown = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", number_format)
    percent = shown[3] if shown else ""
    text = (
        str(value) if type(value) is int and not percent else f"{value * 100 ** len(percent):.15g}"
    )
    if not shown or not re.fullmatch(r"[\d.]+", text):
        return text + percent
    whole, _, fraction = text.partition(".")
    fraction = fraction.ljust(len(shown[2] or ""), "0")
    return whole.zfill(len(shown[1])) + "." * bool(fraction) + fraction + percent
