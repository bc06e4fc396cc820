"""Searches: policies that choose the version of each trial from what earlier trials showed.

A search is a generator. It yields the version on which each of some cases is to have one more
trial, and then reads the evidence again. It never counts on an order of trials, so a resumed run
simply starts with all the evidence of the stored ones.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from goldgate.engine.plan import Plan
from goldgate.engine.report import calls_of
from goldgate.gate.policy import Need, Policy
from goldgate.gate.reference import Reference
from goldgate.gate.scores import EVERY_PART, CaseScores, Marks, count_of, fails_part
from goldgate.plurals import first_few
from goldgate.records import GoldenExample, Trial
from goldgate.stats.bisection import Bisection, Rates
from goldgate.stats.evidence import Count
from goldgate.system.layout import RunFolder
from goldgate.workflows.causes.losses import Loss, Result, losses_of, passed_by, result_of
from goldgate.workflows.causes.versions import DOES_NOT_LOAD, Versions
from goldgate.workflows.causes.worktrees import Version

T = TypeVar("T")
Search = Generator[dict[str, Version], None, T]

SURE = 0.97
MOST_TRIALS = 200
"""One bisection makes at most this many trials."""
_RULED_OUT = 0.03
_MOST_SKIPPED = 24
# With no trial that counts, this many other errors or ungraded trials rule a version out.
_OTHER_ERRORS = 2
_UNGRADED = 3
_OUTAGE = 20
_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception)\b")


def error_kind(trial: Trial) -> str | None:
    """Name the sort of error that took the place of a reply, whatever its message and line."""
    if trial.replied or trial.score is None or trial.error is None:
        return None
    kind = trial.error.partition(":")[0].partition(" (")[0]
    if kind.isidentifier():
        return kind
    named: list[str] = _EXCEPTION.findall(trial.error)
    return named[-1] if named else kind


class Evidence:
    """This holds what the trials of each version showed on each case."""

    def __init__(self, *, any_error_fails: bool = False) -> None:
        self._any_error_fails = any_error_fails
        self.rates: defaultdict[str, Rates] = defaultdict(Rates)
        self.errors: defaultdict[str, set[str | None]] = defaultdict(set)
        """By case, these kinds of error are the failure being looked for. A version with
        another kind is broken in another way, and says nothing of this one."""
        self.problems: dict[str, str] = {}
        """By a version's label, this is the latest error of its trials."""
        self.losses: defaultdict[str, list[Loss]] = defaultdict(list)
        """By case, a trial passes if these hold. With none, it must pass as a whole."""
        self.telling_replays: dict[str, int] = {}
        """By case, the replayed trial of this number passed in the baseline and failed anew."""
        self.calls = 0
        self.is_cut_short = False
        self._results: defaultdict[tuple[str, str], Counter[Result]] = defaultdict(Counter)
        """By version and case, this counts the trials that had each result."""
        self._bad_run: dict[str, list[Result]] = {}
        self._replayed: set[str] = set()
        self._histories: dict[str, CaseScores] = {}
        self._unloadable: set[str] = set()

    def know(self, case: str, failing: Sequence[Trial]) -> None:
        """Take in the trials of a run in which the case was bad, in their order."""
        results = [result_of(trial, error_kind(trial)) for trial in failing]
        self._bad_run[case] = results
        self.errors[case].update(result.error for result in results)
        if any(trial.is_replayed for trial in failing):
            self._replayed.add(case)
        self._follow(case, results)

    def know_baseline(self, case: CaseScores) -> None:
        """Take in how a case did in the baseline, if that has it."""
        if case.before or case.checks_before:
            self._histories[case.id] = case
            self._follow(case.id, self._bad_run.get(case.id, []))

    def take_as_bad(self, case: str, version: Version) -> None:
        """Look for the failure that this version shows, where no run has shown one."""
        self.errors[case] |= self.errors_of(version, case)
        if case in self._histories:
            results = list(self._results[version.label, case].elements())
            self._choose_losses(case, results)

    def _follow(self, case: str, results: Sequence[Result]) -> None:
        """Choose what to follow from a bad run's trials, and count those by it."""
        before: Marks = ()
        if case in self._histories:
            before = self._choose_losses(case, results)
        passed = [passed_by(self.losses[case], result) for result in results]
        self.rates[case] = self.rates[case]._replace(bad=(passed.count(True), passed.count(False)))
        if case not in self._replayed:
            return
        for number, (mark, passed_now) in enumerate(zip(before, passed, strict=False), 1):
            if mark and mark[1] and passed_now is False:
                self.telling_replays[case] = number
                break

    def _choose_losses(self, case: str, results: Sequence[Result]) -> Marks:
        """Choose what to follow of a case, and return the baseline's marks by that."""
        history = self._histories[case]
        losses = losses_of(history, results, is_replayed=case in self._replayed)
        self.losses[case] = losses
        before = losses[0].before if losses else history.before
        self.rates[case] = self.rates[case]._replace(good=count_of(before))
        return before

    def add(self, case: str, trial: Trial) -> None:
        assert trial.version
        if trial.error:
            self.problems[trial.version] = trial.error
        if (trial.error or "").startswith(DOES_NOT_LOAD):
            self._unloadable.add(trial.version)
            return
        self.calls += calls_of(trial)
        self._results[trial.version, case][result_of(trial, error_kind(trial))] += 1

    def new_faults(self, case: str, old: Version, new: Version) -> list[str]:
        """Return the checks and errors behind most failures of `new`, and behind none of `old`."""
        faults, before = self._faults(new, case), self._faults(old, case)
        _, failures = self.count(new, case) or (0, 0)
        new_failures: Counter[str] = Counter()
        for (name, part), trials in faults.items():
            old_parts = [each for check, each in before if check == name]
            if not fails_part(old_parts, part):
                new_failures[name] += trials
        return sorted(name for name, trials in new_failures.items() if 2 * trials > failures)

    def _faults(self, version: Version, case: str) -> Counter[tuple[str, str]]:
        """Count a version's failures by each error, and by each part of a check."""
        faults: Counter[tuple[str, str]] = Counter()
        for result, trials in self._results[version.label, case].items():
            if result.passed:
                continue
            if result.error:
                faults[result.error, EVERY_PART] += trials
            for name, parts in result.checks:
                faults.update({(name, part): trials for part in parts})
        return faults

    def notes_on_losses(self) -> list[str]:
        """Say for which cases a pass means less than that the whole case passed."""
        cases = [case for case, losses in self.losses.items() if losses]
        if not cases:
            return []
        return [
            f"The baseline mostly failed {first_few(cases, 5)} too, so a trial counts as a pass "
            "here if it keeps what has been lost since."
        ]

    def loads(self, version: Version) -> bool:
        return version.label not in self._unloadable

    def errors_of(self, version: Version, case: str) -> set[str]:
        return {result.error for result in self._results[version.label, case] if result.error}

    def count(self, version: Version, case: str) -> Count | None:
        """Return the passes and the failures, or None if the version cannot be judged."""
        if not self.loads(version):
            return None
        results = self._results.get((version.label, case))
        if not results:
            return 0, 0
        seen: Counter[bool | str | None] = Counter()
        for result, trials in results.items():
            seen[result.error or passed_by(self.losses[case], result)] += trials
        others = 0
        if not self._any_error_fails:
            others = sum(seen[kind] for kind in self.errors_of(version, case) - self.errors[case])
        failures = seen.total() - seen[True] - seen[None] - others
        telling = seen[True] + failures
        if others >= _OTHER_ERRORS * (1 + telling) or seen[None] >= _UNGRADED * (1 + telling):
            return None
        return seen[True], failures


