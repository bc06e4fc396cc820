"""Make a run's report from the policy's decision and the totals of its trials, and store it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from math import comb
from typing import Any, NamedTuple

from goldgate.baselines.outputs import Earlier, earlier_outputs
from goldgate.baselines.provenance import changed_prompts, differences, prompts_used
from goldgate.engine.executor import Loaded
from goldgate.engine.plan import Plan
from goldgate.engine.wording import clause, fill_in_words, sentence
from goldgate.gate.findings import BaselineFindings, Provenance
from goldgate.gate.policy import Gate, Policy
from goldgate.gate.reasons import DoubtfulCases
from goldgate.gate.scores import (
    OVERALL,
    CaseScores,
    Mark,
    Marks,
    SliceKey,
    Tally,
    current_mean,
    graded,
    is_solid,
    mean,
    paired_means,
    status_of,
    statuses,
)
from goldgate.gate.slices import has_floor
from goldgate.gate.verdict import Decision, Gaps
from goldgate.plurals import count
from goldgate.records import GoldenExample, Trial, Usage, total_usage
from goldgate.stats.intervals import wilson_interval
from goldgate.store.database import RunStore
from goldgate.store.queries import keep_dated_report
from goldgate.store.results import (
    NEW_FAILURE,
    Before,
    CheckReport,
    ClassReport,
    Control,
    Counts,
    Finding,
    Repeats,
    Replay,
    Report,
    SliceReport,
    StoredCases,
    concern,
    head_of,
)
from goldgate.suite.check_keys import CHECK_REVISION
from goldgate.system.files.json import encode_redacted
from goldgate.system.redaction import redact

_MOST_EARLIER_OUTPUTS = 2000
_MOST_DISTINCT_ERRORS = 100
_MOST_REPEATS = 10


def calls_of(trial: Trial) -> int:
    """Return how often a trial called the agent live. The last call may have given no reply."""
    if trial.is_replayed:
        return 0
    if not trial.turns:
        return 1
    if not trial.replied and trial.latency_s is not None:
        return len(trial.turns) + 1
    return len(trial.turns)


class Totals:
    """These are the sums over all of a run's trials, gathered as the trials finish."""

    def __init__(self) -> None:
        self.calls = 0
        self.truncated = 0
        self.partly_graded: Counter[str] = Counter()
        """This counts, by error, the trials that failed a check while another could not grade."""
        self.ungraded: Counter[str] = Counter()
        """This counts the ungraded trials, by error."""
        self.ungraded_cases: set[str] = set()
        self.usage: Usage | None = None
        self.grading_usage: Usage | None = None
        self.simulator_usage: Usage | None = None
        self.replayed_model_calls = 0
        self.live_model_calls = 0
        self.unrecorded_hosts: set[str] = set()
        self.models: set[str] = set()
        self.audit_version: str | None = None
        self.prompt_versions: dict[str, str] = {}
        self._decisions: Counter[tuple[str, str | None]] = Counter()
        self._class_names: dict[str, str] = {}

    def add(self, case: GoldenExample, trial: Trial) -> None:
        self.calls += calls_of(trial)
        if trial.score is None:
            self.ungraded_cases.add(case.id)
            _count_error(self.ungraded, trial.error or "")
        elif trial.number == 1 and "decision" in case.expected:
            self._add_decision(case, trial)
        if trial.error and trial.checks and trial.replied:
            _count_error(self.partly_graded, trial.error)
        if trial.traffic:
            self.replayed_model_calls += trial.traffic.replayed_calls
            self.live_model_calls += trial.traffic.live_calls
            self.unrecorded_hosts.update(trial.traffic.hosts)
        if not trial.is_replayed:
            self._add_usage(trial)
        if trial.model:
            self.models.add(trial.model)
        if trial.truncated:
            self.truncated += 1
        if trial.prompt_audit and not trial.prompt_audit.get("declared"):
            self._add_audit(trial.prompt_audit)
        for result in trial.checks:
            if result.model:
                self.models.add(result.model)

    def classes(self) -> list[ClassReport]:
        """Return the precision, recall and F1 of each expected decision, on the first round."""
        expected: Counter[str] = Counter()
        given: Counter[str | None] = Counter()
        for (truth, answer), cases in self._decisions.items():
            expected[truth] += cases
            given[answer] += cases
        reports = []
        for key, cases in sorted(expected.items()):
            right = self._decisions[key, key]
            precision = right / given[key] if given[key] else 0.0
            f1 = 2 * right / (given[key] + cases)
            reports.append(ClassReport(self._class_names[key], cases, precision, right / cases, f1))
        return reports

    def _add_usage(self, trial: Trial) -> None:
        if trial.usage:
            self.usage = total_usage([self.usage, trial.usage])
        if trial.grading_usage:
            self.grading_usage = total_usage([self.grading_usage, trial.grading_usage])
        if trial.simulator_usage:
            self.simulator_usage = total_usage([self.simulator_usage, trial.simulator_usage])
        for result in trial.checks:
            if result.usage:
                self.grading_usage = total_usage([self.grading_usage, result.usage])

    def _add_decision(self, case: GoldenExample, trial: Trial) -> None:
        from goldgate.checks.exact import decision_of, normal_decision, read_decision

        result = next((each for each in trial.checks if each.name == "decision"), None)
        name = case.expected["decision"]
        if "decision" in case.must_fail or not isinstance(name, str):
            return
        truth = normal_decision(name)
        self._class_names.setdefault(truth, name)
        answer = None
        if result and result.passed:
            answer = truth
        elif result:
            answer = read_decision(decision_of(trial))[:200]
        self._decisions[truth, answer] += 1

    def _add_audit(self, audit: dict[str, Any]) -> None:
        # The highest wins where trials disagree, so that the order of finishing does not matter.
        if audit.get("version") is not None:
            self.audit_version = max(self.audit_version or "", str(audit["version"]))
        prompts = audit.get("prompts")
        if not isinstance(prompts, list):
            return
        for prompt in prompts:
            if isinstance(prompt, dict) and prompt.get("name") and "version" in prompt:
                name, version = str(prompt["name"]), str(prompt["version"])
                self.prompt_versions[name] = max(self.prompt_versions.get(name, ""), version)


