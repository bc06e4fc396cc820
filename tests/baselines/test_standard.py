"""A change that could hide a regression keeps a run from passing until it is accepted."""

import json

import pytest

from goldgate import InputError
from goldgate.cases.cases import read_examples
from goldgate.gate.scores import hashes_of, input_hash
from support.planned import AGENT, cases, plan
from support.stored_project import STORED, unpack

TWO_CHECKS = {"must_mention": ["right"], "regex": "answer"}
POLITE = """
WORD = "right"

def unrelated():
    return 1

def polite(case, reply, value):
    return WORD in reply.text
"""


def loosened(report):
    return [(each["kind"], each["name"]) for each in report["baseline"]["loosened"]]


def edited(**fields):
    """Return four cases, the first of which has these fields."""
    rows = cases(4, expected=TWO_CHECKS, metadata={"tier": "free"})
    return [rows[0] | fields, *rows[1:]]


DISGUISES = {
    "deleted": (edited()[1:], [("case_removed", "c0")]),
    "proposed": (edited(golden_review={"status": "proposed"}), [("case_removed", "c0")]),
    "replaced": (edited(id="new", input="easier"), [("case_removed", "c0")]),
    "another input": (edited(input="easier"), [("case_removed", "c0")]),
    "other metadata": (edited(metadata={"tier": "gold"}), [("case_removed", "c0")]),
    "a check less": (
        edited(expected={"must_mention": ["right"]}),
        [("check_removed", "c0: regex")],
    ),
    "a weaker check": (
        edited(expected=TWO_CHECKS | {"regex": "."}),
        [("check_changed", "c0: regex")],
    ),
    "renamed and weaker": (
        edited(id="new", expected=TWO_CHECKS | {"regex": "."}),
        [("check_changed", "new: regex")],
    ),
}


@pytest.mark.parametrize("name", DISGUISES)
def test_a_loosened_case_is_inconclusive_until_it_is_accepted(local, name):
    rows, changes = DISGUISES[name]
    local.setup(edited()).baseline()
    report = local.setup(rows).gate()
    assert (report["verdict"], loosened(report)) == ("inconclusive", changes)
    assert changes[0][1].partition(":")[0] in " ".join(report["reasons"])
    assert local.accept()
    assert local.gate()["verdict"] == "pass"


@pytest.mark.parametrize("others", [{}, {"regex": "."}], ids=["alone", "beside another"])
def test_a_known_failure_is_not_broken_by_an_edit_of_its_check(local, others):
    steps = plan(c0="F", c1="PFP")
    local.setup(cases(3, expected={"must_mention": ["right", "answer"]} | others)).baseline(steps)
    local.setup(cases(3, expected={"must_mention": ["right"]} | others))
    report = local.gate(steps, trials=2)
    assert (report["verdict"], report["baseline"]["broken"]) == ("inconclusive", [])
    assert "fails at times" not in " ".join(report["warnings"])
    assert ("their other checks" in " ".join(report["notes"])) == bool(others)
    assert local.gate(plan(c0="F", c2="F"))["baseline"]["broken"] == ["c2"]


def test_must_fail_does_not_turn_a_broken_case_into_a_pass(local):
    local.setup(edited()).baseline()
    report = local.setup(edited(must_fail=["regex"])).gate(env=plan(c0="H"))
    assert (report["verdict"], loosened(report)) == (
        "inconclusive",
        [("check_changed", "c0: regex")],
    )


def test_what_only_adds_to_the_standard_needs_nothing(local):
    local.setup(edited()).baseline()
    stricter = edited(
        id="renamed",
        description="Another description.",
        expected=TWO_CHECKS | {"must_not_mention": ["sorry"]},
        metadata={"tier": "free", "tags": ["slow"], "never_fail": "regex"},
    )
    gate = {"regression_alert": 0.01, "minimum_score": 0.5, "by": ["agent", "skill"]}
    report = local.setup(stricter + cases(1, "new"), gate=gate).gate()
    assert (report["verdict"], loosened(report)) == ("pass", [])


def test_a_case_cannot_quietly_lose_its_never_fail(local):
    local.setup(edited(metadata={"never_fail": "regex"})).baseline()
    assert local.gate()["verdict"] == "pass"
    assert loosened(local.setup(edited(metadata={})).gate()) == [("case_removed", "c0")]


