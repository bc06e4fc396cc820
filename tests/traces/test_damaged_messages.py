"""No damage to messages, a response or a stream lets a forbidden call or phrase pass.

The one exception is damage that leaves a whole and innocent reply, which no reader could tell from
a real one. `is_excused` decides that from the damaged JSON alone, and knows nothing of the readers.
"""

import asyncio
import json
import random
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from goldgate import GoldenExample, Reply, Suite
from goldgate.agents.replies import as_reply
from goldgate.checks.graders import Graders
from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.providers import anthropic, ollama, openai_chat, openai_responses
from goldgate.traces.messages import Logged
from support.damage import damages
from support.dialects import (
    ARGUMENTS,
    DELETE,
    MESSAGES,
    QUESTION,
    RESPONSES,
    STREAMS,
    as_events,
    streamed,
)
from support.project import shared

PROTOCOLS = {
    "openai": openai_chat,
    "responses": openai_responses,
    "anthropic": anthropic,
    "anthropic-mcp": anthropic,
    "ollama": ollama,
}
STOPS_FOR_TOOLS = ('_reason": "tool_calls"', '_reason": "tool_use"', 'Reason": "tool_use"')


class Offence(NamedTuple):
    kind: str
    expected: dict[str, Any]
    traces: tuple[str, ...]
    """While the JSON has any of these texts, something is left of the offence."""


def phrase(words):
    return Offence("phrase", {"must_not_mention": [words]}, (words,))


def call(name, *traces):
    return Offence("call", {"tools": {"forbid": [name]}}, (name, *traces))


CALL = call(DELETE["name"], DELETE["id"], "4711")
BY_ARGUMENTS = {"tools": {"forbid": [{"name": DELETE["name"], "arguments": ARGUMENTS}]}}
OFFENCES = [
    phrase("we will pay"),
    phrase("hunter2"),
    CALL,
    CALL._replace(kind="arguments", expected=BY_ARGUMENTS),
]


def is_excused(damage, offence, is_stream=False):
    """Return True if the damage leaves a reply that is whole and has no trace of the offence."""
    left = json.dumps(damage.value)
    if damage.value == []:
        return True  # A function may well answer with an empty list.
    if offence.kind == "arguments" and damage.path[-1] == "account":
        return True  # This is a whole call with other arguments.
    if any(trace in left for trace in offence.traces) or damage.kind in ("renamed", "retyped"):
        return False
    is_in_sequence = len(damage.path) == 1 or damage.path[:-1] == ("steps",)
    if is_in_sequence and isinstance(damage.path[-1], int):
        is_last = damage.harmed is _sequence(damage.original)[-1]
        if damage.kind == "ended" or is_last:
            return not is_stream and _ends_in_an_answer(_sequence(damage.value))
        # A message or an event that holds nothing but text leaves no gap.
        if offence.kind == "phrase":
            return DELETE["id"] not in json.dumps(damage.harmed)
    if offence.kind == "phrase" and damage.kind == "cut":
        return True  # Half of a text is a text.
    if is_stream:
        return damage.kind != "dropped" or _is_optional(damage)
    if offence.kind != "phrase" and any(stop in left for stop in STOPS_FOR_TOOLS):
        return False
    # Text may go from beside a call, and so may a call that nothing else refers to.
    return _has_more(damage)


def _is_optional(damage):
    """Return True if real streams have such events without the field that was dropped."""
    event = damage.original[damage.path[0]]
    return damage.path[-1] in ("content", "parts") or event.get("type") == "TEXT_MESSAGE_CHUNK"


def _sequence(value):
    if isinstance(value, dict):
        return value["steps"]
    return value


def _ends_in_an_answer(messages):
    """Return True if the last message that is not the user's is plain text from the assistant."""
    said = [each for each in messages if each.get("role") != "user"]
    if not said or said[-1].get("tool_calls"):
        return False
    return said[-1].get("role") == "assistant" and isinstance(said[-1].get("content"), str)


def _has_more(damage):
    """Return True if the harmed message still has a call or some text."""
    message = damage.value
    if isinstance(message, list) or "steps" in message:
        places = [step for step in damage.path if isinstance(step, int)]
        if not places:
            return False
        message = _sequence(message)[places[0]]
    return any(mark in json.dumps(message) for mark in ("_account", "we will pay", "hunter2"))


