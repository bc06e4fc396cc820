"""`golden coverage`: counts for each agent, its gaps, and the commands that fill them."""

import shlex

from goldgate.suite.suite import load_suite
from goldgate.workflows.golden.coverage import measure_coverage

GOALS = {"plan": {"minimum": 3, "target": 5, "scenarios": ["bugfix"]}, "ship": {"minimum": 1}}


def test_each_agent_has_its_counts_and_its_gaps(folders):
    result = folders.suite(dataset="golden", coverage=GOALS).run(
        "golden", "coverage", "--format", "json"
    )
    assert result.code == 0
    assert result.json["agents"]["plan"] == {
        "cases": 2,
        "minimum": 3,
        "target": 5,
        "skills": {"intent": 2, "units": 0},
        "scenarios": {"bugfix": 0, "big_system": 1},
        "categories": {
            "happy_path": 1,
            "edge_case": 0,
            "error_case": 0,
            "complex": 0,
            "general": 1,
        },
        "difficulties": {"medium": 2},
    }
    assert [
        (gap["kind"], gap["name"]) for gap in result.json["gaps"] if gap["agent"] == "plan"
    ] == [
        ("minimum", "3"),
        ("target", "5"),
        ("skill", "units"),
        ("scenario", "bugfix"),
        ("category", "edge_case"),
        ("category", "error_case"),
        ("category", "complex"),
    ]


def test_check_fails_below_a_minimum_until_the_shown_command_fills_the_gap(folders):
    folders.suite(dataset="golden", match="equals", coverage=GOALS)
    result = folders.run("golden", "coverage", "--check")
    assert result.code == 1
    assert "plan has 2 cases, below its minimum of 3" in result.out
    command = next(line for line in result.out.splitlines() if "--skill units" in line)
    assert folders.run(*shlex.split(command)[1:], "--no-edit").code == 0
    result = folders.run("golden", "coverage", "--check")
    assert result.code == 0
    assert "--skill units" not in result.out


def test_categories_count_however_they_are_typed_and_an_agent_with_no_case_is_a_gap(project):
    typed = ["Happy Path", "edge", "Error cases", "complex_scenario"]
    cases = [{"input": name, "expected": "x", "category": name} for name in typed]
    project.suite(cases, coverage={"router": {"minimum": 1}})
    coverage = measure_coverage(load_suite(project.folder))
    assert list(coverage.agents["default"].categories.values()) == [1, 1, 1, 1]
    assert (coverage.gaps[0].agent, coverage.gaps[0].kind) == ("router", "minimum")
