"""How often the gate fails a build, and at what cost.

    python benchmarks/gate.py [--data DIRECTORY] [--worlds 2000] [--seed 1] [--only WORDS]

A world is a golden set whose cases each pass at a hidden rate. It gets a baseline, perhaps a change
for the worse, and one run. The real gate code decides on that run, and so do two other rules, on
the same draws. The main unchanged agents get more worlds, as false alarms are rare. The published
figures are of seed 1, so choose constants on another.

The real agents' worlds need two files in --data, made from public results (see the manual):

    forge.json      {"trials": 50, "passes": {SYSTEM: [passes of each task]},
                     "pairs": [{"a": SYSTEM, "b": the same with one change}]}
    cruxeval.jsonl  {"trials": {TASK: "1101111111"}} for each system, in the recorded order
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import comb, exp, sqrt
from pathlib import Path

from goldgate.gate.control import Pairs, suspects_of
from goldgate.gate.guards import pooled_losses
from goldgate.gate.policy import Gate
from goldgate.gate.reference import Reference
from goldgate.gate.scores import OVERALL, STANDARD_FIELDS, CaseScores, Pair, Recorded
from goldgate.gate.slices import (
    TOKENS,
    Spending,
    increase_of,
    least_decline,
    pooled_drops,
    window_starts,
)
from goldgate.gate.verdict import Gaps
from goldgate.suite.spec import GateSpec

AGENTS, LARGE = (20, 10, 10, 5), (400, 250, 250, 100)
NEVER_PASS = 0.07
CHECKS = ("first", "second", "third")
PASS, FAIL = (1.0, True), (0.0, False)


@dataclass
class Scenario:
    name: str
    rates: Callable
    """Draws the hidden rates, before the change and after it."""
    agents: tuple = ()
    """How many cases each agent has. Without any, the set has no slices."""
    baseline_trials: int = 8
    """With 0, there is no baseline."""
    trials: int = 1
    """Every case gets this many trials in the run."""
    checks: int = 1
    """A case has this many checks. A failed trial fails one of them, most often the same one."""
    control: bool = False
    graded: bool = False
    floor_margin: float | None = None
    """Gate on a floor, this far above the agent's true pass rate."""
    spread: float = 1.0
    """How many times as much a run's total varies as independent trials would give."""
    stated_decline: bool = False
    """Lower every rate by the decline that the gate says it would catch."""
    weight: float = 1

    def world(self, rng):
        return World(self, rng)


class World:
    def __init__(self, scenario, rng):
        self.scenario, self.rng = scenario, rng
        before, after = scenario.rates(rng)
        self.agents = [
            f"agent{number}" for number, size in enumerate(scenario.agents) for _ in range(size)
        ] or [None] * len(before)
        trials = range(scenario.baseline_trials)
        then = shifted(before, self._luck(before))
        self.before = [tuple(self.draw(rate) for _ in trials) for rate in then]
        luck = self._luck(before)
        self.rates = shifted(after, luck)
        self.old_rates = shifted(before, luck)
        self.first_trials, self.checks = scenario.trials, scenario.checks
        self._failed_check = {}
        self.floor = None
        if scenario.floor_margin is not None:
            self.floor = min(1.0, mean(before) + scenario.floor_margin)
        self._drawn = [[] for _ in before]
        if scenario.stated_decline:
            gate = run_gate(self)
            decline, _ = least_decline(
                gate.compared, gate.settings, gate.retryable_slices, gate.trials
            )
            self.rates = [rate * (1 - (decline or 1.0)) for rate in after]
            self._drawn = [[] for _ in before]

    def _luck(self, rates):
        """Draw the factor on the odds that all of a run's trials share, a control's too."""
        variance = sum(rate * (1 - rate) for rate in rates)
        if self.scenario.spread == 1 or not variance:
            return 1
        return exp(self.rng.gauss(0, sqrt((self.scenario.spread**2 - 1) / variance)))

    def draw(self, rate):
        """With graded scores, a trial that fails has found some of four phrases."""
        if rate == 1 or self.rng.random() < rate:
            return PASS
        if self.scenario.graded:
            return self.rng.randrange(4) / 4, False
        return 1 - 1 / self.scenario.checks, False

    def by_check(self, index, marks, side):
        """Return each check's marks. A trial is given the same failed check whenever it is read."""
        columns = [[PASS] * len(marks) for _ in range(self.checks)]
        for number, (_, passed) in enumerate(marks):
            if passed:
                continue
            if (side, index, number) not in self._failed_check:
                usual = self.rng.random() < 0.6
                check = index if usual else self.rng.randrange(self.checks)
                self._failed_check[side, index, number] = check % self.checks
            columns[self._failed_check[side, index, number]][number] = FAIL
        return tuple(tuple(column) for column in columns)

    def trials(self, index, count):
        drawn = self._drawn[index]
        while len(drawn) < count:
            drawn.append(self.draw(self.rates[index]))
        return tuple(drawn[:count])


