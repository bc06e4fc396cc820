"""`skill run` against a scripted model: the trial is fair, and the verdict follows the scores."""

import json
from itertools import cycle
from xml.etree import ElementTree

import pytest

from goldgate.skills import evaluate_skill
from support.model_server import PROTOCOLS, Fault, ModelServer
from support.skill_project import (
    HISTORY,
    RULE,
    RUN,
    by_share,
    calls_once,
    is_judge,
    marks,
    needs_bubblewrap,
    roles,
    write_eval,
    write_project,
    writes_greeting,
)


def evaluate(project, evals="greet", **options):
    return evaluate_skill(evals, "polite", folder=project.folder, **options)


def judge_giving(baseline, context):
    """A judge that hands out these (correctness, skill_adherence) scores in turn."""
    turns = {False: cycle(baseline), True: cycle(context)}

    def judge(request):
        correctness, adherence = next(turns["+signed" in request.text])
        return marks(correctness=correctness, skill_adherence=adherence)

    return judge


def test_the_worked_example_gives_its_deltas_in_every_format(project):
    with ModelServer(roles(judge=judge_giving([(12, 5)], [(28, 22)]))) as server:
        write_project(project, server, trials=None)
        dimensions = [
            {"name": "correctness", "max_score": 30},
            {"name": "skill_adherence", "max_score": 25},
        ]
        write_eval(project, dimensions=dimensions, pass_threshold=50, minimum_delta=33)
        result = project.run(*RUN, "--format", "human", "-o", "r.json", "-o", "r.xml", "-o", "r.md")
    assert result.code == 0, result
    (found,) = json.loads((project / "r.json").read_text())["evals"]
    assert found["deltas"] == {"correctness": 16, "skill_adherence": 17}
    assert (found["baseline_total"], found["context_total"], found["verdict"]) == (17, 50, "pass")
    assert found["without_skill_adherence"]["delta"] == 16
    assert found["extra"]["tokens"] == 100
    assert sum(map(is_judge, server.requests)) == 6, "three trials an arm, and none from a cache"
    assert "correctness 30 12 28 +16" in " ".join(result.out.split())
    assert "| 55 | 17 | 50 |" in (project / "r.md").read_text()
    assert ElementTree.parse(project / "r.xml").find(".//testcase").get("name") == "greet"


@pytest.mark.parametrize("provider", PROTOCOLS)
def test_each_protocol_carries_the_tool_loop(project, provider):
    with ModelServer(roles()) as server:
        write_project(project, server, provider=provider)
        (found,) = evaluate(project).evals
    assert (found.baseline_total, found.context_total) == (50, 100)
    assert "Wrote 6 bytes to hello.txt" in server.requests[1].text


def test_the_arms_differ_only_in_the_skill_and_the_judge_is_blind(project):
    with ModelServer(roles(calls_once(("write_file", {"path": "a", "content": "b"})))) as server:
        write_project(project, server)
        project.write("evals/greet/source/app.rb", "puts 1 < 2")
        project.write("evals/greet/metadata.json", '{"context_mode": "skill_bundle_xml"}')
        evaluate(project)
    without, _, first_judged, with_skill, _, second_judged = server.requests
    assert RULE in with_skill.text and RULE not in without.text
    assert "puts 1 &lt; 2" in without.text
    plain, skilled = (each.body["messages"].pop(0)["content"] for each in (without, with_skill))
    assert skilled.startswith(plain) and without.body == with_skill.body
    assert "Rubric" not in skilled + with_skill.text
    tools = [tool["function"]["name"] for tool in without.body["tools"]]
    assert tools == ["read_file", "write_file", "run_shell_command"]
    assert first_judged.body == second_judged.body
    assert all(part in first_judged.text for part in (RULE, "Rubric", "Done.", "+++ b/a"))
    assert "baseline" not in first_judged.text


@needs_bubblewrap
def test_the_agent_reaches_neither_criteria_nor_skill_nor_key(project, temporary):
    files = [project / "evals/greet/criteria.json", project / "skills/polite/SKILL.md"]
    calls = [("read_file", {"path": str(path)}) for path in (*files, "criteria.json", "copy")]
    command = f"cat {files[0]} {files[1]}; grep -r . . --exclude-dir=.git; git log -p; env"
    calls.append(("run_shell_command", {"command": command}))
    with ModelServer(roles(calls_once(*calls))) as server:
        write_project(project, server, sandbox_paths=[".."])
        (project / "evals/greet/copy").symlink_to("criteria.json")
        project.write("evals/greet/criteria.json.bak", files[0].read_text())
        result = project.run(*RUN, "--format", "json", env={"OPENAI_API_KEY": "sk-not-for-agents"})
    seen = [
        m["content"] for r in server.requests for m in r.body["messages"] if m["role"] == "tool"
    ]
    assert len(seen) == 10 and "Write hello.txt." in seen[-1], result
    assert not any(word in text for text in seen for word in ("Rubric", RULE, "sk-not-for-agents"))
    assert not any(temporary.iterdir())


