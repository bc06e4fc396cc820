"""What a check is, whether built in or the user's own."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from goldgate.records import CheckResult, GoldenExample, Reply

Score = CheckResult | bool | float


class Check(Protocol):
    """Grades a reply. `value` is what the case gives for the check's key. A float passes at 1."""

    def __call__(
        self, case: GoldenExample, reply: Reply, value: Any, /
    ) -> Score | Awaitable[Score]: ...


@dataclass(frozen=True, slots=True)
class Grader:
    """A check, with what the engine needs to know about it."""

    check: Check
    prepare: Callable[[Any], Any] | None = None
    """Validates a case's value before any call, and returns the JSON value to store, hash and pass
    to `check`. It accepts a table cell's text and its own result, and raises InputError."""
    unset: tuple[Any, ...] = ()
    """Values that ask for nothing. A case that gives one does not have the check."""
    budget: bool = False
    """A budget that is met stays out of the trial's score."""
    identity: str = ""
    """What grades, where that is a model. Baselines record it, so that a change is noticed."""
    ready: Callable[[], None] | None = None
    """Slow set-up, such as loading a model. It runs before any agent call; may raise InputError."""
    close: Callable[[], Awaitable[None]] | None = None
    passed_before: Callable[[GoldenExample, Reply, Any], bool | None] | None = None
    """For a check that was corrected since release 0.1.0: whether the reply passed it then, or
    None for "as it does now". Against a baseline of that release, another verdict than today's
    is the check's change, not the agent's."""
