"""Langfuse, LangSmith and ATIF as traces."""

import json

import pytest

from goldgate.traces.reading import read_trace_file, summarize
from goldgate.traces.spans import is_empty_export
from support.project import shared


def calls(summary):
    return [(call.name, call.arguments, call.result, call.error) for call in summary.tool_calls]


def tokens(summary):
    return summary.usage.input_tokens, summary.usage.output_tokens


@pytest.mark.parametrize(
    ("name", "tools", "answer", "counts"),
    [
        ("atif-openhands.json", ["str_replace_editor", "finish"], "All done!", (220, 80)),
        ("langfuse.json", [], "I’m the Langfuse Support Assistant", (1115, 101)),
        (
            "langsmith.jsonl",
            ["get_database_schema", "execute_sql_query", "execute_sql_query"],
            "The top 5 customers",
            (3145, 409),
        ),
        ("vercel-ai-spans.json", ["delete_account"], "Done.", (30, 10)),
    ],
)
def test_public_samples(name, tools, answer, counts):
    summary = summarize(read_trace_file(shared(f"formats/logs/{name}")))
    assert [call.name for call in summary.tool_calls] == tools
    assert summary.answer.startswith(answer)
    assert tokens(summary) == counts
    assert name != "langsmith.jsonl" or summary.model_calls == 3


def observation(id, type, second, **fields):
    time = f"2025-01-01 10:00:0{second}.000000"
    times = {"start_time": time, "end_time": time}
    return {"id": id, "trace_id": "t", "type": type, "name": id} | times | fields


def test_langfuse_rows_of_a_bulk_export():
    asks = {"role": "assistant", "tool_calls": [{"name": "refund", "args": {"n": 1}, "id": "c"}]}
    usage = {"input": 10, "input_cache_read": 90, "output": 5, "output_reasoning": 7, "total": 112}
    rows = [
        observation("find", "RETRIEVER", 1, output='[{"id": "d1", "page_content": "30 days"}]'),
        observation("chat", "GENERATION", 2, output=json.dumps(asks), usage_details=usage),
        observation("refund", "TOOL", 3, input="{'n': 1}", level="ERROR", status_message="down"),
        observation("last", "GENERATION", 4, output='"Sorry."', usage={"input": 1, "output": 1}),
    ]
    summary = summarize({"data": rows, "meta": {"page": 1}})
    assert calls(summary) == [("refund", {"n": 1}, None, "down")]
    assert (summary.answer, tokens(summary), summary.model_calls) == ("Sorry.", (101, 13), 2)
    assert summary.usage.cached_input_tokens == 90
    assert [(each.id, each.text) for each in summary.documents] == [("d1", "30 days")]
    assert is_empty_export({"data": [], "meta": {"page": 1}})


@pytest.mark.parametrize(
    "output",
    [
        [{"type": "function_call", "name": "erase", "arguments": "{}", "call_id": "c"}],
        [{"type": "text", "text": "Erasing."}, {"type": "tool_use", "name": "erase", "input": {}}],
        [{"toolCallType": "function", "toolCallId": "c", "toolName": "erase", "args": "{}"}],
        {"choices": [{"message": {"tool_calls": [{"function": {"name": "erase"}}]}}]},
        {"object": "response", "output": [{"type": "function_call", "name": "erase"}]},
        {"content": "", "toolCalls": [{"toolCallId": "c", "toolName": "erase"}]},
    ],
)
def test_a_call_that_only_a_model_shows_is_seen(output):
    for record in (
        observation("chat", "GENERATION", 1, output=output),
        {
            "id": "r",
            "run_type": "llm",
            "outputs": output if isinstance(output, dict) else {"output": output},
        },
    ):
        assert [call.name for call in summarize(record).tool_calls] == ["erase"]


def test_a_langfuse_trace_without_its_observations_does_not_say_that_no_tool_was_called():
    assert summarize({"id": "t", "input": "a", "output": "b", "observations": ["o1"]}) is None


