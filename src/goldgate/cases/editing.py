"""Add cases to the user's own files, and change the cases that are there.

Each edit first makes the new text of every file that it touches, with all other characters as they
were. `save` then moves those texts in together. A case is given as a row of its own fields, as in
JSONL, whose `expected` is a mapping of checks.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.columns import FIELDS, Columns
from goldgate.cases.fields import REVIEW_FIELD, as_checks, read_review
from goldgate.cases.folders import CaseFiles, part_of, read_pairs
from goldgate.cases.rows import (
    FORMATS,
    Format,
    Row,
    format_of,
    list_key,
    read_rows,
    row_spans,
)
from goldgate.cases.table_edits import table_with, table_with_field, table_with_fields
from goldgate.cases.tables import is_workbook, split_sheet
from goldgate.errors import InputError, StorageError, stop
from goldgate.suite.suite import Suite
from goldgate.system.files.document import KeyPath, parse_yaml, read_yaml
from goldgate.system.files.json import members_at
from goldgate.system.files.text import encode_like, read_lines, read_text, replacing
from goldgate.system.files.yaml_edits import (
    add_documents,
    add_items,
    dump_yaml,
    set_value,
    with_final_newline,
)
from goldgate.system.layout import state_folder
from goldgate.system.processes import folders_locked, locked

Texts = Mapping[Path, str]
"""This has the new text of each file."""


def writable_format(path: Path) -> Format:
    """Return the file's format, or raise InputError if goldgate does not write it."""
    suffix = split_sheet(path).file.suffix.lower()
    has_content = path.is_file() and path.stat().st_size > 0
    if suffix.startswith(".xls") or (has_content and is_workbook(path)):
        cause = "goldgate does not write workbooks, since that could damage what else they hold"
        raise InputError(cause, "save the sheet as CSV, or add a JSONL file to `dataset`", path)
    if has_content:
        return format_of(path)
    if suffix not in FORMATS:
        fix = "end it in .jsonl, .json, .yaml, .csv or .tsv"
        raise InputError("the name gives no format", fix, path)
    return FORMATS[suffix]


def _present_text(path: Path) -> str:
    if not path.exists():
        return ""
    return read_text(path)


def text_with_cases(path: Path, rows: Sequence[Row], columns: Columns) -> str:
    """Return the file's text with these cases at its end. The file need not exist."""
    file_format = writable_format(path)
    text = _present_text(path)
    if file_format == "table":
        return table_with(path, text, rows, columns)
    rows = list(_renamed(rows, columns))
    if file_format == "jsonl":
        return with_final_newline(text) + "".join(json_text(row) + "\n" for row in rows)
    if file_format == "json":
        return _json_with(text, rows)
    if text.endswith("\n") and _is_plain_list(text):
        return text + dump_yaml(rows)
    rows_at, count = _yaml_rows(path, text)
    if count is None:
        return add_documents(text, rows)
    return add_items(text, (*rows_at, count), rows, path)


def append_lines(path: Path, rows: Iterable[Row], columns: Columns) -> None:
    """Add more cases than memory should hold to a JSONL file, all of them or none."""
    with replacing(path) as file:
        if path.exists():
            for line in read_lines(path):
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
    """Return the new text of the file that holds a case's fields, with one of them set.

    `position` counts the cases before this one in its file. `drafts` has earlier changes.
    """
    if entry.pair:
        path = entry.pair.details_path
        text = drafts.get(path) or _present_text(path)
        return {path: set_value(text, (field,), value, path)}
    path = entry.file
    text = drafts.get(path) or _present_text(path)
    if writable_format(path) == "table":
        return {path: table_with_field(path, text, entry.line, field, value, columns)}
    return {path: _with_member(text, entry, position, columns.renamed.get(field, field), value)}


def _with_member(text: str, entry: Entry, position: int, name: str, value: Any) -> str:
    """Return the text of a JSONL, JSON or YAML file, with one member of a case's row set."""
    file_format = writable_format(entry.file)
    if file_format == "jsonl":
        *earlier_lines, rest = text.split("\n", entry.line - 1)
        return "\n".join([*earlier_lines, _json_with_field(rest, rest.index("{"), name, value)])
    if file_format == "json":
        return _json_with_field(text, list(row_spans(text))[position].start, name, value)
    rows_at, count = _yaml_rows(entry.file, text)
    if count is None:
        return set_value(text, (name,), value, entry.file)
    return set_value(text, (*rows_at, position, name), value, entry.file)


def pair_texts(folder: Path, name: str, row: Row, output: str | None) -> dict[Path, str]:
    """Return the files of a new case in an agent's folder. The input completes it, so is last."""
    texts = {}
    details = {field: value for field, value in row.items() if field != "input"}
    if details:
        texts[part_of(folder, "cases") / f"{name}.yaml"] = dump_yaml(details)
    if output is not None:
        texts[part_of(folder, "outputs") / f"{name}.md"] = output + "\n"
    if "input" in row:
        if _survives_as_text(row["input"]):
            texts[part_of(folder, "inputs") / f"{name}.txt"] = row["input"] + "\n"
        else:
            texts[part_of(folder, "inputs") / f"{name}.json"] = json_text(row["input"], 2) + "\n"
    return texts


