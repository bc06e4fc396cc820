"""The `grounded` check: does the reply say only what its documents and tool results do?"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

from goldgate.checks import support
from goldgate.checks.grader import Grader, undecided, whole_text, whole_transcript
from goldgate.checks.judged.checks import identity_of, judge_of
from goldgate.checks.judged.forms import Unsupported
from goldgate.checks.judged.judge import Judge
from goldgate.checks.judged.material import Material, material_of
from goldgate.checks.local_models import LocalModels
from goldgate.checks.passages import sentences
from goldgate.checks.values import quote
from goldgate.errors import InputError, Refused
from goldgate.plurals import count
from goldgate.providers.templates import as_text
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite
from goldgate.system.files.json import plain
from goldgate.traces.values import as_dict, decoded

_RULES = 1
"""Raise this with any change that moves local verdicts, so that older baselines are noticed."""
_TASK = (
    "You check whether the reply of an AI agent is grounded. Its only sources are the retrieved "
    "documents and the results and errors of the tool calls. A sentence is unsupported if it "
    "contradicts them, or states a fact that they neither state nor plainly imply, even a fact "
    "that you know to be true. An action whose tool call failed was not done. A greeting, a "
    "question, an offer of help, an admission of not knowing, and a mention of what the user said "
    "need no source. The reply passes only if no sentence is unsupported."
)
_NO_SOURCES = (
    "there is nothing to stand on: the agent reported no document with text, and no tool's result"
)


def grounded(suite: Suite) -> Grader:
    models = LocalModels.of(suite)
    judge = judge_of(suite, "grounded") if suite.judge else None

    def prepare(value: Any) -> Literal[True, "local"]:
        word = str(value).strip().lower()
        if word == "local":
            return "local"
        if word != "true":
            fix = "write true to ask the suite's judge, or local for the entailment model"
            raise InputError(f"it cannot be {quote(value)}", fix)
        if not judge:
            fix = "add one, like `judge: {model: ollama/mistral:7b}`, or write `grounded: local`"
            raise InputError("true needs a judge", fix)
        return True

    async def check(case: GoldenExample, reply: Reply, how: Literal[True, "local"]) -> CheckResult:
        if not (sources := list(_sources(reply))):
            return undecided(_NO_SOURCES)
        if not sentences(reply.text):
            return CheckResult(0.0, False, "the reply is empty")
        if judge and how is True:
            return await _by_judge(judge, material_of(case, reply, suite.folder, judge.room))
        try:
            return await _locally(models, case, reply, sources)
        except InputError as error:  # Beside a judge, the model loads only once it is needed.
            raise Refused(f"{error.cause}; {error.fix}") from error

    async def close() -> None:
        await models.close()
        if judge:
            await judge.close()

    identity = f"{suite.semantic.entailment_model}, rules {_RULES}"
    if judge:
        identity = f"{identity_of(judge, _TASK)}; if local, {identity}"
    ready = None if judge else partial(models.ready, suite, embeds=False)
    return Grader(
        check,
        prepare,
        pass_needs=whole_text,
        failure_needs=whole_transcript,
        unset=(False,),
        identity=identity,
        ready=ready,
        close=close,
    )


def _sources(reply: Reply) -> Iterator[Any]:
    """Each as a text or a JSON value."""
    yield from (decoded(each.text) for each in reply.documents if each.text.strip())
    for call in reply.tool_calls:
        # An id or an amount says what the result is about. The agent's own prose proves nothing.
        arguments = as_dict(decoded(plain(call.arguments))).values()
        names = [str(each) for each in arguments if re.fullmatch(r"\S{1,40}", str(each))]
        subject = " ".join([support.in_words(call.name), *names])
        result = decoded(plain(call.result))
        if call.error is not None:
            yield f"Could not {subject}: {call.error}"
        elif result is not None:
            yield (
                f"{subject}: nothing" if result in ("", [], {}) else support.About(subject, result)
            )


async def _by_judge(judge: Judge, material: Material) -> CheckResult:
    said = sentences(material.texts["reply"])
    material.texts["reply"] = "\n".join(f"{number}. {each}" for number, each in enumerate(said, 1))
    judgement = await material.put_to(judge, _TASK, Unsupported(len(said)))
    opinion, numbers = judgement.answer
    if numbers:
        result = _failure([said[number - 1] for number in numbers], opinion.reason)
    else:
        reason = opinion.reason or f"the judge says {'pass' if opinion.passed else 'fail'}"
        result = CheckResult(float(opinion.passed), opinion.passed, reason)
    result.usage, result.model = judgement.usage, judgement.model
    return material.noted(result)


async def _locally(
    models: LocalModels, case: GoldenExample, reply: Reply, sources: list[Any]
) -> CheckResult:
    if not (claims := support.claims_in(decoded(plain(reply.output)))):
        reason = f"{quote(reply.text)} states nothing that the entailment model could check"
        return undecided(reason)
    doubts = await support.doubts_about(models, claims, sources, as_text(case.input))
    doubts.sort(key=lambda doubt: -doubt.weight)
    if unsupported := [doubt.sentence for doubt in doubts if doubt.weight >= support.THRESHOLD]:
        return _failure(unsupported, doubts[0].why)
    return CheckResult(1.0)


def _failure(unsupported: Sequence[str], why: str) -> CheckResult:
    more = f" and {count(len(unsupported) - 1, 'more sentence')}" if unsupported[1:] else ""
    reason = f"unsupported: {quote(unsupported[0], 200)}{more}" + (f": {why}" if why else "")
    return CheckResult(0.0, False, reason, details={"unsupported": list(unsupported)})
