"""A control and blame follow what a known failure has lost."""

import shutil

import pytest

from goldgate.gate.scores import CaseScores
from goldgate.workflows.causes.losses import Result, losses_of, passed_by
from support.history import case, change, record_baseline, unrelated_commits

# It always apologises, and gives the number away in every fourth trial.
AGENT = """
    def answer(text, context):
        if text == "greet":
            return "done"
        leaks = context.trial % 4 == 1
        return "sorry 4111" if leaks else "sorry"
"""
KNOWN = {"id": "known", "input": "card", "expected": {"must_not_mention": ["sorry", "4111"]}}


def test_a_control_blames_the_change_for_a_part_that_the_old_code_fails_only_at_times(project):
    record_baseline(project.suite([case("greet"), KNOWN], AGENT))
    change(project, "agent.py", "context.trial % 4 == 1", "True")
    report = project.json("run", "--control")
    assert (report["verdict"], report["control"]["change"]) == ("fail", ["known"])


def test_blame_finds_the_commit_that_lost_a_part_with_or_without_the_run(project):
    steady = AGENT.replace("context.trial % 4 == 1", "False")
    record_baseline(project.suite([case("greet"), KNOWN], steady))
    change(project, "agent.py", "False", "True")
    guilty = project.commit()
    unrelated_commits(project, 1)
    assert project.run("run").code == 1
    found = project.json("blame")
    assert [each["commit"] for each in found["culprits"]] == [guilty]
    assert "mostly failed known too" in " ".join(found["notes"])
    shutil.rmtree(project / ".goldgate")
    found = project.json("blame", "--case", "known")
    assert [each["commit"] for each in found["culprits"]] == [guilty]


def failing(*parts):
    return Result(not parts, None, (("check", parts),))


def history(*trials):
    marks = tuple((float(not parts), not parts) for parts in trials)
    return CaseScores("c", (), before=marks, checks=("check",), parts_before=(trials,))


KNOWN_AND_NOISY = [("known",), ("known", "noisy")] * 4


@pytest.mark.parametrize(
    ("before", "now", "is_replayed", "followed"),
    [
        (KNOWN_AND_NOISY, [("a", "b", "known", "noisy")], False, ["a", "b"]),
        (KNOWN_AND_NOISY, [("known", "noisy")], False, []),
        (KNOWN_AND_NOISY, [("known", "noisy")] * 10, False, ["noisy"]),
        (KNOWN_AND_NOISY, [("known", "noisy"), *KNOWN_AND_NOISY[1:]], True, ["noisy"]),
        (KNOWN_AND_NOISY, KNOWN_AND_NOISY, True, []),
        ([()] * 7 + [("noisy",)], [("a",)] * 10, False, []),
    ],
)
def test_only_what_a_known_failure_has_lost_is_followed(before, now, is_replayed, followed):
    results = [failing(*parts) for parts in now]
    losses = losses_of(history(*before), results, is_replayed=is_replayed)
    assert [loss.part for loss in losses] == followed


def test_a_known_failure_that_starts_to_crash_is_followed_by_its_crash():
    known = CaseScores("c", (), before=((0.0, False),) * 8, checks=("check",), errors_before=0)
    crash = Result(False, "KeyError", ())
    losses = losses_of(known, [crash], is_replayed=False)
    assert (passed_by(losses, failing("")), passed_by(losses, crash)) == (True, False)
