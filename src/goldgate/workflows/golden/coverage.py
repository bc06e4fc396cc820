"""`golden coverage`: what each agent's cases cover, and what they leave out."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.folders import agent_folders, agent_of, read_metadata
from goldgate.cases.tables import loose
from goldgate.gate.scores import DEFAULT_AGENT
from goldgate.plurals import count, first_few
from goldgate.records import Verdict
from goldgate.reports.page import (
    Abridged,
    Bar,
    Bars,
    Block,
    Code,
    Fields,
    Heading,
    Outcome,
    Page,
    Text,
)
from goldgate.reports.wording import Row, table
from goldgate.suite.settings import SUITE_NAMES
from goldgate.suite.spec import CoverageSpec
from goldgate.suite.suite import Suite
from goldgate.workflows.golden.census import (
    Tally,
    count_cases,
    exact_counts,
    reconcile,
    spelling_of,
)

CATEGORIES = ("happy_path", "edge_case", "error_case", "complex")
GapKind = Literal["minimum", "target", "skill", "scenario", "category"]

_CATEGORY_WORDS = {
    spelling + plural: name
    for name in CATEGORIES
    for spelling in (loose(name), name.split("_")[0], f"{name.split('_')[0]}scenario")
    for plural in ("", "s")
}
_SHOWN = 20


class AgentCoverage(Struct):
    cases: int
    minimum: int | None
    target: int | None
    skills: dict[str, int]
    scenarios: dict[str, int]
    categories: dict[str, int]
    difficulties: dict[str, int]


class Gap(Struct):
    agent: str
    kind: GapKind
    name: str
    """This is the skill, scenario or category that has no case, or the number of cases to reach."""
    command: str


class Coverage(Struct):
    cases: int
    agents: dict[str, AgentCoverage]
    gaps: list[Gap]
    proposed: int = 0
    """This many cases are not counted until someone approves them."""


def measure_coverage(suite: Suite) -> Coverage:
    """Count the cases that a run would gate on."""
    golden = GoldenSet(suite)
    left_out = golden.left_out
    statuses: Counter[str | None] = Counter()

    def is_counted(entry: Entry) -> bool:
        statuses[entry.status] += 1
        return entry.status not in left_out

    census = count_cases(filter(is_counted, golden.entries()))
    folders = [
        (agent_of(folder, root) or DEFAULT_AGENT, folder)
        for root in golden.folders
        for folder in agent_folders(root)
    ]
    listed = [
        name
        for root in golden.folders
        for name in (read_metadata(root).data.get("statistics") or {}).get("by_agent") or ()
    ]
    names = {*census.agents, *suite.coverage, *suite.agents, *dict(folders), *listed}
    agents = {
        name: _of_agent(
            census.agents[name],
            suite.coverage.get(name) or CoverageSpec(),
            [folder for agent, folder in folders if agent == name],
        )
        for name in sorted(names or [DEFAULT_AGENT])
    }
    gaps = [gap for name, agent in agents.items() for gap in _gaps(suite, name, agent)]
    return Coverage(
        sum(agent.cases for agent in agents.values()), agents, gaps, statuses["proposed"]
    )


def describe_coverage(coverage: Coverage, *, check: bool = False) -> Page:
    """Return the page. With `check`, an agent below its minimum fails."""
    short = {
        gap.agent: f"{gap.agent} has {count(coverage.agents[gap.agent].cases, 'case')}, "
        f"below its minimum of {gap.name}"
        for gap in coverage.gaps
        if gap.kind == "minimum"
    }
    reasons = list(short.values())
    verdict: Verdict | None = None
    if check:
        verdict = "fail" if short else "pass"
        if not any(agent.minimum for agent in coverage.agents.values()):
            reasons = ["no agent has a `minimum` under `coverage`"]
    rows = [_summary_row(name, agent) for name, agent in coverage.agents.items()]
    summary = table(rows)
    totals = [_total_bar(name, agent) for name, agent in coverage.agents.items()]
    blocks: list[Block] = [Abridged([summary], [Bars({"cases by agent": totals}), summary])]
    if coverage.proposed:
        blocks.append(Text(f"Not counted: {count(coverage.proposed, 'proposed case')}.", "dim"))
    for name, agent in coverage.agents.items():
        blocks += [Heading(name), _details(agent)]
        blocks += _gap_blocks([gap for gap in coverage.gaps if gap.agent == name], agent)
    return Page(
        title=f"Coverage: {count(coverage.cases, 'case')}, {count(len(coverage.gaps), 'gap')}",
        data=coverage,
        verdict=verdict,
        reasons=reasons,
        blocks=blocks,
        outcomes=lambda: [
            Outcome(name, "failed" if check and name in short else "passed", short.get(name, ""))
            for name in coverage.agents
        ],
    )


def suite_arguments(suite: Suite) -> list[str]:
    """Return the words that name this suite in a command. The current folder's needs none."""
    path = suite.folder if suite.path.name == SUITE_NAMES[0] else suite.path
    if path.resolve() == Path.cwd():
        return []
    return [str(path)]


