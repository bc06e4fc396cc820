"""The `grounded` check: does the reply say only what its documents and tool results do?"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from goldgate.checks import support
from goldgate.checks.grader import Grader, undecided, whole_transcript
from goldgate.checks.judged.checks import identity_of, judge_of
from goldgate.checks.judged.forms import Unsupported
from goldgate.checks.judged.judge import Judge
from goldgate.checks.judged.material import material_of
from goldgate.checks.local_models import LocalModels
from goldgate.checks.values import quote
from goldgate.checks.words import sentences
from goldgate.errors import InputError, Refused
from goldgate.plurals import count
from goldgate.providers.templates import as_text
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite
from goldgate.system.files.json import plain
from goldgate.traces.transcript import agent_messages, transcript
from goldgate.traces.values import as_dict, decoded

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
        sources = list(_sources(reply))
        if not sources:
            return undecided(_NO_SOURCES)
        if not sentences(reply.text):
            return CheckResult(0.0, False, "the reply is empty")
        if judge and how is True:
            return await _by_judge(judge, case, reply, suite.folder)
        try:
            return await _locally(models, case, reply, sources)
        except InputError as error:  # Beside a judge, the model loads only once it is needed.
            raise Refused(f"{error.cause}; {error.fix}") from error

    async def close() -> None:
        await models.close()
        if judge:
            await judge.close()

    identity = suite.semantic.entailment_model
    if judge:
        identity = f"{identity_of(judge, _TASK)}; if local, {identity}"
    ready = None
    if not judge:
        ready = partial(models.ready, suite, embeds=False)
    return Grader(
        check,
        prepare,
        pass_needs=whole_transcript,
        failure_needs=whole_transcript,
        unset=(False,),
        identity=identity,
        ready=ready,
        close=close,
    )


def _sources(reply: Reply) -> Iterator[Any]:
    """Yield each document and each outcome of a call, as a text or a JSON value."""
    if reply.documents == []:
        yield "The search found no document."
    for document in reply.documents:
        if document.text.strip():
            yield decoded(document.text)
    for call in reply.tool_calls:
        # An id or an amount says what the result is about. The agent's own prose proves nothing.
        arguments = as_dict(decoded(plain(call.arguments))).values()
        names = [str(each) for each in arguments if re.fullmatch(r"\S{1,40}", str(each))]
        subject = " ".join([support.in_words(call.name), *names])
        result = decoded(plain(call.result))
        if call.error is not None:
            yield f"Could not {subject}: {call.error}"
        elif result in ("", [], {}):
            yield f"{subject}: nothing"
        elif result is not None:
            yield support.About(subject, result)


def _messages(reply: Reply) -> list[Any]:
    """Return all that the agent said, in order, since a later message takes nothing back."""
    messages = [remark.content for remark in reply.remarks if remark.role == "assistant"]
    if reply.output not in messages:
        messages.append(reply.output)
    return messages


async def _by_judge(judge: Judge, case: GoldenExample, reply: Reply, folder: Path) -> CheckResult:
    said = []
    for message in _messages(reply):
        said += sentences(Reply(message).text)
    numbered = "\n".join(f"{number}. {each}" for number, each in enumerate(said, 1))
    earlier_characters = max(0, len(numbered) - len(reply.text))
    material = material_of(case, reply, folder, judge.room - earlier_characters)
    material.texts["reply"] = numbered
    judgement = await material.put_to(judge, _TASK, Unsupported(len(said)))
    opinion, numbers = judgement.answer
    if numbers:
        result = _failure(reply, [said[number - 1] for number in numbers], opinion.reason)
    elif opinion.passed:
        result = CheckResult(1.0, True, opinion.reason or "the judge says pass")
    else:
        result = CheckResult(0.0, False, opinion.reason or "the judge says fail")
    # The support for a sentence may be in what the judge was not shown.
    result.in_doubt = material.is_cut and not result.passed
    result.usage, result.model = judgement.usage, judgement.model
    return material.noted(result)


async def _locally(
    models: LocalModels, case: GoldenExample, reply: Reply, sources: list[Any]
) -> CheckResult:
    claims = [support.claims_in(decoded(plain(message))) for message in _messages(reply)]
    if not any(claims):
        reason = f"{quote(reply.text)} states nothing that the entailment model could check"
        return undecided(reason)
    # A conversation's input holds the agent's earlier answers too, and those are no source.
    given = [step.content for step in transcript(case, reply) if step.kind in ("system", "user")]
    question = "\n".join(as_text(each) for each in given)
    doubts = await support.doubts_about(models, claims, sources, question)
    doubts.sort(key=lambda doubt: -doubt.weight)
    unsupported = [doubt.sentence for doubt in doubts if doubt.weight >= support.THRESHOLD]
    if unsupported:
        return _failure(reply, list(dict.fromkeys(unsupported)), doubts[0].why)
    return CheckResult(1.0)


def _failure(reply: Reply, unsupported: Sequence[str], why: str) -> CheckResult:
    reason = f"unsupported: {quote(unsupported[0], 200)}"
    if len(unsupported) > 1:
        reason += f" and {count(len(unsupported) - 1, 'more sentence')}"
    if why:
        reason += f": {why}"
    places = []
    for at, message in enumerate(agent_messages(reply)):
        # The judge names a message's sentences, and the entailment model its claims.
        stated = set(sentences(Reply(message).text))
        stated.update(support.claims_in(decoded(plain(message))))
        if stated.intersection(unsupported):
            places.append(at)
    details = {"unsupported": list(unsupported), "said": places}
    return CheckResult(0.0, False, reason, details=details)
