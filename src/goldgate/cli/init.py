"""`goldgate init`."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from goldgate.cli.output import Output, with_output
from goldgate.errors import InputError
from goldgate.reports.page import Block, Bullets, Code, Page, Text
from goldgate.suite.spec import suite_schema
from goldgate.system.layout import state_folder
from goldgate.workflows.golden.starters import (
    STARTERS,
    default_branch,
    find_golden_set,
    folder_of,
    starter_files,
    suite_files,
    suite_for_tests,
    suite_to_gate,
    workflow,
)


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option(
    "--agent",
    "kind",
    type=click.Choice(list(STARTERS)),
    help="What the agent is. Default: function.",
)
@click.option(
    "--tests",
    metavar="PATH",
    multiple=True,
    help="Gate the pytest tests in this file or folder. Repeatable.",
)
@click.option("--ci", is_flag=True, help="Write a GitHub Actions workflow too.")
@with_output
def init(folder: Path, kind: str | None, tests: Sequence[str], ci: bool, output: Output) -> int:
    """Write a suite to start from, or one for the golden set or the tests that are there.

    Where there is a suite already, --ci writes only the workflow, and DIR may name that suite, as
    in evals.py:suite. Nothing is overwritten.
    """
    suite = None
    if kind and tests:
        raise InputError("tests call their agent themselves", "drop --agent")
    if ci and not kind and not tests:
        suite = suite_to_gate(folder)
    texts: dict[Path, str] = {}
    advice: list[Block] = []
    title = "Wrote a workflow"
    if suite is None:
        title = "Wrote a suite"
        texts, advice = _starter(folder, kind, tests)
        suite = folder
    if ci:
        branch = default_branch(folder_of(suite))
        path, text = workflow(suite, branch)
        texts[path] = text
        advice.append(Text(f"It gates the suite `{suite}` on pull requests and on {branch}."))
        advice.append(Text(f"In {path}, check how your agent is installed and which keys it gets."))

    for path in texts:
        if path.exists():
            fix = "name a new folder: goldgate init evals"
            if path.parent.name == "workflows":
                fix = "edit or delete it"
            raise InputError("it exists already", fix, path)
    (state_folder(folder_of(suite)) / "suite.schema.json").write_bytes(suite_schema())
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    written = [str(path) for path in texts]
    return output.show(
        Page(title=title, data={"files": written}, blocks=[Bullets(written), *advice])
    )


def _starter(
    folder: Path, kind: str | None, tests: Sequence[str]
) -> tuple[dict[Path, str], list[Block]]:
    """Return the files of a new suite, and what to do once they are written."""
    if folder_of(folder) != folder:
        raise InputError("this is no folder", "name a new folder: goldgate init evals", folder)
    golden = None
    if not kind and not tests:
        golden = find_golden_set(folder)
    order = ["run", "baseline update"]
    if tests:
        named = suite_for_tests(folder, tests)
        step = "Each test is a case. Record how they do today, and then gate each change:"
        order.reverse()
    elif golden:
        named = suite_files(folder, golden)
        agents = folder / "golden_agents.py"
        step = f"It runs the cases in {golden}. Call your agents from {agents}, and then:"
    else:
        named = starter_files(kind or "function")
        step = STARTERS[kind or "function"]
    where = ""
    if folder != Path():
        where = f" {shlex.quote(str(folder))}"
    commands = Code("\n".join(f"goldgate {command}{where}" for command in order))
    return {folder / name: text for name, text in named.items()}, [Text(step), commands]
