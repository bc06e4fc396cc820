"""The two arms of a skill evaluation: what they share, and how one of them makes a trial."""

import asyncio
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from goldgate.agents.agent import Agent
from goldgate.checks.judged.judge import Judge
from goldgate.errors import InputError
from goldgate.providers.client import ModelClient, seed_offset
from goldgate.providers.prices import has_price
from goldgate.records import Context, Reply
from goldgate.sandbox.confinement import SKILLS_MOUNT, Confinement, existing_paths, find_bubblewrap
from goldgate.sandbox.copies import Copy, Original
from goldgate.sandbox.shell import Shell, ToolError
from goldgate.skills.agents import CommandSolver, MockSolver, ReactSolver, Solver
from goldgate.skills.config import CONFIG_FILE, Config, OwnAgent
from goldgate.skills.discovery import skill_roots
from goldgate.skills.evals import Eval
from goldgate.skills.report import NOT_RUN, Evidence, TestRun
from goldgate.skills.selection import Pairing
from goldgate.suite.spec import ModelSpec
from goldgate.system.redaction import redact

MOCK = "mock"

_MAX_LISTED_FILES = 200
_ON_DISK = (
    "The paths in these instructions name files that you can read and run, but not change, in"
)
_OPT_IN = f'set "allow_host_execution": true in {CONFIG_FILE} to run them unconfined'


@dataclass(frozen=True)
class Setup:
    """Both arms use this shell, agent and judge."""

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


class Arm(Agent):
    """This is the engine's agent for one arm. The two arms differ only in `with_skill`."""

    keeps_time = True

    def __init__(
        self,
        pairings: Mapping[str, Pairing],
        solver: Solver,
        shell: Shell,
        test_timeout_s: float,
        *,
        with_skill: bool,
        earlier_trials: int,
    ) -> None:
        self._earlier_trials = earlier_trials
        self._pairings = pairings
        self._solver = solver
        self._shell = shell
        self._test_timeout_s = test_timeout_s
        self._with_skill = with_skill

    async def __call__(self, input: str, context: Context) -> Reply:
        pairing = self._pairings[context.case_id]
        # With one seed, the trials of the agent and the judge would repeat and show no noise.
        seed_offset.set(self._earlier_trials + context.trial - 1)
        skills = ""
        skill_files = None
        if self._with_skill:
            skills = pairing.context
            skill_files = pairing.files
        with Original(pairing.eval.files, skill_files).copy() as workspace:
            if workspace.skills:
                root = workspace.skills
                if self._shell.confinement:
                    root = Path(SKILLS_MOUNT)
                folders = ", ".join(f"{root}/{skill.name}" for skill in pairing.skills)
                skills += f"\n\n{_ON_DISK} {folders}."
            reply = await self._solver.work(skills, _task_message(pairing.eval), workspace)
            evidence: Evidence = reply.trace
            # Before the tests, whose by-products are not the agent's work.
            changes = await asyncio.to_thread(workspace.changes)
            evidence.files, evidence.diff = changes
            if pairing.eval.test_command:
                evidence.tests = await self._test(pairing.eval.test_command, workspace)
        reply.trace = msgspec.to_builtins(evidence)
        return reply

    async def _test(self, command: str, workspace: Copy) -> TestRun:
        try:
            finished = await workspace.test(
                self._shell, ["/bin/sh", "-c", command], self._test_timeout_s
            )
        except ToolError as error:
            return TestRun(command, None, f"{NOT_RUN}{error}")
        return TestRun(command, finished.exit_code == 0, finished.describe())


def _task_message(evaluation: Eval) -> str:
    parts = [evaluation.task.strip()]
    names = sorted(evaluation.files.keys() - {"task.md"})
    if names:
        listing = ["The project holds these files:", *names[:_MAX_LISTED_FILES]]
        if len(names) > _MAX_LISTED_FILES:
            listing.append("...")
        parts.append("\n".join(listing))
    parts.append(evaluation.sources)
    return "\n\n".join(part for part in parts if part)


def set_up(
    config: Config,
    pairings: Sequence[Pairing],
    notes: list[str],
    *,
    model: str | None,
    judge: str | None,
    agent_command: str | Sequence[str] | None,
    max_cost: float | None,
) -> Setup:
    """Choose what the arms share, and refuse what is wrong with it before any call."""
    settings = config.settings
    shell = _shell(config, pairings, notes)
    choice = config.agent_model(model)
    own = _own_agent(settings.agent, agent_command)
    agent_spec = None
    if own is None:
        agent_spec = choice.spec()
    judge_spec = config.judge_model(choice, judge).spec()
    if judge_spec is None or not (own or agent_spec):
        return Setup(shell, MockSolver(), None, MOCK, {"the model": MOCK})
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
        return Setup(shell, solver, grader, redact(shlex.join(own.command)), identity)
    assert agent_spec
    if settings.max_trial_cost:
        _require_prices(config, "`max_trial_cost`", agent_spec)
    client = ModelClient(agent_spec, **options)
    react = ReactSolver(client, shell, settings)
    return Setup(shell, react, grader, agent_spec.model, identity, client)


def _shell(config: Config, pairings: Sequence[Pairing], notes: list[str]) -> Shell:
    program, why_not = find_bubblewrap()
    if program:
        shown = existing_paths(config.path(name) for name in config.settings.sandbox_paths)
        hidden = [config.folder, config.folder / "evals", *skill_roots(config)]
        for each in pairings:
            if each.eval.case:  # Its path is that of an evals.json.
                hidden.append(each.eval.path.parent)
            else:
                hidden.append(each.eval.path)
            hidden += [skill.folder for skill in each.skills]
        return Shell(Confinement(program, shown, hidden))
    if config.settings.allow_host_execution:
        notes.append(
            f"{why_not}, so commands run on this machine, unconfined: "
            "they can reach your files, the network, the skill and the criteria"
        )
        return Shell(None)
    consequence = "commands are refused"
    if any(each.eval.test_command for each in pairings):
        consequence += ", and no eval with a `test_command` can pass"
    notes.append(f"{why_not}, so {consequence}; install it, or {_OPT_IN}")
    return Shell(None, f"commands are refused, since {why_not}; {_OPT_IN}")


def _own_agent(written: OwnAgent | None, command: str | Sequence[str] | None) -> OwnAgent | None:
    if command is None:
        return written
    if isinstance(command, str):
        try:
            command = shlex.split(command)
        except ValueError as error:
            cause = f"the agent's command cannot be read: {error}"
            raise InputError(cause, "mend its quotes") from None
    if not command:
        raise InputError("the agent's command is empty", "name a program")
    if written:
        return msgspec.structs.replace(written, command=list(command))
    return OwnAgent(command=list(command))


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
