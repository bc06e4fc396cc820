"""The files that a trial starts from, and a way to read and write its copy that cannot leave it."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from goldgate.sandbox.confinement import MOUNT, SKILLS_MOUNT
from goldgate.sandbox.shell import ToolError
from goldgate.system.files.text import open_bytes

BY_PRODUCTS = frozenset(
    [".git", ".goldgate", ".venv", "node_modules", "__pycache__", ".DS_Store"]
    + [f".{tool}_cache" for tool in ("pytest", "mypy", "ruff")]
)
"""What tools leave behind, which is neither a skill, a task nor an agent's work."""


class StartingFile(NamedTuple):
    content: bytes
    executable: bool = False

    @classmethod
    def of(cls, path: Path) -> "StartingFile":
        with open_bytes(path) as file:
            return cls(file.read(), bool(path.stat().st_mode & 0o100))


class Workspace:
    """Writes files under `folder` and nowhere else. It also reads those under `skills`."""

    def __init__(self, folder: Path, skills: Path | None = None) -> None:
        self.folder = folder.resolve()
        self.skills = skills and skills.resolve()

    def read(self, path: str, limit: int) -> bytes:
        given = PurePosixPath(path)
        if self.skills:
            for root in (SKILLS_MOUNT, self.skills):
                if given.is_relative_to(root):
                    return Workspace(self.skills).read(str(given.relative_to(root)), limit)
        with self._open(path, writing=False) as file:
            return file.read(limit)

    def write(self, path: str, content: bytes) -> None:
        with self._open(path, writing=True) as file:
            file.truncate()
            file.write(content)

    @contextmanager
    def _open(self, path: str, *, writing: bool) -> Iterator[BinaryIO]:
        try:
            *folders, name = self._parts(path)
            # Each step refuses links, so one that appears after the check cannot lead outside.
            with ExitStack() as stack:
                parent = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, parent)
                for folder in folders:
                    if writing:
                        with suppress(FileExistsError):
                            os.mkdir(folder, dir_fd=parent)
                    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                    parent = os.open(folder, flags, dir_fd=parent)
                    stack.callback(os.close, parent)
                yield stack.enter_context(open_regular(name, parent, writing=writing))
        except (OSError, ValueError, RecursionError) as error:
            # The error's own text could hold a path of the host.
            raise ToolError(f"{path}: {getattr(error, 'strerror', None) or 'bad path'}") from error

    def _parts(self, path: str) -> tuple[str, ...]:
        given = PurePosixPath(path)
        inside = given.relative_to(MOUNT) if given.is_relative_to(MOUNT) else given
        real = Path(os.path.realpath(self.folder / inside))
        if not real.is_relative_to(self.folder):
            raise ToolError(f"{path} is outside the project; give a path relative to its root")
        return real.relative_to(self.folder).parts or (".",)


def open_regular(name: str, folder: int, *, writing: bool = False) -> BinaryIO:
    """Open a file in an open folder. Links are refused, and so are pipes, which would block."""
    flags = os.O_WRONLY | os.O_CREAT if writing else os.O_RDONLY
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "Not a regular file")
    return os.fdopen(descriptor, "wb") if writing else os.fdopen(descriptor, "rb")
