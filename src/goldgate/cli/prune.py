"""`goldgate prune`."""

from collections import Counter
from pathlib import Path

import click

from goldgate.baselines.files import BaselineFolder
from goldgate.cli.output import Output, suite_argument, with_output
from goldgate.cli.report import runs_of, suite_if_any
from goldgate.engine.suites import read_suite_here
from goldgate.plurals import count, first_few
from goldgate.reports.page import Block, Bullets, Heading, Page, Text
from goldgate.suite.suite import is_python_suite
from goldgate.workflows import pruning

_REASONS = {
    "recent": "among the latest",
    "baseline": "that a baseline names",
    "history": "since the baseline, for `history --check`",
    "unfinished": "unfinished, for --resume",
    "running": "under way",
    "unreadable": "that this goldgate cannot read",
}


@click.command()
@suite_argument
@click.option(
    "--keep",
    type=click.IntRange(0),
    default=20,
    metavar="N",
    help="How many of the latest runs stay, and as many matrices, blames and so on. Default: 20.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be deleted; delete nothing.")
@with_output
def prune(suite_path: Path, keep: int, dry_run: bool, output: Output) -> int:
    """Delete old runs from the store.

    It keeps any that a baseline names, that `history --check` weighs, that can be resumed, or that
    is under way.
    """
    path = suite_if_any(suite_path)
    if path.is_file() or is_python_suite(path):
        suite = read_suite_here(path, calls_here=False)
        place, baselines = suite.runs, BaselineFolder(suite.folder / suite.baselines)
    else:
        place, baselines = runs_of(path), None
    return output.show(_describe(pruning.prune(place, baselines, keep, dry_run=dry_run)))


def _describe(result: pruning.Pruned) -> Page:
    amount = f"{count(len(result.deleted), 'run')} ({result.freed_bytes / 1e6:,.1f} MB)"
    title = f"Deleted {amount}"
    if result.dry_run:
        title = f"Dry run: would delete {amount}"
    reasons = Counter[str](result.kept.values())
    kept = [f"{count(reasons[key], 'run')} {why}" for key, why in _REASONS.items() if reasons[key]]
    blocks: list[Block] = []
    if result.deleted:
        blocks.append(Text(first_few(result.deleted, 4), "dim"))
    if kept:
        blocks += [Heading("Kept"), Bullets(kept)]
    if reasons["history"]:
        blocks.append(Text("The next `goldgate baseline update` frees those since the baseline."))
    if result.other_suites:
        others = first_few(result.other_suites, 5)
        blocks.append(Text(f"The runs of other suites stay: {others}. Name a suite to prune it."))
    return Page(title=title, data=result, blocks=blocks)
