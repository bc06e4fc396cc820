"""A Python process that runs users' code for goldgate, and the two ends of the line to it.

The worker has a session of its own. So Ctrl-C reaches only goldgate, which stops it in order, and
whatever the worker started can be killed with it. It keeps standard input, for `breakpoint()`.
"""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NoReturn

from goldgate.errors import AgentFailure, InputError
from goldgate.system.processes import describe_exit, divert_prints, kill_group
from goldgate.system.redaction import known_secrets, protect

_SIZE_BYTES = 8
_STOP = b"stop"
_TO_EXIT_S = 3
"""For a worker's exit handlers, such as one that sends off its traces."""


def _framed(message: bytes) -> bytes:
    return len(message).to_bytes(_SIZE_BYTES) + message


def _receive(line: socket.socket) -> bytes:
    """The next message. It is empty once the other end has gone."""

    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (piece := line.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionResetError
            data += piece
        return data

    with suppress(OSError):
        return exactly(int.from_bytes(exactly(_SIZE_BYTES)))
    return b""


class Worker:
    """goldgate's end. First `call` sets the worker up; then it takes messages on an event loop."""

    def __init__(self) -> None:
        self._line, theirs = socket.socketpair()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        # The worker finds modules where this process does, goldgate's own among them.
        path = [*map(str, sys.path)]
        script = f"import sys; sys.path[:] = {path!r}; import {__name__} as w; w.serve()"
        with theirs:
            theirs.set_inheritable(True)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", script, str(theirs.fileno())],
                stdout=2,
                pass_fds=[theirs.fileno()] if os.name == "posix" else (),
                close_fds=os.name == "posix",
                start_new_session=True,
            )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """What the function returns when the worker calls it with its `Coordinator` first."""
        try:
            with suppress(OSError):
                self._line.sendall(_framed(pickle.dumps((function, arguments))))
            if not (answer := _receive(self._line)):
                cause = f"the process that loads the suite's code {self.stop()}"
                raise InputError(cause, "mend that code, so that Python can import it")
            result, secrets = pickle.loads(answer)
            for secret in secrets:
                protect(secret)
            if isinstance(result, BaseException):
                raise result
        except BaseException:
            self.stop(at_once=True)
            raise
        return result

    async def connect(self) -> None:
        """End the set-up, and have the worker start on its job."""
        if not self._streams:
            self._streams = await asyncio.open_connection(sock=self._line)

    def send(self, message: bytes) -> None:
        assert self._streams
        self._streams[1].write(_framed(message))

    async def receive(self) -> bytes:
        """The worker's next message. Raises AgentFailure, saying how, once it has ended."""
        assert self._streams
        read = self._streams[0].readexactly
        try:
            return await read(int.from_bytes(await read(_SIZE_BYTES)))
        except (asyncio.IncompleteReadError, OSError):
            raise AgentFailure(f"its process {self.stop()}") from None

    def stop(self, *, at_once: bool = False) -> str:
        """End it, and all that it started. Returns how it ended."""
        if self._process.returncode is None:
            try:
                if not at_once:
                    with suppress(OSError):
                        self._line.send(_framed(_STOP))
                    with suppress(subprocess.TimeoutExpired):
                        self._process.wait(_TO_EXIT_S)
            finally:
                kill_group(self._process.pid)
                self._streams[1].close() if self._streams else self._line.close()
        return describe_exit(self._process.wait())


class Coordinator:
    """The worker's end. Set-up gives it a `job`, which gets the first message that is no call."""

    def __init__(self, line: socket.socket) -> None:
        self.job: Callable[[bytes], None] | None = None
        self._line = line
        self._sending = threading.Lock()
        self._inbox: SimpleQueue[bytes] = SimpleQueue()
        self._deliver: Callable[[bytes], object] = self._inbox.put
        self._delivering = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def receive(self) -> bytes:
        """The next message, or an empty one when it is time to stop."""
        return self._inbox.get()

    def deliver_to(self, handler: Callable[[bytes], object]) -> None:
        """From now on, hand each message to this function, on another thread."""
        with self._delivering:
            while not self._inbox.empty():
                handler(self._inbox.get())
            self._deliver = handler

    def send(self, message: bytes) -> None:
        with self._sending, suppress(OSError):
            self._line.sendall(_framed(message))

    def _listen(self) -> NoReturn:
        while message := _receive(self._line):
            with self._delivering, suppress(RuntimeError):
                self._deliver(b"" if message == _STOP else message)
        kill_group(os.getpid())  # goldgate was killed, and must leave no agent behind.
        os._exit(1)


def serve() -> None:
    """A worker's whole life."""
    line = socket.socket(fileno=int(sys.argv.pop()))
    line.set_inheritable(False)
    if os.name == "posix":  # A child that held the line would hide the worker's death.
        os.register_at_fork(after_in_child=line.close)
    divert_prints()
    coordinator = Coordinator(line)
    while (message := coordinator.receive()).startswith(pickle.PROTO):
        function, arguments = pickle.loads(message)
        try:
            result = function(coordinator, *arguments)
        except (InputError, OSError) as error:
            result = error
        coordinator.send(pickle.dumps((result, known_secrets())))
    if message and coordinator.job:
        coordinator.job(message)
