"""The verdict on a run is made here and nowhere else, along with the reasons for it.

A run passes only when all that its baseline vouches for is accounted for: as held, as within noise,
or as accepted. What is shown to be worse fails it, and whatever is left makes it inconclusive.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from typing import Protocol

from msgspec.structs import replace

from goldgate.gate import reasons
from goldgate.gate.findings import BaselineFindings, Increase, Regression, Sensitivity, Violation
from goldgate.gate.guards import (
    Breaches,
    Guards,
    Standing,
    Standings,
    has_passed,
    lost_most,
    never_crashed,
    too_many_crashes,
)
from goldgate.gate.reasons import Advice, Grounds, Reason
from goldgate.gate.reference import Reference
from goldgate.gate.scores import (
    CHECK,
    OVERALL,
    CaseScores,
    Marks,
    SliceKey,
    Tally,
    count_of,
    exceeds,
    fails_anew,
    graded,
    mean,
    only_failed,
    paired_means,
    part_series,
    severity_of,
    status_of,
    statuses,
    tally_checks,
    tally_slices,
)
from goldgate.gate.slices import (
    COST,
    LATENCY,
    TOKENS,
    Move,
    Moves,
    Spending,
    compare_aggregates,
    has_floor,
    increase_of,
    least_decline,
    missed_floors,
)
from goldgate.records import Verdict
from goldgate.suite.spec import GateSpec

_MOST_REASONS = 5


class GateState(Protocol):
    """The verdict reads this of a gate that has weighed its trials. `Gate` explains each name."""

    cases: Sequence[CaseScores]
    fields: tuple[str, ...]
    settings: GateSpec
    reference: Reference | None
    by_case: bool
    trials: int
    rounds: int
    replayed: int
    slices: dict[SliceKey, Tally]
    checks: dict[SliceKey, Tally]
    aggregates: dict[SliceKey, float]
    retryable_slices: set[SliceKey]
    guards: Guards
    standings: Standings
    breaches: Breaches
    spending: Spending
    moves: Moves
    misses: list[reasons.Miss]
    excused: dict[int, CaseScores]
    answered_500: set[int]

    def fresh_slices(self) -> dict[SliceKey, Tally]: ...

    def can_retry(self, case: CaseScores) -> bool: ...

    def slices_of(self, case: CaseScores) -> list[SliceKey]: ...

    def trials_of(self, case: CaseScores) -> int: ...


@dataclass(frozen=True)
class Gaps:
    """Gaps are what a run could not measure. None of them may end in a pass unremarked."""

    skipped: int = 0
    """This many trials were asked for and not started."""
    halt: str | None = None
    """This says why the skipped trials were not started."""
    skipped_earlier: int = 0
    """When regrading, this many trials were still due when the original run stopped."""
    errors: Counter[str] = field(default_factory=Counter)
    """This counts the ungraded trials, by error."""
    ungraded_cases: int = 0
    """This many cases have an ungraded trial."""


@dataclass
class Decision:
    """A decision holds the reasons for a verdict. A caller may add its own warnings and notes."""

    failures: list[Reason] = field(default_factory=list)
    doubts: list[Reason] = field(default_factory=list)
    """For these reasons the run cannot pass, even if nothing fails it."""
    successes: list[Reason] = field(default_factory=list)
    warnings: list[Reason | str] = field(default_factory=list)
    """A reader must see these first, although they fail no build."""
    notes: list[Reason | str] = field(default_factory=list)
    findings: BaselineFindings | None = None
    grounds: list[Grounds] = field(default_factory=list)
    """These say why each of `findings.regressions` is confirmed, or is not."""
    violations: list[Violation] = field(default_factory=list)
    sensitivity: Sensitivity | None = None
    advice: Advice | None = None
    firm: list[Reason] = field(default_factory=list)
    """These failures stand even if the old code does the same."""
    replayed: reasons.Replayed | None = None
    """This ends the reasons whatever the verdict, since a replay cannot see a provider's drift."""

    def fail_firmly(self, reason: Reason) -> None:
        self.failures.append(reason)
        self.firm.append(reason)

    @property
    def verdict(self) -> Verdict:
        if self.failures:
            return "fail"
        if self.doubts:
            return "inconclusive"
        return "pass"

    @property
    def reasons(self) -> list[Reason]:
        found = (self.failures + self.doubts) or self.successes
        if self.replayed:
            return [*found, self.replayed]
        return found


