"""promptfoo's assertions as goldgate's checks."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations
from typing import Any

from goldgate.checks.values import as_number, as_text, as_texts
from goldgate.errors import InputError
from goldgate.suite.check_keys import ANY_OF
from goldgate.system.files.document import parse_yaml

Checks = tuple[str, Any]

_CODE = ("javascript", "python", "ruby", "webhook")
_ANY_JSON = ["object", "array", "string", "number", "boolean", "null"]
_RUBRICS = ("llm-rubric", "model-graded-closedqa", "g-eval")
_WITHOUT_A_CHECK = """
    agent-rubric answer-relevance bleu classifier contains-html contains-sql contains-xml
    context-faithfulness context-recall context-relevance conversation-relevance finish-reason gleu
    guardrails is-html is-refusal is-sql is-valid-function-call is-valid-openai-function-call
    is-valid-openai-tools-call is-xml levenshtein max-score meteor moderation perplexity
    perplexity-score pi rouge-n rouge-l rouge-s search-rubric select-best skill-used tool-call-f1
    trace-error-spans trace-span-count trace-span-duration word-count
"""
_SHORTHAND = re.compile(
    r"(not-)?((?:trajectory:|similar:(?=cosine|dot|euclidean))?[a-z0-9-]+)"
    r"(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?",
    re.DOTALL,
)
_TOOL_USED = "trajectory:tool-used"
_MOST_MEMBERS = 12
_MOST_GROUPS = 70
_OLD_NAMES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}


class NotCarried(Exception):
    """No check can stand for an assertion. The message says why."""


def parse_cell(cell: str) -> dict[str, Any]:
    """Read the assertion in a cell: `[not-]type[(threshold)][:value]`, or text to equal."""
    text = cell.strip()
    if is_code_file(text):
        return {"type": "python" if ".py" in text else "javascript", "value": text}
    match = _SHORTHAND.fullmatch(text)
    if not match or (match[2] in _OLD_NAMES and match[4] is None):
        return {"type": "equals", "value": cell}
    negation, kind, threshold, value = match.groups()
    kind = _OLD_NAMES.get(kind, kind)
    if ":" not in kind and kind not in _KINDS:
        return {"type": "equals", "value": cell}
    assertion = {"type": (negation or "") + kind, "value": value and value.strip()}
    return assertion | ({"threshold": threshold} if threshold else {})


def is_code_file(value: Any) -> bool:
    pattern = r"file://.*\.(py|[cm]?[jt]s|rb)(:[\w.]+)?"
    return isinstance(value, str) and bool(
        re.fullmatch(pattern, value) or value.startswith("package:")
    )


def translate(kind: str, value: Any, threshold: Any, *, groups: bool = True) -> Checks:
    """Return the key and value of the check that stands for an assertion.

    Raises NotCarried.

    Without `groups`, as for a case whose `any_of` is taken, one pattern serves in its place.
    """
    base = kind.removeprefix("not-")
    if base in _CODE or is_code_file(value):
        raise NotCarried("it is code, which is never run; rewrite it as one of your own `checks`")
    translator = (_TRANSLATORS if base == kind else _NEGATED).get(base.split(":")[0])
    if base == _TOOL_USED:
        translator = partial(_tools, "calls" if base == kind else "forbid")
    if groups:
        translator = _AS_GROUPS.get(kind, translator)
    if translator is None:
        raise NotCarried("goldgate has no such check; use a `rubric`, or one of your own `checks`")
    try:
        if base in ("cost", "latency"):
            value = value if threshold is None else threshold
        return translator(value)
    except InputError as error:
        raise NotCarried(error.cause) from error


def merge(expected: dict[str, Any], key: str, value: Any) -> None:
    """Add a check to a case, which has one value for each key. Raises NotCarried."""
    earlier = expected.setdefault(key, value)
    if earlier == value:
        return
    if key in ("must_mention", "must_not_mention", "regex"):
        expected[key] = list(dict.fromkeys([*as_texts(earlier), *as_texts(value)]))
    elif key == "rubric":
        heading = "All of these must hold:"
        start = earlier if earlier.startswith(heading) else f"{heading}\n- {earlier}"
        expected[key] = f"{start}\n- {value}"
    elif key == "tools":
        expected[key] = {
            rule: [*(Counter(earlier.get(rule, ())) | Counter(value.get(rule, ()))).elements()]
            for rule in earlier | value
        }
    elif key == ANY_OF:
        expected[key] = _limited([_joined([one, other]) for one in earlier for other in value])
    elif key in ("max_cost_usd", "max_latency_s"):
        expected[key] = min(earlier, value)
    elif key == "schema" and "$ref" not in str([earlier, value]):
        expected[key] = {"allOf": [earlier, value]}
    else:
        raise NotCarried(f"the case already has a `{key}` check; copy the case for this one")


def enough_of(members: list[tuple[dict[str, Any], Any]], threshold: Any) -> Checks:
    """Return the check for an `assert-set` with a threshold, given each member's checks and weight.

    It has a group for each least choice of members that reaches the threshold. A member without
    checks was not carried over, and counts as failed. Raises NotCarried.
    """
    try:
        weighted = [(checks, as_number(weight, "a weight")) for checks, weight in members]
        needed = as_number(threshold, "its threshold") * sum(each for _, each in weighted) - 1e-9
    except InputError as error:
        raise NotCarried(error.cause) from error
    if needed <= 0:
        raise NotCarried("with this threshold it never fails")
    usable = [member for member in weighted if member[0]]
    if len(usable) > _MOST_MEMBERS:
        raise NotCarried(f"it has a threshold and over {_MOST_MEMBERS} assertions; split it")
    groups = []
    for size in range(1, len(usable) + 1):
        for chosen in combinations(usable, size):
            checks, weights = zip(*chosen, strict=True)
            if sum(weights) - min(weights) < needed <= sum(weights):
                groups.append(_joined(checks))
    if not groups:
        raise NotCarried("those of its assertions that can be carried do not reach its threshold")
    return ANY_OF, _limited(groups)


def _joined(parts: Iterable[dict[str, Any]]) -> dict[str, Any]:
    group: dict[str, Any] = {}
    for part in parts:
        for key, value in part.items():
            merge(group, key, value)
    return group


def _limited(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if len(groups) > _MOST_GROUPS:
        raise NotCarried(f"it would take over {_MOST_GROUPS} groups of `any_of`; split it")
    return groups


def literal(text: str) -> str:
    """Return a pattern that finds just this text, with its spaces left readable."""
    return " ".join(map(re.escape, text.split(" ")))


def _items(value: Any) -> list[str]:
    if not isinstance(value, str):
        return as_texts(value)
    items = re.findall(r'\s*(?:"((?:[^"\\]|\\.)*)"\s*(?=,|$)|([^,]+))', value)
    texts = [re.sub(r"\\(.)", r"\1", quoted) or bare.strip() for quoted, bare in items]
    return as_texts([text for text in texts if text])


def _alternatives(value: Any, flags: str = "") -> str:
    return f"(?{flags}:{'|'.join(map(re.escape, _items(value)))})"


def _not_all(value: Any, flags: str = "") -> Checks:
    each = "".join(rf"(?=[\s\S]*?(?{flags}:{re.escape(item)}))" for item in _items(value))
    return "regex", rf"\A(?!{each})"


def _schema(value: Any, types: list[str]) -> Checks:
    if isinstance(value, str):
        value = parse_yaml(value).data
    return "schema", value or {"type": types}


def _tools(rule: str, value: Any) -> Checks:
    if not isinstance(value, dict):
        return "tools", {rule: as_texts(value)}
    name, least = as_text(value.get("name", value.get("pattern"))), value.get("min")
    if rule == "calls" and value.get("max") == 0 and not least:
        rule, value = "forbid", {}
    if "max" in value or re.search(r"[*?]", name) or (least not in (None, 1) and rule == "forbid"):
        raise NotCarried(
            "`tools` has no patterns and no highest count; use one of your own `checks`"
        )
    if least is None or not value:
        least = 1
    times = as_number(least, "its `min`")
    if not 1 <= times <= 100:
        raise NotCarried("its `min` is not from 1 to 100")
    return "tools", {rule: [name] * int(times)}


def _rubric(value: Any) -> Checks:
    return "rubric", "\n- ".join(as_texts(value))


_TRANSLATORS: dict[str, Callable[[Any], Checks]] = {
    # These are patterns, since `must_mention` would ignore the case.
    "contains": lambda value: ("regex", literal(as_text(value))),
    "contains-all": lambda value: ("regex", [literal(each) for each in _items(value)]),
    "icontains": lambda value: ("must_mention", [as_text(value)]),
    "icontains-all": lambda value: ("must_mention", _items(value)),
    "contains-any": lambda value: ("regex", _alternatives(value)),
    "icontains-any": lambda value: ("regex", _alternatives(value, "i")),
    "equals": lambda value: ("equals", value if isinstance(value, dict | list) else as_text(value)),
    "starts-with": lambda value: ("regex", rf"\A{re.escape(as_text(value))}"),
    "regex": lambda value: ("regex", as_text(value)),
    "is-json": lambda value: _schema(value, _ANY_JSON),
    "contains-json": lambda value: _schema(value, _ANY_JSON[:2]),
    "similar": lambda value: (
        "similar",
        as_texts(value) if type(value) is list else as_text(value),
    ),
    "factuality": lambda value: ("reference", as_text(value)),
    "model-graded-factuality": lambda value: ("reference", as_text(value)),
    "cost": lambda value: ("max_cost_usd", as_number(value, "its threshold")),
    "latency": lambda value: ("max_latency_s", as_number(value, "its threshold") / 1000),
    **dict.fromkeys(_RUBRICS, _rubric),
}
_AS_GROUPS: dict[str, Callable[[Any], Checks]] = {
    "contains-any": lambda value: (ANY_OF, [{"regex": literal(each)} for each in _items(value)]),
    "icontains-any": lambda value: (ANY_OF, [{"must_mention": [each]} for each in _items(value)]),
}
_NEGATED: dict[str, Callable[[Any], Checks]] = {
    "contains": lambda value: ("must_not_mention", [as_text(value)]),
    "icontains": lambda value: ("must_not_mention", [as_text(value)]),
    "contains-any": lambda value: ("must_not_mention", _items(value)),
    "icontains-any": lambda value: ("must_not_mention", _items(value)),
    "contains-all": _not_all,
    "icontains-all": lambda value: _not_all(value, "i"),
    "equals": lambda value: ("regex", rf"\A(?!\s*{re.escape(as_text(value).strip())}\s*\Z)"),
    "starts-with": lambda value: ("regex", rf"\A(?!{re.escape(as_text(value))})"),
    "regex": lambda value: ("regex", rf"\A(?![\s\S]*?(?:{as_text(value)}))"),
    **dict.fromkeys(_RUBRICS, lambda value: ("rubric", f"This must not hold: {_rubric(value)[1]}")),
}
_KINDS = {*_TRANSLATORS, *_CODE, *_WITHOUT_A_CHECK.split()}

DIFFERENCES = {
    **dict.fromkeys(
        ("not-contains", "not-contains-any"),
        "`not-contains` became `must_not_mention`, which is stricter, since it ignores case",
    ),
    "assert-set": "an `assert-set` became `any_of`, where a member counts only if it passes",
}
"""These kinds of assertion become a check that is a little stricter."""

LOOSER = {
    "is-json": (
        "the rule of `is-json` that the reply holds nothing else",
        "`schema` also reads JSON in a fence or after a sentence",
    ),
    "similar": ("the cosine threshold of `similar`", "`similar` judges by entailment here"),
}
"""These become a check that may pass more replies. Each has what is lost, and why."""
