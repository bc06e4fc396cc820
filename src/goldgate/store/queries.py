"""Finished runs, read back from the store or from a JSON report."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import nlargest
from itertools import groupby, islice
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from goldgate.errors import InputError, suggest
from goldgate.store.database import Damaged, RunStore
from goldgate.store.results import (
    REPORT_SCHEMA,
    CaseReport,
    Report,
    StoredCases,
    case_json,
    concern,
    head_of,
    read_case,
)
from goldgate.system.files.json import encode_redacted, read_with_cases, write_with_cases
from goldgate.system.files.text import open_bytes, replacing
from goldgate.system.layout import RunFolder
from goldgate.system.redaction import keep_readable

_RUN_ID = re.compile(r"[\w-]+")


def open_report(place: RunFolder, reference: str | None = None) -> Report:
    """The run with this id, the JSON report at this path, or else the latest run in this place."""
    if reference in (None, "latest"):
        for path in reversed(place.files()):
            if report := _from_store(path):
                return report
        fix = "start one with `goldgate run`"
        raise InputError("this suite has no finished run", fix, place.path)
    assert reference is not None
    if Path(reference).is_file():
        return _from_json(Path(reference))
    store = place.path.parent
    if _RUN_ID.fullmatch(reference):
        for path in store.glob(f"*/{reference}.sqlite"):
            if report := _from_store(path):
                return report
        raise InputError(f"run {reference} did not finish", "go on with it by adding --resume")
    recent = [path.stem for path in place.files()[-5:]]
    fix = suggest(reference, recent) if recent else "give a run's id, or a JSON report's path"
    raise InputError(f"there is no run or report `{reference}`", fix)


def latest_run(place: RunFolder) -> Report | None:
    """Return the latest finished run, passing over those that only measured for an acceptance."""
    for path in reversed(place.files()):
        with suppress(Damaged):
            report = _from_store(path)
            if report and report.purpose != "acceptance":
                return report
    return None


def unfinished_since(place: RunFolder, report: Report) -> list[str]:
    """The ids of the runs that were started after the latest finished one."""
    return [path.stem for path in place.files() if path.stem > report.run]


def list_reports(
    places: Iterable[RunFolder],
    last: int | None = None,
    on_damage: Callable[[Damaged], object] = id,
) -> list[Report]:
    """The finished runs in these places, or the last few of them, oldest first."""
    files = sorted((file for place in places for file in place.files()), key=lambda f: f.name)
    reports: list[Report] = []
    while files and len(reports) != last:
        try:
            reports += filter(None, [_from_store(files.pop())])
        except Damaged as damage:
            on_damage(damage)
    return reports[::-1]


def notable_cases(report: Report, limit: int) -> list[CaseReport]:
    """Return the cases that do not pass, worst first."""
    cases = report.cases
    if isinstance(cases, StoredCases) and cases.path.suffix == ".sqlite":
        with RunStore.open(cases.path) as store:
            return [*cases_at(store, store.most_concerning(limit))]
    failing = (case for case in cases if case.status != "pass" or case.finding == "broken")
    return nlargest(limit, failing, key=lambda c: concern(c.status, c.finding, c.score, c.before))


def cases_named(report: Report, ids: Sequence[str]) -> dict[str, CaseReport]:
    """Return the cases that have these ids and do not pass."""
    cases = report.cases
    if isinstance(cases, StoredCases) and cases.path.suffix == ".sqlite":
        with RunStore.open(cases.path) as store:
            return {case.id: case for case in cases_at(store, store.failures_named(ids))}
    return {case.id: case for case in islice((c for c in cases if c.id in ids), len(ids))}


def cases_at(store: RunStore, positions: Iterable[int]) -> Iterator[CaseReport]:
    """Yield these cases of a run that has its outcomes. Neighbours are read with one query."""
    for _, neighbours in groupby(enumerate(positions), lambda pair: pair[1] - pair[0]):
        span = array("L", (position for _, position in neighbours))
        stored = store.cases(span[0], span[-1])
        yield from (read_case(case_json(row)) for row in stored)


def write_report(report: Report, stream: BinaryIO) -> None:
    """Write the JSON report."""
    cases = report.cases
    lines = cases.encoded() if isinstance(cases, StoredCases) else map(encode_redacted, cases)
    write_with_cases(stream, head_of(report), lines)


def keep_dated_report(report: Report, folder: Path) -> None:
    for name in (f"{report.timestamp[:10]}-{report.run.partition('-')[2]}.json", "latest.json"):
        with replacing(folder / name) as stream:
            write_report(report, stream)


def _from_store(path: Path) -> Report | None:
    with RunStore.open(path) as store:
        head = store.get("report")
    return head and _with_cases({"plan": path.parent.name} | head, path)


def _from_json(path: Path) -> Report:
    with open_bytes(path) as stream:
        try:
            head, _ = read_with_cases(stream)
        except InputError as error:
            raise error.at(path) from error
    return _with_cases(head, path)


def _with_cases(head: dict[str, Any], path: Path) -> Report:
    if isinstance(schema := head.get("schema"), int) and schema > REPORT_SCHEMA:
        cause = f"this report has format {schema}, newer than this goldgate's {REPORT_SCHEMA}"
        raise InputError(cause, "upgrade goldgate", path)
    try:
        report = msgspec.convert(head, Report)
    except msgspec.ValidationError as error:
        fix = "name a file that `goldgate run -o FILE.json` wrote"
        raise InputError(f"this is not a run's report: {error}", fix, path) from error
    keep_readable([report.run, *(each.value for each in report.slices)])
    if found := report.baseline:
        for ids in (found.broken, found.failing, found.flaky, found.fixed, found.added):
            keep_readable(ids)
    for group in report.groups:
        keep_readable(group.cases)
    report.cases = StoredCases(path, report.counts.cases)
    return report
