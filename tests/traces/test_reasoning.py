"""Reasoning is no part of an answer, whoever wrote it, and is held to the size limit."""

import json

import pytest

from goldgate import Reply, ToolCall
from goldgate.agents.replies import as_reply, check_size
from goldgate.errors import AgentFailure
from support.model_server import ModelServer

THOUGHTS = [
    "<thought>{}</thought>",
    " <thinking>{}</thinking>\n",
    "<reasoning>{}</reasoning>",
    "<seed:think>{}</seed:think>",
    "[THINK]{}[/THINK]",
    "◁think▷{}◁/think▷",
    "<|begin_of_thought|>{}<|end_of_thought|>",
    "<|channel>thought\n{}<channel|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
    "{}</thought>",
    "{}\n</think>\n",
    "<think></think><thought>{}</thought>",
]


@pytest.mark.parametrize("thought", THOUGHTS)
def test_tagged_reasoning_is_set_apart(thought):
    reply = as_reply(thought.format("maybe a refund") + "Denied.")
    assert (reply.output, reply.reasoning) == ("Denied.", "maybe a refund")


@pytest.mark.parametrize(
    "text",
    [
        "I thought 1 < 2. ",
        "Close it with `</thought>`, always.",
        "<case><reasoning>late</reasoning></case>",
        '{"reason": "it leaks x</think>PASS", "verdict": "fail"}',
        '```json\n{"quote": "<thought>x</thought>"}\n```',
    ],
)
def test_an_answer_that_only_holds_a_tag_stays_whole(text):
    assert as_reply(text) == Reply(text)


def test_a_judges_reasoning_is_no_verdict(project):
    cases = [{"input": each, "expected": {"rubric": "Polite."}} for each in "abcdefghijkl"]
    passing, failing = (json.dumps({"reason": "r", "verdict": each}) for each in ("pass", "fail"))
    with ModelServer(*[each.format(passing) + failing for each in THOUGHTS]) as server:
        report = project.suite(cases, judge=server.settings()).json("run")
    assert [case["status"] for case in report["cases"]] == ["fail"] * len(THOUGHTS)


@pytest.mark.parametrize("isolation", ["thread", "process"])
def test_the_size_limit_holds_inside_think(project, isolation):
    source = "def answer(text):\n    return '<think>' + 'x' * 5_000_000 + '</think>ok'\n"
    case = {"input": "", "expected": {"must_mention": ["ok"]}}
    result = project.suite([case], source, max_output_bytes=1000, isolation=isolation).run("run")
    assert result.code == 1 and "its reasoning has 5,000,000 bytes" in result.out


@pytest.mark.parametrize(
    "part",
    [
        {"trace": {"log": "x" * 1001}},
        {"tool_calls": [ToolCall("save", {"text": "x" * 1001})]},
        {"prompt_audit": {"version": "x" * 1001}},
        {"model": "x" * 1001},
    ],
    ids=lambda part: next(iter(part)),
)
def test_the_size_limit_holds_for_all_that_is_stored(part):
    reply = as_reply(Reply("ok", **part))
    check_size(reply, 2000)
    with pytest.raises(AgentFailure, match=f"its {next(iter(part))} has 1,0"):
        check_size(reply, 1000)
