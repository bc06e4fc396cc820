"""Notice what an agent does that cannot be recorded: other hosts, processes and local models.

A trial that does any of these is never replayed, since a replay would do it once more. In a replay
it is refused before it happens. A call that belongs to no known trial puts every trial of the
process in doubt.
"""

import os
import socket
import ssl
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import wraps
from multiprocessing.process import BaseProcess, active_children
from pathlib import Path
from typing import Any

from goldgate.providers.client import Recording, recording
from goldgate.replay.recorder import UNWATCHED, Recorder, Tap

# What these modules send is no act of the agent's: they export traces, sign in, or fetch a
# library's own data. The pools of httpx send a last word when they close.
_HOUSEKEEPING = (
    *("agents.tracing.processors", "langsmith.client", "langsmith._internal._background_thread"),
    *("langsmith.env", "opentelemetry.exporter", "langfuse._task_manager", "posthog.consumer"),
    *("sentry_sdk.transport", "ddtrace.internal.writer", "logfire._internal.exporters"),
    *("google.oauth2._client", "azure.identity", "tiktoken.load", "huggingface_hub.file_download"),
    *("litellm.litellm_core_utils.get_model_cost_map", "httpcore"),
)
_STARTS_PROCESSES = ("subprocess", "asyncio", "multiprocessing", "concurrent", "goldgate.replay")
_HARMLESS_STARTERS = ("goldgate", "platform", "ctypes", "uuid")
_LOCAL_MODELS = ("llama_cpp", "vllm", "gpt4all", "mlx_lm", "ctransformers", "exllamav2")
_UNTIED = (
    "a call was made outside any trial's context, as on a bare thread; use a ThreadPoolExecutor, "
    "or start the thread with `target=contextvars.copy_context().run`"
)

_open_recorders: set[Recorder] = set()
_sole_taps: list[Tap] = []
_lasting: list[tuple[str, Callable[[], bool]]] = []
"""Each is the doubt about a process or a connection, and a test of whether that is still there."""
_loading = threading.local()
_names: dict[str, str] = {}
"""This gives the host's name for each address that was looked up."""
_peers: set[Any] = set()
"""This process has connected to these addresses, as opposed to accepting from them."""


@contextmanager
def watching(recorder: Recorder) -> Iterator[None]:
    """Count the recorder among the trials that a call of unknown origin might belong to."""
    _open_recorders.add(recorder)
    try:
        yield
    finally:
        _open_recorders.discard(recorder)


@contextmanager
def sole_trial(tap: Tap) -> Iterator[None]:
    """Tie every thread's calls to this tap, in a process that runs one trial at a time."""
    _sole_taps.append(tap)
    try:
        yield
    finally:
        _sole_taps.remove(tap)


@contextmanager
def loading_agent() -> Iterator[None]:
    """Remember the processes that an agent starts while it is imported, such as a tool server."""
    _loading.is_set = True
    try:
        yield
    finally:
        _loading.is_set = False


def current_tap() -> Recording | None:
    """Return the tap of this context, UNWATCHED, or None where no running trial is known."""
    tap = recording.get()
    if isinstance(tap, Tap) and tap.recorder.is_over and not tap.recorder.stop_reason:
        tap = None  # This task has outlived its trial, and may be working for another.
    if tap is None and _sole_taps:
        return _sole_taps[-1]
    return tap


def notice(why: str, *, host: str | None = None, hides_calls: bool = True) -> str | None:
    """Put the trial in doubt. Return why the act must not happen, or None if it may."""
    tap = current_tap()
    if isinstance(tap, Tap):
        if not tap.watches:
            return None
        recorders = [tap.recorder]
    elif tap is None:
        recorders = list(_open_recorders)
    else:
        return None
    for recorder in recorders:
        recorder.doubt(why, hides_calls=hides_calls, host=host)
    if recorders and all(recorder.is_replay for recorder in recorders):
        return why
    return None


