"""The gate's own arithmetic, held to scipy's and to brute force."""

import random
import runpy
from collections import Counter
from itertools import combinations, product
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from goldgate.gate.permutation import permutation_p_value
from goldgate.gate.scores import Pair
from goldgate.stats.intervals import wilson_interval
from support.project import REPOSITORY


def p_value(cases):
    def marks(scores):
        return tuple((score, score == 1) for score in scores)

    return permutation_p_value(Counter(Pair(marks(a), marks(b)) for a, b in cases), "score")


def trials(most):
    return st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=1, max_size=most)


@given(st.lists(st.tuples(trials(4), trials(2)), min_size=1, max_size=3))
def test_p_is_the_share_of_all_reshuffles_that_drop_as_far(cases):
    def differences(before, now):
        pool = before + now
        chosen = [sum(each) for each in combinations(pool, len(now))]
        return [total / len(now) - (sum(pool) - total) / len(before) for total in chosen]

    observed = sum(fmean(now) - fmean(before) for before, now in cases)
    sums = map(sum, product(*(differences(*case) for case in cases)))
    assert p_value(cases) == pytest.approx(fmean(total <= observed + 1e-9 for total in sums))


@given(st.lists(st.booleans(), min_size=1, max_size=9), st.lists(st.booleans(), min_size=1))
def test_one_case_is_fishers_exact_test(before, now):
    table = [[sum(side), len(side) - sum(side)] for side in (now, before)]
    expected = stats.fisher_exact(table, alternative="less").pvalue
    assert p_value([(before, now)]) == pytest.approx(expected)


@pytest.mark.parametrize(("lost", "gained"), [(5, 0), (30, 20), (560, 440), (50_500, 49_500)])
def test_single_trials_are_mcnemars_test_at_any_size(lost, gained):
    expected = stats.binomtest(gained, lost + gained, alternative="less").pvalue
    found = p_value([([1], [0])] * lost + [([0], [1])] * gained + [([1], [1])] * 100)
    assert found == pytest.approx(expected, rel=0.01)


def test_the_approximation_keeps_its_error_rate_on_graded_scores():
    rng = random.Random(1)

    def world():
        return [([rng.random() for _ in range(5)], [rng.random()]) for _ in range(25)]

    assert stats.kstest([p_value(world()) for _ in range(150)], "uniform").pvalue > 0.01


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
    failed, calls, *_ = benchmark["measure"](scenario, 200, seed=2)
    assert low <= failed <= high
    assert name != "unchanged" or calls <= 1.35
