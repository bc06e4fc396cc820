"""Run other versions of the agent, each from its own checkout, on today's cases and checks.

A version's worker only answers. Today's executor grades, so that a check which has changed since,
or which shares a file with the agent, is still today's.
"""

import asyncio
import faulthandler
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from goldgate.agents.kinds import agents_of
from goldgate.checks.graders import Graders
from goldgate.engine.executor import Executor, Loaded, Uses
from goldgate.engine.trials import TrialRunner, unanswered
from goldgate.engine.worker import WorkerExecutor
from goldgate.errors import InputError
from goldgate.providers.images import with_full_paths
from goldgate.records import GoldenExample, Playback, Reply, Trial, Turn
from goldgate.sandbox.redirect import Redirect
from goldgate.suite.settings import read_env_file
from goldgate.suite.spec import AgentSpec
from goldgate.suite.suite import Suite, for_another_process, read_suite
from goldgate.system.processes import scratch_folder
from goldgate.system.workers import Coordinator, Worker
from goldgate.workflows.causes.worktrees import (
    Checkout,
    Source,
    Version,
    WrongCode,
    is_environment,
)

if TYPE_CHECKING:
    from goldgate.engine.runners.executor import BatchExecutor

IN_PLACE = Version("today")
"""This is the user's own tree, run where it is."""
DOES_NOT_LOAD = "it does not load: "
_MOST_LOADED = 4
_TO_LOAD_S = 60
_IN_WORKSPACE = "command_passes"
_CODE_SUFFIXES = {".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar", ".dll"}
_BUILD_FOLDERS = {"dist", "build", "target", "out", "bin", "lib"}


class Versions:
    """This is the executor of a run that tries several versions. A trial says which made it."""

    def __init__(
        self, suite: Suite, source: Source, today: Executor, *, is_loaded: bool = False
    ) -> None:
        """With `is_loaded`, `today` is that of a run which is going on, and closes it."""
        self.due: dict[str, Version] = {}
        """By a case's id, this is the version for its next trial."""
        self._suite, self._source = suite, source
        self._today, self._is_loaded = today, is_loaded
        self._running: dict[str, _Running | InputError] = {}
        """These go by label, with the most recently used last."""
        self._scratch = ExitStack()
        self._folder: Path | None = None
        self._numbers = count()

    @property
    def refusal(self) -> str | None:
        return self._today.refusal

    def load(self, uses: Uses) -> Loaded:
        # Only the built-in `command_passes` runs beside a version, since it needs the workspace.
        built_in = set(uses.checks) - set(self._suite.checks)
        self._uses = Uses(uses.agents, built_in & {_IN_WORKSPACE}, keys=uses.keys)
        if self._is_loaded:
            return Loaded({})
        return self._today.load(uses._replace(agents=()))

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        version = self.due[case.id]
        if version is IN_PLACE:
            trial = await self._today.run(case, number, playback=playback)
        elif isinstance(running := self._start(version), InputError):
            trial = unanswered(number, DOES_NOT_LOAD + running.cause, 0.0)
        elif self._suite.tests:  # Today's tests are in the checkout, and grade there.
            trial = await running.run(case, number, playback)
        else:
            trial = await self._answer_and_grade(running, case, number, playback)
        trial.version = version.label
        await self._make_room()
        return trial

    async def close(self) -> None:
        with self._scratch:
            await self._make_room(0)
            if not self._is_loaded:
                await self._today.close()

    def _start(self, version: Version) -> "_Running | InputError":
        running = self._running.pop(version.label, None)
        if running is None:
            self._folder = self._folder or self._scratch.enter_context(scratch_folder())
            folder = self._folder.resolve() / str(next(self._numbers))
            try:
                checkout = Checkout(self._source, version, folder, folder.with_name("libraries"))
                running = _Running(checkout, self._suite, self._uses, self._today)
            except WrongCode:
                raise
            except InputError as error:
                shutil.rmtree(folder, ignore_errors=True)
                running = error
        self._running[version.label] = running
        return running

    async def _make_room(self, most: int = _MOST_LOADED) -> None:
        """Close the idle versions beyond the `most` that were used last. With 0, close all."""
        loaded = [item for item in self._running.items() if isinstance(item[1], _Running)]
        unused = []
        for label, running in loaded[: max(0, len(loaded) - most)]:
            assert isinstance(running, _Running)
            if most == 0 or not running.trials:
                del self._running[label]
                unused.append(running)
        await asyncio.gather(*(running.close() for running in unused))

    async def _answer_and_grade(
        self, running: "_Running", case: GoldenExample, n: int, playback: Playback | None
    ) -> Trial:
        # That check needs the trial's workspace. The reply keeps its outcome, for grading.
        there = {key: value for key, value in case.expected.items() if key in self._uses.checks}
        placed = partial(with_full_paths, folder=self._suite.folder.absolute())
        turns = tuple(Turn(placed(turn.input)) for turn in case.turns)
        asked = replace(case, input=placed(case.input), expected=there, turns=turns)
        answering = grading = None
        if playback:
            answering, grading = playback.split()
        answer = await running.run(asked, n, answering)
        if not answer.replied or answer.score is None:
            return answer
        trial = await self._today.run(case, n, answer.turns or [answer], grading)
        if answer.traffic:
            trial.traffic = answer.traffic.followed_by(trial.traffic)
        trial.session_id, trial.simulator_usage = answer.session_id, answer.simulator_usage
        return trial


