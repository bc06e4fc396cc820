"""What the gate sees beyond pass and fail: each check, forbidden calls, new tools and spending."""

import json

import pytest

from support.planned import Planned
from support.project import shared

AGENT = """
import json, os, random, time
from goldgate import Reply, ToolCall, Usage

def answer(text, context):
    does = json.loads(os.environ.get("DOES", "{}"))
    does |= does.get(context.case_id, {})
    time.sleep(does.get("sleep", 0))
    tools = ["search"] + does.get("tools", []) * (context.trial in does.get("in_trials", [1]))
    rng = random.Random(f"{context.case_id} {context.trial} {does}")
    tokens = round(does.get("times", 1) * rng.lognormvariate(6, 0.3))
    usage = None if does.get("silent") else Usage(tokens, 0, tokens / 1e6)
    return Reply(does.get("says", "source, answer"), [*map(ToolCall, tools)], usage)
"""
EXPECTED = {"must_mention": ["answer"], "regex": "source", "tools": {"forbid": ["refund"]}}


def does(**what):
    return {"DOES": json.dumps(what)}


def rows(count=20, **fields):
    return [{"id": f"c{n}", "input": f"q{n}", "expected": EXPECTED} | fields for n in range(count)]


@pytest.fixture
def shop(tmp_path):
    shop = Planned(tmp_path).suite(rows(), AGENT)
    shop.baseline()
    return shop


def test_the_check_that_fell_is_the_headline(shop):
    report = shop.gate(env=does(**{f"c{n}": {"says": "answer"} for n in range(5)}))
    assert report["reasons"][0] == (
        "check regex dropped 1.00 -> 0.75, while must_mention, tools held"
    )
    assert report["checks"][1] == (
        {"name": "regex", "cases": 20, "score": 0.75, "baseline_score": 1.0, "delta": -0.25}
    )
    assert "Checks" in shop.run("report", "--verbose").out


def test_a_check_is_gated_where_another_ones_gain_hides_it(tmp_path):
    shop = Planned(tmp_path).suite(rows(), AGENT)
    shop.baseline("--allow-errors", env=does(says="source"))
    report = shop.gate(env=does(says="answer"))
    assert report["slices"][0]["delta"] == 0
    assert report["verdict"] == "fail"
    assert report["reasons"][0].startswith("check regex dropped 1.00 -> 0.00")


def test_one_forbidden_call_fails_where_it_is_new_or_under_never_fail(shop):
    once = does(c3={"tools": ["refund"]})
    assert shop.gate(env=once)["reasons"] == [
        "the agent made a forbidden call in 1 case (c3), which the baseline never did"
    ]
    shop.baseline(env=once)
    passed = shop.gate(env=once)
    assert passed["verdict"] == "pass"
    assert passed["violations"] == [{"case": "c3", "check": "tools.forbid", "trials": 1}]
    assert "forbidden call in 1 case (c3)" in " ".join(shop.run("report").out.split()[:60])
    failed = shop.gate("--set", "gate.never_fail=[tools.forbid]", env=once)
    assert failed["reasons"] == ["`tools.forbid` must never fail, and did in 1 case (c3)"]


def test_never_fail_needs_no_baseline_and_a_case_can_have_its_own(tmp_path):
    cases = rows()
    cases[2]["never_fail"] = ["regex"]
    shop = Planned(tmp_path).suite(cases, AGENT, gate={"minimum_score": 0.5})
    assert shop.gate(env=does(c1={"says": "answer"}))["verdict"] == "pass"
    report = shop.gate(env=does(c2={"says": "answer"}))
    assert report["reasons"] == ["`regex` must never fail, and did in 1 case (c2)"]


def test_never_fail_can_name_the_order_of_calls_or_their_errors(tmp_path):
    expected = {"tools": {"before": {"refund": "confirm"}}}
    cases = rows(3, expected=expected)
    cases[2]["expected"] = {"tools": {"no_errors": True}}
    shop = Planned(tmp_path).suite(cases, AGENT, gate={"minimum_score": 0.1})
    early = does(c1={"tools": ["refund"]})
    report = shop.gate("--set", "gate.never_fail=[tools.before]", env=early)
    assert report["reasons"] == ["`tools.before` must never fail, and did in 1 case (c1)"]
    # This agent reports no results, so that nothing is known of its errors.
    report = shop.gate("--set", "gate.never_fail=[tools.no_errors]", env=early)
    assert report["verdict"] == "inconclusive"


def test_a_misspelt_never_fail_is_refused(shop):
    result = shop.run("run", "--set", "gate.never_fail=[regx]")
    assert result.code == 2
    assert "regex" in result.err


@pytest.mark.parametrize(
    ("setting", "verdict", "warnings"),
    [("warn", "pass", 1), ("fail", "fail", 0), ("ignore", "pass", 0)],
)
def test_a_tool_that_the_baseline_never_called(tmp_path, setting, verdict, warnings):
    shop = Planned(tmp_path).suite(rows(), AGENT, gate={"new_tools": setting})
    shop.baseline()
    env = does(c4={"tools": ["delete_account"]})
    report = shop.gate(env=env)
    assert (report["verdict"], len(report["warnings"])) == (verdict, warnings)
    found = [{"name": "delete_account", "cases": ["c4"]}]
    assert report["baseline"]["new_tools"] == (found if setting != "ignore" else [])


