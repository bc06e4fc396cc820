"""`goldgate judge calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from goldgate.cases.folders import labels_path
from goldgate.cli.options import suite_with
from goldgate.cli.output import Output, show_progress, with_output
from goldgate.errors import InputError
from goldgate.suite.settings import has_suite_file, parse_override
from goldgate.suite.suite import Suite, with_overrides


@click.group()
def judge() -> None:
    """Find out how far a check can be trusted."""


@judge.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--check", required=True, metavar="KEY", help="A built-in check, or one of yours.")
@click.option(
    "--suite",
    "suite_path",
    type=click.Path(path_type=Path),
    help="Where the judge and own checks come from. Default: this folder's suite, if any.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Set a suite key, such as judge.model=ollama/mistral:7b. Repeatable.",
)
@click.option("--human", default="human", metavar="FIELD", help="The field of people's verdicts.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True),
    help="Try `similar` at this threshold.",
)
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Use N random rows.")
@click.option("--seed", type=int, default=0, help="Which random rows.")
@click.option("--resume", is_flag=True, help="Go on from an interrupted or inconclusive run.")
@click.option(
    "--show",
    type=click.IntRange(0),
    default=3,
    metavar="N",
    help="How many false passes, and false fails, to spell out. JSON lists all.",
)
@with_output
def calibrate(
    file: Path | None,
    suite_path: Path | None,
    settings: tuple[str, ...],
    show: int,
    output: Output,
    **options: Any,
) -> int:
    """Measure a check's agreement with people's verdicts.

    Each row of FILE has `input`, `expected`, an `output`, and `human`: true or false.
    The default is the file of the verdicts that were marked in `view --serve`.
    """
    from goldgate.workflows.calibration import measure
    from goldgate.workflows.calibration.page import describe_calibration

    suite = _suite(suite_path, settings)
    path = file or labels_path(suite)
    if not (file or path.exists()):
        fix = "name a file of judged outputs, or mark verdicts in `goldgate view --serve`"
        raise InputError("no verdict has been marked", fix, path)
    with show_progress("rows") as progress:
        result = measure.calibrate(
            path, suite, measure.CalibrationOptions(progress=progress, **options)
        )
    return output.show(describe_calibration(result, show))


def _suite(path: Path | None, settings: Sequence[str]) -> Suite:
    if path or has_suite_file(Path()):
        return suite_with(path or Path(), settings)
    return with_overrides(Suite.of(), dict(map(parse_override, settings)))
