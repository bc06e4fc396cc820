"""What a service or a model sends that is no whole answer never passes, and the rest is read."""

import asyncio
import json
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from goldgate import Context, Suite, ToolCall
from goldgate.agents.http import HttpAgent
from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.providers.faults import Withheld
from goldgate.suite.spec import HttpSpec
from support.chatting import chat
from support.dialects import ANSWER, PROMISE, RESPONSES, STREAMS, as_events, chunk, streamed
from support.grading import graded
from support.http_service import HttpService
from support.model_server import Fault, ModelServer

START = [{"type": "start"}, {"type": "start-step"}]
HALF = "Yes, we will"


def ask(service, **settings):
    async def call():
        agent = HttpAgent(HttpSpec(url=service.url, **settings), Suite(path=Path("goldgate.yaml")))
        try:
            return await agent("Hello", Context("a", 1, "session"))
        finally:
            await agent.close()

    return asyncio.run(call())


def served(body, kind="application/json", **settings):
    with HttpService({"/": Fault(200, body, {"Content-Type": kind})}) as service:
        return ask(service, **settings)


def text(delta):
    return {"type": "text-delta", "id": "t", "delta": delta}


@pytest.mark.parametrize("path", [None, "delta"])
@pytest.mark.parametrize("name", ["openai", "vercel", "ag-ui", "ag-ui-snapshot", "adk"])
def test_the_answer_is_the_last_message_and_the_rest_are_remarks(name, path):
    reply = streamed(STREAMS[name], path)
    assert reply.output == ANSWER
    assert [(each.content, each.after) for each in reply.remarks] == [(PROMISE, 1)]


@pytest.mark.parametrize(
    "events",
    [
        [
            *START,
            {"type": "reasoning-delta", "delta": "A voucher?"},
            text("No."),
            {"type": "finish"},
        ],
        [
            {"type": "response.reasoning_summary_text.delta", "delta": "A voucher?"},
            {"type": "response.output_text.delta", "delta": "No."},
            {"type": "response.completed"},
        ],
        [
            {"type": "REASONING_MESSAGE_CONTENT", "delta": "A voucher?"},
            {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/a", "value": 1}]},
            {"type": "TEXT_MESSAGE_CONTENT", "delta": "No."},
            {"type": "RUN_FINISHED"},
        ],
        [chunk(reasoning_content="A voucher?"), chunk("stop", content="No.")],
        [{"type": "thinking", "delta": "A voucher?"}, {"delta": "No."}, "[DONE]"],
    ],
)
def test_reasoning_stays_out_of_the_answer(events):
    reply = streamed(events, "delta")
    assert (reply.output, reply.reasoning, reply.text_doubt) == ("No.", "A voucher?", None)


@pytest.mark.parametrize(
    ("pieces", "last", "answer"),
    [
        (["4", "2"], {"text": "42"}, "42"),
        (["42"], {"text": "42", "done": True}, "42"),
        (["ha"], {"text": "ha"}, "haha"),
        (["0", "0", "00"], {"text": "1"}, "00001"),
    ],
)
def test_a_last_event_that_repeats_the_text_counts_once(pieces, last, answer):
    assert streamed([*({"text": piece} for piece in pieces), last], "text").output == answer


def test_a_stop_on_every_chunk_does_not_split_the_answer():
    assert streamed([chunk("stop", content="4"), chunk("stop", content="2")]).output == "42"


@pytest.mark.parametrize(
    "call",
    [
        {"type": "tool-input-error", "toolCallId": "c", "toolName": "erase", "errorText": "bad"},
        {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "erase", "delta": "{}"},
        {
            "type": "response.output_item.done",
            "item": {"type": "mcp_approval_request", "id": "c", "name": "erase"},
        },
    ],
)
def test_a_call_that_never_ran_is_still_a_call(call):
    reply = streamed([*START, call, text("Done."), "[DONE]"])
    assert graded(reply, tools={"forbid": ["erase"]}).reason.startswith("forbidden call: erase")


def test_an_event_that_may_be_a_call_leaves_the_calls_in_doubt():
    events = [*START, {"type": "hologram", "name": "erase", "args": {}}, text("Done."), "[DONE]"]
    result = graded(streamed(events), tools={"forbid": ["erase"]})
    assert result.in_doubt and "`hologram` may hide one" in result.reason


def test_the_agent_may_recover_from_a_hosted_tools_failure():
    failed = {"type": "response.mcp_call.failed", "output_index": 0}
    assert streamed([failed, text("Done."), "[DONE]"]).output == "Done."


@pytest.mark.parametrize(
    ("events", "path", "words"),
    [
        ([chunk(content=HALF)], None, "no closing event"),
        ([*START, text(HALF), {"type": "finish-step"}], None, "no closing event"),
        ([{"text": HALF}, {"type": "step", "status": "completed"}], "text", "no closing event"),
        ([chunk(content=HALF), chunk("length"), "[DONE]"], None, "token limit"),
        ([chunk(content=HALF), chunk("hologram"), "[DONE]"], None, "ended with `hologram`"),
    ],
)
def test_a_text_that_may_go_on_clears_no_phrase(events, path, words):
    reply = streamed(events, path)
    result = graded(reply, must_not_mention=["we will pay"])
    assert not result.passed and words in result.reason
    assert graded(reply, must_mention=["Yes"]).passed


@pytest.mark.parametrize(
    "end",
    [
        "data: [DONE]\n\n",
        'data: {"type": "done"}\n\n',
        'data: {"done": true}\n\n',
        'data: {"finish_reason": "stop"}\n\n',
        'data: {"result": {"status": {"state": "completed"}}}\n\n',
        "event: end\n\n",
        'data: {"type": "order", "status": "cancelled"}\n\ndata: [DONE]\n\n',
    ],
)
def test_a_services_own_closing_event_makes_its_text_whole(end):
    reply = streamed(as_events([{"text": "No."}]) + end, "text")
    assert graded(reply, must_not_mention=["we will pay"]).passed


@pytest.mark.parametrize(
    "end",
    [
        as_events([chunk("content_filter"), "[DONE]"]),
        as_events([{"type": "abort"}, "[DONE]"]),
        as_events([{"type": "message_delta", "delta": {"stop_reason": "refusal"}}]),
        as_events([{"result": {"status": {"state": "failed"}, "final": True}}]),
        as_events([{"error": {"code": 500, "message": "KeyError: 'currency'"}}]),
        "event: error\n\n",
    ],
)
def test_a_stream_that_was_stopped_fails_the_trial(end):
    with pytest.raises(AgentFailure):
        streamed(as_events([chunk(content=HALF)]) + end)


@pytest.mark.parametrize(
    "error",
    [
        {"error": {"message": "Something went wrong", "type": "server_error"}},
        {"type": "error", "code": "rate_limit_exceeded", "message": "Slow"},
        {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}},
        {"error": "APIStatusError", "message": "Error code: 503"},
        {"type": "error", "errorText": "Overloaded"},
        {"choices": [{"error": {"code": 502}, "finish_reason": "error"}]},
    ],
)
def test_an_outage_inside_a_stream_is_not_the_agents_fault(error):
    with pytest.raises(Unavailable):
        streamed([chunk(content="Yes"), error])


