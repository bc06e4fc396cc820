"""What `blame` and `--mutate` found. Their JSON is the JSON report."""

from typing import Literal

from msgspec import Struct, field

from goldgate.records import Usage


class Hunk(Struct):
    """Lines of a change. `file` is from the repository's root, and `line` is in its new state."""

    file: str
    line: int
    diff: str


class Culprit(Struct):
    cases: list[str]
    commit: str | None
    """None for uncommitted edits."""
    probability: float
    hunks: list[Hunk] = field(default_factory=list)
    subject: str = ""
    candidates: list[str] = field(default_factory=list)
    """The commits that it may be, where some could not be run. They share the probability."""
    confirmed: bool = False
    """Whether the cases pass once the hunks are reverted in that commit."""
    reverted_with: list[Hunk] = field(default_factory=list)
    """Other hunks that had to be reverted too, for the code to run."""
    fixes_today: bool | None = None
    """Whether reverting them in today's code mends it. None where they no longer revert."""


Reason = Literal["old_code_fails", "passes_today", "cannot_tell", "not_reached"]


class Unexplained(Struct):
    cases: list[str]
    reason: Reason
    detail: str = ""


class Search(Struct, kw_only=True):
    run: str = ""
    agent_calls: int = 0
    usage: Usage | None = None
    grading_usage: Usage | None = None
    stopped: str | None = None
    """Why it ended early."""
    notes: list[str] = field(default_factory=list)


class Blame(Search):
    good: str
    commits: int
    """How many were searched."""
    culprits: list[Culprit] = field(default_factory=list)
    unexplained: list[Unexplained] = field(default_factory=list)


class Mutant(Struct):
    """A prompt without one rule."""

    file: str
    line: int
    text: str
    caught: bool | None = None
    """None where that could not be told."""
    cases: list[str] = field(default_factory=list)
    """The case that caught it first."""
    command: str | None = None
    """The `golden add` that would guard the rule."""
    problem: str | None = None
    """Why the agent could not run without the rule, which is then not judged."""


class Mutation(Search):
    mutants: list[Mutant]
    cases: int = 0
    """How many pass with the whole prompt, and so could catch a mutant."""
