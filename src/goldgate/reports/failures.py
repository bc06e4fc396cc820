"""Describe what did not pass in a run: its groups, its worst cases, and its cases as tests."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from goldgate.gate.scores import CHECK, OVERALL
from goldgate.plurals import count
from goldgate.reports.case_blocks import (
    case_blocks,
    failure_reasons,
    is_test,
    remark,
    standing,
    telling_trial,
)
from goldgate.reports.page import (
    Abridged,
    Block,
    Bullets,
    Code,
    Detail,
    Excerpt,
    Fields,
    Heading,
    Outcome,
    Text,
    Tone,
)
from goldgate.reports.text import plain_text
from goldgate.reports.wording import command, one_line, score, short_id, some_of, suite_name
from goldgate.store.queries import cases_named, notable_cases
from goldgate.store.results import CaseReport, Control, Marker, Report

CONTROL_LIMIT = (
    "A control run takes only the repository back, and cannot see a change to a deployed service "
    "or an installed library. The old code meets that too, as it does a provider's bad day."
)
_MOST_CASES = 5
_MOST_CASE_LINES = 56
_MOST_EXAMPLES = 8
_MOST_GROUPS = 12
_MOST_DROPS = 20
_MANY_FAILURES = 10


def why_it_failed(report: Report) -> Iterator[Block]:
    """Yield the groups of failures, the fields that mark them out, and the control's result."""
    if report.groups:
        total = sum(len(group.cases) for group in report.groups)
        failures = count(total, "new failure" if total < report.counts.failed else "failure")
        lines = [
            f"{count(len(group.cases), 'case')}: {group.summary} ({some_of(group.cases, 2)})"
            for group in report.groups[:_MOST_GROUPS]
        ]
        if len(report.groups) > _MOST_GROUPS:
            lines.append(f"and {count(len(report.groups) - _MOST_GROUPS, 'more group')}")
        yield Heading(f"{failures} in {count(len(report.groups), 'group')}")
        yield Bullets(lines)
    if report.markers:
        yield Heading("What marks out the failing cases")
        yield Bullets([marker_line(marker) for marker in report.markers])
    elif _has_many_new_failures(report):
        yield Text("No field of the cases marks these out. The JSON report has every slice.", "dim")
    if report.control:
        yield from _control(report.control)


def marker_line(marker: Marker) -> str:
    name = one_line(f"{marker.field}={marker.value}", 120)
    shares = f"{marker.failed:,} of its {count(marker.cases, 'case')}"
    others = f"against {marker.other_failed:,} of the other {marker.other_cases:,}"
    before, now = marker.baseline_score, marker.score
    if before is None or now is None or now >= before:
        return f"{name}: {shares} fail, {others}"
    return f"{name} fell {score(before)} -> {score(now)}: {shares} newly fail, {others}"


def _control(control: Control) -> Iterator[Block]:
    kinds: list[tuple[str, list[str], Tone]] = [
        ("your change", control.change, "bad"),
        ("the old code fails too", control.both, "warn"),
        ("unclear", control.unclear, "dim"),
    ]
    rows = []
    for name, ids, tone in kinds:
        if ids:
            rows.append((f"{name} ({len(ids):,})", Text(some_of(ids), tone)))
    if rows:
        yield Heading(f"Control run on commit {control.commit[:9]}")
        yield Fields(rows)
    if control.both or control.unclear:
        yield Text(CONTROL_LIMIT, "dim")


def with_relevant_slices(report: Report) -> Report:
    """Return the report without the slices that many failures only dragged down with them."""
    baseline = report.baseline
    if not baseline or not _has_many_new_failures(report):
        return report
    telling = {OVERALL} | {(marker.field, marker.value) for marker in report.markers}
    slices = [part for part in report.slices if (part.field, part.value) in telling]
    drops = [d for d in baseline.regressions if d.field == CHECK or (d.field, d.value) in telling]
    return replace(report, slices=slices, baseline=replace(baseline, regressions=drops))


def _has_many_new_failures(report: Report) -> bool:
    if not report.groups or not report.baseline:
        return False
    return len(report.baseline.broken) + len(report.baseline.failing) >= _MANY_FAILURES


# The cases to show


def worst_cases(report: Report) -> tuple[list[CaseReport], int]:
    """Return the cases to show, and the number of known failures if it takes no search to tell.

    Failures that the baseline had too are shown only if there is nothing else to blame.
    """
    notable = notable_cases(report, _MOST_CASES + 1)
    worst = [case for case in notable if standing(case) != "known"]
    known = 0
    if len(worst) < len(notable):  # Known failures rank last, so all the rest are known too.
        known = report.counts.failed + report.counts.ungraded - len(worst)
    if not worst and report.verdict == "fail":
        worst = notable
        if report.is_rerun:  # A case that is not mended may still pass most of its trials.
            worst = [case for case in report.cases if case.finding == "flaky"] or notable
    # A few failures all fit. Of many, a group that tells of a cause needs only its example.
    if len(worst) > _MOST_CASES and _groups_tell_causes(report):
        ungrouped = {case.id for case in worst}
        for group in report.groups:
            ungrouped.difference_update(group.cases)
        worst = [case for case in worst if case.id in ungrouped]

    examples = _examples(report)
    candidates = {case.id: case for case in (*examples, *worst)}
    shown: list[CaseReport] = []
    lines = 0
    for case in candidates.values():
        lines += plain_text(case_blocks(case)).count("\n") + 3
        fits = lines <= _MOST_CASE_LINES and len(shown) < _MOST_CASES
        if not fits and len(shown) >= max(1, len(examples)):
            break
        shown.append(case)
    return shown, known


