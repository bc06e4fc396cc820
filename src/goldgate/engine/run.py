"""Run a suite: the first rounds, the trials that the gate asks for, and the report."""

import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

from goldgate.agents.build import spec_for
from goldgate.engine.conclusion import conclude
from goldgate.engine.options import RunOptions
from goldgate.engine.scheduler import Scheduler
from goldgate.engine.session import Session, begin, open_session
from goldgate.engine.trials import Executor, TrialRunner
from goldgate.errors import suggest
from goldgate.gate.policy import Gate, Policy
from goldgate.gate.scores import CaseScores, Recorded
from goldgate.store.results import Report
from goldgate.suite.load import load_suite
from goldgate.suite.spec import Suite
from goldgate.system.threads import run_blocking
from goldgate.system.user_code import users_directory

PUBLIC_OPTIONS = {"trials", "concurrency", "only", "resume", "baseline", "agent"}
PUBLIC_OPTIONS |= {"max_calls", "max_cost", "cluster"}


@dataclass(frozen=True)
class Stock:
    """For outputs that already exist: how many trials each case has, since no more can be had."""

    reason: str
    count: Callable[[CaseScores], tuple[int, int] | None]
    """A case's rounds, and its trials with the retries. None for a case whose agent is live."""


def run_suite(suite: Suite | str | PathLike[str], **options: Any) -> Report:
    """Run, grade and store a suite, and return its report. A failed gate is no exception.

    The options are those of `goldgate run`: `trials`, `concurrency`, `only` (a mapping, or a list
    of `FIELD=VALUE`), `resume`, `baseline`, `max_calls`, `max_cost` and `cluster`. `agent` is a
    function to run in place of the suite's agents.
    """
    for name in options.keys() - PUBLIC_OPTIONS:
        raise TypeError(f"run_suite has no option `{name}`: {suggest(name, PUBLIC_OPTIONS)}")
    only = options.get("only") or ()
    if isinstance(only, Mapping):
        only = [
            f"{field}={value}"
            for field, values in only.items()
            for value in (values if isinstance(values, list | tuple | set) else [values])
        ]
    options["only"] = [only] if isinstance(only, str) else only
    if options.get("baseline") is not None:
        options["baseline"] = str(options["baseline"])
    loaded = suite if isinstance(suite, Suite) else load_suite(suite)
    return run_blocking(run_suite_async(loaded, RunOptions(**options)))


async def run_suite_async(suite: Suite, options: RunOptions) -> Report:
    async with open_session(suite, options) as session, _executor(session) as (executor, slots):
        return await drive(session, executor, slots, await ready_agents(session))


async def drive(session: Session, executor: Executor, slots: int, stock: Stock | None) -> Report:
    """Take the session's cases through the executor, the gate and the store."""
    started = time.perf_counter()
    session.graders.ready()
    start = begin(session)
    roster, options = session.roster, session.options
    assert session.store
    scheduler = Scheduler(executor, roster, session.store, options, slots, session.declared.audit)
    if session.resumed:
        scheduler.restore()
    policy = policy_of(session, stock)
    with users_directory(session.suite.folder):
        for need in policy.needs():
            await scheduler.fill(*need)
    return conclude(session, policy, scheduler, start, started)


def policy_of(session: Session, stock: Stock | None) -> Policy:
    roster = session.roster
    for case in roster.scores if stock else ():
        at_hand = stock.count(case) if stock else None
        case.recorded = at_hand and Recorded(at_hand[1], at_hand[0])
    if not session.options.gated:
        return Policy(roster.scores, session.trials, roster.fields)
    return Gate(roster.scores, session.trials, roster.fields, session.settings, session.reference)


async def ready_agents(session: Session) -> Stock | None:
    """Refuse a wrong agent before any call. Returns the stock of those that are recorded."""
    options = session.options
    remote = options.cluster and not options.agent
    names = [
        name
        for name in session.roster.agents
        if not remote or spec_for(name, session.suite)[0].recorded
    ]
    agents: dict[str | None, Any] = {name: session.agents[name] for name in names}
    for agent in agents.values():
        await agent.ready()
    if not any(agent.replays for agent in agents.values()):
        return None

    def count(case: CaseScores) -> tuple[int, int] | None:
        agent = agents.get(case.labels[0])
        if agent is None or not agent.replays:
            return None
        trials = max(1, agent.trials_of(case.id))
        return trials, trials

    return Stock("The outputs are recorded", count)


@asynccontextmanager
async def _executor(session: Session) -> AsyncIterator[tuple[Executor, int]]:
    """The executor, and how many trials to keep in flight on it."""
    if session.options.cluster:
        from goldgate.engine.cluster import open_cluster

        async with open_cluster(session) as cluster:
            yield cluster, cluster.slots
    else:
        concurrency = session.options.concurrency or session.suite.concurrency
        yield TrialRunner(session.suite, session.agents, session.graders), concurrency
