"""The http agent against a real server. Retries are the transport's, and tested there."""

import asyncio
import json
from pathlib import Path
from urllib.parse import parse_qs, unquote

import msgspec
import pytest

from goldgate import Context, InputError, Suite, Unavailable, Usage
from goldgate.agents.http import HttpAgent
from goldgate.agents.replies import as_reply
from goldgate.errors import AgentFailure
from goldgate.suite.spec import HttpSpec
from support.http_service import HttpService
from support.model_server import Fault
from support.spans import AUDIT, LAST_RESPONSE, WHOLE_RUN, chat, evaluated, jaeger, span, tool

AWKWARD = 'a "b" \\ {{session_id}} ${HOME} &x=1#/../? é\r\nX-Evil: 1 </q>'
ANSWER = {"answer": "hi"}
BY_SESSION = {"url": "/traces/{{session_id}}", "wait_s": 60}


def converse(service, inputs, url="/chat", suite=None, **settings):
    """The replies to these inputs in one session."""
    spec = msgspec.convert({"url": service.url + url} | settings, HttpSpec)
    agent = HttpAgent(spec, Suite(path=Path("goldgate.yaml"), **suite or {}), retries=0)

    async def run():
        try:
            return [as_reply(await agent(input, Context("case", 1, "s1"))) for input in inputs]
        finally:
            await agent.close()

    return asyncio.run(run())


def ask(service, input="q", **settings):
    return converse(service, [input], **settings)[0]


@pytest.fixture
def service():
    with HttpService({"/chat": ANSWER}) as service:
        yield service


@pytest.mark.parametrize("body", [{"q": "Say {{input}}"}, '{"q": "Say {{input}}"}'])
def test_text_stays_text_in_a_json_body(service, body):
    assert ask(service, AWKWARD, body=body, output="answer").output == "hi"
    assert service.calls[0].json == {"q": f"Say {AWKWARD}"}
    assert service.calls[0].headers["Content-Type"] == "application/json"


def test_text_stays_text_in_the_url_and_the_headers(service):
    ask(service, AWKWARD, url="/chat/{{input}}?q={{input}}", headers={"X-Q": "{{input}}"})
    [call] = service.calls
    path, query = call.path.split("?", 1)
    assert [unquote(part) for part in path.split("/")] == ["", "chat", AWKWARD]
    assert (call.method, parse_qs(query)) == ("GET", {"q": [AWKWARD]})
    assert "X-Evil" not in call.headers
    assert unquote(call.headers["X-Q"].encode("latin-1").decode()) == AWKWARD


def test_a_case_cannot_climb_to_another_route(service):
    with pytest.raises(Unavailable, match="cannot hold"):
        ask(service, "..", url="/chat/{{input}}/admin")
    assert service.calls == []


@pytest.mark.parametrize("body", [{"q": "{{input}}"}, "q={{input}}"])
def test_text_stays_text_in_a_form(service, body):
    ask(service, AWKWARD, body=body, headers={"content-type": "application/x-www-form-urlencoded"})
    assert parse_qs(service.calls[0].body.decode()) == {"q": [AWKWARD]}


def test_text_stays_text_in_xml(service):
    ask(service, "</q>&", body="<q>{{input}}</q>", headers={"Content-Type": "text/xml"})
    assert service.calls[0].body == b"<q>&lt;/q&gt;&amp;</q>"


def test_with_no_body_or_output_the_input_and_the_reply_go_as_they_are(service):
    service.routes["/chat"] = [ANSWER, Fault(200, "1.10", {"Content-Type": "text/plain"})]
    replies = converse(service, ["é", {"n": 1}])
    assert [reply.output for reply in replies] == [ANSWER, "1.10"]
    assert [call.body for call in service.calls] == ["é".encode(), b'{"n":1}']