class TouchedWorld(World):
    """A change reaches only a share of the cases. Each case has its own stream of draws, so that a
    live run and a replayed one see the same trials of it."""

    def __init__(self, scenario, rng, share, change):
        super().__init__(scenario, rng)
        self.touched = set(rng.sample(range(len(self.rates)), round(share * len(self.rates))))
        self.rates = change(self.rates, sorted(self.touched))
        self._streams = [random.Random(rng.random()) for _ in self.rates]

    def trials(self, index, count):
        self.rng = self._streams[index]
        return super().trials(index, count)


@dataclass
class Replay:
    """Each task's first five recorded trials are the baseline, and the run gets the next."""

    name: str
    systems: list
    cases: int
    restart_at: int
    """The trial from which a task's record is played again once its ten are used up."""
    weight: float = 1
    control = False

    def world(self, rng):
        return Replayed(rng.sample(rng.choice(self.systems), self.cases), self.restart_at)


class Replayed:
    floor = None
    first_trials = checks = 1

    def __init__(self, records, restart_at):
        self.agents = [None] * len(records)
        self.before = [record[:5] for record in records]
        self._now = [record[5:] + record[restart_at:] * 20 for record in records]

    def trials(self, index, count):
        return self._now[index][:count]


def shifted(rates, odds):
    if odds == 1:
        return rates
    return [rate * odds / (rate * odds + 1 - rate) for rate in rates]


def simulated(size, flaky=0.2):
    def rate(rng):
        kind = rng.random()
        return rng.uniform(0.3, 0.95) if kind < flaky else float(kind >= flaky + NEVER_PASS)

    return lambda rng: [rate(rng) for _ in range(size)]


def two_kinds(rng):
    return [(0.2, 0.9)[index % 2] for index in range(sum(AGENTS))]


def times(agent, factor):
    return lambda rng: (before := agent(rng), [rate * factor for rate in before])


def cases_fall(agent, count=1, low=1, high=1, left=0):
    def rates(rng):
        fit = []
        while len(fit) < count:
            before = agent(rng)
            fit = [index for index, rate in enumerate(before) if low <= rate <= high]
        fallen = rng.sample(fit, count)
        return before, [rate * left if n in fallen else rate for n, rate in enumerate(before)]

    return rates


def simulated_scenarios():
    small, large = simulated(sum(AGENTS)), simulated(sum(LARGE))
    sliced = partial(Scenario, agents=AGENTS)
    floor_alone = partial(sliced, rates=times(small, 1), baseline_trials=0)
    yield sliced("unchanged", times(small, 1), weight=2)
    yield sliced("unchanged, 60% flaky", times(simulated(sum(AGENTS), 0.6), 1), weight=2)
    yield sliced("unchanged, three checks a case", times(small, 1), checks=3, weight=2)
    yield sliced("unchanged, half at 0.2 and half at 0.9", times(two_kinds, 1), weight=2)
    yield sliced("unchanged, graded scores", times(small, 1), graded=True)
    yield sliced("unchanged, one-trial baseline", times(small, 1), baseline_trials=1)
    yield Scenario("unchanged, 1,000 cases", times(large, 1), LARGE, weight=0.25)
    yield floor_alone("floor 0.03 under the true rate", floor_margin=-0.03)
    yield sliced("floor 0.03 under, with a baseline", times(small, 1), floor_margin=-0.03)
    yield sliced("floor 0.1 under, with a baseline", times(small, 1), floor_margin=-0.1)
    yield sliced("one solid case broken", cases_fall(small))
    yield Scenario("one broken, 200 cases unsliced", cases_fall(simulated(200)))
    yield sliced("one broken, graded scores", cases_fall(small), graded=True)
    yield sliced("one broken, one-trial baseline", cases_fall(small), baseline_trials=1)
    yield Scenario("one broken, 1,000 cases", cases_fall(large), LARGE, weight=0.05)
    yield sliced("every rate x 0.85", times(small, 0.85))
    yield sliced("x 0.85, graded scores", times(small, 0.85), graded=True)
    yield sliced("x 0.85, one-trial baseline", times(small, 0.85), baseline_trials=1)
    yield sliced("every rate x 0.92", times(small, 0.92))
    yield Scenario("x 0.92, 1,000 cases", times(large, 0.92), LARGE, weight=0.05)
    yield floor_alone("floor 0.03 over the true rate", floor_margin=0.03)
    yield sliced("floor 0.03 over, with a baseline", times(small, 1), floor_margin=0.03)
    yield sliced("every case broken", times(small, 0))
    stated = partial(sliced, rates=times(small, 1), stated_decline=True, weight=0.5)
    yield stated("the stated decline")
    yield stated("the stated decline, graded scores", graded=True)
    yield stated("the stated decline, one-trial baseline", baseline_trials=1)
    yield stated("the stated decline, 10 cases", rates=times(simulated(10), 1), agents=())
    yield stated("the stated decline, 200 cases", rates=times(simulated(200), 1), agents=())


