"""Describe a run as a page: the verdict, its cause, the figures, and what to do next.

A terminal gets the verdict, the cause of a failure and the headline figures. The tables are for the
other formats, and for `--verbose`. What only a failed run shows is in `failures.py`.
"""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from goldgate.gate.findings import BaselineFindings, SliceChange
from goldgate.gate.scores import CHECK, SliceKey, slice_name
from goldgate.plurals import count
from goldgate.reports import failures, wording
from goldgate.reports.page import (
    Abridged,
    Block,
    Bullets,
    Cell,
    Code,
    Detail,
    Excerpt,
    Fields,
    Heading,
    Link,
    Links,
    Page,
    Stat,
    Stats,
    Table,
    Text,
    Tone,
    Trend,
)
from goldgate.reports.wording import (
    Estimate,
    Row,
    change,
    command,
    one_line,
    percent,
    rate_estimate,
    score,
    some_of,
    table,
)
from goldgate.store.results import CaseReport, CheckReport, Report, SliceReport
from goldgate.system.layout import in_ci

USUAL_FIELDS = ("overall", "agent", "category", "difficulty")
_DIFFICULTIES = {"easy": 0, "medium": 1, "hard": 2}
_LOG_ROWS = 8
_PAGE_ROWS = 200
_MOST_NAMED_CASES = 10
_MOST_RUNS = 30
_MOST_VALUES = 8
_MOST_SLICES = 2000
_MOST_LINKS = 20


class Reader(NamedTuple):
    """This says how the page's reader can reach the run, so that its commands work for them."""

    run: str | None = None
    """This is what the reader gives to `--run`, if the run is not the latest in their store."""
    has_store: bool = True
    """This is False if the run is stored on another machine, such as a CI runner."""


def describe_run(
    report: Report, history: Sequence[Report] = (), reader: Reader | None = None
) -> Page:
    """Return the run's page. `history` has the suite's runs, oldest first, for HTML's trend."""
    blocks: list[Block] = [Text(f"Warning: {each}", "warn") for each in report.warnings]
    is_pass = report.verdict == "pass"
    worst: list[CaseReport] = []
    known_failures = 0
    relevant = report
    if _not_passing(report) or not is_pass:
        worst, known_failures = failures.worst_cases(report)
        relevant = failures.with_relevant_slices(report)
        blocks.append(Abridged(list(failures.why_it_failed(report)), []))
    blocks.append(_summary(report, known_failures))
    if is_pass and report.baseline:
        figures_show_noise = report.counts.failed > known_failures
        if report.baseline.regressions or not figures_show_noise:
            blocks += _taken_for_noise(report.baseline)
    if report.sensitivity:
        blocks.append(Text(report.sensitivity.summary, "dim"))
    if report.replay:
        from goldgate.reports.replay import replay_blocks

        blocks += replay_blocks(report.replay, is_pass)
    if report.notes:
        heading = [Heading("Notes")]
        blocks += [Abridged(heading, heading, verbose=is_pass), Bullets(report.notes)]

    blocks.append(Abridged(_slices(relevant, _LOG_ROWS), _slices(report, _PAGE_ROWS), verbose=True))
    blocks.append(Abridged([], _trend(report, history)))
    blocks.append(Abridged([*_repeats(report), *_classes(report, _LOG_ROWS)], [], verbose=True))
    blocks.append(Abridged(list(_moved_cases(report, _LOG_ROWS)), [], verbose=is_pass))
    if worst:
        blocks.append(failures.excerpt(report, worst, known_failures))
    else:
        blocks.append(Excerpt([]))
    tables = [*_repeats(report), *_classes(report, _PAGE_ROWS), *_moved_cases(report, _PAGE_ROWS)]
    blocks.append(Abridged([], tables))

    if report.suite:
        blocks += _next_steps(report, worst, reader or Reader(has_store=not in_ci()))
    return Page(
        title=wording.suite_name(report),
        subtitle=_subtitle(report),
        data=report,
        verdict=report.verdict,
        reasons=report.reasons,
        blocks=blocks,
        outcomes=partial(failures.run_outcomes, report),
        notes=[*report.warnings, *report.notes],
        cases=report.cases,
    )


