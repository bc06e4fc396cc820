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
from goldgate.baselines.pooling import is_since
from goldgate.engine.resume import Start
from goldgate.errors import InputError
from goldgate.store.database import RunStore, delete_run, is_running, run_files
from goldgate.store.queries import open_report
from goldgate.store.results import Counts
from goldgate.system.layout import RunFolder, run_folders

Reason = Literal["running", "unreadable", "baseline", "unfinished", "recent", "history"]

_DAY_S = 24 * 3600
_GRACE_S = 7 * _DAY_S
_VARIANT = re.compile(r"(?<=\.matrix)-\w+$")


class Pruned(Struct, kw_only=True):
    schema: int = 1
    dry_run: bool
    deleted: list[str] = field(default_factory=list)
    kept: dict[str, Reason] = field(default_factory=dict)
    """This gives the reason why each run stays, by its id."""
    freed_bytes: int = 0
    other_suites: list[str] = field(default_factory=list)
    """These folders were left alone, since only their own suite knows its baselines."""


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
        if self.start and self.start.experiment:
            return self.start.experiment
        return self.path.stem

    @property
    def is_complete(self) -> bool:
        if self.ending is None:
            return False
        return not (self.ending.counts.skipped_trials or self.ending.counts.ungraded_trials)

    @property
    def could_be_a_baseline(self) -> bool:
        if self.start is None:
            return False
        if self.start.purpose != "run":
            return self.start.purpose in ("baseline", "extension", "regrade")
        if self.ending is None:
            return False
        if self.ending.gated is None:  # Release 0.1.0 did not say, so only the folder's name tells.
            return not self.path.parent.name.startswith(("skill-", "bench-", "calibrate-"))
        return self.ending.gated

    def keep(self, reason: Reason) -> None:
        """Keep the run. The first reason that it is given is the one that is reported."""
        if self.reason is None:
            self.reason = reason


def prune(own: RunFolder, baselines: BaselineFolder | None, keep: int, *, dry_run: bool) -> Pruned:
    """Delete the old runs of a suite, and of the workflows in its folder.

    `baselines` is None where the folder has no suite.
    """
    result = Pruned(dry_run=dry_run)
    families: defaultdict[str, list[_Run]] = defaultdict(list)
    for place in run_folders(own.project):
        runs = [_read(path) for path in place.files()]
        is_own = baselines is not None and place.name == own.name
        if not is_own and _is_another_suites(place, own, runs):
            result.other_suites.append(place.name)
            continue
        _keep_unfinished(runs)
        families[_VARIANT.sub("", place.name)] += runs
    everything = [run for runs in families.values() for run in runs]

    # These are read after the runs, so that a baseline which is written meanwhile is not missed.
    named: set[str] = set()
    evidence: set[str] = set()
    if baselines:
        named = baselines.named_runs()
        evidence = _weighed_by_history(own, baselines, everything)

    # A resume goes through all the runs of an experiment, the complete ones too.
    going: dict[str, Reason] = {}
    for run in everything:
        if run.reason in ("running", "unfinished"):
            going[run.experiment] = run.reason
    for runs in families.values():
        recent = set(sorted({run.experiment for run in runs}, reverse=True)[:keep])
        for run in runs:
            if run.path.stem in named:
                run.keep("baseline")
            if run.experiment in going:
                run.keep(going[run.experiment])
            if run.experiment in recent:
                run.keep("recent")
            if run.path.stem in evidence:
                run.keep("history")

    _delete(everything, own.path.parent, result)
    return result


def _is_another_suites(place: RunFolder, own: RunFolder, runs: Sequence[_Run]) -> bool:
    derived_from = place.name.rpartition(".")[0]
    if derived_from not in ("", own.name):
        return True
    return any(run.could_be_a_baseline for run in runs)


def _weighed_by_history(
    own: RunFolder, baselines: BaselineFolder, runs: Sequence[_Run]
) -> set[str]:
    """Return the runs without which `history --check` might give another verdict."""
    baseline = baselines.current()
    if baseline is None or not baseline.has_cases:
        return set()
    readable = [run.path for run in runs if run.reason != "unreadable" and run.ending]
    reports = (open_report(own, path.stem) for path in readable if path.parent == own.path)
    return {report.run for report in reports if is_since(report, baseline)}


def _delete(runs: Sequence[_Run], store: Path, result: Pruned) -> None:
    """Delete the runs that have no reason to stay, and note each outcome in the result."""
    for run in runs:
        size = sum(_size(path) for path in run_files(run.path))
        if run.reason is None and not result.dry_run and not delete_run(run.path):
            run.keep("running")
        if run.reason:
            result.kept[run.path.stem] = run.reason
        else:
            result.deleted.append(run.path.stem)
            result.freed_bytes += size
    for path in _leftovers(store, result.deleted):
        result.freed_bytes += _size(path)
        if not result.dry_run:
            path.unlink(missing_ok=True)


def _read(path: Path) -> _Run:
    run = _Run(path)
    if is_running(path):
        run.keep("running")
    try:
        with RunStore.open(path) as store:
            run.start = store.get("start", Start)
            run.ending = store.get("report", _Ending)
    except InputError:  # It is damaged, or a newer goldgate's.
        run.keep("unreadable")
    return run


def _keep_unfinished(runs: Sequence[_Run]) -> None:
    """Keep the latest run of each kind for `--resume`, and recent ones for `run A B --resume`."""
    latest = {}
    for run in runs:
        if run.start:
            latest[run.start.purpose, run.start.fingerprint.get("--only")] = run.path
    resumable = set(latest.values())
    for run in runs:
        if not run.is_complete and (run.path in resumable or _age(run.path) < _GRACE_S):
            run.keep("unfinished")


def _leftovers(store: Path, deleted: Sequence[str]) -> Iterator[Path]:
    """Yield the pages that `view` wrote of the deleted runs, and past pytest sessions' notes."""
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
