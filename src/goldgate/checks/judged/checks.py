"""`rubric` and `reference`: what the judge is asked and shown, and what its answer scores."""

from typing import Any

import msgspec

from goldgate.checks.grader import Grader
from goldgate.checks.judged.forms import Decision, Dimension, Marks, PassOrFail, Scorecard
from goldgate.checks.judged.images import set_images_apart
from goldgate.checks.judged.judge import Judge, Ruling
from goldgate.checks.judged.rubrics import prepare_reference, prepare_rubric
from goldgate.errors import InputError
from goldgate.providers.templates import as_text
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.spec import Suite
from goldgate.system.files.json import digest

_BY_RUBRIC = (
    "You grade the reply that an AI agent gave to an input. "
    "The reply passes only if it meets everything in this rubric:"
)
_BY_DIMENSIONS = "You grade the reply that an AI agent gave to an input."
_BY_REFERENCE = (
    "You grade the reply that an AI agent gave to an input, against a reference that is known to "
    "be good. The reply passes if it is as good: it gives the same answer, facts and decisions, "
    "in any words, order or length. It fails if it contradicts the reference, or leaves out "
    "something essential. Where there are several references, matching one is enough."
)


def rubric(suite: Suite) -> Grader:
    judge = _judge_of(suite, "rubric")

    async def check(case: GoldenExample, reply: Reply, value: str | dict[str, Any]) -> CheckResult:
        material, images = _material(case, reply)
        if isinstance(value, str):
            task = f"{_BY_RUBRIC}\n\n{value}"
            return _decided(await judge.ask(task, material, PassOrFail(), images))
        form = Scorecard([Dimension(**each) for each in value["dimensions"]])
        task = f"{_BY_DIMENSIONS}\n\n{value.get('text', '')}".strip()
        return _scored(await judge.ask(task, material, form, images), value["threshold"])

    identity = _identity(judge, _BY_RUBRIC, _BY_DIMENSIONS)
    return Grader(check, prepare_rubric, identity=identity, close=judge.close)


def reference(suite: Suite) -> Grader:
    judge = _judge_of(suite, "reference")

    async def check(case: GoldenExample, reply: Reply, value: str | list[str]) -> CheckResult:
        if not reply.text.strip() and not reply.tool_calls:
            return CheckResult(0.0, False, "the reply is empty")
        texts = [value] if isinstance(value, str) else value
        names = [f"reference_{number}" for number in range(1, len(texts) + 1)]
        references = dict(zip(names if len(texts) > 1 else ["reference"], texts, strict=True))
        material, images = _material(case, reply, references)
        return _decided(await judge.ask(_BY_REFERENCE, material, PassOrFail(), images))

    identity = _identity(judge, _BY_REFERENCE)
    return Grader(check, prepare_reference, identity=identity, close=judge.close)


def _judge_of(suite: Suite, key: str) -> Judge:
    if suite.judge is None:
        fix = "add one to the suite, like `judge: {model: ollama/mistral:7b}`"
        raise InputError(f"`{key}` needs a judge", fix)
    cache_in = suite.folder if suite.judge.cache else None
    try:
        return Judge(suite.judge, timeout_s=suite.timeout_s, prices=suite.prices, cache_in=cache_in)
    except InputError as error:
        raise suite.place(error, "judge") from error


def _identity(judge: Judge, *wording: str) -> str:
    """A new version of goldgate that words its question differently is another grader too."""
    return f"{judge.identity}, prompt {digest([*wording, PassOrFail.request])[:6]}"


def _material(
    case: GoldenExample, reply: Reply, references: dict[str, str] | None = None
) -> tuple[dict[str, str], list[str]]:
    material = {"input": as_text(case.input), **(references or {})}
    if reply.tool_calls:
        material["tool_calls"] = as_text(reply.tool_calls)
    return set_images_apart(material | {"reply": reply.text}, case.input)


def _decided(ruling: Ruling[Decision]) -> CheckResult:
    passed = ruling.answer.passed
    reason = ruling.answer.reason or f"the judge says {'pass' if passed else 'fail'}"
    return CheckResult(float(passed), passed, reason, usage=ruling.usage, model=ruling.model)


def _scored(ruling: Ruling[Marks], threshold: float) -> CheckResult:
    marks = ruling.answer
    top = sum(mark.max_score for mark in marks.dimensions.values())
    score = min(1.0, marks.total / top)
    parts = [f"{name} {mark.score:g}/{mark.max_score:g}" for name, mark in marks.dimensions.items()]
    reason = f"{marks.total:g} of {top:g}, needs {threshold * top:g} ({', '.join(parts)})"
    weakest = min(marks.dimensions.values(), key=lambda mark: mark.score / mark.max_score)
    if why := marks.overall_reasoning or weakest.reasoning:
        reason += f": {why}"
    return CheckResult(
        score,
        score >= threshold - 1e-9,
        reason,
        details=msgspec.to_builtins(marks),
        usage=ruling.usage,
        model=ruling.model,
    )
