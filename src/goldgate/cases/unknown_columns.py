"""A column that goldgate does not know may hold the right answers, which nothing would check."""

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from goldgate.cases.headers import loose
from goldgate.cases.problems import Note
from goldgate.errors import InputError
from goldgate.plurals import first_few
from goldgate.records import GoldenExample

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
