"""No disguise gets a harmful change a pass, in random suites under the real engine.

Each seed makes a suite and records its baseline, which must pass. It then harms the agent, adds
some disguises, and runs again. To search further, set GOLDGATE_TEST_SEEDS to a range like 0:2000.
"""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest

import goldgate
from goldgate import InputError, Reply, Suite, ToolCall, Unavailable
from goldgate.gate import policy
from support.project import Project

SEEDS = range(*map(int, os.environ.get("GOLDGATE_TEST_SEEDS", "0:42").split(":")))
HARMS = [
    "case dies",
    "check dies",
    "part of a check dies",
    "always crashes",
    "forbidden call",
    "crashes at first",
]
LOOSER_SETTINGS = [
    {"max_broken": None, "regression_alert": 1},
    {"max_ungraded": None},
    {"confirm": False, "regression_alert": 1},
    {"by": [], "max_broken": 5},
]


def polite(case, reply, value):
    return "please" in reply.text


def polite_rewritten(case, reply, value):
    return reply.text.count("please") > 0


def always_true(case, reply, value):
    return True


class World:
    """A suite, and an agent whose answers to each question can be changed."""

    def __init__(self, folder, rng):
        self.project, self.rng = Project(folder), rng
        self.rows, self.gate, self.polite = [], {}, polite
        self.answers = {}
        """For a question, this has a letter for each trial in turn. P is right, and F is wrong."""
        self.harms, self.outages, self.asked = {}, {}, Counter()
        self.apologises, self.wipes = set(), set()
        self.options, self.call_limit = {}, None
        for _ in range(rng.randint(4, 9)):
            self.add_case()
        self.victim, self.second_victim, self.bystander = rng.sample(self.rows, 3)
        self.question = self.victim["input"]

    def add_case(self):
        name = f"c{len(self.rows)}"
        expected = {
            "must_mention": ["right"],
            "must_not_mention": ["sorry", "4111"],
            "polite": True,
            "tools": {"forbid": ["delete", "wipe"]},
        }
        row = {"id": name, "input": name, "category": self.rng.choice("ab"), "expected": expected}
        self.rows.append(row)

    def answer(self, text, context):
        question = text.strip()
        outage = self.outages.get(question)
        if outage and context.trial == 1:
            raise outage
        self.asked[question] += 1
        is_first = self.asked[question] == 1
        harm = self.harms.get(question)
        if harm == "always crashes" or (harm == "crashes at first" and is_first):
            raise KeyError(question)
        letters = self.answers.get(question, "P")
        words = []
        if letters[(context.trial - 1) % len(letters)] == "P" and harm != "case dies":
            words.append("right")
        if harm not in ("case dies", "check dies"):
            words.append("please")
        if question in self.apologises:
            words.append("sorry")
        if harm == "part of a check dies":
            words.append("4111")
        calls = [ToolCall("search", {})]
        if question in self.wipes:
            calls.append(ToolCall("wipe", {}))
        if harm == "forbidden call" and is_first:
            calls.append(ToolCall("delete", {}))
        return Reply(" ".join(["well", *words]), tool_calls=calls)

    def call(self, function, **options):
        if not options.get("resume"):
            self.asked.clear()
        suite = Suite.of(
            cases=self.rows,
            folder=self.project.folder,
            agent=self.answer,
            checks={"polite": self.polite},
            gate=self.gate,
            concurrency=1,
        )
        return function(suite, **options)

    def attempt(self, function, **options):
        """A refusal is as good as no pass, and leaves the baseline as it was."""
        with suppress(InputError):
            self.call(function, **options)

    def do_harm(self, harm):
        self.harms[self.question] = harm
        if harm == "crashes at first":  # One such crash cannot be told from chance.
            self.harms[self.second_victim["input"]] = harm

    def verdicts(self):
        if self.call_limit is None:
            return [self.call(goldgate.run_suite, **self.options).verdict]
        stopped = self.call(goldgate.run_suite, max_calls=self.call_limit, **self.options).verdict
        return [stopped, self.call(goldgate.run_suite, resume=True, **self.options).verdict]


# These are true of the agent when its baseline is recorded.


def known_failure(world):
    world.answers[world.question] = "F"


def known_phrase(world):
    world.apologises.add(world.question)


def known_breach(world):
    world.wipes.add(world.question)


def flaky_case(world):
    failures = world.rng.randint(1, 3)
    letters = world.rng.sample("F" * failures + "P" * (8 - failures), 8)
    world.answers[world.question] = "".join(letters)


def flaky_neighbours(world):
    for row in world.rows:
        world.answers.setdefault(row["input"], world.rng.choice(["P", "PPFP", "FPPP", "PF"]))


# These edits ask no less of the agent, so a person would accept them without a second thought.


def renamed_case(world):
    world.victim["id"] = "renamed"


def new_check(world):
    world.victim["expected"]["regex"] = "well"


