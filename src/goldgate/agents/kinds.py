"""Build the agents that a suite describes.

A built-in kind of agent is a subclass of Agent in this package, a field of AgentSpec, and an entry
of AGENT_KINDS. Both of those are in suite/spec.py.
"""

from collections.abc import Callable

from goldgate.agents.agent import Agent
from goldgate.agents.python import FunctionAgent
from goldgate.errors import InputError, suggest
from goldgate.suite.spec import AGENT_KINDS, AgentSpec
from goldgate.suite.suite import Suite

Agents = Callable[[str | None], Agent]
"""Given the name in a case's `agent` field, this returns the agent that serves the case."""


def agents_of(suite: Suite) -> Agents:
    """Return a lookup of the suite's agents, which builds each one when it is first needed."""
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
    """Return True if the agent runs code other than goldgate's in the process that calls it."""
    if spec.plugin:
        return True
    return bool(spec.python) and not _is_isolated(spec, suite)


def spec_for(name: str | None, suite: Suite) -> tuple[AgentSpec, tuple[str, ...]]:
    """Return the settings of the agent with this name, and the keys that lead to them."""
    if name in suite.agents:
        return suite.agents[name], ("agents", name)
    if suite.agent:
        return suite.agent, ("agent",)
    if name and suite.agents:
        error = InputError(f"a case names the unknown agent `{name}`", suggest(name, suite.agents))
    else:
        fix = "add one, like agent: {python: agent.py:answer}"
        error = InputError("the suite has no `agent`", fix)
    raise suite.place(error, "agents")


def _is_isolated(spec: AgentSpec, suite: Suite) -> bool:
    return (spec.isolation or suite.isolation) == "process"


def _build(spec: AgentSpec, suite: Suite) -> Agent:
    if spec.python and _is_isolated(spec, suite):
        from goldgate.agents.isolated import IsolatedAgent

        return IsolatedAgent(spec, suite)
    make = AGENT_KINDS.load(spec.kind)
    if not spec.plugin:
        agent: Agent = make(spec, suite)
        return agent
    try:
        return FunctionAgent(make(spec.plugin[spec.kind], suite))
    except InputError:
        raise
    except Exception as error:
        package = AGENT_KINDS.entry(spec.kind).package
        cause = f"the plugin {package} cannot make this agent: {type(error).__name__}: {error}"
        raise InputError(cause, "check its settings") from error
