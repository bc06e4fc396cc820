"""Let a search replay the baseline's recordings on each version that did not touch a case."""

from collections.abc import Mapping, MutableMapping, Sequence

from goldgate.baselines.recordings import Recording
from goldgate.engine.executor import ExecutorWrapper
from goldgate.engine.plan import ReplayStep
from goldgate.engine.replaying import (
    REPEATS,
    ExecutorWithRecordings,
    Replaying,
    replay_case,
    replay_trial,
)
from goldgate.records import GoldenExample, Playback, Reply, Trial
from goldgate.stats.bisection import Rates
from goldgate.store.results import Touched
from goldgate.workflows.causes.versions import Versions


class ReplayedVersions(ExecutorWrapper):
    """This executor makes a version's trial live only where no recorded one can stand for it.

    A version that reproduces all of a case's recorded trials gets each of them once, and live ones
    after that. To give it one twice would count the same evidence twice.
    """

    def __init__(self, versions: Versions, step: ReplayStep) -> None:
        assert isinstance(step, Replaying)
        super().__init__(ExecutorWithRecordings(versions, step.recordings))
        self._versions = versions
        self._recordings = step.recordings
        self._may_replay = False
        self._unused: dict[tuple[str, str], list[int]] = {}
        """By version and case, these are the numbers of the recorded trials still to be had."""
        self._telling: dict[str, int] = {}
        """For a case that broke on the baseline's own replies, this is a trial that shows it."""

    def use(
        self,
        names: dict[str, str],
        telling: Mapping[str, int],
        rates: MutableMapping[str, Rates],
    ) -> None:
        """Start to replay these recordings.

        Where a replayed trial failed anew, that one trial tells a good version from a bad one every
        time. It is then the only one to be tried, and the case's `rates` are set to say so.
        """
        self._recordings.names = names
        self._may_replay = True
        self._telling = dict(telling)
        for case in telling:
            rates[case] = Rates((REPEATS, 0), (0, REPEATS))

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        if self._may_replay:
            recording = self._recordings.to_replay(case.id)
            if isinstance(recording, Recording):
                trial = await self._replayed(case, recording)
                if isinstance(trial, Trial):
                    trial.number = number
                    return trial
        return await self.executor.run(case, number)

    async def _replayed(self, case: GoldenExample, recording: Recording) -> Trial | Touched | None:
        telling = self._telling.get(case.id)
        if telling and telling <= len(recording.trials):
            return await replay_trial(self.executor, case, recording, telling)
        key = self._versions.due[case.id].label, case.id
        if key not in self._unused:
            trials = await replay_case(self.executor, case, recording)
            if isinstance(trials, Touched):
                self._unused[key] = []
                return trials
            self._unused[key] = [trial.number for trial in trials[1:]]
            return trials[0]
        if not self._unused[key]:
            return None
        return await replay_trial(self.executor, case, recording, self._unused[key].pop(0))
