"""What each address of the viewer shows: a page, and the data for the viewer's own script."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from goldgate.baselines.files import BaselineFolder
from goldgate.errors import InputError
from goldgate.reports.case_blocks import standing
from goldgate.reports.html_cases import CaseEntries, shown
from goldgate.reports.page import Page
from goldgate.reports.run_page import USUAL_FIELDS, describe_run
from goldgate.reports.wording import score
from goldgate.workflows.compare.history import describe_history
from goldgate.workflows.compare.page import describe_comparison
from goldgate.workflows.compare.sides import read_side
from goldgate.workflows.golden.coverage import describe_coverage, measure_coverage
from goldgate.workflows.viewer.project import Project, case_of
from goldgate.workflows.viewer.review import queue
from goldgate.workflows.viewer.runs import describe_runs, describe_unfinished, is_finished
from goldgate.workflows.viewer.trials import marks

Query = Mapping[str, str]
_RUNS_IN_HISTORY = 50


class View(NamedTuple):
    page: Page
    data: Mapping[str, Any] = {}
    """With `follows`, the page asks for itself again, and again."""


def _runs(project: Project, query: Query) -> View:
    page, reports = describe_runs(project)
    reports.sort(key=lambda each: each.plan != project.place.name)  # The first two are compared.
    choices = [(each.run, f"{each.run}, {each.verdict}, {score(each.score)}") for each in reports]
    return View(page, {"follows": True, "runs": choices})


def _run(project: Project, query: Query) -> View:
    file = project.file_of(query.get("id", ""))
    if not is_finished(file):
        return View(describe_unfinished(file), {"follows": True})
    report = project.report_at(file)
    data: dict[str, Any] = {"run": report.run}
    try:
        if report.plan == project.place.name:
            data["labels"] = marks(project, report.run)
    except InputError as error:  # A run can be read while its suite is broken, or gone.
        data["problem"] = shown(f"Its cases cannot be reviewed until this is mended. {error}")
    return View(
        describe_run(report, project.history(report.plan, _RUNS_IN_HISTORY, report.run)), data
    )


def _compare(project: Project, query: Query) -> View:
    def baselines() -> BaselineFolder:
        suite = project.suite()
        return BaselineFolder(suite.folder / suite.baselines)

    runs = [project.file_of(query.get(side, "")).stem for side in "ab"]
    a, b = (read_side(run, project.place, baselines) for run in runs)
    return View(describe_comparison(a, b, with_cases=True))


def _review(project: Project, query: Query) -> View:
    return View(Page(title="Review", data=None), {"queue": queue(project)})


def _history(project: Project, query: Query) -> View:
    return View(
        describe_history(project.history(project.place.name, _RUNS_IN_HISTORY), USUAL_FIELDS)
    )


def _coverage(project: Project, query: Query) -> View:
    return View(describe_coverage(measure_coverage(project.suite())))


def _whole_case(project: Project, query: Query) -> Any:
    """Return the entry of a case that its run's page had no room for."""
    report = project.report(query.get("run", ""))
    case = case_of(report, query.get("case", ""))
    return CaseEntries(Page(title="", data=report)).entry(standing(case), [case])


VIEWS: dict[str, Callable[[Project, Query], View]] = {
    "/": _runs,
    "/run": _run,
    "/compare": _compare,
    "/review": _review,
    "/history": _history,
    "/coverage": _coverage,
}
DATA: dict[str, Callable[[Project, Query], Any]] = {
    "/api/case": _whole_case,
    "/api/queue": lambda project, query: queue(project, query.get("known")),
    "/api/marks": lambda project, query: marks(project, query.get("run", "")),
}
"""A page that is open asks for these, as JSON."""
MENU = {"/": "Runs", "/review": "Review", "/history": "History", "/coverage": "Coverage"}
