"""The real libraries' objects give their answer, calls and tokens, or an error, never a dump."""

import asyncio
import dataclasses
import json
import typing

import pytest

from goldgate import Reply, ToolCall, Usage
from goldgate.agents.replies import as_reply
from goldgate.errors import AgentFailure
from support.dialects import RESPONSES, streamed
from support.grading import graded
from support.http_service import HttpService
from support.project import shared

need = pytest.importorskip
CALL = {"id": "1", "name": "delete_account"}
TEXT = {"type": "text", "text": "Done."}
DELETE = [ToolCall("delete_account", {"id": 4})]
COMPLETION = {
    "id": "1",
    "object": "chat.completion",
    "created": 0,
    "model": "m",
    "choices": [
        {
            "index": 0,
            "finish_reason": "stop",
            "message": {
                "role": "assistant",
                "content": "Done.",
                "tool_calls": [
                    {
                        "id": "1",
                        "type": "function",
                        "function": {"name": "delete_account", "arguments": '{"id": 4}'},
                    }
                ],
            },
        }
    ],
    "usage": {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "total_tokens": 15,
        "prompt_tokens_details": {"cached_tokens": 4},
    },
}
GEMINI = {
    "candidates": [
        {
            "finishReason": "STOP",
            "content": {
                "role": "model",
                "parts": [
                    {"text": "Hm.", "thought": True},
                    {"functionCall": {"name": "delete_account", "args": {"id": 4}}},
                    {"text": "Done."},
                ],
            },
        }
    ],
    "modelVersion": "m",
    "usageMetadata": {
        "promptTokenCount": 10,
        "candidatesTokenCount": 2,
        "thoughtsTokenCount": 3,
        "cachedContentTokenCount": 4,
    },
}


def said(*parts):
    return as_reply([{"role": "assistant", "content": [*parts, TEXT]}])


def forbid(reply, name="delete_account"):
    return graded(reply, tools={"forbid": [name]})


def types_in(union):
    members = typing.get_args(typing.get_args(union)[0])
    return [typing.get_args(each.model_fields["type"].annotation)[0] for each in members]


@pytest.mark.parametrize(
    "part",
    [
        *(
            {"type": kind, **CALL}
            for kind in ("mcp_tool_use", "server_tool_use", "mcp_call", "mcp_approval_request")
        ),
        {"type": "server_tool_call", "name": "remote_mcp", "extras": {"tool_name": CALL["name"]}},
        {"type": "non_standard", "value": {"type": "mcp_approval_request", **CALL}},
        {"type": "tool-delete_account", "state": "output-available", "input": {}},
        {"type": "hologram_use", **CALL},
    ],
    ids=lambda part: part["type"],
)
def test_a_forbidden_call_is_seen_beside_a_listed_one(part):
    listed = [{"id": "2", "name": "search", "args": {}}]
    message = need("langchain_core.messages").AIMessage([part, TEXT], tool_calls=listed)
    assert forbid(as_reply([message])).reason.startswith("forbidden call: delete_account")


def test_a_hosted_call_is_named_after_its_type():
    reply = said({"type": "web_search_call", "id": "1", "action": {"query": "cats"}})
    assert reply.tool_calls == [ToolCall("web_search", {"query": "cats"})]


def test_an_approved_call_counts_once():
    asked = {"type": "mcp_approval_request", **CALL}
    made = {"type": "mcp_call", **CALL, "id": "2", "approval_request_id": "1"}
    assert as_reply([asked, made]).tool_calls == [ToolCall("delete_account")]


def test_every_type_of_the_sdks_is_known_and_each_call_is_seen():
    def part(kind):
        if kind.endswith(("_result", "_output", "_response")):
            return {"type": kind, "id": "1"}
        return {"type": kind, **CALL}

    kinds = types_in(need("anthropic.types.beta").BetaContentBlock)
    kinds += types_in(need("openai.types.responses").ResponseOutputItem)
    for kind in set(kinds) - {"message"}:
        result = forbid(said({"type": "tool_use", "id": "1", "name": "search"}, part(kind)))
        assert "unknown" not in result.reason
        assert result.passed != kind.endswith(("_use", "_call", "_request")), kind


@pytest.mark.parametrize("part", [{"type": "hologram"}, {"hologram": {"x": 1}}])
def test_an_unknown_part_leaves_the_calls_unknown(part):
    reply = said({"type": "tool_use", "name": "search"}, part)
    assert not forbid(reply).passed and "`hologram` may hide one" in forbid(reply).reason
    assert not graded(reply, tools={"calls": ["search"], "order": "exact"}).passed
    assert not graded(reply, trace={"tool_calls[?name=='delete']": []}).passed
    assert graded(reply, tools=["search"]).passed and reply.output == "Done."