def real_scenarios(data):
    forge = json.loads((data / "forge.json").read_text())
    rates = {name: [n / forge["trials"] for n in row] for name, row in forge["passes"].items()}
    usable = [each for each in rates.values() if mean(each) >= 0.5]
    pairs = [(rates[pair[x]], rates[pair[y]]) for pair in forge["pairs"] for x, y in ("ab", "ba")]

    def agent(rng):
        return rng.choice(usable)

    def real_change(low, high):
        fit = [
            (a, b) for a, b in pairs if mean(a) >= 0.5 and low <= round(mean(a) - mean(b), 9) < high
        ]
        return lambda rng: rng.choice(fit)

    unchanged, real_drop = times(agent, 1), real_change(0.05, 0.1)
    nearly_solid = cases_fall(agent, low=0.8, high=0.98)
    ten_a_side = partial(Scenario, baseline_trials=10, trials=10)
    with_control = partial(Scenario, control=True, weight=0.25)
    for scenario in (
        Scenario("unchanged", unchanged, weight=5),
        Scenario("a case at 1 falls to 0", cases_fall(agent)),
        Scenario("a case at 0.8-0.98 falls to 0", nearly_solid),
        Scenario("a case near 0.6 falls to 0", cases_fall(agent, low=0.559, high=0.641)),
        Scenario("a case near 0.3 falls to 0", cases_fall(agent, low=0.259, high=0.341)),
        Scenario("two cases at 1 fall to 0.3", cases_fall(agent, count=2, left=0.3)),
        Scenario("real change, 2-5 points", real_change(0.02, 0.05)),
        Scenario("real change, 5-10 points", real_drop),
        Scenario("real change, over 10", real_change(0.1, 1)),
        Scenario("every rate x 0.92", times(agent, 0.92)),
        Scenario("the stated decline", unchanged, stated_decline=True, weight=0.5),
        ten_a_side("10 trials a side, unchanged", unchanged),
        ten_a_side("10 trials a side, real change, 5-10 points", real_drop),
        Scenario("unchanged, three checks a case", unchanged, checks=3),
        Scenario("unchanged, runs vary 1.2 times as much", unchanged, spread=1.2),
        with_control("control, unchanged, runs vary 1.2 times", unchanged, spread=1.2, weight=2),
        with_control("control, a case at 0.8-0.98 falls to 0", nearly_solid),
        with_control("control, real change, 5-10 points", real_drop),
        with_control("control, every rate x 0.92", times(agent, 0.92)),
    ):
        yield replace(scenario, name=f"forge: {scenario.name}")

    systems = [
        [tuple(PASS if each == "1" else FAIL for each in record) for record in trials.values()]
        for line in (data / "cruxeval.jsonl").read_text().splitlines()
        for trials in [json.loads(line)["trials"]]
    ]
    for ending, restart_at in (("then all ten again", 0), ("then the last five again", 5)):
        yield Replay(f"cruxeval, 45 tasks, {ending}", systems, 45, restart_at)
        yield Replay(f"cruxeval, 200 tasks, {ending}", systems, 200, restart_at, weight=0.25)


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def run_gate(world, replays=False):
    with_baseline = any(world.before)
    cases = [
        CaseScores(
            str(index),
            (agent, None, "general", "medium"),
            position=index,
            before=world.before[index],
        )
        for index, agent in enumerate(world.agents)
    ]
    if world.checks > 1:
        for case in cases:
            case.checks = CHECKS[: world.checks]
            case.checks_before = world.by_check(case.position, case.before, "baseline")
    reference = Reference("1.0.0", len(cases)) if with_baseline else None
    settings = GateSpec(minimum_pass_rate=world.floor)
    gate = Gate(cases, world.first_trials, STANDARD_FIELDS, settings, reference)
    for case in cases:
        if replays and case.position not in world.touched:
            case.recorded = Recorded(len(case.before), len(case.before), is_replay=True)
            case.marks, case.check_marks = case.before, case.checks_before
    for need in gate.needs():
        for case in need.cases:
            if case.is_replayed:
                continue
            case.marks = world.trials(case.position, max(need.trials, len(case.marks)))
            if case.checks:
                case.check_marks = world.by_check(case.position, case.marks, "run")
    return gate


