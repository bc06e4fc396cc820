"""Choose some of a suite's cases: those that match filters, a sample, or the last failures."""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from heapq import nsmallest
from typing import NamedTuple

from goldgate.errors import InputError, suggest
from goldgate.gate.mending import EarlierFailure
from goldgate.gate.scores import DEFAULT_AGENT, Labels, field_value, label, labels_of, slice_fields
from goldgate.plurals import count, first_few
from goldgate.records import GoldenExample
from goldgate.store.queries import list_reports, open_report, unfinished_since
from goldgate.store.results import CaseReport, Report
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.system.layout import RunFolder

_FAILED = "--failed"
_MOST_SUGGESTED = 5000


class NothingToRun(InputError):
    """No case is left once the filters are applied."""


class NothingFailed(NothingToRun):
    """The earlier run has no case for `--failed`."""


class Subset(NamedTuple):
    """A subset is some of the cases, which are held against their part of the baseline."""

    flags: str
    """These are the flags that chose the cases, as the report shows them."""
    ids: Callable[[Suite, Iterable[GoldenExample]], Collection[str]]
    failures: Callable[[RunFolder], Mapping[str, EarlierFailure]] | None = None
    """For `--failed`, this gives the failures that the run must show to be mended or not."""
    earlier: Callable[[RunFolder], Report | None] | None = None
    """For `--failed` and `blame`, this gives the run whose failures were chosen."""

    @classmethod
    def chosen(
        cls,
        sample: int | None,
        seed: int | None,
        failed: bool,
        resume: bool,
        run: str | None = None,
    ) -> "Subset":
        """Return the subset that `--sample` asks for, or `--failed` with its `--run`."""
        if run is not None and not failed:
            raise InputError("--run names the run whose failures to rerun", "add --failed")
        if sample is None:
            if seed is not None:
                raise InputError("--seed only chooses a sample", "add --sample N")
            earlier = cache(partial(_earlier_run, run, resume))
            flags = _FAILED if run is None else shlex.join([_FAILED, "--run", run])
            ids = partial(_failed, earlier)
            return cls(flags, ids, lambda place: _failures(earlier(place)), earlier)
        if failed or sample < 1:
            raise InputError("--sample takes 1 or more cases, and no --failed", "give one of them")
        seed = seed or 0
        return cls(f"--sample {sample} --seed {seed}", partial(_sample, sample, seed))

    @classmethod
    def of(cls, report: Report) -> "Subset":
        """Return the subset that an earlier run took."""
        return cls(report.subset or "", lambda *_: {case.id for case in report.cases})

    def refuse_lost_failures(self, place: RunFolder, golden: Iterable[GoldenExample]) -> None:
        """Refuse `--failed` if a case that it must show to be mended has left the golden set."""
        if self.failures is None:
            return
        lost = {case_id for case_id, each in self.failures(place).items() if each.must_mend}
        lost.difference_update(case.id for case in golden)
        if lost:
            names = first_few(sorted(lost), 5)
            raise InputError(
                f"the golden set lacks {count(len(lost), 'case')} that failed ({names})",
                "check out the branch that failed; if you removed or renamed a case on purpose, "
                "run without --failed",
            )


def _earlier_run(reference: str | None, resume: bool, place: RunFolder) -> Report:
    """Return the run whose failures `--failed` takes. A resumed run takes the same as before."""
    run = open_report(place, reference)
    if resume and reference is None and run.subset == _FAILED and not unfinished_since(place, run):
        return list_reports([place], 2)[0]
    return run


def _failed(
    earlier: Callable[[RunFolder], Report], suite: Suite, cases: Iterable[GoldenExample]
) -> set[str]:
    """Return the ids of the cases that did not pass in the earlier run."""
    run = earlier(suite.runs)
    ids = {case.id for case in _not_passed(run)}
    if not ids:
        raise NothingFailed(f"no case failed in run {run.run}", "run without --failed")
    if not any(case.id in ids for case in cases):
        cause = f"none of the cases that failed in run {run.run} is among those to run"
        raise InputError(cause, "check out the branch that it ran on, and name its suite")
    return ids


def _not_passed(run: Report) -> Iterator[CaseReport]:
    breached = {violation.case for violation in run.violations}
    for case in run.cases:
        is_unmended = run.is_rerun and not all(trial.passed for trial in case.trials)
        if case.status != "pass" or case.finding == "broken" or case.id in breached or is_unmended:
            yield case


def _failures(run: Report) -> dict[str, EarlierFailure]:
    """Return how each failing case did, and whether its failure counted against the run."""
    # Beside a broken case, a flaky one is taken for noise. Without one, it is the only lead.
    tolerated = {"known"}
    if run.baseline and run.baseline.broken and not run.is_rerun:
        tolerated.add("flaky")
    found = {}
    for case in _not_passed(run):
        results = [trial.passed for trial in case.trials if trial.score is not None]
        passes, failures = results.count(True), results.count(False)
        if not failures:
            continue
        if case.finding == "known" and case.before:
            passes += case.before.passed
            failures += case.before.trials - case.before.passed
        found[case.id] = EarlierFailure(passes, failures, case.finding not in tolerated)
    return found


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
    ids: Collection[str] | None,
) -> Iterator[GoldenExample]:
    """Yield the cases that pass the `--only` filters, and are among `ids` if given."""
    wanted = _wanted_values(only)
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
        if matches and (ids is None or case.id in ids):
            found = True
            yield case
    if not found:
        raise _nothing_left(only, wanted, seen)
    for field, absent in unmatched.items():
        if absent:
            value = min(absent)
            raise InputError(f"--only {field}={value} matches no case", suggest(value, seen[field]))


def passes_filters(only: Sequence[str], case: GoldenExample) -> bool:
    """Return True if the `--only` filters keep this case."""
    wanted = _wanted_values(only)
    return all(values.intersection(_values(case, field)) for field, values in wanted.items())


def _wanted_values(only: Sequence[str]) -> dict[str, set[str]]:
    wanted: dict[str, set[str]] = {}
    for text in only:
        field, equals, value = text.partition("=")
        if not equals or not field:
            raise InputError(f"--only {text} has no value", "write it as FIELD=VALUE, like id=a")
        wanted.setdefault(field, set()).add(value)
    return wanted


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
