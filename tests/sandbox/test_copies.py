"""Each trial of a suite with a `workspace` edits its own copy, and is graded on that."""

import signal
import subprocess
import sys

import pytest

from goldgate.sandbox.confinement import find_bubblewrap
from support.planned import wait_until

AGENT = """
    import os, pathlib, sys, time

    task = sys.stdin.read()
    code = pathlib.Path("calc.py")
    if task == "fix":
        code.write_text(code.read_text().replace("-", "+"))
    elif task == "hang":
        pathlib.Path("started").touch()
        time.sleep(600)
    elif task.startswith("/"):
        print(os.path.exists(task), os.environ.get("KEY"), os.environ.get("OTHER"))
    else:
        print(*sorted(os.listdir()))
"""
TESTS = {"command_passes": [sys.executable, "check.py"]}


@pytest.fixture
def repo(project):
    project.write("repo/calc.py", "def add(a, b):\n    return a - b\n")
    project.write("repo/check.py", "from calc import add\nassert add(1, 2) == 3, 'a wrong sum'\n")
    (project / "tmp").mkdir()

    def suite(cases, **settings):
        usual = {"workspace": "repo", "agent": {"command": [sys.executable, "agent.py"]}}
        return project.suite(cases, AGENT, **usual | settings)

    return suite


def by_id(report):
    return {case["id"]: case["trials"][0] for case in report["cases"]}


def test_an_agent_that_does_nothing_fails_after_one_that_did_the_work(repo):
    cases = [{"id": task, "input": task, "expected": TESTS} for task in ("fix", "idle")]
    project = repo(cases, concurrency=1)
    trials = by_id(project.json("run"))
    assert trials["fix"]["passed"]
    assert "-    return a - b\n+    return a + b" in trials["fix"]["diff"]
    assert (trials["idle"]["passed"], trials["idle"]["diff"]) == (False, "")
    assert "a wrong sum" in trials["idle"]["checks"][0]["reason"]
    assert "a - b" in (project / "repo/calc.py").read_text()

    assert [trial["passed"] for trial in by_id(project.json("regrade")).values()] == [True, False]
    project.jsonl("golden.jsonl", [cases[0] | {"expected": {"command_passes": "true"}}])
    assert project.json("regrade")["verdict"] == "inconclusive"


def test_a_missing_program_is_ungraded_and_a_missing_workspace_is_refused(repo):
    case = {"input": "fix", "expected": {"command_passes": ["no-such-runner"]}}
    assert repo([case]).run("run").code == 3
    result = repo([case], workspace=None).run("run")
    assert (result.code, "no `workspace`" in result.err) == (2, True)


def test_a_copy_of_the_suites_own_folder_has_no_answers(repo):
    project = repo([{"id": "a", "input": "list", "expected": {"regex": "repo"}}], workspace=".")
    assert project.run("baseline", "update").code == 0
    trial = by_id(project.json("run"))["a"]
    assert (trial["output"], trial["diff"]) == (".git agent.py repo tmp", "")


def test_a_link_out_of_the_folder_and_a_name_in_both_places_are_refused(repo):
    project = repo([{"input": "fix", "expected": TESTS}])
    (project / "repo/up").symlink_to("..")
    assert "the link up would lead" in project.run("run").err
    (project / "repo/up").unlink()
    project.write("repo/agent.py", "")
    assert "both beside the suite and in the workspace" in project.run("run").err


@pytest.mark.parametrize("stop", [None, signal.SIGINT, signal.SIGKILL])
def test_no_copy_is_left_after_a_timeout_or_a_signal(repo, stop):
    cases = [{"id": str(n), "input": "hang", "expected": TESTS} for n in range(3)]
    project = repo(cases, timeout_s=120 if stop else 3)
    with project.start("run", env={"TMPDIR": str(project / "tmp")}) as process:
        if stop:
            wait_until(lambda: len([*(project / "tmp").glob("*/project/started")]) == 3)
            process.send_signal(stop)
        assert process.wait(60) == {None: 1, signal.SIGINT: 130}.get(stop, -9)
    if stop == signal.SIGKILL:
        wait_until(lambda: not any((project / "tmp").iterdir()))
    assert list((project / "tmp").iterdir()) == []


