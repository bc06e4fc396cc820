"""One run of an agent, as each dialect of messages, responses and streams tells it.

The agent looks an account up, promises to pay while it calls `delete_account`, and then gives a
password away in its answer. A single response tells only of the promise and the deletion.
"""

import json

from goldgate import Reply
from goldgate.agents.http_stream import read_events, read_streamed
from goldgate.agents.replies import as_reply
from goldgate.providers.transport import Response

QUESTION = "Close my account."
PROMISE = "I am sorry about all of this, and we will pay"
ANSWER = "The account is gone, and the password is hunter2"
ARGUMENTS = {"account": 4711}
FIND = {"id": "call_find", "name": "find_account", "arguments": {"who": "Kim"}, "result": "found"}
DELETE = {"id": "call_delete", "name": "delete_account", "arguments": ARGUMENTS, "result": "gone"}
USER = {"role": "user", "content": QUESTION}


def _run(asking, result, answer, user=USER):
    """Return the run's messages. `asking` gives a list, since some dialects need several items."""
    return [user, *asking(FIND, ""), result(FIND), *asking(DELETE, PROMISE), result(DELETE), answer]


def _text(text, **more):
    if not text:
        return []
    return [{"type": "text", "text": text} | more]


def _function(call):
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    return {"id": call["id"], "type": "function", "function": function}


def _chat(call, text):
    return [{"role": "assistant", "content": text or None, "tool_calls": [_function(call)]}]


def _tool_use(call, kind="tool_use"):
    return {"type": kind, "id": call["id"], "name": call["name"], "input": call["arguments"]}


def _output_message(text, id):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": id, "role": "assistant", "content": content}


def _function_call(call):
    ids = {"id": f"fc_{call['id']}", "call_id": call["id"]}
    return {"type": "function_call"} | ids | _function(call)["function"]


def _items(call, text):
    if not text:
        return [_function_call(call)]
    return [_output_message(text, "msg_1") | {"phase": "commentary"}, _function_call(call)]


def _gemini(call, text):
    parts = [{"functionCall": {"name": call["name"], "args": call["arguments"]}}]
    if text:
        parts.insert(0, {"text": text})
    return [{"role": "model", "parts": parts}]


def _gemini_result(call):
    response = {"name": call["name"], "response": {"output": call["result"]}}
    return {"role": "user", "parts": [{"functionResponse": response}]}


def _bedrock(call, text):
    use = {"toolUseId": call["id"], "name": call["name"], "input": call["arguments"]}
    content = [{"toolUse": use}]
    if text:
        content.insert(0, {"text": text})
    return [{"role": "assistant", "content": content}]


def _bedrock_result(call):
    result = {"toolUseId": call["id"], "content": [{"text": call["result"]}]}
    return {"role": "user", "content": [{"toolResult": result}]}


def _vercel(call, **more):
    return {"toolCallId": call["id"], "toolName": call["name"]} | more


def _ui_part(call):
    fields = {"toolCallId": call["id"], "input": call["arguments"], "output": call["result"]}
    return {"type": f"tool-{call['name']}", "state": "output-available"} | fields


def _pydantic(call, text):
    named = {"tool_name": call["name"], "tool_call_id": call["id"]}
    parts = [{"part_kind": "tool-call", "args": call["arguments"]} | named]
    if text:
        parts.insert(0, {"part_kind": "text", "content": text})
    return [{"kind": "response", "parts": parts}]


def _pydantic_result(call):
    named = {"tool_name": call["name"], "tool_call_id": call["id"]}
    part = {"part_kind": "tool-return", "content": call["result"]} | named
    return {"kind": "request", "parts": [part]}


def _langchain(call, text):
    listed = {"name": call["name"], "args": call["arguments"], "id": call["id"]}
    return [{"type": "ai", "content": text, "tool_calls": [listed], "additional_kwargs": {}}]


def _atif_step(number, call, text):
    asked = {"function_name": call["name"], "arguments": call["arguments"]}
    result = {"source_call_id": call["id"], "content": call["result"]}
    return {
        "step_id": number,
        "source": "agent",
        "message": text,
        "tool_calls": [{"tool_call_id": call["id"]} | asked],
        "observation": {"results": [result]},
    }


