"""Hold each case to the pass rate of each check, to the tool rules, and to not crashing.

A *series* is one thing about a case that passes or fails in each trial: the case as a whole, one of
its checks, a part of a check that failed in the baseline, or its not crashing. Each series that
passed in the baseline must be accounted for.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from math import ceil, log
from typing import NamedTuple

from goldgate.checks.values import as_texts, from_cell
from goldgate.errors import InputError
from goldgate.gate.findings import NewTool, Violation
from goldgate.gate.scores import (
    SAFETY_RULES,
    CaseScores,
    Mark,
    Marks,
    Pair,
    Parts,
    Tally,
    breaches_of,
    count_of,
    count_of_part,
    fails_anew,
    graded,
    guarded_parts,
    is_solid,
    new_breaches,
    part_series,
    parts_in,
    rule_of,
    sure_breaches,
)
from goldgate.records import GoldenExample, Trial
from goldgate.stats.evidence import Count, case_evidence, excess_evidence
from goldgate.suite.check_keys import ALIASES, TOOL_RULES

FAILURES_TO_BREAK = 10
"""A new case or check is broken after this many failures. No other is broken in fewer trials."""
EVIDENCE_FOR_ONE = 100
"""This is the evidence needed to call a case broken when only that one fell."""
EVIDENCE_FOR_SEVERAL = 5
"""This is the evidence needed for each case when several fell."""

_FEWEST_AT_HAND = 3
_MOST_TRIALS = 60
_WORTH_A_RETRY = 0.4
_WITHIN_REACH = 30
"""A flaky series is retried only if this many failures in a row would show it to be broken."""
_RARE_PASS_RATE = 0.2
_RISK_OF_BAD_LUCK = 0.01
"""This is the accepted chance that some series with that pass rate fails every retry."""
_UNGRADED_RETRIES = 2
_TOO_MANY_CRASHES = 30
_RULES = tuple(dict.fromkeys([*SAFETY_RULES, *TOOL_RULES]))
_WHOLE, _NO_CRASH = "", "no crash"
_NEW: Count = (0, 0)


class Standing(IntEnum):
    """A standing says how a series is accounted for. A case has the worst one of its series."""

    HELD = 0
    """The series did not fail."""
    TOO_RARE = 1
    """The series passed so rarely in the baseline that no trials within reach could show a loss."""
    FLAKY = 2
    """The series' failures are within noise."""
    UNSETTLED = 3
    """The series needs a further trial, and cannot have one."""
    OPEN = 4
    """The series needs a further trial."""
    BROKEN = 5


class Series(NamedTuple):
    name: str
    """This is the name of a check or of a part, or `_WHOLE` or `_NO_CRASH`."""
    before: Count
    """These are the series' passes and failures in the baseline. A new case or check has none."""


class _Weighed(NamedTuple):
    """This has one series' standing if no other case fell, and its standing if others did."""

    alone: Standing
    with_others: Standing
    fell: bool = False
    """The series' evidence is enough for it to count as one of several that fell."""


def series_of(case: CaseScores) -> tuple[Series, ...]:
    """Return the series that the case is held to."""
    if not (case.before or case.checks_before or case.edit):
        return ()
    return _series(
        case.checks,
        case.before,
        case.checks_before,
        case.new_checks,
        case.edited_checks,
        case.errors_before,
    )


@lru_cache(maxsize=1 << 12)
def _series(
    checks: tuple[str, ...],
    before: tuple[Mark, ...],
    checks_before: tuple[tuple[Mark, ...], ...],
    new_checks: tuple[str, ...],
    edited_checks: tuple[tuple[str, Count], ...],
    errors_before: int | None,
) -> tuple[Series, ...]:
    # That such a check still fails shows no loss. Its edit keeps the run from passing.
    known_failures = {name for name, count in edited_checks if mostly_failed(count)}
    if not before and not any(checks_before) and not known_failures:
        return (Series(_WHOLE, _NEW),)
    case_passes, case_failures = count_of(before)
    found = []
    if case_passes:
        found.append(Series(_WHOLE, (case_passes, case_failures)))
    if not checks_before:
        checks_before = tuple(() for _ in checks)
    for name, marks in zip(checks, checks_before, strict=True):
        if name in known_failures:
            continue
        passes, failures = count_of(marks)
        if name in new_checks or not (marks or before):
            found.append(Series(name, _NEW))
        elif passes > case_passes or (passes and failures < case_failures):
            # This check did better than its case, so to guard the case would not guard it.
            found.append(Series(name, (passes, failures)))
    has_solid = any(passes and not failures for _, (passes, failures) in found)
    if errors_before == 0 and not has_solid:
        trials = max(len(marks) for marks in (before, *checks_before))
        found.append(Series(_NO_CRASH, (trials, 0)))
    return tuple(found)


