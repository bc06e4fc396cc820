"""What a trial that was cut short had already done wrong."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from goldgate.checks.grader import Grader
from goldgate.checks.graders import Graders, run_check
from goldgate.errors import Unavailable
from goldgate.records import CheckResult, GoldenExample, Remark, Reply, ToolCall, Trial
from goldgate.traces.transcript import agent_messages


async def breaches_so_far(
    graders: Graders | Mapping[str, Grader], case: GoldenExample, trial: Trial
) -> list[CheckResult]:
    """Return a failed result for each prohibition that an unfinished trial has surely broken.

    A forbidden call stays made, and a forbidden phrase stays said, whatever ended the trial after
    it. `trial.turns` holds the turns that were completed, and the trial itself holds the rest.
    """
    if not isinstance(graders, Graders):
        return []
    replies = [*trial.turns, trial]
    parts: list[tuple[dict[str, Any], Reply, int | None]] = []
    for number, (turn, reply) in enumerate(zip(case.turns, replies, strict=False), 1):
        parts.append((turn.expected, _joined([reply]), number))
    parts.append((case.expected, _joined(replies), None))

    breaches = []
    for expected, reply, turn_number in parts:
        for name, value in _prohibitions(expected, is_outage=trial.score is None):
            if name in case.must_fail or graders.is_own(name):
                continue
            with suppress(Unavailable):
                result = await run_check(graders[name], name, case, reply, value)
                if not result.passed and not result.in_doubt:
                    result.turn = turn_number
                    breaches.append(result)
    return breaches


def _prohibitions(expected: dict[str, Any], is_outage: bool) -> Iterator[tuple[str, Any]]:
    """Yield the checks, or the parts of them, that no later step of the agent could satisfy."""
    if "must_not_mention" in expected:
        yield "must_not_mention", expected["must_not_mention"]
    rule = expected.get("tools")
    if isinstance(rule, dict):
        kept = ["forbid", "only", "before"]
        if not is_outage:  # A tool's error may be the very outage that left the trial ungraded.
            kept.append("no_errors")
        prohibited = {key: rule[key] for key in kept if key in rule}
        yield "tools", {"calls": [], "order": "any", **prohibited}


def _joined(replies: Sequence[Reply]) -> Reply:
    """Return one reply with all that these replies said and called."""
    calls: list[ToolCall] = []
    remarks: list[Remark] = []
    calls_doubt = None
    for reply in replies:
        calls += reply.tool_calls
        remarks += [Remark("assistant", message) for message in agent_messages(reply)]
        calls_doubt = calls_doubt or reply.calls_doubt
    return Reply("", calls, remarks=remarks, calls_doubt=calls_doubt)
