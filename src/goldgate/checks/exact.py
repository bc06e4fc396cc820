"""Checks of the reply as a whole: `decision` and `equals`."""

from contextlib import suppress
from typing import Any
from unicodedata import normalize

from goldgate.checks.grader import Grader
from goldgate.checks.structured import differences, find_json, json_of
from goldgate.checks.values import as_text, quote
from goldgate.checks.words import fold
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.spec import Suite
from goldgate.system.files.json import plain


def decision(suite: Suite) -> Grader:
    return Grader(_decides, as_text)


def equals(suite: Suite) -> Grader:
    return Grader(_equals, _text_or_json)


def decision_of(reply: Reply) -> str:
    """The `decision` field of the reply's JSON, or else its whole text, as it was written."""
    value = reply.output
    if isinstance(value, str) and '"decision"' in value:
        with suppress(ValueError):
            value = find_json(value)
    if isinstance(value, dict) and "decision" in value:
        return Reply(value["decision"]).text
    return reply.text


def normal_decision(text: str) -> str:
    """The form in which decisions are compared: one case, and single spaces between words."""
    return " ".join(fold(text).split())


def _decides(case: GoldenExample, reply: Reply, wanted: str) -> CheckResult:
    given = decision_of(reply)
    if given == wanted or normal_decision(given) == normal_decision(wanted):
        return CheckResult(1.0, True, "")
    return CheckResult(0.0, False, f"expected {quote(wanted)}, got {quote(given.strip())}")


def _text_or_json(value: Any) -> Any:
    return plain(value) if isinstance(value, dict | list) else as_text(value)


def _equals(case: GoldenExample, reply: Reply, wanted: Any) -> CheckResult:
    if isinstance(wanted, str):
        reason = _text_difference(_normal_text(wanted), _normal_text(reply.text))
    else:
        try:
            reason = next(differences(wanted, json_of(reply), whole=True), "")
        except ValueError as error:
            reason = str(error)
    return CheckResult(float(not reason), not reason, reason)


def _normal_text(text: str) -> str:
    return normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").strip()


def _text_difference(wanted: str, given: str) -> str:
    if wanted == given:
        return ""
    pairs = enumerate(zip(wanted, given, strict=False))
    same = next((at for at, (one, other) in pairs if one != other), min(len(wanted), len(given)))
    if same < 60:
        return f"expected {quote(wanted)}, got {quote(given)}"
    line = wanted.count("\n", 0, same) + 1
    wanted, given = f"...{wanted[same - 20 :]}", f"...{given[same - 20 :]}"
    return f"line {line} differs: expected {quote(wanted)}, got {quote(given)}"