class _Running:
    """This is a version whose agents are loaded in a worker."""

    def __init__(self, checkout: Checkout, today: Suite, uses: Uses, todays: Executor) -> None:
        self.trials = 0
        """This many trials are in flight."""
        self._checkout, self._today = checkout, today
        self._executor: Executor
        if today.tests:
            self._executor = self._with_todays_tests(todays)
            return
        self._first: Worker | None = self._new_worker()
        try:
            suite = self._first.call(_read_suite, checkout, _anchored(today))
            graders = Graders(suite, import_own=False)
            here = TrialRunner(agents_of(suite), graders)
            self._executor = WorkerExecutor(suite, graders, here, self._next_worker)
            self._executor.load(uses)
        except InputError as error:
            checkout.refuse_leaks()
            cause = f"{error}".partition("\n  fix:")[0].replace(f"{checkout.root}{os.sep}", "")
            raise InputError(checkout.blocked_write() or cause) from error

    async def run(
        self, case: GoldenExample, number: int, playback: Playback | None = None
    ) -> Trial:
        self.trials += 1
        try:
            trial = await self._executor.run(case, number, playback=playback)
        except InputError as error:
            trial = unanswered(number, DOES_NOT_LOAD + error.cause, 0.0)
        finally:
            self.trials -= 1
        self._checkout.refuse_leaks()
        if blocked := self._checkout.blocked_write():
            # Whatever it answered, that is not how this version behaves when it may write.
            return unanswered(number, DOES_NOT_LOAD + blocked, 0.0)
        return trial

    async def close(self) -> None:
        await self._executor.close()
        shutil.rmtree(self._checkout.folder, ignore_errors=True)

    def _with_todays_tests(self, todays: Executor) -> Executor:
        """Put today's tests in the place of the version's own, and return their executor."""
        from goldgate.engine.runners.runner import Place

        tests = _executor_of_tests(todays)
        checkout, suite = self._checkout, self._today
        checkout.take_from_today(tests.files)
        folder = checkout.place_of(suite.folder.resolve())
        folder.mkdir(parents=True, exist_ok=True)
        variables = checkout.environment(read_env_file(folder, suite.env_file) | self._variables())
        place = Place(folder, variables, checkout.launcher(), checkout.moved, self._new_worker)
        return tests.in_place(place._replace(scratch=checkout.folder / "tmp"))

    def _next_worker(self) -> Worker:
        worker = self._first or self._new_worker()
        self._first = None
        return worker

    def _new_worker(self) -> Worker:
        checkout = self._checkout
        worker = Worker(checkout.launcher())
        variables = checkout.environment(self._variables())
        worker.call(_enter, checkout, variables, self._today.timeout_s)
        return worker

    def _variables(self) -> dict[str, str]:
        checkout, suite = self._checkout, self._today
        variables = dict(os.environ)
        if suite.env_file and not checkout.source.ignores(
            (suite.folder / suite.env_file).resolve()
        ):
            # It is kept in git, so each version has its own.
            todays = read_env_file(suite.folder, suite.env_file)
            variables = {k: value for k, value in variables.items() if todays.get(k) != value}
        return variables


def _executor_of_tests(today: Executor) -> "BatchExecutor":
    """Return the executor of a suite of tests, which replay may have wrapped in its own."""
    from goldgate.engine.runners.executor import BatchExecutor

    executor = getattr(today, "executor", today)
    assert isinstance(executor, BatchExecutor)
    return executor


def comes_with_tests(path: Path, suite: Suite, today: Executor) -> bool:
    """Return True if the file is among a suite's tests, which every version gets from today."""
    if not suite.tests:
        return False
    return any(path.is_relative_to(each) for each in _executor_of_tests(today).files)


def _enter(_: Coordinator, checkout: Checkout, variables: dict[str, str], limit_s: float) -> None:
    """In a new worker, take on the version's variables, working folder and imports."""
    # An import that hangs in some old commit must not hang the search. The first trial ends this.
    faulthandler.dump_traceback_later(limit_s + _TO_LOAD_S, exit=True, file=2)
    os.environ.clear()
    os.environ.update(variables)
    sys.dont_write_bytecode = True
    tempfile.tempdir = None
    working_folder = checkout.place_of(Path.cwd())
    working_folder.mkdir(parents=True, exist_ok=True)
    os.chdir(working_folder)
    os.environ["PWD"] = str(working_folder)
    Redirect(str(checkout.hooks)).install()


