"""What a baseline keeps of a case's transcripts, and where a later trial leaves that path."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any, Literal

from msgspec import Struct

from goldgate.records import Trial
from goldgate.system.files.json import digest
from goldgate.traces.transcript import Asked, Step, transcript

REPLIES = "replies,"
"""A departure begins with this if the agent answers before it has done the usual steps."""
_MOST_STEPS = 40


class KeptStep(Struct, omit_defaults=True, frozen=True):
    """A step without its text. A field is None if the trials did not report it, or disagreed."""

    kind: Literal["tool", "documents", "reply"] = "tool"
    tool: str | None = None
    failed: bool | None = None
    arguments: str | None = None
    result: str | None = None
    """This and `arguments` are hashes. The result of a retrieval is its documents' ids."""


Steps = tuple[KeptStep, ...]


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


def departures(case: Asked, trial: Trial, usual: Steps) -> Iterator[tuple[int, str]]:
    """Yield each step that differs, by its number and in words, until the paths part for good."""
    if not _acts(trial):
        return
    path = _path(case, trial)
    for number, (old, new) in enumerate(zip(usual, path, strict=False), 1):
        if (old.kind, old.tool) != (new.kind, new.tool):
            yield number, f"{_doing(new)}, where the baseline {_doing(old)}"
            return
        if new.failed and old.failed is False:
            yield number, f"{new.tool} fails, where it works in the baseline"
        elif old.arguments not in (None, new.arguments):
            yield number, f"calls {new.tool} with other arguments than the baseline"
        elif old.result not in (None, new.result) and new.result is not None:
            what = f"{new.tool} returns something else" if new.tool else "retrieves other documents"
            yield number, f"{what} than in the baseline"


def _doing(step: KeptStep) -> str:
    return {"reply": "replies", "documents": "retrieves"}.get(step.kind, f"calls {step.tool}")


def _acts(trial: Trial) -> bool:
    return trial.reports_tools or trial.documents != ()


def _path(case: Asked, trial: Trial) -> Steps:
    steps = transcript(case, trial)
    path = []
    for step, following in zip_longest(steps, steps[1:]):
        # What the agent says between its calls is worded anew each time.
        if step.kind == "assistant" and (following is None or following.turn > step.turn):
            path.append(KeptStep("reply"))
        elif step.kind in ("tool", "documents"):
            path.append(_action(step))
        if len(path) == _MOST_STEPS:
            break
    return tuple(path)


def _action(step: Step) -> KeptStep:
    if (call := step.call) is None:
        return KeptStep("documents", result=digest(sorted({d.id for d in step.documents}))[:8])
    result = None if call.result is None else digest(call.result)[:8]
    return KeptStep("tool", call.name, call.error is not None, digest(call.arguments)[:8], result)
