"""A preflight's result, as the JSON that is printed and kept in the bundle, and as a page."""

from typing import Any, Literal

from msgspec import Struct, field

from goldgate.providers.templates import as_text
from goldgate.records import CheckResult, Verdict
from goldgate.reports.page import Block, Bullets, Heading, Outcome, Page, Text, Tone
from goldgate.reports.wording import Row, table

_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "warn"}


class StepResult(Struct):
    """`skipped` is a step after a failure; `unset` is one for which the suite has no route."""

    name: str
    status: Literal["pass", "fail", "inconclusive", "skipped", "unset"]
    detail: str = ""
    seconds: float = 0.0
    file: str | None = None
    """Where the bundle keeps the step's request and reply."""


class PreflightResult(Struct, kw_only=True):
    schema: int = 1
    verdict: Verdict = "pass"
    reasons: list[str] = field(default_factory=list)
    fix: str | None = None
    base_url: str
    session_id: str
    service_verdict: Any = None
    """The service gave its own answer this verdict, which is not the preflight's."""
    gatekeeper_rule_version: Any = None
    prompt_audit_version: Any = None
    output: Any = None
    checks: list[CheckResult] = field(default_factory=list)
    steps: list[StepResult] = field(default_factory=list)
    bundle: str = ""
    paths: list[str] = field(default_factory=list)


def describe_preflight(result: PreflightResult) -> Page:
    steps: list[Row] = [
        {
            "step": step.name,
            "result": Text(step.status, _TONES.get(step.status, "dim")),
            "detail": _detail(step),
        }
        for step in result.steps
    ]
    summary = [
        f"session id: {result.session_id}",
        f"verdict: {_shown(result.service_verdict)}",
        f"Gatekeeper rule version: {_shown(result.gatekeeper_rule_version)}",
        f"prompt audit version: {_shown(result.prompt_audit_version)}",
    ]
    blocks: list[Block] = [Text(f"fix: {result.fix}", "warn")] if result.fix else []
    blocks += [table(steps)]
    blocks += [Heading("Summary"), Bullets(summary), Heading("Bundle"), Bullets(result.paths)]
    return Page(
        title=f"Preflight of {result.base_url}",
        data=result,
        verdict=result.verdict,
        reasons=result.reasons,
        blocks=blocks,
        outcomes=lambda: [_outcome(step, result.fix or "") for step in result.steps],
    )


def _detail(step: StepResult) -> str:
    """A failure is already spelt out under the verdict."""
    return f"{step.detail}, {step.seconds:.2f} s" if step.status == "pass" else ""


def _shown(value: Any) -> str:
    return "none found" if value is None else as_text(value)[:200]


def _outcome(step: StepResult, fix: str) -> Outcome:
    if step.status == "pass":
        return Outcome(step.name, "passed", group="preflight", seconds=step.seconds)
    if step.status in ("skipped", "unset"):
        return Outcome(step.name, "skipped", step.status, group="preflight")
    return Outcome(
        step.name,
        "failed" if step.status == "fail" else "error",
        step.detail,
        fix,
        "preflight",
        step.seconds,
    )
