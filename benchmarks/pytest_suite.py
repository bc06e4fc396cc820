"""Time a passing run of 200 pytest tests, under pytest alone and under goldgate.

    python benchmarks/pytest_suite.py [REPEATS]

The target is at most 1.2 times pytest's own time, plus a second. Each figure is the median.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import measure

FILES, TESTS_IN_FILE = 10, 20
# Each project has the seconds that its imports, its session fixture and one call of its agent take.
PROJECTS = {"instant tests": (0, 0, 0), "slow imports, fixture and calls": (2, 1, 0.02)}
AGENT = """\
import time

time.sleep({import_s})


def connect():
    time.sleep({fixture_s})


def answer(text):
    time.sleep({call_s})
    return text
"""
CONFTEST = """\
import pytest

import agent


@pytest.fixture(scope="session")
def connection():
    agent.connect()
"""
TEST = """

def test_order_{number}(connection):
    reply = answer("Where is order {number}?")
    assert "order {number}" in reply
"""


def write_project(folder, import_s, fixture_s, call_s):
    (folder / "tests").mkdir()
    agent = AGENT.format(import_s=import_s, fixture_s=fixture_s, call_s=call_s)
    (folder / "agent.py").write_text(agent)
    (folder / "tests/conftest.py").write_text(CONFTEST)
    for file in range(FILES):
        tests = [TEST.format(number=file * TESTS_IN_FILE + each) for each in range(TESTS_IN_FILE)]
        (folder / f"tests/test_{file}.py").write_text("from agent import answer\n" + "".join(tests))


def main(repeats):
    goldgate = [sys.executable, "-m", "goldgate"]
    commands = {"pytest": [sys.executable, "-m", "pytest", "-q"], "goldgate": [*goldgate, "run"]}
    print("| project | clock | pytest | goldgate | target |\n|---|---|---|---|---|")
    for name, delays in PROJECTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_project(folder, *delays)
            measure([*goldgate, "init", "--tests", "tests"], folder)
            measure([*goldgate, "baseline", "update", "--trials", "3"], folder)
            costs = {tool: [] for tool in commands}
            for _ in range(repeats):
                for tool, command in commands.items():
                    costs[tool].append(measure(command, folder))
        for clock, field in (("wall", "wall_s"), ("CPU", "cpu_s")):
            alone, gated = (median(getattr(cost, field) for cost in costs[tool]) for tool in costs)
            print(f"| {name} | {clock} | {alone:.2f} s | {gated:.2f} s | {1.2 * alone + 1:.2f} s |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
