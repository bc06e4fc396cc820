"""This is `goldgate blame`, and what it shares with `golden coverage --mutate`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from goldgate.cli import options as flags
from goldgate.cli.output import Output, show_progress, suite_argument, with_output
from goldgate.cli.run import forecast_page
from goldgate.engine.experiment import Experiment
from goldgate.engine.suites import RunOptions
from goldgate.reports.page import Page
from goldgate.suite.suite import Suite
from goldgate.workflows.causes.culprits import blame as plan_blame
from goldgate.workflows.causes.page import describe_blame
from goldgate.workflows.causes.workflow import Result, Workflow


@click.command()
@suite_argument
@click.option(
    "--good", metavar="REF", help="A commit where the cases passed. Default: the baseline's."
)
@click.option(
    "--case",
    "cases",
    multiple=True,
    metavar="ID",
    help="Explain this case. Repeatable. Default: those that got worse in the run.",
)
@click.option("--run", metavar="ID", help="A run's id or JSON report. Default: the latest run.")
@flags.concurrency
@flags.settings
@flags.resume
@flags.dry_run
@flags.max_calls
@flags.max_cost
@with_output
def blame(
    suite_path: Path,
    good: str | None,
    cases: Sequence[str],
    run: str | None,
    concurrency: int | None,
    settings: Sequence[str],
    output: Output,
    **limits: Any,
) -> int:
    """Find the commit and the lines that broke the cases, by running other versions.

    Exits 0 with a culprit, and 3 without one. Your files, index and HEAD are not touched.
    """
    suite = flags.suite_with(suite_path, settings)
    options = RunOptions(concurrency=concurrency, in_worker=True, outputs=output.reports(run))
    workflow = plan_blame(suite, options, good, cases, run)
    return output.show(search_page(suite, workflow, describe_blame, **limits))


def search_page(
    suite: Suite,
    workflow: Workflow[Result],
    describe: Callable[[Result], Page],
    dry_run: bool,
    **limits: Any,
) -> Page:
    if dry_run:  # The suite's own runs tell the price of a call.
        return forecast_page(replace(workflow.plan, place=suite.runs))
    with Experiment(**limits) as experiment, show_progress() as progress:
        return describe(workflow.run(experiment, progress))
