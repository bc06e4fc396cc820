"""What one trial acts on: its copy of the workspace, and the suite's `environment`."""

import asyncio
import inspect
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import Context as Variables
from contextvars import copy_context
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from goldgate.errors import InputError, Unavailable
from goldgate.records import Context, Reply
from goldgate.suite.suite import Suite, load_function
from goldgate.system.files.json import check_depth, encode, plain
from goldgate.system.user_code import ENVIRONMENT, ThreadPool, call_helper, trial_threads

if TYPE_CHECKING:
    from goldgate.sandbox.copies import Copy

_LAST_CHANCE_S = 3
_live: set["Environment"] = set()


class Environments:
    """This opens an environment for each trial of a suite."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.original = None
        if suite.workspace:
            from goldgate.sandbox.copies import SuiteFolder

            self.original = SuiteFolder(suite)
        self.function: Callable[..., Any] | None = None
        self.takes_context = False
        if suite.environment:
            try:
                self.function = load_function(suite, suite.environment)
                self.takes_context = _takes_context(self.function)
            except InputError as error:
                raise suite.place(error, "environment") from error

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator["Environment"]:
        """Set-up raises Unavailable. A failed tear-down is left in the environment's `fault`."""
        environment = Environment(self, context)
        tokens = []
        try:
            variables = await environment.call(environment.ready)
            # What the set-up put in context variables is for the agent and its tools to read.
            tokens = [(variable, variable.set(value)) for variable, value in variables.items()]
            yield environment
        finally:
            for variable, token in tokens:
                with suppress(ValueError):  # The task is being discarded.
                    variable.reset(token)
            environment.release()
        try:
            await environment.call(environment.ended)
        except Unavailable as error:
            environment.fault = error

    async def close(self) -> None:
        """Wait for every tear-down that is still going on, as after Ctrl-C."""
        if ending := [each for each in _live if each.source is self]:
            for each in ending:
                each.release()
            await asyncio.wait([each.life for each in ending], timeout=self.suite.timeout_s)


def _takes_context(function: Callable[..., Any]) -> bool:
    """Return True if the function wants the context. Any other parameter keeps its default."""
    signature = inspect.signature(function)
    with suppress(TypeError):
        signature.bind()
        return [*signature.parameters][:1] == ["context"]
    try:
        signature.bind("context")
    except TypeError as error:
        fix = "define it with no argument, or with the trial's `context` alone"
        raise InputError(f"the environment cannot be called: {error}", fix) from error
    return True


class Environment:
    """This is one trial's environment.

    It lives in a task of its own, so that cancelling the trial cannot cut its tear-down short.
    Plain functions, the agent's too, share one thread, as an SQLite connection demands.
    """

    def __init__(self, source: Environments, context: Context) -> None:
        self.source = source
        self.context = context
        self.value: Any = None
        self.fault: Unavailable | None = None
        self._copy: Copy | None = None
        self._threads = ThreadPool()
        self._variables = copy_context()
        self._is_ready, self._is_released = asyncio.Event(), asyncio.Event()
        self._may_cancel = False
        self._error: BaseException | None = None
        self.exit_now: Callable[[], object] | None = None
        self.life = asyncio.ensure_future(self._live())
        _live.add(self)

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await call_helper(self.source.suite.timeout_s, ENVIRONMENT, function, *arguments)

    async def ready(self) -> Variables:
        await self._is_ready.wait()
        if self._error:
            raise self._error
        return self._variables

    async def ended(self) -> None:
        await asyncio.shield(self.life)
        if self._error:
            raise self._error

    def release(self) -> None:
        self._is_released.set()
        if self._may_cancel:
            self._may_cancel = False
            self.life.cancel()

    async def context_for(self, in_process: bool) -> Context:
        """Return the agent's context. Another process gets the settings in place of the value."""
        env = self.value if in_process else await self.call(self._ask, "settings")
        return msgspec.structs.replace(self.context, env=env)

    async def observe(self, reply: Reply, is_last: bool) -> None:
        """Put the state in the reply, and after the last turn the workspace's diff."""
        if self.source.function:
            reply.state = await self.call(self._ask, "state")
        if is_last and self._copy:
            changes = await self.call(self._threads.call, self._copy.changes)
            reply.diff, reply.commands = changes.diff, {}

    async def _ask(self, name: str) -> Any:
        """Return the environment's `state` or `settings`, from a method, a field or a dict."""
        found = getattr(self.value, name, None)
        if found is None and isinstance(self.value, dict):
            found = self.value
        elif callable(found):
            found = await self._threads.call(found)
        if inspect.isawaitable(found):
            found = await found
        if name == "state":
            found = _from_database(found)
        found = plain(found)
        check_depth(found)
        if len(encode(found)) > (limit := self.source.suite.max_output_bytes):
            raise Unavailable(f"its {name} is over max_output_bytes ({limit:,})")
        return found

    async def _live(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                await self._set_up(stack)
                self._is_ready.set()
                await self._is_released.wait()
        except BaseException as error:
            self._error = error if isinstance(error, Exception) else Unavailable(repr(error))
        finally:
            self._is_ready.set()
            self._threads.close()
            _live.discard(self)

    async def _set_up(self, stack: AsyncExitStack) -> None:
        source, variables = self.source, self._variables
        variables.run(trial_threads.set, self._threads)
        if source.original:
            from goldgate.sandbox.copies import trial_copy

            copy = self._copy = await self._enter(source.original.copy(), stack)
            variables.run(trial_copy.set, copy)
            self.context = msgspec.structs.replace(self.context, workspace=str(copy.folder))
        if not source.function or self._is_released.is_set():
            return
        function = source.function
        if source.takes_context:
            function = partial(function, self.context)
        made = await self._threads.call(variables.run, function)
        if inspect.isgenerator(made):
            made = contextmanager(partial(iter, made))()
        elif inspect.isasyncgen(made):
            made = asynccontextmanager(partial(aiter, made))()
        if hasattr(made, "__aenter__") or inspect.isawaitable(made):
            before = copy_context()
            self._may_cancel = True  # Unlike a thread, a set-up that hangs here can be stopped.
            try:
                if hasattr(made, "__aenter__"):
                    self.value = await stack.enter_async_context(made)
                else:
                    self.value = await made
            finally:
                self._may_cancel = False
            for variable, value in copy_context().items():
                if before.get(variable, before) is not value:
                    variables.run(variable.set, value)
        elif hasattr(made, "__enter__"):
            self.value = await self._enter(made, stack)
            self.exit_now = partial(variables.run, made.__exit__, None, None, None)
        else:
            self.value = made

    async def _enter(self, manager: Any, stack: AsyncExitStack) -> Any:
        """Enter a context manager that is never told of errors, so its whole tear-down runs."""
        run = self._variables.run
        value = await self._threads.call(run, manager.__enter__)
        stack.push_async_callback(self._threads.call, run, manager.__exit__, None, None, None)
        return value


def _from_database(value: Any) -> Any:
    """Turn a driver's rows and decimals into plain values, so that they are not stored as text."""
    if isinstance(value, Decimal):
        return float(value)
    row = getattr(value, "_mapping", value)  # SQLAlchemy's
    if isinstance(row, Mapping | sqlite3.Row):
        return {key: _from_database(each) for key, each in dict(row).items()}
    if isinstance(value, list | tuple):
        return [_from_database(each) for each in value]
    return value


def tear_down_now() -> None:
    """Tear down the synchronous environments of a process that is ending without its event loop."""
    threads = [threading.Thread(target=each.exit_now, daemon=True) for each in _live.copy()]
    deadline = time.monotonic() + _LAST_CHANCE_S
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
