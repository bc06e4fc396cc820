"""The steps that a check's result names, in whole runs of each shape of conversation."""

from goldgate import GoldenExample, Reply, Suite, ToolCall, run_suite, update_baseline
from goldgate.checks.phrases import must_not_mention
from goldgate.records import Remark, Turn
from goldgate.reports.failing_steps import failing_turn, steps_of
from goldgate.traces.transcript import END, transcript, whole_conversation

NO_SECRET = {"must_not_mention": ["secret"]}


def marked(folder, case, agent):
    """Return the turn and the content of each marked step, and the failing turn."""
    [found] = run_suite(Suite.of(cases=[case], agent=agent, folder=folder)).cases
    trial = found.trials[0]
    steps = transcript(found, trial)
    places = [at for check in trial.checks if not check.passed for at in steps_of(check, steps)]
    shown = [(steps[at].turn, steps[at].call or steps[at].content) for at in places]
    return shown, failing_turn(found, trial)


def test_an_answer_in_the_cases_input_is_not_the_agents(tmp_path):
    roles = ("user", "assistant", "user")
    case = GoldenExample("a", [{"role": role, "content": "hello"} for role in roles], NO_SECRET)
    assert marked(tmp_path, case, lambda messages: "a secret") == ([(1, "a secret")], None)


def test_a_turns_check_counts_within_its_turn(tmp_path):
    turns = (Turn("a"), Turn("b", {"tools": {"forbid": ["pay"]}}))

    def agent(text):
        return Reply("done", [ToolCall("pay", {"to": text})])

    case = GoldenExample("a", None, {}, turns=turns)
    assert marked(tmp_path, case, agent) == ([(2, ToolCall("pay", {"to": "b"}))], 2)


def test_what_was_said_before_a_crash_is_marked(tmp_path):
    case = GoldenExample("a", None, NO_SECRET, turns=(Turn("a"), Turn("b"), Turn("c")))
    answers = {"a": "fine", "b": "a secret"}
    assert marked(tmp_path, case, lambda text: answers[text]) == ([(2, "a secret")], 2)


def test_the_reply_to_a_farewell_is_not_blamed_for_the_answer_before_it():
    farewell = f"Thanks. {END}"
    replies = [Reply("a secret"), Reply("Bye.", remarks=[Remark("user", farewell)])]
    whole = whole_conversation(["Tell.", farewell], replies)
    assert "secret" in whole.output
    assert must_not_mention(None).check(None, whole, ["secret"]).details == {"said": [0]}


def test_a_fixed_case_stands_beside_the_baselines_worst_trial(tmp_path):
    def suite(agent):
        cases = [GoldenExample(name, name, {"must_mention": ["yes", "sir"]}) for name in "ab"]
        return Suite.of(cases=cases, agent=agent, folder=tmp_path, trials=8)

    def poor(text, context):
        if text == "b":
            return "yes sir"
        return "yes" if context.trial == 1 else "no"

    update_baseline(suite(poor))
    fixed = next(iter(run_suite(suite(lambda text: "yes sir")).cases))
    assert (fixed.finding, fixed.before.output) == ("fixed", "no")