def test_an_output_that_is_a_list_of_messages_brings_its_calls(service):
    asked = {"role": "assistant", "tool_calls": [{"name": "search"}]}
    service.routes["/chat"] = {"messages": [asked, {"role": "assistant", "content": "hi"}]}
    reply = ask(service, output="messages")
    assert (reply.output, reply.tool_calls[0].name) == ("hi", "search")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Fault(500, "<h1>boom</h1>"), "HTTP 500 .*boom"),
        (Fault(404, ANSWER), "HTTP 404"),
        (Fault(307, "", {"Location": "/chat/"}), "redirects to /chat/"),
        (Fault(200, "<html>"), "not JSON"),
        ({"text": "hi"}, "nothing at `output: answer`"),
        ({"answer": "x" * 5000}, "over 1,000 bytes"),
    ],
)
def test_a_bad_reply_fails_the_trial(service, answer, message):
    service.routes["/chat"] = answer
    with pytest.raises(AgentFailure, match=message):
        ask(service, output="answer", suite={"max_output_bytes": 1000})


@pytest.mark.parametrize("status", [401, 429, 502, 503, 504])
def test_an_outage_is_not_the_agents_failure(service, status):
    service.routes["/chat"] = Fault(status)
    with pytest.raises(Unavailable, match=f"HTTP {status}"):
        ask(service)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "localhost:80/chat"}, "no HTTP URL"),
        ({"url": "http://{{input}}/chat"}, "host has a placeholder"),
        ({"body": {"q": "{{inptu}}"}}, "did you mean `input`"),
        ({"body": '{"q": {{input}}}'}, "not valid JSON"),
        ({"headers": {"X-Key": "abc\n"}}, "line break"),
        ({"trace": {"url": "/t/{{session}}"}}, "did you mean `session_id`"),
    ],
)
def test_a_request_that_cannot_be_sent_is_refused_at_once(settings, message):
    spec = msgspec.convert({"url": "http://127.0.0.1/chat"} | settings, HttpSpec)
    with pytest.raises(InputError, match=message):
        HttpAgent(spec, Suite(path=Path("goldgate.yaml")))


def test_a_trace_may_be_in_the_reply(service):
    service.routes["/chat"] = ANSWER | {"debug": {"spans": [chat("a")]}}
    assert ask(service, output="answer", trace="debug").usage == Usage(10, 5)


def test_a_second_request_waits_until_the_spans_are_all_there(service):
    spans = [chat("a", "r"), tool("b", "r"), span("r")]
    late = [Fault(404), Fault(503), {"data": [], "total": 0}, jaeger(spans[:1]), jaeger(spans)]
    service.routes["/traces/"] = late
    reply = ask(service, trace=BY_SESSION)
    assert [call.name for call in reply.tool_calls] == ["search"]
    assert service.paths() == ["/chat"] + ["/traces/s1"] * 6


def test_a_pause_between_batches_hides_no_call(service):
    early = [tool("a", "r", tool="find")]
    whole = [*early, tool("b", "r", tool="delete"), span("r")]
    service.routes["/traces/"] = [{"spans": spans} for spans in (early, early, whole)]
    reply = ask(service, trace=BY_SESSION)
    assert [call.name for call in reply.tool_calls] == ["find", "delete"]


@pytest.mark.parametrize(
    ("spans", "until", "has_ended"),
    [
        ([tool("a", "r"), span("r")], None, True),
        ([tool("a")], "spans", True),
        ([tool("a")], None, False),
        ([tool("a"), span("r")], None, False),
        ([tool("a", "r"), span("r", "not sent yet")], None, False),
        ([tool("a", "r"), span("r") | {"end_time": None}], None, False),
        ([tool("a", "r") | {"end_time": None}, span("r") | {"end_time": None}], None, False),
    ],
)
def test_fetched_spans_are_complete_only_if_they_show_their_end(service, spans, until, has_ended):
    service.routes["/traces/"] = {"spans": spans}
    reply = ask(service, trace=BY_SESSION | {"wait_s": 0, "until": until})
    assert [call.name for call in reply.tool_calls] == ["search"]
    assert (reply.calls_doubt is None, reply.usage_doubt is None) == (has_ended, has_ended)


