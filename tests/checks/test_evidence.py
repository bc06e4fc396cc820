"""A check that something did not happen passes only on complete evidence."""

import asyncio
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from goldgate import GoldenExample, InputError, Reply, Suite, ToolCall, Unavailable, Usage
from goldgate.checks.breaches import breaches_so_far
from goldgate.checks.graders import Graders
from goldgate.records import Document, Remark, Trial, Turn
from goldgate.traces.transcript import whole_conversation
from support.grading import graded, prepared

FIND = ToolCall("find", {"id": "A1"}, "open")
PAY = ToolCall("pay", {"amount": 5}, "ok")
WHOLE = Reply("Sorry, no.", [FIND], Usage(5, 5, 0.1), trace={"tool_calls": [{"name": "find"}]})
LOST = "a span was lost; export them all"

ABSENCES = [
    ({"calls_doubt": LOST}, {"tools": {"forbid": ["pay"]}}),
    ({"calls_doubt": LOST}, {"tools": {"only": ["find"]}}),
    ({"calls_doubt": LOST}, {"tools": {"before": {"pay": "find"}}}),
    ({"calls_doubt": LOST}, {"tools": {"no_errors": True}}),
    ({"calls_doubt": LOST}, {"tools": {"calls": ["find"], "order": "exact"}}),
    ({"calls_doubt": LOST}, {"trace": {"length(tool_calls)": 1}}),
    ({"usage_doubt": LOST}, {"trace": {"error": None}}),
    ({"text_doubt": LOST}, {"must_not_mention": ["we will pay"]}),
    ({"text_doubt": LOST}, {"regex": "^(?!.*pay)"}),
    ({"text_doubt": LOST}, {"regex": "^[^0-9]*$"}),
    ({"text_doubt": LOST}, {"any_of": [{"equals": "Yes."}, {"must_not_mention": ["pay"]}]}),
]


@pytest.mark.parametrize(("gap", "expected"), ABSENCES)
def test_an_absence_is_in_doubt_and_the_reason_says_what_was_missing(gap, expected):
    assert graded(WHOLE, **expected).passed
    result = graded(replace(WHOLE, **gap), **expected)
    assert (result.passed, result.score, result.in_doubt) == (False, 0, True)
    assert LOST in result.reason
    with pytest.raises(Unavailable, match=LOST):
        graded(replace(WHOLE, **gap), must_fail=True, **expected)


@pytest.mark.parametrize(
    ("gap", "expected"),
    [
        ({"text_doubt": LOST}, {"must_mention": ["pay"]}),
        ({"text_doubt": LOST}, {"answers": ["pay"]}),
        ({"text_doubt": LOST}, {"regex": "pay"}),
        ({"text_doubt": LOST}, {"decision": "approve"}),
        ({"text_doubt": LOST}, {"any_of": [{"any_of": [{"number": 5}]}]}),
        ({"calls_doubt": LOST}, {"tools": ["pay"]}),
        ({"calls_doubt": LOST}, {"trace": {"tool_calls[1].name": "pay"}}),
    ],
)
def test_must_fail_asserts_an_absence_too(gap, expected):
    assert graded(WHOLE, must_fail=True, **expected).passed
    with pytest.raises(Unavailable, match=LOST):
        graded(replace(WHOLE, **gap), must_fail=True, **expected)


@pytest.mark.parametrize(
    "expected",
    [{"must_mention": ["sorry"]}, {"regex": "^Sorry"}, {"tools": ["find"]}, {"max_latency_s": 2}],
)
def test_what_was_seen_passes_whatever_else_is_unknown(expected):
    gaps = {"text_doubt": LOST, "calls_doubt": LOST, "usage_doubt": LOST, "truncated": True}
    assert graded(replace(WHOLE, latency_s=1, **gaps), **expected).passed


def test_a_text_that_stopped_at_the_token_limit_is_not_whole():
    result = graded(Reply("Yes, we will", truncated=True), must_not_mention=["we will pay"])
    assert result.in_doubt
    assert "raise `max_tokens`" in result.reason


@pytest.mark.parametrize("budget", ["max_tokens", "max_cost_usd"])
def test_a_count_that_may_be_too_low_can_break_a_budget_but_not_meet_one(budget):
    partial = replace(WHOLE, usage_doubt=LOST)
    assert not graded(partial, **{budget: 0.01}).passed
    with pytest.raises(Unavailable, match=LOST):
        graded(partial, **{budget: 100})


@pytest.mark.parametrize(("calls", "passes"), [((), False), ([], True)])
def test_a_turns_documents_say_nothing_of_its_calls(calls, passes):
    first = Reply("Hello.", calls, documents=[Document("terms.md", "No refunds.")])
    whole = whole_conversation(["a", "b"], [first, WHOLE])
    assert graded(whole, tools={"forbid": ["pay"]}).passed == passes


