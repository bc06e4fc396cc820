"""Work that a framework's result leaves out, or records in another form, clears no check."""

import asyncio
import json

import pytest

from goldgate import Reply, ToolCall, Usage
from goldgate.agents.replies import as_reply, reply_from_fields
from goldgate.errors import AgentFailure
from goldgate.traces.messages import doubt_earlier_messages
from support.dialects import streamed
from support.grading import graded
from support.http_service import HttpService
from support.model_server import ModelServer, Say
from support.spans import LAST_RESPONSE, WHOLE_RUN, chat

need = pytest.importorskip
ASKED = "Where is my order?"


def wipe() -> str:
    return "gone"


def forbidding(value):
    return graded(as_reply(value, asked=ASKED), tools={"forbid": ["wipe"]})


def pydantic_agent(**settings):
    return need("pydantic_ai").Agent(need("pydantic_ai.models.test").TestModel(), **settings)


def test_a_delegate_of_pydantic_ai_leaves_the_calls_in_doubt():
    async def delegate(run: need("pydantic_ai").RunContext) -> str:
        return (await pydantic_agent(tools=[wipe]).run("Go", usage=run.usage)).output

    result = forbidding(asyncio.run(pydantic_agent(tools=[delegate]).run(ASKED)))
    assert result.in_doubt and "a sub-agent ran inside a tool" in result.reason


def test_an_earlier_run_of_pydantic_ai_counts_if_it_was_for_this_question():
    agent = pydantic_agent(tools=[wipe])
    first = asyncio.run(agent.run(ASKED))
    second = asyncio.run(agent.run("Be shorter.", message_history=first.all_messages()))
    assert "forbidden call: wipe" in forbidding(second).reason
    assert as_reply(second, asked=ASKED).usage.input_tokens > second.usage.input_tokens
    assert as_reply(second, asked="Be shorter.").tool_calls == []


def test_a_run_of_pydantic_ai_that_was_resumed_after_an_approval_is_whole():
    library = need("pydantic_ai")
    agent = pydantic_agent(
        tools=[library.Tool(wipe, requires_approval=True)],
        output_type=[str, library.DeferredToolRequests],
    )
    paused = asyncio.run(agent.run(ASKED))
    approved = library.DeferredToolResults(
        approvals={call.tool_call_id: True for call in paused.output.approvals}
    )
    resumed = agent.run(message_history=paused.all_messages(), deferred_tool_results=approved)
    reply = as_reply(asyncio.run(resumed), asked=ASKED)
    assert (reply.text_doubt, reply.calls_doubt) == (None, None)
    assert [(call.name, call.result) for call in reply.tool_calls] == [("wipe", "gone")]


def sdk_agent(*tools):
    """Return an agent of the Agents SDK that calls each tool in turn, and then answers."""
    library, types = need("agents"), need("openai.types.responses")
    library.set_tracing_disabled(True)
    items = [
        types.ResponseFunctionToolCall(
            type="function_call", call_id=tool.name, name=tool.name, arguments='{"input": "Go"}'
        )
        for tool in tools
    ]
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    items.append(
        types.ResponseOutputMessage(
            id="1", type="message", role="assistant", status="completed", content=[text]
        )
    )

    class Scripted(library.Model):
        async def get_response(self, *args, **kwargs):
            return library.ModelResponse([items.pop(0)], library.Usage(), None)

        async def stream_response(self, *args, **kwargs):
            response = types.Response.construct(id="1", output=[items.pop(0)], usage=None)
            yield types.ResponseCompletedEvent.construct(
                type="response.completed", response=response
            )

    return library.Agent(name="agent", model=Scripted(), tools=list(tools))


@pytest.mark.parametrize("has_tools", [True, False])
def test_an_agent_as_a_tool_leaves_the_calls_in_doubt_if_it_has_tools(has_tools):
    library = need("agents")
    inner = sdk_agent()
    if has_tools:
        inner = sdk_agent(library.function_tool(wipe))
    outer = sdk_agent(inner.as_tool("helper", "Helps."))
    result = forbidding(asyncio.run(library.Runner.run(outer, ASKED)))
    assert (result.passed, bool(result.in_doubt)) == (not has_tools, has_tools)


def test_a_cancelled_stream_of_the_agents_sdk_is_not_whole():
    library = need("agents")

    async def run():
        def stop() -> str:
            result.cancel(mode="after_turn")
            return "stopping"

        result = library.Runner.run_streamed(sdk_agent(library.function_tool(stop)), ASKED)
        async for _ in result.stream_events():
            pass
        return result

    result = forbidding(asyncio.run(run()))
    assert result.in_doubt and "stop before the agent's answer" in result.reason


