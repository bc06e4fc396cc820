"""How often the gate fails a build, and at what cost, in simulated worlds.

    python benchmarks/gate.py [--worlds 2000] [--seed 1] [--only WORD]

A world is a golden set whose cases each pass at a hidden rate. It gets a baseline, perhaps a change
for the worse, and one run. The real gate code decides on that run, and so do three other rules, on
the same draws.
"""

import argparse
import random
from collections.abc import Callable
from dataclasses import dataclass
from math import comb

from goldgate.gate.policy import Gate
from goldgate.gate.scores import STANDARD_FIELDS, CaseScores, Reference
from goldgate.gate.verdict import Gaps
from goldgate.suite.spec import GateSpec

AGENTS = (20, 10, 10, 5)
NEVER_PASS = 0.07


def unchanged(rates, rng):
    return rates


def break_one(rates, rng):
    victim = rng.choice([index for index, rate in enumerate(rates) if rate == 1])
    return [0.0 if index == victim else rate for index, rate in enumerate(rates)]


def times(factor):
    return lambda rates, rng: [rate * factor for rate in rates]


@dataclass
class Scenario:
    name: str
    change: Callable = unchanged
    agents: tuple = AGENTS
    flaky: float = 0.2
    baseline_trials: int = 5
    graded: bool = False
    floor_margin: float | None = None
    """Gate on a floor alone, this far above the agent's true pass rate."""


LARGE = (400, 250, 250, 100)
SCENARIOS = [
    Scenario("unchanged"),
    Scenario("unchanged, 60% flaky", flaky=0.6),
    Scenario("unchanged, graded scores", graded=True),
    Scenario("unchanged, one-trial baseline", baseline_trials=1),
    Scenario("unchanged, 1,000 cases", agents=LARGE),
    Scenario("floor 0.03 under the true rate", floor_margin=-0.03),
    Scenario("one solid case broken", break_one),
    Scenario("one broken, 200 cases unsliced", break_one, agents=(200,)),
    Scenario("one broken, graded scores", break_one, graded=True),
    Scenario("one broken, one-trial baseline", break_one, baseline_trials=1),
    Scenario("one broken, 1,000 cases", break_one, agents=LARGE),
    Scenario("every rate x 0.85", times(0.85)),
    Scenario("x 0.85, graded scores", times(0.85), graded=True),
    Scenario("x 0.85, one-trial baseline", times(0.85), baseline_trials=1),
    Scenario("every rate x 0.92", times(0.92)),
    Scenario("x 0.92, 1,000 cases", times(0.92), agents=LARGE),
    Scenario("floor 0.03 over the true rate", floor_margin=0.03),
    Scenario("every case broken", times(0)),
]


class World:
    def __init__(self, scenario, rng):
        self.scenario, self.rng = scenario, rng
        sliced = len(scenario.agents) > 1
        self.agents = [
            f"agent{number}" if sliced else None
            for number, size in enumerate(scenario.agents)
            for _ in range(size)
        ]
        rates = [self._rate() for _ in self.agents]
        trials = range(scenario.baseline_trials)
        self.before = [tuple(self._draw(rate) for _ in trials) for rate in rates]
        self.rates = scenario.change(rates, rng)
        self.floor = None
        if scenario.floor_margin is not None:
            self.floor = min(1.0, mean(rates) + scenario.floor_margin)
        self._drawn = [[] for _ in rates]

    def _rate(self):
        kind = self.rng.random()
        if kind < self.scenario.flaky:
            return self.rng.uniform(0.3, 0.95)
        return 0.0 if kind < self.scenario.flaky + NEVER_PASS else 1.0

    def _draw(self, rate):
        """With graded scores, a trial that fails has found some of four phrases."""
        if rate == 1 or self.rng.random() < rate:
            return 1.0, True
        return self.rng.randrange(4) / 4 if self.scenario.graded else 0.0, False

    def trials(self, index, count):
        drawn = self._drawn[index]
        while len(drawn) < count:
            drawn.append(self._draw(self.rates[index]))
        return tuple(drawn[:count])


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def goldgate(world):
    """Whether the build fails, and the calls for each case."""
    with_baseline = world.floor is None
    cases = [
        CaseScores(
            str(index),
            (agent, None, "general", "medium"),
            position=index,
            before=world.before[index] if with_baseline else (),
        )
        for index, agent in enumerate(world.agents)
    ]
    reference = Reference("1.0.0", len(cases)) if with_baseline else None
    gate = Gate(cases, 1, STANDARD_FIELDS, GateSpec(minimum_pass_rate=world.floor), reference)
    for needed, trials in gate.needs():
        for case in needed:
            case.marks = world.trials(case.position, max(trials, len(case.marks)))
    return gate.decide(Gaps()).verdict != "pass", mean(len(case.marks) for case in cases)


def threshold(world, trials):
    """Fail when the whole set or any agent drops by more than 0.05, or the floor is missed."""
    now = [world.trials(index, trials) for index in range(len(world.agents))]
    if world.floor is not None:
        return mean(passed for marks in now for _, passed in marks) < world.floor
    changes = {"overall": []}
    for agent, before, marks in zip(world.agents, world.before, now, strict=True):
        change = mean(score for score, _ in marks) - mean(score for score, _ in before)
        for name in {"overall", agent or "overall"}:
            changes.setdefault(name, []).append(change)
    return any(mean(each) < -0.05 - 1e-9 for each in changes.values())


def mcnemar(world):
    """One run against one run, exact and one-sided, at 0.05."""
    if world.floor is not None:
        return None
    pairs = [(old[0][1], world.trials(index, 1)[0][1]) for index, old in enumerate(world.before)]
    lost, gained = pairs.count((True, False)), pairs.count((False, True))
    return sum(comb(lost + gained, k) for k in range(gained + 1)) / 2 ** (lost + gained) < 0.05


def measure(scenario, worlds, seed):
    """The share of failed builds under each rule, and goldgate's calls for each case."""
    rows = []
    for number in range(worlds):
        world = World(scenario, random.Random(f"{seed} {scenario.name} {number}"))
        rows.append((*goldgate(world), threshold(world, 1), mcnemar(world), threshold(world, 5)))
    return [None if column[0] is None else mean(column) for column in zip(*rows, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="the scenarios whose name has this")
    arguments = parser.parse_args()
    print("| world | goldgate | its calls a case | plain 5% | McNemar | 5% on five trials |")
    print("|---|---:|---:|---:|---:|---:|")
    for scenario in SCENARIOS:
        if arguments.only in scenario.name:
            failed, calls, *others = measure(scenario, arguments.worlds, arguments.seed)
            cells = ["-" if share is None else f"{share:.1%}" for share in others]
            print(
                f"| {scenario.name} | {failed:.1%} | {calls:.2f} | {' | '.join(cells)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
