import runpy

from support.project import REPOSITORY


def test_the_search_finds_a_noisy_cases_commit_in_few_calls():
    measure = runpy.run_path(str(REPOSITORY / "benchmarks/blame.py"))["measure"]
    figures = measure(0.9, 0.1, searches=60, seed=0)
    assert figures["right"] >= 0.95 and figures["calls"] <= 20
    assert figures["git bisect"] < 0.7
