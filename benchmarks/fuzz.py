"""Damage good input at random, and see that each of goldgate's own parsers reads or refuses it.

python benchmarks/fuzz.py [--rounds 3000] [--seed 1] [--only NAME] [--samples FOLDER]

Any other exception is a fault, and so is a second of CPU on one input. `--samples` adds the JSON
files under a folder to the traces and logs that are damaged.
"""

import argparse
import asyncio
import copy
import json
import random
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

from goldgate import GoldenExample, InputError, Reply, Unavailable, load_suite
from goldgate.agents.command import read_printed
from goldgate.agents.http_stream import read_events, read_streamed
from goldgate.agents.replies import as_reply
from goldgate.cases.cases import GoldenSet
from goldgate.checks.graders import Graders
from goldgate.checks.judged.forms import Dimension, PassOrFail, Scorecard, Unreadable
from goldgate.errors import AgentFailure
from goldgate.providers.transport import Response
from goldgate.system.files.json import encode
from goldgate.traces.messages import Logged
from goldgate.traces.transcript import transcript
from goldgate.workflows.golden.proposals import Proposals
from goldgate.workflows.logs.importing import LogOptions, import_logs

REFUSALS = (InputError, AgentFailure, Unavailable, Unreadable)
ODD_VALUES = [None, True, 0, -1, 1e308, 10**30, "", " ", "\0", "{", "é😀", [], {}, [[]], [None]]
ODD_BYTES = [
    *(bytes([each]) for each in b"\0\r\n\t\"',;:{}[]|&*!#-\\\xff"),
    b"\xef\xbb\xbf",
    b"9" * 40,
]

