"""pytest inside a worker. It collects once, and then runs each batch in a fork of itself.

Within a batch the tests share their module's and their session's fixtures, as under pytest. The
next batch starts again from the state that collection left.
"""

import faulthandler
import os
import random
import signal
import stat
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

import msgspec
import pytest
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

from goldgate.engine.runners.pytest_messages import (
    Batch,
    Collected,
    Describe,
    Description,
    Ended,
    Finished,
    Request,
    Response,
    Start,
    Started,
)
from goldgate.engine.runners.pytest_source import SourceOfTests
from goldgate.engine.runners.pytest_trial import PytestTrials, skip_reason
from goldgate.engine.runners.runner import Outcome, why_left_out
from goldgate.system.files.json import encode
from goldgate.system.processes import describe_exit
from goldgate.system.redaction import known_secrets, protect_variables
from goldgate.system.workers import Coordinator

# These plugins would run the suite inside itself, rerun a test, or give every trial the same seed.
_LEFT_OUT_PLUGINS = {
    "goldgate.pytest_plugin",
    "flaky.flaky_pytest_plugin",
    "pytest_rerunfailures",
    "pytest_retry.retry_plugin",
    "pytest_randomly",
}
_ALREADY_IMPORTED = "Module already imported so cannot be rewritten"
# The project's `addopts` may hold these options, of pytest or of a plugin. They choose, order,
# repeat or spread the tests, which goldgate does itself, or write results that would be empty.
_FORCED_OPTIONS: dict[str, Any] = {
    "maxfail": 0,
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "collectonly": False,
    "setuponly": False,
    "setupplan": False,
    "usepdb": False,
    "trace": False,
    "xmlpath": None,
    "tbstyle": "short",
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "looponfail": False,
    "random_order_enabled": False,
    "random_order_bucket": "none",
    "random_order_seed": "default:0",
    "cov_source": [],
}


def run_session(coordinator: Coordinator, start: Start) -> None:
    """Run pytest, and serve goldgate's requests in place of its loop over the tests."""
    os.environ.clear()
    os.environ.update(start.variables)
    protect_variables(start.variables)
    os.chdir(start.folder)
    sys.path.append(start.folder)  # Many projects rely on `python -m pytest` for this.
    scratch = Path(start.scratch)
    log = scratch / "pytest.log"
    with log.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)

    session = _Session(coordinator, start)
    own = ["--capture=fd", "--color=no", "--code-highlight=no", f"--basetemp={scratch / 'tmp'}"]
    # goldgate is imported before pytest sees it as a plugin, and warnings may be errors.
    own.append(f"-Wignore:{_ALREADY_IMPORTED}:pytest.PytestAssertRewriteWarning")
    if sys.flags.optimize:
        session.send(Collected({"": "PYTHONOPTIMIZE is set, so Python would drop assertions"}))
        return
    sys.argv = ["pytest", *start.arguments]
    with ExitStack() as stack:
        if start.replay:
            from goldgate.replay.trial import Replayer

            stack.enter_context(Replayer(start.replay, (), Path(start.folder)).loading())
        session.end_loading = stack.close
        try:
            code = pytest.main([*start.arguments, *own], plugins=[session])
        except Exception as error:
            if session.has_collected:
                raise
            session.send(Collected({"": f"{type(error).__name__}: {error}"}))
            return
    if not session.has_collected:
        sys.stdout.flush()
        lines = log.read_text(errors="replace").strip().splitlines()
        errors = [line for line in lines if line.startswith(("E ", "ERROR", "pytest: error"))]
        problem = "\n".join((errors or lines)[-10:]) or f"it exited with {int(code)}"
        session.send(Collected({"": problem}))


