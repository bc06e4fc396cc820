"""Verdicts on disk. Each is a file that appears whole, so runs can share them without a lock."""

from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec

from goldgate.system.files.json import encode, encode_redacted
from goldgate.system.layout import STATE_FOLDER, state_folder


class Entry(msgspec.Struct):
    """What the judge said, and the id that its provider gave it."""

    text: str
    model: str


class VerdictCache:
    """A cache that cannot be read or written only costs calls, so neither is an error."""

    def __init__(self, suite_folder: Path) -> None:
        self._project = suite_folder.absolute()

    @staticmethod
    def key(*parts: Any) -> str:
        # Far longer than a baseline's hashes: a collision here would be a wrong verdict.
        return blake2b(encode(parts), digest_size=20).hexdigest()

    def get(self, key: str) -> Entry | None:
        try:
            return msgspec.json.decode(self._path(key).read_bytes(), type=Entry)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def put(self, key: str, entry: Entry) -> None:
        path = self._path(key)
        draft = path.with_suffix(f".{uuid4().hex}")
        try:
            if not path.parent.is_dir():
                state_folder(self._project)
                path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(encode_redacted(entry))
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def _path(self, key: str) -> Path:
        return self._project / STATE_FOLDER / "verdicts.cache" / key[:2] / f"{key}.json"
