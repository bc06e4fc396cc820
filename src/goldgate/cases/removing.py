"""Take a case out of a file of cases, and leave all other characters as they were."""

from pathlib import Path
from tempfile import TemporaryDirectory

from goldgate.cases.cases import Entry
from goldgate.cases.columns import Columns
from goldgate.cases.editing import Texts, writable_format
from goldgate.cases.rows import Row, list_key, read_rows, row_spans
from goldgate.cases.tables import find_dialect, read_delimited
from goldgate.errors import InputError
from goldgate.system.files.document import parse_yaml
from goldgate.system.files.text import read_text
from goldgate.system.files.yaml_edits import remove_item


def text_without_case(
    entry: Entry, position: int, columns: Columns, drafts: Texts
) -> dict[Path, str]:
    """Return the new text of the case's file, or refuse if another case would change too.

    `position` counts the cases before this one in its file. `drafts` has changes to later cases.
    """
    path = entry.file
    text = drafts.get(path) or read_text(path)
    file_format = writable_format(path)
    if file_format == "jsonl":
        edited = _without_lines(text, entry.line, 1)
    elif file_format == "table":
        edited = _without_lines(text, entry.line, _row_height(entry, text, columns))
    elif file_format == "json":
        edited = _json_without(text, position)
    else:
        edited = _yaml_without(text, position, path)

    others = _rows_in(text, path.name, columns)
    del others[position]
    try:
        is_sound = _rows_in(edited, path.name, columns) == others
    except InputError:
        is_sound = False
    if not is_sound:
        cause = f"cannot take case `{entry.case.id}` out without changing another"
        raise InputError(cause, "delete it by hand", path, entry.line)
    return {path: edited}


def _without_lines(text: str, first: int, count: int) -> str:
    lines = text.split("\n")
    del lines[first - 1 : first - 1 + count]
    return "\n".join(lines)


def _row_height(entry: Entry, text: str, columns: Columns) -> int:
    """Return how many lines the case's row of a table takes."""
    dialect = find_dialect(entry.file, columns.names)
    lines = (line + "\n" for line in text.split("\n"))
    cells = dict(read_delimited(entry.file, dialect, lines))[entry.line]
    return 1 + sum(cell.count("\n") for cell in cells)


def _json_without(text: str, position: int) -> str:
    spans = list(row_spans(text))
    start, end = spans[position].start, spans[position].end
    if position > 0:
        start = spans[position - 1].end
    elif len(spans) > 1:
        end = spans[1].start
    return text[:start] + text[end:]


def _yaml_without(text: str, position: int, path: Path) -> str:
    data = parse_yaml(text, path, several=True).data
    key = list_key(data)
    if key:
        return remove_item(text, (key, position), path)
    if isinstance(data, dict):  # The file is this one case.
        return ""
    return remove_item(text, (position,), path)


def _rows_in(text: str, name: str, columns: Columns) -> list[Row]:
    """Return the rows that a file of this name would have with this text."""
    if not text.strip():
        return []
    with TemporaryDirectory() as folder:
        draft = Path(folder, name)
        draft.write_bytes(text.encode())
        return [row for _, row in read_rows(draft, columns.names, is_text=columns.is_text)]
