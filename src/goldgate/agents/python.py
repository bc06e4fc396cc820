"""A Python function as an agent: plain ones on threads, async ones on the run's loop."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from goldgate.agents.agent import Agent
from goldgate.errors import InputError
from goldgate.records import Context
from goldgate.suite.python import load_function
from goldgate.suite.spec import AgentSpec, Suite
from goldgate.system.threads import ThreadPool


def python_agent(spec: AgentSpec, suite: Suite) -> Agent:
    assert spec.python
    if (spec.isolation or suite.isolation) == "process":
        from goldgate.agents.isolated import IsolatedAgent

        return IsolatedAgent(spec.python, suite)
    return FunctionAgent(load_function(suite, spec.python))


def takes_context(function: Callable[..., Any]) -> bool:
    """Whether to pass `context`. A function that cannot take the input is refused."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return False
    wanted = "context" in list(signature.parameters)[1:]
    try:
        signature.bind("input", **({"context": None} if wanted else {}))
    except TypeError as error:
        name = getattr(function, "__name__", "the agent")
        fix = f"define it as {name}(input) or {name}(input, context)"
        raise InputError(f"`{name}` cannot be called with a case's input: {error}", fix) from error
    return wanted


class FunctionAgent(Agent):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._takes_context = takes_context(function)
        self._is_async = inspect.iscoroutinefunction(function)
        self._threads = ThreadPool()

    def __call__(self, input: Any, context: Context) -> Awaitable[Any]:
        call = partial(self._function, context=context) if self._takes_context else self._function
        return call(input) if self._is_async else self._threads.call(call, input)

    async def close(self) -> None:
        self._threads.close()