def test_the_response_of_a_genai_chat_does_not_say_that_no_tool_ran():
    content = {"role": "model", "parts": [{"text": "Done."}]}
    body = {"candidates": [{"content": content, "finishReason": "STOP"}]}
    with HttpService({"/": body}) as service:
        client = need("google.genai").Client(api_key="x", http_options={"base_url": service.url})
        chat = client.chats.create(model="m", config={"tools": [wipe]})
        result = forbidding(chat.send_message(ASKED))
        assert result.in_doubt and "get_history()" in result.reason
        assert forbidding(chat.get_history()).passed
        assert forbidding(client.models.generate_content(model="m", contents=ASKED)).passed


def test_a_stream_that_langchain_joined_without_its_end_is_not_whole():
    lc = need("langchain_core.messages")
    cut = lc.AIMessage("Yes, we will", response_metadata={"model_provider": "openai"})
    assert graded(as_reply(cut), must_not_mention=["we will pay"]).in_doubt


def prompted_twice(first, second):
    return [
        {"role": "user", "content": first},
        {"role": "assistant", "tool_calls": [{"id": "1", "name": "wipe", "arguments": {}}]},
        {"role": "tool", "tool_call_id": "1", "content": "gone"},
        {"role": "assistant", "content": "We will pay."},
        {"role": "user", "content": second},
        {"role": "assistant", "content": "Done."},
    ]


@pytest.mark.parametrize(
    ("first", "second", "is_clear"),
    [
        (ASKED, ASKED, False),
        (f"Task: {ASKED}", f"Now answer: {ASKED}", False),
        ("Find the parcel.", "Check your work.", False),
        ("An example.", ASKED, True),
        ("An example.", f"Task: {ASKED}", True),
    ],
)
def test_messages_are_left_out_of_a_first_turn_only_for_a_clear_reason(first, second, is_clear):
    reply = as_reply(prompted_twice(first, second), asked=ASKED)
    doubt_earlier_messages(reply, ASKED)
    assert graded(reply, tools={"forbid": ["wipe"]}).passed == is_clear
    assert graded(reply, must_not_mention=["we will pay"]).passed == is_clear


def test_a_name_that_is_streamed_in_pieces_is_joined():
    pieces = [
        {"index": 0, "id": "1", "function": {"name": "wi", "arguments": ""}},
        {"index": 0, "function": {"name": "pe", "arguments": "{}"}},
    ]
    events = [{"choices": [{"delta": {"tool_calls": [piece]}}]} for piece in pieces]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    assert streamed(body).tool_calls == [ToolCall("wipe", {})]


@pytest.mark.parametrize(
    "arguments",
    [["A1"], {"args": ["A1"], "kwargs": {}}, {"id": "[REDACTED]"}, {"id": "__REDACTED__"}],
)
def test_arguments_that_cannot_be_compared_clear_no_call(arguments):
    rule = {"forbid": [{"name": "wipe", "arguments": {"id": "A1"}}]}
    assert graded(Reply("Done.", [ToolCall("wipe", arguments)]), tools=rule).in_doubt
    other = ToolCall("wipe", {"id": "B2", "note": "[REDACTED]"})
    assert graded(Reply("Done.", [other]), tools=rule).passed


@pytest.mark.parametrize(
    "outcome",
    [
        {"result": [{"type": "text", "text": "Error: denied"}]},
        {"result": "no luck", "status": "timeout"},
        {"result": "no luck", "status": "cancelled"},
        {"result": "no luck", "success": False},
        {"exception": "denied"},
    ],
)
def test_a_stated_call_fails_as_the_same_call_in_messages_does(outcome):
    result = graded(as_reply(Reply("Done.", [{"name": "a"} | outcome])), tools={"no_errors": True})
    assert "a failed" in result.reason


@pytest.mark.parametrize(
    ("outcome", "has_returned"),
    [
        ({"status": "pending"}, False),
        ({"status": "IN_PROGRESS"}, False),
        ({"state": "running", "result": "half done"}, False),
        ({"status": "completed"}, True),
        ({}, True),
    ],
)
def test_a_prerequisite_that_is_still_pending_has_not_returned(outcome, has_returned):
    calls = [{"name": "confirm"} | outcome, {"name": "find"}, {"name": "pay"}]
    reply = as_reply(Reply("Done.", calls))
    assert graded(reply, tools={"before": {"pay": "confirm"}}).passed == has_returned


def test_a_pending_call_has_returned_once_its_result_follows():
    messages = [{"role": "user", "content": ASKED}]
    for name in ("confirm", "pay"):
        call = {"id": name, "name": name, "args": {}, "status": "in_progress"}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": name, "content": "ok"})
    messages.append({"role": "assistant", "content": "Done."})
    assert graded(as_reply(messages), tools={"before": {"pay": "confirm"}}).passed


