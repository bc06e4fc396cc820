"""A CSV, TSV or xlsx file as a header and rows of text, all of one width."""

from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

from goldgate.cases.delimited import find_dialect, read_delimited
from goldgate.cases.headers import HEADER_WITHIN, filled, find_header
from goldgate.cases.problems import Note, OnProblem, ignore, stop
from goldgate.cases.workbooks import is_workbook, read_sheet
from goldgate.errors import InputError
from goldgate.plurals import count

FENCE_END = ["```"]
"""The last row of a table that was pasted with its code fence, whose start passes for a title."""


def read_table(
    path: Path,
    names: Collection[str] = (),
    on_problem: OnProblem = stop,
    note: Note = ignore,
    on_short: OnProblem | None = None,
) -> Iterator[tuple[int, list[str]]]:
    """The header and then each row, with its line. Titles and empty rows are left out.

    `names` are the columns that the caller hopes for, which help to find the header. Given
    `on_short`, a row with too few cells is filled with empty ones, just after that is told of it.
    """
    workbook = is_workbook(path)
    rows = read_sheet(path, names) if workbook else read_delimited(path, find_dialect(path, names))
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