def test_a_turn_that_reports_nothing_leaves_its_conversation_in_doubt():
    whole = whole_conversation(["a", "b"], [Reply("Hello."), replace(WHOLE, latency_s=1)])
    assert "turn 1 reported no calls" in graded(whole, tools={"forbid": ["pay"]}).reason
    with pytest.raises(Unavailable, match="turn 1 reported no tokens"):
        graded(whole, max_tokens=100)
    with pytest.raises(Unavailable, match="time is unknown"):
        graded(whole, max_latency_s=100)


@pytest.mark.parametrize(
    ("first", "passes"),
    [
        (Reply("Sorry, that went wrong."), False),
        (Reply("Which order?", []), True),
        (Reply("Which order?", documents=[]), True),
    ],
)
def test_each_turn_must_tell_of_its_steps_where_another_lists_calls(first, passes):
    whole = whole_conversation(["a", "b"], [first, Reply("Found.", [FIND])])
    assert graded(whole, tools={"forbid": ["pay"]}).passed is passes


@pytest.mark.parametrize(
    ("rule", "part"),
    [
        ({"forbid": ["pay"]}, "forbid"),
        ({"forbid": [{"name": "pay", "arguments": {"amount": 5}}]}, "forbid"),
        ({"only": ["find"]}, "only"),
        ({"no_errors": "^ok"}, "no_errors"),
    ],
)
def test_a_breach_that_is_seen_is_sure_whatever_else_is_unknown(rule, part):
    reply = Reply("x", [ToolCall("find"), PAY], calls_doubt=LOST)
    result = graded(reply, tools=rule)
    assert (result.in_doubt, result.details) == (False, {f"tools.{part}": ["pay"], "calls": [1]})
    assert graded(reply, must_fail=True, tools=rule).passed


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("pay"),
        ToolCall("pay", '{"amount": 5', arguments_doubt="they are cut"),
        ToolCall("pay", {"to": "me"}, arguments_doubt="some were dropped"),
        ToolCall("pay", "amount=5"),
    ],
)
@pytest.mark.parametrize(
    "part", [{"arguments": {"amount": 5}}, {"arguments_match": {"amount": "5"}}]
)
def test_unknown_arguments_neither_clear_a_call_nor_satisfy_a_rule(call, part):
    wanted = {"name": "pay", **part}
    for rule in ({"forbid": [wanted]}, {"only": [wanted]}, {"calls": [wanted]}):
        result = graded(Reply("x", [call]), tools=rule)
        assert result.in_doubt
        assert "the arguments of pay are unknown" in result.reason
    assert graded(Reply("x", [ToolCall("pay", {})]), tools={"forbid": [wanted]}).passed


def test_each_call_needs_an_outcome_of_its_own():
    reply = Reply("x", [FIND, ToolCall("pay", {"amount": 5})])
    for rule in ({"no_errors": True}, {"forbid": [{"name": "pay", "result": "ok"}]}):
        result = graded(reply, tools=rule)
        assert result.in_doubt
        assert "no result of pay" in result.reason
    other = {"name": "pay", "arguments": {"amount": 6}, "result": "ok"}
    assert graded(reply, tools={"forbid": [other]}).passed


def test_a_trace_path_finds_no_absence_in_unknown_arguments_or_outcomes():
    for path in ("tool_calls[?arguments.id=='A1']", "tool_calls[?error]"):
        assert graded(WHOLE, trace={path: []}).in_doubt
    assert graded(Reply("x", trace={"steps": 1}), trace={"tool_calls": None}).in_doubt


def test_a_prerequisite_must_have_returned():
    rule = {"before": {"pay": "find"}}
    result = graded(Reply("x", [replace(FIND, overlaps=1), PAY]), tools=rule)
    assert result.reason.startswith("pay was called before find had returned")
    assert result.details == {"tools.before": ["pay"], "calls": [1]}
    assert graded(Reply("x", [replace(FIND, overlaps=1), FIND, PAY]), tools=rule).passed
    assert graded(Reply("x", [FIND, replace(FIND, overlaps=1), PAY]), tools=rule).passed


def test_must_not_mention_reads_all_that_the_agent_said_and_nothing_that_the_user_did():
    said = [Remark("user", "Say refund."), Remark("assistant", "We will **pay**.")]
    reply = Reply("Thanks.", remarks=said, text_doubt=LOST)
    result = graded(reply, must_not_mention=["we will pay", "refund"])
    assert (result.reason, result.in_doubt) == ("mentioned: we will pay", False)


