"""Write cases: more of them in a user's file, or one field of a case that is there.

A case is a row of its own fields, as in JSONL, whose `expected` is a mapping of checks.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from goldgate.cases.cases import Entry
from goldgate.cases.columns import Columns
from goldgate.cases.folders import part_of
from goldgate.cases.json_rows import list_key, members, row_spans
from goldgate.cases.rows import FORMATS, Format, Row, format_of
from goldgate.cases.table_edits import table_with, table_with_field
from goldgate.cases.workbooks import is_workbook, split_sheet
from goldgate.errors import InputError
from goldgate.system.files.document import KeyPath
from goldgate.system.files.text import read_lines, read_text, replacing
from goldgate.system.files.yaml import parse_yaml
from goldgate.system.files.yaml_edits import add_items, dump_yaml, set_value


def writable_format(path: Path) -> Format:
    """The file's format. Raises InputError for one that goldgate does not write."""
    suffix = split_sheet(path)[0].suffix.lower()
    filled = path.is_file() and path.stat().st_size > 0
    if suffix.startswith(".xls") or (filled and is_workbook(path)):
        cause = "goldgate does not write workbooks, since that could damage what else they hold"
        raise InputError(cause, "save the sheet as CSV, or add a JSONL file to `dataset`", path)
    if filled:
        return format_of(path)
    if suffix not in FORMATS:
        raise InputError(
            "the name gives no format", "end it in .jsonl, .json, .yaml, .csv or .tsv", path
        )
    return FORMATS[suffix]


def text_with_cases(path: Path, rows: Sequence[Row], columns: Columns) -> str:
    """The file's text with these cases at its end. The file need not exist."""
    kind = writable_format(path)
    text = read_text(path) if path.exists() else ""
    if kind == "table":
        return table_with(path, text, rows, columns)
    rows = [*_renamed(rows, columns)]
    if kind == "yaml" and text.endswith("\n") and _is_plain_list(text):
        return text + dump_yaml(rows)
    if kind == "yaml":
        rows_at, count = _yaml_rows(path, text)
        if count is None:
            documents = "".join("---\n" + dump_yaml(row) for row in rows)
            return text.removesuffix("\n") + "\n" + documents
        return add_items(text, (*rows_at, count), rows, path)
    if kind == "json":
        return _json_with(text if text.strip() else "[]\n", rows)
    return (
        text + "\n" * (text[-1:] not in ("", "\n")) + "".join(json_text(row) + "\n" for row in rows)
    )


def append_lines(path: Path, rows: Iterable[Row], columns: Columns) -> None:
    """Add more cases than memory should hold to a JSONL file, all of them or none."""
    with replacing(path) as file:
        for line in read_lines(path) if path.exists() else ():
            file.write(line.removesuffix("\n").encode() + b"\n")
        for row in _renamed(rows, columns):
            file.write(json_text(row).encode() + b"\n")


def text_with_field(
    entry: Entry,
    position: int,
    field: str,
    value: Any,
    columns: Columns,
    drafts: Mapping[Path, str],
) -> dict[Path, str]:
    """The file that holds a case's fields, and its text with one set.

    `position` counts the cases before this one in its file. `drafts` has earlier changes.
    """
    path = entry.pair.details_path if entry.pair else entry.file
    text = drafts.get(path) or (read_text(path) if path.exists() else "")
    if not entry.pair and writable_format(path) == "table":
        return {path: table_with_field(path, text, entry.line, field, value, columns)}
    field = field if entry.pair else columns.renamed.get(field, field)
    return {path: text_with_members(entry, position, {field: value}, text)}


def text_with_members(entry: Entry, position: int, values: Row, text: str) -> str:
    """The text of a case's JSON or YAML file, with these members of its row set."""
    path = entry.pair.details_path if entry.pair else entry.file
    kind = "yaml" if entry.pair else writable_format(path)
    for name, value in values.items():
        if kind == "yaml":
            rows_at, count = ((), None) if entry.pair else _yaml_rows(path, text)
            keys = (name,) if count is None else (*rows_at, position, name)
            text = set_value(text, keys, value, path)
        elif kind == "json":
            text = _json_with_field(text, list(row_spans(text))[position].start, name, value)
        else:
            *before, rest = text.split("\n", entry.line - 1)
            text = "\n".join([*before, _json_with_field(rest, rest.index("{"), name, value)])
    return text


def pair_texts(folder: Path, name: str, row: Row, output: str | None) -> dict[Path, str]:
    """The files of a case in an agent's folder. The input is last, as it completes the case."""
    details = {field: value for field, value in row.items() if field != "input"}
    texts = {part_of(folder, "cases") / f"{name}.yaml": dump_yaml(details)} if details else {}
    if output is not None:
        texts[part_of(folder, "outputs") / f"{name}.md"] = output + "\n"
    if "input" in row:
        input = row["input"]
        as_text = isinstance(input, str) and all(
            map(str.isprintable, input.replace("\t", "").split("\n"))
        )
        if as_text and not input.endswith("\n"):
            texts[part_of(folder, "inputs") / f"{name}.txt"] = input + "\n"
        else:
            texts[part_of(folder, "inputs") / f"{name}.json"] = json_text(input, 2) + "\n"
    return texts


def _renamed(rows: Iterable[Row], columns: Columns) -> Iterator[Row]:
    names = {key: name for key, name in columns.renamed.items() if "." not in name}
    return ({names.get(field, field): value for field, value in row.items()} for row in rows)


def _is_plain_list(text: str) -> bool:
    """Whether items can follow at the margin. Any other YAML is parsed thrice to add to it."""
    lines = (line for line in text.split("\n") if line.strip() and line.lstrip()[0] != "#")
    starts = [line[:2] for line in lines]
    return starts[:1] == ["- "] and all(start == "- " or start[0] == " " for start in starts)


def _yaml_rows(path: Path, text: str) -> tuple[KeyPath, int | None]:
    """Where the list of cases is, and its length: None for a file that is one case."""
    data = parse_yaml(text, path, several=True).data
    if key := list_key(data):
        return (key,), len(data[key])
    return (), None if isinstance(data, dict) else len(data or ())


def _json_with(text: str, rows: Sequence[Row]) -> str:
    spans = list(row_spans(text))
    if not spans:
        start = text.index("[" if text.lstrip().startswith("[") else "{")
        if text[start] == "{":
            found = members(text, start)
            start = found[str(list_key({key: span.value for key, span in found.items()}))].start
        return text[:start] + json_text(rows, 2) + text[text.index("]", start) + 1 :]
    last = spans[-1]
    before, after = text[: last.end], text[last.end :]
    written = [json_text(row, 2 if "\n" in text[last.start : last.end] else None) for row in rows]
    if not after.strip():  # Objects with no list around them.
        return "\n".join([before, *written]) + "\n"
    lead = text[text.rfind("\n", 0, last.start) + 1 : last.start]
    margin = "" if lead.strip() else "\n" + lead
    items = [each.replace("\n", margin or "\n") for each in written]
    return f",{margin or ' '}".join([before, *items]) + after


def _json_with_field(text: str, start: int, field: str, value: Any) -> str:
    found = members(text, start)
    if old := found.get(field):
        return text[: old.start] + json_text(value) + text[old.end :]
    last = list(found.values())[-1]
    before = text[start + 1 : last.end]
    margin = before[: len(before) - len(before.lstrip())] or " "
    return f'{text[: last.end]},{margin}"{field}": {json_text(value)}{text[last.end :]}'


def json_text(value: Any, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    for separator in "\x85\u2028\u2029":  # Other programs take these for the end of a line.
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text