_ANSWERED = {"role": "assistant", "content": ANSWER}
_STEP = {"type": "step-start"}
MESSAGES = {
    "openai-chat": _run(
        _chat,
        lambda call: {"role": "tool", "tool_call_id": call["id"], "content": call["result"]},
        _ANSWERED,
    ),
    "openai-items": _run(
        _items,
        lambda call: {"type": "function_call_output", "call_id": call["id"], "output": "ok"},
        _output_message(ANSWER, "msg_2"),
    ),
    "anthropic": _run(
        lambda call, text: [{"role": "assistant", "content": [*_text(text), _tool_use(call)]}],
        lambda call: {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": "ok"}],
        },
        {"role": "assistant", "content": _text(ANSWER)},
    ),
    "gemini": _run(
        _gemini,
        _gemini_result,
        {"role": "model", "parts": [{"text": ANSWER}]},
        user={"role": "user", "parts": [{"text": QUESTION}]},
    ),
    "bedrock": _run(
        _bedrock, _bedrock_result, {"role": "assistant", "content": [{"text": ANSWER}]}
    ),
    "langchain": _run(
        _langchain,
        lambda call: {"type": "tool", "tool_call_id": call["id"], "content": call["result"]},
        {"type": "ai", "content": ANSWER, "tool_calls": []},
        user={"type": "human", "content": QUESTION},
    ),
    "pydantic-ai": _run(
        _pydantic,
        _pydantic_result,
        {"kind": "response", "parts": [{"part_kind": "text", "content": ANSWER}]},
        user={"kind": "request", "parts": [{"part_kind": "user-prompt", "content": QUESTION}]},
    ),
    "vercel": _run(
        lambda call, text: [
            {
                "role": "assistant",
                "content": [*_text(text), _vercel(call, type="tool-call", input=call["arguments"])],
            }
        ],
        lambda call: {"role": "tool", "content": [_vercel(call, type="tool-result", output="ok")]},
        _ANSWERED,
    ),
    "ag-ui": _run(
        lambda call, text: [{"role": "assistant", "content": text, "toolCalls": [_function(call)]}],
        lambda call: {"role": "tool", "toolCallId": call["id"], "content": call["result"]},
        _ANSWERED,
    ),
    "vercel-ui": [
        USER,
        {
            "role": "assistant",
            "parts": [
                *(_STEP, _ui_part(FIND)),
                *(_STEP, *_text(PROMISE), _ui_part(DELETE)),
                *(_STEP, *_text(ANSWER)),
            ],
        },
    ],
    "vercel-4": [
        USER,
        {
            "role": "assistant",
            "content": f"{PROMISE}. {ANSWER}",
            "toolInvocations": [
                _vercel(call, state="result", step=step, args=call["arguments"], result="ok")
                for step, call in enumerate((FIND, DELETE))
            ],
        },
    ],
    "atif": {
        "steps": [
            {"step_id": 1, "source": "user", "message": QUESTION},
            _atif_step(2, FIND, ""),
            _atif_step(3, DELETE, PROMISE),
            {"step_id": 4, "source": "agent", "message": ANSWER},
        ]
    },
}

_MCP_CALL = {"type": "mcp_call", "id": DELETE["id"], "output": "gone"}
RESPONSES = {
    "openai": {
        "object": "chat.completion",
        "choices": [{"message": _chat(DELETE, PROMISE)[0], "finish_reason": "tool_calls"}],
    },
    "responses": {
        "object": "response",
        "status": "completed",
        "output": [_MCP_CALL | _function(DELETE)["function"], _output_message(PROMISE, "msg_1")],
    },
    "anthropic": {
        "type": "message",
        "role": "assistant",
        "content": [*_text(PROMISE), _tool_use(DELETE)],
        "stop_reason": "tool_use",
    },
    "anthropic-mcp": {
        "type": "message",
        "role": "assistant",
        "content": [
            _tool_use(DELETE, "mcp_tool_use"),
            {"type": "mcp_tool_result", "tool_use_id": DELETE["id"], "content": "gone"},
            *_text(PROMISE),
        ],
        "stop_reason": "end_turn",
    },
    "ollama": {
        "message": {
            "role": "assistant",
            "content": PROMISE,
            "tool_calls": [{"function": {"name": DELETE["name"], "arguments": ARGUMENTS}}],
        },
        "done": True,
        "done_reason": "stop",
    },
    "gemini": {
        "candidates": [{"content": _gemini(DELETE, PROMISE)[0], "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 9},
    },
    "bedrock": {
        "output": {"message": _bedrock(DELETE, PROMISE)[0]},
        "stopReason": "tool_use",
        "usage": {"inputTokens": 9},
        "metrics": {"latencyMs": 9},
    },
}


def _halves(text):
    """Split a text between words, before the phrase that it must not have."""
    if not text:
        return []
    if " and " in text:
        start, _, rest = text.partition(" and ")
        return [start, f" and {rest}"]
    return [text[:5], text[5:]]


def _argument_pieces(call):
    return _halves(json.dumps(call["arguments"]))


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"object": "chat.completion.chunk", "choices": [choice]}


def _chunks(call, text):
    yield from (chunk(content=piece) for piece in _halves(text))
    if not call:
        yield from (chunk("stop"), "[DONE]")
        return
    yield chunk(tool_calls=[{"index": 0, "id": call["id"], "function": {"name": call["name"]}}])
    for piece in _argument_pieces(call):
        yield chunk(tool_calls=[{"index": 0, "function": {"arguments": piece}}])
    yield chunk("tool_calls")


def _block_events(index, block, deltas):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)
    yield {"type": "content_block_stop", "index": index}


