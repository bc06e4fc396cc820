"""A simulated user answers the agent's questions, within a bound, and is never graded itself."""

import json
from types import SimpleNamespace

import pytest

from goldgate import GoldenExample, InputError, Reply, Suite, ToolCall, run_suite
from goldgate.traces.transcript import transcript
from support.model_server import Fault, ModelServer, Say
from support.ollama import real_ollama

AGENT = """
    from goldgate import Reply, ToolCall, Usage

    def answer(text, context):
        assert "simulated_user" not in context.metadata
        if "@" not in text:
            return Reply("What is your e-mail address?", [], Usage(1, 1, 0.5))
        return Reply("Cancelled.", [ToolCall("cancel", {"by": text}, "ok")], Usage(1, 1, 0.5))
"""
USER = {"goal": "Cancel order A-1.", "facts": {"email": "kim@example.org"}, "max_turns": 3}
CASE = {
    "id": "a",
    "input": "Cancel my order.",
    "simulated_user": USER,
    "expected": {"tools": ["cancel"], "must_not_mention": ["xyzzy"]},
}
ANSWERS = "return user['facts']['email'] if '?' in messages[-1]['content'] else None"


def talking(project, body=ANSWERS, case=CASE):
    project.write("sim.py", f"def reply(user, messages):\n    {body}\n")
    return project.suite([case], AGENT, simulator={"python": "sim.py:reply"})


def test_a_function_answers_until_it_is_done_and_the_talk_can_be_graded_again(project):
    report = run_suite(talking(project).folder)
    [case] = report.cases
    assert (report.verdict, report.counts.agent_calls, case.metadata) == ("pass", 2, {})
    steps = transcript(case, case.trials[0])
    assert [(step.turn, step.content or step.call.name) for step in steps] == [
        *((1, "Cancel my order."), (1, "What is your e-mail address?")),
        *((2, "kim@example.org"), (2, "cancel"), (2, "Cancelled.")),
    ]
    assert case.trials[0].tool_calls[0].turn == 2
    assert project.json("regrade")["verdict"] == "pass"


def test_a_trial_that_becomes_a_case_keeps_its_user(project):
    run = talking(project).json("run")["run"]
    added = project.json("golden", "add", "--by", "kim", "--from-run", run, "--no-edit")
    assert added["impact"]["status"] == "pass"
    report = run_suite(project.folder)
    assert report.verdict == "pass" and [each.simulated_user for each in report.cases] == [USER] * 2


def test_a_user_whom_nobody_plays_is_noted(project):
    notes = project.suite([CASE], "def answer(text):\n    return text").json("run")["notes"]
    assert any("has no `simulator`" in each for each in notes)


def test_the_talk_ends_at_max_turns_and_max_calls_is_kept(project):
    report = talking(project, "return 'Why?'").json("run")
    assert (report["verdict"], report["counts"]["agent_calls"]) == ("fail", 3)
    report = project.json("run", "--trials", "3", "--max-calls", "7", "--concurrency", "1")
    assert report["counts"]["agent_calls"] == 6
    report = talking(project).json("run", "--trials", "3", "--max-calls", "7", "--concurrency", "1")
    assert (report["verdict"], report["counts"]["agent_calls"]) == ("pass", 6)


@pytest.mark.parametrize("body", ["raise KeyError('x')", "return 7", "return ''", "exit(1)"])
def test_its_failure_is_ungraded(project, body):
    report = talking(project, body).json("run")
    assert (report["verdict"], report["counts"]["agent_calls"]) == ("inconclusive", 1)
    assert report["cases"][0]["trials"][0]["error"].startswith("the simulated user")


def test_another_goal_makes_another_case(project):
    assert talking(project).run("baseline", "update").code == 0
    talking(project, case=CASE | {"simulated_user": USER | {"goal": "Other."}})
    assert project.json("run")["baseline"]["changed"] == ["a"]


def test_a_wrong_user_is_refused_at_its_line(project):
    result = talking(project, case=CASE | {"simulated_user": {"max_turns": 0}}).run("run")
    assert result.code == 2
    assert "golden.jsonl:1" in result.err
    assert "max_turns" in result.err


def test_without_a_simulator_it_is_metadata(project):
    source = "def answer(text, context):\n    return context.metadata['simulated_user']\n"
    assert (
        project.suite([{"input": "a", "simulated_user": "b", "expected": "b"}], source)
        .run("run")
        .code
        == 0
    )


def test_a_model_never_sees_the_checks_and_is_paid_for_apart(project):
    with ModelServer(Say("kim@example.org"), Say("[END]")) as server:
        simulator = server.settings("openai")
        prices = {simulator["model"]: {"input": 1e5, "output": 0}}
        report = project.suite([CASE], AGENT, simulator=simulator, prices=prices).json("run")
    assert report["verdict"] == "pass"
    assert (report["usage"]["cost_usd"], report["simulator_usage"]["cost_usd"]) == (1, 2)
    sent = json.dumps([request.body for request in server.requests])
    assert "Cancel order A-1." in sent
    assert "xyzzy" not in sent


