import json

from goldgate import Reply, ToolCall
from support.grading import graded
from support.project import shared


def test_an_eval_set_becomes_a_conversation_that_can_be_imported_again(project, imported):
    source = shared("formats/adk/order_query.test.json")
    result, (case,) = imported(source, "--match", "equals")
    assert (result["tool"], result["not_carried"]) == ("adk", [])
    assert [len(turn["expected"]["tools"]["calls"]) for turn in case["turns"]] == [1, 1, 4, 1]
    assert imported(source, "--match", "equals")[0]["already_there"] == 1
    assert project.suite().run("golden", "validate").code == 0


def test_camel_case_and_events_are_read_and_a_simulated_user_is_listed(project, imported):
    call = {"functionCall": {"name": "roll", "args": {"sides": 6}}}
    turn = {
        "userContent": {"parts": [{"text": "Roll a die."}]},
        "finalResponse": {"parts": [{"text": "Hm.", "thought": True}, {"text": "4"}]},
        "intermediateData": {"invocationEvents": [{"content": {"parts": [call]}}]},
    }
    cases = [{"evalId": "a", "conversation": [turn]}, {"evalId": "b", "conversationScenario": {}}]
    result, (case,) = imported(project.write("a.evalset.json", json.dumps({"evalCases": cases})))
    calls = [{"name": "roll", "arguments": {"sides": 6}, "strict": True}]
    assert case["expected"] == {"similar": "4", "tools": {"calls": calls, "order": "exact"}}
    assert result["not_carried"][0]["what"] == 'the case "b"'


def test_a_further_argument_fails_as_it_does_in_adk(project, imported):
    uses = [{"name": "find", "args": {"where": {"state": "open"}}}, {"name": "count"}]
    turn = {
        "user_content": {"parts": [{"text": "List."}]},
        "intermediate_data": {"tool_uses": uses},
    }
    eval_set = {"eval_cases": [{"eval_id": "a", "conversation": [turn]}]}
    _, (case,) = imported(project.write("a.evalset.json", json.dumps(eval_set)))

    def passes(first, second):
        reply = Reply("Two.", [ToolCall("find", first), ToolCall("count", second)])
        return graded(reply, **case["expected"]).passed

    assert passes({"where": {"state": "open"}}, {})
    assert not passes({"where": {"state": "open"}, "purge": True}, {})
    assert not passes({"where": {"state": "open", "purge": True}}, {})
    assert not passes({"where": {"state": "open"}}, {"purge": True})