def _count_error(errors: Counter[str], error: str) -> None:
    """Count an error by its message. Past a limit, further messages are counted together."""
    if error not in errors and len(errors) >= _MOST_DISTINCT_ERRORS:
        error = ""
    errors[error] += 1


class Finished(NamedTuple):
    """This is all that is known of a run once its policy needs no more trials."""

    policy: Policy
    decision: Decision
    gaps: Gaps
    totals: Totals
    loaded: Loaded
    timestamp: str
    seconds: float
    code: dict[str, str]
    control: Control | None = None
    replay: Replay | None = None


def store_report(plan: Plan, run: Finished, store: RunStore) -> Report:
    """Store the run's report and each case's outcome, and return the report."""
    origin, policy, decision, totals = plan.origin, run.policy, run.decision, run.totals
    findings = decision.findings
    provenance = _provenance(plan, run)
    fill_in_words(decision)
    notes = list(origin.notes())
    notes += [sentence(note) for note in decision.notes]
    notes += _notes(plan, run)
    if plan.baseline and findings:
        findings.prompts_changed = changed_prompts(plan.baseline, provenance)
        notes += differences(plan.baseline, provenance)
    counts = _counts(plan, run)
    slices = _slice_reports(policy)
    overall = slices[0]
    report = Report(
        run=store.id,
        suite=origin.suite,
        plan=plan.place.name,
        purpose=plan.purpose,
        gated=isinstance(policy, Gate),
        timestamp=run.timestamp,
        duration_s=round(run.seconds, 3),
        commit=origin.tree.commit,
        dirty=origin.tree.dirty,
        verdict=decision.verdict,
        reasons=[redact(clause(reason)) for reason in decision.reasons],
        notes=[redact(note) for note in notes],
        score=overall.score,
        pass_rate=overall.pass_rate,
        pass_rate_interval=overall.pass_rate_interval,
        counts=counts,
        slices=slices,
        baseline=decision.findings,
        cases_in_doubt=_has_doubtful_cases(decision),
        repeats=_repeats(policy.slices[OVERALL]),
        classes=totals.classes(),
        usage=totals.usage,
        grading_usage=totals.grading_usage,
        provenance=provenance,
        only=list(origin.only),
        overrides=list(origin.overrides),
        baseline_reference=origin.baseline_reference,
        baseline_commit=plan.baseline.commit if plan.baseline else None,
        subset=origin.subset,
        warnings=[redact(sentence(warning)) for warning in decision.warnings],
        checks=_check_reports(policy),
        violations=decision.violations,
        sensitivity=decision.sensitivity,
        control=run.control,
        simulator_usage=totals.simulator_usage,
        replay=_replay(run),
        cases=StoredCases(store.path, counts.cases),
    )
    store.add_outcomes(_outcome_rows(policy.cases, findings, _earlier_outputs(plan, findings)))
    has_failures = counts.failed or (findings and findings.broken)
    if report.verdict == "inconclusive":
        # Known failures can miss a floor, but they never leave a run in doubt.
        has_failures = any(level >= NEW_FAILURE for _, level in store.concerns())
    if plan.diagnose and report.gated and report.verdict != "pass" and has_failures:
        renamed = findings.renamed if findings else {}
        report.groups, report.markers = plan.diagnose(store, policy.cases, plan.baseline, renamed)
    store.put("report", head_of(report))
    if plan.reports:
        keep_dated_report(report, plan.reports)
    return report


