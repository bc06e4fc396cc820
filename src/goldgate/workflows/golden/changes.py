"""Change several of a user's files together: all of them, or none."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from goldgate.errors import InputError, StorageError
from goldgate.suite.spec import Suite
from goldgate.system.files.locks import folders_locked, locked
from goldgate.system.files.text import encode_like, replacing
from goldgate.system.layout import state_folder

Texts = Mapping[Path, str]
"""The new text of each file."""


def require_files(suite: Suite) -> None:
    if not suite.dataset_paths:
        fix = "edit them there, or keep them in a file that `dataset` names"
        raise InputError("this suite's cases are written in Python, not in a `dataset`", fix)


@contextmanager
def curating(suite: Suite) -> Iterator[None]:
    """Keep other goldgate commands from changing the golden set meanwhile."""
    require_files(suite)
    with locked(state_folder(suite.folder) / "golden.lock"):
        yield


def save(texts: Texts, dataset: Iterable[Path] = ()) -> None:
    """Write every file in full beside its place, and only then move them in, in order.

    Whoever reads the folders of `dataset` sees them before the first move or after the last.
    """
    contents = {path: encode_like(path, text) for path, text in texts.items()}
    before = {path: path.read_bytes() if path.exists() else None for path in contents}
    new_folders = {folder for path in contents for folder in path.parents if not folder.exists()}
    with ExitStack() as moving:
        try:
            with ExitStack() as drafts:
                for path in reversed(contents):
                    draft = drafts.enter_context(replacing(path))
                    draft.write(contents[path])
                    draft.flush()
                    os.fsync(draft.fileno())  # Now, so that nothing slow comes between the moves.
                moving.enter_context(folders_locked(dataset, shared=False))
        except BaseException as error:
            _restore(before, new_folders)
            if isinstance(error, OSError):
                raise StorageError(f"could not save, so nothing was changed: {error}") from error
            raise


def _restore(before: Mapping[Path, bytes | None], new_folders: set[Path]) -> None:
    for path, content in before.items():
        if content is None:
            with suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()
        elif path.read_bytes() != content:
            with replacing(path) as file:
                file.write(content)
    for folder in sorted(new_folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()
