"""`goldgate init`."""

import shlex
from pathlib import Path

import click

from goldgate.cli.output import Output, with_output
from goldgate.errors import InputError
from goldgate.reports.page import Block, Bullets, Code, Page, Text
from goldgate.suite.settings import SUITE_NAMES
from goldgate.suite.spec import suite_schema
from goldgate.system.layout import state_folder
from goldgate.workflows.golden.starters import (
    STARTERS,
    find_golden_set,
    starter_files,
    suite_files,
    workflow,
)


@click.command()
@click.argument(
    "folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path)
)
@click.option(
    "--agent",
    "kind",
    type=click.Choice(list(STARTERS)),
    help="What the agent is. Default: function.",
)
@click.option("--ci", is_flag=True, help="Write a GitHub Actions workflow too.")
@with_output
def init(folder: Path, kind: str | None, ci: bool, output: Output) -> int:
    """Write a suite to start from, or one for the golden set that is there.

    Where the folder has a suite already, --ci writes only the workflow. Nothing is overwritten.
    """
    has_suite = any((folder / name).is_file() for name in SUITE_NAMES)
    texts: dict[Path, str] = {}
    advice: list[Block] = []
    if kind or not (ci and has_suite):
        golden = None if kind else find_golden_set(folder)
        named = suite_files(folder, golden) if golden else starter_files(kind or "function")
        texts = {folder / name: text for name, text in named.items()}
        step = STARTERS[kind or "function"]
        if golden:
            step = f"It runs the cases in {golden}. Call your agents from {[*texts][1]}, and then:"
        where = "" if folder == Path() else f" {shlex.quote(str(folder))}"
        advice += [Text(step), Code(f"goldgate run{where}\ngoldgate baseline update{where}")]
    title = "Wrote a suite" if texts else "Wrote a workflow"
    if ci:
        path, text = workflow(folder)
        texts[path] = text
        advice.append(Text(f"In {path}, check how your agent is installed and which keys it gets."))
    for path in texts:
        if path.exists():
            is_workflow = path.parent.name == "workflows"
            fix = "edit or delete it" if is_workflow else "name a new folder: goldgate init evals"
            raise InputError("it exists already", fix, path)
    (state_folder(folder) / "suite.schema.json").write_bytes(suite_schema())
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    written = [str(path) for path in texts]
    return output.show(
        Page(title=title, data={"files": written}, blocks=[Bullets(written), *advice])
    )