def _not_passing(report: Report) -> int:
    return report.counts.failed + report.counts.ungraded


def _subtitle(report: Report) -> str:
    parts = [f"run {report.run}"]
    if report.commit:
        parts.append(f"commit {report.commit[:9]}{' with changes' if report.dirty else ''}")
    if report.only:
        parts.append(one_line(f"only {' '.join(report.only)}", 80))
    if report.subset:
        parts.append(report.subset)
    if report.provenance.models:
        parts.append(one_line(", ".join(report.provenance.models), 80))
    return ", ".join(parts)


def _summary(report: Report, known_failures: int) -> Stats:
    counts = report.counts
    failed = "newly failed" if known_failures else "failed"
    if report.verdict == "pass" and report.baseline and not report.baseline.broken:
        failed = "failed within noise"
    others = {
        failed: counts.failed - known_failures,
        "failed in the baseline too": known_failures,
        "ungraded": counts.ungraded,
    }
    stats = [Stat("passed", f"{counts.passed:,} of {counts.cases:,}", ", ".join(_counted(others)))]
    if report.pass_rate is not None:
        interval = f"95% interval {wording.percent_range(report.pass_rate_interval)}"
        stats.append(Stat("pass rate", percent(report.pass_rate), interval))
        moved = ""
        for part in report.slices:
            if part.field == "overall" and part.delta:
                moved = f"{change(part.delta)} against the baseline"
        stats.append(Stat("score", score(report.score), moved))
    remarks = [f"in {wording.seconds(report.duration_s)}"]
    remarks += _counted({"ungraded": counts.ungraded_trials, "cut off": counts.truncated_trials})
    stats.append(Stat("agent calls", f"{counts.agent_calls:,}", ", ".join(remarks)))
    costs = {
        "agent cost": report.usage,
        "judge cost": report.grading_usage,
        "simulated user cost": report.simulator_usage,
    }
    for label, usage in costs.items():
        if usage:
            stats.append(Stat(label, wording.dollars(usage.cost_usd), wording.tokens(usage)))
    return Stats(stats)


def _taken_for_noise(baseline: BaselineFindings) -> Iterator[Block]:
    """Name what a pass put down to chance, since its figures can be 100% all the same."""
    found = []
    if baseline.flaky:
        flaky = count(len(baseline.flaky), "flaky case")
        found.append(f"{flaky} ({some_of(baseline.flaky, 3)})")
    if baseline.regressions:
        worst = min(baseline.regressions, key=lambda drop: drop.delta)
        drops = count(len(baseline.regressions), "drop")
        figures = f"{_name(worst)} {score(worst.baseline)} -> {score(worst.current)}"
        if len(baseline.regressions) > 1:
            figures = f"at worst {figures}"
        found.append(f"{drops} ({figures})")
    if found:
        yield Text(f"Taken for noise: {' and '.join(found)}.", "warn")


def _counted(numbers: dict[str, int]) -> list[str]:
    return [f"{number:,} {name}" for name, number in numbers.items() if number]


# What to do next


def _next_steps(report: Report, worst: list[CaseReport], reader: Reader) -> list[Block]:
    steps: list[tuple[str, list[str]]] = []
    if report.verdict != "pass":
        steps += _steps_to_a_fix(report, worst, reader)
    blocks: list[Block] = []
    if not reader.has_store and reader.run and any("--run" in words for _, words in steps):
        blocks.append(Text(f"Run these in your clone, with the JSON report as {reader.run}."))
    steps += _steps_for_the_baseline(report)
    for purpose, words in steps:
        blocks += [Text(f"{purpose}:"), Code(command(report, *words))]
    if report.verdict == "pass" or not blocks:
        return blocks
    return [Heading("Next"), *blocks]


