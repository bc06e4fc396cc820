"""`goldgate compare`."""

from pathlib import Path

import click

from goldgate.baselines.files import BaselineFolder
from goldgate.cli.output import Output, with_output
from goldgate.cli.report import runs_of, suite_if_any
from goldgate.engine.suites import read_suite_here
from goldgate.suite.suite import is_python_suite
from goldgate.workflows.compare.page import describe_comparison
from goldgate.workflows.compare.sides import read_side


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--suite",
    "suite_path",
    default=".",
    type=click.Path(path_type=Path),
    help="The suite whose runs and baselines are meant. Default: the current folder's.",
)
@with_output
def compare(a: str, b: str, suite_path: Path, output: Output) -> int:
    """Test whether B is better than A, case by case.

    Each is a run (its id, `latest`, or its JSON report), a baseline (its version, `current`,
    `git:REF`, or its file), a JUnit XML file, or a result file with rows of {id, score}.
    """
    suite = suite_if_any(suite_path)

    def baselines() -> BaselineFolder:
        if not (suite.is_file() or is_python_suite(suite)):
            return BaselineFolder(suite.parent / "baselines")
        read = read_suite_here(suite, calls_here=False)
        return BaselineFolder(read.folder / read.baselines)

    sides = [read_side(each, runs_of(suite), baselines) for each in (a, b)]
    return output.show(describe_comparison(*sides, with_cases=output.wants("html")))
