"""Drives the gate's policy on planned trials, with no agent and no store.

A case's trials are written as one letter each, and the last letter repeats. P passes, H scores a
half, F fails, E crashes, O is an error that reads like an outage, and U is ungraded. For the check
`tools`, B breaks `tools.forbid`, S breaks `tools.before`, N breaks `tools.only`, and D leaves
`tools.forbid` in doubt. A case with several checks maps each check's name to its letters, where
`-` is a check that could not be graded.
"""

from collections import Counter
from statistics import fmean

from goldgate.engine.wording import clause, sentence
from goldgate.gate.policy import Gate
from goldgate.gate.reference import Reference
from goldgate.gate.scores import STANDARD_FIELDS, CaseScores, mark_of_check
from goldgate.gate.verdict import Gaps
from goldgate.records import CheckResult, GoldenExample, Trial
from goldgate.suite.spec import GateSpec

SOLID = "P" * 8
_DETAILS = {
    "B": {"tools.forbid": ["delete"]},
    "S": {"tools.before": ["refund"]},
    "N": {"tools.only": ["delete"]},
    "D": {"tools.forbid": None},
}


def by_check(letters):
    return {"check": letters} if isinstance(letters, str) else letters


def trial_of(letters, number):
    steps = {name: each[min(number, len(each)) - 1] for name, each in by_check(letters).items()}
    trial = Trial(
        None, number=number, score=0.0, passed=False, error=None, latency_s=None, checks=[]
    )
    if fault := next((step for step in steps.values() if step in "EOU"), None):
        trial.error, trial.replied = fault, False
        trial.score = None if fault == "U" else 0.0
        return trial
    for name, step in steps.items():
        if step == "-":
            continue
        result = CheckResult({"P": 1.0, "H": 0.5}.get(step, 0.0), step == "P", name=name)
        result.details, result.in_doubt = _DETAILS.get(step), step == "D"
        trial.checks.append(result)
    trial.score = fmean(result.score for result in trial.checks)
    trial.passed = all(result.passed for result in trial.checks)
    return trial


def marks_of(trials):
    return tuple(None if trial.score is None else (trial.score, trial.passed) for trial in trials)


def set_trials(case, trials):
    """Give the case the marks of these trials, as the scheduler would."""
    case.marks = marks_of(trials)
    if len(case.checks) > 1:
        case.check_marks = tuple(
            tuple(mark_of_check(trial, name) for trial in trials) for name in case.checks
        )
    case.errors = sum(1 << at for at, trial in enumerate(trials) if trial.error in ("E", "O"))
    case.outages = sum(1 << at for at, trial in enumerate(trials) if trial.error == "O")


def case_of(position, before, now):
    """Return a case that has the checks of `now`. With `before` of None, the baseline lacks it."""
    case = CaseScores(f"c{position}", (None, None, "general", "medium"), position=position)
    case.checks = tuple(by_check(now))
    if before is None:
        case.edit = "added"
        return case
    depth = max(len(each) for each in by_check(before).values())
    trials = [trial_of(before, number) for number in range(1, depth + 1)]
    case.new_checks = tuple(name for name in case.checks if name not in by_check(before))
    if case.checks == tuple(by_check(before)):
        case.before = marks_of(trials)
    else:
        case.edit = "changed"
    case.checks_before = tuple(
        () if name in case.new_checks else tuple(mark_of_check(trial, name) for trial in trials)
        for name in case.checks
    )
    steps = "".join(by_check(before).values())
    case.breached_before = tuple(rule for step in "BSN" if step in steps for rule in _DETAILS[step])
    case.errors_before = sum(bool(trial.error) for trial in trials)
    return case


class Gated:
    """One gated run of these (before, now) pairs, after which come `solid` steady cases."""

    def __init__(self, *plans, solid=20, trials=1, reference=None, prepare=None, **settings):
        plans = [*plans, *[(SOLID, "P")] * solid]
        cases = [case_of(position, *plan) for position, plan in enumerate(plans)]
        if prepare:
            prepare(cases)
        size = sum(before is not None for before, _ in plans)
        reference = Reference("1.0.0", size, **reference or {})
        self.gate = Gate(cases, trials, STANDARD_FIELDS, GateSpec(**settings), reference)
        self.trials = [[] for _ in cases]
        self.pauses = []
        for need in self.gate.needs():
            self.pauses.append(need.pause_s)
            assert need.trials <= 100, "the policy does not stop"
            for case in need.cases:
                made = self.trials[case.position]
                while len(made) < need.trials:
                    self.add(case, trial_of(plans[case.position][1], len(made) + 1))
                set_trials(case, made)
        self.decide()

    def add(self, case, trial):
        self.trials[case.position].append(trial)
        self.gate.observe(case, GoldenExample(case.id, "question", {}), trial)

    def decide(self):
        ungraded = [sum(trial.score is None for trial in trials) for trials in self.trials]
        errors = +Counter(down=sum(ungraded))
        gaps = Gaps(errors=errors, ungraded_cases=sum(map(bool, ungraded)))
        self.decision = self.gate.decide(gaps)
        self.verdict, self.found = self.decision.verdict, self.decision.findings

    @property
    def reasons(self):
        return [clause(reason) for reason in self.decision.reasons]

    @property
    def remarks(self):
        return " ".join(sentence(each) for each in self.decision.warnings + self.decision.notes)

    @property
    def calls(self):
        return [len(trials) for trials in self.trials]
