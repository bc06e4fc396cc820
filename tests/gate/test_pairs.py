"""What a control's fresh pairs of trials do to a failed run."""

from goldgate.gate.control import Pairs, suspects_of
from support.marks import SOLID, Gated, trial_of


def with_control(run, sides, unexcused=()):
    """`sides` gives a case's letters in the control, for the old code and for the new."""
    assert run.verdict == "fail"
    suspects = suspects_of(run.gate, run.decision)
    made = {case.id: 0 for case in suspects}

    def counts(case):
        numbers = range(1, made[case] + 1)
        passes = [sum(trial_of(side, n).passed for n in numbers) for side in sides(int(case[1:]))]
        return tuple((each, made[case] - each) for each in passes)

    pairs = Pairs(run.gate, run.decision, suspects, counts)
    while due := pairs.due():
        for case in due:
            made[case] += 1
    pairs.weigh("abc", [case for case in made if pairs.outcome(case) == "both"], unexcused)
    return run.decision.verdict


def slight_decline():
    return Gated(*[(SOLID, "FP")] * 8)


def test_one_flake_beside_a_fall_of_both_sides_is_the_providers():
    run = Gated(*[(SOLID, "F")] * 15, (SOLID, "FP"), solid=60)
    assert with_control(run, lambda case: "FF" if case < 15 else "PP") == "inconclusive"
    assert run.reasons[0].startswith("the old code fails too, at abc, on 15 cases")


def test_one_case_that_only_the_new_code_fails_keeps_the_failure():
    run = Gated(*[(SOLID, "F")] * 15, solid=60)
    assert with_control(run, lambda case: "FF" if case else "PF") == "fail"
    assert "your change broke 1 case (c0)" in run.reasons[-1]


def test_a_slight_decline_fails_on_the_sum_of_the_pairs():
    run = slight_decline()
    assert with_control(run, lambda case: ("P", "PPFP" * 4)) == "fail"
    assert run.reasons[-1].startswith("your change does worse")


def test_bad_luck_that_both_sides_share_cancels_but_is_no_pass():
    run = slight_decline()
    assert with_control(run, lambda case: ("PPFP" * 4, "PPFP" * 4)) == "inconclusive"
    assert "does not tell today's code from that at abc" in run.reasons[0]


def test_pairs_excuse_nothing_that_the_control_cannot_see():
    hidden = {f"c{n}" for n in range(8)}
    assert with_control(slight_decline(), lambda case: "PP", hidden) == "fail"


def test_crashes_on_first_asking_and_breaches_are_not_excused_by_later_passes():
    assert with_control(Gated(*[(SOLID, "EP")] * 20), lambda case: "PP") == "fail"
    breach = Gated(({"tools": SOLID}, {"tools": "BP"}))
    assert with_control(breach, lambda case: "PP") == "fail"
