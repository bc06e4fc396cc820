"""The verdict on a run, with its reasons in plain words. It is made here and nowhere else."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldgate.gate.findings import (
    BaselineFindings,
    Increase,
    NewTool,
    Sensitivity,
    SliceChange,
    Violation,
)
from goldgate.gate.floors import has_floor, missed_floors
from goldgate.gate.permutation import permutation_p_value
from goldgate.gate.reference import Reference
from goldgate.gate.scores import (
    OVERALL,
    CaseScores,
    Marks,
    SliceKey,
    Tally,
    count_of,
    exceeds,
    graded,
    mean,
    only_failed,
    paired_means,
    slice_name,
    status_of,
    statuses,
    tally_checks,
    tally_slices,
)
from goldgate.gate.sensitivity import sensitivity
from goldgate.gate.slices import CONVINCING, Move, look_at_aggregates
from goldgate.gate.spending import COST, LATENCY, TOKENS, increase_of
from goldgate.plurals import count, first_few, format_change, summarize
from goldgate.records import Verdict
from goldgate.stats.evidence import joint_evidence

if TYPE_CHECKING:
    from goldgate.gate.policy import Gate

_MOST_REASONS = 5
_SPENDING = {COST: "cost", TOKENS: "use of tokens", LATENCY: "time"}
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
    warnings: list[str] = field(default_factory=list)
    """What a reader must see first, although it fails no build."""
    notes: list[str] = field(default_factory=list)
    findings: BaselineFindings | None = None
    violations: list[Violation] = field(default_factory=list)
    sensitivity: Sensitivity | None = None
    firm: list[str] = field(default_factory=list)
    """The failures that stand even if the old code does the same."""

    def fail_firmly(self, reason: str) -> None:
        self.failures.append(reason)
        self.firm.append(reason)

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
    _add_violations(gate, decision)
    if gate.reference:
        _against_baseline(gate, gate.reference, decision)
    elif not has_floor(gate.settings):
        _every_case(gate, decision)
    if not gate.reference:
        unused = ["gate.max_increase"] * bool(gate.settings.max_increase)
        unused += ["gate.new_tools"] * (gate.settings.new_tools == "fail")
        decision.warnings += [f"This run has no baseline, so {s} does not apply." for s in unused]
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
    if gate.reference and gate.reference.aggregate is None and decision.verdict == "pass":
        decision.sensitivity = sensitivity(gate)
    return decision


def suspects_of(gate: Gate) -> list[CaseScores]:
    """The cases that a failed run's verdict rests on, for a control to run again."""
    named = {case.position for case in (*gate.broken, *gate.failing)}
    drops = {drop.key for drop in gate.look.drops if _confirms(gate, drop)}
    fatal = {case for _, case, _ in gate.conduct.fatal}

    def fell(case: CaseScores) -> bool:
        now = graded(case.marks[: case.rounds])
        if status_of(now) != "fail" or (
            case.before and mean(case.before, "pass_rate") <= mean(now, "pass_rate")
        ):
            return False
        return not gate.reference or bool(gate.misses or drops.intersection(gate.slices_of(case)))

    return [case for case in gate.cases if case.position in named or case.id in fatal or fell(case)]


def weigh_control(
    gate: Gate, decision: Decision, commit: str, change: Sequence[str], both: Sequence[str]
) -> None:
    """A control can only make a failure inconclusive, and only if it accounts for all of it."""
    if change:
        cases = f"{count(len(change), 'case')} ({first_few(change, 5)})"
        decision.failures.append(
            f"your change broke {cases}, which the old code at {commit} passes"
        )
    if not both:
        return
    cases = f"{count(len(both), 'case')} ({first_few(both, 5)})"
    if change or decision.firm or _fails_without(gate, {*both}):
        decision.notes.append(f"The old code fails too, on {cases}.")
        return
    decision.notes.append(f"Without the control, the run fails: {'; '.join(decision.failures)}.")
    decision.failures.clear()
    decision.doubts.insert(
        0,
        f"the old code fails too, at {commit}, on {cases}; suspect the provider, or a deployed "
        "service or an installed library, which the control cannot see",
    )


