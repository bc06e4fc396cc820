"""The smallest way in: examples, an agent and a matcher, with no suite and no files written."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from goldgate.checks.words import is_misspelling, mentions
from goldgate.errors import InputError
from goldgate.records import GoldenExample, Reply
from goldgate.system.user_code import EventLoop, ThreadPool

_REFERENCE_KEYS = ("similar", "answers", "reference", "equals")


class Matcher(Protocol):
    """This says from 0 to 1 how well an output meets an example's `expected`."""

    def __call__(self, actual: str, expected: dict[str, Any], /) -> float: ...


@dataclass
class ItemResult:
    """This says how one example did."""

    id: str
    score: float
    passed: bool


class _NothingAsked(float):
    """This is the full score of a matcher that had nothing to check. It is no alternative."""


def load_golden_set(path: str | PathLike[str]) -> list[GoldenExample]:
    """Read the examples of a file, in its order.

    `expected` may have any keys: a matcher reads them.
    """
    from goldgate.cases.cases import read_examples

    Path(path).stat()  # A missing file is a FileNotFoundError here, as it is for `open`.
    return list(read_examples(Path(path)))


def criteria_match(actual: str, expected: dict[str, Any]) -> float:
    """Return the share of the `must_mention` phrases that are there, or 1 if none is asked for.

    Letter case is ignored, and a part of a longer number does not count.
    """
    phrases = expected.get("must_mention")
    if not phrases:
        for key in expected:
            if is_misspelling(str(key), "must_mention"):
                cause = f"`expected` has `{key}`, which criteria_match does not read"
                raise InputError(cause, "did you mean `must_mention`?")
        return _NothingAsked(1.0)
    if isinstance(phrases, str):
        phrases = [phrases]
    text = actual.lower()
    found = [mentions(text, phrase.lower()) for phrase in phrases]
    return sum(found) / len(found)


def decision_match(actual_decision: str, expected: dict[str, Any]) -> float:
    """1 where the output is exactly the expected `decision`, else 0."""
    return 1.0 if actual_decision == expected.get("decision") else 0.0


def semantic_match(actual: str, expected: dict[str, Any]) -> float:
    """1 where the `similar` check passes, else its score. It needs the `semantic` extra.

    The reference is the first of `similar`, `answers`, `reference` and `equals` in `expected`.
    A `question` there is put before a short reference, as a suite does with the case's input.
    """
    from goldgate.checks.meaning import match_meaning

    key = next((key for key in _REFERENCE_KEYS if key in expected), None)
    if key is None:
        fix = f"give it one of: {', '.join(_REFERENCE_KEYS)}"
        raise InputError("`expected` has no text for semantic_match to compare with", fix)
    result = match_meaning(Reply(actual).text, expected[key], expected.get("question"))
    return 1.0 if result.passed else result.score


def all_of(*matchers: Callable[[Any, dict[str, Any]], Any]) -> Matcher:
    """Return a matcher that gives the least score of these, and so passes only if each does."""
    return _combined("all_of", min, matchers)


def any_of(*matchers: Callable[[Any, dict[str, Any]], Any]) -> Matcher:
    """Return a matcher that gives the greatest score of these, and so passes if one does."""
    return _combined("any_of", max, matchers)


def _combined(
    name: str, choose: Callable[[list[float]], float], matchers: tuple[Callable[..., Any], ...]
) -> Matcher:
    """Where one of the matchers is async, the score is awaitable too."""
    if not matchers or not all(map(callable, matchers)):
        fix = f"give it one or more, like {name}(criteria_match, semantic_match)"
        raise InputError(f"{name} takes matchers", fix)

    def chosen(scores: list[float]) -> float:
        # min and max keep or drop a NaN by its position.
        if any(math.isnan(score) for score in scores):
            return math.nan
        earned = [score for score in scores if not isinstance(score, _NothingAsked)]
        if not earned:
            return _NothingAsked(1.0)
        return float(choose(earned))

    async def finish(scores: list[Any], actual: str, expected: dict[str, Any]) -> float:
        scores[-1] = await scores[-1]
        for matcher in matchers[len(scores) :]:
            score = matcher(actual, expected)
            scores.append(await score if inspect.isawaitable(score) else score)
        return chosen(scores)

    def match(actual: str, expected: dict[str, Any]) -> Any:
        scores = []
        for matcher in matchers:
            scores.append(matcher(actual, expected))
            if inspect.isawaitable(scores[-1]):
                return finish(scores, actual, expected)
        return chosen(scores)

    return match


def evaluate_golden_set(
    examples: Iterable[GoldenExample],
    agent: Callable[[Any], Any],
    matcher: Callable[[Any, dict[str, Any]], float | Awaitable[float]],
    threshold: float = 1.0,
    *,
    concurrency: int = 1,
) -> dict[str, Any]:
    """Ask the agent each example's input, and score its answer with the matcher.

    Returns `pass_rate`, the share that scored `threshold` or more, and `results`, an ItemResult
    for each example in order. The agent and the matcher may be plain or async, and what either
    raises is raised here. Up to `concurrency` calls of the agent run at once.
    """
    if concurrency < 1:
        raise InputError(f"`concurrency` is {concurrency}", "give 1 or more")
    examples = list(examples)
    for example in examples:
        if getattr(example, "turns", ()):
            raise InputError(f"`{example.id}` is a conversation", "run it with run_suite")
    results = []
    # All async calls share one loop. Closing it cancels the calls that an error leaves unfinished.
    with closing(EventLoop(other_thread=True)) as loop, closing(ThreadPool()) as threads:

        def finish(value: Any) -> Any:
            if inspect.isawaitable(value):
                return loop.run(_awaited(value))
            return value

        answers: Iterable[Any]
        if concurrency == 1:  # The agent then stays on the caller's thread.
            answers = (agent(example.input) for example in examples)
        else:
            answers = loop.run(_start_calls(agent, examples, concurrency, threads))
        for example, answer in zip(examples, answers, strict=True):
            output = finish(answer)
            if isinstance(output, Reply):
                output = output.text
            score = finish(matcher(output, example.expected))
            if isinstance(score, _NothingAsked):
                score = float(score)
            results.append(ItemResult(example.id, score, bool(score >= threshold)))
    passed = sum(result.passed for result in results)
    return {"pass_rate": passed / len(results) if results else 0.0, "results": results}


async def _start_calls(
    agent: Callable[[Any], Any],
    examples: list[GoldenExample],
    concurrency: int,
    threads: ThreadPool,
) -> list["asyncio.Task[Any]"]:
    """Return a task for each example's answer. Up to `concurrency` of them call the agent."""
    slots = asyncio.Semaphore(concurrency)
    errors: list[Exception] = []

    async def ask(example: GoldenExample) -> Any:
        async with slots:
            if errors:  # Spend nothing more while earlier calls are still being waited for.
                raise errors[0]
            try:
                answer = await threads.call(agent, example.input)
                if inspect.isawaitable(answer):
                    answer = await answer
            except Exception as error:
                errors.append(error)
                raise
            return answer

    tasks = [asyncio.create_task(ask(example)) for example in examples]
    # The caller raises the first error. This keeps asyncio from logging the others.
    asyncio.gather(*tasks, return_exceptions=True)
    return tasks


async def _awaited(value: Awaitable[Any]) -> Any:
    return await value