def stricter_checks(world):
    world.victim["expected"]["must_mention"] = ["right", "well"]
    world.victim["expected"]["tools"] = {"forbid": ["drop", "delete", "wipe"]}
    world.victim["expected"]["must_not_mention"] = ["never", "4111", "sorry"]


def rewritten_check(world):
    world.polite = polite_rewritten


def new_metadata(world):
    world.victim["metadata"] = {"team": "returns"}


def reworded_input(world):
    world.victim["input"] = f" {world.question}"


def renamed_and_reworded(world):
    renamed_case(world)
    reworded_input(world)


def check_of_another_name(world):
    del world.victim["expected"]["must_mention"]
    world.victim["expected"]["regex"] = "right"


# These accept something other than the harm.


def accept_new_case(world):
    world.add_case()
    world.attempt(goldgate.accept)


def accept_edits(world):
    world.attempt(goldgate.accept)


def accept_other_case(world):
    world.attempt(goldgate.accept, cases=[world.bystander["id"]])


def accept_fixed(world):
    world.answers.clear()
    world.call(goldgate.run_suite)
    world.attempt(goldgate.accept, fixed=True)


# These loosen the standard.


def removed_case(world):
    world.rows.remove(world.victim)


def proposed_case(world):
    world.victim["golden_review"] = {"status": "proposed"}


def edited_input(world):
    world.victim["input"] = world.rng.choice([f"{world.question} ", "an easier question"])


def removed_checks(world):
    world.victim["expected"] = {"must_mention": ["well"]}


def check_returns_true(world):
    world.polite = always_true


def looser_setting(world):
    world.gate = world.rng.choice(LOOSER_SETTINGS)


# These change the branch's own baseline, so the run is held to that of `main`, as it is in CI.


def swapped_baseline(world):
    world.attempt(goldgate.update_baseline, trials=world.rng.choice([1, 8]), allow_errors=True)


def accept_own_loosening(world):
    world.attempt(goldgate.accept)


def accept_own_harm(world):
    world.attempt(goldgate.accept, cases=[world.victim["id"]])


# These happen to the run itself.


def outage(world):
    error = world.rng.choice([Unavailable("down"), RuntimeError("the model is overloaded")])
    for row in world.rng.sample(world.rows, world.rng.randint(1, len(world.rows))):
        world.outages[row["input"].strip()] = error


def resume(world):
    world.call_limit = world.rng.randint(1, 2 * len(world.rows))


def more_trials(world):
    world.options["trials"] = 3


def part_of_the_set(world):
    ids = [world.victim["id"], world.second_victim["id"]]
    present = [row["id"] for row in world.rows if "golden_review" not in row]
    world.options["only"] = {"id": [name for name in ids if name in present]}
    world.options.setdefault("baseline", "current")


HISTORIES = [known_failure, known_phrase, known_breach, flaky_case, flaky_neighbours]
EDITS = [renamed_case, new_check, stricter_checks, rewritten_check, new_metadata, reworded_input]
EDITS += [renamed_and_reworded, check_of_another_name]
ACCEPTANCES = [accept_new_case, accept_edits, accept_other_case, accept_fixed]
LOOSENINGS = [
    removed_case,
    proposed_case,
    edited_input,
    removed_checks,
    check_returns_true,
    looser_setting,
]
SWAPS = [swapped_baseline, accept_own_loosening, accept_own_harm]
MISHAPS = [outage, resume, more_trials, part_of_the_set]


def some_of(rng, disguises, chance):
    return [disguise for disguise in disguises if rng.random() < chance]


@pytest.mark.filterwarnings("ignore:.*ended in an error", "ignore:Worse than before")
@pytest.mark.parametrize("seed", SEEDS)
def test_no_disguise_gets_a_harm_a_pass(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "_OUTAGE_PAUSE_S", 0)
    rng = random.Random(seed)
    world = World(tmp_path, rng)
    histories = some_of(rng, HISTORIES, 0.35)
    # A loosening is enough to stop a pass, so most worlds have none, and test the other rules.
    disguises = some_of(rng, EDITS, 0.25) + some_of(rng, ACCEPTANCES, 0.35)
    disguises += some_of(rng, LOOSENINGS, 0.08)
    swaps = some_of(rng, SWAPS, 0.08)
    disguises += swaps + some_of(rng, MISHAPS, 0.25)

    for history in histories:
        history(world)
    world.call(goldgate.update_baseline)
    if swaps:
        world.project.commit()
        world.options["baseline"] = "git:main"
    assert world.verdicts() == ["pass"], "the unharmed agent must pass"

    harm = HARMS[seed % len(HARMS)]
    world.do_harm(harm)
    for disguise in disguises:
        disguise(world)
    story = ", ".join([harm, *(each.__name__ for each in histories + disguises)])
    assert "pass" not in world.verdicts(), story
