"""These flags are shared by the commands that run a suite."""

from collections.abc import Sequence
from pathlib import Path

import click

from goldgate.suite.settings import parse_override, read_env_file
from goldgate.suite.suite import Suite, is_python_suite, read_suite, with_overrides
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


def read_suite_here(path: Path, overrides: Sequence[str] = (), *, calls_here: bool = True) -> Suite:
    """Read the suite and apply `--set`. If this process calls no agent, keys may be missing."""
    changes = dict(map(parse_override, overrides))
    if not is_python_suite(path):
        return read_suite(path, changes, need_secrets=calls_here)
    from goldgate.engine.worker import import_suite_in_worker

    return with_overrides(import_suite_in_worker(str(path)), changes)


def suite_with(path: Path, overrides: Sequence[str] = (), *, calls_here: bool = True) -> Suite:
    """Read a command's one suite, and set its `env_file`'s variables until the command ends."""
    suite = read_suite_here(path, overrides, calls_here=calls_here)
    variables = read_env_file(suite.folder, suite.env_file)
    click.get_current_context().with_resource(environment_defaults(variables))
    return suite


def is_local(cluster: str | None) -> bool:
    """Return True if the trials run on this machine."""
    return cluster in (None, "local")