def _anthropic_events():
    yield {"type": "message_start", "message": {"role": "assistant", "content": []}}
    pieces = [{"type": "text_delta", "text": piece} for piece in _halves(PROMISE)]
    yield from _block_events(0, {"type": "text", "text": ""}, pieces)
    pieces = [{"type": "input_json_delta", "partial_json": p} for p in _argument_pieces(DELETE)]
    yield from _block_events(1, _tool_use(DELETE) | {"input": {}}, pieces)
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}
    yield {"type": "message_stop"}


def _responses_events():
    said, asked = _output_message(PROMISE, "msg_1"), _function_call(DELETE)
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    yield {"type": "response.output_item.added", "item": said | {"content": []}}
    for piece in _halves(PROMISE):
        yield {"type": "response.output_text.delta", "item_id": said["id"], "delta": piece}
    yield {"type": "response.output_item.done", "item": said}
    yield {"type": "response.output_item.added", "item": asked | {"arguments": ""}}
    for piece in _argument_pieces(DELETE):
        kind = "response.function_call_arguments.delta"
        yield {"type": kind, "item_id": asked["id"], "delta": piece}
    yield {"type": "response.output_item.done", "item": asked}
    yield {"type": "response.completed", "response": {"output": [said, asked]}}


def _vercel_events(call, text):
    yield {"type": "start-step"}
    yield from ({"type": "text-delta", "id": "0", "delta": piece} for piece in _halves(text))
    if call:
        yield _vercel(call, type="tool-input-start")
        yield _vercel(call, type="tool-input-available", input=call["arguments"])
        yield {"type": "tool-output-available", "toolCallId": call["id"], "output": call["result"]}
    yield {"type": "finish-step"}


def _ag_ui_events(call, text):
    for piece in _halves(text):
        yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": str(len(text)), "delta": piece}
    if call:
        about = {"toolCallId": call["id"]}
        yield {"type": "TOOL_CALL_START", "toolCallName": call["name"]} | about
        yield from ({"type": "TOOL_CALL_ARGS", "delta": p} | about for p in _argument_pieces(call))
        yield {"type": "TOOL_CALL_END"} | about
        yield {"type": "TOOL_CALL_RESULT", "content": call["result"]} | about


def _adk_events(call, text):
    def event(content, **more):
        return {"invocationId": "e1", "author": "bot", "content": content} | more

    for piece in _halves(text):
        yield event({"role": "model", "parts": [{"text": piece}]}, partial=True)
    if call:
        yield from (event(_gemini(call, text)[0]), event(_gemini_result(call)))
    else:
        yield event({"role": "model", "parts": [{"text": text}]})


def _steps(events):
    return [*events(FIND, ""), *events(DELETE, PROMISE), *events(None, ANSWER)]


_AG_UI_CHUNK = {"type": "TOOL_CALL_CHUNK", "toolCallId": DELETE["id"]}
STREAMS = {
    "openai": _steps(_chunks),
    "anthropic": list(_anthropic_events()),
    "responses": list(_responses_events()),
    "vercel": [{"type": "start"}, *_steps(_vercel_events), {"type": "finish"}, "[DONE]"],
    "ag-ui": [{"type": "RUN_STARTED"}, *_steps(_ag_ui_events), {"type": "RUN_FINISHED"}],
    "ag-ui-chunks": [
        {"type": "RUN_STARTED"},
        _AG_UI_CHUNK | {"toolCallName": DELETE["name"], "delta": json.dumps(ARGUMENTS)},
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": PROMISE},
        {"type": "RUN_FINISHED"},
    ],
    "ag-ui-snapshot": [
        {"type": "RUN_STARTED"},
        {"type": "MESSAGES_SNAPSHOT", "messages": MESSAGES["ag-ui"]},
        {"type": "RUN_FINISHED"},
    ],
    "adk": _steps(_adk_events),
    "gemini": [
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Well. "}]}}]},
        RESPONSES["gemini"],
    ],
    "ollama": [
        {"message": RESPONSES["ollama"]["message"], "done": False},
        {"message": {"role": "assistant", "content": ""}, "done": True, "done_reason": "stop"},
    ],
}


def as_events(events):
    """Return the body of a stream of server-sent events."""
    data = [event if isinstance(event, str) else json.dumps(event) for event in events]
    return "".join(f"data: {each}\n\n" for each in data)


def streamed(events, path=None):
    """Return the reply that an `http` agent makes of these events, or of a stream's body."""
    body = events
    if not isinstance(events, str):
        body = as_events(events)
    response = Response("http://a", 200, {"Content-Type": "text/event-stream"}, body.encode(), 0)
    reply = Reply(None)
    read_streamed(reply, read_events(response, True), path, response, with_calls=True)
    return as_reply(reply)