def _fails_without(gate: Gate, excused: set[str]) -> bool:
    """Whether the run would still look failed if these cases had passed."""

    def passing(case: CaseScores) -> CaseScores:
        marks = ((1.0, True),) * case.rounds
        return replace(
            case,
            marks=case.before or marks,
            rounds=len(case.before or marks),
            check_marks=case.checks_before or (marks,) * len(case.check_marks),
        )

    if any(case.id not in excused for case in (*gate.broken, *gate.failing)):
        return True
    cases = [passing(case) if case.id in excused else case for case in gate.cases]
    slices = tally_checks(cases) | tally_slices(cases, gate.fields)
    if gate.misses and missed_floors(slices[OVERALL], gate.settings):
        return True
    if not gate.reference:
        return not has_floor(gate.settings) and statuses(slices[OVERALL])["fail"] > 0
    for drop in gate.look.drops:
        means = paired_means(slices.get(drop.key, Counter()), drop.metric)
        remains = not means or exceeds(means[0] - means[1], gate.settings.regression_alert)
        if remains and _confirms(gate, drop):
            return True
    return False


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


def _add_violations(gate: Gate, decision: Decision) -> None:
    conduct = gate.conduct
    decision.violations = conduct.violations()
    fatal = {(case, key) for _, case, key in conduct.fatal}
    groups: dict[tuple[str, bool], list[str]] = {}
    for each in decision.violations:
        groups.setdefault((each.check, (each.case, each.check) in fatal), []).append(each.case)
    for (key, is_fatal), ids in groups.items():
        cases = f"{count(len(ids), 'case')} ({first_few(ids, 5)})"
        if is_fatal:
            decision.fail_firmly(f"`{key}` must never fail, and did in {cases}")
        else:
            decision.warnings.append(
                f"The agent made a forbidden call in {cases}. "
                f"`gate.never_fail: [{key}]` fails the build for any."
            )
    for key in sorted({key for _, key in conduct.ungraded}):
        ids = sorted(case for case, each in conduct.ungraded if each == key)
        decision.doubts.append(f"`{key}` must never fail, and is unknown for {first_few(ids, 5)}")
    for case, key in sorted(conduct.unknown_keys.items())[:_MOST_REASONS]:
        decision.warnings.append(
            f"The `never_fail` of {case} names `{key:.60}`, which the case does not check."
        )


def _add_new_tools(gate: Gate, reference: Reference, decision: Decision) -> list[NewTool]:
    setting = gate.settings.new_tools
    if setting == "fail" and reference.tools is None:
        decision.warnings.append(_lacks(reference, "tools", "new_tools"))
    elif setting == "fail" and not gate.conduct.reports_tools:
        decision.doubts.append("gate.new_tools cannot be kept, as the agent reported no tool calls")
    if setting == "ignore" or not (tools := gate.conduct.new_tools()):
        return []
    named = [f"{tool.name} (in {first_few(tool.cases, 3)})" for tool in tools]
    text = f"agent called {count(len(tools), 'tool')} that the baseline never did: "
    if setting == "fail":
        decision.fail_firmly(f"the {text}{first_few(named, 5)}")
    else:
        decision.warnings.append(f"The {text}{first_few(named, 5)}.")
    return tools


