"""The gate's own arithmetic, held to scipy's and to brute force."""

import runpy
from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from goldgate.stats.evidence import case_evidence, excess_evidence, set_evidence
from goldgate.stats.intervals import wilson_interval
from support.project import REPOSITORY


def scores(most):
    return st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=2, max_size=most)


@given(scores(7), st.data())
def test_a_slices_evidence_averages_one_over_all_splits_of_unchanged_trials(pool, data):
    """That is what bounds its false alarms."""
    size = data.draw(st.integers(1, len(pool) - 1))
    found = []
    for chosen in combinations(range(len(pool)), size):
        before = [score for at, score in enumerate(pool) if at not in chosen]
        found.append(set_evidence([((before, [pool[at] for at in chosen]), 1)]))
    assert fmean(found) == pytest.approx(1)


def test_a_small_slip_of_steady_scores_is_evidence():
    assert set_evidence([(([0.9] * 8, [0.8]), 10)]) > 1000
    assert set_evidence([(([0.8] * 8, [0.9]), 10)]) < 1


@pytest.mark.parametrize(("before", "flaky"), [((8, 0), 0.2), ((3, 2), 1.0), ((1, 0), 1.0)])
def test_a_cases_evidence_averages_one_where_nothing_changed(before, flaky):
    trials, total = 6, 0.0
    for passes in range(trials + 1):
        chance = flaky * stats.betabinom.pmf(passes, trials, before[0] + 1, before[1] + 1)
        chance += (1 - flaky) * (passes == trials)
        total += chance * case_evidence(before, (passes, trials - passes), flaky)
    assert total == pytest.approx(1)


@given(st.integers(0, 40), st.integers(0, 40))
def test_the_evidence_of_an_excess_is_at_most_the_binomial_tests(events, others):
    tail = stats.binom.sf(events - 1, events + others, 1 / 9)
    assert tail <= 1 / excess_evidence(events, others, 1 / 9) * (1 + 1e-9)


@given(st.integers(0, 300), st.integers(0, 300))
def test_wilsons_interval(passed, failed):
    if passed + failed:
        expected = stats.binomtest(passed, passed + failed).proportion_ci(method="wilson")
        assert wilson_interval(passed, passed + failed) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("unchanged", 0, 0.01), ("one solid case broken", 0.99, 1), ("every rate x 0.85", 0.9, 1)],
)
def test_a_small_sample_of_the_benchmark_holds(name, low, high):
    benchmark = runpy.run_path(str(REPOSITORY / "benchmarks/gate.py"))
    scenario = next(each for each in benchmark["simulated_scenarios"]() if each.name == name)
    failed, _, calls, *_ = benchmark["measure"](scenario, 200 if low else 600, seed=2)
    assert low <= failed <= high
    assert name != "unchanged" or calls <= 1.35
