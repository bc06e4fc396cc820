"""The verdict on a run, with its reasons in plain words. It is made here and nowhere else."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from goldgate.gate.findings import BaselineFindings, SliceChange
from goldgate.gate.floors import has_floor
from goldgate.gate.permutation import permutation_p_value
from goldgate.gate.retries import only_failed
from goldgate.gate.scores import (
    OVERALL,
    CaseScores,
    Marks,
    Reference,
    SliceKey,
    Tally,
    graded,
    slice_name,
    status_of,
    statuses,
)
from goldgate.gate.slices import CONVINCING, Move
from goldgate.gate.threshold import format_change, summarize
from goldgate.plurals import count, first_few
from goldgate.records import Verdict
from goldgate.stats.evidence import joint_evidence

if TYPE_CHECKING:
    from goldgate.gate.policy import Gate

_MOST_REASONS = 5
# The cases' joint evidence rests on a model of the agent. So it takes more of it than of the
# rounds' evidence, which needs no model, and that must point the same way.
_JOINT_BAR, _ROUNDS_AGREE = 300 / CONVINCING, 3


@dataclass(frozen=True)
class Gaps:
    """What a run could not measure. None of it may end in a pass unremarked."""

    skipped: int = 0
    """Trials that were asked for and not started."""
    halt: str | None = None
    """Why they were not."""
    skipped_earlier: int = 0
    """For a regrade, the trials that were still due when the outputs' own run stopped."""
    errors: Counter[str] = field(default_factory=Counter)
    """How many trials were ungraded, by the error."""
    ungraded_cases: int = 0
    """The cases that have such a trial."""
    corrected: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By check, the cases that fail it and might have passed it as it was in the baseline."""


@dataclass
class Decision:
    failures: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Why the run could not be graded."""
    successes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: BaselineFindings | None = None

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.failures else "inconclusive" if self.doubts else "pass"

    @property
    def reasons(self) -> list[str]:
        return self.failures + self.doubts or self.successes


def measured(overall: Tally, gaps: Gaps) -> Decision:
    """For a run that only measures: it passes once every trial is graded."""
    passed = f"{statuses(overall)['pass']:,} of {count(overall.total(), 'case')} passed"
    decision = Decision(successes=[passed])
    _add_gaps(decision, gaps, tolerated=False)
    return decision


def sure_to_fail(gate: Gate) -> bool:
    """Whether the build fails whatever further trials would show."""
    return (
        _too_many_broken(gate)
        or any(_confirms(gate, drop) for drop in gate.look.drops)
        or any(not (miss.within_noise or miss.for_want_of_grades) for miss in gate.misses)
    )


def decide(gate: Gate, gaps: Gaps) -> Decision:
    """For a gated run."""
    decision = Decision()
    limit = gate.settings.max_ungraded
    graded_any = any(pair.now for pair in gate.slices[OVERALL])
    _add_gaps(decision, gaps, graded_any and (limit is None or gaps.ungraded_cases <= limit))
    if gate.reference:
        _against_baseline(gate, gate.reference, decision)
    elif not has_floor(gate.settings):
        _every_case(gate, decision)
    overall = gate.slices[OVERALL]
    ungraded = sum(count for pair, count in overall.items() if not pair.now)
    tolerated = gate.settings.max_ungraded is None or ungraded <= gate.settings.max_ungraded
    for miss in gate.misses:
        unproven = (miss.for_want_of_grades and not tolerated) or (
            miss.within_noise and gate.adaptive and _rounds_are_missing(gate)
        )
        mean = f", on the mean of {gate.rounds} rounds" if gate.rounds > 1 else ""
        (decision.doubts if unproven else decision.failures).append(f"{miss}{mean}")
    if has_floor(gate.settings):
        decision.successes.append("the floors are met")
    return decision


