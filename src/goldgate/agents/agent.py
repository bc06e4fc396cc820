"""Every kind of agent is a subclass of Agent, which is all that the engine knows of it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping
from typing import Any

from goldgate.records import Context


class Agent(ABC):
    """An agent answers one input with text, a JSON value, a list of messages or a Reply.

    It raises Unavailable for an outage. Any other exception fails the trial.
    """

    keeps_time = False
    """Set this if the agent applies `timeout_s` to each attempt itself, so that waiting out a
    rate limit does not count as timing out."""
    keeps_cost = False
    """Set this if the agent prices its own replies, so that an unknown cost stays unknown."""
    in_process = False
    """Set this if the agent can be handed the environment's object, and not only its settings."""
    reads_files = True
    """Clear this if an image in the input must be given as bytes, and not as a path."""
    recorded: Mapping[str, int] | None = None
    """For outputs that exist already, this says how many each case has, by the case's id."""

    @abstractmethod
    def __call__(self, input: Any, context: Context) -> Awaitable[Any]:
        """Answer one input."""

    def next_input(self, context: Context) -> Any:
        """For recorded outputs, return what the user said after this turn, or None at the end."""
        return None

    async def close(self) -> None:  # noqa: B027
        """Release the connections, threads and processes."""
