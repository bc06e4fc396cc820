import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support import regression
from support.project import Result
from support.regression import AFTER, BROKEN_ID, calls


def run_pytest(project, *arguments, env=None, plugins=("goldgate",)):
    """Run pytest as a user would, and read each test's state from its JUnit file."""
    command = [sys.executable, "-m", "pytest", "--junitxml=junit.xml", *arguments]
    own = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    if plugins:  # Loading every installed plugin takes most of such a run's time.
        own |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command += [f"-p{name}" for name in plugins]
    result = Result(
        subprocess.run(
            command, cwd=project.folder, env=own | (env or {}), capture_output=True, text=True
        )
    )
    tests = ElementTree.parse(project / "junit.xml").iter("testcase")
    result.states = {test.get("name"): test[0].tag if len(test) else "passed" for test in tests}
    result.others = {name: state for name, state in result.states.items() if state != "passed"}
    return result


@pytest.fixture
def shop(project):
    regression.with_baseline(project)
    return project


def test_each_case_and_the_gate_are_tests_and_known_failures_fail_no_build(shop):
    result = run_pytest(shop)
    assert result.code == 0, result
    assert "9 passed, 2 xfailed" in result.out
    assert result.others == {"known": "skipped", "fixed": "skipped"}
    assert result.states["gate"] == "passed"
    assert len(calls(shop)) == 10


def test_a_broken_case_fails_with_the_gate_and_lf_reruns_them(shop):
    result = run_pytest(shop, env=AFTER)
    tolerated = {"known": "skipped", "flaky": "skipped"}
    assert (result.code, result.others) == (
        1,
        {BROKEN_ID: "failure", "gate": "failure"} | tolerated,
    )
    assert "+ Your refund is denied" in result.out
    assert "Against baseline 1.0.0" in result.out
    again = run_pytest(shop, "--lf")
    assert (again.code, again.states) == (0, {BROKEN_ID: "passed", "gate": "passed"})


def test_k_calls_the_agent_only_for_the_cases_that_it_selects(shop):
    result = run_pytest(shop, "-k", "known or edge_case")
    assert (result.code, result.states) == (0, {"known": "skipped", BROKEN_ID: "passed"})
    assert sorted(calls(shop)) == [BROKEN_ID, "known"]
    assert run_pytest(shop, f"goldgate.yaml::{BROKEN_ID}", env=AFTER).states == {
        BROKEN_ID: "failure"
    }
    assert run_pytest(shop, "-k", "gate", env=AFTER).states == {"gate": "failure"}


def test_a_selected_known_failure_fails_if_it_fails_in_a_new_way(project):
    source = """
    import os
    from goldgate import Reply, ToolCall

    def answer(text):
        harm = os.environ.get("HARM") and text
        if harm == "crashes":
            raise KeyError(text)
        calls = [ToolCall("delete", {})] if harm == "deletes" else []
        return Reply("4111" if harm == "leaks" else text, tool_calls=calls)
    """
    failing = {"must_mention": ["solid"], "tools": {"calls": ["search"], "forbid": ["delete"]}}
    rows = [
        {"id": name, "input": name, "expected": failing | {"must_not_mention": ["4111"]}}
        for name in ("same", "leaks", "deletes", "crashes")
    ]
    project.suite([*rows, {"id": "solid", "input": "a", "expected": "a"}], source)
    assert project.run("baseline", "update").code == 0
    result = run_pytest(project, "-k", "same or leaks or deletes or crashes", env={"HARM": "1"})
    new = dict.fromkeys(["leaks", "deletes", "crashes"], "failure")
    assert result.states == {"same": "skipped"} | new


def test_a_selection_without_the_gate_still_shows_a_verdict_that_is_no_pass(shop):
    lenient = ["--goldgate-set=gate.max_broken=1", "--goldgate-set=gate.regression_alert=1"]
    result = run_pytest(shop, "-k", "not gate", *lenient, env=AFTER)
    assert (result.code, set(result.states.values())) == (1, {"error"})
    assert "loosened" in result.out


def test_a_selected_known_failure_is_not_excused_from_never_fail(shop):
    result = run_pytest(shop, "-k", "known", "--goldgate-set=gate.never_fail=[must_mention]")
    assert result.states == {"known": "failure"}, result


def test_collecting_calls_no_agent(shop):
    assert "11 tests collected" in run_pytest(shop, "--collect-only", "-q").out
    assert "11 deselected" in run_pytest(shop, "-m", "not golden").out
    assert calls(shop) == []


def test_xdist_workers_share_one_run(shop):
    result = run_pytest(shop, "-n", "2", plugins=("goldgate", "xdist"))
    assert (result.code, len(result.states), len(calls(shop))) == (0, 11, 10)


def test_the_options_reach_the_run(shop):
    lenient = ["--goldgate-set=gate.max_broken=1", "--goldgate-set=gate.regression_alert=1"]
    result = run_pytest(shop, *lenient, "--goldgate-trials=2", env=AFTER)
    # The looser settings excuse the broken case, and are themselves a change to be accepted.
    assert "failure" not in result.states.values()
    assert result.states["gate"] == "error"
    assert "loosened" in result.out and "max_broken" in result.out
    assert calls(shop).count("solid-0") == 2
    assert "no baseline `9.9.9`" in run_pytest(shop, "--goldgate-baseline=9.9.9").out


def test_an_outage_is_an_error_and_never_a_pass(project):
    source = "import goldgate\ndef answer(text):\n    raise goldgate.Unavailable('it is down')\n"
    result = run_pytest(project.suite([regression.case("a")], source))
    assert (result.code, result.states) == (1, {"a": "error", "gate": "error"})
    assert "it is down" in result.out


def test_a_wrong_case_stops_collection_with_its_line(project):
    result = run_pytest(project.suite([{"input": "a", "expected": {"must_metnion": ["a"]}}]))
    assert result.code == 2
    assert "golden.jsonl:1" in result.out
    assert "Traceback" not in result.out


def test_awkward_ids_are_distinct_tests_in_a_suite_of_another_name(project):
    names = ["gate", "a::b", "nul\x00", "nul\\x00"]
    project.suite([regression.case(name, "approved") for name in names])
    (project / "goldgate.yaml").rename(project / "billing.goldgate.yaml")
    result = run_pytest(project)
    assert (result.code, len(result.states)) == (0, 5)


def test_a_project_without_a_suite_loads_none_of_the_engine(project):
    source = """
        import sys
        def test_modules():
            loaded = {name for name in sys.modules if name.startswith(("goldgate", "msgspec"))}
            assert loaded == {"goldgate", "goldgate.version", "goldgate.pytest_plugin"}
    """
    project.write("test_plain.py", source)
    result = run_pytest(project, plugins=())
    assert result.states == {"test_modules": "passed"}, result
