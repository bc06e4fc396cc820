"""Read a CSV, TSV or xlsx file as a header and rows of text, all of one width."""

import csv
import datetime
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from goldgate.errors import InputError, Note, OnProblem, ignore, stop, suggest
from goldgate.plurals import count
from goldgate.system.files.text import MAX_LINE, MIB, open_bytes, read_lines

HEADER_WITHIN = 30
"""The header is one of this many first rows that are not empty."""

MAX_COLUMNS = 16_384
"""As many as a spreadsheet has."""

# An underscore at the start is part of the name: `__expected` is not `expected`.
_SEPARATORS = re.compile(r"[\s\u200b\ufeff]+|(?<=[^\W_])[_-]+")

FENCE_END = ["```"]
"""The last row of a table that was pasted with its code fence, whose start passes for a title."""

Dialect = dict[str, Any]
"""Keyword arguments for `csv.reader` and `csv.writer`."""

_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)
_SAMPLE_LINES = 500

MAX_UNPACKED_BYTES = 256 * MIB
_MAX_ROWS = 1_048_576
_MAX_MERGED_CELLS = 100_000
_SHEET = re.compile(r"(.*\.xls[xm])#(.+)", re.IGNORECASE)
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')


class Header(NamedTuple):
    known: int
    """How many of its cells are names that the reader asked for."""
    position: int


def loose(name: str) -> str:
    """Reduce a name to what `Must Mention`, `must-mention` and `mustMention` have in common."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_header(rows: Sequence[Sequence[str]], names: Collection[str]) -> Header:
    """Find the row with the most of these names, or else the first as wide as the table."""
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


def read_table(
    path: Path,
    names: Collection[str] = (),
    on_problem: OnProblem = stop,
    note: Note = ignore,
    on_short: OnProblem | None = None,
) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and then each row, with its line. Titles and empty rows are left out.

    `names` are the columns that the caller hopes for, which help to find the header. Given
    `on_short`, a row with too few cells is filled with empty ones, just after that is told of it.
    """
    workbook = is_workbook(path)
    if workbook:
        rows = read_sheet(path, names)
    else:
        rows = read_delimited(path, find_dialect(path, names))
    first = list(islice(rows, HEADER_WITHIN))
    if not first:
        return
    position = find_header([cells for _, cells in first], names).position
    line, written = first[position]
    header = [cell.strip() for cell in written]
    while not header[-1]:
        header.pop()
    for above, cells in first[:position]:
        if filled(cells) > max(filled(header) / 2, 1):  # Sorting may have moved the header down.
            note(f"{path}:{above}: this row is above the header in line {line}, so it is not read")
    yield line, header
    width = len(header)
    for line, cells in chain(first[position + 1 :], rows):
        if cells == written:
            continue  # Joined exports repeat their header.
        if cells == FENCE_END and width > 1:
            continue
        if len(cells) != width:
            fits = workbook or width < len(cells) <= len(written)
            if on_short and not fits and len(cells) < width:
                on_short(_uneven(len(cells), width, workbook).at(path, line))
            elif not fits or any(map(str.strip, cells[width:])):
                on_problem(_uneven(len(cells), width, workbook).at(path, line))
                continue
            cells = cells[:width] + [""] * (width - len(cells))
        yield line, cells


def _uneven(cells: int, width: int, workbook: bool) -> InputError:
    if workbook:
        return InputError("this row has a cell in a column with no name", "name the column")
    cause = f"this row has {count(cells, 'cell')}, and the header has {width}"
    if cells > width:
        return InputError(cause, "put double quotes around a cell that holds the separator")
    return InputError(cause, "add the missing cells, or quote a cell that holds a line break")


