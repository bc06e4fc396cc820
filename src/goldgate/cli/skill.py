"""`goldgate skill` and `goldgate eval`: does a skill make an agent better?"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from goldgate.cli.output import Output, show_progress, warn, with_output
from goldgate.errors import InputError
from goldgate.skills import scaffold
from goldgate.skills.config import Flow, load_config
from goldgate.skills.model_choice import DEFAULT_MODELS
from goldgate.skills.templates import CATEGORIES

# skill-bench's words for the same things.
_SYNONYMS = {"human": "text", "service_object": "crud", "active_record_model": "model"}
_POSITIVE = click.IntRange(min=1)

_category_option = click.option(
    "--category",
    "--template",
    type=click.Choice(CATEGORIES),
    help="The template: language-neutral by default, or one for Rails.",
)


def _provider_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    for name in reversed(DEFAULT_MODELS):
        option = click.option(f"--{name}", is_flag=True, help=f"The same as --provider {name}.")
        command = option(command)
    return command


def _ignore_cache(context: click.Context, option: click.Parameter, given: bool) -> None:
    if given:
        _warning("--cache is ignored: each trial is a real call, or the interval would be false")


def _refuse_pack(context: click.Context, option: click.Parameter, name: str | None) -> None:
    if name is not None:
        fix = "list the pack's folder under `skill_sources`, and give each skill with --skill"
        raise InputError("--pack is not supported", fix)


@click.group(context_settings={"token_normalize_func": lambda word: _SYNONYMS.get(word, word)})
def skill() -> None:
    """Measure whether a skill makes an agent better."""


@skill.command()
@click.option("--provider", type=click.Choice(list(DEFAULT_MODELS)), help="[default: mock]")
@_provider_flags
@click.option("--model", help="The model's name at that provider.")
@click.option("--base-url", help="Where the provider is served.")
@click.option("--force", is_flag=True, help="Replace an existing file.")
def init(
    provider: str | None, model: str | None, base_url: str | None, force: bool, **flags: bool
) -> None:
    """Write skill-bench.json."""
    named = {name for name, given in flags.items() if given} | ({provider} if provider else set())
    if len(named) > 1:
        raise click.UsageError(f"choose one provider, not {' and '.join(sorted(named))}")
    chosen = next(iter(named), "mock")
    if chosen == "mock" and (model or base_url):
        raise click.UsageError("--model and --base-url need a --provider")
    _announce([scaffold.write_config(Path(), chosen, model, base_url, force=force)])
    if chosen == "mock":
        warn("The mock provider measures nothing. Choose a real one with --provider NAME --force.")
    elif chosen != "ollama":
        warn(f"Put your key in the variable {chosen.upper()}_API_KEY, and not in the file.")


@skill.command("new")
@click.argument("name")
@_category_option
@click.option("--mode", type=click.Choice(["simple", "advanced", "rails"]), hidden=True)
def new_skill(name: str, category: str | None, mode: str | None) -> None:
    """Write skills/NAME/SKILL.md from a template."""
    _announce(scaffold.write_skill(Path(), name, category or _usual_category(mode)))


@skill.command("list")
@with_output
def list_skills(output: Output) -> int:
    """List the project's skills and evals."""
    from goldgate.skills.listing import describe_project

    faults: list[InputError] = []
    code = output.show(describe_project(load_config(Path()), faults))
    if faults:
        raise faults[0]
    return code


@skill.command()
@click.argument("name", metavar="[SKILL]", required=False)
@with_output
def history(name: str | None, output: Output) -> int:
    """List the past results of one skill, or of all, oldest first."""
    from goldgate.skills.history import past_runs
    from goldgate.skills.page import describe_past

    notes: list[str] = []
    return output.show(describe_past(past_runs(Path(), name, notes), notes))


@skill.command()
@click.argument("evals", metavar="[EVAL]...", nargs=-1)
@click.option("--skill", "skills", multiple=True, metavar="NAME", help="A skill. Repeatable.")
@click.option("--all", "every", is_flag=True, help="Run every eval.")
@click.option("--evals-dir", metavar="DIR", help="Run every eval under this folder.")
@click.option("--trials", type=_POSITIVE, help="Trials an arm.  [default: 3]")
@click.option("--confirm", is_flag=True, help="Confirm even a pass of one trial or of no gain.")
@click.option(
    "--max-trials", type=_POSITIVE, help="The most trials an arm to confirm.  [default: 24]"
)
@click.option(
    "--flow",
    type=click.Choice(get_args(Flow)),
    help="skill-bench's has one trial an arm, and no skill text for the baseline's judge.",
)
@click.option("--concurrency", type=_POSITIVE, help="Trials at once.  [default: 4]")
@click.option("--model", metavar="PROVIDER/NAME", help="The agent's model.")
@click.option("--judge", metavar="PROVIDER/NAME", help="The judge's model.  [default: the agent's]")
@click.option("--agent-command", metavar="COMMAND", help="Your own command-line agent.")
@click.option("--max-steps", type=_POSITIVE, help="Model calls a trial.  [default: 25]")
@click.option(
    "--max-cost",
    type=click.FloatRange(min=0, min_open=True),
    metavar="USD",
    help="Start no more trials once this is spent.",
)
@click.option(
    "--allow-host-execution",
    is_flag=True,
    help="Where bubblewrap is missing, run commands on this machine, unconfined.",
)
@click.option("--resume", is_flag=True, help="Go on with the latest run.")
@click.option("--summary", is_flag=True, hidden=True)
@click.option("--cache", is_flag=True, hidden=True, expose_value=False, callback=_ignore_cache)
@click.option("--pack", hidden=True, expose_value=False, callback=_refuse_pack)
@with_output
def run(
    evals: tuple[str, ...],
    skills: tuple[str, ...],
    every: bool,
    evals_dir: str | None,
    summary: bool,
    output: Output,
    **options: Any,
) -> int:
    """Run each EVAL without and with the skills, and judge both blind.

    EVAL is a name under evals/, or a path. Without --skill, each eval gets the skill that it names.
    """
    from goldgate.skills.experiment import evaluate_skill
    from goldgate.skills.page import describe

    if every and evals:
        raise click.UsageError("give either EVAL or --all")
    if not (every or evals or evals_dir):
        raise click.UsageError("name an EVAL, or add --all; `goldgate skill list` shows them")
    names = [*evals, *([f"{evals_dir}/"] if evals_dir else [])]
    with show_progress() as progress:
        report = evaluate_skill(names, skills, progress=progress, warn=_warning, **options)
    return (Output("json", output.files) if summary else output).show(describe(report))


@click.group("eval")
def eval() -> None:
    """Scaffold tasks for `skill run`."""


@eval.command("new")
@click.argument("name")
@_category_option
@click.option("--skill", "skill_name", metavar="NAME", help="The skill that it is for.")
@click.option("--runtime", type=click.Choice(["ruby", "rails"]), hidden=True)
def new_eval(name: str, category: str | None, skill_name: str | None, runtime: str | None) -> None:
    """Write evals/NAME/task.md and criteria.json from a template."""
    _announce(scaffold.write_eval(Path(), name, category or _usual_category(runtime), skill_name))


def _usual_category(framework: str | None) -> str:
    return "crud" if framework == "rails" else "default"


def _announce(paths: list[Path]) -> None:
    for path in paths:
        click.echo(f"Wrote {path}")


def _warning(note: str) -> None:
    warn(f"warning: {note}")
