"""Hold trials that exist already against a baseline: another baseline's, or many runs' together."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from goldgate.baselines.cases import BaselineCase, baseline_case, check_hash, fingerprint_of
from goldgate.baselines.files import Acceptance, Baseline
from goldgate.baselines.standard import give_history
from goldgate.gate.guards import pooled_losses
from goldgate.gate.scores import (
    CHECK,
    OVERALL,
    CaseScores,
    Labels,
    Mark,
    Pair,
    SliceKey,
    Tally,
    count_of,
    failed_parts,
    graded,
    guarded_parts,
    hashes_of,
    input_hash,
    labels_of,
    mark_of_check,
    marks_of_part,
    paired_means,
    shared,
    slice_fields,
    status_of,
    tally_slices,
)
from goldgate.gate.slices import Move, pooled_drops, window_starts
from goldgate.records import Trial
from goldgate.store.results import CaseReport, Report
from goldgate.suite.spec import GateSpec

_WHOLE = ""
"""This stands for a case as a whole, beside the names of its checks."""


class Accepted(Struct):
    """This compares a new baseline with an earlier one, on the cases that are the same in both."""

    version: str
    cases: int
    baseline_score: float
    score: float
    delta: float
    lost: list[str]
    """These cases passed in the earlier one, and fail in the new one."""


class Slide(NamedTuple):
    """This is a decline that several runs show together."""

    drops: list[Move]
    runs: int
    """This many of the latest runs show it."""
    compared: int
    """The baseline has this many of the runs' cases."""
    broken: Sequence[str] = ()
    """These cases have lost most of their passes in those runs."""


def accepted(new: Iterable[BaselineCase], earlier: Baseline) -> Accepted | None:
    """Compare new lines with a baseline. Return None if they share under half of its cases."""
    if not earlier.has_cases:
        return None
    fields = slice_fields(())
    cases = _lined_up(new, earlier, fields)
    means = paired_means(tally_slices(cases, fields)[OVERALL], "score")
    if not means or 2 * len(cases) < earlier.case_count:
        return None
    lost = []
    for case in cases:
        if status_of(case.before) == "pass" and status_of(graded(case.marks)) == "fail":
            lost.append(case.id)
    before, now = round(means[0], 6), round(means[1], 6)
    return Accepted(earlier.version, len(cases), before, now, round(now - before, 6), lost)


def fair_trials(
    report: Report, fields: Sequence[str], most: int | None = None
) -> Iterator[BaselineCase]:
    """Yield the graded rounds that every case had. The others depend on how the first ones went."""
    rounds = min((case.rounds for case in report.cases), default=0)
    if most:
        rounds = min(rounds, most)
    for case in report.cases:
        trials = [each for each in case.trials if each.number <= rounds and each.score is not None]
        if trials:
            yield baseline_case(case, trials, fields, report.run)


def is_since(run: Report, baseline: Baseline) -> bool:
    """Return True if the run measured the agent on the whole set, after the version was made."""
    if run.is_partial or run.purpose != "run" or run.replayed_cases == run.counts.cases:
        return False
    if baseline.runs:
        return run.run > max(baseline.runs)  # Ids sort by time, and are finer than timestamps.
    return run.timestamp >= baseline.timestamp


def slide(runs: Sequence[Report], baseline: Baseline, settings: GateSpec) -> Slide:
    """Return the decline that these runs, oldest first, show from the first or a later one."""
    pool = _Pool(baseline, slice_fields(settings.by))
    found = Slide([], len(runs), 0)
    starts = window_starts(len(runs))
    for at in reversed(range(len(runs))):
        pool.add(runs[at])
        if at not in starts:
            continue
        drops = pooled_drops(pool.slices(), settings, starts[at])
        broken = pool.broken(starts[at])
        if settings.max_broken is None or len(broken) <= settings.max_broken:
            broken = []
        if drops or broken:
            found = Slide(drops, len(runs) - at, 0, broken)
    return found._replace(compared=len(pool.cases))


class _PooledCase(Struct):
    """This has a line, and the marks that later runs gave each check and the `_WHOLE` case."""

    line: BaselineCase
    id: str
    labels: Labels
    rounds: dict[str, list[Mark]] = {}
    """Only the rounds that every case had are a fair sample of a slice."""
    trials: dict[str, list[Mark]] = {}
    """Every trial is evidence on its own case, retries included."""
    failed_parts: dict[str, list[tuple[str, ...]]] = {}
    """This is what each trial failed of the checks whose parts the baseline tells apart."""

    def before(self, name: str) -> tuple[Mark, ...]:
        if name == _WHOLE:
            return self.line.marks()
        return self.line.marks_by(name)

    def part_pairs(self) -> Iterator[Pair]:
        """Yield the marks of each guarded part that failed on either side."""
        for check, trials in self.failed_parts.items():
            before, now = self.line.parts_by(check), tuple(trials)
            for part, _ in guarded_parts(before, now):
                yield Pair(graded(marks_of_part(before, part)), graded(marks_of_part(now, part)))


