"""A pass says what it could have missed."""

import runpy

import pytest

from support.planned import plan
from support.project import REPOSITORY

FLAKY = plan(**{f"c{n}": "PFFPF" for n in range(10)}, c10="F")


def test_a_pass_names_its_blind_spots_and_the_advice_sharpens_it(planned):
    planned.setup(26).baseline("--trials", 5, env=FLAKY)
    first = planned.gate(env=FLAKY)["sensitivity"]
    assert first["unguarded"] == [f"c{n}" for n in range(10)]
    assert "not the loss of 10 cases" in first["summary"]
    assert "`goldgate baseline extend --trials 15`" in first["summary"]
    assert first["summary"] in " ".join(planned.run("report").out.split())
    again = plan(**{f"c{n}": "PFFPF" * 3 for n in range(10)}, c10="F")
    assert planned.run("baseline", "extend", "--trials", 15, env=again).code == 0
    second = planned.gate(env=FLAKY)["sensitivity"]
    assert second["decline"] < first["decline"]
    assert first["summary"].endswith(f"down to {second['decline']:.0%}.")


def test_no_case_is_guarded_where_one_may_break(planned):
    planned.setup(4).baseline()
    assert planned.gate()["sensitivity"]["unguarded"] == []
    planned.setup(4, gate={"max_broken": 1, "regression_alert": 0.3}).baseline()
    lenient = planned.gate()
    assert len(lenient["sensitivity"]["unguarded"]) == 4
    assert planned.gate(env=plan("F"))["sensitivity"] is None


@pytest.mark.parametrize("name", ["the stated decline", "the stated decline, one-trial baseline"])
def test_the_stated_decline_is_caught_about_four_times_in_five(name):
    benchmark = runpy.run_path(str(REPOSITORY / "benchmarks/gate.py"))
    scenario = next(each for each in benchmark["simulated_scenarios"]() if each.name == name)
    assert 0.7 <= benchmark["measure"](scenario, 300, seed=2)[0] <= 0.9
