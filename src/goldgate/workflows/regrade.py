"""Grade a stored run's outputs again, with today's checks, as a new run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from goldgate.agents.kinds import spec_for
from goldgate.agents.replies import read_stored
from goldgate.baselines.cases import case_hashes
from goldgate.engine.executor import GradingExecutor
from goldgate.engine.plan import Plan
from goldgate.engine.roster import Roster
from goldgate.engine.trials import unanswered
from goldgate.errors import InputError
from goldgate.gate import reasons
from goldgate.gate.guards import never_crashed
from goldgate.gate.policy import Gate, Need, Policy
from goldgate.gate.reference import Reference
from goldgate.gate.scores import CaseScores, Recorded, count_of, input_hash
from goldgate.gate.verdict import Decision, Gaps
from goldgate.records import GoldenExample, Reply, Trial
from goldgate.store.database import RunStore
from goldgate.store.results import CaseReport, Replay, Report
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.suite.suite import Suite
from goldgate.system.git import WorkTree
from goldgate.system.redaction import MASK
from goldgate.system.user_code import ENVIRONMENT

_KEPT = "Replies that were stored with a secret masked keep their earlier grades."
_NO_CONTROL = "That run's control is not weighed, since it had trials of its own."


def regrading(plan: Plan, earlier: Report, suite: Suite) -> Plan:
    """Return the plan with the earlier run's outputs in the place of its agents."""
    outputs = _StoredOutputs(earlier, plan)

    def policy(
        cases: Sequence[CaseScores], trials: int, fields: tuple[str, ...], held: Reference | None
    ) -> Policy:
        usual = plan.policy(cases, trials, fields, held)
        if not isinstance(usual, Gate):
            return usual
        return _RetracingGate(usual, lambda case: _was_called(case, suite))

    origin = replace(
        plan.origin,
        # The outputs are those of the earlier commit, whatever is checked out now.
        tree=WorkTree(earlier.commit, earlier.dirty),
        machine=earlier.provenance.machine,
        code=earlier.provenance.code or {},
        skipped_earlier=earlier.counts.skipped_trials,
        notes=lambda: [*plan.origin.notes(), *outputs.notes],
    )
    executor = GradingExecutor(plan.executor, outputs.grade, outputs.recorded)
    return replace(
        plan,
        executor=executor,
        policy=policy,
        purpose="regrade",
        origin=origin,
        replay=_ReplayedEarlier(earlier.replay) if earlier.replay else None,
    )


class _ReplayedEarlier(NamedTuple):
    """This replays nothing, and has the report say what the outputs' own run replayed."""

    replay: Replay

    async def begin(self, policy: Policy, roster: Roster, store: RunStore, slots: int) -> Replay:
        return self.replay


def _was_called(case: CaseScores, suite: Suite) -> bool:
    """Return True if the case's outputs came from calls of an agent, and not from a file."""
    agent = case.labels[0]
    try:
        spec, _ = spec_for(agent, suite)
    except InputError:
        return False
    return not spec.recorded


class _RetracingGate(Gate):
    """This gate decides as a run would, if the stored trials are those that a run would ask for.

    A gate is a function of the marks alone. So where the grades have not changed, it takes the
    earlier run's steps to that run's verdict. Where it would need a trial that was never made, it
    falls back on the stricter rules for outputs that cannot be retried.
    """

    def __init__(self, usual: Gate, was_called: Callable[[CaseScores], bool]) -> None:
        super().__init__(usual.cases, usual.trials, usual.fields, usual.settings, usual.reference)
        self._was_called = was_called

    def needs(self) -> Iterator[Need]:
        yield from self._first_needs()
        # A report does not say how many rounds its run began with, so each number is tried.
        fewest = min((case.rounds for case in self.cases), default=0)
        for trials in dict.fromkeys([self.trials, *range(fewest, 0, -1)]):
            rehearsal = self._rehearsal(trials)
            if self._retraces(rehearsal):
                self.trials = self.rounds = trials
                self.retryable_slices = rehearsal.retryable_slices
                for case, copy in zip(self.cases, rehearsal.cases, strict=True):
                    case.recorded = copy.recorded
                break
        yield from super().needs()

    def decide(self, gaps: Gaps) -> Decision:
        decision = super().decide(gaps)
        # A gate that cannot retry does not look for outages, but this doubt of the run's must stay.
        crashed = []
        for position in sorted(self.answered_500):
            case = self.cases[position]
            if self.by_case and self.settings.confirm and case.recorded and never_crashed(case):
                crashed.append(case.id)
        if crashed and decision.verdict == "pass":
            decision.doubts.append(reasons.Outage(crashed, True))
        return decision

    def _rehearsal(self, trials: int) -> Gate:
        """Return a gate that may ask for further trials, on copies of the graded cases."""
        copies = [msgspec.structs.replace(case) for case in self.cases]
        for copy in copies:
            if self._was_called(copy) and not copy.is_replayed:
                copy.recorded = None
        gate = Gate(copies, trials, self.fields, self.settings, self.reference)
        gate.breaches = self.breaches
        return gate

    def _retraces(self, rehearsal: Gate) -> bool:
        """Return True if the gate asks only for stored trials, and for all that could matter."""
        for need in rehearsal.needs():
            if any(need.trials > self.trials_of(self.cases[case.position]) for case in need.cases):
                return False
        for case, copy in zip(self.cases, rehearsal.cases, strict=True):
            _, unread_failures = count_of(case.marks[rehearsal.trials_of(copy) :])
            if copy.rounds != case.rounds or unread_failures:
                return False
        return True


