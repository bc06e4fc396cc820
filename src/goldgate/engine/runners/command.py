"""The runner of `tests: {command: ...}`, for any program that writes JUnit XML."""

import asyncio
import os
import re
import tempfile
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC
from functools import cache
from pathlib import Path

from goldgate.engine.runners.junit import JUnitReport, ReportedTest, read_junit
from goldgate.engine.runners.order import History, RetryOrder
from goldgate.engine.runners.runner import (
    SCRIPT_SUFFIXES,
    FoundTest,
    Job,
    Listing,
    Outcome,
    Place,
    why_left_out,
)
from goldgate.engine.runners.selection import EVERY_NAME, Breadth, has_parent, patterns_for
from goldgate.errors import InputError
from goldgate.plurals import first_few
from goldgate.sandbox.isolated import with_hooks
from goldgate.sandbox.shell import HOOKS_VARIABLE
from goldgate.suite.suite import Suite
from goldgate.system.processes import (
    Capture,
    describe_exit,
    find_program,
    run_program,
    scratch_folder,
)

_PLACEHOLDER = re.compile(r"\{\{(report|pattern|ids)\}\}")
_DEFAULT_LIMIT_S = 3600
_POLL_S = 0.05
_OUTPUT_BYTES = 2000
_MOST_SPARE = 50
# A report's own times may come from another machine's clock, and may not name their time zone.
_CLOCK_SLACK_S = 600
_ZONE_SLACK_S = 13 * 3600
_FILE_TIME_SLACK_S = 2

_NOT_RUN = ("skipped", "xfail")
_FAILING = ("failed", "error", "outage")
_NAMED_LIKE_TEST = re.compile(r"(?i:(^|[._-])(tests?|specs?)([._-]|$))|[a-z]Tests?\.")
_JAVASCRIPT_TEST = re.compile(r".+[._-](test|spec)\.[cm]?[jt]sx?")
_VITEST_REPORTER = Path(__file__).with_name("vitest_reporter.mjs")
_UNHANDLED = "GOLDGATE_UNHANDLED_ERRORS"
"""That reporter writes a line for each unhandled error to the file that this variable names."""
_SEE_MORE = "run the command in the suite's folder to see more"

_Result = tuple[str, Outcome]


class _Unfinished(InputError):
    """The command was stopped, so its end says nothing of the code under test."""


