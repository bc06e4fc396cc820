"""A file of outputs that people have judged."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from goldgate.cases.cells import check_cell, flag_in, structure_in
from goldgate.cases.fields import label
from goldgate.cases.rows import Row, format_of, read_rows
from goldgate.errors import InputError, suggest
from goldgate.records import GoldenExample, Reply
from goldgate.suite.check_keys import holds_text
from goldgate.system.files.document import KeyPath

LABEL_FIELD = "golden_label"
_FIELDS = ("id", "input", "expected", "output", "trace", "metadata", LABEL_FIELD)


class Label(msgspec.Struct, omit_defaults=True, kw_only=True):
    """This says whether a reviewer found a check's verdict on a stored trial right."""

    check: str
    right: bool | None
    reviewer: str
    date: str = ""
    run: str
    case: str
    trial: int
    turn: int | None = None
    reply: Reply | None = None
    """This is what the check had besides the output, such as tool calls and documents."""

    @property
    def verdict(self) -> tuple[object, ...]:
        """Return what names the verdict that was marked. Several people may mark the same one."""
        return self.run, self.case, self.trial, self.turn, self.check

    @property
    def key(self) -> tuple[object, ...]:
        """Return what names this mark. A person has at most one on a verdict."""
        return *self.verdict, *self.reviewer.casefold().split()

    @classmethod
    def of(cls, row: Row) -> "Label | None":
        try:
            given = row.get(LABEL_FIELD)
            return msgspec.convert(given, cls, strict=False) if given else None
        except msgspec.ValidationError as error:
            raise InputError(f"`{LABEL_FIELD}` is damaged: {error}", "remove the row") from error


@dataclass(frozen=True)
class Labelled:
    case: GoldenExample
    """A plain `expected` is under `answers`. Other fields, but not the verdict, are metadata."""
    reply: Reply
    human: bool | None
    line: int
    is_disputed: bool = False
    """This is True if the people who marked this verdict disagree. Then `human` is None."""


def read_labelled(path: Path, verdict_field: str, check: str) -> list[Labelled]:
    """Return the rows for this check. All the marks on one stored verdict make one row."""
    checks = {check, "answers"}
    is_table = format_of(path) == "table"
    rows = list(read_rows(path, [verdict_field, *checks], is_text=_is_text))
    _require_verdicts(rows, verdict_field, path)
    not_metadata = {*_FIELDS, verdict_field, *checks}
    labelled: dict[str, Labelled] = {}
    marked: dict[tuple[object, ...], str] = {}
    other_checks = set()
    for line, row in rows:
        try:
            given = Label.of(row)
            if given and given.check != check:
                other_checks.add(given.check)
                continue
            human = _verdict(row.get(verdict_field))
            if given and given.verdict in marked:
                name = marked[given.verdict]
                labelled[name] = _with_mark(labelled[name], human)
                continue
            if "output" not in row:
                raise InputError("the row has no `output`", "add the output that was judged")
            name = label(row, "id") or f"line-{line}"
            while name in labelled:  # Several systems' answers to one case often share its id.
                name = f"{name}#{len(labelled) + 1}"
            expected, metadata = _expected(row, checks, is_table), _metadata(row, not_metadata)
            case = GoldenExample(name, row.get("input", ""), expected, metadata=metadata)
        except InputError as error:
            raise error.at(path, line) from error
        rest = (given and given.reply) or Reply(None, trace=row.get("trace") or None)
        reply = msgspec.structs.replace(rest, output=row["output"])
        labelled[name] = Labelled(case, reply, human, line)
        if given:
            marked[given.verdict] = name
    if not labelled:
        raise InputError(f"no row is about `{check}`", suggest(check, other_checks), path)
    return list(labelled.values())


def _with_mark(row: Labelled, human: bool | None) -> Labelled:
    """Return the row after one more person's mark on its verdict."""
    if row.is_disputed or human is None or human == row.human:
        return row
    if row.human is None:
        return replace(row, human=human)
    return replace(row, human=None, is_disputed=True)


def _require_verdicts(rows: list[tuple[int, Row]], verdict_field: str, path: Path) -> None:
    if not rows:
        fix = f"give each row `input`, `expected`, `output` and `{verdict_field}`"
        raise InputError("there are no rows in this file", fix, path)
    if not any(verdict_field in row for _, row in rows):
        line, first = rows[0]
        fix = (
            f"add it, or name another field with --human; {suggest(verdict_field, map(str, first))}"
        )
        raise InputError(f"no row has a `{verdict_field}` verdict", fix, path, line)


def _metadata(row: Row, left_out: Collection[str]) -> dict[str, Any]:
    given = row.get("metadata")
    given = structure_in(given) if isinstance(given, str) else given
    others = {name: value for name, value in row.items() if name not in left_out}
    return others | (given if isinstance(given, dict) else {})


def _is_text(path: KeyPath) -> bool:
    if path[:1] == ("expected",):
        return holds_text(path[1:])
    return path in (("id",), ("input",), ("output",))


def _expected(row: Row, checks: Collection[str], is_table: bool) -> dict[str, Any]:
    expected = row.get("expected")
    if is_table and expected:
        expected = structure_in(expected) or check_cell("answers", expected)
    if not isinstance(expected, dict):
        expected = {} if expected in (None, "") else {"answers": expected}
    columns = {name: row[name] for name in checks if row.get(name) not in (None, "")}
    if is_table:
        columns = {name: check_cell(name, cell) for name, cell in columns.items()}
    return columns | expected


def _verdict(value: Any) -> bool | None:
    word = "" if value is None else str(value).strip().lower()
    if word and flag_in(word) is None:
        fix = "write true or false, or leave it empty to skip the row"
        raise InputError(f"the verdict {value!r:.40} is neither a pass nor a fail", fix)
    return flag_in(word)
