import json

import pytest

from support.project import shared


def test_deepeval_json(project, imported):
    result, cases = imported(shared("formats/deepeval/goldens.json"))
    assert (result["tool"], len(cases)) == ("deepeval", 4)
    assert sum("similar" in case["expected"] for case in cases) == 3
    assert [[tool["name"] for tool in case["expected"].get("tools", [])] for case in cases] == [
        ["search_population_data"],
        ["calculate"],
        ["search_biology_database", "search_ecology_database"],
        [],
    ]
    assert cases[3]["metadata"] == {"needs_check": True, "topic": "biology", "difficulty": "medium"}
    assert {each["what"] for each in result["not_carried"]} == {"`actual_output`", "`tools_called`"}
    project.suite()
    validation = project.json("golden", "validate")
    assert (validation["cases"], validation["problems"]) == (4, [])


def test_deepeval_csv(imported):
    _, cases = imported(shared("formats/deepeval/goldens.csv"))
    assert [len(case["expected"]["tools"]) for case in cases] == [1] * 15
    tool = {"name": "mountain_lookup", "arguments": {"query": "tallest mountain"}}
    assert cases[0]["expected"] == {"similar": "Mount Everest", "tools": [tool]}
    assert cases[0]["metadata"]["context"] == ["Geography", "Mountains"]


def test_deepeval_conversations_are_listed_and_tool_names_are_split(project, imported):
    table = "input,expected_output,expected_tools,scenario\nq,a,find; read,\n,,,Buys a ticket\n"
    result, cases = imported(project.write("goldens.csv", table), "--match", "equals")
    assert cases == [{"input": "q", "expected": {"equals": "a", "tools": ["find", "read"]}}]
    assert [(each["line"], "Buys" in each["what"]) for each in result["not_carried"]] == [(3, True)]


def test_inspect_samples(imported):
    result, [case] = imported(shared("formats/inspect/samples.jsonl"))
    assert (result["tool"], case["expected"]) == ("inspect", {"answers": ["Hello, World"]})
    assert result["not_carried"][0]["what"] == '`sandbox` "docker"'


def test_inspect_multiple_choice(imported):
    _, [case] = imported(shared("formats/inspect/samples-mcq.csv"))
    assert (case["expected"], len(case["metadata"]["choices"])) == ({"decision": "A"}, 10)
    assert "\nA) 1\nB) 2\n" in case["input"]


def test_inspect_fields_with_usual_names_are_mapped_aloud(imported):
    result, cases = imported(shared("formats/inspect/biology_qa.jsonl"))
    assert (len(cases), cases[0]["id"], cases[0]["expected"]) == (
        20,
        "q1",
        {"answers": ["Leprosy"]},
    )
    assert "`question` was read as `input`" in result["notes"][0]


def test_other_fields_are_mapped_by_the_user(project, imported):
    source = project.jsonl("data.jsonl", [{"frage": "2 + 2", "antwort": 0}])
    assert "--column input=NAME" in project.run("golden", "import", "inspect", source).err
    _, cases = imported(source, "--column", "input=frage", "--column", "target=antwort")
    assert cases == [{"input": "2 + 2", "expected": {"answers": ["0"]}}]


@pytest.mark.parametrize("column", ["input", "input=", "=question"])
def test_a_column_needs_both_its_names(project, column):
    source = project.jsonl("data.jsonl", [{"question": "2 + 2", "answer": "4"}])
    refusal = project.run("golden", "import", "inspect", source, "--column", column)
    assert refusal.code == 2 and f"--column {column} names no field" in refusal.err


def test_a_numbered_target_is_not_guessed_at(project):
    source = project.jsonl("data.jsonl", [{"input": "q", "choices": ["1", "2"], "target": 1}])
    result = project.run("golden", "import", source)
    assert result.code == 2
    assert "data.jsonl:1: the target 1 is none of the choices" in result.err


def test_openai_evals_import_and_run(project, imported):
    result, cases = imported(shared("formats/openai-evals/test_fuzzy_match.jsonl"))
    assert (result["tool"], [len(case["input"]) for case in cases]) == ("openai-evals", [6, 6, 6])
    assert cases[1]["expected"] == {"answers": ["Season 11", "11"]}
    project.suite(source="def answer(messages):\n    return 'In the 11th? Yes: 11.'\n")
    assert [case["status"] for case in project.json("run")["cases"]] == ["fail", "pass", "fail"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "INPUT;Expected Output;Retrieval Context;Comments\nq;a;x | y;why\n"),
        (
            "a.json",
            '[{"input": "q", "expectedOutput": "a", "retrievalContext": ["x", "y"],'
            ' "Comments": "why"}]',
        ),
    ],
)
def test_fields_are_known_in_any_case_and_spacing(project, imported, name, content):
    _, [case] = imported(project.write(name, content))
    assert (case["expected"], case["description"]) == ({"similar": "a"}, "why")
    assert case["metadata"] == {"retrieval_context": ["x", "y"]}


def test_an_answer_that_the_chosen_check_cannot_take_is_listed(project, imported):
    rows = [{"input": "a", "ideal": ["5", "5.1"]}, {"input": "b", "ideal": "Paris"}]
    result, cases = imported(project.jsonl("evals.jsonl", rows), "--match", "number")
    assert cases == [{"input": "a", "expected": {"number": "5"}}]
    assert [(each["line"], each["what"]) for each in result["not_carried"]] == [
        (1, 'the further answer "5.1"'),
        (2, 'the answer ["Paris"]'),
        (2, 'the case "b"'),
    ]


def test_deepevals_expectations_become_a_rubric(project, imported):
    golden = {"input": "Refund?", "expectations": {"must": ["Is polite"], "mustNot": ["Promises"]}}
    result, (case,) = imported(project.jsonl("a.jsonl", [golden]))
    assert (result["tool"], result["carried"], "metadata" in case) == ("deepeval", 2, False)
    assert "must hold: Is polite\n- This must not hold: Promises" in case["expected"]["rubric"]


@pytest.mark.parametrize(("target", "decision"), [("AB", "A, B"), ("B,A", "A, B"), ("CA", "C")])
def test_inspects_target_may_be_several_letters(project, imported, target, decision):
    sample = {"input": "Which?", "choices": ["x", "y", "CA"], "target": target}
    assert imported(project.jsonl("a.jsonl", [sample]))[1][0]["expected"] == {"decision": decision}


def test_an_inspect_log_keeps_what_the_run_did_from_the_agent(project, imported):
    sample = {"id": 1, "input": "2 + 2", "target": "4", "metadata": {"topic": "sums"}}
    run = {"output": {"completion": "4"}, "scores": {"match": "C"}, "messages": ["It is 4."]}
    log = {"version": 2, "samples": [sample | run | {"epoch": epoch} for epoch in (1, 2)]}
    result, (case,) = imported(project.write("log.json", json.dumps(log)))
    assert (case["expected"], case["metadata"]) == ({"answers": ["4"]}, {"topic": "sums"})
    assert [each["what"] for each in result["not_carried"]] == ["`output`"]


def test_a_field_that_grades_is_named_and_never_becomes_metadata(project, imported):
    row = {"input": "q", "ideal": "a", "Evaluators": ["Polite"], "expected_tone": "warm", "n": 1}
    result, (case,) = imported(project.jsonl("a.jsonl", [row]))
    assert (case["metadata"], result["carried"], result["assertions"]) == ({"n": 1}, 1, 3)
    assert [each["what"].split()[0] for each in result["not_carried"]] == [
        "`Evaluators`",
        "`expected_tone`",
    ]
