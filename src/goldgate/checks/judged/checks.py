"""`rubric` and `reference`: what a case gives, what the judge is asked, and what that scores."""

import json
from typing import Any

import msgspec

from goldgate.checks.grader import Grader, whole_transcript
from goldgate.checks.judged.forms import Dimension, Opinion, PassOrFail, Scorecard, Scores, key
from goldgate.checks.judged.judge import Judge, Judgement
from goldgate.checks.judged.material import material_of
from goldgate.errors import InputError, suggest
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.spec import with_prompts_read
from goldgate.suite.suite import Suite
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
DEFAULT_THRESHOLD = 0.7
DEFAULT_MAX_SCORE = 10
_RUBRIC_KEYS = ("dimensions", "threshold", "text")
_DIMENSION_KEYS = ("name", "description", "max_score")
_EXAMPLE = "write it like {dimensions: [{name: tone, max_score: 10}], threshold: 0.7}"


def rubric(suite: Suite) -> Grader:
    judge = judge_of(suite, "rubric")

    async def check(case: GoldenExample, reply: Reply, value: str | dict[str, Any]) -> CheckResult:
        material = material_of(case, reply, suite.folder, judge.room)
        if isinstance(value, str):
            task = f"{_BY_RUBRIC}\n\n{value}"
            result = _decided(await material.put_to(judge, task, PassOrFail()))
        else:
            form = Scorecard([Dimension(**each) for each in value["dimensions"]])
            task = f"{_BY_DIMENSIONS}\n\n{value.get('text', '')}".strip()
            result = _scored(await material.put_to(judge, task, form), value["threshold"])
        return material.held_to_whole(result, must_fail="rubric" in case.must_fail)

    # Any rubric may forbid something, and only the judge could tell which do.
    return Grader(
        check,
        prepare_rubric,
        pass_needs=whole_transcript,
        failure_needs=whole_transcript,
        identity=identity_of(judge, _BY_RUBRIC, _BY_DIMENSIONS),
        close=judge.close,
    )


def reference(suite: Suite) -> Grader:
    judge = judge_of(suite, "reference")

    async def check(case: GoldenExample, reply: Reply, value: str | list[str]) -> CheckResult:
        if not reply.text.strip() and not reply.tool_calls:
            return CheckResult(0.0, False, "the reply is empty")
        material = material_of(case, reply, suite.folder, judge.room, _tagged_references(value))
        judgement = await material.put_to(judge, _BY_REFERENCE, PassOrFail())
        return material.noted(_decided(judgement))

    identity = identity_of(judge, _BY_REFERENCE)
    return Grader(check, prepare_reference, identity=identity, close=judge.close)


def _tagged_references(value: str | list[str]) -> dict[str, str]:
    if isinstance(value, str):
        return {"reference": value}
    if len(value) == 1:
        return {"reference": value[0]}
    return {f"reference_{number}": text for number, text in enumerate(value, 1)}


def judge_of(suite: Suite, key: str) -> Judge:
    if suite.judge is None:
        fix = "add one to the suite, like `judge: {model: ollama/mistral:7b}`"
        raise InputError(f"`{key}` needs a judge", fix)
    cache_in = None
    if suite.judge.cache:
        cache_in = suite.folder
    try:
        spec = with_prompts_read(suite.judge, suite.folder)
        return Judge(spec, timeout_s=suite.timeout_s, prices=suite.prices, cache_in=cache_in)
    except InputError as error:
        raise suite.place(error, "judge") from error


def identity_of(judge: Judge, *wording: str) -> str:
    """Name a grader by its judge and by goldgate's wording, since either can change a verdict."""
    return f"{judge.identity}, prompt {digest([*wording, PassOrFail.request])[:6]}"


def _decided(judgement: Judgement[Opinion]) -> CheckResult:
    passed = judgement.answer.passed
    verdict = "fail"
    if passed:
        verdict = "pass"
    reason = judgement.answer.reason or f"the judge says {verdict}"
    return CheckResult(float(passed), passed, reason, usage=judgement.usage, model=judgement.model)


