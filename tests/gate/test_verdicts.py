"""The gate's rule, through `goldgate run`."""

import json

import pytest

from support.http_service import Fault, HttpService
from support.marks import Gated
from support.planned import cases, plan

BLINKING = """
import os, time
first_call = []

def answer(text):
    first_call.append(time.monotonic())
    if time.monotonic() - first_call[0] < float(os.environ.get("DOWN_S", 0)):
        raise RuntimeError("500 Internal Server Error")
    return "right answer"
"""


def ids(count, prefix="c"):
    return [f"{prefix}{n}" for n in range(count)]


def test_with_no_baseline_and_no_floor_every_case_must_pass(planned):
    planned.setup(3)
    assert planned.gate()["verdict"] == "pass"
    report = planned.gate(env=plan(c1="H"))
    assert (report["verdict"], report["baseline"]) == ("fail", None)
    assert report["score"] == pytest.approx(2.5 / 3)
    checks = report["cases"][1]["trials"][0]["checks"]
    assert len(checks[0].pop("failed_parts")) == 1
    assert checks == [
        {"name": "must_mention", "score": 0.5, "passed": False, "reason": "missing: answer"}
    ]


def test_an_unchanged_agent_passes_for_one_call_a_case_with_its_known_failures(planned):
    planned.setup(10).baseline(env=plan(c0="F"))
    report = planned.gate(env=plan(c0="F"))
    assert (report["verdict"], report["counts"]["agent_calls"]) == ("pass", 10)
    assert len(planned.log()) == 10


def test_a_solid_case_that_fails_ten_times_is_broken(planned):
    planned.setup(40).baseline()
    report = planned.gate(env=plan(c3="F"))
    assert (report["verdict"], report["baseline"]["broken"]) == ("fail", ["c3"])
    assert (planned.calls()["c3"], len(planned.log())) == (10, 49)
    assert report["cases"][3]["before"]["output"] == "right answer"


def test_one_pass_makes_it_flaky_and_the_retry_does_not_flatter_its_score(planned):
    planned.setup(40).baseline()
    report = planned.gate(env=plan(c3="FFFFFFFFFP"))
    assert (report["verdict"], report["baseline"]["flaky"]) == ("pass", ["c3"])
    assert (report["cases"][3]["score"], report["score"]) == (0, 39 / 40)


@pytest.mark.parametrize(("trials", "step"), [(5, "F"), (50, "E")])
def test_a_case_that_nearly_always_passed_can_break(planned, trials, step):
    planned.setup(25).baseline("--trials", trials, env=plan(c3="PFP"))
    report = planned.gate(env=plan(c3=step))
    assert (report["verdict"], report["baseline"]["broken"]) == ("fail", ["c3"])


def test_a_case_that_lost_most_of_its_passes_counts_against_max_broken(planned):
    planned.setup(40).baseline()
    rarely = plan(c3="FFFP" * 10)
    assert planned.gate(env=rarely)["reasons"] == ["1 case broke"]
    planned.setup(40, gate={"max_broken": 1}).baseline()
    assert (
        planned.gate(env=rarely)["verdict"] == planned.gate(env=plan(c3="F"))["verdict"] == "pass"
    )


def test_a_case_that_seldom_passed_is_not_retried(planned):
    planned.setup(40).baseline(env=plan(c3="PF"))
    assert planned.gate(env=plan(c3="F"))["verdict"] == "pass"
    assert planned.calls()["c3"] == 1


def test_a_wholly_broken_agent_is_retried_on_ten_cases_only(planned):
    planned.setup(100).baseline()
    report = planned.gate(env=plan("F"))
    found = report["baseline"]
    assert (len(found["broken"]), len(found["failing"])) == (10, 90)
    assert len(planned.log()) == report["counts"]["agent_calls"] == 190


