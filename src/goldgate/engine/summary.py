"""From a run's scores to the figures of its report."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import comb
from typing import Any

from goldgate.baselines.outputs import Earlier
from goldgate.gate.findings import BaselineFindings
from goldgate.gate.policy import Policy
from goldgate.gate.scores import (
    OVERALL,
    CaseScores,
    Mark,
    Marks,
    SliceKey,
    Tally,
    current_mean,
    graded,
    is_solid,
    mean,
    paired_means,
    status_of,
    statuses,
)
from goldgate.stats.intervals import wilson_interval
from goldgate.store.results import Before, CheckReport, Finding, Repeats, SliceReport, concern
from goldgate.system.files.json import encode_redacted


def slice_reports(policy: Policy) -> list[SliceReport]:
    """`overall` first, then field by field."""
    order = [OVERALL[0], *policy.fields]
    keys = sorted(policy.slices, key=lambda key: (order.index(key[0]), key[1]))
    reports = [_slice_report(key, policy.slices[key], policy.compared[key]) for key in keys]
    for key, report in zip(keys, reports, strict=True):
        if key in policy.aggregates and report.score is not None:
            report.baseline_score = round(policy.aggregates[key], 9)
            report.delta = round(report.score - report.baseline_score, 6)
    return reports


def check_reports(policy: Policy) -> list[CheckReport]:
    parts = []
    for key, tally in sorted(policy.checks.items()):
        # An older baseline has a check's marks only where it is a case's only one.
        known = sum(count for pair, count in tally.items() if pair.before)
        parts.append(_slice_report(key, tally, tally if 2 * known >= tally.total() else Counter()))
    return [CheckReport(p.value, p.cases, p.score, p.baseline_score, p.delta) for p in parts]


def _slice_report(key: SliceKey, tally: Tally, compared: Tally) -> SliceReport:
    counts = statuses(tally)
    decided = counts["pass"] + counts["fail"]
    score = current_mean(tally, "score")
    report = SliceReport(
        *key,
        cases=tally.total(),
        score=None if score is None else round(score, 12),
        pass_rate=counts["pass"] / decided if decided else None,
        pass_rate_interval=wilson_interval(counts["pass"], decided),
    )
    if means := paired_means(compared, "score"):
        report.baseline_score, report.delta = round(means[0], 9), round(means[1] - means[0], 6)
    return report


def repeats(overall: Tally) -> list[Repeats]:
    """Unbiased estimates of pass@k and pass^k, for each k that every graded case has rounds for."""
    outcomes: Counter[tuple[int, int]] = Counter()
    for pair, count in overall.items():
        if pair.now:
            outcomes[len(pair.now), sum(passed for _, passed in pair.now)] += count
    most = min((trials for trials, _ in outcomes), default=0)

    def chance_that_all(k: int, *, pass_: bool) -> float:
        return (
            sum(
                count * comb(passes if pass_ else trials - passes, k) / comb(trials, k)
                for (trials, passes), count in outcomes.items()
            )
            / outcomes.total()
        )

    return [
        Repeats(k, 1 - chance_that_all(k, pass_=False), chance_that_all(k, pass_=True))
        for k in range(1, most + 1)
        if most > 1 and (k <= 10 or k == most)
    ]


def outcome_rows(
    cases: Sequence[CaseScores], findings: BaselineFindings | None, outputs: Mapping[str, Earlier]
) -> Iterator[tuple[int, float, bytes]]:
    """For the store: the fields that turn each case into a CaseReport."""
    found: dict[str, Finding] = {}
    for name in ("broken", "flaky", "fixed") if findings else ():
        found.update(dict.fromkeys(getattr(findings, name), name))
    # These may be most of a million cases, and a list takes a fifth of a dict's memory.
    failing = sorted(findings.failing) if findings else []
    for case in cases:
        finding = found.get(case.id)
        if failing and failing[bisect_right(failing, case.id) - 1] == case.id:
            finding = finding or "failing"
        alike = case.marks[: case.rounds], case.before, finding, case.edit
        if case.id in outputs:
            yield case.position, *_outcome(*alike, outputs[case.id])
        else:
            yield case.position, *_common_outcome(*alike)


def _outcome(
    marks: Marks,
    before: tuple[Mark, ...],
    finding: Finding | None,
    edit: str | None,
    earlier: Earlier | tuple[()] = (),
) -> tuple[float, bytes]:
    trials = graded(marks)
    status = status_of(trials)
    score = mean(trials, "score") if trials else None
    fields: dict[str, Any] = {"status": status, "score": score, "rounds": len(marks)}
    if not finding and status == "fail" and before and not is_solid(before):
        finding = "known"
    if finding:
        fields["finding"] = finding
    if edit:
        fields["edit"] = edit
    if before:
        passes = sum(passed for _, passed in before)
        fields["before"] = Before(round(mean(before, "score"), 6), passes, len(before), *earlier)
    return concern(status, finding, score, fields.get("before")), encode_redacted(fields)


_common_outcome = lru_cache(maxsize=1 << 12)(_outcome)
