"""Line a run's cases up with the baseline's."""

from collections.abc import Callable, Iterable, Sequence

from goldgate.baselines.aggregates import agent_scores, skill_scores
from goldgate.baselines.cases import BaselineCase
from goldgate.baselines.files import Baseline
from goldgate.gate.reference import Reference
from goldgate.gate.scores import CaseScores, count_of, input_hash, shared
from goldgate.gate.spending import Spending

EarlierForms = Callable[[CaseScores], Iterable[tuple[str, tuple[str, ...]]]]
"""Other hashes that a baseline may have for a case, each with the checks that it then lacks."""


def attach(
    cases: Sequence[CaseScores],
    baseline: Baseline,
    forms: EarlierForms = lambda case: (),
    is_subset: bool = False,
) -> Reference:
    """Give each case its trials in the baseline, or mark it as added or changed.

    A case is looked for under its id, and then, since it may have been renamed, by its input.
    """
    if not baseline.has_cases:
        scores = agent_scores(baseline)
        return Reference(baseline.version, aggregate=scores, by_skill=skill_scores(baseline))
    tools = None if baseline.tools is None else frozenset(baseline.tools)
    spending = Spending(len(cases))
    reference = Reference(baseline.version, tools=tools)

    def take(case: CaseScores, old: BaselineCase) -> bool:
        if old.hashes != case.hashes:
            new = next((new for hashes, new in forms(case) if hashes == old.hashes), None)
            if new is None:
                return False
            case.new_checks = new
        case.before = old.marks()
        if len(case.checks) > 1:
            kept = [name for name in case.checks if name not in case.new_checks]
            by_check = (case.before if kept == [n] else old.marks_by(n) for n in case.checks)
            case.checks_before = shared(tuple(by_check))
        for metric, amounts in old.spent.items():
            spending.add(case.position, metric, amounts)
        return True

    unmatched = {case.id: case for case in cases}
    spare: dict[str, tuple[int, int]] = {}
    for old in baseline.cases():
        reference.size += 1
        if old.id in unmatched and take(unmatched[old.id], old):
            del unmatched[old.id]
        else:
            spare[old.id] = count_of(old.marks())
    by_input: dict[str, list[CaseScores]] = {}
    for case in unmatched.values() if spare else ():
        by_input.setdefault(input_hash(case.hashes), []).append(case)
    edited: dict[str, str] = {}
    for old in baseline.cases() if by_input else ():
        alike = by_input.get(old.input_hash, []) if old.id in spare else []
        if any(case.id == old.id for case in alike):
            continue  # Only its expectation was edited.
        if renamed := next((case for case in alike if take(case, old)), None):
            alike.remove(renamed)
            reference.renamed[renamed.id] = old.id
            del unmatched[renamed.id], spare[old.id]
        elif alike:
            edited[alike[0].id] = old.id
    for case in unmatched.values():
        old_id = case.id if case.id in spare else edited.get(case.id, "")
        case.edit = "changed" if spare.pop(old_id, None) else "added"
    if is_subset:
        reference.size -= len(spare)
        reference.left_out.update(spare.values())
    else:
        reference.removed = [*spare]
    reference.spending = spending if spending.metrics else None
    return reference
