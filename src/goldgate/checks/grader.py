"""What a check is, and what it needs to know of a reply before its verdict can be trusted."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from goldgate.records import CheckResult, GoldenExample, Reply

Score = CheckResult | bool | float

EvidenceRule = Callable[[Reply, Any], str | None]
"""Given a reply and a check's value, returns what evidence is missing, or None if none is."""


class Check(Protocol):
    """Grades a reply. `value` is what the case gives for the check's key. A float passes at 1."""

    def __call__(
        self, case: GoldenExample, reply: Reply, value: Any, /
    ) -> Score | Awaitable[Score]: ...


def whole_text(reply: Reply, value: Any = None) -> str | None:
    """Return why the agent may have said more than the reply holds, or None."""
    if reply.text_doubt:
        return f"the agent may have said more: {reply.text_doubt}"
    if reply.truncated:
        return "the model stopped at its token limit, so its text is not whole; raise `max_tokens`"
    return None


def whole_calls(reply: Reply, value: Any = None) -> str | None:
    """Return why the agent may have made more calls than the reply lists, or None."""
    if not reply.reports_tools:
        if reply.calls_doubt:
            return f"the tool calls are unknown: {reply.calls_doubt}"
        if reply.trace is not None:
            return "the trace does not say which tools were called"
        return (
            "the agent reported no tool calls; return them in a Reply (`tool_calls=[]` for none), "
            "messages or a trace"
        )
    if reply.calls_doubt:
        return f"the tool calls are unknown: {reply.calls_doubt}"
    return None


def whole_transcript(reply: Reply, value: Any = None) -> str | None:
    """Return why the text, or the calls of a reply that lists any, may be incomplete, or None."""
    if reply.reports_tools:
        return whole_text(reply) or whole_calls(reply)
    return whole_text(reply)


def undecided(reason: str) -> CheckResult:
    """Return the result of a check that lacks the evidence to decide. It does not pass."""
    return CheckResult(0.0, False, reason, in_doubt=True)


@dataclass(frozen=True, slots=True)
class Grader:
    """A check, with what the engine needs to know about it."""

    check: Check
    prepare: Callable[[Any], Any] | None = None
    """This validates a case's value before any call, and returns the JSON value to store, hash and
    pass to `check`. It accepts a table cell's text and its own result, and raises InputError."""
    pass_needs: EvidenceRule | None = None
    """A check which asserts that something did not happen names here the evidence that must be
    complete. Without that evidence its pass becomes a doubt."""
    failure_needs: EvidenceRule | None = whole_text
    """Under `must_fail` a failure counts as a pass, so it needs this evidence to be complete."""
    unset: tuple[Any, ...] = ()
    """These values ask for nothing. A case that gives one does not have the check."""
    budget: bool = False
    """A budget that is met stays out of the trial's score."""
    identity: str = ""
    """This names the model or function that grades. Baselines record it to notice a change."""
    ready: Callable[[], None] | None = None
    """This does slow set-up, such as loading a model, before any agent is called."""
    close: Callable[[], Awaitable[None]] | None = None
