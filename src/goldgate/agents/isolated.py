"""`isolation: process`: a Python agent in processes of its own, with one call at a time in each."""

import asyncio
import inspect
import time
from collections.abc import Callable
from functools import partial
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
from goldgate.system.redaction import known_secrets, protect
from goldgate.system.workers import Coordinator, Worker


class _Answer(msgspec.Struct):
    reply: Reply | None
    error: str | None = None
    outage: bool = False
    secrets: list[str] = []


class IsolatedAgent(Agent):
    keeps_time = True  # Starting a worker and importing the agent are not part of a trial.

    def __init__(self, spec: AgentSpec, suite: Suite) -> None:
        require_importable(suite, spec.python or "")
        self._spec = spec
        self._suite = for_another_process(suite)
        self._workers: set[Worker] = set()
        # A stack: the next turn of a conversation gets the worker that answered the last one.
        self._idle = [self._start()]

    async def __call__(self, input: Any, context: Context) -> Reply:
        worker = self._idle.pop() if self._idle else await asyncio.to_thread(self._start)
        await worker.connect()
        worker.send(encode([input, context]))
        try:
            async with asyncio.timeout(self._suite.timeout_s):
                answer = msgspec.json.decode(await worker.receive(), type=_Answer)
        except TimeoutError:
            worker.stop(at_once=True)
            raise AgentFailure(f"timed out after {self._suite.timeout_s:g} s") from None
        self._idle.append(worker)
        for secret in answer.secrets:
            protect(secret)
        if answer.error is None:
            assert answer.reply
            return answer.reply
        error: Unavailable | AgentFailure
        error = Unavailable(answer.error) if answer.outage else AgentFailure(answer.error)
        error.reply = answer.reply
        raise error

    async def close(self) -> None:
        while self._workers:
            worker = self._workers.pop()
            worker.stop(at_once=worker not in self._idle)

    def _start(self) -> Worker:
        self._workers.add(worker := Worker())
        worker.call(_load, self._spec, self._suite)
        return worker


def _load(coordinator: Coordinator, spec: AgentSpec, suite: Suite) -> None:
    function = load_agent(spec, suite)
    wants_context = takes_context(function)
    enter_users_directory(suite.folder)

    def answer_calls(message: bytes) -> None:
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        while message:
            input, context = msgspec.json.decode(message, type=tuple[Any, Context])
            call = partial(function, context=context) if wants_context else function
            answer = _answer(call, input, loop, suite.max_output_bytes)
            answer.secrets = [*known_secrets()]
            coordinator.send(encode(answer))
            message = coordinator.receive()

    coordinator.job = answer_calls


def _answer(
    function: Callable[[Any], Any], input: Any, loop: asyncio.AbstractEventLoop, most_bytes: int
) -> _Answer:
    try:
        started = time.perf_counter()
        value = function(input)
        if inspect.isawaitable(value):
            value = loop.run_until_complete(value)
        latency_s = time.perf_counter() - started
        reply = as_reply(value, asked=input)
        check_size(reply, most_bytes)
    except BaseException as error:
        so_far = getattr(error, "reply", None)
        kept = so_far if isinstance(so_far, Reply) else None
        return _Answer(kept, describe(error), is_outage(error))
    if reply.latency_s is None:
        reply.latency_s = latency_s
    return _Answer(reply)
