"""The gate's last word on a run, in plain words."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from goldgate.gate.findings import BaselineFindings, SliceChange
from goldgate.gate.floors import has_floor
from goldgate.gate.policy import Gate
from goldgate.gate.retries import only_failed
from goldgate.gate.scores import (
    OVERALL,
    CaseScores,
    Marks,
    Reference,
    graded,
    slice_name,
    status_of,
)
from goldgate.gate.slices import Move, is_doubtful
from goldgate.gate.threshold import format_change, summarize
from goldgate.plurals import count
from goldgate.records import Verdict

_MOST_REASONS = 5


@dataclass
class Ruling:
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


def rule_on(gate: Gate, *, without_retries: str = "") -> Ruling:
    """The ruling once `gate.needs` has ended. `without_retries` says why there could be none."""
    ruling = Ruling()
    if gate.reference:
        _against_baseline(gate, gate.reference, ruling, without_retries)
    elif not has_floor(gate.settings):
        _every_case(gate, ruling)
    overall = gate.slices[OVERALL]
    ungraded = sum(count for pair, count in overall.items() if not pair.now)
    tolerated = gate.settings.max_ungraded is None or ungraded <= gate.settings.max_ungraded
    for miss in gate.misses:
        unproven = (miss.for_want_of_grades and not tolerated) or (
            miss.within_noise and gate.adaptive and _rounds_are_missing(gate)
        )
        mean = f", on the mean of {gate.rounds} rounds" if gate.rounds > 1 else ""
        (ruling.doubts if unproven else ruling.failures).append(f"{miss}{mean}")
    if has_floor(gate.settings):
        ruling.successes.append("the floors are met")
    return ruling


def _rounds_are_missing(gate: Gate) -> bool:
    return any(len(case.marks) < case.rounds for case in gate.cases)


def _every_case(gate: Gate, ruling: Ruling) -> None:
    overall = gate.slices[OVERALL]
    if failed := sum(count for pair, count in overall.items() if status_of(pair.now) == "fail"):
        ruling.failures.append(f"{failed:,} of {count(overall.total(), 'case')} failed")
    ruling.successes.append("every graded case passed" if _has_gaps(gate) else "every case passed")


def _has_gaps(gate: Gate) -> bool:
    return any(not pair.now for pair in gate.slices[OVERALL])


def _against_baseline(gate: Gate, reference: Reference, ruling: Ruling, why_plain: str) -> None:
    findings = ruling.findings = _findings(gate, reference)
    if gate.too_many_broken():
        ruling.failures += _breakage(gate)
    confirmed = [each for each in findings.regressions if each.confirmed]
    ruling.failures += [_in_words(each, "dropped ") for each in confirmed[:_MOST_REASONS]]
    if len(confirmed) > _MOST_REASONS:
        ruling.failures.append(f"{count(len(confirmed) - _MOST_REASONS, 'more slice')} dropped")
    unsettled = sum(not case.exhausted for case in gate.failing)
    if gate.adaptive and unsettled and not ruling.failures and not gate.misses:
        ruling.doubts.append(f"{count(unsettled, 'new failure')} could not be retried")
    noun = "confirmed regression" if findings.regressions else "regression"
    ruling.successes.append(f"no {noun} against baseline {reference.version}")

    if reference.aggregate is not None:
        size, left = len(reference.aggregate), len(reference.aggregate) - len(gate.missing_agents)
        ruling.notes.append(
            f"Baseline {reference.version} has only aggregate scores, so noise cannot be told from "
            "breakage, and every drop past the alert fails. `goldgate baseline update` records "
            "each case."
        )
        if gate.missing_agents:
            ruling.notes.append(f"No case names the agents {', '.join(gate.missing_agents)}.")
    else:
        size = reference.size
        left = sum(count for pair, count in gate.slices[OVERALL].items() if pair.before)
        if not gate.adaptive:
            ruling.notes.append(
                f"{why_plain or 'gate.confirm is false'}, so the trials at hand count, and every "
                "drop of score past the alert fails."
            )
        elif recorded := sum(case.exhausted for case in gate.cases):
            ruling.notes.append(
                f"The outputs of {count(recorded, 'case')} are recorded, so their trials at hand "
                "count, and a slice of only such cases fails on any drop past the alert."
            )
    if 2 * left < size or not left:
        noun = "case" if reference.aggregate is None else "agent"
        ruling.doubts.append(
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
        drop.regression(gate.settings, gate.confirms(drop), _explanation(gate, drop))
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
    if broken := gate.broken_in(drop.key):
        return f"{broken} of its cases passed every baseline trial and now failed every retry"
    if drop.p_value is None:
        if drop.metric == "score":
            return "past the alert; there were no further trials to tell it from noise"
        return "its score held, and without further trials only scores are gated"
    p = "p < 0.0001" if drop.p_value < 0.0001 else f"p = {drop.p_value:.2g}"
    if gate.look.proves(drop):
        return f"too large a drop for chance ({p})"
    if not is_doubtful(drop):
        return f"an unchanged agent often drops this much by chance ({p})"
    needed = f"{p}, and it takes p < {gate.look.significance:.2g}"
    if gate.sure_to_fail():
        return f"left open, since the build fails anyway ({needed})"
    return f"still within chance after {count(gate.rounds, 'round')} ({needed})"
