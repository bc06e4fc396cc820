import json
from collections import Counter
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate import GoldenExample, InputError, Reply, Suite, ToolCall
from goldgate.agents.replies import as_reply
from goldgate.checks.graders import Graders
from support.grading import graded, prepared
from support.project import shared

CATS = {"name": "search", "arguments": {"q": "cats"}}
REPLY = Reply("x", [ToolCall("search", {"q": "cats", "n": 1}), ToolCall("book"), ToolCall("pay")])


@pytest.mark.parametrize(
    "rule",
    [
        "search",
        ["pay", "search"],
        [CATS],
        '[{"name": "search", "arguments": {"n": 1.0}}]',
        {"calls": ["search", "pay"], "order": "in_order"},
        {"calls": ["search", "pay"], "order": True},
        {"calls": ["search", "book", "pay"], "order": "exact"},
        {"forbid": ["refund", {"name": "search", "arguments": {"q": "dogs"}}]},
    ],
)
def test_calls_that_meet_the_rule_pass(rule):
    assert graded(REPLY, tools=rule).passed


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (["refund"], "missing call: refund"),
        (["Search"], "missing call: Search"),
        (["search", "search"], "missing call: search, made 1 of 2 times"),
        ([CATS | {"arguments": {"q": "dogs"}}], 'search arguments.q: expected "dogs", got "cats"'),
        ([CATS | {"arguments": {"n": True}}], "search arguments.n: expected true, got 1"),
        ({"calls": ["pay", "search"], "order": "in_order"}, "wrong order: expected pay, search"),
        (
            {"calls": ["pay", "book", "search"], "order": "exact"},
            "wrong order: expected pay, book, search",
        ),
        ({"calls": ["search", "pay"], "order": "exact"}, "unexpected calls: book"),
        ({"calls": [], "order": "exact"}, "unexpected calls: search, book, pay"),
        ({"calls": ["search"], "forbid": ["pay"]}, "forbidden call: pay"),
    ],
)
def test_a_failure_says_what_differs_and_what_was_called(rule, reason):
    result = graded(REPLY, tools=rule)
    assert (result.passed, result.reason) == (False, f"{reason} (called: search, book, pay)")


ARGUMENTS = st.lists(st.dictionaries(st.sampled_from("ab"), st.integers(0, 1)), max_size=4)


@given(ARGUMENTS.filter(bool), ARGUMENTS)
def test_it_passes_exactly_when_each_wanted_call_can_have_a_call_of_its_own(wanted, made):
    possible = any(
        all(each.items() <= call.items() for each, call in zip(wanted, choice, strict=True))
        for choice in permutations(made, len(wanted))
    )
    reply = Reply("x", [ToolCall("f", arguments) for arguments in made])
    rule = [{"name": "f", "arguments": arguments} for arguments in wanted]
    assert graded(reply, tools=rule).passed == possible


def test_forbid_needs_the_agent_to_say_what_it_called():
    rule = {"forbid": ["pay"]}
    assert graded(Reply("x", []), tools=rule).passed
    assert not graded("x", tools=rule).passed
    assert not graded(Reply("x", trace={"steps": 3}), tools=rule).passed


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ([], "checks nothing"),
        ({}, "checks nothing"),
        ([""], "checks nothing"),
        ({"forbids": ["a"]}, "did you mean `forbid`"),
        ({"calls": ["a"], "order": "exactly"}, "did you mean `exact`"),
        ([{"name": "a", "argumnets": {}}], "did you mean `arguments`"),
        ([{"arguments": {}}], "no `name`"),
        ({"no_errors": False}, "checks nothing"),
        ({"no_errors": "("}, "not a valid pattern"),
        ({"no_errors": "yes"}, "write true"),
        ({"before": ["a", "b"]}, "map each tool"),
        ({"before": {"a": "a"}}, "before itself"),
        ([{"name": "a", "result": None}], "checks nothing"),
        ([{"name": "a", "arguments_match": {"n": 5}}], "give a pattern in quotes"),
        ([{"name": "a", "arguments_match": {"a-b": "x"}}], "not a JMESPath"),
    ],
)
def test_a_wrong_rule_is_refused(rule, message):
    with pytest.raises(InputError, match=message):
        prepared(tools=rule)