def _provenance(plan: Plan, run: Finished) -> Provenance:
    origin, totals = plan.origin, run.totals
    declared_audit = origin.declared.audit or {}
    code = origin.code
    if code is None:
        code = run.code
    return Provenance(
        origin.dataset_version,
        run.loaded.graders,
        sorted(redact(model) for model in totals.models),
        totals.audit_version or declared_audit.get("version"),
        prompts_used(origin.declared, totals.prompt_versions),
        CHECK_REVISION,
        origin.machine,
        code,
    )


def _replay(run: Finished) -> Replay | None:
    if run.replay:
        run.replay.replayed_calls = run.totals.replayed_model_calls
        run.replay.live_calls = run.totals.live_model_calls
        run.replay.hosts = sorted(run.totals.unrecorded_hosts)
    return run.replay


def _counts(plan: Plan, run: Finished) -> Counts:
    cases = statuses(run.policy.slices[OVERALL])
    if isinstance(run.policy, Gate):
        # A replayed case is broken by one trial that fails anew, though most of them may pass.
        for position in run.policy.standings.broken:
            case = run.policy.cases[position]
            if status_of(graded(case.marks[: case.rounds])) == "pass":
                cases["pass"] -= 1
                cases["fail"] += 1
    agent_calls = run.totals.calls
    if plan.purpose == "regrade":
        agent_calls = 0
    return Counts(
        cases=cases.total(),
        passed=cases["pass"],
        failed=cases["fail"],
        ungraded=cases["ungraded"],
        agent_calls=agent_calls,
        ungraded_trials=run.totals.ungraded.total(),
        truncated_trials=run.totals.truncated,
        skipped_trials=run.gaps.skipped + run.gaps.skipped_earlier,
    )


def _has_doubtful_cases(decision: Decision) -> bool:
    return any(isinstance(each, DoubtfulCases) for each in decision.doubts)


def _notes(plan: Plan, run: Finished) -> Iterator[str]:
    has_floors = isinstance(run.policy, Gate) and has_floor(run.policy.settings)
    if run.decision.failures and not plan.baseline and not has_floors:
        if plan.origin.only:
            yield (
                "With --only, every case must pass, "
                "unless --baseline names one to hold them against."
            )
        elif not _has_doubtful_cases(run.decision):
            yield (
                "With no baseline and no floor, every case must pass. "
                "`goldgate baseline update` records today's results, failures included."
            )
    if run.totals.truncated:
        yield f"The token limit cut off the reply in {count(run.totals.truncated, 'trial')}."
    partly_graded = run.totals.partly_graded
    if partly_graded:
        commonest_error, _ = partly_graded.most_common(1)[0]
        yield (
            f"In {count(partly_graded.total(), 'trial')} that failed one check, another was given "
            f"the benefit of the doubt: {commonest_error:.300}"
        )


def _slice_reports(policy: Policy) -> list[SliceReport]:
    """Return the figures of `overall`, and then those of each slice, field by field."""
    order = [OVERALL[0], *policy.fields]
    reports = []
    for key in sorted(policy.slices, key=lambda key: (order.index(key[0]), key[1])):
        report = _slice_report(key, policy.slices[key], policy.compared[key])
        if key in policy.aggregates and report.score is not None:
            report.baseline_score = round(policy.aggregates[key], 9)
            report.delta = round(report.score - report.baseline_score, 6)
        reports.append(report)
    return reports


def _check_reports(policy: Policy) -> list[CheckReport]:
    """Return each check's score, beside the baseline's if that knows it for half of the cases."""
    reports = []
    for key, tally in sorted(policy.checks.items()):
        known = sum(cases for pair, cases in tally.items() if pair.before)
        compared = tally if 2 * known >= tally.total() else Counter()
        part = _slice_report(key, tally, compared)
        reports.append(
            CheckReport(part.value, part.cases, part.score, part.baseline_score, part.delta)
        )
    return reports