def _survives_as_text(value: Any) -> bool:
    """Return True if a text file that holds this value would read back as it."""
    if not isinstance(value, str) or value.endswith("\n"):
        return False
    return value.replace("\t", "").replace("\n", "").isprintable()


def _renamed(rows: Iterable[Row], columns: Columns) -> Iterator[Row]:
    names = {key: name for key, name in columns.renamed.items() if "." not in name}
    return ({names.get(field, field): value for field, value in row.items()} for row in rows)


def _is_plain_list(text: str) -> bool:
    """Return True if items can simply follow at the margin, which saves parsing the YAML."""
    lines = (line for line in text.split("\n") if line.strip() and line.lstrip()[0] != "#")
    starts = [line[:2] for line in lines]
    return starts[:1] == ["- "] and all(start == "- " or start[0] == " " for start in starts)


def _yaml_rows(path: Path, text: str) -> tuple[KeyPath, int | None]:
    """Return where the list of cases is, and its length. That is None for a file of one case."""
    data = parse_yaml(text, path, several=True).data
    key = list_key(data)
    if key:
        return (key,), len(data[key])
    if isinstance(data, dict):
        return (), None
    return (), len(data or ())


def _json_with(text: str, rows: Sequence[Row]) -> str:
    """Return a JSON document with these rows after its last, and laid out like that one."""
    if not text.strip():
        return json_text(rows, 2) + "\n"
    spans = list(row_spans(text))
    if not spans:  # The list is empty, so it is written anew.
        start = len(text) - len(text.lstrip())
        if text[start] == "{":
            members = members_at(text, start)
            key = list_key({name: member.value for name, member in members.items()})
            start = members[str(key)].start
        return text[:start] + json_text(rows, 2) + text[text.index("]", start) + 1 :]

    last = spans[-1]
    before, after = text[: last.end], text[last.end :]
    indent = None
    if "\n" in text[last.start : last.end]:
        indent = 2
    written = [json_text(row, indent) for row in rows]
    if not after.strip():  # These are objects with no list around them.
        return "\n".join([before, *written]) + "\n"
    margin = text[text.rfind("\n", 0, last.start) + 1 : last.start]
    if margin.strip():  # The last row does not start a line.
        return ", ".join([before, *written]) + after
    indented = [row.replace("\n", "\n" + margin) for row in written]
    return f",\n{margin}".join([before, *indented]) + after


def _json_with_field(text: str, start: int, field: str, value: Any) -> str:
    """Return the text with a member set in the object that starts at this position."""
    members = members_at(text, start)
    if field in members:
        old = members[field]
        return text[: old.start] + json_text(value) + text[old.end :]
    last = list(members.values())[-1]
    inside = text[start + 1 : last.end]
    margin = inside[: len(inside) - len(inside.lstrip())] or " "
    return f'{text[: last.end]},{margin}"{field}": {json_text(value)}{text[last.end :]}'


