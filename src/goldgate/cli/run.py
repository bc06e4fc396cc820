"""`goldgate run` and `goldgate regrade`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from goldgate.cli import run_options as flags
from goldgate.cli.output import Output, suite_argument, with_output
from goldgate.cli.progress import show_progress
from goldgate.engine.options import RunOptions
from goldgate.engine.run import run_suite_async
from goldgate.plurals import count
from goldgate.reports.page import Page, Table
from goldgate.reports.run_page import describe_run
from goldgate.store.queries import list_reports
from goldgate.store.results import Report
from goldgate.suite.spec import Suite
from goldgate.system.threads import run_blocking

_RUNS_IN_TREND = 20


@click.command()
@suite_argument
@flags.trials
@flags.concurrency
@click.option(
    "--only",
    multiple=True,
    metavar="FIELD=VALUE",
    help="Run only these cases, each of which must pass. Repeatable.",
)
@flags.settings
@flags.resume
@click.option("--dry-run", is_flag=True, help="Check everything and count the calls; make none.")
@flags.baseline
@flags.max_calls
@flags.max_cost
@flags.cluster
@with_output
def run(
    suite_path: Path, settings: Sequence[str], dry_run: bool, output: Output, **given: Any
) -> int:
    """Run the agent on the golden set, and give the verdict."""
    suite = flags.suite_with(suite_path, settings, calls_here=flags.is_local(given["cluster"]))
    if dry_run:
        return output.show(_forecast_page(suite, RunOptions(**given)))
    with show_progress() as progress:
        options = RunOptions(**given, progress=progress, outputs=output.files)
        report = run_blocking(run_suite_async(suite, options))
    return _show(report, suite, output)


@click.command()
@suite_argument
@click.option(
    "--run", "run_id", metavar="ID", help="A run's id or JSON report. Default: the latest."
)
@flags.concurrency
@flags.settings
@flags.baseline
@with_output
def regrade(
    suite_path: Path, run_id: str | None, settings: Sequence[str], output: Output, **given: Any
) -> int:
    """Grade a run's stored outputs again. Calls no agent."""
    from goldgate.cli.report import open_run
    from goldgate.engine.regrade import regrade

    suite = flags.suite_with(suite_path, settings)
    earlier = open_run(suite.path, run_id)
    with show_progress() as progress:
        options = RunOptions(**given, progress=progress, outputs=output.files)
        report = run_blocking(regrade(suite, earlier, options))
    return _show(report, suite, output)


def _show(report: Report, suite: Suite, output: Output) -> int:
    history = list_reports(suite.path, _RUNS_IN_TREND) if output.wants("html") else ()
    return output.show(describe_run(report, history))


def _forecast_page(suite: Suite, options: RunOptions) -> Page:
    from goldgate.engine.forecast import forecast

    plan = run_blocking(forecast(suite, options))
    rows = [
        [name, f"{calls:,}", f"{judged:,}", "unknown" if cost is None else f"${cost:,.4f}"]
        for name, calls, judged, cost in (
            ("usual", plan.usual_calls, plan.usual_judge_calls, plan.usual_cost_usd),
            ("worst", plan.worst_calls, plan.worst_judge_calls, plan.worst_cost_usd),
        )
    ]
    against = f"baseline {plan.baseline}" if plan.baseline else "no baseline"
    title = f"Dry run: {count(plan.cases, 'case')}, {against}. No agent was called."
    table = Table(["", "agent calls", "judge calls", "cost, at the last run's price a call"], rows)
    return Page(title=title, data=plan, blocks=[table])
