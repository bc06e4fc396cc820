"""Run child processes that end with all they started, however goldgate ends, and lock files."""

import asyncio
import io
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, cast

from goldgate.errors import InputError
from goldgate.system.redaction import redact

# How long output may trail a program's exit, when something that it started holds the pipe.
_DRAIN_S = 1.0
# The reaper is sent the live process groups, as one line at each change. Its input ends when this
# process dies, and then it kills the groups of the last line.
_REAPER = 'while read -r line; do live=$line; done; for each in $live; do kill -9 "-$each"; done'
# The cleaner waits for a line, or for the end of its input, and removes a folder. The second try
# is for folders that the agent locked, or was still writing in. Neither program follows links.
_CLEANER = 'read -r line; rm -rf "$1" || { chmod -R u+rwX "$1"; rm -rf "$1"; }'
_PIPE_BYTES = 1 << 16
_SHELL = "/bin/sh"
_SCRATCH = "goldgate-work-"
_live_groups: set[int] = set()


def find_program(name: str, folder: Path) -> Path:
    """Return the full path of a program. A bare name is sought on PATH, any other in `folder`."""
    if Path(name).name == name:
        found = shutil.which(name)
    else:
        found = shutil.which((folder / name).absolute())
    if found:
        return Path(found).absolute()
    fix = "give the program and each argument as an item of its own; no shell is used"
    if (folder / name).is_file():
        fix = f"make it executable and write ./{Path(name).name}, or name its interpreter"
    raise InputError(f"cannot run `{name}`: it is not found, or not executable", fix)


def kill_group(pid: int) -> None:
    """Kill a child that was started with `start_new_session`, and its descendants."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def describe_exit(code: int) -> str:
    """Say how a process ended, given its return code."""
    if code >= 0:
        return f"exited with {code}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"was killed by signal {-code}"


class Capture:
    """This keeps the start and the end of a stream, which is where programs say what matters."""

    def __init__(self, keep: int, most: float = float("inf")) -> None:
        """Keep `keep` bytes. A program that writes over `most` bytes is stopped."""
        self._start_bytes = keep // 2
        self._end_bytes = keep - self._start_bytes
        self._most = most
        self._kept = bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        self._kept += data
        end_begins = max(self._start_bytes, len(self._kept) - self._end_bytes)
        del self._kept[self._start_bytes : end_begins]

    @property
    def flooded(self) -> bool:
        return self._size > self._most

    def text(self) -> str:
        """Return what was kept, with a note in the place of what was dropped."""
        shown = self._kept[: self._start_bytes]
        dropped = self._size - len(self._kept)
        if dropped:
            shown += f"\n[{dropped} bytes are not shown]\n".encode()
        shown += self._kept[self._start_bytes :]
        return shown.decode(errors="replace")


async def run_program(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    input: bytes,
    output: Capture,
    errors: Capture,
) -> int | None:
    """Run a program to its end, or until this task is cancelled.

    Returns its exit code, or None if it was stopped for printing too much.
    """
    _tell_reaper()  # This starts the reaper, which has to be there before the program is.
    transport, watcher = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Watcher(output, errors),
        *command,
        cwd=folder,
        env=environment,
        start_new_session=True,
    )
    pid = transport.get_pid()
    try:
        _live_groups.add(pid)
        _tell_reaper()
        stdin = cast("asyncio.WriteTransport", transport.get_pipe_transport(0))
        stdin.write(input)
        stdin.close()
        await watcher.finished.wait()
    finally:
        kill_group(pid)
        _live_groups.discard(pid)
        _tell_reaper()
        try:
            await watcher.exited.wait()
        finally:
            transport.close()
    if output.flooded or errors.flooded:
        return None
    return transport.get_returncode()


class _Watcher(asyncio.SubprocessProtocol):
    """This collects a program's output, and signals when there is no more to wait for."""

    def __init__(self, output: Capture, errors: Capture) -> None:
        self._streams = {1: output, 2: errors}
        self.exited = asyncio.Event()
        self.finished = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._streams[fd].add(data)
        if self._streams[fd].flooded:
            self.finished.set()

    def process_exited(self) -> None:
        self.exited.set()
        asyncio.get_running_loop().call_later(_DRAIN_S, self.finished.set)

    def connection_lost(self, exc: Exception | None) -> None:
        self.finished.set()


