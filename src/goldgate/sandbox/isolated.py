"""Have a Python that is started with -I, -E or -S run a folder's `sitecustomize.py` all the same.

Those options keep Python from finding the hooks of `redirect.py` through PYTHONPATH. So such a
command is rewritten to run this file, which loads the hooks and then runs the user's program, with
every option still in force.

This file is put beside the hooks. So it imports nothing of goldgate, and suits older Pythons.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence

FILE_NAME = "_goldgate_isolated.py"

_RUN = "--run"
_LONGEST_SCRIPT = 100_000  # A script becomes one argument, and Linux allows 128 KiB.
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh"}
# These start the rest of their command on this machine. Behind another program, such as `docker`
# or `ssh`, a Python may be where this file is not.
_LOCAL_STARTERS = {"env", "nice", "timeout", "uv", "poetry", "pdm", "pipenv", "conda"}
_SHELL_PREFIX = re.compile(r"\w+=.*|exec|time|if|then|elif|else|while|until|do|[!{]")
_PYTHON = r"(?i:python)[\d.]*(?:\.exe)?"
_ISOLATING_OPTIONS = r"(?:[ \t]+-[WX][ \t]+\S+|[ \t]+-\w\S*)*?[ \t]+-[bBdOPqRsuvx]*[IES]"
_PYTHON_IN_SCRIPT = re.compile(
    rf"(?<![^\s;&|(])[^\s;&|(]*{_PYTHON}[}}\"']*(?={_ISOLATING_OPTIONS})"
)
_HERE_DOCUMENT = re.compile(r"(?m)^(?P<command>.*?)(?<!<)<<-? *\\?[\"']?(?P<end>[A-Za-z_]\w*).*\n")
_OPTION = re.compile(r"-(?P<flags>[bBdEIOPqRsSuv]*)(?:(?P<kind>[cmWX])(?P<value>.*))?", re.DOTALL)

# ruff: noqa: PTH100, PTH109, PTH113, PTH118, PTH119, PTH120, PTH123
# pathlib would slow the start of each Python.


def with_hooks(
    command: Sequence[str],
    folder: str,
    hooks: str,
    may_read: Callable[[str], bool] = lambda path: True,
) -> list[str]:
    """Return a command for `folder` in which each isolated Python loads the hooks.

    The Python may be the command itself, a script's interpreter, or a command of a shell script.
    A script is looked into only if `may_read` allows its path.
    """
    words = list(command)
    starter = ["-I", "-S", os.path.join(hooks, FILE_NAME)]
    if any(FILE_NAME in word for word in words):
        return words

    def read(name: str) -> str:
        path = os.path.join(folder, name)
        if os.path.isfile(path) and may_read(path):
            return _read_script(path)
        return ""

    spelt_out = words
    if os.sep in words[0]:
        first_line = read(words[0]).partition("\n")[0]
        if first_line.startswith("#!"):
            spelt_out = first_line[2:].split() + words

    for at, word in enumerate(spelt_out):
        name = os.path.basename(word)
        before, rest = spelt_out[: at + 1], spelt_out[at + 1 :]
        if re.fullmatch(_PYTHON, name):
            if re.match(_ISOLATING_OPTIONS, " " + " ".join(rest)):
                return before + starter + rest
            break
        if name in _SHELLS:
            arguments = _shell_arguments(rest, starter, read)
            if arguments:
                return before + arguments
            break
        if at == 0 and name not in _LOCAL_STARTERS:
            break
    return words


def _read_script(path: str) -> str:
    """Return a script's text, or "" for a file that is compiled, too long or unreadable."""
    try:
        with open(path, "rb") as file:
            content = file.read(_LONGEST_SCRIPT)
    except OSError:
        return ""
    if b"\0" in content or len(content) == _LONGEST_SCRIPT:
        return ""
    return os.fsdecode(content)


