"""examples/github-actions: valid for GitHub, and its own commands do what it promises."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from support.browser import program
from support.http_service import HttpService
from support.model_server import ModelServer
from support.project import REPOSITORY

WORKFLOW = REPOSITORY / "examples/github-actions/goldgate.yml"


def test_actionlint_accepts_it():
    result = subprocess.run([program("actionlint"), WORKFLOW], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def run_step(project, name, workflow=WORKFLOW, **variables):
    """Run a step of the job `gate` as GitHub does, with `variables` for its expressions."""
    parsed = YAML(typ="safe").load(workflow)
    (step,) = (step for step in parsed["jobs"]["gate"]["steps"] if step.get("name") == name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | parsed["env"] | {"PULL_REQUEST_HEAD": "", "ACCEPTED": "false", "PATH": path}
    command = ["bash", "-e", "-c", step["run"]]
    return subprocess.run(command, cwd=project.folder, env=env | variables).returncode


def report_of(project):
    return project.json("report", "--run", project / "goldgate-report/report.json")


def teach(project, words):
    project.write("known.txt", words)
    return project.commit()


@pytest.fixture
def team(project):
    """Return a repository on `trunk` whose agent knows two of three words, with a baseline."""
    agent = "def answer(word): return word if word in open('known.txt').read() else 'no'"
    cases = [{"id": word, "input": word, "expected": word} for word in ("one", "two", "three")]
    project.suite(cases, agent).write(".gitignore", "goldgate-report\n*.md\n__pycache__\n")
    teach(project, "one two")
    project.git("branch", "-M", "trunk")
    assert project.run("baseline", "update", "--trials", "4").code == 0
    project.commit()
    return project


def check_out_merge(project, head, base):
    """Check out what GitHub does for a pull request, and return the step's variables."""
    project.git("switch", "-q", "--detach", base)
    project.git("merge", "-q", "--no-ff", "-m", "Merge", head)
    return {"PULL_REQUEST_HEAD": head}


def test_a_pull_request_cannot_accept_its_own_regression_but_the_label_can(team):
    team.git("switch", "-qc", "change")
    teach(team, "one")
    assert team.run("accept", "--case", "two").code == 0
    event = check_out_merge(team, team.commit(), "trunk")

    assert run_step(team, "Gate", **event) == 1
    assert report_of(team)["control"]["change"] == ["two"]
    assert run_step(team, "Put the report in the job summary", GITHUB_STEP_SUMMARY="all.md") == 0
    assert "1 case broke" in (team / "all.md").read_text()
    assert run_step(team, "Gate", **event, ACCEPTED="true") == 0
    # The merge queue, the push and the nightly run have the same commit, and no pull request.
    assert run_step(team, "Gate") == 0


def test_a_job_that_is_run_again_is_held_to_the_base_that_it_was_merged_with(team):
    team.git("switch", "-qc", "change")
    head = teach(team, "two one")
    event = check_out_merge(team, head, "trunk")
    team.git("tag", "merge")
    team.git("switch", "-q", "trunk")
    teach(team, "one two three")
    assert team.run("accept", "--case", "three").code == 0
    team.commit()
    team.git("switch", "-q", "--detach", "merge")
    assert team.run("run", "--baseline", "git:trunk").code == 1
    assert run_step(team, "Gate", **event) == 0

    # Without the merge, the first parent would be a commit of the pull request's own.
    team.git("switch", "-q", "--detach", head)
    assert run_step(team, "Gate", **event) == 2


def test_a_stacked_pull_request_is_held_to_the_one_below_it(team):
    team.git("switch", "-qc", "lower")
    teach(team, "one two three")
    assert team.run("accept", "--case", "three").code == 0
    team.commit()
    team.git("switch", "-qc", "upper")
    assert run_step(team, "Gate", **check_out_merge(team, teach(team, "one two"), "lower")) == 1


def test_a_python_suite_is_gated_and_its_first_baseline_needs_the_label(project):
    source = """
        import os
        from goldgate import Suite
        def answer(text): return os.environ.get("REPLY", text)
        real = Suite.of(name="real", agent=answer, cases=[dict(id="a", input="a", expected="a")])
    """
    project.write("app/checks/evals.py", source)
    base = project.commit()
    project.git("branch", "-M", "master")
    project.git("switch", "-qc", "change")
    inside = type(project)(project / "app")
    assert inside.run("baseline", "update", "checks/evals.py:real").code == 0
    assert inside.json("init", "--ci")["files"] == ["../.github/workflows/goldgate.yml"]
    written = project / ".github/workflows/goldgate.yml"
    assert YAML(typ="safe").load(written)["on"]["push"]["branches"] == ["master"]

    event = check_out_merge(project, project.commit(), base)
    assert run_step(project, "Gate", written, **event) == 2
    assert run_step(project, "Gate", written, **event, ACCEPTED="true") == 0
    assert run_step(project, "Gate", written, REPLY="wrong") == 3  # The old code fails too.


