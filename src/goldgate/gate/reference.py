"""What the gate needs of a baseline, beyond what each case carries."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from goldgate.gate.spending import Spending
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
