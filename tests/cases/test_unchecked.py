"""A case that an import could give no check keeps a run from passing."""

import pytest

AGENT = "def answer(text):\n    return 'Anything at all'\n"
REAL_CHECK = {"must_mention": ["anything"]}


def test_a_test_without_an_assertion_does_not_pass_until_it_has_a_check(project):
    project.suite([{"input": "a", "expected": REAL_CHECK}], AGENT)
    project.write("tests.csv", "question,__expected\nHello?,\n")
    assert project.json("golden", "import", "tests.csv")["cases"] == 1
    report = project.json("run")
    assert report["verdict"] == "inconclusive"
    assert "any reply would pass 1 imported case" in report["reasons"][0]
    golden = project / "golden.jsonl"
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