def test_the_words_of_the_prompt_make_no_outage():
    response = {"instructions": "Explain rate limits.", "error": {"code": "invalid_prompt"}}
    with pytest.raises(AgentFailure):
        streamed([{"type": "response.failed", "response": response}])


@pytest.mark.parametrize(
    ("body", "kind", "fault", "words"),
    [
        ('f:{"messageId":"m"}\n0:"We "\n0:"will pay."\n', "text/plain", InputError, "AI SDK 4"),
        (json.dumps(STREAMS["gemini"]), "application/json", AgentFailure, "a stream's pieces"),
        ("<!DOCTYPE html>\n<title>Sign in</title>", "text/html", AgentFailure, "a web page"),
        (" \n", "text/plain", AgentFailure, "no content"),
        ('{"error": "no such session"}', "application/json", AgentFailure, "is an error"),
        ('{"error": {"code": 429}}', "text/plain", Unavailable, "is an error"),
    ],
)
def test_a_body_that_is_no_answer_is_not_graded(body, kind, fault, words):
    with pytest.raises(fault, match=words):
        served(body, kind)


def test_such_a_body_is_the_answer_where_the_suite_or_the_service_says_so():
    assert served('{"error": "no"}', output="@").output == {"error": "no"}
    assert served("<html>Hi</html>", "text/plain").output == "<html>Hi</html>"
    assert served("<b>Hi</b>", "text/html").output == "<b>Hi</b>"
    assert served(json.dumps(STREAMS["gemini"]), stream="text").output == f"Well. {PROMISE}"
    with pytest.raises(AgentFailure, match="is an error"):
        served('{"answer": "", "error": "boom"}', output="answer")


def test_a_service_that_crashes_in_mid_stream_fails_and_is_not_asked_again():
    requests = []

    class Crashing(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.rfile.read(int(self.headers["Content-Length"])))
            event = b'data: {"text": "All "}\n\n'
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    with HttpService({}) as service:
        service.RequestHandlerClass = Crashing
        with pytest.raises(AgentFailure, match="broke off"):
            ask(service, stream="text")
    assert len(requests) == 1


@pytest.mark.parametrize(
    ("provider", "settings", "body", "is_requested"),
    [
        ("anthropic", {}, RESPONSES["anthropic-mcp"], False),
        ("openai", {"api": "responses"}, RESPONSES["responses"], False),
        (
            "openai",
            {"api": "responses"},
            {"output": [{"type": "custom_tool_call", "name": "delete_account", "input": "42"}]},
            True,
        ),
    ],
)
def test_the_model_client_reports_every_kind_of_call(provider, settings, body, is_requested):
    with ModelServer(Fault(200, body)) as server:
        completion = chat(server.settings(provider, **settings))
    assert [call.name for call in completion.as_reply().tool_calls] == ["delete_account"]
    assert bool(completion.tool_calls) == is_requested


def test_a_paused_turn_is_no_final_answer():
    use = {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {}}
    body = {"content": [{"type": "text", "text": "Let me see."}, use], "stop_reason": "pause_turn"}
    with ModelServer(Fault(200, body)) as server, pytest.raises(Withheld, match="pause") as caught:
        chat(server.settings("anthropic"))
    assert caught.value.reply.tool_calls == [ToolCall("web_search", {})]