def _of_agent(tally: Tally, wanted: CoverageSpec, folders: list[Path]) -> AgentCoverage:
    def counts(key: str, labelled: Counter[str], required: Iterable[str]) -> dict[str, int]:
        written = (read_metadata(folder).data.get(key) or {} for folder in folders)
        declared = {name: number for each in written for name, number in each.items()}
        declared = {spelling_of(name, declared): 0 for name in required} | declared
        return reconcile(declared, labelled, tally.cases) or exact_counts(declared, labelled)

    categories = dict.fromkeys(CATEGORIES, 0)
    for written, number in tally.categories.items():
        name = _CATEGORY_WORDS.get(loose(written), written)
        categories[name] = categories.get(name, 0) + number
    return AgentCoverage(
        tally.cases,
        wanted.minimum,
        wanted.target,
        counts("skill_coverage", tally.skills, wanted.skills),
        counts("scenario_coverage", tally.scenarios, wanted.scenarios),
        categories,
        dict(tally.difficulties),
    )


def _gaps(suite: Suite, name: str, agent: AgentCoverage) -> Iterator[Gap]:
    def command(*options: str) -> str:
        words = ["goldgate", "golden", "add", *suite_arguments(suite)]
        if name != DEFAULT_AGENT:
            words += ["--agent", name]
        return shlex.join([*words, *options, "--input", "YOUR INPUT"])

    if agent.cases < (agent.minimum or 0):
        yield Gap(name, "minimum", str(agent.minimum), command())
    if agent.cases < (agent.target or 0):
        yield Gap(name, "target", str(agent.target), command())
    kinds: dict[GapKind, dict[str, int]] = {
        "skill": agent.skills,
        "scenario": agent.scenarios,
        "category": agent.categories,
    }
    for kind, counts in kinds.items():
        for missing in (each for each, number in counts.items() if not number):
            yield Gap(name, kind, missing, command(f"--{kind}", missing))


def _state(agent: AgentCoverage) -> Text:
    if agent.cases < (agent.minimum or 0):
        return Text("below minimum", "bad")
    if agent.cases < (agent.target or 0):
        return Text("below target", "warn")
    if agent.minimum is None and agent.target is None:
        return Text("no goal set", "dim")
    return Text("met", "good")


def _total_bar(name: str, agent: AgentCoverage) -> Bar:
    goals = {"minimum": agent.minimum, "target": agent.target}
    given = {goal: number for goal, number in goals.items() if number}
    return Bar(name, agent.cases, _state(agent).tone if given else None, given)


def _summary_row(name: str, agent: AgentCoverage) -> Row:
    return {
        "agent": name,
        "cases": f"{agent.cases:,}",
        "minimum": "-" if agent.minimum is None else f"{agent.minimum:,}",
        "target": "-" if agent.target is None else f"{agent.target:,}",
        "state": _state(agent),
    }


def _details(agent: AgentCoverage) -> Abridged:
    def listed(counts: Mapping[str, int]) -> str:
        return first_few(list(counts), _SHOWN, lambda name: f"{name} {counts[name]:,}")

    rows = {
        "skills": agent.skills,
        "scenarios": agent.scenarios,
        "categories": agent.categories,
        "difficulty": agent.difficulties,
    }
    rows = {label: counts for label, counts in rows.items() if counts}
    bars = {
        label: [Bar(name, number, None if number else "warn") for name, number in counts.items()]
        for label, counts in rows.items()
    }
    return Abridged([Fields([(label, listed(each)) for label, each in rows.items()])], [Bars(bars)])


def _gap_blocks(gaps: list[Gap], agent: AgentCoverage) -> Iterator[Block]:
    for gap in gaps[:_SHOWN]:
        if gap.kind in ("minimum", "target"):
            needed = count(int(gap.name) - agent.cases, "more case")
            text = f"Gap: {needed} to reach the {gap.kind} of {gap.name}:"
        else:
            text = f"Gap: no case for the {gap.kind} {gap.name}:"
        yield Text(text, "bad" if gap.kind == "minimum" else "warn")
        yield Code(gap.command)
    if len(gaps) > _SHOWN:
        yield Text(f"and {count(len(gaps) - _SHOWN, 'more gap')}; --format json lists all", "dim")
