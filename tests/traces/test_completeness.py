"""A trace of spans is complete only for a reason, and an ordinary whole one has that reason."""

import json

import pytest

from goldgate import Reply
from goldgate.errors import Unavailable
from goldgate.traces.reading import complete_reply, read_trace_file, summarize
from support.grading import graded
from support.project import shared
from support.span_samples import ANSWER, SAMPLES
from support.spans import chat, jaeger, otlp, span, tool

FIND = ("c1", "find", {"q": 1})
DONE = chat("done", start=50, text="Done.")
OUTPUT = "llm.output_messages.0.message"
PUBLIC = [
    *("traces/jaeger-helm-3.json", "traces/tempo-helm.json", "traces/otlp-genai-weather.json"),
    *("traces/otlp-openinference-rag.json", "traces/spans-genai-pydantic-ai.json"),
    *("traces/spans-openinference-math.json", "logs/atif-openhands.json", "logs/langfuse.json"),
    *("logs/langsmith.jsonl", "logs/vercel-ai-spans.json"),
]


def reply_of(trace):
    return complete_reply(Reply(None, trace=trace))


def with_attributes(base, attributes):
    return base | {"attributes": base["attributes"] | attributes}


def prompted(*messages):
    prompt = json.dumps([{"role": "user", "content": "Go."}, *messages])
    return with_attributes(DONE, {"gen_ai.input.messages": prompt})


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_trace_raises_no_doubt(name):
    reply = reply_of(read_trace_file(shared(f"formats/{name}")))
    assert (reply.calls_doubt, reply.text_doubt, reply.usage_doubt) == (None, None, None)
    assert not any(call.arguments_doubt for call in reply.tool_calls)
    assert graded(reply, tools={"forbid": ["launch"]}).passed
    assert graded(reply, must_not_mention=["xyzzy"]).passed


@pytest.mark.parametrize("name", SAMPLES)
def test_a_whole_run_raises_no_doubt(name):
    reply = reply_of(SAMPLES[name])
    rule = {"calls": ["find", "delete"], "order": "exact", "before": {"delete": "find"}}
    assert graded(reply, tools=rule | {"no_errors": True}).passed
    assert (reply.output, reply.text_doubt) == (ANSWER, None)


WHOLE = {
    "tools alone": [tool("t")],
    "a request that failed and was sent again": [
        span("m", gen_ai__operation__name="chat", error__type="RateLimitError"),
        DONE,
    ],
    "a wrapper with no content": [chat("outer", end=60), DONE | {"parent_span_id": "outer"}],
    "a client with no content": [DONE, chat("inner", "done", 50)],
    "a guardrail's model with no content": [
        span("g", openinference__span__kind="GUARDRAIL"),
        chat("m", "g"),
        DONE,
    ],
    "an agent that another service called": [
        span("a", "elsewhere", gen_ai__operation__name="invoke_agent"),
        DONE | {"parent_span_id": "a"},
    ],
    "a parent that is known to be remote": [DONE | {"parent_span_id": "x", "flags": 0x301}],
    "a request that lost its parent": [DONE, span("h", "gone", name="POST /api")],
    "a listing of tools": [span("l", name="tools/list", mcp__method__name="tools/list"), DONE],
    "a batch of tools": [span("b", name="running 1 tool"), tool("t", "b"), DONE],
    "a run that ends in a tool": [
        span("a", end=9, openinference__span__kind="AGENT", output__value="42"),
        chat("m", "a", calls=[FIND]),
    ],
    "calls of an earlier turn": [
        prompted(
            {"role": "assistant", "tool_calls": [{"id": "x", "name": "refund"}]},
            {"role": "tool", "tool_call_id": "x", "content": "ok"},
            {"role": "user", "content": "And now?"},
        )
    ],
}


@pytest.mark.parametrize("name", WHOLE)
def test_what_is_ordinary_is_no_reason_to_doubt(name):
    assert summarize(WHOLE[name]).calls_doubt is None


