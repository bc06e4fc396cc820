"""A suite's runs over time: the trend of each slice, and the cases that cannot be trusted."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from goldgate.baselines.files import Baseline
from goldgate.baselines.pooling import slide
from goldgate.errors import InputError
from goldgate.gate.findings import SliceChange
from goldgate.gate.scores import slice_name
from goldgate.plurals import count, first_few, format_change
from goldgate.records import Verdict
from goldgate.reports.page import VERDICT_TONES, Abridged, Block, Heading, Link, Page, Table, Text
from goldgate.reports.run_tables import rate_interval, score_trend, shows_trend
from goldgate.reports.wording import one_line, percent, score
from goldgate.store.results import CaseReport, Report
from goldgate.suite.spec import GateSpec

_MOST_FLAKY = 100


class RunLine(Struct):
    run: str
    plan: str
    timestamp: str
    commit: str | None
    dirty: bool
    purpose: str
    only: list[str]
    verdict: str
    cases: int
    score: float | None
    pass_rate: float | None


class SliceTrend(Struct):
    field: str
    value: str
    scores: list[float | None]
    """One for each of `trend_runs`."""


class Flakiness(Struct, gc=False):
    """A case's record since it was last edited."""

    id: str
    runs: int = 0
    mixed_runs: int = 0
    """Runs in which it both passed and failed."""
    flips: int = 0
    """Times that its status was not that of the run before."""
    trials: int = 0
    passed: int = 0


class History(Struct, kw_only=True):
    schema: int = 1
    runs: list[RunLine]
    trend_runs: list[str]
    """The runs of the whole set in which the agent was called."""
    slices: list[SliceTrend]
    flakiest: list[Flakiness]


def is_listed(plan: str) -> bool:
    """False for a plan whose trials mix versions of the code, so that its scores mean nothing."""
    return not plan.endswith((".control", ".blame", ".mutate"))


def describe_history(reports: Sequence[Report], fields: Sequence[str]) -> Page:
    """The runs come oldest first. `fields` are those whose slices get a trend."""
    # The runs of different plans are listed, but make no trend together.
    alike = reports if len({report.plan for report in reports}) == 1 else []
    whole = [report for report in alike if shows_trend(report)]
    history = History(
        runs=[_run_line(report) for report in reports],
        trend_runs=[report.run for report in whole],
        slices=_slice_trends(whole),
        flakiest=flakiest_cases([report for report in alike if report.purpose != "regrade"]),
    )
    blocks: list[Block] = [runs_table(reports)] if reports else []
    if len(whole) > 1:
        title = Heading(f"Score over {len(whole)} runs")
        short, full = (score_trend(whole, fields, limit) for limit in (12, 60))
        blocks = [Abridged([*blocks, title, short], [title, full, Heading("Runs"), *blocks])]
    if flaky := history.flakiest:
        tables = Abridged([_flaky_table(flaky[:10])], [_flaky_table(flaky)])
        blocks += [Heading("Flakiest cases"), tables]
    reasons = [] if reports else ["No run is stored here yet. Start one with `goldgate run`."]
    return Page(
        title=f"History of {count(len(reports), 'run')}",
        reasons=reasons,
        data=history,
        blocks=blocks,
    )


class SlideCheck(Struct, kw_only=True):
    schema: int = 1
    verdict: Verdict
    reasons: list[str]
    baseline: str
    runs: list[str]
    """Those that were pooled."""
    declines: list[SliceChange]
    broken: list[str]
    notes: list[str]


def check_history(reports: Sequence[Report], baseline: Baseline | None, gate: GateSpec) -> Page:
    """Whether the runs since the baseline together show a decline. It calls no agent."""
    if baseline is None or not baseline.has_cases:
        fix = "record one with `goldgate baseline update`"
        raise InputError("there is no baseline with each case's trials to check against", fix)
    unique = {report.run: report for report in sorted(reports, key=lambda each: each.run)}
    since = [run for run in unique.values() if shows_trend(run) and _is_later(run, baseline)]
    # What failed a build and was then mended is no part of a slide.
    mended = max((run.run for run in since if run.verdict == "pass"), default="")
    runs = [run for run in since if run.verdict != "fail" or run.run > mended]
    notes = [
        f"Left out: {count(n, 'failed run')} before a pass." for n in [len(since) - len(runs)] if n
    ]
    found = slide(runs, baseline, gate)
    against = f"since baseline {baseline.version}"
    verdict: Verdict = "pass"
    reasons = [f"{count(len(runs), 'run')} {against} together confirm no decline"]
    if found.drops or found.broken:
        verdict = "fail"
        reasons = [
            f"{slice_name(drop.key)} {drop.metric.replace('_', ' ')} slid "
            f"{format_change(drop.baseline, drop.current)} over the last {count(found.runs, 'run')}"
            for drop in found.drops[:5]
        ]
        if found.broken:
            reasons.append(
                f"{count(len(found.broken), 'case')} broke ({first_few(found.broken, 5)})"
            )
    elif not runs:
        verdict, reasons = "inconclusive", [f"there is no run of the whole set {against}"]
    elif 2 * found.compared < baseline.case_count:
        verdict = "inconclusive"
        reasons = [
            f"only {found.compared:,} of the baseline's {baseline.case_count:,} cases compare"
        ]
    if verdict == "pass" and runs[-1].verdict != "pass":
        reasons.append(f"the latest run did not pass by itself: {runs[-1].reasons[0]}")
    data = SlideCheck(
        verdict=verdict,
        reasons=reasons,
        baseline=baseline.version,
        runs=[run.run for run in runs],
        declines=[drop.change() for drop in found.drops],
        broken=[*found.broken],
        notes=notes,
    )
    blocks: list[Block] = [*map(Text, notes)]
    blocks += [score_trend(runs, gate.by), runs_table(runs[-20:])] if runs else []
    return Page(title="history", data=data, verdict=verdict, reasons=reasons, blocks=blocks)


