"""`run --failed` goes on until a case is shown to be mended or not."""

from random import Random

import pytest

from goldgate.gate.mending import EarlierFailure, is_mended
from support.planned import plan


def outcome(earlier, usual, rate, draw):
    passes = failures = 0
    while (result := is_mended(earlier, usual, passes, failures)) is None and passes < 60:
        if draw.random() < rate:
            passes += 1
        else:
            failures += 1
    return result


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5])
def test_a_case_that_is_still_flaky_seldom_reads_as_mended(rate):
    draw = Random(0)
    mended = 0
    for _ in range(2000):
        passes = sum(draw.random() < rate for _ in range(4))
        earlier = EarlierFailure(passes, 5 - passes, must_mend=True)
        mended += bool(outcome(earlier, 1.0, rate, draw))
    assert mended / 2000 < 0.05


def test_a_case_that_was_flaky_in_the_baseline_need_only_get_back_to_its_rate():
    draw = Random(0)
    earlier = EarlierFailure(0, 12, must_mend=True)
    assert sum(bool(outcome(earlier, 0.75, 0.75, draw)) for _ in range(1000)) > 950
    assert not any(outcome(earlier, 0.75, 0, draw) for _ in range(10))


def test_one_lucky_trial_is_not_a_fix(planned):
    planned.setup(10).baseline()
    planned.gate("-o", "red.json", env=plan(c1="F", c2="F"))
    rerun = ("--failed", "--run", "red.json")
    lucky = planned.gate(*rerun, env=plan(c1="PPPFP"))
    assert lucky["verdict"] == "fail"
    assert lucky["reasons"][0] == "1 case is not mended (c1 passed 3 of 4)"
    assert "1 case is mended (c2 passed 5 of 5)." in lucky["notes"]

    # It passed most of its trials, and is still what the next rerun is about.
    again = planned.gate("--failed")
    assert again["reasons"][0] == "1 case is mended (c1 passed 16 of 16)"
    assert planned.gate(*rerun)["verdict"] == "pass"


def test_a_tolerated_failure_is_named_but_fails_no_rerun_and_reads_as_no_gain(planned):
    planned.setup(10).baseline(env=plan(c0="F"))
    planned.gate(env=plan(c0="F", c1="F"))
    report = planned.gate("--failed", env=plan(c0="PPF"))
    assert (report["verdict"], report["baseline"]["fixed"]) == ("pass", [])
    assert report["warnings"] == ["1 case is not mended (c0 passed 2 of 3)."]


def test_a_rerun_that_is_cut_short_is_no_pass_and_resumes(planned):
    planned.setup(10).baseline()
    planned.gate(env=plan(c1="F"))
    planned.forget_calls()
    cut = planned.gate("--failed", "--max-calls", 2)
    assert cut["verdict"] == "inconclusive"
    assert any("not shown to be mended (c1 passed 2 of 2)" in each for each in cut["reasons"])
    assert planned.gate("--failed", "--resume")["verdict"] == "pass"
    assert planned.calls() == {"c1": 5}


def test_a_failed_case_that_has_left_the_set_is_not_passed_over(planned):
    planned.setup(3).baseline()
    planned.setup(4).gate("-o", "red.json", env=plan(c1="F", c3="F"))
    rerun = ("--failed", "--run", "red.json")
    assert planned.gate(*rerun, "--only", "id=c1")["verdict"] == "pass"
    refused = planned.setup(3).run("run", *rerun)
    assert (refused.code, "lacks 1 case that failed (c3)" in refused.err) == (2, True), refused


def test_an_unmended_case_shows_its_failure_though_it_mostly_passes(planned):
    planned.setup(3).baseline()
    planned.gate(env=plan(c1="F"))
    result = planned.run("run", "--failed", env=plan(c1="PPPPF"))
    assert result.code == 1
    assert "c1  flaky: passed 4 of 5" in result.out
    assert "missing: right" in result.out and "goldgate run --failed" in result.out
