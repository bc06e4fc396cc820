"""Find the checks of one suite by name, validate their values, and run them on replies."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import msgspec

from goldgate.checks.grader import Grader, whole_transcript
from goldgate.checks.values import part_id
from goldgate.errors import InputError, Refused, Unavailable, suggest
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.check_keys import ALIASES, ANY_OF, CHECK_KEYS, CHECKS
from goldgate.suite.suite import Suite, load_function
from goldgate.system.user_code import Overran, ThreadPool, call_within, is_cancelled


class Graders:
    """This builds each of a suite's checks when first needed, so a run imports only its own."""

    def __init__(self, suite: Suite, *, import_own: bool = True) -> None:
        """Pass `import_own=False` to prepare cases whose checks will run in another process."""
        self._suite = suite
        self._import_own = import_own
        self._built: dict[str, Grader] = {}
        self._threads = ThreadPool()
        self.names = frozenset([*CHECKS, *suite.checks])
        self.has_groups = not self.is_own(ANY_OF)

    def __getitem__(self, name: str) -> Grader:
        if name not in self._built:
            self._built[name] = self._build(name)
        return self._built[name]

    def is_own(self, name: str) -> bool:
        """Return True if the check is the user's code or a plugin's, and not goldgate's."""
        if name in self._suite.checks:
            return True
        return name in self.names and name not in CHECK_KEYS

    def names_in(self, expected: Mapping[str, Any]) -> Iterator[str]:
        """Yield the name of each check in a prepared `expected`, also of those inside `any_of`."""
        yield from expected
        if self.has_groups and ANY_OF in expected:
            for group in expected[ANY_OF]:
                yield from self.names_in(group)

    def used_by(self, case: GoldenExample) -> Iterable[str]:
        """Return the name of each check that a trial of the case may run."""
        if not case.turns and ANY_OF not in case.expected:
            return case.expected
        names = list(self.names_in(case.expected))
        for turn in case.turns:
            names += self.names_in(turn.expected)
        return names

    def prepare(self, expected: Mapping[str, Any]) -> dict[str, Any]:
        """Return `expected` with each value validated and in its stored form."""
        prepared = {}
        for key, value in expected.items():
            name = ALIASES.get(key, key)
            if not self._import_own and name not in self._built and self.is_own(name):
                prepared[name] = value
                continue
            grader = self[name]
            if value in grader.unset or (value is False and self._is_flag(name)):
                continue
            if grader.prepare is None:
                prepared[name] = value
                continue
            try:
                prepared[name] = grader.prepare(value)
            except InputError as error:
                raise InputError(f"`{key}`: {error.cause}", error.fix) from error
        return prepared

    async def grade(
        self, case: GoldenExample, expected: Mapping[str, Any], reply: Reply
    ) -> list[CheckResult]:
        """Run each check of `expected`. Raise Unavailable if one of them cannot grade."""
        results = []
        for name, value in expected.items():
            results.append(await run_check(self[name], name, case, reply, value))
        return results

    def ready(self) -> None:
        """Do the slow set-up of the checks that the cases use."""
        for grader in self._built.values():
            if grader.ready:
                grader.ready()

    async def close(self) -> None:
        self._threads.close()
        for grader in self._built.values():
            if grader.close:
                await grader.close()

    def _is_flag(self, name: str) -> bool:
        """Return True for a built-in check that the value `false` switches off."""
        return not self.is_own(name) and CHECK_KEYS[name].value == "flag"

    def _build(self, name: str) -> Grader:
        if name not in self.names:
            raise InputError(f"unknown check `{name}`", suggest(name, self.names))
        if name in self._suite.checks:
            from goldgate.checks.source import source_hash

            target = self._suite.checks[name]
            try:
                function = load_function(self._suite, target)
                identity = f"{target}, source {source_hash(function, target)}"
                return self._own_grader(name, function, identity)
            except InputError as error:
                raise self._suite.place(error, "checks", name) from error
        if name not in CHECK_KEYS:
            return self._own_grader(name, CHECKS.load(name), CHECKS.entry(name).target)
        build: Callable[..., Grader] = CHECKS.load(name)
        if name == ANY_OF:  # It is made of the suite's other checks.
            return build(self.prepare, self._run_in_group, partial(mean_score, self.__getitem__))
        return build(self._suite)

    async def _run_in_group(
        self, name: str, case: GoldenExample, reply: Reply, value: Any
    ) -> CheckResult:
        return await _result_of(self[name], name, case, reply, value)

    def _own_grader(self, name: str, function: Callable[..., Any], identity: str) -> Grader:
        """Wrap a user's function so that it runs off the event loop, and under the time limit."""
        is_matcher = _is_matcher(name, function)
        timeout_s = self._suite.timeout_s
        if not inspect.iscoroutinefunction(function):
            function = partial(self._threads.call, function)

        async def check(case: GoldenExample, reply: Reply, value: Any) -> Any:
            # It gets copies, so that it cannot change what the next trial is graded on.
            case, value = deepcopy((case, value))
            arguments: tuple[Any, ...] = (case, reply, value)
            if is_matcher:
                arguments = (reply.text, {**case.expected, name: value})
            try:
                return await call_within(timeout_s, name, function, *arguments)
            except Overran:
                raise Unavailable(f"it took over {timeout_s:g} s") from None

        return Grader(check, failure_needs=whole_transcript, identity=identity)


