"""Which trials a run makes. The policy asks for every one, and the engine only fills its needs.

A policy is a function of the marks alone, and reads no mark that it has not asked for. So a
resumed run asks for the same trials as an undisturbed one, and a simulation can stand in for the
engine.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from goldgate.gate import guards
from goldgate.gate.conduct import Conduct
from goldgate.gate.floors import FLOOR_ROUNDS, Miss, has_floor, missed_floors
from goldgate.gate.guards import Standing, Watch
from goldgate.gate.reference import Reference
from goldgate.gate.scores import (
    CHECK,
    OVERALL,
    STANDARD_FIELDS,
    CaseScores,
    Marks,
    SliceKey,
    Tally,
    count_of,
    is_solid,
    only_failed,
    slices_of,
    tally_checks,
    tally_slices,
)
from goldgate.gate.slices import MOST_ROUNDS, Look, look_at, look_at_aggregates
from goldgate.gate.verdict import Decision, Gaps, decide, measured, sure_to_fail
from goldgate.records import GoldenExample, Trial
from goldgate.suite.spec import GateSpec

_FIRST_BATCH = 10
_FEW = 3
_WORST_FIRST = ("broken", "open", "unknown", "flaky", "sound")
# After errors, the first pause outlasts a blip of the service. The others spread the retries.
_FIRST_PAUSE_S, _LATER_PAUSE_S = 1.5, 0.1


class Need(NamedTuple):
    """Bring each of these cases up to this many trials."""

    cases: Sequence[CaseScores]
    trials: int
    pause_s: float = 0.0
    """How long to wait first, unless the trials exist already."""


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
        self.compared = self.slices
        """The same, but without the checks that the baseline lacks."""
        self.checks: dict[SliceKey, Tally] = {}
        self.aggregates: dict[SliceKey, float] = {}
        """The slices' scores in a baseline that lists no cases."""

    def needs(self) -> Iterator[Need]:
        """Fulfil each need before asking for the next. A trial that cannot be had stays None."""
        alike: defaultdict[int, list[CaseScores]] = defaultdict(list)
        for case in self.cases:
            case.rounds = case.recorded.rounds if case.recorded else self.trials
            alike[self._first_trials(case)].append(case)
        while alike:
            trials, cases = alike.popitem()
            yield Need(cases, trials)
        self._tally()

    def observe(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        """Take from a trial what the verdict needs beyond its marks. No need may depend on it."""

    def forecast(self) -> Iterator[tuple[int, int]]:
        """For each case, its trials when nothing has changed, and the most that it can take."""
        for trials in map(self._first_trials, self.cases):
            yield trials, trials

    def decide(self, gaps: Gaps) -> Decision:
        """The verdict, once `needs` has ended."""
        return measured(self.slices[OVERALL], gaps)

    def _tally(self) -> None:
        self.compared = self.slices = tally_slices(self.cases, self.fields)
        self.checks = tally_checks(self.cases)
        if any(case.new_checks for case in self.cases):
            self.compared = tally_slices(map(_as_compared, self.cases), self.fields)

    def _first_trials(self, case: CaseScores) -> int:
        return case.recorded.trials if case.recorded else self.trials


def _as_compared(case: CaseScores) -> CaseScores:
    return replace(case, marks=case.compared_marks()) if case.new_checks else case


def _without_errors(case: CaseScores) -> CaseScores:
    def masked(marks: Marks) -> Marks:
        return tuple(None if case.errors >> n & 1 else mark for n, mark in enumerate(marks))

    if not case.errors or case.recorded:
        return case
    return replace(case, marks=masked(case.marks), check_marks=(*map(masked, case.check_marks),))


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
        self.conduct = Conduct(settings.never_fail, reference, len(cases))
        live = {(c.labels, c.checks): c for c in cases if settings.confirm and not c.recorded}
        self.live = {key for case in live.values() for key in self.slices_of(case)}
        """The slices that can have further trials."""
        self.adaptive = bool(live)
        self.broken: list[CaseScores] = []
        self.flaky: list[CaseScores] = []
        self.failing: list[CaseScores] = []
        if reference and reference.aggregate is not None:
            self.aggregates = reference.slice_scores(cases)
        self.rounds = trials
        self.case_odds: dict[SliceKey, Counter[float]] = {}
        """For each slice whose drop is open, how many of its guarded cases have each evidence."""
        self._retried: dict[int, int] = {}
        """By position, the trials that a case was brought up to, beyond its rounds."""
        self._shown: set[int] = set()
        self._error_waves = self._waves_in_a_row = 0
        self._just_erred: set[int] = set()

    @property
    def blip(self) -> bool:
        """Whether there were errors, and none came back after a pause. They are no evidence."""
        return self._error_waves == 1

    def needs(self) -> Iterator[Need]:
        yield from super().needs()
        self.watch = self._watch(self.compared[OVERALL])
        if not self.adaptive:
            self.rounds = max((case.rounds for case in self.cases), default=0)
        self._note_errors({c.position for c in self.cases if c.errors and self._erred(c, 0)})
        self._look()
        self._judge_at_hand()
        if not self.adaptive:
            return
        while True:
            yield from self._retry()
            rounds, doubtful = self._next_round()
            if sure_to_fail(self) or not doubtful:
                break
            cases = [
                case
                for case in self.cases
                if not (case.recorded or doubtful.isdisjoint(self.slices_of(case)))
            ]
            yield from self._ask(cases, rounds, as_rounds=True)
            self.rounds = rounds
            self._tally()
            self._look()
        self._file_the_rest()

    def forecast(self) -> Iterator[tuple[int, int]]:
        by_case = self.reference is not None and self.reference.aggregate is None
        rounds = MOST_ROUNDS if by_case else FLOOR_ROUNDS[-1] * has_floor(self.settings)
        watch = self._watch(tally_slices(self.cases, self.fields)[OVERALL])
        for case, (usual, most) in zip(self.cases, super().forecast(), strict=True):
            if self.adaptive and not case.recorded:
                guarded = watch.most_trials * (count_of(case.before) in watch.guarded)
                most = max(most, rounds, guards.FAILURES_TO_BREAK if case.edit else guarded)
            yield usual, most

    def decide(self, gaps: Gaps) -> Decision:
        return decide(self, gaps)

    def slices_of(self, case: CaseScores) -> tuple[SliceKey, ...]:
        return (*slices_of(case.labels, self.fields), *((CHECK, name) for name in case.checks))

    def observe(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        rounds = scores.recorded.rounds if scores.recorded else self.trials
        self.conduct.add(scores, case, trial, rounds)

    def guards(self, case: CaseScores) -> bool:
        """Whether the build would fail if this case alone stopped passing."""
        before = count_of(case.before)
        if self.settings.max_broken != 0 or before not in self.watch.guarded:
            return False
        if self.adaptive and not case.recorded:
            return True
        failed = ((0.0, False),) * self.trials_of(case)
        standing = self.watch.standing(before, failed, guards.ALONE, guards.FEWEST_AT_HAND)
        return self.settings.confirm and standing == "broken"

    def _watch(self, overall: Tally) -> Watch:
        return Watch(overall, self.reference.left_out if self.reference else {})

    def _ask(self, cases: list[CaseScores], trials: int, as_rounds: bool) -> Iterator[Need]:
        pauses = (0.0, _FIRST_PAUSE_S, _LATER_PAUSE_S)
        yield Need(cases, trials, pauses[min(self._waves_in_a_row, 2)])
        erred = set()
        for case in cases:
            had = self.trials_of(case)
            if as_rounds:
                case.rounds = trials
            else:
                self._count_odds(case, -1)
                self._retried[case.position] = max(had, trials)
                self._count_odds(case, +1)
            if self._erred(case, had):
                erred.add(case.position)
        was_blip = self.blip
        self._note_errors(erred)
        if self.blip != was_blip and not as_rounds:
            self._look()

    def trials_of(self, case: CaseScores) -> int:
        """How many have been asked for. A resumed run may hold more, which must not be read."""
        if case.recorded:
            return case.recorded.trials
        return max(case.rounds, self._retried.get(case.position, 0))

    def _marks(self, case: CaseScores, *, of_new_checks: bool = False) -> Marks:
        """The trials that count as evidence, retries included."""
        trials = self.trials_of(case)
        case = _without_errors(case) if self.blip else case
        marks = (case.check_marks[-1] if of_new_checks else case.compared_marks())[:trials]
        return marks + (None,) * (trials - len(marks))

    def _erred(self, case: CaseScores, since: int) -> bool:
        """Whether the case had an error after that many trials, and is not known to fail."""
        errors = (case.errors & ((1 << self.trials_of(case)) - 1)) >> since
        return bool(errors) and not case.recorded and self._is_guarded(case)

    def _note_errors(self, erred: set[int]) -> None:
        self._just_erred = erred
        self._error_waves += bool(erred) and self.adaptive
        self._waves_in_a_row = self._waves_in_a_row + 1 if erred else 0

    def _is_guarded(self, case: CaseScores) -> bool:
        return bool(case.edit) or count_of(case.before) in self.watch.guarded

    def _look(self) -> None:
        self.misses: list[Miss] = missed_floors(self.slices[OVERALL], self.settings)
        self.look = Look([], [], [])
        if self.reference and self.reference.aggregate is not None:
            # A mean of the agents' scores only repeats them, unless no case names an agent.
            fields = {"agent", *self.settings.by}
            if "overall" in self.reference.aggregate or self.slices.keys().isdisjoint(
                key for key in self.aggregates if key[0] == "agent"
            ):
                fields.add(OVERALL[0])
            gated = {
                k: v for k, v in self.aggregates.items() if k[0] in fields and k in self.slices
            }
            self.look = look_at_aggregates(self.slices, gated, self.settings.regression_alert)
        elif self.reference:
            slices = self.checks | self.compared
            weighed = slices if self.settings.confirm else {}
            if self.blip:
                cases = [*map(_without_errors, self.cases)]
                weighed = tally_checks(cases) | tally_slices(map(_as_compared, cases), self.fields)
            self.look = look_at(slices, self.settings, weighed)
        drops = [drop for drop in self.look.drops if drop.evidence and not drop.proven]
        self.case_odds = {drop.key: Counter() for drop in drops if drop.key in self.slices}
        for case in self.cases if self.case_odds else ():
            self._count_odds(case, +1)

    def _count_odds(self, case: CaseScores, change: int) -> None:
        for key in self.slices_of(case):
            if key in self.case_odds and count_of(case.before) in self.watch.guarded:
                self.case_odds[key][self._odds(case)] += change

    def _odds(self, case: CaseScores) -> float:
        return self.watch.evidence(count_of(case.before), count_of(self._marks(case)))

    def _next_round(self) -> tuple[int, set[SliceKey]]:
        """How many rounds to go on to, and the slices for which that could change the verdict."""
        rounds, falls = self.rounds + 1, self.look.drops + self.look.near
        doubtful = {fall.key for fall in falls if fall.worth_a_round(self.rounds)}
        if self.blip and self.rounds == self.trials:  # To see whether the errors come back.
            doubtful |= {drop.key for drop in self.look.drops}
        if rounds <= FLOOR_ROUNDS[-1] and any(miss.within_noise for miss in self.misses):
            return min(n for n in FLOOR_ROUNDS if n >= rounds), {OVERALL}
        return rounds, doubtful & self.live

    def _suspects(self) -> list[CaseScores]:
        """The guarded, new and edited cases that have failed a round, and are not yet broken."""
        broken = {case.position for case in self.broken}
        return [
            case
            for case in self.cases
            if count_of(case.marks[: case.rounds])[1]
            and self._is_guarded(case)
            and case.position not in broken
        ]

    def _standings(self, cases: list[CaseScores], fewest: int) -> list[Standing]:
        for case in cases:
            if not case.edit and self._odds(case) > guards.IN_COMPANY * self.watch.size:
                self._shown.add(case.position)
            else:
                self._shown.discard(case.position)
        bar = guards.IN_COMPANY if len(self._shown) > 1 else guards.ALONE
        return [self._standing(case, bar, fewest) for case in cases]

    def _standing(self, case: CaseScores, bar: float, fewest: int) -> Standing:
        standing = self.watch.standing(count_of(case.before), self._marks(case), bar, fewest)
        if not case.new_checks:
            return standing
        # The baseline says nothing of a new check, so that is held to the rule for a new case.
        new = self.watch.standing((0, 0), self._marks(case, of_new_checks=True), bar, fewest)
        return min(standing, new, key=_WORST_FIRST.index)

    def _judge_at_hand(self) -> None:
        """The cases that can have no further trial."""
        if self.adaptive and not any(case.recorded for case in self.cases):
            return
        cases = [case for case in self._suspects() if case.recorded or not self.adaptive]
        standings = self._standings(cases, guards.FEWEST_AT_HAND)
        for case, standing in zip(cases, standings, strict=True):
            failed = only_failed(case.marks[: self.trials_of(case)])
            is_new = case.edit or (
                case.new_checks and only_failed(self._marks(case, of_new_checks=True))
            )
            # No slice covers a new or edited case, so nothing else would catch its failure.
            if (is_new and failed) or (standing == "broken" and self.settings.confirm):
                self.broken.append(case)
            elif case.edit or is_solid(case.before):
                (self.failing if failed else self.flaky).append(case)

    def _retry(self) -> Iterator[Need]:
        """In batches that double, so that spending stops soon after the build is sure to fail."""
        suspects = self._still_open([case for case in self._suspects() if not case.recorded])
        start, size = 0, _FIRST_BATCH
        while start < len(suspects) and not (start and sure_to_fail(self)):
            batch = suspects[start : start + size]
            # Once the build is lost, retries only name the culprits. That is worth it for a few,
            # and for a steady agent. A flaky one would take many, to name them by luck.
            cheap = len(suspects) <= _FEW or self.watch.steady
            while batch and (cheap or not sure_to_fail(self)):
                trials = min(map(self.trials_of, batch)) + 1
                behind = [case for case in batch if self.trials_of(case) < trials]
                yield from self._ask(behind, trials, as_rounds=False)
                batch = self._still_open(batch)
            start, size = start + size, size * 2

    def _still_open(self, cases: list[CaseScores]) -> list[CaseScores]:
        standings = [*zip(cases, self._standings(cases, guards.FAILURES_TO_BREAK), strict=True)]
        self.broken += [case for case, standing in standings if standing == "broken"]
        unseen = self._just_erred if self.blip else ()  # Whether their errors come back.
        return [
            case
            for case, standing in standings
            if standing == "open" or (standing != "broken" and case.position in unseen)
        ]

    def _file_the_rest(self) -> None:
        lost = sure_to_fail(self)
        for case in self._suspects():
            if case.recorded:
                continue
            if not only_failed(case.marks[: self.trials_of(case)]):
                self.flaky.append(case)
            elif case.edit or is_solid(case.before) or not lost:
                self.failing.append(case)