@pytest.mark.parametrize(
    ("baseline", "context", "verdict", "reason"),
    [
        ((40, 20), (45, 25), "pass", "meets"),
        ((40.1, 20), (50.1, 20), "pass", "meets"),
        ((10, 0), (44, 25), "fail", "69 is under pass_threshold 70"),
        ((66, 25), (75, 25), "fail", "+9 is under minimum_delta 10"),
    ],
)
def test_a_pass_needs_the_threshold_and_the_delta(project, baseline, context, verdict, reason):
    with ModelServer(roles(judge=judge_giving([baseline], [context]))) as server:
        write_project(project, server)
        report = evaluate(project)
    assert report.verdict == verdict and reason in report.reasons[0]
    assert report.evals[0].interval is None


def test_a_noisy_delta_has_welchs_interval_and_is_called_noise(project):
    from scipy.stats import ttest_ind

    judge = judge_giving([(20, 25), (60, 25), (40, 25)], [(75, 25), (45, 25), (51, 25)])
    with ModelServer(roles(judge=judge)) as server:
        write_project(project, server)
        report = evaluate(project, trials=3, max_trials=3)
    expected = ttest_ind([75, 45, 51], [20, 60, 40], equal_var=False).confidence_interval()
    assert report.evals[0].interval == pytest.approx(tuple(expected))
    assert report.verdict == "inconclusive" and "the delta is within noise" in report.reasons[0]


def test_many_evals_get_a_paired_test_and_the_worse_ones_are_named(project):
    def judge(request):
        if "harmed" in request.text:
            return judge_giving([(70, 10)], [(30, 20)])(request)
        return by_share(request)

    with ModelServer(roles(judge=judge)) as server:
        write_project(project, server)
        write_eval(project, "deep/other")
        write_eval(project, "hurt", "A task that is harmed.")
        result = project.run(
            "skill", "run", "--all", "--skill", "polite", "-o", "r.json", "-o", "r.xml"
        )
    report = json.loads((project / "r.json").read_text())
    assert (result.code, report["worse"]) == (1, ["hurt"])
    assert (report["paired"]["n"], report["paired"]["test"]) == (3, "wilcoxon")
    assert report["paired"]["delta"] == pytest.approx((0.5 + 0.5 - 0.3) / 3)
    assert "+23.33 percentage points over 3 evals" in result.out
    assert all(-1 <= end <= 1 for end in report["paired"]["interval"])
    assert report["paired_without_skill_adherence"]["delta"] == pytest.approx((1 - 40 / 75) / 3)
    assert "made worse hurt" in " ".join(result.out.split())
    assert ElementTree.parse(project / "r.xml").getroot().get("failures") == "1"


@pytest.mark.parametrize(
    "answer", [marks(correctness=76, skill_adherence=25), marks(correctness=75), Fault(503)]
)
def test_a_judge_out_of_bounds_or_down_is_inconclusive_and_not_recorded(project, answer):
    with ModelServer(roles(judge=lambda request: answer)) as server:
        write_project(project, server)
        report = evaluate(project)
    assert report.verdict == "inconclusive" and report.evals[0].baseline_total is None
    assert not (project / HISTORY).exists()


def test_a_refused_key_stops_at_once_and_is_never_shown(project):
    key = "sk-a-key-in-the-file"
    with ModelServer(Fault(401, {"error": {"message": f"bad key {key}"}})) as server:
        config = {"api_key": key, "base_url": server.url}
        write_project(project, server, config=config, concurrency=1, trials=3)
        result = project.run(*RUN)
    assert (result.code, len(server.requests)) == (3, 1)
    stored = b"".join(path.read_bytes() for path in project.folder.glob(".goldgate/*/*"))
    assert key not in result.out + result.err and key.encode() not in stored


