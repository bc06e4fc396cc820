"""The `goldgate` command finds its subcommand, and turns errors into exit codes."""

import gc
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import NoReturn

import click

from goldgate.cli.output import warn, warn_of
from goldgate.errors import InputError, Unavailable
from goldgate.version import __version__

# Each command is the attribute of its own name in a module of this package, imported on demand.
_SECTIONS = {
    "Gate an agent": {
        "init": "init",
        "run": "run",
        "accept": "baseline",
        "baseline": "baseline",
        "regrade": "run",
    },
    "Find out why it got worse": {
        "view": "report",
        "report": "report",
        "blame": "blame",
        "compare": "compare",
        "history": "history",
    },
    "Look after the cases and the checks": {"golden": "golden", "judge": "judge"},
    "Measure": {"matrix": "matrix", "skill": "skill", "eval": "skill", "bench": "bench"},
    "Set up and tidy": {
        "preflight": "preflight",
        "prune": "prune",
        "schema": "editor",
        "completion": "editor",
    },
}
_COMMANDS = {name: module for names in _SECTIONS.values() for name, module in names.items()}


class _LazyGroup(click.Group):
    """This imports only the command that is run, and lists the commands by section."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        gc.disable()  # What is imported stays, so looking for garbage in it is waste.
        module = import_module(f"goldgate.cli.{_COMMANDS[cmd_name]}")
        gc.freeze()
        gc.enable()
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, _COMMANDS))
        for section, names in _SECTIONS.items():
            rows = []
            for name in names:
                command = self.get_command(ctx, name)
                assert command
                rows.append((name.ljust(widest), command.get_short_help_str(limit=200)))
            with formatter.section(section):
                formatter.write_dl(rows)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="goldgate %(version)s")
def goldgate() -> None:
    """Regression tests for AI agents.

    \b
    Exit codes: 0 pass, 1 fail, 2 wrong command, suite or data,
    3 inconclusive, 4 goldgate itself failed, 130 and 143 interrupted.
    """


class _Warnings(logging.Handler):
    """This prints what the library logs as the command's own warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        warn_of(record.getMessage())


def main() -> NoReturn:
    """Run the command line, and exit with the command's code."""
    stopped_by = signal.SIGINT

    def terminate(number: int, frame: FrameType | None) -> None:
        # Take Ctrl-C's path, which the event loop turns into an orderly stop.
        nonlocal stopped_by
        stopped_by = signal.SIGTERM
        interrupt = signal.getsignal(signal.SIGINT)
        assert callable(interrupt)
        interrupt(number, frame)

    logging.getLogger("goldgate").addHandler(_Warnings())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, terminate)
    try:
        code = goldgate.main(prog_name="goldgate", standalone_mode=False) or 0
    except (KeyboardInterrupt, click.Abort):
        warn("Interrupted. Finished trials are stored; add --resume to go on from them.")
        code = 128 + stopped_by
    except SystemExit as stop:  # From click: after completing a word, or on a closed pipe.
        code = 4 if stop.code else 0
    except BaseException as error:  # Python would exit 1, which is a verdict.
        code = _explain(error)
    _exit(code)


def _explain(error: BaseException) -> int:
    """Tell the user what went wrong, and return the exit code for it."""
    if isinstance(error, click.ClickException):
        with suppress(OSError):
            error.show()
        return 2
    if isinstance(error, InputError):
        warn(f"error: {error}")
        return 2
    if isinstance(error, Unavailable):
        warn(f"inconclusive: {error}")
        return 3
    if isinstance(error, OSError):
        warn(f"error: {error}")
        return 4
    import traceback

    warn("".join(traceback.format_exception(error)))
    warn("error: goldgate itself failed. This is a bug in it, not a verdict on your agent.")
    return 4


def _exit(code: int) -> NoReturn:
    # Python waits for threads that are no daemons, and a timed-out agent may have left some.
    waited_for = [thread for thread in threading.enumerate() if not thread.daemon]
    if len(waited_for) > 1:
        deadline = threading.Timer(3, os._exit, [code])
        deadline.daemon = True
        deadline.start()
    sys.exit(code)