class Change(NamedTuple):
    """This says where a case went bad, as `Bisection` numbers the places."""

    places: range
    """There are several places if the versions between them cannot be judged."""
    probability: float
    is_sure: bool

    def is_at(self, place: int) -> bool:
        return self.is_sure and self.places == range(place, place + 1)


def bisect(
    evidence: Evidence,
    case: str,
    versions: Sequence[Version],
    *,
    prior: Sequence[float] | None = None,
    sure: float = SURE,
    most_trials: int = MOST_TRIALS,
    only: int | None = None,
) -> Search[Change]:
    """Try the most telling version each time, until one place of the change stands out.

    Where `only` one place is of interest, it also ends once that is ruled out.
    """
    given_up: set[int] = set()
    while True:
        counts = [evidence.count(version, case) for version in versions]
        if counts.count(None) >= _MOST_SKIPPED and not given_up:
            # So many do not load that those in between are not worth a checkout each.
            skipped = [at for at, each in enumerate(counts) if each is None]
            given_up = {at for at in range(skipped[0], skipped[-1]) if counts[at] == (0, 0)}
        counts = [None if at in given_up else each for at, each in enumerate(counts)]
        bisection = Bisection(counts, evidence.rates[case], prior)
        places, probability = bisection.likeliest()
        # What a place rests on must have been seen, however likely the rates make it.
        beside = [at for at in (places.start - 1, places.stop - 1) if 0 <= at < len(counts)]
        unseen = [at for at in beside if counts[at] == (0, 0)]
        is_sure = probability >= sure and not unseen
        is_ruled_out = only is not None and bisection.chances[only] < _RULED_OUT
        if is_sure or is_ruled_out or not most_trials:
            return Change(places, probability, is_sure or is_ruled_out)
        most_trials -= 1
        at = unseen[0] if probability >= sure else bisection.next_version()
        yield {case: versions[at]}


