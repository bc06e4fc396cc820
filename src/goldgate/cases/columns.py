"""Map a file's own columns to the fields of a case, and say where that leaves a doubt."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from goldgate.cases.cells import (
    check_cell,
    json_cell,
    list_cell,
    number_in,
    own_check_cell,
    structure_in,
)
from goldgate.cases.fields import REVIEW_FIELD
from goldgate.cases.rows import Row, format_of, read_rows
from goldgate.cases.tables import MAX_COLUMNS, find_dialect, is_workbook, loose
from goldgate.errors import InputError, Note, OnProblem, ignore, suggest
from goldgate.plurals import count, first_few
from goldgate.records import GoldenExample
from goldgate.suite.check_keys import ALIASES, CHECK_KEYS, holds_text
from goldgate.system.files.document import KeyPath
from goldgate.system.files.json import parse_json

LABELS = ("id", "agent", "skill", "scenario", "category", "difficulty", "description")
FIELDS = frozenset([*LABELS, "input", "expected", "metadata", "turns", "must_fail", REVIEW_FIELD])

JSON_COLUMNS = {f"{field}_json": field for field in ("input", *LABELS)}
"""These columns of a table hold what a plain cell cannot, such as a mapping or a leading `=`."""

AMBIGUOUS_NAMES = frozenset(["any_of", "command_passes", "final_state", "grounded", "retrieved"])
"""A column with the name of one of these checks is as likely to hold data, so it is not guessed."""

UNKNOWN = "unknown_columns"
"""Under this key, a row that `Columns` has arranged has its `Unknown`."""

GradedBy = Literal["user's code", "case", "suite"]
"""A case has a check that the user wrote, or else one of its own, or else only the suite's."""

_GROUPS = ("input", "expected", "metadata")
_MAX_LAYOUTS = 1000
_MAX_NOTES = 10
_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*", re.I)
_DECIMALS_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")

# These match the names that people give to a column of right answers.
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


class Placement(NamedTuple):
    """A placement says which field a column fills, and which key inside that field, if any."""

    column: str
    field: str
    key: str | None


class Unknown(NamedTuple):
    """These columns of a row became metadata without anybody saying so."""

    columns: Sequence[str]
    beside_expected: bool
    """This is True if another column is the row's `expected`."""


class Layout(NamedTuple):
    """A layout says where each column goes, in rows that have one set of columns."""

    placements: list[Placement]
    unknown: Unknown