def json_text(value: Any, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    for separator in "\x85\u2028\u2029":  # Other programs take these for the end of a line.
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text


def texts_with_fields(
    entry: Entry, position: int, fields: Row, golden: GoldenSet
) -> dict[Path, str]:
    """Return the new text of a case's files, or refuse a change that they would not give back."""
    columns = golden.columns
    if entry.pair:
        columns = golden.pair_columns
        texts = _edited_pair(entry.pair, fields, columns)
    elif writable_format(entry.file) == "table":
        text = read_text(entry.file)
        texts = {entry.file: table_with_fields(entry.file, text, entry.line, fields, columns)}
    else:
        rows = read_rows(entry.file, columns.names, is_text=columns.is_text)
        written = next(row for line, row in islice(rows, position, None) if line == entry.line)
        text = read_text(entry.file)
        for name, value in _changed_members(written, fields, columns).items():
            text = _with_member(text, entry, position, name, value)
        texts = {entry.file: text}

    wanted = entry.row | fields
    stored = _read_back(entry, position, texts, columns)
    for field in sorted(FIELDS.intersection(wanted)):
        meant = _meaning(field, wanted[field], columns.match)
        if meant != _meaning(field, stored.get(field), columns.match):
            cause = f"the file's layout cannot hold the new `{field}` of case `{entry.case.id}`"
            raise InputError(cause, "make this change by hand", entry.file, entry.line)
    return texts


def _changed_members(written: Row, fields: Row, columns: Columns) -> Row:
    """Return the members of a row that change. A key with a column of its own stays in it."""
    placements = columns.layout(list(written), table=False).placements
    row = deepcopy(written)
    for field, value in fields.items():
        homes = {each.key: each.column for each in placements if each.field == field}
        field_column = homes.pop(None, None)
        if homes and isinstance(value, dict):
            for key, column in homes.items():
                _put(row, column, value.get(str(key)))
            value = {key: item for key, item in value.items() if key not in homes} or None
        else:
            for column in homes.values():
                _put(row, column, None)
        if field_column or value is not None:
            _put(row, field_column or columns.renamed.get(field, field), value)
    # Comparing by repr tells 1 from 1.0 and from True.
    return {name: value for name, value in row.items() if repr(value) != repr(written.get(name))}


def _put(row: Row, column: str, value: Any) -> None:
    """Set a member of the row, which may lie inside another, as `request.text` does."""
    outer, _, inner = column.partition(".")
    if column not in row and inner and isinstance(row.get(outer), dict):
        _put(row[outer], inner, value)
    else:
        row[column] = value


def _edited_pair(pair: CaseFiles, fields: Row, columns: Columns) -> dict[Path, str]:
    fields = dict(fields)
    texts = {}
    written: Row = {}
    if pair.details:
        written = read_yaml(pair.details, columns.is_text).data or {}
    match = written.pop("match", None) or columns.match
    members: Row = {}
    if pair.input and "input" in fields:
        texts[pair.input] = _body(fields.pop("input"), pair.input.suffix.lower() == ".json")
    if pair.output and fields.get("expected"):
        checks = dict(fields["expected"])
        if match not in checks:  # The output stands for another check from now on.
            match = members["match"] = next(iter(checks))
        texts[pair.output] = _body(checks.pop(match), False)
        fields["expected"] = checks or None
    members |= _changed_members(written, fields, columns)
    if members:
        text = _present_text(pair.details_path)
        for name, value in members.items():
            text = set_value(text, (name,), value, pair.details_path)
        texts[pair.details_path] = text
    return texts


def _body(value: Any, as_json: bool) -> str:
    if isinstance(value, str) and not as_json:
        return value + "\n"
    return json_text(value, 2) + "\n"


def _read_back(entry: Entry, position: int, texts: Texts, columns: Columns) -> Row:
    """Read the case from temporary copies of its files that have these texts."""
    with TemporaryDirectory() as folder:

        def draft(path: Path | None) -> Path | None:
            if path is None:
                return None
            if path in texts:
                copy = Path(folder, path.parent.name, path.name)
                copy.parent.mkdir(exist_ok=True)
                copy.write_bytes(texts[path].encode())
                return copy
            if path.exists():
                return path
            return None

        rows: Iterator[tuple[Any, Row]]
        pair = entry.pair
        if pair:
            files = [draft(path) for path in (pair.input, pair.output, pair.details_path)]
            rows = read_pairs([CaseFiles(pair.folder, pair.agent, *files)], columns, stop)
        else:
            rows = islice(columns.read(draft(entry.file) or entry.file, stop), position, None)
        try:
            _, row = next(rows, (0, {}))
        except InputError as error:
            raise InputError(error.cause, error.fix, entry.file, entry.line) from error
        return row


def _meaning(field: str, value: Any, match: str) -> Any:
    """Return a field's value, apart from how a layout spells it."""
    if field == "expected":
        checks = dict(as_checks(value, match))
        for name, item in checks.items():
            # A table gives numbers back as text, and a file's last line end is no part of it.
            if isinstance(item, str | int | float):
                checks[name] = str(item).rstrip("\n")
        return checks
    if field == REVIEW_FIELD and value:  # YAML gives its numbers and flags back as text.
        return read_review(value)
    if field == "input" and isinstance(value, str):
        return value.rstrip("\n") or None
    return value or None


def require_files(suite: Suite) -> None:
    if not suite.dataset_paths:
        fix = "edit them there, or keep them in a file that `dataset` names"
        raise InputError("this suite's cases are written in Python, not in a `dataset`", fix)


@contextmanager
def curating(suite: Suite) -> Iterator[None]:
    """Keep other goldgate commands from changing the golden set meanwhile."""
    require_files(suite)
    with locked(state_folder(suite.folder) / "golden.lock"):
        yield


def save(texts: Texts, dataset: Iterable[Path] = ()) -> None:
    """Write every file in full beside its place, and only then move them in, in order.

    Whoever reads the folders of `dataset` sees them before the first move or after the last.
    """
    contents = {path: encode_like(path, text) for path, text in texts.items()}
    before: dict[Path, bytes | None] = dict.fromkeys(contents)
    for path in contents:
        if path.exists():
            before[path] = path.read_bytes()
    new_folders = {folder for path in contents for folder in path.parents if not folder.exists()}
    with ExitStack() as moving:
        try:
            with ExitStack() as drafts:
                for path in reversed(contents):
                    draft = drafts.enter_context(replacing(path))
                    draft.write(contents[path])
                    draft.flush()
                    os.fsync(draft.fileno())  # Now, so that nothing slow comes between the moves.
                moving.enter_context(folders_locked(dataset, shared=False))
        except BaseException as error:
            _restore(before, new_folders)
            if isinstance(error, OSError):
                raise StorageError(f"could not save, so nothing was changed: {error}") from error
            raise


def _restore(before: Mapping[Path, bytes | None], new_folders: set[Path]) -> None:
    for path, content in before.items():
        if content is None:
            with suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()
        elif path.read_bytes() != content:
            with replacing(path) as file:
                file.write(content)
    for folder in sorted(new_folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()
