"""The messages between goldgate and the worker in which pytest runs."""

from typing import Literal

from msgspec import Struct

from goldgate.engine.runners.runner import FoundTest, Job, Outcome
from goldgate.suite.spec import ReplaySpec


class Start(Struct):
    """This is goldgate's first message. The worker answers it with `Collected`."""

    arguments: list[str]
    folder: str
    variables: dict[str, str]
    scratch: str
    timeout_s: float
    replay: ReplaySpec | None


class Describe(Struct, tag=True):
    """This asks for a `Description`, which is followed by `Ended`."""


class Batch(Struct, tag=True):
    """This asks for a `Started` and a `Finished` for each job, and then `Ended`."""

    jobs: list[Job]
    setup_only: bool = False


class Collected(Struct, tag=True):
    problems: dict[str, str]
    """By a file, this says why it could not be collected. An empty name is for all of them."""
    unforkable: str | None = None
    """If this says why the process cannot be copied, the worker can serve only one batch."""


class Description(Struct, tag=True):
    tests: list[FoundTest]
    may_skip_in: dict[str, Literal["setup", "call"]]
    left_out: dict[str, str]
    deselected: set[str]
    files: list[str]


class Started(Struct, tag=True):
    id: str


class Finished(Struct, tag=True):
    id: str
    outcome: Outcome
    secrets: list[str]
    """The tests have loaded these, and goldgate must mask them too."""


class Ended(Struct, tag=True):
    how: str = ""
    """This says how the forked process ended, in words."""


Request = Describe | Batch
Response = Collected | Description | Started | Finished | Ended
