"""With `isolation: process`, each call of a Python agent has a worker to itself."""

import asyncio
import inspect
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec

from goldgate.agents.agent import Agent
from goldgate.agents.faults import describe, is_outage
from goldgate.agents.python import load_agent, takes_context
from goldgate.agents.replies import as_reply, check_size
from goldgate.errors import AgentFailure, Unavailable
from goldgate.records import Context, Reply
from goldgate.suite.spec import AgentSpec
from goldgate.suite.suite import Suite, for_another_process, require_importable
from goldgate.system.files.json import encode
from goldgate.system.importing import enter_users_directory
from goldgate.system.user_code import ThreadPool
from goldgate.system.workers import Coordinator, Worker, WorkerDied

_Outcome = tuple[Reply | None, str | None, bool]
"""This holds a reply, an error's message if there was one, and whether that was an outage."""

_agent: Callable[..., Any]
"""In a worker, this is the user's function."""
_wants_context: bool


class IsolatedAgent(Agent):
    """This starts as many workers as there are calls at once, and reuses them."""

    keeps_time = True  # Starting a worker and importing the agent are not part of a trial.

    def __init__(self, spec: AgentSpec, suite: Suite) -> None:
        require_importable(suite, spec.python or "")
        self._spec = spec
        self._suite = for_another_process(suite)
        self._threads = ThreadPool()
        self._workers: set[Worker] = set()
        # This is a stack, so the next turn of a conversation gets the worker of the last one.
        self._idle = [self._start_worker()]

    async def __call__(self, input: Any, context: Context) -> Reply:
        if self._idle:
            worker = self._idle.pop()
        else:
            worker = await self._threads.call(self._start_worker)
        request = encode([input, context])
        limit_s = self._suite.timeout_s
        try:
            async with asyncio.timeout(limit_s):
                response = await self._ask(worker, request)
        except TimeoutError:
            worker.stop(at_once=True)
            raise AgentFailure(f"timed out after {limit_s:g} s") from None
        except WorkerDied as death:
            raise AgentFailure(f"its process {death.how}") from None
        self._idle.append(worker)

        outcome: _Outcome = msgspec.json.decode(response, type=_Outcome)
        reply, message, was_outage = outcome
        if message is None:
            assert reply
            return reply
        error = Unavailable(message) if was_outage else AgentFailure(message)
        error.reply = reply
        raise error

    async def _ask(self, worker: Worker, request: bytes) -> bytes:
        """Have the worker answer. In a suite with `replay`, it borrows the trial's log of calls."""
        most_bytes = self._suite.max_output_bytes
        if not self._suite.replay:
            outcome: bytes = await self._threads.call(worker.call, _answer, request, most_bytes)
            return outcome
        from goldgate.replay.trial import lend_log, take_back_log

        outcome, log = await self._threads.call(
            worker.call, _answer_with_log, request, most_bytes, lend_log()
        )
        take_back_log(log)
        return outcome or encode([None, "its replay was stopped", True])

    async def close(self) -> None:
        while self._workers:
            worker = self._workers.pop()
            worker.stop(at_once=worker not in self._idle)
        self._threads.close()

    def _start_worker(self) -> Worker:
        worker = Worker()
        self._workers.add(worker)
        worker.call(_load, self._spec, self._suite)
        return worker


def _load(_: Coordinator, spec: AgentSpec, suite: Suite) -> None:
    """Import the agent into this worker."""
    global _agent, _wants_context
    if suite.replay:
        from goldgate.replay import hooks, unseen

        hooks.install()
        with unseen.loading_agent():
            _agent = load_agent(spec, suite)
    else:
        _agent = load_agent(spec, suite)
    _wants_context = takes_context(_agent)
    enter_users_directory(suite.folder)


def _answer(_: Coordinator, request: bytes, most_bytes: int) -> bytes:
    """Call the agent on this worker's main thread, and return the outcome as JSON."""
    input, context = msgspec.json.decode(request, type=tuple[Any, Context])
    loop = _event_loop()
    extra = {"context": context} if _wants_context else {}
    try:
        started = time.perf_counter()
        value = _agent(input, **extra)
        if inspect.isawaitable(value):
            value = loop.run_until_complete(value)
        latency_s = time.perf_counter() - started
        reply = as_reply(value, asked=input)
        check_size(reply, most_bytes)
    except BaseException as error:
        partial_reply = getattr(error, "reply", None)
        if not isinstance(partial_reply, Reply):
            partial_reply = None
        return encode([partial_reply, describe(error), is_outage(error)])
    if reply.latency_s is None:
        reply.latency_s = latency_s
    return encode([reply, None, False])


def _answer_with_log(
    coordinator: Coordinator, request: bytes, most_bytes: int, log: bytes
) -> tuple[bytes, bytes]:
    """Call the agent under its trial's recorder, and return the outcome and the recorder's log."""
    from goldgate.replay.trial import call_with_log

    return call_with_log(log, partial(_answer, coordinator, request, most_bytes), _event_loop())


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """Return the one loop that all calls in this worker share."""
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop
