"""A command that is killed while it writes a baseline leaves nothing behind for good."""

import signal
import subprocess
import sys

KILLED_BEFORE_THE_RENAME = """
import os, pathlib, signal
from goldgate.system.files.text import replacing

pathlib.Path.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
with replacing(pathlib.Path("baselines/v9.0.0.json")) as stream:
    stream.write(b"{")
"""


def test_a_killed_writers_draft_is_ignored_by_a_run_and_swept_by_the_next_update(project):
    project.suite([{"input": "hi", "expected": "hi"}])
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_RENAME], cwd=project.folder)
    assert killed.returncode == -signal.SIGKILL
    [draft] = (project / "baselines").iterdir()
    users = project.write("baselines/.notes.my-draft.tmp", "mine")
    assert project.run("run").code == 0
    assert project.run("baseline", "update").code == 0
    assert not draft.exists()
    assert users.exists()
