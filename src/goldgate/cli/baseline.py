"""`goldgate accept`, and `goldgate baseline update|extend|list|show`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from goldgate.baselines.files import BaselineFolder
from goldgate.cli import options as flags
from goldgate.cli.output import (
    EXIT_CODES,
    Output,
    show_progress,
    suite_argument,
    warn_of,
    with_output,
)
from goldgate.cli.report import open_run
from goldgate.engine.experiment import Experiment
from goldgate.engine.suites import RunOptions, is_local
from goldgate.reports.baseline_page import describe_baseline, describe_baselines
from goldgate.workflows import accepting
from goldgate.workflows.recording import BASELINE_TRIALS, Recorded, Recorder, Update

_version = click.option(
    "--version", metavar="V", help="Like 2.0.0. Default: the next minor version."
)


def _recording(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options of every command that writes to the baseline."""
    trials = f"Trials of each case [{BASELINE_TRIALS}]."
    options: list[Callable[..., Any]] = [
        suite_argument,
        click.option("--trials", type=click.IntRange(1), metavar="N", help=trials),
        flags.resume,
        flags.concurrency,
        flags.settings,
        flags.max_calls,
        flags.max_cost,
        flags.cluster,
        with_output,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def _recorder(
    output: Output,
    *,
    calls: bool,
    suite_path: Path,
    settings: Sequence[str],
    resume: bool,
    max_calls: int | None,
    max_cost: float | None,
    **given: Any,
) -> Iterator[Recorder]:
    calls_here = calls and is_local(given["cluster"])
    suite = flags.suite_with(suite_path, settings, calls_here=calls_here)
    options = RunOptions(**given, in_worker=True, outputs=output.files)
    experiment = Experiment(resume=resume, max_calls=max_calls, max_cost=max_cost)
    with experiment, show_progress() as progress:
        yield Recorder(suite, options, experiment, warn_of, progress)


@click.command()
@click.option(
    "--case",
    "cases",
    multiple=True,
    metavar="ID",
    help="Record this case as it does now, worse or better. Repeatable.",
)
@click.option("--fixed", is_flag=True, help="Lock in the cases that the latest run found better.")
@click.option("--reason", metavar="TEXT", help="Keep this with the acceptance, for the reviewer.")
@_recording
def accept(
    cases: Sequence[str], fixed: bool, reason: str | None, output: Output, **given: Any
) -> int:
    """Take changed cases, checks or gate settings into the baseline.

    It measures only the new and edited cases, and takes in no other case's regression. With --case
    or --fixed, it records just those cases.
    """
    with _recorder(output, calls=True, **given) as recorder:
        outcome = accepting.accept(recorder, accepting.Request(cases, fixed, reason))
    code = output.show(accepting.describe_outcome(outcome))
    if outcome.refused:
        return EXIT_CODES["inconclusive"]
    return code


@click.group()
def baseline() -> None:
    """Record and inspect the results that runs are held against."""


@baseline.command()
@click.option("--from-run", metavar="ID", help="Take a run or a JSON report; call no agent.")
@click.option("--outputs", "keep_outputs", is_flag=True, help="Also keep one output of each case.")
@click.option("--allow-errors", is_flag=True, help="Record it even if it guards nothing.")
@_version
@_recording
def update(
    version: str | None,
    from_run: str | None,
    keep_outputs: bool,
    allow_errors: bool,
    output: Output,
    **given: Any,
) -> int:
    """Run each case 8 times, and record the results as the current baseline."""
    if from_run and (given["resume"] or given["trials"]):
        raise click.UsageError("--from-run runs nothing; drop --resume and --trials.")
    with _recorder(output, calls=not from_run, **given) as recorder:
        earlier = None
        if from_run is not None:
            earlier = open_run(recorder.suite.runs, from_run)
        recorded = recorder.update(Update(version, earlier, keep_outputs, allow_errors))
    return _show_recorded(recorder, recorded, output)


@baseline.command()
@click.option(
    "--from-run",
    "runs",
    multiple=True,
    metavar="ID",
    help="Add the trials of this run or JSON report; call no agent. Repeatable.",
)
@_version
@_recording
def extend(version: str | None, runs: Sequence[str], output: Output, **given: Any) -> int:
    """Add 8 more trials of each case to the baseline, if the code and the cases are the same."""
    if runs and (given["resume"] or given["trials"]):
        raise click.UsageError("--from-run runs nothing; drop --resume and --trials.")
    with _recorder(output, calls=not runs, **given) as recorder:
        recorded = recorder.extend(version, [open_run(recorder.suite.runs, run) for run in runs])
    return _show_recorded(recorder, recorded, output)


def _show_recorded(recorder: Recorder, recorded: Recorded, output: Output) -> int:
    from goldgate.workflows.golden.metadata import record_baseline

    record_baseline(recorder.suite, recorded.baseline)
    return output.show(describe_baseline(recorded.baseline, recorded.accepted))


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