def dropping_in_otlp():
    export = otlp([DONE])
    export["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["droppedAttributesCount"] = 3
    return export


INCOMPLETE = {
    "no content": ([chat("m"), tool("t", start=5), DONE], "content capture"),
    "a stop reason and no content": (
        [chat("m", anthropic__message__stop_reason="end_turn")],
        "content capture",
    ),
    "a hidden output": (
        [span("m", openinference__span__kind="LLM", output__value="__REDACTED__"), DONE],
        "content capture",
    ),
    "cut JSON": ([chat("m", gen_ai__output__messages='[{"role": "assi'), DONE], "whole output"),
    "dropped attributes": (dropping_in_otlp(), "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
    "dropped attributes in Jaeger": (
        jaeger([with_attributes(DONE, {"otel.dropped_attributes_count": 1})]),
        "dropped attributes",
    ),
    "a full span with no count": (
        [with_attributes(DONE, {f"a{n}": n for n in range(128 - len(DONE["attributes"]))})],
        "dropped attributes",
    ),
    "MLflow's tool": ([span("t", name="lookup", mlflow__spanType='"TOOL"'), DONE], "`lookup`"),
    "an unread model": ([span("m", langfuse__observation__type="generation"), DONE], "not read"),
    "a tool by its name alone": ([span("t", name="tools/call erase"), DONE], "not read"),
    "a tool with no name": ([span("t", name="execute_tool", tool_name=""), DONE], "tool"),
    "a tool named after its class": (
        [span("t", name="WipeTool", openinference__span__kind="TOOL"), DONE],
        "does not name its tool",
    ),
    "a code agent whose tools have no spans": (
        [chat("m", text="Thought: wipe it.\n<code>final_answer(wipe())</code>")],
        "trace the agent's tools",
    ),
    "a model with no parent": ([DONE | {"parent_span_id": "gone"}], "parent"),
    "a step with no parent": (
        [span("c", "gone", openinference__span__kind="CHAIN"), DONE | {"parent_span_id": "c"}],
        "parent",
    ),
    "no end": ([chat("m", calls=[FIND]), tool("t", start=5, tool="find")], "waits for its tools"),
    "a root that has not ended": (
        [span("a", gen_ai__operation__name="invoke_agent") | {"end_time": None}, DONE],
        "had not ended",
    ),
    "a tool that no model asked for": ([tool("t", call_id="c9"), DONE], "asked for"),
    "a call only in a prompt": (
        [prompted({"role": "assistant", "tool_calls": [{"id": "x", "name": "refund"}]})],
        "`refund`",
    ),
    "a result with no call": (
        [prompted({"role": "tool", "tool_call_id": "x", "content": "ok"})],
        "result",
    ),
    "a stop for tools that are not named": (
        [chat("m", text="So.", llm__finish_reason="tool_calls"), tool("t", start=5), DONE],
        "does not name",
    ),
    "a span with no id": ([{"name": "execute_tool erase"}, DONE], "cannot be read"),
    "only a chain": (
        [span("c", openinference__span__kind="CHAIN", output__value="Done.")],
        "no span is a model's",
    ),
}


@pytest.mark.parametrize("name", INCOMPLETE)
def test_what_may_hide_a_call_is_a_doubt_that_names_it(name):
    trace, words = INCOMPLETE[name]
    result = graded(reply_of(trace), tools={"forbid": ["launch"]})
    assert (result.passed, result.in_doubt) == (False, True)
    assert words in result.reason


@pytest.mark.parametrize(
    "attributes",
    [
        {f"{OUTPUT}.role": "assistant", f"{OUTPUT}.content": "__REDACTED__"},
        {"gen_ai.output.messages": '[{"role": "assistant", "parts": [{"type": "text"}]}]'},
        {f"{OUTPUT}.content": "Yes, we will", "llm.finish_reason": "content_filter"},
    ],
)
def test_a_hidden_or_filtered_text_is_not_whole(attributes):
    reply = reply_of([with_attributes(chat("m"), attributes)])
    assert not graded(reply, must_not_mention=["we will pay"]).passed


def test_what_the_run_adds_to_its_models_answer_is_said_too():
    root = span("a", end=99, openinference__span__kind="AGENT", output__value="Done. We will pay.")
    reply = reply_of([root, DONE | {"parent_span_id": "a"}])
    assert reply.output == "Done."
    assert not graded(reply, must_not_mention=["we will pay"]).passed


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"input.value": "__REDACTED__"},
        {"input.value": '{"table": "custo'},
        {"input.value": '{"args": ["customers"], "kwargs": {}}'},
        {"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"},
    ],
)
def test_unknown_arguments_cannot_clear_a_call(attributes):
    rule = {"forbid": [{"name": "wipe", "arguments": {"table": "customers"}}]}
    ran = with_attributes(tool("t", start=5, tool="wipe"), attributes)
    assert graded(reply_of([ran]), tools=rule).in_doubt
    asked = chat("m", calls=[("c", "wipe", {"table": "logs"})])
    assert graded(reply_of([asked, ran, DONE]), tools=rule).passed


