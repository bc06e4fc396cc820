"""`goldgate baseline update|extend|merge|list|show`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from goldgate.baselines.files import Baseline, BaselineFolder
from goldgate.cli import options as flags
from goldgate.cli.output import Output, show_progress, suite_argument, warn_of, with_output
from goldgate.cli.report import open_run
from goldgate.engine.experiment import Experiment
from goldgate.engine.suites import RunOptions
from goldgate.reports.baseline_page import describe_baseline, describe_baselines
from goldgate.workflows.recording import Recorder, Update


@click.group()
def baseline() -> None:
    """Record and inspect the results that runs are held against."""


def _recording(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options of every command that writes a baseline."""
    options: list[Callable[..., Any]] = [
        suite_argument,
        click.option("--version", metavar="V", help="Like 2.0.0. Default: the next minor version."),
        click.option(
            "--trials", type=click.IntRange(1), metavar="N", help="Trials of each case [5]."
        ),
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


_outputs = click.option(
    "--outputs", "keep_outputs", is_flag=True, help="Also keep one output of each case."
)
_allow_errors = click.option(
    "--allow-errors", is_flag=True, help="Record it even if errors failed every case."
)


@baseline.command()
@click.option("--from-run", metavar="ID", help="Take a run or a JSON report; call no agent.")
@click.option("--changed", is_flag=True, help="Run only new and edited cases; keep the others.")
@_outputs
@_allow_errors
@_recording
def update(
    version: str | None,
    from_run: str | None,
    changed: bool,
    keep_outputs: bool,
    allow_errors: bool,
    **given: Any,
) -> int:
    """Run each case 5 times, and record the results as the current baseline."""
    if from_run and (changed or given["resume"] or given["trials"]):
        raise click.UsageError("--from-run runs nothing; drop --changed, --resume and --trials.")

    def record(recorder: Recorder) -> Baseline:
        earlier = None if from_run is None else open_run(recorder.suite.runs, from_run)
        return recorder.update(Update(version, earlier, changed, keep_outputs, allow_errors))

    return _show_recorded(record, calls=not from_run, **given)


@baseline.command()
@click.option(
    "--from-run",
    "runs",
    multiple=True,
    metavar="ID",
    help="Add the trials of this run or JSON report; call no agent. Repeatable.",
)
@_recording
def extend(version: str | None, runs: Sequence[str], **given: Any) -> int:
    """Add 5 more trials of each case to the baseline, if the code and the cases are the same."""
    if runs and (given["resume"] or given["trials"]):
        raise click.UsageError("--from-run runs nothing; drop --resume and --trials.")

    def record(recorder: Recorder) -> Baseline:
        return recorder.extend(version, [open_run(recorder.suite.runs, each) for each in runs])

    return _show_recorded(record, calls=not runs, **given)


@baseline.command()
@_outputs
@_allow_errors
@_recording
def merge(version: str | None, keep_outputs: bool, allow_errors: bool, **given: Any) -> int:
    """Settle git's conflict between two branches' baselines, and record one for both."""
    wanted = Update(version, outputs=keep_outputs, allow_errors=allow_errors)
    return _show_recorded(lambda recorder: recorder.merge(wanted), calls=True, **given)


def _show_recorded(
    record: Callable[[Recorder], Baseline],
    *,
    calls: bool,
    suite_path: Path,
    settings: Sequence[str],
    output: Output,
    resume: bool,
    max_calls: int | None,
    max_cost: float | None,
    **given: Any,
) -> int:
    from goldgate.workflows.golden.metadata import record_baseline

    calls_here = calls and flags.is_local(given["cluster"])
    suite = flags.suite_with(suite_path, settings, calls_here=calls_here)
    options = RunOptions(**given, in_worker=True, outputs=output.files)
    experiment = Experiment(resume=resume, max_calls=max_calls, max_cost=max_cost)
    with experiment, show_progress() as progress:
        recorder = Recorder(suite, options, experiment, warn_of, progress)
        recorded = record(recorder)
    record_baseline(suite, recorded)
    return output.show(describe_baseline(recorded, recorder.accepted(recorded)))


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
