"""The checks that compare the reply as a whole: `decision` and `equals`."""

import re
from contextlib import suppress
from typing import Any

from goldgate.checks.grader import Grader
from goldgate.checks.reading import as_read
from goldgate.checks.structured import differences, find_json, json_of
from goldgate.checks.values import as_text, quote
from goldgate.checks.words import fold, fold_further, in_form, on_one_line
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite
from goldgate.system.files.json import plain

_CHOICE = r"(?:[ $(\[]|\\boxed\{)*+([^\W\d_])[ $)\]}.]*+"
_SIGNED_NUMBER = r"\s*+[-+>] *+[$€£¥]?\d"


def decision(suite: Suite) -> Grader:
    return Grader(_decides, as_text)


def equals(suite: Suite) -> Grader:
    return Grader(_equals, _text_or_json)


def decision_of(reply: Reply) -> str:
    """Return the `decision` field of the reply's JSON, or else its whole text, as written."""
    value = reply.output
    if isinstance(value, str) and '"decision"' in value:
        with suppress(ValueError):
            value = find_json(value)
    if isinstance(value, dict) and "decision" in value:
        return Reply(value["decision"]).text
    return reply.text


def normal_decision(text: str) -> str:
    """Return a label in the form that is compared: one case, and single spaces between words."""
    return on_one_line(fold_further(text)).strip()


def read_decision(given: str) -> str:
    """Return the label that a reply's decision shows: `**Deny**` is deny, and `(C)` is c."""
    # In `> 5` and `- 5` the mark may be no quotation or bullet, but a part of the label.
    if not re.match(_SIGNED_NUMBER, given):
        given = as_read(given)
    label = normal_decision(given)
    choice = re.fullmatch(_CHOICE, label)
    if choice:
        return choice[1]
    return label


def _decides(case: GoldenExample, reply: Reply, wanted: str) -> CheckResult:
    given = decision_of(reply)
    if (
        given == wanted
        or fold(given).split() == fold(wanted).split()
        or normal_decision(wanted) in (normal_decision(given), read_decision(given))
    ):
        return CheckResult(1.0, True, "")
    return CheckResult(0.0, False, f"expected {quote(wanted)}, got {quote(given.strip())}")


def _text_or_json(value: Any) -> Any:
    if isinstance(value, dict | list):
        return plain(value)
    return as_text(value)


def _equals(case: GoldenExample, reply: Reply, wanted: Any) -> CheckResult:
    if isinstance(wanted, str):
        reason = _text_difference(_normal_text(wanted), _normal_text(reply.text))
    else:
        try:
            reason = next(differences(wanted, json_of(reply), whole=True), "")
        except ValueError as error:
            reason = str(error)
    if reason:
        return CheckResult(0.0, False, reason)
    return CheckResult(1.0, True, "")


def _normal_text(text: str) -> str:
    return in_form("NFC", text).replace("\r\n", "\n").replace("\r", "\n").strip()


def _text_difference(wanted: str, given: str) -> str:
    """Describe how two texts differ. Of long texts, show the part where they first do."""
    if wanted == given:
        return ""
    same = 0
    for one, other in zip(wanted, given, strict=False):
        if one != other:
            break
        same += 1
    if same < 60:
        return f"expected {quote(wanted)}, got {quote(given)}"
    line = wanted.count("\n", 0, same) + 1
    wanted, given = f"...{wanted[same - 20 :]}", f"...{given[same - 20 :]}"
    return f"line {line} differs: expected {quote(wanted)}, got {quote(given)}"
