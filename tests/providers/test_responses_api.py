"""OpenAI's Responses API, with each request held to the official SDK's types."""

import json

import pytest

from goldgate.errors import AgentFailure, InputError, Refused
from support.chatting import HELLO, chat, chat_many, with_client
from support.model_server import Fault, ModelServer, Say
from support.ollama import real_ollama

TOOL = {"name": "look_up", "parameters": {"type": "object", "properties": {}}}
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}
NO_TOOLS = "Function tools with reasoning_effort are not supported. Use /v1/responses instead."


def only_responses(*steps, message=NO_TOOLS, status=400):
    refusal, steps = Fault(status, {"error": {"message": message}}), list(steps)

    def answer(request):
        if request.protocol != "responses":
            return refusal
        return steps.pop(0) if len(steps) > 1 else steps[0]

    return ModelServer(answer)


def assert_fits_the_sdk(body):
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
    from pydantic import TypeAdapter

    adapter = TypeAdapter(ResponseCreateParamsNonStreaming)
    # Iterables are checked only as they are read, and unknown keys are dropped.
    assert json.loads(json.dumps(adapter.validate_python(body), default=list)) == body


async def tool_loop(client):
    first = await client.chat(HELLO, tools=[TOOL])
    messages = [*HELLO, first.message, first.tool_calls[0].result("sunny")]
    return await client.chat(messages, tools=[TOOL], schema=CITY)


def test_a_tool_loop_moves_to_it_when_told_to_and_carries_reasoning_back():
    with only_responses(Say(calls=[("look_up", {"id": 1})]), "done") as server:
        settings = server.settings(max_tokens=50, seed=1, extra_body={"reasoning_effort": "low"})
        assert with_client(settings, tool_loop).text == "done"
    assert [each.protocol for each in server.requests] == ["openai", "responses", "responses"]
    body = server.requests[-1].body
    assert_fits_the_sdk(body)
    _, thought, call, result = body["input"]
    assert (thought["encrypted_content"], call["call_id"]) == ("gA", result["call_id"])
    assert (body["reasoning"], body["max_output_tokens"]) == ({"effort": "low"}, 50)
    assert (body["text"]["format"]["schema"], body["store"]) == (CITY, False)


def test_calls_that_start_together_all_reach_a_model_that_only_it_serves():
    message = "This model is only supported in v1/responses and not in v1/chat/completions."
    with only_responses("ok", message=message, status=404) as server:
        assert [each.text for each in chat_many(server.settings(), 6)] == ["ok"] * 6


def test_a_cases_own_messages_are_translated():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    call = {"id": "c", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "This?"}, image]},
        {"role": "assistant", "content": "Looking.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "a lamp"},
    ]
    with ModelServer(Say("A la", truncated=True)) as server:
        assert chat(server.settings(api="responses"), messages).truncated
    assert len(server.requests[0].body["input"]) == 5
    assert_fits_the_sdk(server.requests[0].body)


def test_the_setting_chooses_outright():
    with only_responses("ok") as server:
        with pytest.raises(Refused, match="`api: responses`"):
            chat(server.settings(api="chat"))
        with pytest.raises(InputError, match="OpenAI's two protocols"):
            chat(server.settings("anthropic", api="responses"))


def test_a_failed_response_is_retried_and_a_filtered_one_is_no_answer():
    failed = {"status": "failed", "output": [], "error": {"code": "server_error", "message": "x"}}
    stop = {
        "status": "incomplete",
        "output": [],
        "incomplete_details": {"reason": "content_filter"},
    }
    with ModelServer(Fault(200, failed), Fault(200, stop)) as server:
        with pytest.raises(AgentFailure, match="content_filter"):
            chat(server.settings(api="responses"))
        assert len(server.requests) == 2


def test_a_real_server_answers_in_a_schema():
    settings = real_ollama().settings("openai", api="responses", temperature=0, max_tokens=30)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    completion = chat(settings, question, schema=CITY)
    assert json.loads(completion.text)["city"] in ("Paris", "Rome")
    assert completion.usage.input_tokens > 5