class _Pool:
    """Gathers the trials of many runs under the baseline's lines, the latest run first."""

    def __init__(self, baseline: Baseline, fields: tuple[str, ...]) -> None:
        self.cases: dict[str, _PooledCase] = {}
        self._baseline = baseline
        self._fields = fields
        self._by_id = {line.id: line for line in baseline.cases()}
        self._by_content = {line.hashes: line for line in self._by_id.values()}
        self._by_fingerprint = {
            line.fingerprint: line for line in self._by_id.values() if line.fingerprint
        }

    def add(self, run: Report) -> None:
        rounds = min((case.rounds for case in run.cases if not case.is_replayed), default=0)
        for case in run.cases:
            if case.is_replayed:
                continue
            hashes = [case.true_hashes()]
            if case.hashes and self._baseline.schema < 3:
                hashes.append(hashes_of(case.example()))  # These formats leave out images' content.
            line = self._line_of(case.id, hashes)
            if line is None and (fingerprint := fingerprint_of(case.example())):
                line = self._by_fingerprint.get(fingerprint)
                if line:
                    hashes.append(line.hashes)
            if line is None:
                continue
            for name in _shared_series(case, line, is_same=line.hashes in hashes):
                if self._predates(run, case, line, name):
                    continue
                for trial in case.trials:
                    mark = _mark_of(trial, name)
                    if mark is None:
                        continue
                    pooled = self._pooled(case, line)
                    pooled.trials.setdefault(name, []).append(mark)
                    if trial.number <= rounds:
                        pooled.rounds.setdefault(name, []).append(mark)
                    if name != _WHOLE and line.checks[name].failed_parts:
                        pooled.failed_parts.setdefault(name, []).append(failed_parts(trial, name))

    def slices(self) -> dict[SliceKey, Tally]:
        checks: dict[SliceKey, Tally] = {}
        whole = []
        for case in self.cases.values():
            for name, marks in case.rounds.items():
                before, now = case.before(name), shared(tuple(marks))
                if name == _WHOLE:
                    whole.append(
                        CaseScores(case.id, case.labels, marks=now, rounds=len(now), before=before)
                    )
                else:
                    checks.setdefault((CHECK, name), Counter())[Pair(before, now)] += 1
        return checks | tally_slices(whole, self._fields)

    def broken(self, share: float) -> list[str]:
        """Return the cases that lost most of their passes, as a whole or by a check or a part."""
        series: list[tuple[str, Pair]] = []
        for case in self.cases.values():
            whole_passes = 0
            if _WHOLE in case.trials:
                whole_passes, _ = count_of(case.before(_WHOLE))
            for name, marks in case.trials.items():
                passes, _ = count_of(case.before(name))
                # A check that passed no more often than its case is guarded with the case.
                if name == _WHOLE or passes > whole_passes:
                    series.append((case.id, Pair(case.before(name), shared(tuple(marks)))))
            series += [(case.id, pair) for pair in case.part_pairs()]
        lost = pooled_losses(Counter(pair for _, pair in series), share)
        return list(dict.fromkeys(case_id for case_id, pair in series if pair in lost))

    def _line_of(self, case_id: str, hashes: Sequence[str]) -> BaselineCase | None:
        line = self._by_id.get(case_id)
        if line and any(input_hash(each) == line.input_hash for each in hashes):
            return line
        return self._by_content.get(hashes[0])

    def _pooled(self, case: CaseReport, line: BaselineCase) -> _PooledCase:
        if line.id not in self.cases:
            labels = labels_of(case.example(), self._fields)
            self.cases[line.id] = _PooledCase(line, case.id, labels)
        return self.cases[line.id]

    def _predates(self, run: Report, case: CaseReport, line: BaselineCase, name: str) -> bool:
        """Return True if an acceptance has started this series' history again since the run.

        A run may be later than an acceptance and still lack it, as on a branch that it was merged
        into afterwards. Such a run held the case to other trials than the accepted ones.
        """
        origin = self._baseline.origin_of(line, name)
        if not isinstance(origin, Acceptance):
            return False
        if case.before and name != _WHOLE and case.true_hashes() != line.hashes:
            # Only the case's other checks were edited. This one goes on unless its bar has risen.
            passes, failures = count_of(line.marks_by(name))
            if passes * case.before.trials <= case.before.passed * (passes + failures):
                return False
        if run.run < max(origin.runs):
            return True
        if case.before is None or origin is not self._baseline.origin_of(line):
            return False
        return (case.before.passed, case.before.trials) != (sum(line.passed), len(line.passed))


def _shared_series(case: CaseReport, line: BaselineCase, *, is_same: bool) -> list[str]:
    """Return what a run's case and its line both measure: the whole case, and unedited checks."""
    if is_same:
        return [_WHOLE, *line.checks]
    example = case.example()
    return [name for name, old in line.checks.items() if old.hash == check_hash(example, name)]


def _mark_of(trial: Trial, name: str) -> Mark | None:
    """Return a trial's mark, rounded as in a baseline, or None if it is ungraded."""
    if trial.score is None:
        return None
    mark: Mark | None = (trial.score, trial.passed)
    if name != _WHOLE:
        mark = mark_of_check(trial, name)
    if mark is None:
        return None
    return round(mark[0], 6), mark[1]


def _lined_up(
    lines: Iterable[BaselineCase], baseline: Baseline, fields: Sequence[str]
) -> list[CaseScores]:
    """Return the lines that the baseline has too, under any id, each with its history there."""
    cases = [line.as_run(fields, position) for position, line in enumerate(lines)]
    unmatched = {case.id: case for case in cases}
    spare = set()
    for old in baseline.cases():
        case = unmatched.get(old.id)
        if case and old.hashes == case.hashes:
            give_history(unmatched.pop(old.id), old, case.checks)
        else:
            spare.add(old.id)
    if spare and unmatched:
        by_content = {case.hashes: case for case in unmatched.values()}
        for old in baseline.cases():
            if old.id in spare and old.hashes in by_content:
                renamed = by_content.pop(old.hashes)
                give_history(renamed, old, renamed.checks)
    return [case for case in cases if case.before]
