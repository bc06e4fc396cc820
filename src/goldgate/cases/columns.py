"""Map a file's own columns to the fields of a case."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from goldgate.cases.cells import check_cell, json_cell, list_cell, number_in, structure_in
from goldgate.cases.fields import REVIEW_FIELD
from goldgate.cases.rows import Row, format_of, read_rows
from goldgate.cases.tables import MAX_COLUMNS, find_dialect, is_workbook, loose
from goldgate.errors import InputError, Note, OnProblem, ignore, suggest
from goldgate.plurals import count, first_few
from goldgate.records import GoldenExample
from goldgate.suite.check_keys import (
    ALIASES,
    ANY_OF,
    CHECK_KEYS,
    INNER_KEYS,
    holds_text,
    takes_mapping,
)
from goldgate.system.files.document import KeyPath
from goldgate.system.files.json import parse_json

UNKNOWN = "unknown_columns"
"""The key under which a row that `Columns` arranged has its `Unknown`."""

_RIGHT = (
    "expected|exp|correct|right|true|ideal|gold|golden|goldstandard|reference|ref|target|desired"
    "|accepted|approved|canonical|best|gt"
)
_REPLY = "answer|output|response|reply|result|completion|label|solution"
_SURELY = re.compile(
    rf"(({_RIGHT})(final)?({_REPLY})|({_REPLY})({_RIGHT})|(final)?answer(key|final)?|solution"
    r"|expect(ed|ation)?|ideal|gt|goldstandard|reference|truth)s?\d*|.*groundtruth.*"
)
_PERHAPS = re.compile(
    rf"({_REPLY}|target|gold|golden|correct|class|assert|assertion)s?\d*|expect.*|.*answers?.?.?"
    rf"|({_RIGHT}|answer)(text|value|class|intent|category|summary|translation|sql|query|code)s?"
)
_PLAIN_IN_YAML = re.compile(r"(?!(true|false|null)$)[^\W\d](\w| \w|-)*", re.IGNORECASE)
_MAX_NOTES = 10


class Unknown(NamedTuple):
    """The columns of a row that became metadata without anybody saying so."""

    columns: Sequence[str]
    beside_expected: bool
    """Whether another column is the row's `expected`."""


class UnknownColumns:
    """Names each such column that may be an answer, and refuses a case that plainly lost its own.

    `is_read` tells the columns of a file that the suite has another use for.
    """

    def __init__(self, match: str, is_read: Callable[[Path, str], bool], note: Note) -> None:
        self._match = match
        self._is_read = lru_cache(maxsize=1024)(is_read)
        self._note = note
        self._noted: set[str] = set()

    def check(
        self, case: GoldenExample, unknown: Unknown, file: Path, *, may_be_graded: bool
    ) -> None:
        """`may_be_graded`: the case has a check of its own, or a user's check reads its fields."""
        columns = [
            column
            for column in unknown.columns
            if case.metadata.get(column) not in (None, "", [], {})
            and not self._is_read(file, column)
        ]
        answers = [column for column in columns if _is_answer(column)]
        for column in answers:
            is_lost = not may_be_graded and _is_answer(column) == "surely"
            if is_lost or self._is_news(column):
                cause = f"`{column}` looks like the right answer, but it is only metadata"
                fix = self._fix([column], case, unknown)
                if is_lost:
                    raise InputError(f"{cause}, so a wrong reply would pass", fix)
                self._note(f"{file}: {cause}, which the agent can see; {fix}")
        if may_be_graded or answers:
            return
        # An answer's column can have any name, in any language.
        if new := [column for column in columns if self._is_news(column)]:
            names = first_few(new, _MAX_NOTES, "`{}`".format)
            cause = f"case `{case.id}` has no check of its own, and no check reads {names}"
            self._note(f"{file}: {cause}; {self._fix(new, case, unknown)}")

    def _is_news(self, column: str) -> bool:
        others = len(self._noted) >= _MAX_NOTES and not _is_answer(column)
        if column in self._noted or others or len(self._noted) >= 2 * _MAX_NOTES:
            return False
        self._noted.add(column)
        return True

    def _fix(self, columns: Sequence[str], case: GoldenExample, unknown: Unknown) -> str:
        # Naming the column `expected` would put it in the place of the one that has that name.
        homes = [self._match, "answers", "equals", "reference"]
        free = next((check for check in homes if check not in case.expected), self._match)
        home = free if unknown.beside_expected else "expected"
        names = [
            each if _PLAIN_IN_YAML.fullmatch(each) else json.dumps(each, ensure_ascii=False)
            for each in columns
        ]
        return (
            f"to grade by it, write `columns: {{{home}: {names[0]}}}` in the suite, "
            f"and otherwise `columns: {{metadata: [{', '.join(names)}]}}`"
        )


