"""Which cases a run takes: those that match filters, a sample, or those that failed last."""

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


class NothingToRun(InputError):
    """No case is left once the filters are applied."""


class NothingFailed(NothingToRun):
    """The latest run has no case for `--failed`."""


class Subset(NamedTuple):
    """Some of the cases, which are held against their part of the baseline."""

    flags: str
    ids: Callable[[Suite, Iterable[GoldenExample]], Collection[str]]

    @classmethod
    def chosen(
        cls, sample: int | None, seed: int | None, failed: bool, resume: bool
    ) -> "Subset | None":
        if sample is None and seed is not None:
            raise InputError("--seed only chooses a sample", "add --sample N")
        if sample is None:
            return cls(_FAILED, partial(_failed, resume)) if failed else None
        if failed or sample < 1:
            raise InputError("--sample takes 1 or more cases, and no --failed", "give one of them")
        return cls(f"--sample {sample} --seed {seed or 0}", partial(_sample, sample, seed or 0))

    @classmethod
    def of(cls, report: Report) -> "Subset":
        return cls(report.subset or "", lambda *_: {case.id for case in report.cases})


def _failed(resume: bool, suite: Suite, cases: Iterable[GoldenExample]) -> set[str]:
    latest = open_report(suite.runs)
    is_same_run = resume and latest.subset == _FAILED
    ids = {c.id for c in latest.cases if is_same_run or c.status != "pass" or c.finding == "broken"}
    ids |= {violation.case for violation in latest.violations}
    if not ids:
        raise NothingFailed(f"no case failed in run {latest.run}", "run without --failed")
    return ids


def _sample(size: int, seed: int, suite: Suite, cases: Iterable[GoldenExample]) -> set[str]:
    """A case of each slice first, the gated ones before the others, and then in proportion."""
    fields = slice_fields(suite.gate.by)
    alike: dict[Labels, list[tuple[str, str]]] = {}
    for case in cases:
        alike.setdefault(labels_of(case, fields), []).append((digest([seed, case.id]), case.id))
    drawn = {labels: nsmallest(size, members) for labels, members in alike.items()}
    chosen: dict[str, Labels] = {}
    for at in sorted(range(len(fields)), key=lambda at: fields[at] not in suite.gate.by):
        covered = {labels[at] for labels in chosen.values()}
        for labels, ((_, first), *_) in sorted(drawn.items(), key=lambda item: item[1][0]):
            if labels[at] not in covered and len(chosen) < size:
                covered.add(labels[at])
                chosen[first] = labels
    others = (
        ((rank + 0.5) / len(alike[labels]), *member)
        for labels, members in drawn.items()
        for rank, member in enumerate(members)
        if member[1] not in chosen
    )
    return {*chosen, *(case_id for *_, case_id in nsmallest(size - len(chosen), others))}


def select(
    cases: Iterable[GoldenExample],
    only: Sequence[str],
    keep: Callable[[GoldenExample], bool] | None,
) -> Iterator[GoldenExample]:
    """The cases that pass the `--only` filters and `keep`. None at all is an error."""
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
        if wanted:
            values = {field: _values(case, field) for field in wanted}
            for field, some in seen.items():
                some.update(values[field] if len(some) < 5000 else ())
                unmatched[field].difference_update(values[field])
            if any(wanted[field].isdisjoint(values[field]) for field in wanted):
                continue
        if keep is None or keep(case):
            found = True
            yield case
    if not found:
        raise _nothing_left(only, wanted, seen)
    for field, absent in unmatched.items():
        for value in sorted(absent):
            raise InputError(f"--only {field}={value} matches no case", suggest(value, seen[field]))


def _values(case: GoldenExample, field: str) -> list[str]:
    value = field_value(case, field)
    if field == "agent":
        value = value or DEFAULT_AGENT
    items = value if isinstance(value, list) else [value]
    return [text for item in items if (text := label(item)) is not None]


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
