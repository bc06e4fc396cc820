"""A policy asks for every trial that a run makes, and the engine only fills its needs.

A policy is a function of the marks alone, and reads no mark that it has not asked for. So a
resumed run asks for the same trials as an undisturbed one, and a simulation can stand in for the
engine.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from goldgate.gate.guards import Breaches, Guards, Standing, Standings, never_crashed
from goldgate.gate.reasons import Miss
from goldgate.gate.reference import Reference
from goldgate.gate.scores import (
    CHECK,
    OVERALL,
    STANDARD_FIELDS,
    CaseScores,
    Marks,
    SliceKey,
    Tally,
    add_failed_parts,
    count_of,
    shared,
    slices_of,
    tally_checks,
    tally_slices,
)
from goldgate.gate.slices import (
    FLOOR_ROUNDS,
    MOST_FURTHER_ROUNDS,
    Moves,
    Spending,
    barely_meets_floor,
    compare_aggregates,
    compare_slices,
    has_floor,
    missed_floors,
    spent_on,
    with_exact_moves,
)
from goldgate.gate.verdict import Decision, Gaps, decide, measured, sure_to_fail
from goldgate.records import GoldenExample, Trial
from goldgate.suite.spec import GateSpec

_FIRST_BATCH = 10
_FEW = 3
_OUTAGE_PAUSE_S = 1.5
_AGENTS_OWN_500 = "HTTP 500 from "


class Need(NamedTuple):
    """A need asks the engine to bring each of these cases up to this many trials."""

    cases: Sequence[CaseScores]
    trials: int
    pause_s: float = 0.0
    """The engine waits this long first, unless the trials exist already."""


class Policy:
    """This asks for the same number of trials of each case. It only measures, and gates nothing."""

    def __init__(
        self, cases: Sequence[CaseScores], trials: int, fields: tuple[str, ...] = STANDARD_FIELDS
    ) -> None:
        self.cases = cases
        self.trials = trials
        self.fields = fields
        self.slices: dict[SliceKey, Tally] = {}
        """These are the marks that count so far."""
        self.compared = self.slices
        """These are the marks of `slices`, but without the checks that the baseline lacks."""
        self.checks: dict[SliceKey, Tally] = {}
        self.aggregates: dict[SliceKey, float] = {}
        """These are the slices' scores in a baseline that lists no cases."""

    def needs(self) -> Iterator[Need]:
        """Fulfil each need before asking for the next. A trial that cannot be had stays None."""
        yield from self._first_needs()
        self._tally()

    def observe(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        """Take from a trial what the verdict needs beyond its marks.

        A resumed run shows its stored trials before any is asked for.
        """

    def forecast(self) -> Iterator[tuple[int, int]]:
        """Yield each case's trials when nothing has changed, and the most that it can take."""
        for case in self.cases:
            trials = self._first_trials(case)
            yield trials, trials

    def decide(self, gaps: Gaps) -> Decision:
        """Return the verdict, once `needs` has ended."""
        return measured(self.slices[OVERALL], gaps)

    def _first_needs(self) -> Iterator[Need]:
        alike: defaultdict[int, list[CaseScores]] = defaultdict(list)
        for case in self.cases:
            case.rounds = case.recorded.rounds if case.recorded else self.trials
            alike[self._first_trials(case)].append(case)
        while alike:
            trials, cases = alike.popitem()
            yield Need(cases, trials)

    def _first_trials(self, case: CaseScores) -> int:
        return case.recorded.trials if case.recorded else self.trials

    def _tally(self) -> None:
        cases = self._counted_cases()
        self.compared = self.slices = tally_slices(cases, self.fields)
        self.checks = tally_checks(cases)
        if any(case.kept_marks for case in cases):
            compared = (replace(case, marks=case.compared_marks()) for case in cases)
            self.compared = tally_slices(compared, self.fields)

    def _counted_cases(self) -> Sequence[CaseScores]:
        return self.cases


class Gate(Policy):
    """A gate holds the cases to a baseline and to the floors.

    It asks for more trials until they cannot change the verdict.
    """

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
        self.by_case = reference is not None and reference.aggregate is None
        """This is True if there is a baseline, and it lists its cases."""
        if reference and not self.by_case:
            self.aggregates = reference.slice_scores(cases)
        left_out = reference.left_out if reference else {}
        self.guards = Guards.of(cases, left_out)
        known_tools = reference.tools if reference else None
        self.breaches = Breaches(settings.never_fail, known_tools, self.by_case)
        self.spending = Spending(len(cases))
        self.retryable_slices = self._find_retryable_slices()
        """These slices can have further trials."""
        self.replayed = 0
        """This many cases are replayed. They are marked so before the first need."""
        self.rounds = trials
        self.standings = Standings(self.guards)
        self.moves = Moves([], [], [])
        self.misses: list[Miss] = []
        self.excused: dict[int, CaseScores] = {}
        """By position, these are the cases whose errors count as an outage and not as evidence."""
        self.answered_500: set[int] = set()
        """The agent's own service answered HTTP 500 for the cases at these positions."""
        self._errors_came_back = False
        self._pause_s = 0.0
        self._retried: dict[int, int] = {}
        """By position, a case was brought up to this many trials, beyond its rounds."""

    def needs(self) -> Iterator[Need]:
        self._pair_replayed()
        yield from self._first_needs()
        if not self.retryable_slices:
            self.rounds = max((case.rounds for case in self.cases), default=0)
        self._note_outages(self.cases, since=0)
        if self.excused:
            yield from self._ask_rounds(list(self.excused.values()), 2 * self.trials)
        self.weigh()
        while self.retryable_slices:
            yield from self._retry()
            rounds, doubtful = self._next_round()
            if sure_to_fail(self) or not doubtful:
                break
            cases = [
                case
                for case in self.cases
                if self.can_retry(case) and not doubtful.isdisjoint(self.slices_of(case))
            ]
            yield from self._ask_rounds(cases, rounds)
            self.rounds = rounds
            self.weigh()
        for case in self.excused.values():  # The report must not count those trials either.
            counted = self._counted(case)
            case.marks, case.errors = counted.marks, counted.errors
            case.check_marks, case.kept_marks = counted.check_marks, counted.kept_marks

    def observe(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        self.breaches.add(scores, case, trial)
        add_failed_parts(scores, trial)
        if trial.error and trial.error.startswith(_AGENTS_OWN_500):
            self.answered_500.add(scores.position)
        # Only the trials that every case gets are a fair sample of its cost.
        rounds = scores.recorded.rounds if scores.recorded else self.trials
        is_fair = trial.number <= rounds and not scores.is_replayed
        if self.reference and self.reference.spending and is_fair:
            for metric, amount in spent_on(trial):
                self.spending.add(scores.position, metric, (amount,))

    def forecast(self) -> Iterator[tuple[int, int]]:
        rounds = 0
        if self.by_case:
            rounds = self.trials + max(MOST_FURTHER_ROUNDS, self.trials)
        elif has_floor(self.settings):
            rounds = FLOOR_ROUNDS[-1]
        for case, (usual, most) in zip(self.cases, super().forecast(), strict=True):
            if self.can_retry(case):
                most = max(most, rounds, self.guards.most_retries(case))
            yield usual, most

    def decide(self, gaps: Gaps) -> Decision:
        return decide(self, gaps)

    def weigh(self) -> None:
        """Weigh every case and slice anew, on the trials that have been asked for."""
        self._tally()
        self.misses = missed_floors(self.slices[OVERALL], self.settings, self.rounds)
        if self.by_case:
            self.moves = compare_slices(self.fresh_slices(), self.settings)
            if self.replayed:
                exact = self._slices_among(replayed=True)
                self.moves = with_exact_moves(self.moves, exact, self.settings)
        elif self.reference:
            alert = self.settings.regression_alert
            self.moves = compare_aggregates(self.slices, self._gated_aggregates(), alert)
        self.standings = Standings(self.guards)
        if self.by_case:
            for case in self.cases:
                if count_of(case.marks)[1]:
                    self._weigh_case(case)

    def fresh_slices(self) -> dict[SliceKey, Tally]:
        """Return the tally of each check and slice, over the cases that are not replayed."""
        if self.replayed:
            return self._slices_among(replayed=False)
        return self.checks | self.compared

    def can_retry(self, case: CaseScores) -> bool:
        return self.settings.confirm and not case.recorded

    def slices_of(self, case: CaseScores) -> list[SliceKey]:
        return [*slices_of(case.labels, self.fields), *((CHECK, name) for name in case.checks)]

    def trials_of(self, case: CaseScores) -> int:
        """Return how many trials were asked for. A resumed run may hold more, which are unread."""
        if case.recorded:
            return case.recorded.trials
        return max(case.rounds, self._retried.get(case.position, 0))

    def _find_retryable_slices(self) -> set[SliceKey]:
        kinds = {(case.labels, case.checks): case for case in self.cases if self.can_retry(case)}
        return {key for case in kinds.values() for key in self.slices_of(case)}

    def _pair_replayed(self) -> None:
        """Hold each replayed case to just those of the baseline's trials that it repeats."""
        replayed = [case for case in self.cases if case.is_replayed]
        for case in replayed:
            trials = self.trials_of(case)
            case.before = shared(case.before[:trials])
            case.checks_before = shared(tuple(marks[:trials] for marks in case.checks_before))
            case.parts_before = shared(tuple(parts[:trials] for parts in case.parts_before))
            if self.reference and self.reference.spending:
                self.reference.spending.set_aside(case.position)
        if replayed:
            self.replayed = len(replayed)
            self.retryable_slices = self._find_retryable_slices()

    def _slices_among(self, *, replayed: bool) -> dict[SliceKey, Tally]:
        cases = [case for case in self._counted_cases() if case.is_replayed == replayed]
        compared = (replace(case, marks=case.compared_marks()) for case in cases)
        return tally_checks(cases) | tally_slices(compared, self.fields)

    def _gated_aggregates(self) -> dict[SliceKey, float]:
        assert self.reference and self.reference.aggregate is not None
        known = {key: score for key, score in self.aggregates.items() if key in self.slices}
        fields = {"agent", *self.settings.by}
        # A mean of the agents' scores only repeats them, unless no case names an agent.
        if "overall" in self.reference.aggregate or not any(key[0] == "agent" for key in known):
            fields.add(OVERALL[0])
        return {key: score for key, score in known.items() if key[0] in fields}

    def _weigh_case(self, case: CaseScores) -> None:
        counted, trials = self._counted(case), self.trials_of(case)
        if count_of(counted.marks[:trials])[1]:
            self.standings.update(counted, trials, self.can_retry(case))

    def _next_round(self) -> tuple[int, set[SliceKey]]:
        """Return how many rounds to go on to, and the slices whose verdict that could change."""
        rounds = self.rounds + 1
        if rounds <= FLOOR_ROUNDS[-1] and self._is_near_floor():
            return min(each for each in FLOOR_ROUNDS if each >= rounds), {OVERALL}
        falls = self.moves.drops + self.moves.near
        further = self.rounds - self.trials
        return rounds, {
            fall.key for fall in falls if fall.worth_a_round(further)
        } & self.retryable_slices

    def _is_near_floor(self) -> bool:
        if self.misses:
            return any(miss.within_noise for miss in self.misses)
        return barely_meets_floor(self.slices[OVERALL], self.settings)

    def _retry(self) -> Iterator[Need]:
        """Retry the open cases in batches that double, until the build is certain to fail."""
        suspects = self._open(self.cases)
        start, size = 0, _FIRST_BATCH
        while start < len(suspects):
            is_first_batch = start == 0
            if not is_first_batch and sure_to_fail(self):
                break
            batch = self._open(suspects[start : start + size])
            # Once the build is certain to fail, retries only name the broken cases. That is worth
            # it for a few, and for a steady agent. A flaky one would take too many calls.
            is_cheap = len(suspects) <= _FEW or self.guards.is_steady
            while batch and (is_cheap or not sure_to_fail(self)):
                yield from self._retry_once(batch)
                batch = self._open(batch)
            start, size = start + size, size * 2

    def _open(self, cases: Sequence[CaseScores]) -> list[CaseScores]:
        return [case for case in cases if self.standings.of(case) == Standing.OPEN]

    def _retry_once(self, batch: list[CaseScores]) -> Iterator[Need]:
        """Give one more trial to those cases of the batch that have had the fewest."""
        had = min(self.trials_of(case) for case in batch)
        behind = [case for case in batch if self.trials_of(case) == had]
        yield Need(behind, had + 1, self._pause_s)
        for case in behind:
            self._retried[case.position] = had + 1
        were_excused = bool(self.excused)
        self._note_outages(behind, since=had)
        if were_excused and not self.excused:
            self.weigh()
        for case in behind:
            self._weigh_case(case)

    def _ask_rounds(self, cases: list[CaseScores], rounds: int) -> Iterator[Need]:
        yield Need(cases, rounds, self._pause_s)
        for case in cases:
            case.rounds = max(case.rounds, rounds)
        self._note_outages(cases, since=rounds - 1)

    def _note_outages(self, cases: Sequence[CaseScores], since: int) -> None:
        """Excuse the errors that read like an outage, until one comes back after a pause.

        The cases have just had their trials from index `since` on.
        """
        self._pause_s = 0.0
        if self._errors_came_back or not self.by_case:
            return
        for case in cases:
            if not case.outages or not self.can_retry(case):
                continue
            if not never_crashed(case) and (case.before or not case.edit):
                continue  # Errors are this case's usual noise.
            outages = [at for at in range(self.trials_of(case)) if case.had_outage_in(at)]
            if self._outage_came_back(outages):
                self._errors_came_back = True
                self.excused = {}
                return
            if outages:
                self.excused[case.position] = case
            if any(at >= since for at in outages):
                self._pause_s = _OUTAGE_PAUSE_S

    def _outage_came_back(self, outages: Sequence[int]) -> bool:
        """Return True if an outage came again after a pause, given the indexes of its trials.

        The trials that every case starts with have no pause between them, so they count as one.
        """
        return len(outages) > 1 and outages[-1] >= self.trials

    def _counted_cases(self) -> Sequence[CaseScores]:
        if not self.excused:
            return self.cases
        return [self._counted(case) for case in self.cases]

    def _counted(self, case: CaseScores) -> CaseScores:
        """Return the case with its excused trials as ungraded ones."""
        if case.position not in self.excused:
            return case

        def masked(marks: Marks) -> Marks:
            return tuple(None if case.had_outage_in(at) else mark for at, mark in enumerate(marks))

        return replace(
            case,
            marks=masked(case.marks),
            check_marks=tuple(masked(marks) for marks in case.check_marks),
            kept_marks=masked(case.kept_marks),
            errors=case.errors & ~case.outages,
        )