def measured(overall: Tally, gaps: Gaps) -> Decision:
    """Decide on a run that only measures. It passes once every trial is graded."""
    decision = Decision(successes=[reasons.CasesPassed(statuses(overall)["pass"], overall.total())])
    _add_gaps(decision, gaps, tolerated=False)
    return decision


def sure_to_fail(gate: GateState) -> bool:
    """Return True if the build fails whatever further trials would show."""
    if _exceeds_max_broken(gate, len(gate.standings.broken)):
        return True
    for position, trial in gate.breaches.first_fatal.items():
        if trial <= gate.trials_of(gate.cases[position]):
            return True
    if any(not (miss.within_noise or miss.for_want_of_grades) for miss in gate.misses):
        return True
    return any(is_confirmed(gate, drop) for drop in gate.moves.drops)


def decide(gate: GateState, gaps: Gaps) -> Decision:
    """Decide on a gated run."""
    decision = Decision()
    has_grades = any(pair.now for pair in gate.slices[OVERALL])
    _add_gaps(decision, gaps, has_grades and _tolerates_ungraded(gate, gaps.ungraded_cases))
    _add_breaches(gate, decision)
    if gate.reference:
        _against_baseline(gate, gate.reference, decision)
    else:
        _without_baseline(gate, decision)
    _add_floors(gate, decision)
    if gate.reference and gate.by_case:
        _account_for_the_rest(gate, gate.reference, decision)
    if gate.replayed:
        decision.replayed = reasons.Replayed(gate.replayed, len(gate.cases))
        if gate.replayed < len(gate.cases) and (gate.moves.drops or gate.moves.gains):
            decision.notes.append(reasons.MovesApart())
    return decision


def is_confirmed(gate: GateState, drop: Move) -> bool:
    if drop.proven or (drop.metric == "score" and not _is_tested(gate, drop)):
        return True
    return _broken_behind(gate, drop) > 0


def new_crashes(gate: GateState) -> list[CaseScores]:
    """Return the cases with an error that is not excused, and none in the baseline."""
    return [case for case in gate.cases if case.errors and never_crashed(case)]


def fails_without(gate: GateState, excused: Collection[str]) -> bool:
    """Return True if the run would still look failed, had these cases done as in the baseline."""
    broken = [case for case in _broken(gate) if case.id not in excused]
    crashed = [case for case in new_crashes(gate) if case.id not in excused]
    if _exceeds_max_broken(gate, len(broken)) or _crashes_fail(gate, crashed):
        return True
    cases = [_as_before(case) if case.id in excused else case for case in gate.cases]
    overall = tally_slices(cases, gate.fields)[OVERALL]
    if gate.misses and missed_floors(overall, gate.settings, gate.rounds):
        return True
    if not gate.reference:
        return not has_floor(gate.settings) and statuses(overall)["fail"] > 0
    slices = {}
    for is_exact in {drop.is_exact for drop in gate.moves.drops}:
        part = [case for case in cases if case.is_replayed == is_exact]
        slices[is_exact] = tally_checks(part) | tally_slices(part, gate.fields)
    for drop in gate.moves.drops:
        means = paired_means(slices[drop.is_exact].get(drop.key, Counter()), drop.metric)
        remains = not means or exceeds(means[0] - means[1], gate.settings.regression_alert)
        if remains and is_confirmed(gate, drop):
            return True
    return False


def _as_before(case: CaseScores) -> CaseScores:
    """Return the case with its baseline's marks, or with passes where it has none."""
    passes = ((1.0, True),) * case.rounds
    marks = case.before or passes
    check_marks = tuple(case.before_by(name) or passes for name in case.checks)
    rounds = max(len(each) for each in (marks, *check_marks))
    return replace(case, marks=marks, check_marks=check_marks, rounds=rounds)


