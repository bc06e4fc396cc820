"""A regrade of an unchanged run gives that run's verdict, and never makes a doubt a pass."""

import json
import random

import pytest

from goldgate import Suite, Unavailable, run_suite
from goldgate.engine.experiment import Experiment
from goldgate.engine.suites import RunOptions, plan_of
from goldgate.workflows.regrade import regrading
from support.planned import cases, plan


@pytest.mark.parametrize("flags", [[], ["--trials", "2"]])
def test_a_flaky_run_that_passed_passes_again(planned, flags):
    planned.setup(10).baseline(env=plan(c0="PFPFP"))
    run = planned.gate(*flags, env=plan(c0="FFP"))
    again = planned.json("regrade")
    assert (run["verdict"], again["verdict"], again["reasons"]) == ("pass", "pass", run["reasons"])


def test_random_runs_are_regraded_to_their_own_verdicts(planned):
    planned.setup(12).baseline(env=plan(c0="PFPFP", c1="PPF", c2="F", c3="PPPPPPFP"))
    steps = {}

    def answer(text, context):
        step = steps[context.case_id][context.trial % 20]
        if step == "U":
            raise Unavailable("the service is down")
        if step == "E":
            raise ValueError("no idea")
        return {"P": "right answer", "H": "right", "F": "wrong"}[step]

    suite = Suite.of(name="goldgate", cases=cases(12), agent=answer, folder=planned.folder)
    verdicts = set()
    for seed in range(40):
        chance = random.Random(seed)
        for case in cases(12):
            passes = chance.choices([400, 8, 1], [14, 4, 1])[0]
            steps[case["id"]] = chance.choices("PFHEU", [passes, 3, 1, 0.5, 0.3], k=20)
        run = run_suite(suite, trials=chance.choice([1, 1, 2, 3]))
        with Experiment() as experiment:
            again = experiment.run(regrading(plan_of(suite, RunOptions()), run, suite))
        assert (again.verdict, again.reasons) == (run.verdict, run.reasons), seed
        verdicts.add(run.verdict)
    assert verdicts == {"pass", "fail", "inconclusive"}


def test_a_run_is_regraded_against_the_baseline_that_it_named(planned):
    planned.setup(3).baseline()
    planned.setup(2).baseline()
    assert planned.gate("--baseline", "1.0.0")["verdict"] == "inconclusive"
    assert planned.json("regrade")["verdict"] == "inconclusive"
    assert planned.json("regrade", "--baseline", "current")["verdict"] == "pass"


def test_outputs_from_a_file_are_held_to_the_threshold_again(planned):
    planned.setup(10).baseline(env=plan(c0="PFPFP"))
    rows = [{"id": case["id"], "output": "right answer"} for case in cases(10)]
    rows += [dict(row) for row in rows]
    rows[0]["output"] = rows[10]["output"] = "wrong"
    planned.write("outputs.jsonl", "\n".join(json.dumps(row) for row in rows))
    planned.setup(10, agent={"recorded": "outputs.jsonl"})
    assert planned.gate()["verdict"] == planned.json("regrade")["verdict"] == "fail"


def test_a_failed_tear_down_is_not_regraded_into_a_pass(planned):
    planned.write("env.py", "def start():\n    yield {}\n    raise OSError('still running')")
    assert planned.setup(1, environment="env.py:start").gate()["verdict"] == "inconclusive"
    assert planned.json("regrade")["verdict"] == "inconclusive"
