"""Add cases to the user's own files, and change the cases that are there."""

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
from goldgate.cases.fields import as_checks
from goldgate.cases.folders import CaseFiles, part_of, read_pairs
from goldgate.cases.rows import (
    FORMATS,
    Format,
    Row,
    format_of,
    list_key,
    members,
    read_rows,
    row_spans,
)
from goldgate.cases.table_edits import table_with, table_with_field, table_with_fields
from goldgate.cases.tables import is_workbook, split_sheet
from goldgate.errors import InputError, StorageError, stop
from goldgate.suite.suite import Suite
from goldgate.system.files.document import KeyPath, parse_yaml, read_yaml
from goldgate.system.files.text import encode_like, read_lines, read_text, replacing
from goldgate.system.files.yaml_edits import add_items, dump_yaml, set_value
from goldgate.system.layout import state_folder
from goldgate.system.processes import folders_locked, locked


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


def texts_with_fields(
    entry: Entry, position: int, fields: Row, golden: GoldenSet
) -> dict[Path, str]:
    """The new text of the case's files. Refuses a change that they would not give back."""
    if entry.pair:
        texts = _pair_texts(entry, entry.pair, fields, golden.pair_columns)
    elif writable_format(entry.file) == "table":
        old = read_text(entry.file)
        texts = {entry.file: table_with_fields(entry.file, old, entry.line, fields, golden.columns)}
    else:
        rows = read_rows(entry.file, golden.columns.names, is_text=golden.columns.is_text)
        written = next(row for line, row in islice(rows, position, None) if line == entry.line)
        members = _members(written, fields, golden.columns)
        texts = {entry.file: text_with_members(entry, position, members, read_text(entry.file))}
    match = (golden.pair_columns if entry.pair else golden.columns).match
    wanted, stored = entry.row | fields, _read_back(entry, position, texts, golden)
    for field in sorted(FIELDS & {*entry.row, *fields}):
        if _plain(field, wanted.get(field), match) != _plain(field, stored.get(field), match):
            cause = f"the file's layout cannot hold the new `{field}` of case `{entry.case.id}`"
            raise InputError(cause, "make this change by hand", entry.file, entry.line)
    return texts


def _members(written: Row, fields: Row, columns: Columns) -> Row:
    """The members of a written row that change. A key with a column of its own stays in it."""
    steps = columns.plan(list(written), False)[0]
    row = deepcopy(written)
    for field, value in fields.items():
        homes = {key: column for column, home, key in steps if home == field}
        whole = homes.pop(None, None)
        for key, column in homes.items():
            _put(row, column, value.get(key) if isinstance(value, dict) else None)
        if homes and isinstance(value, dict):
            value = {key: item for key, item in value.items() if key not in homes} or None
        if whole or value is not None:
            _put(row, whole or columns.renamed.get(field, field), value)
    return {name: value for name, value in row.items() if repr(value) != repr(written.get(name))}


def _put(row: Row, column: str, value: Any) -> None:
    """`columns` may name a member inside another, as `request.text`."""
    outer, _, inner = column.partition(".")
    if column not in row and inner and isinstance(row.get(outer), dict):
        _put(row[outer], inner, value)
    else:
        row[column] = value


def _pair_texts(entry: Entry, pair: CaseFiles, fields: Row, columns: Columns) -> dict[Path, str]:
    fields, texts = dict(fields), {}
    written = (read_yaml(pair.details, columns.is_text).data or {}) if pair.details else {}
    usual = written.pop("match", None) or columns.match
    members: Row = {}
    if pair.input and "input" in fields:
        texts[pair.input] = _body(fields.pop("input"), pair.input.suffix.lower() == ".json")
    if pair.output and fields.get("expected"):
        further = dict(fields["expected"])
        match = usual if usual in further else next(iter(further))
        texts[pair.output] = _body(further.pop(match), False)
        fields["expected"] = further or None
        members = {} if match == usual else {"match": match}
    if members := members | _members(written, fields, columns):
        old = read_text(pair.details) if pair.details else ""
        texts[pair.details_path] = text_with_members(entry, 0, members, old)
    return texts


def _body(value: Any, as_json: bool) -> str:
    return (value if isinstance(value, str) and not as_json else json_text(value, 2)) + "\n"


def _read_back(entry: Entry, position: int, texts: Mapping[Path, str], golden: GoldenSet) -> Row:
    with TemporaryDirectory() as folder:

        def draft(path: Path | None) -> Path | None:
            if path is None or path not in texts:
                return path if path and path.exists() else None
            copy = Path(folder, path.parent.name, path.name)
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(texts[path].encode())
            return copy

        rows: Iterator[tuple[Any, Row]]
        if pair := entry.pair:
            files = map(draft, (pair.input, pair.output, pair.details_path))
            drafted = CaseFiles(pair.folder, pair.agent, *files)
            rows = read_pairs([drafted], golden.pair_columns, stop)
        else:
            rows = islice(
                golden.columns.read(draft(entry.file) or entry.file, stop), position, None
            )
        try:
            return next(rows, (0, {}))[1]
        except InputError as error:
            raise InputError(error.cause, error.fix, entry.file, entry.line) from error


def _plain(field: str, value: Any, match: str) -> Any:
    """A field's value, apart from how a layout spells it."""
    if field == "expected":
        # A table gives numbers back as text, and a file's last line end is not part of an output.
        checks = as_checks(value, match).items()
        return {
            key: str(item).rstrip("\n") if isinstance(item, str | int | float) else item
            for key, item in checks
        }
    if field == "input" and isinstance(value, str):
        return value.rstrip("\n") or None
    return value or None


Texts = Mapping[Path, str]
"""The new text of each file."""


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
    before = {path: path.read_bytes() if path.exists() else None for path in contents}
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
