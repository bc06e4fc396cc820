"""A worker is a Python process that runs users' code for goldgate. These are its two ends.

There is one protocol. goldgate asks the worker to call a function, and gets the result back. A
call may also set a `service`, which then exchanges a stream of messages until the worker stops.

The worker has a session of its own. So Ctrl-C reaches only goldgate, which stops it in order, and
whatever the worker started can be killed with it. It keeps standard input, for `breakpoint()`.
"""

import asyncio
import copyreg
import gc
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, NoReturn

import msgspec

from goldgate.errors import InputError
from goldgate.system.layout import in_ci
from goldgate.system.processes import describe_exit, divert_prints, kill_group, relay_prints
from goldgate.system.redaction import known_secrets, protect

_LENGTH_BYTES = 8
_READ_BYTES = 1 << 16
_SIGNAL_BASE = 128
"""A launcher whose child was killed exits with this plus the signal's number."""
# A worker gets this long for its exit handlers, such as one that sends off its traces.
_EXIT_WAIT_S = 3
# Its last prints get this long, since a program that outlives it may hold the pipe open.
_RELAY_WAIT_S = 1

# A suite holds UNSET, which pickle would otherwise look for in every module that is loaded.
copyreg.pickle(msgspec.UnsetType, lambda _: (resolve_name, ("msgspec:UNSET",)))


class WorkerDied(InputError):
    """The worker ended without an answer. While code is being loaded, that code is at fault."""

    def __init__(self, how: str) -> None:
        cause = f"the process that loads the suite's code {how}"
        super().__init__(cause, "mend that code, so that Python can import it")
        self.how = how

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerDied, (self.how,)


class Worker:
    """This is goldgate's end. Making one starts the process."""

    def __init__(self, launcher: Sequence[str] = ()) -> None:
        """The words of `launcher` go before the command, as those of a sandbox do."""
        self._has_launcher = bool(launcher)
        self._requests, their_requests = socket.socketpair()
        self._responses, their_responses = socket.socketpair()
        self._transports: list[asyncio.Transport] = []
        self._inbox: asyncio.Queue[bytes] = asyncio.Queue()
        # The worker finds modules where this process does, goldgate's own among them.
        path = [str(entry) for entry in sys.path]
        script = (
            f"import gc, sys; gc.disable(); sys.path[:] = {path!r}; "
            f"import {__name__} as workers; workers.serve()"
        )
        # The worker masks what Python prints, but not what other programs and C libraries do. So
        # all of it passes through here, unless a person's debugger may need the terminal.
        prints = subprocess.PIPE
        if os.isatty(2) and not in_ci():
            prints = 2
        with their_requests, their_responses:
            their_requests.set_inheritable(True)
            their_responses.set_inheritable(True)
            descriptors = [their_requests.fileno(), their_responses.fileno()]
            arguments = [str(descriptor) for descriptor in descriptors]
            is_posix = os.name == "posix"
            self._process = subprocess.Popen(
                [*launcher, sys.executable, "-P", "-c", script, *arguments],
                stdout=prints,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors if is_posix else (),
                close_fds=is_posix,
                start_new_session=True,
            )
        self._relay: threading.Thread | None = None
        if self._process.stdout:
            pipe = self._process.stdout
            self._relay = threading.Thread(target=relay_prints, args=[pipe], daemon=True)
            self._relay.start()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Have the worker call the function, with its Coordinator first, and return the result.

        An InputError or OSError that the function raises is raised here, and stops the worker.
        """
        try:
            with suppress(OSError):
                self._requests.sendall(_with_length(pickle.dumps((function, arguments))))
            response = _receive(self._responses)
            if not response:
                raise WorkerDied(self.stop())
            result, secrets = pickle.loads(response)
            for secret in secrets:
                protect(secret)
            if isinstance(result, BaseException):
                raise result
        except BaseException:
            self.stop(at_once=True)
            raise
        return result

    async def connect(self) -> None:
        """Stop making calls, and exchange messages with the worker's service from here on."""
        if not self._transports:
            self._transports.append(await _listen(self._requests, lambda message: None))
            self._transports.append(await _listen(self._responses, self._inbox.put_nowait))

    def send(self, message: bytes) -> None:
        """Send a message to the worker's service."""
        self._transports[0].write(_with_length(message))

    async def receive(self) -> bytes:
        """Return the service's next message. Raise WorkerDied once the process has ended."""
        message = await self._inbox.get()
        if not message:
            raise WorkerDied(self.stop())
        return message

    def post(self, message: bytes) -> None:
        """Send a message to the worker's service, where there is no event loop to `connect` to."""
        with suppress(OSError):
            self._requests.sendall(_with_length(message))

    def wait(self, timeout_s: float | None = None) -> bytes:
        """Block as `receive` waits, and raise TimeoutError if no message comes in time."""
        with suppress(ValueError), selectors.DefaultSelector() as selector:
            selector.register(self._responses, selectors.EVENT_READ)
            if not selector.select(timeout_s):
                raise TimeoutError
        message = _receive(self._responses)
        if not message:
            raise WorkerDied(self.stop())
        return message

    def interrupt(self) -> None:
        """Do to the worker and all that it started what Ctrl-C would."""
        if os.name == "posix" and self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGINT)

    def stop(self, *, at_once: bool = False, patience_s: float = 0) -> str:
        """End the worker and all that it started, and return how it ended, in words."""
        if self._process.returncode is None:
            try:
                if not at_once:
                    with suppress(OSError):
                        self._requests.shutdown(socket.SHUT_WR)
                    with suppress(subprocess.TimeoutExpired):
                        self._process.wait(_EXIT_WAIT_S + patience_s)
            finally:
                kill_group(self._process.pid)
                for connection in self._transports or (self._requests, self._responses):
                    connection.close()
        code = self._process.wait()
        if self._relay:
            self._relay.join(_RELAY_WAIT_S)
            self._relay = None
        if self._has_launcher and code > _SIGNAL_BASE:
            code = _SIGNAL_BASE - code
        return describe_exit(code)


