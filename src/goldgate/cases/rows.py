"""Read the rows of a file of any format, each with its line."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from goldgate.cases.tables import loose, read_table, split_sheet
from goldgate.errors import InputError, Note, OnProblem, ignore, stop
from goldgate.system.files.document import KeyPath, read_yaml
from goldgate.system.files.json import _DECODER, _SPACE, Located, _skip, _value_at, parse_json
from goldgate.system.files.text import MIB, first_line, read_lines, read_text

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


MAX_JSON_BYTES = 128 * MIB
LIST_KEYS = ("cases", "examples", "tests", "goldens", "samples", "rows", "items", "data")

_COLON = re.compile(r"[ \t\n]*:[ \t\n]*")
_COMMA = re.compile(r"[ \t\n]*,?[ \t\n]*")


def read_json_lines(path: Path, on_problem: OnProblem) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_lines(path), 1):
        if line.isspace() or not line:
            continue
        try:
            value = parse_json(line)
        except InputError as error:
            on_problem(InputError(error.cause, error.fix, path, number))
        else:
            yield number, value


def holds_json_lines(first: str, in_doubt: bool) -> bool:
    """Whether a file that starts with this line has one row a line, whatever its name."""
    if first.startswith("[") or first == "{":
        return False
    try:
        return list_key(parse_json(first)) is None
    except InputError:
        return in_doubt


def read_json_document(path: Path, note: Note = ignore) -> Iterator[tuple[int, Any]]:
    text = read_text(path, MAX_JSON_BYTES)
    line, counted = 1, 0
    try:
        for value, start, _ in row_spans(text, note):
            line += text.count("\n", counted, start)
            counted = start
            yield line, value
    except InputError as error:
        raise error.at(path) from error


def row_spans(text: str, note: Note = ignore) -> Iterator[Located]:
    """The rows of a list, of an object that holds a list, or of objects one after another."""
    position = _skip(_SPACE, text, 0)
    while position < len(text):
        whole = _value_at(text, position)
        if isinstance(whole.value, list):
            yield from _items(text, position, whole.value)
        elif key := list_key(whole.value, note):
            yield from _items(text, members(text, position)[key].start, whole.value[key])
        else:
            yield whole
        position = _skip(_SPACE, text, whole.end)


def list_key(value: Any, note: Note = ignore) -> str | None:
    """The key under which a document keeps its rows, unless the document is itself a row."""
    if not isinstance(value, dict) or value.keys() & {"input", "turns", "expected", "output"}:
        return None
    keys = [
        key
        for key in LIST_KEYS
        if isinstance(rows := value.get(key), list)
        and (key == "cases" or all(type(row) is dict for row in rows))
    ]
    for other in keys[1:]:
        if value[other]:
            note(f"`{keys[0]}` is read, and `{other}` is not")
    return keys[0] if keys else None


def members(text: str, position: int) -> dict[str, Located]:
    """The values of the valid object that starts at this position."""
    spans = {}
    position = _skip(_SPACE, text, position + 1)
    while text[position] != "}":
        name, end = _DECODER.raw_decode(text, position)
        start = _skip(_COLON, text, end)
        value, end = _DECODER.raw_decode(text, start)
        spans[name] = Located(value, start, end)
        position = _skip(_COMMA, text, end)
    return spans


def _items(text: str, position: int, values: list[Any]) -> Iterator[Located]:
    position = _skip(_SPACE, text, position + 1)
    for value in values:
        end = _DECODER.raw_decode(text, position)[1]
        yield Located(value, position, end)
        position = _skip(_COMMA, text, end)
