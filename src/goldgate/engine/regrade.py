"""Grade a stored run's outputs again, with today's checks, as a new run."""

from dataclasses import replace

import msgspec

from goldgate.engine.options import RunOptions
from goldgate.engine.roster import as_stored
from goldgate.engine.run import Stock, drive
from goldgate.engine.session import open_session
from goldgate.engine.trials import TrialRunner, ungraded
from goldgate.gate.scores import CaseScores, hashes_of
from goldgate.records import GoldenExample, Reply, Trial
from goldgate.store.results import CaseReport, Report
from goldgate.suite.spec import Suite
from goldgate.system.git import WorkTree
from goldgate.system.redaction import MASK

_KEPT = "Replies that were stored with a secret masked keep their earlier grades."


async def regrade(suite: Suite, earlier: Report, options: RunOptions) -> Report:
    options = replace(options, only=earlier.only, purpose="regrade")
    async with open_session(suite, options) as session:
        runner = TrialRunner(suite, session.agents, session.graders)
        replay = _Replay(earlier, runner, session.notes)
        session.notes.append(f"These are the outputs of run {earlier.run}, graded again.")
        # The outputs are those of the earlier commit, whatever is checked out now.
        session.tree = WorkTree(earlier.commit, earlier.dirty)
        session.skipped_earlier = earlier.counts.skipped_trials
        stock = Stock("A regrade calls no agent", replay.count)
        return await drive(session, replay, options.concurrency or suite.concurrency, stock)


class _Replay:
    """An executor whose replies come from an earlier run."""

    def __init__(self, earlier: Report, runner: TrialRunner, notes: list[str]) -> None:
        self._runner = runner
        self._notes = notes
        self._cases = {
            case.id: (hashes_of(case.example()), case.rounds, _packed(case))
            for case in earlier.cases
        }

    @property
    def refusal(self) -> str | None:
        return self._runner.refusal

    def count(self, case: CaseScores) -> tuple[int, int]:
        hashes, rounds, trials = self._cases.get(case.id, ("", 1, {}))
        if _input_hash(hashes) != _input_hash(case.hashes):
            self._cases.pop(case.id, None)
            return 1, 1
        return max(rounds, 1), max(trials, default=1)

    async def run(self, case: GoldenExample, number: int) -> Trial:
        packed = self._cases[case.id][2].get(number) if case.id in self._cases else None
        if packed is None:
            return ungraded(number, "the earlier run has no output for this input; run the agent")
        old = msgspec.json.decode(packed, type=Trial)
        if not old.replied:
            return old
        if _is_masked(old, case):
            if old.score is None or self._cases[case.id][0] != hashes_of(as_stored(case)):
                return ungraded(number, "the stored reply has a secret masked; run the agent")
            if _KEPT not in self._notes:
                self._notes.append(_KEPT)
            return old
        trial = await self._runner.grade(case, number, old.turns or [_reply_of(old)])
        trial.session_id = old.session_id
        trial.prompt_audit = old.prompt_audit
        return trial


def _is_masked(trial: Trial, case: GoldenExample) -> bool:
    """Whether the case's checks would see a mask where the agent gave a secret."""
    reads_trace = "trace" in case.expected or any("trace" in t.expected for t in case.turns)
    seen = [
        (reply.output, reply.tool_calls, reply.trace if reads_trace else None)
        for reply in trial.turns or [trial]
    ]
    return MASK.encode() in msgspec.json.encode(seen)


def _input_hash(hashes: str) -> str:
    return hashes[: len(hashes) // 2]


def _packed(case: CaseReport) -> dict[int, bytes]:
    return {trial.number: msgspec.json.encode(trial) for trial in case.trials}


def _reply_of(trial: Trial) -> Reply:
    reply = Reply(**{name: getattr(trial, name) for name in Reply.__struct_fields__})
    if reply.prompt_audit and reply.prompt_audit.get("declared"):
        reply.prompt_audit = None
    return reply
