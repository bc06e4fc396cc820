"""A pass within noise, skill-bench's own flow, a skill's scripts, and the list of past results."""

from itertools import cycle

import pytest

from support.model_server import ModelServer
from support.skill_project import (
    RULE,
    RUN,
    calls_once,
    is_judge,
    marks,
    needs_bubblewrap,
    roles,
    write_project,
)


def judge_of(without, with_skill):
    """A judge that gives each arm these marks for correctness in turn."""
    turns = {False: cycle(without), True: cycle(with_skill)}
    return lambda request: marks(
        correctness=next(turns["+signed" in request.text]), skill_adherence=25
    )


@pytest.fixture
def server():
    with ModelServer(roles()) as server:
        yield server


def test_a_pass_within_noise_says_so_in_its_headline_and_confirm_clears_it(project):
    with ModelServer(roles(judge=judge_of([30, 40, 50], [50, 60, 70]))) as server:
        write_project(project, server, trials=3, concurrency=1)
        plain = project.run(*RUN)
        assert plain.code == 0
        assert "but the delta is within noise" in " ".join(plain.out.split()[:30])
        report = project.json(*RUN, "--confirm")
        (result,) = report["evals"]
        assert (report["verdict"], result["within_noise"], result["delta"]) == ("pass", False, 20)
        assert len(result["baseline"]["trials"]) == len(result["context"]["trials"]) == 6
        calls = len(server.requests)
        assert project.json(*RUN, "--confirm", "--resume")["evals"][0]["delta"] == 20
        assert len(server.requests) == calls


def test_a_pass_that_stays_within_noise_is_inconclusive_once_the_budget_ends(project):
    with ModelServer(roles(judge=judge_of([0, 70], [25, 75]))) as server:
        write_project(project, server, trials=2, concurrency=1)
        result = project.run(*RUN, "--confirm", "--max-trials", 6, "--format", "json")
    assert result.code == 3
    assert result.json["reasons"][0].endswith("within noise after 6 trials an arm")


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
