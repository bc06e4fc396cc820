"""Choose some of a suite's cases: those that match filters, a sample, or the last failures."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from heapq import nsmallest
from typing import NamedTuple

from goldgate.errors import InputError, suggest
from goldgate.gate.scores import DEFAULT_AGENT, Labels, field_value, label, labels_of, slice_fields
from goldgate.records import GoldenExample
from goldgate.store.queries import open_report
from goldgate.store.results import Report
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest

_FAILED = "--failed"
_MOST_SUGGESTED = 5000


class NothingToRun(InputError):
    """No case is left once the filters are applied."""


class NothingFailed(NothingToRun):
    """The latest run has no case for `--failed`."""


class Subset(NamedTuple):
    """A subset is some of the cases, which are held against their part of the baseline."""

    flags: str
    """These are the flags that chose the cases, as the report shows them."""
    ids: Callable[[Suite, Iterable[GoldenExample]], Collection[str]]

    @classmethod
    def chosen(cls, sample: int | None, seed: int | None, failed: bool, resume: bool) -> "Subset":
        """Return the subset that `--sample` or `--failed` asks for."""
        if sample is None:
            if seed is not None:
                raise InputError("--seed only chooses a sample", "add --sample N")
            return cls(_FAILED, partial(_failed, resume))
        if failed or sample < 1:
            raise InputError("--sample takes 1 or more cases, and no --failed", "give one of them")
        seed = seed or 0
        return cls(f"--sample {sample} --seed {seed}", partial(_sample, sample, seed))

    @classmethod
    def of(cls, report: Report) -> "Subset":
        """Return the subset that an earlier run took."""
        return cls(report.subset or "", lambda *_: {case.id for case in report.cases})


def _failed(resume: bool, suite: Suite, cases: Iterable[GoldenExample]) -> set[str]:
    """Return the ids of the cases that did not pass in the latest run."""
    latest = open_report(suite.runs)
    is_same_run = resume and latest.subset == _FAILED
    ids = {violation.case for violation in latest.violations}
    for case in latest.cases:
        if is_same_run or case.status != "pass" or case.finding == "broken":
            ids.add(case.id)
    if not ids:
        raise NothingFailed(f"no case failed in run {latest.run}", "run without --failed")
    return ids


def _sample(size: int, seed: int, suite: Suite, cases: Iterable[GoldenExample]) -> set[str]:
    """Return the ids of a sample that has a case of each slice, and the rest in proportion."""
    fields = slice_fields(suite.gate.by)
    # Cases with the same labels form a group. A seeded hash of each id shuffles the group.
    groups: dict[Labels, list[tuple[str, str]]] = {}
    for case in cases:
        groups.setdefault(labels_of(case, fields), []).append((digest([seed, case.id]), case.id))
    shuffled = {labels: nsmallest(size, members) for labels, members in groups.items()}

    chosen: dict[str, Labels] = {}
    gated_first = sorted(fields, key=lambda field: field not in suite.gate.by)
    for field in gated_first:
        index = fields.index(field)
        covered = {labels[index] for labels in chosen.values()}
        for labels in sorted(shuffled, key=lambda labels: shuffled[labels][0]):
            if labels[index] not in covered and len(chosen) < size:
                covered.add(labels[index])
                _, case_id = shuffled[labels][0]
                chosen[case_id] = labels

    # Taking cases by how far into their group they stand keeps the groups in proportion.
    others = []
    for labels, members in shuffled.items():
        for rank, (shuffle_key, case_id) in enumerate(members):
            if case_id not in chosen:
                others.append(((rank + 0.5) / len(groups[labels]), shuffle_key, case_id))
    rest = nsmallest(size - len(chosen), others)
    return set(chosen) | {case_id for _, _, case_id in rest}


def select(
    cases: Iterable[GoldenExample],
    only: Sequence[str],
    keep: Callable[[GoldenExample], bool] | None,
) -> Iterator[GoldenExample]:
    """Yield the cases that pass the `--only` filters and `keep`. Finding none is an error."""
    wanted: dict[str, set[str]] = {}
    for text in only:
        field, equals, value = text.partition("=")
        if not equals or not field:
            raise InputError(f"--only {text} has no value", "write it as FIELD=VALUE, like id=a")
        wanted.setdefault(field, set()).add(value)
    seen: dict[str, set[str]] = {field: set() for field in wanted}
    unmatched = {field: set(values) for field, values in wanted.items()}
    found = False
    for case in cases:
        matches = True
        for field in wanted:
            values = _values(case, field)
            if len(seen[field]) < _MOST_SUGGESTED:
                seen[field].update(values)
            unmatched[field].difference_update(values)
            if wanted[field].isdisjoint(values):
                matches = False
        if matches and (keep is None or keep(case)):
            found = True
            yield case
    if not found:
        raise _nothing_left(only, wanted, seen)
    for field, absent in unmatched.items():
        if absent:
            value = min(absent)
            raise InputError(f"--only {field}={value} matches no case", suggest(value, seen[field]))


def _values(case: GoldenExample, field: str) -> list[str]:
    """Return the texts that a filter on this field can match. A list gives one for each item."""
    value = field_value(case, field)
    if field == "agent":
        value = value or DEFAULT_AGENT
    items = value if isinstance(value, list) else [value]
    texts = [label(item) for item in items]
    return [text for text in texts if text is not None]


def _nothing_left(
    only: Sequence[str], wanted: dict[str, set[str]], seen: dict[str, set[str]]
) -> NothingToRun:
    if not wanted:
        return NothingToRun("there are no cases to run", "add some to the golden set")
    fix = "each filter matches some case, but no case matches them all"
    for field, values in wanted.items():
        if not seen[field]:
            fix = f"no case has `{field}`; try id, agent, skill, category, or a key of metadata"
        elif values.isdisjoint(seen[field]):
            fix = suggest(min(values), seen[field])
    return NothingToRun(f"--only {' '.join(only)} matches no case", fix)
