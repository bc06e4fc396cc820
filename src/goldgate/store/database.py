"""The store keeps each run in one SQLite file, under `.goldgate/` beside the suite.

With a file each, runs in one folder never wait for one another, a full disk cannot harm an earlier
run, and deleting a run is deleting its file.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from goldgate.errors import InputError, StorageError
from goldgate.records import Trial
from goldgate.system.files.json import encode
from goldgate.system.layout import STATE_FOLDER, RunFolder, state_folder
from goldgate.system.processes import locked

STORE_FORMAT = 1
TRIAL_BITS = 20
"""A trial's number has this many bits of its key."""

_DAMAGE = ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_ERROR")
# SQLite gives these where it cannot lock its file, or share memory through the file beside it.
_NO_LOCKING = (
    "SQLITE_PROTOCOL",
    "SQLITE_IOERR_LOCK",
    "SQLITE_IOERR_RDLOCK",
    "SQLITE_IOERR_SHMLOCK",
    "SQLITE_IOERR_SHMMAP",
)
_SCHEMA = f"""
CREATE TABLE meta (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE cases (position INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE trials (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE outcomes (position INTEGER PRIMARY KEY, concern REAL NOT NULL, body BLOB NOT NULL);
PRAGMA user_version = {STORE_FORMAT};
"""

decode_trial = msgspec.json.Decoder(Trial).decode

StoredCase = tuple[bytes, bytes | None, list[bytes]]
"""This is the JSON of a case, of its outcome once the run has finished, and of its trials."""


