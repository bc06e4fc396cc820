"""From the suite's description of its agents to the agents themselves, of whatever kind."""

from collections.abc import Callable

from goldgate.agents.agent import Agent
from goldgate.agents.python import FunctionAgent
from goldgate.errors import InputError, suggest
from goldgate.suite.spec import AGENT_KINDS, AgentSpec
from goldgate.suite.suite import Suite

Agents = Callable[[str | None], Agent]
"""Gives the agent for the cases that name this one."""


def agents_of(suite: Suite) -> Agents:
    """Each is built once, when first asked for, so that a suite pays only for its own kinds."""
    built: dict[tuple[str, ...], Agent] = {}

    def agent(name: str | None) -> Agent:
        spec, keys = spec_for(name, suite)
        if keys not in built:
            try:
                built[keys] = _build(spec, suite)
            except InputError as error:
                raise suite.place(error, *keys, spec.kind) from error
        return built[keys]

    return agent


def runs_users_code(spec: AgentSpec, suite: Suite) -> bool:
    """Whether the agent would run code other than goldgate's in the process that calls it."""
    return bool(spec.plugin or (spec.python and (spec.isolation or suite.isolation) != "process"))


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


def _build(spec: AgentSpec, suite: Suite) -> Agent:
    make = AGENT_KINDS.load(spec.kind)
    if not spec.plugin:
        agent: Agent = make(spec, suite)
        return agent
    try:
        return FunctionAgent(make(spec.plugin[spec.kind], suite))
    except InputError:
        raise
    except Exception as error:
        cause = f"the plugin {AGENT_KINDS.entry(spec.kind).package} cannot make this agent"
        raise InputError(
            f"{cause}: {type(error).__name__}: {error}", "check its settings"
        ) from error
