"""Traces of spans give each tool call, and each token, exactly once."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate import ToolCall, Usage
from goldgate.traces.reading import search_trace, summarize
from support.spans import chat, jaeger, otlp, span, tempo, tool

SEARCH = ("c1", "search", {"q": "cats"})
LOOP = [
    span("root", end=100, gen_ai__operation__name="invoke_agent"),
    chat("ask", "root", 1, (100, 10), "Let me look.", [SEARCH]),
    tool("run", "root", 10, "search", {"q": "cats"}, "c1", end=30),
    chat("sub", "run", 11, (7, 3), "The sub-agent's answer."),
    chat("wrapper", "root", 40, (200, 20), end=60),
    chat("answer", "wrapper", 41, (200, 20), "Cats purr."),
]
CONTAINERS = {
    "flat": list,
    "otlp": otlp,
    "otlp documents": lambda spans: [otlp([each]) for each in spans],
    "otlp sent twice": lambda spans: [otlp(spans), otlp(spans)],
    "tempo": tempo,
    "tempo's v2 API": lambda spans: {"trace": otlp(spans)},
    "jaeger": jaeger,
    "jaeger's v3 API": lambda spans: {"result": otlp(spans)},
    "under a key": lambda spans: {"spans": spans},
}


def tokens(*spans):
    usage = summarize(list(spans)).usage
    return usage.input_tokens, usage.output_tokens


def names(*spans):
    return [call.name for call in summarize(list(spans)).tool_calls]


@pytest.mark.parametrize("container", CONTAINERS)
@given(st.permutations(LOOP))
def test_every_container_and_file_order_gives_the_same(container, spans):
    summary = summarize(CONTAINERS[container](spans))
    assert summary.tool_calls == [ToolCall("search", {"q": "cats"})]
    assert summary.answer == "Cats purr."
    assert (summary.usage, summary.model_calls) == (Usage(307, 33), 3)


def test_a_wrapper_that_counts_cached_input_differently_is_one_call():
    assert tokens(chat("a", tokens=(900, 20)), chat("b", "a", tokens=(100, 20))) == (100, 20)


def test_a_different_call_inside_a_call_is_counted_too():
    assert tokens(chat("a", tokens=(100, 20)), chat("b", "a", tokens=(7, 3))) == (107, 23)


def test_equal_calls_side_by_side_or_across_a_tool_are_not_repeats():
    assert tokens(chat("a"), chat("b", start=5)) == (20, 10)
    assert tokens(chat("a"), tool("t", "a"), chat("b", "t")) == (20, 10)


@pytest.mark.parametrize("operation", ["invoke_agent", "chat", "something else"])
def test_a_total_on_an_outer_span_is_not_added(operation):
    root = chat("root", tokens=(30, 12), gen_ai__operation__name=operation)
    assert tokens(root, chat("a", "root"), chat("b", "root", 5, (20, 7))) == (30, 12)


def test_two_libraries_that_record_one_response_count_once():
    twins = [chat(id, end=9, calls=[SEARCH], gen_ai__response__id="r") for id in "ab"]
    later = chat("c", start=20, calls=[SEARCH], gen_ai__response__id="r")
    assert (tokens(*twins), names(*twins)) == ((10, 5), ["search"])
    assert (tokens(*twins, later), names(*twins, later)) == ((20, 10), ["search", "search"])


def test_a_frameworks_span_and_its_clients_count_once_with_no_parent_or_id_in_common():
    framework = chat("a", end=9, calls=[SEARCH], name="ChatOpenAI", metadata="{}")
    client = chat("b", start=1, end=8, calls=[SEARCH], name="ChatCompletion")
    assert (tokens(framework, client), names(framework, client)) == ((10, 5), ["search"])


@pytest.mark.parametrize(
    "other",
    [
        {"name": "critic"},
        {"name": "critic", "seed": 1, "text": "No."},
        {"name": "critic", "seed": 1, "end": 20},
        {"seed": 1},
    ],
    ids=["same library", "other words", "outlasts it", "same name"],
)
def test_equal_calls_that_run_at_once_count_twice(other):
    second = chat("b", start=1, **{"end": 8, "text": "Yes."} | other)
    assert tokens(chat("a", end=9, text="Yes."), second) == (20, 10)


def test_a_streamed_span_without_counts_leaves_them_to_its_wrapper():
    assert tokens(chat("a"), chat("b", "a", tokens=(0, 0))) == (10, 5)


def test_embeddings_are_no_model_calls():
    embedding = chat("e", tokens=(999, 0), gen_ai__operation__name="embeddings")
    assert tokens(chat("a"), embedding) == (10, 5)


def test_cost_and_model_are_known_only_if_they_are_for_every_call():
    priced = chat("a", operation__cost=0.5, gen_ai__response__model="big")
    assert (summarize([priced]).usage.cost_usd, summarize([priced]).model) == (0.5, "big")
    both = summarize([priced, chat("b", gen_ai__response__model="small")])
    assert (both.usage.cost_usd, both.model) == (None, None)


@pytest.mark.parametrize("call_id", ["c1", None])
def test_the_same_call_made_twice_counts_twice(call_id):
    request = [(call_id, "search", {"q": "cats"})]
    asked = [chat("a", calls=request), chat("b", start=20, calls=request)]
    ran = [tool("x", start=10, call_id=call_id), tool("y", start=30, call_id=call_id)]
    assert summarize(asked + ran).tool_calls == [ToolCall("search", {"q": "cats"})] * 2
    assert names(*asked) == names(*ran) == ["search", "search"]


def test_a_call_that_was_asked_for_but_has_no_span_keeps_its_place():
    asked = chat("a", calls=[SEARCH, ("c2", "transfer", {})])
    ran = [tool("x", start=10, call_id="c1"), tool("y", start=30, tool="book")]
    assert names(asked, *ran) == ["search", "transfer", "book"]


def test_a_tool_span_inside_its_twin_is_one_call_but_recursion_is_two():
    outer = tool("a", arguments={"q": 1})
    assert names(outer, tool("b", "a")) == ["search"]
    assert names(outer, tool("b", "a", arguments={"q": 2})) == ["search", "search"]


def test_a_batch_span_is_no_call():
    assert names(tool("a"), tool("b", tool="(merged tools)")) == ["search"]


def test_calls_in_the_prompts_history_belong_to_earlier_turns():
    history = [{"role": "assistant", "parts": [{"type": "tool_call", "name": "refund"}]}]
    assert names(chat("a", text="Hi", gen_ai__input__messages=json.dumps(history))) == []


def test_a_trace_that_does_not_tell_is_not_taken_for_no_calls():
    assert summarize([span("a", http__method="GET")]).tool_calls is None
    assert summarize([chat("a", gen_ai__response__finish_reasons=["tool_calls"])]).calls_doubt


def test_a_guardrails_verdict_is_not_the_answer():
    guard = span("g", start=5, end=9, openinference__span__kind="GUARDRAIL")
    assert summarize([chat("a", text="Hi"), guard, chat("b", "g", 6, text="safe")]).answer == "Hi"


def test_a_run_that_ends_in_a_tool_answers_with_the_agents_result():
    root = span("r", end=50, openinference__span__kind="AGENT", output__value="42")
    assert summarize([root, chat("a", "r", text="Adding.", calls=[SEARCH])]).answer == "42"


def test_an_answer_that_hit_the_token_limit_is_marked():
    assert summarize([chat("a", text="Hi", gen_ai__response__finish_reasons=["length"])]).truncated


FUNCTION = {"name": "search", "arguments": '{"q": "cats"}'}
OPENINFERENCE = "llm.output_messages.0.message"


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.completion.0.content": "Hi",
            "gen_ai.completion.0.tool_calls.0.name": "search",
            "gen_ai.completion.0.tool_calls.0.arguments": FUNCTION["arguments"],
            "gen_ai.usage.prompt_tokens": "10",
            "gen_ai.usage.completion_tokens": 5.0,
        },
        {
            f"{OPENINFERENCE}.contents.0.message_content.type": "reasoning",
            f"{OPENINFERENCE}.contents.0.message_content.text": "Hmm.",
            f"{OPENINFERENCE}.contents.1.message_content.text": "Hi",
            f"{OPENINFERENCE}.tool_calls.0.tool_call.function.name": "search",
            f"{OPENINFERENCE}.tool_calls.0.tool_call.function.arguments": FUNCTION["arguments"],
            "llm.token_count.prompt": 10,
            "llm.token_count.completion": 5,
        },
        {
            "llm": {
                "token_count": {"prompt": 10, "completion": 5},
                "output_messages": [
                    {"message": {"content": "Hi", "tool_calls": [{"tool_call.function": FUNCTION}]}}
                ],
            }
        },
        {
            "gcp.vertex.agent.llm_response": json.dumps(
                {
                    "content": {
                        "role": "model",
                        "parts": [{"text": "Hi"}, {"function_call": FUNCTION}],
                    },
                    "usage_metadata": {"prompt_token_count": 10, "candidates_token_count": 5},
                }
            )
        },
    ],
    ids=["indexed gen_ai", "OpenInference", "nested OpenInference", "Google ADK"],
)
def test_each_family_of_attributes_is_read(attributes):
    summary = summarize([span("a", **attributes)])
    assert summary.tool_calls == [ToolCall("search", {"q": "cats"})]
    assert (summary.answer, summary.usage) == ("Hi", Usage(10, 5))


def test_messages_are_found_in_span_events_and_in_log_records():
    choice = {"name": "gen_ai.choice", "attributes": {"message": '[{"text": "Hi"}]'}}
    assert summarize([chat("a", events=[choice])]).answer == "Hi"
    content = {"kvlistValue": {"values": [{"key": "content", "value": {"stringValue": "Hi"}}]}}
    body = {"kvlistValue": {"values": [{"key": "message", "value": content}]}}
    record = {"traceId": "t", "spanId": "a", "eventName": "gen_ai.choice", "body": body}
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    assert summarize(otlp([chat("a")]) | logs).answer == "Hi"


def test_the_python_sdks_own_json_is_a_flat_list():
    def exported(id, time, name):
        attributes = {"openinference.span.kind": "TOOL", "input.value": '{"kwargs": {"q": 1}}'}
        context = {"trace_id": "0x1", "span_id": id}
        return {"name": name, "context": context, "start_time": time, "attributes": attributes}

    spans = [
        exported("0xa", "2026-01-01T10:00:00.2Z", "b"),
        exported("0xb", "2026-01-01T10:00:00.1Z", "a"),
    ]
    assert summarize(spans).tool_calls == [ToolCall("a", {"q": 1}), ToolCall("b", {"q": 1})]


def test_cycles_and_very_deep_trees_are_read():
    assert tokens(chat("a", "b"), chat("b", "a"), chat("c", "c")) == (20, 10)
    assert tokens(*(chat(str(depth), str(depth - 1)) for depth in range(3000))) == (10, 5)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["role", "parts", "type", "name", "values"]), inner)
    ),
    max_leaves=6,
)


@given(st.data())
def test_no_value_in_any_field_makes_the_reader_raise(data):
    spans = json.loads(json.dumps(LOOP))
    for each in spans:
        fields = data.draw(st.sampled_from([each, each["attributes"]]))
        fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(JSON)
    summary = summarize(spans)
    assert summary is None or summary.usage is None or summary.usage.input_tokens >= 0


@pytest.mark.parametrize(
    ("epoch", "second"),
    [(0, 1), (1735000000, 1), (1735000000 * 10**3, 10**3), (1735000000 * 10**6, 10**6)],
)
def test_a_flat_list_may_count_time_in_any_usual_unit(epoch, second):
    def at(name, start, end):
        times = {"start_time": epoch + start * second, "end_time": epoch + end * second}
        return tool(name, tool=name) | times

    spans = [at("verify", 0.5, 0.75), at("refund", 0.25, 30.25)]
    assert names(*spans) == ["refund", "verify"]
    assert search_trace(spans, "spans[].duration_s") == pytest.approx([30, 0.25])


def test_a_call_with_no_counts_gets_what_the_agents_total_leaves():
    root = chat("root", tokens=(5000, 1000), gen_ai__operation__name="invoke_agent")
    counted = chat("a", "root", 1, (50, 10))
    streamed = span("b", "root", 3, gen_ai__operation__name="chat")
    assert tokens(root, counted, streamed) == (5000, 1000)
    assert tokens(root, counted) == (50, 10)


def test_a_bare_total_counts():
    assert sum(tokens(chat("a"), span("b", start=5, llm__token_count__total=9000))) == 9015


def test_a_kind_beside_the_attributes_is_read():
    assert names(chat("a"), span("b", start=5, name="delete") | {"span_kind": "TOOL"}) == ["delete"]
