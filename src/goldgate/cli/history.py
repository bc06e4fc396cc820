"""`goldgate history`."""

from collections.abc import Sequence
from pathlib import Path

import click

from goldgate.cli.output import Output, suite_argument, with_output
from goldgate.errors import InputError, suggest
from goldgate.history import describe_history
from goldgate.reports.run_tables import USUAL_FIELDS
from goldgate.store.queries import list_reports
from goldgate.suite.load import find_suite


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
@with_output
def history(suite_path: Path, last: int, by: Sequence[str], output: Output) -> int:
    """Show the stored runs, each slice's trend, and the flakiest cases."""
    reports = list_reports(find_suite(suite_path), last)
    known = {part.field for report in reports for part in report.slices}
    for field in by:
        if reports and field not in known:
            raise InputError(f"these runs have no slices by `{field}`", suggest(field, known))
    return output.show(describe_history(reports, by or USUAL_FIELDS))
