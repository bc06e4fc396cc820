"""An executor that sends trials to Dask workers. Only this process writes the store."""

import asyncio
import logging
import os
import re
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from goldgate.engine import cluster_side
from goldgate.engine.cluster_files import Manifest, manifest_of
from goldgate.engine.cluster_side import Assignment, Batch
from goldgate.engine.executor import Loaded, Uses
from goldgate.engine.trials import unanswered
from goldgate.errors import InputError, Unavailable, import_extra
from goldgate.records import GoldenExample, Playback, Reply, Trial
from goldgate.suite.settings import variables_in
from goldgate.suite.suite import Suite, require_importable
from goldgate.system.files.json import encode
from goldgate.system.redaction import is_placeholder, is_secret_name, redact, secret_spans
from goldgate.system.user_code import EventLoop

# Dask handles a few hundred tasks a second, so quick trials share one. Slow ones travel alone, so
# that none waits for another.
_TASK_S = 0.05
_WAIT_FOR_WORKERS_S = 30
_DEFAULT_OF_VARIABLE = re.compile(r"\$\{\w+:-([^}]*)\}")
_FLAG_AND_VALUE = re.compile(r'"(--[\w-]+)","')
_Job = tuple[GoldenExample, int, Playback | None, "asyncio.Future[Trial]"]


class ClusterExecutor:
    def __init__(
        self, suite: Suite, address: str, concurrency: int | None, outputs: Sequence[Path] = ()
    ) -> None:
        """`outputs` are the files that this command writes, which workers need not have."""
        self._outputs = outputs
        self._token = os.urandom(8).hex()
        self.refusal: str | None = None
        self._suite = suite
        self._address = address
        self._concurrency = concurrency or (
            "concurrency" in suite.written.data and suite.concurrency
        )
        self._held = AsyncExitStack()
        self._largest_batch = 1
        self._trial_s = _TASK_S
        self._waiting: list[_Job] = []
        self._sent: dict[asyncio.Task[None], list[_Job]] = {}

    def load(self, uses: Uses) -> Loaded:
        """Connect, and have every worker load the suite before any trial is sent."""
        manifest = Manifest()
        if self._address != "local":
            manifest = manifest_of(self._suite, self._outputs)
        self._assignment = encode(_assign(self._suite, uses, manifest))
        return EventLoop.current().run(self._open())

    async def close(self) -> None:
        await self._held.aclose()

    async def _open(self) -> Loaded:
        self._client = await _connect(self._address, self._held)
        addresses = [self._client.scheduler.address, *await self._client.nthreads()]
        refuse_exposure(addresses, self._suite.written.data)
        self._held.push_async_callback(_release_workers, self._client, self._token)
        workers = await _prepare_workers(self._client, self._token, self._assignment)
        slots = self._concurrency or self._suite.concurrency * len(workers)
        self._largest_batch = max(1, slots // len(workers))
        self._held.callback(asyncio.ensure_future(self._watch_workers()).cancel)
        return workers[0]._replace(slots=slots)

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        assert replies is None, "nothing is regraded on a cluster"
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._dispatch)
        outcome = loop.create_future()
        self._waiting.append((case, number, playback, outcome))
        trial: Trial = await outcome
        return trial

    async def _watch_workers(self) -> None:
        """Dask waits for ever for a worker, and a CI job must not."""
        last_seen = time.monotonic()
        while time.monotonic() - last_seen < _WAIT_FOR_WORKERS_S:
            await asyncio.sleep(2)
            with suppress(Exception):
                if await asyncio.wait_for(self._client.nthreads(), 10):
                    last_seen = time.monotonic()
        self.refusal = f"the cluster has had no worker for {_WAIT_FOR_WORKERS_S} s"
        for task, jobs in list(self._sent.items()):
            _settle(jobs, [unanswered(number, self.refusal) for _, number, _, _ in jobs])
            task.cancel()

    def _dispatch(self) -> None:
        jobs, self._waiting = self._waiting, []
        size = max(1, min(self._largest_batch, int(_TASK_S / self._trial_s)))
        for start in range(0, len(jobs), size):
            batch = jobs[start : start + size]
            task = asyncio.ensure_future(self._send(batch))
            self._sent[task] = batch
            task.add_done_callback(self._sent.pop)

    async def _send(self, jobs: list[_Job]) -> None:
        work = encode([(case, number, playback) for case, number, playback, _ in jobs])
        try:
            # Without pure=False, Dask would merge repeated trials into one.
            future = self._client.submit(
                cluster_side.run, self._token, self._assignment, work, pure=False
            )
            try:
                batch = msgspec.json.decode(await future, type=Batch)
            finally:
                future.release()  # Or a worker's death would have Dask make the calls again.
        except (Exception, asyncio.CancelledError) as error:
            cause = f"the cluster could not run it: {type(error).__name__}: {error}"
            if type(error).__name__ != "KilledWorker":
                self.refusal = self.refusal or cause
            _settle(jobs, [unanswered(number, cause) for _, number, _, _ in jobs])
            return
        self.refusal = self.refusal or batch.refusal
        self._trial_s = 0.8 * self._trial_s + 0.2 * max(batch.seconds, 1e-5)
        _settle(jobs, batch.trials)