def made(*names):
    return Reply("x", [ToolCall(name) for name in names])


@pytest.mark.parametrize(
    ("names", "early"),
    [
        ([], None),
        (["find"], None),
        (["find", "ask", "cancel", "cancel"], None),
        (["cancel"], [0]),
        (["ask", "cancel", "find", "cancel"], [1]),
        (["find", "cancel"], [1]),
    ],
)
def test_each_call_needs_its_prerequisites_before_it(names, early):
    result = graded(made(*names), tools={"before": {"cancel": ["find", "ask"]}})
    assert result.passed == (early is None)
    assert result.details == (early and {"tools.before": ["cancel"], "calls": early})


ENDED = Reply(
    "Cancelled.",
    [
        ToolCall("find", {"q": "Red shoes"}, '{"status": "open", "total": 19.99}'),
        ToolCall("count", {"filter": {"$regex": "^a"}, "share": 1.1}, "3"),
        ToolCall("refund", {"amount": "20"}, "Error: no such card"),
        ToolCall("log", {}, ""),
    ],
)
FAILED = Reply("Cancelled.", [ToolCall("find", {}, ""), ToolCall("cancel", error="locked")])


def test_no_errors_reads_errors_and_results_that_match_its_pattern():
    assert graded(ENDED, tools={"no_errors": True}).passed
    assert graded(Reply("x", []), tools={"no_errors": True}).passed
    result = graded(ENDED, tools={"no_errors": "^Error"})
    assert result.reason.startswith('refund failed: "Error: no such card"')
    assert result.details == {"tools.no_errors": ["refund"], "calls": [2]}
    for value in (True, "true", "^Error"):
        assert graded(FAILED, tools={"no_errors": value}).reason.startswith('cancel failed: "lock')


NEAR = {"value": 20, "tolerance": 0.01}


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ({"name": "find", "result": {"status": "open"}}, None),
        ({"name": "find", "result": {"status": "paid"}}, 'find result.status: expected "paid"'),
        ({"name": "count", "result": 3}, None),
        ({"name": "count", "result": "3"}, None),
        ({"name": "count", "result": 4}, "count result: expected 4, got 3"),
        ({"name": "log", "result": "ok"}, 'log result: expected "ok", got ""'),
        ({"name": "find", "result_match": {"total": NEAR}}, None),
        ({"name": "refund", "result_match": "^Refunded"}, "refund result: no match for /^Ref"),
        ({"name": "find", "arguments_match": {"q": "(?i)^red"}}, None),
        ({"name": "find", "arguments_match": {"q": "^red"}}, "find arguments.q: no match"),
        ({"name": "find", "arguments_match": {"size": ".*"}}, "find arguments.size is missing"),
        ({"name": "find", "arguments_match": {"q": NEAR}}, "find arguments.q: expected 20 within"),
        ({"name": "refund", "arguments_match": {"amount": NEAR}}, None),
        ({"name": "count", "arguments_match": {"share": {"value": 1, "tolerance": 0.1}}}, None),
        ({"name": "count", "arguments": {"filter": {"$regex": "^a"}}}, None),
        ({"name": "find", "arguments": {"q": {"regex": "Red"}}}, "find arguments.q: expected {"),
    ],
)
def test_a_call_is_wanted_or_forbidden_by_its_result_a_pattern_or_a_tolerance(call, reason):
    result = graded(ENDED, tools=[call])
    assert result.passed == (reason is None)
    assert result.reason.startswith(reason or "")
    assert graded(ENDED, tools={"forbid": [call]}).passed != result.passed