def excerpt(report: Report, worst: list[CaseReport], known: int) -> Excerpt:
    """Return the worst cases at length. A terminal shows those that are noise only if asked."""
    total = report.counts.failed + report.counts.ungraded
    title = "Cases that do not pass"
    if known and total == len(worst) + known:
        title += f", besides {count(known, 'known failure')}"
    elif total > len(worst) and _groups_tell_causes(report):
        title = "An example of each group"
        if len(worst) < len(report.groups):
            title = "Examples of the largest groups"
    elif total > len(worst):
        title = f"Worst {len(worst)} of {total:,} cases that do not pass"
    has_broken = any(case.finding == "broken" for case in worst)
    blocks: list[Block] = [Heading(title)]
    for case in worst:
        is_noise = has_broken and case.finding == "flaky"
        detail = _case_detail(report, case)
        blocks.append(Abridged([detail], [detail], verbose=is_noise))
    return Excerpt([Abridged(blocks, blocks, verbose=report.verdict == "pass")])


def _groups_tell_causes(report: Report) -> bool:
    """Return False if the failures share only a check, so that they may differ in all else."""
    return len(report.groups) > 1 or any(group.kind != "check" for group in report.groups)


def _examples(report: Report) -> list[CaseReport]:
    """Return one case of each of the largest groups, in the groups' order."""
    ids = [group.cases[0] for group in report.groups[:_MOST_EXAMPLES]]
    if not ids:
        return []
    found = cases_named(report, ids)
    return [found[each] for each in ids if each in found]


def _case_detail(report: Report, case: CaseReport) -> Detail:
    blocks = case_blocks(case)
    for group in report.groups:
        if group.cases[0] == case.id and len(group.cases) > 1 and len(report.groups) > 1:
            blocks.insert(0, Text(f"One of {len(group.cases):,}: {group.summary}", "dim"))
    if is_test(case):  # Its whole id is what its runner takes.
        return Detail(short_id(case.id, 400), remark(case), blocks)
    return Detail(short_id(case.id, 120), remark(case), blocks)


def rerun_options(report: Report, case: CaseReport) -> list[str]:
    """Return the options of `run` for this case alone. To be replayed, it needs its baseline."""
    options = ["--only", f"id={case.id}"]
    if case.is_replayed:
        options += ["--baseline", report.baseline_reference or "current"]
    return options


# The run as tests, for JUnit and pytest


def run_outcomes(report: Report) -> Iterator[Outcome]:
    """Yield a test for each case, and one for the gate."""
    group = suite_name(report)
    for case in report.cases:
        yield case_outcome(report, case, f"{group}.{case.agent or 'cases'}")
    yield gate_outcome(report, group)


def case_outcome(report: Report, case: CaseReport, group: str = "") -> Outcome:
    """Return a case as a test. A failure that the gate tolerates is skipped, to fail no build."""
    seconds = sum(trial.latency_s or 0 for trial in case.trials if not trial.is_replayed)
    if case.status == "pass" and case.finding != "broken":
        return Outcome(case.id, "passed", group=group, seconds=seconds)
    reasons = "; ".join(failure_reasons(telling_trial(case)))
    message = one_line(f"{remark(case).text}: {reasons}", 300)
    state: Literal["failed", "error"] = "failed"
    is_tolerated = report.verdict != "fail" or case.finding in ("known", "flaky")
    if case.status == "ungraded":
        state = "error"
        is_tolerated = report.verdict == "pass"
    if is_tolerated:
        return Outcome(case.id, "skipped", f"tolerated by the gate: {message}", "", group, seconds)
    rerun = Code(command(report, "run", *rerun_options(report, case)))
    details = plain_text([remark(case), *case_blocks(case), Text("Rerun it:"), rerun])
    return Outcome(case.id, state, message, details, group, seconds)


def gate_outcome(report: Report, group: str = "") -> Outcome:
    if report.verdict == "pass":
        return Outcome("gate", "passed", group=group)
    lines = list(report.reasons)
    findings = with_relevant_slices(report).baseline
    if findings:
        for drop in findings.regressions[:_MOST_DROPS]:
            lines.append(f"{drop.field} {drop.value}: {drop.explanation}")
    why = list(why_it_failed(report))
    why += [_case_detail(report, case) for case in _examples(report)]
    if why:
        lines += ["", plain_text(why, spaced=True)]
    state: Literal["failed", "error"] = "failed" if report.verdict == "fail" else "error"
    return Outcome("gate", state, "; ".join(report.reasons), "\n".join(lines), group)
