"""The gate on a run in which some cases replay the baseline's trials, and the others are live."""

from goldgate.gate.control import suspects_of
from goldgate.gate.scores import Recorded
from goldgate.gate.slices import TOKENS, Spending, increase_of
from goldgate.gate.verdict import fails_without
from support.marks import SOLID, Gated


def mixed(replayed, live=(), trials=8, **settings):
    """Gate these (before, now) pairs. Each replayed one has so many recorded trials."""

    def prepare(cases):
        for case in cases[: len(replayed)]:
            case.recorded = Recorded(trials, trials, is_replay=True)

    return Gated(*replayed, *live, solid=0, prepare=prepare, **settings)


def test_a_flaky_case_that_is_replayed_is_no_noise():
    run = mixed([("FFPFPFFP", "FFPFPFFP")] * 5)
    assert (run.verdict, run.calls, run.found.flaky) == ("pass", [8] * 5, [])
    assert run.reasons[-1] == "5 of 5 cases replayed"


def test_a_trial_that_fails_anew_breaks_its_case_even_if_another_came_right():
    run = mixed([("FPFFFFFF", "PFFFFFFF"), (SOLID, SOLID)])
    assert (run.verdict, run.found.broken, run.calls) == ("fail", ["c0"], [8, 8])
    assert suspects_of(run.gate, run.decision) == []


def test_one_check_that_fails_anew_breaks_a_case_that_failed_anyway():
    before = {"known": "F" * 8, "other": SOLID}
    run = mixed([(before, before | {"other": "PPPFPPPP"})])
    assert run.found.broken == ["c0"]


def test_a_lower_score_on_the_same_replies_is_confirmed_at_once():
    run = mixed([("H" * 8, "F"), (SOLID, SOLID)], [(SOLID, "P")])
    assert (run.verdict, run.found.broken, run.calls) == ("fail", [], [8, 8, 1])
    assert fails_without(run.gate, ["c2"])


def test_an_extensions_trials_are_not_held_against_a_replay():
    run = mixed([("PFPF" + "P" * 20, "PFPF")] * 5, trials=4)
    assert (run.verdict, run.found.regressions) == ("pass", [])


def test_untouched_cases_do_not_dilute_a_drop_among_the_touched():
    touched = [(SOLID, "FP" * 20), (SOLID, "PF" * 20)] * 3
    untouched = [(SOLID, SOLID)] * 200
    assert Gated(*untouched, *touched, solid=0, max_broken=None).verdict == "pass"
    run = mixed(untouched, touched, max_broken=None)
    assert run.verdict == "fail"
    assert fails_without(run.gate, ["c200"])
    assert "neither kind dilutes the other" in run.remarks


def test_a_tolerated_break_of_a_replayed_case_confirms_no_noise_among_the_live():
    replayed = [(SOLID, "FP"), *[(SOLID, SOLID)] * 20]
    run = mixed(replayed, [("PF" * 4, "FP" * 20)], max_broken=1)
    assert (run.verdict, run.found.broken) == ("pass", ["c0"])
    assert [drop.confirmed for drop in run.found.regressions] == [False]


def test_a_limit_on_spending_is_for_the_whole_set():
    before, now = Spending(10), Spending(10)
    for position in range(10):
        before.add(position, TOKENS, (100.0,) * 8)
    for position in range(5):
        before.set_aside(position)
        now.add(5 + position, TOKENS, (300.0,))
    assert before.cases_with(TOKENS) == 5
    rise = increase_of(TOKENS, now.since(before, TOKENS), {}, before.unchanged[TOKENS])
    assert rise.ratio == 2