def _add_gaps(decision: Decision, gaps: Gaps, tolerated: bool) -> None:
    if gaps.skipped:
        decision.doubts.append(reasons.Stopped(gaps.halt))
    if gaps.skipped_earlier:
        decision.doubts.append(reasons.StoppedEarlier(gaps.skipped_earlier))
    if not gaps.errors:
        return
    error: str | None = gaps.errors.most_common(1)[0][0]
    if gaps.skipped and error == gaps.halt:
        error = None
    ungraded = reasons.Ungraded(gaps.errors.total(), error, tolerated)
    if tolerated:
        decision.notes.append(ungraded)
    else:
        decision.doubts.append(ungraded)


def _tolerates_ungraded(gate: GateState, cases: int) -> bool:
    limit = gate.settings.max_ungraded
    return limit is None or cases <= limit


def _add_breaches(gate: GateState, decision: Decision) -> None:
    breaches = gate.breaches
    decision.violations = breaches.violations()
    for key, ids in _by_key(breaches.never_fail):
        decision.fail_firmly(reasons.Breach(key, ids, "never_fail"))
    for key, ids in _by_key(breaches.new):
        decision.fail_firmly(reasons.Breach(key, ids, "new"))
    for key, ids in _by_key(breaches.known()):
        decision.warnings.append(reasons.Breach(key, ids, "known"))
    for key, ids in _by_key(breaches.unknown):
        decision.doubts.append(reasons.BreachUnknown(key, ids))
    for case, key in sorted(breaches.misnamed.items())[:_MOST_REASONS]:
        decision.warnings.append(reasons.NeverFailMisnamed(case, key))


def _by_key(found: Iterable[tuple[int, str, str]]) -> list[tuple[str, list[str]]]:
    ids = defaultdict(list)
    for _, case, key in sorted(found):
        ids[key].append(case)
    return sorted(ids.items())


def _add_floors(gate: GateState, decision: Decision) -> None:
    ungraded = statuses(gate.slices[OVERALL])["ungraded"]
    for miss in gate.misses:
        lacks_grades = miss.for_want_of_grades and not _tolerates_ungraded(gate, ungraded)
        lacks_rounds = miss.within_noise and any(
            gate.can_retry(case) and len(case.marks) < case.rounds for case in gate.cases
        )
        if lacks_grades or lacks_rounds:
            decision.doubts.append(miss)
        else:
            decision.failures.append(miss)
    if has_floor(gate.settings):
        decision.successes.append(reasons.FloorsMet())


def _without_baseline(gate: GateState, decision: Decision) -> None:
    if gate.settings.max_increase:
        decision.warnings.append(reasons.SettingUnused("max_increase", None))
    if gate.settings.new_tools == "fail":
        decision.warnings.append(reasons.SettingUnused("new_tools", None))
    if has_floor(gate.settings):
        return
    counts = statuses(gate.slices[OVERALL])
    if counts["fail"]:
        decision.failures.append(reasons.CasesFailed(counts["fail"], counts.total()))
    decision.successes.append(reasons.EveryCasePassed(counts["ungraded"] > 0))


def _against_baseline(gate: GateState, reference: Reference, decision: Decision) -> None:
    findings = BaselineFindings(reference.version)
    findings.removed, findings.renamed = reference.removed, reference.renamed
    findings.loosened = reference.loosened
    findings.improvements = [gain.change() for gain in gate.moves.gains]
    for drop in gate.moves.drops:
        findings.regressions.append(_regression(gate, drop))
        decision.grounds.append(_grounds(gate, drop))
    _list_cases(gate, findings)
    decision.findings = findings

    _add_regressions(gate, findings, decision)
    _add_new_tools(gate, reference, findings, decision)
    for metric in (COST, TOKENS, LATENCY):
        if increase := _add_increase(gate, reference, metric, decision):
            findings.increases.append(increase)
    by_kind = defaultdict(list)
    for change in reference.loosened:
        by_kind[change.kind, change.edited].append(change)
    for changes in by_kind.values():
        decision.doubts.append(reasons.StandardLoosened(changes, reference.setting_values))
    decision.successes.append(reasons.NoRegression(reference.version, bool(findings.regressions)))
    if not gate.by_case:
        _add_aggregates(gate, reference, decision)


