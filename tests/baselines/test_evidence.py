"""Evidence that lasts: through renames and new checks, more trials and many runs."""

import pytest

from support.planned import AGENT, cases, plan


def trials_in_baseline(planned):
    return {case["before"]["trials"] for case in planned.gate()["cases"]}


def test_a_renamed_case_keeps_its_history(planned):
    rows = cases(10)
    planned.setup(rows).baseline(env=plan(c0="F"))
    planned.jsonl("golden.jsonl", [row | {"id": "new-" + row["id"]} for row in rows])
    found = planned.gate(env=plan(**{"new-c0": "F", "new-c1": "F"}))["baseline"]
    assert (found["broken"], found["added"], found["removed"]) == (["new-c1"], [], [])
    assert found["renamed"]["new-c0"] == "c0"


def test_a_new_suite_wide_check_leaves_the_others_comparable(planned):
    planned.setup(10).baseline(env=plan(c0="F"))
    planned.setup(10, expected={"must_not_mention": ["sorry"]})
    same = planned.gate(env=plan(c0="F"))
    assert (same["verdict"], same["baseline"]["changed"]) == ("pass", [])
    assert (same["slices"][0]["baseline_score"], same["slices"][0]["delta"]) == (0.9, 0)
    assert planned.gate(env=plan(c0="F", c1="F"))["baseline"]["broken"] == ["c1"]


def test_a_new_check_that_a_case_never_passes_fails_the_build(planned):
    planned.setup(3).baseline(env=plan(c0="F"))
    planned.setup(3, expected={"regex": "please"})
    report = planned.gate(env=plan(c0="F"))
    assert report["baseline"]["broken"] == ["c0", "c1", "c2"]
    assert "3 cases failed a new check" in report["reasons"]


def test_extend_adds_new_trials_or_a_runs(planned):
    planned.setup(6).commit()
    planned.baseline()
    assert planned.run("baseline", "extend", "--trials", 3).code == 0
    assert len(planned.log()) == 18
    planned.forget_calls()
    planned.commit()
    run = planned.gate("--trials", 2)["run"]
    planned.forget_calls()
    assert planned.run("baseline", "extend", "--from-run", run).code == 0
    assert planned.log() == []
    assert trials_in_baseline(planned) == {13}
    twice = planned.run("baseline", "extend", "--from-run", run)
    assert (twice.code, "count twice" in twice.err) == (2, True)


@pytest.mark.parametrize("in_git", [False, True])
def test_a_run_of_other_code_never_goes_into_a_baseline(planned, in_git):
    planned.setup(6)
    if in_git:
        planned.commit()
    planned.baseline()
    planned.write("agent.py", AGENT + "# changed")
    if in_git:
        planned.commit()
    refused = planned.run("baseline", "extend")
    assert (refused.code, "agent.py" in refused.err, planned.log()) == (2, True, [])
    run = planned.gate()["run"]
    planned.write("agent.py", AGENT)
    assert planned.run("baseline", "extend", "--from-run", run).code == 2
    assert trials_in_baseline(planned) == {8}


def test_extend_refuses_other_cases_and_trials_that_are_worse(planned):
    planned.setup(20).baseline()
    assert "are worse" in planned.run("baseline", "extend", env=plan("PF")).err
    planned.setup(21)
    assert "c20" in planned.run("baseline", "extend").err


def test_an_update_shows_what_it_accepts_against_the_oldest_too(planned):
    planned.setup(10).baseline()
    planned.baseline(env=plan(c0="F"))
    result = planned.run("baseline", "update", env=plan(c0="F", c1="F"))
    shown = " ".join(result.out.split())
    assert "1.1.0" in shown
    assert "1.0.0" in shown
    assert "c0, c1" in shown


def test_history_finds_a_slide_that_no_run_showed(planned):
    planned.setup(50).baseline()
    assert planned.run("history", "--check").code == 3
    assert planned.run("run", "-o", "nights/unchanged.json").code == 0
    assert planned.run("history", "--check").code == 0
    for night in range(3):
        # Two of the 50 cases fail in each round, which is within the alert.
        failing = {(16 * night + n) % 50: n // 2 for n in range(16)}
        steps = plan(**{f"c{case}": "P" * trial + "FP" for case, trial in failing.items()})
        assert planned.run("run", "-o", f"nights/{night}.json", env=steps).code == 0
    planned.forget_calls()
    found = planned.run("history", "--check", "--format", "json")
    assert (found.code, found.json["declines"][0]["field"]) == (1, "overall")
    from_files = planned.json("history", "--check", "--report", "nights")
    assert (from_files["reasons"], planned.log()) == (found.json["reasons"], [])


def test_extend_refuses_a_case_that_broke(planned):
    planned.setup(30).baseline()
    refused = planned.run("baseline", "extend", env=plan(c1="F"))
    assert (refused.code, "1 case broke" in refused.err) == (2, True)
    assert planned.gate(env=plan(c1="F"))["baseline"]["broken"] == ["c1"]


def test_extend_refuses_a_case_that_broke_in_a_run_that_was_not_gated(planned):
    planned.setup(60).baseline()
    (run,) = planned.baseline("--set", "baselines=other", env=plan(c1="F"))["runs"]
    refused = planned.run("baseline", "extend", "--from-run", run)
    assert (refused.code, "c1 lost most" in refused.err) == (2, True), refused


def test_history_finds_one_case_that_broke_among_many(planned):
    planned.setup(60, gate={"confirm": False}).baseline()
    for _ in range(6):
        assert planned.gate(env=plan(c1="F"))["verdict"] == "pass"
    found = planned.json("history", "--check")
    assert (found["verdict"], found["broken"]) == ("fail", ["c1"])


def test_a_new_check_that_fails_at_times_is_named_on_a_pass(planned):
    planned.suite(cases(3, expected={"must_mention": ["right"]}), AGENT).baseline()
    new = ("--set", "expected={regex: answer}")
    assert planned.gate(*new)["warnings"] == []
    report = planned.gate(*new, env=plan(c0="HP", c2="HHP"))
    assert report["verdict"] == "pass"
    assert report["warnings"][0].startswith("The new `regex` fails at times in 2 cases (c0, c2)")


def test_a_broken_case_is_not_also_flaky(planned):
    planned.setup(10).baseline()
    found = planned.gate("--trials", 13, env=plan(c1="PF"))["baseline"]
    assert (found["broken"], found["flaky"]) == (["c1"], [])
