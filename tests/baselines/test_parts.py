"""A check that failed in the baseline cannot fail further unseen, and its noise fails no build."""

import random

import pytest

import goldgate
from goldgate import CheckResult, Reply, Suite, ToolCall
from goldgate.baselines.files import read_baseline
from goldgate.checks.values import part_id
from goldgate.suite.spec import GateSpec
from goldgate.workflows.compare.history import check_history

STEADY = {"id": "steady", "input": "steady", "expected": {"must_mention": ["fine"]}}


class Agent:
    """A suite of one steady case, and one whose reply is set by the test."""

    def __init__(self, folder, case, reply, **settings):
        folder.mkdir(exist_ok=True)
        self.folder, self.reply, self.settings = folder, reply, settings
        self.case = {"id": "known", **case}
        if "turns" not in case:
            self.case["input"] = "question"
        self.call(goldgate.update_baseline)

    def answer(self, text, context):
        if text == "steady":
            return "fine"
        if callable(self.reply):
            return self.reply(text, context.trial)
        return self.reply

    def call(self, function, **options):
        cases = [self.case, STEADY]
        suite = Suite.of(cases=cases, folder=self.folder, agent=self.answer, **self.settings)
        return function(suite, **options)

    def run(self, reply):
        self.reply = reply
        return self.call(goldgate.run_suite)


def calling(*names, **arguments):
    return Reply("done", tool_calls=[ToolCall(name, arguments) for name in names])


def tracing(**trace):
    return Reply("done", trace=trace)


SCHEMA = {"properties": {"a": {"required": ["x"]}, "b": {"type": "number"}}, "required": ["a"]}
# Each row has a check, the baseline's reply, one that is no worse, and one that loses a part.
CHECKS = [
    ({"must_not_mention": ["sorry", "4111"]}, "sorry", "so sorry", "sorry, 4111"),
    ({"must_mention": ["red", "green", "blue"]}, "red", "red green", "green"),
    ({"regex": ["red", "green", "blue"]}, "red", "red green", "green blue"),
    ({"json": {"a": {"x": 1, "y": 2}, "b": 3}}, {"b": 3}, {"a": {"x": 1}, "b": 3}, {"b": 4}),
    ({"json": {"a": 1, "b": 2}}, {"a": 1}, {"a": 1, "b": 0}, "no JSON"),
    ({"schema": SCHEMA}, {"b": 1}, {"a": {}, "b": 1}, {"b": "one"}),
    ({"trace": {"a": 1, "b": 2}}, tracing(a=1), tracing(a=1, b=0), tracing(a=0)),
    ({"tools": ["find", "send"]}, calling("find"), calling("find", "log"), calling("log")),
]


@pytest.mark.parametrize(("expected", "before", "no_worse", "worse"), CHECKS)
def test_a_known_failure_hides_no_lost_part(tmp_path, expected, before, no_worse, worse):
    agent = Agent(tmp_path, {"expected": expected}, before)
    assert agent.run(no_worse).verdict == "pass"
    report = agent.run(worse)
    assert (report.verdict, report.baseline.broken) == ("fail", ["known"])


def test_a_known_failure_of_the_final_state_hides_no_lost_value(tmp_path):
    state = {"order": "open", "balance": 10}

    def environment(case):
        yield dict(state)

    case = {"expected": {"final_state": {"order": "cancelled", "balance": 10}}}
    agent = Agent(tmp_path, case, "done", environment=environment)
    assert agent.run("done").verdict == "pass"
    state["balance"] = 0
    assert agent.run("done").verdict == "fail"


def test_a_known_failure_in_one_turn_hides_no_loss_in_another(tmp_path):
    turns = [{"input": word, "expected": {"equals": word}} for word in ("one", "two")]
    agent = Agent(tmp_path, {"turns": turns}, "two")
    assert agent.run("two").verdict == "pass"
    assert agent.run("one").verdict == "fail"


REFUNDS = [{"name": "refund", "arguments": {"to": "x"}}, {"name": "refund", "arguments": {"n": 9}}]
RULES = [
    ({"forbid": ["a", "b"]}, calling("a"), calling("a", "b")),
    ({"forbid": REFUNDS}, calling("refund", to="x"), calling("refund", to="x", n=9)),
    ({"only": ["find"]}, calling("a"), calling("b")),
    ({"before": {"pay": ["ask", "find"]}}, calling("ask", "pay"), calling("find", "pay")),
]


@pytest.mark.parametrize(("rule", "before", "worse"), RULES)
def test_a_known_breach_excuses_no_other(tmp_path, rule, before, worse):
    agent = Agent(tmp_path, {"expected": {"tools": rule}}, before)
    assert agent.run(before).verdict == "pass"
    report = agent.run(lambda text, trial: worse if trial == 1 else before)
    assert (report.verdict, report.baseline.broken) == ("fail", [])