def _start_cleanup_script(script: str, *arguments: str | Path) -> "subprocess.Popen[bytes]":
    """Start a shell script that cleans up after this process. Its input ends when this one dies."""
    return subprocess.Popen(
        [_SHELL, "-c", script, "sh", *arguments],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        cwd=os.sep,
        start_new_session=True,  # Ctrl-C and a closed terminal must not reach it.
    )


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a folder that only this user can open, and remove it afterwards.

    Where there is a POSIX shell to outlive goldgate, it is removed even if goldgate is killed.
    """
    import tempfile

    if not Path(_SHELL).exists():
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, ignore_cleanup_errors=True) as name:
            yield Path(name).absolute()
        return
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH)).absolute()
    cleaner = _start_cleanup_script(_CLEANER, folder)
    try:
        yield folder
    finally:
        cleaner.communicate(b"\n")


@cache
def _reaper() -> "subprocess.Popen[bytes]":
    reaper = _start_cleanup_script(_REAPER)
    assert reaper.stdin
    os.register_at_fork(after_in_child=reaper.stdin.close)
    return reaper


def _tell_reaper() -> None:
    """Send the reaper the process groups that are alive."""
    if os.name != "posix":
        return
    line = " ".join(str(group) for group in _live_groups) + "\n"
    with suppress(OSError, ValueError):
        pipe = cast("IO[bytes]", _reaper().stdin)
        pipe.write(line.encode())


def _write_log(data: bytes) -> None:
    """Write to standard error with secrets masked, since CI keeps that for all to read.

    What cannot be written is dropped, so that a print never becomes an agent's error.
    """
    masked = redact(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    with suppress(OSError):
        while masked:
            masked = masked[os.write(2, masked) :]


class _Log(io.FileIO):
    """This stream is standard error, as `_write_log` writes it."""

    def write(self, data: Any) -> int:
        _write_log(bytes(data))
        return len(data)


def relay_prints(pipe: IO[bytes]) -> None:
    """Copy what another process prints to standard error, until it ends.

    Lines are copied whole, so that a secret is masked even if it was printed in pieces.
    """
    unfinished = b""
    with pipe:
        while data := os.read(pipe.fileno(), _PIPE_BYTES):
            unfinished += data
            end = max(unfinished.rfind(b"\n"), unfinished.rfind(b"\r")) + 1
            if len(unfinished) - end > _PIPE_BYTES:
                end = len(unfinished)
            if end:
                _write_log(unfinished[:end])
                unfinished = unfinished[end:]
    if unfinished:
        _write_log(unfinished)


def divert_prints() -> None:
    """Send whatever this process and its children print to standard error."""
    sys.stdout.flush()
    os.dup2(2, 1)
    log = io.BufferedWriter(_Log(2, "w", closefd=False))
    sys.stdout = sys.stderr = io.TextIOWrapper(
        log, sys.stderr.encoding, errors="backslashreplace", line_buffering=True
    )


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock file at `path`. Without `wait`, raise BlockingIOError if it is taken."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, thread_local=False)
    try:
        held = lock.acquire(blocking=wait)
    except Timeout as error:
        raise BlockingIOError(*error.args) from error
    with held:
        yield


@contextmanager
def folders_locked(paths: Iterable[Path], *, shared: bool) -> Iterator[None]:
    """Hold those of `paths` that are folders: shared to look at them, alone to change them.

    The lock is on the folder itself, so a reader writes nothing. A folder that the system
    cannot lock, as on Windows, is used without it.
    """
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            for folder in sorted({os.path.realpath(path) for path in paths}):
                with suppress(OSError):
                    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                    held.callback(os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
                    # A process forked meanwhile would keep the lock past the close.
                    held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield
