import pytest

from goldgate import InputError, Reply, Unavailable
from goldgate.traces.reading import complete_reply
from support.grading import graded, prepared
from support.spans import chat, jaeger, otlp, tool

REPLY = Reply("x", trace={"steps": [{"name": "plan", "ok": True}, {"name": "act"}], "answer": 1})


@pytest.mark.parametrize(
    "values",
    [
        {"steps[0].name": "plan", "length(steps)": 2},
        {"steps[].name": ["plan", "act"]},
        {"steps[0]": {"ok": True}},
        {"error": None},
        '{"answer": 1}',
    ],
)
def test_values_that_are_there_pass(values):
    assert graded(REPLY, trace=values).passed


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"steps[1].name": "plan"}, 'steps[1].name: expected "plan", got "act"'),
        ({"steps[0].ok": 1}, "steps[0].ok: expected 1, got true"),
        ({"verdict": "PASS"}, 'verdict is missing; expected "PASS"'),
        ({"length(verdict)": 0}, "length(verdict): In function length()"),
    ],
)
def test_a_failure_names_the_path(values, reason):
    result = graded(REPLY, trace=values)
    assert not result.passed
    assert result.reason.startswith(reason)


@pytest.mark.parametrize("container", [list, otlp, jaeger])
def test_the_same_paths_serve_every_container(container):
    trace = container([chat("a", text="Hi"), tool("b", arguments={"q": "cats"}, name="run")])
    values = {
        "tool_calls[0].arguments.q": "cats",
        "usage.output_tokens": 5,
        "contains(answer, 'H')": True,
        "spans[?name=='run'].attributes.\"gen_ai.tool.name\"": ["search"],
    }
    assert graded(Reply("x", trace=trace), trace=values).reason == ""


def test_a_time_that_no_clock_gives_spoils_nothing():
    trace = [chat("a") | {"end_time": 10**400}]
    assert graded(Reply("x", trace=trace), trace={"spans[0].duration_s": 0}).passed


def test_the_raw_trace_stays_within_reach():
    assert graded(Reply("x", trace=[chat("a")]), trace={"[0].span_id": "a"}).passed


@pytest.mark.parametrize("trace", [None, {}])
def test_it_never_passes_without_a_trace(trace):
    result = graded(Reply({"error": None}, trace=trace), trace={"error": None})
    assert not result.passed
    assert "no trace" in result.reason


def test_must_fail_does_not_turn_a_missing_trace_into_a_pass(project):
    checks = {"trace": {"a": 1}, "tools": ["a"]}
    cases = [{"input": key, "expected": {key: checks[key]}, "must_fail": [key]} for key in checks]
    report = project.suite(cases).json("run")
    assert [case["status"] for case in report["cases"]] == ["ungraded", "ungraded"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "checks nothing"),
        ({"a[": 1}, "not a JMESPath"),
        ({"lenght(a)": 1}, "did you mean `length`"),
    ],
)
def test_a_wrong_path_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        prepared(trace=values)


@pytest.mark.parametrize(
    ("path", "passes"),
    [
        ("refunds", True),
        ("orders.B2", True),
        ("orders.A1.refund", True),
        ("orders.A1.items[0]", True),
        ("log[?kind=='refund'] | [0]", True),
        ("ordrs.A1", False),
        ("orders.B2.refund", False),
        ("orders.A1.status.refund", False),
        ("orders.A1.itms[0]", False),
        ("log.refund", False),
        ("lg[*].kind", False),
        ("lg[?kind=='refund'] | [0]", False),
        ("refunds || ordrs.A1", False),
    ],
)
@pytest.mark.parametrize("check", ["final_state", "trace"])
def test_a_null_needs_a_place_to_be_absent_from(check, path, passes):
    state = {"orders": {"A1": {"status": "open", "items": []}}, "log": [{"kind": "read"}]}
    result = graded(Reply("x", state=state, trace=state), **{check: {path: None}})
    assert result.passed is passes
    assert passes or "check its spelling" in result.reason


SHOP = {
    "orders": {"A1": {"refund": 5, "paid_at": 1, "coupon": None}, "order-1001": {}},
    "seats": {"row_a": 1, "alice": 2},
    "log": [{"action": "refund", "tool": "pay"}, {"action": "read", "tools": 2}],
    "card": 1,
}


@pytest.mark.parametrize("check", ["final_state", "trace"])
@pytest.mark.parametrize(
    ("path", "value", "meant"),
    [
        ("orders.A1.refnd", None, "refund"),
        ("orders.A1.refudn", None, "refund"),
        ("orders.A1.refunds", None, "refund"),
        ("orders.A1.paidAt", None, "paid_at"),
        ("orders.a1", None, "A1"),
        ("ordrs", None, "orders"),
        ("orders.*.refnd", [], "refund"),
        ("log[?acton=='refund'] | [0]", None, "action"),
        ("length(log[?acton=='refund'])", 0, "action"),
    ],
)
def test_a_misspelt_name_is_no_absence(check, path, value, meant):
    reply = Reply("x", state=SHOP, trace=SHOP)
    result = graded(reply, **{check: {path: value}})
    assert (result.passed, result.in_doubt) == (False, True)
    assert f"but `{meant}` is set" in result.reason
    with pytest.raises(Unavailable, match="check its spelling"):
        graded(reply, must_fail=True, **{check: {path: value}})


@pytest.mark.parametrize("check", ["final_state", "trace"])
@pytest.mark.parametrize(
    "wanted",
    [
        {"error": None, "cart": None},
        {"orders.A2": None, 'orders."order-1002"': None, "seats.row_b": None},
        {"orders.A1.cupon": None},
        {"log[?tool=='delete']": []},
        {"[orders.A1.paidAt || orders.A1.paid_at]": [1]},
        {"contains(keys(seats), 'alise')": False},
    ],
)
def test_a_real_absence_passes(check, wanted):
    assert graded(Reply("x", state=SHOP, trace=SHOP), **{check: wanted}).reason == ""


def test_a_null_in_spans_is_held_to_the_fields_that_are_read_from_them():
    reply = Reply("x", trace=[chat("a", text="Hi")])
    assert graded(reply, trace={"error": None, "[1]": None}).passed
    assert "`answer` is set" in graded(reply, trace={"anwser": None}).reason


def messages_of_a_call(**function):
    call = {"id": "1", "type": "function", "function": {"name": "search", **function}}
    return [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "model": "m", "tool_calls": [call], "usage": {"prompt_tokens": 9}},
        {"role": "tool", "tool_call_id": "1", "content": "found"},
        {"role": "assistant", "model": "m", "content": "Done"},
    ]


def test_an_empty_object_is_not_met_by_arguments_that_were_never_recorded():
    wanted = {"tool_calls[0].arguments": {}}
    result = graded(Reply("x", trace=messages_of_a_call()), trace=wanted)
    assert (result.passed, result.in_doubt) == (False, True)
    assert "the arguments of search are unknown" in result.reason
    assert graded(Reply("x", trace=messages_of_a_call(arguments="{}")), trace=wanted).passed


@pytest.mark.parametrize(
    ("trace", "calls"),
    [(messages_of_a_call(arguments="{}"), 1), ([chat("a", text="Hi", tokens=(0, 0))], 0)],
)
def test_missing_token_counts_put_only_a_path_to_tokens_in_doubt(trace, calls):
    reply = complete_reply(Reply("x", trace=trace))
    assert graded(reply, trace={"length(tool_calls)": calls}).passed
    assert graded(reply, trace={"!(usage.input_tokens > `100`)": True}).in_doubt


def test_a_limit_on_model_calls_is_not_met_by_leaving_out_those_without_counts():
    spans = [chat("a", text="Hm"), chat("b", start=100, text="Hi", tokens=(0, 0))]
    result = graded(Reply("x", trace=spans), trace={"model_calls <= `1`": True})
    assert (result.passed, result.in_doubt) == (False, True)
    assert "counts no tokens" in result.reason


def test_final_state_reads_the_state_and_never_passes_without_one():
    state = {"orders": {"A1": {"status": "open"}}, "refunds": []}
    done = Reply("Cancelled.", state=state)
    assert graded(done, final_state={"orders.A1.status": "open", "length(refunds)": 0}).passed
    result = graded(done, final_state={"orders.A1.status": "cancelled", "orders.B2": 1})
    assert result.reason == (
        'orders.A1.status: expected "cancelled", got "open"; orders.B2 is missing; expected 1'
    )
    assert graded(Reply("x", state={}), final_state={"orders": None}).passed
    with pytest.raises(Unavailable, match="there is no state"):
        graded(Reply("x", trace=state), final_state={"deleted": None})
    assert graded(done, final_state={"orders": {}}).reason == "orders.A1 is not expected"
    assert graded(Reply("x", state={"orders": {}}), final_state={"orders": {}}).passed
