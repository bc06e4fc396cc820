"""An executor makes a plan's trials. It holds the agents and the checks, wherever they run."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from goldgate.gate.scores import CaseScores, Recorded
from goldgate.records import GoldenExample, Playback, Reply, Trial


class Uses(NamedTuple):
    """These are the agents and the checks that a plan's cases name."""

    agents: Collection[str | None]
    checks: Collection[str]
    will_grade: bool = True
    """A dry run sets this to False, which spares slow set-up such as loading a model."""
    only_check: str | None = None
    """If this is set, only that check grades, and it may read the rest of a case's `expected`."""
    keys: Collection[str] = ()
    """Recorded calls took their keys from these variables. One that is unset gets a stand-in."""


class Loaded(NamedTuple):
    """This is what an executor knows of its agents and checks once it has loaded them."""

    graders: dict[str, str]
    """This names the model or the user's function behind each check that has one."""
    recorded: Callable[[CaseScores], Recorded | None] | None = None
    """Where outputs exist already, this says how many of them a case has."""
    slots: int | None = None
    """An executor may set how many trials run at once, in place of the plan's `concurrency`."""


class Executor(Protocol):
    """An executor runs trials in this process, in a worker process or on a cluster."""

    @property
    def refusal(self) -> str | None:
        """Return why further calls are pointless, as after a wrong key, or else None."""

    def load(self, uses: Uses) -> Loaded:
        """Load the agents and the checks, and raise InputError for any that cannot be used.

        The run's event loop is the current one but is not running, so an import may start its own.
        """

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        """Make one trial. Given the `replies` to each turn, grade those and call no agent.

        In a suite with `replay`, `playback` has the trial recorded or replayed.
        """

    async def close(self) -> None:
        """Release the connections, threads and processes."""


class ExecutorWrapper:
    """A subclass changes how another executor makes its trials, and leaves the rest to that one."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor

    @property
    def refusal(self) -> str | None:
        return self.executor.refusal

    def load(self, uses: Uses) -> Loaded:
        return self.executor.load(uses)

    async def close(self) -> None:
        await self.executor.close()


@dataclass(frozen=True)
class GradingExecutor:
    """This executor calls no agent. It grades replies that exist, for a regrade or a calibration.

    `make_trial` finds a case's reply, and has the `grader` executor grade it.
    """

    grader: Executor
    make_trial: Callable[[GoldenExample, int], Awaitable[Trial]]
    recorded: Callable[[CaseScores], Recorded | None] | None = None
    only_check: str | None = None

    @property
    def refusal(self) -> str | None:
        return self.grader.refusal

    def load(self, uses: Uses) -> Loaded:
        loaded = self.grader.load(uses._replace(agents=(), only_check=self.only_check))
        return loaded._replace(recorded=self.recorded)

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        return await self.make_trial(case, number)

    async def close(self) -> None:
        await self.grader.close()
