"""A case that an import could give no check keeps a run from passing."""

import pytest

from goldgate.cases.fields import ANY_REPLY
from support.cases import golden_set, refusal

AGENT = "def answer(text):\n    return 'Anything at all'\n"
REAL_CHECK = {"must_mention": ["anything"]}


def test_a_test_without_an_assertion_does_not_pass_until_it_has_a_check(project):
    project.suite([{"input": "a", "expected": REAL_CHECK}], AGENT)
    project.write("tests.csv", "question,__expected\nHello?,\n")
    assert project.json("golden", "import", "tests.csv")["cases"] == 1
    report = project.json("run")
    assert report["verdict"] == "inconclusive"
    assert "any reply would pass 1 imported case" in report["reasons"][0]
    assert (report["counts"]["cases"], report["counts"]["passed"]) == (1, 1)
    assert "has only a placeholder" in project.json("golden", "validate")["warnings"][0]
    golden = project / "golden.jsonl"
    golden.write_text(golden.read_text().replace("needs_check", "other"))
    assert project.json("run")["verdict"] == "inconclusive"
    golden.write_text(golden.read_text().replace(r"\\S", "all"))
    assert project.json("run")["verdict"] == "pass"


@pytest.mark.parametrize("flags", [[], ["--turns"]])
def test_a_proposal_without_an_answer_does_not_pass_once_approved(project, flags):
    project.suite([{"input": "a", "expected": REAL_CHECK}], AGENT)
    earlier = {"session_id": "s", "input": "Hello", "output": "Anything at all"}
    failed = {"session_id": "s", "input": "Where is my order?", "error": "timed out"}
    project.jsonl("log.jsonl", [earlier, failed])
    project.json("golden", "import", "log.jsonl", "--from", "logs", *flags)
    assert project.json("run")["verdict"] == "pass"
    assert project.run("golden", "review", "--approve", "log-*", "--by", "kim").code == 0
    report = project.json("run")
    assert report["verdict"] == "inconclusive"
    assert "any reply would pass 1 imported case (log-" in report["reasons"][0]
    golden = project / "golden.jsonl"
    golden.write_text(golden.read_text().replace("log-", "order-"))
    assert "any reply would pass 1 imported case (order-" in project.json("run")["reasons"][0]


def test_an_unmarked_pattern_is_a_placeholder_only_in_an_imported_case(project):
    own = {"id": "own", "input": "a", "expected": {"regex": r"\S"}}
    rows = [own, own | {"id": "log-1"}, own | {"id": "old", "metadata": {"needs_check": True}}]
    golden = golden_set(project.jsonl("golden.jsonl", rows))
    assert [case.id for case in golden] == ["own"]
    assert "2 imported cases (log-1" in golden.doubts[0]


def test_a_set_of_nothing_but_placeholders_is_refused(project):
    path = project.jsonl("golden.jsonl", [{"input": "a", "expected": ANY_REPLY}])
    assert "any reply would pass 1 imported case" in refusal(path).cause
    assert "any reply would pass" in refusal(path, expected={"max_latency_s": 5}).cause
    path = project.jsonl("golden.jsonl", [{"input": "a", "expected": ANY_REPLY | REAL_CHECK}])
    assert len(list(golden_set(path))) == 1
