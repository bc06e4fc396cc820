"""How many calls a run would make, without making any."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from msgspec import Struct

from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.roster import Roster
from goldgate.gate.policy import Policy
from goldgate.records import GoldenExample
from goldgate.store.database import RunStore
from goldgate.store.queries import list_reports
from goldgate.store.results import Replay
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.system.importing import users_directory
from goldgate.system.layout import RunFolder
from goldgate.system.processes import scratch_folder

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
    """This counts on no verdict being in the cache."""
    worst_judge_calls: int
    usual_cost_usd: float | None
    """At the mean cost of a call in the latest run. None where that is unknown."""
    worst_cost_usd: float | None
    baseline: str | None
    notes: list[str]
    replayed: int | None = None
    """So many cases replay, and take no call. It is None where the run would replay nothing."""


def forecast(plan: Plan) -> Forecast:
    """Return what a run would cost, after checking its cases, agents, checks and baseline."""
    verdicts: list[int] = []

    def counting_verdicts() -> Iterator[GoldenExample]:
        for case in plan.cases:
            verdicts.append(_verdicts_of(plan, case))
            yield case

    usual = worst = usual_judged = worst_judged = 0
    with _prepared(replace(plan, cases=counting_verdicts())) as (policy, roster, replay):
        for position, (least, most) in enumerate(policy.forecast()):
            if roster.scores[position].is_replayed:
                continue
            most += plan.control.most_trials if plan.control else 0
            usual += least * roster.calls(position)
            worst += most * roster.calls(position)
            usual_judged += least * verdicts[position]
            worst_judged += most * verdicts[position] * _ASKS_FOR_A_VERDICT
    price = _cost_of_a_call(plan.place)
    return Forecast(
        len(roster.scores),
        plan.trials,
        usual,
        worst,
        usual_judged,
        worst_judged,
        None if price is None else usual * price,
        None if price is None else worst * price,
        plan.baseline.version if plan.baseline else None,
        [*plan.origin.notes()],
        replay.untouched if replay else None,
    )


@contextmanager
def _prepared(plan: Plan) -> Iterator[tuple[Policy, Roster, Replay | None]]:
    """Do what a run does before its first live trial, and leave nothing in the suite's store."""
    if plan.replay is None:
        roster = Roster(plan.fields, None)
        with Experiment() as dry, dry.prepare(plan, roster, None, will_grade=False) as (policy, _):
            yield policy, roster, None
        return
    # Only a replay tells which cases would run live.
    with scratch_folder() as folder, RunStore.create(RunFolder(folder, "dry")) as store:
        roster = Roster(plan.fields, store)
        with Experiment() as dry, dry.prepare(plan, roster, store) as (policy, loaded):
            slots = loaded.slots or plan.concurrency
            with users_directory(plan.place.project):
                replay = dry.loop.run(plan.replay.begin(policy, roster, store, slots))
            yield policy, roster, replay


def _verdicts_of(plan: Plan, case: GoldenExample) -> int:
    """At most how many verdicts a trial asks for. A `grounded` inside `any_of` counts as one."""
    names = [*plan.checks_of(case)]
    verdicts = sum(name in _JUDGED for name in names)
    if "grounded" in names and plan.checks("grounded"):
        values = [case.expected.get("grounded"), *(t.expected.get("grounded") for t in case.turns)]
        verdicts += names.count("grounded") - values.count("local")
    return verdicts


def _cost_of_a_call(place: RunFolder) -> float | None:
    for report in reversed(list_reports([place], last=5)):
        costs = [usage.cost_usd for usage in (report.usage, report.grading_usage) if usage]
        if report.counts.agent_calls and costs and None not in costs:
            return sum(cost or 0 for cost in costs) / report.counts.agent_calls
    return None