def _assign(suite: Suite, uses: Uses, manifest: Manifest) -> Assignment:
    for target in suite.python_targets:
        require_importable(suite, target)
    variables = {}
    for name in variables_in(suite.written.data):
        value = os.environ.get(name)
        if value and not is_secret_name(name) and redact(value) == value:
            variables[name] = value
    functions = source = None
    if suite.code:
        functions = list(suite.code.functions)
        if suite.code.source:
            source = str(Path(suite.code.source).absolute())
    return Assignment(
        path=str(suite.path.resolve()),
        written=suite.written.data,
        variables=variables,
        agents=list(uses.agents),
        checks=list(uses.checks),
        keys=list(uses.keys),
        manifest=manifest,
        functions=functions,
        source=source,
    )


def _settle(jobs: list[_Job], trials: list[Trial]) -> None:
    for (*_, outcome), trial in zip(jobs, trials, strict=True):
        if not outcome.done():
            outcome.set_result(trial)


async def _connect(address: str, stack: AsyncExitStack) -> Any:
    if not address.strip():
        raise InputError("--cluster is empty", "give a scheduler's address, or `local`")
    distributed = import_extra("distributed", "cluster")
    target: Any = address
    if address == "local":
        local = distributed.LocalCluster(
            n_workers=import_extra("dask.system", "cluster").CPU_COUNT,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit=0,
            silence_logs=logging.ERROR,
            asynchronous=True,
        )
        target = await stack.enter_async_context(local)
    try:
        client = distributed.Client(target, asynchronous=True, timeout=10, set_as_default=False)
        stack.push_async_callback(client.close)
        await client
        await client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_S)
    except (TypeError, RuntimeError, FileNotFoundError) as error:
        fix = "for TLS, give a tls:// address and set the DASK_DISTRIBUTED__COMM__TLS__ variables"
        raise InputError(f"--cluster {address}: {error}", fix) from error
    except ValueError as error:
        fix = "give a scheduler's address, like tcp://10.0.0.5:8786, or `local`"
        raise InputError(f"--cluster {address}: {error}", fix) from error
    except OSError as error:
        raise Unavailable(f"no scheduler with a worker answers at {address}: {error}") from error
    return client


def refuse_exposure(addresses: Sequence[str], written: Mapping[str, Any]) -> None:
    """Raise InputError rather than send a suite unencrypted to where it should not go.

    A key stays on this machine, and cases stay on a private network.
    """
    use_tls = "start the cluster with TLS, and give a tls:// address"
    for address in addresses:
        parts = urlsplit(address)
        if parts.scheme in ("tls", "wss", "inproc"):
            continue
        hosts = []
        with suppress(OSError):  # A worker's name may be known only inside its own network.
            hosts = [ip_address(each[4][0]) for each in socket.getaddrinfo(parts.hostname, None)]
        if hosts and all(host.is_loopback or host.is_unspecified for host in hosts):
            continue
        if hosts and all(host.is_global for host in hosts):
            cause = f"the cases would go unencrypted to {address}, which is a public address"
            raise InputError(cause, use_tls)
        for section, value in written.items():
            if section != "expected" and _holds_key(value):
                raise InputError(
                    f"a key in the suite's `{section}` would go unencrypted to {address}",
                    f"write it as ${{API_KEY}} and set that on each worker, or {use_tls}",
                )


def _holds_key(value: Any) -> bool:
    """Return True if a part of a suite has a secret written out, and not as a variable."""
    text = _DEFAULT_OF_VARIABLE.sub(r"\1", encode(value).decode())
    text = _FLAG_AND_VALUE.sub(r"\1 ", text)
    return any(not is_placeholder(text[start:end]) for start, end in secret_spans(text))


async def _prepare_workers(client: Any, token: str, assignment: bytes) -> list[Loaded]:
    """Have each worker load the suite, and return what each has loaded."""
    try:
        answers = await client.run(cluster_side.prepare, token, assignment, on_error="return")
    except Exception as error:
        answers = {"the scheduler": error}
    for worker, answer in answers.items():
        if isinstance(answer, OSError):
            continue  # It has just gone; the others carry on.
        if not isinstance(answer, Loaded):
            fix = (
                "install this version of goldgate on the scheduler and the workers, and give each "
                "worker your version of the project: at the same path, in its working folder, or "
                "as a module"
            )
            raise InputError(f"worker {worker} cannot run the suite: {answer}", fix)
    if loaded := [answer for answer in answers.values() if isinstance(answer, Loaded)]:
        return loaded
    raise Unavailable("the cluster's workers left before the first trial")


async def _release_workers(client: Any, token: str) -> None:
    with suppress(Exception):
        await asyncio.wait_for(client.run(cluster_side.release, token, on_error="ignore"), 10)