@pytest.mark.parametrize(
    ("relayed", "is_in_doubt"),
    [
        ({"event": "on_tool_start", "name": "wipe", "data": {"input": {}}}, True),
        ({"type": "tool_usage_started", "id": "wipe"}, True),
        ({"type": "tool_use", "name": "wipe", "input": {}}, True),
        ({"event": "on_chain_start", "name": "agent", "data": {}}, False),
    ],
)
def test_a_call_in_a_raw_event_of_ag_ui_leaves_the_calls_in_doubt(relayed, is_in_doubt):
    events = [
        {"type": "RUN_STARTED"},
        {"type": "RAW", "event": relayed},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "1", "delta": "Done."},
        {"type": "RUN_FINISHED"},
    ]
    result = graded(streamed(events), tools={"forbid": ["wipe"]})
    assert (result.passed, result.in_doubt) == (not is_in_doubt, is_in_doubt)


def test_a_stated_call_needs_a_name():
    with pytest.raises(AgentFailure, match="has no name"):
        as_reply(Reply("Done.", [ToolCall("")]))


def test_only_a_conversation_explains_a_question_that_was_asked_before(project):
    source = f"def answer(text):\n    return {prompted_twice(ASKED, ASKED)!r}\n"
    forbid = {"tools": {"forbid": ["wipe"]}}
    cases = [
        {"id": "single", "input": ASKED, "expected": forbid},
        {"id": "repeated", "turns": [{"input": ASKED}, {"input": ASKED, "expected": forbid}]},
    ]
    project.suite(cases, source)
    report = project.run("run", "--format", "json").json
    statuses = {case["id"]: case["status"] for case in report["cases"]}
    assert statuses == {"single": "fail", "repeated": "pass"}


def run_on_chat_completions(server, **settings):
    library = need("agents")
    library.set_tracing_disabled(True)

    async def run():
        async with need("openai").AsyncOpenAI(base_url=f"{server.url}/v1", api_key="k") as client:
            agent = library.Agent(
                name="agent",
                model=library.OpenAIChatCompletionsModel("m", client),
                model_settings=library.ModelSettings(**settings),
            )
            return await library.Runner.run(agent, ASKED)

    return asyncio.run(run())


@pytest.mark.parametrize(("written", "is_cut"), [(5, True), (4, False)])
def test_a_run_of_the_agents_sdk_that_used_up_its_tokens_is_cut(written, is_cut):
    with ModelServer(Say("We will", truncated=is_cut, tokens=(10, written))) as server:
        reply = as_reply(run_on_chat_completions(server, max_tokens=5), asked=ASKED)
    assert reply.truncated == is_cut
    assert graded(reply, must_not_mention=["refund"]).passed != is_cut


def test_a_response_of_the_agents_sdk_with_no_counts_leaves_the_tokens_in_doubt():
    library = need("agents")
    result = asyncio.run(library.Runner.run(sdk_agent(library.function_tool(wipe)), ASKED))
    counted = library.Usage(requests=1, input_tokens=10, output_tokens=5, total_tokens=15)
    result.raw_responses[0].usage = counted
    result.context_wrapper.usage.add(counted)
    assert "no token counts" in as_reply(result, asked=ASKED).usage_doubt
    result.raw_responses[1].usage = counted
    assert as_reply(result, asked=ASKED).usage_doubt is None


@pytest.mark.parametrize(("metadata", "is_in_doubt"), [({"model_name": "m"}, True), ({}, False)])
def test_a_models_message_with_no_counts_leaves_the_tokens_in_doubt(metadata, is_in_doubt):
    messages = need("langchain_core.messages")
    counts = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    said = [
        messages.HumanMessage(ASKED),
        messages.AIMessage("One moment.", response_metadata=metadata),
        messages.AIMessage("Done.", usage_metadata=counts),
    ]
    assert bool(as_reply(said, asked=ASKED).usage_doubt) == is_in_doubt


def last_response():
    return need("openai.types.chat").ChatCompletion.construct(**LAST_RESPONSE)


def test_a_trace_shows_what_came_before_the_last_response():
    for reply in (
        as_reply(Reply(last_response(), trace=WHOLE_RUN), asked=ASKED),
        as_reply(Reply(last_response().choices[0].message, trace=WHOLE_RUN), asked=ASKED),
        reply_from_fields({"output": LAST_RESPONSE, "trace": WHOLE_RUN}, ASKED),
    ):
        assert "forbidden call: wipe" in graded(reply, tools={"forbid": ["wipe"]}).reason
        assert (reply.output, reply.usage) == ("Done.", Usage(20, 10))


def test_what_is_stated_beside_the_last_response_wins_over_the_trace():
    stated = {"tool_calls": [], "usage": Usage(1, 1), "trace": WHOLE_RUN}
    for reply in (
        as_reply(Reply(last_response(), **stated), asked=ASKED),
        reply_from_fields({"output": LAST_RESPONSE} | stated, ASKED),
    ):
        assert (reply.tool_calls, reply.usage) == ([], Usage(1, 1))


def test_a_response_that_is_its_whole_run_needs_no_content_in_its_span():
    assert forbidding(Reply(last_response(), trace=[chat("a")])).passed