@lru_cache(maxsize=1024)
def _is_answer(column: str) -> Literal["surely", "perhaps"] | None:
    """By its name. A `label` or a `target` is as often a tag, or the language to translate into."""
    name = re.sub(r"[\W_]", "", loose(re.sub(r"\(.*\)", "", column[:200])))
    if _SURELY.fullmatch(name):
        return "surely"
    return "perhaps" if _PERHAPS.fullmatch(name) else None


LABELS = ("id", "agent", "skill", "scenario", "category", "difficulty", "description")
FIELDS = frozenset([*LABELS, "input", "expected", "metadata", "turns", "must_fail", REVIEW_FIELD])

JSON_COLUMNS = {f"{field}_json": field for field in ("input", *LABELS)}
"""A table's columns for what a plain cell cannot hold, such as a mapping or a leading `=`."""

_GROUPS = ("input", "expected", "metadata")
_MAX_SHAPES = 1000
_Step = tuple[str, str, str | None]
"""A column, the field that it fills, and the key inside that field, if any."""


class Columns:
    """Reads files as rows that have only a case's own fields."""

    def __init__(
        self,
        named: Mapping[str, str | list[str]] | None = None,
        checks: Collection[str] = CHECK_KEYS,
        match: str = "equals",
        note: Note = ignore,
        has_shared_checks: bool = False,
    ) -> None:
        self._has_shared_checks = has_shared_checks
        named = named or {}
        self.renamed = {key: name for key, name in named.items() if isinstance(name, str)}
        for key in sorted(named.keys() - {*self.renamed, "metadata"}):
            raise InputError(
                f"`columns.{key}` is a list", "name one column; only `metadata` takes more"
            )
        kept = [] if "metadata" in self.renamed else named.get("metadata", [])
        self._kept = {loose(name) for name in kept}
        self.inner = frozenset(INNER_KEYS.keys() - {*checks})
        """The checks that a column is only as `expected.NAME`."""
        for key in sorted(self.inner & self.renamed.keys()):
            self.renamed[f"expected.{key}"] = self.renamed.pop(key)
        self.match = match
        self._checks = checks
        self._note = note
        self.names = [*sorted(FIELDS), *JSON_COLUMNS, *checks, *self.renamed.values(), *kept]
        self._spellings = {loose(name): name for name in [*FIELDS, *checks]}
        self._in_expected = {loose(name): name for name in self.inner} | self._spellings
        self._plans: dict[tuple[object, ...], tuple[list[_Step], Unknown]] = {}
        for target in self.renamed:
            known = target in FIELDS or target in checks or target in ALIASES
            if not known and target.partition(".")[0] not in _GROUPS:
                cause = f"`columns` has `{target}`, which is no field of a case and no check"
                hint = suggest(target, [*FIELDS, *checks])
                raise InputError(cause, f"write goldgate's name first, as `input: text`; {hint}")

    def read(self, path: Path, on_problem: OnProblem) -> Iterator[tuple[int, Row]]:
        table = format_of(path) == "table"
        as_it_is = not table and not self.renamed and not self._kept
        doubts = Doubts(path, self.names, self._note)
        short: list[InputError] = []
        rows = read_rows(
            path,
            self.names,
            is_text=self.is_text,
            on_problem=on_problem,
            note=self._note,
            on_short=short.append,
        )
        for line, row in rows:
            if as_it_is and row.keys() <= FIELDS:
                yield line, row
                continue
            uneven = short.pop() if short else None
            try:
                fields = self.arrange(row, table)
                if uneven and not self._is_whole(fields):
                    raise uneven
            except InputError as error:
                on_problem(InputError(error.cause, error.fix, path, line))
            else:
                if not table or doubts.is_case(line, row, fields, is_short=bool(uneven)):
                    yield line, fields
        doubts.note_the_whole()

    def _is_whole(self, fields: Row) -> bool:
        is_checked = self._has_shared_checks or fields.get("expected")
        return bool(fields.get("turns") or (fields.get("input") and is_checked))

    def arrange(self, row: Row, table: bool = False) -> Row:
        """The row under a case's names, with checks in `expected` and the rest in `metadata`."""
        shape = (table, *row)
        if shape not in self._plans:
            if len(self._plans) > _MAX_SHAPES:
                self._plans.clear()
            self._plans[shape] = self.plan(list(row), table)
        steps, unknown = self._plans[shape]
        fields: Row = {UNKNOWN: unknown} if unknown.columns else {}
        for column, field, key in steps:
            value = row[column] if column in row else _nested(row, column)
            if table and (field != "input" or column in JSON_COLUMNS):
                if not value or value.isspace():
                    continue
                is_json = column in JSON_COLUMNS and field == JSON_COLUMNS[column]
                value = parse_json(value) if is_json else self._cell(field, key, value)
            if key is None:
                fields[field] = dict(value) if type(value) is dict else value  # `_put` adds to it.
            elif value is not None or field != "expected":
                self._put(fields, field, key, value)
        return fields

    def plan(self, columns: list[str], table: bool) -> tuple[list[_Step], Unknown]:
        """Where each column goes: whole fields first, then the keys that are put into them."""
        if len(columns) > MAX_COLUMNS:
            raise InputError(f"it has over {MAX_COLUMNS:,} fields", "put them under `metadata`")
        by_name = {loose(column): column for column in columns}
        talks = loose(self.renamed.get("turns", "turns")) in by_name
        steps = []
        for target, source in self.renamed.items():
            column = source if source in columns else by_name.get(loose(source))
            if column is None and not table and source.partition(".")[0] in columns:
                column = source
            if column is not None:
                steps.append((column, *self.place(target, True)))
            elif (table or (target == "input" and not talks)) and loose(target) not in by_name:
                cause = f"there is no column `{source}`, which `columns.{target}` names"
                raise InputError(cause, suggest(source, columns))
        used = {
            column.partition(".")[0] if column not in columns else column for column, *_ in steps
        }
        taken = {(field, key) for _, field, key in steps}
        as_json = [each for each in columns if table and each in JSON_COLUMNS and each not in used]
        last: list[_Step] = [(column, JSON_COLUMNS[column], None) for column in as_json]
        used.update(as_json)
        unknown = []
        for column in (column for column in columns if column not in used):
            field, key = self._home(column, table)
            if (field, key) in taken or (field == "input" and ("input", None) in taken):
                if field == "expected":
                    self._note(f"`{column}` is not read, since another column takes its place")
                    continue  # An agent is shown the metadata, and must not see an answer.
                field, key = "metadata", column
            elif (field, key) == ("metadata", column) and loose(column) not in self._kept:
                self._check_spelling(column, table)
                unknown.append(column)
            taken.add((field, key))
            steps.append((column, field, key))
        steps.sort(key=lambda step: step[2] is not None)
        return steps + last, Unknown(unknown, ("expected", None) in taken)

    def is_text(self, path: KeyPath, match: str | None = None) -> bool:
        """Whether a YAML scalar at this path in a case is text, however much like a number."""
        if len(path) > 2 and path[0] == "turns":
            path = path[2:]
        if not path:
            return False
        name = str(path[0])
        target = next((key for key, source in self.renamed.items() if source == name), name)
        field, key = self.place(target, True) if target != name else self._home(name, False)
        inside = path[1:] if key is None else (key, *path[1:])
        if field == "expected":
            plain = not inside or isinstance(inside[0], int)
            inner = self._sure_inner(match or self.match)
            return holds_text((self.match, *inside) if plain else inside, inner)
        return field == REVIEW_FIELD or (not inside and (field in LABELS or field == "input"))

    def place(self, column: str, takes_checks: bool) -> tuple[str, str | None]:
        """The field that a column fills, and the key inside it."""
        name = self._spellings.get(loose(column), column)
        if name in FIELDS:
            return name, None
        # The prompt audit's keys stand at the top level in the data sets that they come from.
        if name in self._checks and (takes_checks or name in ALIASES.values()):
            return "expected", name
        group, _, key = column.partition(".")
        if key and (group := group.lower()) in _GROUPS:
            spellings = self._spellings if takes_mapping(self.match) else self._in_expected
            return group, spellings.get(loose(key), key) if group == "expected" else key
        return "metadata", column

    def _sure_inner(self, match: str) -> Collection[str]:
        """The inner keys that cannot be the fields of a JSON value."""
        return self.inner & {ANY_OF} if takes_mapping(match) else self.inner

    def _home(self, column: str, table: bool) -> tuple[str, str | None]:
        return ("metadata", column) if loose(column) in self._kept else self.place(column, table)

    def _check_spelling(self, column: str, table: bool) -> None:
        """A check that lands in `metadata` would check nothing, so say so."""
        name = loose(column)
        if (meant := self._in_expected.get(name)) in self.inner:
            fix = f"call it `expected.{meant}`" if table else "put it inside `expected`"
            self._note(f"`{column}` is kept as metadata; if it is the check, {fix}")
        for near in get_close_matches(name, self._spellings, n=1, cutoff=0.85):
            meant = self._spellings[near]
            if meant in FIELDS:
                self._note(f"`{column}` is kept as metadata; did you mean `{meant}`?")
            elif not table:
                self._note(f"`{column}` is kept as metadata; a check goes inside `expected`")
            elif "_" not in meant and (name.startswith(near) or near == f"{name}s"):
                self._note(f"the column `{column}` is metadata; the check is called `{meant}`")
            else:
                fix = f"did you mean `{meant}`? If it is no check, list it under `columns.metadata`"
                raise InputError(f"unknown check `{column}` in the header", fix)

    def _cell(self, field: str, key: str | None, cell: str) -> Any:
        if field == "expected":
            return self._expected_cell(cell) if key is None else self._check_cell(key, cell)
        if field == "must_fail":
            return list_cell(field, cell)
        if field == "metadata" and key is None:
            return structure_in(cell) if cell.lstrip().startswith("{") else {"metadata": cell}
        return json_cell(field, cell) if field in ("turns", REVIEW_FIELD) else cell

    def _check_cell(self, check: str, cell: str) -> Any:
        if check in self._sure_inner(self.match) and INNER_KEYS[check].value == "list":
            return json_cell(check, cell) if cell.lstrip()[:1] == "{" else list_cell(check, cell)
        return check_cell(check, cell)

    def _expected_cell(self, cell: str) -> Any:
        if cell.lstrip().startswith("{"):
            value = structure_in(cell)
            if isinstance(value, dict) and (not value or self._has_checks(value)):
                return value
            if value is None and any(name in cell[:40] for name in self._checks):
                return json_cell("expected", cell)
            if value and value.keys() <= self.inner:
                name = next(iter(value))
                fix = f"if it is the check, give it a column called `expected.{name}`"
                self._note(f"an `expected` cell with `{name}` is a value for `{self.match}`; {fix}")
        is_built_in = self.match in CHECK_KEYS or self.match in self.inner
        return {self.match: self._check_cell(self.match, cell) if is_built_in else cell}

    def _has_checks(self, value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        groups = value.get(ANY_OF)
        in_groups = isinstance(groups, list) and any(
            self._has_checks(group) or (isinstance(group, dict) and group.keys() & self.inner)
            for group in groups
        )
        return in_groups or any(map(self._is_like_check, value))

    def _is_like_check(self, key: str) -> bool:
        known = key in self._checks or key in ALIASES
        return known or bool(get_close_matches(key, self._checks, n=1, cutoff=0.88))

    def _put(self, fields: Row, field: str, key: str, value: Any) -> None:
        group = fields.get(field)
        if group is None:
            group = {}
        elif not isinstance(group, dict):
            if field != "expected":
                raise InputError(
                    f"`{field}` is not a mapping, so it cannot take `{key}`", "make it one"
                )
            group = {self.match: group}
        if group.get(key, value) != value:
            raise InputError(f"`{field}` is given two values for `{key}`", "keep one of them")
        group[key] = value
        fields[field] = group


def _nested(row: Row, dotted: str) -> Any:
    value: Any = row
    for key in dotted.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*", re.I)
_DECIMALS_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")


class Doubts:
    def __init__(self, path: Path, names: list[str], note: Note) -> None:
        self._path = path
        self._names = names
        self._note = note
        self._short: list[int] = []
        self._rows = 0
        self._offsets: set[float | None] = set()
        """Of each row's `number` from its place, until two differ."""

    def is_case(self, line: int, cells: Row, fields: Row, *, is_short: bool) -> bool:
        """Whether the row is a case at all. Notes whatever is doubtful about it."""
        place = f"{self._path}:{line}"
        if fields.get("input") == "" and not fields.get("turns") and not cells.get("input_json"):
            if _TOTAL.fullmatch(next(filter(None, cells.values()), "")):
                self._note(f"{place}: this row of totals is not read as a case")
                return False
            self._note(f"{place}: the input is empty, so the agent is given empty text")
        for check, value in (fields.get("expected") or {}).items():
            if check.startswith(("number", "max_")) and (mark := self._doubtful_mark(value)):
                taken = "thousands" if mark == "," else "decimals"
                self._note(f"{place}: the `{mark}` of `{check}` {value} is read as marking {taken}")
        self._short += [line] * is_short
        if len(self._offsets) < 2:
            number = (
                number_in(str(fields.get("expected", {}).get("number")))
                if "number" in cells
                else None
            )
            self._offsets.add(None if number is None else number - self._rows)
        self._rows += 1
        return True

    def note_the_whole(self) -> None:
        if self._short:
            self._note(
                f"{self._path}: the last cells are missing, and read as empty, in "
                f"{count(len(self._short), 'row')} (line {first_few([*map(str, self._short)], 5)})"
                "; if a line break cut a row in two, put its cell in double quotes"
            )
        if self._rows > 1 and self._offsets in ({0}, {1}):
            self._note(
                f"{self._path}: the column `number` counts the rows, and yet it is the check that "
                "each reply gives that number; if it is a counter, write "
                "`columns: {metadata: [number]}` in the suite"
            )

    def _doubtful_mark(self, value: Any) -> str | None:
        found = isinstance(value, str) and _DECIMALS_OR_THOUSANDS.fullmatch(value.strip())
        # A workbook holds a number that it understood with a point, and with no 0 at its end.
        is_typed = found and (found[1] == "," or found[0].endswith("0"))
        return (
            found[1]
            if found and (self._has_semicolons or (is_typed and self._is_workbook))
            else None
        )

    @cached_property
    def _is_workbook(self) -> bool:
        return is_workbook(self._path)

    @cached_property
    def _has_semicolons(self) -> bool:
        """Spreadsheets part cells with `;` in the countries where 1,250 is less than 1.250."""
        dialect = {} if self._is_workbook else find_dialect(self._path, self._names)
        return dialect.get("delimiter") == ";"
