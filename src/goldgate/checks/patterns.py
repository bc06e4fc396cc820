"""The `regex` check. It has a time limit, since a pattern can backtrack for ever."""

from functools import lru_cache
from math import prod
from typing import Any

import regex as engine

from goldgate.checks.grader import Grader, whole_text
from goldgate.checks.values import as_text, as_texts, naming_parts, shorten
from goldgate.errors import InputError, Unavailable
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite

_LIMIT_S = 1.0
_LIMIT_AFTER_OVERRUN_S = 0.05
_MOST_REPEATS = 1_000_000
# A pattern says that something is absent by a negative lookahead, as in ^(?!.*refund), or by
# describing all the text up to its end, as in ^[^0-9]*$.
_NEGATIVE_LOOKAHEAD = r"\(\?!"
_REPEAT = r"(?<!\\)[*+{]"
_END_ANCHOR = r"(?<!\\)\$|\\[Zz]"


def regex(suite: Suite) -> Grader:
    search = TimedSearch()

    def check(case: GoldenExample, reply: Reply, value: str | list[str]) -> CheckResult:
        text = reply.text
        patterns = value
        if isinstance(patterns, str):
            patterns = [patterns]
        missing = [pattern for pattern in patterns if not search(pattern, text)]
        if missing:
            shown = ", ".join(f"/{shorten(pattern)}/" for pattern in missing)
            return naming_parts(CheckResult(0.0, False, f"no match for {shown}"), missing)
        return CheckResult(1.0, True, "")

    return Grader(check, _prepare, pass_needs=_evidence_for_pass)


def _evidence_for_pass(reply: Reply, value: str | list[str]) -> str | None:
    doubt = whole_text(reply)
    if doubt and any(_asserts_absence(pattern) for pattern in as_texts(value)):
        return doubt
    return None


def _asserts_absence(pattern: str) -> bool:
    if engine.search(_NEGATIVE_LOOKAHEAD, pattern):
        return True
    return bool(engine.search(_REPEAT, pattern) and engine.search(_END_ANCHOR, pattern))


class TimedSearch:
    """Searches with a time limit. A pattern that overran gets less, so that a run stays quick."""

    def __init__(self) -> None:
        self._overran: set[str] = set()

    def __call__(self, pattern: str, text: str) -> bool:
        limit = _LIMIT_S
        if pattern in self._overran:
            limit = _LIMIT_AFTER_OVERRUN_S
        try:
            return _compile(pattern).search(text, timeout=limit) is not None
        except (TimeoutError, MemoryError):
            self._overran.add(pattern)
            raise Unavailable(
                f"the pattern /{shorten(pattern)}/ took over {limit:g} s on this reply; "
                "remove repeats within repeats, such as (a+)+"
            ) from None


def as_pattern(value: Any) -> str:
    """Return the value as a regular expression. Raise InputError if it is none."""
    pattern = as_text(value)
    _compile(pattern)
    return pattern


def _prepare(value: Any) -> str | list[str]:
    patterns = [as_pattern(text) for text in as_texts(value)]
    if len(patterns) == 1:
        return patterns[0]
    return patterns


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> engine.Pattern[str]:
    # The engine unrolls counted repeats in memory, and those of groups may multiply.
    of_groups = [int(count) or 1 for count in engine.findall(r"\)\{([0-9]{1,12})", pattern)]
    of_others = [int(count) for count in engine.findall(r"(?<!\))\{([0-9]{1,12})", pattern)]
    if prod(of_groups) * max([1, *of_others]) > _MOST_REPEATS:
        cause = f"/{shorten(pattern)}/ repeats more than {_MOST_REPEATS:,} times"
        raise InputError(cause, "use + or * in place of the large counts")
    try:
        return engine.compile(pattern)
    except (engine.error, RecursionError, ValueError) as error:
        cause = f"/{shorten(pattern)}/ is not a valid pattern: {error}"
        raise InputError(cause, "mend it, or put \\ before a character meant literally") from None
