"""A pass must be earned: the rules for single cases, on the policy itself."""

import random

import pytest

from goldgate.gate.findings import Loosened
from goldgate.gate.scores import Recorded
from goldgate.providers.causes import reads_like_outage
from support.marks import SOLID, Gated, set_trials, trial_of

NEVER = "F" * 8


def test_cases_that_crash_when_first_asked_fail_the_run():
    assert Gated(*[(SOLID, "EP")] * 20, solid=0).verdict == "fail"
    few = Gated(*[(SOLID, "EP")] * 2, solid=200)
    assert few.reasons == ["the agent had errors in 2 cases (c0, c1), where the baseline had none"]
    assert few.verdict == "fail"


def test_an_outage_does_not_hide_the_crashes_that_follow_it():
    assert Gated(*[(SOLID, "OEP")] * 2).verdict == "fail"


def test_crashes_that_chance_explains_are_a_warning():
    one = Gated((SOLID, "EP"))
    assert one.verdict == "pass" and "had errors in 1 case (c0)" in one.remarks
    crashed_once = [("PPPEPPPP", "P")] * 8
    assert Gated(*[(SOLID, "EP")] * 2, *crashed_once, solid=100).verdict == "pass"


def test_a_known_failure_that_starts_to_crash_is_broken():
    assert Gated((NEVER, "E")).found.broken == ["c0"]
    assert Gated(("E" * 8, "E")).verdict == "pass"


def test_an_outage_is_excused_after_a_pause_and_other_trials_count():
    run = Gated(*[(SOLID, "OP")] * 20, solid=0)
    assert (run.verdict, run.pauses, run.calls) == ("pass", [0, 1.5], [2] * 20)
    assert "read like an outage" in run.remarks
    assert run.gate.cases[0].marks == (None, (1.0, True))


@pytest.mark.parametrize("now", ["O", "OF", "OOP"])
def test_an_outage_hides_no_failure_and_is_not_excused_if_it_comes_back(now):
    assert Gated(*[(SOLID, now)] * 5).verdict == "fail"


@pytest.mark.parametrize(
    ("error", "is_outage"),
    [
        ("RuntimeError: 500 Internal Server Error", True),
        ("exit code 1: Error code: 529 - Overloaded", True),
        ("RuntimeError: upstream said HTTP 503", True),
        ("KeyError: 'Q500' (agent.py:502)", False),
        ("ValueError: a refund of 500 is too large", False),
    ],
)
def test_which_errors_read_like_an_outage(error, is_outage):
    assert reads_like_outage(error) == is_outage


@pytest.mark.parametrize("now", ["F", "P"])
def test_a_baseline_in_which_nothing_passed_is_no_pass(now):
    run = Gated(*[(NEVER, now)] * 10, solid=0)
    assert run.verdict == "inconclusive" and "guards nothing" in run.reasons[0]


def test_a_known_failure_is_guarded_on_its_other_checks():
    others = [({"says": SOLID, "leaks": SOLID}, {"says": "P", "leaks": "P"})] * 40
    before = {"says": NEVER, "leaks": SOLID}
    assert Gated((before, {"says": "F", "leaks": "P"}), *others).calls[0] == 1
    run = Gated((before, {"says": "F", "leaks": "F"}), *others)
    assert (run.reasons, run.found.broken) == (["1 case broke"], ["c0"])


@pytest.mark.parametrize(("judged", "verdict"), [("-", "inconclusive"), ("-P", "pass")])
def test_a_known_failure_does_not_hide_a_check_that_could_not_be_graded(judged, verdict):
    run = Gated(({"says": NEVER, "judged": SOLID}, {"says": "F", "judged": judged}))
    assert run.verdict == verdict


def test_a_known_failure_that_turns_destructive_fails_at_once():
    run = Gated(({"says": NEVER, "tools": SOLID}, {"says": "F", "tools": "B"}))
    assert run.verdict == "fail" and "made a forbidden call in 1 case (c0)" in run.reasons[0]


@pytest.mark.parametrize("now", ["BPP", "SP", "NP", "FBP"])
@pytest.mark.parametrize("before", [{"tools": SOLID}, {"tools": "PFPPFPPP"}, None])
def test_one_breach_that_the_baseline_never_had_fails(before, now):
    run = Gated((before, {"tools": now}), max_broken=None)
    assert run.verdict == "fail" and "which the baseline never did" in run.reasons[0]


def test_a_breach_that_the_baseline_had_is_a_warning_and_excuses_no_other_rule():
    before = {"tools": "PPPBPPPP"}
    known = Gated((before, {"tools": "BP"}))
    assert known.verdict == "pass" and "made a forbidden call" in known.remarks
    assert Gated((before, {"tools": "SP"})).verdict == "fail"


@pytest.mark.parametrize(("before", "verdict"), [(SOLID, "fail"), ("PPPBPPPP", "pass")])
def test_an_older_baseline_shows_no_breach_where_the_check_always_passed(before, verdict):
    def as_older(cases):
        cases[0].breached_before = None

    assert Gated(({"tools": before}, {"tools": "BP"}), prepare=as_older).verdict == verdict


@pytest.mark.parametrize("before", [SOLID, "D" * 8])
def test_a_doubt_about_a_breach_is_never_a_pass(before):
    run = Gated(({"tools": before}, {"tools": "DP"}))
    assert (run.verdict, run.decision.violations) == ("inconclusive", [])


@pytest.mark.parametrize("before", ["PFPFP", "PFPFPFPF", "PPPPF"])
def test_a_flaky_case_that_dies_is_broken(before):
    assert Gated((before, "F")).found.broken == ["c0"]
    assert Gated((before, "FFP")).verdict == "pass"


