"""Suites that are written in Python, with no YAML."""

import subprocess
import sys

import pytest

from goldgate import GoldenExample, InputError, Suite, run_suite, update_baseline

EVALS = """
import os
from goldgate import GoldenExample, Suite

def polite(case, reply, value):
    return ("please" in reply.text) == value

suite = Suite.of(
    name="support",
    cases=[GoldenExample(name, name, {"polite": True}) for name in "abc"],
    agent=lambda text: "no" if text == os.environ.get("RUDE") else f"{text}, please",
    checks={"polite": polite},
    gate={"max_broken": 0},
)
"""


def test_it_records_a_baseline_and_catches_a_broken_case(tmp_path):
    answers = {"a": "1", "b": "2", "c": "wrong"}
    cases = [GoldenExample("a", "a", {"equals": "1"}), {"id": "b", "input": "b", "expected": "2"}]
    cases.append({"id": "c", "input": "c", "expected": "3", "team": "billing"})
    suite = Suite.of(cases=cases, agent=lambda text: answers[text], folder=tmp_path)
    assert update_baseline(suite).case_count == 3
    assert run_suite(suite).verdict == "pass"
    answers["b"] = "wrong"
    report = run_suite(suite)
    assert (report.verdict, report.baseline.broken) == ("fail", ["b"])
    assert [case.metadata for case in report.cases][2] == {"team": "billing"}
    assert not list(tmp_path.glob("*.y*ml"))


def test_the_command_line_runs_it(project):
    project.write("evals.py", EVALS)
    assert project.run("baseline", "update", "evals.py:suite").code == 0
    assert project.run("run", "evals.py:suite", "--set", "trials=2").code == 0
    report = project.json("run", "evals.py:suite", env={"RUDE": "b"})
    assert (report["verdict"], report["baseline"]["broken"]) == ("fail", ["b"])
    assert project.json("report", "evals.py:suite")["run"] == report["run"]
    assert project.json("regrade", "evals.py:suite")["verdict"] == "fail"
    assert project.run("golden", "validate", "evals.py:suite").code == 0
    added = project.run("golden", "add", "evals.py:suite", "--input", "x", "--output", "y")
    assert (added.code, "`dataset`" in added.err) == (2, True), added


def test_pytest_runs_it(project, monkeypatch):
    project.write("test_evals.py", EVALS)
    monkeypatch.setenv("RUDE", "b")
    command = [sys.executable, "-m", "pytest", "-rf"]
    shown = subprocess.run(command, cwd=project.folder, capture_output=True, text=True).stdout
    assert "FAILED test_evals.py::suite::b" in shown
    assert "2 failed, 2 passed" in shown


def test_a_conversation_and_the_suites_own_checks(tmp_path):
    talk = {"turns": [{"input": "hi", "expected": "hi"}, "a secret"]}
    settings = {"expected": {"must_not_mention": ["secret"]}, "folder": tmp_path}
    report = run_suite(Suite.of(cases=[talk], agent=lambda text: text, **settings))
    assert [check.passed for check in next(iter(report.cases)).trials[0].checks] == [True, False]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"cases": [GoldenExample("a", "?", {"equal": "x"})]}, "did you mean `equals`"),
        ({"cases": [GoldenExample("a", "?", {})]}, "nothing to check"),
        ({"cases": [GoldenExample("a", "?", {"equals": "x"})] * 2}, "the id is repeated"),
        ({"cases": [GoldenExample("a", object(), {"equals": "x"})]}, "cannot be written as JSON"),
        ({"cases": ["hello"]}, "no GoldenExample"),
        ({"cases": []}, "there are no cases"),
        ({"cases": [], "trails": 3}, "did you mean `trials`"),
    ],
)
def test_a_mistake_is_refused(tmp_path, settings, said):
    with pytest.raises(InputError, match=said):
        run_suite(Suite.of(agent=lambda text: text, folder=tmp_path, **settings))
