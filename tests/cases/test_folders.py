"""The folder layout: files pair by number, and `metadata.yaml` speaks for the set."""

import pytest

from goldgate.suite.spec import JudgeSpec
from support.cases import cases_in, golden_set, refusal


@pytest.fixture
def root(project):
    project.write("golden/plan/inputs/001-simple.txt", "Plan a login page\n")
    project.write("golden/plan/outputs/1-simple-intent.md", b"\xef\xbb\xbf# Login\r\nSteps\r\n")
    return project / "golden"


def test_an_output_is_similar_or_with_a_judge_a_reference(root):
    (case,) = cases_in(root)
    assert (case.id, case.agent, case.input) == ("plan/001-simple", "plan", "Plan a login page")
    assert case.expected == {"similar": "# Login\nSteps"}
    assert list(cases_in(root, judge=JudgeSpec(model="ollama/any"))[0].expected) == ["reference"]


def test_a_details_file_gives_labels_further_checks_and_another_match(project, root):
    details = "skill: intent\nscenario: 010\nmatch: equals\nexpected: {must_mention: [login]}\n"
    project.write("golden/plan/cases/001.yaml", details)
    (case,) = cases_in(root)
    assert (case.skill, case.scenario) == ("intent", "010")
    assert case.expected == {"equals": "# Login\nSteps", "must_mention": ["login"]}


def test_an_input_may_be_json_and_a_conversation_needs_only_details(project, root):
    project.write("golden/plan/inputs/002.json", '{"page": "login"}')
    project.write("golden/plan/cases/002.yaml", "expected: {regex: a}")
    project.write("golden/plan/cases/010.yaml", "turns: [Hi, {input: Bye, expected: {regex: b}}]")
    _, second, third = cases_in(root)
    assert second.input == {"page": "login"}
    assert [turn.input for turn in third.turns] == ["Hi", "Bye"]


def test_clutter_is_skipped_but_an_agent_may_be_called_readme_writer(project, root):
    for name in (".DS_Store", "Thumbs.db", "001-simple.txt~", "README.md", "._001-simple.txt"):
        project.write(f"golden/plan/inputs/{name}", "x")
    project.write("golden/readme-writer/Inputs/001.txt", "a")
    project.write("golden/readme-writer/Outputs/001.md", "b")
    assert [case.agent for case in cases_in(root)] == ["plan", "readme-writer"]


def test_what_lies_beside_the_agents_unread_is_said(project, root):
    project.write("golden/build/input/001.txt", "a")
    project.write("golden/more.jsonl", "{}")
    golden = golden_set(root)
    assert len(list(golden)) == 1
    assert [note.split(" is not read")[0] for note in golden.notes] == [
        str(root / "more.jsonl"),
        str(root / "build"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("inputs/002-x.txt", "a", "no output has its number"),
        ("outputs/002-x.md", "a", "no input has its number"),
        ("inputs/01-again.txt", "a", "the number 1 is repeated"),
        ("inputs/refund.txt", "a", "starts with no number"),
        ("outputs/1-simple-intent.md", " \n", "the output is empty"),
        ("cases/001.yaml", "input: b", "also given by 001-simple.txt"),
        ("metadata.yaml", "skill_coverage: [a]", "is not a mapping"),
    ],
)
def test_a_file_that_does_not_fit_is_named(project, root, name, text, said):
    path = project.write(f"golden/plan/{name}", text)
    error = refusal(root)
    assert said in error.cause
    assert error.file == path


def test_metadata_gives_the_version_the_agents_name_and_the_gates_defaults(project, root):
    top = "version: 1.10\nquality_thresholds: {minimum_score: 0.80, regression_alert: 0.1}\n"
    project.write("golden/metadata.yaml", top)
    project.write("golden/plan/metadata.yaml", "agent: inception\n")
    golden = golden_set(root)
    assert golden.version == "1.10"
    assert golden.gate_defaults == {"minimum_score": 0.8, "regression_alert": 0.1}
    assert [case.agent for case in golden] == ["inception"]


def test_a_misspelt_threshold_is_refused(project, root):
    project.write("golden/metadata.yaml", "version: 1\nquality_thresholds:\n  minimum_scor: 0.8\n")
    with pytest.raises(ValueError, match=r"(?s)metadata.yaml:3: .*did you mean `minimum_score`"):
        assert golden_set(root).gate_defaults