class _Session:
    """This is the plugin that takes over pytest's session."""

    def __init__(self, coordinator: Coordinator, start: Start) -> None:
        self.has_collected = False
        self.end_loading: Callable[[], None] = lambda: None
        self._coordinator = coordinator
        self._start = start
        self._problems: dict[str, str] = {}
        self._left_out: dict[str, str] = {}
        self._deselected: list[pytest.Item] = []
        self._modules: set[Path] = set()
        self._secrets: Any = None
        self._imports = _Imports()

    def send(self, message: Response) -> None:
        self._coordinator.send(encode(message))

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        _force_options(early_config.known_args_namespace)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None]:
        _force_options(config.option)
        # They go only once the arguments are read, since `addopts` may hold their options.
        for plugin in config.pluginmanager.get_plugins():
            if getattr(plugin, "__name__", None) in _LEFT_OUT_PLUGINS:
                config.pluginmanager.unregister(plugin)
        config.addinivalue_line("markers", "flaky: goldgate decides when a test is run again")
        return (yield)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if type(collector) is pytest.Module:  # One that has no tests is imported all the same.
            self._modules.add(collector.path)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            lines = report.longreprtext.strip().splitlines()
            errors = [line[1:].strip() for line in lines if line.startswith("E ")]
            self._problems[report.nodeid] = "\n".join(errors or lines[-10:])
        elif report.skipped:
            self._left_out[report.nodeid] = why_left_out(Outcome("skipped", skip_reason(report)))

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected += items

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        faulthandler.cancel_dump_traceback_later()  # A checkout's imports have a time limit.
        self.has_collected = True
        self.end_loading()
        trials = PytestTrials(session, self._start.timeout_s, self._start.replay)
        unforkable = self._imports.finish()
        self.send(Collected(self._problems, unforkable))
        while message := self._coordinator.receive():
            request = msgspec.json.decode(message, type=Request)
            if isinstance(request, Describe):
                work = partial(self._describe, session)
            else:
                work = partial(self._run, session, trials, request)
            if unforkable:
                work()
                self.send(Ended())
            else:
                self.send(Ended(self._in_fork(work)))
        return True

    def _in_fork(self, work: Callable[[], None]) -> str:
        """Do the work in a copy of this process, and return how that ended."""
        sys.stdout.flush()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # An interrupt is for the copy to clean up.
        pid = self._coordinator.fork()
        if pid:
            _, status = os.waitpid(pid, 0)
            return describe_exit(os.waitstatus_to_exitcode(status))
        code = 1
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._imports.restore_randomness()
            work()
            code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)

    def _describe(self, session: pytest.Session) -> None:
        modules = self._modules | {item.path for item in (*session.items, *self._deselected)}
        # A doctest lives in the agent's own file.
        modules -= {item.path for item in session.items if hasattr(item, "dtest")}
        source = SourceOfTests(session.config, modules)
        deselected = {item.nodeid for item in self._deselected}
        description = Description([], {}, dict(self._left_out), deselected, [])
        counts = Counter(item.nodeid for item in session.items)
        for item in session.items:
            marked = _outcome_by_marks(item)
            if marked and counts[item.nodeid] == 1:
                description.left_out[item.nodeid] = why_left_out(marked)
                continue
            test, phase = source.describe(item)
            description.tests.append(test)
            if phase:
                description.may_skip_in[test.id] = phase
        description.files = [str(path) for path in source.paths]
        self.send(description)

    def _run(self, session: pytest.Session, trials: PytestTrials, batch: Batch) -> None:
        jobs = {job.id: job for job in batch.jobs}
        items = [item for item in session.items if item.nodeid in jobs]
        session.config.option.setuponly = batch.setup_only
        for item, next_item in zip(items, [*items[1:], None], strict=False):
            self.send(Started(item.nodeid))
            outcome = trials.run(item, next_item, jobs[item.nodeid])
            self.send(Finished(item.nodeid, outcome, self._new_secrets()))
            if trials.has_stopped:
                return

    def _new_secrets(self) -> list[str]:
        secrets = known_secrets()
        if secrets is self._secrets:
            return []
        self._secrets = secrets
        return list(secrets)


class _Imports:
    """This watches the project's imports for what a fork would lose, share or repeat."""

    def __init__(self) -> None:
        self._threads = set(threading.enumerate())
        self._sockets = _open_sockets()
        self._unseeded: WeakSet[random.Random] = WeakSet()
        self._seeded_state: Any = None
        self._was_seeded = False
        self._seed_method = random.Random.seed
        self._seed_function = random.seed

        def seed_method(generator: random.Random, a: Any = None, version: int = 2) -> None:
            self._unseeded.discard(generator)
            if a is None:
                self._unseeded.add(generator)
            self._seed_method(generator, a, version)

        def seed_function(a: Any = None, version: int = 2) -> None:
            self._was_seeded = a is not None
            self._seed_function(a, version)

        random.Random.seed = seed_method  # type: ignore[assignment, method-assign]
        random.seed = seed_function

    def finish(self) -> str | None:
        """Stop watching, and return why the process cannot be forked, if it cannot."""
        random.Random.seed = self._seed_method  # type: ignore[method-assign]
        random.seed = self._seed_function
        if self._was_seeded:
            self._seeded_state = random.getstate()
        if sys.platform != "linux":  # macOS can fork, but its system libraries then crash.
            return "this system cannot fork safely"
        for thread in threading.enumerate():
            if thread not in self._threads:
                return f"importing them starts a thread, `{thread.name}`"
        if _open_sockets() - self._sockets:
            return "importing them opens a socket"
        return None

    def restore_randomness(self) -> None:
        """Make random numbers in a fork what they would be in a new process."""
        if self._seeded_state:
            random.setstate(self._seeded_state)
        for generator in self._unseeded:
            generator.seed()
        numpy_random = sys.modules.get("numpy.random")
        # NumPy's global generator has no seed sequence once it has been given a seed.
        if numpy_random and getattr(numpy_random.get_bit_generator(), "seed_seq", None):
            numpy_random.seed()


def _open_sockets() -> set[int]:
    """Return the inode of each socket that this process has open, where the system lists them."""
    sockets = set()
    for descriptor in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            status = descriptor.stat()
            if stat.S_ISSOCK(status.st_mode):
                sockets.add(status.st_ino)
    return sockets


def _force_options(options: Any) -> None:
    for name, value in _FORCED_OPTIONS.items():
        if hasattr(options, name):
            setattr(options, name, value)


def _outcome_by_marks(item: pytest.Item) -> Outcome | None:
    """Return the outcome of a test whose marks skip it or expect it to fail."""
    with suppress(Exception, pytest.fail.Exception):  # Running the test reports a faulty mark.
        skip = evaluate_skip_marks(item)
        if skip:
            return Outcome("skipped", skip.reason)
        xfail = evaluate_xfail_marks(item)
        if xfail and not item.config.getoption("runxfail"):
            return Outcome("xfail", xfail.reason)
    return None
