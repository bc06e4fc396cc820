"""Hold a real command at a chosen file operation, so that a race happens every time."""

import subprocess
import sys
from contextlib import contextmanager

from support.planned import wait_until

PAUSING = """
import pathlib, runpy, sys, time

method, name = sys.argv.pop(1), sys.argv.pop(1)
original = getattr(pathlib.Path, method)

def pausing(self, *arguments, **options):
    if name in (self.name, self.parent.name) and not pathlib.Path("paused").exists():
        pathlib.Path("paused").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.01)
    return original(self, *arguments, **options)

setattr(pathlib.Path, method, pausing)
runpy.run_module("goldgate", run_name="__main__")
"""


@contextmanager
def paused(project, method, name, *arguments):
    """A command that stands still before its first `Path.method` on, or in, `name`."""
    command = [sys.executable, "-c", PAUSING, method, name, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    process = subprocess.Popen(command, cwd=project.folder, **pipes)
    try:
        wait_until(lambda: (project / "paused").exists() or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        yield process
    finally:
        (project / "go").touch()
