"""Each agent's overall score, from a baseline or a report, and its change by the plain rule."""

from collections.abc import Mapping
from contextlib import suppress
from math import isnan
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, ValidationError, convert

from goldgate.baselines.files import AgentScores, Baseline, read_baseline
from goldgate.errors import InputError
from goldgate.gate.scores import DEFAULT_AGENT, exceeds, severity_of
from goldgate.plurals import format_change, summarize
from goldgate.system.files.json import read_with_cases
from goldgate.system.files.text import open_bytes


class _Record(Struct):
    """A record whose fields can be read as keys too, like the JSON that it stands for."""

    def __getitem__(self, key: str) -> Any:
        try:
            return getattr(self, key)
        except AttributeError:
            raise KeyError(key) from None


class AgentChange(_Record, omit_defaults=True):
    agent: str
    baseline: float
    current: float
    delta: float
    severity: Literal["warning", "critical"] | None = None


class RegressionResult(_Record):
    has_regression: bool
    regressions: list[AgentChange]
    improvements: list[AgentChange]
    summary: str

    @property
    def hasRegression(self) -> bool:
        return self.has_regression


class _Slice(Struct):
    field: str
    value: Any
    score: float | None


class _Scored(Struct):
    score: float | None
    slices: list[_Slice]


def detect_regression(current: Any, baseline: Any, threshold: float = 0.05) -> RegressionResult:
    """Compare each agent's overall score with the baseline's.

    Either side is a Report, a report's or a baseline's path, or a mapping like a baseline:
    `{"scores": {agent: {"overall": 0.9}}}`. A drop of more than 0.10 is critical.
    """
    now = agent_scores(current)
    regressions, improvements = [], []
    for agent, before in agent_scores(baseline).items():
        if agent not in now:
            if agent == "overall":
                continue
            fix = "score the same agents on both sides"
            raise InputError(f"the baseline's agent `{agent}` has no current score", fix)
        delta = round(now[agent] - before, 9)
        if exceeds(-delta, threshold):
            severity = severity_of(delta, 0.10)
            regressions.append(AgentChange(agent, before, now[agent], delta, severity))
        elif exceeds(delta, threshold):
            improvements.append(AgentChange(agent, before, now[agent], delta))
    worse = [_in_words(change) for change in regressions]
    better = [_in_words(change) for change in improvements]
    summary = summarize(worse, better)
    return RegressionResult(bool(regressions), regressions, improvements, summary)


def _in_words(change: AgentChange) -> str:
    text = f"{change.agent} {format_change(change.baseline, change.current)}"
    return f"{text} ({change.severity})" if change.severity else text


def agent_scores(source: Any) -> dict[str, float]:
    """Return each agent's overall score, from any of the forms that `detect_regression` takes."""
    if isinstance(source, str | PathLike):
        source = _read_scores(Path(source))
    if hasattr(source, "slices"):
        graded = [each for each in source.slices if each.score is not None]
        named = {each.value: each.score for each in graded if each.field == "agent"}
        if graded and not named:
            return {DEFAULT_AGENT: source.score}
        return named
    scores = source.get("scores", source) if isinstance(source, Mapping) else source.scores
    try:
        return {agent: _overall(entry) for agent, entry in scores.items()}
    except (KeyError, TypeError, ValueError) as error:
        fix = 'give {"scores": {agent: {"overall": 0.9}}}'
        raise InputError(f"these are no scores by agent: {error}", fix) from error


def skill_scores(baseline: Baseline) -> dict[tuple[str, str], float]:
    return {
        (agent, skill): score
        for agent, entry in baseline.scores.items()
        if isinstance(entry, AgentScores)
        for skill, score in entry.by_skill.items()
    }


def _read_scores(path: Path) -> Any:
    """Return a JSON report's scores, or else the baseline that the file holds."""
    with open_bytes(path) as stream, suppress(InputError, ValidationError):
        return convert(read_with_cases(stream)[0], _Scored)
    return read_baseline(path)


def _overall(entry: Any) -> float:
    if isinstance(entry, Mapping):
        entry = entry["overall"]
    score = float(getattr(entry, "overall", entry))
    if isnan(score):
        raise ValueError("a score is NaN")
    return score
