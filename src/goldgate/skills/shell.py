"""Run a command on a workspace: confined by bubblewrap, and limited in time and output."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from msgspec import Struct

from goldgate.skills.confinement import HOME, SYSTEM_PATH, Confinement
from goldgate.skills.scratch import scratch_folder
from goldgate.skills.workspace import ToolError
from goldgate.system.processes import kill_group

_KEPT_BYTES = 16 * 1024
_FLOOD_BYTES = 16 * 1024 * 1024
# No core dumps, and no file over 2**20 blocks, which is 512 MiB or 1 GiB by the shell.
_LIMITED = ("/bin/sh", "-c", 'ulimit -c 0; ulimit -f 1048576 2>/dev/null; exec "$@"', "sh")


class Finished(Struct):
    exit_code: int | None
    """None where it was stopped."""
    output: str
    errors: str
    stopped: str | None = None

    def describe(self) -> str:
        status = f"Stopped: {self.stopped}" if self.stopped else f"Exit status: {self.exit_code}"
        streams = (("Output", self.output), ("Errors", self.errors))
        return "\n".join([status, *(f"{name}:\n{text.rstrip()}" for name, text in streams if text)])


@dataclass(frozen=True)
class Shell:
    confinement: Confinement | None
    """None runs on the host."""
    refusal: str = ""
    """Why no command may run, where that is so."""

    async def run(
        self,
        arguments: Sequence[str],
        folder: Path,
        timeout_s: float,
        *,
        input: bytes = b"",
        variables: Mapping[str, str] | None = None,
        keep: int = _KEPT_BYTES,
    ) -> Finished:
        """Run to the end, or to a limit. Nothing that the command started outlives it."""
        if self.refusal:
            raise ToolError(self.refusal)
        command = [*_LIMITED, *arguments]
        with ExitStack() as stack:
            if self.confinement:
                command = self.confinement.command(folder, command)
                tools = [path / "bin" for path in self.confinement.shown]
                path = ":".join([*(str(each) for each in tools if each.is_dir()), SYSTEM_PATH])
                environment = {"PATH": path, "HOME": HOME}
            else:
                home = str(stack.enter_context(scratch_folder()))
                environment = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home}
            # Bubblewrap itself gets no more than this: its own environment is readable in /proc.
            environment |= {"LANG": "C.UTF-8", **(variables or {})}
            return await _run(command, folder, environment, input, timeout_s, keep)


class _Excerpt:
    """The start and the end of a stream, which is where commands say what matters."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._kept = bytearray()
        self.size = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._kept += data
        del self._kept[self._half : max(self._half, len(self._kept) - self._half)]

    def text(self) -> str:
        dropped = self.size - len(self._kept)
        gap = f"\n[{dropped} bytes are not shown]\n".encode() if dropped else b""
        return (self._kept[: self._half] + gap + self._kept[self._half :]).decode(errors="replace")


class _Watcher(asyncio.SubprocessProtocol):
    def __init__(self, keep: int) -> None:
        self.streams = {1: _Excerpt(keep), 2: _Excerpt(keep)}
        self.over = asyncio.Event()
        self.closed = asyncio.Event()
        self.stopped: str | None = None

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.streams[fd].add(data)
        if self.streams[fd].size > _FLOOD_BYTES:
            self.stopped = f"it printed over {_FLOOD_BYTES // 2**20} MiB"
            self.over.set()

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def _run(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    input: bytes,
    timeout_s: float,
    keep: int,
) -> Finished:
    try:
        transport, watcher = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Watcher(keep), *command, cwd=folder, env=environment, start_new_session=True
        )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ToolError(f"the command could not be started: {cause}") from error
    try:
        stdin = cast("asyncio.WriteTransport", transport.get_pipe_transport(0))
        stdin.write(input)
        stdin.write_eof()
        await asyncio.wait_for(watcher.over.wait(), timeout_s)
    except TimeoutError:
        watcher.stopped = f"it ran for over {timeout_s:.3g} s"
    finally:
        kill_group(transport.get_pid())
        # On the host, a process that left the group may hold the pipes open for ever.
        with suppress(TimeoutError):
            await asyncio.wait_for(watcher.closed.wait(), 5)
        transport.close()
    code = None if watcher.stopped else transport.get_returncode()
    return Finished(code, watcher.streams[1].text(), watcher.streams[2].text(), watcher.stopped)
