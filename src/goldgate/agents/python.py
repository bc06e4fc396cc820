"""A Python function as an agent: plain ones on threads, async ones on the run's loop."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from goldgate.agents.agent import Agent
from goldgate.errors import InputError, import_extra
from goldgate.records import Context
from goldgate.suite.spec import AgentSpec
from goldgate.suite.suite import Suite, load_function
from goldgate.system.user_code import ThreadPool, trial_threads


def python_agent(spec: AgentSpec, suite: Suite) -> Agent:
    assert spec.python
    if (spec.isolation or suite.isolation) == "process":
        from goldgate.agents.isolated import IsolatedAgent

        return IsolatedAgent(spec, suite)
    return FunctionAgent(load_agent(spec, suite))


def load_agent(spec: AgentSpec, suite: Suite) -> Callable[..., Any]:
    function = load_function(suite, spec.python or "")
    if not spec.otel:
        return function
    import_extra("opentelemetry.sdk.trace", "otel")
    from goldgate.agents.telemetry import traced

    return traced(function)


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
    in_process = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._takes_context = takes_context(function)
        self._is_async = inspect.iscoroutinefunction(function)
        self._threads = ThreadPool()

    def __call__(self, input: Any, context: Context) -> Awaitable[Any]:
        call = partial(self._function, context=context) if self._takes_context else self._function
        if self._is_async:
            return call(input)  # type: ignore[no-any-return]
        return (trial_threads.get() or self._threads).call(call, input)

    async def close(self) -> None:
        self._threads.close()
