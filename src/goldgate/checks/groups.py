"""The `any_of` check: groups of checks, of which one must pass as a whole."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from goldgate.checks.grader import Grader
from goldgate.checks.values import from_cell, quote, shorten
from goldgate.errors import InputError, Refused, Unavailable
from goldgate.plurals import first_few
from goldgate.records import CheckResult, GoldenExample, Reply, total_usage
from goldgate.suite.check_keys import ANY_OF

Group = dict[str, Any]
_EXAMPLE = "list groups of checks, like [{must_mention: [30 days]}, {similar: One month.}]"


class _Outcome(NamedTuple):
    results: list[CheckResult]
    faults: list[Unavailable]
    score: float
    """A check that could not grade counts as 0."""

    @property
    def failures(self) -> list[CheckResult]:
        return [result for result in self.results if not result.passed]

    @property
    def is_in_doubt(self) -> bool:
        """Return True if the group might have passed with more evidence."""
        return all(result.in_doubt for result in self.failures)


def any_of(
    prepare: Callable[[Group], Group],
    grade: Callable[[str, GoldenExample, Reply, Any], Awaitable[CheckResult]],
    score: Callable[[list[CheckResult]], float],
) -> Grader:
    """Build the check from the suite's own ways to validate checks, run one, and score several."""

    def prepare_groups(value: Any) -> list[Group]:
        groups = from_cell(value)
        if not isinstance(groups, list | tuple) or not groups:
            raise InputError(f"{quote(groups)} is no list of groups", _EXAMPLE)
        return [prepare_group(number, group) for number, group in enumerate(groups, 1)]

    def prepare_group(number: int, group: Any) -> Group:
        if not isinstance(group, Mapping):
            raise InputError(f"group {number} is {quote(group)}, not checks", _EXAMPLE)
        try:
            prepared = prepare(dict(group))
        except InputError as error:
            raise InputError(f"group {number}: {error.cause}", error.fix) from error
        if not prepared:
            cause = f"group {number} checks nothing, so every reply would pass"
            raise InputError(cause, "give it a check, or remove it")
        return prepared

    async def grade_group(case: GoldenExample, reply: Reply, group: Group) -> _Outcome:
        # A check that lacks its evidence must know whether its failure will count as a pass.
        must_fail: tuple[str, ...] = ()
        if ANY_OF in case.must_fail:
            must_fail = tuple(group)
        case = replace(case, expected=case.expected | group, must_fail=must_fail)
        results, faults = [], []
        for name, value in group.items():
            try:
                results.append(await grade(name, case, reply, value))
            except Refused:
                raise
            except Unavailable as fault:
                faults.append(fault)
        unknown = [CheckResult(0.0)] * len(faults)
        return _Outcome(results, faults, score([*results, *unknown]))

    async def check(case: GoldenExample, reply: Reply, groups: list[Group]) -> CheckResult:
        outcomes = []
        for group in groups:
            outcome = await grade_group(case, reply, group)
            outcomes.append(outcome)
            if outcome.score == 1 and not outcome.failures:
                break  # No later group could do better, so its judge is not paid.
        return _best_of(outcomes)

    return Grader(check, prepare_groups, failure_needs=None)


def _best_of(outcomes: list[_Outcome]) -> CheckResult:
    results = [result for outcome in outcomes for result in outcome.results]
    faults = [fault for outcome in outcomes for fault in outcome.faults]
    usage = total_usage([*(each.usage for each in results), *(each.usage for each in faults)])
    numbered = list(enumerate(outcomes, 1))
    unfailed = [(number, outcome) for number, outcome in numbered if not outcome.failures]
    passing = [(number, outcome) for number, outcome in unfailed if not outcome.faults]
    if unfailed and not passing:
        number, outcome = unfailed[0]
        unknown = Unavailable(f"no group passed, and in group {number} {outcome.faults[0]}")
        unknown.usage = usage
        raise unknown
    number, best = max(passing or numbered, key=lambda pair: pair[1].score)
    reason = f"no group passed: {_reasons(outcomes)}"
    if passing:
        reason = f"group {number} passed"
    return CheckResult(
        best.score,
        bool(passing),
        reason,
        details=[msgspec.to_builtins(each.results, enc_hook=str) for each in outcomes],
        usage=usage,
        model=next((result.model for result in results if result.model), None),
        in_doubt=not passing and any(outcome.is_in_doubt for outcome in outcomes),
    )


def _reasons(outcomes: list[_Outcome]) -> str:
    reasons = [
        f"({number}) " + "; ".join(f"{each.name}: {each.reason}" for each in outcome.failures)
        for number, outcome in enumerate(outcomes, 1)
    ]
    return first_few(reasons, 10, lambda reason: shorten(reason, 400))
