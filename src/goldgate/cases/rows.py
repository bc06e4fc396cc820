"""Read the rows of a file of any format, each with its line.

JSON Lines and tables are streamed. JSON documents and YAML are read whole.
"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal

from goldgate.cases.tables import loose, read_table, split_sheet
from goldgate.errors import InputError, Note, OnProblem, ignore, stop
from goldgate.system.files.document import IsText, KeyPath, read_yaml
from goldgate.system.files.json import Located, items_at, members_at, parse_json, values_in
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
MAX_JSON_BYTES = 128 * MIB
LIST_KEYS = ("cases", "examples", "tests", "goldens", "samples", "rows", "items", "data")
"""A JSON or YAML document may keep its rows under any of these keys."""

_USUAL_NAMES = ("id", "input", "output", "expected", "score", "trace")


def format_of(path: Path) -> Format:
    """Tell a file's format by its name, or by its content where the name does not settle it."""
    named = FORMATS.get(path.suffix.lower())
    if "#" in path.name and split_sheet(path).sheet:
        return "table"
    if named in ("yaml", "table"):
        return named
    if path.exists() and not path.is_file() and not path.is_dir():
        return named or "jsonl"  # A pipe can be read only once.

    first = first_line(path)
    if named is None and not first.startswith(("{", "[")):
        return "table"
    if first.startswith("[") or first == "{":
        return "json"
    try:
        is_a_row = list_key(parse_json(first)) is None
    except InputError:
        return named or "jsonl"
    if is_a_row:
        return "jsonl"
    return "json"


def _is_usually_text(path: KeyPath) -> bool:
    return path in (("id",), ("input",), ("output",), ("expected",))


def read_rows(
    path: Path,
    names: Collection[str] = (),
    *,
    is_text: IsText = _is_usually_text,
    on_problem: OnProblem = stop,
    note: Note = ignore,
    on_short: OnProblem | None = None,
) -> Iterator[tuple[int, Row]]:
    """Yield each row's line and the row. A table's cells are text, and an empty one is `""`.

    A column that is one of `names` (or id, input, output, expected, score, trace), in any case or
    spacing, gets that spelling. In YAML, a scalar stays as written where `is_text` holds for its
    path inside the row. `read_table` explains `on_short`.
    """
    file_format = format_of(path)
    if file_format == "table":
        yield from _table_rows(path, [*_USUAL_NAMES, *names], on_problem, note, on_short)
        return

    def note_with_path(remark: str) -> None:
        note(f"{path}: {remark}")

    if file_format == "jsonl":
        values = _json_lines(path, on_problem, note_with_path)
    elif file_format == "json":
        values = _json_rows(path, note_with_path)
    else:
        values = _yaml_rows(path, is_text, note_with_path)
    for line, value in values:
        if type(value) is dict:
            yield line, value
        else:
            fix = 'give each row named fields, like {"input": "...", "expected": "..."}'
            on_problem(InputError(f"this row is {value!r:.40}, not a mapping", fix, path, line))


def list_key(value: Any, note: Note = ignore) -> str | None:
    """Return the key under which a document keeps its rows, or None if it is itself a row."""
    if not isinstance(value, dict) or value.keys() & {"input", "turns", "expected", "output"}:
        return None
    chosen = None
    for key in LIST_KEYS:
        rows = value.get(key)
        if not isinstance(rows, list):
            continue
        if key != "cases" and not all(type(row) is dict for row in rows):
            continue
        if chosen is None:
            chosen = key
        elif rows:
            note(f"`{chosen}` is read, and `{key}` is not")
    return chosen


def _json_lines(path: Path, on_problem: OnProblem, note: Note) -> Iterator[tuple[int, Any]]:
    is_first = True
    for number, line in enumerate(read_lines(path), 1):
        if line.isspace() or not line:
            continue
        try:
            value = parse_json(line)
        except InputError as error:
            on_problem(InputError(error.cause, error.fix, path, number))
            continue
        if is_first and isinstance(value, dict) and value.keys() == {"_meta"}:
            note(f"line {number} holds only `_meta`, so it is not read as a row")
        else:
            yield number, value
        is_first = False


def _json_rows(path: Path, note: Note) -> Iterator[tuple[int, Any]]:
    text = read_text(path, MAX_JSON_BYTES)
    line = 1
    counted_to = 0
    try:
        for row in row_spans(text, note):
            line += text.count("\n", counted_to, row.start)
            counted_to = row.start
            yield line, row.value
    except InputError as error:
        raise error.at(path) from error


def row_spans(text: str, note: Note = ignore) -> Iterator[Located]:
    """Yield the rows of a JSON list, of an object that holds a list, or of a series of objects."""
    for whole in values_in(text):
        key = list_key(whole.value, note)
        if key:
            yield from items_at(text, members_at(text, whole.start)[key].start)
        elif isinstance(whole.value, list):
            yield from items_at(text, whole.start)
        else:
            yield whole


def _yaml_rows(path: Path, is_text: IsText, note: Note) -> Iterator[tuple[int, Any]]:
    def is_text_in_file(keys: KeyPath) -> bool:
        if keys and isinstance(keys[0], int):  # The file is a list of rows.
            return is_text(keys[1:])
        if len(keys) > 1 and isinstance(keys[1], int) and keys[0] not in ("turns", "input"):
            return is_text(keys[2:])  # The list of rows is under a key.
        return is_text(keys)

    document = read_yaml(path, is_text_in_file, several=True)
    rows = document.data
    rows_at: KeyPath = ()
    key = list_key(rows, note)
    if key:
        rows, rows_at = rows[key], (key,)
    if isinstance(rows, list):
        for index, row in enumerate(rows):
            yield document.line((*rows_at, index)) or 1, row
    elif rows is not None:
        yield document.line(()) or 1, rows


def name_columns(header: list[str], names: Collection[str]) -> list[str]:
    """Return the header with each of `names` in its own spelling, and a name for each blank."""
    spellings = {loose(name): name for name in names}
    columns = []
    for number, cell in enumerate(header, 1):
        if cell in names:
            columns.append(cell)
        else:
            columns.append(spellings.get(loose(cell)) or cell or f"column {number}")
    return columns


def _table_rows(
    path: Path,
    names: Collection[str],
    on_problem: OnProblem,
    note: Note,
    on_short: OnProblem | None,
) -> Iterator[tuple[int, Row]]:
    table = read_table(path, names, on_problem, note, on_short)
    header_line, header = next(table, (0, []))
    columns = name_columns(header, names)
    seen = set()
    for column in columns:
        if column in seen:
            fix = "rename one; a list goes in one cell, as a|b"
            raise InputError(f"the column `{column}` is repeated", fix, path, header_line)
        seen.add(column)
    unnamed = [column for column, cell in zip(columns, header, strict=True) if not cell]
    for line, cells in table:
        row = dict(zip(columns, cells, strict=True))
        for column in unnamed:
            if column == "column 1" or not row[column].strip():
                del row[column]  # It is a margin, or the row numbers that pandas and R write.
        yield line, row
