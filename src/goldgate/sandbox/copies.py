"""A suite's `workspace`: a copy of its folder for each trial, and how commands run in one."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from pathlib import Path

from goldgate.errors import InputError
from goldgate.sandbox.changes import link_text
from goldgate.sandbox.confinement import Confinement, find_bubblewrap, needed_to_run
from goldgate.sandbox.shell import Shell
from goldgate.sandbox.workspace import (
    BY_PRODUCTS,
    StartingFile,
    commit_start,
    require_tools,
)
from goldgate.suite.suite import Suite
from goldgate.system.processes import scratch_folder

MOST_FILES = 20_000
MOST_BYTES = 256 << 20

trial_folder: ContextVar[Path | None] = ContextVar("trial_folder", default=None)
"""The copy of the trial that is under way, for its checks."""


class Original:
    """The folder as it is when the run starts."""

    def __init__(self, suite: Suite) -> None:
        self._folder = _folder_of(suite)
        try:
            require_tools("a `workspace`")
            self.files = dict(self._read())
        except InputError as error:
            raise suite.place(error, "workspace") from error
        self._answers = {path.resolve() for path in suite.answer_paths}
        for name in [*self.files]:
            if any(map((self._folder / name).is_relative_to, self._answers)):
                del self.files[name]

    @contextmanager
    def copy(self) -> Iterator[Path]:
        """A git repository with the files committed. It is removed even if goldgate is killed."""

        def left_out(here: str, names: list[str]) -> list[str]:
            own = (".git", ".goldgate", "__pycache__")
            return [name for name in names if name in own or Path(here, name) in self._answers]

        with scratch_folder() as root:
            folder = shutil.copytree(self._folder, root / "project", True, left_out)
            commit_start(folder, BY_PRODUCTS)
            yield folder

    def _read(self) -> Iterator[tuple[str, StartingFile]]:
        count = size = 0
        for here, folders, files in os.walk(self._folder):
            folders[:] = {*folders} - BY_PRODUCTS
            for path in (Path(here, name) for name in {*files, *folders} - BY_PRODUCTS):
                name = path.relative_to(self._folder).as_posix()
                count, size = count + 1, size + path.lstat().st_size
                if count > MOST_FILES or size > MOST_BYTES:
                    limit = f"{MOST_FILES:,} files or {MOST_BYTES >> 20} MiB"
                    raise InputError(f"the workspace has over {limit}", "name a smaller folder")
                if path.is_symlink():
                    target = path.readlink()
                    if target.is_absolute() or not path.resolve().is_relative_to(self._folder):
                        cause = f"the link {name} would lead each trial out of its own copy"
                        raise InputError(cause, "put the file itself there")
                    yield name, StartingFile(os.fsencode(link_text(str(target))))
                elif path.is_file():
                    yield name, StartingFile.of(path)


def locate(arguments: Sequence[str], suite: Suite) -> tuple[list[str], list[Path]]:
    """The arguments as they must be written in a copy, and the suite's files that they name.

    A name that the copy has means the copy's. The original is never handed to a command.
    """
    original, words, named = _folder_of(suite), [], []
    for word in arguments:
        flag, equals, name = word.partition("=") if word.startswith("-") else ("", "", word)
        path = suite.folder / name
        if name and os.path.exists(path) and not os.path.lexists(original / name):  # noqa: PTH110
            path = path.resolve()
            if path.is_relative_to(original):
                word = f"{flag}{equals}./{path.relative_to(original)}"
            # A bare word such as `test` or `run` is as likely to be a subcommand as a folder.
            elif path.is_file() or "/" in name:
                word = f"{flag}{equals}{path}"
                named.append(path)
        words.append(word)
    return words, named


def shell_for(suite: Suite, program: Path | None, named: Sequence[Path], network: bool) -> Shell:
    """What runs a command in a copy. Confined, it sees its program and the files that it names."""
    spec = suite.workspace_spec
    if not (spec and spec.sandbox):
        return Shell(None)
    shown = [(suite.folder / name).expanduser().resolve() for name in spec.sandbox_paths]
    if absent := [path for path in shown if not path.exists()]:
        error = InputError(f"`sandbox_paths` names {absent[0]}, which does not exist", "remove it")
        raise suite.place(error, "workspace")
    bubblewrap, why_not = _bubblewrap()
    if not bubblewrap:
        error = InputError(f"there is no sandbox: {why_not}", "install it, or remove `sandbox`")
        raise suite.place(error, "workspace")
    needed = needed_to_run(program, suite.folder) if program else []
    answers = [path for path in suite.answer_paths if path.is_dir()]
    confinement = Confinement(bubblewrap, [*shown, *needed, *named], network=network)
    hidden = [] if suite.folder.resolve() in shown else [suite.folder]
    return Shell(replace(confinement, hidden=[*hidden, *answers]))


_bubblewrap = cache(find_bubblewrap)


def _folder_of(suite: Suite) -> Path:
    if not (spec := suite.workspace_spec):
        error = InputError("the suite has no `workspace`", "name the folder that the agent edits")
        raise suite.place(error, "workspace")
    if not (folder := (suite.folder / spec.folder).resolve()).is_dir():
        error = InputError(f"`{spec.folder}` is no folder", "give its path from the suite's folder")
        raise suite.place(error, "workspace")
    return folder
