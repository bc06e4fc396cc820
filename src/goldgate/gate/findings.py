"""What the gate found, as reports and scripts see it."""

from typing import Literal

from msgspec import Struct, field


class SliceChange(Struct):
    """A slice whose score or pass rate moved by more than the alert."""

    field: str
    value: str
    baseline: float
    current: float
    delta: float
    metric: Literal["score", "pass_rate"] = "score"


class Regression(SliceChange, kw_only=True):
    severity: Literal["warning", "critical"]
    confirmed: bool
    p_value: float | None
    explanation: str
    """Why the drop is or is not confirmed, in plain words."""


class Increase(Struct):
    """A rise in `cost_usd`, `tokens` or `latency_s`, over the cases that the baseline has."""

    metric: str
    ratio: float
    confirmed: bool


class NewTool(Struct):
    name: str
    cases: list[str]


class Violation(Struct):
    """The trials of a case that made a forbidden call, or failed what must never fail."""

    case: str
    check: str
    trials: int


class Loosened(Struct, frozen=True, omit_defaults=True):
    """This change to the standard could hide a regression, and has not been accepted."""

    kind: Literal["case_removed", "check_removed", "check_changed", "gate", "baseline"]
    name: str
    edited: bool = False
    """The case is still there, but with another input."""


class Sensitivity(Struct):
    """What a pass could have missed."""

    decline: float | None
    """The least even, relative fall of all pass rates that is caught four times in five."""
    unguarded: list[str]
    """The cases that pass at times, and whose total loss would go unnoticed."""
    summary: str = ""


class BaselineFindings(Struct):
    """A run against its baseline. The lists of cases hold ids."""

    version: str
    regressions: list[Regression] = field(default_factory=list)
    improvements: list[SliceChange] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    failing: list[str] = field(default_factory=list)
    """New failures that were not retried to the end."""
    flaky: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    prompts_changed: list[str] = field(default_factory=list)
    summary: str = ""
    renamed: dict[str, str] = field(default_factory=dict)
    """By a case's id, the one that it has in the baseline."""
    increases: list[Increase] = field(default_factory=list)
    new_tools: list[NewTool] = field(default_factory=list)
    loosened: list[Loosened] = field(default_factory=list)


class PromptVersion(Struct, omit_defaults=True):
    version: str
    hash: str | None = None


class Provenance(Struct):
    """What, besides the commit, produced a run's scores."""

    dataset_version: str | None = None
    graders: dict[str, str] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    """The ids that providers returned, for agents and judges."""
    prompt_audit_version: str | None = None
    prompts: dict[str, PromptVersion] = field(default_factory=dict)
    check_revision: int = 1
    """Of the built-in checks."""
    machine: str | None = None
    """A hash that tells whether times compare."""
    code: dict[str, str] | None = None
    """By name, a hash of each setting, variable and file that the commit does not pin."""
