"""`goldgate init`."""

import shlex
from importlib.resources import files
from pathlib import Path

import click

from goldgate.cli.output import Output, with_output
from goldgate.errors import InputError
from goldgate.reports.page import Block, Bullets, Code, Page, Text
from goldgate.suite.schema import suite_schema
from goldgate.system.layout import state_folder

_STARTER = ("goldgate.yaml", "golden.jsonl", "agent.py")


@click.command()
@click.argument(
    "folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path)
)
@with_output
def init(folder: Path, output: Output) -> int:
    """Write a working suite to start from. Nothing is overwritten."""
    paths = [folder / name for name in _STARTER]
    for path in paths:
        if path.exists():
            raise InputError("it exists already", "name a new folder: goldgate init evals", path)
    (state_folder(folder) / "suite.schema.json").write_bytes(suite_schema())
    for path in paths:
        path.write_bytes((files("goldgate.suite") / "starter" / path.name).read_bytes())
    where = "" if folder == Path() else f" {shlex.quote(str(folder))}"
    written = [str(path) for path in paths]
    blocks: list[Block] = [
        Bullets(written),
        Text("Run it, put your own agent and cases in, and then record a baseline:"),
        Code(f"goldgate run{where}\ngoldgate baseline update{where}"),
    ]
    return output.show(Page(title="Wrote a suite", data={"files": written}, blocks=blocks))
