"""A column with a check's name may hold data, and never passes unread."""

import pytest

from goldgate.cases.cases import read_examples
from goldgate.cases.editing import save, text_with_cases
from support.cases import cases_in, golden_set

NAMES = ["final_state", "retrieved", "grounded", "command_passes"]
OWN = "def check(case, reply, value):\n    return value == [7, 1.1]\n"


@pytest.mark.parametrize("name", [*NAMES, "any_of", "Final State"])
def test_a_column_of_such_a_name_is_metadata_and_in_doubt(project, name):
    golden = golden_set(project.write("golden.csv", f"input,expected,{name}\nhi,hi,true\n"))
    [case] = golden
    assert (case.expected, case.metadata) == ({"equals": "hi"}, {name: "true"})
    [doubt] = golden.doubts
    assert f"`columns: {{metadata: [{name}]}}`" in doubt


@pytest.mark.parametrize("name", ["final_states", "command_pass", "ground"])
def test_a_column_of_a_similar_name_is_plain_metadata(project, name):
    golden = golden_set(project.write("golden.csv", f"input,expected,{name}\nhi,hi,true\n"))
    assert [case.metadata for case in golden] == [{name: "true"}]
    assert golden.doubts == golden.notes == []


@pytest.mark.parametrize("name", ["retrieved", "must_not_mention"])
def test_a_check_outside_expected_in_a_json_row_is_in_doubt(project, name):
    path = project.jsonl("golden.jsonl", [{"input": "hi", "expected": "hi", name: ["a"]}])
    golden = golden_set(path)
    assert [case.metadata for case in golden] == [{name: ["a"]}]
    assert f"`columns: {{{name}: {name}}}`" in golden.doubts[0]
    assert name in cases_in(path, columns={name: name})[0].expected


def test_a_run_is_inconclusive_until_the_suite_says_what_the_column_is(project):
    project.write("golden.csv", "input,expected,retrieved\nhi,hi,doc-1\n")
    project.suite(dataset="golden.csv")
    report = project.json("run")
    assert report["verdict"] == "inconclusive"
    assert "`retrieved` may be a check" in report["reasons"][0]
    project.suite(dataset="golden.csv", columns={"metadata": ["retrieved"]})
    assert project.json("run")["verdict"] == "pass"


def test_a_column_is_the_check_where_the_header_or_the_suite_says_so(project):
    path = project.write("golden.csv", 'input,Expected.Final State,docs\nhi,"{""n"": 1}",007|d2\n')
    [case] = cases_in(path, columns={"retrieved": "docs"})
    assert case.expected["final_state"] == {"n": 1}
    assert case.expected["retrieved"]["ids"] == ["007", "d2"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("golden.yaml", "- {input: hi, expected: {retrieved: [a]}}"),
        ("golden.csv", 'input,expected\nhi,"{""retrieved"": [""a""]}"'),
        ("golden.csv", "input,expected.retrieved\nhi,a"),
    ],
)
@pytest.mark.parametrize("match", [None, "json"])
def test_inside_expected_such_a_name_is_the_check(project, name, text, match):
    [case] = cases_in(project.write(name, text), match=match)
    assert case.expected["retrieved"]["ids"] == ["a"]


def test_a_json_value_with_such_fields_goes_under_its_check(project):
    text = "- {input: hi, expected: {json: {grounded: true, retrieved: [1, 2]}}}"
    [case] = cases_in(project.write("golden.yaml", text), match="json")
    assert case.expected == {"json": {"grounded": True, "retrieved": [1, 2]}}


def test_words_and_ids_are_kept_as_written(project):
    checks = "{command_passes: [sleep, 1.10], retrieved: {ids: [007], k: 3}}"
    [case] = read_examples(project.write("golden.yaml", f"- {{input: hi, expected: {checks}}}"))
    assert case.expected == {
        "command_passes": ["sleep", "1.10"],
        "retrieved": {"ids": ["007"], "k": 3},
    }


def test_a_column_that_is_named_for_the_users_own_check_is_that_check(project):
    project.write("own.py", OWN)
    project.write("golden.csv", f"id,input,{','.join(NAMES)}\nb,hi" + ',"[7, 1.10]"' * 4)
    checks = ", ".join(f"{name}: [7, 1.10]" for name in NAMES)
    project.write("golden.yaml", f"- {{input: hi, expected: {{{checks}}}}}")
    own = dict.fromkeys(NAMES, "own.py:check")
    project.suite(dataset=["golden.yaml", "golden.csv"], checks=own)
    report = project.json("run")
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
