"""Hold trials that exist already against a baseline: another baseline's, or many runs' together."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from goldgate.baselines.cases import BaselineCase, baseline_case
from goldgate.baselines.files import Baseline
from goldgate.baselines.reference import attach
from goldgate.gate.guards import pooled_losses
from goldgate.gate.scores import (
    OVERALL,
    CaseScores,
    graded,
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
    """The cases that passed in the earlier one, and fail now."""


class Slide(NamedTuple):
    drops: list[Move]
    runs: int
    """How many of the latest runs show them."""
    compared: int
    """The cases that the baseline has too."""
    broken: Sequence[str] = ()
    """The cases that those runs show to have lost most of their passes."""


def accepted(new: Baseline, earlier: Baseline) -> Accepted | None:
    """None where they have under half of the earlier one's cases in common."""
    if not earlier.has_cases:
        return None
    fields = slice_fields(())
    cases = _lined_up(new.cases(), earlier, fields)
    means = paired_means(tally_slices(cases, fields)[OVERALL], "score")
    if not means or 2 * len(cases) < earlier.case_count:
        return None
    lost = [c.id for c in cases if (status_of(c.before), status_of(graded(c.marks))) == _LOST]
    before, now = (round(each, 6) for each in means)
    return Accepted(earlier.version, len(cases), before, now, round(now - before, 6), lost)


_LOST = ("pass", "fail")


def fair_trials(
    report: Report, fields: Sequence[str], most: int | None = None
) -> Iterator[BaselineCase]:
    """The graded rounds that every case had. The others were made because of how the first went."""
    rounds = min((case.rounds for case in report.cases), default=0)
    rounds = min(rounds, most or rounds)
    for case in report.cases:
        if trials := [t for t in case.trials if t.number <= rounds and t.score is not None]:
            yield baseline_case(case, trials, fields, report.run)


def slide(runs: Sequence[Report], baseline: Baseline, settings: GateSpec) -> Slide:
    """Whether these runs, oldest first, together show a decline, from the first or a later one."""
    fields = slice_fields(settings.by)
    pool: dict[str, BaselineCase] = {}
    found, starts = Slide([], len(runs), 0), window_starts(len(runs))
    for at in reversed(range(len(runs))):
        for case in fair_trials(runs[at], fields):
            case.spent = {}
            if case.id not in pool:
                pool[case.id] = case
            elif pool[case.id].hashes == case.hashes:
                pool[case.id] = case.followed_by(pool[case.id])
        if at in starts:
            cases = _lined_up(pool.values(), baseline, fields)
            slices = tally_checks(cases) | tally_slices(cases, fields)
            lost = pooled_losses(slices[OVERALL], starts[at])
            broken = [c.id for c in cases if lost and (c.before, graded(c.marks)) in lost]
            if settings.max_broken is None or len(broken) <= settings.max_broken:
                broken = []
            if (drops := pooled_drops(slices, settings, starts[at])) or broken:
                found = Slide(drops, len(runs) - at, 0, broken)
            found = found._replace(compared=len(cases))
    return found


def _lined_up(
    lines: Iterable[BaselineCase], baseline: Baseline, fields: Sequence[str]
) -> list[CaseScores]:
    cases = [line.as_run(fields, position) for position, line in enumerate(lines)]
    attach(cases, baseline)
    return [case for case in cases if case.before]
