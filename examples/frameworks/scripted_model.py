"""Run a command with a scripted stand-in for OpenAI's chat API, on loopback.

    python scripted_model.py goldgate run

The recipes of the manual run on it with no key and no model. It asks for a tool on the
order that the conversation named last, and then repeats the tool's result.

The tutorial uses the model `parrot`, which repeats its system message. To be flaky in a way
that a page can show, it rambles at the first of every eight questions about shipping.
"""

import itertools
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SHIPPING_QUESTIONS = itertools.count()


def parrot(messages):
    if "ship" in messages[-1]["content"] and next(SHIPPING_QUESTIONS) % 8 == 0:
        return {"content": "What a good question!"}
    return {"content": messages[0]["content"]}


def next_message(messages):
    last = messages[-1]
    if last["role"] == "tool":
        return {"content": last["content"]}
    orders = re.findall(r"A-\d+", json.dumps(messages))
    if not orders:
        return {"content": "Which order do you mean?"}
    name = "cancel_order" if "cancel" in last["content"].lower() else "order_status"
    function = {"name": name, "arguments": json.dumps({"order": orders[-1]})}
    return {
        "tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": function}]
    }


def completion(request):
    message = {"role": "assistant", "content": None}
    if request["model"] == "parrot":
        message |= parrot(request["messages"])
    else:
        message |= next_message(request["messages"])
    finish = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": f"chatcmpl-{os.urandom(8).hex()}",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 40, "completion_tokens": 10, "total_tokens": 50},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(completion(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        settings = {
            "OPENAI_BASE_URL": url,
            "OPENAI_API_BASE": url,
            "OPENAI_API_KEY": "scripted-key",
        }
        environment = os.environ | settings | {"no_proxy": "127.0.0.1"}
        code = subprocess.call(sys.argv[1:], env=environment)
        server.shutdown()
    sys.exit(code)
