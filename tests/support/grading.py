"""Grade one reply as the engine does, without a run around it."""

import asyncio
import importlib.util
from pathlib import Path

import pytest

from goldgate import GoldenExample, Reply, Suite
from goldgate.checks.graders import Graders

needs_models = pytest.mark.skipif(
    importlib.util.find_spec("sentence_transformers") is None,
    reason="the `semantic` extra is not installed",
)


def prepared(**expected):
    return Graders(Suite(path=Path("goldgate.yaml"))).prepare(expected)


def graded(reply, input="", must_fail=False, **expected):
    """The result of the one check that is named."""
    graders = Graders(Suite(path=Path("goldgate.yaml")))
    turned = tuple(expected) if must_fail else ()
    case = GoldenExample("case", input, graders.prepare(expected), must_fail=turned)
    assert graders.prepare(case.expected) == case.expected, "preparing twice changed the value"

    async def grade():
        try:
            given = reply if isinstance(reply, Reply) else Reply(reply)
            return await graders.grade(case, case.expected, given)
        finally:
            await graders.close()

    [result] = asyncio.run(grade())
    return result
