"""What a Dask worker does for a run: it keeps an executor for it, on an event loop of its own."""

import asyncio
import os
import threading
import time
from pathlib import Path
from typing import Any

import msgspec

from goldgate.checks.graders import Graders
from goldgate.engine.cluster_files import Manifest, differences
from goldgate.engine.executor import Loaded, Uses
from goldgate.engine.trials import TrialRunner
from goldgate.engine.worker import WorkerExecutor
from goldgate.errors import InputError
from goldgate.plurals import first_few
from goldgate.records import GoldenExample, Playback, Trial
from goldgate.suite.settings import read_env_file
from goldgate.suite.suite import SuiteCode, build_suite
from goldgate.system.files.document import Document
from goldgate.system.files.json import encode, encode_redacted, redact_value
from goldgate.system.redaction import redact

_Job = tuple[GoldenExample, int, Playback | None]


class Assignment(msgspec.Struct):
    """The suite as it was written. Keys are not in it: a worker reads them from its environment."""

    path: str
    written: dict[str, Any]
    variables: dict[str, str]
    agents: list[str | None]
    checks: list[str]
    keys: list[str]
    manifest: Manifest
    functions: list[str] | None
    source: str | None
    """With `functions`, the `code` of a suite that is written in Python."""


class Batch(msgspec.Struct):
    trials: list[Trial]
    seconds: float
    refusal: str | None


class _Run:
    def __init__(self, assignment: Assignment) -> None:
        path = Path(assignment.path)
        if not path.parent.is_dir():
            path = Path.cwd() / path.name
        suite = build_suite(Document(path, assignment.written), path, assignment.variables)
        if assignment.functions is not None:
            suite.code = SuiteCode(dict.fromkeys(assignment.functions), assignment.source)
        stale = differences(suite, assignment.manifest)
        if stale:
            names = first_few(stale, 5)
            raise InputError(f"in {suite.folder}, its {names} must be the same as yours")
        os.environ.update(read_env_file(suite.folder, suite.env_file) | dict(os.environ))
        self._runner = WorkerExecutor(
            suite, Graders(suite, import_own=False), TrialRunner.of(suite)
        )
        uses = Uses(assignment.agents, assignment.checks, keys=assignment.keys)
        self.loaded = self._runner.load(uses)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def run(self, jobs: list[_Job]) -> Batch:
        async def together() -> list[Trial]:
            trials = [self._runner.run(case, n, playback=playback) for case, n, playback in jobs]
            return await asyncio.gather(*trials)

        started = time.perf_counter()
        trials = asyncio.run_coroutine_threadsafe(together(), self._loop).result()
        return Batch(trials, time.perf_counter() - started, self._runner.refusal)

    def close(self) -> None:
        async def close_and_stop() -> None:
            await self._runner.close()
            self._loop.stop()

        asyncio.run_coroutine_threadsafe(close_and_stop(), self._loop)


_runs: dict[str, _Run] = {}
_lock = threading.Lock()


def _run_for(token: str, assignment: bytes) -> _Run:
    """Return the run with this token. A worker that joins late loads it with its first task."""
    with _lock:
        if token not in _runs:
            _runs[token] = _Run(msgspec.json.decode(assignment, type=Assignment))
        return _runs[token]


async def prepare(token: str, assignment: bytes) -> Loaded | str:
    """Load the suite and its agents, or say what is wrong."""
    try:
        return (await asyncio.to_thread(_run_for, token, assignment)).loaded
    except InputError as error:
        return redact(error.cause)


def run(token: str, assignment: bytes, work: bytes) -> bytes:
    from distributed import secede

    secede()  # The coordinator limits how many trials run at once, not the worker's thread count.
    jobs = msgspec.json.decode(work, type=list[_Job])
    return _encode_masked(_run_for(token, assignment).run(jobs))


def _encode_masked(batch: Batch) -> bytes:
    """Mask this worker's secrets, except in recordings, which a second masking could change."""
    recordings = {}
    for place, trial in enumerate(batch.trials):
        if trial.traffic and trial.traffic.exchanges:
            recordings[place] = trial.traffic.exchanges
            trial.traffic.exchanges = []
    if not recordings:
        return encode_redacted(batch)
    masked = redact_value(batch)
    for place, exchanges in recordings.items():
        masked.trials[place].traffic.exchanges = exchanges
    return encode(masked)


def release(token: str) -> None:
    if finished := _runs.pop(token, None):
        finished.close()
