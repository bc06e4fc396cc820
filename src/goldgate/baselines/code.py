"""Whether two runs were made by the same code, so that their trials may be pooled."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from goldgate.system.git import git, git_stream

FILE, INPUT = "the file ", "the input "
"""What the name of a part starts with, if it is source, or a file that the agent may read."""


class CodeVersion(NamedTuple):
    commit: str | None
    parts: Mapping[str, str] | None
    """By name, a hash of all that the commit does not pin. None where that was not recorded."""


def content_digest(content: bytes) -> str:
    return blake2b(content, digest_size=8).hexdigest()


def code_changes(
    old: CodeVersion, new: CodeVersion, folder: Path, ignored: Sequence[Path]
) -> Iterator[str]:
    """What differs, in words. It goes by content, so committing a file is no change.

    `ignored` are the files and folders that shape no trial, or that are compared otherwise.
    """
    if not old.parts or not new.parts:
        yield "its code, which the earlier goldgate did not record,"
        return
    folder = folder.resolve()
    sides = [
        {n.replace(INPUT, FILE, 1): v for n, v in each.items()} for each in (old.parts, new.parts)
    ]
    names = {*sides[0], *sides[1]}
    if old.commit and new.commit and old.commit != new.commit:
        root = git(folder, "rev-parse", "--show-toplevel")
        listed = git(folder, "diff", "--name-only", "--no-renames", "-z", old.commit, new.commit)
        if root is None or listed is None:
            yield "the git commit"
            return
        paths = (Path(root, name) for name in listed.split("\0") if name)
        names |= {FILE + os.path.relpath(path, folder) for path in paths}
    skipped = [path.resolve() for path in ignored]
    for name in sorted(names):
        then, now = (side.get(name) for side in sides)
        if name.startswith(FILE):
            file = name.removeprefix(FILE)
            if Path(file).name.startswith(".git") or any(
                map((folder / file).resolve().is_relative_to, skipped)
            ):
                continue
            then, now = then or _committed(old, file, folder), now or _committed(new, file, folder)
            is_input = INPUT + file in old.parts or INPUT + file in new.parts
            if is_input and name not in old.parts and name not in new.parts and None in (then, now):
                continue  # Reports and logs come and go.
        if then != now:
            yield name


def _committed(code: CodeVersion, file: str, folder: Path) -> str | None:
    name = f"{code.commit}:./{Path(file).as_posix()}"
    with suppress(OSError):
        if code.commit:
            with git_stream(folder, "cat-file", "blob", name) as stream:
                return content_digest(stream.read())
    return None
