"""Checks that look for phrases: `must_mention`, `must_not_mention` and `answers`."""

import re
from collections.abc import Iterator
from typing import Any

from goldgate.checks.grader import Grader, nothing, undecided, whole_text
from goldgate.checks.reading import as_read, unescaped
from goldgate.checks.values import as_texts, shorten
from goldgate.checks.words import (
    find_answer,
    fold,
    fold_further,
    mentions,
    on_one_line,
)
from goldgate.plurals import first_few
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite


def must_mention(suite: Suite) -> Grader:
    return Grader(_mentions_all, as_texts)


def must_not_mention(suite: Suite) -> Grader:
    return Grader(_mentions_none, as_texts, pass_needs=whole_text, failure_needs=nothing)


def answers(suite: Suite) -> Grader:
    return Grader(_gives_an_answer, as_texts)


def _mentions_all(case: GoldenExample, reply: Reply, phrases: list[str]) -> CheckResult:
    missing = _missing(reply, phrases)
    if not missing:
        return CheckResult(1.0, True, "")
    found = len(phrases) - len(missing)
    return CheckResult(found / len(phrases), False, f"missing: {_listed(missing)}")


def _mentions_none(case: GoldenExample, reply: Reply, phrases: list[str]) -> CheckResult:
    """Look through all that the agent said, since a later message takes nothing back."""
    unsaid = _missing(reply, phrases)
    for remark in reply.remarks:
        if remark.role == "assistant":
            unsaid = _missing(Reply(remark.content), unsaid)
    found = [phrase for phrase in phrases if phrase not in unsaid]
    if found:
        return CheckResult(0.0, False, f"mentioned: {_listed(found)}")
    if reply.output is None:
        return undecided("the reply has no output to look through")
    return CheckResult(1.0)


def _gives_an_answer(case: GoldenExample, reply: Reply, accepted: list[str]) -> CheckResult:
    text = reply.text
    read = as_read(text)
    found = find_answer(read, accepted)
    if found is None and read != text:
        # An answer may stand in a link's address. A letter or a number there is mere chance.
        found = find_answer(text, [each for each in accepted if not _is_slight(each)])
    if found is None:
        return CheckResult(0.0, False, f"none of these is there: {_listed(accepted)}")
    return CheckResult(1.0, True, "")


def _is_slight(answer: str) -> bool:
    return re.fullmatch(r"\w|-?\d[\d.,]*", answer) is not None


def _missing(reply: Reply, phrases: list[str]) -> list[str]:
    """The phrases that are in the reply neither as it is written nor as it is read."""
    missing = _not_written(reply, phrases)
    if not missing:
        return missing
    text = reply.text
    decoded = unescaped(text)
    if decoded != text:
        missing = [each for each in missing if not mentions(fold(decoded), fold(each))]
    read = on_one_line(fold_further(as_read(text)))
    # A phrase of marks alone, such as a dash, asks about those very marks.
    return [
        each
        for each in missing
        if not (mentions(read, fold_further(each)) and any(map(str.isalnum, each)))
    ]


def _not_written(reply: Reply, phrases: list[str]) -> list[str]:
    """Looks in a JSON value's text, and in its strings too where escapes would hide a phrase."""
    text = reply.text
    if text is not reply.output and "\\" in text:
        text = "\0".join([text, *_strings(reply.output)])
    text = fold(text)
    return [phrase for phrase in phrases if not mentions(text, fold(phrase))]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _listed(phrases: list[str]) -> str:
    return first_few(phrases, 20, shorten)
