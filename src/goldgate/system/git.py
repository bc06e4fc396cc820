"""The git commit that a run is made on, and the files that differ from it."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class WorkTree(NamedTuple):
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
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-z"]
    command += ["--no-renames", "--no-ahead-behind", "--untracked-files=all"]
    try:
        status = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return WorkTree()
    own = [path.resolve() for path in ignored]
    commit, modified, untracked = None, list[Path](), list[Path]()
    for entry in os.fsdecode(status).split("\0"):
        if entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
            commit = entry.split()[-1]
        # The number of fields before the path, for a changed, an unmerged and an untracked file.
        elif fields := {"1": 8, "u": 10, "?": 1}.get(entry[:1]):
            path = root / entry.split(" ", fields)[-1]
            if "__pycache__" not in path.parts and not any(map(path.is_relative_to, own)):
                (untracked if entry[0] == "?" else modified).append(path)
    return WorkTree(commit, bool(modified or untracked), modified, untracked)