def _steps_to_a_fix(
    report: Report, worst: list[CaseReport], reader: Reader
) -> Iterator[tuple[str, list[str]]]:
    """Yield the purpose and the words of each command. One that needs the run must reach it."""
    can_reach_run = reader.has_store or reader.run is not None
    this_run = ["--run", reader.run] if reader.run else []
    counts = report.counts
    is_unfinished = report.verdict == "inconclusive" and (counts.ungraded_trials or counts.ungraded)
    if is_unfinished and reader.has_store:
        flags = []
        for only in report.only:
            flags += ["--only", only]
        flags += shlex.split(report.subset or "")
        if report.baseline_reference:
            flags += ["--baseline", report.baseline_reference]
        yield "Redo only what could not be graded", ["run", *flags, "--resume"]
    elif worst and counts.cases > 1:
        yield "Rerun one case", ["run", *failures.rerun_options(report, worst[0])]
    if can_reach_run and _not_passing(report) > len(worst) > 0:
        yield "See every case", ["view", "--run", reader.run or report.run]
    if report.verdict != "fail":
        return
    suspects = _cases_to_blame(report)
    if suspects:
        flags = this_run if can_reach_run else _case_flags(suspects[:_MOST_NAMED_CASES])
        yield "Find the commit and the lines that broke it", ["blame", *flags]
    if can_reach_run and (worst or suspects):
        yield "After a fix, check that the cases are mended", ["run", "--failed", *this_run]


def _cases_to_blame(report: Report) -> list[str]:
    """Return the cases that got worse, if the run has a commit to search back from.

    The baseline need not name one, as `blame` can start from the commit that added its file.
    """
    found = report.baseline
    if found and report.purpose == "run" and report.commit:
        return [*found.broken, *found.failing]
    return []


def _steps_for_the_baseline(report: Report) -> Iterator[tuple[str, list[str]]]:
    baseline = report.baseline
    if baseline and baseline.loosened:
        yield "If the changes to the standard are meant, accept them", ["accept"]
    # A baseline would vouch for whatever this run could not read or grade.
    if report.is_partial or report.counts.ungraded or report.cases_in_doubt:
        return
    if baseline is None:
        if report.verdict != "inconclusive":
            yield "Record a baseline, so that only what gets worse fails", ["baseline update"]
    elif report.verdict == "fail":
        # A floor that is missed stays missed, whatever the baseline is.
        worse = [*baseline.broken, *baseline.failing]
        if baseline.broken and len(worse) <= _MOST_NAMED_CASES:
            yield "If the change is meant, accept it", ["accept", *_case_flags(worse)]
        elif baseline.broken or any(drop.confirmed for drop in baseline.regressions):
            yield "If the change is meant, accept it", ["baseline update"]
    elif baseline.fixed:
        yield "Keep the gain, so that losing it fails the build", ["accept", "--fixed"]
    elif baseline.added and not baseline.loosened:
        yield "Add the new cases to the baseline", ["accept"]


def _case_flags(ids: Sequence[str]) -> list[str]:
    flags = []
    for case_id in ids:
        flags += ["--case", case_id]
    return flags


# The tables


def _slices(report: Report, limit: int) -> list[Block]:
    blocks = [*_slice_blocks(report), *_checks(report)]
    if report.baseline:
        blocks += _movements(report.baseline, limit)
    return blocks


def _slice_blocks(report: Report) -> Iterator[Block]:
    """Yield the slices of the usual fields, and any that moved. HTML folds away the others."""
    every: list[SliceReport] = []
    shown: list[SliceReport] = []
    for field, group in groupby(report.slices, lambda part: part.field):
        parts = sorted(group, key=lambda part: _DIFFICULTIES.get(part.value, 3))
        if field != "overall" and parts[0].cases == report.counts.cases:
            continue  # It says no more than `overall`.
        kept = [part for part in parts if field in USUAL_FIELDS or part.delta]
        if len(kept) > _MOST_VALUES:
            kept = sorted(kept, key=lambda part: (part.delta or 0, part.score or 0))[:_MOST_VALUES]
        every += parts
        shown += kept
    baseline = report.baseline
    if len(every) < 2 and not baseline:
        return
    yield Heading(f"Against baseline {baseline.version}" if baseline else "Slices")
    yield _slice_table(shown, baseline)
    if baseline and (baseline.added or baseline.changed or report.counts.ungraded):
        yield Text("Baseline and change leave out added, changed and ungraded cases.", "dim")
    left_out = len(every) - len(shown)
    if left_out:
        listed = every[:_MOST_SLICES]
        title = "All slices" if listed == every else "The first slices"
        fold = Detail(title, Text(f"{len(listed):,}", "dim"), [_slice_table(listed, baseline)])
        pointer = Text(f"The JSON report has {count(left_out, 'more slice')}.", "dim")
        yield Abridged([pointer], [fold])


