"""What a baseline keeps of a case's transcripts, and where a later trial leaves that path."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from goldgate.records import Trial
from goldgate.system.files.json import digest
from goldgate.traces.transcript import Asked, Step, transcript

_MOST_STEPS = 40


class KeptStep(Struct, omit_defaults=True, frozen=True):
    """This is a step without its text.

    A field is None if the trials did not report it, or disagreed.
    """

    kind: Literal["tool", "documents", "reply"] = "tool"
    tool: str | None = None
    failed: bool | None = None
    arguments: str | None = None
    result: str | None = None
    """This and `arguments` are hashes. The result of a retrieval is its documents' ids."""


Steps = tuple[KeptStep, ...]


class Departure(NamedTuple):
    """A departure is a step of a trial that differs from the baseline's."""

    number: int
    kind: Literal["path", "error", "arguments", "result"]
    """A `path` is another tool or another kind of step. The others are what differs in the step."""
    old: KeptStep
    new: KeptStep
    outcome: Any = None
    """If a tool's error or its result is what differs, this is the new one."""


def usual_steps(case: Asked, trials: Sequence[Trial]) -> Steps | None:
    """Return the opening steps shared by every passing trial, or None if none reports actions."""
    paths = [_path(case, trial) for trial in trials if trial.passed and _acts(trial)]
    if not paths:
        return None
    if len(paths) == 1:  # One trial cannot tell an argument that matters from a random id.
        return tuple(KeptStep(step.kind, step.tool, step.failed) for step in paths[0])
    return reduce(common_steps, paths)


def common_steps(one: Steps, other: Steps) -> Steps:
    steps = []
    for a, b in zip(one, other, strict=False):
        if (a.kind, a.tool) != (b.kind, b.tool):
            break
        failed = _agreed(a.failed, b.failed)
        arguments = _agreed(a.arguments, b.arguments)
        steps.append(KeptStep(a.kind, a.tool, failed, arguments, _agreed(a.result, b.result)))
    return tuple(steps)


def _agreed(one: Any, other: Any) -> Any:
    return one if one == other else None


def departures(case: Asked, trial: Trial, usual: Steps) -> Iterator[Departure]:
    """Yield each step that differs from the usual one, until the paths part for good."""
    if not _acts(trial):
        return
    for number, (old, step) in enumerate(zip(usual, _steps(case, trial), strict=False), 1):
        new = _kept(step)
        if (old.kind, old.tool) != (new.kind, new.tool):
            yield Departure(number, "path", old, new)
            return
        if step.call and new.failed and old.failed is False:
            yield Departure(number, "error", old, new, step.call.error)
        elif old.arguments not in (None, new.arguments):
            yield Departure(number, "arguments", old, new)
        elif old.result not in (None, new.result) and new.result is not None:
            yield Departure(number, "result", old, new, step.call.result if step.call else None)


def _acts(trial: Trial) -> bool:
    return trial.reports_tools or trial.documents != ()


def _path(case: Asked, trial: Trial) -> Steps:
    return tuple(_kept(step) for step in _steps(case, trial))


def _steps(case: Asked, trial: Trial) -> list[Step]:
    """Return a trial's actions, and the reply that ends each turn."""
    steps = transcript(case, trial)
    path = []
    for step, following in zip_longest(steps, steps[1:]):
        # What the agent says between its calls is worded anew each time.
        ends_turn = step.kind == "assistant" and (following is None or following.turn > step.turn)
        if ends_turn or step.kind in ("tool", "documents"):
            path.append(step)
        if len(path) == _MOST_STEPS:
            break
    return path


def _kept(step: Step) -> KeptStep:
    if step.kind == "assistant":
        return KeptStep("reply")
    call = step.call
    if call is None:
        return KeptStep("documents", result=digest(sorted({d.id for d in step.documents}))[:8])
    result = None if call.result is None else digest(call.result)[:8]
    return KeptStep("tool", call.name, call.error is not None, digest(call.arguments)[:8], result)
