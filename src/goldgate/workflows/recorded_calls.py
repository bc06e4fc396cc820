"""Record the calls of the trials that go into a baseline, and have them replay themselves once."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from goldgate.baselines.files import Baseline
from goldgate.baselines.lines import Lines
from goldgate.baselines.recordings import Packer, Recording, RecordingWriter, unpack
from goldgate.baselines.standard import give_history
from goldgate.engine.executor import Executor, ExecutorWrapper
from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.replaying import (
    OWN_RANDOMNESS,
    Recordings,
    has_changed,
    in_slots,
    replay_case,
    replay_trial,
)
from goldgate.engine.resume import timestamp
from goldgate.engine.roster import Roster
from goldgate.gate.policy import Policy
from goldgate.records import GoldenExample, Playback, Reply, Trial
from goldgate.reports.replay import groups_of, ignore_line, named
from goldgate.store.database import RunStore
from goldgate.store.results import Report, Touched
from goldgate.system.importing import users_directory

_MOST_WARNINGS = 5


def with_recording(plan: Plan, baseline: Baseline | None, names: dict[str, str]) -> Plan:
    """Return a plan that keeps each trial's calls in the run's store, so that a resume has them.

    A case in `names` is replayed from that recording of the baseline, unless the code touched it.
    """
    earlier = None
    if baseline and names:
        earlier = Recordings(baseline, has_hosts=False)
        earlier.names = names
        plan = replace(plan, keys=baseline.keys)
    executor = _RecordingExecutor(plan.executor, earlier, plan.trials)
    return replace(plan, executor=executor, replay=executor)


def _entry(case_id: str, number: int) -> str:
    return f"calls of trial {number} of {case_id}"


class _RecordingExecutor(ExecutorWrapper):
    def __init__(self, executor: Executor, earlier: Recordings | None, trials: int) -> None:
        super().__init__(executor)
        self._earlier = earlier
        self._trials = trials
        self._untouched: dict[str, asyncio.Future[bool]] = {}

    async def begin(self, policy: Policy, roster: Roster, store: RunStore, slots: int) -> None:
        self._store = store

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        trial, recording = await self._replayed(case, number) or await self._live(case, number)
        self._store.put(_entry(case.id, number), Packer(case.id, recording).content.decode())
        return trial

    async def _live(self, case: GoldenExample, number: int) -> tuple[Trial, Recording]:
        trial = await self.executor.run(case, number, playback=Playback("record"))
        if trial.traffic is None:
            return trial, Recording([[]], timestamp(), "a trial ended before its calls were kept")
        recording = Recording([trial.traffic.exchanges], timestamp(), trial.traffic.doubt)
        trial.traffic.exchanges = []
        return trial, recording

    async def _replayed(self, case: GoldenExample, number: int) -> tuple[Trial, Recording] | None:
        if self._earlier is None:
            return None
        recording = self._earlier.to_replay(case.id)
        if isinstance(recording, Touched) or len(recording.trials) < self._trials:
            return None
        if case.id not in self._untouched:
            self._untouched[case.id] = asyncio.ensure_future(self._is_untouched(case, recording))
        if not await self._untouched[case.id]:
            return None
        trial = await replay_trial(self.executor, case, recording, number)
        if isinstance(trial, Touched):
            return None
        return trial, recording._replace(trials=[recording.trials[number - 1]])

    async def _is_untouched(self, case: GoldenExample, recording: Recording) -> bool:
        return not isinstance(await replay_case(self.executor, case, recording), Touched)


class RecordedCalls:
    """This takes the calls that a run kept, and gives the run's lines their recordings."""

    def __init__(self, report: Report, lines: Lines) -> None:
        self.keys: set[str] = set()
        """The calls took their keys from the environment variables of these names."""
        self._run = report.run
        self._lines = lines
        self._live: list[Touched] = []

    def write(self, experiment: Experiment, plan: Plan) -> None:
        """Replay each case once, write its recording, and name that in its line.

        `plan` is like that of the run, but new. On the command line it therefore has a new process,
        which shows up a request that depends on the process, such as by the order of a set.
        """
        standard = plan.standard
        assert standard
        with RunStore.open(plan.place.path / f"{self._run}.sqlite") as store:
            self._store = store
            writer = RecordingWriter(standard.baselines.path, self._all_recordings())
            plan = replace(plan, keys=self.keys)

            async def write_case(case: GoldenExample) -> None:
                await self._write_case(plan.executor, case, writer)

            with (
                experiment.prepare(plan, Roster(plan.fields, None), None) as (_, loaded),
                users_directory(plan.place.project),
            ):
                slots = loaded.slots or plan.concurrency
                experiment.loop.run(in_slots(write_case, standard.cases, slots))

    def warnings(self) -> Iterator[str]:
        """Name the cases that every run will have to make live, with the cause and the fix."""
        largest = groups_of(sorted(self._live, key=lambda each: each.case))
        for alike in largest[:_MOST_WARNINGS]:
            text = f"{named(alike)} did not reproduce, and will run live: {alike[0].why}."
            if alike[0].ignore:
                text += f" If that is no change, add to the suite: {ignore_line(alike[0].ignore)}"
            yield text
        others = [each for alike in largest[_MOST_WARNINGS:] for each in alike]
        if others:
            yield f"{named(others)} did not reproduce either. `goldgate run` says why."

    def _all_recordings(self) -> Iterator[Recording]:
        for line in self._lines:
            recording = self._recording(line.id)
            if recording:
                for trial in recording.trials:
                    self.keys.update(key for call in trial for key in call.keys)
                yield recording

    def _recording(self, case_id: str) -> Recording | None:
        """Return the calls of a line's trials, if the run made all of those."""
        line = self._lines.get(case_id)
        if line is None or line.runs != (self._run,) or not line.has_same_trials(line.checks):
            return None
        each_trial = []
        for number in range(1, len(line.passed) + 1):
            content = self._store.get(_entry(case_id, number))
            if content is None:
                return None
            each_trial.append(unpack(content.encode(), {}))
        recording = Recording([each.trials[0] for each in each_trial], each_trial[0].timestamp)
        for each in each_trial:
            if each.doubt:
                return _in_doubt(recording, each.doubt)
        return recording

    async def _write_case(
        self, executor: Executor, case: GoldenExample, writer: RecordingWriter
    ) -> None:
        line = self._lines.get(case.id)
        if line is None or line.runs != (self._run,):
            return
        recording = self._recording(case.id)
        if recording is None:
            self._live.append(Touched(case.id, why="its checks' trials are not of one recording"))
            return
        if not recording.doubt:
            trials = await replay_case(executor, case, recording)
            scores = line.as_run(())
            give_history(scores, line, scores.checks)
            if isinstance(trials, Touched):
                self._live.append(trials)  # The recording will serve once `ignore` covers this.
            elif any(has_changed(scores, trial) for trial in trials):
                recording = _in_doubt(recording, OWN_RANDOMNESS)
        if recording.doubt:
            self._live.append(Touched(case.id, why=recording.doubt))
        self._lines.put(msgspec.structs.replace(line, recording=writer.write(case.id, recording)))


def _in_doubt(recording: Recording, doubt: str) -> Recording:
    """Return a recording that is not to be replayed. It keeps what can answer a live trial."""
    trials = [[call for call in trial if call.host] for trial in recording.trials]
    return Recording(trials, recording.timestamp, doubt)