class Columns:
    """This reads files as rows that have only a case's own fields.

    `named` is the suite's `columns`. `checks` has the name of every check, and `own_checks` has
    those that are the user's or a plugin's. A plain `expected` goes to the check `match`.
    """

    def __init__(
        self,
        named: Mapping[str, str | list[str]] | None = None,
        checks: Collection[str] = CHECK_KEYS,
        match: str = "equals",
        note: Note = ignore,
        *,
        own_checks: Collection[str] = (),
        has_shared_checks: bool = False,
    ) -> None:
        self.match = match
        self._checks = checks
        self._note = note
        self._has_shared_checks = has_shared_checks
        self._layouts: dict[tuple[object, ...], Layout] = {}
        self.ambiguous = AMBIGUOUS_NAMES.difference(own_checks)
        """A column is one of these checks only if it is called `expected.NAME`."""
        self._replaced = AMBIGUOUS_NAMES.intersection(own_checks)
        """The user's own checks have these names, and need not take what the built-in ones do."""
        self._column_checks = [name for name in checks if name not in self.ambiguous]

        self.renamed: dict[str, str] = {}
        """This maps a field or a check to the file's own name for it."""
        declared: list[str] = []
        for target, source in (named or {}).items():
            self._check_target(target, source)
            if isinstance(source, list):
                declared = source
            elif target in self.ambiguous:
                self.renamed[f"expected.{target}"] = source
            else:
                self.renamed[target] = source
        self._declared_metadata = {loose(name) for name in declared}
        self.names = [*sorted(FIELDS), *JSON_COLUMNS, *self._column_checks]
        """A table's header is recognized by these names."""
        self.names += [*self.renamed.values(), *declared]

    def _check_target(self, target: str, source: str | list[str]) -> None:
        if isinstance(source, list) and target != "metadata":
            fix = "name one column; only `metadata` takes more"
            raise InputError(f"`columns.{target}` is a list", fix)
        is_known = target in FIELDS or target in self._checks or target in ALIASES
        if not is_known and target.partition(".")[0] not in _GROUPS:
            cause = f"`columns` has `{target}`, which is no field of a case and no check"
            hint = suggest(target, [*FIELDS, *self._checks])
            raise InputError(cause, f"write goldgate's name first, as `input: text`; {hint}")

    @cached_property
    def _column_spellings(self) -> dict[str, str]:
        return {loose(name): name for name in [*FIELDS, *self._column_checks]}

    @cached_property
    def _check_spellings(self) -> dict[str, str]:
        return {loose(name): name for name in self._checks}

    def check_named(self, column: str) -> str | None:
        """Return the check that has this column's name, in any case or spacing."""
        return self._check_spellings.get(loose(column))

    def read(self, path: Path, on_problem: OnProblem) -> Iterator[tuple[int, Row]]:
        """Yield the line and the fields of each case in a file."""
        if format_of(path) == "table":
            return self._read_table(path, on_problem)
        return self._read_records(path, on_problem)

    def _read_records(self, path: Path, on_problem: OnProblem) -> Iterator[tuple[int, Row]]:
        has_own_names = bool(self.renamed or self._declared_metadata)
        rows = read_rows(path, is_text=self.is_text, on_problem=on_problem, note=self._note)
        for line, row in rows:
            if has_own_names or not FIELDS.issuperset(row):
                try:
                    row = self.arrange(row)
                except InputError as error:
                    on_problem(InputError(error.cause, error.fix, path, line))
                    continue
            yield line, row

    def _read_table(self, path: Path, on_problem: OnProblem) -> Iterator[tuple[int, Row]]:
        doubts = _TableDoubts(path, self.names, self._note)
        # The reader tells of a row that lacks cells just before it yields that row.
        too_short: list[InputError] = []
        rows = read_rows(
            path, self.names, on_problem=on_problem, note=self._note, on_short=too_short.append
        )
        for line, cells in rows:
            lacks_cells = None
            if too_short:
                lacks_cells = too_short.pop()
            try:
                fields = self.arrange(cells, table=True)
                if lacks_cells and not self._is_whole(fields):
                    raise lacks_cells
            except InputError as error:
                on_problem(InputError(error.cause, error.fix, path, line))
                continue
            if doubts.is_case(line, cells, fields, is_short=bool(lacks_cells)):
                yield line, fields
        doubts.finish()

    def _is_whole(self, fields: Row) -> bool:
        is_checked = self._has_shared_checks or fields.get("expected")
        return bool(fields.get("turns") or (fields.get("input") and is_checked))

    def arrange(self, row: Row, table: bool = False) -> Row:
        """Return the row under a case's names, with checks in `expected` and others in `metadata`.

        The values of a `table` are cells, which are read for what they stand for.
        """
        shape = (table, *row)
        if shape not in self._layouts:
            if len(self._layouts) > _MAX_LAYOUTS:
                self._layouts.clear()
            self._layouts[shape] = self.layout(list(row), table)
        placements, unknown = self._layouts[shape]

        fields: Row = {}
        if unknown.columns:
            fields[UNKNOWN] = unknown
        for column, field, key in placements:
            value = _value_of(row, column)
            # A plain input is given to the agent as it was typed, even if it is empty.
            if table and (field != "input" or column in JSON_COLUMNS):
                if not value or value.isspace():
                    continue
                value = self._read_cell(column, field, key, value)
            if key is None:
                if type(value) is dict:
                    value = dict(value)  # Other columns may add keys to it.
                fields[field] = value
            elif value is not None or field != "expected":
                self._put(fields, field, key, value)
        return fields

    def layout(self, columns: list[str], table: bool) -> Layout:
        """Work out where each of these columns goes."""
        if len(columns) > MAX_COLUMNS:
            raise InputError(f"it has over {MAX_COLUMNS:,} fields", "put them under `metadata`")
        placements = self._place_renamed(columns, table)
        taken = {(each.field, each.key) for each in placements}
        used = set()
        for column, _, _ in placements:
            if column in columns:
                used.add(column)
            else:
                used.add(column.partition(".")[0])

        from_json = []
        unknown = []
        for column in columns:
            if column in used:
                continue
            if table and column in JSON_COLUMNS:
                from_json.append(Placement(column, JSON_COLUMNS[column], None))
                continue
            field, key = self._home(column, table)
            if (field, key) in taken or (field == "input" and ("input", None) in taken):
                if field == "expected":
                    # An agent is shown the metadata, and must not see an answer there.
                    self._note(f"`{column}` is not read, since another column takes its place")
                    continue
                field, key = "metadata", column
            elif (field, key) == ("metadata", column) and not self._is_declared(column):
                self._check_spelling(column, table)
                unknown.append(column)
            taken.add((field, key))
            placements.append(Placement(column, field, key))

        # Whole fields come before the keys that are put into them, and a JSON column overrides.
        placements.sort(key=lambda each: each.key is not None)
        return Layout(placements + from_json, Unknown(unknown, ("expected", None) in taken))

    def _place_renamed(self, columns: list[str], table: bool) -> list[Placement]:
        """Place the columns that the suite names, and refuse a row that lacks one that it needs."""
        by_name = {loose(column): column for column in columns}
        has_turns = loose(self.renamed.get("turns", "turns")) in by_name
        placements = []
        for target, source in self.renamed.items():
            if source in columns:
                column = source
            elif loose(source) in by_name:
                column = by_name[loose(source)]
            elif not table and source.partition(".")[0] in columns:
                column = source  # It is a path into the row, like `request.text`.
            else:
                is_needed = table or (target == "input" and not has_turns)
                if is_needed and loose(target) not in by_name:
                    cause = f"there is no column `{source}`, which `columns.{target}` names"
                    raise InputError(cause, suggest(source, columns))
                continue
            placements.append(Placement(column, *self.place(target, takes_checks=True)))
        return placements

    def place(self, column: str, *, takes_checks: bool) -> tuple[str, str | None]:
        """Return the field that a column of this name fills, and the key inside it.

        Without `takes_checks`, as in JSON and YAML, a check belongs inside `expected`.
        """
        name = self._column_spellings.get(loose(column), column)
        if name in FIELDS:
            return name, None
        # The prompt audit's keys stand at the top level in the data sets that they come from.
        if name in self._column_checks and (takes_checks or name in ALIASES.values()):
            return "expected", name
        group, _, key = column.partition(".")
        group = group.lower()
        if not key or group not in _GROUPS:
            return "metadata", column
        if group == "expected":
            key = self.check_named(key) or self._column_spellings.get(loose(key), key)
        return group, key

    def is_text(self, path: KeyPath) -> bool:
        """Return True if the YAML scalar at this path in a case is text, even if like a number."""
        if len(path) > 2 and path[0] == "turns":
            path = path[2:]
        if not path:
            return False
        field, key = self._home(str(path[0]), table=False)
        for target, source in self.renamed.items():
            if source == path[0] and target != source:
                field, key = self.place(target, takes_checks=True)
                break
        inside = path[1:]
        if key is not None:
            inside = (key, *inside)
        if field == "expected":
            if not inside or isinstance(inside[0], int):  # It is a plain value, not checks.
                inside = (self.match, *inside)
            return inside[0] not in self._replaced and holds_text(inside)
        if field == REVIEW_FIELD:
            return True
        return not inside and (field in LABELS or field == "input")

    def _is_declared(self, column: str) -> bool:
        return loose(column) in self._declared_metadata

    def _home(self, column: str, table: bool) -> tuple[str, str | None]:
        if self._is_declared(column):
            return "metadata", column
        return self.place(column, takes_checks=table)

    def _check_spelling(self, column: str, table: bool) -> None:
        """Speak up about a near miss of a known name, since as metadata it would check nothing."""
        if self.check_named(column):
            return  # That is no slip of the pen, and `UnknownColumns` deals with it.
        name = loose(column)
        matches = get_close_matches(name, self._column_spellings, n=1, cutoff=0.85)
        if not matches:
            return
        near = matches[0]
        meant = self._column_spellings[near]
        if meant in FIELDS:
            self._note(f"`{column}` is kept as metadata; did you mean `{meant}`?")
        elif not table:
            self._note(f"`{column}` is kept as metadata; a check goes inside `expected`")
        elif "_" not in meant and (name.startswith(near) or near == f"{name}s"):
            self._note(f"the column `{column}` is metadata; the check is called `{meant}`")
        else:
            fix = f"did you mean `{meant}`? If it is no check, list it under `columns.metadata`"
            raise InputError(f"unknown check `{column}` in the header", fix)

    def _read_cell(self, column: str, field: str, key: str | None, cell: str) -> Any:
        if JSON_COLUMNS.get(column) == field:
            return parse_json(cell)
        if field == "expected":
            if key is None:
                return self._read_expected_cell(cell)
            if key in self._replaced:
                return own_check_cell(cell)
            return check_cell(key, cell)
        if field == "must_fail":
            return list_cell(field, cell)
        if field in ("turns", REVIEW_FIELD):
            return json_cell(field, cell)
        if field == "metadata" and key is None:
            if cell.lstrip().startswith("{"):
                return structure_in(cell)
            return {"metadata": cell}
        return cell

    def _read_expected_cell(self, cell: str) -> Any:
        """Read an `expected` cell as a JSON object of checks, or else as the value for `match`."""
        if cell.lstrip().startswith("{"):
            value = structure_in(cell)
            if isinstance(value, dict) and (not value or self._has_checks(value)):
                return value
            if value is None and any(name in cell[:40] for name in self._checks):
                return json_cell("expected", cell)  # This raises: it was meant to be checks.
        if self.match in CHECK_KEYS and self.match not in self._replaced:
            return {self.match: check_cell(self.match, cell)}
        return {self.match: cell}

    def _has_checks(self, value: dict[str, Any]) -> bool:
        """Return True if a key is a check's name, or so near one that it must be a slip."""
        for key in value:
            if key in self._checks or key in ALIASES:
                return True
            if get_close_matches(key, self._column_checks, n=1, cutoff=0.88):
                return True
        return False

    def _put(self, fields: Row, field: str, key: str, value: Any) -> None:
        group = fields.get(field)
        if group is None:
            group = {}
        elif not isinstance(group, dict):
            if field != "expected":
                cause = f"`{field}` is not a mapping, so it cannot take `{key}`"
                raise InputError(cause, "make it one")
            group = {self.match: group}
        if group.get(key, value) != value:
            raise InputError(f"`{field}` is given two values for `{key}`", "keep one of them")
        group[key] = value
        fields[field] = group


