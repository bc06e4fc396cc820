"""`goldgate baseline update|list|show`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from goldgate.baselines.files import BaselineFolder
from goldgate.cli import run_options as flags
from goldgate.cli.output import Output, suite_argument, with_output
from goldgate.cli.progress import show_progress
from goldgate.cli.report import open_run
from goldgate.cli.streams import warn_of
from goldgate.engine.baseline_update import Update, record
from goldgate.engine.experiment import Experiment
from goldgate.engine.suites import RunOptions
from goldgate.reports.baseline_page import describe_baseline, describe_baselines


@click.group()
def baseline() -> None:
    """Record and inspect the results that runs are held against."""


@baseline.command()
@suite_argument
@click.option("--version", metavar="V", help="Like 2.0.0. Default: the next minor version.")
@click.option("--trials", type=click.IntRange(1), metavar="N", help="Trials of each case [5].")
@flags.resume
@click.option("--from-run", metavar="ID", help="Take a run or a JSON report; call no agent.")
@click.option("--changed", is_flag=True, help="Run only new and edited cases; keep the others.")
@click.option("--outputs", "keep_outputs", is_flag=True, help="Also keep one output of each case.")
@click.option("--allow-errors", is_flag=True, help="Record it even if errors failed every case.")
@flags.concurrency
@flags.settings
@flags.max_calls
@flags.max_cost
@flags.cluster
@with_output
def update(
    suite_path: Path,
    version: str | None,
    from_run: str | None,
    changed: bool,
    keep_outputs: bool,
    allow_errors: bool,
    settings: Sequence[str],
    output: Output,
    resume: bool,
    max_calls: int | None,
    max_cost: float | None,
    **given: Any,
) -> int:
    """Run each case 5 times, and record the results as the current baseline."""
    from goldgate.curation.metadata import record_baseline

    if from_run and (changed or resume or given["trials"]):
        raise click.UsageError("--from-run runs nothing; drop --changed, --resume and --trials.")
    calls_here = not from_run and flags.is_local(given["cluster"])
    suite = flags.suite_with(suite_path, settings, calls_here=calls_here)
    earlier = None if from_run is None else open_run(suite.runs, from_run)
    options = RunOptions(**given, in_worker=True, outputs=output.files)
    wanted = Update(version, earlier, changed, keep_outputs, allow_errors)
    experiment = Experiment(resume=resume, max_calls=max_calls, max_cost=max_cost)
    with experiment, show_progress() as progress:
        recorded = record(suite, options, wanted, experiment, warn_of, progress)
    record_baseline(suite, recorded)
    return output.show(describe_baseline(recorded, just_recorded=True))


@baseline.command("list")
@suite_argument
@flags.settings
@with_output
def list_versions(suite_path: Path, settings: Sequence[str], output: Output) -> int:
    """List the baselines, oldest first."""
    folder = _folder(suite_path, settings)
    return output.show(describe_baselines(folder.all(), folder.current()))


@baseline.command()
@suite_argument
@click.option(
    "--version",
    "--baseline",
    "version",
    default="current",
    metavar="VERSION|PATH|git:REF",
    help="Default: the current one.",
)
@flags.settings
@with_output
def show(suite_path: Path, version: str, settings: Sequence[str], output: Output) -> int:
    """Show a baseline's scores, and the cases that fail or are flaky in it."""
    return output.show(describe_baseline(_folder(suite_path, settings).find(version)))


def _folder(suite_path: Path, settings: Sequence[str]) -> BaselineFolder:
    suite = flags.suite_with(suite_path, settings, calls_here=False)
    return BaselineFolder(suite.folder / suite.baselines)