class CommandRunner:
    """Each batch is a new run of the command, which writes its report to a new place."""

    def __init__(self, suite: Suite, place: Place, concurrency: int, history: History) -> None:
        assert suite.tests
        self._history = history
        self._order = RetryOrder(history)
        self._words = _with_reporter([place.moved(word) for word in suite.tests.command or ()])
        self._placeholders = set(_PLACEHOLDER.findall(" ".join(self._words)))
        _check_suite(suite, self._placeholders, concurrency)
        self._place = place
        self._limit_s: float = _DEFAULT_LIMIT_S
        if "timeout_s" in suite.written.data:
            self._limit_s = suite.timeout_s
        self._listed: set[str] | None = None
        """A runner in a checkout has listed nothing."""
        self._breadths: dict[str, Breadth] = {}
        self._spare: defaultdict[str, deque[Outcome]] = defaultdict(deque)
        self._closed = threading.Event()

    def list_tests(self, is_guarded: Callable[[FoundTest], bool], *, may_run: bool) -> Listing:
        if not may_run:
            cause = "only running the command shows which tests it has, and a dry run calls nothing"
            raise InputError(cause, "drop --dry-run")
        report = self._report_of(EVERY_NAME, [])
        if report.problems:
            fix = f"mend that, so that no test or failure goes missing; {_SEE_MORE}"
            raise InputError(report.problems[0], fix)

        listing = Listing([])
        file_at = cache(self._file_at)
        for test in report.tests:
            if test.outcome.kind in _NOT_RUN:
                listing.left_out[test.id] = why_left_out(test.outcome)
                continue
            file = next(filter(None, map(file_at, test.places)), "")
            listing.tests.append(FoundTest(test.id, file))
            listing.outcomes[test.id] = test.outcome
        listing.files = self._own_files({test.file for test in listing.tests})
        self._add_sources(listing)
        unread = [test for test in listing.tests if test.source is None]
        if not all(map(is_guarded, unread)):
            names = first_few([test.id for test in unread], 3)
            listing.notes.append(
                f"A test whose source is not found is known by name alone, so an edit to what it "
                f"asserts is not noticed: {names}."
            )
        self._listed = set(listing.outcomes)
        self._note_order(listing)
        return listing

    def run(self, jobs: Sequence[Job]) -> Iterator[_Result]:
        self._closed.clear()
        ids = [job.id for job in jobs]
        if "pattern" in self._placeholders:
            return self._order.run(jobs, lambda batch: self._run_selected([j.id for j in batch]))
        if "ids" in self._placeholders:
            return self._run_selected(ids)
        return self._run_with_spares(ids)

    def close(self) -> None:
        self._closed.set()

    def _add_sources(self, listing: Listing) -> None:
        """Give each JavaScript or TypeScript test the hash of its source."""
        if not any(file.suffix in SCRIPT_SUFFIXES for file in listing.files):
            return
        from goldgate.engine.runners.script_source import ScriptSources

        sources = ScriptSources(self._place.folder, listing.files)
        names = [(test.id.split("::", 1)[-1], test.file) for test in listing.tests]
        hashes = zip(sources.hashes_of(names), sources.hashes_of(names, nameless=True), strict=True)
        for test, (source, fingerprint) in zip(listing.tests, hashes, strict=True):
            test.narrower = FoundTest(test.id, test.file)
            test.source = source
            test.fingerprint = fingerprint

    def _note_order(self, listing: Listing) -> None:
        """Note which tests followed which. Runners start each file afresh."""
        by_file: defaultdict[str, list[_Result]] = defaultdict(list)
        for test in listing.tests:
            by_file[test.file].append((test.id, listing.outcomes[test.id]))
        for results in by_file.values():
            self._order.note_listing(results)

    def _run_with_spares(self, ids: list[str]) -> Iterator[_Result]:
        """Run every test if need be, and keep the results that were not asked for yet.

        They are used once each and in order, whatever they say, so they are fair trials. The
        budget pays for a result when it is made, and gets that back when a trial pays for it.
        """
        must_run = not all(self._spare[test_id] for test_id in ids)
        calls = 0
        if must_run:
            calls = len(self._history.listed)
        if stop := self._history.budget.spend_outside_trials(calls - len(ids)):
            yield from ((each, Outcome("outage", stop, is_refusal=True)) for each in ids)
            return

        outcomes: dict[str, Outcome] = {}
        if must_run:
            outcomes = self._outcomes(EVERY_NAME, ids, everything=True)
        for test_id, outcome in outcomes.items():
            is_graded = outcome.kind in ("passed", "failed", "error")
            if is_graded and len(self._spare[test_id]) < _MOST_SPARE:
                self._spare[test_id].append(outcome)
        for test_id in ids:
            if self._spare[test_id]:
                yield test_id, self._spare[test_id].popleft()
            elif test_id in outcomes:
                yield test_id, outcomes[test_id]

    def _run_selected(self, ids: list[str]) -> Iterator[_Result]:
        """Ask for the tests by name, and more broadly for those that then do not run."""
        left = dict.fromkeys(ids)
        for breadth in (Breadth.OWN_NAME, Breadth.PARENT):
            needs = {self._breadths.get(test_id) for test_id in left}
            if Breadth.EVERYTHING in needs or left.keys() == self._listed:
                break
            due = [each for each in left if self._breadths.get(each, Breadth.OWN_NAME) is breadth]
            for pattern, asked in self._requests(due, breadth):
                outcomes = self._outcomes(pattern, asked)
                for test_id in asked:
                    if test_id in outcomes and outcomes[test_id].kind != "skipped":
                        del left[test_id]
                        yield test_id, outcomes[test_id]
                    elif breadth is Breadth.OWN_NAME and has_parent(test_id):
                        self._breadths[test_id] = Breadth.PARENT
                    else:
                        self._breadths[test_id] = Breadth.EVERYTHING
        if left:
            outcomes = self._outcomes(EVERY_NAME, list(left), everything=True)
            yield from ((each, outcomes[each]) for each in left if each in outcomes)

    def _requests(self, ids: list[str], breadth: Breadth) -> Iterator[tuple[str, list[str]]]:
        if "pattern" in self._placeholders:
            yield from patterns_for(ids, breadth)
        elif ids and breadth is Breadth.OWN_NAME:
            yield EVERY_NAME, ids

    def _outcomes(
        self, pattern: str, ids: list[str], *, everything: bool = False
    ) -> dict[str, Outcome]:
        """Run the command once. Where its report cannot be trusted, no test passes."""
        try:
            report = self._report_of(pattern, [] if everything else ids)
        except InputError as error:
            if self._listed is None and not isinstance(error, _Unfinished):
                raise
            return {test_id: Outcome("vanished", error.cause) for test_id in ids}

        outcomes: dict[str, Outcome] = {}
        for test in report.tests:
            if test.id in outcomes:
                outcomes[test.id] = Outcome("vanished", "two tests in the report have this id")
            else:
                outcomes[test.id] = test.outcome
        if not report.problems:
            return outcomes
        if self._listed is None and not all(test_id in outcomes for test_id in ids):
            raise InputError(report.problems[0])
        failures = {each: outcome for each, outcome in outcomes.items() if outcome.kind in _FAILING}
        unknown = Outcome("vanished", report.problems[0])
        return {test_id: failures.get(test_id, unknown) for test_id in ids}

    def _report_of(self, pattern: str, ids: list[str]) -> JUnitReport:
        """Run the command and read its report, or raise InputError if there is no whole one."""
        with ExitStack() as stack:
            scratch = self._place.scratch or stack.enter_context(scratch_folder())
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
            report_path, ids_path = folder / "report.xml", folder / "ids.txt"
            ids_path.write_bytes("".join(f"{test_id}\n" for test_id in ids).encode())
            values = {"report": str(report_path), "pattern": pattern, "ids": str(ids_path)}
            words = [_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self._words]
            output = Capture(_OUTPUT_BYTES)
            started = time.time()
            unhandled = folder / "unhandled.txt"
            unhandled.touch()
            code = self._execute(words, {_UNHANDLED: str(unhandled)}, output)
            ending = f"the command {describe_exit(code)}"
            try:
                report = _read_fresh(report_path, started)
            except InputError as error:
                cause = f"{ending}, and {error.cause}{_printed(output)}"
                raise InputError(cause, error.fix) from None
            for line in unhandled.read_text(encoding="utf-8").splitlines():
                report.problems.append(f"an error was not handled by any test: {line:.2000}")

        report.tests = [self._without_folder(test) for test in report.tests]
        has_failure = any(test.outcome.kind in _FAILING for test in report.tests)
        # A shell reports a death by signal as 128 and more.
        if code < 0 or 128 < code < 160:
            report.problems.append(f"{ending}{_printed(output)}")
        elif code != 0 and report.tests and not has_failure:
            report.problems.append(f"{ending}, though no test failed{_printed(output)}")
        return report

    def _execute(self, words: list[str], added: dict[str, str], output: Capture) -> int:
        """Run the command on a thread of its own, since the caller's may have an event loop."""
        place = self._place
        program = find_program(words[0], place.folder)
        command = [str(program), *words[1:]]
        if HOOKS_VARIABLE in place.variables:
            command = with_hooks(command, str(place.folder), place.variables[HOOKS_VARIABLE])
        command = [*place.launcher, *command]

        async def run_until_closed() -> int:
            deadline = time.monotonic() + self._limit_s
            running = asyncio.create_task(
                run_program(command, place.folder, place.variables | added, b"", output, output)
            )
            # Leaving this function cancels the task, which kills the command's processes.
            while not running.done():
                if self._closed.is_set():
                    raise _Unfinished("the command was stopped")
                if time.monotonic() > deadline:
                    cause = f"the command timed out after {self._limit_s:g} s{_printed(output)}"
                    raise _Unfinished(cause, "raise `timeout_s`, or turn off any watch mode")
                await asyncio.wait([running], timeout=_POLL_S)
            code = running.result()
            assert code is not None
            return code

        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(lambda: asyncio.run(run_until_closed())).result()
            except OSError as error:
                raise InputError(f"cannot run `{words[0]}`: {error}", _SEE_MORE) from error
            except BaseException as error:
                if not isinstance(error, Exception):  # This is Ctrl-C, or a signal.
                    self.close()
                raise

    def _without_folder(self, test: ReportedTest) -> ReportedTest:
        """Keep an id the same in every checkout, where the runner puts an absolute path in it."""
        return test._replace(id=test.id.replace(f"{self._place.folder}{os.sep}", ""))

    def _file_at(self, name: str) -> str:
        """Return the project's file of this name, or of this Python module or class, if any."""
        folder = self._place.folder
        module = name.replace(".", "/")
        for candidate in (name, f"{module}.py", f"{module.rpartition('/')[0]}.py"):
            path = Path(os.path.normpath(folder / candidate))
            if os.path.isfile(path) and path.is_relative_to(folder):  # noqa: PTH113
                return path.relative_to(folder).as_posix()
        return ""

    def _own_files(self, reported: set[str]) -> list[Path]:
        """Return the files that hold tests and, to judge by their names, no part of the agent."""
        folder = self._place.folder
        names = reported | {self._file_at(word) for word in self._words}
        files = {folder / name for name in names if _NAMED_LIKE_TEST.search(Path(name).name)}
        if "" in reported:  # Node's runner does not say which file a test is in.
            for parent, folders, found in os.walk(folder):
                folders[:] = [each for each in folders if each != "node_modules" and each[0] != "."]
                files.update(
                    Path(parent, name) for name in filter(_JAVASCRIPT_TEST.fullmatch, found)
                )
        return sorted(files)