class Damaged(InputError):
    """A run's file cannot be read. Whatever does not need that very run goes on without it."""


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the file, the cause and the fix."""
    try:
        yield
    except (sqlite3.Error, msgspec.DecodeError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if isinstance(error, msgspec.DecodeError) or name in _DAMAGE:
            raise Damaged(f"this run is damaged: {error}", "delete the file", path) from error
        if name in _NO_LOCKING:
            raise StorageError(
                f"cannot use the store {path}: {error}. Its file system lacks the locks or the "
                "shared memory that SQLite needs, as NFS and other network file systems may. "
                f"Make {STATE_FOLDER} a link to a folder on a local disk."
            ) from error
        raise StorageError(
            f"cannot use the store {path}: {error}. If the disk is full, free some space and add "
            "--resume. Earlier runs are unharmed."
        ) from error


def new_run_id() -> str:
    """Return the time as an id. Its last part is the fraction of the second, so that ids sort."""
    seconds, fraction = divmod(time.time(), 1)
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(seconds))
    return f"{stamp}-{int(fraction * 0x10000):04x}"


def trial_key(position: int, number: int) -> int:
    """Return the key of a trial of the case at this position. Keys sort by case, then by number."""
    return position << TRIAL_BITS | number


class RunStore:
    """This reads and writes one run's file. Get one from `create` or `open`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.stem
        address = path.absolute().as_uri()
        if not os.access(path.parent, os.W_OK):  # SQLite could not make its files beside this one.
            if Path(f"{path}-shm").exists():
                address += "?mode=ro"
            else:
                address += "?immutable=1"
        # In a notebook the event loop has another thread, though never two at a time use this.
        self._db = sqlite3.connect(
            address, timeout=60, isolation_level=None, check_same_thread=False, uri=True
        )
        self._held = ExitStack()
        self._held.callback(self._db.close)

    @classmethod
    @contextmanager
    def create(cls, place: RunFolder) -> Iterator["RunStore"]:
        """Start a new run. If it is refused before its first trial, its file is deleted."""
        files = place.files()
        if files:
            with suppress(Damaged), cls.open(files[-1]):
                pass  # Refuses a store that a newer goldgate has written to.
        folder = state_folder(place.project) / place.name
        folder.mkdir(exist_ok=True)
        while True:
            path = folder / f"{new_run_id()}.sqlite"
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
        keep = False
        with storage_errors(path):
            store = cls(path)
            try:
                store.claim()
                store._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
                keep = True
                yield store
            except InputError:
                keep = keep and store.has_trials()
                raise
            finally:
                if keep:
                    store.close()
                else:
                    store.discard()

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["RunStore"]:
        """Open a run that exists, unless a newer goldgate wrote it."""
        with storage_errors(path):
            store = cls(path)
            try:
                found = store._format()
                if found > STORE_FORMAT:
                    cause = f"this run has store format {found}, newer than this goldgate's"
                    raise InputError(f"{cause} {STORE_FORMAT}", "upgrade goldgate", path)
                yield store
            finally:
                store.close()

    def claim(self) -> None:
        """Become the run's only writer."""
        lock = self.path.with_suffix(".lock")
        try:
            self._held.enter_context(locked(lock, wait=False))
        except BlockingIOError:
            raise InputError(f"run {self.id} is still going", "wait for it, or stop it") from None
        self._held.callback(_remove, lock)
        # A commit survives the death of the process at once, and a power cut at a checkpoint.
        self._db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL;")

    def close(self) -> None:
        self._held.close()

    def discard(self) -> None:
        self.close()
        for file in run_files(self.path):
            _remove(file)

    def get(self, name: str, kind: Any = Any) -> Any:
        """Return the value that `put` stored under this name, or None."""
        if not self._format():  # It is being created, or its maker was killed at once.
            return None
        row = self._db.execute("SELECT value FROM meta WHERE name = ?", (name,)).fetchone()
        if row is None:
            return None
        return msgspec.json.decode(row[0], type=kind)

    def put(self, name: str, value: Any) -> None:
        """Store a value as JSON under a name, such as `start` or `report`."""
        # A report may list a million ids, and SQLite would make two copies of a bound value.
        body = encode(value)
        self._db.execute("BEGIN")
        with self._db:
            row = self._db.execute("REPLACE INTO meta VALUES (?, zeroblob(?))", (name, len(body)))
            with self._db.blobopen("meta", "value", row.lastrowid or 0) as blob:
                blob.write(body)

    def forget(self, name: str) -> None:
        self._db.execute("DELETE FROM meta WHERE name = ?", (name,))

    def add_cases(self, rows: Iterable[tuple[int, bytes]]) -> None:
        self._write("INSERT INTO cases VALUES (?, ?)", rows)

    def add_trials(self, rows: Iterable[tuple[int, bytes]]) -> None:
        """Commit rows of a trial's key and its JSON."""
        self._write("REPLACE INTO trials VALUES (?, ?)", rows)

    def add_outcomes(self, rows: Iterable[tuple[int, float, bytes]]) -> None:
        """Store rows of a case's position, how much it should concern a reader, and its JSON."""
        self._write("REPLACE INTO outcomes VALUES (?, ?, ?)", rows)

    def drop_trials(self, keys: Sequence[int]) -> None:
        self._write("DELETE FROM trials WHERE key = ?", ((key,) for key in keys))

    def has_trials(self) -> bool:
        return self._db.execute("SELECT 1 FROM trials LIMIT 1").fetchone() is not None

    def case_bodies(self, first: int, size: int) -> dict[int, bytes]:
        """Return the JSON of the cases from `first` on, by position, up to about `size` bytes."""
        query = "SELECT position, body FROM cases WHERE position >= ? ORDER BY position"
        bodies = {}
        with closing(self._db.execute(query, (first,))) as rows:
            for position, body in rows:
                bodies[position] = body
                size -= len(body)
                if size <= 0:
                    break
        return bodies

    def cases(self, first: int = 0, last: int = 1 << 40) -> Iterator[StoredCase]:
        """Yield the cases at these positions, with their trials, in the golden set's order."""
        trials = self._db.execute(
            f"SELECT key >> {TRIAL_BITS}, body FROM trials WHERE key BETWEEN ? AND ? ORDER BY key",
            (first << TRIAL_BITS, (last + 1 << TRIAL_BITS) - 1),
        )
        groups = groupby(trials, key=lambda row: row[0])
        group = next(groups, None)
        for position, body, outcome in self._db.execute(
            "SELECT position, cases.body, outcomes.body FROM cases LEFT JOIN outcomes "
            "USING (position) WHERE position BETWEEN ? AND ? ORDER BY position",
            (first, last),
        ):
            bodies = []
            if group and group[0] == position:
                bodies = [row[1] for row in group[1]]
                group = next(groups, None)
            yield body, outcome, bodies

    def most_concerning(self, limit: int) -> list[int]:
        """Return the positions of the cases that do not pass, worst first."""
        query = "SELECT position FROM outcomes WHERE concern > 0 ORDER BY concern DESC, position"
        return [row[0] for row in self._db.execute(f"{query} LIMIT ?", (limit,))]

    def concerns(self) -> Iterator[tuple[int, float]]:
        """Yield each case's position, and how much it should concern a reader."""
        return self._db.execute("SELECT position, concern FROM outcomes ORDER BY position")

    def failures_named(self, ids: Sequence[str]) -> list[int]:
        """Return the positions of the cases that have these ids and do not pass."""
        query = (
            "SELECT position FROM outcomes JOIN cases USING (position) WHERE concern > 0 AND "
            f"json_extract(CAST(cases.body AS TEXT), '$.id') IN ({','.join('?' * len(ids))}) "
            "ORDER BY position LIMIT ?"
        )
        return [row[0] for row in self._db.execute(query, (*ids, len(ids)))]

    def _format(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def _write(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        self._db.execute("BEGIN")
        with self._db:
            self._db.executemany(statement, rows)


def run_files(path: Path) -> list[Path]:
    """Return a run's file, and those that SQLite keeps beside it while it is open."""
    return [path.with_name(path.name + ending) for ending in ("", "-wal", "-shm")]


def is_running(path: Path) -> bool:
    """Return True if a process is writing the run. A killed one leaves its lock file unheld."""
    lock = path.with_suffix(".lock")
    if not lock.exists():
        return False
    try:
        with locked(lock, wait=False):
            return False
    except OSError:  # It is held, or there is no telling.
        return True


def delete_run(path: Path) -> bool:
    """Delete a run and return True, unless it is being written or resumed."""
    lock = path.with_suffix(".lock")
    with suppress(BlockingIOError), locked(lock, wait=False):
        for file in run_files(path):
            file.unlink(missing_ok=True)
        _remove(lock)
        return True
    return False


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