def test_a_slice_with_a_broken_case_is_a_confirmed_regression(planned):
    planned.setup(
        cases(10, "a", agent="small") + cases(40, "b", agent="large"), gate={"max_broken": None}
    )
    planned.baseline()
    report = planned.gate(env=plan(a0="F", a1="F"))
    (drop,) = report["baseline"]["regressions"]
    assert (drop["field"], drop["value"]) == ("agent", "small")
    assert (drop["baseline"], drop["current"], drop["delta"]) == (1, 0.8, -0.2)
    assert (drop["severity"], drop["confirmed"]) == ("critical", True)
    assert report["reasons"] == ["agent small dropped 1.00 -> 0.80"]


def test_a_drop_within_chance_is_listed_and_passes(planned):
    planned.setup(5).baseline(env=plan(c0="PF" * 4))
    report = planned.gate(env=plan(c0="FP"))
    (drop,) = report["baseline"]["regressions"]
    assert (report["verdict"], drop["confirmed"]) == ("pass", False) and drop["p_value"] > 0.1


def test_a_doubtful_slice_gets_more_rounds_which_confirm_or_clear_it(planned):
    planned.setup(cases(6, "a", agent="shaky") + cases(60, "b", agent="steady"))
    planned.baseline(env=plan(**dict.fromkeys(ids(6, "a"), "PPF")))
    worse = planned.gate(env=plan(**dict.fromkeys(ids(6, "a"), "F")))
    assert (worse["verdict"], worse["baseline"]["broken"]) == ("fail", [])
    assert planned.calls()["a5"] > planned.calls()["b0"] == 1
    unlucky = planned.gate(env=plan(**dict.fromkeys(ids(6, "a"), "FP")))
    assert unlucky["verdict"] == "pass"


def test_a_broad_decline_fails_though_no_case_is_broken(planned):
    planned.setup(30).baseline()
    report = planned.gate(env=plan(**dict.fromkeys(ids(8), "FP")))
    assert (report["verdict"], report["baseline"]["broken"]) == ("fail", [])
    assert report["baseline"]["regressions"][0]["p_value"] < 1e-6


def test_a_drop_of_exactly_the_alert_is_not_past_it(planned):
    planned.setup(20, gate={"confirm": False}).baseline(env=plan(c0="F", c1="F"))
    level = planned.gate(env=plan(**dict.fromkeys(ids(3), "F")))
    assert (level["verdict"], level["score"], level["baseline"]["regressions"]) == (
        "pass",
        0.85,
        [],
    )
    past = planned.gate(env=plan(**dict.fromkeys(ids(4), "F")))
    assert (past["verdict"], past["baseline"]["regressions"][0]["severity"]) == ("fail", "warning")
    assert len(planned.log()) == 40


def test_gains_are_reported(planned):
    planned.setup(10).baseline(env=plan(c0="F"))
    found = planned.gate()["baseline"]
    assert (found["fixed"], found["improvements"][0]["delta"]) == (["c0"], 0.1)


def test_deleting_or_editing_a_failing_case_is_not_fixing_it(planned):
    rows = cases(10)
    planned.setup(rows).baseline(env=plan(c0="F", c1="F"))
    rows[1]["expected"] = {"must_mention": ["wrong"]}
    planned.jsonl("golden.jsonl", rows[1:])
    found = planned.gate(env=plan(c1="F"))["baseline"]
    assert (found["removed"], found["changed"]) == (["c0"], ["c1"])
    assert found["fixed"] == found["improvements"] == []


def test_a_case_added_for_a_bug_fails_until_the_bug_is_mended(planned):
    planned.setup(10).baseline()
    planned.jsonl("golden.jsonl", cases(11))
    report = planned.gate(env=plan(c10="F"))
    assert (report["verdict"], report["baseline"]["added"]) == ("fail", ["c10"])
    assert planned.gate()["verdict"] == "pass"


def test_a_removed_case_is_inconclusive_until_it_is_accepted(planned):
    planned.setup(10).baseline()
    planned.jsonl("golden.jsonl", cases(9))
    assert planned.gate()["verdict"] == "inconclusive"
    assert planned.run("accept").code == 0
    assert planned.gate()["verdict"] == "pass"


