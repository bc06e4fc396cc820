"""Read the overall scores of agents and skills from a baseline or a report."""

from collections.abc import Mapping
from contextlib import suppress
from math import isnan
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec import Struct, ValidationError, convert

from goldgate.baselines.files import AgentScores, Baseline, read_baseline
from goldgate.errors import InputError
from goldgate.gate.scores import DEFAULT_AGENT
from goldgate.system.files.json import read_with_cases
from goldgate.system.files.text import open_bytes


class _Slice(Struct):
    field: str
    value: Any
    score: float | None


class _Scored(Struct):
    score: float | None
    slices: list[_Slice]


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
