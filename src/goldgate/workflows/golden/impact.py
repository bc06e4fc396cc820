"""What a new case means for the baseline and for the next run."""

import shlex
from dataclasses import replace
from statistics import fmean
from typing import Literal

from msgspec import Struct

from goldgate.baselines.files import Baseline, BaselineFolder
from goldgate.cases.cases import GoldenSet
from goldgate.errors import InputError, Unavailable
from goldgate.gate.scores import DEFAULT_AGENT
from goldgate.records import GoldenExample, Trial
from goldgate.reports.page import Block, Bullets, Code, Heading, Page, Text
from goldgate.reports.wording import score
from goldgate.suite.suite import Suite
from goldgate.workflows.golden.adding import Saved
from goldgate.workflows.golden.answers import one_trial
from goldgate.workflows.golden.coverage import suite_arguments


class Impact(Struct):
    status: Literal["pass", "fail", "unknown"]
    """This says how the agent's reply does on the new case."""
    score: float | None = None
    reason: str = ""
    baseline: str | None = None
    agent_score: float | None = None
    """This is the agent's score in the baseline."""
    agent_score_with_case: float | None = None


def assess(
    suite: Suite,
    case: GoldenExample,
    trial: Trial | None,
    output: str | None,
    match: str,
) -> Impact:
    """Grade the reply that the case started from, and set it beside the baseline's scores."""
    kept = trial is not None and output == trial.text.rstrip("\n")
    impact = _graded(suite, case, trial, match if kept else None)
    try:
        if baseline := BaselineFolder(suite.folder / suite.baselines).current():
            _project(impact, baseline, suite, case)
    except InputError as error:  # A damaged baseline is no reason to refuse the case.
        impact.reason = f"{impact.reason} The baseline cannot be read: {error}".strip()
    return impact


def describe_added(suite: Suite, saved: Saved, impact: Impact, warnings: list[str]) -> Page:
    case = saved.case
    review = ["goldgate", "golden", "review", *suite_arguments(suite), "--approve", case.id]
    when = "once it is approved" if "pending" in GoldenSet(suite).left_out else "from now on"
    blocks: list[Block] = [
        Bullets([str(file) for file in saved.files]),
        Heading("Effect on the baseline"),
        _outcome(impact),
        Text(_effect(impact, case.agent or DEFAULT_AGENT)),
        Text(f"It is run {when}. A second person approves it with:"),
        Code(shlex.join(review)),
    ]
    data = {
        "id": case.id,
        "files": list(map(str, saved.files)),
        "review": "pending",
        "warnings": warnings,
        "impact": impact,
    }
    return Page(title=f"Added {case.id}, pending review", data=data, blocks=blocks)


def _graded(suite: Suite, case: GoldenExample, trial: Trial | None, met: str | None) -> Impact:
    if trial is None:
        return Impact("unknown", reason="the agent was not run")
    if trial.replied:
        try:
            trial = _regraded(suite, case, trial, met)
        except InputError as error:
            return Impact("unknown", reason=error.cause)
        except Unavailable as error:
            return Impact("unknown", reason=str(error))
    failures = (f"{each.name}: {each.reason}" for each in trial.checks if not each.passed)
    reason = trial.error or "; ".join(failures)
    if trial.score is None:
        return Impact("unknown", reason=reason)
    return Impact("pass" if trial.passed else "fail", trial.score, reason)


def _regraded(suite: Suite, case: GoldenExample, trial: Trial, met: str | None) -> Trial:
    # No model is needed to find that an output which was kept as it is matches itself.
    if met in ("similar", "reference"):
        further = {name: value for name, value in case.expected.items() if name != met}
        case = replace(case, expected={"equals": trial.text, **further})
    return one_trial(suite, case, trial.turns or [trial])


def _project(impact: Impact, baseline: Baseline, suite: Suite, case: GoldenExample) -> None:
    name = case.agent or DEFAULT_AGENT
    impact.baseline = baseline.version
    if (recorded := baseline.scores.get(name)) is not None:
        impact.agent_score = recorded if isinstance(recorded, int | float) else recorded.overall
    if impact.score is not None and baseline.has_cases:
        own = (each for each in baseline.cases() if each.fields.get("agent", DEFAULT_AGENT) == name)
        impact.agent_score_with_case = fmean([impact.score, *(fmean(each.scores) for each in own)])
    elif impact.score is not None and impact.agent_score is not None:
        # An aggregate does not say how many cases it is of, so those of today stand in for them.
        others = sum(each.agent == case.agent and each.id != case.id for each in GoldenSet(suite))
        impact.agent_score_with_case = (others * impact.agent_score + impact.score) / (others + 1)


def _outcome(impact: Impact) -> Text:
    if impact.status == "unknown":
        return Text(f"How the agent does on it is unknown: {impact.reason}", "warn")
    if impact.status == "pass":
        return Text(f"The agent's reply passes it. {impact.reason}".strip(), "good")
    return Text(
        f"The agent's reply fails it, with {score(impact.score)}: {impact.reason}\n"
        "A new case that keeps failing fails the gate, until the agent is mended or "
        "`goldgate accept` records the failure.",
        "bad",
    )


def _effect(impact: Impact, agent: str) -> str:
    if impact.baseline is None:
        return "There is no baseline yet; `goldgate baseline update` records one."
    text = f"Baseline {impact.baseline} does not hold it, so runs list it as added."
    if impact.agent_score is not None and impact.agent_score_with_case is not None:
        before, after = score(impact.agent_score), score(impact.agent_score_with_case)
        change = f"stay at {before}" if before == after else f"go from {before} to {after}"
        text += f" With it, the score of {agent} would {change}."
    elif impact.agent_score is not None:
        text += f" It has a score of {score(impact.agent_score)} for {agent}."
    return text
