"""Run plans, one after another, under one budget and one resume."""

import time
from collections import deque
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
from goldgate.engine.scheduler import Budget, Progress, Scheduler
from goldgate.errors import InputError
from goldgate.gate.policy import Gate, Policy
from goldgate.gate.reasons import DoubtfulCases
from goldgate.gate.verdict import Gaps
from goldgate.store.database import TRIAL_BITS, RunStore
from goldgate.store.results import Report
from goldgate.suite.check_keys import revised_since
from goldgate.system.importing import users_directory
from goldgate.system.user_code import EventLoop


class Experiment:
    """Use it in a `with` block. Its plans share an event loop, and so may share clients."""

    def __init__(
        self, *, resume: bool = False, max_calls: int | None = None, max_cost: float | None = None
    ) -> None:
        self._resume = resume
        self._budget = Budget(max_calls, max_cost)
        self._id: str | None = None
        """That of its first run."""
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
            store = reopen(plan, self._id, stack) if self._resume else None
            resumed = store is not None
            store = store or stack.enter_context(RunStore.create(plan.place))
            roster = Roster(plan.fields, store)
            policy, loaded = stack.enter_context(
                self.prepare(plan, roster, None if resumed else store)
            )
            started = time.perf_counter()
            start = begin(plan, roster, store, self._id or store.id)
            self._id = self._id or start.experiment or store.id
            inputs = stack.enter_context(InputWatch(plan, store))
            scheduler = Scheduler(plan, policy, roster, store, self._budget, inputs.check, progress)
            if resumed:
                scheduler.restore()
            with users_directory(plan.place.project):
                self.loop.run(scheduler.serve(loaded.slots or plan.concurrency))
            totals = scheduler.totals
            gaps = Gaps(
                skipped=scheduler.skipped,
                halt=scheduler.halt,
                skipped_earlier=plan.origin.skipped_earlier,
                errors=totals.ungraded,
                ungraded_cases=len(totals.ungraded_cases),
            )
            decision = policy.decide(gaps)
            if isinstance(policy, Gate):
                decision.doubts += [DoubtfulCases(why) for why in plan.doubts()]
            else:  # A run that only measures vouches for nothing.
                decision.notes += plan.doubts()
            control, calls = None, self._budget.calls
            if plan.control and decision.failures and isinstance(policy, Gate):
                run = partial(self.run, progress=progress)
                control = plan.control(run, plan, policy, decision, roster, store)
                scheduler.calls += self._budget.calls - calls
            decision.notes += self._notes(scheduler, resumed)
            seconds = time.perf_counter() - started
            code = code_of(start, inputs.written())
            finished = Finished(
                policy, decision, gaps, totals, loaded, start.timestamp, seconds, code, control
            )
            return store_report(plan, finished, store)

    @contextmanager
    def prepare(
        self, plan: Plan, roster: Roster, store: RunStore | None, *, will_grade: bool = True
    ) -> Iterator[tuple[Policy, Loaded]]:
        """Read the cases, into `store` if given, load the agents and checks that they name, and
        line them up with the baseline."""
        _check_limits(plan)
        with plan.scope(), ExitStack() as stack:
            stack.callback(lambda: self.loop.run(plan.executor.close()))
            rows = roster.enrol(plan.cases, plan.checks_of, plan.place.project)
            store.add_cases(rows) if store else deque(rows, maxlen=0)
            loaded = plan.executor.load(Uses(roster.agents, roster.checks, will_grade))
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

    def _notes(self, scheduler: Scheduler, resumed: bool) -> Iterator[str]:
        if self._budget.max_cost is not None and scheduler.calls and not scheduler.totals.usage:
            yield "The agent reported no usage, so --max-cost did not cover it."
        if self._resume and not resumed:
            yield "There was no run to resume, so this one started afresh."
        elif self._resume and not scheduler.calls and not scheduler.skipped:
            yield "The resumed run had all of its trials, so no agent was called."


def _check_limits(plan: Plan) -> None:
    for name, value in (("trials", plan.trials), ("concurrency", plan.concurrency)):
        if value < 1:
            raise InputError(f"{name} is {value}", "give 1 or more")
    if plan.trials >= 1 << TRIAL_BITS:
        raise InputError("that is over a million trials of each case", "ask for fewer")
