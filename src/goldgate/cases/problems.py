"""What a reader does with a bad row: a run stops at the first, and `golden validate` reads on."""

from collections.abc import Callable

from goldgate.errors import InputError

OnProblem = Callable[[InputError], None]
Note = Callable[[str], None]
"""Takes a remark for the report, about something that does not stop a run."""


def stop(problem: InputError) -> None:
    raise problem


def ignore(remark: object) -> None:
    """For a caller that has no use for problems or notes."""