@pytest.mark.parametrize(
    ("key", "strict", "loose"),
    [
        ("max_broken", 3, None),
        ("regression_alert", 0.05, 0.06),
        ("by", ["agent", "skill"], ["agent"]),
        ("confirm", True, False),
        ("max_ungraded", 0, 3),
        ("minimum_score", 0.5, None),
        ("minimum_pass_rate", 0.5, 0.4),
        ("never_fail", ["must_mention"], []),
        ("max_increase", {"latency_s": 50}, {"latency_s": 60}),
        ("new_tools", "warn", "ignore"),
    ],
)
def test_a_looser_gate_is_inconclusive(local, key, strict, loose):
    local.setup(2, gate={key: strict}).baseline(trials=2)
    report = local.setup(2, gate={key: loose}).gate()
    assert report["verdict"] == "inconclusive"
    assert report["baseline"]["loosened"] == [{"kind": "gate", "name": key}]
    values = f"({key} from {json.dumps(strict)} to {json.dumps(loose)})"
    assert values in report["reasons"][0].replace(".0}", "}")


def test_the_command_line_cannot_loosen_the_gate_either(planned):
    planned.setup(2).baseline("--trials", 2)
    assert loosened(planned.gate("--set", "gate.max_broken=null")) == [("gate", "max_broken")]


def test_a_part_of_the_set_is_held_to_the_whole_standard(local):
    rows = cases(6)
    local.setup(rows, gate={"minimum_score": 0.5}).baseline(env=plan(c1="F"))
    assert local.gate(sample=2)["verdict"] == "pass"
    local.gate(env=plan(c0="F", c1="F"))
    local.jsonl("golden.jsonl", rows[1:])
    with pytest.raises(InputError, match=r"lacks 1 case that failed \(c0\)"):
        local.gate(failed=True)
    for options in ({"sample": 2}, {"only": "id=c2", "baseline": "current"}):
        report = local.gate(**options)
        assert (report["verdict"], loosened(report)) == ("inconclusive", [("case_removed", "c0")])


def test_the_failed_cases_are_held_to_the_whole_standard(local):
    rows = cases(6)
    local.setup(rows).baseline()
    local.gate(env=plan(c1="F"))
    local.jsonl("golden.jsonl", rows[1:])
    report = local.gate(failed=True)
    assert (report["verdict"], loosened(report)) == ("inconclusive", [("case_removed", "c0")])


def test_a_check_function_is_part_of_the_standard_and_its_neighbours_are_not(planned):
    planned.write("checks.py", POLITE)
    rows = cases(2, expected={"polite": True}) + cases(2, "other")
    planned.setup(rows, checks={"polite": "checks.py:polite"}).baseline()
    planned.write("checks.py", POLITE.replace("return 1", "return 1234"))
    assert planned.gate()["verdict"] == "pass"
    planned.write("checks.py", POLITE.replace("WORD in reply.text", "True"))
    report = planned.gate(env=plan(c0="F"))
    assert (report["verdict"], loosened(report)) == ("inconclusive", [("check_changed", "polite")])
    planned.forget_calls()
    assert planned.run("accept").code == 0
    assert planned.calls() == {"c0": 8, "c1": 8}
    assert planned.gate()["verdict"] == "pass"


def test_a_function_cannot_quietly_take_the_name_of_a_built_in_check(planned):
    planned.setup(cases(2, expected={"regex": "right"})).baseline()
    planned.write("checks.py", "def always(case, reply, value):\n    return True\n")
    report = planned.gate("--set", "checks.regex=checks.py:always", env=plan("F"))
    assert (report["verdict"], loosened(report)) == ("inconclusive", [("check_changed", "regex")])


def test_a_stricter_case_keeps_the_history_of_its_other_checks(local):
    local.setup(cases(20)).baseline()
    rows = cases(20)
    rows[0]["expected"] = rows[0]["expected"] | {"must_not_mention": ["sorry"]}
    report = local.setup(rows).gate(env=plan(c0="FFFFFPFFFFFPF"))
    assert (report["verdict"], report["baseline"]["broken"]) == ("fail", ["c0"])


def test_a_branch_cannot_accept_its_own_loosening(local):
    local.write(".gitignore", "calls.log\n")
    local.setup(4).baseline()
    local.commit()
    local.git("checkout", "-qb", "change")
    local.setup(cases(4)[1:], gate={"max_broken": 2})
    assert local.accept()
    local.commit()
    assert local.gate()["verdict"] == "pass"
    report = local.gate(baseline="git:main")
    assert report["verdict"] == "inconclusive"
    assert loosened(report) == [("case_removed", "c0"), ("gate", "max_broken")]
    local.git("branch", "-f", "main")
    assert local.gate(baseline="git:main")["verdict"] == "pass"


