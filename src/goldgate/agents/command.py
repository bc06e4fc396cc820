"""A program as an agent: the input on standard input, the answer from standard output."""

import asyncio
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from goldgate.agents.agent import Agent
from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.records import Context
from goldgate.system.files.json import encode
from goldgate.system.processes import describe_exit, kill_group

_EXIT_UNAVAILABLE = 75
_ERROR_TAIL = 2000
# How long output may trail a program's exit, when something that it started holds the pipe.
_DRAIN_S = 1.0


class CommandAgent(Agent):
    def __init__(self, command: Sequence[str], folder: Path, max_output_bytes: int) -> None:
        program = command[0]
        self._folder = folder.absolute()
        self._limit = max_output_bytes
        found = shutil.which(
            (folder / program).absolute() if Path(program).name != program else program
        )
        if not found:
            fix = "give the program and each argument as an item of its own; no shell is used"
            if (folder / program).is_file():
                fix = (
                    f"make it executable and write ./{Path(program).name}, or name its interpreter"
                )
            raise InputError(f"cannot run `{program}`", fix)
        self._command = [str(Path(found).absolute()), *command[1:]]

    async def __call__(self, input: Any, context: Context) -> str:
        loop = asyncio.get_running_loop()
        child = _Child(self._limit)
        try:
            transport, _ = await loop.subprocess_exec(
                lambda: child,
                *self._command,
                cwd=self._folder,
                env=os.environ | _variables(context),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Unavailable(f"cannot start {self._command[0]}: {error}") from error
        try:
            stdin: Any = transport.get_pipe_transport(0)
            stdin.write(input.encode(errors="replace") if isinstance(input, str) else encode(input))
            stdin.close()
            await child.finished.wait()
        finally:
            kill_group(transport.get_pid())
            try:
                await child.exited.wait()
            finally:
                transport.close()
        return self._answer(child, transport.get_returncode() or 0)

    def _answer(self, child: "_Child", code: int) -> str:
        if len(child.output) > self._limit:
            raise AgentFailure(f"it printed more than max_output_bytes ({self._limit:,})")
        if code:
            said = child.errors or child.output[-_ERROR_TAIL:]
            message = f"it {describe_exit(code)}: {said.decode(errors='replace').strip()}"
            fault = Unavailable if code == _EXIT_UNAVAILABLE else AgentFailure
            raise fault(message.removesuffix(": "))
        return child.output.decode(errors="replace").rstrip("\r\n")


def _variables(context: Context) -> dict[str, str]:
    return {
        "GOLDGATE_CASE_ID": context.case_id,
        "GOLDGATE_TRIAL": str(context.trial),
        "GOLDGATE_SESSION_ID": context.session_id,
        "GOLDGATE_TURN": str(context.turn),
        "GOLDGATE_METADATA": _ascii_json(context.metadata),
        "GOLDGATE_HISTORY": _ascii_json(context.history),
    }


def _ascii_json(value: Any) -> str:
    import json  # It escapes to ASCII, which any locale's environment can hold.

    return json.dumps(value, default=str)


class _Child(asyncio.SubprocessProtocol):
    """Keeps a bounded part of what the program prints."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.output = bytearray()
        self.errors = b""
        self.exited = asyncio.Event()
        self.finished = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.errors = (self.errors + data)[-_ERROR_TAIL:]
        elif len(self.output) <= self._limit:
            self.output += data
        if len(self.output) > self._limit:
            self.finished.set()

    def process_exited(self) -> None:
        self.exited.set()
        asyncio.get_running_loop().call_later(_DRAIN_S, self.finished.set)

    def connection_lost(self, exc: Exception | None) -> None:
        self.finished.set()
