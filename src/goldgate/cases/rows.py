"""Rows from a file of any format, each with its line."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from goldgate.cases.headers import loose
from goldgate.cases.json_rows import (
    holds_json_lines,
    list_key,
    read_json_document,
    read_json_lines,
)
from goldgate.cases.problems import Note, OnProblem, ignore, stop
from goldgate.cases.tables import read_table
from goldgate.cases.workbooks import split_sheet
from goldgate.errors import InputError
from goldgate.system.files.document import KeyPath
from goldgate.system.files.text import first_line
from goldgate.system.files.yaml import read_yaml

Row = dict[str, Any]
Format = Literal["jsonl", "json", "yaml", "table"]

FORMATS: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".csv": "table",
    ".tsv": "table",
    ".xlsx": "table",
    ".xlsm": "table",
}
_USUAL_NAMES = ("id", "input", "output", "expected", "score", "trace")


def format_of(path: Path) -> Format:
    """The format by the file's name, or by its content where the name does not settle it."""
    named = FORMATS.get(split_sheet(path)[0].suffix.lower())
    if named in ("yaml", "table"):
        return named
    if path.exists() and not path.is_file() and not path.is_dir():
        return named or "jsonl"  # A pipe can be read only once.
    first = first_line(path)
    if named is None and not first.startswith(("{", "[")):
        return "table"
    return "jsonl" if holds_json_lines(first, named != "json") else "json"


def _is_plain_text(path: KeyPath) -> bool:
    return path in (("id",), ("input",), ("output",), ("expected",))


def read_rows(
    path: Path,
    names: Collection[str] = (),
    *,
    is_text: Callable[[KeyPath], bool] = _is_plain_text,
    on_problem: OnProblem = stop,
    note: Note = ignore,
    on_short: OnProblem | None = None,
) -> Iterator[tuple[int, Row]]:
    """Each row and its line. A table's cells are text, and an empty one is `""`.

    A column that is one of `names` (or id, input, output, expected, score, trace), in any case or
    spacing, gets that spelling. In YAML, a scalar stays as written where `is_text` holds for its
    path inside the row.
    """
    kind = format_of(path)
    if kind == "table":
        yield from _table_rows(path, [*_USUAL_NAMES, *names], on_problem, note, on_short)
        return

    def note_here(remark: str) -> None:
        note(f"{path}: {remark}")

    if kind == "jsonl":
        values = _without_meta(read_json_lines(path, on_problem), note_here)
    elif kind == "json":
        values = read_json_document(path, note_here)
    else:
        values = _yaml_rows(path, is_text, note_here)
    for line, value in values:
        if type(value) is dict:
            yield line, value
        else:
            fix = 'give each row named fields, like {"input": "...", "expected": "..."}'
            on_problem(InputError(f"this row is {value!r:.40}, not a mapping", fix, path, line))


def _without_meta(values: Iterator[tuple[int, Any]], note: Note) -> Iterator[tuple[int, Any]]:
    for line, first in islice(values, 1):
        if isinstance(first, dict) and first.keys() == {"_meta"}:
            note(f"line {line} holds only `_meta`, so it is not read as a row")
        else:
            yield line, first
    yield from values


def name_columns(header: list[str], names: Collection[str]) -> list[str]:
    """The header with each of `names` in its own spelling."""
    spellings = {loose(name): name for name in names}
    return [
        cell if cell in names else spellings.get(loose(cell), cell or f"column {number}")
        for number, cell in enumerate(header, 1)
    ]


def _table_rows(
    path: Path,
    names: Collection[str],
    on_problem: OnProblem,
    note: Note,
    on_short: OnProblem | None,
) -> Iterator[tuple[int, Row]]:
    table = read_table(path, names, on_problem, note, on_short)
    line, header = next(table, (0, []))
    columns = name_columns(header, names)
    seen = set()
    for column in columns:
        if column in seen:
            fix = "rename one; a list goes in one cell, as a|b"
            raise InputError(f"the column `{column}` is repeated", fix, path, line)
        seen.add(column)
    unnamed = [column for column, cell in zip(columns, header, strict=True) if not cell]
    for line, cells in table:
        row = dict(zip(columns, cells, strict=True))
        for column in unnamed:
            if column == "column 1" or not row[column].strip():
                del row[column]  # A margin, or the row numbers that pandas and R write.
        yield line, row


def _yaml_rows(
    path: Path, is_text: Callable[[KeyPath], bool], note: Note
) -> Iterator[tuple[int, Any]]:
    def in_row(keys: KeyPath) -> bool:
        if keys and isinstance(keys[0], int):
            return is_text(keys[1:])
        wrapped = len(keys) > 1 and isinstance(keys[1], int) and keys[0] not in ("turns", "input")
        return is_text(keys[2:] if wrapped else keys)

    document = read_yaml(path, in_row, several=True)
    key = list_key(document.data, note)
    rows = document.data[key] if key else document.data
    if not isinstance(rows, list):
        if rows is not None:
            yield document.line(()) or 1, rows
        return
    for index, row in enumerate(rows):
        yield document.line((key, index) if key else (index,)) or 1, row
