"""Line a run's cases up with the baseline's."""

from collections.abc import Mapping, Sequence

from goldgate.baselines.aggregates import agent_scores
from goldgate.baselines.files import Baseline
from goldgate.gate.scores import CaseScores, Reference


def attach(cases: Sequence[CaseScores], baseline: Baseline, masked: Mapping[str, str]) -> Reference:
    """Give each case its trials in the baseline, or mark it as added or changed.

    `masked` has the hashes of cases with their secrets masked, which release 0.1.0 recorded.
    """
    if not baseline.has_cases:
        return Reference(baseline.version, aggregate=agent_scores(baseline))
    unmatched = {case.id: case for case in cases}
    removed = []
    size = 0
    for old in baseline.cases():
        size += 1
        case = unmatched.pop(old.id, None)
        if case is None:
            removed.append(old.id)
        elif old.input_hash + old.expected_hash in (case.hashes, masked.get(old.id)):
            case.before = old.marks()
        else:
            case.edit = "changed"
    for case in unmatched.values():
        case.edit = "added"
    return Reference(baseline.version, size, removed)
