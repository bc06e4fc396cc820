"""Where in its transcript a trial went wrong, and what was right in that place."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from goldgate.records import CheckResult, Trial
from goldgate.reports.wording import value_text
from goldgate.store.results import CaseReport
from goldgate.suite.check_keys import FORBID
from goldgate.traces.transcript import Step

# The checks whose value is the output itself, so that the two can be set side by side.
_WHOLE_OUTPUT_CHECKS = ("equals", "decision", "reference", "similar")
_OF_THE_END = ("final_state", "command_passes")


class Wanted(NamedTuple):
    """The output that a failed check names, and the part of the reply that it was held against."""

    expected: Any
    got: Any
    turn: int | None


def steps_of(check: CheckResult, steps: Sequence[Step]) -> list[int]:
    """The indexes of the steps that a check is about. It has none if it reads the final state."""
    if check.name in _OF_THE_END:
        return []

    def of_kind(kind: str) -> list[int]:
        return [at for at, s in enumerate(steps) if s.kind == kind and check.turn in (None, s.turn)]

    found = []
    if check.name == "retrieved":
        found = of_kind("documents")
    elif check.name == "tools" and not check.passed and isinstance(check.details, dict):
        indexes, names = check.details.get("calls") or (), check.details.get(FORBID) or ()
        found = [
            at
            for index, at in enumerate(of_kind("tool"))
            if index in indexes or ((call := steps[at].call) and call.name in names)
        ]
    return found or of_kind("assistant")[-1:]


def failing_turn(case: CaseReport, trial: Trial) -> int | None:
    """Of a scripted conversation, the first turn that failed a check or got no reply."""
    if case.turns and not trial.replied:
        return min(len(trial.turns) + 1, len(case.turns))
    return next((check.turn for check in trial.checks if check.turn and not check.passed), None)


def output_at(trial: Trial, turn: int | None) -> Any:
    return trial.turns[turn - 1].output if turn and turn <= len(trial.turns) else trial.output


def earlier_output(case: CaseReport, turn: int | None) -> Any:
    """What the baseline answered in this turn, or None. A baseline's file keeps only the last."""
    if not case.before:
        return None
    if turn is None or turn == len(case.turns):
        return case.before.output
    earlier = case.before.trial
    return output_at(earlier, turn) if earlier and turn <= len(earlier.turns) else None


def wanted_output(case: CaseReport, trial: Trial) -> Wanted | None:
    turn = failing_turn(case, trial)
    expected, got = case.turns[turn - 1].expected if turn else case.expected, output_at(trial, turn)
    for check in trial.checks:
        if check.passed or check.turn != turn or check.name in case.must_fail:
            continue
        wanted = expected.get(check.name)
        if check.name == "json" and isinstance(wanted, dict) and isinstance(got, dict):
            return Wanted(wanted, {key: got[key] for key in wanted if key in got}, turn)
        if check.name in _WHOLE_OUTPUT_CHECKS and isinstance(wanted, str) and isinstance(got, str):
            return Wanted(wanted, got, turn)
    return None


def is_same(one: Any, other: Any) -> bool:
    """As JSON has it, where 1 is not true."""
    return type(one) is type(other) and value_text(one) == value_text(other)
