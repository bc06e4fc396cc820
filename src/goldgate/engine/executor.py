"""What the engine asks of a plan's agents and checks. A worker loads this, and not the gate."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from goldgate.gate.scores import CaseScores, Recorded
from goldgate.records import GoldenExample, Reply, Trial


class Uses(NamedTuple):
    """The agents and the checks that a plan's cases name."""

    agents: Collection[str | None]
    checks: Collection[str]
    will_grade: bool = True
    """False for a dry run, which spares slow set-up such as loading a model."""
    only_check: str | None = None
    """The one check that grades. The rest of a case's `expected` is then only for it to read."""


class Loaded(NamedTuple):
    """What is known of the agents and the checks once they are loaded."""

    graders: dict[str, str]
    """What stands behind each check that is more than goldgate's own code."""
    recorded: Callable[[CaseScores], Recorded | None] | None = None
    """For outputs that exist already, how many a case has."""
    slots: int | None = None
    """How many trials to keep in flight, where the executor knows better than the plan."""


class Executor(Protocol):
    """A plan's agents and checks, wherever they run: here, in a worker process or on a cluster."""

    @property
    def refusal(self) -> str | None:
        """Set once further calls are pointless, as after a wrong key."""

    def load(self, uses: Uses) -> Loaded:
        """Raise InputError for whatever cannot be used.

        The run's event loop is the current one but is not running, so an import may start its own.
        """

    async def run(
        self, case: GoldenExample, number: int, replies: Sequence[Reply] | None = None
    ) -> Trial:
        """One trial. Given the `replies` to each turn, it only grades those."""

    async def close(self) -> None: ...