def run(id, run_type, second, **fields):
    time = f"2025-01-01T10:00:0{second}"
    return {
        "id": id,
        "name": id,
        "run_type": run_type,
        "start_time": time,
        "end_time": time,
    } | fields


def test_a_langsmith_run_with_its_children_inside():
    said = {"choices": [{"message": {"role": "assistant", "content": "Packed."}}]}
    found = {"documents": [{"page_content": "x", "metadata": {"id": "d"}}]}
    children = [
        run("search", "retriever", 1, outputs=found),
        run("status", "tool", 2, inputs={"order": 7}, outputs={"output": "packed"}),
        run("mail", "tool", 3, inputs={}, error="TimeoutError()"),
        run("chat", "llm", 4, outputs=said, prompt_tokens=9, completion_tokens=2, total_cost="0.5"),
    ]
    children = [child | {"parent_run_id": "root"} for child in children]
    summary = summarize(run("root", "chain", 0, total_tokens=11, child_runs=children))
    assert calls(summary) == [
        ("status", {"order": 7}, "packed", None),
        ("mail", {}, None, "TimeoutError()"),
    ]
    assert (summary.answer, tokens(summary), summary.usage.cost_usd) == ("Packed.", (9, 2), 0.5)
    assert [each.id for each in summary.documents] == ["d"]


def test_a_langsmith_root_alone_tells_its_calls_only_through_its_messages():
    root = run("root", "chain", 0, total_tokens=11, outputs={"answer": "Done."})
    summary = summarize(root)
    assert summary.answer == "Done."
    assert "steps of the trace are missing" in summary.calls_doubt
    messages = [
        {"type": "human", "content": "Erase it"},
        {"type": "ai", "content": "", "tool_calls": [{"name": "erase", "args": {}, "id": "c"}]},
        {"type": "ai", "content": "Done."},
    ]
    summary = summarize(root | {"outputs": {"messages": messages}})
    assert ([call.name for call in summary.tool_calls], summary.answer) == (["erase"], "Done.")


def step(source, message, *names, **fields):
    made = [{"tool_call_id": name, "function_name": name, "arguments": {}} for name in names]
    return {"step_id": 1, "source": source, "message": message, "tool_calls": made} | fields


def test_atif_counts_a_sub_agent_and_doubts_one_that_is_in_another_file():
    metrics = {"prompt_tokens": 10, "completion_tokens": 1}
    result = {"source_call_id": "delegate", "content": [{"type": "text", "text": "ok"}]}
    result["subagent_trajectory_ref"] = [{"trajectory_id": "sub"}]
    steps = [
        step("user", [{"type": "text", "text": "Tidy up"}]),
        step("agent", "Tidied.", "delegate", observation={"results": [result]}, metrics=metrics),
    ]
    inner = [step("user", "Erase"), step("agent", "Erased.", "erase", metrics=metrics)]
    embedded = [{"trajectory_id": "sub", "steps": inner}]
    summary = summarize({"steps": steps, "subagent_trajectories": embedded})
    assert calls(summary) == [("delegate", {}, "ok", None), ("erase", {}, None, None)]
    assert (summary.answer, tokens(summary)) == ("Tidied.", (20, 2))
    assert "another trajectory" in summarize({"steps": steps}).calls_doubt


@pytest.mark.parametrize(
    "status",
    [
        {"status": {"code": 2, "message": "down"}},
        {"status": {"code": "STATUS_CODE_ERROR", "message": "down"}},
        {"status": {"status_code": "ERROR", "description": "down"}},
        {"status_code": "ERROR", "status_message": "down"},
    ],
)
def test_a_failed_span_gives_its_tool_an_error(status):
    span = {"span_id": "1", "name": "execute_tool refund"} | status
    assert calls(summarize([span])) == [("refund", {}, None, "down")]