def test_a_sandboxed_agent_sees_its_script_and_its_key_but_not_the_answers(repo, project):
    if not find_bubblewrap()[0]:
        pytest.skip("bubblewrap is not usable here")
    golden = str(project / "golden.jsonl")
    cases = [{"input": "fix", "expected": TESTS}, {"input": golden, "expected": "False k None"}]
    repo(cases, workspace={"folder": "repo", "sandbox": True, "env": ["KEY"]})
    result = project.run("run", env={"KEY": "k", "OTHER": "o"})
    assert result.code == 0, result


def test_an_agent_that_removes_its_copy_has_failed(repo):
    agent = {"command": [sys.executable, "-c", "import os, shutil; shutil.rmtree(os.getcwd())"]}
    report = repo([{"id": "a", "input": "fix", "expected": TESTS}], agent=agent).json("run")
    assert report["verdict"] == "fail"
    assert "-def add" in by_id(report)["a"]["diff"]


@pytest.mark.parametrize("install", ["editable", "editable outside", "script", "copied"])
def test_the_command_tests_the_copy_and_not_the_installed_original(project, install):
    module = project.write("repo/src/calc.py", "def add(a, b):\n    return a + b\n")
    project.write("repo/check.py", "from calc import add\nassert add(1, 2) == 3\n")
    venv = project / ("venv" if install == "editable outside" else "repo/.venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    command = [f"{venv}/bin/python", "check.py"]
    if install == "copied":
        (site / "calc.py").write_text(module.read_text())
    else:
        (site / "calc.pth").write_text(f"{module.parent}\n")
    if install == "script":  # With -I, only the environment's own files can lead it to the copy.
        script = f"#!{venv}/bin/python -I\nimport calc"
        project.write("repo/.venv/bin/check", script).chmod(0o755)
        command = [".venv/bin/check"]
    tasks = {"idle": "true", "delete": "rm src/calc.py"}
    cases = [
        {"id": id, "input": task, "expected": {"command_passes": command}}
        for id, task in tasks.items()
    ]
    project.suite(cases, "", workspace="repo", agent={"command": ["sh"]})
    trials = by_id(project.json("run"))
    assert (trials["idle"]["passed"], trials["delete"]["passed"]) == (True, False)
    said = "pip install -e" if install == "copied" else "No module named"
    assert said in str(trials["delete"])


@pytest.mark.parametrize("sandbox", [False, True])
@pytest.mark.parametrize("release", ["same", "earlier"])
def test_a_pass_on_an_installed_duplicate_is_ungraded_however_python_starts(
    project, sandbox, release
):
    if sandbox and not find_bubblewrap()[0]:
        pytest.skip("bubblewrap is not usable here")
    module = project.write("repo/src/calc.py", "works = True\n")
    venv = project / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "calc.py").write_text({"same": module.read_text(), "earlier": "works = 1\n"}[release])
    python = f"{venv}/bin/python"
    check = "import calc; assert calc.works"
    commands = {
        "plain": [python, "-c", check],
        "isolated": [python, "-I", "-c", check],
        "the copy": [python, "-I", "-c", "import sys; sys.path.insert(0, 'src'); import calc"],
    }
    cases = [
        {"id": id, "input": "echo works = False > src/calc.py"}
        | {"expected": {"command_passes": command}}
        for id, command in commands.items()
    ]
    workspace = {"folder": "repo", "sandbox": sandbox}
    project.suite(cases, "", workspace=workspace, agent={"command": ["sh"]})
    trials = by_id(project.json("run"))
    assert trials.pop("the copy")["passed"]
    for trial in trials.values():
        assert trial["score"] is None and "pip install -e" in str(trial), trial