class _StoredCase(NamedTuple):
    hashes: str
    rounds: int
    trials: dict[int, bytes]
    """Each trial is kept as JSON, by its number, since that takes far less memory."""
    is_replay: bool
    """The trials replay those of the baseline that they are now held against."""


class _StoredOutputs:
    """This holds an earlier run's replies, and grades them with the plan's checks."""

    def __init__(self, earlier: Report, plan: Plan) -> None:
        self.notes = [f"These are the outputs of run {earlier.run}, graded again."]
        if earlier.control:
            self.notes.append(_NO_CONTROL)
        self._grader = plan.executor
        self._checks_of = plan.checks_of
        self._folder = plan.place.project
        self._cases: dict[str, _StoredCase] = {}
        has_same_baseline = _is_held_against(earlier, plan)
        for case in earlier.cases:
            # A run that stored no hash of its images is taken to have seen today's.
            hashes = case.hashes or case_hashes(case.example(), self._folder)
            is_replay = has_same_baseline and case.is_replayed
            self._cases[case.id] = _StoredCase(hashes, case.rounds, _packed(case), is_replay)

    def recorded(self, case: CaseScores) -> Recorded:
        stored = self._cases.get(case.id)
        if stored is None or input_hash(stored.hashes) != input_hash(case.hashes):
            self._cases.pop(case.id, None)
            return Recorded(1, 1)
        return Recorded(max(stored.trials, default=1), max(stored.rounds, 1), stored.is_replay)

    async def grade(self, case: GoldenExample, number: int) -> Trial:
        packed = None
        if case.id in self._cases:
            packed = self._cases[case.id].trials.get(number)
        if packed is None:
            return unanswered(number, "the earlier run has no output for this input; run the agent")
        old = msgspec.json.decode(packed, type=Trial)
        if not old.replied:
            return old
        if _is_masked(old, {*self._checks_of(case)}):
            if not await self._still_holds(case, old):
                return unanswered(number, "the stored reply has a secret masked; run the agent")
            if _KEPT not in self.notes:
                self.notes.append(_KEPT)
            return old
        return await self._grade_again(case, old)

    async def _still_holds(self, case: GoldenExample, old: Trial) -> bool:
        """Return True if the grade of a reply that was stored masked can stand.

        A mask may hide just what a check looks for, so masked text alone never earns a pass. An
        earlier pass stands if no check can have changed, and the masked text passes too.
        """
        if old.score is None or self._cases[case.id].hashes != case_hashes(case, self._folder):
            return False
        if not old.passed:
            return True
        if not CHECK_KEYS.keys() >= {*self._checks_of(case)}:
            return False
        return (await self._grade_again(case, old)).passed

    async def _grade_again(self, case: GoldenExample, old: Trial) -> Trial:
        replies = [read_stored(reply) for reply in old.turns or [_reply_of(old)]]
        trial = await self._grader.run(case, old.number, replies)
        if trial.passed and _environment_failed(old):
            # As in a run, a pass does not count where the environment could not be torn down.
            trial.score, trial.passed, trial.checks = None, False, []
        if _environment_failed(old):
            trial.error = old.error
        trial.session_id = old.session_id
        if old.is_replayed:
            trial.traffic = old.traffic
        trial.simulator_usage = old.simulator_usage
        trial.prompt_audit = old.prompt_audit
        return trial


def _environment_failed(trial: Trial) -> bool:
    faults = (trial.error or "").split("; ")
    return any(fault.startswith(ENVIRONMENT) for fault in faults)


def _is_held_against(earlier: Report, plan: Plan) -> bool:
    """Return True if the plan has the very baseline that the earlier run had."""
    if earlier.baseline is None or plan.baseline is None:
        return False
    if earlier.baseline.version != plan.baseline.version:
        return False
    return all(run < earlier.run for run in plan.baseline.all_runs())


def _is_masked(trial: Trial, checks: set[str]) -> bool:
    """Return True if the case's checks could see a mask where the agent gave a secret."""
    unread = {"trace", "state", "diff", "commands", "reasoning", "prompt_audit"}
    if "trace" in checks:
        unread.remove("trace")
    if "final_state" in checks:
        unread.remove("state")
    if not checks <= CHECK_KEYS.keys():  # The user's own check may read any part of a reply.
        unread.clear()
    names = [name for name in Reply.__struct_fields__ if name not in unread]
    seen = [getattr(reply, name) for reply in (trial, *trial.turns) for name in names]
    return MASK.encode() in msgspec.json.encode(seen)


def _packed(case: CaseReport) -> dict[int, bytes]:
    return {trial.number: msgspec.json.encode(trial) for trial in case.trials}


def _reply_of(trial: Trial) -> Reply:
    reply = Reply(**{name: getattr(trial, name) for name in Reply.__struct_fields__})
    if reply.prompt_audit and reply.prompt_audit.get("declared"):
        reply.prompt_audit = None
    return reply
