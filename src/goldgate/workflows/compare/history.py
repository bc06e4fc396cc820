"""A suite's runs over time: the trend of each slice, and the cases that cannot be trusted."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from goldgate.baselines.files import Baseline
from goldgate.baselines.pooling import Slide, is_since, slide
from goldgate.baselines.provenance import CodeVersion
from goldgate.errors import InputError
from goldgate.gate.findings import SliceChange
from goldgate.gate.scores import slice_name
from goldgate.plurals import count, first_few, format_change
from goldgate.records import Verdict
from goldgate.reports.page import VERDICT_TONES, Abridged, Block, Heading, Link, Page, Table, Text
from goldgate.reports.run_page import score_trend, shows_trend
from goldgate.reports.wording import Row, rate_estimate, score, short_id, table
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
    """This has one score for each of `trend_runs`."""


class Flakiness(Struct, gc=False):
    """This is a case's record since it was last edited."""

    id: str
    runs: int = 0
    mixed_runs: int = 0
    """The case both passed and failed in this many runs."""
    flips: int = 0
    """Its status differed from that of the run before this many times."""
    trials: int = 0
    passed: int = 0


class History(Struct, kw_only=True):
    schema: int = 1
    runs: list[RunLine]
    trend_runs: list[str]
    """These runs called the agent on the whole set."""
    slices: list[SliceTrend]
    flakiest: list[Flakiness]


def is_listed(plan: str) -> bool:
    """Return False for a plan that mixes versions of the code, whose scores mean nothing."""
    return not plan.endswith((".control", ".blame", ".mutate"))


def describe_history(reports: Sequence[Report], fields: Sequence[str]) -> Page:
    """Describe these runs, oldest first, with a trend for each slice of the `fields`."""
    # The runs of different plans are listed, but make no trend together.
    alike: Sequence[Report] = ()
    if len({report.plan for report in reports}) == 1:
        alike = reports
    whole = [report for report in alike if shows_trend(report)]
    history = History(
        runs=[_run_line(report) for report in reports],
        trend_runs=[report.run for report in whole],
        slices=_slice_trends(whole),
        flakiest=flakiest_cases([report for report in alike if report.purpose != "regrade"]),
    )
    title = f"History of {count(len(reports), 'run')}"
    if not reports:
        reason = "No run is stored here yet. Start one with `goldgate run`."
        return Page(title=title, reasons=[reason], data=history, blocks=[])

    runs = runs_table(reports)
    blocks: list[Block] = [runs]
    if len(whole) > 1:
        heading = Heading(f"Score over {len(whole)} runs")
        short: list[Block] = [runs, heading, score_trend(whole, fields, 12)]
        full: list[Block] = [heading, score_trend(whole, fields, 60), Heading("Runs"), runs]
        blocks = [Abridged(short, full)]
    if history.flakiest:
        tables = Abridged([_flaky_table(history.flakiest[:10])], [_flaky_table(history.flakiest)])
        blocks += [Heading("Flakiest cases"), tables]
    return Page(title=title, data=history, blocks=blocks)


class SlideCheck(Struct, kw_only=True):
    schema: int = 1
    verdict: Verdict
    reasons: list[str]
    baseline: str
    runs: list[str]
    """These runs were pooled."""
    declines: list[SliceChange]
    broken: list[str]
    notes: list[str]


