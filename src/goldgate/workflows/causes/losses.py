"""Work out what a search must follow in a case that mostly failed in the baseline too.

Such a case fails on every version, so whether a trial passes tells nothing. The search follows the
checks and parts that the case has lost, as the gate does.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from goldgate.gate.guards import FAILURES_TO_BREAK, lost_most
from goldgate.gate.scores import (
    CaseScores,
    Marks,
    count_of,
    failed_parts,
    fails_anew,
    fails_part,
    graded,
    guarded_parts,
    is_solid,
    marks_of_part,
    mean,
)
from goldgate.records import Trial


class Result(NamedTuple):
    """A result is all that a search keeps of a trial."""

    passed: bool | None
    """This is None if the trial is ungraded."""
    error: str | None
    """This kind of error took the place of a reply."""
    checks: tuple[tuple[str, tuple[str, ...]], ...]
    """This has each graded check, with the parts of it that failed."""


def result_of(trial: Trial, error: str | None) -> Result:
    if trial.score is None:
        return Result(None, None, ())
    names = dict.fromkeys(check.name for check in trial.checks)
    return Result(trial.passed, error, tuple((name, failed_parts(trial, name)) for name in names))


class Loss(NamedTuple):
    """A loss is one thing that passed in the baseline, and may be what the case has lost."""

    before: Marks
    check: str | None = None
    """With None, this is the case's not crashing."""
    part: str | None = None
    """With None, this is the whole check."""

    def held_in(self, result: Result) -> bool | None:
        """Return whether this passed in a trial, or None if the trial does not tell."""
        if result.passed is None:
            return None
        if result.error:
            return False
        if self.check is None:
            return True
        failed = dict(result.checks).get(self.check)
        if failed is None:
            return None
        if self.part is None:
            return not failed
        return not fails_part(failed, self.part)

    def marks_in(self, results: Sequence[Result]) -> Marks:
        held = [self.held_in(result) for result in results]
        return tuple(None if each is None else (float(each), each) for each in held)


def losses_of(case: CaseScores, results: Sequence[Result], *, is_replayed: bool) -> list[Loss]:
    """Return what to follow, given a bad version's trials. With none, the whole case is followed.

    These are all the losses that never failed in the baseline, or else the one that fell furthest.
    """
    passes, failures = count_of(case.before)
    if passes > failures:
        return []
    falls = {}
    for loss in _candidates(case, results):
        now = loss.marks_in(results)
        if is_replayed:
            is_lost = fails_anew(loss.before, now)
        else:
            # A few failures are the usual noise of what failed in the baseline too.
            is_telling = is_solid(loss.before) or len(results) >= FAILURES_TO_BREAK
            is_lost = is_telling and lost_most(count_of(loss.before), count_of(now))
        if is_lost:
            falls[loss] = mean(graded(loss.before), "pass_rate") - mean(graded(now), "pass_rate")
    solid = [loss for loss in falls if is_solid(loss.before)]
    if solid or not falls:
        return solid
    return [max(falls, key=lambda loss: falls[loss])]


def passed_by(losses: Sequence[Loss], result: Result) -> bool | None:
    """Return whether a trial passes by what is followed, or None if it does not tell."""
    if not losses:
        return result.passed
    held = {loss.held_in(result) for loss in losses}
    if False in held:
        return False
    if None in held:
        return None
    return True


def _candidates(case: CaseScores, results: Sequence[Result]) -> Iterator[Loss]:
    for check in case.checks:
        yield Loss(case.before_by(check), check)
    for check, before in zip(case.checks, case.parts_before, strict=False):
        now = tuple(dict(result.checks).get(check, ()) for result in results)
        for part, _ in guarded_parts(before, now):
            yield Loss(marks_of_part(before, part), check, part)
    if case.errors_before == 0:
        yield Loss(((1.0, True),) * len(case.before))
