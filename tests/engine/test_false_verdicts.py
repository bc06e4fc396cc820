"""Ways in which a verdict could say more than the run has shown."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from support.planned import cases, plan
from support.project import GOLDGATE


def test_a_baseline_of_nothing_but_errors_is_refused(planned):
    result = planned.setup(3).run("baseline", "update", env=plan("E"))
    assert (result.code, "ValueError: no idea" in result.err) == (2, True), result
    assert not (planned / "baselines").exists()
    assert planned.baseline("--allow-errors", env=plan("E"))["score"] == 0


def test_a_baseline_with_many_errors_is_warned_of(planned):
    result = planned.setup(3).run("baseline", "update", env=plan(c0="E"))
    assert (result.code, "8 of 24 trials ended in an error" in result.err) == (0, True), result


def test_an_empty_baseline_name_is_refused(planned):
    planned.setup(2).baseline()
    assert planned.run("run", "--baseline", "").code == 2


@pytest.mark.parametrize("in_git", [True, False])
def test_a_resume_after_an_untracked_prompt_was_edited_is_refused(planned, in_git):
    planned.setup(2)
    if in_git:
        planned.commit()
    planned.write("prompt.txt", "Be kind.")
    assert planned.run("run").code == 0
    assert planned.run("run", "--resume").code == 0
    planned.write("prompt.txt", "Be rude.")
    result = planned.run("run", "--resume")
    assert (result.code, "prompt.txt" in result.err) == (2, True), result


def test_a_case_with_edited_metadata_keeps_its_history(planned):
    rows = cases(2, metadata={"tier": "free"})
    planned.setup(rows).baseline()
    rows[0]["metadata"] = {"tier": "gold"}
    planned.setup(rows)
    assert planned.gate(env=plan(c0="F"))["baseline"]["broken"] == ["c0"]
    planned.forget_calls()
    assert (planned.run("accept").code, planned.log()) == (0, [])
    assert planned.gate(env=plan(c0="F"))["baseline"]["broken"] == ["c0"]


@pytest.mark.parametrize(("phrase", "code"), [("absent", 1), ("hello", 3)])
def test_a_failed_check_outweighs_one_that_cannot_be_measured(project, phrase, code):
    project.suite([{"input": "hello", "expected": {"max_tokens": 5, "must_mention": [phrase]}}])
    assert project.run("run").code == code


def test_a_command_agent_gets_a_long_history(project):
    project.write(
        "count.py", "import json, os\nprint(len(json.loads(os.environ['GOLDGATE_HISTORY'])))\n"
    )
    turns = ["退" * 12_000, "款" * 12_000, {"input": "?", "expected": {"equals": "4"}}]
    project.suite([{"turns": turns}], agent={"command": [sys.executable, "count.py"]})
    result = project.run("run")
    assert result.code == 0, result


def test_reading_commands_work_in_a_read_only_folder(planned):
    planned.setup(2).baseline()
    runs = [planned.gate()["run"] for _ in range(2)]
    command = GOLDGATE
    if os.geteuid() == 0:  # Root ignores a file's mode.
        folder = str(planned.folder)
        command = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", folder, folder, *GOLDGATE]
    paths = [planned.folder, *planned.folder.rglob("*")]
    for path in paths:
        path.chmod(path.stat().st_mode & ~stat.S_IWUSR)
    try:
        for arguments in (["report"], ["history"], ["compare", *runs], ["run", "--dry-run"]):
            done = subprocess.run([*command, *arguments], cwd=planned.folder, capture_output=True)
            assert done.returncode == 0, (arguments, done.stderr)
    finally:
        for path in paths:
            path.chmod(path.stat().st_mode | stat.S_IWUSR)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize(("stream", "code"), [("stdout", 4), ("stderr", 0)])
def test_output_to_a_full_disk_is_never_a_failed_verdict(project, stream, code):
    source = "def answer(text):\n    print(text, flush=True)\n    return text\n"
    project.suite([{"input": "a", "expected": "a"}], source)
    with Path("/dev/full").open("wb") as full:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: full}
        assert subprocess.run([*GOLDGATE, "run"], cwd=project.folder, **streams).returncode == code


def test_a_damaged_old_run_costs_only_a_warning(planned):
    old = planned.setup(2).gate()["run"]
    planned.write(f".goldgate/goldgate/{old}.sqlite", b"damaged" * 1000)
    result = planned.run("run", "-o", "r.html")
    assert (result.code, old in result.err, (planned / "r.html").exists()) == (0, True, True)


def test_the_state_folder_ignores_itself_after_a_full_disk(planned):
    planned.setup(1).write(".goldgate/.gitignore", "")
    planned.gate()
    assert (planned / ".goldgate/.gitignore").read_text() == "*\n"


def test_memory_grows_linearly_with_the_trials_of_one_case(project):
    project.suite([{"input": "a", "expected": "a"}])
    script = (
        "import tracemalloc, goldgate; goldgate.run_suite('.'); tracemalloc.start()\n"
        "goldgate.run_suite('.', trials=4000); print(tracemalloc.get_traced_memory()[1])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=project.folder, capture_output=True)
    assert int(done.stdout) < 4000 * 2000
