"""CSV and TSV: work out how the file separates and quotes its cells, then stream them."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from goldgate.cases.headers import HEADER_WITHIN, MAX_COLUMNS, filled, find_header
from goldgate.errors import InputError
from goldgate.system.files.text import MAX_LINE, MIB, read_lines

Dialect = dict[str, Any]
"""Keyword arguments for `csv.reader` and `csv.writer`."""

_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)
_SAMPLE_LINES = 500


def read_delimited(
    path: Path, dialect: Dialect, draft: Iterable[str] | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Each row of the file, or of a draft of it, that is not empty, with its first line."""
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
    """The separator under which the header has the most known names, and rows are most even."""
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
