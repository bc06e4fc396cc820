"""What the gate needs of a baseline, beyond what each case carries."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from goldgate.gate.findings import Loosened
from goldgate.gate.scores import DEFAULT_AGENT, OVERALL, CaseScores, SliceKey
from goldgate.gate.slices import Spending
from goldgate.stats.evidence import Count


@dataclass
class Reference:
    version: str
    size: int = 0
    """How many of its cases the run is to cover."""
    removed: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    """By a case's id, the one that it has in the baseline."""
    left_out: Counter[Count] = field(default_factory=Counter)
    """How the cases did that a subset leaves out. They too tell how flaky the agent is."""
    aggregate: dict[str, float] | None = None
    """Each agent's score, for a baseline that lists no cases."""
    by_skill: dict[tuple[str, str], float] = field(default_factory=dict)
    """Likewise, by agent and skill."""
    tools: Collection[str] | None = None
    """Those that the agent called. None where the baseline does not say."""
    spending: Spending | None = None
    same_machine: bool = True
    revised: Collection[str] = ()
    """goldgate has revised these built-in checks since the baseline was recorded."""
    measured_since: set[str] = field(default_factory=set)
    """These cases were accepted after that revision, so their trials compare as they are."""
    loosened: list[Loosened] = field(default_factory=list)
    """These changes to the standard keep the run from passing until they are accepted."""
    setting_values: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """By its name, this is the old and the new value of each loosened setting."""
    recordings: dict[str, str] = field(default_factory=dict)
    """By a case's id, this names the recording of its baseline trials."""

    def slice_scores(self, cases: Iterable[CaseScores]) -> dict[SliceKey, float]:
        """What the aggregates give for the slices of these cases, where they cover all of one."""
        agents = self.aggregate or {}
        parts: dict[SliceKey, list[tuple[float | None, int]]] = {}
        for (named, skill), size in Counter(case.labels[:2] for case in cases).items():
            agent = named or DEFAULT_AGENT
            scores = {OVERALL: agents.get(agent), ("agent", agent): agents.get(agent)}
            if skill:
                scores["skill", skill] = self.by_skill.get((agent, skill))
            for key, score in scores.items():
                parts.setdefault(key, []).append((score, size))
        found = {
            key: sum((score or 0) * size for score, size in each) / sum(size for _, size in each)
            for key, each in parts.items()
            if all(score is not None for score, _ in each)
        }
        return found | ({OVERALL: agents["overall"]} if "overall" in agents else {})
