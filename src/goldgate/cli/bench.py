"""`goldgate bench`: local models on issue-tracker data."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from goldgate.bench import Benchmark, run_benchmark, write_report
from goldgate.bench.benchmark import combine
from goldgate.bench.predictor import DEFAULT_MODELS, FALLBACK_AFTER_S, FALLBACK_MODEL, log
from goldgate.bench.prompting import DESCRIPTION_CHARS
from goldgate.bench.report import describe_benchmark, write_figures
from goldgate.bench.reproduction import TOLERANCE, check_reproduction
from goldgate.bench.review import (
    SAMPLE_SIZE,
    HumanReview,
    export_review,
    find_condition,
    read_review,
)
from goldgate.bench.stored import open_benchmark
from goldgate.bench.tasks import ESTIMATION, TRIAGE, Task
from goldgate.cli.output import Output, show_progress, warn, with_output
from goldgate.plurals import count

Command = Callable[..., Any]
_HERE = Path()
_FILE = click.Path(dir_okay=False, path_type=Path)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(f"warning: {record.getMessage()}")


def _pairs(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"`{pair}` is not of the form {option.metavar}")
    return dict(pair.split("=", 1) for pair in given)


def _options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


_baseline_options = _options(
    click.option(
        "--baseline",
        metavar="RUN",
        help="Exit 1 unless the results match this run's: an id or a JSON report.",
    ),
    click.option(
        "--tolerance",
        type=click.FloatRange(min=0),
        default=TOLERANCE,
        help="How far a metric may be from the baseline's.",
    ),
)


def _run_options(task: Task, sample: str) -> Callable[[Command], Command]:
    return _options(
        click.argument("data", type=_FILE),
        click.option(
            "--model",
            "models",
            metavar="NAME",
            multiple=True,
            default=DEFAULT_MODELS,
            help="An Ollama model. Repeatable.",
        ),
        click.option(
            "--strategy",
            "strategies",
            multiple=True,
            type=click.Choice(task.strategies),
            help="A way to prompt. Repeatable.  [default: all but calibrated]",
        ),
        click.option("--n-per-class", type=click.IntRange(min=1), help=sample),
        click.option(
            "--seed",
            type=click.IntRange(0, 2**31 - 1),
            default=42,
            help="For the sample, the examples and the model.",
        ),
        click.option(
            "--column",
            "columns",
            metavar="FIELD=HEADER",
            multiple=True,
            callback=_pairs,
            help="The column of a field, as in title=Subject. Repeatable.",
        ),
        click.option(
            "--description-chars",
            type=click.IntRange(min=0),
            default=DESCRIPTION_CHARS,
            help="How much of a description the model sees.",
        ),
        click.option(
            "--fallback", metavar="NAME", default=FALLBACK_MODEL, help="The model for slow calls."
        ),
        click.option(
            "--fallback-after",
            "fallback_after_s",
            metavar="SECONDS",
            type=click.FloatRange(min=0, min_open=True),
            default=FALLBACK_AFTER_S,
            help="When a call is slow.",
        ),
        click.option(
            "--no-fallback",
            is_flag=True,
            help="Wait for slow calls, so that a run repeats exactly.",
        ),
        click.option(
            "--country", metavar="ISO3", help="The grid for emissions.  [default: world average]"
        ),
        click.option("--baselines-only", is_flag=True, help="Call no model."),
        click.option("--resume", is_flag=True, help="Reuse the stored calls of an earlier run."),
        _baseline_options,
        with_output,
    )


@click.group(context_settings={"show_default": True})
def bench() -> None:
    """Benchmark local models on issue-tracker data."""
    log.addHandler(_Warnings())


@bench.command()
@_run_options(TRIAGE, "Issues of each priority.  [default: 50]")
@click.option(
    "--map",
    "priority_map",
    metavar="NAME=CLASS",
    multiple=True,
    callback=_pairs,
    help="Count a tracker's priority as Critical, High, Medium or Low. Repeatable.",
)
def triage(**options: Any) -> int:
    """Predict the priorities of a Jira export."""
    return _run(TRIAGE, **options)


@bench.command()
@_run_options(ESTIMATION, "The most test stories of each point value.  [default: all]")
@click.option(
    "--balanced",
    is_flag=True,
    help="Draw --n-per-class stories (50) of each value from the whole file, not the newest.",
)
def estimation(**options: Any) -> int:
    """Predict the story points of a Jira or TAWOS export."""
    return _run(ESTIMATION, **options)


@bench.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--corrections", type=_FILE, help="A review sheet that people have filled in.")
@_baseline_options
@with_output
def report(
    runs: Sequence[str],
    corrections: Path | None,
    baseline: str | None,
    tolerance: float,
    output: Output,
) -> int:
    """Report on a stored run again, or on several as one.

    RUN is an id or a JSON report. The default is the latest run.
    """
    benchmark = combine([open_benchmark(run, _HERE) for run in runs or [""]])
    if baseline:
        earlier = open_benchmark(baseline, _HERE)
        benchmark.reproduction = check_reproduction(benchmark, earlier, tolerance)
    code = _show(benchmark, output, read_review(benchmark, corrections) if corrections else None)
    return code if baseline else 0


@bench.command()
@click.argument("sheet", type=_FILE)
@click.option("--run", metavar="RUN", help="An id or a JSON report.  [default: the latest]")
@click.option("--condition", metavar="'MODEL STRATEGY'", help="[default: the best]")
@click.option(
    "--sample",
    type=click.IntRange(min=0),
    default=SAMPLE_SIZE,
    help="How many random predictions join the doubtful ones.",
)
def review(sheet: Path, run: str | None, condition: str | None, sample: int) -> None:
    """Write predictions for people to check to SHEET, a .csv or .xlsx."""
    benchmark = open_benchmark(run, _HERE)
    chosen = find_condition(benchmark, condition)
    rows = export_review(benchmark, chosen, sheet, sample)
    click.echo(
        f"Wrote {count(rows, 'prediction')} of {chosen.name} to {sheet}. Fill in `human_label`, "
        f"then run: goldgate bench report {run or benchmark.run} --corrections {sheet}"
    )


def _run(
    task: Task,
    data: Path,
    models: Sequence[str],
    fallback: str,
    no_fallback: bool,
    baselines_only: bool,
    output: Output,
    **options: Any,
) -> int:
    benchmark = run_benchmark(
        task.name,
        data,
        () if baselines_only else models,
        fallback=None if no_fallback else fallback,
        watch=show_progress,
        **options,
    )
    return _show(benchmark, output)


def _show(benchmark: Benchmark, output: Output, review: HumanReview | None = None) -> int:
    # Each format gets its own page: a terminal the results, and a paper all of the report.
    page = describe_benchmark(benchmark, output.format, review)
    if output.format == "markdown":
        write_figures(page, _HERE)
    code = Output(output.format).show(page)
    for path in output.files:
        write_report(benchmark, path, review=review)
    return code
