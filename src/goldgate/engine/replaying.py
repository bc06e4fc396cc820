"""Replay the baseline's recorded trials, and find the cases that a change did not touch.

If today's code sends the very requests that the baseline's did, the recorded replies are a fair
sample, and the case needs no live trial. That must hold for all of a case's recorded trials. Those
that happen to match are no fair sample, since they may be just the ones that avoid the change.

The untouched cases' trials are stored before the policy asks for any. The scheduler then takes them
over as it does those of a resumed run, and everything else goes on as it would without replay.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from goldgate.baselines.files import Baseline
from goldgate.baselines.recordings import Recording, RecordingReader, Unreadable
from goldgate.engine.executor import Executor, ExecutorWrapper
from goldgate.engine.plan import Plan
from goldgate.engine.resume import RECORDINGS_USED
from goldgate.engine.roster import Roster
from goldgate.engine.scheduler import run_slots
from goldgate.gate.policy import Gate, Policy
from goldgate.gate.scores import (
    CaseScores,
    Mark,
    Marks,
    Recorded,
    exceeds,
    fails_anew,
    loses_part,
    mark_of_check,
)
from goldgate.records import GoldenExample, Playback, Reply, Trial
from goldgate.replay.requests import describe, diff
from goldgate.store.database import RunStore, decode_trial, trial_key
from goldgate.store.results import Replay, Touched
from goldgate.system.files.json import digest, encode_redacted
from goldgate.system.redaction import redact

REPEATS = 10
"""A replayed trial that does otherwise than in the baseline must do so this many times over."""
OWN_RANDOMNESS = "results that vary on the same replies show that the agent or a check is random"

_ENOUGH_STEADY_CASES = 2
_LONGEST_DIFF = 4000
_Job = TypeVar("_Job")


class Recordings:
    """These are a baseline's recordings, by the ids that the cases have today."""

    def __init__(self, baseline: Baseline, has_hosts: bool) -> None:
        self.names: dict[str, str] = {}
        """This is filled once the cases are lined up with the baseline."""
        self._has_hosts = has_hosts
        self._reader = RecordingReader(baseline.source.place)

    def to_replay(self, case_id: str) -> Recording | Touched:
        """Return the case's recording, or else why it has none that can be replayed."""
        if case_id not in self.names:
            return Touched(case_id, why="the baseline has no recording of it")
        try:
            recording = self._reader.read(self.names[case_id])
        except Unreadable as error:
            return Touched(case_id, why=str(error))
        if recording.doubt:
            return Touched(case_id, why=recording.doubt)
        return recording

    def for_live_trial(self, case_id: str) -> Playback | None:
        """Return what answers a live trial's calls to `hosts`, if the case has any recorded."""
        if not self._has_hosts or case_id not in self.names:
            return None
        try:
            recording = self._reader.read(self.names[case_id])
        except Unreadable:
            return None
        answers = [call for trial in recording.trials for call in trial if call.host]
        if not answers:
            return None
        return Playback("record", answers)


class ExecutorWithRecordings(ExecutorWrapper):
    """This executor answers its live trials' calls to `hosts` from the case's recording."""

    def __init__(self, executor: Executor, recordings: Recordings) -> None:
        super().__init__(executor)
        self._recordings = recordings

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        if replies is not None or playback is not None:
            return await self.executor.run(case, number, replies, playback)
        trial = await self.executor.run(
            case, number, playback=self._recordings.for_live_trial(case.id)
        )
        if trial.traffic:
            trial.traffic.exchanges = []
        return trial


def with_replay(plan: Plan, baseline: Baseline, has_hosts: bool) -> Plan:
    """Return a gated plan that replays the baseline's recordings before it makes any live trial."""
    recordings = Recordings(baseline, has_hosts)
    executor = ExecutorWithRecordings(plan.executor, recordings)
    used = digest([baseline.identity, [each.id for each in baseline.acceptances]])
    return replace(
        plan,
        executor=executor,
        keys=baseline.keys,
        replay=Replaying(executor, recordings, plan.origin.declared.audit),
        identity={**plan.identity, RECORDINGS_USED: used},
    )


@dataclass(frozen=True)
class Replaying:
    """This step sorts a gated run's cases into the untouched and the touched."""

    executor: Executor
    recordings: Recordings
    declared_audit: dict[str, Any] | None

    async def begin(self, policy: Policy, roster: Roster, store: RunStore, slots: int) -> Replay:
        """Store the trials of each untouched case, and mark the case as needing no others."""
        assert isinstance(policy, Gate) and policy.reference
        self.recordings.names = policy.reference.recordings
        replays = _SteadyReplays(self.executor, policy.settings.max_broken)
        resumed = dict(_graded_trials(store))
        touched: dict[int, Touched] = {}
        dates: set[str] = set()

        async def settle(scores: CaseScores) -> None:
            recording = self.recordings.to_replay(scores.id)
            if isinstance(recording, Touched):
                touched[scores.position] = recording
                return
            dates.add(recording.timestamp)
            if not resumed.get(scores.position):
                case = roster.case(scores.position)
                trials = await replays.replay(case, scores, recording)
                if scores.position in resumed and not isinstance(trials, Touched):
                    trials = Touched(scores.id, why="it had gone live before the run was resumed")
                if isinstance(trials, Touched):
                    touched[scores.position] = trials
                    return
                store.add_trials(self._rows(scores, trials))
            depth = len(recording.trials)
            scores.recorded = Recorded(depth, depth, is_replay=True)

        await in_slots(settle, roster.scores, slots)
        return Replay(
            untouched=len(roster.scores) - len(touched),
            touched=[touched[position] for position in sorted(touched)],
            recorded_from=min(dates, default=None),
            recorded_until=max(dates, default=None),
        )

    def _rows(self, scores: CaseScores, trials: Iterable[Trial]) -> Iterator[tuple[int, bytes]]:
        for trial in trials:
            if trial.prompt_audit is None:
                trial.prompt_audit = self.declared_audit
            yield trial_key(scores.position, trial.number), encode_redacted(trial)


