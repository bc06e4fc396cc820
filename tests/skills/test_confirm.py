"""A pass within noise, skill-bench's own flow, a skill's scripts, and the list of past results."""

import json
from itertools import cycle

import pytest

from goldgate.skills import evaluate_skill
from support.model_server import ModelServer
from support.skill_project import (
    HISTORY,
    RULE,
    RUN,
    calls_once,
    is_judge,
    marks,
    needs_bubblewrap,
    roles,
    write_eval,
    write_project,
)


def judge_of(without, with_skill):
    """A judge that gives each arm these marks for correctness in turn."""
    turns = {False: cycle(without), True: cycle(with_skill)}
    return lambda request: marks(
        correctness=next(turns["+signed" in request.text]), skill_adherence=25
    )


def evaluate(project):
    return evaluate_skill("greet", "polite", folder=project.folder)


@pytest.fixture
def server():
    with ModelServer(roles()) as server:
        yield server


def test_a_pass_within_noise_gets_more_trials_until_it_is_clear(project):
    with ModelServer(roles(judge=judge_of([30, 40, 50], [50, 60, 70]))) as server:
        write_project(project, server, trials=3, concurrency=1)
        report = project.json(*RUN)
        (result,) = report["evals"]
        assert (report["verdict"], result["within_noise"], result["delta"]) == ("pass", False, 20)
        assert len(result["baseline"]["trials"]) == len(result["context"]["trials"]) == 6
        calls = len(server.requests)
        assert project.json(*RUN, "--confirm", "--resume")["evals"][0]["delta"] == 20
        assert len(server.requests) == calls


def test_a_pass_that_stays_within_noise_is_inconclusive_once_the_budget_ends(project):
    with ModelServer(roles(judge=judge_of([0, 70], [25, 75]))) as server:
        write_project(project, server, trials=2, concurrency=1)
        result = project.run(*RUN, "--max-trials", 6, "--format", "json")
    assert result.code == 3
    assert result.json["reasons"][0].endswith("within noise after 6 trials an arm")
    (past,) = json.loads((project / HISTORY).read_text())
    assert (past["context_total"], past["verdict"]) == (75, None)


def test_a_skill_that_was_lucky_in_its_first_trials_fails(project):
    judge = judge_of([30, 50, 70, 50, 60, 75], [50, 60, 75, 30, 50, 70])
    with ModelServer(roles(judge=judge)) as server:
        write_project(project, server, trials=3, concurrency=1)
        report = evaluate(project)
    assert (report.verdict, report.evals[0].delta) == ("fail", 0)


def test_a_pass_of_one_trial_says_so_in_its_headline_and_confirm_adds_trials(project, server):
    write_project(project, server, trials=1)
    plain = evaluate(project)
    assert plain.verdict == "pass" and "cannot tell it from noise" in plain.reasons[0]
    (confirmed,) = project.json(*RUN, "--confirm")["evals"]
    assert (confirmed["verdict"], len(confirmed["context"]["trials"])) == ("pass", 2)


def test_an_eval_that_asks_for_no_gain_is_not_confirmed(project):
    with ModelServer(roles(judge=judge_of([50], [50]))) as server:
        write_project(project, server, trials=2)
        write_eval(project, minimum_delta=0)
        report = evaluate(project)
    assert (report.verdict, len(report.evals[0].context.trials)) == ("pass", 2)
    assert "but the delta is within noise" in report.reasons[0]


def test_the_paired_test_counts_the_evals_that_stay_within_noise(project):
    with ModelServer(roles(judge=judge_of([0, 0, 70, 70], [45, 45, 75, 75]))) as server:
        write_project(project, server, trials=2, max_trials=2, concurrency=1)
        write_eval(project, "other")
        report = evaluate_skill([], "polite", folder=project.folder)
    assert [each.verdict for each in report.evals] == ["inconclusive"] * 2
    assert report.paired.n == 2


def test_each_trial_has_its_own_seed_which_both_arms_share(project):
    with ModelServer(roles(judge=judge_of([0, 70], [25, 75]))) as server:
        config = {"api_key": "unused", "base_url": server.url, "seed": 7}
        write_project(project, server, config=config, trials=2, max_trials=4, concurrency=1)
        evaluate(project)
    judged = [each.body["seed"] for each in server.requests if is_judge(each)]
    worked = [each.body["seed"] for each in server.requests if not is_judge(each)]
    assert judged == worked[::2] == [7, 8, 7, 8, 9, 10, 9, 10]


@pytest.mark.parametrize(
    ("flow", "seen"), [("skill-bench", [False, True]), ("goldgate", [True] * 6)]
)
def test_skill_benchs_flow_has_two_judge_calls_and_no_skill_in_the_baselines(
    project, server, flow, seen
):
    write_project(project, server, flow=flow, trials=None)
    assert project.run(*RUN).code == 0
    assert [RULE in each.text for each in server.requests if is_judge(each)] == seen


@needs_bubblewrap
def test_a_skills_scripts_run_only_in_the_arm_that_has_the_skill(project):
    script = "/skills/polite/scripts/sign.sh"
    agent = calls_once(
        ("read_file", {"path": script}),
        ("run_shell_command", {"command": f"{script} > hello.txt"}),
        ("run_shell_command", {"command": f"echo x >> {script}; ls -A /skills/polite"}),
    )
    with ModelServer(roles(agent)) as server:
        write_project(project, server)
        project.write("skills/polite/scripts/sign.sh", "#!/bin/sh\necho signed\n").chmod(0o755)
        project.write("skills/polite/.env", "KEY=1")
        project.write("skills/polite/evals/notes.py", "answer = 1")
        (result,) = project.json(*RUN)["evals"]
        told = ["/skills/polite" in each.body["messages"][0]["content"] for each in server.requests]
    without, with_skill = (
        [step["observation"] for step in result[arm]["trials"][0]["evidence"]["steps"]]
        for arm in ("baseline", "context")
    )
    assert (result["verdict"], result["delta"]) == ("pass", 50)
    assert told == [False] * 3 + [True, True, False]
    assert "echo signed" in with_skill[0]
    assert "Read-only" in with_skill[2]
    assert "Output:\nSKILL.md\nscripts\n" in with_skill[2]
    assert without[0].startswith("Error")
    assert "not found" in without[1]


def test_history_lists_a_skills_past_results(project, server):
    write_project(project, server)
    assert project.json("skill", "history")["runs"] == []
    project.run(*RUN)
    project.run(*RUN)
    runs = project.json("skill", "history", "polite")["runs"]
    assert [(run["eval_name"], run["context_total"]) for run in runs] == [("greet", 100)] * 2
    assert "polite on greet" in project.run("skill", "history").out
    assert "did you mean `polite`" in project.run("skill", "history", "polit").err