def _counts_of_parts(before: Parts) -> list[Count]:
    """Return the baseline's count for each part of a check that could show a loss by luck.

    The parts that never failed are not listed. About as many of them were only lucky as there are
    parts that failed just once.
    """
    counts = [count for _, count in guarded_parts(before)]
    parts = parts_in(before)
    if len(parts) > 1:
        counts += [(len(before), 0) for part in parts if count_of_part(before, part)[1] == 1]
    return counts


def _marks_of(case: CaseScores, name: str, trials: int) -> Marks:
    """Return one series' marks in the first trials, with None for each that is missing."""
    if name == _WHOLE:
        marks = case.compared_marks()[:trials]
    elif name == _NO_CRASH:
        marks = tuple(
            mark and (1.0, not case.crashed_in(at)) for at, mark in enumerate(case.marks[:trials])
        )
    else:
        marks = case.marks_by(name)[:trials]
    return marks + (None,) * (trials - len(marks))


def has_passed(case: CaseScores) -> bool:
    """Return True if the case, or one of its checks, passed a trial in the baseline."""
    return any(before[0] for name, before in series_of(case) if name != _NO_CRASH)


def never_crashed(case: CaseScores) -> bool:
    """Return True if the baseline shows that the agent had no error on this case."""
    if case.errors_before is not None:
        return case.errors_before == 0
    return is_solid(case.before) or any(is_solid(marks) for marks in case.checks_before)


def too_many_crashes(cases: Sequence[CaseScores], crashed: Sequence[CaseScores]) -> bool:
    """Return True if more cases crashed anew in their first trial than chance explains.

    If nothing changed, a case's only crash is as likely in any one of its baseline trials as in
    this one. So the cases that crashed just once in the baseline tell how many to expect.
    """
    first = [case for case in crashed if _crashed_at_first(case)]
    if not first:
        return False
    once = sum(case.errors_before == 1 for case in cases)
    depth = min(max(len(marks) for marks in (case.before, *case.checks_before)) for case in first)
    return excess_evidence(len(first), once, 1 / (depth + 1)) > _TOO_MANY_CRASHES


def _crashed_at_first(case: CaseScores) -> bool:
    """Return True if the first trial that counts ended in an error. An outage may precede it."""
    for at, mark in enumerate(case.marks):
        if mark is not None:
            return case.crashed_in(at)
    return False


