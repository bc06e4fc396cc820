"""A program as an agent: the input on standard input, the answer from standard output."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from goldgate.agents.agent import Agent
from goldgate.agents.replies import reply_from_fields
from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.providers.images import image_paths
from goldgate.records import Context, Reply
from goldgate.sandbox.shell import Shell, ToolError, passed_variables
from goldgate.suite.spec import AgentSpec
from goldgate.suite.suite import Suite
from goldgate.system.files.json import encode
from goldgate.system.processes import Capture, find_program
from goldgate.traces.frameworks import read_result
from goldgate.traces.usage import read_usage
from goldgate.traces.values import as_dict, decoded

if TYPE_CHECKING:
    from goldgate.replay.proxy import Proxy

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
        self._shell = Shell(None, is_trusted=True)
        self._passed: dict[str, str] = {}
        if workspace := suite.workspace_spec:
            from goldgate.sandbox.copies import locate, shell_for

            _refuse_doubt(arguments, suite.folder, suite.folder / workspace.folder)
            arguments, named = locate(arguments, suite)
            if workspace.sandbox:
                self._shell = shell_for(suite, program, named, workspace.network)
                self._passed = passed_variables(workspace.env)
        self._command = [str(program), *arguments]
        self._proxy: Proxy | None = None
        if suite.replay and (workspace is None or workspace.network):
            from goldgate.replay import proxy

            self._proxy = proxy.Proxy(suite.folder, suite.timeout_s)

    async def __call__(self, input: Any, context: Context) -> str | Reply:
        given = input.encode(errors="replace") if isinstance(input, str) else encode(input)
        async with AsyncExitStack() as files:
            try:
                variables = _variables(context, files)
                if self._proxy:
                    is_confined = not self._shell.is_trusted
                    own = self._passed if is_confined else os.environ
                    serving = self._proxy.serving(own, is_confined)
                    variables |= await files.enter_async_context(serving)
                finished = await self._shell.showing(_files_given(input, variables)).run(
                    self._command,
                    Path(context.workspace or self._folder),
                    timeout_s=None,  # The engine times the trial.
                    input=given,
                    variables=self._passed | variables,
                    output=Capture(self._limit, self._limit),
                    errors=Capture(_ERROR_BYTES),
                )
            except (OSError, ToolError) as error:
                cause = error.__cause__ or error
                raise Unavailable(f"cannot start {self._command[0]}: {cause}") from error
        if finished.stopped:
            raise AgentFailure(f"it printed more than max_output_bytes ({self._limit:,})")
        finished.raise_if_agent_failed()
        if self._is_json:
            return read_printed(finished.output, input)
        return finished.output.rstrip("\r\n")

    async def close(self) -> None:
        if self._proxy:
            await self._proxy.close()


def _files_given(input: Any, variables: dict[str, str]) -> Iterator[Path]:
    """Yield the files that a trial hands to the command: long variables' values, and pictures."""
    for name in _JSON_VARIABLES:
        if variables[name].startswith("@"):
            yield Path(variables[name][1:])
    yield from (path for path in image_paths(input) if path.is_absolute())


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


def _variables(context: Context, files: AsyncExitStack) -> dict[str, str]:
    return {
        "GOLDGATE_CASE_ID": context.case_id,
        "GOLDGATE_TRIAL": str(context.trial),
        "GOLDGATE_SESSION_ID": context.session_id,
        "GOLDGATE_TURN": str(context.turn),
        "GOLDGATE_METADATA": _as_variable(context.metadata, files),
        "GOLDGATE_HISTORY": _as_variable(context.history, files),
        "GOLDGATE_ENV": _as_variable({} if context.env is None else context.env, files),
    }


def _as_variable(value: Any, files: AsyncExitStack) -> str:
    """JSON in ASCII, which any locale can hold. If that is too long, in UTF-8, or as `@FILE`."""
    if len(escaped := json.dumps(value, default=str)) <= _LONGEST_VARIABLE:
        return escaped
    if len(encoded := encode(value)) <= _LONGEST_VARIABLE:
        return os.fsdecode(encoded)
    file = Path(files.enter_context(TemporaryDirectory(prefix="goldgate-")), "value.json")
    file.write_bytes(encoded)
    return f"@{file}"