def is_bad(evidence: Evidence, case: str, version: Version) -> Search[bool | None]:
    """Return whether the case fails there as it does when bad, or None if that cannot be told."""
    change = yield from bisect(evidence, case, [version], most_trials=MOST_TRIALS // 4)
    if change.is_at(0):
        return True
    if change.is_at(1):
        return False
    return None


def together(searches: Mapping[str, Search[T]]) -> Search[dict[str, T]]:
    """Run searches side by side. Each is that of one case."""
    going, results = dict(searches), {}
    while going:
        due: dict[str, Version] = {}
        for case, search in [*going.items()]:
            try:
                due |= next(search)
            except StopIteration as end:
                results[case] = end.value
                del going[case]
        if due:
            yield due
    return {case: results[case] for case in searches}


class Searching(Policy):
    """This policy fills a search's needs, until a limit or an outage keeps trials from it."""

    def __init__(
        self,
        cases: Sequence[CaseScores],
        fields: tuple[str, ...],
        evidence: Evidence,
        executor: Versions,
        search: Search[object],
        bounds: Callable[[int], tuple[int, int]],
    ) -> None:
        super().__init__(cases, 1, fields)
        self._evidence, self._executor = evidence, executor
        self._search, self._bounds = search, bounds
        self._asked = {case.id: 0 for case in cases}
        self._trials = self._ungraded_in_a_row = 0

    def observe(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        self._evidence.add(scores.id, trial)
        self._trials += 1
        if trial.score is None:
            self._ungraded_in_a_row += 1
        else:
            self._ungraded_in_a_row = 0

    def needs(self) -> Iterator[Need]:
        by_id = {case.id: case for case in self.cases}
        for due in self._search:
            self._executor.due = due
            alike: defaultdict[int, list[CaseScores]] = defaultdict(list)
            for case_id in due:
                case = by_id[case_id]
                # The first number that is free. A resumed run has gaps where trials were ungraded.
                number = self._asked[case.id] + 1
                while number <= len(case.marks) and case.marks[number - 1] is not None:
                    number += 1
                self._asked[case.id] = number
                alike[number].append(case)
            wanted = self._trials + len(due)
            yield from (Need(cases, number) for number, cases in alike.items())
            if self._trials < wanted or self._ungraded_in_a_row >= max(_OUTAGE, 2 * len(due)):
                self._evidence.is_cut_short = True
                break
        for case in self.cases:
            case.rounds = len(case.marks)
        self._tally()

    def forecast(self) -> Iterator[tuple[int, int]]:
        return map(self._bounds, range(len(self.cases)))


def searching(
    plan: Plan,
    purpose: str,
    cases: Iterable[GoldenExample],
    executor: Versions,
    evidence: Evidence,
    search: Callable[[list[str]], Search[object]],
    bounds: Callable[[int], tuple[int, int]],
) -> Plan:
    """Turn a suite's plan into a search over these cases. `search` is given their ids.

    Its runs mix versions, so they are stored apart from the suite's. `bounds` gives the usual and
    the most trials of the case at a position.
    """
    replays = None
    if plan.replay:
        from goldgate.workflows.causes.replays import ReplayedVersions

        replays = ReplayedVersions(executor, plan.replay)

    def policy(
        scores: Sequence[CaseScores], trials: int, fields: tuple[str, ...], held: Reference | None
    ) -> Policy:
        for case in scores:
            evidence.know_baseline(case)
        if replays and held:  # A control has no baseline, since its trials must be fresh.
            replays.use(held.recordings, evidence.telling_replays, evidence.rates)
        ids = [case.id for case in scores]
        return Searching(scores, fields, evidence, executor, search(ids), bounds)

    return replace(
        plan,
        place=RunFolder(plan.place.project, f"{plan.place.name}.{purpose}"),
        purpose=purpose,
        cases=cases,
        executor=replays or executor,
        replay=None,
        policy=policy,
        checks=lambda name: None,
        reports=None,
        control=None,
        origin=replace(plan.origin, suite="", subset=plan.origin.subset or purpose),
    )
