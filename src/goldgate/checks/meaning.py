"""The `similar` check: does the reply say what a reference says, in any words?

A short reference is one statement, which the reply must imply. Embeddings cannot tell that, since
"refund not approved" is as near to "refund approved" as any rewording. A long reference is compared
sentence by sentence, so that all of it counts.
"""

import asyncio
import re
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from goldgate.checks.grader import Grader
from goldgate.checks.local_models import LocalModels
from goldgate.checks.values import as_number, as_texts, quote, require_keys
from goldgate.checks.words import find_answer, fold, sentences, words_of
from goldgate.errors import InputError
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.spec import SemanticSpec
from goldgate.suite.suite import Suite
from goldgate.system.user_code import run_blocking

_LONGEST_QUESTION = 300
_PASSAGE_CHARACTERS = 700

# These are for a short reference.
_ENTAILED = 0.5
_CONTRADICTION = 0.5
_NAME_WORDS = 3
_MOST_READ = 3
_NEGATION = re.compile(
    r"n't\b|\b(no|not|never|cannot|none|neither|nor|nobody|nothing|without|false|untrue|wrong"
    r"|incorrect|doubt\w*|unlikely|denied|rejected|refused|revoked|instead|rather|but)\b"
)

# These are for a long reference.
_COVERED = 0.75
_STATEMENT_WORDS = 40
_STATEMENT_SENTENCES = 3
# Cosines: sentences that only share a subject, and sentences that reword each other.
_UNRELATED, _REWORDED = 0.35, 0.8
# Entailment models see contradiction in any two unlike sentences, so only a sure one between
# sentences that are plainly each other's counterpart fails the check.
_COUNTERPART, _SURE = 0.6, 0.9


def similar(suite: Suite) -> Grader:
    names = suite.semantic.embedding_model, suite.semantic.entailment_model
    models = LocalModels.of(suite)

    async def check(case: GoldenExample, reply: Reply, value: Any) -> CheckResult:
        return await _compare(models, reply.text, value, _question(case.input))

    identity = f"{names[0]}, {names[1]}"
    return Grader(
        check,
        _prepare,
        identity=identity,
        ready=partial(models.ready, suite),
        close=models.close,
    )


def match_meaning(text: str, value: Any, question: Any = None) -> CheckResult:
    """Run the check outside a suite, with the default models."""

    async def compare() -> CheckResult:
        models = LocalModels(SemanticSpec().embedding_model, SemanticSpec().entailment_model)
        try:
            models.load()
            return await _compare(models, text, _prepare(value), _question(question))
        finally:
            await models.close()

    return run_blocking(compare())


def _prepare(value: Any) -> Any:
    if not isinstance(value, dict):
        return _references(value)
    require_keys(value, "text", ["threshold"])
    if value.get("threshold") is None:
        return _references(value["text"])
    threshold = as_number(value["threshold"], "`threshold`")
    if not 0 < threshold <= 1:
        raise InputError(f"`threshold` is {threshold}", "give a number above 0, up to 1")
    return {"text": _references(value["text"]), "threshold": threshold}


def _references(value: Any) -> str | list[str]:
    texts = as_texts(value)
    if len(texts) == 1:
        return texts[0]
    return texts


def _question(input: Any) -> str:
    """Return what was asked, unless it is so long that it would outweigh the reply."""
    if isinstance(input, list) and input and isinstance(input[-1], dict):
        input = input[-1].get("content")
    if isinstance(input, str) and len(input) <= _LONGEST_QUESTION:
        return input.strip()
    return ""


async def _compare(models: LocalModels, text: str, value: Any, question: str) -> CheckResult:
    threshold = None
    if isinstance(value, dict):
        value, threshold = value["text"], value["threshold"]
    references = as_texts(value)
    if text.strip() in map(str.strip, references):
        return CheckResult(1.0)
    if not words_of(text):
        return CheckResult(0.0, reason="the reply has no words")
    documents = [each for each in references if _is_document(each)]
    comparisons = [_compare_document(models, text, each, threshold) for each in documents]
    statements = [each for each in references if each not in documents]
    if statements:
        comparisons.append(_compare_statements(models, text, statements, question, threshold))
    results = await asyncio.gather(*comparisons)
    return max(results, key=lambda result: (result.passed, result.score))


async def _compare_statements(
    models: LocalModels, text: str, references: list[str], question: str, threshold: float | None
) -> CheckResult:
    """Pass at the first reference that the reply says. A failure is that of the likeliest.

    Of those that are not there word for word, the model reads only the nearest few.
    """
    parts = _passages(text)
    stated = [each for each in references if any(_states(part, each) for part in parts)]
    results = []
    for reference in stated:
        results.append(await _compare_statement(models, parts, reference, question, threshold))
        if results[-1].passed:
            return results[-1]
    others = [each for each in references if each not in stated]
    for reference in await _nearest(models, others, parts):
        results.append(await _compare_statement(models, parts, reference, question, threshold))
        if results[-1].passed:
            return results[-1]
    return results[0]


