"""The `command_passes` check: a command, such as the project's tests, on what the agent left."""

import shlex
import shutil
from pathlib import Path
from typing import Any

from goldgate.checks.grader import Grader
from goldgate.checks.values import as_text, from_cell, quote
from goldgate.errors import InputError, Unavailable
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.sandbox.copies import Copy, locate, shell_for, trial_copy
from goldgate.sandbox.shell import ToolError
from goldgate.suite.suite import Suite

_SHOWN_LINES = 12
_SHELL_WORDS = {"&&", "||", "|", ";", ">", "<"}


def command_passes(suite: Suite) -> Grader:
    locate([], suite)

    async def check(case: GoldenExample, reply: Reply, command: list[str]) -> CheckResult:
        """The outcome stays with the reply, since `regrade` has no workspace to run it in."""
        line = shlex.join(command)
        copy = trial_copy.get()
        if reply.commands is None or not (copy or line in reply.commands):
            raise Unavailable("it runs only in a trial's workspace, after the last turn")
        if copy:
            reply.commands[line] = await run(command, copy)
        return reply.commands[line]

    async def run(command: list[str], copy: Copy) -> CheckResult:
        (name, *rest), named = locate(command, suite)
        program = None
        if "/" not in name or Path(name).is_absolute():  # Any other may be the agent's to write.
            if not (found := shutil.which(name)):
                raise Unavailable(f"the program `{name}` is not found")
            program = Path(found).absolute()
        shell = shell_for(suite, program, named, network=False)
        try:
            ran = await copy.test(shell, [str(program or name), *rest], suite.timeout_s)
        except ToolError as error:
            raise Unavailable(str(error)) from error
        if ran.exit_code == 0:
            return CheckResult(1.0)
        ending = "\n".join(f"{ran.output}\n{ran.errors}".strip().splitlines()[-_SHOWN_LINES:])
        how = f"was stopped: {ran.stopped}" if ran.stopped else f"exited with {ran.exit_code}"
        reason = f"`{shlex.join(command)}` {how}\n{ending}".strip()
        reason = reason.replace(str(copy.folder), ".")
        return CheckResult(0.0, reason=reason, details=ran.describe())

    return Grader(check, _prepare)


def _prepare(value: Any) -> list[str]:
    value = from_cell(value)
    fix = "give the program and its arguments, like [python, -m, unittest]"
    if isinstance(value, list) and len(value) == 1:  # As a table's cell with no `|` arrives.
        value = value[0]
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise InputError(f"{quote(value)} cannot be read: {error}", fix) from error
    if not isinstance(words, list) or not words or not str(words[0]).strip():
        raise InputError(f"{quote(value)} is no command", fix)
    if isinstance(value, str) and not _SHELL_WORDS.isdisjoint(words):
        raise InputError("no shell reads the command", "write it as [sh, -c, 'first && second']")
    if len(words) == 1 and " " in words[0]:
        raise InputError(f"{quote(value)} is one word with a space in it", fix)
    return [word if isinstance(word, str) else as_text(word) for word in words]
