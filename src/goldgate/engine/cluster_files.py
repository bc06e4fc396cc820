"""Find out whether a worker's copy of the project differs from the coordinator's.

goldgate cannot know which files an agent reads, so it compares all that may be code or prompts.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from goldgate.engine.resume import SOURCE_SUFFIXES, input_files, named_files, python_files
from goldgate.suite.suite import Suite
from goldgate.system.files.json import content_digest, digest
from goldgate.system.git import git, inspect_work_tree

# Outside git, a file of another kind may be the agent's log or cache, which each machine has.
_CODE_OR_TEXT = SOURCE_SUFFIXES | {".mjs", ".cjs", ".txt", ".jinja", ".jinja2", ".sql"}
_MOST_FILES = 2000
_LARGEST_HASHED_BYTES = 16 << 20


class Manifest(Struct):
    """This holds hashes of the coordinator's code."""

    files: dict[str, str] = {}
    """Files are named by their paths from the suite's folder."""
    packages: dict[str, str] = {}
    """A module that the suite names may be installed anywhere, so it is known by its name."""


def manifest_of(suite: Suite, outputs: Sequence[Path]) -> Manifest:
    """Hash the project. `outputs` are the files that goldgate writes, which are no part of it."""
    folder = suite.folder.resolve()
    left_out = [*suite.answer_paths, *outputs, folder / (suite.env_file or ".env")]
    left_out = [path.resolve() for path in left_out]

    def remoteness(path: Path) -> tuple[bool, bool]:
        return path.suffix not in _CODE_OR_TEXT, not path.is_relative_to(folder)

    others = []
    for path in _project_files(suite, outputs):
        is_left_out = any(path.is_relative_to(each) for each in left_out)
        if not is_left_out and not path.name.startswith(".env"):
            others.append(path)
    others.sort(key=remoteness)
    # A program without a suffix may be built for each machine, and packages are compared apart.
    named = [
        path.parent.resolve() / path.name
        for path in named_files(suite)
        if path.suffix not in ("", ".log") and "site-packages" not in path.parts
    ]
    names = [os.path.relpath(path, folder) for path in (*named, *others[:_MOST_FILES])]
    return Manifest(_hash_files(folder, names), _hash_packages(suite))


def differences(suite: Suite, coordinators: Manifest) -> list[str]:
    """Name the files and packages that this machine has too, but with other content."""
    files = _hash_files(suite.folder.resolve(), list(coordinators.files))
    packages = _hash_packages(suite)
    return _differing(files, coordinators.files) or _differing(packages, coordinators.packages)


def _differing(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    return [name for name in ours if name in theirs and ours[name] != theirs[name]]


def _project_files(suite: Suite, outputs: Sequence[Path]) -> Iterator[Path]:
    """Yield what the repository tracks, and the other files that look like code or text."""
    tree = inspect_work_tree(suite.folder, outputs)
    if tree.commit:
        root = Path(git(suite.folder, "rev-parse", "--show-toplevel") or suite.folder).resolve()
        tracked = git(root, "ls-files", "-z", "--recurse-submodules") or ""
        yield from (root / name for name in tracked.split("\0") if name)
    for path in input_files(suite, tree, outputs):
        if path.suffix in _CODE_OR_TEXT:
            yield path


def _hash_files(folder: Path, names: Sequence[str]) -> dict[str, str]:
    """Hash those of the files that can be read. A very large one is known by its size."""
    hashes = {}
    for name in dict.fromkeys(names):
        path = folder / name
        if not (os.access(path, os.R_OK) and path.is_file()):
            continue
        size = path.stat().st_size
        if size > _LARGEST_HASHED_BYTES:
            hashes[name] = str(size)
        else:
            hashes[name] = content_digest(path.read_bytes())
    return hashes


def _hash_packages(suite: Suite) -> dict[str, str]:
    hashes = {}
    for target in suite.python_targets:
        module = target.rpartition(":")[0]
        if module.endswith(".py"):
            continue
        names = [str(path.absolute()) for path in python_files(module, suite.folder)]
        if names:
            contents = _hash_files(suite.folder, names).values()
            hashes[f"package {module.partition('.')[0]}"] = digest(sorted(contents))
    return hashes