def _shell_arguments(
    arguments: list[str], starter: list[str], read: Callable[[str], str]
) -> list[str] | None:
    """Return a shell's arguments with its script rewritten, or None if that needs no change."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        if re.fullmatch(r"-\w*o", arguments[at]):  # As in `-euo pipefail`, a name follows.
            at += 1
        at += 1
    if at >= len(arguments):
        return None
    options = [option for option in arguments[:at] if option != "--"]
    if any(re.fullmatch(r"-\w*c\w*", option) for option in options):
        script = arguments[at]
        rest = arguments[at + 1 :]
    else:
        # The file's name stays as the first argument, which the script sees as $0.
        script = read(arguments[at])
        options.append("-c")
        rest = arguments[at:]

    def with_starter(python: re.Match[str]) -> str:
        if _starts_command(script[: python.start()]):
            return f"{python[0]} {shlex.join(starter)}"
        return python[0]

    rewritten = _PYTHON_IN_SCRIPT.sub(with_starter, script)
    if rewritten == script:
        return None
    if rest[:1] == [arguments[at]]:  # Bash sets this variable only for a script in a file.
        rewritten = re.sub(r"\$\{BASH_SOURCE(\[0\])?\}|\$BASH_SOURCE\b", "${0}", rewritten)
    return [*options, rewritten, *rest]


def _starts_command(before: str) -> bool:
    """Return True if the word that follows this much of a shell script is run on this machine."""
    for opening in _HERE_DOCUMENT.finditer(before):
        is_closed = re.search(rf"(?m)^\t*{opening['end']}$", before[opening.end() :])
        if not is_closed and _SHELLS.isdisjoint(re.split(r"[\s/]", opening["command"])):
            return False  # It is text for another program, such as `cat`.
    line = before.replace("\\\n", " ").rpartition("\n")[2].rpartition("$(")[2]
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|(")
    lexer.whitespace_split = True
    words: list[str] = []
    try:
        for word in lexer:
            if word and not word.strip(";&|("):
                words = []
            elif words or not _SHELL_PREFIX.fullmatch(word):
                words.append(word)
    except ValueError:  # The word is inside quotes.
        return False
    return not words or os.path.basename(words[0]) in _LOCAL_STARTERS


def _start_again(arguments: list[str]) -> None:
    """Start this Python with the options among its arguments, and with this file as its script."""
    options = []
    program = list(arguments)
    while program and program[0].startswith("-") and program[0] != "-":
        option = _OPTION.fullmatch(program.pop(0))
        if option is None:  # It is one such as --version, and Python knows best what to do.
            _become([sys.executable, *arguments])
            return
        if option["flags"]:
            options.append("-" + option["flags"])
        if option["kind"]:
            pair = ["-" + option["kind"], option["value"] or program.pop(0)]
            if option["kind"] in "cm":
                program = pair + program
                break
            options += pair
    _become([sys.executable, *options, __file__, _RUN, *(program or ["-"])])


def _become(command: list[str]) -> None:
    if os.name == "posix":
        os.execv(command[0], command)
    import subprocess

    sys.exit(subprocess.call(command))


def _run(first: str, *rest: str) -> None:
    """Load the hooks, and run the program as Python would: `-m NAME`, `-c CODE`, `-` or a path."""
    import runpy
    from importlib import util

    hooks = os.path.dirname(os.path.abspath(__file__))
    spec = util.spec_from_file_location("sitecustomize", os.path.join(hooks, "sitecustomize.py"))
    assert spec and spec.loader
    spec.loader.exec_module(util.module_from_spec(spec))

    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        own_folders = {"-m": os.getcwd(), "-c": "", "-": ""}
        sys.path[0] = own_folders.get(first, os.path.dirname(os.path.realpath(first)))

    sys.argv = [first, *rest]
    if first == "-m":
        runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
    elif first == "-c":
        _execute(sys.argv.pop(1), "<string>")
    elif first == "-":
        _execute(sys.stdin.buffer.read(), "<stdin>")
    elif first.endswith(".py") or _read_script(first):
        with open(first, "rb") as file:
            source = file.read()
        _execute(source, os.path.abspath(first))
    else:  # It is a folder, an archive or compiled code.
        runpy.run_path(first, run_name="__main__")


def _execute(source: str | bytes, name: str) -> None:
    """Run code as a new `__main__`, which lasts until Python exits."""
    main = type(sys)("__main__")
    if name != "<string>":
        main.__file__ = name
    sys.modules["__main__"] = main
    exec(compile(source, name, "exec", dont_inherit=True), vars(main))


if __name__ == "__main__":
    if sys.argv[1] == _RUN:
        _run(*sys.argv[2:])
    else:
        _start_again(sys.argv[1:])
