"""Find the run to go on with, and refuse it if something that shaped its trials has changed."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Self

import msgspec

from goldgate.baselines.code import INPUT, CodeVersion, content_digest
from goldgate.engine.plan import Plan
from goldgate.engine.roster import Roster
from goldgate.errors import InputError
from goldgate.plurals import first_few
from goldgate.store.database import RunStore
from goldgate.system.files.json import digest
from goldgate.system.redaction import is_secret_name

_LARGEST_HASHED = 1 << 24
_LOOK_EVERY_S = 1.0
_MOST_KEPT = 200
_NO_CODE = {"the number of trials", "--only", "the golden set", "the git commit"} | {
    f"the suite's `{key}`"
    for key in ("dataset", "trials", "concurrency", "baselines", "reports", "gate", "coverage")
}


class Start(msgspec.Struct):
    """Stored once a run's cases are, and so what makes it a run that can be resumed."""

    purpose: str
    timestamp: str
    fingerprint: dict[str, str]
    """Its keys are part of the store's format, and errors show them."""
    experiment: str | None = None
    """The id of the first run of its experiment."""
    inputs: dict[str, str] = {}
    """A hash of each of the plan's input files."""


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def reopen(plan: Plan, experiment: str | None, stack: ExitStack) -> RunStore | None:
    """The latest run of this purpose, preferably with the same `--only`.

    After an experiment's first plan, only its own runs count: another's would be stale.
    """
    chosen = None
    for path in reversed(plan.place.files()):
        with RunStore.open(path) as candidate:
            start: Start | None = candidate.get("start", Start)
        if start is None:
            continue
        if start.purpose == f"after {experiment}":  # How release 0.1.0 tied a skill's two arms.
            start.purpose, start.experiment = plan.purpose, experiment
        belongs = plan.reusable or experiment in (None, start.experiment)
        if start.purpose == plan.purpose and belongs:
            chosen = chosen or path
            if start.fingerprint.get("--only") == digest(plan.origin.selection):
                chosen = path
                break
    if chosen is None:
        return None
    store = stack.enter_context(RunStore.open(chosen))
    store.claim()
    return store


def begin(plan: Plan, roster: Roster, store: RunStore, experiment: str) -> Start:
    """Mark the run as started, or make sure that the one to resume is still the same run."""
    start: Start | None = store.get("start", Start)
    digests = roster.digests()
    stored_set = start and start.fingerprint.get("the golden set")
    parts = _parts(plan) | {
        "the golden set": stored_set if stored_set and stored_set in digests else digests[0]
    }
    if start is None:
        start = Start(plan.purpose, timestamp(), parts, experiment, _inputs(plan))
        store.put("start", start)
        return start
    changed = [*_differences(start.fingerprint, parts)]
    written = set(store.get("written") or ())
    for name, then in start.inputs.items() if store.has_trials() else ():
        if name not in written and file_digest(plan.place.project / name) != then:
            changed.append(f"the file {name}")
    if changed:
        fix = "undo the change, or run without --resume"
        if "the number of trials" in changed:
            fix = f"give --trials {start.fingerprint['the number of trials']}, or drop --resume"
        names = first_few([*dict.fromkeys(changed)], 5)
        raise InputError(f"cannot resume run {store.id}: {names} changed since", fix)
    store.forget("report")
    return start


def _parts(plan: Plan) -> dict[str, str]:
    return {
        **plan.identity,
        "the number of trials": str(plan.trials),
        "--only": digest(plan.origin.selection),
        **{f"the prompt {name}": value for name, value in plan.origin.declared.hashes.items()},
    }


def _inputs(plan: Plan) -> dict[str, str]:
    return {name: file_digest(path) for name, path in _named_inputs(plan)}


def present_code(plan: Plan) -> CodeVersion:
    """What a run of the plan would record."""
    start = Start(plan.purpose, "", _parts(plan), None, _inputs(plan))
    return CodeVersion(plan.origin.tree.commit, code_of(start, ()))


def code_of(start: Start, written: Collection[str]) -> dict[str, str]:
    """What shaped the run's trials besides its commit and its cases, for a baseline to keep."""
    inputs = ((name, value) for name, value in start.inputs.items() if name not in written)
    parts = start.fingerprint | {INPUT + name: value for name, value in islice(inputs, _MOST_KEPT)}
    return {name: value for name, value in sorted(parts.items()) if name not in _NO_CODE}


def _differences(stored: Mapping[str, str], current: Mapping[str, str]) -> Iterator[str]:
    for name in {**stored, **current}:
        # An earlier release knew fewer names of secrets, and stored a hash of the others.
        is_secret = name.startswith("the variable ") and is_secret_name(name.rpartition(" ")[2])
        if stored.get(name) != current.get(name) and not is_secret:
            yield name


class InputWatch:
    """Notes the input files that change while the run goes on. They are its logs and caches."""

    def __init__(self, plan: Plan, store: RunStore) -> None:
        self._store = store
        self._files = {name: (path, _stamp(path)) for name, path in _named_inputs(plan)}
        self._due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.written()

    def written(self) -> list[str]:
        self._due = 0.0
        self.look()
        return self._store.get("written") or []

    def look(self) -> None:
        if not self._files or time.monotonic() < self._due:
            return
        if written := [name for name, (path, then) in self._files.items() if _stamp(path) != then]:
            self._store.put("written", [*(self._store.get("written") or ()), *written])
            for name in written:
                del self._files[name]
        self._due = time.monotonic() + _LOOK_EVERY_S


def _named_inputs(plan: Plan) -> Sequence[tuple[str, Path]]:
    project = plan.place.project.resolve()
    return [(os.path.relpath(path, project), path) for path in plan.inputs]


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def file_digest(path: Path) -> str:
    try:
        status = path.stat()
        if status.st_size > _LARGEST_HASHED or not path.is_file():
            return f"{status.st_size}:{status.st_mtime_ns}"
        return content_digest(path.read_bytes())
    except OSError:
        return "absent"
