import json

import pytest

from support.grading import graded

DATASET = """
name: capitals
cases:
- name: france
  inputs: Capital of France?
  metadata: {level: easy}
  expected_output: Paris
  evaluators:
  - Contains: Par
  - IsInstance: str
- name: spain
  inputs: {country: Spain}
  expected_output: null
  evaluators:
  - LLMJudge: {rubric: It is brief., model: some-model}
evaluators:
- EqualsExpected
- MaxDuration: 2.5
report_evaluators:
- ConfusionMatrixEvaluator
"""


def test_each_evaluator_becomes_a_check_or_is_named(project, imported):
    result, (france, spain) = imported(project.write("a.yaml", DATASET))
    assert (result["tool"], result["carried"], result["assertions"]) == ("pydantic-evals", 5, 6)
    assert france == {
        "id": "france",
        "input": "Capital of France?",
        "expected": {"regex": "Par", "equals": "Paris", "max_latency_s": 2.5},
        "metadata": {"level": "easy"},
    }
    assert spain["expected"] == {"rubric": "It is brief.", "max_latency_s": 2.5}
    assert [each["what"] for each in result["not_carried"]] == [
        "`ConfusionMatrixEvaluator`",
        "`IsInstance`",
        "the `model` of `LLMJudge`",
    ]


@pytest.mark.parametrize(
    ("evaluator", "passing", "failing"),
    [
        ({"Contains": "A.b c"}, "xA.b cx", "a.b c"),
        ({"Contains": {"value": "A.b", "case_sensitive": False}}, "a.B", "axb"),
        ({"Equals": {"value": {"a": 1}}}, '{"a": 1}', '{"a": 1, "b": 2}'),
        ({"Equals": 5}, "5", "55"),
    ],
)
def test_a_check_passes_the_same_replies(project, imported, evaluator, passing, failing):
    cases = [{"inputs": "q", "expected_output": "unused", "evaluators": [evaluator]}]
    result, (case,) = imported(project.write("a.json", json.dumps({"cases": cases})))
    assert graded(passing, **case["expected"]).passed
    assert not graded(failing, **case["expected"]).passed
    assert [each["what"] for each in result["not_carried"]] == ["`expected_output`"]
