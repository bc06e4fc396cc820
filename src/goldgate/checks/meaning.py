"""The `similar` check: does the reply say what a reference says, in any words?"""

import asyncio
from functools import partial
from typing import Any

from goldgate.checks.entailment import compare_statements
from goldgate.checks.grader import Grader
from goldgate.checks.local_models import LocalModels
from goldgate.checks.long_references import compare_document, is_document
from goldgate.checks.values import as_number, as_texts, require_keys
from goldgate.checks.words import words_of
from goldgate.errors import InputError
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.spec import SemanticSpec
from goldgate.suite.suite import Suite
from goldgate.system.user_code import run_blocking

_RULES = 2
"""Raise this with any change that moves scores, so that older baselines are noticed."""
_LONGEST_QUESTION = 300


def similar(suite: Suite) -> Grader:
    names = suite.semantic.embedding_model, suite.semantic.entailment_model
    models = LocalModels.of(suite)

    async def check(case: GoldenExample, reply: Reply, value: Any) -> CheckResult:
        return await _compare(models, reply.text, value, _question(case.input))

    identity = f"{names[0]}, {names[1]}, rules {_RULES}"
    return Grader(
        check,
        _prepare,
        identity=identity,
        ready=partial(models.ready, suite),
        close=models.close,
    )


def match_meaning(text: str, value: Any, question: Any = None) -> CheckResult:
    """The check outside a suite, with the default models."""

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
    return texts[0] if len(texts) == 1 else texts


def _question(input: Any) -> str:
    """What was asked, if it is short enough not to drown the reply in the model's eyes."""
    if isinstance(input, list) and input and isinstance(input[-1], dict):
        input = input[-1].get("content")
    return input.strip() if isinstance(input, str) and len(input) <= _LONGEST_QUESTION else ""


async def _compare(models: LocalModels, text: str, value: Any, question: str) -> CheckResult:
    threshold = None
    if isinstance(value, dict):
        value, threshold = value["text"], value["threshold"]
    references = [value] if isinstance(value, str) else value
    if text.strip() in map(str.strip, references):
        return CheckResult(1.0)
    if not words_of(text):
        return CheckResult(0.0, reason="the reply has no words")
    documents = [each for each in references if is_document(each)]
    comparisons = [compare_document(models, text, each, threshold) for each in documents]
    if statements := [each for each in references if each not in documents]:
        comparisons.append(compare_statements(models, text, statements, question, threshold))
    results = await asyncio.gather(*comparisons)
    return max(results, key=lambda result: (result.passed, result.score))
