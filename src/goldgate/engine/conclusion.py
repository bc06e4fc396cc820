"""The end of a run: the gate's ruling and the totals become a stored report."""

import time
from itertools import chain, islice

from goldgate.baselines.outputs import earlier_outputs
from goldgate.engine.provenance import changed_prompts, differences, provenance_of
from goldgate.engine.scheduler import Scheduler
from goldgate.engine.session import Session, Start
from goldgate.engine.summary import outcome_rows, repeats, slice_reports
from goldgate.gate.floors import has_floor
from goldgate.gate.policy import Policy
from goldgate.gate.scores import OVERALL, label, statuses
from goldgate.gate.verdict import Decision, Gaps
from goldgate.plurals import count
from goldgate.store.queries import StoredCases, head_of, keep_dated_report
from goldgate.store.results import Counts, Report
from goldgate.system.redaction import MASK, is_secret_name, redact

_MOST_EARLIER_OUTPUTS = 2000


def conclude(
    session: Session, gate: Policy, scheduler: Scheduler, start: Start, started: float
) -> Report:
    store, options, totals = session.store, session.options, scheduler.totals
    assert store
    gaps = Gaps(
        scheduler.skipped,
        scheduler.halt,
        session.skipped_earlier,
        totals.ungraded,
        len(totals.ungraded_cases),
    )
    ruling = gate.decide(gaps)
    counts = statuses(gate.slices[OVERALL])
    _add_notes(ruling, session, scheduler)
    provenance = provenance_of(
        totals, session.declared, session.graders.identities(), session.dataset_version
    )
    outputs = {}
    if session.baseline and (findings := ruling.findings):
        findings.prompts_changed = changed_prompts(session.baseline, provenance)
        ruling.notes += differences(session.baseline, provenance)
        moved = chain(findings.broken, findings.failing, findings.flaky, findings.fixed)
        ids = list(islice(moved, _MOST_EARLIER_OUTPUTS))
        outputs = earlier_outputs(session.baseline, session.suite.path, ids)
    slices = slice_reports(gate.slices, gate.fields)
    report = Report(
        run=store.id,
        suite=str(session.suite.path),
        purpose=options.purpose,
        timestamp=start.timestamp,
        duration_s=round(time.perf_counter() - started, 3),
        commit=session.tree.commit,
        dirty=session.tree.dirty,
        verdict=ruling.verdict,
        reasons=[*map(redact, ruling.reasons)],
        notes=[*map(redact, session.notes + ruling.notes)],
        score=slices[0].score,
        pass_rate=slices[0].pass_rate,
        pass_rate_interval=slices[0].pass_rate_interval,
        counts=Counts(
            counts.total(),
            counts["pass"],
            counts["fail"],
            counts["ungraded"],
            0 if options.purpose == "regrade" else totals.calls,
            totals.ungraded.total(),
            totals.truncated,
            scheduler.skipped + session.skipped_earlier,
        ),
        slices=slices,
        baseline=ruling.findings,
        repeats=repeats(gate.slices[OVERALL]),
        classes=totals.classes(),
        usage=totals.usage,
        grading_usage=totals.grading_usage,
        provenance=provenance,
        only=list(options.only),
        overrides=[
            f"{key}={MASK if is_secret_name(key) else redact(label(value) or 'null')}"
            for key, value in session.suite.overrides.items()
        ],
        baseline_reference=options.baseline,
        cases=StoredCases(store.path, counts.total()),
    )
    store.add_outcomes(outcome_rows(gate.cases, ruling.findings, outputs))
    store.put("report", head_of(report))
    if session.suite.reports and options.gated:
        keep_dated_report(report, session.suite.folder / session.suite.reports)
    return report


def _add_notes(ruling: Decision, session: Session, scheduler: Scheduler) -> None:
    options = session.options
    if ruling.failures and not session.baseline and not has_floor(session.settings):
        ruling.notes.append(
            "With --only, every case must pass."
            if options.only
            else "With no baseline and no floor, every case must pass. "
            "`goldgate baseline update` records today's results, failures included."
        )
    if truncated := scheduler.totals.truncated:
        ruling.notes.append(f"The token limit cut off the reply in {count(truncated, 'trial')}.")
    if options.max_cost is not None and scheduler.calls and not scheduler.totals.usage:
        ruling.notes.append("The agent reported no usage, so --max-cost did not cover it.")
    if options.resume and not session.resumed:
        ruling.notes.append("There was no run to resume, so this one started afresh.")
    elif options.resume and not scheduler.calls and not scheduler.skipped:
        ruling.notes.append("The resumed run had all of its trials, so no agent was called.")