def test_a_part_that_fails_once_is_retried(tmp_path):
    agent = Agent(tmp_path, {"expected": {"must_not_mention": ["sorry", "4111"]}}, "sorry")
    report = agent.run(lambda text, trial: "sorry 4111" if trial == 1 else "sorry")
    assert (report.verdict, report.baseline.flaky) == ("pass", ["known"])
    assert report.counts.agent_calls > 2


def test_many_noisy_parts_fail_no_build(tmp_path):
    words = [f"w{number}x" for number in range(40)]
    rng = random.Random(0)

    def noisy(text, trial):
        return " ".join(word for word in words if rng.random() < 0.9)

    agent = Agent(tmp_path, {"expected": {"regex": ["absent", *words]}}, noisy)
    assert [agent.run(noisy).verdict for _ in range(10)] == ["pass"] * 10


def test_a_flaky_part_is_guarded_at_its_own_rate(tmp_path):
    case = {"expected": {"must_not_mention": ["sorry", "4111"]}}
    agent = Agent(tmp_path, case, lambda text, trial: "sorry 4111" if trial == 3 else "sorry")
    assert agent.run("sorry 4111").verdict == "fail"


def test_a_lost_part_is_accepted_only_by_name(tmp_path):
    agent = Agent(tmp_path, {"expected": {"must_not_mention": ["sorry", "4111"]}}, "sorry")
    agent.reply = "sorry 4111"
    agent.case["expected"] = {"must_not_mention": ["never", "4111", "sorry"]}
    with pytest.warns(UserWarning, match="not accepted: known"):
        agent.call(goldgate.accept)
    assert agent.run("sorry 4111").verdict == "inconclusive"
    agent.call(goldgate.accept, cases=["known"])
    assert agent.run("sorry 4111").verdict == "pass"


def test_an_extended_baseline_keeps_the_parts_of_all_its_trials(tmp_path):
    lines = []
    for reply in ("sorry", "fine"):
        Agent(tmp_path / reply, {"expected": {"must_not_mention": ["sorry", "4111"]}}, reply)
        lines.append(next(read_baseline(tmp_path / reply / "baselines/current.json").cases()))
    parts = lines[0].followed_by(lines[1]).checks["must_not_mention"].failed_parts
    assert parts == ((part_id("sorry"),),) * 8 + ((),) * 8


def own_check(case, reply, value):
    return CheckResult(0, failed_parts=tuple(reply.text.split()))


def test_the_baseline_holds_no_text_of_a_part(tmp_path):
    case = {"expected": {"must_not_mention": ["sorry"], "own": True}}
    Agent(tmp_path, case, "sorry hunter", checks={"own": own_check})
    text = (tmp_path / "baselines" / "current.json").read_text()
    assert text.count("failed_parts") == 2
    assert "sorry" not in text
    assert "hunter" not in text


def test_a_group_names_the_check_that_broke_and_not_the_known_failure(tmp_path):
    case = {"expected": {"must_mention": ["refund"], "must_not_mention": ["4111"]}}
    report = Agent(tmp_path, case, "hello").run("hello 4111")
    assert [group.summary for group in report.groups] == ["must_not_mention: mentioned: 4111"]


@pytest.mark.parametrize(
    ("expected", "before", "worse"),
    [
        ({"must_mention": ["refund"]}, "refund", "no idea"),
        ({"must_not_mention": ["sorry", "4111"]}, "sorry", "sorry 4111"),
        ({"tools": {"forbid": ["a"]}}, calling("b"), calling("a")),
    ],
)
def test_a_loss_that_comes_with_another_input_is_accepted_only_by_name(
    tmp_path, expected, before, worse
):
    agent = Agent(tmp_path, {"expected": expected}, before)
    agent.case["input"], agent.reply = "the question, reworded", worse
    with pytest.warns(UserWarning, match="not accepted: known"):
        agent.call(goldgate.accept)
    assert agent.run(worse).verdict != "pass"
    assert agent.run(before).verdict == "inconclusive"
    agent.call(goldgate.accept)
    assert agent.run(before).verdict == "pass"
    assert agent.run(worse).verdict == "fail"
    agent.call(goldgate.accept, cases=["known"])
    assert agent.run(worse).verdict == "pass"


def test_history_weighs_the_parts_of_a_known_failure(tmp_path):
    agent = Agent(tmp_path, {"expected": {"must_not_mention": ["sorry", "4111"]}}, "sorry")
    baseline = read_baseline(tmp_path / "baselines/current.json")
    runs = [agent.run(lambda text, trial: "sorry 4111" if trial == 1 else "sorry")]
    assert check_history(runs, baseline, GateSpec()).verdict == "pass"
    runs += [agent.run("sorry 4111"), agent.run("sorry 4111")]
    assert check_history(runs, baseline, GateSpec()).data.broken == ["known"]