def _read_suite(_: Coordinator, checkout: Checkout, today: Suite) -> Suite:
    """Read the version's own suite, which may hold its model and prompt, or else use today's."""
    file, name = _suite_file(today)
    moved = checkout.root / file.relative_to(checkout.source.root)
    if not moved.exists() and (commit := checkout.version.commit):
        moved = checkout.root / (checkout.source.name_in(commit, file) or moved)
    if name or moved.exists():
        suite = read_suite(f"{moved}:{name}" if name else moved, today.overrides)
    else:
        suite = msgspec.structs.replace(today, path=moved)

    def relocated(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: relocated(item) for key, item in value.items()}
        if isinstance(value, list):
            return [relocated(item) for item in value]
        return checkout.moved(value) if isinstance(value, str) else value

    def agent(spec: AgentSpec) -> AgentSpec:
        return msgspec.convert(relocated(msgspec.to_builtins(spec)), AgentSpec)

    if not suite.code:
        suite.agent = suite.agent and agent(suite.agent)
        suite.agents = {key: agent(spec) for key, spec in suite.agents.items()}
    # The simulated user and the workspace belong to the cases, unless that holds the agent too.
    suite.simulator = suite.simulator or today.simulator
    suite.replay = today.replay  # The recordings are matched by today's rules.
    if (folder := _workspace_of(today)) and today.workspace_spec:
        shown = relocated(today.workspace_spec.sandbox_paths)
        suite.workspace = msgspec.structs.replace(
            today.workspace_spec, folder=str(folder), sandbox_paths=shown
        )
    home = suite.folder.resolve()
    if home.is_relative_to(checkout.source.root):
        home = checkout.place_of(home)
    home.mkdir(parents=True, exist_ok=True)
    suite.path = home / suite.path.name
    return for_another_process(suite)


def _anchored(suite: Suite) -> Suite:
    """Return a copy of the suite for a process that has another working directory."""
    suite = msgspec.structs.replace(for_another_process(suite), path=suite.path.absolute())
    if suite.code:
        file, name = _suite_file(suite)
        suite.code = suite.code._replace(source=f"{file}:{name}")
    return suite


def _workspace_of(suite: Suite) -> Path | None:
    """Return the suite's workspace, unless that holds the suite and so the agent too."""
    if not suite.workspace_spec:
        return None
    folder = (suite.folder / suite.workspace_spec.folder).resolve()
    if suite.folder.resolve().is_relative_to(folder):
        return None
    return folder


def _suite_file(suite: Suite) -> tuple[Path, str]:
    """Return the suite's file and, for a suite written in Python, its name in that file."""
    file, name = suite.reference, ""
    if suite.code:
        file, _, name = suite.reference.rpartition(":")
    return Path(file).parent.resolve() / Path(file).name, name


def source_of(suite: Suite, outputs: Sequence[Path]) -> Source:
    """Return the suite's repository. `outputs` are the files that goldgate writes."""
    return Source(_suite_file(suite)[0].parent, [*outputs, *filter(None, [_workspace_of(suite)])])


def refuse_built_agent(suite: Suite, source: Source) -> None:
    """Raise WrongCode if git ignores the agent, which is then the same in every commit."""
    for file in (file for spec in suite.agent_specs for file in _own_files(spec, suite)):
        if source.ignores(file):
            name = file.relative_to(source.root)
            raise WrongCode(
                f"git ignores the agent's {name}, so every commit would run today's",
                "commit it, or have the agent's `command` build it from its source",
            )


def unseen_parts(suite: Suite, source: Source, old: str) -> Iterator[str]:
    """Name each part of the agent that the commit `old` would get from today."""
    if suite.tests:
        return
    file, _ = _suite_file(suite)
    if not source.name_in(old, file):
        yield f"the agent's settings, as {old[:9]} has no {file.name}"
    for spec in suite.agent_specs:
        files = [file for file in _own_files(spec, suite) if file.is_relative_to(source.root)]
        if spec.http:
            yield "the deployed service that the agent calls"
        elif spec.python and not files:
            yield f"{spec.python}, which is installed or outside the repository"
        elif spec.command:
            built = (path for path in source.ignored if path.name in _BUILD_FOLDERS)
            yield from (f"what was built in {path.relative_to(source.root)}" for path in built)


def _own_files(spec: AgentSpec, suite: Suite) -> Iterator[Path]:
    """Yield the code or outputs that the suite names for the agent, unless they are installed."""
    program, *arguments = spec.command or [""]
    names = [spec.recorded or program]
    names += [each for each in arguments if Path(each).suffix in _CODE_SUFFIXES]
    module = (spec.python or "").rpartition(":")[0]
    top = module.partition(".")[0]
    if module.endswith(".py"):
        names = [module]
    elif top.isidentifier():
        found = PathFinder.find_spec(top, [str(suite.folder.resolve())]) or find_spec(top)
        if found is None:
            return
        names = [found.origin or "", *(found.submodule_search_locations or ())]
    for name in filter(None, names):
        file = Path(os.path.normpath(suite.folder.resolve() / name))
        is_installed = "site-packages" in file.parts or any(map(is_environment, file.parents))
        if os.path.exists(file) and not is_installed:  # noqa: PTH110
            yield file
