"""`goldgate matrix`."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from goldgate.cli import options as flags
from goldgate.cli.output import Output, show_progress, suite_argument, with_output
from goldgate.engine.experiment import Experiment
from goldgate.engine.subsets import Subset
from goldgate.engine.suites import RunOptions, read_suite_here
from goldgate.suite.settings import parse_override
from goldgate.suite.suite import Suite, is_python_suite, read_suite, with_overrides
from goldgate.workflows.compare.matrix.page import describe_forecasts, describe_matrix
from goldgate.workflows.compare.matrix.variants import variants_of
from goldgate.workflows.forecast import forecast


@click.command()
@suite_argument
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=A,B",
    help="Values for a key of the suite, or for env.NAME. @PATH is a file's text. Repeatable.",
)
@flags.trials
@flags.concurrency
@click.option(
    "--only", multiple=True, metavar="FIELD=VALUE", help="Run only these cases. Repeatable."
)
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Run N cases, spread over the slices."
)
@flags.settings
@flags.resume
@flags.dry_run
@flags.max_calls
@flags.max_cost
@with_output
def matrix(
    suite_path: Path,
    vary: Sequence[str],
    sample: int | None,
    settings: Sequence[str],
    resume: bool,
    dry_run: bool,
    max_calls: int | None,
    max_cost: float | None,
    output: Output,
    **given: Any,
) -> int:
    """Run every combination of some settings, and compare quality, cost and latency.

    It gates nothing, and its runs are kept apart from the suite's history.
    """
    variants = variants_of(vary)
    subset = None
    if sample is not None:
        subset = Subset.chosen(sample, None, False, resume)
    options = RunOptions(**given, subset=subset, in_worker=True, outputs=output.files)

    alerts = []

    def read(values: Mapping[str, Any]) -> Suite:
        changes = dict(map(parse_override, settings)) | dict(values)
        if is_python_suite(suite_path):
            found = with_overrides(read_suite_here(suite_path), changes)
        else:
            found = read_suite(suite_path, changes)
        alerts.append(found.gate.regression_alert)
        return found

    # A mistake in the last variant is refused before the first one is paid for.
    forecasts = [(each.settings, forecast(each.plan(read, options))) for each in variants]
    if dry_run:
        return output.show(describe_forecasts(forecasts))
    plans = [each.plan(read, options) for each in variants]
    runs = []
    with Experiment(resume=resume, max_calls=max_calls, max_cost=max_cost) as experiment:
        for number, (variant, plan) in enumerate(zip(variants, plans, strict=True), 1):
            with show_progress(f"variant {number} of {len(variants)}") as progress:
                runs.append((variant.settings, experiment.run(plan, progress)))
    suite = f" --suite {shlex.quote(str(suite_path))}" if suite_path != Path() else ""
    return output.show(describe_matrix(runs, suite, tolerance=min(alerts)))