def _slice_table(parts: Sequence[SliceReport], baseline: BaselineFindings | None) -> Table:
    standings = _standings(baseline)
    rows = []
    for part in parts:
        standing = standings.get((part.field, part.value), Text(""))
        cases = {} if part.field == "overall" else {f"by.{part.field}": part.value}
        row: dict[str, Cell | Estimate] = {
            "slice": Link(_name(part), to=cases),
            "cases": f"{part.cases:,}",
            "score": score(part.score),
        }
        if baseline:
            row |= _against_baseline(part, standing)
        row["pass rate"] = rate_estimate(part.pass_rate, part.pass_rate_interval)
        row[""] = standing
        rows.append(row)
    return table(rows)


def _checks(report: Report) -> Iterator[Block]:
    if len(report.checks) < 2:
        return
    standings = _standings(report.baseline)
    is_compared = any(check.delta is not None for check in report.checks)
    rows = []
    for check in report.checks:
        row: dict[str, Cell] = {
            "check": Link(one_line(check.name, 48), to={"check": check.name}),
            "cases": f"{check.cases:,}",
            "score": score(check.score),
        }
        if is_compared:
            standing = standings.get((CHECK, check.name), Text(""))
            row |= _against_baseline(check, standing)
            row[""] = standing
        rows.append(row)
    yield Heading("Checks")
    yield table(rows)


def _against_baseline(part: SliceReport | CheckReport, standing: Text) -> dict[str, Cell]:
    tone = standing.tone
    if not tone and not part.delta:
        tone = "dim"
    return {"baseline": score(part.baseline_score), "change": Text(change(part.delta), tone)}


def _standings(baseline: BaselineFindings | None) -> dict[SliceKey, Text]:
    """Return a word for each slice or check that moved past the alert."""
    standings: dict[SliceKey, Text] = {}
    if baseline is None:
        return standings
    for gain in baseline.improvements:
        standings[gain.field, gain.value] = Text("improved", "good")
    for drop in baseline.regressions:
        if not drop.confirmed:
            standings[drop.field, drop.value] = Text("unconfirmed", "warn")
    for drop in baseline.regressions:
        if drop.confirmed:
            standings[drop.field, drop.value] = Text("regression", "bad")
    return standings


def _movements(baseline: BaselineFindings, limit: int) -> Iterator[Block]:
    drops = []
    for drop in sorted(baseline.regressions, key=lambda drop: (not drop.confirmed, drop.delta)):
        standing = "Confirmed" if drop.confirmed else "Not confirmed"
        drops.append(f"{_movement(drop)}, {drop.severity}. {standing}: {drop.explanation}.")
    gains = [_movement(gain) for gain in sorted(baseline.improvements, key=lambda g: -g.delta)]
    for title, lines in (("Drops past the alert", drops), ("Improvements", gains)):
        if len(lines) > limit:
            lines = [*lines[:limit], f"and {len(lines) - limit:,} more"]
        if lines:
            yield Heading(title)
            yield Bullets(lines)


def _movement(moved: SliceChange) -> str:
    figures = f"{score(moved.baseline)} -> {score(moved.current)} ({change(moved.delta)})"
    return f"{_name(moved)}: {moved.metric.replace('_', ' ')} {figures}"


def _name(part: SliceReport | SliceChange) -> str:
    return one_line(slice_name((part.field, part.value)), 48)