@pytest.mark.parametrize(
    ("weaken", "changes"),
    [
        (lambda local: local.baseline(plan(c0="F")), [("baseline", "c0")]),
        (lambda local: local.baseline(trials=1), [("baseline", "c0")]),
        (
            lambda local: local.setup(2, expected={"regex": "answer"}).baseline(trials=1),
            [("baseline", "c0")],
        ),
        (lambda local: local.accept(plan(c0="PF"), cases="c0"), [("baseline", "c0")]),
        (
            lambda local: (local.setup(2, gate={"max_broken": 9}).accept(), local.setup(2)),
            [("baseline", "gate.max_broken")],
        ),
        (lambda local: local.accept(cases="c1"), []),
    ],
    ids=["worse", "fewer trials", "fewer with a new check", "one case", "the gate", "better"],
)
def test_a_branch_cannot_weaken_the_baseline_for_those_that_follow(local, weaken, changes):
    local.setup(2).baseline(plan(c1="F"))
    local.commit()
    weaken(local)
    report = local.gate(baseline="git:main")
    assert loosened(report) == changes
    assert report["verdict"] == ("inconclusive" if changes else "pass")


def test_a_branch_cannot_delete_the_baseline(local):
    local.setup(2).baseline()
    local.commit()
    local.git("rm", "-rq", "baselines")
    assert loosened(local.gate(baseline="git:main")) == [("baseline", "current.json")]


def test_a_baseline_in_which_nothing_passes_is_refused(planned):
    refusal = planned.setup(3).run("baseline", "update", env=plan("H"))
    assert (refusal.code, "no trial passed" in refusal.err) == (2, True), refusal
    assert not (planned / "baselines").exists()


def test_a_baseline_made_while_every_tool_failed_is_refused(project):
    agent = """
    from goldgate import Reply, ToolCall

    def answer(text):
        if text == "hello":
            return text
        return Reply("Sorry.", tool_calls=[ToolCall("look_up", {}, error="HTTP 503")])
    """
    rows = [{"input": text, "expected": text} for text in ("hello", "order")]
    refusal = project.suite(rows, agent).run("baseline", "update")
    assert (refusal.code, "look_up: HTTP 503" in refusal.err) == (2, True), refusal
    rows[1]["expected"] = "Sorry."  # A case may be about a tool that fails.
    assert project.suite(rows, agent).run("baseline", "update").code == 0


def picture_project(planned):
    planned.write("a.png", b"red")
    rows = cases(2)
    rows[0]["input"] = ["Which colour?", {"type": "image_file", "path": "a.png"}]
    return planned.suite(rows, AGENT)


def test_a_replaced_picture_is_an_edited_case(planned):
    (run,) = picture_project(planned).baseline()["runs"]
    assert planned.gate()["verdict"] == "pass"
    planned.write("a.png", b"blue")
    report = planned.gate()
    assert (report["verdict"], report["baseline"]["changed"]) == ("inconclusive", ["c0"])
    assert planned.json("regrade", "--run", run)["counts"]["ungraded"] == 1
    planned.forget_calls()
    assert (planned.run("accept").code, planned.calls()) == (0, {"c0": 8})


def test_an_older_baseline_knows_its_picture_cases_and_can_learn_their_content(planned):
    picture_project(planned).baseline()
    path = planned / "baselines/current.json"
    older = json.loads(path.read_text()) | {"schema": 2}
    case = next(read_examples(planned / "golden.jsonl"))
    older["cases"][0]["input_hash"] = input_hash(hashes_of(case))
    path.write_text(json.dumps(older))
    report = planned.gate()
    assert (report["verdict"], report["baseline"]["changed"]) == ("pass", [])
    assert planned.run("history", "--check").code == 0
    planned.forget_calls()
    assert (planned.run("accept").code, planned.log()) == (0, [])
    planned.write("a.png", b"blue")
    assert planned.gate()["baseline"]["changed"] == ["c0"]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_older_format_holds_its_cases_and_can_be_accepted_onto(release, tmp_path):
    stored = unpack(STORED / release, tmp_path / "project")
    before = (stored / "baselines/current.json").read_bytes()
    rows = [json.loads(line) for line in (stored / "golden.jsonl").read_text("utf-8").splitlines()]
    assert [rows[1]["id"], rows[3]["id"]] == ["partial", "tools"]
    rows[3]["expected"]["must_not_mention"] = ["sorry"]
    stored.jsonl("golden.jsonl", [rows[0], *rows[2:]])
    report = stored.json("run")
    assert (report["verdict"], loosened(report)) == ("inconclusive", [("case_removed", "partial")])
    assert [case["id"] for case in stored.json("accept")["measured"]] == ["tools"]
    assert (stored / "baselines/current.json").read_bytes() == before
    assert stored.json("run")["verdict"] == "pass"
    assert loosened(stored.json("run", "--set", "gate.max_broken=1")) == [("gate", "max_broken")]
    # goldgate has revised `equals` since, so only a case with fresh trials is sure to have broken.
    assert stored.json("run", env={"BROKEN": "first"})["verdict"] == "inconclusive"
    assert stored.run("accept", "--case", "echo/001-first").code == 0
    assert stored.json("run", env={"BROKEN": "first"})["verdict"] == "fail"
