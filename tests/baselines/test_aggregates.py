"""A golden set in folders, with a baseline that has only each agent's and each skill's score."""

import json
import re

import pytest

GOLDEN = "__tests__/evaluation/golden-datasets"
KEPT = "__tests__/evaluation/regression"
SCORES = {
    "master": {"overall": 0.9, "by_skill": {"route": 1.0, "explain": 0.5}},
    "ops-bot": {"overall": 1.0, "by_skill": {"deploy": 1.0}},
}
AGENTS = """
import os

def master(text):
    return "wrong" if text in os.environ.get("WRONG", "").split() else text

ops_bot = master
"""
LABELS = ["--skill", "explain=master/00[12]*", "--skill", "route=master", "--skill", "deploy=ops-*"]


@pytest.fixture
def bare(project):
    project.write(f"{GOLDEN}/metadata.yaml", "version: 1.0.0\n")
    for agent, size in (("master", 10), ("ops-bot", 5)):
        for n in range(1, size + 1):
            project.write(f"{GOLDEN}/{agent}/inputs/{n:03}-task.txt", f"{agent[0]}{n}")
            project.write(f"{GOLDEN}/{agent}/outputs/{n:03}-task.md", f"{agent[0]}{n}")
    baseline = {"version": "1.1.0", "timestamp": "2025-02-10T14:30:00Z", "scores": SCORES}
    project.write(f"{KEPT}/baselines/current.json", json.dumps(baseline))
    assert project.run("init").code == 0
    with (project / "goldgate.yaml").open("a") as suite:
        suite.write("match: equals\n")
    return project


@pytest.fixture
def tree(bare):
    bare.write("golden_agents.py", AGENTS)
    return bare


def by_slice(report):
    parts = (part for part in report["slices"] if part["baseline_score"] is not None)
    return {part["value"]: (part["baseline_score"], part["delta"]) for part in parts}


def test_init_writes_the_suite_for_the_tree_and_it_cannot_pass_by_itself(bare):
    report = bare.json("run")
    assert (report["verdict"], report["counts"]["ungraded"]) == ("inconclusive", 15)
    assert "golden_agents.py" in report["reasons"][0]
    dated, latest = sorted(path.name for path in (bare / KEPT / "reports").iterdir())
    assert re.fullmatch(r"\d{4}-\d\d-\d\d-\d{6}-\w{4}\.json", dated)
    assert latest == "latest.json"


def test_the_slices_show_the_aggregate_scores(tree):
    report = tree.json("run", env={"WRONG": "m1 m2 m3"})
    assert report["reasons"] == ["agent master dropped 0.90 -> 0.70"]
    assert by_slice(report) == {
        "overall": (pytest.approx(14 / 15), pytest.approx(-2 / 15, abs=1e-6)),
        "master": (0.9, -0.2),
        "ops-bot": (1, 0),
    }
    assert re.search(r"agent master +10 +0.70 +0.90 +-0.20", tree.run("report", "--verbose").out)


def test_skills_are_compared_once_the_cases_have_them(tree):
    wrong = {"WRONG": "m3"}
    assert "golden label" in tree.json("run", env=wrong)["notes"][-1]
    assert tree.json("golden", "label", *LABELS)["labels"]["skill"]["master/002-task"] == "explain"
    report = tree.json("run", env=wrong)
    assert (report["verdict"], by_slice(report)["route"]) == ("pass", (1, -0.125))
    assert "skill route dropped 1.00 -> 0.88" in report["warnings"][0]
    gated = tree.json("run", "--set", "gate.by=[agent,skill]", env=wrong)
    assert gated["reasons"] == ["skill route dropped 1.00 -> 0.88"]
    assert tree.json("baseline", "update")["scores"]["master"]["by_skill"].keys() == {
        "route",
        "explain",
    }


def test_a_baseline_that_drops_the_skills_says_so(tree):
    assert "deploy" in tree.run("baseline", "update").err


def test_a_pattern_that_matches_nothing_changes_nothing(tree):
    result = tree.run("golden", "label", *LABELS, "--skill", "x=mastr")
    assert (result.code, (tree / GOLDEN / "master/cases").exists()) == (2, False)


def test_label_writes_into_a_file_of_cases_too(project):
    project.suite([{"id": name, "input": "a", "expected": "a"} for name in ("r1", "r2", "s1")])
    assert "s1" in project.run("golden", "label", "--skill", "refund=r*").out
    assert [case.get("skill") for case in project.json("run")["cases"]] == [
        "refund",
        "refund",
        None,
    ]


def test_compare_takes_aggregates(tree):
    tree.run("golden", "label", *LABELS)
    tree.run("run", env={"WRONG": "m3 m4"})
    found = tree.json("compare", "current", "latest")["scores"]
    assert [(each["skill"], each["delta"]) for each in found if each["agent"] == "master"] == [
        (None, -0.1),
        ("explain", 0.5),
        ("route", -0.25),
    ]
    assert "master / route" in tree.run("compare", "current", "current").out


def test_the_impact_of_a_new_case_is_the_score_with_and_without_it(tree):
    impact = tree.json("golden", "add", "--agent", "master", "--input", "m11", "--no-edit")[
        "impact"
    ]
    assert (impact["agent_score"], impact["agent_score_with_case"]) == (0.9, pytest.approx(10 / 11))


def test_init_leaves_alone_a_golden_set_that_has_its_suite(bare):
    (bare / "app").mkdir()
    for name in ("goldgate.yaml", "golden_agents.py", GOLDEN.partition("/")[0]):
        (bare / name).rename(bare / "app" / name)
    assert bare.json("init")["files"] == ["goldgate.yaml", "golden.jsonl", "agent.py"]
