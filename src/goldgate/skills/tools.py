"""The agent's three tools. Whatever goes wrong in one comes back as its observation."""

import re
import shlex
from dataclasses import dataclass
from typing import Any

from goldgate.sandbox.files import Workspace
from goldgate.sandbox.shell import Shell, ToolError
from goldgate.skills.config import SkillSettings

_MAX_READ_BYTES = 100 * 1024
_PATH = "The file's path, relative to the project's root."
_TOOLS = {
    "read_file": ("Read a text file of the project.", {"path": _PATH}),
    "write_file": (
        "Create or replace a file of the project. Missing folders are created.",
        {"path": _PATH, "content": "The whole text of the file."},
    ),
    "run_shell_command": (
        "Run a command in the project's root. Returns its exit status and output.",
        {"command": "The command line."},
    ),
}
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


def tool_definitions(settings: SkillSettings) -> list[dict[str, Any]]:
    """The tools, as chat models take them."""
    definitions = []
    for name, (description, parameters) in _TOOLS.items():
        if name == "run_shell_command" and settings.allowed_commands is not None:
            description += f" One program a call, with no shell. {_allowed(settings)}"
        properties = {
            key: {"type": "string", "description": text} for key, text in parameters.items()
        }
        schema = {"type": "object", "properties": properties, "required": list(parameters)}
        function = {"name": name, "description": description, "parameters": schema}
        definitions.append({"type": "function", "function": function})
    return definitions


@dataclass(frozen=True)
class Toolbox:
    workspace: Workspace
    shell: Shell
    settings: SkillSettings

    async def call(self, name: str, arguments: Any, seconds_left: float) -> str:
        try:
            if seconds_left <= 0 and name == "run_shell_command":
                raise ToolError("the time for this task is used up")
            values = _arguments(name, arguments)
            if name == "read_file":
                return self._read(*values)
            if name == "write_file":
                return self._write(*values)
            seconds = min(self.settings.max_execution_time, seconds_left)
            command = _command_line(values[0], self.settings)
            folder, skills = self.workspace.folder, self.workspace.skills
            return (await self.shell.run(command, folder, seconds, skills=skills)).describe()
        except ToolError as error:
            return f"Error: {error}"

    def _read(self, path: str) -> str:
        content = self.workspace.read(path, _MAX_READ_BYTES + 1)
        if b"\0" in content:
            raise ToolError(f"{path} is not a text file")
        text = content[:_MAX_READ_BYTES].decode(errors="replace")
        if len(content) > _MAX_READ_BYTES:
            return f"{text}\n[only the first {_MAX_READ_BYTES} bytes are shown]"
        return text or "[the file is empty]"

    def _write(self, path: str, content: str) -> str:
        encoded = content.encode(errors="replace")
        self.workspace.write(path, encoded)
        return f"Wrote {len(encoded)} bytes to {path}."


def _arguments(name: str, arguments: Any) -> list[str]:
    if name not in _TOOLS:
        raise ToolError(f"there is no tool `{name}`; use one of {', '.join(_TOOLS)}")
    if not isinstance(arguments, dict):
        raise ToolError(f"the arguments of {name} are not a JSON object")
    _, parameters = _TOOLS[name]
    for key in parameters:
        if not isinstance(arguments.get(key), str):
            raise ToolError(f"{name} needs `{key}`, as a string")
    return [arguments[key] for key in parameters]


def _command_line(command: str, settings: SkillSettings) -> list[str]:
    if not command.strip():
        raise ToolError("the command is empty")
    if settings.allowed_commands is None and not settings.command_argument_constraints:
        return ["/bin/sh", "-c", command]
    # A shell could start any program, so where programs are restricted there is none.
    if re.search(r"[;&|<>`\n]|\$\(", _QUOTED.sub("", command.strip())):
        raise ToolError("there is no shell here; run one program, without pipes or redirection")
    try:
        program, *rest = shlex.split(command)
    except ValueError as error:
        raise ToolError(f"the command cannot be read: {error}") from error
    if settings.allowed_commands is not None and program not in settings.allowed_commands:
        raise ToolError(f"`{program}` is not allowed. {_allowed(settings)}")
    for banned in settings.command_argument_constraints.get(program.rpartition("/")[2], ()):
        if any(banned in argument for argument in rest):
            raise ToolError(f"`{banned}` is not allowed in the arguments of `{program}`")
    return [program, *rest]


def _allowed(settings: SkillSettings) -> str:
    return f"Allowed programs: {', '.join(settings.allowed_commands or ['none'])}."
