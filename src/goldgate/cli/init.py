"""`goldgate init`."""

import shlex
from pathlib import Path

import click

from goldgate.cli.output import Output, with_output
from goldgate.curation.starters import example_files, find_golden_set, suite_files
from goldgate.errors import InputError
from goldgate.reports.page import Block, Bullets, Code, Page, Text
from goldgate.suite.schema import suite_schema
from goldgate.system.layout import state_folder


@click.command()
@click.argument(
    "folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path)
)
@with_output
def init(folder: Path, output: Output) -> int:
    """Write a working suite to start from, or one for the golden set that is in the folder.

    Nothing is overwritten.
    """
    golden = find_golden_set(folder)
    texts = suite_files(folder, golden) if golden else example_files()
    paths = [folder / name for name in texts]
    for path in paths:
        if path.exists():
            raise InputError("it exists already", "name a new folder: goldgate init evals", path)
    (state_folder(folder) / "suite.schema.json").write_bytes(suite_schema())
    for path in paths:
        path.write_bytes(texts[path.name].encode())
    advice = "Run it, put your own agent and cases in, and then record a baseline:"
    if golden:
        advice = f"It runs the cases in {golden}. Call your agents from {paths[1]}, and then:"
    where = "" if folder == Path() else f" {shlex.quote(str(folder))}"
    written = [str(path) for path in paths]
    blocks: list[Block] = [
        Bullets(written),
        Text(advice),
        Code(f"goldgate run{where}\ngoldgate baseline update{where}"),
    ]
    return output.show(Page(title="Wrote a suite", data={"files": written}, blocks=blocks))
