"""`goldgate golden import`."""

from pathlib import Path

import click

from goldgate.cli.output import Output
from goldgate.errors import InputError
from goldgate.suite.settings import SUITE_NAMES, has_suite_file
from goldgate.suite.spec import SuiteFile
from goldgate.suite.suite import read_suite
from goldgate.system.files.document import read_yaml


@click.command("import")
@click.argument("words", metavar="[TOOL] FILE [DESTINATION]", nargs=-1, required=True)
@click.option(
    "--from",
    "--tool",
    "tool",
    metavar="TOOL",
    help="promptfoo, deepeval, inspect, openai-evals, adk, pydantic-evals, or logs for chat logs "
    "and traces. Default: by the file's fields.",
)
@click.option(
    "-o",
    "--to",
    "--output",
    "to",
    type=click.Path(path_type=Path),
    help="A file of cases, or a suite. Default: this folder's suite, or else golden.jsonl.",
)
@click.option(
    "--column",
    "--map",
    "columns",
    multiple=True,
    metavar="FIELD=NAME",
    help="The file's own name for a field, such as input=question. Repeatable.",
)
@click.option("--match", metavar="KEY", help="The check that a known-good answer stands for.")
@click.option(
    "--sample",
    type=click.IntRange(1),
    metavar="N",
    help="From logs, choose N varied cases, with errors and rare kinds first.",
)
@click.option("--turns", is_flag=True, help="From logs, replay the user's messages one at a time.")
@click.option(
    "--agent",
    help="From logs: the suite's agent that the cases are for, or a new suite's, as file.py:name.",
)
@click.option(
    "--format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="What to print on standard output.",
)
def import_(
    words: tuple[str, ...],
    tool: str | None,
    to: Path | None,
    columns: tuple[str, ...],
    match: str | None,
    sample: int | None,
    turns: bool,
    agent: str | None,
    format: str,
) -> int:
    """Add the cases of another tool's file, or propose cases from logs."""
    from goldgate.workflows.importers.drafts import Importing
    from goldgate.workflows.importers.tools import LOGS, tool_named
    from goldgate.workflows.importers.transfer import describe_import, import_cases

    if len(words) > 1 and tool_named(words[0]) and not Path(words[0]).is_file():
        tool, words = tool or words[0], words[1:]
    paths = [Path(word) for word in words]
    if to:
        paths.append(to)
    suites = [path for path in paths if _is_suite(path)]
    if not suites:
        suites = [path for path in paths[1:] if _names_a_dataset(path)]
    if not suites and _is_suite(Path()):
        suites = [Path()]
    files = [path for path in paths if path not in suites]
    if not 1 <= len(files) <= 2 or len(suites) > 1:
        raise click.UsageError("Give one file to import, and at most one to write.")
    to = files[1] if len(files) == 2 else None
    suite = read_suite(suites[0], {}, need_secrets=False) if suites else None
    destination = to / "golden.jsonl" if to and to.is_dir() else to
    named, for_logs = dict(map(_column, columns)), sample or turns or agent
    if (tool and tool_named(tool) == LOGS) or (not tool and for_logs):
        from goldgate.workflows.logs.importing import LogOptions, describe_logs, import_logs

        options = LogOptions(sample, named, match, agent, turns)
        proposed = import_logs(files[0], destination, suite, options)
        return Output(format).show(describe_logs(proposed, suite))
    if for_logs:
        raise click.UsageError("--sample, --turns and --agent go with --from logs")
    source = _config_in(files[0]) if files[0].is_dir() else files[0]
    importing = Importing(named, match, bool(suite and suite.judge))
    result = import_cases(source, tool, destination, suite, importing)
    return Output(format).show(describe_import(result))


def _is_suite(path: Path) -> bool:
    return path.name in SUITE_NAMES or has_suite_file(path)


def _names_a_dataset(path: Path) -> bool:
    """This tells a suite of any name from a YAML file of cases."""
    if path.suffix not in (".yaml", ".yml") or not path.is_file():
        return False
    data = read_yaml(path, several=True).data
    return (
        isinstance(data, dict)
        and "dataset" in data
        and data.keys() <= {*SuiteFile.__struct_fields__}
    )


def _config_in(folder: Path) -> Path:
    for suffix in ("yaml", "yml", "json"):
        if (config := folder / f"promptfooconfig.{suffix}").is_file():
            return config
    raise InputError("this is a folder", "name the file to import", folder)


def _column(text: str) -> tuple[str, str]:
    field, _, name = text.partition("=")
    if not (field and name):
        raise InputError(f"--column {text} names no field", "write it like input=question")
    return field, name