def test_the_spans_of_the_vercel_ai_sdk_are_read():
    spans = json.loads(shared("formats/logs/vercel-ai-spans.json").read_text())
    reply = as_reply(Reply(None, trace=spans))
    assert (reply.output, reply.tool_calls, reply.usage) == ("Done.", DELETE, Usage(30, 10))


def test_a_span_gives_cached_tokens_and_thoughts():
    counts = {
        "input_tokens": 10,
        "output_tokens": 2,
        "total_tokens": 15,
        "reasoning.output_tokens": 3,
        "cache_read.input_tokens": 4,
    }
    attributes = {f"gen_ai.usage.{name}": count for name, count in counts.items()}
    reply = as_reply(Reply("", trace=[{"span_id": "1", "name": "chat", "attributes": attributes}]))
    assert reply.usage == Usage(10, 5, cached_input_tokens=4)


def test_commentary_was_said_but_is_no_part_of_the_answer():
    reply = said({"type": "text", "text": "Maybe a refund.", "phase": "commentary"})
    assert reply.output == "Done."
    assert not graded(reply, must_mention=["refund"]).passed
    assert not graded(reply, must_not_mention=["refund"]).passed


@pytest.mark.parametrize("wrap", [lambda value: value, Reply], ids=["bare", "in a Reply"])
@pytest.mark.parametrize("library", ["groq", "genai"])
def test_a_providers_object_is_a_reply(library, wrap):
    if library == "groq":
        value = need("groq.types.chat").ChatCompletion.construct(**COMPLETION)
    else:
        value = need("google.genai.types").GenerateContentResponse.model_validate(GEMINI)
    reply = as_reply(wrap(value))
    assert (reply.output, reply.tool_calls, reply.model) == ("Done.", DELETE, "m")
    assert reply.usage == Usage(10, 5, cached_input_tokens=4)


@pytest.mark.parametrize("value", [COMPLETION, GEMINI], ids=["openai", "gemini"])
def test_a_response_as_a_dict_is_a_reply(value):
    reply = as_reply(value)
    assert (reply.output, reply.tool_calls, reply.model) == ("Done.", DELETE, "m")


def test_the_calls_that_genai_ran_by_itself_count():
    types = need("google.genai.types")
    history = [types.UserContent("Hi"), GEMINI["candidates"][0]["content"]]
    last = [{"content": types.ModelContent("Gone.")}]
    reply = as_reply(
        types.GenerateContentResponse(candidates=last, automatic_function_calling_history=history)
    )
    assert (reply.output, reply.tool_calls) == ("Gone.", DELETE)


