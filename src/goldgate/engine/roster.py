"""The cases of one run. Memory holds their scores; their text waits in the store."""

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


def _encoded(case: GoldenExample) -> bytes:
    """A resume compares a hash of these bytes, so a newer field is there only if it is set."""
    body = encode(case)
    return body if case.simulated_user is not None else body[: -len(_NO_USER)] + b"}"


class Roster:
    def __init__(self, fields: tuple[str, ...], store: RunStore | None) -> None:
        self.fields = fields
        self.scores: list[CaseScores] = []
        self.metadata_hashes: list[str | None] = []
        self.agents: set[str | None] = set()
        self.checks: set[str] = set()
        self._extra_turns: dict[int, int] = {}
        self._store = store
        self._held: dict[int, GoldenExample] = {}
        self._read: dict[int, bytes] = {}
        self._digest = blake2b(digest_size=16)
        self._masked_digest: blake2b | None = None

    def enrol(
        self,
        cases: Iterable[GoldenExample],
        uses: Callable[[GoldenExample], Iterable[str]],
        folder: Path,
    ) -> Iterator[tuple[int, bytes]]:
        """Take the cases in, and yield the rows for the store. Images are read from `folder`."""
        room = _HELD_BYTES
        for position, case in enumerate(cases):
            true = body = first_form = _encoded(case)
            has_images = b'"image_file"' in body
            hashes = case_hashes(case, folder) if has_images else hashes_of(case)
            room -= len(body)
            if room > 0:
                self._held[position] = case
            if needs_masking(body) and (hidden := masked(case)) != case:
                first_form = _encoded(masked(case, redact_known_value))
                self._held[position], body, case = case, _encoded(hidden), hidden
                self._masked_digest = self._masked_digest or self._digest.copy()
            labels = labels_of(case, self.fields)
            self.scores.append(
                CaseScores(case.id, labels, hashes, position, checks=checks_of(case))
            )
            self.metadata_hashes.append(metadata_hash(case) if case.metadata else None)
            self.agents.add(case.agent)
            self.checks.update(uses(case))
            if case.turns or case.simulated_user is not None:
                simulated = 1 if case.simulated_user is None else max_turns(case.simulated_user)
                self._extra_turns[position] = max(len(case.turns), simulated) - 1
            self._digest.update(true)
            if self._masked_digest:
                self._masked_digest.update(first_form)
            if has_images or body is not true:  # The row alone would give other hashes.
                body = b'%b,"hashes":"%b"}' % (body[:-1], hashes.encode())
            yield position, body

    def case(self, position: int) -> GoldenExample:
        if case := self._held.get(position):
            return case
        if position not in self._read:
            assert self._store
            self._read = self._store.case_bodies(position, _READ_BYTES)
        return decode_case(self._read[position])

    def calls(self, position: int) -> int:
        """The agent calls that one trial of the case takes, or with a simulated user may take."""
        return 1 + self._extra_turns.get(position, 0)

    def digests(self) -> list[str]:
        """A hash of all the cases. After it comes that of the masked ones, which 0.1.0 stored."""
        return [each.hexdigest() for each in (self._digest, self._masked_digest) if each]