def test_a_forbidden_call_is_not_ruled_out_by_a_trace_with_no_end(project, service):
    service.routes["/traces/"] = {"spans": [tool("a", tool="find")]}
    http = {"url": f"{service.url}/chat", "trace": BY_SESSION | {"wait_s": 0.3}}
    cases = [{"input": "q", "expected": {"tools": {"forbid": ["delete"]}}}]
    project.suite(cases, agent={"http": http})
    for command in ("run", "regrade"):
        result = project.run(command)
        assert result.code != 0
        assert "`until`" in result.out


def test_until_says_when_a_trace_is_complete(service):
    service.routes["/traces/"] = [{"data": {"state": state}} for state in ("running", "done")]
    trace = BY_SESSION | {"path": "data", "until": "state == 'done'"}
    assert ask(service, trace=trace).trace == {"state": "done"}


@pytest.mark.parametrize(
    "absent", [Fault(404), {"error": "not found"}, {"code": 404, "message": "no", "data": None}]
)
def test_a_trace_that_never_comes_leaves_the_reply_without_one(service, absent):
    service.routes["/traces/"] = absent
    reply = ask(service, output="answer", trace=BY_SESSION | {"wait_s": 0.1})
    assert (reply.output, reply.trace) == ("hi", None)


@pytest.mark.parametrize("fault", [Fault(503), Fault(500), Fault(403), Fault(200, "<html>")])
def test_a_trace_route_that_is_down_is_an_outage_that_keeps_the_answer(service, fault):
    service.routes["/traces/"] = fault
    with pytest.raises(Unavailable, match="the trace") as raised:
        ask(service, output="answer", trace=BY_SESSION | {"wait_s": 0})
    assert raised.value.reply.output == "hi"


def test_headers_follow_to_the_services_own_routes_but_to_no_other_host(service):
    with HttpService({"/traces/": {"ok": True}}) as backend:
        service.routes["/traces/"] = {"ok": True}
        for home in ("", backend.url):
            ask(service, headers={"X-Key": "k"}, trace=home + "/traces/{{session_id}}")
    assert service.calls[1].headers["X-Key"] == "k"
    assert "X-Key" not in backend.calls[0].headers


def test_a_session_id_that_the_service_chose_is_used_from_then_on(service):
    service.routes |= {"/chat": ANSWER | {"id": "theirs"}, "/traces/": [{"n": 1}, {"n": 2}]}
    converse(service, "ab", url="/chat/{{session_id}}", session="id", trace=BY_SESSION)
    assert service.paths() == ["/chat/s1", "/traces/theirs", "/chat/theirs", "/traces/theirs"]


def test_each_turn_waits_for_its_own_spans_and_answers_only_for_them(service):
    first = [chat("a", "r"), tool("b", "r", tool="find"), span("r")]
    second = [*first, chat("c", "s", tokens=(30, 7)), tool("d", "s", tool="book"), span("s")]
    third = [*second, span("e", name="cache hit")]
    service.routes["/traces/"] = [{"spans": s} for s in [first] * 4 + [second] * 2 + [third]]
    replies = converse(service, "abc", trace=BY_SESSION)
    assert [[call.name for call in each.tool_calls] for each in replies] == [["find"], ["book"], []]
    assert [each.usage for each in replies] == [Usage(10, 5), Usage(30, 7), Usage(0, 0)]


@pytest.mark.parametrize("kept", [[tool("a", tool="find")], []], ids=["grows", "ids start again"])
def test_each_turn_answers_only_for_its_own_spans_in_the_reply(service, kept):
    second = [*kept, tool("b" if kept else "a", tool="book")]
    service.routes["/chat"] = [{"spans": [tool("a", tool="find")]}, {"spans": second}]
    replies = converse(service, "ab", trace="spans")
    assert [[call.name for call in each.tool_calls] for each in replies] == [["find"], ["book"]]