@pytest.mark.parametrize(
    ("files", "named", "outcome"),
    [
        ({"evals/goldgate.yaml": ""}, ".", 'SUITE: "evals"'),
        ({"shop.yaml": "dataset: a.csv\nagent: {}"}, ".", 'SUITE: "shop.yaml"'),
        ({"a.py": "x: Suite = goldgate.Suite.of()"}, ".", 'SUITE: "a.py:x"'),
        ({"a.py": "x = Suite.of()\ny = Suite.of()"}, ".", "several suites: a.py:x"),
        ({"a.py": "x = Suite.of()\ny = Suite.of()"}, "a.py:y", 'SUITE: "a.py:y"'),
        ({"a.py": "def make(): return Suite.of()"}, ".", "its name cannot be told"),
        ({}, "b.py:y", "no such file"),
    ],
)
def test_init_writes_no_toy_beside_a_real_suite(project, files, named, outcome):
    for name, text in files.items():
        project.write(name, text)
    result = project.run("init", "--ci", named)
    assert not (project / "agent.py").exists()
    if result.code == 0:
        assert outcome in (project / ".github/workflows/goldgate.yml").read_text()
    else:
        assert outcome in result.err


def test_init_takes_the_remotes_default_branch(project):
    project.git("update-ref", "refs/remotes/origin/release/2", project.commit())
    project.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/release/2")
    assert "on release/2" in project.run("init", "--ci").out
    written = YAML(typ="safe").load(project / ".github/workflows/goldgate.yml")
    assert written["on"]["push"]["branches"] == ["release/2"]


def test_the_comment_takes_the_report_of_the_gates_attempt_and_not_of_its_own():
    jobs = YAML(typ="safe").load(WORKFLOW)["jobs"]
    assert jobs["gate"]["outputs"] == {"artifact": "${{ steps.keep.outputs.artifact-id }}"}
    download = jobs["comment"]["steps"][0]
    assert download["with"] == {"artifact-ids": "${{ needs.gate.outputs.artifact }}"}
    assert "continue-on-error" not in download


def test_one_comment_is_kept_up_to_date(project):
    step = YAML(typ="safe").load(WORKFLOW)["jobs"]["comment"]["steps"][1]
    comments = [
        {"id": 1, "user": {"login": "someone"}, "body": f"{step['env']['MARK']} quoted"},
        {"id": 2, "user": {"login": "github-actions[bot]"}, "body": "Another workflow's."},
    ]

    def on_pull_request(call):
        if call.method == "POST":
            comments.append({"id": 3, "user": comments[1]["user"], **call.json})
        return comments

    routes = {
        "/issues/7/comments": on_pull_request,
        "/issues/comments/3": lambda call: comments[2].update(call.json) or {},
    }
    with HttpService(routes) as github:
        env = {"ISSUES": f"{github.url}/issues", "NUMBER": "7", "MARK": step["env"]["MARK"]}
        env |= {"PATH": f"{Path(program('gh')).parent}:{os.defpath}", "HOME": str(project.folder)}
        env |= {"GH_TOKEN": "none", "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}
        for report in ("FAIL", "PASS $(false)"):
            project.write("report.md", report)
            command = ["bash", "-e", "-c", step["run"]]
            subprocess.run(command, cwd=project.folder, env=env | {"DO_NOT_TRACK": "1"}, check=True)
    assert len(comments) == 3 and comments[2]["body"].endswith("PASS $(false)")


def test_a_build_with_no_key_replays_and_the_nightly_one_does_not(project):
    shutil.copytree(REPOSITORY / "examples/replay", project.folder, dirs_exist_ok=True)
    project.commit()
    assert run_step(project, "Gate", GITHUB_EVENT_NAME="push") == 0
    assert report_of(project)["replay"]["untouched"] == 4

    with ModelServer("I do not know.") as server:
        model = {"SHOP_MODEL_URL": f"{server.url}/v1", "SHOP_MODEL_KEY": "unused"}
        assert run_step(project, "Gate", GITHUB_EVENT_NAME="schedule", **model) != 0
    assert report_of(project)["replay"] is None
    assert len(server.requests) >= 4
