"""The pages of the stored runs: their list, and one that has not finished."""

from collections import Counter
from pathlib import Path

import msgspec

from goldgate.engine.roster import decode_case
from goldgate.errors import InputError
from goldgate.gate.scores import mean, status_of
from goldgate.plurals import count
from goldgate.records import Status
from goldgate.reports.html_cases import MOST_CASES
from goldgate.reports.page import Block, Heading, Link, Page, Stat, Stats, Text
from goldgate.reports.run_page import score_trend, shows_trend
from goldgate.reports.wording import Row, table
from goldgate.store.database import RunStore, StoredCase, decode_trial, is_running
from goldgate.store.results import CaseReport, Report
from goldgate.workflows.compare.history import is_listed, runs_table
from goldgate.workflows.viewer.project import Project

_RUNS_IN_TREND = 50


def is_finished(file: Path) -> bool:
    with RunStore.open(file) as store:
        return store.get("report", msgspec.Raw) is not None


def describe_runs(project: Project) -> tuple[Page, list[Report]]:
    """Return the page, and the finished runs that it lists, the latest first."""
    reports: list[Report] = []
    others: list[Row] = []
    for run, file in reversed(project.runs().items()):
        if not is_listed(file.parent.name):
            continue
        try:
            if is_finished(file):
                reports.append(project.report_at(file))
                continue
            state = Text("under way", "good") if is_running(file) else Text("stopped", "warn")
        except InputError as error:
            state = Text(error.cause, "bad")
        others.append({"run": Link(run, to={"run": run}), "plan": file.parent.name, "state": state})
    blocks: list[Block] = []
    if others:
        blocks += [Heading("Not finished"), table(others)]
    own = [each for each in reports if each.plan == project.place.name and shows_trend(each)]
    trend = own[:_RUNS_IN_TREND][::-1]
    if len(trend) > 1:
        blocks += [Heading(f"Score over {len(trend)} runs"), score_trend(trend, [])]
    if reports:
        blocks += [Heading("Finished"), runs_table(reports)]
    reasons = [] if blocks else ["No run is stored here yet. One appears as soon as it starts."]
    title = count(len(reports) + len(others), "run")
    subtitle = project.place.project.resolve().name
    return Page(title=title, subtitle=subtitle, reasons=reasons, data=None, blocks=blocks), reports


def describe_unfinished(file: Path) -> Page:
    """Return a page of the cases that have a trial so far. Only the gate can give a verdict."""
    statuses: Counter[Status | None] = Counter()
    cases: list[CaseReport] = []
    trials = 0
    with RunStore.open(file) as store:
        rows = store.cases() if store.get("start") else ()
        for stored in rows:
            if not stored[2]:
                statuses[None] += 1
                continue
            case = _so_far(stored)
            statuses[case.status] += 1
            trials += len(case.trials)
            if statuses[case.status] <= MOST_CASES:
                cases.append(case)
    started = statuses.total() - statuses[None]
    stats = [
        Stat("cases tried", f"{started:,} of {statuses.total():,}", count(trials, "trial")),
        Stat("passing", f"{statuses['pass']:,}"),
        Stat("not passing", f"{statuses['fail']:,}", "retries may still change it"),
        Stat("ungraded", f"{statuses['ungraded']:,}"),
    ]
    if is_running(file):
        title, reason = "Under way", "This page follows the run. The verdict comes at its end."
    else:
        title, reason = "Stopped", "The run did not finish. Add --resume to its command to go on."
    return Page(
        title=title,
        subtitle=f"run {file.stem}",
        reasons=[reason],
        data=None,
        blocks=[Stats(stats)],
        cases=cases,
    )


def _so_far(stored: StoredCase) -> CaseReport:
    example = decode_case(stored[0])
    trials = [decode_trial(trial) for trial in stored[2]]
    marks = tuple((trial.score, trial.passed) for trial in trials if trial.score is not None)
    return CaseReport(
        status=status_of(marks),
        score=mean(marks, "score") if marks else None,
        rounds=len(trials),
        trials=trials,
        **{name: getattr(example, name) for name in example.__dataclass_fields__},
    )
