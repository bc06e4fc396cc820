"""The end of a run: the policy's decision and the totals become a stored report."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from goldgate.baselines.outputs import earlier_outputs
from goldgate.baselines.provenance import changed_prompts, differences, prompts_used
from goldgate.engine.executor import Loaded
from goldgate.engine.plan import Plan
from goldgate.engine.summary import check_reports, outcome_rows, repeats, slice_reports
from goldgate.engine.totals import Totals
from goldgate.engine.wording import clause, fill_in_words, sentence
from goldgate.gate.findings import Provenance
from goldgate.gate.policy import Gate, Policy
from goldgate.gate.scores import OVERALL, statuses
from goldgate.gate.slices import has_floor
from goldgate.gate.verdict import Decision, Gaps
from goldgate.plurals import count
from goldgate.store.database import RunStore
from goldgate.store.queries import StoredCases, head_of, keep_dated_report
from goldgate.store.results import Control, Counts, Report
from goldgate.suite.check_keys import CHECK_REVISION
from goldgate.system.redaction import redact

_MOST_EARLIER_OUTPUTS = 2000


class Finished(NamedTuple):
    """A run whose policy has no more needs."""

    policy: Policy
    decision: Decision
    gaps: Gaps
    totals: Totals
    loaded: Loaded
    timestamp: str
    seconds: float
    code: dict[str, str]
    control: Control | None = None


def store_report(plan: Plan, run: Finished, store: RunStore) -> Report:
    origin, policy, decision, totals = plan.origin, run.policy, run.decision, run.totals
    provenance = Provenance(
        origin.dataset_version,
        run.loaded.graders,
        sorted(map(redact, totals.models)),
        totals.audit_version or (origin.declared.audit or {}).get("version"),
        prompts_used(origin.declared, totals.prompt_versions),
        CHECK_REVISION,
        origin.machine,
        run.code if origin.code is None else origin.code,
    )
    fill_in_words(decision)
    notes = [*origin.notes(), *map(sentence, decision.notes), *_notes(plan, run)]
    outputs = {}
    if plan.baseline and (findings := decision.findings):
        findings.prompts_changed = changed_prompts(plan.baseline, provenance)
        notes += differences(plan.baseline, provenance)
        moved = chain(findings.broken, findings.failing, findings.flaky, findings.fixed)
        ids = {findings.renamed.get(new, new): new for new in islice(moved, _MOST_EARLIER_OUTPUTS)}
        if ids:
            found = earlier_outputs(plan.baseline, plan.place, ids)
            outputs = {ids[old]: output for old, output in found.items()}
    counts = statuses(policy.slices[OVERALL])
    slices = slice_reports(policy)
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
        notes=[*map(redact, notes)],
        score=slices[0].score,
        pass_rate=slices[0].pass_rate,
        pass_rate_interval=slices[0].pass_rate_interval,
        counts=Counts(
            counts.total(),
            counts["pass"],
            counts["fail"],
            counts["ungraded"],
            0 if plan.purpose == "regrade" else totals.calls,
            totals.ungraded.total(),
            totals.truncated,
            run.gaps.skipped + run.gaps.skipped_earlier,
        ),
        slices=slices,
        baseline=decision.findings,
        repeats=repeats(policy.slices[OVERALL]),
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
        checks=check_reports(policy),
        violations=decision.violations,
        sensitivity=decision.sensitivity,
        control=run.control,
        simulator_usage=totals.simulator_usage,
        cases=StoredCases(store.path, counts.total()),
    )
    store.add_outcomes(outcome_rows(policy.cases, decision.findings, outputs))
    if plan.diagnose and report.verdict != "pass" and report.gated and counts["fail"]:
        renamed = decision.findings.renamed if decision.findings else {}
        report.groups, report.markers = plan.diagnose(store, policy.cases, plan.baseline, renamed)
    store.put("report", head_of(report))
    if plan.reports:
        keep_dated_report(report, plan.reports)
    return report


def _notes(plan: Plan, run: Finished) -> Iterator[str]:
    has_floors = isinstance(run.policy, Gate) and has_floor(run.policy.settings)
    if run.decision.failures and not plan.baseline and not has_floors:
        yield (
            "With --only, every case must pass, unless --baseline names one to hold them against."
            if plan.origin.only
            else "With no baseline and no floor, every case must pass. "
            "`goldgate baseline update` records today's results, failures included."
        )
    if truncated := run.totals.truncated:
        yield f"The token limit cut off the reply in {count(truncated, 'trial')}."
    if partly := run.totals.partly_graded:
        yield (
            f"In {count(partly.total(), 'trial')} that failed one check, another was given the "
            f"benefit of the doubt: {partly.most_common(1)[0][0]:.300}"
        )
