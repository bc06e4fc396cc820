"""A baseline that is being made: its lines, and the scores in its head."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

import msgspec
from msgspec.structs import replace

from goldgate.baselines.cases import BaselineCase, fields_of, metadata_hash
from goldgate.baselines.files import BASELINE_SCHEMA, AgentScores, Baseline
from goldgate.errors import StorageError
from goldgate.gate.findings import Provenance
from goldgate.gate.scores import (
    DEFAULT_AGENT,
    CaseScores,
    Pair,
    Tally,
    current_mean,
    graded,
    statuses,
    tally_checks,
)
from goldgate.records import GoldenExample
from goldgate.system.files.json import encode, plain

_decode = msgspec.json.Decoder(BaselineCase).decode
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE lines (id PRIMARY KEY, line);
CREATE TABLE offered (content, id, version, line, UNIQUE (content, id));
CREATE INDEX in_order ON offered (content); -- Finds the first of many equal cases with no sort.
CREATE TABLE taken (version, old_id, new_id, PRIMARY KEY (version, old_id));
"""


@contextmanager
def drafting(
    fields: tuple[str, ...], sources: Sequence[Baseline] = ()
) -> Iterator["BaselineDraft"]:
    """`sources` are the baselines whose cases may be taken over. The first wins."""
    try:
        # With no name, SQLite keeps what outgrows its cache in a file that it deletes itself.
        # In a notebook the event loop has another thread, though never two at a time use this.
        with closing(sqlite3.connect("", check_same_thread=False)) as db:
            db.executescript(_SCHEMA)
            yield BaselineDraft(db, fields, sources)
    except sqlite3.Error as error:
        raise StorageError(
            f"cannot draft the baseline in the temporary folder: {error}. If its disk is full, "
            "free some space or set TMPDIR."
        ) from error


class BaselineDraft:
    def __init__(
        self, db: sqlite3.Connection, fields: tuple[str, ...], sources: Sequence[Baseline]
    ) -> None:
        self.has_taken_over = False
        self._db, self._fields, self._has_sources = db, fields, bool(sources)
        offered = (
            (old.hashes + (old.metadata_hash or ""), old.id, source.version, encode(old))
            for source in sources
            for old in source.cases()
        )
        db.executemany("INSERT OR IGNORE INTO offered VALUES (?, ?, ?, ?)", offered)

    def take_over(self, case: GoldenExample, hashes: str) -> bool:
        """Whether a source has the case, under any id. If so, its trials are added."""
        if not self._has_sources:
            return False
        case_id, content = plain(case.id), hashes + (metadata_hash(case) or "")
        alike = "SELECT rowid, version, id, line FROM offered WHERE content = ?"
        found = (
            self._db.execute(f"{alike} AND id = ?", (content, case_id)).fetchone()
            or self._db.execute(f"{alike} ORDER BY rowid LIMIT 1", (content,)).fetchone()
        )
        if not found:
            return False
        row, version, old_id, line = found
        self._db.execute("DELETE FROM offered WHERE rowid = ?", (row,))
        self._db.execute("REPLACE INTO taken VALUES (?, ?, ?)", (version, old_id, case_id))
        self.add(replace(_decode(line), id=case_id, fields=fields_of(case, self._fields)))
        self.has_taken_over = True
        return True

    def new_id(self, source: Baseline, old_id: str) -> str | None:
        """The id that a source's case has now, if it was taken over."""
        query = "SELECT new_id FROM taken WHERE version = ? AND old_id = ?"
        found = self._db.execute(query, (source.version, old_id)).fetchone()
        return found[0] if found else None

    def add(self, case: BaselineCase) -> None:
        self._db.execute("REPLACE INTO lines VALUES (?, ?)", (case.id, encode(case)))

    def add_trials(self, later: BaselineCase) -> None:
        """Add to the trials of a case that the draft has."""
        query = "SELECT line FROM lines WHERE id = ?"
        (line,) = self._db.execute(query, (later.id,)).fetchone()
        self.add(_decode(line).followed_by(later))

    def lines(self) -> Iterator[bytes]:
        """Sorted by id, so that two baselines diff well."""
        return (line for (line,) in self._db.execute("SELECT line FROM lines ORDER BY id"))

    def _cases(self) -> Iterator[CaseScores]:
        return (_decode(line).as_run(self._fields) for line in self.lines())

    def head(
        self, provenance: Provenance, timestamp: str, suite: str, commit: str | None, dirty: bool
    ) -> Baseline:
        agents = _tally_skills(self._cases())
        overall = _total(_total(skills.values()) for skills in agents.values())
        checks = tally_checks(self._cases())
        return Baseline(
            **{name: getattr(provenance, name) for name in Provenance.__struct_fields__},
            schema=BASELINE_SCHEMA,
            version="",
            timestamp=timestamp,
            suite=suite,
            commit=commit,
            dirty=dirty,
            score=_score(overall),
            pass_rate=round(statuses(overall)["pass"] / overall.total(), 6),
            case_count=overall.total(),
            scores={agent: _agent_scores(skills) for agent, skills in sorted(agents.items())},
            checks={key[1]: _score(tally) for key, tally in sorted(checks.items())},
        )


def _score(tally: Tally) -> float:
    return round(current_mean(tally, "score") or 0, 6)


def _total(tallies: Iterable[Tally]) -> Tally:
    return sum(tallies, Counter())


def _tally_skills(cases: Iterable[CaseScores]) -> dict[str, dict[str | None, Tally]]:
    """By agent, the tally of each of its skills."""
    tallies: dict[str, dict[str | None, Tally]] = {}
    for ((agent, skill), marks), alike in Counter((c.labels[:2], c.marks) for c in cases).items():
        skills = tallies.setdefault(agent or DEFAULT_AGENT, {})
        skills.setdefault(skill, Counter())[Pair((), graded(marks))] += alike
    return tallies


def _agent_scores(skills: dict[str | None, Tally]) -> AgentScores:
    named = {skill: _score(tally) for skill, tally in skills.items() if skill}
    return AgentScores(_score(_total(skills.values())), dict(sorted(named.items())))
