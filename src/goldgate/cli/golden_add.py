"""`goldgate golden add`: ask the agent, let a person mend its output, and save the pair."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from goldgate.cases.cells import check_cell
from goldgate.cases.columns import LABELS
from goldgate.cases.folders import read_body, read_input
from goldgate.cases.rows import Row
from goldgate.checks.graders import Graders
from goldgate.cli.options import suite_with
from goldgate.cli.output import Output, results_stream, suite_argument, warn
from goldgate.errors import InputError, Unavailable
from goldgate.records import Trial
from goldgate.suite.suite import Suite
from goldgate.workflows.golden.adding import Draft
from goldgate.workflows.golden.answers import ask_agent, proposed_output, stored_trial, tidy
from goldgate.workflows.golden.impact import assess, describe_added
from goldgate.workflows.golden.review import current_person
from goldgate.workflows.golden.trial_cases import has_failed

_FILE = click.Path(dir_okay=False, path_type=Path)


@dataclass(frozen=True)
class _Options:
    input: str | None
    input_file: Path | None
    from_run: str | None
    case: str | None
    trial: int
    output: str | None
    output_file: Path | None
    no_edit: bool
    no_run: bool
    checks_only: bool
    expect: tuple[str, ...]
    match: str | None
    to: Path | None
    by: str | None
    format: str

    @property
    def opens_editor(self) -> bool:
        return self.output is None and not (self.output_file or self.no_edit or self.checks_only)


@click.command()
@suite_argument
@click.option("--agent", help="The agent that the case is for.")
@click.option("--skill", help="The skill that it covers.")
@click.option("--scenario", help="The scenario that it covers.")
@click.option("--category", help="happy_path, edge_case, error_case, complex, or your own.")
@click.option("--difficulty", help="easy, medium, hard, or your own.")
@click.option("--description", help="What it tests.")
@click.option("--id", help="In place of the next number.")
@click.option("--input", help="What the agent is asked.")
@click.option("--input-file", type=_FILE, help="The input from a file; .json gives a JSON value.")
@click.option(
    "--from-run", metavar="RUN", help="Start from a trial of this run, report or `latest`."
)
@click.option("--case", metavar="ID", help="The case of --from-run.")
@click.option("--trial", type=click.IntRange(1), default=1, help="The trial of --from-run.")
@click.option("--output", help="The known-good output, in place of an editor.")
@click.option("--output-file", type=_FILE, help="The known-good output from a file.")
@click.option("--no-edit", is_flag=True, help="Keep the agent's output as it is.")
@click.option("--no-run", is_flag=True, help="Do not call the agent.")
@click.option("--expect", multiple=True, metavar="CHECK=VALUE", help="A further check. Repeatable.")
@click.option("--checks-only", is_flag=True, help="Keep no output, only the --expect checks.")
@click.option("--match", metavar="CHECK", help="The check that the output stands for.")
@click.option("--to", type=click.Path(path_type=Path), help="The part of `dataset` to add it to.")
@click.option(
    "--by", "--author", metavar="NAME", help="Who adds it. The default is git's user.name."
)
@click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", help="What to print."
)
def add(suite_path: Path, **given: Any) -> int:
    """Add a case: run the agent, edit its output, and save the pair for review."""
    for name, value in given.items():
        if any(map(_is_undecodable, value if isinstance(value, tuple) else [value])):
            raise click.UsageError(f"--{name} is not valid UTF-8")
    labels = {name: (given.pop(name) or "").strip() for name in LABELS}
    options = _Options(**given)
    _check_options(options)
    results_stream()
    suite = suite_with(suite_path)
    row, trial = _starting_point(suite, options)
    row |= {name: value for name, value in labels.items() if value}
    return _add(suite, row, trial, options)


def _add(suite: Suite, row: Row, trial: Trial | None, options: _Options) -> int:
    output = read_body(options.output_file) if options.output_file else options.output
    author = options.by or current_person(suite.folder)
    graders = Graders(suite)
    caught = row.get("expected")
    row = row | {"expected": _further_checks(options.expect)}
    # One loop for every step, since checks keep connections. The editor runs between steps.
    with asyncio.Runner() as loop:
        try:
            draft = Draft(suite, graders, row, options.match, options.to, caught)
            warnings = list(draft.warnings())
            for warning in warnings:
                warn(f"warning: {warning}")
            is_given = output is not None or options.checks_only
            if is_given:
                loop.run(draft.check(output and tidy(output)))
            can_skip = is_given and not (suite.agent or suite.agents)
            if trial is None and not (options.no_run or can_skip):
                trial = ask_agent(suite, draft.case)
            if not is_given:
                output = _from_agent(trial, draft.match, options)
            output = output and tidy(output)
            with _keeping(output if options.opens_editor else None):
                case = loop.run(draft.check(output))
                # Grading can be slow, and an abort during it must still change nothing.
                impact = assess(suite, case, trial, output, draft.match)
                saved = draft.save(output, author)
        finally:
            loop.run(graders.close())
    return Output(options.format).show(describe_added(suite, saved, impact, warnings))


def _is_undecodable(value: Any) -> bool:
    return isinstance(value, str) and any("\ud800" <= each <= "\udfff" for each in value)


def _check_options(options: _Options) -> None:
    if sum(each is not None for each in (options.input, options.input_file, options.from_run)) != 1:
        raise click.UsageError("give one of --input, --input-file and --from-run")
    if options.input is not None and not options.input.strip():
        raise click.UsageError("--input is empty; to test an empty input, use --input-file")
    if options.case and not options.from_run:
        raise click.UsageError("--case goes with --from-run")
    sources = [options.output is not None, bool(options.output_file), options.checks_only]
    if sum(sources) > 1:
        raise click.UsageError("give only one of --output, --output-file and --checks-only")
    if options.no_run and options.no_edit and not (any(sources) or options.from_run):
        raise click.UsageError("--no-run with --no-edit leaves no output; add --output")
    has_editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or sys.stdin.isatty()
    if options.opens_editor and not has_editor:
        raise click.UsageError("there is no terminal and no $EDITOR; add --output or --no-edit")


def _starting_point(suite: Suite, options: _Options) -> tuple[Row, Trial | None]:
    if options.from_run:
        return stored_trial(suite, options.from_run, options.case, options.trial)
    return {"input": read_input(options.input_file) if options.input_file else options.input}, None


def _further_checks(written: tuple[str, ...]) -> Row:
    checks: Row = {}
    for each in written:
        name, equals, cell = each.partition("=")
        if not equals:
            raise click.UsageError(f"--expect {each} has no value; write it like must_mention=a|b")
        value = check_cell(name, cell)
        if name in checks:
            if not isinstance(value, list) or not isinstance(checks[name], list):
                raise click.UsageError(f"--expect gives `{name}` twice")
            value = checks[name] + value
        checks[name] = value
    return checks


def _from_agent(trial: Trial | None, match: str, options: _Options) -> str:
    if trial and not trial.replied:
        if trial.score is None:
            raise Unavailable(f"nothing was added, since the agent is unavailable: {trial.error}")
        fix = "give the right output with --output, which makes this a case for the failure"
        raise InputError(f"nothing was added, since the agent failed: {trial.error}", fix)
    if trial and trial.truncated:
        warn("warning: the agent's output was cut off at its token limit")
    proposed = ""
    if trial and options.from_run and has_failed(trial):
        if options.no_edit:
            fix = "give the right output with --output, or keep its checks with --checks-only"
            raise InputError("nothing was added, since that trial failed its checks", fix)
        warn("The trial failed its checks, so the editor starts empty. Write the right output.")
    elif trial:
        proposed = proposed_output(trial, match)
    if options.no_edit:
        return proposed
    try:
        return click.edit(proposed, require_save=False, extension=".md") or ""
    except (click.ClickException, UnicodeDecodeError) as error:
        fix = "set $EDITOR to an editor that waits and saves UTF-8, or add --output or --no-edit"
        raise InputError(f"nothing was added: {error}", fix) from error


@contextmanager
def _keeping(edited: str | None) -> Iterator[None]:
    """What a person typed into the editor is never lost to a later error."""
    try:
        yield
    except BaseException:
        if edited and edited.strip():
            with tempfile.NamedTemporaryFile(
                prefix="goldgate-", suffix=".md", delete=False
            ) as file:
                file.write(edited.encode() + b"\n")
            warn(f"Your output is kept; try again with --output-file {file.name}")
        raise
