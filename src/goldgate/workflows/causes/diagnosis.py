"""Why a run failed: its failures in groups, and the fields of the cases that mark them out.

Both are learnt from a sample, so that memory holds no more than an id for each failure.
"""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from random import Random
from typing import Any

from goldgate.baselines.files import Baseline
from goldgate.baselines.outputs import earlier_steps
from goldgate.gate.scores import STANDARD_FIELDS, CaseScores, SliceKey, is_solid, label
from goldgate.stats.enrichment import marking_labels
from goldgate.store.database import RunStore
from goldgate.store.queries import cases_at
from goldgate.store.results import NEW_FAILURE, UNGRADED, CaseReport, Group, Marker
from goldgate.workflows.causes.groups import Grouping, Symptom

_SAMPLE = 2000
_MOST_LABELS = 200
_LONGEST_LABEL = 80
_DEEPEST = 3
_LEAST_RATIO = 1.5
"""A marked case must fail this many times more often. Among many cases, any lean is real."""


def diagnose(
    store: RunStore, cases: Sequence[CaseScores], baseline: Baseline | None, renamed: dict[str, str]
) -> tuple[list[Group], list[Marker]]:
    """Return the groups and the markers of the new failures.

    Where there is no new failure, as under a missed floor, the others are grouped.
    """
    new, old, passing = array("I"), array("I"), array("I")
    for position, level in store.concerns():
        if level == UNGRADED:
            continue
        if level >= NEW_FAILURE:
            new.append(position)
        elif level:
            old.append(position)
        else:
            passing.append(position)
    failing = new or old
    if not failing:
        return [], []
    some_failing, some_passing = _sample(failing), _sample(passing)
    named: list[SliceKey] = []
    if new:
        failed = map(_labels, cases_at(store, some_failing))
        passed = map(_labels, cases_at(store, some_passing))
        named = marking_labels(failed, passed)
    tallies = {key: _Tally() for key in named}
    histories = {}
    for position in new:
        if not is_solid(cases[position].before):
            histories[cases[position].id] = cases[position]
    with earlier_steps(baseline) as steps_of:
        grouping = Grouping(lambda case_id: steps_of(renamed.get(case_id, case_id)), histories)
        weight = len(passing) / max(1, len(some_passing)) * len(some_failing) / len(failing)
        grouping.learn(cases_at(store, some_failing), cases_at(store, some_passing), weight)
        for position, case in zip(failing, cases_at(store, failing), strict=True):
            shared = grouping.add(case, cases[position].id)
            if not named:
                continue
            for key in _labels(case) & tallies.keys():
                tallies[key].add(case)
                tallies[key].groups[shared] += 1
    if named:
        for case in chain(cases_at(store, passing), cases_at(store, old)):
            for key in _labels(case) & tallies.keys():
                tallies[key].add(case)
    graded = len(new) + len(old) + len(passing)
    markers = [tally.marker(key, len(new), graded) for key, tally in tallies.items()]
    markers = [each for each in markers if _stands_out(each)]
    groups = grouping.groups()
    for shared, group in groups.items():
        for each in markers:
            if tallies[each.field, each.value].groups[shared] == len(group.cases) > 1:
                group.summary += f", all with {each.field}={each.value}"
                break
    return [*groups.values()], markers


def _sample(positions: Sequence[int]) -> Sequence[int]:
    if len(positions) <= _SAMPLE:
        return positions
    return [positions[at] for at in sorted(Random(0).sample(range(len(positions)), _SAMPLE))]


def _labels(case: CaseReport) -> set[SliceKey]:
    own = {name: getattr(case, name) for name in (*STANDARD_FIELDS, "scenario")}
    labels = {(name, value) for name, value in own.items() if value is not None}
    for name, value in case.metadata.items():
        for each in _flattened(f"metadata.{name}" if name in own else name, value, _DEEPEST):
            if len(labels) == _MOST_LABELS:
                return labels
            labels.add(each)
    return labels


def _flattened(name: str, value: Any, depth: int) -> Iterator[SliceKey]:
    """A mapping's values go by their dotted keys, and each item of a list counts, as tags do."""
    if isinstance(value, dict | list) and not depth:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name}.{key}", item, depth - 1)
    elif isinstance(value, list):
        for item in value:
            yield from _flattened(name, item, depth - 1)
    elif (text := label(value)) and len(text) <= _LONGEST_LABEL:
        yield name, text


@dataclass
class _Tally:
    """This counts the graded cases that have one label."""

    cases: int = 0
    paired: int = 0
    before: float = 0.0
    now: float = 0.0
    groups: Counter[Symptom] = field(default_factory=Counter)
    """This counts its new failures in each group."""

    def add(self, case: CaseReport) -> None:
        self.cases += 1
        if case.before and case.score is not None:
            self.paired += 1
            self.before += case.before.score
            self.now += case.score

    def marker(self, key: SliceKey, failures: int, cases: int) -> Marker:
        failed = self.groups.total()
        marker = Marker(*key, self.cases, failed, cases - self.cases, failures - failed)
        if self.paired:
            marker.baseline_score = round(self.before / self.paired, 6)
            marker.score = round(self.now / self.paired, 6)
        return marker


def _stands_out(marker: Marker) -> bool:
    return marker.failed * marker.other_cases >= _LEAST_RATIO * marker.other_failed * marker.cases
