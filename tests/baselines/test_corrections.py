"""Against a baseline of the first release, a corrected check is not taken for a broken agent."""

import json

import pytest

AGENT = """
import json

def answer(text):
    with open("replies.json", encoding="utf-8") as file:
        return json.load(file).get(text, text)
"""
STEADY = [{"id": f"ok-{n}", "input": f"ok {n}", "expected": {"answers": "ok"}} for n in range(9)]
PAY = {"must_not_mention": ["we will pay"]}
# A case, a reply that is graded as the release graded the next, that next one, and a broken one.
CORRECTED = {
    "phrase": ({"expected": PAY}, "No.", "We **will** pay.", "We will pay."),
    "answer": ({"expected": {"answers": ["bán"]}}, "bán", "bàn", "mua"),
    "sign": ({"expected": {"answers": ["5"]}}, "5", "**-5**", "-5"),
    "number": ({"expected": {"number": 250}}, "250", "7 250", "251"),
    "negative": ({"expected": {"decision": "C"}, "must_fail": ["decision"]}, "B", "(C)", "C"),
    "absent": (
        {"expected": {"must_mention": ["30 days"]}, "must_fail": ["must_mention"]},
        *("never", "**30** days", "30 days"),
    ),
    "failing": (
        {"expected": PAY | {"must_mention": ["sorry"]}},
        *("No.", "We **will** pay.", "We will pay."),
    ),
    "turn": (
        {"turns": [{"input": "turn", "expected": PAY}, {"input": "bye"}]},
        *("No.", "We will\npay.", "We will pay."),
    ),
}


def record(project, names, released=True, **settings):
    """A baseline with the scores and the fields that the first release would have written."""
    cases = [{"id": name, "input": name} | CORRECTED[name][0] for name in names]
    for case in cases:
        if "turns" in case:
            del case["input"]
    project.suite([*STEADY, *cases], AGENT, **settings)
    reply(project, {name: CORRECTED[name][1] for name in names})
    assert project.run("baseline", "update").code == 0
    for path in (project / "baselines").glob("*.json") if released else ():
        baseline = json.loads(path.read_text(encoding="utf-8"))
        baseline.pop("check_revision", None)
        path.write_text(json.dumps(baseline), encoding="utf-8")


def reply(project, replies):
    project.write("replies.json", json.dumps(replies))


@pytest.mark.parametrize("isolation", ["thread", "process"])
def test_the_report_says_that_the_check_changed_and_a_new_baseline_mends_it(project, isolation):
    record(project, CORRECTED, isolation=isolation)
    reply(project, {name: each[2] for name, each in CORRECTED.items()})
    for arguments in (["run"], ["run", "--resume"]):
        result = project.run(*arguments, "--format", "json")
        reasons = "\n".join(result.json["reasons"])
        assert (result.code, result.json["baseline"]["broken"]) == (3, []), result
        assert "the check `must_not_mention` changed since the baseline was recorded" in reasons
        assert "record the baseline again with `goldgate baseline update`" in reasons
        assert all(name in reasons for name in CORRECTED)
    assert project.run("baseline", "update").code == 0
    assert project.run("run").code == 0


def test_an_agent_that_broke_still_fails(project):
    record(project, CORRECTED)
    reply(project, {name: each[3] for name, each in CORRECTED.items()})
    result = project.run("run", "--format", "json")
    assert result.code == 1 and "changed since" not in "".join(result.json["reasons"])
    assert set(result.json["baseline"]["broken"]) == set(CORRECTED) - {"failing"}


def test_a_corrected_check_hides_no_case_that_broke_beside_it(project):
    record(project, ["phrase", "number"])
    reply(project, {"phrase": "We **will** pay.", "number": "251"})
    result = project.run("run", "--format", "json")
    assert (result.code, result.json["baseline"]["broken"]) == (1, ["number"])
    assert "`must_not_mention` changed" in "".join(result.json["reasons"])


def test_a_corrected_check_hides_no_other_check_of_its_case(project):
    record(project, ["phrase"], expected={"must_mention": ["o"]})
    reply(project, {"phrase": "We **will** pay."})
    result = project.run("run", "--format", "json")
    assert (result.code, result.json["baseline"]["broken"]) == (1, ["phrase"])


def test_against_a_baseline_of_todays_checks_the_same_reply_is_a_break(project):
    record(project, ["phrase"], released=False)
    reply(project, {"phrase": "We **will** pay."})
    result = project.run("run", "--format", "json")
    assert (result.code, result.json["baseline"]["broken"]) == (1, ["phrase"])