def check_history(
    reports: Sequence[Report], baseline: Baseline | None, gate: GateSpec, damaged: int = 0
) -> Page:
    """Say whether the runs since the baseline together show a decline. It calls no agent.

    `damaged` is the number of stored runs that could not be read, any of which may have shown one.
    """
    if baseline is None or not baseline.has_cases:
        fix = "record one with `goldgate baseline update`"
        raise InputError("there is no baseline with each case's trials to check against", fix)
    runs, notes = _runs_to_pool(reports, baseline)
    found = slide(runs, baseline, gate)
    since = f"since baseline {baseline.version}"

    verdict: Verdict = "inconclusive"
    if found.drops or found.broken:
        verdict = "fail"
        reasons = _declines(found)
    elif damaged:
        reasons = [f"{count(damaged, 'stored run')} could not be read"]
    elif not runs:
        reasons = [f"there is no run of the whole set {since}"]
        if any(report.replayed_cases for report in reports):
            notes.append("Replayed trials are no fresh evidence. `goldgate run --live` gives some.")
    elif 2 * found.compared < baseline.case_count:
        total = baseline.case_count
        reasons = [f"only {found.compared:,} of the baseline's {total:,} cases compare"]
    else:
        verdict = "pass"
        reasons = [f"{count(len(runs), 'run')} {since} together confirm no decline"]
        if runs[-1].verdict != "pass":
            reasons.append(f"the latest run did not pass by itself: {runs[-1].reasons[0]}")

    data = SlideCheck(
        verdict=verdict,
        reasons=reasons,
        baseline=baseline.version,
        runs=[run.run for run in runs],
        declines=[drop.change() for drop in found.drops],
        broken=list(found.broken),
        notes=notes,
    )
    blocks: list[Block] = [Text(note) for note in notes]
    if runs:
        blocks += [score_trend(runs, gate.by), runs_table(runs[-20:])]
    return Page(title="history", data=data, verdict=verdict, reasons=reasons, blocks=blocks)


def _runs_to_pool(reports: Sequence[Report], baseline: Baseline) -> tuple[list[Report], list[str]]:
    """Return the runs that are evidence, oldest first, and a note on any that are left out."""
    by_id = {report.run: report for report in reports}
    since = [by_id[run] for run in sorted(by_id) if is_since(by_id[run], baseline)]
    notes = []

    # A version that was recorded on a branch is older than the runs that came before its merge.
    held = [run for run in since if not run.baseline or run.baseline.version == baseline.version]
    if len(held) < len(since):
        notes.append(f"Left out: {count(len(since) - len(held), 'run')} against another baseline.")

    passes = [run for run in held if run.verdict == "pass"]
    runs = [run for run in held if not _was_fixed(run, passes)]
    if len(runs) < len(held):
        failed = count(len(held) - len(runs), "failed run")
        notes.append(f"Left out: {failed} whose fault a change of the code has fixed.")
    return runs, notes


def _was_fixed(run: Report, passes: Sequence[Report]) -> bool:
    """Return True if the run failed for a fault that is gone, and so is no part of a slide.

    A pass alone does not show that, since a flaky agent fails and passes by turns. The code must
    have changed, and no pass since may show one of the run's broken cases failing anew.
    """
    later = [each for each in passes if each.run > run.run]
    if run.verdict != "fail" or not later:
        return False
    if any(_code_of(each) == _code_of(run) for each in later):
        return False
    if not run.baseline:
        return True
    broken = {*run.baseline.broken, *run.baseline.failing}
    for each in later:
        if not each.baseline or broken.isdisjoint(each.baseline.flaky):
            continue
        suspects = broken.intersection(each.baseline.flaky)
        for case in each.cases:
            if case.id in suspects and case.before and case.before.passed == case.before.trials:
                return False
    return True


def _code_of(run: Report) -> CodeVersion:
    return CodeVersion(run.commit, run.provenance.code)


def _declines(found: Slide) -> list[str]:
    reasons = []
    for drop in found.drops[:5]:
        what = f"{slice_name(drop.key)} {drop.metric.replace('_', ' ')}"
        change = format_change(drop.baseline, drop.current)
        reasons.append(f"{what} slid {change} over the last {count(found.runs, 'run')}")
    if found.broken:
        reasons.append(f"{count(len(found.broken), 'case')} broke ({first_few(found.broken, 5)})")
    return reasons


