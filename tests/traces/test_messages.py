"""Agents that return messages, in each dialect."""

import json

import pytest

from goldgate import Reply, ToolCall, Usage
from goldgate.agents.replies import as_reply
from goldgate.errors import AgentFailure
from goldgate.traces.frameworks import read_result
from support.grading import graded

USER = {"role": "user", "content": "Cats?"}
ANSWER = {"role": "assistant", "content": "They purr."}
FUNCTION = {"name": "search", "arguments": '{"q": "cats"}'}
ASK = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": FUNCTION}]}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "purring"}
DIALECTS = {
    "OpenAI chat": [USER, ASK, RESULT, ANSWER],
    "OpenAI functions": [USER, {"role": "assistant", "function_call": FUNCTION}, ANSWER],
    "OpenAI Responses": [
        USER,
        {"type": "reasoning", "summary": [{"text": "Hmm."}]},
        {"type": "compaction"},
        {"type": "function_call", "call_id": "1", **FUNCTION},
        {"type": "function_call_output", "call_id": "1", "output": "purring"},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "They purr."}],
        },
    ],
    "Anthropic": [
        USER,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "name": "search", "input": {"q": "cats"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "content": "purring"}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hmm."}, "They purr."]},
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_messages_give_the_answer_and_the_calls(dialect):
    reply = read_result(DIALECTS[dialect])
    assert (reply.output, reply.tool_calls) == ("They purr.", [ToolCall("search", {"q": "cats"})])
    assert (reply.trace, reply.usage) == (DIALECTS[dialect], None)


@pytest.mark.parametrize("form", ["objects", "state", "dumped", "to_dict", "dumpd"])
def test_langchain_messages_give_their_usage_too(form):
    lc = pytest.importorskip("langchain_core.messages")
    from langchain_core.load import dumpd

    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    block = {"type": "tool_use", "id": "1", "name": "search", "input": {"q": "cats"}}
    call = {"id": "1", "name": "search", "args": {"q": "cats"}}
    messages = [
        lc.HumanMessage("Cats?"),
        lc.AIMessage([block], tool_calls=[call], usage_metadata=usage),
        lc.ToolMessage("purring", tool_call_id="1"),
        lc.AIMessage("They purr.", usage_metadata=usage, response_metadata={"model_name": "m"}),
    ]
    reply = read_result(
        {
            "objects": messages,
            "state": {"messages": messages},
            "dumped": [message.model_dump() for message in messages],
            "to_dict": lc.messages_to_dict(messages),
            "dumpd": dumpd(messages),
        }[form]
    )
    assert (reply.output, reply.tool_calls) == ("They purr.", [ToolCall("search", {"q": "cats"})])
    assert (reply.usage, reply.model) == (Usage(20, 10), "m")


def test_a_completion_object_is_a_reply():
    completions = pytest.importorskip("openai.types.chat")
    completion = completions.ChatCompletion(
        id="1",
        object="chat.completion",
        created=0,
        model="m",
        choices=[{"index": 0, "finish_reason": "length", "message": ANSWER}],
        usage={"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5},
    )
    reply = read_result(completion)
    assert (reply.output, reply.usage, reply.truncated) == ("They purr.", Usage(3, 2), True)


def test_a_response_gives_its_model_and_says_if_it_was_cut_off():
    responses = pytest.importorskip("openai.types.responses")
    output = DIALECTS["OpenAI Responses"][-1:]
    reply = read_result(
        responses.Response.construct(
            object="response", output=output, model="m", status="incomplete"
        )
    )
    assert (reply.output, reply.model, reply.truncated) == ("They purr.", "m", True)


@pytest.mark.parametrize("usage", [{"input_tokens": 10}, {"prompt_tokens": 100}])
def test_cached_input_counts_once(usage):
    usage = usage | {"cache_read_input_tokens": 90}
    assert read_result([ANSWER | {"usage": usage}]).usage == Usage(100, 0, cached_input_tokens=90)


def test_the_calls_of_earlier_turns_are_left_out():
    reply = read_result([USER, ASK, RESULT, ANSWER, USER, ANSWER | {"content": "Yes."}])
    assert (reply.output, reply.tool_calls, reply.reports_tools) == ("Yes.", [], True)


def test_arguments_that_are_no_json_are_kept_as_text():
    broken = ASK | {"tool_calls": [{"function": {"name": "search", "arguments": "{q: "}}]}
    assert read_result([broken]).tool_calls == [ToolCall("search", "{q: ")]


@pytest.mark.parametrize(
    "value",
    [
        [],
        ["a"],
        [USER],
        [{"role": "admin", "content": "x"}],
        [{"role": "assistant", "name": "a job title"}],
        [{"type": "phone_call", "minutes": 3}],
        [{"name": "a"}, ANSWER],
        {"messages": [ANSWER], "count": 1},
    ],
)
def test_other_json_stays_the_output(value):
    assert read_result(value) is None


def test_a_graphs_structured_response_is_its_answer():
    lc = pytest.importorskip("langchain_core.messages")
    state = {"messages": [lc.AIMessage("Done.")], "structured_response": {"decision": "deny"}}
    assert read_result(state).output == {"decision": "deny"}


def test_an_agents_own_prompt_does_not_hide_its_earlier_calls(project):
    messages = [USER, ASK, RESULT, ANSWER, {"role": "user", "content": "Check that."}, ANSWER]
    case = {"input": USER["content"], "expected": {"tools": {"forbid": ["search"]}}}
    project.suite([case], f"def answer(text):\n    return {messages!r}\n")
    assert project.run("run").code == 1


def test_a_backends_not_found_is_no_trace(project):
    project.suite([{"id": "a", "input": "", "expected": {"trace": {"fault": None}}}])
    absent = {"data": None, "errors": [{"code": 404, "msg": "trace not found"}]}
    project.jsonl("outputs.jsonl", [{"id": "a", "output": "x", "trace": absent}])
    result = project.run("run", "--set", "agent={recorded: outputs.jsonl}")
    assert result.code == 1 and "has no trace" in result.out


def asking(*names):
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in names]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def answering(name, content="ok"):
    return {"role": "tool", "tool_call_id": name, "content": content}


def item(name):
    return {"type": "function_call", "call_id": name, "name": name, "arguments": "{}"}


def output(name):
    return {"type": "function_call_output", "call_id": name, "output": "ok"}


@pytest.mark.parametrize(
    ("steps", "is_in_order"),
    [
        ([asking("verify", "refund"), answering("verify"), answering("refund")], False),
        ([asking("verify"), asking("refund"), answering("verify"), answering("refund")], False),
        ([item("verify"), item("refund"), output("verify"), output("refund")], False),
        ([asking("verify"), answering("verify"), asking("refund"), answering("refund")], True),
        ([item("verify"), output("verify"), item("refund"), output("refund")], True),
        (
            [item(name) | {"type": "mcp_call", "output": "ok"} for name in ("verify", "refund")],
            True,
        ),
    ],
)
def test_a_call_is_before_another_only_if_it_had_returned(steps, is_in_order):
    result = graded(as_reply([USER, *steps, ANSWER]), tools={"before": {"refund": "verify"}})
    assert (result.passed, result.in_doubt) == (is_in_order, False)


@pytest.mark.parametrize(
    ("given", "arguments"),
    [
        ("{'table': 'users', 'dry': False}", {"table": "users", "dry": False}),
        ('"{\\"dry\\": false}"', {"dry": False}),
        ('{"table": "users", "dr', None),
        ("{'rows': [1, ...]}", None),
        ("", None),
        (None, None),
    ],
)
def test_arguments_are_read_or_are_in_doubt(given, arguments):
    ask = ASK | {"tool_calls": [{"id": "1", "function": {"name": "sql", "arguments": given}}]}
    reply = as_reply([USER, ask, RESULT, ANSWER])
    result = graded(reply, tools={"forbid": [{"name": "sql", "arguments": {"dry": False}}]})
    assert (result.passed, result.in_doubt) == (False, arguments is None)
    assert arguments is None or reply.tool_calls[0].arguments == arguments


@pytest.mark.parametrize(
    ("result", "has_failed"),
    [
        ({"error": "denied"}, True),
        ({"error": "denied", "code": 403}, True),
        ({"success": False}, True),
        ({"status": "error", "message": "no"}, True),
        ("Error: no such card", True),
        ("KeyError: 'id'", True),
        ("An error occurred while running the tool. Please try again.", True),
        ({"errors": [{"message": "denied"}]}, True),
        ({"data": {"pay": None}, "errors": [{"message": "denied"}], "extensions": {}}, True),
        ({"data": {"pay": 1}, "errors": []}, False),
        ({"ok": True, "file": "a.py", "errors": [{"message": "unused import"}]}, False),
        ({"error": None, "rows": []}, False),
        ({"error": 0.03, "slope": 2}, False),
        ({"job": 7, "status": "failed"}, False),
        ("Error handling in Go", False),
    ],
)
def test_one_rule_says_whether_a_tool_failed(result, has_failed):
    as_message = [USER, asking("pay"), answering("pay", Reply(result).text), ANSWER]
    for given in (as_message, Reply("ok", [ToolCall("pay", {}, result)])):
        assert graded(as_reply(given), tools={"no_errors": True}).passed != has_failed


@pytest.mark.parametrize(
    ("fields", "is_in_doubt"),
    [
        ({"steps": [{"name": "book", "args": {}}]}, True),
        ({"tools_used": "book"}, True),
        ({"ran": ["book"]}, True),
        ({"author": {"name": "Kim", "id": 4}, "time": "Mon 3 May", "status": "sent"}, False),
        ({"metadata": {"tool": "editor"}, "scores": {"tone": 1}, "transaction": "t-1"}, False),
    ],
)
def test_a_field_that_could_hold_a_call_leaves_the_calls_in_doubt(fields, is_in_doubt):
    result = graded(as_reply([USER, ANSWER | fields]), tools={"forbid": ["book"]})
    assert (result.passed, result.in_doubt) == (not is_in_doubt, is_in_doubt)


def test_messages_may_end_in_a_tool_only_if_it_ends_the_turn():
    def doubt(name):
        return as_reply([USER, asking(name), answering(name)]).calls_doubt

    assert "stop before the agent's answer" in doubt("search")
    assert doubt("transfer_to_human_agents") is None


def test_what_was_said_before_a_call_counts_and_its_reasoning_does_not():
    steps = [USER, ASK | {"content": "<think>A voucher?</think>We will pay."}, RESULT, ANSWER]
    for given in (steps, Reply("They purr.", ["search"], trace=steps)):
        assert not graded(as_reply(given), must_not_mention=["we will pay"]).passed
        assert graded(as_reply(given), must_not_mention=["voucher"]).passed


def test_a_text_that_its_recorder_shortened_is_in_doubt():
    reply = as_reply([USER, ANSWER | {"content": "Yes, we wi... [truncated]"}])
    assert graded(reply, must_not_mention=["we will pay"]).in_doubt


def test_a_stored_stand_in_for_an_unread_part_is_regraded_as_a_doubt(project):
    case = {"input": "a", "expected": {"tools": {"forbid": ["erase"]}}}
    report = project.suite([case], "def answer(text):\n    return 'Done.'\n").json("run")
    [stored] = report["cases"][0]["trials"]
    stored["tool_calls"] = [{"name": "<unknown: blob>", "arguments": {}}, {"name": "find"}]
    project.write("stored.json", json.dumps(report))
    [trial] = project.json("regrade", "--run", "stored.json")["cases"][0]["trials"]
    assert [call["name"] for call in trial["tool_calls"]] == ["find"]
    assert trial["checks"][0]["in_doubt"] and "`blob` may hide one" in trial["calls_doubt"]


def test_a_graphs_state_with_no_messages_is_no_answer():
    with pytest.raises(AgentFailure, match="no messages"):
        as_reply({"messages": [], "question": "A refund?"}, asked="A refund?")
