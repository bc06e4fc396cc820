"""A run and a baseline update that release 0.1.0 (commit 0a27591) was killed in, both resume.

`interrupted/` holds the project, its untracked files and its store, as the kills left them. Never
edit them: they pin each part of the fingerprint that `--resume` checks, and the hashes of cases.
"""

import shutil
from pathlib import Path

import pytest

from support.project import Project

INTERRUPTED = Path(__file__).with_name("interrupted")
RUN, UPDATE = sorted(path.stem for path in INTERRUPTED.glob("store/goldgate/*.sqlite"))


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    project = Project(shutil.copytree(INTERRUPTED / "project", tmp_path / "project"))
    for role in ("AUTHOR", "COMMITTER"):  # So that the commit has the hash that it had.
        monkeypatch.setenv(f"GIT_{role}_DATE", "2026-01-01T00:00:00Z")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.setenv("LIMIT", "30")
    project.commit()
    shutil.copytree(INTERRUPTED / "untracked", project.folder, dirs_exist_ok=True)
    shutil.copytree(INTERRUPTED / "store", project / ".goldgate")
    project.write(".goldgate/.gitignore", "*\n")
    return project


def calls(project):
    return (project / "../calls").read_text(encoding="utf-8").split()


def test_the_run_resumes(interrupted):
    report = interrupted.json("run", "--resume")
    assert (report["run"], report["verdict"], report["counts"]["passed"]) == (RUN, "pass", 6)
    assert calls(interrupted) == ["negative:1", "tools:1"]


def test_the_baseline_update_resumes_and_gates(interrupted):
    baseline = interrupted.json("baseline", "update", "--resume")
    assert (baseline["runs"], baseline["score"], baseline["case_count"]) == ([UPDATE], 1, 6)
    assert calls(interrupted) == ["talk:5", "talk:5", "negative:5", "tools:5"]
    report = interrupted.json("run")
    assert (report["verdict"], report["baseline"]["changed"]) == ("pass", [])


def test_a_changed_agent_is_still_refused(interrupted):
    interrupted.write("checks.py", "def short(case, reply, value):\n    return True\n")
    refusal = interrupted.run("run", "--resume")
    assert refusal.code == 2 and "checks.py" in refusal.err