def test_a_floor_missed_within_noise_is_judged_on_more_rounds(planned):
    planned.setup(10, gate={"minimum_pass_rate": 0.85})
    assert planned.gate(env=plan(c0="FP", c1="FP"))["verdict"] == "pass"
    assert len(planned.log()) == 30
    assert planned.gate(env=plan(c0="F", c1="F"))["verdict"] == "fail"
    planned.forget_calls()
    assert planned.gate(env=plan("F"))["verdict"] == "fail"
    assert len(planned.log()) == 10


@pytest.mark.parametrize(
    ("before", "now", "floor", "verdict", "calls"),
    [
        ("PFPFPFPF", "PFPFF", 0.95, "fail", 50),
        ("PFPFPFPF", "PPPPP", 0.95, "pass", 30),
        ("PFPFPFPF", "PFPFF", 0.8, "pass", 10),
        ("FFFFFFFF", "FFFFF", 0.8, "pass", 10),
        ("FFFFFFFF", "PPPPP", 0.99, "pass", 10),
    ],
)
def test_a_floor_that_is_barely_met_gets_more_rounds_only_from_a_noisy_agent(
    before, now, floor, verdict, calls
):
    run = Gated((before, now), (before, now), solid=8, minimum_pass_rate=floor)
    assert (run.verdict, sum(run.calls)) == (verdict, calls)


def test_with_only_every_chosen_case_must_pass(planned):
    planned.setup(cases(2, "a", agent="x") + cases(2, "b", agent="y")).baseline(env=plan(a0="F"))
    assert planned.gate("--only", "agent=y", env=plan(a0="F"))["counts"]["cases"] == 2
    assert planned.gate("--only", "id=a0", env=plan(a0="F"))["verdict"] == "fail"
    refusal = planned.run("run", "--only", "agent=z")
    assert refusal.code == 2 and "matches no case" in refusal.err


def test_outages_are_ungraded_and_a_failure_wins_over_them(planned):
    planned.setup(4)
    report = planned.gate(env=plan(c0="U", c1="U"))
    assert (report["verdict"], report["score"]) == ("inconclusive", 1)
    assert [case["status"] for case in report["cases"]] == ["ungraded"] * 2 + ["pass"] * 2
    assert planned.gate(env=plan(c0="U", c1="F"))["verdict"] == "fail"
    assert planned.gate("--set", "gate.max_ungraded=1", env=plan(c0="U"))["verdict"] == "pass"


def test_an_outage_during_retries_is_no_breakage(planned):
    planned.setup(40).baseline()
    report = planned.gate(env=plan(c0="FU"))
    assert (report["verdict"], report["baseline"]["broken"]) == ("inconclusive", [])


def test_a_second_of_server_errors_breaks_no_case(project):
    project.suite(cases(30), BLINKING)
    assert project.run("baseline", "update").code == 0
    report = project.json("run", env={"DOWN_S": "1"})
    assert any(trial["error"] for case in report["cases"] for trial in case["trials"])
    assert (report["verdict"], report["baseline"]["broken"]) == ("pass", [])


def test_an_agents_own_500_on_first_asking_is_no_pass(project):
    asked = set()

    def chat(call):
        is_first = call.json["q"] not in asked
        asked.add(call.json["q"])
        return Fault(500, "Internal Server Error") if is_first else {"text": "right answer"}

    with HttpService({"/chat": {"text": "right answer"}}) as service:
        http = {"url": f"{service.url}/chat", "body": {"q": "{{input}}"}, "output": "text"}
        project.suite(cases(4), agent={"http": http})
        assert project.run("baseline", "update").code == 0
        service.routes["/chat"] = chat
        report = project.json("run")
    assert report["verdict"] == "inconclusive" and "HTTP 500 in 4 cases" in report["reasons"][0]


