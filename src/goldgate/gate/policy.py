"""The adaptive rule: which trials to run next, until more of them cannot change the verdict.

`Gate.needs` is a function of the marks alone, and reads no mark that it has not asked for. So a
resumed run asks for the same trials as an undisturbed one, and a simulation can stand in for the
runner.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from goldgate.gate import retries
from goldgate.gate.floors import Miss, missed_floors
from goldgate.gate.scores import OVERALL, CaseScores, Reference, SliceKey, slices_of, tally_slices
from goldgate.gate.slices import Look, Move, is_doubtful, look_at, look_at_aggregates
from goldgate.suite.spec import GateSpec

MORE_ROUNDS = (3, 5)
RETRIED_AS_EVIDENCE = 10


class Need(NamedTuple):
    """Bring each of these cases up to this many trials."""

    cases: Sequence[CaseScores]
    trials: int


class Gate:
    """Holds a run's cases against a baseline and the floors, as their marks come in.

    Each case's first `rounds` trials are run before `needs` is. For an `exhausted` case, those
    and any retries at hand are all there will be.
    """

    def __init__(
        self,
        cases: Sequence[CaseScores],
        fields: tuple[str, ...],
        settings: GateSpec,
        reference: Reference | None,
    ) -> None:
        self.cases = cases
        self.fields = fields
        self.settings = settings
        self.reference = reference
        live = {case.labels for case in cases if not case.exhausted} if settings.confirm else ()
        self._tested = {key for labels in live for key in slices_of(labels, fields)}
        self.adaptive = bool(live)
        self.broken: list[CaseScores] = []
        self.flaky: list[CaseScores] = []
        self.failing: list[CaseScores] = []
        self.missing_agents: Sequence[str] = ()
        counted = (case for case in cases if not (self.adaptive and case.exhausted))
        self.rounds = max((case.rounds for case in counted), default=0)
        self._look_again()
        self.failure_limit = retries.failures_to_break(self.slices[OVERALL])

    def needs(self) -> Iterator[Need]:
        """Fulfil each need before asking for the next. A trial that cannot be had stays None."""
        suspects = retries.suspects(self.cases)
        for case in suspects:
            if case.exhausted or not self.adaptive:
                self._file(case, self._standing_at_hand(case))
        if not self.adaptive:
            return
        yield from self._retry([case for case in suspects if not case.exhausted])
        for rounds in MORE_ROUNDS:
            if rounds <= self.rounds:
                continue
            doubtful = self._doubtful_slices()
            if self.sure_to_fail() or not doubtful:
                break
            cases = [
                case
                for case in self.cases
                if not (case.exhausted or doubtful.isdisjoint(self.slices_of(case)))
            ]
            yield Need(cases, rounds)
            self.rounds = rounds
            for case in cases:
                case.rounds = rounds
            self._look_again()

    def slices_of(self, case: CaseScores) -> tuple[SliceKey, ...]:
        return slices_of(case.labels, self.fields)

    def broken_in(self, key: SliceKey) -> int:
        """The slice's broken cases, of those that its comparison with the baseline covers."""
        return sum(not case.edit and key in self.slices_of(case) for case in self.broken)

    def confirms(self, drop: Move) -> bool:
        if drop.p_value is None:  # No test is possible, or wanted: the plain rule.
            return drop.metric == "score" or bool(self.broken_in(drop.key))
        return self.look.proves(drop) or bool(self.broken_in(drop.key))

    def too_many_broken(self) -> bool:
        limit = self.settings.max_broken
        return limit is not None and len(self.broken) > limit

    def sure_to_fail(self) -> bool:
        return (
            self.too_many_broken()
            or any(self.confirms(drop) for drop in self.look.drops)
            or any(not (miss.within_noise or miss.for_want_of_grades) for miss in self.misses)
        )

    def _look_again(self) -> None:
        self.slices = tally_slices(self.cases, self.fields)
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
        while start < len(suspects) and not (start and self.sure_to_fail()):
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
