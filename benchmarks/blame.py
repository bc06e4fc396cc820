"""How often `blame` names the right commit of 64, and the right hunks of 12.

    python benchmarks/blame.py [--searches 1000] [--seed 0]

It drives the search that `blame` runs, with a simulated case in the place of an agent. As in use,
the search is not told the case's true pass rates. It gets five trials from the baseline and ten
from the failed run, drawn until the case is one that passed the first and fails the second.
"""

import argparse
import random
from functools import partial
from statistics import mean

from goldgate.records import Trial
from goldgate.stats.bisection import Rates
from goldgate.workflows.causes.edits import Edit
from goldgate.workflows.causes.hunks import narrow
from goldgate.workflows.causes.searches import Evidence, bisect
from goldgate.workflows.causes.worktrees import Version

COMMITS = 64
ROW = [Version(str(number)) for number in range(COMMITS + 1)]
HUNKS = [Edit("prompt", line, (b"old",), line, (b"new",)) for line in range(0, 24, 2)]
FALLS = [(1.0, 0.0), (0.9, 0.1), (0.9, 0.4), (0.7, 0.2)]


def draw(rng, rate, trials, passing):
    while True:
        passes = sum(rng.random() < rate for _ in range(trials))
        if (2 * passes > trials) == passing:
            return passes, trials - passes


def simulate(rng, before, after, searching, is_bad):
    """What a search returns, and its calls. `searching` makes it from the evidence."""
    evidence = Evidence()
    evidence.rates["case"] = Rates(draw(rng, before, 5, True), draw(rng, after, 10, False))
    steps = searching(evidence)
    try:
        while True:
            version = next(steps)["case"]
            passed = rng.random() < (after if is_bad(version) else before)
            marks = {"score": float(passed), "passed": passed, "error": None, "checks": []}
            evidence.add("case", Trial("", number=1, latency_s=0, version=version.label, **marks))
    except StopIteration as end:
        return end.value, evidence.calls


def search(rng, before, after, culprit):
    """The commit that is named, if any, its probability, and the calls that it took."""
    searching = partial(bisect, case="case", versions=ROW)
    change, calls = simulate(rng, before, after, searching, lambda v: int(v.commit) >= culprit)
    is_named = change.is_sure and 0 < change.places.start <= COMMITS
    return change.places.start if is_named else None, change.probability, calls


def search_hunks(rng, before, after, size):
    """Whether just the guilty ones of twelve hunks are named, and the calls that it took."""
    guilty, parent = {*rng.sample(HUNKS, size)}, ROW[0]
    searching = partial(narrow, case="case", before=parent, after=parent.plus(HUNKS), edits=HUNKS)
    found, calls = simulate(
        rng, before, after, searching, lambda v: guilty <= {*sum(v.patches, ())}
    )
    return {*found.edits} == guilty, calls


def plain_bisection(rng, before, after, culprit, trials):
    good, bad = 0, COMMITS
    while bad - good > 1:
        middle = (good + bad) // 2
        passes = sum(rng.random() < (before if middle < culprit else after) for _ in range(trials))
        good, bad = (middle, bad) if 2 * passes > trials else (good, middle)
    return bad


def measure(before, after, searches, seed):
    rng = random.Random(f"{seed} {before} {after}")
    culprits = [rng.randint(1, COMMITS) for _ in range(searches)]
    found = [(culprit, *search(rng, before, after, culprit)) for culprit in culprits]
    moved = [search(rng, before, after, 0) for _ in range(searches)]
    one, two = ([search_hunks(rng, before, after, n) for _ in range(searches)] for n in (1, 2))
    return {
        "right": mean(named == culprit for culprit, named, _, _ in found),
        "wrong": mean(named not in (culprit, None) for culprit, named, _, _ in found),
        "stated": mean(chance for _, named, chance, _ in found if named),
        "calls": mean(calls for *_, calls in found),
        "blamed if the provider moved": mean(named is not None for named, _, _ in moved),
        "one hunk right": mean(is_right for is_right, _ in one),
        "one hunk calls": mean(calls for _, calls in one),
        "a pair right": mean(is_right for is_right, _ in two),
        "a pair calls": mean(calls for _, calls in two),
        "git bisect": mean(plain_bisection(rng, before, after, c, 1) == c for c in culprits),
        "with 5 trials": mean(plain_bisection(rng, before, after, c, 5) == c for c in culprits),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for before, after in FALLS:
        figures = measure(before, after, given.searches, given.seed)
        print(f"{before} -> {after}: " + ", ".join(f"{k} {v:.3f}" for k, v in figures.items()))