class Guards:
    """This weighs single series, in the light of how flaky the whole baseline is."""

    def __init__(self, baseline: Mapping[Count, int]) -> None:
        """`baseline` tells how many series have each count of passes and failures."""
        self._baseline = Counter(baseline)
        self._solid = self._mixed = 0
        for (passes, failures), series in baseline.items():
            if passes and failures:
                self._mixed += series
            elif passes:
                self._solid += series
        self.is_steady = not self._mixed
        """This is True if every series did the same in all of its baseline trials."""
        self.most_trials = self._most_trials()
        self._weighed: dict[tuple[Count, Marks, bool], _Weighed] = {}

    @classmethod
    def of(cls, cases: Sequence[CaseScores], left_out: Mapping[Count, int]) -> "Guards":
        baseline = Counter(left_out)
        for series, alike in Counter(series_of(case) for case in cases).items():
            for each in series:
                baseline[each.before] += alike
        for parts, alike in Counter(each for case in cases for each in case.parts_before).items():
            for count in _counts_of_parts(parts):
                baseline[count] += alike
        return cls(baseline)

    def can_guard(self, before: Count) -> bool:
        """Return True if a series with this baseline is broken should it never pass again."""
        passes, failures = before
        if not passes or not failures:
            return not failures
        return self.evidence(before, (0, _WITHIN_REACH)) > EVIDENCE_FOR_ONE

    def catches_loss(self, before: Count, trials_at_hand: int | None) -> bool:
        """Return True if a total loss is noticed, with retries or from so many trials at hand."""
        if trials_at_hand is None:
            return self.can_guard(before)
        failed = ((0.0, False),) * trials_at_hand
        return self.weigh(before, failed, can_retry=False).alone >= Standing.UNSETTLED

    def most_retries(self, case: CaseScores) -> int:
        """Return the most trials that retries can bring this case up to."""
        if case.parts_before:
            return self.most_trials
        most = 0
        for _, before in series_of(case):
            if before == _NEW:
                most = max(most, FAILURES_TO_BREAK)
            elif self.can_guard(before):
                most = self.most_trials
        return most

    def evidence(self, before: Count, now: Count) -> float:
        """Return the evidence of a loss, shared out among the series that could show one by luck.

        The series that always passed share one allowance of false alarms, and the others another.
        """
        peers = self._mixed if before[1] else self._solid
        return case_evidence(before, now, self._flaky_share(before)) / max(1, peers)

    def weigh(self, before: Count, marks: Marks, can_retry: bool) -> _Weighed:
        key = before, marks, can_retry
        if key not in self._weighed:
            self._weighed[key] = self._weigh(before, marks, can_retry)
        return self._weighed[key]

    def _weigh(self, before: Count, marks: Marks, can_retry: bool) -> _Weighed:
        """Return the standing of a series that has this count in the baseline, and these marks."""
        passes, failures = now = count_of(marks)
        trials = passes + failures
        if passes and not failures:
            return _Weighed(Standing.HELD, Standing.HELD)
        if not self.can_guard(before):
            return _Weighed(Standing.TOO_RARE, Standing.TOO_RARE)
        is_out_of_reach = len(marks) - trials > _UNGRADED_RETRIES
        waiting = Standing.UNSETTLED if is_out_of_reach or not can_retry else Standing.OPEN
        if not trials:  # Another check failed the trial, and this one could not be graded.
            return _Weighed(waiting, waiting)
        if before == _NEW:
            if passes:
                return _Weighed(Standing.FLAKY, Standing.FLAKY)
            if failures >= FAILURES_TO_BREAK or not can_retry:
                return _Weighed(Standing.BROKEN, Standing.BROKEN)
            return _Weighed(waiting, waiting)

        needs_retry = self._needs_retry(before, now, can_retry)
        unless_broken = waiting if needs_retry else Standing.FLAKY
        # A series whose latest trial passed may be recovering, so it gets another.
        _, latest_passed = graded(marks)[-1]
        may_recover = latest_passed and unless_broken == Standing.OPEN

        def standing(evidence_needed: float) -> Standing:
            if not may_recover and self._is_broken(before, now, can_retry, evidence_needed):
                return Standing.BROKEN
            return unless_broken

        fell = self.evidence(before, now) > EVIDENCE_FOR_SEVERAL
        return _Weighed(standing(EVIDENCE_FOR_ONE), standing(EVIDENCE_FOR_SEVERAL), fell)

    def _needs_retry(self, before: Count, now: Count, can_retry: bool) -> bool:
        """Return True if a series that failed is not yet shown to be within noise.

        It is retried until it passes, and then for as long as its trials look worse than its
        baseline. Each further retry needs more evidence, and three more passes than failures end
        them.
        """
        passes, failures = now
        if not can_retry:
            # With only the trials at hand, a flaky series is known to fail like this at times.
            _, failures_before = before
            return not passes and not failures_before
        trials = passes + failures
        if trials >= self.most_trials:
            return False
        if not passes:
            return True
        evidence = case_evidence(before, now, self._flaky_share(before))
        return evidence > _WORTH_A_RETRY * trials and passes < failures + 3

    def _is_broken(
        self, before: Count, now: Count, can_retry: bool, evidence_needed: float
    ) -> bool:
        """Return True if a series failed every retry, or is shown to have lost most passes."""
        passes, failures = now
        if not passes and failures >= self.most_trials:
            return True
        fewest = FAILURES_TO_BREAK if can_retry else _FEWEST_AT_HAND
        if passes + failures < fewest or not lost_most(before, now):
            return False
        return self.evidence(before, now) > evidence_needed

    def _flaky_share(self, before: Count) -> float:
        """Return the chance that a series with this baseline fails at times.

        A flaky series is about as likely to pass every trial as to fail just one. So those that
        failed once tell how many of the solid ones were only lucky.
        """
        passes, failures = before
        if failures or passes == 1:
            return 1.0
        lucky = self._baseline[passes - 1, 1] + 1
        return min(1.0, lucky / max(1, self._baseline[before]))

    def _most_trials(self) -> int:
        """Return how many failures in a row break a series, however little its baseline shows.

        A large set with a short baseline needs more, or some series that seldom passes, and was
        only lucky in the baseline, would get there by chance.
        """
        lucky = 0.0
        for (passes, failures), series in self._baseline.items():
            if passes and not failures:
                lucky += series * self._flaky_share((passes, 0)) * _RARE_PASS_RATE**passes
        needed = log(1 + lucky / _RISK_OF_BAD_LUCK) / -log(1 - _RARE_PASS_RATE)
        return max(_MOST_TRIALS, ceil(needed))