def _list_cases(gate: GateState, findings: BaselineFindings) -> None:
    for case in gate.cases:
        standing = gate.standings.of(case)
        if standing == Standing.BROKEN:
            findings.broken.append(case.id)
        elif standing >= Standing.UNSETTLED and _is_new_failure(gate, case):
            findings.failing.append(case.id)
        elif standing == Standing.HELD and _is_fixed(case):
            findings.fixed.append(case.id)
        elif standing == Standing.FLAKY or _has_varied(gate, case):
            findings.flaky.append(case.id)
        if case.edit == "added":
            findings.added.append(case.id)
        elif case.edit == "changed":
            findings.changed.append(case.id)


def _has_varied(gate: GateState, case: CaseScores) -> bool:
    """Return True if the case both passed and failed in fresh trials."""
    return not case.is_replayed and all(count_of(case.marks[: gate.trials_of(case)]))


def _is_new_failure(gate: GateState, case: CaseScores) -> bool:
    """Return True if the case has not passed, and waits for retries of what never failed before."""
    if not only_failed(case.marks[: gate.trials_of(case)]):
        return False
    standings = gate.standings.of_series(case, gate.trials_of(case), gate.can_retry(case))
    return any(
        standing >= Standing.UNSETTLED and not series.before[1]
        for series, standing in standings.items()
    )


def _is_fixed(case: CaseScores) -> bool:
    """Return True if the case or one of its checks passes, and never did in the baseline."""
    if count_of(case.before)[0]:
        return False
    if _came_right(case.before, case.compared_marks()[: case.rounds]):
        return True
    return any(
        _came_right(case.before_by(name), case.marks_by(name)[: case.rounds])
        for name in case.checks
    )


@lru_cache(maxsize=1 << 12)
def _came_right(before: Marks, now: Marks) -> bool:
    return only_failed(before) and status_of(graded(now)) == "pass"


def _add_regressions(gate: GateState, findings: BaselineFindings, decision: Decision) -> None:
    confirmed = [each for each in findings.regressions if each.confirmed]
    of_checks = [each for each in confirmed if each.field == CHECK]
    of_slices = [each for each in confirmed if each.field != CHECK]
    if of_checks:
        # A check is named where that tells more than the slices do.
        held = _checks_that_held(gate)
        if held or not of_slices:
            decision.failures.append(reasons.ChecksDropped(list(of_checks), held))
    if _exceeds_max_broken(gate, len(findings.broken)):
        decision.failures.append(_breakage(gate, not_retried=len(findings.failing)))
    decision.failures += [reasons.SliceDropped(each) for each in of_slices[:_MOST_REASONS]]
    if len(of_slices) > _MOST_REASONS:
        decision.failures.append(reasons.MoreSlicesDropped(len(of_slices) - _MOST_REASONS))


def _checks_that_held(gate: GateState) -> list[str]:
    """Return the checks that fell by less than the alert, and failed in no broken case."""
    held = []
    for key, tally in sorted(gate.checks.items()):
        means = paired_means(tally, "score")
        if not means or exceeds(means[0] - means[1], gate.settings.regression_alert):
            continue
        if not _broken_in(gate, key, _broken(gate)):
            held.append(key[1])
    return held


def _breakage(gate: GateState, not_retried: int) -> Reason:
    found = reasons.Broke(0, 0, 0, not_retried)
    for case in _broken(gate):
        if _broke_what_passed(gate, case):
            found.cases += 1
        elif case.edit:
            found.new_or_edited += 1
        else:
            found.by_new_check += 1
    return found


def _broken(gate: GateState) -> list[CaseScores]:
    return [gate.cases[position] for position in sorted(gate.standings.broken)]


def _broke_what_passed(gate: GateState, case: CaseScores) -> bool:
    """Return True if the case broke a series that the baseline has, and not only a new one."""
    standings = gate.standings.of_series(case, gate.trials_of(case), gate.can_retry(case))
    return any(
        standing == Standing.BROKEN and series.before[0] for series, standing in standings.items()
    )


