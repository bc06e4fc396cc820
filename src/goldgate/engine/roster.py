"""The cases of one run. Memory holds their scores; their text waits in the store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b

import msgspec

from goldgate.errors import InputError, suggest
from goldgate.gate.scores import (
    DEFAULT_AGENT,
    CaseScores,
    field_value,
    hashes_of,
    label,
    labels_of,
)
from goldgate.records import GoldenExample
from goldgate.store.database import RunStore
from goldgate.system.files.json import encode, redact_value
from goldgate.system.redaction import keep_readable, secrets_in

# Cases are also kept in memory up to this much JSON, which covers most golden sets.
_HELD_BYTES = 8 << 20
# The others are read back this much at a time. Trials go in order, and a query for each is slow.
_READ_BYTES = 32 << 10
decode_case = msgspec.json.Decoder(GoldenExample).decode


class NothingToRun(InputError):
    """No case is left once the filters are applied."""


def masked(case: GoldenExample) -> GoldenExample:
    """As the store keeps it. Only memory has the secrets of the true case."""
    if (secrets := secrets_in(encode(case))) is None:
        return case
    keep_readable([case.id, case.agent, case.skill, case.category])
    hidden: GoldenExample = redact_value(case, secrets)
    return replace(
        hidden, expected=dict(zip(case.expected, hidden.expected.values(), strict=False))
    )


class Roster:
    def __init__(self, fields: tuple[str, ...], store: RunStore | None) -> None:
        self.fields = fields
        self.scores: list[CaseScores] = []
        self.agents: set[str | None] = set()
        self.checks: set[str] = set()
        self.masked_hashes: dict[str, str] = {}
        """By id, the hashes that a case with a secret has once that is masked."""
        self._extra_turns: dict[int, int] = {}
        self._store = store
        self._held: dict[int, GoldenExample] = {}
        self._read: dict[int, bytes] = {}
        self._digest = blake2b(digest_size=16)
        self._masked_digest: blake2b | None = None

    def enrol(
        self, cases: Iterable[GoldenExample], checks_of: Callable[[GoldenExample], Iterable[str]]
    ) -> Iterator[tuple[int, bytes]]:
        """Take the cases in, and yield the rows for the store."""
        room = _HELD_BYTES
        for position, case in enumerate(cases):
            true = body = encode(case)
            hashes = hashes_of(case)
            room -= len(body)
            if room > 0:
                self._held[position] = case
            if secrets_in(body) is not None and (hidden := masked(case)) != case:
                self._held[position], body, case = case, encode(hidden), hidden
                self.masked_hashes[case.id] = hashes_of(hidden)
                self._masked_digest = self._masked_digest or self._digest.copy()
            self.scores.append(CaseScores(case.id, labels_of(case, self.fields), hashes, position))
            self.agents.add(case.agent)
            self.checks.update(checks_of(case))
            if case.turns:
                self._extra_turns[position] = len(case.turns) - 1
            self._digest.update(true)
            if self._masked_digest:
                self._masked_digest.update(body)
            yield (
                position,
                body if body is true else b'%b,"hashes":"%b"}' % (body[:-1], hashes.encode()),
            )

    def case(self, position: int) -> GoldenExample:
        if case := self._held.get(position):
            return case
        if position not in self._read:
            assert self._store
            self._read = self._store.case_bodies(position, _READ_BYTES)
        return decode_case(self._read[position])

    def calls(self, position: int) -> int:
        """The agent calls that one trial of the case takes."""
        return 1 + self._extra_turns.get(position, 0)

    def digests(self) -> list[str]:
        """A hash of all the cases. After it comes that of the masked ones, which 0.1.0 stored."""
        return [each.hexdigest() for each in (self._digest, self._masked_digest) if each]


def select(
    cases: Iterable[GoldenExample],
    only: Sequence[str],
    keep: Callable[[GoldenExample], bool] | None,
) -> Iterator[GoldenExample]:
    """The cases that pass the `--only` filters and `keep`. None at all is an error."""
    wanted: dict[str, set[str]] = {}
    for text in only:
        field, equals, value = text.partition("=")
        if not equals or not field:
            raise InputError(f"--only {text} has no value", "write it as FIELD=VALUE, like id=a")
        wanted.setdefault(field, set()).add(value)
    seen: dict[str, set[str]] = {field: set() for field in wanted}
    unmatched = {field: set(values) for field, values in wanted.items()}
    found = False
    for case in cases:
        if wanted:
            values = {field: _values(case, field) for field in wanted}
            for field, some in seen.items():
                some.update(values[field] if len(some) < 5000 else ())
                unmatched[field].difference_update(values[field])
            if any(wanted[field].isdisjoint(values[field]) for field in wanted):
                continue
        if keep is None or keep(case):
            found = True
            yield case
    if not found:
        raise _nothing_left(only, wanted, seen)
    for field, absent in unmatched.items():
        for value in sorted(absent):
            raise InputError(f"--only {field}={value} matches no case", suggest(value, seen[field]))


def _values(case: GoldenExample, field: str) -> list[str]:
    value = field_value(case, field)
    if field == "agent":
        value = value or DEFAULT_AGENT
    items = value if isinstance(value, list) else [value]
    return [text for item in items if (text := label(item)) is not None]


def _nothing_left(
    only: Sequence[str], wanted: dict[str, set[str]], seen: dict[str, set[str]]
) -> NothingToRun:
    if not wanted:
        return NothingToRun("there are no cases to run", "add some to the golden set")
    fix = "each filter matches some case, but no case matches them all"
    for field, values in wanted.items():
        if not seen[field]:
            fix = f"no case has `{field}`; try id, agent, skill, category, or a key of metadata"
        elif values.isdisjoint(seen[field]):
            fix = suggest(min(values), seen[field])
    return NothingToRun(f"--only {' '.join(only)} matches no case", fix)