def _is_later(run: Report, baseline: Baseline) -> bool:
    # Ids sort by time, and are finer than timestamps.
    return run.run > max(baseline.runs) if baseline.runs else run.timestamp >= baseline.timestamp


def flakiest_cases(reports: Sequence[Report]) -> list[Flakiness]:
    """Those that went both ways within a run, or back and forth between runs."""
    # Only a case that has failed can be flaky, and the others may be a million.
    failed = {
        case.id
        for report in reports
        for case in report.cases
        if any(trial.score is not None and not trial.passed for trial in case.trials)
    }
    records: dict[str, Flakiness] = {}
    last: dict[str, tuple[str, str]] = {}
    for case in _evidence(reports, failed):
        hashes = case.true_hashes()
        earlier_hashes, status = last.get(case.id, ("", ""))
        if hashes != earlier_hashes:
            records[case.id], status = Flakiness(case.id), case.status
        last[case.id] = hashes, case.status
        passes = [trial.passed for trial in case.trials if trial.score is not None]
        record = records[case.id]
        record.runs += 1
        record.mixed_runs += len(set(passes)) > 1
        record.flips += case.status != status
        record.trials += len(passes)
        record.passed += sum(passes)
    flaky = (record for record in records.values() if record.mixed_runs or record.flips > 1)
    return sorted(flaky, key=lambda one: (-one.mixed_runs - one.flips, one.id))[:_MOST_FLAKY]


def _evidence(reports: Sequence[Report], ids: set[str]) -> Iterator[CaseReport]:
    """A case that the gate held against a change says nothing about chance."""
    for report in reports if ids else ():
        blamed = ("broken", "failing") if report.verdict == "fail" else ("broken",)
        for case in report.cases:
            if case.id in ids and case.status != "ungraded" and case.finding not in blamed:
                yield case


def _run_line(report: Report) -> RunLine:
    names = set(RunLine.__struct_fields__) - {"cases"}
    return RunLine(cases=report.counts.cases, **{name: getattr(report, name) for name in names})


def _slice_trends(reports: Sequence[Report]) -> list[SliceTrend]:
    trends: dict[tuple[str, str], SliceTrend] = {}
    for index, report in enumerate(reports):
        for part in report.slices:
            if (key := (part.field, part.value)) not in trends:
                trends[key] = SliceTrend(*key, [None] * len(reports))
            trends[key].scores[index] = part.score
    return list(trends.values())


def runs_table(reports: Sequence[Report]) -> Table:
    is_mixed = len({report.plan for report in reports}) > 1

    def row(report: Report) -> list[str | Text]:
        verdict = Text(report.verdict, VERDICT_TONES[report.verdict])
        remark = f"only {' '.join(report.only)}" if report.only else report.subset or ""
        commit = report.commit[:9] + "+" * report.dirty if report.commit else "-"
        if report.purpose == "baseline" or (report.verdict == "pass" and not report.gated):
            verdict = Text("baseline" if report.purpose == "baseline" else "measured", "dim")
        return [
            Link(report.run, to={"run": report.run}),
            report.plan if is_mixed else commit,
            verdict,
            f"{report.counts.cases:,}",
            score(report.score),
            percent(report.pass_rate),
            rate_interval(report.pass_rate, report.pass_rate_interval),
            Text(one_line("regrade" if report.purpose == "regrade" else remark, 40), "dim"),
        ]

    columns = ["run", "plan" if is_mixed else "commit", "verdict", "cases", "score", "pass rate"]
    columns += ["95% interval", ""]
    return Table(columns, [row(report) for report in reports])


def _flaky_table(flaky: Sequence[Flakiness]) -> Table:
    rows = [
        [one_line(c.id, 50), f"{c.passed}/{c.trials}", f"{c.mixed_runs}/{c.runs}", str(c.flips)]
        for c in flaky
    ]
    return Table(["case", "trials passed", "runs with both results", "flips between runs"], rows)
