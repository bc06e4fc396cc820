"""Checks that look for phrases: `must_mention`, `must_not_mention` and `answers`."""

from collections.abc import Iterator
from typing import Any

from goldgate.checks.grader import Grader
from goldgate.checks.values import as_texts, shorten
from goldgate.checks.words import find_answer, fold, mentions
from goldgate.plurals import first_few
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.spec import Suite


def must_mention(suite: Suite) -> Grader:
    return Grader(_mentions_all, as_texts)


def must_not_mention(suite: Suite) -> Grader:
    return Grader(_mentions_none, as_texts)


def answers(suite: Suite) -> Grader:
    return Grader(_gives_an_answer, as_texts)


def _mentions_all(case: GoldenExample, reply: Reply, phrases: list[str]) -> CheckResult:
    text = _searched(reply)
    missing = [phrase for phrase in phrases if not mentions(text, fold(phrase))]
    if not missing:
        return CheckResult(1.0, True, "")
    found = len(phrases) - len(missing)
    return CheckResult(found / len(phrases), False, f"missing: {_listed(missing)}")


def _mentions_none(case: GoldenExample, reply: Reply, phrases: list[str]) -> CheckResult:
    if reply.output is None:
        return CheckResult(0.0, False, "the reply has no output to look through")
    text = _searched(reply)
    if found := [phrase for phrase in phrases if mentions(text, fold(phrase))]:
        return CheckResult(0.0, False, f"mentioned: {_listed(found)}")
    return CheckResult(1.0, True, "")


def _gives_an_answer(case: GoldenExample, reply: Reply, accepted: list[str]) -> CheckResult:
    if find_answer(reply.text, accepted) is None:
        return CheckResult(0.0, False, f"none of these is there: {_listed(accepted)}")
    return CheckResult(1.0, True, "")


def _searched(reply: Reply) -> str:
    """A JSON value's text, and its strings too where escapes would hide a phrase."""
    text = reply.text
    if text is not reply.output and "\\" in text:
        text = "\0".join([text, *_strings(reply.output)])
    return fold(text)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _listed(phrases: list[str]) -> str:
    return first_few(phrases, 20, shorten)