def _add_gaps(decision: Decision, gaps: Gaps, tolerated: bool) -> None:
    if gaps.skipped:
        decision.doubts.append(f"{gaps.halt}; add --resume to go on")
    if gaps.skipped_earlier:
        decision.doubts.append(
            f"the outputs' own run stopped with {count(gaps.skipped_earlier, 'trial')} due; "
            "resume it, then give its id to `regrade --run`"
        )
    if trials := gaps.errors.total():
        error = gaps.errors.most_common(1)[0][0]
        is_news = error and not (gaps.skipped and error == gaps.halt)
        text = f"{count(trials, 'trial')} could not be graded"
        text += f": {error:.400}" if is_news else ""
        if tolerated:
            decision.notes.append(f"{text} (within gate.max_ungraded).")
        else:
            decision.doubts.append(text)
    for check, ids in gaps.corrected.items():
        decision.doubts.append(
            f"the check `{check}` changed since the baseline was recorded, and fails "
            f"{count(len(ids), 'case')} that it might have passed then ({first_few(ids, 5)}); "
            "look at them, then record the baseline again with `goldgate baseline update`"
        )


def _too_many_broken(gate: Gate) -> bool:
    limit = gate.settings.max_broken
    return limit is not None and len(gate.broken) > limit


def _broken_in(gate: Gate, key: SliceKey) -> int:
    """The slice's broken cases, of those that its comparison with the baseline covers."""
    return sum(not case.edit and key in gate.slices_of(case) for case in gate.broken)


def _confirms(gate: Gate, drop: Move) -> bool:
    plain = not _is_tested(gate, drop) and drop.metric == "score"
    return plain or drop.proven or _cases_prove(gate, drop) or bool(_broken_in(gate, drop.key))


def _is_tested(gate: Gate, drop: Move) -> bool:
    """Otherwise no further trial is possible, or wanted, and the plain threshold holds."""
    return drop.evidence is not None and drop.key in gate.live


def _cases_prove(gate: Gate, drop: Move) -> bool:
    odds = gate.case_odds.get(drop.key)
    if not odds or (drop.evidence or 0) < _ROUNDS_AGREE:
        return False
    return joint_evidence(odds) >= _JOINT_BAR * drop.bar


def _p_value(gate: Gate, drop: Move) -> float | None:
    if not _is_tested(gate, drop):
        return None
    return permutation_p_value(gate.slices[drop.key], drop.metric)


def _rounds_are_missing(gate: Gate) -> bool:
    return any(len(case.marks) < case.rounds for case in gate.cases)


def _every_case(gate: Gate, decision: Decision) -> None:
    overall = gate.slices[OVERALL]
    if failed := sum(count for pair, count in overall.items() if status_of(pair.now) == "fail"):
        decision.failures.append(f"{failed:,} of {count(overall.total(), 'case')} failed")
    decision.successes.append(
        "every graded case passed" if _has_gaps(gate) else "every case passed"
    )


def _has_gaps(gate: Gate) -> bool:
    return any(not pair.now for pair in gate.slices[OVERALL])


def _against_baseline(gate: Gate, reference: Reference, decision: Decision) -> None:
    findings = decision.findings = _findings(gate, reference)
    if _too_many_broken(gate):
        decision.failures += _breakage(gate)
    confirmed = [each for each in findings.regressions if each.confirmed]
    decision.failures += [_in_words(each, "dropped ") for each in confirmed[:_MOST_REASONS]]
    if len(confirmed) > _MOST_REASONS:
        decision.failures.append(f"{count(len(confirmed) - _MOST_REASONS, 'more slice')} dropped")
    unsettled = sum(not case.recorded for case in gate.failing)
    if gate.adaptive and unsettled and not decision.failures and not gate.misses:
        decision.doubts.append(f"{count(unsettled, 'new failure')} could not be retried")
    noun = "confirmed regression" if findings.regressions else "regression"
    decision.successes.append(f"no {noun} against baseline {reference.version}")

    if reference.aggregate is not None:
        size, left = len(reference.aggregate), len(reference.aggregate) - len(gate.missing_agents)
        decision.notes.append(
            f"Baseline {reference.version} has only aggregate scores, so noise cannot be told from "
            "breakage, and every drop past the alert fails. `goldgate baseline update` records "
            "each case."
        )
        if gate.missing_agents:
            decision.notes.append(f"No case names the agents {', '.join(gate.missing_agents)}.")
    else:
        size = reference.size
        left = sum(count for pair, count in gate.slices[OVERALL].items() if pair.before)
        if not gate.adaptive:
            why = "The outputs are recorded" if gate.settings.confirm else "gate.confirm is false"
            decision.notes.append(
                f"{why}, so the trials at hand count, and every drop of score past the alert fails."
            )
        elif recorded := sum(bool(case.recorded) for case in gate.cases):
            decision.notes.append(
                f"The outputs of {count(recorded, 'case')} are recorded, so their trials at hand "
                "count, and a slice of only such cases fails on any drop past the alert."
            )
    if 2 * left < size or not left:
        noun = "case" if reference.aggregate is None else "agent"
        decision.doubts.append(
            f"only {left:,} of the baseline's {count(size, noun)} can be compared; "
            "if that was meant, run `goldgate baseline update`"
        )