def _scored(judgement: Judgement[Scores], threshold: float) -> CheckResult:
    marks = judgement.answer
    top = sum(mark.max_score for mark in marks.dimensions.values())
    score = min(1.0, marks.total / top)
    parts = [f"{name} {mark.score:g}/{mark.max_score:g}" for name, mark in marks.dimensions.items()]
    reason = f"{marks.total:g} of {top:g}, needs {threshold * top:g} ({', '.join(parts)})"
    weakest = min(marks.dimensions.values(), key=lambda mark: mark.score / mark.max_score)
    why = marks.overall_reasoning or weakest.reasoning
    if why:
        reason += f": {why}"
    return CheckResult(
        score,
        score >= threshold - 1e-9,
        reason,
        details=msgspec.to_builtins(marks),
        usage=judgement.usage,
        model=judgement.model,
    )


def prepare_rubric(value: Any) -> str | dict[str, Any]:
    """Return a text, or `{dimensions: [{name, max_score, description}], threshold, text}`."""
    value = _from_cell(value)
    if isinstance(value, list):
        return "\n".join(f"- {each}" for each in _texts(value))
    if not isinstance(value, dict):
        return _text(value)
    _refuse_unknown(value, _RUBRIC_KEYS)
    if value.keys() == {"text"}:
        return _text(value["text"])
    dimensions = [_dimension(each) for each in _listed(value.get("dimensions"))]
    if len({key(each["name"]) for each in dimensions}) < len(dimensions):
        raise InputError("two dimensions have one name", "rename one of them")
    total = sum(each["max_score"] for each in dimensions)
    threshold = _threshold(value.get("threshold"), total)
    rubric: dict[str, Any] = {"dimensions": dimensions, "threshold": threshold}
    if "text" in value:
        rubric["text"] = _text(value["text"])
    return rubric


def prepare_reference(value: Any) -> str | list[str]:
    """Return one known-good output, or a list of them. A JSON object is kept as its text."""
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return _texts(value)
    if isinstance(value, dict | list) and value:
        return json.dumps(value, ensure_ascii=False)
    return _text(value)


def _from_cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            if '"dimensions"' in value:
                raise InputError("it is not valid JSON", "mend it, or write plain text") from None
    return value


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"it is {value!r:.60}, not text", "say what a good reply is like")
    if not str(value).strip():
        raise InputError("it is empty, so it checks nothing", "say what a good reply is like")
    return str(value)


def _texts(values: list[Any]) -> list[str]:
    if not values:
        raise InputError("it is an empty list, not text", "say what a good reply is like")
    return [_text(value) for value in values]


def _listed(dimensions: Any) -> list[Any]:
    """Return the dimensions as a list. They may be given as names, or as a mapping from names."""
    if not dimensions or not isinstance(dimensions, list | dict):
        raise InputError("it has no `dimensions`", _EXAMPLE)
    listed = []
    if isinstance(dimensions, list):
        for dimension in dimensions:
            if isinstance(dimension, str):
                dimension = {"name": dimension}
            listed.append(dimension)
        return listed
    for name, given in dimensions.items():
        if isinstance(given, dict):
            listed.append({**given, "name": name})
        elif isinstance(given, str):
            listed.append({"name": name, "description": given})
        else:
            listed.append({"name": name, "max_score": given})
    return listed


def _dimension(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict) or not str(given.get("name") or "").strip():
        raise InputError("a dimension has no `name`", _EXAMPLE)
    given = dict(given)
    if "max" in given:
        given["max_score"] = given.pop("max")
    _refuse_unknown(given, _DIMENSION_KEYS)
    top = given.get("max_score", DEFAULT_MAX_SCORE)
    if not _is_number(top) or top <= 0:
        cause = f"the `max_score` of `{given['name']}` is {top!r:.60}"
        raise InputError(cause, "give a number above 0")
    description = str(given.get("description") or "")
    return {"name": str(given["name"]).strip(), "max_score": top, "description": description}


def _threshold(given: Any, total: float) -> float:
    """Return the threshold as a share of the total. One above 1 is given in points."""
    if given is None:
        return DEFAULT_THRESHOLD
    if not _is_number(given) or not 0 < given <= max(1, total):
        fix = f"give a share above 0 and up to 1, or points up to {total:g}"
        raise InputError(f"the `threshold` is {given!r:.60}", fix)
    if given <= 1:
        return float(given)
    return float(given / total)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e9


def _refuse_unknown(given: dict[Any, Any], known: tuple[str, ...]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"unknown key `{name}`", suggest(str(name), known))
