"""Run a plan from its cases to its stored report. An experiment may run several in turn."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Self

from goldgate.baselines.standard import attach
from goldgate.engine.executor import Loaded, Uses
from goldgate.engine.plan import Plan
from goldgate.engine.report import Finished, store_report
from goldgate.engine.resume import InputWatch, begin, code_of, reopen
from goldgate.engine.roster import Roster
from goldgate.engine.scheduler import Progress, Scheduler
from goldgate.errors import InputError
from goldgate.gate.policy import Gate, Policy
from goldgate.gate.reasons import DoubtfulCases
from goldgate.gate.verdict import Decision, Gaps
from goldgate.records import Budget
from goldgate.store.database import TRIAL_BITS, RunStore
from goldgate.store.results import Report
from goldgate.suite.check_keys import revised_since
from goldgate.system.importing import users_directory
from goldgate.system.user_code import EventLoop


class Experiment:
    """An experiment's plans share one budget, one resume and one event loop.

    Use it in a `with` block.
    """

    def __init__(
        self, *, resume: bool = False, max_calls: int | None = None, max_cost: float | None = None
    ) -> None:
        self.resume = resume
        self._budget = Budget(max_calls, max_cost)
        self._first_run_id: str | None = None
        self.loop = EventLoop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.loop.close()

    def run(self, plan: Plan, progress: Progress | None = None) -> Report:
        """Take the plan's cases through its executor and its policy, and into the store.

        Whatever is wrong with the plan is refused before the first call, and leaves no trace.
        """
        with ExitStack() as stack:
            store, is_resumed = self._open_store(plan, stack)
            roster = Roster(plan.fields, store)
            # Loading may already make calls and write files, as when tests run to be listed.
            non_trial_calls_before = self._budget.non_trial_calls
            inputs = InputWatch(plan, store)
            store_for_cases = None if is_resumed else store
            policy, loaded = stack.enter_context(self.prepare(plan, roster, store_for_cases))

            started = time.perf_counter()
            start = begin(plan, roster, store, self._first_run_id or store.id)
            if self._first_run_id is None:
                self._first_run_id = start.experiment or store.id
            stack.enter_context(inputs)
            scheduler = Scheduler(plan, policy, roster, store, self._budget, inputs.check, progress)
            slots = loaded.slots or plan.concurrency
            with users_directory(plan.place.project):
                replay = None
                if plan.replay:
                    replay = self.loop.run(plan.replay.begin(policy, roster, store, slots))
                if is_resumed or replay:
                    scheduler.restore()
                self.loop.run(scheduler.serve(slots))
            non_trial_calls = self._budget.non_trial_calls - non_trial_calls_before
            scheduler.totals.calls += non_trial_calls

            gaps = scheduler.gaps()
            decision = _decide(plan, policy, gaps)
            control = None
            if plan.control and isinstance(policy, Gate) and decision.failures:
                calls_before = self._budget.calls
                run = partial(self.run, progress=progress)
                control = plan.control(run, plan, policy, decision, roster, store)
                scheduler.calls += self._budget.calls - calls_before
            decision.notes += self._notes(scheduler, is_resumed)
            if plan.non_trial_calls and non_trial_calls:
                decision.notes.append(plan.non_trial_calls.explain_calls(non_trial_calls))

            finished = Finished(
                policy=policy,
                decision=decision,
                gaps=gaps,
                totals=scheduler.totals,
                loaded=loaded,
                timestamp=start.timestamp,
                seconds=time.perf_counter() - started,
                code=code_of(start, inputs.written()),
                control=control,
                replay=replay,
            )
            return store_report(plan, finished, store)

    @contextmanager
    def prepare(
        self, plan: Plan, roster: Roster, store: RunStore | None, *, will_grade: bool = True
    ) -> Iterator[tuple[Policy, Loaded]]:
        """Do all that comes before the first trial, and yield the plan's policy.

        This reads the cases, into `store` if one is given. It loads the agents and the checks that
        they name, and lines the cases up with the baseline.
        """
        _check_limits(plan)
        with plan.scope(), ExitStack() as stack:
            stack.callback(lambda: self.loop.run(plan.executor.close()))
            if plan.non_trial_calls:
                plan.non_trial_calls.share_budget(self._budget, roster.scores)
            rows = roster.read(plan.cases, plan.checks_of, plan.place.project)
            if store:
                store.add_cases(rows)
            else:
                for _ in rows:
                    pass
            uses = Uses(roster.agents, roster.checks, will_grade, keys=plan.keys)
            loaded = plan.executor.load(uses)
            reference = None
            if plan.baseline and plan.standard:
                graders = {name: loaded.graders.get(name, "") for name in roster.checks}
                reference = attach(
                    roster.scores, roster.metadata_hashes, plan.baseline, plan.standard, graders
                )
                reference.same_machine = plan.baseline.machine == plan.origin.machine
                reference.revised = revised_since(plan.baseline.check_revision)
            if loaded.recorded:
                for case in roster.scores:
                    case.recorded = loaded.recorded(case)
            yield plan.policy(roster.scores, plan.trials, plan.fields, reference), loaded

    def _open_store(self, plan: Plan, stack: ExitStack) -> tuple[RunStore, bool]:
        """Return the run's store, and True if it is that of a run which is being resumed."""
        if self.resume:
            store = reopen(plan, self._first_run_id, stack)
            if store is not None:
                return store, True
        return stack.enter_context(RunStore.create(plan.place)), False

    def _notes(self, scheduler: Scheduler, is_resumed: bool) -> Iterator[str]:
        if self._budget.max_cost is not None and scheduler.calls and not scheduler.totals.usage:
            yield "The agent reported no usage, so --max-cost did not cover it."
        if self.resume and not is_resumed:
            yield "There was no run to resume, so this one started afresh."
        elif self.resume and not scheduler.calls and not scheduler.skipped:
            yield "The resumed run had all of its trials, so no agent was called."


def _decide(plan: Plan, policy: Policy, gaps: Gaps) -> Decision:
    """Return the policy's decision, with any doubts about the cases themselves."""
    decision = policy.decide(gaps)
    if isinstance(policy, Gate):
        decision.doubts += [DoubtfulCases(why) for why in plan.doubts()]
    else:  # A run that only measures vouches for nothing.
        decision.notes += plan.doubts()
    return decision


def _check_limits(plan: Plan) -> None:
    for name, value in (("trials", plan.trials), ("concurrency", plan.concurrency)):
        if value < 1:
            raise InputError(f"{name} is {value}", "give 1 or more")
    if plan.trials >= 1 << TRIAL_BITS:
        raise InputError("that is over a million trials of each case", "ask for fewer")
