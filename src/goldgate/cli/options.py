"""These flags are shared by the commands that run a suite."""

from collections.abc import Sequence
from pathlib import Path

import click

from goldgate.engine.suites import read_suite_here
from goldgate.suite.settings import read_env_file
from goldgate.suite.suite import Suite
from goldgate.system.user_code import environment_defaults

trials = click.option(
    "--trials", type=click.IntRange(1), metavar="N", help="Trials of each case, to begin with."
)
concurrency = click.option(
    "--concurrency", type=click.IntRange(1), metavar="N", help="Trials at once."
)
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a key of the suite, like gate.confirm=false. Repeatable.",
)
resume = click.option(
    "--resume", is_flag=True, help="Go on with the latest run; redo only what is missing."
)
dry_run = click.option(
    "--dry-run", is_flag=True, help="Check everything and count the calls; make none."
)
baseline = click.option(
    "--baseline",
    metavar="VERSION|PATH|git:REF",
    help="Gate against this baseline, not the current one.",
)
max_calls = click.option(
    "--max-calls", type=click.IntRange(0), metavar="N", help="Stop, resumably, at N agent calls."
)
max_cost = click.option(
    "--max-cost", type=click.FloatRange(0), metavar="USD", help="Stop, resumably, at this cost."
)
cluster = click.option(
    "--cluster", metavar="ADDRESS", help="Run on a Dask scheduler, or `local` for this machine."
)


def suite_with(path: Path, overrides: Sequence[str] = (), *, calls_here: bool = True) -> Suite:
    """Read a command's one suite, and set its `env_file`'s variables until the command ends."""
    suite = read_suite_here(path, overrides, calls_here=calls_here)
    variables = read_env_file(suite.folder, suite.env_file)
    click.get_current_context().with_resource(environment_defaults(variables))
    return suite