def test_errors_that_come_back_after_the_pause_count(planned):
    planned.setup(40).baseline()
    report = planned.gate("--trials", 3, env=plan(c3="PE"))
    assert (report["verdict"], report["baseline"]["broken"]) == ("fail", ["c3"])


def test_regrade_weighs_the_trials_at_hand(planned):
    planned.setup(45).baseline()
    planned.gate("--trials", 5, "--set", "gate.confirm=false", env=plan(c1="F", c2="F", c3="PFP"))
    planned.forget_calls()
    report = planned.run("regrade", "--format", "json").json
    assert (report["reasons"], report["baseline"]["broken"]) == (["2 cases broke"], ["c1", "c2"])
    assert planned.log() == []


def test_an_aggregate_baseline_fails_every_drop_past_the_alert(planned):
    planned.setup(cases(10, agent="inception"), baselines="old/scores")
    scores = {"inception": {"overall": 0.9, "by_skill": {"plan": 0.9}}}
    planned.write("old/scores/current.json", json.dumps({"version": "1.2.0", "scores": scores}))
    assert planned.gate(env=plan(c0="F"))["verdict"] == "pass"
    report = planned.gate(env=plan(c0="F", c1="FP"))
    assert report["verdict"] == "fail" and "aggregate" in " ".join(report["notes"])


def test_any_field_can_be_gated_and_a_misspelt_one_is_refused(planned):
    rows = cases(5, "a", language="fr") + cases(95, "b", language="en")
    planned.setup(rows, gate={"by": ["language"], "max_broken": None}).baseline()
    assert planned.gate(env=plan(a0="F"))["reasons"] == ["language fr dropped 1.00 -> 0.80"]
    refusal = planned.run("run", "--set", "gate.by=[lang]")
    assert refusal.code == 2 and "`lang`" in refusal.err


def test_repeats_are_real_calls_and_give_pass_at_k(planned):
    report = planned.setup(1).gate("--trials", 5, env=plan("PFPFP"))
    assert len({session for *_, session in planned.log()}) == 5
    assert (report["cases"][0]["status"], report["score"]) == ("pass", 0.6)
    assert report["repeats"][1] == pytest.approx({"k": 2, "pass_at_k": 0.9, "pass_hat_k": 0.3})


def test_a_dry_run_bounds_the_calls_and_makes_none(planned):
    planned.setup(10).baseline(env=plan(c0="F"))
    forecast = planned.json("run", "--dry-run")
    assert (forecast["usual_calls"], forecast["worst_calls"], planned.log()) == (10, 600, [])
    assert planned.gate(env=plan("F"))["counts"]["agent_calls"] <= 278


def test_a_dry_run_counts_the_judges_calls(project):
    rows = cases(3, expected={"rubric": "Polite.", "reference": "Hello."}) + cases(1, "plain")
    forecast = project.suite(rows, judge={"model": "ollama/any"}).json("run", "--dry-run")
    assert (forecast["usual_judge_calls"], forecast["worst_judge_calls"]) == (6, 12)


def test_the_plain_rule_still_fails_a_new_case_that_fails(planned):
    planned.setup(6).baseline()
    report = planned.setup(7, gate={"confirm": False}).gate(env=plan(c6="F"))
    assert (report["baseline"]["broken"], planned.calls()["c6"]) == (["c6"], 1)


def test_one_misspelt_filter_among_several_is_refused(planned):
    refusal = planned.setup(2).run("run", "--only", "id=c0", "--only", "id=c11")
    assert (refusal.code, planned.log()) == (2, []) and "`c1`" in refusal.err


def test_max_ungraded_counts_cases_however_many_trials_each_has(planned):
    planned.setup(4, gate={"max_ungraded": 1})
    assert planned.gate("--trials", 3, env=plan(c0="U"))["verdict"] == "pass"
    assert planned.gate("--trials", 3, env=plan(c0="U", c1="PUP"))["verdict"] == "inconclusive"