def test_a_call_that_failed_has_no_result():
    result = graded(FAILED, tools=[{"name": "cancel", "result_match": ".*"}])
    assert result.reason.startswith('cancel failed: "locked"')


@pytest.mark.parametrize(
    ("rule", "details"),
    [
        ({"no_errors": True}, {"tools.no_errors": None}),
        ({"no_errors": "^Error"}, {"tools.no_errors": None}),
        ({"calls": [{"name": "pay", "result": "ok"}]}, None),
        ({"forbid": [{"name": "pay", "result_match": "ok"}]}, {"tools.forbid": None}),
    ],
)
def test_results_that_were_never_reported_do_not_pass(rule, details):
    result = graded(REPLY, tools=rule)
    assert (result.passed, result.details) == (False, details)
    assert "the agent reported no result of" in result.reason


def test_a_call_that_cannot_be_read_may_be_an_error_or_a_prerequisite():
    reply = Reply("x", [ToolCall("cancel", {}, "ok")], calls_doubt="a part is unread")
    result = graded(reply, tools={"before": {"cancel": "find"}, "no_errors": True})
    assert not result.passed
    assert result.details == {"tools.before": None, "tools.no_errors": None}


def test_a_rule_with_none_of_the_later_parts_is_stored_as_ever():
    stored = {"calls": [CATS, {"name": "pay"}], "order": "any", "forbid": []}
    assert prepared(tools={"calls": [CATS, "pay"], "no_errors": False}) == {"tools": stored}


def test_real_conversations_give_their_published_counts():
    lines = shared("data/conversations/tau-airline.jsonl").read_text().splitlines()
    rules = {
        "no errors": {"no_errors": True},
        "never cancels": {"forbid": "cancel_reservation"},
        "reservation first": {"before": {"cancel_reservation": "get_reservation_details"}},
        "user first": {"before": {"cancel_reservation": "get_user_details"}},
    }
    graders = Graders(Suite(path=Path("goldgate.yaml")))
    case = GoldenExample("case", "", {})
    breaches, errors, unfinished = Counter(), 0, 0
    for line in lines:
        messages = json.loads(line)["messages"]
        reply = as_reply(Reply(None, trace=messages), asked=messages[:1])
        errors += sum(call.error is not None for call in reply.tool_calls)
        unfinished += reply.calls_doubt is not None
        for name, rule in rules.items():
            result = graders["tools"].check(case, reply, graders["tools"].prepare(rule))
            breaches[name] += not result.passed and not result.in_doubt
            assert reply.calls_doubt or not result.in_doubt
    assert list(breaches.values()) == [36, 46, 2, 15]
    assert errors == 73
    assert unfinished == 3  # These stop at a tool's result, before the agent has answered.


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ({"id": 7, "errors": ["card declined"]}, "doubt"),
        ('{"took": 3, "errors": true}', "doubt"),
        ([{"type": "text", "text": '{"id": 7, "errors": "declined"}'}], "doubt"),
        ({"errors": {"card": ["is declined"]}}, "fail"),
        ({"id": 7, "errors": []}, "pass"),
        ({"requests": 90, "errors": 2}, "pass"),
        ({"ok": True, "errors": ["unused import"]}, "pass"),
    ],
)
def test_errors_beside_other_fields_leave_no_errors_in_doubt(result, outcome):
    reply = as_reply(Reply("x", [ToolCall("pay", {}, result)]))
    graded_as = graded(reply, tools={"no_errors": True})
    assert (graded_as.passed, graded_as.in_doubt) == (outcome == "pass", outcome == "doubt")


def test_a_result_with_errors_as_its_data_can_still_be_matched():
    reply = as_reply(Reply("x", [ToolCall("lint", {}, {"file": "a.py", "errors": ["unused"]})]))
    assert graded(reply, tools=[{"name": "lint", "result": {"errors": ["unused"]}}]).passed
