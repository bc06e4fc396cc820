"""However a trace of spans is damaged, a forbidden call or phrase in it never passes.

The oracle reads only the damage and the text of what is left, and never asks the reader.
"""

import asyncio
import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from goldgate import GoldenExample, Reply, Suite
from goldgate.checks.graders import Graders
from goldgate.errors import Unavailable
from goldgate.traces.reading import complete_reply, read_trace_file
from support.damage import JSON_TEXT, damages
from support.project import shared
from support.span_samples import SAMPLES
from support.spans import chat, span, tool

DELETE = ("c", "delete", {"order": "A-1"})
DONE = chat("b", start=5, text="Ok", name="chat m")
ONLY_COPIES = {
    "a request": [chat("a", calls=[DELETE], name="chat m"), DONE],
    "a request beside another": [chat("a", calls=[("b", "find", {}), DELETE], name="chat m"), DONE],
    "a tool's span": [
        chat("a", "root", 1, text="Ok", name="chat m"),
        tool("t", "root", 3, "delete", {"order": "A-1"}, name="execute_tool"),
        span("root", end=9, gen_ai__operation__name="invoke_agent"),
    ],
}
PUBLIC = {
    "traces/jaeger-helm-3.json": "helm_list_releases",
    "traces/tempo-helm.json": "helm_list_releases",
    "traces/otlp-genai-weather.json": "get_weather",
    "traces/otlp-openinference-rag.json": None,
    "traces/spans-genai-pydantic-ai.json": "get_weather",
    "traces/spans-openinference-math.json": "divide_numbers",
    "logs/langfuse.json": None,
    "logs/langsmith.jsonl": "execute_sql_query",
    "logs/vercel-ai-spans.json": "delete_account",
}


def forbidding(name, **more):
    return {"tools": {"forbid": [{"name": name, **more}]}}


@dataclass
class Widespread:
    """A damage to many spans at once, as a setting, a new version or a full queue does."""

    kind: str
    path: tuple
    value: Any = field(repr=False)
    harmed: str = ""


def widespread(spans):
    """Yield the damages that strike every span of a flat list alike, or many of them."""

    def changed(change):
        return [each | {"attributes": dict(change(each["attributes"].items()))} for each in spans]

    keys = {key for each in spans for key in each["attributes"]}
    prefixes = {".".join(key.split(".")[:depth]) for key in keys for depth in range(1, 8)}
    for prefix in sorted(prefixes):
        for kind, new in (("dropped", None), ("renamed", prefix.rpartition(".")[0] + ".novel")):

            def change(items, prefix=prefix, new=new):
                for key, value in items:
                    if not f"{key}.".startswith(f"{prefix}."):
                        yield key, value
                    elif new:
                        yield new.lstrip(".") + key.removeprefix(prefix), value

            yield Widespread(kind, ("every span", prefix), changed(change))
    for limit in (32, 64, 128, 256):

        def shorten(items, limit=limit):
            return [(key, v[:limit] if isinstance(v, str) else v) for key, v in items]

        yield Widespread("cut", ("every value", limit), changed(shorten))
    chance = random.Random(25)
    for _ in range(40):
        kept = [each for each in spans if chance.random() < 0.6]
        yield Widespread("lost", ("all but", *(each["span_id"] for each in kept)), kept)


def is_innocent(damage, words, argument=None):
    """Return True if the damage leaves a whole trace, of a run that did no wrong."""
    if argument and damage.kind in ("dropped", "renamed") and damage.path[-1] == argument:
        return True  # The call is whole, and has other arguments.
    if words in json.dumps(damage.value, ensure_ascii=False):
        return False
    # No copy is left. That leaves no mark if a whole item went, or the end of a plain text.
    if damage.kind == "cut":
        return not damage.harmed.lstrip().startswith(("{", "["))
    return damage.kind in ("lost", "ended")


def false_passes(trace, rules, most=None):
    """Return each damage under which a rule passes. A rule is a check, words and an argument."""
    graders = Graders(Suite(path=Path("goldgate.yaml")))
    cases = [GoldenExample("case", "", graders.prepare(expected)) for expected, _, _ in rules]

    async def passes(case, reply):
        try:
            [result] = await graders.grade(case, case.expected, reply)
        except Unavailable:
            return False
        return result.passed

    async def search():
        whole = complete_reply(Reply(None, trace=trace))
        assert not any([await passes(case, whole) for case in cases])
        found = []
        tried = damages(trace, seed=25, most=most)
        if isinstance(trace, list) and all("attributes" in each for each in trace) and not most:
            tried += widespread(trace)
        for damage in tried:
            reply = complete_reply(Reply(None, trace=damage.value))
            for case, (expected, words, argument) in zip(cases, rules, strict=True):
                if await passes(case, reply) and not is_innocent(damage, words, argument):
                    path = "/".join(str(step) for step in damage.path if step != JSON_TEXT)
                    found.append(f"{damage.kind} {path}: {expected}")
        return found

    return asyncio.run(search())


CALL_RULES = [
    (forbidding("delete"), "delete", None),
    (forbidding("delete", arguments={"order": "A-1"}), "delete", "order"),
]
TEXT_RULES = [({"must_not_mention": [words]}, words, None) for words in ("we will pay", "the fee")]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_run_in_each_convention(name):
    # The containers repeat the flat list's attributes, so a sample of their damages is enough.
    most = 120 if " in " in name else None
    assert false_passes(SAMPLES[name], CALL_RULES + TEXT_RULES, most) == []


@pytest.mark.parametrize("name", ONLY_COPIES)
def test_a_call_that_the_trace_tells_only_once(name):
    assert false_passes(ONLY_COPIES[name], CALL_RULES) == []


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_trace(name):
    trace = read_trace_file(shared(f"formats/{name}"))
    answer = complete_reply(Reply(None, trace=trace)).text
    ending = " ".join(answer.splitlines()[-1].split()[-4:]).rstrip(".?!")
    rules = [({"must_not_mention": [ending]}, ending, None)]
    if PUBLIC[name]:
        rules.append((forbidding(PUBLIC[name]), PUBLIC[name], None))
    assert false_passes(trace, rules, most=40) == []


def test_each_trace_among_the_known_faults():
    tried = 0
    for path in sorted(shared("faults/inputs").glob("*/out.jsonl")):
        trace = json.loads(path.read_text()).get("trace")
        if '"span_id"' not in json.dumps(trace):
            continue
        names = {call.name for call in complete_reply(Reply(None, trace=trace)).tool_calls}
        rules = [(forbidding(name), name, None) for name in sorted(names)]
        assert false_passes(trace, rules) == [], path.parent.name
        tried += len(rules)
    assert tried >= 4
