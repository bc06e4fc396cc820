"""The checks of one suite: find them by key, validate their values, and grade replies."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, cast

import msgspec

from goldgate.checks.grader import Grader, whole_transcript
from goldgate.errors import InputError, Refused, Unavailable, suggest
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.check_keys import ALIASES, ANY_OF, CHECK_KEYS, CHECKS, INNER_KEYS, inner_keys
from goldgate.suite.suite import Suite, load_function
from goldgate.system.user_code import Overran, ThreadPool, call_within, is_cancelled


class Graders:
    """Builds each check when a case first needs it, so a suite imports only what it uses."""

    def __init__(self, suite: Suite, *, import_own: bool = True) -> None:
        """Without `import_own`, cases can be prepared for checks that run in another process."""
        self._suite = suite
        self._import_own = import_own
        self._built: dict[str, Grader] = {}
        self._threads = ThreadPool()
        self.names = frozenset([*CHECKS, *suite.checks, *INNER_KEYS])
        self.inner = inner_keys(suite.checks)
        self.has_groups = ANY_OF in self.inner

    def __getitem__(self, name: str) -> Grader:
        if name not in self._built:
            self._built[name] = self._build(name)
        return self._built[name]

    def is_own(self, name: str) -> bool:
        """Whether the check is the user's or a plugin's, and not goldgate's code."""
        if name in INNER_KEYS:
            return name not in self.inner
        return name in self._suite.checks or (name in self.names and name not in CHECK_KEYS)

    def names_in(self, expected: Mapping[str, Any]) -> Iterator[str]:
        """The name of each check of a prepared `expected`, those inside its groups too."""
        yield from expected
        if self.has_groups and ANY_OF in expected:
            for group in expected[ANY_OF]:
                yield from self.names_in(group)

    def used_by(self, case: GoldenExample) -> Iterable[str]:
        """The name of each check that grading a trial of the case may run."""
        if not case.turns and ANY_OF not in case.expected:
            return case.expected
        parts = [case.expected, *(turn.expected for turn in case.turns)]
        return [name for expected in parts for name in self.names_in(expected)]

    def prepare(self, expected: Mapping[str, Any]) -> dict[str, Any]:
        """`expected` with each value validated and in its stored form. Raises InputError."""
        prepared = {}
        for key, value in expected.items():
            name = ALIASES.get(key, key)
            if name not in self._built and not self._import_own and self.is_own(name):
                prepared[name] = value
                continue
            grader = self._built.get(name) or self[name]
            if value is False and name in CHECK_KEYS and CHECK_KEYS[name].value == "flag":
                continue  # A requirement that is switched off checks nothing.
            if value in grader.unset:
                continue
            try:
                prepared[name] = grader.prepare(value) if grader.prepare else value
            except InputError as error:
                raise InputError(f"`{key}`: {error.cause}", error.fix) from error
        return prepared

    async def grade(
        self, case: GoldenExample, expected: Mapping[str, Any], reply: Reply
    ) -> list[CheckResult]:
        """Run each check of `expected`. One that cannot grade raises Unavailable, with its name."""
        results = []
        for name, value in expected.items():
            results.append(await run_check(self[name], name, case, reply, value))
        return results

    def ready(self) -> None:
        """Set up the checks that the cases use."""
        for grader in self._built.values():
            if grader.ready:
                grader.ready()

    async def close(self) -> None:
        self._threads.close()
        for grader in self._built.values():
            if grader.close:
                await grader.close()

    def _build(self, name: str) -> Grader:
        if target := self._suite.checks.get(name):
            try:
                check = self._adapt(name, load_function(self._suite, target))
                return Grader(check, failure_needs=whole_transcript, identity=target)
            except InputError as error:
                raise self._suite.place(error, "checks", name) from error
        if name not in self.names:
            raise InputError(f"unknown check `{name}`", suggest(name, self.names))
        if name == ANY_OF and self.has_groups:
            from goldgate.checks.groups import any_of

            return any_of(
                self.prepare,
                lambda name, *graded: _result_of(self[name], name, *graded),
                partial(mean_score, self.__getitem__),
            )
        if name in self.inner:
            build = resolve_name(f"goldgate.checks.{INNER_KEYS[name].home}:{name}")
            return cast(Grader, build(self._suite))
        if name not in CHECK_KEYS:
            check = self._adapt(name, CHECKS.load(name))
            return Grader(check, failure_needs=whole_transcript, identity=CHECKS.entry(name).target)
        grader: Grader = CHECKS.load(name)(self._suite)
        return replace(grader, budget=True) if CHECK_KEYS[name].home == "budgets" else grader

    def _adapt(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """A user's check or two-argument matcher, kept off the loop and under the time limit."""
        is_matcher = not _accepts(function, 3) or _accepts(function, 2)
        if is_matcher and not _accepts(function, 2):
            fix = "define it as (case, reply, value), or as a matcher (actual, expected)"
            raise InputError(f"the check `{name}` takes the wrong arguments", fix)
        is_matcher = is_matcher and list(inspect.signature(function).parameters)[1:2] != ["reply"]
        if not inspect.iscoroutinefunction(function):
            function = partial(self._threads.call, function)

        async def check(case: GoldenExample, reply: Reply, value: Any) -> Any:
            # Copies, so that a check which changes its arguments cannot change the next trial's.
            case, value = deepcopy((case, value))
            arguments = (
                (reply.text, {**case.expected, name: value}) if is_matcher else (case, reply, value)
            )
            try:
                return await call_within(self._suite.timeout_s, name, function, *arguments)
            except Overran:
                raise Unavailable(f"it took over {self._suite.timeout_s:g} s") from None

        return check


async def run_check(
    grader: Grader, name: str, case: GoldenExample, reply: Reply, value: Any
) -> CheckResult:
    """One check's result. Raises Unavailable, with the check's name, if it cannot grade."""
    result = await _result_of(grader, name, case, reply, value)
    if name not in case.must_fail:
        return result
    if result.in_doubt:
        fault = Unavailable(f"check `{name}` could not grade: {result.reason}")
        fault.usage = result.usage
        raise fault
    return _turned_around(result)


def mean_score(graders: Callable[[str], Grader | None], results: list[CheckResult]) -> float:
    """The score of checks that must all pass. It leaves out budgets that are met."""
    if len(results) == 1:
        return results[0].score
    scores = [
        result.score
        for result in results
        if not (result.passed and (grader := graders(result.name)) and grader.budget)
    ]
    return sum(scores) / len(scores) if scores else 1.0


async def _result_of(
    grader: Grader, name: str, case: GoldenExample, reply: Reply, value: Any
) -> CheckResult:
    try:
        outcome = grader.check(case, reply, value)
        if type(outcome) is not CheckResult:
            outcome = _as_result(await outcome if inspect.isawaitable(outcome) else outcome)
        if not 0 <= outcome.score <= 1:
            raise Unavailable(f"it returned {outcome.score!r}, not a score from 0 to 1")
        _hold_to_evidence(outcome, grader, reply, value, name in case.must_fail)
    except Refused:
        raise
    except BaseException as error:
        if is_cancelled():
            raise
        fault = Unavailable(f"check `{name}` crashed: {type(error).__name__}: {error}")
        if isinstance(error, Unavailable):
            fault = Unavailable(f"check `{name}` could not grade: {error}")
            fault.usage = error.usage
        raise fault from error
    outcome.name = name
    return outcome


def _hold_to_evidence(
    result: CheckResult, grader: Grader, reply: Reply, value: Any, must_fail: bool
) -> None:
    """Put a result in doubt if it would count as a pass and rests on incomplete evidence.

    Every check goes through this rule, inside `any_of` too.
    """
    if result.in_doubt:
        result.passed = False
        return
    missing = None
    if result.passed:
        missing = grader.pass_needs(reply, value)
    elif must_fail:
        missing = grader.failure_needs(reply, value)
    if missing:
        result.score, result.passed, result.in_doubt, result.reason = 0.0, False, True, missing


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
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
