"""`goldgate history`."""

from collections.abc import Sequence
from pathlib import Path

import click

from goldgate.baselines.files import BaselineFolder
from goldgate.cli.output import Output, suite_argument, warn_of, with_output
from goldgate.cli.report import runs_of, suite_if_any
from goldgate.engine.suites import read_suite_here
from goldgate.errors import InputError, suggest
from goldgate.reports.run_page import USUAL_FIELDS
from goldgate.store.queries import list_reports, open_report
from goldgate.store.results import Report
from goldgate.suite.settings import find_suite
from goldgate.suite.suite import is_python_suite
from goldgate.system.layout import RunFolder, run_folders
from goldgate.workflows.compare.history import check_history, describe_history, is_listed


@click.command()
@suite_argument
@click.option(
    "--last", type=click.IntRange(1), default=20, metavar="N", help="How many runs. Default: 20."
)
@click.option(
    "--by",
    multiple=True,
    metavar="FIELD",
    help="Show the trend of this field's slices. Repeatable. Default: agent, category, difficulty.",
)
@click.option(
    "--plan",
    metavar="NAME",
    help="Show the runs that are stored under this name, such as a skill's or a benchmark's.",
)
@click.option(
    "--all", "everything", is_flag=True, help="List the runs of every plan in the folder."
)
@click.option(
    "--check",
    is_flag=True,
    help="Exit 1 if the runs since the baseline together show a decline. Calls no agent.",
)
@click.option(
    "--report",
    "report_paths",
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True, path_type=Path),
    help="Take this JSON report, or a folder of them, in place of the store's runs. Repeatable.",
)
@with_output
def history(
    suite_path: Path,
    last: int,
    by: Sequence[str],
    plan: str | None,
    everything: bool,
    check: bool,
    report_paths: Sequence[Path],
    output: Output,
) -> int:
    """Show the stored runs, each slice's trend, and the flakiest cases.

    In a folder with no suite file, it lists the runs of every plan.
    """
    suite = suite_if_any(suite_path)
    own = runs_of(suite)
    given = _open_reports(own, report_paths)
    if check:
        read = read_suite_here(suite_path, calls_here=False)
        baseline = BaselineFolder(read.folder / read.baselines).current()
        damaged: list[InputError] = []
        reports = given
        if not report_paths:
            reports = list_reports([own], None, damaged.append)
        for error in damaged:
            warn_of(error)
        return output.show(check_history(reports, baseline, read.gate, len(damaged)))

    stored = {place.name: place for place in run_folders(own.project)}
    if plan is not None and plan not in stored:
        fix = "run something in this folder first"
        if stored:
            fix = suggest(plan, stored)
        raise InputError(f"no run is stored under the name `{plan}`", fix)
    if plan is not None:
        places = [stored[plan]]
    elif everything or not (is_python_suite(suite) or suite.is_file()):
        listed = [place for name, place in stored.items() if is_listed(name)]
        places = listed or [runs_of(find_suite(suite_path))]
    else:
        places = [own]
    reports = given[-last:]
    if not report_paths:
        reports = list_reports(places, last, warn_of)
    known = {part.field for report in reports for part in report.slices}
    for field in by:
        if reports and field not in known:
            raise InputError(f"these runs have no slices by `{field}`", suggest(field, known))
    return output.show(describe_history(reports, by or USUAL_FIELDS))


def _open_reports(place: RunFolder, paths: Sequence[Path]) -> list[Report]:
    """Return the reports in these files and folders, oldest first."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            # Downloaded artifacts each have a folder of their own.
            files += {*path.glob("*.json"), *path.rglob("report.json")}
        else:
            files.append(path)
    return sorted((open_report(place, str(file)) for file in files), key=lambda each: each.run)
