"""The roster holds the cases of one run. Their scores are in memory, and their text is stored."""

from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from pathlib import Path

import msgspec

from goldgate.baselines.cases import case_hashes, masked, metadata_hash
from goldgate.gate.scores import (
    CaseScores,
    checks_of,
    hashes_of,
    labels_of,
)
from goldgate.records import GoldenExample
from goldgate.store.database import RunStore
from goldgate.suite.spec import max_turns
from goldgate.system.files.json import encode, redact_known_value
from goldgate.system.redaction import needs_masking

# Cases are also kept in memory up to this much JSON, which covers most golden sets.
_HELD_BYTES = 8 << 20
# The others are read back this much at a time. Trials go in order, and a query for each is slow.
_READ_BYTES = 32 << 10
_NO_USER = b',"simulated_user":null}'
decode_case = msgspec.json.Decoder(GoldenExample).decode


class Roster:
    """A case is known by its position, which is the same in `scores` and in the store."""

    def __init__(self, fields: tuple[str, ...], store: RunStore | None) -> None:
        self.fields = fields
        self.scores: list[CaseScores] = []
        self.metadata_hashes: list[str | None] = []
        self.agents: set[str | None] = set()
        self.checks: set[str] = set()
        self._store = store
        self._most_turns: dict[int, int] = {}
        self._in_memory: dict[int, GoldenExample] = {}
        self._last_read: dict[int, bytes] = {}
        self._digest = blake2b(digest_size=16)
        self._masked_digest: blake2b | None = None

    def read(
        self,
        cases: Iterable[GoldenExample],
        checks_used_by: Callable[[GoldenExample], Iterable[str]],
        folder: Path,
    ) -> Iterator[tuple[int, bytes]]:
        """Take the cases in, and yield the rows for the store. Images are read from `folder`."""
        room = _HELD_BYTES
        for position, case in enumerate(cases):
            body = _encoded(case)
            has_images = b'"image_file"' in body
            hashes = case_hashes(case, folder) if has_images else hashes_of(case)
            stored_case = masked(case) if needs_masking(body) else case
            is_masked = stored_case is not case and stored_case != case
            room -= len(body)
            if room > 0 or is_masked:  # Only memory has a case's secrets.
                self._in_memory[position] = case
            self._add_to_digests(case, body, is_masked)
            self._add(stored_case, position, hashes)
            self.checks.update(checks_used_by(stored_case))

            if is_masked:
                body = _encoded(stored_case)
            if is_masked or has_images:  # The row alone would give other hashes.
                body = b'%b,"hashes":"%b"}' % (body[:-1], hashes.encode())
            yield position, body

    def case(self, position: int) -> GoldenExample:
        """Return a case as the agent and the checks get it."""
        if position in self._in_memory:
            return self._in_memory[position]
        if position not in self._last_read:
            assert self._store
            self._last_read = self._store.case_bodies(position, _READ_BYTES)
        return decode_case(self._last_read[position])

    def calls(self, position: int) -> int:
        """Return the most agent calls that one trial of the case can take."""
        return self._most_turns.get(position, 1)

    def digests(self) -> list[str]:
        """Return a hash of all the cases, and then one with secrets masked, as 0.1.0 stored it."""
        digests = [self._digest.hexdigest()]
        if self._masked_digest:
            digests.append(self._masked_digest.hexdigest())
        return digests

    def _add(self, case: GoldenExample, position: int, hashes: str) -> None:
        labels = labels_of(case, self.fields)
        self.scores.append(CaseScores(case.id, labels, hashes, position, checks=checks_of(case)))
        self.metadata_hashes.append(metadata_hash(case) if case.metadata else None)
        self.agents.add(case.agent)
        if case.simulated_user is not None:
            self._most_turns[position] = max(len(case.turns), max_turns(case.simulated_user))
        elif case.turns:
            self._most_turns[position] = len(case.turns)

    def _add_to_digests(self, case: GoldenExample, body: bytes, is_masked: bool) -> None:
        masked_body = body
        if is_masked:
            masked_body = _encoded(masked(case, redact_known_value))
            if self._masked_digest is None:
                self._masked_digest = self._digest.copy()
        self._digest.update(body)
        if self._masked_digest:
            self._masked_digest.update(masked_body)


def _encoded(case: GoldenExample) -> bytes:
    """Return a case's JSON. A resume compares its hash, so an unset newer field is left out."""
    body = encode(case)
    if case.simulated_user is None:
        return body.removesuffix(_NO_USER) + b"}"
    return body
