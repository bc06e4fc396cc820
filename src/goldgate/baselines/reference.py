"""Line a run's cases up with the baseline's."""

from collections.abc import Sequence

from goldgate.baselines.aggregates import agent_scores
from goldgate.baselines.files import Baseline
from goldgate.gate.scores import CaseScores, Reference


def attach(cases: Sequence[CaseScores], baseline: Baseline) -> Reference:
    """Give each case its trials in the baseline, or mark it as added or changed."""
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
        elif case.hashes == old.input_hash + old.expected_hash:
            case.before = old.marks()
        else:
            case.edit = "changed"
    for case in unmatched.values():
        case.edit = "added"
    return Reference(baseline.version, size, removed)
