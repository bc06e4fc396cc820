"""What `blame` and `--mutate` found. Their JSON is the JSON report."""

from typing import Literal

from msgspec import Struct, field

from goldgate.records import Usage


class Hunk(Struct):
    """A hunk is lines of a change. `file` is from the repository's root, and `line` is new."""

    file: str
    line: int
    diff: str


class Culprit(Struct):
    cases: list[str]
    commit: str | None
    """This is None for uncommitted edits."""
    probability: float
    hunks: list[Hunk] = field(default_factory=list)
    subject: str = ""
    candidates: list[str] = field(default_factory=list)
    """These are the commits that it may be, where some did not run. They share the probability."""
    confirmed: bool = False
    """This is True if the cases pass once the hunks are reverted in that commit."""
    reverted_with: list[Hunk] = field(default_factory=list)
    """These other hunks had to be reverted too, for the code to run."""
    fixes_today: bool | None = None
    """This says whether reverting them mends today's code. It is None if that cannot be tried."""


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
    """This says why the search ended early."""
    notes: list[str] = field(default_factory=list)


class Blame(Search):
    good: str
    commits: int
    """This many commits were searched."""
    culprits: list[Culprit] = field(default_factory=list)
    unexplained: list[Unexplained] = field(default_factory=list)


class Mutant(Struct):
    """A mutant is a prompt without one rule."""

    file: str
    line: int
    text: str
    caught: bool | None = None
    """This is None if the trials could not tell."""
    cases: list[str] = field(default_factory=list)
    """This has the case that caught it first."""
    command: str | None = None
    """This is the `golden add` that would guard the rule."""
    problem: str | None = None
    """This says why the agent could not run without the rule, which is then not judged."""


class Mutation(Search):
    mutants: list[Mutant]
    cases: int = 0
    """This many cases pass with the whole prompt, and so could catch a mutant."""