def _moved_cases(report: Report, limit: int) -> Iterator[Block]:
    baseline = report.baseline
    if baseline is None:
        return
    kinds: list[tuple[str, list[str], Tone | None]] = [
        ("broken", baseline.broken, "bad"),
        ("failing", baseline.failing, "bad"),
        ("flaky", baseline.flaky, "warn"),
        ("fixed", baseline.fixed, "good"),
        ("added", baseline.added, None),
        ("changed", baseline.changed, None),
    ]
    rows: list[tuple[str, Cell]] = []
    for status, ids, tone in kinds:
        if ids:
            links = _case_links(ids, min(limit, _MOST_LINKS), tone, status)
            rows.append((f"{status} ({len(ids):,})", links))
    if baseline.removed:
        rows.append((f"removed ({len(baseline.removed):,})", some_of(baseline.removed, limit)))
    if rows:
        yield Heading("Cases that moved")
        yield Fields(rows)
    if baseline.broken and baseline.failing:
        yield Text("A failing case is a new failure that was not retried to the end.", "dim")


def _case_links(ids: Sequence[str], limit: int, tone: Tone | None, status: str) -> Links:
    """Return a few ids. In HTML each opens its case, and a last link lists all of this status."""
    links = [Link(wording.short_id(each), to={"case": each}) for each in ids[:limit]]
    if len(ids) > limit:
        links.append(Link(f"and {len(ids) - limit:,} more", to={"status": status}))
    return Links(some_of(ids, limit), tone, links=links)


def _repeats(report: Report) -> Iterator[Block]:
    shown = report.repeats
    if not any(each.k > 1 for each in shown):
        return
    if len(shown) > 6:
        shown = [*shown[:5], shown[-1]]
    yield Heading("Repeated trials")
    yield table(
        {
            "k": str(each.k),
            "pass@k (one of k passes)": percent(each.pass_at_k),
            "pass^k (all k pass)": percent(each.pass_hat_k),
        }
        for each in shown
    )


def _classes(report: Report, limit: int) -> Iterator[Block]:
    classes = report.classes
    if not classes:
        return

    def row(name: str, cases: int, precision: float, recall: float, f1: float) -> Row:
        return {
            "class": one_line(name, 48),
            "cases": f"{cases:,}",
            "precision": score(precision),
            "recall": score(recall),
            "F1": score(f1),
        }

    weakest = sorted(classes, key=lambda each: each.f1)[:limit]
    total = len(classes)
    rows = [row(each.name, each.cases, each.precision, each.recall, each.f1) for each in weakest]
    rows.append(
        row(
            f"mean of {total:,} (macro)",
            sum(each.cases for each in classes),
            sum(each.precision for each in classes) / total,
            sum(each.recall for each in classes) / total,
            sum(each.f1 for each in classes) / total,
        )
    )
    yield Heading("Classes" if total == len(weakest) else f"The weakest of {total:,} classes")
    yield table(rows)


# The trend


def _trend(report: Report, history: Sequence[Report]) -> list[Block]:
    earlier = []
    for run in history:
        if shows_trend(run) and run.run != report.run and run.timestamp <= report.timestamp:
            earlier.append(run)
    if not earlier or not shows_trend(report):
        return []
    runs = [*earlier, report][-_MOST_RUNS:]
    return [Heading(f"Score over {len(runs)} runs"), score_trend(runs, ["agent"])]


def score_trend(runs: Sequence[Report], fields: Sequence[str], limit: int = 6) -> Trend:
    """Return the scores over these runs of the whole set, and of the last run's largest slices."""
    scores = [{(part.field, part.value): part.score for part in run.slices} for run in runs]
    latest = runs[-1]
    parts = [p for p in latest.slices if p.field in fields and p.cases < latest.counts.cases]
    largest = sorted(parts, key=lambda part: -part.cases)[:limit]
    series: dict[str, Sequence[float | None]] = {"overall": [run.score for run in runs]}
    for part in parts:
        if part in largest:
            series[_name(part)] = [each.get((part.field, part.value)) for each in scores]
    failed = [run.run for run in runs if run.verdict == "fail"]
    return Trend([run.run for run in runs], series, [run.timestamp for run in runs], failed)


def shows_trend(report: Report) -> bool:
    """Return True if the run measured the whole set live. A baseline's may hold only a few."""
    return not report.is_partial and report.purpose == "run" and not report.replayed_cases
