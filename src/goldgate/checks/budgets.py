"""Limits on time, tokens and cost. What was not measured is ungraded, never within budget."""

from collections.abc import Callable
from typing import Any

from goldgate.checks.grader import Grader
from goldgate.checks.values import as_number
from goldgate.errors import InputError, Unavailable
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite


def max_latency_s(suite: Suite) -> Grader:
    return _budget(_latency, "{:,.6g} s")


def max_tokens(suite: Suite) -> Grader:
    return _budget(_tokens, "{:,.0f} tokens", counts_usage=True)


def max_cost_usd(suite: Suite) -> Grader:
    return _budget(_cost, "${:,.6g}", counts_usage=True)


def _budget(measure: Callable[[Reply], float], unit: str, counts_usage: bool = False) -> Grader:
    def check(case: GoldenExample, reply: Reply, limit: float) -> CheckResult:
        spent = measure(reply)
        # A sum of costs such as 0.1 + 0.2 is not over 0.3.
        if spent <= limit * (1 + 1e-12):
            if counts_usage and reply.usage_doubt:
                raise Unavailable(f"the agent may have spent more: {reply.usage_doubt}")
            return CheckResult(1.0, True, "")
        reason = f"took {unit.format(spent)}, over the budget of {unit.format(limit)}"
        return CheckResult(0.0, False, reason)

    return Grader(check, _limit, failure_needs=None, budget=True)


def _limit(value: Any) -> float:
    limit = as_number(value, "the budget")
    if limit < 0:
        raise InputError(f"the budget is {limit}", "give a number of 0 or more")
    return limit


def _latency(reply: Reply) -> float:
    if reply.latency_s is None:
        raise Unavailable("the reply's time is unknown; give recorded outputs a `latency_s`")
    return reply.latency_s


def _tokens(reply: Reply) -> float:
    if reply.usage is None or reply.usage.input_tokens + reply.usage.output_tokens == 0:
        raise Unavailable("the agent reported no tokens; return a Reply with `usage`, or a trace")
    return reply.usage.input_tokens + reply.usage.output_tokens


def _cost(reply: Reply) -> float:
    if reply.usage is None or reply.usage.cost_usd is None:
        raise Unavailable(
            "the reply's cost is unknown; return a Reply whose `usage` has `cost_usd`, "
            "or give the model's price under `prices` in the suite"
        )
    return reply.usage.cost_usd
