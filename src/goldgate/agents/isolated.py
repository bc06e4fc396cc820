"""A Python agent in worker processes: one call at a time in each, and killed when it overruns."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from pathlib import Path
from typing import Any

import msgspec

from goldgate.agents.agent import Agent
from goldgate.agents.worker import Answer
from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.records import Context, Reply
from goldgate.system.files.json import encode
from goldgate.system.processes import describe_exit, kill_group


class IsolatedAgent(Agent):
    keeps_time = True  # Starting a worker and importing the agent are not part of a trial.

    def __init__(self, target: str, folder: Path, timeout_s: float, max_output_bytes: int) -> None:
        self._arguments = [target, str(folder.absolute()), str(max_output_bytes)]
        self._timeout_s = timeout_s
        self._workers: set[Process] = set()
        # A stack: the next turn of a conversation gets the worker that answered the last one.
        self._idle: list[Process] = []

    async def __call__(self, input: Any, context: Context) -> Reply:
        worker = self._idle.pop() if self._idle else await self._start()
        assert worker.stdin
        worker.stdin.write(encode([input, context]) + b"\n")
        try:
            async with asyncio.timeout(self._timeout_s):
                answer = await self._read(worker)
        except TimeoutError:
            await self._stop(worker)
            raise AgentFailure(f"timed out after {self._timeout_s:g} s") from None
        self._idle.append(worker)
        if answer.error is None:
            assert answer.reply
            return answer.reply
        error: Unavailable | AgentFailure
        error = Unavailable(answer.error) if answer.outage else AgentFailure(answer.error)
        error.reply = answer.reply
        raise error

    async def ready(self) -> None:
        if not self._workers:
            self._idle.append(await self._start())

    async def close(self) -> None:
        for worker in list(self._workers):
            await self._stop(worker)

    async def _start(self) -> Process:
        command = [sys.executable, "-P", "-m", "goldgate.agents.worker", *self._arguments]
        worker = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, start_new_session=True, limit=1 << 30
        )
        self._workers.add(worker)
        try:
            ready = await self._read(worker)
        except AgentFailure as error:
            fix = "mend the agent's file, so that Python can import it"
            raise InputError(f"cannot import {self._arguments[0]}: {error}", fix) from error
        if ready.refusal:
            raise InputError(*ready.refusal)
        return worker

    async def _read(self, worker: Process) -> Answer:
        assert worker.stdout
        line = await worker.stdout.readline()
        if not line.endswith(b"\n"):
            await asyncio.wait([asyncio.ensure_future(worker.wait())], timeout=1)
            raise AgentFailure(f"its process {describe_exit(await self._stop(worker))}")
        return msgspec.json.decode(line, type=Answer)

    async def _stop(self, worker: Process) -> int:
        kill_group(worker.pid)
        self._workers.discard(worker)
        assert worker.stdin
        worker.stdin.close()
        return await worker.wait()