async def _compare_statement(
    models: LocalModels, parts: list[str], reference: str, question: str, threshold: float | None
) -> CheckResult:
    """Pass where the reply states the reference, or implies it, and does not contradict it."""
    stating = [part for part in parts if _states(part, reference)]
    if (
        stating
        and len(words_of(reference)) <= _NAME_WORDS
        and not _NEGATION.search(fold(stating[0]))
    ):
        return CheckResult(1.0)  # Nothing there could take it back, so the model can be spared.
    if stating:
        [inference] = await models.infer([(stating[0], reference)])
        if inference.contradicts < _CONTRADICTION:
            return CheckResult(1.0)
        return _contradiction(reference, inference.contradicts)

    # "Paris" is no statement until the question stands before it. One that already holds the
    # reference would seem to answer itself.
    leads = [""]
    if question and not find_answer(question, [reference]):
        leads.append(f"{question}? " if question[-1].isalnum() else f"{question} ")
    readings = []
    for part in await _nearest(models, parts, [reference]):
        inferences = await models.infer([(lead + part, lead + reference) for lead in leads])
        entails = max(each.entails for each in inferences)
        contradicts = max(each.contradicts for each in inferences)
        readings.append((entails, contradicts))
    needed = threshold or _ENTAILED
    if any(entails >= needed and entails > contradicts for entails, contradicts in readings):
        return CheckResult(1.0)
    entails, contradicts = max(readings)
    if contradicts >= _CONTRADICTION:
        return _contradiction(reference, contradicts)
    reason = f"does not say {quote(reference)} (entailment {entails:.2f}, needs {needed:g})"
    return CheckResult(0.0, reason=reason)


def _states(text: str, reference: str) -> bool:
    """Return True if the reference is there word for word, other than in a question."""
    if "?" in text and "?" not in reference:
        text = " ".join(each for each in sentences(text) if not each.endswith("?"))
    return find_answer(text, [reference]) is not None


async def _nearest(models: LocalModels, texts: list[str], targets: list[str]) -> list[str]:
    """Return the few texts that come nearest to one of the targets."""
    if len(texts) <= _MOST_READ:
        return texts
    both = [*targets, *texts]
    vectors = dict(zip(both, await models.embed(both), strict=True))
    closeness = {
        text: max(float(vectors[text] @ vectors[target]) for target in targets) for text in texts
    }
    return sorted(texts, key=lambda text: -closeness[text])[:_MOST_READ]


def _contradiction(reference: str, likelihood: float) -> CheckResult:
    return CheckResult(0.0, reason=f"contradicts {quote(reference)} ({likelihood:.2f})")


def _passages(text: str) -> list[str]:
    """Cut a long text into runs of sentences that the model reads whole."""
    if len(text) <= _PASSAGE_CHARACTERS:
        return [text]
    runs = [""]
    for sentence in sentences(text):
        if len(runs[-1]) + len(sentence) > _PASSAGE_CHARACTERS:
            runs.append("")
        runs[-1] += f"{sentence} "
    return [run.strip() for run in runs]


@dataclass
class _Point:
    """A sentence of the reference, and how far the reply makes it."""

    text: str
    support: float = 1.0
    denied_by: str | None = None


def _is_document(reference: str) -> bool:
    """Return True if the reference makes too many points to be judged as one statement."""
    points = len(sentences(reference))
    return points > _STATEMENT_SENTENCES or (
        points > 0 and len(words_of(reference)) > _STATEMENT_WORDS
    )


async def _compare_document(
    models: LocalModels, text: str, reference: str, threshold: float | None
) -> CheckResult:
    """Score the share of the reference that the reply covers, weighing each sentence by length."""
    points = [_Point(sentence) for sentence in sentences(reference)]
    said = sentences(text) or [text]
    same, wanted = set(said), {point.text for point in points}
    open_points = [point for point in points if point.text not in same]
    if open_points:
        await _weigh(models, open_points, said, wanted)
    size = sum(len(point.text) for point in points)
    score = sum(point.support * len(point.text) for point in points) / size
    for point in points:
        if point.denied_by:
            reason = f"{quote(point.denied_by, 120)} contradicts {quote(point.text, 120)}"
            return CheckResult(score, False, reason)
    needed = threshold or _COVERED
    if score >= needed:
        return CheckResult(score, True)
    weakest = sorted(open_points, key=lambda point: (point.support - 1) * len(point.text))[:3]
    reason = f"covers {score:.2f} of the reference, needs {needed:g}; most missed: "
    return CheckResult(score, False, reason + ", ".join(quote(point.text) for point in weakest))


async def _weigh(
    models: LocalModels, points: list[_Point], said: list[str], wanted: set[str]
) -> None:
    """Find each point's nearest place in the reply, and ask whether that says or denies it."""
    import numpy

    # A sentence that is the reference's own stands for itself, and so for no look-alike.
    free = [sentence for sentence in said if sentence not in wanted]
    if not free:
        for point in points:
            point.support = 0.0
        return
    places = [*free, *map(" ".join, pairwise(free))]  # A point may be made in two sentences.
    vectors = numpy.array(await models.embed([*(point.text for point in points), *places]))
    cosines = vectors[: len(points)] @ vectors[len(points) :].T
    nearest = cosines.argmax(axis=1)
    inferences = await models.infer(
        [(places[place], point.text) for point, place in zip(points, nearest, strict=True)]
    )
    for row, (point, place, inference) in enumerate(zip(points, nearest, inferences, strict=True)):
        cosine = float(cosines[row, place])
        closeness = min(1.0, max(0.0, (cosine - _UNRELATED) / (_REWORDED - _UNRELATED)))
        point.support = max(closeness * (1 - inference.contradicts), inference.entails)
        is_counterpart = cosine >= max(_COUNTERPART, float(cosines[:, place].max()))
        if is_counterpart and inference.contradicts >= _SURE:
            point.denied_by = places[place]