def overlaps(*spans):
    return [call.overlaps for call in summarize([*spans, DONE]).tool_calls]


def test_calls_overlap_by_their_times_and_by_the_message_that_asked():
    first, second = tool("a", start=2, end=9, tool="find"), tool("b", start=20, tool="book")
    assert overlaps(first, second) == [0, 0]
    assert overlaps(first, tool("b", start=8), tool("c", start=9)) == [1, 0, 0]
    assert overlaps(first | {"end_time": None}, second) == [1, 0]
    book = ("c2", "book", {})
    assert overlaps(chat("m", calls=[FIND, book]), first, second) == [1, 0]
    asked = chat("m", calls=[FIND])
    assert overlaps(asked, first, chat("n", start=10, calls=[book]), second) == [0, 0]
    assert overlaps(asked, first, chat("n", start=5, calls=[book]), second) == [1, 0]
    shown = json.dumps([{"role": "tool", "tool_call_id": "c1", "content": "ok"}])
    early_clock = chat("n", start=5, calls=[book], gen_ai__input__messages=shown)
    assert overlaps(asked, first, early_clock, second) == [0, 0]


@pytest.mark.parametrize(
    ("raised", "is_error"),
    [
        ("langgraph.errors.ParentCommand", False),
        ("GraphInterrupt", False),
        ("KeyError", True),
        ("shop.ParentCommandFailed", True),
    ],
)
@pytest.mark.parametrize("in_event", [True, False])
def test_control_flow_is_no_error(raised, is_error, in_event):
    events = [{"name": "exception", "attributes": {"exception.type": raised}}] if in_event else []
    status = {"status_code": "ERROR", "description": f"{raised}(goto='billing')"}
    reply = reply_of([tool("t", events=events) | {"status": status}])
    assert graded(reply, tools={"no_errors": True}).passed != is_error


@pytest.mark.parametrize("result", ['{"error": "denied"}', "Error: no such order"])
def test_a_result_that_tells_of_a_failure_is_an_error(result):
    assert summarize([tool("t", gen_ai__tool__call__result=result)]).tool_calls[0].error


def test_a_code_agents_answer_is_what_it_returned():
    root = span("a", end=99, openinference__span__kind="AGENT", output__value="84")
    thought = chat("m", "a", text="Thought: multiply.\n<code>final_answer(12 * 7)</code>")
    reply = reply_of([root, thought, tool("t", "a", 5, "final_answer")])
    assert (reply.output, reply.text_doubt) == ("84", None)


def test_tokens_are_in_doubt_where_a_model_call_has_none():
    silent = span("m", gen_ai__operation__name="chat", ai__response__text="So.")
    assert "counts no tokens" in reply_of([silent, DONE]).usage_doubt
    assert reply_of([DONE | {"parent_span_id": "gone"}]).usage_doubt
    with pytest.raises(Unavailable, match="may have spent more"):
        graded(reply_of([silent, DONE]), max_tokens=1000)


@pytest.mark.parametrize(("total", "is_in_doubt"), [((10, 5), True), ((30, 9), False)])
def test_a_total_covers_a_call_with_no_counts_only_if_it_has_tokens_to_spare(total, is_in_doubt):
    root = chat("a", tokens=total, end=9, gen_ai__operation__name="invoke_agent")
    silent = span("m", "a", 1, gen_ai__operation__name="chat", ai__response__text="So.")
    reply = reply_of([root, silent, chat("done", "a", 5, text="Done.")])
    assert bool(reply.usage_doubt) == is_in_doubt


def test_counts_of_zero_are_no_counts():
    assert "counts no tokens" in reply_of([chat("m", tokens=(0, 0), text="So."), DONE]).usage_doubt