def test_an_agent_that_fails_scores_nothing_and_the_verdict_says_so(project):
    def agent(request):
        fine = RULE in request.text or len(request.body["messages"]) == 2
        return writes_greeting(request) if fine else Fault(400, "context length")

    with ModelServer(roles(agent)) as server:
        write_project(project, server)
        report = evaluate(project)
    (trial,) = report.evals[0].baseline.trials
    assert (trial.total, trial.usage.input_tokens, len(trial.evidence.steps)) == (0, 10, 1)
    assert "the agent failed 1 of 1 baseline trials" in report.reasons[1]
    assert report.verdict == "inconclusive"


@needs_bubblewrap
def test_the_test_command_runs_on_the_result_and_is_shown(project):
    with ModelServer(roles()) as server:
        write_project(project, server, allowed_commands=[])
        write_eval(
            project, test_command="touch by-product; cat hello.txt; grep -q signed hello.txt"
        )
        result = project.run(*RUN)
    assert "passed in baseline 0 of 1, context 1 of 1" in " ".join(result.out.split())
    assert "Exit status: 1\nOutput:\nplain" in server.requests[2].text
    assert "b/by-product" not in server.requests[2].text
    assert "tests failed" not in result.out, "only the baseline's tests failed"


@pytest.mark.parametrize(("failures", "verdict"), [(1, "pass"), (2, "inconclusive")])
def test_an_eval_cannot_pass_if_its_tests_mostly_fail_with_the_skill(
    project, monkeypatch, failures, verdict
):
    monkeypatch.setattr("goldgate.skills.arms.find_bubblewrap", lambda: (None, "it is absent"))
    runs = project / "runs.txt"  # The baseline's three trials come first.
    with ModelServer(roles()) as server:
        write_project(project, server, allow_host_execution=True, concurrency=1)
        command = f"echo >> '{runs}'; test $(wc -l < '{runs}') -gt {3 + failures}"
        write_eval(project, test_command=command)
        report = evaluate(project, trials=3)
    assert (report.verdict, report.evals[0].context_total) == (verdict, 100)
    assert f"the eval's tests failed in {failures} of 3 context trials" in report.evals[0].reasons


def test_tests_that_could_not_be_run_are_no_pass(project, monkeypatch):
    monkeypatch.setattr("goldgate.skills.arms.find_bubblewrap", lambda: (None, "it is absent"))
    with ModelServer(roles()) as server:
        write_project(project, server)
        write_eval(project, test_command="true")
        report = evaluate(project)
    assert (report.verdict, report.evals[0].context_total) == ("inconclusive", 100)
    assert report.reasons[0].startswith("the eval's tests were not run: commands are refused")


@pytest.mark.parametrize("opted_in", [False, True])
def test_without_bubblewrap_commands_need_an_opt_in(project, monkeypatch, opted_in):
    monkeypatch.setattr("goldgate.skills.arms.find_bubblewrap", lambda: (None, "it is absent"))
    with ModelServer(roles(calls_once(("run_shell_command", {"command": "touch a"})))) as server:
        write_project(project, server, allow_host_execution=opted_in)
        write_eval(project, test_command="true")
        report = evaluate(project)
    evidence = report.evals[0].baseline.trials[0].evidence
    assert (evidence.files, evidence.tests.passed) == ((["a"], True) if opted_in else ([], None))
    assert ("on this machine" if opted_in else "commands are refused") in report.notes[0]


@needs_bubblewrap
def test_a_users_own_agent_is_confined_and_gets_the_skill_on_its_input(project, monkeypatch):
    monkeypatch.setenv("AGENT_NOTE", "passed on")
    monkeypatch.setenv("OTHER_NOTE", "held back")
    script = f"""
        if grep -q heron; then echo signed; else echo plain; fi > hello.txt
        echo "$AGENT_NOTE$OTHER_NOTE"; cat {project / "evals/greet/criteria.json"}; exit ${{1:-0}}
    """
    project.write("agent.sh", script)
    with ModelServer(by_share) as server:
        write_project(project, server, agent={"command": ["sh", "agent.sh"], "env": ["AGENT_NOTE"]})
        (found,) = evaluate(project).evals
        assert (found.delta, found.context.trials[0].answer) == (50, "passed on\n")
        assert evaluate(project, agent_command="sh agent.sh 1").verdict == "fail"
        assert evaluate(project, agent_command="sh agent.sh 75").verdict == "inconclusive"


def test_with_no_configuration_the_mock_says_so_and_leaves_no_history(project):
    write_project(project)
    result = project.run(*RUN, "--format", "json")
    assert (result.code, result.json["verdict"], result.json["mock"]) == (3, "inconclusive", True)
    assert "mock provider" in result.err and not (project / HISTORY).exists()
