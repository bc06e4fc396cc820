"""A baseline that is being made: its lines, and the scores in its head."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from goldgate.baselines.cases import BaselineCase, fields_of, metadata_hash
from goldgate.baselines.files import BASELINE_SCHEMA, AgentScores, Baseline
from goldgate.gate.findings import Provenance
from goldgate.gate.scores import (
    DEFAULT_AGENT,
    OVERALL,
    CaseScores,
    Pair,
    Tally,
    current_mean,
    graded,
    statuses,
    tally_checks,
    tally_slices,
)
from goldgate.records import GoldenExample
from goldgate.system.files.json import encode

_decode = msgspec.json.Decoder(BaselineCase).decode


class BaselineDraft:
    def __init__(self, fields: tuple[str, ...], sources: Sequence[Baseline] = ()) -> None:
        """`sources` are the baselines whose cases may be taken over. The first wins."""
        self.taken_over: dict[tuple[str, str], str] = {}
        """By a source's version and a case's id there, the id that the case has now."""
        self._fields = fields
        self._lines: dict[str, bytes] = {}
        self._known: dict[tuple[str, str | None], dict[str, tuple[str, bytes]]] = {}
        for source in sources:
            for old in source.cases():
                alike = self._known.setdefault((old.hashes, old.metadata_hash), {})
                alike.setdefault(old.id, (source.version, encode(old)))

    def take_over(self, case: GoldenExample, hashes: str) -> bool:
        """Whether a source has the case, under any id. If so, its trials are added."""
        if not self._known or not (alike := self._known.get((hashes, metadata_hash(case)))):
            return False
        old_id = case.id if case.id in alike else next(iter(alike))
        version, line = alike.pop(old_id)
        self.taken_over[version, old_id] = case.id
        self.add(replace(_decode(line), id=case.id, fields=fields_of(case, self._fields)))
        return True

    def add(self, case: BaselineCase) -> None:
        self._lines[case.id] = encode(case)

    def lines(self) -> Iterator[bytes]:
        """Sorted by id, so that two baselines diff well."""
        return map(self._lines.__getitem__, sorted(self._lines))

    def head(
        self, provenance: Provenance, timestamp: str, suite: str, commit: str | None, dirty: bool
    ) -> Baseline:
        cases = [_decode(line).as_run(self._fields) for line in self._lines.values()]
        overall = tally_slices(cases, self._fields)[OVERALL]
        return Baseline(
            **{name: getattr(provenance, name) for name in Provenance.__struct_fields__},
            schema=BASELINE_SCHEMA,
            version="",
            timestamp=timestamp,
            suite=suite,
            commit=commit,
            dirty=dirty,
            score=_score(overall),
            pass_rate=round(statuses(overall)["pass"] / len(cases), 6),
            case_count=len(cases),
            scores=dict(_by_agent(cases)),
            checks={key[1]: _score(tally) for key, tally in sorted(tally_checks(cases).items())},
        )


def _score(tally: Tally) -> float:
    return round(current_mean(tally, "score") or 0, 6)


def _by_agent(cases: list[CaseScores]) -> Iterator[tuple[str, AgentScores]]:
    tallies: dict[str, dict[str | None, Tally]] = {}
    for ((agent, skill), marks), alike in Counter((c.labels[:2], c.marks) for c in cases).items():
        skills = tallies.setdefault(agent or DEFAULT_AGENT, {})
        skills.setdefault(skill, Counter())[Pair((), graded(marks))] += alike
    for agent, skills in sorted(tallies.items()):
        named = {skill: _score(tally) for skill, tally in skills.items() if skill}
        overall = _score(sum(skills.values(), Counter()))
        yield agent, AgentScores(overall, dict(sorted(named.items())))
