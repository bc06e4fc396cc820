"""Temporary folders that are removed however goldgate ends, even when it is killed."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from goldgate.system.processes import outliving

# It waits for a line, or for the end of its input, which comes when goldgate dies. The second try
# is for folders that the agent locked, or was still writing in. Neither program follows links.
_CLEANER = 'read -r line; rm -rf "$1" || { chmod -R u+rwX "$1"; rm -rf "$1"; }'


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new folder that only this user can open."""
    folder = Path(tempfile.mkdtemp(prefix="goldgate-skill-")).absolute()
    cleaner = outliving(_CLEANER, folder)
    try:
        yield folder
    finally:
        cleaner.communicate(b"\n")
