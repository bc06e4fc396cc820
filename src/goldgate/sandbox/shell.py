"""Run a command in a folder: perhaps confined by bubblewrap, and limited in time and output.

Command agents, `command_passes`, and the tools, tests and agents of a skill all run through here.
"""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct

from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.sandbox.confinement import HOME, SYSTEM_PATH, Confinement
from goldgate.system.processes import Capture, describe_exit, run_program, scratch_folder

HOOKS_VARIABLE = "GOLDGATE_HOOKS"
"""In the processes of another version, this names the folder of hooks that redirects its Python."""

_KEPT_BYTES = 16 * 1024
_FLOOD_BYTES = 16 * 1024 * 1024
_SHOWN_CHARACTERS = 2000
_EXIT_UNAVAILABLE = 75
# No core dumps, and no file over 2**20 blocks, which is 512 MiB or 1 GiB by the shell.
_LIMITED = ("/bin/sh", "-c", 'ulimit -c 0; ulimit -f 1048576 2>/dev/null; exec "$@"', "sh")


class ToolError(Exception):
    """A command or a tool call was refused, or could not be carried out."""


class CommandResult(Struct):
    exit_code: int | None
    """This is None if the command was stopped, and then `stopped` says why."""
    output: str
    errors: str
    stopped: str | None = None

    def describe(self) -> str:
        status = f"Stopped: {self.stopped}" if self.stopped else f"Exit status: {self.exit_code}"
        lines = [status]
        for name, text in (("Output", self.output), ("Errors", self.errors)):
            if text:
                lines.append(f"{name}:\n{text.rstrip()}")
        return "\n".join(lines)

    def raise_if_agent_failed(self) -> None:
        """Read the exit code as an agent's: 75 is an outage, and any other but 0 is a failure."""
        if not self.exit_code:
            return
        message = f"it {describe_exit(self.exit_code)}"
        said = (self.errors or self.output)[-_SHOWN_CHARACTERS:].strip()
        if said:
            message += f": {said}"
        if self.exit_code == _EXIT_UNAVAILABLE:
            raise Unavailable(message)
        raise AgentFailure(message)


@dataclass(frozen=True)
class Shell:
    confinement: Confinement | None
    """Without one, commands run on the host."""
    refusal: str = ""
    """If this is set, no command may run, and it says why."""
    is_trusted: bool = False
    """A trusted command runs as the user would run it, with their variables and limits."""

    def showing(self, paths: Iterable[Path], network: bool | None = None) -> "Shell":
        """Return a shell whose commands can also read these paths, and perhaps use the network."""
        if self.confinement is None:
            return self
        if network is None:
            network = self.confinement.network
        shown = [*self.confinement.shown, *paths]
        return replace(self, confinement=replace(self.confinement, shown=shown, network=network))

    async def run(
        self,
        arguments: Sequence[str],
        folder: Path,
        timeout_s: float | None,
        *,
        skills: Path | None = None,
        input: bytes = b"",
        variables: Mapping[str, str] | None = None,
        output: Capture | None = None,
        errors: Capture | None = None,
        hooks: Path | None = None,
    ) -> CommandResult:
        """Run a command to its end, or to a limit. Nothing that it started outlives it.

        Any Python that it starts loads the `hooks` of `redirect.py`, or else this process's own.
        Raises ToolError if it is refused or cannot be started.
        """
        if self.refusal:
            raise ToolError(self.refusal)
        output = output or Capture(_KEPT_BYTES, _FLOOD_BYTES)
        errors = errors or Capture(_KEPT_BYTES, _FLOOD_BYTES)
        if hooks is None and HOOKS_VARIABLE in os.environ:
            hooks = Path(os.environ[HOOKS_VARIABLE])
        shell = self
        if hooks:
            shell, arguments = self._with_hooks(hooks, arguments, folder)
        stopped = None
        with ExitStack() as stack:
            command, environment = shell._launch(arguments, folder, stack, skills)
            environment.update(variables or {})
            if hooks:
                _add_to_import_path(environment, hooks)
            try:
                async with asyncio.timeout(timeout_s):
                    code = await run_program(command, folder, environment, input, output, errors)
                if code is None:
                    stopped = f"it printed over {_FLOOD_BYTES // 2**20} MiB"
            except TimeoutError:
                code = None
                stopped = f"it ran for over {timeout_s:.3g} s"
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", error)
                raise ToolError(f"the command could not be started: {cause}") from error
        return CommandResult(code, output.text(), errors.text(), stopped)

    def _with_hooks(
        self, hooks: Path, arguments: Sequence[str], folder: Path
    ) -> tuple["Shell", list[str]]:
        """Return a shell that can reach the hooks, and a command that cannot skip them."""
        from goldgate.sandbox.isolated import with_hooks
        from goldgate.sandbox.redirect import LEAKS

        if self.confinement is None:
            return self, with_hooks(arguments, str(folder), str(hooks))
        visible = [path.resolve() for path in (folder, *self.confinement.shown)]

        def may_read(script: str) -> bool:
            """Keep a link that the agent made from bringing a host's file into the sandbox."""
            return any(Path(script).resolve().is_relative_to(path) for path in visible)

        shown = [*self.confinement.shown, hooks]
        confinement = replace(self.confinement, shown=shown, writable=[hooks / LEAKS])
        command = with_hooks(arguments, str(folder), str(hooks), may_read)
        return replace(self, confinement=confinement), command

    def _launch(
        self, arguments: Sequence[str], folder: Path, stack: ExitStack, skills: Path | None
    ) -> tuple[list[str], dict[str, str]]:
        """Return the command line and the variables that start a command."""
        if self.is_trusted:
            return list(arguments), os.environ | {"PWD": str(folder)}
        command = [*_LIMITED, *arguments]
        if self.confinement:
            command = self.confinement.command(folder, command, skills)
            tools = [path / "bin" for path in self.confinement.shown]
            path = ":".join([*(str(each) for each in tools if each.is_dir()), SYSTEM_PATH])
            home = HOME
        else:
            path = os.environ.get("PATH", os.defpath)
            home = str(stack.enter_context(scratch_folder()))
        # Bubblewrap itself gets no more than this: its own environment is readable in /proc.
        return command, {"PATH": path, "HOME": home, "LANG": "C.UTF-8"}


def _add_to_import_path(environment: dict[str, str], folder: Path) -> None:
    entries = [entry for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
    if str(folder) not in entries:
        environment["PYTHONPATH"] = os.pathsep.join([*entries, str(folder)])


def agent_output(keep: int) -> Capture:
    """Return a capture for an answer of which `keep` bytes are kept, with the usual flood limit."""
    return Capture(keep, _FLOOD_BYTES)


def passed_variables(names: Iterable[str]) -> dict[str, str]:
    """Return the variables that an agent is allowed. Raises InputError for one that is not set."""
    variables = {}
    for name in names:
        if name not in os.environ:
            raise InputError(f"the agent's variable {name} is not set", "export it")
        variables[name] = os.environ[name]
    return variables
