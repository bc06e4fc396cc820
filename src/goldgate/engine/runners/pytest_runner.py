"""goldgate's side of `tests: {pytest: ...}`. pytest itself runs in a worker."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue

import msgspec

from goldgate.engine.runners.order import History, ReplayOrder, RetryOrder, neighbours
from goldgate.engine.runners.pytest_messages import (
    Batch,
    Collected,
    Describe,
    Description,
    Ended,
    Finished,
    Response,
    Start,
    Started,
)
from goldgate.engine.runners.runner import FoundTest, Job, Listing, Outcome, Place, why_left_out
from goldgate.errors import InputError
from goldgate.plurals import count
from goldgate.records import GoldenExample
from goldgate.suite.suite import Suite
from goldgate.system.files.json import encode
from goldgate.system.processes import scratch_folder
from goldgate.system.redaction import protect
from goldgate.system.workers import Coordinator, Worker, WorkerDied

# A test that is interrupted at its time limit has this long to tear its fixtures down.
_GRACE_S = 3.0

_decode: Callable[[bytes], Response] = msgspec.json.Decoder(Response).decode
_Result = tuple[str, Outcome]


class PytestRunner:
    """This has one pytest process, or as many as `concurrency` asks for, which share a batch."""

    def __init__(
        self,
        suite: Suite,
        place: Place,
        concurrency: int,
        history: History,
        is_selected: Callable[[GoldenExample], bool],
    ) -> None:
        self._history = history
        self._order = RetryOrder(history)
        self._replays = ReplayOrder(history)
        self._is_selected = is_selected
        self._new_process = partial(_PytestProcess, suite, place)
        self._concurrency = concurrency
        self._processes = [self._new_process()]

    def list_tests(self, is_guarded: Callable[[FoundTest], bool], *, may_run: bool) -> Listing:
        if find_spec("pytest") is None:
            fix = "install goldgate where the tests run, beside pytest and the agent's libraries"
            raise InputError("pytest is not installed in goldgate's environment", fix)
        first = self._processes[0]
        found = first.describe()
        listing = Listing(found.tests, found.left_out, found.deselected)
        listing.files = [Path(name) for name in found.files]
        if first.unforkable:
            listing.notes.append(
                f"The tests are imported again for each round of trials, as {first.unforkable}."
            )
        if not may_run:
            return listing

        # Only running a test shows whether it skips itself. One that the baseline has did not.
        may_skip = [test for test in found.tests if test.id in found.may_skip_in]
        selected = [test for test in may_skip if self._is_selected(test.as_case())]
        unknown = [test.id for test in selected if not is_guarded(test)]
        for phase in ("setup", "call"):
            jobs = [Job(each) for each in unknown if found.may_skip_in[each] == phase]
            if phase == "call" and jobs and self._history.budget.spend_outside_trials(len(jobs)):
                tests = count(len(jobs), "new or edited test")
                cause = f"listing must run {tests} that may skip, which is beyond the budget"
                raise InputError(cause, "raise --max-calls, or choose fewer tests with --only")
            # These runs lack the tests before them, so none can serve as a trial.
            for test_id, outcome in first.run(jobs, setup_only=phase == "setup"):
                self._history.pay(outcome)
                if outcome.kind in ("skipped", "xfail"):
                    listing.left_out[test_id] = why_left_out(outcome)
        listing.tests = [test for test in listing.tests if test.id not in listing.left_out]
        return listing

    def run(self, jobs: Sequence[Job]) -> Iterator[_Result]:
        is_replay = jobs[0].is_replay
        if is_replay:
            shares = neighbours(jobs, self._concurrency)
        else:
            shares = self._order.shares(jobs, self._concurrency)
        while len(self._processes) < len(shares):
            self._processes.append(self._new_process())
        runs = []
        for process, share in zip(self._processes, shares, strict=False):
            if is_replay:
                runs.append(self._replays.run(share, process.run))
            else:
                runs.append(self._order.run(share, process.run))
        if len(runs) == 1:
            return runs[0]
        return _side_by_side(runs)

    def close(self) -> None:
        processes, self._processes = self._processes, [self._new_process()]
        for process in processes:
            process.close()


class _PytestProcess:
    """This is a worker that has collected the tests. It is replaced when a test ends it."""

    def __init__(self, suite: Suite, place: Place) -> None:
        self.unforkable: str | None = None
        self._suite = suite
        self._place = place
        self._worker: Worker | None = None
        self._problems: dict[str, str] = {}
        self._scratch = ExitStack()
        self._folder: Path | None = None
        self._log_file = Path()
        self._running: str | None = None
        self._is_closed = False

    def describe(self) -> Description:
        worker = self._started()
        if self._problems:
            raise self._import_error(next(iter(self._problems)))
        worker.post(encode(Describe()))
        description = _decode(worker.wait())
        if not isinstance(description, Description):
            raise RuntimeError(f"the tests could not be described: {self._log()[-2000:]}")
        worker.wait()
        return description

    def run(self, jobs: Sequence[Job], *, setup_only: bool = False) -> Iterator[_Result]:
        """Run the jobs. After a test that ends its process, the rest go on in a new one."""
        left = {job.id: job for job in jobs}
        while left and not self._is_closed:
            before = len(left)
            for test_id, outcome in self._run_batch(Batch(list(left.values()), setup_only)):
                left.pop(test_id, None)
                yield test_id, outcome
            if len(left) == before:
                break
        if left and self._problems:
            raise self._import_error(next(iter(self._problems)))

    def close(self) -> None:
        self._is_closed = True
        with self._scratch:
            if self._worker and self._running:
                self._worker.interrupt()
            self._stop()

    def _run_batch(self, batch: Batch) -> Iterator[_Result]:
        worker = self._started()
        worker.post(encode(batch))
        limit_s = self._suite.timeout_s
        try:
            while True:
                message = _decode(worker.wait(limit_s + _GRACE_S))
                if isinstance(message, Started):
                    self._running = message.id
                elif isinstance(message, Finished):
                    self._running = None
                    for secret in message.secrets:
                        protect(secret)
                    yield message.id, message.outcome
                elif isinstance(message, Ended):
                    cause = f"its process {message.how}"
                    break
        except TimeoutError:
            cause = f"timed out after {limit_s:g} s"
            self._stop(at_once=True)
        except WorkerDied as death:
            cause = f"its process {death.how}"
            self._worker = None

        culprit, self._running = self._running, None
        if culprit and not self._is_closed:
            self._stop(at_once=True)  # This ends whatever the test's fixtures had started.
            yield culprit, Outcome("error", cause)
        elif self.unforkable:
            self._stop()

    def _started(self) -> Worker:
        if self._worker:
            return self._worker
        assert self._suite.tests
        place = self._place
        if self._folder is None:
            self._folder = place.scratch or self._scratch.enter_context(scratch_folder())
        scratch = tempfile.mkdtemp(dir=self._folder)
        self._log_file = Path(scratch, "pytest.log")
        arguments = [place.moved(each) for each in self._suite.tests.pytest or ()]
        start = Start(
            arguments,
            str(place.folder),
            place.variables,
            scratch,
            self._suite.timeout_s,
            self._suite.replay_spec,
        )
        worker = self._worker = place.new_worker()
        try:
            worker.call(_become_pytest)
            worker.post(encode(start))
            collected = _decode(worker.wait())
        except BaseException:
            self._stop(at_once=True)
            raise
        assert isinstance(collected, Collected)
        self._problems, self.unforkable = collected.problems, collected.unforkable
        if "" in self._problems:
            self._stop()
            fix = "run pytest with the same arguments, in the suite's folder, to see more"
            raise InputError(f"pytest could not start: {self._problems['']}", fix)
        return worker

    def _stop(self, *, at_once: bool = False) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.stop(at_once=at_once)

    def _import_error(self, file: str) -> InputError:
        others = ""
        if len(self._problems) > 1:
            others = f", nor {count(len(self._problems) - 1, 'other file')}"
        cause = f"pytest cannot collect {file}{others}: {self._problems[file]:.2000}"
        return InputError(cause, "mend that, so that none of the tests goes missing")

    def _log(self) -> str:
        return self._log_file.read_text(errors="replace")


def _side_by_side(runs: Sequence[Iterator[_Result]]) -> Iterator[_Result]:
    """Yield the results of several processes as they come."""
    results: SimpleQueue[_Result | Exception | None] = SimpleQueue()

    def drain(run: Iterator[_Result]) -> None:
        try:
            for result in run:
                results.put(result)
        except Exception as error:
            results.put(error)
        results.put(None)

    for run in runs:
        threading.Thread(target=drain, args=(run,), daemon=True).start()
    errors = []
    for _ in runs:
        while (result := results.get()) is not None:
            if isinstance(result, Exception):
                errors.append(result)
            else:
                yield result
    if errors:
        raise errors[0]


def _become_pytest(coordinator: Coordinator) -> None:
    """In a new worker, have the next message start pytest."""

    def serve(message: bytes) -> None:
        from goldgate.engine.runners.pytest_session import run_session

        run_session(coordinator, msgspec.json.decode(message, type=Start))

    coordinator.service = serve
