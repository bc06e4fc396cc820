"""Checks that came after the first release are names only inside `expected`."""

import os
import sys

import pytest

from goldgate.cases.cases import read_examples
from goldgate.cases.editing import save, text_with_cases
from support.cases import cases_in, golden_set

NAMES = ["final_state", "retrieved", "grounded", "command_passes"]
OWN = "def check(case, reply, value):\n    return value == [7, 1.1]\n"


@pytest.mark.parametrize("name", [*NAMES, "Final State", "final_states", "command_pass", "ground"])
def test_a_column_of_such_a_name_stays_metadata(project, name):
    golden = golden_set(project.write("golden.csv", f"input,expected,{name}\nhi,hi,true\n"))
    [case] = golden
    assert (case.expected, case.metadata) == ({"equals": "hi"}, {name: "true"})
    assert any("call it `expected." in note for note in golden.notes) == (
        name in [*NAMES, "Final State"]
    )


def test_a_column_is_the_check_where_the_header_or_the_suite_says_so(project):
    path = project.write("golden.csv", 'input,Expected.Final State,docs\nhi,"{""n"": 1}",007|d2\n')
    [case] = cases_in(path, columns={"retrieved": "docs"})
    assert case.expected["final_state"] == {"n": 1}
    assert case.expected["retrieved"]["ids"] == ["007", "d2"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("golden.yaml", "- {input: hi, expected: {grounded: true, retrieved: [1, 2]}}"),
        ("golden.csv", 'input,expected\nhi,"{""grounded"": true, ""retrieved"": [1, 2]}"'),
        ("golden.csv", 'input,expected.grounded,expected.retrieved\nhi,true,"[1, 2]"'),
    ],
)
def test_a_json_value_with_such_fields_stays_a_value(project, name, text):
    [case] = cases_in(project.write(name, text), match="json")
    assert case.expected == {"json": {"grounded": True, "retrieved": [1, 2]}}


def test_so_does_one_whose_case_names_its_own_match(project):
    project.write("golden/inputs/1.txt", "hi")
    project.write("golden/cases/1.yaml", "{match: json, expected: {retrieved: [1, 2]}}")
    assert cases_in(project / "golden")[0].expected == {"json": {"retrieved": [1, 2]}}


def test_an_expected_cell_that_has_only_such_keys_is_a_value_and_says_so(project):
    golden = golden_set(project.write("golden.csv", 'input,expected\nhi,"{""grounded"": true}"'))
    assert [case.expected for case in golden] == [{"equals": '{"grounded": true}'}]
    assert "`expected.grounded`" in golden.notes[0]


def test_words_and_ids_are_kept_as_written(project):
    checks = "{command_passes: [sleep, 1.10], retrieved: {ids: [007], k: 3}}"
    [case] = read_examples(project.write("golden.yaml", f"- {{input: hi, expected: {checks}}}"))
    assert case.expected == {
        "command_passes": ["sleep", "1.10"],
        "retrieved": {"ids": ["007"], "k": 3},
    }


def test_the_users_own_check_and_a_plugins_win_and_get_their_values_as_before(project):
    project.write("own.py", OWN)
    project.write("site/theirs.py", OWN)
    project.write("site/theirs-1.dist-info/METADATA", "Name: theirs\nVersion: 1\n")
    points = "".join(f"{name} = theirs:check\n" for name in NAMES[2:])
    project.write("site/theirs-1.dist-info/entry_points.txt", f"[goldgate.checks]\n{points}")
    checks = ", ".join(f"{name}: [7, 1.10]" for name in NAMES)
    project.write("golden.yaml", f"- {{input: hi, expected: {{{checks}}}}}")
    project.write("golden.csv", f"id,input,{','.join(NAMES)}\nb,hi" + ',"[7, 1.10]"' * 4)
    own = dict.fromkeys(NAMES[:2], "own.py:check")
    project.suite(dataset=["golden.yaml", "golden.csv"], checks=own)
    path = os.pathsep.join([str(project / "site"), *sys.path])
    report = project.json("run", env={"PYTHONPATH": path})
    assert report["verdict"] == "pass"
    assert {(each["name"], each["cases"]) for each in report["checks"]} == {(n, 2) for n in NAMES}


@pytest.mark.parametrize("name", ["golden.csv", "golden.yaml", "golden.jsonl"])
@pytest.mark.parametrize("match", [None, "json"])
@pytest.mark.parametrize(
    "expected",
    [
        {"retrieved": ["007", "a|b"]},
        {"final_state": {"n": 1}, "must_mention": ["done"]},
        {"json": {"grounded": True}, "retrieved": {"ids": ["a"], "k": 2}},
        {"any_of": [{"retrieved": ["a"]}, {"final_state": {"n": 1}}]},
    ],
)
def test_a_case_that_is_written_back_keeps_its_meaning(project, name, match, expected):
    row = {"id": "a", "input": "hi", "expected": expected, "metadata": {"grounded": "yes"}}
    wanted = cases_in(project.jsonl("wanted.jsonl", [row]), match=match)
    path = project / name
    save({path: text_with_cases(path, [row], golden_set(path, match=match).columns)})
    assert cases_in(path, match=match) == wanted