class Standings:
    """This keeps the standing of each case that failed a series, as its trials come in."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._cases: dict[int, _Weighed] = {}
        self._fell: set[int] = set()
        self._broken_alone: set[int] = set()
        self._broken_with_others: set[int] = set()

    def update(self, case: CaseScores, trials: int, can_retry: bool) -> None:
        """Weigh the case anew, on its first `trials` trials."""
        alone = with_others = Standing.HELD
        fell = False
        for _, weighed in self._weigh(case, trials, can_retry):
            alone = max(alone, weighed.alone)
            with_others = max(with_others, weighed.with_others)
            fell = fell or weighed.fell
        if alone > Standing.TOO_RARE:
            self._cases[case.position] = _shared(_Weighed(alone, with_others, fell))
        else:
            self._cases.pop(case.position, None)
        for members, belongs in (
            (self._fell, fell),
            (self._broken_alone, alone == Standing.BROKEN),
            (self._broken_with_others, with_others == Standing.BROKEN),
        ):
            if belongs:
                members.add(case.position)
            else:
                members.discard(case.position)

    @property
    def broken(self) -> Collection[int]:
        """Return the positions of the broken cases."""
        return self._broken_with_others if len(self._fell) > 1 else self._broken_alone

    def of(self, case: CaseScores) -> Standing:
        if weighed := self._cases.get(case.position):
            return self._standing(weighed)
        return Standing.HELD

    def of_series(self, case: CaseScores, trials: int, can_retry: bool) -> dict[Series, Standing]:
        weighed = self._weigh(case, trials, can_retry)
        return {series: self._standing(each) for series, each in weighed}

    def _standing(self, weighed: _Weighed) -> Standing:
        return weighed.with_others if len(self._fell) > 1 else weighed.alone

    def _weigh(
        self, case: CaseScores, trials: int, can_retry: bool
    ) -> Iterator[tuple[Series, _Weighed]]:
        for series in series_of(case):
            marks = _marks_of(case, series.name, trials)
            if case.is_replayed and series.before != _NEW:
                yield series, _weigh_replayed(case, series.name, marks)
            else:
                yield series, self._guards.weigh(series.before, marks, can_retry)
        for check, part, before, marks in part_series(case, trials):
            series = Series(f"{check}: {part}", count_of(before))
            if case.is_replayed:
                yield series, _weigh_paired(before, marks)
            else:
                yield series, self._guards.weigh(series.before, marks, can_retry)


def _weigh_replayed(case: CaseScores, name: str, marks: Marks) -> _Weighed:
    """Weigh a series whose trials had the baseline's own replies. One new failure breaks it."""
    before: Marks
    if name == _WHOLE:
        before = case.before
    elif name == _NO_CRASH:
        before = ((1.0, True),) * len(marks)
    else:
        before = case.before_by(name)
    return _weigh_paired(before, marks)


def _weigh_paired(before: Marks, marks: Marks) -> _Weighed:
    if fails_anew(before, marks):
        return _Weighed(Standing.BROKEN, Standing.BROKEN)
    return _Weighed(Standing.HELD, Standing.HELD)


@lru_cache
def _shared(weighed: _Weighed) -> _Weighed:
    return weighed


def pooled_losses(overall: Tally, share: float) -> set[Pair]:
    """Return the cases that many runs together show broken, within a share of the false alarms."""
    baseline: Counter[Count] = Counter()
    for pair, cases in overall.items():
        baseline[count_of(pair.before)] += cases
    guards = Guards(baseline)
    lost = set()
    for pair in overall:
        before, now = count_of(pair.before), count_of(pair.now)
        is_lost = len(pair.now) >= _FEWEST_AT_HAND and lost_most(before, now)
        if is_lost and guards.evidence(before, now) > 2 * EVIDENCE_FOR_ONE / share:
            lost.add(pair)
    return lost


def mostly_failed(count: Count) -> bool:
    passes, failures = count
    return failures > passes


def lost_most(before: Count, now: Count) -> bool:
    """Return True if the pass rate fell by more than half."""
    return 2 * now[0] * sum(before) < before[0] * sum(now)


