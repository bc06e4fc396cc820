"""A tool's result or error, and what was retrieved, reach the transcript from every dialect."""

import json
from collections import Counter

import pytest

from goldgate import Document, GoldenExample, Reply, ToolCall
from goldgate.agents.replies import as_reply
from goldgate.traces.transcript import transcript
from support.project import shared

ASK = {"role": "user", "content": "Cancel both."}
DONE = {"role": "assistant", "content": "Cancelled."}
GOOD, BAD = {"status": "ok"}, "no such order"


def openai_calls(*ids):
    calls = [{"id": id, "function": {"name": "cancel", "arguments": "{}"}} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def both(part):
    return [part("a"), part("b")]


# In each, the second call fails and is answered first, wherever the dialect has ids.
DIALECTS = {
    "langchain": [
        {"type": "ai", "content": "", "tool_calls": both(lambda id: {"name": "cancel", "id": id})},
        {"type": "tool", "tool_call_id": "b", "id": "a", "content": BAD, "status": "error"},
        {"type": "tool", "tool_call_id": "a", "content": json.dumps(GOOD), "status": "success"},
    ],
    "anthropic": [
        {
            "role": "assistant",
            "content": both(lambda id: {"type": "tool_use", "id": id, "name": "cancel"}),
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "b", "content": BAD, "is_error": True},
                {
                    "type": "tool_result",
                    "tool_use_id": "a",
                    "content": [{"type": "text", "text": json.dumps(GOOD)}],
                },
            ],
        },
    ],
    "gemini": [
        {"role": "model", "parts": both(lambda _: {"functionCall": {"name": "cancel"}})},
        {
            "role": "user",
            "parts": [
                {"functionResponse": {"name": "cancel", "response": GOOD}},
                {"functionResponse": {"name": "cancel", "response": {"error": BAD}}},
            ],
        },
    ],
    "bedrock": [
        {
            "role": "assistant",
            "content": both(lambda id: {"toolUse": {"toolUseId": id, "name": "cancel"}}),
        },
        {
            "role": "user",
            "content": [
                {"toolResult": {"toolUseId": "b", "content": [{"text": BAD}], "status": "error"}},
                {"toolResult": {"toolUseId": "a", "content": [{"json": GOOD}]}},
            ],
        },
    ],
    "responses": [
        *both(lambda id: {"type": "function_call", "call_id": id, "id": "x", "name": "cancel"}),
        {"type": "function_call_output", "call_id": "b", "output": json.dumps({"error": BAD})},
        {"type": "function_call_output", "call_id": "a", "output": json.dumps(GOOD)},
    ],
    "vercel": [
        {
            "role": "assistant",
            "content": both(
                lambda id: {"type": "tool-call", "toolCallId": id, "toolName": "cancel"}
            ),
        },
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", "toolCallId": id, "output": {"type": kind, "value": value}}
                for id, kind, value in (("b", "error-text", BAD), ("a", "json", GOOD))
            ],
        },
    ],
    "vercel-ui": [
        {
            "role": "assistant",
            "parts": [
                {"type": "tool-cancel", "state": "output-available", "output": GOOD},
                {"type": "tool-cancel", "state": "output-error", "errorText": BAD},
            ],
        }
    ],
    "mcp": [
        openai_calls("a", "b"),
        *(
            {
                "role": "tool",
                "tool_call_id": id,
                "content": json.dumps({"content": [{"type": "text", "text": t}], "isError": bad}),
            }
            for id, t, bad in (("b", BAD, True), ("a", json.dumps(GOOD), False))
        ),
    ],
}


def outcomes(reply):
    return [(call.result, call.error) for call in reply.tool_calls]


def kinds(reply):
    return [step.kind for step in transcript(GoldenExample("a", "Hi", {}), reply)]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_call_gets_its_own_result_or_error(dialect):
    reply = as_reply([ASK, *DIALECTS[dialect], DONE])
    assert outcomes(reply) == [(GOOD, None), (None, BAD)]
    assert reply.output == "Cancelled."
    assert kinds(reply) == ["user", "tool", "tool", "assistant"]


def test_a_repeated_id_or_a_missing_result_moves_no_result_to_another_call():
    def answer(text):
        return {"role": "tool", "tool_call_id": "a", "content": text}

    calls = [openai_calls("a", "lost"), answer("one"), openai_calls("a"), answer("")]
    reply = as_reply([ASK, *calls, DONE])
    assert outcomes(reply) == [("one", None), (None, None), ("", None)]


def test_what_the_agent_said_between_its_calls_is_in_order():
    first = openai_calls("a") | {"content": "Let me look."}
    reply = as_reply([ASK, first, {"role": "tool", "tool_call_id": "a", "content": "1"}, DONE])
    steps = transcript(GoldenExample("a", "Cancel both.", {}), reply)
    assert [step.content or step.call.result for step in steps] == [
        *("Cancel both.", "Let me look.", "1", "Cancelled.")
    ]


def test_a_real_pydantic_ai_retry_is_an_error():
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.test import TestModel

    agent, tries = Agent(TestModel()), []

    @agent.tool_plain
    def cancel() -> dict:
        tries.append(1)
        if len(tries) == 1:
            raise ModelRetry(BAD)
        return GOOD

    assert outcomes(as_reply(agent.run_sync("Go"))) == [(None, BAD), (GOOD, None)]


