"""One run of a suite for a whole pytest session, however many xdist workers it has."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from goldgate.api import run_suite
from goldgate.baselines.cases import BaselineCase
from goldgate.baselines.files import BaselineFolder
from goldgate.gate.scores import failed_parts, is_solid, marks_of_part, new_breaches, sure_breaches
from goldgate.records import Trial
from goldgate.reports.failures import case_outcome, gate_outcome
from goldgate.reports.page import Outcome
from goldgate.reports.run_page import describe_run
from goldgate.reports.text import plain_text
from goldgate.store.queries import open_report
from goldgate.store.results import CaseReport, Report
from goldgate.suite.suite import Suite
from goldgate.system.layout import state_folder
from goldgate.system.processes import locked


class SuiteOutcomes(NamedTuple):
    gate: Outcome
    cases: dict[str, Outcome]


def run_once(suite: Suite, config: pytest.Config, ids: list[str], has_gate: bool) -> SuiteOutcomes:
    """Run these cases, or with no `ids` the whole suite under its gate.

    `has_gate` says whether the test named `gate` is selected, and so can report the verdict.
    """
    report = _shared_report(suite, config, ids)
    unreliable = {}
    if ids:
        excusable = set(ids) - {violation.case for violation in report.violations}
        unreliable = _unreliable(suite, config.getoption("goldgate_baseline"), excusable)

    def outcome(case: CaseReport) -> Outcome:
        # Some of the cases are run without the gate, but a known failure is no news then either.
        old = unreliable.get(case.id)
        is_same = old is not None and old.hashes == case.true_hashes()
        if old and is_same and not any(_fails_anew(trial, old) for trial in case.trials):
            case.finding = "known"
        return case_outcome(report, case)

    gate = gate_outcome(report)
    if gate.state != "passed":
        story = plain_text(describe_run(report).blocks, spaced=True)
        gate = replace(gate, details=f"{gate.message}\n\n{story}")
    cases = {case.id: outcome(case) for case in report.cases}
    # With no baseline in the run, a selection's known failures fail it, and they are excused.
    is_excused = bool(ids) and report.verdict == "fail" and report.baseline is None
    is_green = all(each.state in ("passed", "skipped") for each in cases.values())
    if gate.state != "passed" and is_green and not has_gate and not is_excused:
        cases = dict.fromkeys(cases, gate)  # No other test would show the verdict.
    return SuiteOutcomes(gate, cases)


def _shared_report(suite: Suite, config: pytest.Config, ids: list[str]) -> Report:
    def run() -> Report:
        trials, baseline = map(config.getoption, ("goldgate_trials", "goldgate_baseline"))
        live = config.getoption("goldgate_live")
        return run_suite(suite, only={"id": ids}, trials=trials, baseline=baseline, live=live)

    session = getattr(config, "workerinput", {}).get("testrunuid")
    if session is None:
        return run()
    folder = state_folder(suite.folder) / "pytest"
    folder.mkdir(exist_ok=True)
    note = folder / f"{suite.path.stem}-{session}"
    with locked(folder / f"{suite.path.stem}.lock"):
        if note.exists():
            return open_report(suite.runs, note.read_text())
        report = run()
        note.write_text(report.run)
        return report


def _unreliable(suite: Suite, reference: str | None, ids: set[str]) -> dict[str, BaselineCase]:
    """Return those of these cases that failed a trial in the baseline, by their ids."""
    folder = BaselineFolder(suite.folder / suite.baselines)
    baseline = folder.current() if reference is None else folder.find(reference)
    if baseline is None:
        return {}
    return {
        case.id: case for case in baseline.cases() if case.id in ids and not is_solid(case.marks())
    }


def _fails_anew(trial: Trial, old: BaselineCase) -> bool:
    """Return True if the trial fails in a way that no trial of the case's baseline did."""
    if trial.error is not None and old.errors == 0:
        return True
    if old.breached is not None and new_breaches(sure_breaches(trial), old.breached):
        return True
    for check in {result.name for result in trial.checks}:
        before = old.parts_by(check)
        if any(is_solid(marks_of_part(before, part)) for part in failed_parts(trial, check)):
            return True
    return False
