"""Find where in its transcript a trial went wrong, and what was right in that place.

A check names the steps at fault in its result: `details.calls` counts the agent's tool calls, and
`details.said` its messages. Both count from 0, within the check's turn if it has one. Nothing here
guesses at a step that a check neither names nor reads alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from goldgate.records import CheckResult, Trial
from goldgate.reports.wording import value_text
from goldgate.store.results import CaseReport
from goldgate.traces.transcript import Step, transcript

# The value of these checks is the output itself, so that the two can be set side by side.
_WHOLE_OUTPUT_CHECKS = ("equals", "decision", "reference", "similar")
_OUTPUT_CHECKS = (
    *_WHOLE_OUTPUT_CHECKS,
    *("must_mention", "answers", "regex", "number", "json", "schema"),
)
_MESSAGE_CHECKS = ("must_not_mention", "grounded", "rubric")


class Wanted(NamedTuple):
    """This is the output that a failed check names, and the part of the reply that it read."""

    expected: Any
    got: Any
    turn: int | None


def steps_of(check: CheckResult, steps: Sequence[Step]) -> list[int]:
    """Return the indexes of the steps that a check is known to be about, which may be none."""

    def of_kind(kind: str) -> list[int]:
        return [
            at
            for at, step in enumerate(steps)
            if step.kind == kind and not step.is_given and check.turn in (None, step.turn)
        ]

    messages = of_kind("assistant")
    named = _named(check, "calls", of_kind("tool")) + _named(check, "said", messages)
    if named:
        return sorted(named)
    if check.name == "retrieved":
        return of_kind("documents")
    if check.name in _OUTPUT_CHECKS:
        return [at for at in messages if steps[at].is_output][-1:]
    if check.name in _MESSAGE_CHECKS and len(messages) == 1:
        return messages
    return []


def _named(check: CheckResult, key: str, places: list[int]) -> list[int]:
    """Return those of these places that the check's details list. A user's check may list any."""
    if not isinstance(check.details, dict) or not isinstance(check.details.get(key), list):
        return []
    return [at for index, at in enumerate(places) if index in check.details[key]]


def failing_turn(case: CaseReport, trial: Trial) -> int | None:
    """Return the first turn of a scripted conversation that failed a check or got no reply."""
    if not case.turns:
        return None
    turns = []
    if not trial.replied:
        turns.append(len(trial.turns) + 1)
    for check in trial.checks:
        if check.passed:
            continue
        if check.turn:
            turns.append(check.turn)
        else:
            steps = transcript(case, trial)
            turns += [steps[at].turn for at in steps_of(check, steps)]
    if not turns:
        return None
    return min(*turns, len(case.turns))


def output_at(trial: Trial, turn: int | None) -> Any:
    if turn and turn <= len(trial.turns):
        return trial.turns[turn - 1].output
    return trial.output


def earlier_output(case: CaseReport, turn: int | None) -> Any:
    """Return what the baseline answered in this turn, or None. Its file keeps only the last."""
    if not case.before:
        return None
    if turn is None or turn == len(case.turns):
        return case.before.output
    earlier = case.before.trial
    if earlier and turn <= len(earlier.turns):
        return output_at(earlier, turn)
    return None


def wanted_output(case: CaseReport, trial: Trial) -> Wanted | None:
    """Return the output that a failed check of the failing turn asks for, if one names it."""
    turn = failing_turn(case, trial)
    got = output_at(trial, turn)
    for check in trial.checks:
        if check.passed or check.name in case.must_fail:
            continue
        if check.turn and check.turn == turn:
            wanted = case.turns[check.turn - 1].expected.get(check.name)
        elif not check.turn and turn in (None, len(case.turns)):
            wanted = case.expected.get(check.name)
        else:
            continue
        if check.name == "json" and isinstance(wanted, dict) and isinstance(got, dict):
            return Wanted(wanted, {key: got[key] for key in wanted if key in got}, turn)
        if check.name in _WHOLE_OUTPUT_CHECKS and isinstance(wanted, str) and isinstance(got, str):
            return Wanted(wanted, got, turn)
    return None


def is_same(one: Any, other: Any) -> bool:
    """Return True if two values are equal as JSON, in which 1 is not true."""
    return type(one) is type(other) and value_text(one) == value_text(other)
