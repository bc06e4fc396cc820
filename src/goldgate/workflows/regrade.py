"""Grade a stored run's outputs again, with today's checks, as a new run."""

from dataclasses import replace

import msgspec

from goldgate.agents.replies import read_stored
from goldgate.baselines.cases import case_hashes
from goldgate.engine.executor import GradingExecutor
from goldgate.engine.plan import Plan
from goldgate.engine.trials import unanswered
from goldgate.gate.scores import CaseScores, Recorded, input_hash
from goldgate.records import GoldenExample, Reply, Trial
from goldgate.store.results import CaseReport, Report
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.system.git import WorkTree
from goldgate.system.redaction import MASK

_KEPT = "Replies that were stored with a secret masked keep their earlier grades."


def regrading(plan: Plan, earlier: Report) -> Plan:
    """The plan, with the earlier run's outputs in the place of its agents."""
    outputs = _StoredOutputs(earlier, plan)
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
    return replace(plan, executor=executor, purpose="regrade", origin=origin)


class _StoredOutputs:
    """This holds an earlier run's replies, and grades them with the plan's checks."""

    def __init__(self, earlier: Report, plan: Plan) -> None:
        self.notes = [f"These are the outputs of run {earlier.run}, graded again."]
        self._grader = plan.executor
        self._checks_of = plan.checks_of
        self._folder = plan.place.project
        self._cases = {}
        for case in earlier.cases:
            # A run that stored no hash of its images is taken to have seen today's.
            hashes = case.hashes or case_hashes(case.example(), self._folder)
            self._cases[case.id] = (hashes, case.rounds, _packed(case))

    def recorded(self, case: CaseScores) -> Recorded:
        hashes, rounds, trials = self._cases.get(case.id, ("", 1, {}))
        if input_hash(hashes) != input_hash(case.hashes):
            self._cases.pop(case.id, None)
            return Recorded(1, 1)
        return Recorded(max(trials, default=1), max(rounds, 1))

    async def grade(self, case: GoldenExample, number: int) -> Trial:
        packed = self._cases[case.id][2].get(number) if case.id in self._cases else None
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
        if old.score is None or self._cases[case.id][0] != case_hashes(case, self._folder):
            return False
        if not old.passed:
            return True
        if not CHECK_KEYS.keys() >= {*self._checks_of(case)}:
            return False
        return (await self._grade_again(case, old)).passed

    async def _grade_again(self, case: GoldenExample, old: Trial) -> Trial:
        replies = [read_stored(reply) for reply in old.turns or [_reply_of(old)]]
        trial = await self._grader.run(case, old.number, replies)
        trial.session_id = old.session_id
        trial.simulator_usage = old.simulator_usage
        trial.prompt_audit = old.prompt_audit
        return trial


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
