"""The checks of one suite: find them by key, validate their values, and grade replies."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from importlib import import_module
from typing import Any

import msgspec

from goldgate.checks.grader import Grader
from goldgate.errors import InputError, Refused, Unavailable, suggest
from goldgate.records import CheckResult, GoldenExample, Reply, total_usage
from goldgate.suite.check_keys import ALIASES, CHECK_KEYS
from goldgate.suite.spec import Suite
from goldgate.system.threads import ThreadPool
from goldgate.system.user_code import import_callable


class Graders:
    """Builds each check when a case first needs it, so a suite imports only what it uses."""

    def __init__(
        self, suite: Suite, own: Mapping[str, Callable[..., Any] | Grader] | None = None
    ) -> None:
        self._suite = suite
        self._own = own or {}
        self._built: dict[str, Grader] = {}
        self._threads = ThreadPool()
        self.names = frozenset([*CHECK_KEYS, *suite.checks, *self._own])

    def __getitem__(self, name: str) -> Grader:
        if name not in self._built:
            self._built[name] = self._build(name)
        return self._built[name]

    def prepare(self, expected: Mapping[str, Any]) -> dict[str, Any]:
        """`expected` with each value validated and in its stored form. Raises InputError."""
        prepared = {}
        for key, value in expected.items():
            name = ALIASES.get(key, key)
            grader = self._built.get(name) or self[name]
            if value is False and name in CHECK_KEYS and CHECK_KEYS[name].value == "flag":
                continue  # A requirement that is switched off checks nothing.
            try:
                prepared[name] = grader.prepare(value) if grader.prepare else value
            except InputError as error:
                raise InputError(f"`{key}`: {error.cause}", error.fix) from error
        return prepared

    async def grade(
        self, case: GoldenExample, expected: Mapping[str, Any], reply: Reply
    ) -> list[CheckResult]:
        """Run each check of `expected`. One that cannot grade raises Unavailable, with its name."""
        results: list[CheckResult] = []
        for name, value in expected.items():
            grader = self._built.get(name) or self[name]
            try:
                outcome = grader.check(case, reply, value)
                if type(outcome) is not CheckResult:
                    outcome = _as_result(await outcome if inspect.isawaitable(outcome) else outcome)
                if not 0 <= outcome.score <= 1:
                    raise Unavailable(f"it returned {outcome.score!r}, not a score from 0 to 1")
            except (Exception, SystemExit) as error:
                raise _not_graded(name, error, results) from error
            outcome.name = name
            results.append(_turned_around(outcome) if name in case.must_fail else outcome)
        return results

    def score(self, results: list[CheckResult]) -> float:
        """The mean score, leaving out budgets that are met."""
        if len(results) == 1:
            return results[0].score
        scores = [each.score for each in results if not (each.passed and self[each.name].budget)]
        return sum(scores) / len(scores) if scores else 1.0

    def ready(self) -> None:
        """Set up the checks that the cases use."""
        for grader in self._built.values():
            if grader.ready:
                grader.ready()

    def identities(self) -> dict[str, str]:
        """What stands behind each check in use that is more than goldgate's own code."""
        return {name: each.identity for name, each in sorted(self._built.items()) if each.identity}

    async def close(self) -> None:
        self._threads.close()
        for grader in self._built.values():
            if grader.close:
                await grader.close()

    def _build(self, name: str) -> Grader:
        if name in self._own:
            own = self._own[name]
            return own if isinstance(own, Grader) else Grader(self._adapt(name, own))
        if target := self._suite.checks.get(name):
            try:
                function = import_callable(target, self._suite.folder)
            except InputError as error:
                raise self._suite.place(error, "checks", name) from error
            return Grader(self._adapt(name, function), identity=target)
        if name not in CHECK_KEYS:
            raise InputError(f"unknown check `{name}`", suggest(name, self.names))
        module = import_module(f"goldgate.checks.{CHECK_KEYS[name].home}")
        grader: Grader = getattr(module, name)(self._suite)
        return replace(grader, budget=True) if CHECK_KEYS[name].home == "budgets" else grader

    def _adapt(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """A user's check or two-argument matcher, kept off the loop and under the time limit."""
        is_matcher = not _accepts(function, 3) or _accepts(function, 2)
        if is_matcher and not _accepts(function, 2):
            fix = "define it as (case, reply, value), or as a matcher (actual, expected)"
            error = InputError(f"the check `{name}` takes the wrong arguments", fix)
            raise self._suite.place(error, "checks", name)
        is_matcher = is_matcher and list(inspect.signature(function).parameters)[1:2] != ["reply"]

        async def check(case: GoldenExample, reply: Reply, value: Any) -> Any:
            # Copies, so that a check which changes its arguments cannot change the next trial's.
            case, value = deepcopy((case, value))
            arguments = (
                (reply.text, {**case.expected, name: value}) if is_matcher else (case, reply, value)
            )
            try:
                async with asyncio.timeout(self._suite.timeout_s) as limit:
                    if inspect.iscoroutinefunction(function):
                        return await function(*arguments)
                    outcome = await self._threads.call(function, *arguments)
                    return await outcome if inspect.isawaitable(outcome) else outcome
            except TimeoutError:
                if limit.expired():
                    raise Unavailable(f"it took over {self._suite.timeout_s:g} s") from None
                raise

        return check


def _not_graded(name: str, error: BaseException, results: list[CheckResult]) -> Unavailable:
    spent = [result.usage for result in results]
    fault = Unavailable(f"check `{name}` crashed: {type(error).__name__}: {error}")
    if isinstance(error, Unavailable):
        spent.append(error.usage)
        fault = Unavailable(f"check `{name}` could not grade: {error}")
    if isinstance(error, Refused):
        fault = Refused(str(error))
    fault.usage = total_usage(spent)
    return fault


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def _as_result(outcome: Any) -> CheckResult:
    if isinstance(outcome, CheckResult):
        # A copy, since a check may return one constant for every case.
        if isinstance(outcome.passed, str):
            raise Unavailable("its `passed` is text; write CheckResult(score, reason=...)")
        return msgspec.structs.replace(
            outcome,
            score=float(outcome.score),
            passed=bool(outcome.passed),
            reason=str(outcome.reason),
        )
    if isinstance(outcome, str) or not hasattr(outcome, "__float__"):
        raise Unavailable(f"it returned {outcome!r:.60}, not a score from 0 to 1")
    score = round(float(outcome), 12)  # Ten tenths are to pass.
    return CheckResult(score, reason="" if score >= 1 else f"scored {score:.3g}")


def _turned_around(result: CheckResult) -> CheckResult:
    if result.passed:
        reason = "it passed, but the case lists it under must_fail"
    else:
        reason = f"failed as it must: {result.reason}"
    failed = not result.passed
    return msgspec.structs.replace(result, score=float(failed), passed=failed, reason=reason)
