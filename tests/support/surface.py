"""What users see of goldgate, read from the code. Run it to rewrite the files made from that."""

import dataclasses
import inspect
import re
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import click
import msgspec

from goldgate.api import OPTIONS
from goldgate.cli.main import goldgate
from goldgate.suite.spec import suite_schema
from goldgate.workflows.golden.starters import workflow

REPOSITORY = Path(__file__).resolve().parents[2]
PROMISED = REPOSITORY / "tests/release/promised.txt"
SHARED_FLAGS = {"--format", "-o"}
INTRODUCTION = """\
# Commands

<!-- `make docs` writes this page from the code. -->

`SUITE` is a `goldgate.yaml` or its folder, by default the current one. A JSON report's path serves
wherever a run's id does. Results go to standard output, progress and warnings to standard error.
A command with a result takes `--format text|json|markdown|junit|html`, and `-o FILE` as often as
you like, with the format taken from the extension. `goldgate --version` prints the version.

| exit | verdict | meaning |
|---|---|---|
| 0 | `pass` | also any command that only reports or records |
| 1 | `fail` | the agent, skill, service or data falls short; wins over 3 |
| 2 | | the command, suite or data is wrong; the message has the file, line, cause and fix |
| 3 | `inconclusive` | it could not be graded: an outage, a refused key, a cap reached |
| 4 | | goldgate itself failed, as on a full disk |
| 130, 143 | | interrupted or terminated; finished trials are stored |
"""


def commands(parent=None):
    """The context of every command that does something."""
    parent = parent or click.Context(goldgate, info_name="goldgate")
    for name in parent.command.list_commands(parent):
        command = parent.command.get_command(parent, name)
        context = click.Context(command, parent, info_name=name)
        yield from commands(context) if isinstance(command, click.Group) else [context]


def command_reference():
    """Write the page of commands. A flag is described under the first command that has it."""

    def cell(text):
        return re.sub(r" +\[[^]]*x[<>][^]]*]$", "", text).replace("|", r"\|")

    parts = [INTRODUCTION]
    described_under = {}
    for context in commands():
        command = context.command
        name = context.command_path.removeprefix("goldgate ")
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        parts.append(f"## {name}\n\n`{usage}`\n")
        parts.append(inspect.cleandoc(command.help).replace("\b\n", "") + "\n")
        flags = [
            record
            for each in command.params
            if isinstance(each, click.Option)
            and (record := each.get_help_record(context))
            and not (each.name in ("format", "files") and SHARED_FLAGS.intersection(each.opts))
        ]
        rows = []
        repeated = defaultdict(list)
        for flag, text in flags:
            first = described_under.setdefault((flag, text), name)
            if first == name:
                rows.append(f"| `{cell(flag)}` | {cell(text)} |")
            else:
                repeated[first].append("`" + flag.split()[0].rstrip(",") + "`")
        if rows:
            parts.append("\n".join(["| flag | meaning |", "|---|---|", *rows, ""]))
        borrowed = [
            f"{', '.join(names)} as [{first}](#{first.replace(' ', '-')}) does"
            for first, names in repeated.items()
        ]
        if borrowed:
            parts.append(f"It takes {', and '.join(borrowed)}.\n")
    return "\n".join(parts)


def generated_files():
    return {
        REPOSITORY / "docs/reference/commands.md": command_reference(),
        REPOSITORY / "docs/reference/suite.schema.json": suite_schema().decode(),
        REPOSITORY / "examples/github-actions/goldgate.yml": workflow(REPOSITORY)[1],
    }


def public_names():
    """A line for each thing that a user's program may rely on."""
    lines = {f"goldgate.{function}({name}=)" for function in OPTIONS for name in OPTIONS[function]}
    for context in commands():
        lines.add(context.command_path)
        options = [each for each in context.command.params if isinstance(each, click.Option)]
        for flag in (flag for each in options for flag in each.opts + each.secondary_opts):
            lines.add(f"{context.command_path} {flag}")
    for package in map(import_module, ("goldgate", "goldgate.skills", "goldgate.bench")):
        for name in package.__all__:
            lines.update(_members(f"{package.__name__}.{name}", getattr(package, name)))
    for section, shape in msgspec.json.decode(suite_schema())["$defs"].items():
        lines.update(f"goldgate.yaml {section} {key}" for key in shape.get("properties", ()))
    return lines


def _members(path, value):
    yield path
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield from _parameters(path, value)
    elif inspect.isclass(value) and not getattr(value, "_is_protocol", False):
        if not issubclass(value, Exception):
            yield from _parameters(path, value)
        is_record = dataclasses.is_dataclass(value) or issubclass(value, msgspec.Struct)
        routines = [] if is_record else inspect.getmembers(value, inspect.isroutine)
        for name, member in routines:
            if name[0] != "_" and (getattr(member, "__module__", "") or "").startswith("goldgate"):
                yield from _members(f"{path}.{name}", member)


def _parameters(path, function):
    parameters = inspect.signature(function).parameters.values()
    for position, each in enumerate(each for each in parameters if each.name != "self"):
        if each.kind is each.KEYWORD_ONLY:
            yield f"{path}({each.name}=)"
        elif each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{path}({position + 1}: {each.name})"


if __name__ == "__main__":
    for file, text in generated_files().items():
        file.write_text(text, encoding="utf-8")
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(public_names())))
