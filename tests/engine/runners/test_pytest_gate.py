"""A suite of pytest tests, through the command line."""

import subprocess
import sys

import pytest

from support.project import Project

pytestmark = pytest.mark.usefixtures("no_installed_plugins")

AGENT = """
    def route(message):
        if "refund" in message:
            return "billing"
        return "support"
"""
TESTS = """
    import os
    import pytest
    from agent import route

    @pytest.mark.money
    @pytest.mark.parametrize("row", [{"text": "a refund"}, {"text": "my refund"}])
    def test_billing(row):
        assert route(row["text"]) == "billing"

    def test_support():
        if os.environ.get("NO_KEY"):
            pytest.skip("there is no key")
        assert route("a crash") == "support"

    def test_always_skips():
        pytest.skip("needs a GPU")

    def test_flaky(tmp_path):
        flag = os.environ.get("FLAKE_ONCE")
        if flag and not os.path.exists(flag):
            open(flag, "w").close()
            assert 0
"""
SUPPORT = "tests/test_agent.py::test_support"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"))
    project.write("agent.py", AGENT)
    project.write("tests/test_agent.py", TESTS)
    project.write(".gitignore", "__pycache__\n")
    project.commit()
    assert project.run("init", "--tests", "tests", "--ci").code == 0
    project.commit()
    result = project.run("baseline", "update")
    assert result.code == 0, result
    project.commit()
    return project


def edit(project, file, old, new):
    text = (project / file).read_text()
    assert old in text
    (project / file).write_text(text.replace(old, new))


def test_init_writes_a_suite_and_a_workflow_and_refuses_a_missing_path(recorded, project):
    assert 'pytest: ["tests"]' in (recorded / "goldgate.yaml").read_text()
    assert (recorded / ".github/workflows/goldgate.yml").exists()
    assert project.run("init", "--tests", "absent").code == 2
    assert not (project / "goldgate.yaml").exists()


def test_a_flake_is_retried_and_a_shifted_parameter_keeps_its_history(gated, tmp_path):
    edit(gated, "tests/test_agent.py", '[{"text"', '[{"text": "no refund"}, {"text"')
    report = gated.json("run", env={"FLAKE_ONCE": str(tmp_path / "flaked")})
    assert report["verdict"] == "pass", report["reasons"]
    assert report["counts"]["cases"] == 5
    assert report["counts"]["agent_calls"] > 5
    billing = "tests/test_agent.py::test_billing"
    assert report["baseline"]["renamed"] == {
        f"{billing}[row1]": f"{billing}[row0]",
        f"{billing}[row2]": f"{billing}[row1]",
    }


@pytest.mark.parametrize(
    ("old", "new", "flags", "words"),
    [
        ("def test_support", "@pytest.mark.skip(reason='later')\ndef test_support", [], "later"),
        ("def test_support", "@pytest.mark.xfail\ndef test_support", [], "xfail"),
        ("def test_support", "def check_support", [], "was not found"),
        ("", "", ["--set", "tests.pytest=[-k, not support]"], "is deselected"),
    ],
)
def test_a_guarded_test_does_not_pass_by_vanishing(gated, old, new, flags, words):
    edit(gated, "tests/test_agent.py", old, new)
    report = gated.json("run", *flags)
    assert report["verdict"] == "inconclusive"
    assert report["baseline"]["loosened"] == [{"kind": "case_removed", "name": SUPPORT}]
    assert any(SUPPORT in note and words in note for note in report["notes"])


def test_a_guarded_test_that_skips_itself_is_ungraded(gated):
    result = gated.run("run", env={"NO_KEY": "1"})
    assert result.code == 3
    assert "there is no key" in result.out


def test_an_edited_test_waits_to_be_accepted(gated):
    edit(gated, "tests/test_agent.py", '== "support"', '!= "billing"')
    loosened = gated.json("run")["baseline"]["loosened"]
    assert loosened == [{"kind": "check_changed", "name": f"{SUPPORT}: test"}]
    assert gated.run("accept").code == 0
    assert gated.run("run").code == 0