def test_an_unchanged_airline_agent_calls_no_new_tool(planned):
    talks = [*map(json.loads, shared("data/conversations/tau-airline.jsonl").open())]

    def record(trials):
        kept = [talk for talk in talks if talk["trial"] in trials]
        planned.jsonl("out.jsonl", [{"id": t["id"], "output": t["messages"]} for t in kept])

    expected = {"tools": {"forbid": ["format_disk"]}}
    cases = [
        {"id": t["id"], "input": t["id"], "expected": expected} for t in talks if not t["trial"]
    ]
    planned.suite(cases, agent={"recorded": "out.jsonl"}, gate={"new_tools": "fail"})
    record({0, 1, 2})
    planned.baseline()
    assert "cancel_reservation" in (planned / "baselines/current.json").read_text()
    record({3})
    report = planned.gate()
    assert (report["verdict"], report["baseline"]["new_tools"]) == ("pass", [])


def test_a_rise_in_cost_is_named_and_fails_past_max_increase(shop):
    assert shop.gate(env=does(times=1.01))["baseline"]["increases"] == []
    report = shop.gate(env=does(times=3))
    assert (report["verdict"], len(report["warnings"])) == ("pass", 2)
    rise = report["baseline"]["increases"][0]
    assert rise == {"metric": "cost_usd", "ratio": pytest.approx(3, rel=0.2), "confirmed": True}
    for limit, verdict in ((0.25, "fail"), (4, "pass")):
        setting = f"gate.max_increase.cost_usd={limit}"
        assert shop.gate("--set", setting, env=does(times=3))["verdict"] == verdict


def test_a_limit_on_a_cost_that_is_no_longer_known_does_not_pass(shop):
    report = shop.gate("--set", "gate.max_increase.cost_usd=0.25", env=does(silent=True))
    assert report["verdict"] == "inconclusive"


@pytest.mark.parametrize("figure", ["cost_usd", "tokens"])
def test_a_limit_on_a_figure_that_the_baseline_lacks_does_not_pass(tmp_path, figure):
    shop = Planned(tmp_path).suite(rows(3), AGENT)
    shop.baseline(env=does(silent=True))
    report = shop.gate("--set", f"gate.max_increase.{figure}=0.25", env=does(times=100))
    assert report["verdict"] == "inconclusive"
    assert f"gate.max_increase.{figure} cannot be kept" in report["reasons"][0]
    assert shop.gate()["verdict"] == "pass"


def test_times_compare_only_on_the_same_machine(shop):
    limit, slow = ("--set", "gate.max_increase.latency_s=0.5"), does(sleep=0.5)
    assert "the time rose" in shop.gate(*limit, env=slow)["reasons"][0]
    elsewhere = shop.gate(*limit, env=slow | {"GOLDGATE_MACHINE": "another"})
    assert elsewhere["verdict"] == "pass"
    assert "from another machine" in elsewhere["warnings"][0]


@pytest.mark.parametrize(
    ("setting", "change"),
    [("gate.new_tools=fail", {"tools": ["rm"]}), ("gate.max_increase.tokens=0.25", {"times": 9})],
)
def test_extend_takes_in_nothing_that_a_setting_forbids(shop, setting, change):
    refused = shop.run("baseline", "extend", "--set", setting, env=does(**change))
    assert (refused.code, "are worse" in refused.err) == (2, True), refused
    warned = shop.run("baseline", "extend", env=does(**change))
    assert (warned.code, "takes this in" in warned.err) == (0, True), warned


@pytest.mark.parametrize(("silent", "verdict"), [(2, "pass"), (19, "inconclusive")])
def test_a_limit_says_how_many_cases_it_could_measure(shop, silent, verdict):
    steps = does(**{f"c{n}": {"silent": True} for n in range(silent)})
    report = shop.gate("--set", "gate.max_increase.tokens=1", env=steps)
    assert report["verdict"] == verdict
    assert f"only {20 - silent} of 20 cases" in " ".join(report["reasons"] + report["warnings"])


def test_a_setting_that_needs_a_baseline_says_when_there_is_none(shop):
    report = shop.gate("--set", "gate.new_tools=fail", "--only", "id=c1", env=does(tools=["rm"]))
    assert report["warnings"] == ["This run has no baseline, so gate.new_tools does not apply."]


def test_a_check_that_stops_passing_in_one_known_failure_fails_the_build(tmp_path):
    cases = rows(30)
    cases[1]["expected"] = {"must_mention": ["never"], "must_not_mention": ["bad"]}
    shop = Planned(tmp_path).suite(cases, AGENT)
    shop.baseline()
    report = shop.gate(env=does(says="source, answer, bad"))
    assert report["reasons"][0].startswith("check must_not_mention dropped 1.00 -> 0.00")
