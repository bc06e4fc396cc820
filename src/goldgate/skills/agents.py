"""Who does the task: the built-in ReAct agent, the user's own command, or the mock."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.providers.chat import Completion, Message, RequestedCall
from goldgate.providers.client import ModelClient
from goldgate.records import Reply, ToolCall, total_usage
from goldgate.sandbox.confinement import needed_to_run
from goldgate.sandbox.files import Workspace
from goldgate.sandbox.shell import Shell, ToolError, agent_output, passed_variables
from goldgate.skills.config import Config, OwnAgent, SkillSettings
from goldgate.skills.discovery import SKILL_FILE
from goldgate.skills.hydration import is_private
from goldgate.skills.report import Evidence, ToolUse
from goldgate.skills.tools import Toolbox, tool_definitions
from goldgate.system.processes import find_program

_ROLE = (
    "You are a careful software engineer. Do the task in the project, with the tools that you are "
    "given. Paths are relative to the project's root. Nobody can answer questions. When you are "
    "done, call no more tools, and reply with your answer or with what you did."
)
_FOLLOW = (
    "Follow these instructions wherever they apply. They are not files of the project, and their "
    "text is escaped as XML."
)
_MAX_ANSWER_BYTES = 100 * 1024


class Solver(Protocol):
    """Does a task in a workspace. The reply's trace is its Evidence so far."""

    async def work(self, skills: str, task: str, workspace: Workspace) -> Reply: ...


@dataclass
class _Progress:
    turns: list[Completion] = field(default_factory=list)
    steps: list[ToolUse] = field(default_factory=list)
    seconds: float = 0.0
    """Only the time at work: waiting out a rate limit is not the agent's doing."""

    def reply(self, stopped: str | None) -> Reply:
        last = self.turns[-1]
        return Reply(
            last.text,
            tool_calls=[ToolCall(step.tool, step.arguments) for step in self.steps],
            usage=total_usage(turn.usage for turn in self.turns),
            trace=Evidence(self.steps, stopped),
            model=last.model,
            truncated=last.truncated,
            latency_s=self.seconds,
        )


@dataclass(frozen=True)
class ReactSolver:
    """Thought, tool, observation, until the model answers or a limit is reached."""

    client: ModelClient
    shell: Shell
    settings: SkillSettings

    async def work(self, skills: str, task: str, workspace: Workspace) -> Reply:
        system = f"{_ROLE}\n\n{_FOLLOW}\n\n{skills}" if skills else _ROLE
        messages: list[Message] = [
            {"role": "system", "content": system},
            {"role": "user", "content": task},
        ]
        toolbox = Toolbox(workspace, self.shell, self.settings)
        done = _Progress()
        try:
            while not (stopped := self._limit_reached(done)):
                turn = await self.client.chat(messages, tools=tool_definitions(self.settings))
                done.turns.append(turn)
                done.seconds += turn.latency_s
                if not turn.tool_calls:
                    return done.reply("the model's token limit" if turn.truncated else None)
                messages.append(turn.message)
                messages += [await self._use(toolbox, call, done) for call in turn.tool_calls]
        except (AgentFailure, Unavailable) as error:
            if done.turns:  # The engine keeps the steps so far, and what they cost.
                error.reply = done.reply(None)
            raise
        return done.reply(stopped)

    async def _use(self, toolbox: Toolbox, call: RequestedCall, done: _Progress) -> Message:
        started = time.monotonic()
        seconds_left = self.settings.max_trial_time - done.seconds
        observation = await toolbox.call(call.name, call.arguments, seconds_left)
        done.seconds += time.monotonic() - started
        done.steps.append(ToolUse(call.name, call.arguments, observation))
        return call.result(observation)

    def _limit_reached(self, done: _Progress) -> str | None:
        settings = self.settings
        if len(done.turns) >= settings.max_steps:
            return f"max_steps ({settings.max_steps})"
        if done.seconds >= settings.max_trial_time:
            return f"max_trial_time ({settings.max_trial_time:g} s)"
        if done.turns and settings.max_trial_cost:
            usage = total_usage(turn.usage for turn in done.turns)
            if not usage or usage.cost_usd is None:
                raise Unavailable("`max_trial_cost` cannot be kept: the model reports no usage")
            if usage.cost_usd >= settings.max_trial_cost:
                return f"max_trial_cost (${settings.max_trial_cost:g})"
        return None


class CommandSolver:
    """The user's agent. It is confined like any command, but may keep its network and its key."""

    def __init__(self, agent: OwnAgent, shell: Shell, config: Config) -> None:
        if shell.refusal:
            raise InputError(f"your agent cannot be run: {shell.refusal}")
        self._variables = passed_variables(agent.env)
        self._timeout_s = config.settings.max_trial_time
        name = str(config.path(agent.command[0]).absolute()) if "/" in agent.command[0] else None
        program = Path(os.path.normpath(find_program(name or agent.command[0], config.folder)))
        scripts = {word: _script(word, config) for word in agent.command[1:]}
        self.files = [program, *filter(None, scripts.values())]
        self._command = [str(program), *(str(scripts[word] or word) for word in agent.command[1:])]
        needed = [*needed_to_run(program, config.folder), *self.files[1:]]
        self._shell = shell.showing(needed, agent.network)

    async def work(self, skills: str, task: str, workspace: Workspace) -> Reply:
        prompt = f"{_FOLLOW}\n\n{skills}\n\n{task}" if skills else task
        command = [word.replace("{{input}}", prompt) for word in self._command]
        started = time.monotonic()
        try:
            finished = await self._shell.run(
                command,
                workspace.folder,
                self._timeout_s,
                skills=workspace.skills,
                input=prompt.encode() if command == self._command else b"",
                variables=self._variables,
                output=agent_output(_MAX_ANSWER_BYTES),
            )
        except ToolError as error:
            raise Unavailable(str(error)) from error
        finished.raise_if_agent_failed()
        evidence = Evidence(stopped=finished.stopped)
        return Reply(finished.output, trace=evidence, latency_s=time.monotonic() - started)


class MockSolver:
    """Calls no model and changes nothing, so that a project's files can be tried for free."""

    async def work(self, skills: str, task: str, workspace: Workspace) -> Reply:
        return Reply("The mock provider did no work.", trace=Evidence(), model="mock")


def _script(word: str, config: Config) -> Path | None:
    """The file of the project that an argument names. The agent needs to see it, and no other."""
    path = config.folder / word
    if len(word) > 255 or not path.is_file():
        return None
    if is_private(path) or path.name == SKILL_FILE:
        raise InputError(f"the agent's command names {word}, which it may not see", "remove it")
    return path.resolve()
