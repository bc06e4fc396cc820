"""How pytest's tests are listed and run, one batch at a time."""

import json
import os
import socket
from contextlib import contextmanager

import pytest

from goldgate.engine.runners.cases import CasesOfTests
from goldgate.engine.runners.runner import Job, trial_of
from goldgate.errors import InputError
from goldgate.suite.suite import load_suite
from support.project import Project

pytestmark = pytest.mark.usefixtures("no_installed_plugins")

OUTCOMES = """
    import asyncio, logging, os, signal, time, unittest, urllib.request
    import pytest

    @pytest.fixture
    def broken():
        raise KeyError("no table")

    @pytest.fixture
    def checked():
        yield
        assert 1 == 2, "left a mess"

    @pytest.fixture
    def server():
        yield
        open("torn_down", "w").close()

    @pytest.fixture
    def anyio_backend():
        return "asyncio"

    def test_fails():
        print("said this")
        logging.warning("logged that")
        assert "a" == "b"

    def test_raises():
        raise ValueError("bad")

    def test_setup(broken): pass
    def test_teardown(checked): pass
    def test_exits(): os._exit(0)
    def test_is_killed(): os.kill(os.getpid(), signal.SIGKILL)
    def test_sys_exit(): raise SystemExit(0)
    def test_ends_the_session(): pytest.exit("enough", 0)
    def test_overruns(server): time.sleep(60)

    def test_hides_the_timeout():
        try:
            time.sleep(60)
        except BaseException:
            pass

    def test_cannot_be_interrupted():
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        time.sleep(60)

    def test_outage():
        urllib.request.urlopen(os.environ["CLOSED_PORT"])

    def test_subtests(subtests):
        with subtests.test("first"):
            assert 0
        with subtests.test("second"):
            pass

    def test_rerun_by_a_plugin(seen=[]):
        seen.append(1)
        assert len(seen) > 1

    def test_excused_by_a_plugin():
        assert 0

    class TestOld(unittest.TestCase):
        def test_fails(self):
            self.assertEqual(1, 2)

    @pytest.mark.anyio
    async def test_async():
        await asyncio.sleep(0)
        assert 3 == 4

    def test_passes(tmp_path, monkeypatch): pass
"""
HIDING_PLUGIN = """
    import pytest
    from _pytest.runner import runtestprotocol

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(item, nextitem):
        runtestprotocol(item, nextitem=nextitem, log=False)
        runtestprotocol(item, nextitem=nextitem)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(item):
        report = yield
        if "excused" in item.name:
            report.outcome = "passed"
        return report
"""
STATEFUL = """
    import os, random
    import pytest

    open("imports", "a").write("x")
    calls = []
    generator = random.Random()

    @pytest.fixture(scope="session")
    def history():
        open("setups", "a").write("x")
        return []

    def test_first(history):
        calls.append(1)
        history.append(1)
        print(generator.random())
        assert (calls, history) == ([1], [1])

    def test_second(history):
        assert history == [1]
"""


@contextmanager
def listed(project, *arguments, may_run=True, **settings):
    project.write("goldgate.yaml", json.dumps({"tests": {"pytest": arguments}, **settings}))
    tests = CasesOfTests(load_suite(project.folder), lambda: None, None, may_run=may_run)
    try:
        yield tests
    finally:
        tests.runner.close()