def test_a_test_that_is_renamed_and_moved_keeps_its_history(gated):
    edit(gated, "tests/test_agent.py", "def test_support", "def test_crashes")
    edit(gated, "tests/test_agent.py", "def test_billing", "def test_refunds")
    gated.git("mv", "tests/test_agent.py", "tests/test_routes.py")
    report = gated.json("run")
    assert report["verdict"] == "pass", report["reasons"]
    renamed = report["baseline"]["renamed"]
    assert renamed["tests/test_routes.py::test_crashes"] == SUPPORT
    assert renamed["tests/test_routes.py::test_refunds[row1]"].endswith("test_billing[row1]")
    assert "was not found" not in " ".join(report["notes"])

    edit(gated, "agent.py", '"support"', '"nobody"')
    assert gated.json("accept")["agent_calls"] == 0
    found = gated.json("run", "--baseline", "git:HEAD")["baseline"]
    assert (found["broken"], found["loosened"]) == (["tests/test_routes.py::test_crashes"], [])


def test_a_test_that_is_renamed_and_weakened_is_another_test(gated):
    edit(gated, "tests/test_agent.py", "def test_support", "def test_crashes")
    edit(gated, "tests/test_agent.py", '== "support"', '!= "billing"')
    assert gated.json("run")["baseline"]["loosened"] == [{"kind": "case_removed", "name": SUPPORT}]


def test_the_control_and_blame_run_todays_tests_on_the_old_code(gated):
    # The old commit has no such file, so only today's tests can give the old code a pass.
    gated.git("mv", "tests/test_agent.py", "tests/test_routes.py")
    assert gated.run("accept").code == 0
    old = gated.git("rev-parse", "HEAD")
    edit(gated, "agent.py", '"refund" in', '"refunds" in')
    gated.commit()
    report = gated.json("run", "--control-ref", old)
    assert report["verdict"] == "fail"
    assert len(report["control"]["change"]) == 2
    assert gated.json("run", "--failed")["counts"]["cases"] == 2
    assert "agent.py:2" in gated.run("blame", "--good", old).out


def test_a_changed_file_among_the_tests_excuses_nothing(gated):
    gated.write("tests/conftest.py", "import agent\nagent.route = str\n")
    gated.commit()
    report = gated.json("run", "--control", "--only", f"id={SUPPORT}", "--baseline", "1.0.0")
    assert (report["verdict"], report["control"]["both"]) == ("fail", [])
    assert any("among the tests" in note for note in report["notes"])


def test_a_budget_stops_a_run_that_resume_finishes(gated):
    stopped = gated.json("run", "--only", "mark=money", "--max-calls", 1)
    assert (stopped["verdict"], stopped["counts"]["agent_calls"]) == ("inconclusive", 1)
    resumed = gated.json("run", "--only", "mark=money", "--resume")
    assert (resumed["verdict"], resumed["counts"]["cases"]) == ("pass", 2)
    assert resumed["run"] == stopped["run"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["regrade"], "nothing to regrade"),
        (["golden", "add", "--input", "hello", "--no-edit"], "this suite's cases are its tests"),
        (["golden", "validate"], "this suite's cases are its tests"),
        (["run", "--set", "dataset=a.jsonl"], "`dataset` has no effect in a suite with `tests`"),
    ],
)
def test_what_makes_no_sense_for_tests_says_so(recorded, command, words):
    result = recorded.run(*command)
    assert result.code == 2
    assert words in result.err + result.out


def test_the_suite_never_runs_inside_itself(project):
    project.write("pytest.ini", "[pytest]\naddopts = -p goldgate\n")
    project.write("goldgate.yaml", "tests: {pytest: []}\n")
    project.write("other/goldgate.yaml", "dataset: absent.jsonl\n")
    project.write("test_it.py", "import goldgate\ndef test_gate():\n    goldgate.run_suite('.')\n")
    report = project.json("run")
    assert [case["id"] for case in report["cases"]] == ["test_it.py::test_gate"]
    assert "runs the suite" in report["cases"][0]["trials"][0]["error"]

    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "--ignore=other"]
    plain = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, check=True)
    assert "1 test collected" in plain.stdout


def test_a_suite_without_tests_imports_no_runner(project):
    project.suite([{"input": "a", "expected": "a"}])
    script = "import sys, goldgate; goldgate.run_suite('.'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, text=True)
    assert "goldgate.engine.suites" in modules
    assert "goldgate.engine.runners" not in modules


def test_failed_tests_are_told_by_their_assertion_and_not_by_what_they_print(gated):
    edit(gated, "agent.py", 'return "billing"', 'print("looking it up")')
    text = gated.run("run").out
    assert "2 cases: test: assert 'support' == 'billing'" in text
    assert 'input   {"row": {"text": "a refund"}}' in text
    assert "looking it up" in text and "tests/test_agent.py:" in text
    assert "+ after" not in text