def _breakage(gate: Gate) -> list[str]:
    edited = sum(bool(case.edit) for case in gate.broken)
    reasons = []
    if solid := len(gate.broken) - edited:
        reasons.append(f"{count(solid, 'case')} broke")
    if edited:
        reasons.append(f"{count(edited, 'new or edited case')} failed")
    if gate.failing:
        reasons[-1] += f", and {len(gate.failing):,} more failed without being retried"
    return reasons


def _findings(gate: Gate, reference: Reference) -> BaselineFindings:
    regressions = [
        drop.regression(
            gate.settings, _confirms(gate, drop), _p_value(gate, drop), _explanation(gate, drop)
        )
        for drop in gate.look.drops
    ]
    improvements = [gain.improvement() for gain in gate.look.gains]
    findings = BaselineFindings(reference.version, regressions, improvements)
    findings.broken, findings.failing = _ids(gate.broken), _ids(gate.failing)
    findings.removed = list(reference.removed)
    retried = {case.position for case in gate.flaky}
    for case in gate.cases:
        passed, mixed = _pattern(case.marks[: case.rounds])
        if passed and only_failed(case.before):
            findings.fixed.append(case.id)
        elif mixed or case.position in retried:
            findings.flaky.append(case.id)
        if case.edit:
            (findings.added if case.edit == "added" else findings.changed).append(case.id)
    findings.summary = summarize(
        [
            f"{_in_words(each)} ({each.severity}{'' if each.confirmed else ', not confirmed'})"
            for each in regressions
        ],
        [_in_words(each) for each in improvements],
    )
    return findings


@lru_cache(maxsize=1 << 12)
def _pattern(marks: Marks) -> tuple[bool, bool]:
    """Whether the case passes, and whether its rounds disagree."""
    trials = graded(marks)
    return status_of(trials) == "pass", len({passed for _, passed in trials}) > 1


def _ids(cases: Iterable[CaseScores]) -> list[str]:
    return [case.id for case in sorted(cases, key=lambda case: case.position)]


def _in_words(change: SliceChange, verb: str = "") -> str:
    metric = " pass rate" if change.metric == "pass_rate" else ""
    name = slice_name((change.field, change.value))
    return f"{name}{metric} {verb}{format_change(change.baseline, change.current)}"


def _explanation(gate: Gate, drop: Move) -> str:
    if broken := _broken_in(gate, drop.key):
        return f"{broken} of its cases broke"
    odds = f"odds of {_odds(drop.evidence or 0)} to 1"
    if drop.proven:
        return f"too large a drop for chance ({odds})"
    if _cases_prove(gate, drop):
        return "too many of its reliable cases failed for chance"
    if not _is_tested(gate, drop):
        if drop.metric == "score":
            return "past the alert; there were no further trials to tell it from noise"
        return "its score held, and the trials at hand do not confirm this"
    if not drop.worth_a_round(1):
        if gate.blip:
            return "within chance, apart from errors that did not come back after a pause"
        return "an unchanged agent often drops this much by chance"
    needed = f"{odds}, and it takes {_odds(drop.bar)}"
    if sure_to_fail(gate):
        return f"left open, since the build fails anyway ({needed})"
    return f"still within chance after {count(gate.rounds, 'round')} ({needed})"


def _odds(evidence: float) -> str:
    return "over a million" if evidence > 1e6 else f"{int(evidence):,}"