CALL = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"n": 1}'}}
MESSAGES = [
    {"role": "user", "content": "Where is it?"},
    {"role": "assistant", "content": "Let me look.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": '{"status": "sent"}', "status": "success"},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "d", "name": "ship", "input": {}}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "d", "is_error": True}]},
    {"role": "user", "content": "And now?"},
    {
        "role": "assistant",
        "content": "<think>Hm.</think>Sent, 12.50.",
        "usage": {"input_tokens": 3},
    },
]
SPANS = [
    {"span_id": str(n), "parent_span_id": "0", "name": "step", "start_time": n, "attributes": each}
    for n, each in enumerate(
        [
            {"gen_ai.operation.name": "invoke_agent", "input.value": "Where is it?"},
            {"gen_ai.output.messages": MESSAGES[1:2], "gen_ai.usage.input_tokens": 5},
            {"gen_ai.tool.name": "find", "gen_ai.tool.call.result": "{}", "error.type": "E"},
            {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.id": "d"},
            {"gen_ai.input.messages": MESSAGES[:3], "gen_ai.output.messages": MESSAGES[-1:]},
        ]
    )
]
PRINTED = {
    "output": "Sent.",
    "tool_calls": [{"name": "find", "arguments": {"n": 1}, "result": {"a": 1}, "error": None}],
    "documents": [{"id": "d", "text": "It was sent."}],
    "usage": {"input_tokens": 1, "output_tokens": 2},
    "state": {"orders": {"A": 1}},
    "latency_s": 0.1,
}
EVENTS = [
    {"type": "tool-input-start", "toolCallId": "c", "toolName": "find"},
    {"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": "{}"},
    {"type": "tool-output-available", "toolCallId": "c", "output": {"a": 1}},
    {"choices": [{"delta": {"tool_calls": [CALL | {"index": 0}]}}]},
    {"type": "content_block_start", "index": 1, "content_block": MESSAGES[3]["content"][0]},
    {"type": "response.output_item.done", "item": {"type": "function_call", "name": "find"}},
    {"type": "text-delta", "delta": "Sent."},
]
EXPECTED = {
    "must_mention": ["sent"],
    "answers": ["Sent"],
    "regex": r"\d+",
    "number": {"value": 12.5, "tolerance": 0.1},
    "json": {"a": [1]},
    "trace": {"tool_calls[0].name": "find"},
    "final_state": {"orders.A": 1},
    "retrieved": {"ids": ["d"], "k": 3, "metric": "ndcg", "threshold": 0.5},
    "any_of": [{"equals": "x"}, {"decision": "deny"}],
    "tools": {
        "calls": [{"name": "find", "arguments_match": {"n": {"value": 1}}, "result": {"a": 1}}],
        "before": {"ship": "find"},
        "no_errors": "^Error",
        "forbid": ["drop"],
    },
}
CASES = [
    {"id": "a", "input": "Where is it?", "expected": {"must_mention": ["sent"]}, "team": "x"},
    {"turns": [{"input": "Hi"}], "expected": "Hello", "simulated_user": {"goal": "Ask."}},
]
LOGGED = [
    {"id": 1, "messages": MESSAGES},
    {"request": {"messages": MESSAGES[:1]}, "response": {"choices": [{"message": MESSAGES[-1]}]}},
    {"question": "Call +44 20 7946 0958?", "answer": '{"a": 1}', "session_id": "s", "error": None},
    {"conversation_id": "t", "sender": "user", "text": "I am kim@example.org."},
]
FILES = {
    "golden.jsonl": "".join(json.dumps(case) + "\n" for case in CASES),
    "golden.json": json.dumps({"cases": CASES}, indent=1),
    "golden.csv": 'id,input,must_mention,number\r\na,"Where, é?",sent|here,"1,250"\r\nb,Hi,x,2\r\n',
    "golden.yaml": "- id: a\n  input: &q |\n    Hi\n  expected: {tools: [find], equals: *q}\n",
}
SUITE = """\
dataset: golden.jsonl
agent: {command: [cat], reply: json}
workspace: {folder: ., sandbox: true, env: [KEY]}
simulator: {python: "sim.py:reply"}
gate: {by: [agent], never_fail: [tools.forbid], max_increase: {tokens: 0.2}}
baselines: ${KEPT:-baselines}
"""


def damage_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at, size = rng.randint(0, len(data)), rng.randint(1, 12)
        piece = rng.choice(
            [b"", rng.choice(ODD_BYTES), data[at : at + size] * rng.choice([2, 300])]
        )
        data[at : at + rng.choice([0, size])] = piece
    return bytes(data[: rng.randint(0, len(data))] if rng.random() < 0.1 else data)


def damage_value(rng, value):
    """Replace, drop or swap some parts of a JSON value."""
    root = [copy.deepcopy(value)]
    places, holders = [], [root]
    for holder in holders:
        keys = holder if isinstance(holder, dict) else range(len(holder))
        for key in keys:
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                holders.append(holder[key])
    for holder, key in rng.choices(places, k=rng.randint(1, 3 + len(places) // 200)):
        other, its_key = rng.choice(places)
        with suppress(LookupError):
            if rng.random() < 0.2 and holder is not root:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(rng.choice([rng.choice(ODD_VALUES), other[its_key]]))
    return root[0]


class Targets:
    """Each public method damages one input, keeps it in `given`, and hands it to a parser."""

    def __init__(self, folder, rng, samples):
        self.folder, self.rng, self.traces, self.given = (
            folder,
            rng,
            [MESSAGES, SPANS, *samples],
            None,
        )
        (folder / "goldgate.yaml").write_text("simulator: {python: sim.py:reply}")
        self.suite = load_suite(folder)
        self.graders = Graders(self.suite)
        self.loop = asyncio.new_event_loop()

    def _file(self, name, text):
        self.given = damage_bytes(self.rng, text.encode())
        (self.folder / name).write_bytes(self.given)
        return self.folder / name

    def _value(self, value):
        self.given = damage_value(self.rng, value)
        return copy.deepcopy(self.given)

    def _read_cases(self, path):
        self.suite.dataset = path.name
        list(GoldenSet(self.suite, self.graders))

    def golden_files(self):
        self._read_cases(self._file(*self.rng.choice([*FILES.items()])))

    def golden_fields(self):
        (path := self.folder / "golden.json").write_bytes(encode(self._value(CASES)))
        self._read_cases(path)

    def suite_file(self):
        load_suite(self._file("damaged.yaml", SUITE))

    def traces_and_messages(self):
        trace = self._value(self.rng.choice(self.traces))
        reply = as_reply(Reply("x", trace=trace), asked=self.rng.choice(["And now?", Logged()]))
        encode(transcript(GoldenExample("a", trace, {}), reply))

    def logs(self):
        """What the import writes must be a golden set that can be read."""
        records = self._value(self.rng.choice([LOGGED, *self.traces[1:]]))
        lines = b"\n".join(map(encode, records if isinstance(records, list) else [records]))
        if self.rng.random() < 0.3:
            self.given = lines = damage_bytes(self.rng, lines)
        (log := self.folder / "log.jsonl").write_bytes(lines)
        cases = self.folder / "proposed.jsonl"
        proposals = Proposals(self.suite, cases).file
        proposals.unlink(missing_ok=True)
        import_logs(log, cases, None, LogOptions(turns=self.rng.random() < 0.5))
        self.suite.dataset = str(proposals)
        try:
            list(GoldenSet(self.suite, self.graders).entries())
        except InputError as error:
            raise AssertionError(error) from error

    def printed_json(self):
        reply = read_printed(json.dumps(self._value(self.rng.choice([PRINTED, MESSAGES]))), "Hi")
        encode(transcript(GoldenExample("a", "Hi", {}), reply))

    def streams(self):
        sent = [self._value(each) if self.rng.random() < 0.3 else each for each in EVENTS]
        body = b"".join(b"data: %b\n\n" % encode(each) for each in sent)
        self.given = body = damage_bytes(self.rng, body) if self.rng.random() < 0.3 else body
        response = Response("http://127.0.0.1", 200, {}, body, 0.1, [(len(body), 0.1)])
        events = read_events(response, expected=True)
        read_streamed(Reply(None), events, "delta", response, with_calls=True)

    def checks(self):
        """A check that crashes leaves its trial ungraded, which would hide the fault here."""
        name = self.rng.choice([*EXPECTED])
        value, printed = EXPECTED[name], PRINTED | {"trace": MESSAGES}
        if self.rng.random() < 0.5:
            value = self._value(value)
        else:
            printed = self._value(printed)
        self.given = name, value, printed
        expected = self.graders.prepare({name: value})
        reply = read_printed(json.dumps(printed), "Hi")
        try:
            self.loop.run_until_complete(
                self.graders.grade(GoldenExample("a", "Hi", expected), expected, reply)
            )
        except Unavailable as error:
            raise error.__cause__ or error from None

    def judges_answers(self):
        answer = '```json\n{"reason": "Fine.", "verdict": "pass", "tone": {"score": 7}}\n```'
        self.given = damage_bytes(self.rng, answer.encode()).decode(errors="replace")
        self.rng.choice([PassOrFail(), Scorecard([Dimension("tone", 10)])]).read(self.given, ["x"])


class TooSlow(BaseException):
    pass


def too_slow(*_):
    raise TooSlow


def fuzz(targets, name, rounds):
    """How many inputs were read and refused, and an input for each place that went wrong."""
    refused, faults = 0, {}
    for _ in range(rounds):
        signal.setitimer(signal.ITIMER_VIRTUAL, 1)
        try:
            getattr(targets, name)()
        except REFUSALS:
            refused += 1
        except (Exception, TooSlow) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            faults.setdefault(place, (error, targets.given))
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return refused, faults


def main():
    names = [name for name in vars(Targets) if name[0] != "_"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=names)
    parser.add_argument("--samples", type=Path)
    options = parser.parse_args()
    samples = []
    files = sorted(options.samples.rglob("*.json*")) if options.samples else []
    for file in files:
        text = file.read_text()
        if file.suffix == ".jsonl":
            samples.append([json.loads(line) for line in text.splitlines()])
        else:
            samples.append(json.loads(text))
    signal.signal(signal.SIGVTALRM, too_slow)
    found = 0
    print("| parser | inputs | refused | faults |\n|---|---:|---:|---:|")
    if options.only:
        names = [options.only]
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            targets = Targets(Path(folder), random.Random(options.seed), samples)
            refused, faults = fuzz(targets, name, options.rounds)
        print(f"| {name.replace('_', ' ')} | {options.rounds:,} | {refused:,} | {len(faults)} |")
        for place, (error, given) in faults.items():
            print(f"{place}: {error}\n  given {given!r:.600}", file=sys.stderr)
        found += len(faults)
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