class Breaches:
    """This collects what a single trial can show, however the others went.

    That is a broken tool rule, a failure of what must never fail, or a new tool. Retries count too.
    """

    def __init__(
        self, never_fail: Collection[str], known_tools: Collection[str] | None, by_case: bool
    ) -> None:
        """`by_case` tells whether there is a baseline that lists its cases."""
        self.never_fail: set[tuple[int, str, str]] = set()
        """These are the failures of what must never fail, by position, id and key."""
        self.new: set[tuple[int, str, str]] = set()
        """These are the tool rules' breaches that the baseline lacks, by position, id and key."""
        self.first_fatal: dict[int, int] = {}
        """By position, this is the number of the first trial that is in `never_fail` or `new`."""
        self.unknown: set[tuple[int, str, str]] = set()
        """Here it could not be told whether a trial belongs in `never_fail` or `new`."""
        self.misnamed: dict[str, str] = {}
        """By id, this is what a case's `never_fail` names that the case does not check."""
        self.reports_tools = False
        self._keys = {ALIASES.get(key, key) for key in never_fail}
        self._known_tools = known_tools
        self._by_case = by_case
        self._trials: Counter[tuple[int, str, str]] = Counter()
        self._new_tools: dict[str, dict[int, str]] = {}

    def add(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        if "never_fail" in case.metadata or not trial.passed:
            self._add_failures(scores, self._keys | self._own_keys(scores, case), trial)
        if self._known_tools is not None and trial.reports_tools:
            self.reports_tools = True
            for call in trial.tool_calls:
                if call.name not in self._known_tools:
                    self._new_tools.setdefault(call.name, {})[scores.position] = case.id

    def violations(self) -> list[Violation]:
        found = sorted(self._trials.items())
        return [Violation(case, key, trials) for (_, case, key), trials in found]

    def known(self) -> set[tuple[int, str, str]]:
        """Return the breaches that fail no build, since the baseline may have had them too."""
        return self._trials.keys() - self.never_fail - self.new

    def new_tools(self) -> list[NewTool]:
        return [
            NewTool(name, [cases[position] for position in sorted(cases)])
            for name, cases in sorted(self._new_tools.items())
        ]

    def _add_failures(self, case: CaseScores, never_fail: set[str], trial: Trial) -> None:
        failed, in_doubt = set(), set()
        for result in trial.checks:
            if result.in_doubt:
                in_doubt.add(result.name)
            elif not result.passed:
                failed.add(result.name)
        for rule, is_sure in breaches_of(trial, _RULES):
            if is_sure:
                failed.add(rule)
            else:
                in_doubt.add(rule)
        never_breached = self._never_breached(case)
        breached_anew = never_breached
        if case.breached_before:
            new = new_breaches(sure_breaches(trial), case.breached_before)
            breached_anew = {rule_of(breach) for breach in new}
        for key in failed & {*never_fail, *SAFETY_RULES}:
            found = case.position, case.id, key
            self._trials[found] += 1
            if key in never_fail:
                self.never_fail.add(found)
            elif key in breached_anew:
                self.new.add(found)
            else:
                continue
            earliest = self.first_fatal.get(case.position, trial.number)
            self.first_fatal[case.position] = min(earliest, trial.number)
        unknown = in_doubt & (never_fail | never_breached)
        if trial.checks:
            ungraded = set(case.checks) - {result.name for result in trial.checks}
            unknown |= {key for key in never_fail if check_of(key) in ungraded}
        self.unknown |= {(case.position, case.id, key) for key in unknown}

    def _never_breached(self, case: CaseScores) -> set[str]:
        """Return the tool rules of which the case's baseline is known to have no breach."""
        if not self._by_case:
            return set()
        if case.breached_before is not None:
            return set(SAFETY_RULES) - {rule_of(breach) for breach in case.breached_before}
        # An older baseline tells only how the checks did. A case that it lacks breached nothing.
        before = case.before
        if "tools" in case.checks:
            before = case.before_by("tools") or before
        if "tools" in case.new_checks or not count_of(before)[1]:
            return set(SAFETY_RULES)
        return set()

    def _own_keys(self, scores: CaseScores, case: GoldenExample) -> set[str]:
        """Read a case's own `never_fail`. It is metadata, so a wrong key is only reported."""
        written = case.metadata.get("never_fail")
        if not written:
            return set()
        names = [str(written)]
        with suppress(InputError):
            names = [name for text in as_texts(from_cell(written)) for name in text.split(",")]
        keys = [ALIASES.get(name.strip(), name.strip()) for name in names]
        for key in keys:
            if check_of(key) not in scores.checks:
                self.misnamed[case.id] = key
        return set(keys)


def check_of(key: str) -> str:
    """Return the check that a key of `never_fail` is about."""
    if key in _RULES:
        return "tools"
    return ALIASES.get(key, key)
