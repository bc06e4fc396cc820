"""Give a case new values in the user's own file, under the names that the file has for them."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.columns import FIELDS, Columns
from goldgate.cases.fields import as_checks
from goldgate.cases.folders import CaseFiles, read_pairs
from goldgate.cases.problems import stop
from goldgate.cases.rows import Row, read_rows
from goldgate.cases.table_edits import table_with_fields
from goldgate.cases.writing import json_text, text_with_members, writable_format
from goldgate.errors import InputError
from goldgate.system.files.text import read_text
from goldgate.system.files.yaml import read_yaml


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
