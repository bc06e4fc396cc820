"""Cases with `turns`: one session a trial, and each turn held to its own checks."""

from collections import defaultdict

from support.http_service import HttpService
from support.spans import chat, otlp, span, tool

# It calls the tool that the input names, and returns the session's messages so far.
AGENT = """
    sessions = {}

    def answer(text, context):
        if text == "crash":
            raise RuntimeError("no such tool")
        messages = sessions.setdefault(context.session_id, [])
        usage = {"prompt_tokens": 10, "completion_tokens": 1}
        messages += [
            {"role": "user", "content": text},
            {"role": "assistant", "tool_calls": [{"function": {"name": text}}]},
            {"role": "assistant", "content": f"{len(messages)} before", "usage": usage},
        ]
        return messages
"""
# The second turn asks for the call of the first, which must not count for it.
CASE = {
    "turns": [
        {"input": "find", "expected": {"tools": ["find"], "equals": "0 before"}},
        {"input": "book", "expected": {"tools": ["find"], "equals": "3 before", "max_tokens": 11}},
    ],
    "expected": {"tools": {"calls": ["find", "book"], "order": "exact"}, "max_tokens": 21},
}
OUTCOMES = [
    (1, "tools", ""),
    (1, "equals", ""),
    (2, "tools", "missing call: find (called: book)"),
    (2, "equals", ""),
    (2, "max_tokens", ""),
    (None, "tools", ""),
    (None, "max_tokens", "took 22 tokens, over the budget of 21 tokens"),
]


def outcomes(report):
    """For each trial, the turn, name and reason of each check."""
    return [
        [(check.get("turn"), check["name"], check["reason"]) for check in trial["checks"]]
        for trial in report["cases"][0]["trials"]
    ]


def test_each_turn_has_its_own_calls_and_tokens_and_the_case_has_all(project):
    result = project.suite([CASE], AGENT).run("run", "--trials", "2")
    assert result.code == 1
    assert "turn 2" in result.out
    assert outcomes(project.json("regrade")) == [OUTCOMES] * 2


def test_a_service_is_held_to_the_same_from_its_sessions_growing_trace(project):
    sessions = defaultdict(list)

    def answer(call):
        spans = sessions[call.json["session"]]
        said = f"{len(call.json['history']) // 2 * 3} before"
        root = f"r{len(spans)}"
        spans += [
            span(root),
            tool(f"t{len(spans)}", root, tool=call.json["q"]),
            chat(f"c{len(spans)}", root, tokens=(10, 1), text=said),
        ]
        return {"answer": said}

    routes = {"/chat": answer, "/traces/": lambda call: otlp(sessions[call.path.split("/")[-1]])}
    with HttpService(routes) as service:
        http = {
            "url": f"{service.url}/chat",
            "body": {"session": "{{session_id}}", "q": "{{input}}", "history": "{{history}}"},
            "output": "answer",
            "trace": "/traces/{{session_id}}",
        }
        report = project.suite([CASE], agent={"http": http}).json("run", "--trials", "2")
    assert outcomes(report) == [OUTCOMES] * 2
    assert len(sessions) == 2


def test_an_error_ends_the_conversation_and_keeps_the_turns_before_it(project):
    turns = [{"input": text} for text in ("find", "crash", "book")]
    case = {"turns": turns, "expected": {"must_not_mention": ["sorry"]}}
    [trial] = project.suite([case], AGENT).json("run")["cases"][0]["trials"]
    assert (trial["score"], [turn["output"] for turn in trial["turns"]]) == (0, ["0 before"])
    assert "no such tool" in trial["error"]