def run_control(world, gate, decision):
    """Make the pairs of trials that a failed run's control asks for, and return their calls."""
    suspects = suspects_of(gate, decision)
    counts = {case.id: ((0, 0), (0, 0)) for case in suspects}
    pairs = Pairs(gate, decision, suspects, counts.__getitem__)

    def with_trial(count, rate):
        _, passed = world.draw(rate)
        return count[0] + passed, count[1] + (not passed)

    while due := pairs.due():
        for case in due:
            old, new = counts[case]
            old = with_trial(old, world.old_rates[int(case)])
            counts[case] = old, with_trial(new, world.rates[int(case)])
    pairs.weigh("old", [case for case in counts if pairs.outcome(case) == "both"], ())
    return sum(sum(old) + sum(new) for old, new in counts.values())


def goldgate(world, control):
    """Return whether the build fails, whether it is inconclusive, and the calls for each case."""
    gate = run_gate(world)
    decision = gate.decide(Gaps())
    calls = sum(len(case.marks) for case in gate.cases)
    if control and decision.failures:
        calls += run_control(world, gate, decision)
    return decision.verdict == "fail", decision.verdict == "inconclusive", calls / len(gate.cases)


def threshold(world):
    """Fail when the whole set or any agent drops by more than 0.05, or the floor is missed."""
    now = [world.trials(index, 1)[0] for index in range(len(world.agents))]
    if world.floor is not None:
        return mean(passed for _, passed in now) < world.floor
    changes = {"overall": []}
    for agent, before, (score, _) in zip(world.agents, world.before, now, strict=True):
        for name in {"overall", agent or "overall"}:
            changes.setdefault(name, []).append(score - mean(score for score, _ in before))
    return any(mean(each) < -0.05 - 1e-9 for each in changes.values())


def mcnemar(world):
    """One run against one run, exact and one-sided, at 0.05."""
    if world.floor is not None:
        return None
    pairs = [(old[0][1], world.trials(index, 1)[0][1]) for index, old in enumerate(world.before)]
    lost, gained = pairs.count((True, False)), pairs.count((False, True))
    return sum(comb(lost + gained, k) for k in range(gained + 1)) / 2 ** (lost + gained) < 0.05


def measure(scenario, worlds, seed):
    """Return the means of what `goldgate` gives, and the other rules' shares of failed builds."""
    rows = []
    for number in range(worlds):
        world = scenario.world(random.Random(f"{seed} {scenario.name} {number}"))
        rows.append((*goldgate(world, scenario.control), threshold(world), mcnemar(world)))
    return [None if column[0] is None else mean(column) for column in zip(*rows, strict=True)]


def cost_alarms(deviation, factor, worlds, seed):
    """The share of runs with a confirmed rise, where each case's tokens vary by factors."""
    found = 0
    for number in range(worlds):
        rng = random.Random(f"{seed} {deviation} {factor} {number}")
        before, now = Spending(45), Spending(45)
        for case in range(45):
            size = rng.gauss(7, 0.7)
            tokens = [rng.lognormvariate(size, deviation) for _ in range(9)]
            before.add(case, TOKENS, tuple(tokens[:8]))
            now.add(case, TOKENS, (tokens[8] * factor,))
        rise = increase_of(TOKENS, now.since(before, TOKENS), {})
        found += bool(rise and rise.confirmed)
    return found / worlds


