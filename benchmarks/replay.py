"""What replay saves and costs, on real conversations.

    python benchmarks/replay.py tau-airline.jsonl

The file has tau-bench's airline conversations, one a line, as `{id, trial, messages}`. Each task is
a case, and its conversations are the case's baseline trials. A scripted model on loopback says what
the real one did, and the agent gets the tools' results and the customer's words from the same file.

Each tool's results are then changed in turn. The calls that go live are given as a share of those
that `goldgate run --live` makes.
"""

import argparse
import json
import os
import statistics
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from goldgate import load_suite, run_suite, update_baseline

# The conversations come without their system prompt. This stands for it, at about its length.
PROMPT = "Follow the airline's policy. " * 200


class Model(BaseHTTPRequestHandler):
    """This answers with the next message of the conversation that the request's `user` names."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = self.server.conversations[request["user"]][len(request["messages"]) - 1]
        body = json.dumps({"model": "scripted", "choices": [{"message": message}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Agent:
    """This goes through a conversation, and asks the model for each of the assistant's messages."""

    def __init__(self, conversations, tools, client):
        self.changed_tool = None
        self.conversations = conversations
        self.tools = [{"type": "function", "function": {"name": name}} for name in tools]
        self.client = client

    def talk(self, name):
        messages = [{"role": "system", "content": PROMPT}]
        for message in self.conversations[name]:
            if message["role"] == "assistant":
                body = {"model": "scripted", "user": name, "messages": messages}
                reply = self.client.post("/chat/completions", json=body | {"tools": self.tools})
                message = reply.json()["choices"][0]["message"]
            elif message["role"] == "tool" and message["name"] == self.changed_tool:
                message = message | {"content": f"Result: {message['content']}"}
            messages.append(message)
        return "done"


def read_conversations(path):
    """Return each conversation by its task and trial, and the names of the tools."""
    conversations = {}
    tools = set()
    for line in path.read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        conversations[f"{row['id']} {row['trial'] + 1}"] = row["messages"]
        for message in row["messages"]:
            if message["role"] == "tool":
                tools.add(message["name"])
    return conversations, sorted(tools)


def write_suite(folder, tasks):
    cases = [{"id": task, "input": task, "expected": "done"} for task in tasks]
    (folder / "golden.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    (folder / "goldgate.yaml").write_text("dataset: golden.jsonl\nreplay: true\n")
    return load_suite(folder)


def own_cpu_s(conversations, tools):
    """Return the CPU time that the agent and httpx take by themselves, with no network."""
    replies = [m for each in conversations.values() for m in each if m["role"] == "assistant"]
    bodies = iter([json.dumps({"choices": [{"message": m}]}).encode() for m in replies])

    def respond(request):
        return httpx.Response(200, content=next(bodies))

    client = httpx.Client(base_url="http://127.0.0.1", transport=httpx.MockTransport(respond))
    agent = Agent(conversations, tools, client)
    started = time.process_time()
    for name in conversations:
        agent.talk(name)
    return time.process_time() - started


def measure(folder, conversations, tools, url):
    tasks = list(dict.fromkeys(name.split()[0] for name in conversations))
    trials = len(conversations) // len(tasks)
    suite = write_suite(folder, tasks)
    agent = Agent(conversations, tools, httpx.Client(base_url=url))

    def answer(task, context):
        return agent.talk(f"{task} {context.trial}")

    update_baseline(suite, agent=answer, trials=trials)
    files = [path for path in (folder / "baselines/recordings").rglob("*") if path.is_file()]
    size = sum(path.stat().st_size for path in files)
    talk = sum(len(json.dumps(each)) for each in conversations.values())
    print(f"Recordings: {size / 1e6:.2f} MB in {len(files)} files, of {talk / 1e6:.2f} MB of talk.")

    started = time.process_time()
    replay = run_suite(suite, agent=answer).replay
    spent = time.process_time() - started - own_cpu_s(conversations, tools)
    assert replay.untouched == len(tasks), replay.touched[0]
    calls = replay.replayed_calls
    print(f"goldgate's CPU, whole run: {1000 * spent / calls:.2f} ms for each of {calls:,} calls.")

    first_trials = [conversations[f"{task} 1"] for task in tasks]
    all_live = sum(m["role"] == "assistant" for each in first_trials for m in each)
    print("\n| changed tool | cases touched | calls live |\n|---|---:|---:|")
    shares = []
    for tool in tools:
        agent.changed_tool = tool
        replay = run_suite(suite, agent=answer).replay
        shares.append(replay.live_calls / all_live)
        print(f"| {tool} | {len(replay.touched)} of {len(tasks)} | {shares[-1]:.0%} |", flush=True)
    print(f"| median | | {statistics.median(shares):.0%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("conversations", type=Path)
    conversations, tools = read_conversations(parser.parse_args().conversations)
    os.environ["NO_PROXY"] = "127.0.0.1"
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    server.conversations = conversations
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        url = f"http://127.0.0.1:{server.server_port}"
        measure(Path(folder), conversations, tools, url)


if __name__ == "__main__":
    main()