class Coordinator:
    """This is the worker's end, through which it reaches goldgate."""

    def __init__(self, requests: socket.socket, responses: socket.socket) -> None:
        self.service: Callable[[bytes], None] | None = None
        """This is called with the first message that is not a call, and serves all the rest."""
        self._requests = requests
        self._responses = responses
        self._sending = threading.Lock()
        threading.Thread(target=self._end_with_goldgate, daemon=True).start()

    def receive(self) -> bytes:
        """Return the next message, or an empty one when it is time to stop."""
        return _receive(self._requests)

    async def deliver_to(self, handler: Callable[[bytes], object]) -> None:
        """Hand each further message to the handler, on the event loop."""
        self._transport = await _listen(self._requests, handler)

    def send(self, message: bytes) -> None:
        """Send a message from any thread. It arrives even if the process ends right after."""
        with self._sending, suppress(OSError):
            self._responses.sendall(_with_length(message))

    def fork(self) -> int:
        """Fork as `os.fork` does, and let the child send messages while the parent is silent."""
        responses = self._responses.dup()
        with warnings.catch_warnings(action="ignore"):  # Our own thread holds no lock.
            pid = os.fork()
        if pid:
            responses.close()
        else:
            self._responses = responses
        return pid

    def _end_with_goldgate(self) -> NoReturn:
        # Nothing is ever sent this way, so the read returns only when goldgate has gone.
        _receive(self._responses)
        # Under a launcher, this process may not be its group's leader.
        if sys.platform == "win32":
            kill_group(os.getpid())
        else:
            kill_group(os.getpgrp())
        os._exit(1)


def serve() -> None:
    """Answer goldgate's calls, and then run the service if one was set. This is a worker's main."""
    responses = socket.socket(fileno=int(sys.argv.pop()))
    requests = socket.socket(fileno=int(sys.argv.pop()))
    for connection in (requests, responses):
        connection.set_inheritable(False)
        if os.name == "posix":  # A child that held the socket would hide the worker's death.
            os.register_at_fork(after_in_child=connection.close)
    divert_prints()
    coordinator = Coordinator(requests, responses)
    message = coordinator.receive()
    while message.startswith(pickle.PROTO):
        function, arguments = pickle.loads(message)
        if not gc.isenabled():  # All that is loaded so far is goldgate's, and is never garbage.
            gc.freeze()
            gc.enable()
        try:
            result = function(coordinator, *arguments)
        except (InputError, OSError) as error:
            result = error
        coordinator.send(pickle.dumps((result, known_secrets())))
        message = coordinator.receive()
    if message and coordinator.service:
        coordinator.service(message)


def _with_length(message: bytes) -> bytes:
    return len(message).to_bytes(_LENGTH_BYTES) + message


def _receive(connection: socket.socket) -> bytes:
    """Wait for the next message. It is empty once the other end has gone."""
    try:
        length = int.from_bytes(_read_exactly(connection, _LENGTH_BYTES))
        return _read_exactly(connection, length)
    except OSError:
        return b""


def _read_exactly(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        piece = connection.recv(size - len(data), socket.MSG_WAITALL)
        if not piece:
            raise ConnectionResetError
        data += piece
    return data


async def _listen(
    connection: socket.socket, handler: Callable[[bytes], object]
) -> asyncio.Transport:
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_connection(lambda: _Listener(handler), sock=connection)
    return transport


class _Listener(asyncio.BufferedProtocol):
    """This hands each whole message to a handler, and an empty one when the other end has gone."""

    def __init__(self, handler: Callable[[bytes], object]) -> None:
        self._handler = handler
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._unread = bytearray()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._unread += self._buffer[:nbytes]
        while True:
            end = _LENGTH_BYTES + int.from_bytes(self._unread[:_LENGTH_BYTES])
            if len(self._unread) < end:
                return
            self._handler(bytes(self._unread[_LENGTH_BYTES:end]))
            del self._unread[:end]

    def connection_lost(self, exc: Exception | None) -> None:
        self._handler(b"")