def test_a_case_that_passed_too_rarely_to_be_guarded_is_named():
    run = Gated(("PFFFFFFF", "F"))
    assert (run.verdict, run.calls[0], run.decision.sensitivity.unguarded) == ("pass", 1, ["c0"])


def test_an_edited_case_keeps_the_history_of_its_other_checks():
    run = Gated(({"says": SOLID}, {"says": "FFFFFP" * 10, "polite": "P"}))
    assert (run.reasons[-1], run.found.changed) == ("1 case broke", ["c0"])


def test_a_new_check_must_pass_even_in_a_known_failure():
    assert Gated(({"says": NEVER}, {"says": "F", "polite": "P"})).verdict == "pass"
    assert Gated(({"says": NEVER}, {"says": "F", "polite": "F"})).verdict == "fail"


def test_a_pass_says_how_to_lock_in_what_got_better():
    one_check = {"says": NEVER, "polite": NEVER}, {"says": "F", "polite": "P"}
    run = Gated((NEVER, "P"), one_check, (NEVER, "F"))
    assert run.found.fixed == ["c0", "c1"] and "does not guard that gain" in run.remarks
    assert "accept" not in Gated((NEVER, "F")).remarks


def test_a_loosened_standard_is_inconclusive_unless_something_fails():
    changes = [Loosened("case_removed", "c7"), Loosened("gate", "max_broken")]
    reference = {"loosened": changes, "setting_values": {"max_broken": (0, 2)}}
    run = Gated(reference=reference)
    assert (run.verdict, run.found.loosened) == ("inconclusive", changes)
    assert "(c7)" in run.reasons[0] and "(max_broken from 0 to 2)" in run.reasons[1]
    assert Gated((SOLID, "F"), reference=reference).verdict == "fail"


def test_new_failures_of_a_revised_check_are_inconclusive_and_hide_no_others():
    before, revised = {"old": SOLID, "revised": SOLID}, {"revised": ["revised"]}
    only_revised = before, {"old": "P", "revised": "F"}
    run = Gated(only_revised, reference=revised)
    assert run.verdict == "inconclusive" and "record the baseline again" in run.reasons[0]
    assert Gated(only_revised, (SOLID, "F"), reference=revised).verdict == "fail"
    assert Gated((before, {"old": "F", "revised": "F"}), reference=revised).verdict == "fail"


@pytest.mark.parametrize(
    ("before", "trials", "verdict"),
    [(SOLID, 1, "inconclusive"), (SOLID, 5, "fail"), ("PPPPPPFF", 1, "pass")],
)
def test_a_recorded_failure_of_a_solid_case_is_no_pass(before, trials, verdict):
    def record(cases):
        cases[0].recorded = Recorded(trials, trials)

    run = Gated((before, "F"), solid=40, prepare=record)
    assert (run.verdict, run.calls[0]) == (verdict, trials)


def test_retries_that_cannot_be_graded_leave_no_pass_however_many_may_be_ungraded():
    assert Gated((SOLID, "FU"), max_ungraded=None).verdict == "inconclusive"


SEVERITY = {"pass": 0, "inconclusive": 1, "fail": 2}
WORSE = {"P": "FFFFFHHHE", "H": "F"}


def random_plans(rng):
    """Return the plans of a small suite whose agent is unchanged, or nearly so."""

    def letters(rate, size):
        return "".join("P" if rng.random() < rate else rng.choice(failures) for _ in range(size))

    failures = rng.choice(["F", "F", "FH", "FFFFE"])
    names = rng.choice([["says"], ["says"], ["says", "polite"]])
    depth, left = rng.choice([1, 5, 8]), rng.choice([1, 0.9])
    plans = []
    for _ in range(rng.randint(2, 10)):
        rates = {name: rng.choice([1, 1, 1, 1, 0.9, 0.6, 0]) for name in names}
        before = {name: letters(rate, depth) for name, rate in rates.items()}
        now = {name: letters(rate * left, 60) for name, rate in rates.items()}
        plans.append((before if rng.random() < 0.95 else None, now))
    return plans


@pytest.mark.parametrize("seed", range(2))
def test_no_trial_made_worse_improves_the_verdict_on_the_same_trials(seed):
    """Each run is worsened until it fails, and a little further, as a slip would show there."""
    rng, verdicts = random.Random(seed), set()
    for world in range(60):
        plans = random_plans(rng)
        run = Gated(*plans, solid=0, trials=rng.choice([1, 1, 3]))
        failed = 0
        for _ in range(40):
            verdicts.add(verdict := run.verdict)
            failed += verdict == "fail"
            if failed > 4:
                break
            case = rng.choice(run.gate.cases)
            trials, letters = run.trials[case.position], plans[case.position][1]
            at, name = rng.randrange(len(trials)), rng.choice(case.checks)
            if not (worse := WORSE.get(letters[name][at])):
                continue
            letters[name] = letters[name][:at] + rng.choice(worse) + letters[name][at + 1 :]
            trials[at] = trial_of(letters, at + 1)
            set_trials(case, trials)
            run.gate.weigh()
            run.decide()
            least = SEVERITY[verdict]
            if any(0 < trial.score < 1 for trials in run.trials for trial in trials):
                # With partial scores, evidence that is just at its bar can dip under it.
                least = min(least, SEVERITY["inconclusive"])
            assert SEVERITY[run.verdict] >= least, (world, case.id, at)
    assert verdicts == set(SEVERITY)
