"""A project whose agent does what a plan says, trial by trial, and logs each call.

A plan maps a case's id, or `*`, to a letter for each trial; the last letter repeats. P passes,
H scores a half, F fails, E raises, U is an outage, and W waits until it is killed.
"""

import json
import subprocess
import time
from collections import Counter

from support.project import Project

AGENT = """
import json, os, time
from pathlib import Path
from goldgate import Unavailable

def answer(text, context):
    with Path(__file__).with_name("calls.log").open("a") as log:
        log.write(f"{context.case_id} {context.trial} {context.session_id}\\n")
    plan = json.loads(os.environ.get("PLAN", "{}"))
    steps = plan.get(context.case_id, plan.get("*", "P"))
    step = steps[min(context.trial, len(steps)) - 1]
    time.sleep(600 if step == "W" else float(os.environ.get("DELAY", 0)))
    if step == "U":
        raise Unavailable("the service is down")
    if step == "E":
        raise ValueError("no idea")
    return {"P": "right answer", "H": "right", "F": "wrong"}[step]
"""


def cases(count, prefix="c", **fields):
    expected = {"must_mention": ["right", "answer"]}
    return [
        {"id": f"{prefix}{n}", "input": f"question {prefix}{n}", "expected": expected} | fields
        for n in range(count)
    ]


def plan(others="P", **steps):
    """The environment for a command."""
    return {"PLAN": json.dumps({"*": others} | steps)}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.005)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


class Planned(Project):
    def setup(self, rows=10, **settings):
        return self.suite(cases(rows) if isinstance(rows, int) else rows, AGENT, **settings)

    def baseline(self, *arguments, env=None):
        """Record one, and forget its calls."""
        result = self.run("baseline", "update", *arguments, "--format", "json", env=env)
        assert result.code == 0, result
        self.forget_calls()
        return result.json

    def gate(self, *arguments, env=None):
        """Run the suite, and return its JSON report once the exit code is seen to agree."""
        result = self.run("run", *arguments, "--format", "json", env=env)
        assert result.code == {"pass": 0, "fail": 1, "inconclusive": 3}[result.json["verdict"]]
        return result.json

    def log(self):
        """Each call's case, trial and session."""
        path = self / "calls.log"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def calls(self):
        return Counter(case for case, *_ in self.log())

    def forget_calls(self):
        (self / "calls.log").unlink(missing_ok=True)


def essence(report):
    """What must not depend on where, or in how many goes, a run was made."""
    kept = ("verdict", "reasons", "score", "pass_rate", "counts", "slices", "baseline")
    untimed = {"baseline": report["baseline"] and report["baseline"] | {"increases": None}}
    return (
        {key: report[key] for key in kept}
        | untimed
        | {
            case["id"]: (
                case["status"],
                case["score"],
                [trial["output"] for trial in case["trials"]],
            )
            for case in report["cases"]
        }
    )
