"""Run git, and read the state of the user's work tree."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

from goldgate.errors import InputError

# In the output of `git status --porcelain=v2`, how many fields come before the path, for a changed,
# an unmerged and an untracked file.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}
_COMMIT_HEADER = "# branch.oid "


class GitRefused(InputError):
    """Git will not read a repository, because another user owns it."""


def git_stream(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> BinaryIO:
    """Run git, and return its output as a file, since that may be too much to hold.

    Raises OSError if the command fails.
    """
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
    """Run git and return its output, or None if it fails, as it does outside a repository.

    Raises GitRefused for a repository that git does not trust, which is not the same as none.
    """
    try:
        with git_stream(folder, *arguments) as output:
            return os.fsdecode(output.read()).removesuffix("\n")
    except OSError as error:
        if "safe.directory" in str(error):  # Git names this setting in every language.
            raise GitRefused(str(error)) from error
        return None


def require_trusted(folder: Path) -> None:
    """Raise GitRefused if the folder is in a repository that git will not read."""
    git(folder, "rev-parse", "--git-dir")


class WorkTree(NamedTuple):
    """This has the commit that a run is made on, and the files that differ from it."""

    commit: str | None = None
    dirty: bool = False
    modified: Sequence[Path] = ()
    untracked: Sequence[Path] = ()


def inspect_work_tree(folder: Path, ignored: Sequence[Path]) -> WorkTree:
    """Describe the work tree that holds a folder, with the files inside its submodules.

    The result is empty outside a repository, and in one that git refuses, where a run can still
    be gated. The paths in `ignored` are what goldgate writes itself, and count as no change.
    """
    root = _repository_of(folder.resolve())
    if root is None:
        return WorkTree()
    try:
        commit, changes = _status(root)
    except GitRefused:
        return WorkTree()
    own_paths = [path.resolve() for path in ignored]
    modified: list[Path] = []
    untracked: list[Path] = []
    for path, is_tracked in changes:
        if "__pycache__" in path.parts or any(path.is_relative_to(own) for own in own_paths):
            continue
        if is_tracked:
            modified.append(path)
        else:
            untracked.append(path)
    return WorkTree(commit, bool(modified or untracked), modified, untracked)


def _repository_of(folder: Path) -> Path | None:
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").exists():
            return candidate
    return None


class _Change(NamedTuple):
    path: Path
    is_tracked: bool


def _status(root: Path) -> tuple[str | None, list[_Change]]:
    """Return the commit of a repository, and each file that differs from it."""
    flags = ["--porcelain=v2", "--branch", "-z", "--no-renames", "--no-ahead-behind"]
    status = git(root, "status", *flags, "--untracked-files=all", "--ignore-submodules=none")
    commit = None
    changes: list[_Change] = []
    for entry in (status or "").split("\0"):
        kind = entry[:1]
        if entry.startswith(_COMMIT_HEADER) and not entry.endswith("(initial)"):
            commit = entry.removeprefix(_COMMIT_HEADER)
        elif kind in _FIELDS_BEFORE_PATH:
            fields = entry.split(" ", _FIELDS_BEFORE_PATH[kind])
            path = root / fields[-1]
            if kind == "1" and fields[2].startswith("S") and (path / ".git").exists():
                changes.extend(_changes_in_submodule(path, recorded_commit=fields[6]))
            else:
                changes.append(_Change(path, is_tracked=kind != "?"))
    return commit, changes


def _changes_in_submodule(folder: Path, recorded_commit: str) -> Iterator[_Change]:
    """Yield the files of a submodule that differ from the commit that its parent records."""
    commit, uncommitted = _status(folder)
    if commit != recorded_commit:
        yield _Change(folder, is_tracked=True)
        names = git(folder, "diff", "--name-only", "--no-renames", "-z", recorded_commit, "HEAD")
        for name in (names or "").split("\0"):
            if name:
                yield _Change(folder / name, is_tracked=True)
    yield from uncommitted