async def run_check(
    grader: Grader, name: str, case: GoldenExample, reply: Reply, value: Any
) -> CheckResult:
    """Return one check's result, turned round if the case lists the check under `must_fail`.

    Raise Unavailable, with the check's name, if it cannot grade.
    """
    result = await _result_of(grader, name, case, reply, value)
    if name not in case.must_fail:
        return result
    if result.in_doubt:  # A want of evidence is not the failure that the case asks for.
        fault = Unavailable(f"check `{name}` could not grade: {result.reason}")
        fault.usage = result.usage
        raise fault
    if result.passed:
        result.score, result.passed = 0.0, False
        result.reason = "it passed, but the case lists it under must_fail"
    else:
        result.score, result.passed, result.failed_parts = 1.0, True, ()
        result.reason = f"failed as it must: {result.reason}"
    return result


def mean_score(graders: Callable[[str], Grader | None], results: list[CheckResult]) -> float:
    """Return the mean score of checks that must all pass, leaving out the budgets that were met."""
    if len(results) == 1:
        return results[0].score
    scores = []
    for result in results:
        if result.passed:
            grader = graders(result.name)
            if grader and grader.budget:
                continue
        scores.append(result.score)
    if not scores:
        return 1.0
    return sum(scores) / len(scores)


async def _result_of(
    grader: Grader, name: str, case: GoldenExample, reply: Reply, value: Any
) -> CheckResult:
    """Run a check. Whatever goes wrong in it is the check's fault, and never the agent's."""
    try:
        outcome = grader.check(case, reply, value)
        if type(outcome) is CheckResult:
            result = outcome
        elif inspect.isawaitable(outcome):
            result = _as_result(await outcome)
        else:
            result = _as_result(outcome)
        if not 0 <= result.score <= 1:
            raise Unavailable(f"it returned {result.score!r}, not a score from 0 to 1")
        _hold_to_evidence(result, grader, reply, value, name in case.must_fail)
    except Refused:
        raise
    except BaseException as error:
        if is_cancelled():
            raise
        if not isinstance(error, Unavailable):
            raise Unavailable(f"check `{name}` crashed: {type(error).__name__}: {error}") from error
        fault = Unavailable(f"check `{name}` could not grade: {error}")
        fault.usage = error.usage
        raise fault from error
    result.name = name
    return result


def _hold_to_evidence(
    result: CheckResult, grader: Grader, reply: Reply, value: Any, must_fail: bool
) -> None:
    """Put a result in doubt if it rests on incomplete evidence and might count as a pass.

    Every check goes through this rule, inside `any_of` too.
    """
    if result.in_doubt:
        result.passed = False
        return
    needs = None
    if result.passed:
        needs = grader.pass_needs
    elif must_fail:
        needs = grader.failure_needs
    if needs is None:
        return
    missing = needs(reply, value)
    if missing:
        result.score, result.passed, result.in_doubt = 0.0, False, True
        result.reason = missing


def _is_matcher(name: str, function: Callable[..., Any]) -> bool:
    """Return True for a function of `(actual, expected)`, and False for `(case, reply, value)`."""
    if _accepts(function, 2):
        # A check whose `value` has a default accepts two arguments as well.
        parameters = list(inspect.signature(function).parameters)
        return parameters[1:2] != ["reply"]
    if _accepts(function, 3):
        return False
    fix = "define it as (case, reply, value), or as a matcher (actual, expected)"
    raise InputError(f"the check `{name}` takes the wrong arguments", fix)


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def _as_result(outcome: Any) -> CheckResult:
    """Make a new result from what a check returned, which may be one constant for every case."""
    if isinstance(outcome, CheckResult):
        if isinstance(outcome.passed, str):
            raise Unavailable("its `passed` is text; write CheckResult(score, reason=...)")
        return msgspec.structs.replace(
            outcome,
            score=float(outcome.score),
            passed=bool(outcome.passed),
            reason=str(outcome.reason),
            failed_parts=tuple(part_id(str(part)) for part in outcome.failed_parts),
        )
    if isinstance(outcome, str) or not hasattr(outcome, "__float__"):
        raise Unavailable(f"it returned {outcome!r:.60}, not a score from 0 to 1")
    score = round(float(outcome), 12)  # A sum of ten tenths is to pass.
    if score >= 1:
        return CheckResult(score)
    return CheckResult(score, reason=f"scored {score:.3g}")