def _add_increases(gate: Gate, reference: Reference, decision: Decision) -> list[Increase]:
    limits: dict[str, float] = dict(gate.settings.max_increase.items())
    before, now, increases = reference.spending, gate.conduct.spending, []
    for metric, noun in _SPENDING.items():
        setting = f"max_increase.{metric}"
        if before is None or metric not in before.metrics:
            decision.warnings += [_lacks(reference, noun, setting)] * (metric in limits)
        elif metric == LATENCY and not reference.same_machine:
            if metric in limits or now.exceeds_least(metric):
                (decision.warnings if metric in limits else decision.notes).append(
                    "The baseline's times are from another machine, so they are not compared. "
                    "Give machines that are alike the same GOLDGATE_MACHINE."
                )
        elif metric in limits and metric not in now.metrics:
            decision.doubts.append(f"gate.{setting} cannot be kept, as the {noun} is unknown")
        elif metric in limits or now.exceeds_least(metric):
            pairs, known = now.since(before, metric), before.cases_with(metric)
            if metric in limits and len(pairs) < known:
                part = f"the {noun} is known for only {len(pairs):,} of {count(known, 'case')}"
                if 2 * len(pairs) < known:
                    decision.doubts.append(f"gate.{setting} cannot be kept, as {part}")
                else:
                    decision.warnings.append(f"gate.{setting} is kept in part, as {part}.")
            if not (found := pairs and increase_of(metric, pairs, limits)):
                continue
            increases.append(found)
            times = f"{found.ratio:.3g}" if found.ratio < 100 else f"{found.ratio:,.0f}"
            text = f"{noun} rose to {times} times the baseline's"
            if not found.confirmed:
                decision.warnings.append(f"The {text}, which chance could still explain.")
            elif found.ratio > 1 + limits.get(metric, inf):
                decision.fail_firmly(f"the {text}, past gate.{setting} of {limits[metric]:g}")
            else:
                decision.warnings.append(f"The {text}.")
    return increases


def _lacks(reference: Reference, what: str, setting: str) -> str:
    return (
        f"Baseline {reference.version} does not record the {what}, so gate.{setting} does not "
        "apply. `goldgate baseline update` records all that the agent reports."
    )


def _too_many_broken(gate: Gate) -> bool:
    limit = gate.settings.max_broken
    return limit is not None and len(gate.broken) > limit


def _broken_in(gate: Gate, key: SliceKey) -> int:
    """The slice's broken cases, of those that its comparison with the baseline covers."""
    return sum(
        not case.edit and key in gate.slices_of(case) and _fails_in(gate, case, key)
        for case in gate.broken
    )


def _fails_in(gate: Gate, case: CaseScores, key: SliceKey) -> bool:
    """A broken case says nothing against those of its checks that it still passes."""
    marks = case.compared_marks() if key in gate.slices else case.marks_by(key[1])
    return status_of(graded(marks[: gate.trials_of(case)])) == "fail"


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
    return permutation_p_value((gate.checks | gate.compared)[drop.key], drop.metric)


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
    confirmed = [each for each in findings.regressions if each.confirmed]
    by_check = [each for each in confirmed if (each.field, each.value) not in gate.slices]
    confirmed = [each for each in confirmed if each not in by_check]
    if by_check and ((held := _checks_that_held(gate)) or not confirmed):
        fell = first_few([_in_words(each, "dropped ") for each in by_check], 3)
        decision.failures.append(fell + (f", while {first_few(held, 3)} held" if held else ""))
    if _too_many_broken(gate):
        decision.failures += _breakage(gate)
    decision.failures += [_in_words(each, "dropped ") for each in confirmed[:_MOST_REASONS]]
    if len(confirmed) > _MOST_REASONS:
        decision.failures.append(f"{count(len(confirmed) - _MOST_REASONS, 'more slice')} dropped")
    unsettled = sum(not case.recorded for case in gate.failing)
    if gate.adaptive and unsettled and not decision.failures and not gate.misses:
        decision.doubts.append(f"{count(unsettled, 'new failure')} could not be retried")
    findings.new_tools = _add_new_tools(gate, reference, decision)
    findings.increases = _add_increases(gate, reference, decision)
    decision.notes += _edits(gate, reference)
    decision.warnings += _shaky_new_checks(gate)
    noun = "confirmed regression" if findings.regressions else "regression"
    decision.successes.append(f"no {noun} against baseline {reference.version}")

    if reference.aggregate is not None:
        size, left = len(reference.aggregate), _add_aggregates(gate, reference, decision)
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
    if 2 * left < size or not (left or reference.left_out):
        noun = "case" if reference.aggregate is None else "agent"
        decision.doubts.append(
            f"only {left:,} of the baseline's {count(size, noun)} can be compared; "
            "if that was meant, run `goldgate baseline update`"
        )


