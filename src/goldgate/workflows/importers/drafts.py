"""What an importer is given, and what it makes: drafts of cases, and a list of what it left."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from goldgate.checks.graders import Graders
from goldgate.checks.values import quote
from goldgate.errors import InputError
from goldgate.suite.suite import Suite
from goldgate.workflows.importers.assertions import merge

# Any text suits the other checks, or they need what the suite may get later, such as a judge.
_VALIDATED = ("regex", "number", "json", "schema", "max_latency_s", "max_tokens", "max_cost_usd")


class Omission(Struct):
    """Something in the source that no case holds."""

    file: str
    line: int | None
    what: str
    why: str


@dataclass(frozen=True)
class Location:
    file: Path
    line: int | None = None

    def error(self, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, self.file, self.line)


@dataclass
class ImportedCase:
    """This is a case on its way in."""

    place: Location
    input: Any
    expected: dict[str, Any] = field(default_factory=dict)
    id: str | None = None
    description: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    assertions: int = 0
    """The source made this many assertions, whether or not `expected` holds them."""
    carried: int = 0
    turns: list[dict[str, Any]] = field(default_factory=list)
    """A conversation has these, each with its `input` and `expected`."""

    @property
    def is_checked(self) -> bool:
        return bool(self.expected) or any(turn["expected"] for turn in self.turns)

    def expect(self, key: str, value: Any) -> None:
        merge(self.expected, key, value)
        self.assertions += 1
        self.carried += 1


@dataclass
class Importing:
    """This has the user's choices for an import, and what did not come over as it was."""

    columns: Mapping[str, str] = field(default_factory=dict)
    match: str | None = None
    """This is the check for a known-good answer, in place of the importer's own choice."""
    has_judge: bool = False
    has_groups: bool = True
    """This is False where the suite has a check of its own called `any_of`."""
    omissions: list[Omission] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _graders: Graders = field(default_factory=lambda: Graders(Suite(path=Path())), init=False)

    def validate(self, key: str, value: Any) -> None:
        """Raise InputError for a value that a run would refuse."""
        if key in _VALIDATED:
            self._graders.prepare({key: value})

    def omit(self, place: Location, what: str, why: str, value: Any = None) -> None:
        shown = what if value is None else f"{what} {quote(value)}"
        self.omissions.append(Omission(str(place.file), place.line, shown, why))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def is_given(value: Any) -> bool:
    """Return False for what these formats write in a field that is not set."""
    if isinstance(value, str):
        return bool(value.strip())
    return value not in (None, [], {})
