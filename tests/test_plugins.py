"""An installed package adds checks, agent kinds and report formats."""

import subprocess
import sys

import pytest

from support.project import Project

PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "shouting"
version = "1"

[project.entry-points."goldgate.checks"]
loud = "shouting:loud"
cracked = "shouting.cracked:check"
equals = "shouting:loud"

[project.entry-points."goldgate.agents"]
shout = "shouting:shout"

[project.entry-points."goldgate.reports"]
tap = "shouting:write_tap"
"""
SOURCE = """
def loud(case, reply, value):
    return reply.text.isupper() == value

def shout(settings, suite):
    return lambda text: text.upper() + settings["end"]

def write_tap(page, stream):
    for outcome in page.outcomes():
        word = "ok" if outcome.state == "passed" else "not ok"
        stream.write(f"{word} {outcome.name}\\n".encode())
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    package = Project(tmp_path_factory.mktemp("package"))
    package.write("pyproject.toml", PYPROJECT)
    package.write("shouting/__init__.py", SOURCE)
    package.write("shouting/cracked.py", "import a_library_that_is_gone\n")
    flags = ["--quiet", "--no-index", "--no-build-isolation", "--target", "site-packages"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *flags, "."], cwd=package.folder, check=True
    )
    return {"PYTHONPATH": str(package / "site-packages")}


def test_a_suite_file_uses_all_three(project, installed):
    cases = [
        {"id": "a", "input": "hi", "expected": {"loud": True, "equals": "HI!"}},
        {"id": "b", "input": "hi", "expected": {"loud": False}},
        {"id": "c", "input": "hi", "expected": {"equals": True}},
    ]
    project.suite(cases, agent={"shout": {"end": "!"}})
    result = project.run("run", "--format", "tap", "-o", "r.tap", env=installed)
    assert result.code == 1, result
    assert {"ok a", "not ok b", "not ok c"} <= {*result.out.splitlines()}
    assert (project / "r.tap").read_text() == result.out


def test_one_that_cannot_load_stops_only_the_suites_that_use_it(project, installed):
    project.suite([{"input": "HI", "expected": {"loud": True}}])
    assert project.run("run", env=installed).code == 0
    result = project.suite([{"input": "HI", "expected": {"cracked": True}}]).run(
        "run", env=installed
    )
    assert result.code == 2
    assert "the plugin shouting cannot load its check `cracked`" in result.err


def test_the_suites_own_check_wins(project, installed):
    project.write("checks.py", "def loud(case, reply, value):\n    return False\n")
    project.suite([{"input": "HI", "expected": {"loud": True}}], checks={"loud": "checks.py:loud"})
    assert project.run("run", env=installed).code == 1
