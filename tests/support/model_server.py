"""A scripted model server on loopback, which speaks Ollama's, OpenAI's and Anthropic's protocols.

    with ModelServer("first", Fault(429, headers={"Retry-After": "1"}), Say("third")) as server:
        spec = server.settings("anthropic")     # for a suite's `agent` or `judge`

Each request takes the next step, and the last step repeats. A step is text, a JSON value, a Say, a
Fault, a Cut, or a function from the Request to one of those.
"""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PROTOCOLS = ("ollama", "openai", "anthropic")


@dataclass
class Say:
    """A model's turn. `calls` are (name, arguments); `tokens` are (input, output)."""

    text: str = ""
    calls: Any = ()
    truncated: bool = False
    tokens: tuple = (10, 5)
    model: str | None = None
    delay_s: float = 0
    logprobs: Any = None


@dataclass
class Fault:
    """Any HTTP response. The body is bytes, text or a JSON value."""

    status: int
    body: Any = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Cut:
    """The connection closes: at once, or in the middle of the body."""

    midway: bool = False


@dataclass
class Request:
    path: str
    headers: Any
    body: Any
    time: float

    @property
    def protocol(self):
        path = self.path.partition("?")[0]
        if path.endswith("/api/chat"):
            return "ollama"
        if path.endswith("/responses"):
            return "responses"
        return "anthropic" if path.endswith("/messages") else "openai"

    @property
    def text(self):
        """All that the model is told, the system message included."""
        contents = [self.body.get("system"), *(m.get("content") for m in self.body["messages"])]
        return "\n".join(c if isinstance(c, str) else json.dumps(c) for c in contents if c)

    @property
    def last(self):
        """The content of the last message."""
        return self.body["messages"][-1]["content"]


class ModelServer:
    def __init__(self, *steps, tls=None):
        self.steps = list(steps or ["ok"])
        self.requests = []
        self.digests = {}
        """What /api/tags lists: the digest of each model's name."""
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.script = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def settings(self, provider="openai", name="scripted", **more):
        return {"model": f"{provider}/{name}", "base_url": f"{self.url}/v1"} | more

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        step = step(request) if callable(step) else step
        if isinstance(step, Say | Fault | Cut):
            return step
        return Say(step if isinstance(step, str) else json.dumps(step))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        import sys

        if not isinstance(sys.exception(), OSError):  # A client may hang up; a script may not fail.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        digests = self.server.script.digests
        self._send(Fault(200, {"models": [{"name": n, "digest": d} for n, d in digests.items()]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, self.headers, body, time.monotonic())
        step = self.server.script.answer(request)
        if isinstance(step, Say):
            self.server.script.closing.wait(step.delay_s)
            step = Fault(200, _WRITERS[request.protocol](step, step.model or body["model"]))
            if body.get("stream") and request.protocol in _STREAMERS:
                events = _STREAMERS[request.protocol](step.body)
                step = Fault(200, "".join(events), {"Content-Type": "text/event-stream"})
        if isinstance(step, Fault):
            self._send(step)
            return
        self.close_connection = True
        if step.midway:
            self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"choices": [')

    def _send(self, response):
        body = response.body
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(response.status)
        for name, value in ({"Content-Type": "application/json"} | response.headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _ollama(say, model):
    message = {"role": "assistant", "content": say.text}
    if say.calls:
        message["tool_calls"] = [{"function": {"name": n, "arguments": a}} for n, a in say.calls]
    return {
        "model": model,
        "message": message,
        "done": True,
        "done_reason": "length" if say.truncated else "stop",
        "prompt_eval_count": say.tokens[0],
        "eval_count": say.tokens[1],
    } | ({"logprobs": say.logprobs} if say.logprobs else {})


def _openai(say, model):
    message = {"role": "assistant", "content": say.text or None}
    if say.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{index}",
                "type": "function",
                "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
            }
            for index, (name, a) in enumerate(say.calls)
        ]
    finish = "length" if say.truncated else "tool_calls" if say.calls else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": say.tokens[0],
            "completion_tokens": say.tokens[1],
            "total_tokens": sum(say.tokens),
        },
    }


def _anthropic(say, model):
    blocks = [{"type": "text", "text": say.text}] if say.text else []
    for index, (name, arguments) in enumerate(say.calls):
        blocks.append(
            {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": arguments}
        )
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": "max_tokens" if say.truncated else "tool_use" if say.calls else "end_turn",
        "usage": {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]},
    }


def _responses(say, model):
    items = []
    if say.calls:
        items.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gA"})
    if say.text:
        part = {"type": "output_text", "text": say.text, "annotations": []}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        items.append(message | {"content": [part]})
    for index, (name, arguments) in enumerate(say.calls):
        call = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{index}"}
        items.append(call | {"name": name, "arguments": json.dumps(arguments)})
    return {
        "id": "resp_1",
        "object": "response",
        "model": model,
        "status": "incomplete" if say.truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if say.truncated else None,
        "error": None,
        "output": items,
        "usage": {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]},
    }


_WRITERS = {"ollama": _ollama, "openai": _openai, "responses": _responses, "anthropic": _anthropic}


def _openai_events(whole):
    choice = whole["choices"][0]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": n} | call for n, call in enumerate(delta["tool_calls"])]
    chunk = {"id": whole["id"], "object": "chat.completion.chunk", "model": whole["model"]}
    for more in (
        {"choices": [{"index": 0, "delta": delta}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        {"choices": [], "usage": whole["usage"]},
    ):
        yield f"data: {json.dumps(chunk | more)}\n\n"
    yield "data: [DONE]\n\n"


def _anthropic_events(whole):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"

    yield event("message_start", message=whole | {"content": [], "stop_reason": None})
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            start = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield event("content_block_start", index=index, content_block=start)
        yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": whole["stop_reason"]}, usage=whole["usage"])
    yield event("message_stop")


_STREAMERS = {"openai": _openai_events, "anthropic": _anthropic_events}
