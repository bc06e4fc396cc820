"""Lines of a baseline in a temporary database, so that a million of them take no memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from goldgate.baselines.cases import BaselineCase
from goldgate.errors import StorageError
from goldgate.system.files.json import encode, plain

_decode = msgspec.json.Decoder(BaselineCase).decode


class Lines:
    """This holds cases' lines. They are found by id or by content, and come out sorted by id."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._is_indexed = False
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("CREATE TABLE lines (id PRIMARY KEY, input, expected, fingerprint, line)")

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM lines").fetchone()[0])

    def __contains__(self, case_id: object) -> bool:
        found = self._db.execute("SELECT 1 FROM lines WHERE id = ?", (plain(case_id),))
        return found.fetchone() is not None

    def __iter__(self) -> Iterator[BaselineCase]:
        for line in self.encoded():
            yield _decode(line)

    def encoded(self) -> Iterator[bytes]:
        for (line,) in self._db.execute("SELECT line FROM lines ORDER BY id"):
            yield line

    def put(self, case: BaselineCase) -> None:
        row = (plain(case.id), case.input_hash, case.expected_hash, case.fingerprint, encode(case))
        self._db.execute("REPLACE INTO lines VALUES (?, ?, ?, ?, ?)", row)

    def remove(self, case_id: str) -> None:
        self._db.execute("DELETE FROM lines WHERE id = ?", (plain(case_id),))

    def get(self, case_id: str) -> BaselineCase | None:
        return self._first("id = ?", plain(case_id))

    def with_input(self, input_hash: str, expected_hash: str | None = None) -> BaselineCase | None:
        """Return a line that has this input, and these checks if they are given."""
        self._index()
        if expected_hash is None:
            return self._first("input = ?", input_hash)
        return self._first("input = ? AND expected = ?", input_hash, expected_hash)

    def with_fingerprint(self, fingerprint: str | None) -> BaselineCase | None:
        """Return the line of a test that has this source and these parameters."""
        if fingerprint is None:
            return None
        self._index()
        return self._first("fingerprint = ?", fingerprint)

    def _index(self) -> None:
        if not self._is_indexed:
            self._db.execute("CREATE INDEX by_content ON lines (input, expected)")
            self._db.execute("CREATE INDEX by_fingerprint ON lines (fingerprint)")
            self._is_indexed = True

    def _first(self, condition: str, *values: str) -> BaselineCase | None:
        query = f"SELECT line FROM lines WHERE {condition} LIMIT 1"
        row = self._db.execute(query, values).fetchone()
        return _decode(row[0]) if row else None


@contextmanager
def temporary_lines() -> Iterator[Lines]:
    try:
        # With no name, SQLite keeps what outgrows its cache in a file that it deletes itself.
        # In a notebook the event loop has another thread, though never two at a time use this.
        with closing(sqlite3.connect("", check_same_thread=False)) as db:
            yield Lines(db)
    except sqlite3.Error as error:
        raise StorageError(
            f"cannot hold the baseline in the temporary folder: {error}. If its disk is full, "
            "free some space or set TMPDIR."
        ) from error
