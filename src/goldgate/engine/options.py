"""What one run may do differently from its suite."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from goldgate.agents.agent import Agent
from goldgate.checks.grader import Grader
from goldgate.records import GoldenExample

Progress = Callable[[int, int], None]
"""Called with the trials that are done, and those asked for so far."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    trials: int | None = None
    concurrency: int | None = None
    only: Sequence[str] = ()
    """`FIELD=VALUE` filters. Values of one field add up; different fields must all match."""
    resume: bool = False
    """Go on with the suite's latest run, where it is unfinished or has ungraded trials."""
    baseline: str | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    cluster: str | None = None
    progress: Progress | None = None
    outputs: Sequence[Path] = ()
    """Files that the caller writes, which are therefore no change to the work tree."""

    # For workflows, which build their suites in code.
    gated: bool = True
    """False only measures: no baseline, no floors, no retries, and failures are no `fail`."""
    cases: Iterable[GoldenExample] | None = None
    """In place of the suite's `dataset`."""
    agent: Agent | Callable[..., Any] | None = None
    """In place of the suite's agents. A function is called as a `python` agent is."""
    checks: Mapping[str, Callable[..., Any] | Grader] = field(default_factory=dict)
    identity: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else, by name, must be unchanged for the run to be resumed."""
    keep: Callable[[GoldenExample], bool] | None = None
    """Which of the cases to run."""
    spent_usd: float = 0.0
    """What the command's earlier runs have used of `max_cost`."""
    purpose: str = "run"
    """`--resume` goes on only with a run of the same purpose."""