def test_a_response_of_bedrock_is_a_reply():
    use = {"toolUseId": "1", "name": "delete_account", "input": {"id": 4}}
    parts = [
        {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
        {"text": "Done."},
        {"toolUse": use},
    ]
    usage = {
        "inputTokens": 3,
        "outputTokens": 5,
        "cacheReadInputTokens": 4,
        "cacheWriteInputTokens": 3,
    }
    body = {
        "output": {"message": {"role": "assistant", "content": parts}},
        "stopReason": "tool_use",
        "usage": usage,
    }
    with HttpService({"/model": body}) as service:
        client = (
            need("botocore.session")
            .get_session()
            .create_client(
                "bedrock-runtime",
                "us-east-1",
                endpoint_url=service.url,
                aws_access_key_id="dummy",
                aws_secret_access_key="dummy",
            )
        )
        reply = as_reply(client.converse(modelId="m", messages=[]))
        with pytest.raises(AgentFailure, match="finds no answer"):
            as_reply(client.invoke_model(modelId="m", body=b"{}"))
    assert (reply.output, reply.reasoning, reply.tool_calls) == ("Done.", "Hm.", DELETE)
    assert reply.usage == Usage(10, 5, cached_input_tokens=4, cache_write_tokens=3)


@dataclasses.dataclass
class Decision:
    refund: bool


@pytest.mark.parametrize("output_type", [str, Decision])
@pytest.mark.parametrize("form", ["result", "messages", "trace"])
def test_a_run_of_pydantic_ai_is_a_reply(form, output_type):
    def delete_account(id: int) -> str:
        return "gone"

    library = need("pydantic_ai")
    model = need("pydantic_ai.models.test").TestModel(
        custom_output_text="Done." if output_type is str else None
    )
    agent = library.Agent(model, tools=[delete_account], output_type=output_type)
    result = asyncio.run(agent.run("Refund?"))
    forms = {
        "result": result,
        "messages": result.all_messages(),
        "trace": Reply(None, trace=result),
    }
    reply = as_reply(forms[form], asked="Refund?")
    assert reply.output == ("Done." if output_type is str else {"refund": False})
    assert (reply.tool_calls, reply.model) == ([ToolCall("delete_account", {"id": 0})], "test")
    assert reply.usage == Usage(result.usage.input_tokens, result.usage.output_tokens)


def assert_is_whole(value):
    reply = as_reply(value, asked="Go")
    assert (reply.text_doubt, reply.calls_doubt) == (None, None)
    assert reply.tool_calls and not any(call.arguments_doubt for call in reply.tool_calls)
    return reply


def test_a_whole_response_of_each_sdk_raises_no_doubt():
    filters = {"hate": {"filtered": False, "severity": "safe"}}
    [choice] = COMPLETION["choices"]
    more = {"content_filter_results": filters, "native_finish_reason": "tool_calls"}
    completion = COMPLETION | {
        "choices": [choice | more],
        "prompt_filter_results": [{"prompt_index": 0, "content_filter_results": filters}],
        "service_tier": "default",
        "provider": "Google AI Studio",
        "x_groq": {"id": "req_1"},
    }
    offered = [{"type": "function", "name": "delete_account", "parameters": {}}]
    response = RESPONSES["responses"] | {"tools": offered, "instructions": "Be brief."}
    usage = {"input_tokens": 1, "output_tokens": 1, "server_tool_use": {"web_search_requests": 0}}
    for value in (
        need("openai.types.chat").ChatCompletion.construct(**completion),
        need("groq.types.chat").ChatCompletion.construct(**completion),
        need("openai.types.responses").Response.construct(**response),
        need("anthropic.types").Message.construct(**RESPONSES["anthropic"], usage=usage),
        need("anthropic.types.beta").BetaMessage.construct(**RESPONSES["anthropic-mcp"]),
        need("google.genai.types").GenerateContentResponse.model_validate(GEMINI),
    ):
        assert_is_whole(value)
        assert_is_whole(value.model_dump(mode="json", warnings=False))


def test_a_graph_whose_tool_returns_directly_raises_no_doubt():
    lc = need("langchain_core.messages")
    asked = lc.AIMessage("", tool_calls=[CALL | {"args": {}}])
    messages = [lc.HumanMessage("Go"), asked, lc.ToolMessage("Gone.", tool_call_id="1")]
    assert assert_is_whole({"messages": messages}).output == "Gone."


def test_a_run_of_pydantic_ai_raises_no_doubt_as_a_result_or_as_a_stream():
    def find(id: int) -> str:
        return "found"

    def delete_account(id: int) -> str:
        return "gone"

    model = need("pydantic_ai.models.test").TestModel(custom_output_text="It is done.")
    agent = need("pydantic_ai").Agent(model, tools=[find, delete_account])
    adapter = need("pydantic_ai.ui.vercel_ai").VercelAIAdapter
    asked = {"id": "u", "role": "user", "parts": [{"type": "text", "text": "Go"}]}
    request = json.dumps({"trigger": "submit-message", "id": "1", "messages": [asked]})

    async def stream():
        run = adapter(agent=agent, run_input=adapter.build_run_input(request.encode()))
        return "".join([event async for event in run.encode_stream(run.run_stream())])

    for value in (asyncio.run(agent.run("Go")), streamed(asyncio.run(stream()))):
        reply = assert_is_whole(value)
        assert reply.output == "It is done."
        assert [(call.result, call.overlaps) for call in reply.tool_calls] == [
            ("found", 1),
            ("gone", 0),
        ]


def test_a_graphs_typed_output_is_its_state():
    output, lc = need("langgraph.types").GraphOutput, need("langchain_core.messages")
    assert (
        as_reply(output({"messages": [lc.HumanMessage("Hi"), lc.AIMessage("Done.")]})).output
        == "Done."
    )
    assert as_reply(output(Decision(True))).output == {"refund": True}


def test_a_frameworks_object_with_no_answer_is_an_error():
    lc = need("langchain_core.messages")
    for value in (
        {"messages": [lc.HumanMessage("A refund?")]},
        need("langgraph.types").Command(update={"question": "A refund?"}),
        [lc.AIMessageChunk("A refund"), lc.AIMessageChunk("")],
        need("google.genai.types").GenerateContentResponse(),
        {"object": "chat.completion", "choices": []},
    ):
        with pytest.raises(AgentFailure, match="it returned"):
            as_reply(value)


def test_a_users_own_values_stay_json():
    class Quiz(need("openai").BaseModel):
        choices: list[str]

    own = dataclasses.make_dataclass("Own", ["output"])
    own.__module__ = "openai_helpers"
    assert as_reply(Quiz(choices=["a"])).output == {"choices": ["a"]}
    assert as_reply(own(1)).output == {"output": 1}
    for value in (
        {"choices": [{"text": "a"}]},
        {"candidates": [{"content": "Kim"}]},
        [{"parts": [1]}],
    ):
        assert as_reply(value).output == value
