"""A Python function is an agent. A plain one runs on a thread, and an async one on the loop."""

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
    """Import the suite's function, and return it as an agent that runs in this process."""
    return FunctionAgent(load_agent(spec, suite))


def load_agent(spec: AgentSpec, suite: Suite) -> Callable[..., Any]:
    """Import the function. With `otel: true`, wrap it so that its spans become its trace."""
    function = load_function(suite, spec.python or "")
    if not spec.otel:
        return function
    import_extra("opentelemetry.sdk.trace", "otel")
    from goldgate.agents.telemetry import traced

    return traced(function)


def takes_context(function: Callable[..., Any]) -> bool:
    """Return True if the function wants a `context`. Refuse one that cannot take an input."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return False
    wanted = "context" in list(signature.parameters)[1:]
    try:
        if wanted:
            signature.bind("input", context=None)
        else:
            signature.bind("input")
    except TypeError as error:
        name = getattr(function, "__name__", "the agent")
        fix = f"define it as {name}(input) or {name}(input, context)"
        raise InputError(f"`{name}` cannot be called with a case's input: {error}", fix) from error
    return wanted


class FunctionAgent(Agent):
    """This calls the user's function in the current process."""

    in_process = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._takes_context = takes_context(function)
        self._is_async = inspect.iscoroutinefunction(function)
        self._threads = ThreadPool()

    def __call__(self, input: Any, context: Context) -> Awaitable[Any]:
        call = self._function
        if self._takes_context:
            call = partial(call, context=context)
        if self._is_async:
            return call(input)  # type: ignore[no-any-return]
        threads = trial_threads.get() or self._threads
        return threads.call(call, input)

    def stop_abandoned(self) -> None:
        """Stop the calls that timed out, which could otherwise act during later trials."""
        threads = trial_threads.get() or self._threads
        threads.stop_abandoned()

    async def close(self) -> None:
        self._threads.close()
