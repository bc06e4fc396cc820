"""`golden coverage --mutate`: delete each rule of a prompt in turn, and see if a case fails."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from goldgate.engine.suites import RunOptions, plan_of, written_by_goldgate
from goldgate.errors import InputError
from goldgate.plurals import count
from goldgate.records import GoldenExample
from goldgate.suite.settings import SUITE_NAMES
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest, encode
from goldgate.system.files.text import MIB, encode_like, read_text
from goldgate.system.redaction import redact
from goldgate.workflows.causes.edits import File, edits_between
from goldgate.workflows.causes.findings import Mutant, Mutation
from goldgate.workflows.causes.rules import rules_in_suite, rules_of
from goldgate.workflows.causes.searches import Evidence, Search, bisect, searching
from goldgate.workflows.causes.versions import DOES_NOT_LOAD, Versions, comes_with_tests, source_of
from goldgate.workflows.causes.workflow import Workflow, refuse_fixed_agents
from goldgate.workflows.causes.worktrees import Source, Version, read_file

MOST_RULES = 1000
# A given case seldom guards a given rule, and flaky ones get many chances to seem to.
_PRIOR = (1, 0.1, 1)
_PROVEN = 0.99
_TO_PROVE = 60
_TO_PASS = 3
_CRASHES_TO_GIVE_UP = 3
_WORD = re.compile(r"\w{4,}")


def mutate(suite: Suite, options: RunOptions, files: Sequence[Path]) -> Workflow[Mutation]:
    refuse_fixed_agents(suite)
    plan = plan_of(suite, options)
    for file in files:
        if comes_with_tests(file.resolve(), suite, plan.executor):
            fix = "move the prompt out of the tests' folder"
            raise InputError("this file is among the tests, which are never mutated", fix, file)
    source = source_of(suite, written_by_goldgate(suite, options.outputs))
    mutants = [each for file in dict.fromkeys(files) for each in _mutants_of(file, suite, source)]
    evidence, result = Evidence(any_error_fails=True), Mutation([each for each, _ in mutants])
    words: dict[str, frozenset[str]] = {}

    def noting_words() -> Iterator[GoldenExample]:
        for case in plan.cases:
            words[case.id] = _words(encode([case.input, case.expected, case.turns]).decode()[:4000])
            yield case

    def search(cases: list[str]) -> Search[None]:
        guards = yield from _passing(evidence, cases, source.today)
        result.cases = len(guards)
        if not guards:
            problem = evidence.problems.get(source.today.label)
            result.stopped = "no case passes with the whole prompt, so none can miss a rule"
            if problem:
                result.stopped += redact(f": {problem:.300}")
            return
        if left_out := len(cases) - len(guards):
            result.notes.append(f"{count(left_out, 'failing case')} could catch nothing.")
        for mutant, version in mutants:
            # A case that speaks of the rule's subject is the likeliest to need it.
            rule = _words(mutant.text)
            guards.sort(key=lambda case: -len(rule & words[case]))
            yield from _try(evidence, guards, source.today, version, mutant, plan.trials)
            if mutant.caught is False:
                mutant.command = _adding(suite, mutant)

    usual, most = len(mutants) * plan.trials, len(mutants) * (plan.trials + _TO_PROVE)
    searched = searching(
        replace(
            plan, identity={**plan.identity, "--mutate": digest([str(file) for file in files])}
        ),
        "mutate",
        noting_words(),
        Versions(suite, source, plan.executor),
        evidence,
        search,
        lambda _: (1 + usual, _TO_PASS + most),
    )
    return Workflow(searched, evidence, result)


def _mutants_of(file: Path, suite: Suite, source: Source) -> Iterator[tuple[Mutant, Version]]:
    prompt, path = read_text(file, MIB), file.resolve()
    if not path.is_relative_to(source.root) or not (whole := read_file(path)):
        fix = f"only files in {source.root} are copied for the agent, so move it there"
        raise InputError("this file is outside the suite's repository or folder", fix, file)
    is_suite = not suite.code and path == suite.path.resolve()
    rules = [*(rules_in_suite(prompt, file) if is_suite else rules_of(prompt))]
    if not 0 < len(rules) <= MOST_RULES:
        fix = f"name a prompt with 1 to {MOST_RULES:,} sentences or list items"
        raise InputError(f"it has {count(len(rules), 'rule')}", fix, file)
    for rule in rules:
        rest = File(whole.mode, encode_like(path, prompt[: rule.start] + prompt[rule.end :]))
        edits = edits_between(path.relative_to(source.root).as_posix(), whole, rest)
        yield Mutant(file.as_posix(), rule.line, redact(rule.text)), source.today.plus(edits)


def _passing(evidence: Evidence, cases: list[str], whole: Version) -> Search[list[str]]:
    """Find the cases that mostly pass with the whole prompt, in a checkout like the mutants'."""

    def passes(case: str) -> bool:
        seen, before = evidence.count(whole, case) or (0, 0), evidence.rates[case].good
        return bool(seen[0]) and seen[0] + before[0] > seen[1] + before[1]

    def is_due(case: str) -> bool:
        seen, (passed, failed) = evidence.count(whole, case), evidence.rates[case].good
        return bool(seen and sum(seen) < (1 if failed > passed else _TO_PASS)) and not passes(case)

    while due := [case for case in cases if is_due(case)]:
        yield dict.fromkeys(due, whole)
    return [case for case in cases if passes(case)]