def _slice_report(key: SliceKey, tally: Tally, compared: Tally) -> SliceReport:
    counts = statuses(tally)
    decided = counts["pass"] + counts["fail"]
    score = current_mean(tally, "score")
    if score is not None:
        score = round(score, 12)
    pass_rate = None
    if decided:
        pass_rate = counts["pass"] / decided
    report = SliceReport(
        *key,
        cases=tally.total(),
        score=score,
        pass_rate=pass_rate,
        pass_rate_interval=wilson_interval(counts["pass"], decided),
    )
    means = paired_means(compared, "score")
    if means:
        before, now = means
        report.baseline_score = round(before, 9)
        report.delta = round(now - before, 6)
    return report


def _repeats(overall: Tally) -> list[Repeats]:
    """Estimate pass@k and pass^k without bias, for each k that every graded case has trials for."""
    cases_by_outcome: Counter[tuple[int, int]] = Counter()
    for pair, cases in overall.items():
        if pair.now:
            passes = sum(passed for _, passed in pair.now)
            cases_by_outcome[len(pair.now), passes] += cases
    most = min((trials for trials, _ in cases_by_outcome), default=0)
    if most < 2:
        return []

    repeats = []
    for k in sorted({*range(1, min(most, _MOST_REPEATS) + 1), most}):
        all_pass = all_fail = 0.0
        for (trials, passes), cases in cases_by_outcome.items():
            all_pass += cases * comb(passes, k) / comb(trials, k)
            all_fail += cases * comb(trials - passes, k) / comb(trials, k)
        total = cases_by_outcome.total()
        repeats.append(Repeats(k, 1 - all_fail / total, all_pass / total))
    return repeats


def _earlier_outputs(plan: Plan, findings: BaselineFindings | None) -> dict[str, Earlier]:
    """Return what the baseline's agent said in the cases that moved, by their present ids."""
    if plan.baseline is None or findings is None:
        return {}
    moved = chain(findings.broken, findings.failing, findings.flaky, findings.fixed)
    present_ids = {}
    for case_id in islice(moved, _MOST_EARLIER_OUTPUTS):
        present_ids[findings.renamed.get(case_id, case_id)] = case_id
    if not present_ids:
        return {}
    improved = {findings.renamed.get(case_id, case_id) for case_id in findings.fixed}
    outputs = earlier_outputs(plan.baseline, plan.place, present_ids, improved)
    return {present_ids[old_id]: output for old_id, output in outputs.items()}


def _outcome_rows(
    cases: Sequence[CaseScores], findings: BaselineFindings | None, outputs: Mapping[str, Earlier]
) -> Iterator[tuple[int, float, bytes]]:
    """Yield each case's row for the store, with the fields that make it a CaseReport."""
    by_id: dict[str, Finding] = {}
    # The failing cases may be most of a million, and a list takes a fifth of a dict's memory.
    failing: list[str] = []
    if findings:
        by_id.update(dict.fromkeys(findings.broken, "broken"))
        by_id.update(dict.fromkeys(findings.flaky, "flaky"))
        by_id.update(dict.fromkeys(findings.fixed, "fixed"))
        failing = sorted(findings.failing)
    for case in cases:
        finding = by_id.get(case.id)
        if not finding and failing and failing[bisect_right(failing, case.id) - 1] == case.id:
            finding = "failing"
        marks = case.marks[: case.rounds]
        if case.id in outputs:
            level, body = _outcome(marks, case.before, finding, case.edit, outputs[case.id])
        else:
            level, body = _cached_outcome(marks, case.before, finding, case.edit)
        yield case.position, level, body


def _outcome(
    marks: Marks,
    before: tuple[Mark, ...],
    finding: Finding | None,
    edit: str | None,
    earlier: Earlier | tuple[()] = (),
) -> tuple[float, bytes]:
    """Return how much a case should concern a reader, and the JSON of its outcome."""
    trials = graded(marks)
    status = status_of(trials)
    score = mean(trials, "score") if trials else None
    fields: dict[str, Any] = {"status": status, "score": score, "rounds": len(marks)}
    if not finding and status == "fail" and before and not is_solid(before):
        finding = "known"
    if finding:
        fields["finding"] = finding
    if edit:
        fields["edit"] = edit
    if before:
        passes = sum(passed for _, passed in before)
        fields["before"] = Before(round(mean(before, "score"), 6), passes, len(before), *earlier)
    return concern(status, finding, score, fields.get("before")), encode_redacted(fields)


_cached_outcome = lru_cache(maxsize=1 << 12)(_outcome)