def _value_of(row: Row, column: str) -> Any:
    """Return the value of a column, or of a dotted path into the row."""
    if column in row:
        return row[column]
    value: Any = row
    for key in column.split("."):
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


class _TableDoubts:
    """Some rows of a table can be read in two ways. This notes which way was taken."""

    def __init__(self, path: Path, names: list[str], note: Note) -> None:
        self._path = path
        self._names = names
        self._note = note
        self._short_lines: list[str] = []
        self._rows = 0
        self._offsets: set[float | None] = set()
        """These are the rows' `number` minus their position. A counter has all 0, or all 1."""

    def is_case(self, line: int, cells: Row, fields: Row, *, is_short: bool) -> bool:
        """Return False for a row that is no case at all, and note what is doubtful about it."""
        if fields.get("input") == "" and not fields.get("turns") and not cells.get("input_json"):
            first_filled = next((cell for cell in cells.values() if cell), "")
            if _TOTAL.fullmatch(first_filled):
                self._note(f"{self._path}:{line}: this row of totals is not read as a case")
                return False
            self._note(f"{self._path}:{line}: the input is empty, so the agent is given empty text")
        checks = fields.get("expected") or {}
        for check, value in checks.items():
            if check.startswith(("number", "max_")) and isinstance(value, str):
                self._note_doubtful_mark(line, check, value)
        if is_short:
            self._short_lines.append(str(line))
        if len(self._offsets) < 2:
            number = number_in(str(checks.get("number")))
            if number is None or "number" not in cells:
                self._offsets.add(None)
            else:
                self._offsets.add(number - self._rows)
        self._rows += 1
        return True

    def finish(self) -> None:
        """Note what shows only once every row has been read."""
        if self._short_lines:
            self._note(
                f"{self._path}: the last cells are missing, and read as empty, in "
                f"{count(len(self._short_lines), 'row')} (line {first_few(self._short_lines, 5)})"
                "; if a line break cut a row in two, put its cell in double quotes"
            )
        if self._rows > 1 and self._offsets in ({0}, {1}):
            self._note(
                f"{self._path}: the column `number` counts the rows, and yet it is the check that "
                "each reply gives that number; if it is a counter, write "
                "`columns: {metadata: [number]}` in the suite"
            )

    def _note_doubtful_mark(self, line: int, check: str, value: str) -> None:
        found = _DECIMALS_OR_THOUSANDS.fullmatch(value.strip())
        if not found:
            return
        mark = found[1]
        # A number that a workbook understood has a point, and no 0 at its end.
        was_typed = mark == "," or found[0].endswith("0")
        if self._has_semicolons or (was_typed and self._is_workbook):
            meaning = {",": "thousands", ".": "decimals"}[mark]
            remark = f"the `{mark}` of `{check}` {value} is read as marking {meaning}"
            self._note(f"{self._path}:{line}: {remark}")

    @cached_property
    def _is_workbook(self) -> bool:
        return is_workbook(self._path)

    @cached_property
    def _has_semicolons(self) -> bool:
        """Return True if `;` separates the cells, as it does where 1,250 is less than 1.250."""
        if self._is_workbook:
            return False
        return bool(find_dialect(self._path, self._names)["delimiter"] == ";")


