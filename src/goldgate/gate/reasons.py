"""The reasons for a verdict, as types. `engine/wording.py` puts each into words.

Every list of cases holds ids, in the order of the golden set.
"""

from typing import Any, Literal

from msgspec import Struct

from goldgate.gate.findings import Increase, Loosened, NewTool, SliceChange
from goldgate.gate.scores import Metric


class Reason(Struct):
    """Something that the gate found. The decision tells what it does to the verdict."""


# What was measured


class CasesPassed(Reason):
    passed: int
    cases: int


class CasesFailed(Reason):
    failed: int
    cases: int


class EveryCasePassed(Reason):
    some_ungraded: bool


class FloorsMet(Reason):
    pass


class Miss(Reason):
    """The whole set is under a floor."""

    metric: Metric
    value: float
    floor: float
    rounds: int
    within_noise: bool
    """More rounds could well lift the mean to the floor."""
    for_want_of_grades: bool
    """The floor would be met if the ungraded cases passed."""


# What could not be measured


class Stopped(Reason):
    """Trials were asked for and not started."""

    why: str | None


class StoppedEarlier(Reason):
    """The run whose outputs were regraded had trials due when it stopped."""

    trials: int


class Ungraded(Reason):
    trials: int
    error: str | None
    tolerated: bool


class Unsettled(Reason):
    """These cases fail anew, and the trials that could tell why were not to be had."""

    cases: list[str]


class Outage(Reason):
    """These cases had errors that did not come back after a pause."""

    cases: list[str]
    in_agents_service: bool
    """The agent's own service answered HTTP 500, as it also does when its code crashes."""


class DoubtfulCases(Reason):
    """The golden set may not have been read as it was meant. Its reader says why."""

    why: str


class SettingUnused(Reason):
    """A setting has nothing to compare with: there is no baseline, or it lacks the figure."""

    setting: str
    baseline: str | None


class SettingUnmeasured(Reason):
    """The run has the figure that a setting limits for only `known` of the baseline's cases."""

    setting: str
    known: int = 0
    cases: int = 0
    is_kept_in_part: bool = False


class OtherMachine(Reason):
    """The baseline's times are from another machine."""


# Against the baseline


class NoRegression(Reason):
    baseline: str
    has_unconfirmed: bool


class Replayed(Reason):
    """The change left so many cases untouched, so that no model was asked about them."""

    untouched: int
    cases: int


class MovesApart(Reason):
    """The slices' moves were measured among the live cases and among the replayed ones, apart."""


class TimeNotReplayed(Reason):
    """A limit on time cannot be kept for the replayed cases."""


class Broke(Reason):
    """This counts the broken cases by kind, and the new failures that were not retried."""

    cases: int
    by_new_check: int
    new_or_edited: int
    not_retried: int


class ChecksDropped(Reason):
    drops: list[SliceChange]
    held: list[str]


class SliceDropped(Reason):
    drop: SliceChange


class MoreSlicesDropped(Reason):
    slices: int


class Crashed(Reason):
    """The agent had an error on these cases, and none on them in the baseline."""

    cases: list[str]


class Breach(Reason):
    """A trial of these cases broke a tool rule, or failed what must never fail."""

    key: str
    cases: list[str]
    kind: Literal["never_fail", "new", "known"]


class BreachUnknown(Reason):
    """It could not be told whether these cases had a breach that fails the build."""

    key: str
    cases: list[str]


class NeverFailMisnamed(Reason):
    case: str
    key: str


class NewTools(Reason):
    tools: list[NewTool]


class Rise(Reason):
    increase: Increase
    past_limit: float | None = None


class Better(Reason):
    """These cases, or one of their checks, pass where they never did in the baseline."""

    cases: list[str]


class Passes(Struct):
    case: str
    passes: int
    trials: int


class Mended(Reason):
    """This says whether these cases, which failed in an earlier run, are mended.

    None is undecided.
    """

    cases: list[Passes]
    result: bool | None


class StandardLoosened(Reason):
    """This lists the changes of one kind that have not been accepted."""

    changes: list[Loosened]
    setting_values: dict[str, tuple[Any, Any]]


class CheckRevised(Reason):
    """These cases fail anew a check that goldgate has revised since the baseline."""

    check: str
    cases: list[str]


class NothingGuarded(Reason):
    baseline: str


class TooFewCompared(Reason):
    compared: int
    size: int
    of: Literal["case", "agent"]


class NoRetries(Reason):
    """Only the trials at hand count, for all cases or for so many `recorded` ones."""

    why: Literal["recorded", "confirm"]
    recorded: int | None = None


class Renamed(Reason):
    old_ids: dict[str, str]
    """By a case's id, the one that it has in the baseline."""


class NewChecks(Reason):
    checks: list[str]
    has_others: bool = True
    """Some of their cases have other checks, which the baseline knows."""


class NewChecksFlaky(Reason):
    checks: list[str]
    cases: list[str]


class AggregatesOnly(Reason):
    baseline: str


class AggregatesUnused(Reason):
    """No case has these agents or skills, for which the baseline has a score."""

    of: Literal["agent", "skill"]
    names: list[str]


class SkillsDropped(Reason):
    """These skills are under their aggregate scores, but are not gated."""

    drops: list[SliceChange]


# With a control


class ChangeBroke(Reason):
    cases: list[str]
    commit: str


class OldCodeDoesBetter(Reason):
    """No single case shows it, but the pairs of trials together do."""

    commit: str
    pairs: int
    old_passes: int
    new_passes: int


class OldCodeFailsToo(Reason):
    cases: list[str]
    commit: str
    explains_all: bool


class PairsAlike(Reason):
    """Fresh pairs of trials do not tell the old code from the new."""

    commit: str
    pairs: int
    old_passes: int
    new_passes: int


class WithoutControl(Reason):
    failures: list[Reason]


# The grounds for a drop's standing, and the advice that goes with a pass


class Grounds(Struct):
    """Says why a drop past the alert is confirmed, or is not."""

    kind: Literal[
        "broken", "exact", "proven", "threshold", "score_held", "chance", "moot", "undecided"
    ]
    broken: int
    evidence: float
    bar: float
    rounds: int


class Advice(Struct):
    """This names the cheapest way to catch a smaller decline."""

    way: str
    """It is `alert`, `trials` or `cases`."""
    amount: float
    """This is the lower alert, the further baseline trials, or the multiple of the cases."""
    decline: float
