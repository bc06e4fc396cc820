"""From the suite's description of its agents to the agents themselves."""

from collections.abc import Callable
from typing import Any

from goldgate.agents.agent import Agent
from goldgate.agents.function import FunctionAgent
from goldgate.errors import InputError, suggest
from goldgate.suite.spec import AgentSpec, Suite
from goldgate.system.user_code import import_callable, split_target


def build_agent(spec: AgentSpec, suite: Suite) -> Agent:
    """Each kind is imported here, so that a suite pays only for its own."""
    if spec.python and (spec.isolation or suite.isolation) == "process":
        from goldgate.agents.isolated import IsolatedAgent

        split_target(spec.python)
        return IsolatedAgent(spec.python, suite.folder, suite.timeout_s, suite.max_output_bytes)
    if spec.python:
        return FunctionAgent(import_callable(spec.python, suite.folder))
    if spec.command:
        from goldgate.agents.command import CommandAgent

        return CommandAgent(spec.command, suite.folder, suite.max_output_bytes)
    if spec.http:
        from goldgate.agents.http import HttpAgent

        return HttpAgent(spec.http, suite)
    if spec.recorded:
        from goldgate.agents.recorded import RecordedAgent

        return RecordedAgent(suite.folder / spec.recorded, suite.folder)
    from goldgate.agents.model import ModelAgent

    return ModelAgent(spec, suite)


def spec_for(name: str | None, suite: Suite) -> tuple[AgentSpec, tuple[str, ...]]:
    """The agent that serves the cases which name this one, and its keys in the suite."""
    if name in suite.agents:
        return suite.agents[name], ("agents", name)
    if suite.agent:
        return suite.agent, ("agent",)
    if name and suite.agents:
        error = InputError(f"a case names the unknown agent `{name}`", suggest(name, suite.agents))
    else:
        error = InputError(
            "the suite has no `agent`", "add one, like agent: {python: agent.py:answer}"
        )
    raise suite.place(error, "agents")


class Agents(dict[str | None, Agent]):
    """The agent for each name that cases give. Each is built once, when first asked for."""

    def __init__(self, suite: Suite, override: Agent | Callable[..., Any] | None = None) -> None:
        self._suite = suite
        self._override = override
        self._built: dict[tuple[str, ...], Agent] = {}

    def __missing__(self, name: str | None) -> Agent:
        keys: tuple[str, ...] = ()
        if isinstance(self._override, Agent):
            return self._override  # Its maker closes it.
        if self._override:
            self._built.setdefault(keys, FunctionAgent(self._override))
        else:
            spec, keys = spec_for(name, self._suite)
            if keys not in self._built:
                try:
                    self._built[keys] = build_agent(spec, self._suite)
                except InputError as error:
                    raise self._suite.place(error, *keys, spec.kind) from error
        self[name] = self._built[keys]
        return self[name]

    async def close(self) -> None:
        for agent in self._built.values():
            await agent.close()