def _broken_behind(gate: GateState, drop: Move) -> int:
    """Count the broken cases among those that a drop was measured on."""
    alike = [case for case in _broken(gate) if case.is_replayed == drop.is_exact]
    return _broken_in(gate, drop.key, alike)


def _broken_in(gate: GateState, key: SliceKey, broken: Iterable[CaseScores]) -> int:
    """Count the slice's broken cases, of those that its comparison with the baseline covers."""
    found = 0
    for case in broken:
        if key not in gate.slices_of(case) or not _broke_what_passed(gate, case):
            continue
        if key[0] != CHECK:
            found += bool(case.before)
            continue
        # A broken case says nothing against a check that it still passes, or never did.
        now = graded(case.marks_by(key[1])[: gate.trials_of(case)])
        before = case.before_by(key[1])
        if case.is_replayed:
            found += fails_anew(before, now)
        else:
            found += status_of(now) == "fail" and count_of(before)[0] > 0
    return found


def _exceeds_max_broken(gate: GateState, cases: int) -> bool:
    limit = gate.settings.max_broken
    return limit is not None and cases > limit


def _is_tested(gate: GateState, drop: Move) -> bool:
    """Return True if more trials can test this drop. If not, the fixed threshold decides."""
    return drop.evidence is not None and drop.key in gate.retryable_slices


def _regression(gate: GateState, drop: Move) -> Regression:
    change = drop.change()
    p_value = None
    if drop.evidence is not None and _is_tested(gate, drop):
        p_value = 1 / max(1.0, drop.evidence)
    return Regression(
        *drop.key,
        change.baseline,
        change.current,
        change.delta,
        change.metric,
        severity=severity_of(drop.delta, gate.settings.critical_drop),
        confirmed=is_confirmed(gate, drop),
        p_value=p_value,
        explanation="",
    )


def _grounds(gate: GateState, drop: Move) -> Grounds:
    grounds = Grounds(
        "undecided", _broken_behind(gate, drop), drop.evidence or 0, drop.bar, gate.rounds
    )
    if grounds.broken:
        grounds.kind = "broken"
    elif drop.is_exact:
        grounds.kind = "exact"
    elif drop.proven:
        grounds.kind = "proven"
    elif not _is_tested(gate, drop):
        grounds.kind = "threshold" if drop.metric == "score" else "score_held"
    elif not drop.worth_a_round():
        grounds.kind = "chance"
    elif sure_to_fail(gate):
        grounds.kind = "moot"
    return grounds


def _add_new_tools(
    gate: GateState, reference: Reference, findings: BaselineFindings, decision: Decision
) -> None:
    setting = gate.settings.new_tools
    if setting == "ignore":
        return
    if setting == "fail" and reference.tools is None:
        decision.doubts.append(reasons.SettingUnused("new_tools", reference.version))
    elif setting == "fail" and not gate.breaches.reports_tools:
        decision.doubts.append(reasons.SettingUnmeasured("new_tools"))
    findings.new_tools = gate.breaches.new_tools()
    if findings.new_tools and setting == "fail":
        decision.fail_firmly(reasons.NewTools(findings.new_tools))
    elif findings.new_tools:
        decision.warnings.append(reasons.NewTools(findings.new_tools))


def _add_increase(
    gate: GateState, reference: Reference, metric: str, decision: Decision
) -> Increase | None:
    limits: dict[str, float] = dict(gate.settings.max_increase.items())
    is_limited = metric in limits
    setting = f"max_increase.{metric}"
    before, now = reference.spending, gate.spending
    if before is None or metric not in before.metrics:
        if is_limited:
            decision.doubts.append(reasons.SettingUnused(setting, reference.version))
        return None
    if not is_limited and not now.exceeds_least(metric):
        return None
    if metric == LATENCY and not reference.same_machine:
        remarks = decision.warnings if is_limited else decision.notes
        remarks.append(reasons.OtherMachine())
        return None

    if metric == LATENCY and is_limited and gate.replayed:
        decision.warnings.append(reasons.TimeNotReplayed())

    pairs, cases = now.since(before, metric), before.cases_with(metric)
    if is_limited and 2 * len(pairs) < cases:
        decision.doubts.append(reasons.SettingUnmeasured(setting, len(pairs), cases))
    elif is_limited and len(pairs) < cases:
        decision.warnings.append(reasons.SettingUnmeasured(setting, len(pairs), cases, True))
    increase = increase_of(metric, pairs, limits, before.unchanged[metric]) if pairs else None
    if increase and increase.confirmed and increase.ratio > 1 + limits.get(metric, inf):
        decision.fail_firmly(reasons.Rise(increase, limits[metric]))
    elif increase:
        decision.warnings.append(reasons.Rise(increase))
    return increase