def _try(
    evidence: Evidence,
    cases: list[str],
    whole: Version,
    version: Version,
    mutant: Mutant,
    trials: int,
) -> Search[None]:
    """Run cases on a mutant in batches that double, until one is proven to miss the rule."""

    def is_due(case: str) -> bool:
        seen = evidence.count(version, case)
        return bool(seen and not seen[1] and seen[0] < trials)

    start, is_open = 0, False
    crashed: list[str] = []
    while batch := cases[start : 2 * start + 1]:
        start += len(batch)
        while due := [case for case in batch if is_due(case)]:
            yield dict.fromkeys(due, version)
        if not evidence.loads(version):
            # No case ran, so nothing shows whether one would miss the rule.
            problem = evidence.problems[version.label].removeprefix(DOES_NOT_LOAD)
            mutant.problem = redact(problem)[:300]
            return
        for case in batch:
            seen = evidence.count(version, case)
            if seen is None:
                is_open = True
                continue
            _, failures = seen
            if not failures:
                continue
            change = yield from bisect(
                evidence,
                case,
                [whole, version],
                prior=_PRIOR,
                sure=_PROVEN,
                most_trials=_TO_PROVE,
                only=1,
            )
            if change.is_at(1) and _only_crashes(evidence, case, whole, version):
                crashed.append(case)
            elif change.is_at(1):
                mutant.caught, mutant.cases = True, [case]
                return
            is_open |= 1 in change.places
        # A crash is a case's catch only if the mutant can answer another. A command that cannot
        # start crashes on every case, whatever that checks.
        if crashed and any(_has_passed(evidence, version, case) for case in cases[:start]):
            mutant.caught, mutant.cases = True, crashed[:1]
            return
        if len(crashed) >= _CRASHES_TO_GIVE_UP:
            break
    if crashed:
        mutant.problem = redact(evidence.problems[version.label])[:300]
    elif not is_open:
        mutant.caught = False


def _has_passed(evidence: Evidence, version: Version, case: str) -> bool:
    passes, _ = evidence.count(version, case) or (0, 0)
    return passes > 0


def _only_crashes(evidence: Evidence, case: str, whole: Version, version: Version) -> bool:
    """Return True if the case's new failures are errors, and no check found fault with a reply."""
    errors = evidence.errors_of(version, case)
    faults = evidence.new_faults(case, whole, version)
    return bool(faults) and errors.issuperset(faults)


def _words(text: str) -> frozenset[str]:
    return frozenset(word[:5] for word in _WORD.findall(text.lower()))


def _adding(suite: Suite, mutant: Mutant) -> str:
    description = f"Guards {mutant.file}:{mutant.line}: {mutant.text:.200}"
    options = ["--input", "A REQUEST THAT NEEDS THIS RULE", "--description", description]
    place = [] if suite.reference == SUITE_NAMES[0] else [suite.reference]
    return shlex.join(["goldgate", "golden", "add", *place, *options])