class UnknownColumns:
    """A column that became metadata may hold a check or the right answers, which nothing reads.

    Such a column gets a note, a doubt or a refusal, by how likely it is that a wrong reply would
    pass. `is_read` tells the columns of a file that the suite has another use for.
    """

    def __init__(self, columns: Columns, is_read: Callable[[Path, str], bool], note: Note) -> None:
        self._columns = columns
        self._is_read = lru_cache(maxsize=1024)(is_read)
        self._check_named = lru_cache(maxsize=1024)(columns.check_named)
        self._note = note
        self._noted: set[str] = set()
        self.doubts: dict[str, str] = {}
        """By the name of a column, this says why no run can pass until the suite explains it."""

    def check(self, case: GoldenExample, unknown: Unknown, file: Path, graded_by: GradedBy) -> None:
        """Look at a case's unknown columns."""
        others = []
        has_answer = False
        for column in unknown.columns:
            if case.metadata.get(column) in (None, "", [], {}) or self._is_read(file, column):
                continue
            check = self._check_named(column)
            if _names_answer(column):
                has_answer = True
                self._weigh_answer(column, case, unknown, file, graded_by)
            elif check:
                self._doubt_check(check, column, file)
            else:
                others.append(column)
        if graded_by != "suite" or has_answer:
            return
        # An answer's column can have any name, in any language.
        new = [column for column in others if self._is_news(column)]
        if new:
            names = first_few(new, _MAX_NOTES, "`{}`".format)
            cause = f"case `{case.id}` has no check of its own, and no check reads {names}"
            self._note(f"{file}: {cause}; {self._answer_fix(new, case, unknown)}")

    def _doubt_check(self, check: str, column: str, file: Path) -> None:
        if check not in self.doubts:
            cause = f"{file}: `{column}` may be a check or may be data, and nothing reads it"
            self.doubts[check] = f"{cause}; {_columns_fix(check, [column])}"

    def _weigh_answer(
        self, column: str, case: GoldenExample, unknown: Unknown, file: Path, graded_by: GradedBy
    ) -> None:
        is_sure = _names_answer(column) == "surely"
        cause = f"`{column}` looks like the right answer, but it is only metadata"
        if is_sure and graded_by == "suite":
            fix = self._answer_fix([column], case, unknown)
            raise InputError(f"{cause}, so a wrong reply would pass", fix)
        # The user's code may read the column, and a `label` beside a case's own check may be a tag.
        if graded_by == "suite" or (is_sure and graded_by == "case"):
            if column not in self.doubts and len(self.doubts) < _MAX_NOTES:
                fix = self._answer_fix([column], case, unknown)
                self.doubts[column] = f"{file}: {cause}, which no check reads; {fix}"
        elif self._is_news(column):
            fix = self._answer_fix([column], case, unknown)
            self._note(f"{file}: {cause}, which the agent can see; {fix}")

    def _is_news(self, column: str) -> bool:
        """Return True the first time that a column is met, while there is room for its note."""
        room = _MAX_NOTES
        if _names_answer(column):
            room *= 2
        if column in self._noted or len(self._noted) >= room:
            return False
        self._noted.add(column)
        return True

    def _answer_fix(self, columns: Sequence[str], case: GoldenExample, unknown: Unknown) -> str:
        if not unknown.beside_expected:
            return _columns_fix("expected", columns)
        # Naming the column `expected` would put it in the place of the one that has that name.
        for check in (self._columns.match, "answers", "equals", "reference"):
            if check not in case.expected:
                return _columns_fix(check, columns)
        return _columns_fix(self._columns.match, columns)


def _columns_fix(target: str, columns: Sequence[str]) -> str:
    """Say what to write in the suite, to grade by the first column or to keep them all as data."""
    names = [_yaml_name(column) for column in columns]
    return (
        f"to grade by it, write `columns: {{{target}: {names[0]}}}` in the suite, "
        f"and otherwise `columns: {{metadata: [{', '.join(names)}]}}`"
    )


def _yaml_name(column: str) -> str:
    if _PLAIN_IN_YAML.fullmatch(column):
        return column
    return json.dumps(column, ensure_ascii=False)


@lru_cache(maxsize=1024)
def _names_answer(column: str) -> Literal["surely", "perhaps"] | None:
    """Tell whether a column's name means the right answer.

    A `label` or a `target` only perhaps does: it is as often a tag, or a language to translate to.
    """
    without_brackets = re.sub(r"\(.*\)", "", column[:200])
    name = re.sub(r"[\W_]", "", loose(without_brackets))
    if _SURELY.fullmatch(name):
        return "surely"
    if _PERHAPS.fullmatch(name):
        return "perhaps"
    return None