def _add_aggregates(gate: GateState, reference: Reference, decision: Decision) -> None:
    """Say what a baseline that lists no cases could be compared on."""
    agents = reference.aggregate or {}
    decision.notes.append(reasons.AggregatesOnly(reference.version))
    missing = [
        name for name in agents if name != "overall" and ("agent", name) not in gate.aggregates
    ]
    if missing:
        decision.notes.append(reasons.AggregatesUnused("agent", missing))
    skills = {key: score for key, score in gate.aggregates.items() if key[0] == "skill"}
    unused = sorted({skill for _, skill in reference.by_skill if ("skill", skill) not in skills})
    if unused:
        decision.notes.append(reasons.AggregatesUnused("skill", unused))
    drops = compare_aggregates(gate.slices, skills, gate.settings.regression_alert).drops
    if drops and "skill" not in gate.settings.by:
        decision.warnings.append(reasons.SkillsDropped([drop.change() for drop in drops]))
    compared = len(agents) - len(missing)
    if not compared or 2 * compared < len(agents):
        decision.doubts.append(reasons.TooFewCompared(compared, len(agents), "agent"))
    elif not any(exceeds(score, gate.settings.regression_alert) for score in agents.values()):
        decision.doubts.append(reasons.NothingGuarded(reference.version))


def _account_for_the_rest(gate: GateState, reference: Reference, decision: Decision) -> None:
    """Keep the run from passing while any case is not accounted for, and add the remarks."""
    assert decision.findings
    _add_errors(gate, decision.findings, decision)
    _add_revised_checks(gate, reference, decision)
    if gate.settings.confirm and not decision.failures:
        waiting = [case.id for case in gate.cases if _is_unsettled(gate, case)]
        if waiting and not any(isinstance(each, reasons.CheckRevised) for each in decision.doubts):
            decision.doubts.append(reasons.Unsettled(waiting))

    compared = sum(1 for case in gate.cases if case.before or any(case.checks_before))
    left_out_passed = any(passes for passes, _ in reference.left_out)
    if 2 * compared < reference.size or not (compared or reference.left_out):
        if not reference.loosened:
            decision.doubts.append(reasons.TooFewCompared(compared, reference.size, "case"))
    elif not left_out_passed and not any(has_passed(case) for case in gate.cases):
        decision.doubts.append(reasons.NothingGuarded(reference.version))

    _add_edits(gate, reference, decision)
    recorded = sum(1 for case in gate.cases if case.recorded) - gate.replayed
    if not gate.settings.confirm:
        decision.notes.append(reasons.NoRetries("confirm"))
    elif recorded:
        how_many = recorded if gate.retryable_slices else None
        decision.notes.append(reasons.NoRetries("recorded", how_many))
    if decision.verdict == "pass":
        if decision.findings.fixed:
            decision.notes.append(reasons.Better(decision.findings.fixed))
        if gate.replayed < len(gate.cases):
            _add_sensitivity(gate, decision)


def _is_unsettled(gate: GateState, case: CaseScores) -> bool:
    return gate.standings.of(case) in (Standing.OPEN, Standing.UNSETTLED)


def _add_errors(gate: GateState, findings: BaselineFindings, decision: Decision) -> None:
    if gate.excused:
        in_agents_service = not gate.answered_500.isdisjoint(gate.excused)
        ids = [gate.excused[position].id for position in sorted(gate.excused)]
        if in_agents_service:
            decision.doubts.append(reasons.Outage(ids, in_agents_service))
        else:
            decision.warnings.append(reasons.Outage(ids, in_agents_service))
    crashed = new_crashes(gate)
    ids = [case.id for case in crashed]
    if decision.failures and set(ids) <= {*findings.broken, *findings.failing}:
        return  # They are named already.
    if _crashes_fail(gate, crashed):
        decision.failures.append(reasons.Crashed(ids))
    elif crashed:
        decision.warnings.append(reasons.Crashed(ids))