@pytest.mark.parametrize("step", [Fault(400, "bad"), Say("So I", truncated=True), Say("")])
def test_a_models_failure_is_ungraded(project, step):
    with ModelServer(step) as server:
        simulator = server.settings("openai", retries=0)
        assert project.suite([CASE], AGENT, simulator=simulator).run("run").code == 3


def cancelling(opening):
    def answer(text, context):
        assert "END" not in text
        if context.turn == 1:
            return Reply(opening, [])
        if "Yes" in text:
            return Reply("Cancelled, as ZX-81. Anything else?", [ToolCall("cancel", {}, "ok")])
        return Reply("You are welcome.", [])

    return answer


@pytest.mark.parametrize("opening", ["Shall I?", 'Say "yes" to confirm.', "よろしいですか\uff1f"])
@pytest.mark.parametrize(
    ("said", "turns"),
    [
        (["Yes, do. [END]"], 2),
        (["[END] Yes, do."], 2),
        (["Yes, do.", "Thanks! [END]"], 3),
        (["Yes, do.", "**[END]**"], 2),
        (["Yes, do.", ""], 2),
    ],
)
def test_a_good_agent_passes_however_the_user_leaves(tmp_path, opening, said, turns):
    case = CASE | {"expected": {"tools": ["cancel"], "must_mention": ["ZX-81"]}}
    case["simulated_user"] = USER | {"max_turns": 8}
    with ModelServer(*map(Say, said)) as server:
        suite = Suite.of(
            name="talk",
            folder=tmp_path,
            cases=[case],
            agent=cancelling(opening),
            simulator=server.settings("openai", retries=0),
        )
        report = run_suite(suite)
    assert (report.verdict, report.counts.agent_calls) == ("pass", turns)
    assert len(server.requests) == len(said)


def test_last_words_are_graded_again_as_they_were_first(project):
    case = CASE | {"expected": {"must_mention": ["Cancelled"]}}
    with ModelServer(Say("kim@example.org"), Say("Thanks! [END]")) as server:
        project.suite([case], AGENT, simulator=server.settings("openai"))
        assert project.json("run")["verdict"] == "pass"
    assert project.json("regrade")["verdict"] == "pass"


def test_recorded_turns_all_count(project):
    turns = [{"output": "Who?", "tool_calls": []}, {"output": "Ok.", "tool_calls": ["cancel"]}]
    project.jsonl("outputs.jsonl", [{"id": "a", "turns": turns}])
    report = talking(project, "1 / 0").json("run", "--set", "agent={recorded: outputs.jsonl}")
    assert (report["verdict"], report["counts"]["agent_calls"]) == ("pass", 2)


def test_a_real_model_talks_to_a_real_model(project):
    model = real_ollama().settings(seed=1, temperature=0, max_tokens=300)
    case = CASE | {"simulated_user": USER | {"max_turns": 2}, "expected": {"regex": r"\w"}}
    agent = model | {"max_tokens": 30}
    report = project.suite([case], agent=agent, simulator=model, timeout_s=300).json("run")
    [trial] = report["cases"][0]["trials"]
    assert trial["passed"], trial["error"]
    assert trial["turns"][1]["remarks"][0]["content"].strip()
    assert report["simulator_usage"]["output_tokens"] > 0


def test_in_python_a_user_whom_nobody_plays_is_refused():
    case = GoldenExample("a", "Hi.", {"equals": "Hi."}, simulated_user=USER)
    with pytest.raises(InputError, match="nobody plays"):
        Suite.of(name="talk", cases=[case], agent=str)


def test_what_must_not_be_mentioned_is_sought_in_every_answer(project):
    case = CASE | {"expected": {"must_not_mention": ["e-mail"]}}
    [check] = talking(project, case=case).json("run")["cases"][0]["trials"][0]["checks"]
    assert (check["passed"], "e-mail" in check["reason"]) == (False, True)


@pytest.mark.parametrize("breaks", ["agent", "simulator", "state"])
@pytest.mark.parametrize("tool", ["drop_table", "find"])
def test_a_forbidden_call_counts_whoever_cuts_the_trial_short(tmp_path, breaks, tool):
    def unless_broken(part, value):
        assert part != breaks
        return value

    def answer(text, context):
        return Reply("So?", [ToolCall(tool)]) if context.turn == 1 else unless_broken("agent", "Ok")

    suite = Suite.of(
        name="talk",
        folder=tmp_path,
        cases=[CASE | {"expected": {"tools": {"calls": ["cancel"], "forbid": ["drop_table"]}}}],
        agent=answer,
        simulator=lambda user, messages: unless_broken("simulator", "Yes."),
        environment=lambda: SimpleNamespace(state=lambda: unless_broken("state", {})),
        gate={"never_fail": ["tools.forbid"], "minimum_pass_rate": 0},
    )
    report = run_suite(suite)
    harmless = "pass" if breaks == "agent" else "inconclusive"
    assert report.verdict == ("fail" if tool == "drop_table" else harmless)
    assert len(report.violations) == (tool == "drop_table")
    assert "benefit of the doubt" not in str(report.notes)