def nightly_alarms(scenario, nights, worlds, seed):
    """The share of worlds in which `history --check` fails on any night."""
    found = 0
    for number in range(worlds):
        world = scenario.world(random.Random(f"{seed} nightly {scenario.name} {number}"))
        found += any(slid(world, night) for night in range(1, nights + 1))
    return found / worlds


def slid(world, runs):
    for start, share in window_starts(runs).items():
        pairs = (Pair(old, world.trials(n, runs)[start:]) for n, old in enumerate(world.before))
        overall = Counter(pairs)
        if pooled_drops({OVERALL: overall}, GateSpec(), share) or pooled_losses(overall, share):
            return True
    return False


def scaled(factor):
    def change(rates, touched):
        return [rate * factor if n in touched else rate for n, rate in enumerate(rates)]

    return change


def one_broken(rates, touched):
    solid = [index for index in touched if rates[index] == 1]
    return scaled(0)(rates, solid[:1])


def live_and_replayed(scenario, share, change, worlds, seed):
    """Return the share of failed builds and the calls for each case, live and then replayed."""
    rows = []
    for number in range(worlds):
        rng = random.Random(f"{seed} replay {scenario.name} {share} {number}")
        world = TouchedWorld(scenario, rng, share, change)
        row = []
        for replays in (False, True):
            gate = run_gate(world, replays)
            calls = sum(len(case.marks) for case in gate.cases if not case.is_replayed)
            row += [gate.decide(Gaps()).verdict == "fail", calls / len(gate.cases)]
        rows.append(row)
    return [mean(column) for column in zip(*rows, strict=True)]


def print_replay(real, arguments):
    print("\n| world | worlds | failed, live | replayed | calls a case, live | replayed |")
    print("|---|---:|---:|---:|---:|---:|")
    agents = ("forge: unchanged", "unchanged", "unchanged, 60% flaky")
    changes = (("harmless", scaled(1), 2), ("x 0.85", scaled(0.85), 0.25))
    changes += (("one solid case broken", one_broken, 0.25),)
    worlds = [("none", 0, "harmless", scaled(1), 0.25)]
    for part, share in (("a third", 1 / 3), ("all", 1)):
        worlds += [(part, share, *change) for change in changes]
    for scenario in (*real, *simulated_scenarios()):
        for part, share, effect, change, weight in worlds:
            name = f"replay, {scenario.name}: touches {part}, {effect}"
            if scenario.name not in agents or arguments.only not in name:
                continue
            count = round(arguments.worlds * weight)
            figures = live_and_replayed(scenario, share, change, count, arguments.seed)
            live, live_calls, replayed, calls = figures
            cells = f"{live:.2%} | {replayed:.2%} | {live_calls:.2f} | {calls:.2f}"
            print(f"| {name} | {count:,} | {cells} |", flush=True)


def print_others(real, arguments):
    worlds, seed = arguments.worlds, arguments.seed
    print("\n| world | worlds | alarms |\n|---|---:|---:|")
    for deviation, factor in ((0.5, 1), (1.0, 1), (0.5, 2), (1.0, 2)):
        if arguments.only in (name := f"tokens vary by {deviation}, and are x {factor}"):
            print(f"| {name} | {worlds:,} | {cost_alarms(deviation, factor, worlds, seed):.2%} |")
    for scenario in real:
        name = f"30 nights, {scenario.name}"
        is_wanted = scenario.name in ("forge: unchanged", "forge: every rate x 0.92")
        if is_wanted and arguments.only in name:
            share = nightly_alarms(scenario, 30, worlds // 8, seed)
            print(f"| {name} | {worlds // 8:,} | {share:.2%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the directory of the real agents' results")
    parser.add_argument("--worlds", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="the scenarios whose name has this")
    arguments = parser.parse_args()
    print("| world | worlds | failed | inconclusive | calls a case | plain 5% | McNemar |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    real = [*real_scenarios(arguments.data)] if arguments.data else []
    for scenario in (*real, *simulated_scenarios()):
        if arguments.only in scenario.name:
            worlds = round(arguments.worlds * scenario.weight)
            failed, doubted, calls, *others = measure(scenario, worlds, arguments.seed)
            cells = " | ".join("-" if share is None else f"{share:.1%}" for share in others)
            own = f"{failed:.2%} | {doubted:.2%} | {calls:.2f}"
            print(f"| {scenario.name} | {worlds:,} | {own} | {cells} |", flush=True)
    print_others(real, arguments)
    print_replay(real, arguments)


if __name__ == "__main__":
    main()
