"""Start a process, and all that it starts, with some folders read-only.

The kernel enforces this, so it holds for programs in any language. There are three ways to ask
for it: bubblewrap, Linux's Landlock, and `sandbox-exec` on macOS. A way is used only after it has
been seen to refuse a write on this machine.

For Landlock this file is also run as a script, so it imports nothing of goldgate.
"""

import ctypes
import json
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

Launcher = Callable[[Sequence[Path], Path], list[str]]
"""This takes the read-only paths and a writable folder, and returns a command's first words."""

# The numbers of the system calls and the rights, from <linux/landlock.h>.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_TO_WRITE_FILES = 1 << 1 | 1 << 14  # Write and truncate. A kernel before 6.2 refuses the second.
_TO_WRITE_FOLDERS = _TO_WRITE_FILES | sum(1 << bit for bit in range(4, 14))  # Remove, make, move.

_PROBE = """
import os, sys
open(os.path.join(sys.argv[1], "allowed"), "w").close()
try:
    open(os.path.join(sys.argv[2], "forbidden"), "w").close()
except OSError:
    sys.exit(0)
sys.exit(1)
"""


def bubblewrap(read_only: Sequence[Path], writable: Path) -> list[str]:
    words = ["bwrap", "--dev-bind", "/", "/"]
    for path in read_only:
        words += ["--ro-bind-try", str(path), str(path)]
    return [*words, "--bind", str(writable), str(writable), "--"]


def landlock(read_only: Sequence[Path], writable: Path) -> list[str]:
    paths = json.dumps([str(path) for path in read_only])
    return [sys.executable, "-I", "-S", __file__, paths, str(writable)]


def sandbox_exec(read_only: Sequence[Path], writable: Path) -> list[str]:
    rules = ["(version 1)", "(allow default)"]
    parameters = ["-D", f"WRITABLE={writable}"]
    for number, path in enumerate(read_only):
        rules.append(f'(deny file-write* (subpath (param "PATH{number}")))')
        parameters += ["-D", f"PATH{number}={path}"]
    rules.append('(allow file-write* (subpath (param "WRITABLE")))')
    return ["sandbox-exec", *parameters, "-p", "\n".join(rules)]


@cache
def find_launcher() -> Launcher | None:
    """Return the first way that works on this machine, or None."""
    launchers: dict[str, list[Launcher]] = {
        "linux": [bubblewrap, landlock],
        "darwin": [sandbox_exec],
    }
    for launcher in launchers.get(sys.platform, []):
        if works(launcher):
            return launcher
    return None


def works(launcher: Launcher) -> bool:
    """Return True if the launcher lets a program write where it may, and nowhere else."""
    with tempfile.TemporaryDirectory(prefix="goldgate-") as name:
        read_only = Path(name).resolve()
        writable = read_only / "writable"
        writable.mkdir()
        probe = [sys.executable, "-I", "-S", "-c", _PROBE, str(writable), str(read_only)]
        try:
            done = subprocess.run(launcher([read_only], writable) + probe, capture_output=True)
        except OSError:
            return False
    return done.returncode == 0


def _everything_but(read_only: Sequence[Path]) -> list[Path]:
    """List the files and folders that together are all but these, since Landlock only allows."""
    above = {parent for path in read_only for parent in path.parents}
    others = []
    for folder in above:
        if any(folder.is_relative_to(path) for path in read_only):
            continue
        try:
            children = list(folder.iterdir())
        except OSError:
            continue
        others += [child for child in children if child not in above and child not in read_only]
    return others


def _restrict_this_process(read_only: Sequence[Path], writable: Path) -> None:
    if sys.platform != "linux":
        raise OSError("only Linux has Landlock")
    libc = ctypes.CDLL(None, use_errno=True)

    def checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), "Landlock cannot be used")
        return result

    handled = struct.pack("=Q", _TO_WRITE_FOLDERS)
    ruleset = checked(libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    for path in [writable, *_everything_but(read_only)]:
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        rights = _TO_WRITE_FILES
        if path.is_dir() and not path.is_symlink():
            rights = _TO_WRITE_FOLDERS
        # A rule that is not accepted only leaves its path read-only.
        libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    checked(libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


if __name__ == "__main__":
    _restrict_this_process([Path(name) for name in json.loads(sys.argv[1])], Path(sys.argv[2]))
    os.execvp(sys.argv[3], sys.argv[3:])
