"""Which trials a run makes. The policy asks for every one, and the engine only fills its needs.

A policy is a function of the marks alone, and reads no mark that it has not asked for. So a
resumed run asks for the same trials as an undisturbed one, and a simulation can stand in for the
engine.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from goldgate.gate import retries
from goldgate.gate.floors import Miss, has_floor, missed_floors
from goldgate.gate.scores import (
    OVERALL,
    STANDARD_FIELDS,
    CaseScores,
    Reference,
    SliceKey,
    Tally,
    slices_of,
    tally_slices,
)
from goldgate.gate.slices import Look, is_doubtful, look_at, look_at_aggregates
from goldgate.gate.verdict import Decision, Gaps, decide, measured, sure_to_fail
from goldgate.suite.spec import GateSpec

MORE_ROUNDS = (3, 5)
RETRIED_AS_EVIDENCE = 10


class Need(NamedTuple):
    """Bring each of these cases up to this many trials."""

    cases: Sequence[CaseScores]
    trials: int


class Policy:
    """Asks for the same number of trials of each case, and only measures: no failure fails it."""

    def __init__(
        self, cases: Sequence[CaseScores], trials: int, fields: tuple[str, ...] = STANDARD_FIELDS
    ) -> None:
        self.cases = cases
        self.trials = trials
        self.fields = fields
        self.slices: dict[SliceKey, Tally] = {}
        """The marks that count so far."""

    def needs(self) -> Iterator[Need]:
        """Fulfil each need before asking for the next. A trial that cannot be had stays None."""
        alike: defaultdict[int, list[CaseScores]] = defaultdict(list)
        for case in self.cases:
            case.rounds = case.recorded.rounds if case.recorded else self.trials
            alike[self._first_trials(case)].append(case)
        while alike:
            trials, cases = alike.popitem()
            yield Need(cases, trials)
        self.slices = tally_slices(self.cases, self.fields)

    def forecast(self) -> Iterator[tuple[int, int]]:
        """For each case, its trials when nothing has changed, and the most that it can take."""
        for trials in map(self._first_trials, self.cases):
            yield trials, trials

    def decide(self, gaps: Gaps) -> Decision:
        """The verdict, once `needs` has ended."""
        return measured(self.slices[OVERALL], gaps)

    def _first_trials(self, case: CaseScores) -> int:
        return case.recorded.trials if case.recorded else self.trials


class Gate(Policy):
    """Holds the cases against a baseline and the floors, and asks for more trials until they
    cannot change the verdict."""

    def __init__(
        self,
        cases: Sequence[CaseScores],
        trials: int,
        fields: tuple[str, ...],
        settings: GateSpec,
        reference: Reference | None,
    ) -> None:
        super().__init__(cases, trials, fields)
        self.settings = settings
        self.reference = reference
        live = {case.labels for case in cases if not case.recorded} if settings.confirm else ()
        self._tested = {key for labels in live for key in slices_of(labels, fields)}
        self.adaptive = bool(live)
        self.broken: list[CaseScores] = []
        self.flaky: list[CaseScores] = []
        self.failing: list[CaseScores] = []
        self.missing_agents: Sequence[str] = ()
        self.rounds = trials

    def needs(self) -> Iterator[Need]:
        yield from super().needs()
        if not self.adaptive:
            self.rounds = max((case.rounds for case in self.cases), default=0)
        self._look()
        self.failure_limit = retries.failures_to_break(self.slices[OVERALL])
        suspects = retries.suspects(self.cases)
        for case in suspects:
            if case.recorded or not self.adaptive:
                self._file(case, self._standing_at_hand(case))
        if not self.adaptive:
            return
        yield from self._retry([case for case in suspects if not case.recorded])
        for rounds in MORE_ROUNDS:
            if rounds <= self.rounds:
                continue
            doubtful = self._doubtful_slices()
            if sure_to_fail(self) or not doubtful:
                break
            cases = [
                case
                for case in self.cases
                if not (case.recorded or doubtful.isdisjoint(self.slices_of(case)))
            ]
            yield Need(cases, rounds)
            self.rounds = rounds
            for case in cases:
                case.rounds = rounds
            self.slices = tally_slices(self.cases, self.fields)
            self._look()

    def forecast(self) -> Iterator[tuple[int, int]]:
        by_case = self.reference is not None and self.reference.aggregate is None
        asks_again = self.adaptive and (by_case or has_floor(self.settings))
        limit = retries.failures_to_break(tally_slices(self.cases, self.fields)[OVERALL])
        for case, (usual, most) in zip(self.cases, super().forecast(), strict=True):
            if asks_again and not case.recorded:
                solid = limit * retries.is_solid(case.before)
                most = max(most, MORE_ROUNDS[-1], retries.FAILURES_TO_BREAK if case.edit else solid)
            yield usual, most

    def decide(self, gaps: Gaps) -> Decision:
        return decide(self, gaps)

    def slices_of(self, case: CaseScores) -> tuple[SliceKey, ...]:
        return slices_of(case.labels, self.fields)

    def _look(self) -> None:
        self.misses: list[Miss] = missed_floors(
            self.slices[OVERALL], self.settings, MORE_ROUNDS[-1]
        )
        self.look = Look([], [])
        if self.reference and self.reference.aggregate is not None:
            self.look, missing = look_at_aggregates(
                self.slices, self.reference.aggregate, self.settings
            )
            self.missing_agents = list(missing)
        elif self.reference:
            self.look = look_at(self.slices, self.settings, self._tested)

    def _doubtful_slices(self) -> set[SliceKey]:
        doubtful = {drop.key for drop in self.look.drops if is_doubtful(drop)}
        if any(miss.within_noise for miss in self.misses):
            doubtful.add(OVERALL)
        return doubtful

    def _retry(self, suspects: list[CaseScores]) -> Iterator[Need]:
        """In batches that double, so that spending stops soon after the build is sure to fail."""
        start, size = 0, RETRIED_AS_EVIDENCE
        while start < len(suspects) and not (start and sure_to_fail(self)):
            batch, trials = suspects[start : start + size], self.rounds
            while batch := [case for case in batch if self._is_open(case, trials)]:
                trials += 1
                yield Need(batch, trials)
            start, size = start + size, size * 2
        self.failing += suspects[start:]

    def _is_open(self, case: CaseScores, trials: int) -> bool:
        standing = retries.standing(case, trials, self.failure_limit)
        if standing != "open":
            self._file(case, standing)
        return standing == "open"

    def _standing_at_hand(self, case: CaseScores) -> str:
        standing = retries.standing(case, len(case.marks), self.failure_limit)
        if standing == "flaky":
            return standing
        if case.edit:  # No slice covers it, so nothing else would catch its failure.
            return "broken"
        return standing if self.settings.confirm else "unknown"

    def _file(self, case: CaseScores, standing: str) -> None:
        {"broken": self.broken, "flaky": self.flaky}.get(standing, self.failing).append(case)