def run_all(tests):
    """Return each test's trial, by its name within its file."""
    results = tests.runner.run([Job(case.id) for case in tests])
    return {test_id.partition("::")[2]: trial_of(each, 1) for test_id, each in results}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("outcomes"))
    project.write("test_all.py", OUTCOMES)
    project.write("conftest.py", HIDING_PLUGIN)
    project.write(
        "pytest.ini",
        "[pytest]\naddopts = -p xdist -p anyio -x -s -n 2 --lf --setup-only --junitxml=j.xml",
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.write(".env", f"CLOSED_PORT=http://127.0.0.1:{closed.getsockname()[1]}\nno_proxy=*")
        with listed(project, timeout_s=1, env_file=".env") as tests:
            return project, run_all(tests)


@pytest.mark.parametrize(
    ("name", "score", "words"),
    [
        ("test_fails", 0, "assert 'a' == 'b'"),
        ("test_raises", 0, "ValueError: bad (test_all.py:28)"),
        ("test_setup", 0, "in setup: KeyError: 'no table'"),
        ("test_teardown", 0, "in teardown: left a mess"),
        ("test_exits", 0, "its process exited with 0"),
        ("test_is_killed", 0, "its process was killed by SIGKILL"),
        ("test_sys_exit", 0, "SystemExit"),
        ("test_ends_the_session", None, "session ended in this test"),
        ("test_overruns", 0, "timed out after 1 s"),
        ("test_hides_the_timeout", 0, "timed out after 1 s"),
        ("test_cannot_be_interrupted", 0, "timed out after 1 s"),
        ("test_outage", None, "URLError"),
        ("test_subtests", 0, "assert 0"),
        ("test_rerun_by_a_plugin", 0, "assert 1 > 1"),
        ("test_excused_by_a_plugin", 0, "assert 0"),
        ("TestOld::test_fails", 0, "1 != 2"),
        ("test_async", 0, "assert 3 == 4"),
        ("test_passes", 1, ""),
    ],
)
def test_each_way_to_end_has_its_score_and_reason(outcomes, name, score, words):
    trial = outcomes[1][name]
    assert (trial.score, trial.passed) == (score, score == 1)
    assert words in (trial.error or trial.checks[0].reason)


def test_what_a_test_printed_and_logged_is_its_output(outcomes):
    output = outcomes[1]["test_fails"].output
    assert "said this" in output
    assert "logged that" in output
    assert "test_all.py:25" in output


def test_a_test_that_overruns_is_torn_down_and_no_empty_report_is_written(outcomes):
    project, _ = outcomes
    assert (project / "torn_down").exists()
    assert not (project / "j.xml").exists()


@pytest.mark.parametrize(
    ("at_import", "imports"),
    [
        ("", 1 if os.uname().sysname == "Linux" else 2),
        (
            "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()",
            2,
        ),
        ("import socket; pair = socket.socketpair()", 2),
    ],
    ids=["fork", "thread", "socket"],
)
def test_a_batch_shares_fixtures_and_the_next_starts_afresh(project, at_import, imports):
    project.write("test_state.py", f"{STATEFUL}\n    {at_import}\n")
    with listed(project) as tests:
        first, second = run_all(tests), run_all(tests)
    assert [trial.passed for trial in (*first.values(), *second.values())] == [True] * 4
    assert first["test_first"].output != second["test_first"].output
    assert (project / "setups").read_text() == "xx"
    assert len((project / "imports").read_text()) == imports
    assert any("imported again" in note for note in tests.notes) == (imports > 1)


def test_tests_run_side_by_side_only_when_that_is_asked_for(project):
    source = """
        import os, pytest

        @pytest.mark.parametrize("n", range(4))
        def test_process(n):
            print(os.getpid())
    """
    project.write("test_pids.py", source)
    for settings, processes in (({}, 1), ({"concurrency": 2}, 2)):
        with listed(project, **settings) as tests:
            trials = run_all(tests)
        assert len(trials) == 4
        assert len({trial.output for trial in trials.values()}) == processes


SKIPS = """
    import pytest

    @pytest.fixture
    def gpu():
        pytest.skip("no GPU")

    @pytest.fixture
    def key():
        if False:
            pytest.skip("no key")

    @pytest.mark.skipif(True, reason="never here")
    def test_marked(): pass

    @pytest.mark.xfail(reason="known")
    def test_expected(): assert 0

    def test_by_fixture(gpu): pass
    def test_by_itself(): pytest.skip("not today")
    def test_has_its_key(key): open("calls", "a").write("k")

    def test_might():
        open("calls", "a").write("m")
        pytest.importorskip("json")
"""


def test_skipped_tests_are_no_cases_and_only_one_that_may_skip_itself_is_called(project):
    project.write("test_skips.py", SKIPS)
    project.write("test_module.py", "import pytest\npytest.importorskip('absent_library')\n")
    with listed(project, may_run=False) as tests:
        assert len(list(tests)) == 4
    assert not (project / "calls").exists()
    with listed(project) as tests:
        ids = [case.id for case in tests]
    assert ids == ["test_skips.py::test_has_its_key", "test_skips.py::test_might"]
    assert tests.listing.left_out["test_skips.py::test_by_fixture"] == "is skipped: no GPU"
    assert "absent_library" in tests.listing.left_out["test_module.py"]
    assert (project / "calls").read_text() == "m"
    assert not tests.listing.outcomes  # It ran without the tests before it.


def test_warnings_may_be_errors_where_goldgates_own_plugin_is_installed(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "")
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error\n")
    project.write("test_a.py", "import warnings\ndef test_a(): warnings.warn('old')\n")
    with listed(project) as tests:
        assert "UserWarning: old" in run_all(tests)["test_a"].error


def test_tests_do_not_run_where_python_drops_assertions(project, monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    project.write("test_a.py", "def test_a(): pass\n")
    with listed(project) as tests, pytest.raises(InputError, match="PYTHONOPTIMIZE"):
        list(tests)


@pytest.mark.parametrize(
    ("file", "source", "arguments", "words"),
    [
        ("test_b.py", "import gone", [], "cannot collect test_b.py: ModuleNotFoundError"),
        ("conftest.py", "raise OSError('no config')", [], "could not start: .*no config"),
        ("test_b.py", "import os; os._exit(0)", [], "exited with 0"),
        ("test_b.py", "", ["test_a.py::test_stale"], "not found: .*test_stale"),
        ("test_b.py", "", ["-k", "nothing"], "there are no tests to run"),
        ("test_b.py", "", ["--keep-duplicates", "test_a.py", "test_a.py"], "two tests have the id"),
    ],
)
def test_a_listing_that_may_lack_a_test_is_refused(project, file, source, arguments, words):
    project.write("test_a.py", "def test_a(): pass\n")
    project.write(file, source)
    with listed(project, *arguments) as tests, pytest.raises(InputError, match=words):
        list(tests)
