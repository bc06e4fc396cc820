"""What a Dask worker does for a run: the same trial runner, on an event loop of its own."""

import asyncio
import threading
import time
from pathlib import Path
from typing import Any

import msgspec

from goldgate.agents.build import Agents
from goldgate.checks.graders import Graders
from goldgate.engine.fingerprint import file_digest
from goldgate.engine.trials import TrialRunner
from goldgate.errors import InputError
from goldgate.records import GoldenExample, Trial
from goldgate.suite.load import build_suite
from goldgate.suite.spec import Suite
from goldgate.system.files.json import encode_redacted
from goldgate.system.files.yaml import Document
from goldgate.system.redaction import redact
from goldgate.system.user_code import enter_users_directory


class Assignment(msgspec.Struct):
    """The suite as it was written. Keys are not in it: a worker reads them from its environment."""

    token: str
    path: str
    written: dict[str, Any]
    variables: dict[str, str]
    agents: list[str | None]
    files: dict[str, str]


class Batch(msgspec.Struct):
    trials: list[Trial]
    seconds: float
    refusal: str | None


def agent_files(suite: Suite) -> dict[str, str]:
    """A hash of each Python file that the suite names, so that a stale copy is not measured."""
    targets = [spec.python for spec in (suite.agent, *suite.agents.values()) if spec]
    names = [target.rpartition(":")[0] for target in (*targets, *suite.checks.values()) if target]
    return {name: file_digest(suite.folder / name) for name in names if name.endswith(".py")}


class _Run:
    def __init__(self, assignment: Assignment) -> None:
        path = Path(assignment.path)
        if not path.parent.is_dir():
            path = Path.cwd() / path.name
        suite = build_suite(Document(path, assignment.written), path, assignment.variables)
        self._agents, self._graders = Agents(suite), Graders(suite)
        for name in assignment.agents:
            self._agents[name]
        for name in suite.checks:
            self._graders[name]
        for name, found in agent_files(suite).items():
            if found != assignment.files[name]:
                raise InputError(f"its {suite.folder / name} differs from the coordinator's")
        enter_users_directory(suite.folder)
        self._runner = TrialRunner(suite, self._agents, self._graders)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def run(self, jobs: list[tuple[GoldenExample, int]]) -> Batch:
        async def together() -> list[Trial]:
            return await asyncio.gather(*(self._runner.run(*job) for job in jobs))

        started = time.perf_counter()
        trials = asyncio.run_coroutine_threadsafe(together(), self._loop).result()
        return Batch(trials, time.perf_counter() - started, self._runner.refusal)

    def close(self) -> None:
        async def close_and_stop() -> None:
            await self._agents.close()
            await self._graders.close()
            self._loop.stop()

        asyncio.run_coroutine_threadsafe(close_and_stop(), self._loop)


_runs: dict[str, _Run] = {}
_lock = threading.Lock()


def _run_for(encoded: bytes) -> _Run:
    """A worker that joins in mid-run loads the suite with its first task."""
    assignment = msgspec.json.decode(encoded, type=Assignment)
    with _lock:
        if assignment.token not in _runs:
            _runs[assignment.token] = _Run(assignment)
        return _runs[assignment.token]


async def prepare(assignment: bytes) -> str | None:
    """Load the suite and its agents. Returns what is wrong, if anything."""
    try:
        await asyncio.to_thread(_run_for, assignment)
    except InputError as error:
        return redact(error.cause)
    return None


def run(assignment: bytes, work: bytes) -> bytes:
    from distributed import secede

    secede()  # The coordinator limits how many trials run at once, not the worker's thread count.
    jobs = msgspec.json.decode(work, type=list[tuple[GoldenExample, int]])
    return encode_redacted(_run_for(assignment).run(jobs))


def release(token: str) -> None:
    if finished := _runs.pop(token, None):
        finished.close()