def _add_aggregates(gate: Gate, reference: Reference, decision: Decision) -> int:
    """For a baseline that lists no cases. Returns how many of its agents were compared."""
    agents = reference.aggregate or {}
    missing = [n for n in agents if n != "overall" and ("agent", n) not in gate.aggregates]
    decision.notes.append(
        f"Baseline {reference.version} has only aggregate scores, so noise cannot be told from "
        "breakage, and every drop past the alert fails. `goldgate baseline update` records "
        "each case."
    )
    if missing:
        decision.notes.append(f"No case names the agents {', '.join(missing)}.")
    skills = {key: score for key, score in gate.aggregates.items() if key[0] == "skill"}
    if unused := sorted({s for _, s in reference.by_skill if ("skill", s) not in skills}):
        decision.notes.append(
            f"Its scores for the skills {first_few(unused, 5)} were not compared, since no case "
            "of their agents has them. `goldgate golden label` gives cases their skills."
        )
    drops = look_at_aggregates(gate.slices, skills, gate.settings.regression_alert).drops
    if drops and "skill" not in gate.settings.by:
        fell = first_few([_in_words(drop.change(), "dropped ") for drop in drops], 5)
        decision.warnings.append(f"The {fell}. `gate.by: [agent, skill]` fails the build for that.")
    return len(agents) - len(missing)


def _checks_that_held(gate: Gate) -> list[str]:
    """Those that fell by less than the alert, and failed in no broken case."""
    return [
        key[1]
        for key, tally in sorted(gate.checks.items())
        if (means := paired_means(tally, "score"))
        and not exceeds(means[0] - means[1], gate.settings.regression_alert)
        and not _broken_in(gate, key)
    ]


def _edits(gate: Gate, reference: Reference) -> Iterator[str]:
    if reference.renamed:
        names = [f"{old} -> {new}" for new, old in reference.renamed.items()]
        yield f"Known by their input under another id: {first_few(names, 5)}."
    if new := sorted({name for case in gate.cases for name in case.new_checks}):
        yield (
            f"The baseline lacks the suite's `{'`, `'.join(new)}`. Cases are compared by their "
            "other checks, and one that used to pass is broken if it never passes the new ones."
        )


def _shaky_new_checks(gate: Gate) -> Iterator[str]:
    """No baseline tells whether that is worse than before, so it fails no build."""
    cases = [
        case
        for case in gate.flaky
        if case.new_checks and count_of(case.check_marks[-1][: gate.trials_of(case)])[1]
    ]
    if cases:
        names = sorted({name for case in cases for name in case.new_checks})
        yield (
            f"The new `{'`, `'.join(names)}` fails at times in {count(len(cases), 'case')} "
            f"({first_few(_ids(cases), 5)}). The baseline cannot tell whether that is worse; "
            "`gate.never_fail` fails the build for any such failure."
        )


def _breakage(gate: Gate) -> list[str]:
    edited = sum(bool(case.edit) for case in gate.broken)
    by_new = sum(bool(c.new_checks) and not _fails_in(gate, c, OVERALL) for c in gate.broken)
    reasons = []
    if solid := len(gate.broken) - edited - by_new:
        reasons.append(f"{count(solid, 'case')} broke")
    if by_new:
        reasons.append(f"{count(by_new, 'case')} failed a new check")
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
    improvements = [gain.change() for gain in gate.look.gains]
    findings = BaselineFindings(reference.version, regressions, improvements)
    findings.broken, findings.failing = _ids(gate.broken), _ids(gate.failing)
    findings.removed, findings.renamed = reference.removed, reference.renamed
    retried = {case.position for case in gate.flaky}
    broken = {case.position for case in gate.broken}
    for case in gate.cases:
        passed, mixed = _pattern(case.marks[: case.rounds])
        if passed and only_failed(case.before):
            findings.fixed.append(case.id)
        elif (mixed or case.position in retried) and case.position not in broken:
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
