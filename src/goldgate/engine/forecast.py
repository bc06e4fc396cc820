"""How many calls a run would make, without making any."""

from dataclasses import replace

from msgspec import Struct

from goldgate.engine.options import RunOptions
from goldgate.engine.run import policy_of, ready_agents
from goldgate.engine.session import open_session
from goldgate.records import GoldenExample
from goldgate.store.queries import list_reports
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.suite.spec import Suite

_JUDGED = {name for name, key in CHECK_KEYS.items() if key.home == "judged"}
_ASKS_FOR_A_VERDICT = 2


class Forecast(Struct):
    cases: int
    trials: int
    usual_calls: int
    """When nothing has changed, and no doubtful slice needs more rounds."""
    worst_calls: int
    """When every case takes as many trials as the gate can ask for."""
    usual_judge_calls: int
    """With no verdict in the cache."""
    worst_judge_calls: int
    usual_cost_usd: float | None
    """At the mean cost of a call in the latest run. None where that is unknown."""
    worst_cost_usd: float | None
    baseline: str | None


async def forecast(suite: Suite, options: RunOptions) -> Forecast:
    """Also checks all that a run would: the suite, its cases, its agents and its baseline."""
    verdicts: list[int] = []

    def note_verdicts(case: GoldenExample) -> bool:
        checks = [case.expected, *(turn.expected for turn in case.turns)]
        verdicts.append(sum(len(_JUDGED.intersection(each)) for each in checks))
        return True

    options = replace(options, keep=note_verdicts)
    async with open_session(suite, options, stored=False) as session:
        policy = policy_of(session, await ready_agents(session))
        roster, reference = session.roster, session.reference
        usual = worst = usual_judged = worst_judged = 0
        for case, (least, most) in zip(roster.scores, policy.forecast(), strict=True):
            usual += least * roster.calls(case.position)
            worst += most * roster.calls(case.position)
            usual_judged += least * verdicts[case.position]
            worst_judged += most * verdicts[case.position] * _ASKS_FOR_A_VERDICT
    price = _cost_of_a_call(suite)
    return Forecast(
        len(roster.scores),
        session.trials,
        usual,
        worst,
        usual_judged,
        worst_judged,
        None if price is None else usual * price,
        None if price is None else worst * price,
        reference.version if reference else None,
    )


def _cost_of_a_call(suite: Suite) -> float | None:
    for report in reversed(list_reports(suite.path, last=5)):
        costs = [usage.cost_usd for usage in (report.usage, report.grading_usage) if usage]
        if report.counts.agent_calls and costs and None not in costs:
            return sum(cost or 0 for cost in costs) / report.counts.agent_calls
    return None
