"""Compare each agent's overall score with a baseline's, by a plain threshold."""

from typing import Any, Literal

from msgspec import Struct

from goldgate.baselines.aggregates import agent_scores
from goldgate.engine.wording import summarize_changes
from goldgate.errors import InputError
from goldgate.gate.scores import exceeds, severity_of
from goldgate.plurals import format_change


class _Record(Struct):
    """This record's fields can be read as keys too, like the JSON that it stands for."""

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
    summary = summarize_changes(worse, better)
    return RegressionResult(bool(regressions), regressions, improvements, summary)


def _in_words(change: AgentChange) -> str:
    text = f"{change.agent} {format_change(change.baseline, change.current)}"
    return f"{text} ({change.severity})" if change.severity else text