def notice_untied_call() -> str | None:
    """Put every running trial in doubt, for a model call whose own trial is not known."""
    return notice(_UNTIED)


def notice_host(host: str, can_be_recorded: bool) -> str | None:
    """Put the trial in doubt for reaching a host. Return why it must not, or None if it may."""
    if not is_watched() or is_housekeeping():
        return None
    if can_be_recorded and current_tap() is None:
        return notice(f"{host} was reached, but {_UNTIED}", host=host, hides_calls=False)
    fix = f"add it, as in `replay: {{hosts: [{host}]}}`"
    if can_be_recorded:
        why = f"the agent reaches {host}, which is not recorded; {fix}"
    else:
        why = f"the agent reaches {host} in a way that is not recorded; use httpx or requests, "
        why += f"and unless it is a model's host, {fix}"
    return notice(why, host=host, hides_calls=not can_be_recorded)


def notice_what_lasts(recorder: Recorder) -> None:
    """Put the trial in doubt if the agent keeps a process, a connection or a model, unseen."""
    for why, is_alive in list(_lasting):
        if is_alive():
            recorder.doubt(why, hides_calls=True)
        else:
            with suppress(ValueError):  # Another trial's thread has removed it.
                _lasting.remove((why, is_alive))
    for name in _LOCAL_MODELS:
        if name in sys.modules:
            recorder.doubt(about_local_model(name), hides_calls=True)


def about_local_model(library: str) -> str:
    return f"the agent runs a model in its own process, with {library}; serve it over HTTP"


def is_watched() -> bool:
    """Return True if what this context does may matter to a trial."""
    tap = current_tap()
    if tap is None:
        return bool(_open_recorders)
    return isinstance(tap, Tap) and tap.watches


def install() -> None:
    """Wrap the standard library's ways to reach a host, to start a process and to use a pool."""
    socket.getaddrinfo = _remembering_names(socket.getaddrinfo)
    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, _watching_connect(getattr(socket.socket, name)))
    # A pooled connection is opened by one trial and then used by others.
    for kind, name in (
        (socket.socket, "send"),
        (socket.socket, "sendall"),
        (socket.socket, "sendmsg"),
        (ssl.SSLSocket, "send"),
    ):
        setattr(kind, name, _watching_send(getattr(kind, name)))
    for owner, name in (
        (subprocess.Popen, "_execute_child"),
        (BaseProcess, "start"),
        (os, "system"),
    ):
        setattr(owner, name, _watching_start(getattr(owner, name)))
    ThreadPoolExecutor.submit = _carrying_tap(ThreadPoolExecutor.submit)  # type: ignore[method-assign]


def _remembering_names(look_up: Any) -> Any:
    @wraps(look_up)
    def getaddrinfo(host: Any, *arguments: Any, **options: Any) -> Any:
        found = look_up(host, *arguments, **options)
        if host:
            for *_, address in found:
                _names[address[0]] = os.fsdecode(host)
        return found

    return getaddrinfo


def _watching_connect(original: Any) -> Any:
    def connect(self: socket.socket, address: Any) -> Any:
        _peers.add(address[:2] if isinstance(address, tuple) else address)
        _notice_address(address)
        return original(self, address)

    return connect


def _watching_send(original: Any) -> Any:
    def send(self: socket.socket, *arguments: Any, **options: Any) -> Any:
        if is_watched():
            try:
                address = self.getpeername()
            except OSError:
                address = None
            if isinstance(address, tuple):
                address = address[:2]
            if address and (address in _peers or current_tap()):
                _notice_address(address)
        return original(self, *arguments, **options)

    return send


def _notice_address(address: Any) -> None:
    if not is_watched():
        return
    if isinstance(address, tuple):
        host = _names.get(address[0], str(address[0]))
        if address[1] not in (80, 443):
            host += f":{address[1]}"
    else:
        host = os.fsdecode(address)
    why = notice_host(host, can_be_recorded=False)
    if why:
        raise PermissionError(f"goldgate did not send this: {why}")


