"""A run as a page: the verdict, where it comes from, the worst cases, and what to do next."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

from goldgate.plurals import count
from goldgate.reports import run_tables
from goldgate.reports.case_blocks import case_blocks, standing
from goldgate.reports.failures import case_detail, examples, why_it_failed, with_telling_slices
from goldgate.reports.outcomes import command, rerun_options, run_outcomes, suite_name
from goldgate.reports.page import (
    Abridged,
    Block,
    Bullets,
    Code,
    Excerpt,
    Heading,
    Page,
    Stat,
    Stats,
    Text,
    Trend,
)
from goldgate.reports.text import plain_text
from goldgate.reports.wording import dollars, one_line, tokens
from goldgate.store.queries import notable_cases
from goldgate.store.results import CaseReport, Group, Report

_MOST_CASES = 5
_MOST_CASE_LINES = 56
_LOG_ROWS = 8
_PAGE_ROWS = 200
_MOST_ACCEPTED = 10
_MOST_RUNS = 30


def describe_run(report: Report, history: Sequence[Report] = ()) -> Page:
    """`history` is the suite's runs, oldest first; those before this one give HTML its trend."""
    worst, known = _worst_cases(report)
    blocks: list[Block] = [Text(f"Warning: {each}", "warn") for each in report.warnings]
    blocks.append(_summary(report, known))
    if report.sensitivity:
        blocks.append(Text(report.sensitivity.summary, "dim"))
    blocks.append(Abridged([*why_it_failed(report)], []))
    if report.replay:
        from goldgate.reports.replay import replay_blocks

        blocks += replay_blocks(report.replay)
    if report.notes:
        blocks += [Heading("Notes"), Bullets(report.notes)]
    brief = with_telling_slices(report)
    blocks.append(Abridged([*_slices(brief, _LOG_ROWS)], [*_slices(report, _PAGE_ROWS)]))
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


def _summary(report: Report, known: int) -> Stats:
    stats = [*run_tables.summary(report, known).items]
    if usage := report.simulator_usage:
        stats.append(Stat("simulated user cost", dollars(usage.cost_usd), tokens(usage)))
    return Stats(stats)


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


def _slices(report: Report, limit: int) -> Iterator[Block]:
    yield from (*run_tables.slices(report), *run_tables.checks(report))
    if report.baseline:
        yield from run_tables.movements(report.baseline, limit)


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
    news = [case for case in cases if standing(case) != "known"]
    # Known failures rank last, so all that follow the first are known too.
    known = _not_passing(report) - len(news) if len(news) < len(cases) else 0
    worst = news or (cases if report.verdict == "fail" else [])
    shown = examples(report)
    # A few failures all fit, and those that share only a check may differ in all else.
    if len(worst) > _MOST_CASES and _tells_apart(report.groups):
        others = {case.id for case in worst}
        for group in report.groups:
            others.difference_update(group.cases)
        worst = [case for case in worst if case.id in others]
    worst = [*{case.id: case for case in (*shown, *worst)}.values()]
    lines = accumulate(plain_text(case_blocks(case)).count("\n") + 3 for case in worst)
    fitting = min(_MOST_CASES, sum(total <= _MOST_CASE_LINES for total in lines))
    return worst[: max(1, len(shown), fitting)], known


def _tells_apart(groups: Sequence[Group]) -> bool:
    return len(groups) > 1 or any(group.kind != "check" for group in groups)


def _not_passing(report: Report) -> int:
    return report.counts.failed + report.counts.ungraded


def _excerpt(report: Report, worst: list[CaseReport], known: int) -> Excerpt:
    total = _not_passing(report)
    title = "Cases that do not pass"
    if known and total == len(worst) + known:
        title += f", besides {count(known, 'known failure')}"
    elif total > len(worst) and _tells_apart(report.groups):
        every = len(worst) >= len(report.groups)
        title = "An example of each group" if every else "Examples of the largest groups"
    elif total > len(worst):
        title = f"Worst {len(worst)} of {total:,} cases that do not pass"
    details = [case_detail(report, case) for case in worst]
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
        yield from step("Rerun one case", "run", *rerun_options(report, worst[0]))
    if _not_passing(report) > len(worst) > 0:
        yield from step("See every case", "view", "--run", report.run)
    if _can_be_blamed(report):
        yield from step("Find the commit and the lines that broke it", "blame")
    baseline = report.baseline
    if baseline and baseline.loosened:
        yield from step("If the changes to the standard are meant, accept them", "accept")
    if report.is_partial or report.counts.ungraded:
        return
    if baseline is None:
        yield from step("Record a baseline, so that only what gets worse fails", "baseline update")
    elif report.verdict == "fail":
        # A floor that is missed stays missed, whatever the baseline is.
        worse = [*baseline.broken, *baseline.failing]
        if baseline.broken and len(worse) <= _MOST_ACCEPTED:
            named = [word for case in worse for word in ("--case", case)]
            yield from step("If the change is meant, accept it", "accept", *named)
        elif baseline.broken or any(drop.confirmed for drop in baseline.regressions):
            yield from step("If the change is meant, accept it", "baseline update")
    elif baseline.fixed:
        yield from step("Keep the gain, so that losing it fails the build", "accept", "--fixed")
    elif baseline.added and not baseline.loosened:
        yield from step("Add the new cases to the baseline", "accept")


def _can_be_blamed(report: Report) -> bool:
    found = report.baseline
    if report.verdict != "fail" or report.purpose != "run" or not (found and report.commit):
        return False
    return bool(report.baseline_commit and (found.broken or found.failing))