def _check_suite(suite: Suite, placeholders: set[str], concurrency: int) -> None:
    if "report" not in placeholders:
        fix = "have it write JUnit XML to `{{report}}`, so that an old report is never read"
        raise suite.place(InputError("the command has no `{{report}}`", fix), "tests")
    if suite.replay_spec:
        cause = "a command's tests cannot be replayed, since nothing ties a model call to its test"
        raise suite.place(InputError(cause, "remove `replay`"), "replay")
    if concurrency > 1:
        fix = "remove `concurrency`, and use the test runner's own option"
        raise suite.place(
            InputError("the command decides how many tests run at once", fix), "tests"
        )


def _with_reporter(words: list[str]) -> list[str]:
    """Put goldgate's reporter before vitest's JUnit one. Only vitest has both these options."""
    if not any(word.startswith("--outputFile") for word in words):
        return words
    for index, word in enumerate(words):
        if word == "--reporter=junit" or words[index : index + 2] == ["--reporter", "junit"]:
            return [*words[:index], f"--reporter={_VITEST_REPORTER.as_posix()}", *words[index:]]
    return words


def _read_fresh(path: Path, started: float) -> JUnitReport:
    """Read the report, or the folder of reports, that a command which began then has written."""
    files = [path]
    if path.is_dir():
        files = sorted(path.glob("TEST-*.xml")) or sorted(path.glob("*.xml"))
    if not files or not files[0].is_file():
        raise InputError("it wrote no report", f"have it write to `{{{{report}}}}`; {_SEE_MORE}")
    whole = JUnitReport()
    for file in files:
        report = read_junit(file)
        if _is_stale(file, report, started):
            fix = "delete old reports before the tests run, and turn off any cache of their results"
            raise InputError("its report is from an earlier run", fix)
        whole.tests += report.tests
        whole.problems += report.problems
    return whole


def _is_stale(file: Path, report: JUnitReport, started: float) -> bool:
    if file.stat().st_mtime < started - _FILE_TIME_SLACK_S:
        return True
    latest = []
    for moment in report.times:
        if moment.tzinfo:
            latest.append(moment.timestamp() + _CLOCK_SLACK_S)
        else:
            latest.append(moment.replace(tzinfo=UTC).timestamp() + _ZONE_SLACK_S)
    return max(latest, default=started) < started


def _printed(output: Capture) -> str:
    text = output.text().strip()
    if text:
        return f". It printed:\n{text}"
    return ""
