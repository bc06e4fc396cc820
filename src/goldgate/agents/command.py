"""A program as an agent: the input on standard input, the answer from standard output."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from goldgate.agents.agent import Agent
from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.records import Context
from goldgate.suite.spec import AgentSpec, Suite
from goldgate.system.files.json import encode
from goldgate.system.processes import Capture, describe_exit, run_program

_EXIT_UNAVAILABLE = 75
_ERROR_BYTES = 2000
_LONGEST_VARIABLE = 128_000  # Linux allows 128 KiB.


def command_agent(spec: AgentSpec, suite: Suite) -> Agent:
    return CommandAgent(spec.command or (), suite.folder, suite.max_output_bytes)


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
        given = input.encode(errors="replace") if isinstance(input, str) else encode(input)
        output, errors = Capture(self._limit, self._limit), Capture(_ERROR_BYTES)
        with ExitStack() as files:
            try:
                variables = os.environ | _variables(context, files)
                code = await run_program(
                    self._command, self._folder, variables, given, output, errors
                )
            except (OSError, ValueError) as error:
                raise Unavailable(f"cannot start {self._command[0]}: {error}") from error
        if code is None:
            raise AgentFailure(f"it printed more than max_output_bytes ({self._limit:,})")
        if code:
            said = errors.text() or output.text()[-_ERROR_BYTES:]
            fault = Unavailable if code == _EXIT_UNAVAILABLE else AgentFailure
            raise fault(f"it {describe_exit(code)}: {said.strip()}".removesuffix(": "))
        return output.text().rstrip("\r\n")


def _variables(context: Context, files: ExitStack) -> dict[str, str]:
    return {
        "GOLDGATE_CASE_ID": context.case_id,
        "GOLDGATE_TRIAL": str(context.trial),
        "GOLDGATE_SESSION_ID": context.session_id,
        "GOLDGATE_TURN": str(context.turn),
        "GOLDGATE_METADATA": _as_variable(context.metadata, files),
        "GOLDGATE_HISTORY": _as_variable(context.history, files),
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
