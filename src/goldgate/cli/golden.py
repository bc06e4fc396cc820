"""`goldgate golden`: add, review, validate and measure the cases of a golden set."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from goldgate.cases.cases import Entry
from goldgate.cases.fields import Review
from goldgate.cli import options as flags
from goldgate.cli.golden_add import add
from goldgate.cli.golden_import import import_
from goldgate.cli.options import suite_with
from goldgate.cli.output import Output, suite_argument, warn, with_output
from goldgate.errors import InputError
from goldgate.reports.text import plain_text
from goldgate.suite.suite import Suite
from goldgate.system.user_code import run_blocking
from goldgate.workflows.golden import review as reviews
from goldgate.workflows.golden.coverage import describe_coverage, measure_coverage
from goldgate.workflows.golden.editing import changes_in, edit_case, editable_text
from goldgate.workflows.golden.labels import label_cases
from goldgate.workflows.golden.validation import describe_validation, validate_set

_OR_ALL = ", or all waiting ones that match a pattern like 'log-*'. Repeatable."


@click.group()
def golden() -> None:
    """Add, import, review, validate and measure golden cases."""


golden.add_command(add)
golden.add_command(import_)


@golden.command()
@suite_argument
@click.option("--approve", multiple=True, metavar="ID", help=f"Approve this case{_OR_ALL}")
@click.option("--reject", multiple=True, metavar="ID", help=f"Reject this case{_OR_ALL}")
@click.option(
    "--by", "--reviewer", metavar="NAME", help="Who reviews. The default is git's user.name."
)
@click.option("--note", help="Why, kept with the decision.")
@with_output
def review(
    suite_path: Path,
    approve: tuple[str, ...],
    reject: tuple[str, ...],
    by: str | None,
    note: str | None,
    output: Output,
) -> int:
    """Approve or reject cases that someone else added, or that an import proposed.

    With no decision it lists the cases that wait for one, and on a terminal asks about each.
    """
    suite = suite_with(suite_path)
    for case_id in set(approve) & set(reject):
        raise click.UsageError(f"{case_id} is both approved and rejected")
    if approve or reject:
        decisions = reviews.decisions_on(suite, approve, reject)
        reviewer = by or reviews.current_person(suite.folder)
        return output.show(
            reviews.describe_reviews(reviews.record_reviews(suite, decisions, reviewer, note))
        )
    pending = reviews.pending_cases(suite)
    if pending and output == Output("text", ()) and sys.stdin.isatty() and sys.stderr.isatty():
        reviewer = by or reviews.current_person(suite.folder)
        return output.show(reviews.describe_reviews(_ask_about(suite, pending, reviewer, note)))
    return output.show(reviews.describe_pending(suite, pending))


def _ask_about(
    suite: Suite, pending: list[Entry], reviewer: str, note: str | None
) -> dict[str, Review]:
    recorded: dict[str, Review] = {}
    for entry in pending:
        case_id = entry.case.id
        if reviews.is_author(entry, reviewer):
            warn(f"Skipped {case_id}: you added it, so it needs a second person.")
            continue
        while (answer := _ask(entry)) == "e":
            entry = _edited(suite, entry, reviewer)
        if answer == "q":
            break
        if answer != "s":
            decision: reviews.Decision = "approved" if answer == "a" else "rejected"
            seen = {case_id: entry.revision}
            recorded |= reviews.record_reviews(suite, {case_id: decision}, reviewer, note, seen)
    return recorded


def _ask(entry: Entry) -> str:
    warn(plain_text([reviews.describe_case(entry, whole=True)]))
    choices = click.Choice(["a", "r", "e", "s", "q"], case_sensitive=False)
    return str(click.prompt("Approve, reject, edit, skip or quit", "s", type=choices, err=True))


def _edited(suite: Suite, entry: Entry, editor: str) -> Entry:
    """Return the case after an edit. An edit that is refused opens again as it was typed."""
    case_id, seen = entry.case.id, entry.revision
    text = editable_text(entry)
    as_opened = changes_in(text, entry)
    typed = click.edit(text, extension=".yaml")
    while typed is not None:
        try:
            # Only what was typed is saved, so that others' changes to other fields stay.
            changes = {}
            for field, value in changes_in(typed, entry).items():
                if repr(value) != repr(as_opened.get(field)):
                    changes[field] = value
            return edit_case(suite, case_id, changes, editor, seen)
        except InputError as error:
            warn(f"error: {error}")
        current = reviews.find_cases(suite, [case_id])[0].entry
        if current.revision != seen:
            warn(plain_text([reviews.describe_case(current, whole=True)]))
            seen = current.revision
        if not click.confirm("Edit it again", default=True, err=True):
            return current
        typed = click.edit(typed, extension=".yaml", require_save=False)
    return entry


@golden.command()
@suite_argument
@click.option(
    "--skill",
    multiple=True,
    metavar="NAME=PATTERN",
    help="Give this skill to the cases whose id matches, like 'route=master/00[1-3]*'. Repeatable.",
)
@click.option("--scenario", multiple=True, metavar="NAME=PATTERN", help="Likewise. Repeatable.")
@with_output
def label(suite_path: Path, output: Output, **rules: tuple[str, ...]) -> int:
    """Give many cases their skill or scenario at once. The first pattern that matches holds."""
    if not (given := {field: each for field, each in rules.items() if each}):
        raise click.UsageError("Give --skill or --scenario.")
    return output.show(label_cases(suite_with(suite_path), given))


@golden.command()
@suite_argument
@click.option("--fix", is_flag=True, help="Correct the counts in metadata.yaml.")
@with_output
def validate(suite_path: Path, fix: bool, output: Output) -> int:
    """List every problem of the golden set. Calls no agent and no model."""
    result = run_blocking(validate_set(suite_with(suite_path), fix=fix))
    return output.show(describe_validation(result))


@golden.command()
@suite_argument
@click.option(
    "--check",
    is_flag=True,
    help="Exit 1 where an agent has fewer cases than its minimum, or no case guards a rule.",
)
@click.option(
    "--mutate",
    "prompts",
    multiple=True,
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Delete each rule of this prompt in turn, and list those that no case misses. Repeatable.",
)
@flags.trials
@flags.concurrency
@flags.settings
@flags.resume
@flags.dry_run
@flags.max_calls
@flags.max_cost
@with_output
def coverage(
    suite_path: Path,
    check: bool,
    prompts: tuple[Path, ...],
    trials: int | None,
    concurrency: int | None,
    settings: tuple[str, ...],
    output: Output,
    **limits: Any,
) -> int:
    """Show what each agent's cases cover, and the gaps. Only --mutate calls the agent."""
    suite = suite_with(suite_path, settings)
    if not prompts:
        if trials or concurrency or any(limits.values()):
            raise click.UsageError("The options of a run need --mutate.")
        return output.show(describe_coverage(measure_coverage(suite), check=check))
    from goldgate.cli.blame import search_page
    from goldgate.engine.suites import RunOptions
    from goldgate.workflows.causes.mutants import mutate
    from goldgate.workflows.causes.page import describe_mutation

    options = RunOptions(
        trials=trials, concurrency=concurrency, in_worker=True, outputs=output.files
    )
    workflow, describe = mutate(suite, options, prompts), partial(describe_mutation, check=check)
    return output.show(search_page(suite, workflow, describe, **limits))
