"""This is all that a command prints: its result, its warnings and its progress.

Results go to standard output, in the form that `--format` and `-o` ask for. Everything else goes to
standard error, and so does whatever an agent prints.
"""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, wraps
from pathlib import Path
from typing import Any, BinaryIO

import click

from goldgate.errors import InputError
from goldgate.records import Verdict
from goldgate.reports import text
from goldgate.reports.formats import FORMATS, format_of, write_page
from goldgate.reports.page import Page
from goldgate.system.files.text import replacing
from goldgate.system.processes import divert_prints
from goldgate.system.redaction import redact

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_DEFAULT_WIDTH = 100
_LOG_EVERY_S = 30
EXIT_CODES: dict[Verdict | None, int] = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3}

verbose_option = click.option(
    "--verbose", is_flag=True, help="Also print the slices, the classes and the flaky cases."
)
suite_argument = click.argument(
    "suite_path", metavar="[SUITE]", default=".", type=click.Path(path_type=Path)
)


@dataclass(frozen=True)
class Output:
    """This says where the user wants the result, and in which format."""

    format: str = "text"
    files: Sequence[Path] = ()

    def wants(self, format: str) -> bool:
        """Return True if the result is to be printed or saved in this format."""
        return format == self.format or format in map(format_of, self.files)

    def reports(self, run: str | None) -> list[Path]:
        """Return the files to write, and the report that `--run` names. None is a user's change."""
        if run is not None and Path(run).is_file():
            return [*self.files, Path(run)]
        return list(self.files)

    def show(self, page: Page, verbose: bool = True) -> int:
        """Print the page and write its files. Return the exit code of its verdict."""
        stream = results_stream()
        try:
            if self.format == "text":
                color, width = _wants_color(stream), _width_of(stream)
                text.write(page, stream, color=color, width=width, verbose=verbose)
            else:
                write_page(page, self.format, stream)
            stream.flush()
        except BrokenPipeError:
            # A reader that leaves early, like `head`, changes neither the files nor the verdict.
            # What is still buffered must go nowhere, or Python would complain as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        for path in self.files:
            with replacing(path) as file:
                write_page(page, format_of(path), file)
        return EXIT_CODES[page.verdict]


def with_output(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--format` and `-o`, and pass them on as `output`. A command returns its exit code."""

    @click.option(
        "--format",
        "format",
        type=click.Choice([*FORMATS]),
        default="text",
        help="What to print on standard output.",
    )
    @click.option(
        "-o",
        "--output",
        "files",
        multiple=True,
        type=click.Path(dir_okay=False, path_type=Path),
        help="Also write this file, in the format of its extension. Repeatable.",
    )
    @wraps(command)
    def wrapper(*arguments: Any, format: str, files: Sequence[Path], **options: Any) -> Any:
        FORMATS.load(format)
        for path in files:
            _check_writable(path)
        results_stream()
        return command(*arguments, output=Output(format, files), **options)

    return wrapper


def _check_writable(path: Path) -> None:
    """Refuse a file that cannot be written, before the agent's calls are paid for."""
    FORMATS.load(format_of(path))
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"cannot write in {parent}", "choose another place", path)


def _width_of(stream: BinaryIO) -> int:
    if not stream.isatty():
        return _DEFAULT_WIDTH
    return os.get_terminal_size(stream.fileno()).columns or _DEFAULT_WIDTH


def _wants_color(stream: BinaryIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    return stream.isatty() and os.environ.get("TERM") != "dumb"


@cache
def results_stream() -> BinaryIO:
    """Return the real standard output. From the first call on, other writes to it are diverted."""
    stream = os.fdopen(os.dup(1), "wb")
    divert_prints()
    return stream


def warn(message: str) -> None:
    """Write a line to standard error, without secrets or terminal control codes."""
    shown = _CONTROL_CHARACTER.sub(lambda found: ascii(found[0])[1:-1], redact(message))
    with suppress(OSError):  # A full disk must not change the exit code.
        sys.stderr.write(shown + "\n")
        sys.stderr.flush()


def warn_of(doubt: object) -> None:
    """Write a line to standard error that starts with `warning:`."""
    warn(f"warning: {doubt}")


@contextmanager
def show_progress(label: str = "trials") -> Iterator[Callable[[int, int], None]]:
    """Yield a callback for `Experiment.run`. A terminal gets a bar, and a log a line at times."""
    if not sys.stderr.isatty():
        yield _log_lines(label)
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _log_lines(label: str) -> Callable[[int, int], None]:
    due = time.monotonic() + _LOG_EVERY_S

    def log(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_EVERY_S
            warn(f"{label}: {done} of {total}")

    return log