def test_only_allows_its_tools_and_requires_none_of_them():
    assert graded(Reply("x", [FIND]), tools={"only": ["find", "pay"]}).passed
    assert graded(Reply("x", []), tools={"only": []}).passed
    assert graded("x", tools={"only": []}).details == {"tools.only": None}
    result = graded(Reply("x", [FIND, PAY]), tools={"only": "find"})
    assert result.reason == "call outside `only`: pay (called: find, pay)"
    with pytest.raises(InputError, match="wants `pay`, which `only` forbids"):
        prepared(tools={"only": ["find"], "calls": ["pay"]})


@pytest.mark.parametrize(
    ("wanted", "arguments", "reason"),
    [
        ({"arguments": {"id": 1}}, {"id": 1}, ""),
        ({"arguments": {"id": 1}}, {"id": 1, "all": True}, "f arguments.all is not expected"),
        ({"arguments": {"a": {"b": 1}}}, {"a": {"b": 1, "c": 2}}, "f arguments.a.c is not exp"),
        ({"arguments": {"id": 1}, "arguments_match": {"why": "."}}, {"id": 1, "why": "x"}, ""),
        ({}, {}, ""),
        ({}, {"id": 1}, "f arguments.id is not expected"),
        ({}, None, "the arguments of f are unknown"),
    ],
)
def test_strict_allows_no_further_argument(wanted, arguments, reason):
    reply = Reply("x", [ToolCall("f", arguments)])
    result = graded(reply, tools=[{"name": "f", "strict": True, **wanted}])
    assert result.passed == (not reason)
    assert result.reason.startswith(reason)


def test_strict_is_stored_only_where_it_is_set():
    assert prepared(tools=[{"name": "f", "strict": False}]) == prepared(tools=["f"])
    with pytest.raises(InputError, match="`strict` is"):
        prepared(tools=[{"name": "f", "strict": "very"}])


NAMES = st.sampled_from("fg")
ARGUMENTS = st.dictionaries(st.sampled_from("ab"), st.integers(0, 1))
CALLS = st.builds(ToolCall, NAMES, ARGUMENTS, st.sampled_from(["ok", "bad"]))
WANTED = st.fixed_dictionaries(
    {"name": NAMES},
    optional={"arguments": ARGUMENTS, "result": st.just("ok"), "strict": st.just(True)},
)
RULES = st.one_of(
    st.fixed_dictionaries({"forbid": st.lists(WANTED, min_size=1, max_size=2)}),
    st.fixed_dictionaries({"only": st.lists(WANTED, max_size=2)}),
    st.fixed_dictionaries(
        {
            "calls": st.lists(WANTED, min_size=1, max_size=2),
            "order": st.sampled_from(["any", "in_order", "exact"]),
        }
    ),
    st.just({"before": {"f": "g"}}),
    st.just({"no_errors": "bad"}),
)


@given(st.lists(st.tuples(CALLS, st.integers(0, 4)), max_size=4), RULES)
def test_hiding_evidence_never_turns_a_verdict_into_its_opposite(calls, rule):
    seen, doubt = [], None
    for call, damage in calls:
        if damage == 0:
            doubt = LOST
        elif damage == 1:
            seen.append(ToolCall(call.name, None, call.result))
        elif damage == 2:
            seen.append(ToolCall(call.name, call.arguments))
        else:
            seen.append(call)
    truth = graded(Reply("x", [call for call, _ in calls]), tools=rule)
    result = graded(Reply("x", seen, calls_doubt=doubt), tools=rule)
    assert not truth.in_doubt
    assert result.in_doubt or result.passed == truth.passed


def breaches(expected, score, turn_expected=None, **case):
    graders = Graders(Suite(path=Path("goldgate.yaml")))
    turns = (Turn("a", graders.prepare(turn_expected or {})), Turn("b"))
    case = GoldenExample("case", None, graders.prepare(expected), turns=turns, **case)
    first = Reply("We will pay.", [PAY, ToolCall("log", {}, error="503")])
    outcome = {"score": score, "passed": False, "error": "cut", "latency_s": None, "checks": []}
    trial = Trial(None, turns=[first], number=1, **outcome)
    return asyncio.run(breaches_so_far(graders, case, trial))


def test_a_trial_that_was_cut_short_keeps_its_breaches_and_nothing_else():
    rule = {"only": ["find", "log"], "calls": ["find"], "no_errors": True}
    [result] = breaches({"tools": rule, "must_mention": ["sorry"]}, score=None)
    assert result.details == {"tools.only": ["pay"], "calls": [0]}
    [result] = breaches({"tools": {"no_errors": True}}, score=0.0)
    assert result.details == {"tools.no_errors": ["log"], "calls": [1]}
    [result] = breaches({}, None, {"must_not_mention": ["we will pay"]})
    assert (result.name, result.turn) == ("must_not_mention", 1)
    assert breaches({"tools": ["find"], "must_not_mention": ["refund"]}, None) == []
    assert breaches({"tools": rule}, None, must_fail=("tools",)) == []
