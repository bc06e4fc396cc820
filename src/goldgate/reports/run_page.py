"""A run as a page: the verdict, where it comes from, the worst cases, and what to do next."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

from goldgate.plurals import count
from goldgate.reports import run_tables
from goldgate.reports.case_blocks import case_blocks, remark
from goldgate.reports.outcomes import command, run_outcomes, suite_name
from goldgate.reports.page import (
    Abridged,
    Block,
    Bullets,
    Code,
    Detail,
    Excerpt,
    Heading,
    Page,
    Text,
    Trend,
)
from goldgate.reports.text import plain_text
from goldgate.reports.wording import one_line
from goldgate.store.queries import notable_cases
from goldgate.store.results import CaseReport, Report

_MOST_CASES = 5
_MOST_CASE_LINES = 56
_LOG_ROWS = 8
_PAGE_ROWS = 200
_MOST_RUNS = 30


def describe_run(report: Report, history: Sequence[Report] = ()) -> Page:
    """`history` is the suite's runs, oldest first; those before this one give HTML its trend."""
    worst, known = _worst_cases(report)
    blocks: list[Block] = [Text(f"Warning: {each}", "warn") for each in report.warnings]
    blocks.append(run_tables.summary(report, known))
    if report.sensitivity:
        blocks.append(Text(report.sensitivity.summary, "dim"))
    if report.notes:
        blocks += [Heading("Notes"), Bullets(report.notes)]
    blocks += [*run_tables.slices(report), *run_tables.checks(report)]
    if baseline := report.baseline:
        short, whole = ([*run_tables.movements(baseline, n)] for n in (_LOG_ROWS, _PAGE_ROWS))
        blocks.append(Abridged(short, whole))
    blocks += [
        Abridged([], _trend(report, history)),
        Abridged([*_tables(report, _LOG_ROWS)], []),
        _excerpt(report, worst, known),
        Abridged([], [*_tables(report, _PAGE_ROWS)]),
    ]
    if steps := report.suite and list(_next_steps(report, worst)):
        blocks += [Heading("Next"), *steps]
    return Page(
        title=suite_name(report),
        subtitle=_subtitle(report),
        data=report,
        verdict=report.verdict,
        reasons=report.reasons,
        blocks=blocks,
        outcomes=partial(run_outcomes, report),
        notes=[*report.warnings, *report.notes],
        cases=report.cases,
    )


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


def _tables(report: Report, limit: int) -> Iterator[Block]:
    yield from run_tables.repeats(report)
    yield from run_tables.classes(report, limit)
    if report.baseline:
        yield from run_tables.moved_cases(report.baseline, limit)


def _worst_cases(report: Report) -> tuple[list[CaseReport], int]:
    """The cases to show, and the number of known failures where it takes no search to tell it.

    Failures that the baseline had too are no news, unless there is nothing else to blame.
    """
    cases = notable_cases(report, _MOST_CASES + 1)
    news = [case for case in cases if case.finding != "known" or case.status == "ungraded"]
    # Known failures rank last, so all that follow the first are known too.
    known = _not_passing(report) - len(news) if len(news) < len(cases) else 0
    worst = (news or (cases if report.verdict == "fail" else []))[:_MOST_CASES]
    lines = accumulate(plain_text(case_blocks(case)).count("\n") + 3 for case in worst)
    return worst[: max(1, sum(total <= _MOST_CASE_LINES for total in lines))], known


def _not_passing(report: Report) -> int:
    return report.counts.failed + report.counts.ungraded


def _excerpt(report: Report, worst: list[CaseReport], known: int) -> Excerpt:
    total = _not_passing(report)
    title = "Cases that do not pass"
    if known and total == len(worst) + known:
        title += f", besides {count(known, 'known failure')}"
    elif total > len(worst):
        title = f"Worst {len(worst)} of {total:,} cases that do not pass"
    details = [Detail(one_line(case.id, 120), remark(case), case_blocks(case)) for case in worst]
    return Excerpt([Heading(title), *details] if worst else [])


def _trend(report: Report, history: Sequence[Report]) -> list[Heading | Trend]:
    earlier = [
        run
        for run in history
        if run_tables.shows_trend(run)
        and run.run != report.run
        and run.timestamp <= report.timestamp
    ]
    if not earlier or not run_tables.shows_trend(report):
        return []
    runs = [*earlier, report][-_MOST_RUNS:]
    return [Heading(f"Score over {len(runs)} runs"), run_tables.score_trend(runs, ["agent"])]


def _next_steps(report: Report, worst: list[CaseReport]) -> Iterator[Block]:
    def step(purpose: str, verb: str, *options: str) -> tuple[Text, Code]:
        return Text(f"{purpose}:"), Code(command(report, verb, *options))

    if report.verdict == "inconclusive" and (
        report.counts.ungraded_trials or report.counts.ungraded
    ):
        filters = [word for only in report.only for word in ("--only", only)]
        filters += (report.subset or "").split()
        filters += ["--baseline", report.baseline_reference] if report.baseline_reference else []
        yield from step("Redo only what could not be graded", "run", *filters, "--resume")
    elif worst and report.counts.cases > 1:
        yield from step("Rerun one case", "run", "--only", f"id={worst[0].id}")
    if _not_passing(report) > len(worst) > 0:
        yield from step("See every case", "view", "--run", report.run)
    if report.is_partial or report.counts.ungraded:
        return
    baseline = report.baseline
    if baseline is None:
        yield from step("Record a baseline, so that only what gets worse fails", "baseline update")
    elif report.verdict == "fail":
        # A floor that is missed stays missed, whatever the baseline is.
        if baseline.broken or any(drop.confirmed for drop in baseline.regressions):
            yield from step("If the change is meant, accept it", "baseline update")
    elif baseline.fixed:
        yield from step("Keep the gain, so that losing it fails the build", "baseline update")
    elif baseline.added or baseline.changed or baseline.removed:
        yield from step("Bring the baseline in line with the cases", "baseline update", "--changed")
