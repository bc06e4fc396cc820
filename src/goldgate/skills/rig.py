"""What both arms share: the shell, the agent and the judge, checked before any call."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from goldgate.checks.judged.judge import Judge
from goldgate.errors import InputError
from goldgate.providers.client import ModelClient
from goldgate.providers.prices import has_price
from goldgate.sandbox.confinement import Confinement, find_bubblewrap
from goldgate.sandbox.shell import Shell
from goldgate.skills.attempt import Solver
from goldgate.skills.config import CONFIG_FILE, Config, OwnAgent
from goldgate.skills.discovery import skill_roots
from goldgate.skills.selection import Pairing
from goldgate.skills.solvers import CommandSolver, MockSolver, ReactSolver
from goldgate.suite.spec import ModelSpec
from goldgate.system.redaction import redact

MOCK = "mock"

_OPT_IN = f'set "allow_host_execution": true in {CONFIG_FILE} to run them unconfined'


@dataclass(frozen=True)
class Rig:
    shell: Shell
    solver: Solver
    judge: Judge | None
    agent_name: str
    identity: dict[str, Any]
    """What must be unchanged for a run to be resumed."""
    client: ModelClient | None = None

    async def close(self) -> None:
        for each in (self.client, self.judge):
            if each:
                await each.close()


def build_rig(
    config: Config,
    pairings: Sequence[Pairing],
    notes: list[str],
    *,
    model: str | None,
    judge: str | None,
    agent_command: str | Sequence[str] | None,
    max_cost: float | None,
) -> Rig:
    settings = config.settings
    shell = _shell(config, pairings, notes)
    choice = config.agent_model(model)
    own = _own_agent(settings.agent, agent_command)
    agent_spec = None if own else choice.spec()
    judge_spec = config.judge_model(choice, judge).spec()
    if judge_spec is None or not (own or agent_spec):
        return Rig(shell, MockSolver(), None, MOCK, {"the model": MOCK})
    if max_cost is not None:
        _require_prices(config, "--max-cost", agent_spec, judge_spec)
    options: dict[str, Any] = {"timeout_s": settings.max_trial_time, "prices": settings.prices}
    grader = Judge(judge_spec, **options)
    identity = _identity(config, shell, agent_spec) | {"the judge": grader.identity}
    if own:
        if settings.max_trial_cost:
            notes.append("`max_trial_cost` does not cover your own agent, whose cost is unknown")
        solver = CommandSolver(own, shell, config)
        identity["the agent"] = [own, [file.stat().st_mtime_ns for file in solver.files]]
        return Rig(shell, solver, grader, redact(shlex.join(own.command)), identity)
    assert agent_spec
    if settings.max_trial_cost:
        _require_prices(config, "`max_trial_cost`", agent_spec)
    client = ModelClient(agent_spec, **options)
    react = ReactSolver(client, shell, settings)
    return Rig(shell, react, grader, agent_spec.model, identity, client)


def _shell(config: Config, pairings: Sequence[Pairing], notes: list[str]) -> Shell:
    program, why_not = find_bubblewrap()
    if program:
        shown = [config.path(name).resolve() for name in config.settings.sandbox_paths]
        if absent := [path for path in shown if not path.exists()]:
            raise InputError(
                f"`sandbox_paths` names {absent[0]}, which does not exist", "remove it"
            )
        hidden = [config.folder, config.folder / "evals", *skill_roots(config)]
        for each in pairings:
            hidden.append(each.eval.path.parent if each.eval.case else each.eval.path)
            hidden += [skill.folder for skill in each.skills]
        return Shell(Confinement(program, shown, hidden))
    if config.settings.allow_host_execution:
        notes.append(
            f"{why_not}, so commands run on this machine, unconfined: "
            "they can reach your files, the network, the skill and the criteria"
        )
        return Shell(None)
    notes.append(f"{why_not}, so commands are refused; install it, or {_OPT_IN}")
    return Shell(None, f"commands are refused, since {why_not}; {_OPT_IN}")


def _own_agent(written: OwnAgent | None, command: str | Sequence[str] | None) -> OwnAgent | None:
    if command is None:
        return written
    try:
        words = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise InputError(
            f"the agent's command cannot be read: {error}", "mend its quotes"
        ) from None
    if not words:
        raise InputError("the agent's command is empty", "name a program")
    return msgspec.structs.replace(written, command=words) if written else OwnAgent(command=words)


def _require_prices(config: Config, limit: str, *specs: ModelSpec | None) -> None:
    for spec in specs:
        if spec and not has_price(spec, config.settings.prices):
            entry = f'"prices": {{"{spec.model}": {{"input": 2.5, "output": 10}}}}'
            fix = f"add its dollars for a million tokens to {CONFIG_FILE}, like {entry}"
            raise InputError(f"{limit} needs the price of {spec.model}", fix)


def _identity(config: Config, shell: Shell, spec: ModelSpec | None) -> dict[str, Any]:
    names = (
        *("max_steps", "max_trial_time", "max_trial_cost", "max_execution_time"),
        *("allowed_commands", "command_argument_constraints", "sandbox_paths"),
    )
    # Mending a key or an address after an outage must not bar a resume.
    model = spec and msgspec.structs.replace(spec, api_key=None, base_url=None, retries=0)
    return {f"`{name}`": getattr(config.settings, name) for name in names} | {
        "the model": model,
        "the sandbox": [bool(shell.confinement), bool(shell.refusal)],
    }