def flakiest_cases(reports: Sequence[Report]) -> list[Flakiness]:
    """Return the cases that went both ways within a run, or back and forth between runs."""
    # Only a case that has failed can be flaky, and the others may be a million.
    failed = set()
    for report in reports:
        for case in report.cases:
            if any(trial.score is not None and not trial.passed for trial in case.trials):
                failed.add(case.id)
    if not failed:
        return []

    records: dict[str, Flakiness] = {}
    last: dict[str, tuple[str, str]] = {}
    for case in _left_to_chance(reports, failed):
        hashes = case.true_hashes()
        earlier_hashes, earlier_status = last.get(case.id, ("", ""))
        last[case.id] = hashes, case.status
        if hashes != earlier_hashes:
            records[case.id] = Flakiness(case.id)
        elif case.status != earlier_status:
            records[case.id].flips += 1
        passes = [trial.passed for trial in case.trials if trial.score is not None]
        record = records[case.id]
        record.runs += 1
        record.trials += len(passes)
        record.passed += sum(passes)
        if len(set(passes)) > 1:
            record.mixed_runs += 1
    flaky = [record for record in records.values() if record.mixed_runs or record.flips > 1]
    flaky.sort(key=lambda record: (-record.mixed_runs - record.flips, record.id))
    return flaky[:_MOST_FLAKY]


def _left_to_chance(reports: Sequence[Report], ids: set[str]) -> Iterator[CaseReport]:
    """Yield these cases from each run, except where the gate held one against a change."""
    for report in reports:
        blamed = {"broken"}
        if report.verdict == "fail":
            blamed.add("failing")
        for case in report.cases:
            if case.id not in ids or case.is_replayed:
                continue
            if case.status != "ungraded" and case.finding not in blamed:
                yield case


def _run_line(report: Report) -> RunLine:
    names = set(RunLine.__struct_fields__) - {"cases"}
    return RunLine(cases=report.counts.cases, **{name: getattr(report, name) for name in names})


def _slice_trends(reports: Sequence[Report]) -> list[SliceTrend]:
    trends: dict[tuple[str, str], SliceTrend] = {}
    for index, report in enumerate(reports):
        for part in report.slices:
            key = part.field, part.value
            if key not in trends:
                trends[key] = SliceTrend(*key, [None] * len(reports))
            trends[key].scores[index] = part.score
    return list(trends.values())


def runs_table(reports: Sequence[Report]) -> Table:
    """Return a row for each run. Runs of several plans show their plan, and not their commit."""
    source = "commit"
    if len({report.plan for report in reports}) > 1:
        source = "plan"
    return table(_run_row(report, source) for report in reports)


def _run_row(report: Report, source: str) -> Row:
    origin = "-"
    if source == "plan":
        origin = report.plan
    elif report.commit:
        origin = report.commit[:9]
        if report.dirty:
            origin += "+"

    verdict = Text(report.verdict, VERDICT_TONES[report.verdict])
    if report.purpose == "baseline":
        verdict = Text("baseline", "dim")
    elif report.verdict == "pass" and not report.gated:
        verdict = Text("measured", "dim")

    remark = report.subset or ""
    if report.purpose == "regrade":
        remark = "regrade"
    elif report.only:
        remark = f"only {' '.join(report.only)}"
    elif report.replayed_cases:
        remark = f"{report.replayed_cases:,} replayed"

    return {
        "run": Link(report.run, to={"run": report.run}),
        source: origin,
        "verdict": verdict,
        "cases": f"{report.counts.cases:,}",
        "score": score(report.score),
        "pass rate": rate_estimate(report.pass_rate, report.pass_rate_interval),
        "": Text(short_id(remark), "dim"),
    }


def _flaky_table(flaky: Sequence[Flakiness]) -> Table:
    return table(
        {
            "case": case.id,
            "trials passed": f"{case.passed}/{case.trials}",
            "runs with both results": f"{case.mixed_runs}/{case.runs}",
            "flips between runs": str(case.flips),
        }
        for case in flaky
    )