def test_documents_are_read_as_frameworks_give_them():
    from langchain_core.documents import Document as Chunk

    given = [
        Document("a", "A"),
        Chunk("B", metadata={"source": "b.md"}),
        {"id": 0, "content": "C"},
        {"node": {"id_": "d", "text": "D"}, "score": 0.3},
    ]
    found = as_reply(Reply("x", documents=given)).documents
    assert [(each.id, each.text) for each in found] == [
        *(("a", "A"), ("b.md", "B"), ("0", "C"), ("d", "D"))
    ]
    assert as_reply(Reply("x")).documents == ()
    assert as_reply(Reply("x", documents=[])).documents == []


def test_an_exception_is_a_calls_error_and_does_not_count_in_its_equality():
    reply = as_reply(Reply("x", [ToolCall("cancel", error=KeyError("A-1"))]))
    assert reply.tool_calls[0].error == "KeyError: 'A-1'"
    assert reply.tool_calls == [ToolCall("cancel")]


def span(number, attributes, parent=None, **more):
    times = {"start_time": number * 10**18 // 8, "end_time": number * 10**18 // 8 + 9}
    ids = {"trace_id": "t", "span_id": f"s{number}", "parent_span_id": parent and f"s{parent}"}
    return ids | times | {"name": "step", "attributes": attributes} | more


def retrieval(kind, name, ids):
    listed = {f"{name}.{n}.document.id": id for n, id in enumerate(ids)}
    return {"openinference.span.kind": kind} | listed


def test_a_rerankers_order_replaces_the_retrievers():
    spans = [
        span(1, retrieval("RETRIEVER", "retrieval.documents", "abc")),
        span(2, retrieval("RETRIEVER", "retrieval.documents", "abcz"), parent=1),
        span(3, retrieval("RERANKER", "reranker.output_documents", "ca")),
        span(4, {"gen_ai.tool.name": "cancel", "error.type": "KeyError"}),
    ]
    reply = as_reply(Reply("x", trace=spans))
    assert [each.id for each in reply.documents] == ["c", "a"]
    assert outcomes(reply) == [(None, "KeyError")]
    assert kinds(reply) == ["user", "documents", "tool", "assistant"]


@pytest.mark.parametrize(
    ("name", "starts"),
    [
        ("jaeger-helm-3", ['[{"name": "jaeger"']),
        ("tempo-helm", ["NAME "]),
        ("otlp-genai-weather", ['{"city": "Paris", "forecast": "sunny"']),
        ("spans-genai-pydantic-ai", ["62°F"]),
        ("spans-openinference-math", ["First, I calculated", "714", "0", "238"]),
    ],
)
def test_real_traces_give_their_results(name, starts):
    trace = json.loads(shared(f"formats/traces/{name}.json").read_text())
    results = [Reply(call.result).text for call in as_reply(Reply(None, trace=trace)).tool_calls]
    assert [text[: len(start)] for text, start in zip(results, starts, strict=True)] == starts


def test_a_real_trace_gives_its_documents():
    trace = json.loads(shared("formats/traces/otlp-openinference-rag.json").read_text())
    documents = as_reply(Reply(None, trace=trace)).documents
    assert [each.id for each in documents] == ["data/meta_q4_2023.txt"] * 3
    assert all(each.text.startswith("Meta Platforms") for each in documents)


@pytest.mark.parametrize("field", ["output", "trace"])
def test_real_conversations_count_whole_as_recorded_outputs(project, field):
    lines = shared("data/conversations/tau-airline.jsonl").read_text().splitlines()
    rows = {f"{row['id']}-{row['trial']}": row for row in map(json.loads, lines)}
    project.jsonl("outputs.jsonl", [{"id": id, field: row["messages"]} for id, row in rows.items()])
    # An input that is the log's first message, and one that is not in it.
    cases = [
        {"id": id, "input": row["instruction" if row["trial"] % 2 else "messages"]}
        for id, row in rows.items()
    ]
    for case in cases:
        case["input"] = case["input"] if isinstance(case["input"], str) else case["input"][:1]
    project.suite(cases, agent={"recorded": "outputs.jsonl"}, expected={"max_latency_s": 1})
    report = project.json("run")
    calls = {case["id"]: case["trials"][0]["tool_calls"] for case in report["cases"]}
    assert sum(map(len, calls.values())) == 1164
    errors = Counter(
        id for id in calls for call in calls[id] if str(call["result"]).startswith("Error")
    )
    assert (errors.total(), len(errors)) == (73, 36)


def test_a_logged_conversation_reads_in_its_own_order(project):
    log = [
        *(ASK, {"role": "assistant", "content": "Which?"}, {"role": "user", "content": "A-1"}),
        *(openai_calls("a"), {"role": "tool", "tool_call_id": "a", "content": "1"}, DONE),
        {"role": "user", "content": "Thanks"},
    ]
    project.jsonl("outputs.jsonl", [{"id": "a", "output": log, "state": "CA", "remarks": "fine"}])
    case = {"id": "a", "input": "A customer cancels.", "expected": "Cancelled."}
    project.suite([case], agent={"recorded": "outputs.jsonl"})
    import goldgate

    [case] = goldgate.run_suite(project.folder).cases
    assert case.status == "pass"
    assert [
        (step.turn, step.content or step.call.turn) for step in transcript(case, case.trials[0])
    ] == [
        *((1, "Cancel both."), (1, "Which?"), (2, "A-1"), (2, 2), (2, "Cancelled."), (3, "Thanks"))
    ]
