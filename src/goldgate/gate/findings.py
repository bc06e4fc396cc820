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


class PromptVersion(Struct, omit_defaults=True):
    version: str
    hash: str | None = None


class Provenance(Struct):
    """What, besides the agent's code, produced a run's scores."""

    dataset_version: str | None = None
    graders: dict[str, str] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    """The ids that providers returned, for agents and judges."""
    prompt_audit_version: str | None = None
    prompts: dict[str, PromptVersion] = field(default_factory=dict)
    check_revision: int = 1
    """Of the built-in checks."""