def _watching_start(original: Any) -> Any:
    @wraps(original)
    def start(subject: Any, *arguments: Any, **options: Any) -> Any:
        is_loading = getattr(_loading, "is_set", False)
        if not (is_loading or is_watched()) or _is_harmless_start():
            return original(subject, *arguments, **options)
        doubt = _about_process(_program_name(subject, arguments))
        why = None if is_loading else notice(doubt)
        if why:
            raise PermissionError(f"goldgate did not start this: {why}")
        result = original(subject, *arguments, **options)
        if isinstance(subject, subprocess.Popen):
            _lasting.append((doubt, lambda: _exists(subject.pid, subject.returncode)))
        elif isinstance(subject, BaseProcess):
            _lasting.append((doubt, lambda: subject in active_children()))
        return result

    return start


def watching_native(open_connection: Any, library: str) -> Any:
    """Wrap a function or an `__init__` that opens a connection whose socket Python never sees.

    What is sent on it cannot be told, so every trial is in doubt for as long as it stays open.
    """
    doubt = f"the agent has a connection of {library}, whose calls and effects cannot be recorded"

    @wraps(open_connection)
    def watched(*arguments: Any, **options: Any) -> Any:
        is_loading = getattr(_loading, "is_set", False)
        may_be_the_agents = is_loading or is_watched() or current_tap() is None
        if not may_be_the_agents or is_housekeeping():
            return open_connection(*arguments, **options)
        why = notice(doubt)
        if why:
            raise PermissionError(f"goldgate did not open this: {why}")
        result = open_connection(*arguments, **options)
        connection = weakref.ref(arguments[0] if result is None else result)
        _lasting.append((doubt, lambda: _is_open(connection())))
        return result

    return watched


def _is_open(connection: Any) -> bool:
    return connection is not None and not getattr(connection, "closed", False)


def _exists(pid: int, returncode: int | None) -> bool:
    """Return True if a child still runs. Asking must not reap it, which its owner will do."""
    if returncode is not None:
        return False
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False
    except AttributeError:  # Not every system has `waitid`.
        return True


def _program_name(subject: Any, arguments: tuple[Any, ...]) -> str:
    if isinstance(subject, BaseProcess):
        return subject.name
    command = arguments[0] if isinstance(subject, subprocess.Popen) else subject
    if not isinstance(command, str | bytes | os.PathLike):
        command = next(iter(command), "")
    return Path(os.fsdecode(command).strip().partition(" ")[0]).name


def _about_process(name: str) -> str:
    return f"the agent runs the process `{name}`, whose calls and effects cannot be recorded"


def _carrying_tap(original: Any) -> Any:
    """Have a pool's job belong to the trial that submits it."""

    @wraps(original)
    def submit(self: ThreadPoolExecutor, function: Any, /, *arguments: Any, **options: Any) -> Any:
        tap = recording.get()
        if tap is None:
            return original(self, function, *arguments, **options)

        def with_tap() -> Any:
            with tapped(tap):
                return function(*arguments, **options)

        return original(self, with_tap)

    return submit


@contextmanager
def tapped(tap: Recording = UNWATCHED) -> Iterator[None]:
    """Have the block's calls go to this tap."""
    token = recording.set(tap)
    try:
        yield
    finally:
        with suppress(ValueError):  # The task is being discarded.
            recording.reset(token)


def _calling_modules() -> Iterator[str]:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        yield str(frame.f_globals.get("__name__"))


def is_housekeeping() -> bool:
    """Return True if a library is acting for itself, as when it exports traces."""
    return any(name.startswith(_HOUSEKEEPING) for name in _calling_modules())


def _is_harmless_start() -> bool:
    """Return True for goldgate's own processes, and for Python's questions about the system."""
    starters = (name for name in _calling_modules() if not name.startswith(_STARTS_PROCESSES))
    starter = next(starters, "")
    package = starter.partition(".")[0]
    return package in _HARMLESS_STARTERS or is_housekeeping()
