"""Describe baselines as pages."""

from collections import Counter
from collections.abc import Sequence

from goldgate.baselines.files import AgentScores, Baseline, Head
from goldgate.baselines.pooling import Accepted
from goldgate.gate.guards import Guards
from goldgate.plurals import count
from goldgate.reports import wording
from goldgate.reports.page import Block, Page, Table, Text
from goldgate.reports.wording import Row, table
from goldgate.stats.evidence import Count


def describe_baseline(baseline: Baseline, accepted: Sequence[Accepted] | None = None) -> Page:
    """Return a baseline's page. `accepted` is given for one that was just recorded."""
    just_recorded = accepted is not None
    failing: list[str] = []
    flaky: dict[str, Count] = {}
    tally: Counter[Count] = Counter()
    for case in baseline.cases():
        passes = sum(case.passed)
        failures = len(case.passed) - passes
        tally[passes, failures] += 1
        if passes and failures:
            flaky[case.id] = passes, failures
        elif failures:
            failing.append(case.id)
    summary = "It has only aggregate scores."
    if baseline.has_cases:
        summary = (
            f"{count(baseline.case_count, 'case')}: score {wording.score(baseline.score)}, "
            f"pass rate {wording.percent(baseline.pass_rate)}."
        )
    blocks: list[Block] = [Text(summary), table(_rows(baseline))]
    if len(baseline.checks) > 1:
        rows = [
            {"check": name, "score": wording.score(score)}
            for name, score in baseline.checks.items()
        ]
        blocks.append(table(rows))
    blocks += [_comparison(earlier) for earlier in accepted or ()]
    for label, ids in (("Never passed", failing), ("Flaky", [*flaky])):
        if ids:
            blocks.append(Text(f"{label} ({len(ids):,}): {wording.some_of(ids)}", "warn"))
    guards = Guards(tally)
    if unguarded := [id for id in flaky if not guards.can_guard(flaky[id])]:
        text = (
            f"Too flaky to guard ({len(unguarded):,}): {wording.some_of(unguarded)}. The build "
            "would not fail if one of these stopped passing. If that may be bad luck, run "
            "`goldgate baseline extend --trials 15` before you change the agent."
        )
        blocks.append(Text(text, "warn"))
    if just_recorded:
        folder = baseline.source.place.folder
        blocks.append(Text(f"Review and commit the changes in {folder}.", "dim"))
    else:
        blocks.append(Text(f"Recorded {baseline.timestamp}, commit {_commit(baseline)}.", "dim"))
    if baseline.acceptances:
        blocks.append(_acceptances_table(baseline))
    data = baseline.head() | {"failing": failing, "flaky": [*flaky], "accepted": accepted or []}
    data["acceptances"] = [each.head() for each in baseline.acceptances]
    return Page(
        title=f"{'Recorded baseline' if just_recorded else 'Baseline'} {baseline.version}",
        data=data,
        blocks=blocks,
    )


def _acceptances_table(baseline: Baseline) -> Table:
    rows = []
    for each in baseline.acceptances:
        rows.append(
            {
                "acceptance": each.id,
                "commit": _commit(each),
                "reason": wording.one_line(each.reason or "", 60),
            }
        )
    return table(rows)


def _comparison(earlier: Accepted) -> Text:
    text = (
        f"Against {earlier.version}, on {count(earlier.cases, 'case')}: score "
        f"{wording.score(earlier.baseline_score)} -> {wording.score(earlier.score)} "
        f"({wording.change(earlier.delta)})."
    )
    if earlier.lost:
        lost = wording.some_of(earlier.lost)
        text += f" Passed then, and failing now ({len(earlier.lost):,}): {lost}"
    return Text(text, "warn" if earlier.lost or earlier.delta < 0 else None)


def describe_baselines(baselines: Sequence[Baseline], current: Baseline | None) -> Page:
    version = current.version if current else None
    rows = [
        {
            "version": f"{each.version} (current)" if each.version == version else each.version,
            "recorded": each.timestamp,
            "commit": _commit(each),
            "cases": f"{each.case_count:,}" if each.has_cases else "-",
            "score": wording.score(each.score),
            "pass rate": wording.percent(each.pass_rate),
        }
        for each in baselines
    ]
    listing: Block = Text("None yet. Record one with `goldgate baseline update`.")
    if rows:
        listing = table(rows)
    data = {"current": version, "baselines": [each.head() for each in baselines]}
    return Page(title="Baselines", data=data, blocks=[listing])


def _rows(baseline: Baseline) -> list[Row]:
    rows: list[Row] = []
    for agent, entry in baseline.scores.items():
        scores = entry if isinstance(entry, AgentScores) else AgentScores(entry)
        rows.append({"agent": agent, "skill": "", "score": wording.score(scores.overall)})
        for skill, score in scores.by_skill.items():
            rows.append({"skill": skill, "score": wording.score(score)})
    return rows


def _commit(baseline: Head) -> str:
    commit = (baseline.commit or "none")[:9]
    return f"{commit} (dirty)" if baseline.dirty else commit
