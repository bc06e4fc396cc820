"""The ways a command can end without a verdict on the agent, and whose fault each is."""

from collections.abc import Callable, Iterable
from importlib import import_module
from os import PathLike
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The command, the suite or the data is wrong. The command line exits 2."""

    def __init__(
        self,
        cause: str,
        fix: str = "",
        file: str | PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(cause, fix, file, line)
        self.cause = cause
        self.fix = fix
        self.file = file
        self.line = line

    def at(self, file: str | PathLike[str] | None, line: int | None = None) -> "InputError":
        """Return the same error with this place, unless it already has one."""
        if self.file:
            return self
        return InputError(self.cause, self.fix, file, self.line or line)

    def __str__(self) -> str:
        text = self.cause
        if self.file and self.line:
            text = f"{self.file}:{self.line}: {text}"
        elif self.file:
            text = f"{self.file}: {text}"
        if self.fix:
            text += f"\n  fix: {self.fix}"
        return text


class Unavailable(Exception):
    """Something that the agent or a check depends on is down, so the trial is ungraded."""

    reply: Any = None
    """This may be a Reply with what the agent had done so far, such as its trace."""
    usage: Any = None
    """This is the Usage of grading that came to nothing, and must still be paid for."""


class Refused(Unavailable):
    """Waiting will not mend this outage, such as a wrong key, so it stops the run at once."""


class AgentFailure(Exception):
    """The agent failed the trial. The message is shown as it is, without a traceback."""

    reply: Any = None


class StorageError(OSError):
    """goldgate could not write its own files. The command line exits 4."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the fix for a misspelt name: the nearest known name, or else all of them."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(name.lower(), names, n=1, cutoff=0.6):
        return f"did you mean `{nearest[0]}`?"
    shown = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"use one of: {shown}" if names else "remove it"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(extra, error) from error


def missing_extra(extra: str, error: ImportError) -> InputError:
    return InputError(
        f"this needs the `{extra}` extra ({error})",
        f"pip install 'goldgate[{extra}]', or in a clone: pip install '.[{extra}]'",
    )


OnProblem = Callable[[InputError], None]
Note = Callable[[str], None]
"""This takes a remark for the report, about something that does not stop a run."""


def stop(problem: InputError) -> None:
    raise problem


def ignore(remark: object) -> None:
    """For a caller that has no use for problems or notes."""
