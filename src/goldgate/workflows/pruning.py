"""Delete the store's old runs, but none that anything may still need."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from goldgate.baselines.files import BaselineFolder
from goldgate.engine.resume import Start
from goldgate.errors import InputError
from goldgate.store.database import RunStore, delete_run, is_running, run_files
from goldgate.store.results import Counts
from goldgate.system.layout import RunFolder, run_folders

Reason = Literal["running", "unreadable", "baseline", "unfinished", "recent"]

_DAY_S = 24 * 3600
_GRACE_S = 7 * _DAY_S
_VARIANT = re.compile(r"(?<=\.matrix)-\w+$")


class Pruned(Struct, kw_only=True):
    schema: int = 1
    dry_run: bool
    deleted: list[str] = field(default_factory=list)
    kept: dict[str, Reason] = field(default_factory=dict)
    """By a run's id, why it stays."""
    freed_bytes: int = 0
    other_suites: list[str] = field(default_factory=list)
    """The folders that were left alone, since only their own suite knows its baselines."""


class _Ending(Struct):
    counts: Counts
    gated: bool | None = None


@dataclass
class _Run:
    path: Path
    start: Start | None = None
    ending: _Ending | None = None
    reason: Reason | None = None

    @property
    def experiment(self) -> str:
        return (self.start and self.start.experiment) or self.path.stem

    @property
    def is_complete(self) -> bool:
        counts = self.ending and self.ending.counts
        return bool(counts and not (counts.skipped_trials or counts.ungraded_trials))

    @property
    def could_be_a_baseline(self) -> bool:
        purpose = self.start and self.start.purpose
        gated = self.ending.gated if self.ending else False
        if gated is None:  # Release 0.1.0 did not say, so only the folder's name tells.
            gated = not self.path.parent.name.startswith(("skill-", "bench-", "calibrate-"))
        return purpose in ("baseline", "extension", "regrade") or (purpose == "run" and gated)


def prune(own: RunFolder, baselines: BaselineFolder | None, keep: int, *, dry_run: bool) -> Pruned:
    """The suite's runs, and those of the workflows in its folder. None stands for no suite."""
    result = Pruned(dry_run=dry_run)
    families: defaultdict[str, list[_Run]] = defaultdict(list)
    for place in run_folders(own.project):
        runs = [*map(_read, place.files())]
        is_own = baselines is not None and place.name == own.name
        derived_from = place.name.rpartition(".")[0]
        if is_own or not (
            derived_from not in ("", own.name) or any(run.could_be_a_baseline for run in runs)
        ):
            _keep_unfinished(runs)
            families[_VARIANT.sub("", place.name)] += runs
        else:
            result.other_suites.append(place.name)
    # After the runs, so that a baseline which is written meanwhile is not missed.
    named = baselines.named_runs() if baselines else set()
    everything = [run for runs in families.values() for run in runs]
    # A resume goes through all the runs of an experiment, the complete ones too.
    going = {r.experiment: r.reason for r in everything if r.reason in ("running", "unfinished")}
    for runs in families.values():
        recent = {*sorted({run.experiment for run in runs}, reverse=True)[:keep]}
        for run in runs:
            if run.path.stem in named:
                run.reason = run.reason or "baseline"
            run.reason = run.reason or going.get(run.experiment)
            if run.experiment in recent:
                run.reason = run.reason or "recent"
    for run in everything:
        size = sum(map(_size, run_files(run.path)))
        if run.reason or not (dry_run or delete_run(run.path)):
            result.kept[run.path.stem] = run.reason or "running"
        else:
            result.deleted.append(run.path.stem)
            result.freed_bytes += size
    for path in _leftovers(own.path.parent, result.deleted):
        result.freed_bytes += _size(path)
        if not dry_run:
            path.unlink(missing_ok=True)
    return result


def _read(path: Path) -> _Run:
    run = _Run(path, reason="running" if is_running(path) else None)
    try:
        with RunStore.open(path) as store:
            run.start, run.ending = store.get("start", Start), store.get("report", _Ending)
    except InputError:  # It is damaged, or a newer goldgate's.
        run.reason = run.reason or "unreadable"
    return run


def _keep_unfinished(runs: Sequence[_Run]) -> None:
    """`--resume` takes the latest run of a kind. An earlier one may be part of `run A B`."""
    latest = {(r.start.purpose, r.start.fingerprint.get("--only")): r for r in runs if r.start}
    resumable = {run.path for run in latest.values()}
    for run in runs:
        if not run.is_complete and (run.path in resumable or _age(run.path) < _GRACE_S):
            run.reason = run.reason or "unfinished"


def _leftovers(store: Path, deleted: Sequence[str]) -> Iterator[Path]:
    """The pages that `view` wrote of the deleted runs, and the notes of past pytest sessions."""
    yield from (store / "pages" / f"{run}.html" for run in deleted)
    for path in (store / "pytest").glob("*"):
        if path.suffix != ".lock" and path.is_file() and _age(path) > _GRACE_S:
            yield path


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _age(path: Path) -> float:
    with suppress(OSError):
        return time.time() - path.stat().st_mtime
    return 0.0
