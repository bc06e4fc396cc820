"""Everything that goldgate asks of git."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple


def git_stream(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> BinaryIO:
    """What a git command prints, which may be too much to hold. Raises OSError if it fails."""
    output = TemporaryFile()  # noqa: SIM115
    try:
        command = ["git", "--no-optional-locks", *arguments]
        done = subprocess.run(command, cwd=folder, env=env, stdout=output, stderr=subprocess.PIPE)
        if done.returncode:
            raise OSError(f"git failed: {done.stderr.decode(errors='replace').strip()}")
    except BaseException:
        output.close()
        raise
    output.seek(0)
    return output


def git(folder: Path, *arguments: str) -> str | None:
    """What a git command prints. None if it fails, as outside a repository or without git."""
    with suppress(OSError), git_stream(folder, *arguments) as output:
        return os.fsdecode(output.read()).removesuffix("\n")
    return None


class WorkTree(NamedTuple):
    """The commit that a run is made on, and the files that differ from it."""

    commit: str | None = None
    dirty: bool = False
    modified: Sequence[Path] = ()
    untracked: Sequence[Path] = ()


def inspect_work_tree(folder: Path, ignored: Sequence[Path]) -> WorkTree:
    """Empty outside a repository. `ignored` is what goldgate writes itself."""
    folder = folder.resolve()
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if root is None:
        return WorkTree()
    flags = ["--porcelain=v2", "--branch", "-z", "--no-renames", "--no-ahead-behind"]
    status = git(root, "status", *flags, "--untracked-files=all") or ""
    own = [path.resolve() for path in ignored]
    commit, modified, untracked = None, list[Path](), list[Path]()
    for entry in status.split("\0"):
        if entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
            commit = entry.split()[-1]
        # The number of fields before the path, for a changed, an unmerged and an untracked file.
        elif fields := {"1": 8, "u": 10, "?": 1}.get(entry[:1]):
            path = root / entry.split(" ", fields)[-1]
            if "__pycache__" not in path.parts and not any(map(path.is_relative_to, own)):
                (untracked if entry[0] == "?" else modified).append(path)
    return WorkTree(commit, bool(modified or untracked), modified, untracked)
