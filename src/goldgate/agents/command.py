"""A program as an agent: the input on standard input, the answer from standard output."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from goldgate.agents.agent import Agent
from goldgate.agents.replies import reply_from_fields
from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.providers.images import image_paths
from goldgate.records import Context, Reply
from goldgate.suite.spec import AgentSpec
from goldgate.suite.suite import Suite
from goldgate.system.files.json import encode
from goldgate.system.processes import Capture, describe_exit, find_program, run_program
from goldgate.traces.frameworks import read_result
from goldgate.traces.usage import read_usage
from goldgate.traces.values import as_dict, decoded

if TYPE_CHECKING:
    from goldgate.sandbox.shell import Shell

_EXIT_UNAVAILABLE = 75
_ERROR_BYTES = 2000
_JSON_VARIABLES = ("GOLDGATE_METADATA", "GOLDGATE_HISTORY", "GOLDGATE_ENV")
_LONGEST_VARIABLE = 128_000  # Linux allows 128 KiB.


def command_agent(spec: AgentSpec, suite: Suite) -> Agent:
    return CommandAgent(spec, suite)


class CommandAgent(Agent):
    def __init__(self, spec: AgentSpec, suite: Suite) -> None:
        name, *arguments = spec.command or [""]
        program = find_program(name, suite.folder)
        self._folder = suite.folder.absolute()
        self._limit = suite.max_output_bytes
        self._is_json = spec.reply == "json"
        self._shell: Shell | None = None
        self._passed: dict[str, str] = {}
        if workspace := suite.workspace_spec:
            from goldgate.sandbox.copies import locate, shell_for

            _refuse_doubt(arguments, suite.folder, suite.folder / workspace.folder)
            arguments, named = locate(arguments, suite)
            if workspace.sandbox:
                self._shell = shell_for(suite, program, named, workspace.network)
                if unset := [each for each in workspace.env if each not in os.environ]:
                    raise InputError(f"the variable {unset[0]} is not set", "export it")
                self._passed = {each: os.environ[each] for each in workspace.env}
        self._command = [str(program), *arguments]

    async def __call__(self, input: Any, context: Context) -> str | Reply:
        given = input.encode(errors="replace") if isinstance(input, str) else encode(input)
        output, errors = Capture(self._limit, self._limit), Capture(_ERROR_BYTES)
        folder = Path(context.workspace or self._folder)
        with ExitStack() as files:
            try:
                command, variables = self._launch(input, context, folder, files)
                code = await run_program(command, folder, variables, given, output, errors)
            except (OSError, ValueError) as error:
                raise Unavailable(f"cannot start {self._command[0]}: {error}") from error
        if code is None:
            raise AgentFailure(f"it printed more than max_output_bytes ({self._limit:,})")
        if code:
            said = errors.text() or output.text()[-_ERROR_BYTES:]
            fault = Unavailable if code == _EXIT_UNAVAILABLE else AgentFailure
            raise fault(f"it {describe_exit(code)}: {said.strip()}".removesuffix(": "))
        return read_printed(output.text(), input) if self._is_json else output.text().rstrip("\r\n")

    def _launch(
        self, input: Any, context: Context, folder: Path, files: ExitStack
    ) -> tuple[list[str], dict[str, str]]:
        own = _variables(context, files)
        if not (self._shell and (confined := self._shell.confinement)):
            return self._command, os.environ | own | {"PWD": str(folder)}
        spilled = [own[name][1:] for name in _JSON_VARIABLES if own[name].startswith("@")]
        images = filter(Path.is_absolute, image_paths(input))
        shown = [*confined.shown, *map(Path, spilled), *images]
        shell = replace(self._shell, confinement=replace(confined, shown=shown))
        command, variables = shell.launch(self._command, folder, files)
        return command, variables | self._passed | own


def _refuse_doubt(arguments: Sequence[str], folder: Path, workspace: Path) -> None:
    for word in arguments:
        paths = folder / word, workspace / word
        is_twice = all(map(os.path.isfile, paths)) and not paths[0].samefile(paths[1])
        if is_twice and not word.startswith("./"):
            cause = f"`{word}` is both beside the suite and in the workspace"
            raise InputError(cause, f"rename the first, or write ./{word} for the second")


def read_printed(printed: str, input: Any) -> Reply:
    """Libraries log to standard output too, so the reply may be only its end."""
    printed = printed.removeprefix("\ufeff").strip()
    value = decoded(printed)
    if isinstance(value, str):
        value = decoded(printed.rpartition("\n")[2])
    if isinstance(value, str):  # Indented JSON has only its first bracket at a line's start.
        value = decoded(printed[max(0, printed.rfind("\n{"), printed.rfind("\n[")) :])
    fields = as_dict(value)
    if fields.keys() & {"output", "trace", "messages"} and fields.get("object") != "response":
        aliases = {"tool_calls": fields.get("toolCalls"), "trace": fields.get("messages")}
        usage = {"usage": read_usage(fields.get("usage"))}
        if (reply := reply_from_fields(aliases | fields | usage, input)).output is not None:
            return reply
    elif said := read_result(value, input):
        return said
    raise AgentFailure(
        'it printed no reply in JSON; print {"output": ..., "tool_calls": [...]} '
        f"or a list of messages, not {printed[-200:]!r}"
    )


def _variables(context: Context, files: ExitStack) -> dict[str, str]:
    return {
        "GOLDGATE_CASE_ID": context.case_id,
        "GOLDGATE_TRIAL": str(context.trial),
        "GOLDGATE_SESSION_ID": context.session_id,
        "GOLDGATE_TURN": str(context.turn),
        "GOLDGATE_METADATA": _as_variable(context.metadata, files),
        "GOLDGATE_HISTORY": _as_variable(context.history, files),
        "GOLDGATE_ENV": _as_variable({} if context.env is None else context.env, files),
    }


def _as_variable(value: Any, files: ExitStack) -> str:
    """JSON in ASCII, which any locale can hold. If that is too long, in UTF-8, or as `@FILE`."""
    if len(escaped := json.dumps(value, default=str)) <= _LONGEST_VARIABLE:
        return escaped
    if len(encoded := encode(value)) <= _LONGEST_VARIABLE:
        return os.fsdecode(encoded)
    file = Path(files.enter_context(TemporaryDirectory(prefix="goldgate-")), "value.json")
    file.write_bytes(encoded)
    return f"@{file}"
