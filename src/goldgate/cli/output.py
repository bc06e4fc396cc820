"""`--format` and `-o`, which every command with a result shares."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from goldgate.cli.streams import results_stream
from goldgate.errors import InputError
from goldgate.records import Verdict
from goldgate.reports.formats import FORMATS, format_of, write_page
from goldgate.reports.page import Page
from goldgate.system.files.text import replacing

EXIT_CODES: dict[Verdict | None, int] = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3}

suite_argument = click.argument(
    "suite_path", metavar="[SUITE]", default=".", type=click.Path(path_type=Path)
)


@dataclass(frozen=True)
class Output:
    """Where the user wants the result."""

    format: str = "text"
    files: Sequence[Path] = ()

    def wants(self, format: str) -> bool:
        return format == self.format or format in map(format_of, self.files)

    def show(self, page: Page) -> int:
        """Print the page and write its files. Returns the exit code of its verdict."""
        stream = results_stream()
        terminal = stream.isatty()
        color = bool(os.environ.get("FORCE_COLOR")) or (terminal and os.getenv("TERM") != "dumb")
        width = (os.get_terminal_size(stream.fileno()).columns if terminal else 0) or 100
        # A reader that leaves early, like `head`, changes neither the files nor the verdict.
        with suppress(BrokenPipeError):
            color = color and not os.environ.get("NO_COLOR")
            write_page(page, self.format, stream, color=color, width=width)
            stream.flush()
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
    """Refuse now, not after the agent's calls were paid for."""
    FORMATS.load(format_of(path))
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"cannot write in {parent}", "choose another place", path)