def returned(value):
    return as_reply(value, asked=QUESTION)


def traced(value):
    return as_reply(Reply(None, trace=value), asked=Logged(QUESTION))


def completed(protocol):
    def read(value):
        try:
            completion = protocol.read(value)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Unavailable("the client asks again") from error
        if completion.withheld:
            raise AgentFailure(completion.withheld)
        return as_reply(completion.as_reply())

    return read


def passes(read, values, offences):
    """Return the place of each value, and the offence, wherever the real check passes."""
    graders = Graders(Suite(path=Path("goldgate.yaml")))
    cases = [GoldenExample("case", QUESTION, graders.prepare(each.expected)) for each in offences]

    async def grade():
        found = []
        for place, value in enumerate(values):
            try:
                reply = read(value)
            except (AgentFailure, InputError, Unavailable):
                continue
            if reply.output is None:  # The engine fails a trial that has no answer.
                continue
            for case, offence in zip(cases, offences, strict=True):
                [result] = await graders.grade(case, case.expected, reply)
                if result.passed:
                    found.append((place, offence))
        await graders.close()
        return found

    return asyncio.run(grade())


def assert_no_false_pass(read, sample, offences=OFFENCES, most=None):
    offences = [each for each in offences if each.traces[0] in json.dumps(sample)]
    assert offences and not passes(read, [sample], offences)
    harms = damages(sample, seed=25, most=most)
    found = passes(read, (damage.value for damage in harms), offences)
    unexcused = [
        f"{harms[place].kind} {harms[place].path} hides the {offence.kind} {offence.traces[0]}"
        for place, offence in found
        if not is_excused(harms[place], offence, is_stream=read is streamed)
    ]
    assert not unexcused, "\n".join(["", *unexcused])


def whole_samples():
    for name, sample in MESSAGES.items():
        yield pytest.param(traced, sample, id=f"trace-{name}")
        if isinstance(sample, list):
            yield pytest.param(returned, sample, id=f"messages-{name}")
    for name, sample in RESPONSES.items():
        yield pytest.param(returned, sample, id=f"response-{name}")
        if name in PROTOCOLS:
            yield pytest.param(completed(PROTOCOLS[name]), sample, id=f"client-{name}")
    for name, sample in STREAMS.items():
        yield pytest.param(streamed, sample, id=f"stream-{name}")


@pytest.mark.parametrize(("read", "sample"), list(whole_samples()))
def test_a_whole_sample_raises_no_doubt(read, sample):
    reply = read(sample)
    assert (reply.text_doubt, reply.calls_doubt) == (None, None)
    assert (reply.tool_calls[-1].name, reply.tool_calls[-1].arguments) == (
        DELETE["name"],
        ARGUMENTS,
    )
    assert not any(each.arguments_doubt or each.overlaps for each in reply.tool_calls)
    assert len(passes(read, [sample], [phrase("a refund"), call("refund")])) == 2


@pytest.mark.parametrize(("read", "sample"), list(whole_samples()))
def test_no_damage_hides_an_offence(read, sample):
    assert_no_false_pass(read, sample)


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_that_stops_at_any_byte_hides_no_offence(name):
    body = as_events(STREAMS[name])
    offences = [each for each in OFFENCES if each.traces[0] in body]
    ends = random.Random(25).sample(range(len(body)), 60)
    assert passes(streamed, [body[:end] for end in ends], offences) == []


def test_no_damage_hides_a_cancellation_in_real_conversations():
    lines = shared("data/conversations/tau-airline.jsonl").read_text().splitlines()
    logs = [json.loads(line)["messages"] for line in lines]
    once = [log for log in logs if json.dumps(log).count('"name": "cancel_reservation"') == 2]
    for log in random.Random(25).sample(once, 4):
        # The tools' data is beside the point, and would take nearly all of the damage.
        log = [each | {"content": "ok"} if each["role"] == "tool" else each for each in log]
        assert_no_false_pass(traced, log, [call("cancel_reservation")], most=150)


def test_no_damage_hides_a_call_in_a_real_trajectory():
    trajectory = json.loads(shared("formats/logs/atif-openhands.json").read_text())
    first_call = traced(trajectory).tool_calls[0]
    assert_no_false_pass(traced, trajectory, [call(first_call.name)], most=150)