def read_delimited(
    path: Path, dialect: Dialect, draft: Iterable[str] | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with its first line, from the file or a draft of it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    reader = csv.reader(draft or read_lines(path), strict=True, **dialect)
    line = 1
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                cause = f"this row has over {MAX_COLUMNS:,} cells"
                raise InputError(cause, "give each case its own line", path, line)
            if any(map(str.strip, cells)) and not (line == 1 and cells[0].startswith("sep=")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'put the whole cell in double quotes, and write a quote inside it as ""'
        if "field limit" in str(error):
            cause = f"a cell is over {MAX_LINE // MIB} MiB, or its quote is never closed"
        elif "end of data" in str(error):
            cause = "a quote in this row is never closed"
        else:
            cause = "text follows a cell's closing quote"
        raise InputError(cause, fix, path, line) from error


def find_dialect(path: Path, names: Collection[str]) -> Dialect:
    """Find the separator under which the header has the most known names, and rows are even."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    sample = _sample(read_lines(path))
    if sample and (hint := _EXCEL_HINT.match(sample[0])) and hint[1] != '"':
        return {"delimiter": hint[1]}
    separators = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    fits = {separator: _fit(sample, separator, names) for separator in separators}
    separator = max(separators, key=lambda each: fits[each][0])
    header = fits[separator][1]
    dialect: Dialect = {"delimiter": separator}
    if len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell):
        dialect["skipinitialspace"] = True
    if separator == "\t" and not _quotes_pair_up(path, dialect):
        dialect["quoting"] = csv.QUOTE_NONE  # Many programs write TSV with no quoting at all.
    return dialect


def _sample(lines: Iterable[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        if size > MIB:
            break
    return sample


def _fit(
    sample: list[str], separator: str, names: Collection[str]
) -> tuple[tuple[int, float], list[str]]:
    def first_rows(spaced: bool) -> list[list[str]]:
        reader = csv.reader(sample, delimiter=separator, skipinitialspace=spaced)
        try:
            return list(
                islice(filter(filled, (row[:MAX_COLUMNS] for row in reader)), HEADER_WITHIN)
            )
        except csv.Error:
            return []

    rows, as_typed = first_rows(True), first_rows(False)
    if not rows or not as_typed:
        return (0, 0), []
    known, position = find_header(rows, names)
    width = len(rows[position])
    even = sum(len(cells) == width for cells in rows) / len(rows) if width > 1 else 0
    # A lone `input` column stays one column, whatever punctuation its cells hold.
    return (known, even), as_typed[min(position, len(as_typed) - 1)]


def _quotes_pair_up(path: Path, dialect: Dialect) -> bool:
    try:
        for _ in read_delimited(path, dialect):
            pass
    except InputError as error:
        if isinstance(error.__cause__, csv.Error):
            return False
        raise
    return True


class SheetPath(NamedTuple):
    file: Path
    sheet: str | None


def split_sheet(path: Path) -> SheetPath:
    """Split a path like `cases.xlsx#Sheet` into its file and its sheet."""
    named = _SHEET.fullmatch(path.name)
    if named:
        return SheetPath(path.with_name(named[1]), named[2])
    return SheetPath(path, None)


def is_workbook(path: Path) -> bool:
    """Return True if the file's content is xlsx. Exports are often named for the wrong format."""
    with open_bytes(split_sheet(path).file) as file:
        return file.seekable() and file.read(4) == b"PK\x03\x04"


def read_sheet(path: Path, names: Collection[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the filled rows of the named sheet, or of the only one that has these columns."""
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
    """Map each row to the columns that show a cell merged down into it, and that cell's row."""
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
    """Write a number with the zeros and the percent sign of its format, but never round it."""
    digits = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", number_format)
    percent = ""
    if digits and digits[3]:
        text, percent = f"{value * 100:.15g}", "%"
    elif type(value) is int:
        text = str(value)
    else:
        text = f"{value:.15g}"
    if not digits or not re.fullmatch(r"[\d.]+", text):
        return text + percent
    whole, _, fraction = text.partition(".")
    text = whole.zfill(len(digits[1]))
    fraction = fraction.ljust(len(digits[2] or ""), "0")
    if fraction:
        text += "." + fraction
    return text + percent