def _graded_trials(store: RunStore) -> Iterator[tuple[int, bool]]:
    """Yield the position of each case that has a graded trial, and whether that was replayed."""
    if not store.has_trials():
        return
    for position, (_, _, bodies) in enumerate(store.cases()):
        for body in bodies:
            trial = decode_trial(body)
            if trial.score is not None:
                yield position, trial.is_replayed
                break


async def in_slots(
    work: Callable[[_Job], Awaitable[None]], jobs: Iterable[_Job], slots: int
) -> None:
    """Do the work for each job, with at most so many going at once."""
    waiting = iter(jobs)

    async def run_slot() -> None:
        for job in waiting:
            await work(job)

    await run_slots(run_slot, slots)


async def replay_trial(
    executor: Executor, case: GoldenExample, recording: Recording, number: int
) -> Trial | Touched:
    """Replay one recorded trial. Return it graded, or else say how it left its recording."""
    playback = Playback("replay", recording.trials[number - 1])
    trial = await executor.run(case, number, playback=playback)
    traffic = trial.traffic
    if traffic and traffic.miss:
        text = redact(diff(traffic.miss))[:_LONGEST_DIFF]
        return Touched(case.id, text, redact(describe(traffic.miss)), traffic.miss.ignore)
    if traffic and traffic.doubt:
        return Touched(case.id, why=redact(traffic.doubt))
    has_ungraded_check = trial.replied and trial.error is not None
    if traffic is None or not traffic.reproduced or trial.score is None or has_ungraded_check:
        return Touched(case.id, why=redact(f"its replay gave no result: {trial.error!s:.300}"))
    return trial


async def replay_case(
    executor: Executor, case: GoldenExample, recording: Recording
) -> list[Trial] | Touched:
    """Replay all of a case's trials in turn. The first that leaves its recording ends that."""
    trials = []
    for number in range(1, len(recording.trials) + 1):
        trial = await replay_trial(executor, case, recording, number)
        if isinstance(trial, Touched):
            return trial
        trials.append(trial)
    return trials


class _SteadyReplays:
    """This replays cases, and makes sure that a new result is no accident of the agent's own code.

    Repeats cost no model call, but they take time. So they end once enough cases have shown that
    the change is real, which for new failures is more cases than the gate allows to break.
    """

    def __init__(self, executor: Executor, max_broken: int | None) -> None:
        self._executor = executor
        self._enough = (max_broken or 0) + _ENOUGH_STEADY_CASES
        self._steady: Counter[bool] = Counter()
        """This counts the cases whose new result came back, by whether it is a new failure."""
        self._one_case_at_a_time = asyncio.Lock()

    async def replay(
        self, case: GoldenExample, scores: CaseScores, recording: Recording
    ) -> list[Trial] | Touched:
        depth = len(recording.trials)
        lengths = [len(marks) for marks in (scores.before, *scores.checks_before) if marks]
        if not 0 < depth <= min(lengths, default=depth):
            return Touched(case.id, why="its recording is not of the baseline's trials")
        trials = await replay_case(self._executor, case, recording)
        if isinstance(trials, Touched):
            return trials
        changed = [trial for trial in trials if has_changed(scores, trial)]
        if not changed:
            return trials

        # The verdict rests on a new failure if there is one, so that is the trial to be sure of.
        failed = [trial for trial in changed if fails_anew(*_paired_marks(scores, trial))]
        telling = (failed or changed)[0]
        _, marks = _paired_marks(scores, telling)
        async with self._one_case_at_a_time:
            if self._steady[bool(failed)] >= self._enough:
                return trials
            for _ in range(REPEATS - 1):
                again = await replay_trial(self._executor, case, recording, telling.number)
                if isinstance(again, Touched):
                    return again
                if _differ(marks, _paired_marks(scores, again)[1]):
                    return Touched(case.id, why=OWN_RANDOMNESS)
            self._steady[bool(failed)] += 1
        return trials


def has_changed(scores: CaseScores, trial: Trial) -> bool:
    """Return True if a replayed trial does otherwise than it did for the baseline."""
    return _differ(*_paired_marks(scores, trial))


def _paired_marks(scores: CaseScores, trial: Trial) -> tuple[Marks, Marks]:
    """Return a trial's marks in the baseline and now, by each check that the baseline has.

    Where the baseline tells parts apart, a last mark says whether the trial lost none of them.
    """
    before: list[Mark] = []
    now: list[Mark | None] = []
    for name in scores.checks:
        if history := scores.before_by(name):
            before.append(history[trial.number - 1])
            now.append(mark_of_check(trial, name))
    if scores.parts_before:
        before.append((1.0, True))
        now.append((1.0, not loses_part(scores, trial)))
    return tuple(before), tuple(now)


def _differ(one: Collection[Mark | None], other: Collection[Mark | None]) -> bool:
    for a, b in zip(one, other, strict=True):
        if a is None or b is None:
            if a != b:
                return True
        elif a[1] != b[1] or exceeds(abs(a[0] - b[0]), 0):
            return True
    return False
