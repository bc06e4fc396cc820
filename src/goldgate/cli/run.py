"""These are the commands `goldgate run` and `goldgate regrade`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from goldgate.cli import options as flags
from goldgate.cli.output import (
    Output,
    show_progress,
    suite_argument,
    verbose_option,
    warn,
    warn_of,
    with_output,
)
from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.subsets import NothingFailed, Subset
from goldgate.engine.suites import RunOptions, is_local, plan_of, read_suite_here
from goldgate.errors import InputError
from goldgate.plurals import count
from goldgate.reports.formats import format_of
from goldgate.reports.page import Block, Bullets, Heading, Page
from goldgate.reports.run_page import Reader, describe_run
from goldgate.reports.wording import table
from goldgate.store.queries import list_reports
from goldgate.system.layout import in_ci
from goldgate.workflows.causes import diagnose

_RUNS_IN_TREND = 20


@click.command()
@click.argument("suite_paths", metavar="[SUITE]...", nargs=-1, type=click.Path(path_type=Path))
@flags.trials
@flags.concurrency
@click.option(
    "--only",
    multiple=True,
    metavar="FIELD=VALUE",
    help="Run only these cases. Without --baseline, each must pass. Repeatable.",
)
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Run N cases, spread over the slices."
)
@click.option("--seed", type=int, metavar="S", help="Which sample. Default: 0.")
@click.option(
    "--failed", is_flag=True, help="Run the cases that did not pass, until each is mended or not."
)
@click.option(
    "--run",
    "run_id",
    metavar="ID",
    help="For --failed, a run's id or JSON report. Default: the latest.",
)
@flags.settings
@flags.resume
@flags.dry_run
@flags.baseline
@click.option("--live", is_flag=True, help="Replay nothing, and so see the provider's drift.")
@click.option(
    "--control", is_flag=True, help="If the run fails, run its suspect cases on the old code too."
)
@click.option("--control-ref", metavar="REF", help="The old code. Default: the baseline's commit.")
@flags.max_calls
@flags.max_cost
@flags.cluster
@verbose_option
@with_output
def run(
    suite_paths: Sequence[Path],
    settings: Sequence[str],
    dry_run: bool,
    output: Output,
    resume: bool,
    max_calls: int | None,
    max_cost: float | None,
    sample: int | None,
    seed: int | None,
    failed: bool,
    run_id: str | None,
    verbose: bool,
    control: bool,
    control_ref: str | None,
    **given: Any,
) -> int:
    """Run the agent on the golden set, and give the verdict.

    Several suites run in turn, under one budget. The worst verdict decides the exit code.
    """
    subset = None
    if failed or sample is not None or seed is not None or run_id is not None:
        subset = Subset.chosen(sample, seed, failed, resume, run_id)
    if run_id is not None and len(suite_paths) > 1:
        raise InputError("--run names one suite's run", "give one suite")
    options = RunOptions(
        **given,
        subset=subset,
        in_worker=True,
        outputs=output.reports(run_id),
        diagnose=diagnose,
        dry_run=dry_run,
    )
    calls_here = is_local(options.cluster)
    plans = []
    for path in dict.fromkeys(suite_paths or [Path()]):
        suite = read_suite_here(path, settings, calls_here=calls_here)
        plan = plan_of(suite, options)
        if control or control_ref is not None:
            from goldgate.workflows.causes.control import with_control

            plan = with_control(plan, suite, options, control_ref)
        plans.append(plan)
    with Experiment(resume=resume, max_calls=max_calls, max_cost=max_cost) as experiment:

        def page_of(plan: Plan) -> Page:
            if dry_run:
                return forecast_page(plan)
            # The report of several suites is not one that `--run` can start from.
            return _run_page(plan, experiment, output, is_alone=len(plans) == 1)

        if len(plans) == 1:
            return output.show(page_of(plans[0]), verbose)
        return _run_several(plans, page_of, output, verbose)


def _run_several(
    plans: list[Plan], page_of: Callable[[Plan], Page], output: Output, verbose: bool
) -> int:
    """Run each suite's plan, show one page for them all, and return the exit code."""
    from goldgate.reports.several import describe_several

    results: dict[str, Page | InputError] = {}
    for plan in plans:
        try:
            results[plan.origin.suite] = page_of(plan)
        except NothingFailed as error:
            warn_of(f"{plan.origin.suite} is left out: {error.cause}.")
        except InputError as error:  # One wrong suite must not cost the others their reports.
            warn(f"error: {error}")
            results[plan.origin.suite] = error
    if not results:
        raise NothingFailed("no case failed in these suites' latest runs", "run without --failed")
    code = output.show(describe_several(results), verbose)
    if any(isinstance(result, InputError) for result in results.values()):
        return 2
    return code


