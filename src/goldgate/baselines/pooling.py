"""Hold trials that exist already against a baseline: another baseline's, or many runs' together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from goldgate.baselines.cases import BaselineCase, baseline_case
from goldgate.baselines.files import Baseline
from goldgate.baselines.standard import give_history
from goldgate.gate.guards import pooled_losses
from goldgate.gate.scores import (
    OVERALL,
    CaseScores,
    graded,
    hashes_of,
    paired_means,
    slice_fields,
    status_of,
    tally_checks,
    tally_slices,
)
from goldgate.gate.slices import Move, pooled_drops, window_starts
from goldgate.store.results import Report
from goldgate.suite.spec import GateSpec


class Accepted(Struct):
    """A new baseline against an earlier one, on the cases that are the same in both."""

    version: str
    cases: int
    baseline_score: float
    score: float
    delta: float
    lost: list[str]
    """These cases passed in the earlier one, and fail in the new one."""


class Slide(NamedTuple):
    """A decline that several runs show together."""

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
    cases = _lined_up(new, earlier, fields, {})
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


def slide(runs: Sequence[Report], baseline: Baseline, settings: GateSpec) -> Slide:
    """Return the decline that these runs, oldest first, show from the first or a later one."""
    fields = slice_fields(settings.by)
    # An acceptance starts the history of its own cases again, and of no others.
    accepted_in = {}
    for acceptance in baseline.acceptances:
        for case in acceptance.own_cases():
            if case.runs and case.runs[0] in acceptance.runs:
                accepted_in[case.id] = case.runs[0]
    older_hashes = {}
    if runs and baseline.schema < 3:
        older_hashes = {
            each.id: hashes_of(each.example()) for each in runs[-1].cases if each.hashes
        }

    pool: dict[str, BaselineCase] = {}
    found = Slide([], len(runs), 0)
    starts = window_starts(len(runs))
    for at in reversed(range(len(runs))):
        for case in fair_trials(runs[at], fields):
            if runs[at].run < accepted_in.get(case.id, ""):
                continue
            case.spent, case.runs = {}, ()
            if case.id not in pool:
                pool[case.id] = case
            elif pool[case.id].hashes == case.hashes:
                pool[case.id] = case.followed_by(pool[case.id])
        if at not in starts:
            continue
        cases = _lined_up(pool.values(), baseline, fields, older_hashes)
        slices = tally_checks(cases) | tally_slices(cases, fields)
        lost = pooled_losses(slices[OVERALL], starts[at])
        broken = [case.id for case in cases if (case.before, graded(case.marks)) in lost]
        if settings.max_broken is None or len(broken) <= settings.max_broken:
            broken = []
        drops = pooled_drops(slices, settings, starts[at])
        if drops or broken:
            found = Slide(drops, len(runs) - at, 0, broken)
        found = found._replace(compared=len(cases))
    return found


def _lined_up(
    lines: Iterable[BaselineCase],
    baseline: Baseline,
    fields: Sequence[str],
    older_hashes: Mapping[str, str],
) -> list[CaseScores]:
    """Return the lines that the baseline has too, under any id, each with its history there."""
    cases = [line.as_run(fields, position) for position, line in enumerate(lines)]
    unmatched = {case.id: case for case in cases}
    spare = set()
    for old in baseline.cases():
        case = unmatched.get(old.id)
        if case and old.hashes in (case.hashes, older_hashes.get(case.id)):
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
