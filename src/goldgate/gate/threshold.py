"""The plain rule: a change of score beyond the alert, with no regard to noise."""

from collections.abc import Sequence
from typing import Literal

from goldgate.gate.scores import TOLERANCE
from goldgate.plurals import count


def exceeds(amount: float, limit: float) -> bool:
    """Whether a change is really larger than the limit, whatever floating point says."""
    return amount > limit + TOLERANCE


def severity_of(delta: float, critical_drop: float) -> Literal["warning", "critical"]:
    return "critical" if exceeds(-delta, critical_drop) else "warning"


def format_change(baseline: float, current: float) -> str:
    """`0.90 -> 0.70`, with more digits where two would hide the change."""
    digits = next((n for n in (2, 3) if f"{baseline:.{n}f}" != f"{current:.{n}f}"), 4)
    return f"{baseline:.{digits}f} -> {current:.{digits}f}"


def summarize(regressions: Sequence[str], improvements: Sequence[str]) -> str:
    """One sentence on the changes, each of which is given in words."""
    parts = [
        f"{count(len(changes), noun)}: "
        + ", ".join([*changes[:5], "..."] if len(changes) > 5 else changes)
        for noun, changes in (("regression", regressions), ("improvement", improvements))
        if changes
    ]
    return "; ".join(parts) + "." if parts else "No regressions and no improvements."