@click.command()
@suite_argument
@click.option(
    "--run", "run_id", metavar="ID", help="A run's id or JSON report. Default: the latest."
)
@flags.concurrency
@flags.settings
@flags.baseline
@verbose_option
@with_output
def regrade(
    suite_path: Path,
    run_id: str | None,
    settings: Sequence[str],
    verbose: bool,
    output: Output,
    **given: Any,
) -> int:
    """Grade a run's stored outputs again. Calls no agent."""
    from goldgate.cli.report import open_run
    from goldgate.workflows.regrade import regrading

    suite = flags.suite_with(suite_path, settings)
    if suite.tests:
        cause = "a test calls the agent and grades it in one step, so there is nothing to regrade"
        raise suite.place(InputError(cause, "use `goldgate run`"), "tests")
    earlier = open_run(suite.runs, run_id)
    if given["baseline"] is None:
        given["baseline"] = earlier.baseline_reference
    subset = Subset.of(earlier) if earlier.subset else None
    options = RunOptions(
        **given,
        only=earlier.only,
        subset=subset,
        in_worker=True,
        outputs=output.files,
        diagnose=diagnose,
        live=True,
    )
    with Experiment() as experiment:
        plan = regrading(plan_of(suite, options), earlier, suite)
        page = _run_page(plan, experiment, output)
    return output.show(page, verbose)


def _run_page(plan: Plan, experiment: Experiment, output: Output, is_alone: bool = True) -> Page:
    """Run the plan, and return its report as a page."""
    with show_progress() as progress:
        report = experiment.run(plan, progress)
    history = []
    if output.wants("html"):
        history = list_reports([plan.place], _RUNS_IN_TREND, warn_of)
    reader = Reader()
    if in_ci():
        saved = [path.name for path in output.files if is_alone and format_of(path) == "json"]
        reader = Reader(next(iter(saved), None), has_store=False)
    return describe_run(report, history, reader)


def forecast_page(plan: Plan) -> Page:
    """Return a page of the calls that the plan would make, without making any."""
    from goldgate.workflows.forecast import forecast

    due = forecast(plan)
    rows = [
        {
            "": name,
            "agent calls": f"{calls:,}",
            "judge calls": f"{judged:,}",
            "cost, at the last run's price a call": "unknown" if cost is None else f"${cost:,.4f}",
        }
        for name, calls, judged, cost in (
            ("usual", due.usual_calls, due.usual_judge_calls, due.usual_cost_usd),
            ("worst", due.worst_calls, due.worst_judge_calls, due.worst_cost_usd),
        )
    ]
    against = f"baseline {due.baseline}" if due.baseline else "no baseline"
    title = f"Dry run: {count(due.cases, 'case')}, {against}. "
    if due.replayed is None:
        title += "No agent was called."
    else:
        title += f"{due.replayed:,} can be replayed. No model was called."
    blocks: list[Block] = [table(rows)]
    if due.notes:
        blocks += [Heading("Notes"), Bullets(due.notes)]
    return Page(title=title, data=due, blocks=blocks)