def _crashes_fail(gate: GateState, crashed: Sequence[CaseScores]) -> bool:
    if not gate.settings.confirm or not _exceeds_max_broken(gate, len(crashed)):
        return False
    return too_many_crashes(gate.cases, crashed)


def _add_revised_checks(gate: GateState, reference: Reference, decision: Decision) -> None:
    """Turn the failures that rest on checks revised since the baseline into doubts."""
    if not reference.revised or not decision.failures:
        return
    by_check = defaultdict(list)
    excused = set()
    for case in gate.cases:
        if case.id in reference.measured_since:
            continue
        fallen = fallen_checks(case, gate.trials_of(case))
        if fallen and not case.errors and all(name in reference.revised for name in fallen):
            excused.add(case.id)
            for name in fallen:
                by_check[name].append(case.id)
    decision.doubts += [reasons.CheckRevised(name, ids) for name, ids in sorted(by_check.items())]
    if excused and not fails_without(gate, excused):
        decision.failures = list(decision.firm)
        if "tools" in by_check:  # A breach that is new may be one that was only missed before.
            decision.failures = [each for each in decision.firm if not _is_new_breach(each)]


def _is_new_breach(reason: Reason) -> bool:
    return isinstance(reason, reasons.Breach) and reason.kind == "new"


def fallen_checks(case: CaseScores, trials: int) -> list[str]:
    """Return the checks that the baseline has too, and that do worse in the first `trials`."""
    fallen = []
    for name in case.checks:
        before = case.before_by(name) or case.before
        now = graded(case.marks_by(name)[:trials])
        if name in case.new_checks or not before or not now:
            continue
        lost_score = mean(before, "score") - mean(now, "score")
        lost_passes = mean(before, "pass_rate") - mean(now, "pass_rate")
        if exceeds(max(lost_score, lost_passes), 0):
            fallen.append(name)
    for name, _, before_part, now_part in part_series(case, trials):
        if name not in fallen and lost_most(count_of(before_part), count_of(now_part)):
            fallen.append(name)
    return fallen


def _add_edits(gate: GateState, reference: Reference, decision: Decision) -> None:
    if reference.renamed:
        decision.notes.append(reasons.Renamed(reference.renamed))
    with_new = [case for case in gate.cases if case.new_checks]
    if not with_new:
        return
    names = sorted({name for case in with_new for name in case.new_checks})
    has_others = any(len(case.new_checks) < len(case.checks) for case in with_new)
    decision.notes.append(reasons.NewChecks(names, has_others))
    # No baseline tells whether a new check that fails at times is worse, so it fails no build.
    flaky_checks, flaky_cases = set(), []
    for case in with_new:
        trials = gate.trials_of(case)
        failed_before = {name for name, (_, failures) in case.edited_checks if failures}
        names = [name for name in case.new_checks if name not in failed_before]
        flaky = [name for name in names if all(count_of(case.marks_by(name)[:trials]))]
        if flaky and gate.standings.of(case) == Standing.FLAKY:
            flaky_checks.update(flaky)
            flaky_cases.append(case.id)
    if flaky_cases:
        decision.warnings.append(reasons.NewChecksFlaky(sorted(flaky_checks), flaky_cases))


def _add_sensitivity(gate: GateState, decision: Decision) -> None:
    slices = gate.fresh_slices()
    decline, decision.advice = least_decline(
        slices, gate.settings, gate.retryable_slices, gate.trials
    )
    any_break_fails = gate.settings.confirm and gate.settings.max_broken == 0
    unguarded = []
    for case in gate.cases:
        if case.is_replayed:
            continue
        before = count_of(case.before)
        at_hand = case.recorded.trials if case.recorded else None
        if before[0] and not (any_break_fails and gate.guards.catches_loss(before, at_hand)):
            unguarded.append(case.id)
    decision.sensitivity = Sensitivity(decline, unguarded)