def test_a_completion_serves_as_its_own_trace(service):
    choice = {"message": {"role": "assistant", "content": "hi"}, "finish_reason": "length"}
    usage = {"prompt_tokens": 3, "completion_tokens": 2}
    service.routes["/chat"] = {"choices": [choice], "usage": usage, "model": "m"}
    reply = ask(service, output="choices[0].message.content", trace="@")
    assert (reply.output, reply.usage, reply.model) == ("hi", Usage(3, 2), "m")
    assert reply.truncated


def test_a_run_stores_the_services_audit_with_failed_and_timed_out_trials(project, service):
    def answer(call):
        if call.json["q"] == "hang":
            service.hang(call)
        return ANSWER if call.json["q"] == "fine" else Fault(500, "boom for key-12345678")

    service.routes |= {"/chat": answer, "/traces/": evaluated(prompt_audit=AUDIT)}
    http = {
        "url": f"{service.url}/chat",
        "headers": {"Authorization": "Bearer key-12345678"},
        "body": {"q": "{{input}}", "session": "{{session_id}}"},
        "output": "answer",
        "trace": "/traces/{{session_id}}",
    }
    expected = {"must_not_mention": ["sorry"]}
    cases = [{"input": text, "expected": expected} for text in ("fine", "crash", "hang")]
    result = project.suite(cases, agent={"http": http}, timeout_s=3).run("run", "--format", "json")
    trials = [case["trials"][0] for case in result.json["cases"]]
    assert (result.code, [trial["score"] for trial in trials]) == (1, [1, 0, 0])
    assert "HTTP 500" in trials[1]["error"]
    assert "timed out" in trials[2]["error"]
    assert [trial["prompt_audit"] for trial in trials] == [AUDIT] * 3
    assert {f"/traces/{trial['session_id']}" for trial in trials} == set(service.paths()) - {
        "/chat"
    }
    assert "key-12345678" not in json.dumps(result.json) + result.err


def test_a_run_retries_an_outage_and_is_inconclusive_if_it_lasts(project, service):
    busy = Fault(503, headers={"Retry-After": "0"})
    service.routes |= {"/chat/brief": [busy, ANSWER], "/chat/lasting": busy}
    del service.routes["/chat"]
    cases = [{"input": text, "expected": "hi"} for text in ("brief", "lasting")]
    http = {"url": service.url + "/chat/{{input}}", "output": "answer"}
    result = project.suite(cases, agent={"http": http}).run("run", "--format", "json")
    assert (result.code, [case["status"] for case in result.json["cases"]]) == (
        3,
        ["pass", "ungraded"],
    )


def test_a_wrong_path_is_refused_at_its_line_before_any_call(project, service):
    http = {"url": f"{service.url}/chat", "output": "choices[0"}
    result = project.suite([{"input": "q", "expected": "hi"}], agent={"http": http}).run("run")
    assert (result.code, service.calls) == (2, [])
    assert "goldgate.yaml:4" in result.err
    assert "not a JMESPath" in result.err


def test_a_trace_shows_the_calls_behind_a_services_completion(service):
    service.routes |= {"/chat": LAST_RESPONSE, "/traces/": {"spans": WHOLE_RUN}}
    reply = ask(service, trace=BY_SESSION)
    assert [call.name for call in reply.tool_calls] == ["wipe"]
    assert (reply.usage, reply.calls_doubt, reply.usage_doubt) == (Usage(20, 10), None, None)


@pytest.mark.parametrize("trace", [BY_SESSION | {"wait_s": 0}, "debug"])
def test_a_completion_does_not_stand_in_for_a_trace_that_never_came(service, trace):
    service.routes |= {"/chat": LAST_RESPONSE, "/traces/": Fault(404)}
    reply = ask(service, trace=trace)
    assert "no trace came" in reply.calls_doubt and "no trace came" in reply.usage_doubt
    assert ask(service).calls_doubt is None
