"""A line of a baseline has one case's hashes, its trials by each check, and what they took."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from goldgate.baselines.steps import Steps, common_steps, usual_steps
from goldgate.gate.scores import (
    EVERY_PART,
    CaseScores,
    Mark,
    Parts,
    checks_of,
    count_of_part,
    failed_parts,
    graded,
    hashes_of,
    input_hash,
    labels_of,
    mark_of_check,
    mean,
    parts_in,
    shared,
    sure_breaches,
)
from goldgate.gate.slices import spent_on
from goldgate.providers.images import image_paths
from goldgate.records import GoldenExample, Trial
from goldgate.stats.evidence import Count
from goldgate.store.results import CaseReport
from goldgate.system.files.json import digest, encode, redact_known_value, redact_value
from goldgate.system.redaction import keep_readable, needs_masking

_Scores = tuple[Annotated[float, Meta(ge=0, le=1)], ...]
_Amounts = tuple[Annotated[float, Meta(gt=0)], ...]

TEST_CHECK = "test"
"""This is the name of the one check that a test's case has."""
FINGERPRINT = "test_fingerprint"
"""Under this key, a test's metadata has a hash of all that it is besides its name and its file."""

# Tags only select cases. A line holds `never_fail` itself, since adding it makes a case stricter.
_UNHASHED_METADATA = ("tags", "never_fail", FINGERPRINT)


class CheckTrials(Struct, omit_defaults=True):
    """This is one check of a case. It lists no trials where they equal the whole case's."""

    hash: str | None = None
    """This covers the check's value in every turn, and whether it must fail."""
    scores: _Scores | None = None
    passed: tuple[bool, ...] = ()
    failed_parts: Parts = ()
    """These are the parts that each trial failed. It is empty if no trial named a part."""
    run: str | None = None
    """This is set where an acceptance kept the check's trials from an earlier run."""

    def __post_init__(self) -> None:
        if len(self.scores or ()) != len(self.passed):
            raise ValueError("`scores` and `passed` must list the same trials")


class BaselineCase(Struct, omit_defaults=True):
    """This is a case as the baseline holds it. A field is empty where an older format lacks it."""

    id: str
    input_hash: str
    expected_hash: str
    fields: dict[str, str]
    """These are the values that the case's slices go by."""
    scores: _Scores
    passed: tuple[bool, ...]
    runs: tuple[str, ...] = ()
    """The trials came from these runs, newest first. A run's id also names its commit and its
    models, through `Baseline.origin_of`."""
    metadata_hash: str | None = None
    never_fail: Any = None
    fingerprint: str | None = None
    """A test's hashes include its name, so it is known by this once it is renamed or moved."""
    checks: dict[str, CheckTrials] = {}
    breached: tuple[str, ...] | None = None
    """Some trial surely had each of these breaches of a rule of `tools`."""
    errors: int | None = None
    """This many trials ended in an error of the agent."""
    spent: dict[str, _Amounts] = {}
    """For each metric, this lists the amount of every trial that reported one."""
    steps: Steps | None = None
    """Every passing trial begins with these steps. They explain a failure, and gate nothing."""
    recording: str | None = None
    """This names the file of the first trials' calls. An extension's trials are not in it."""

    def __post_init__(self) -> None:
        if not self.scores or len(self.scores) != len(self.passed):
            raise ValueError("`scores` and `passed` must list the same trials")
        for name, trials in self.checks.items():
            if trials.failed_parts and len(trials.failed_parts) != len(self.marks_by(name)):
                raise ValueError("`failed_parts` and `passed` must list the same trials")

    @property
    def hashes(self) -> str:
        return self.input_hash + self.expected_hash

    def marks(self) -> tuple[Mark, ...]:
        return shared(tuple(zip(self.scores, self.passed, strict=True)))

    def marks_by(self, check: str) -> tuple[Mark, ...]:
        """Return one check's trials, or none if the baseline does not tell them apart."""
        trials = self.checks.get(check)
        if trials is None:
            return ()
        if trials.scores is None:
            return self.marks()
        return shared(tuple(zip(trials.scores, trials.passed, strict=True)))

    def parts_by(self, check: str) -> Parts:
        """Return the parts of a check that each trial failed, which are all if none is named."""
        if check in self.checks and self.checks[check].failed_parts:
            return self.checks[check].failed_parts
        return tuple(() if passed else (EVERY_PART,) for _, passed in self.marks_by(check))

    def has_same_trials(self, checks: Iterable[str]) -> bool:
        """Return True if these checks list the very trials that the whole case does."""
        return all(
            len(self.marks_by(name)) == len(self.passed) and self.checks[name].run is None
            for name in checks
        )

    def as_run(self, fields: Sequence[str], position: int = 0) -> CaseScores:
        """Return the case as if its trials were the rounds of a run."""
        labels = shared(tuple(self.fields.get(field) for field in fields))
        checks = shared(tuple(self.checks))
        marks = self.marks()
        case = CaseScores(
            self.id, labels, self.hashes, position, marks=marks, rounds=len(marks), checks=checks
        )
        if len(checks) > 1:
            case.check_marks = shared(tuple(self.marks_by(name) for name in checks))
        return case

    def followed_by(self, later: "BaselineCase") -> "BaselineCase":
        """Return the case with these trials and then those of `later`."""
        marks = self.marks() + later.marks()
        checks = {}
        for name, trials in later.checks.items():
            own = self.marks_by(name) + later.marks_by(name)
            parts = self.parts_by(name) + later.parts_by(name)
            checks[name] = check_trials(trials.hash, own, marks, parts)
        spent = {}
        for metric in self.spent | later.spent:
            spent[metric] = self.spent.get(metric, ()) + later.spent.get(metric, ())
        both = structs.replace(
            later,
            scores=self.scores + later.scores,
            passed=self.passed + later.passed,
            runs=later.runs + self.runs,
            checks=checks,
            spent=spent,
            breached=None,
            errors=None,
            recording=self.recording,
        )
        if self.breached is not None and later.breached is not None:
            both.breached = tuple(sorted({*self.breached, *later.breached}))
        if self.errors is not None and later.errors is not None:
            both.errors = self.errors + later.errors
        if later.steps is None:
            both.steps = self.steps
        elif self.steps is not None:
            both.steps = common_steps(self.steps, later.steps)
        return both


def baseline_case(
    case: CaseReport, trials: Sequence[Trial], fields: Sequence[str], run: str
) -> BaselineCase:
    """Return the line for these graded trials of a run's case."""
    example = case.example()
    hashes = case.true_hashes()
    marks = tuple((round(trial.score or 0, 6), trial.passed) for trial in trials)

    names = checks_of(example)
    checks = {}
    for name in names:
        own = marks
        of_check = trials
        if len(names) > 1:
            of_check = [trial for trial in trials if mark_of_check(trial, name)]
            exact = graded(tuple(mark_of_check(trial, name) for trial in trials))
            own = tuple((round(score, 6), passed) for score, passed in exact)
        parts = tuple(failed_parts(trial, name) for trial in of_check)
        checks[name] = check_trials(check_hash(example, name), own, marks, parts)

    breached: set[str] = set()
    spent: dict[str, list[float]] = {}
    for trial in trials:
        breached |= sure_breaches(trial)
        for metric, amount in spent_on(trial):
            if amount % 1:
                amount = float(f"{amount:.3g}")
            spent.setdefault(metric, []).append(amount)

    return BaselineCase(
        id=case.id,
        input_hash=input_hash(hashes),
        expected_hash=hashes.removeprefix(input_hash(hashes)),
        fields=fields_of(example, fields),
        scores=tuple(score for score, _ in marks),
        passed=tuple(passed for _, passed in marks),
        runs=(run,),
        metadata_hash=metadata_hash(example),
        never_fail=example.metadata.get("never_fail"),
        fingerprint=fingerprint_of(example),
        checks=checks,
        breached=tuple(sorted(breached)),
        errors=sum(trial.error is not None for trial in trials),
        spent={metric: tuple(amounts) for metric, amounts in spent.items()},
        steps=usual_steps(case, trials),
    )


def check_trials(
    hash: str | None, own: Sequence[Mark], whole: Sequence[Mark], parts: Parts
) -> CheckTrials:
    """Return a check's entry, given its own trials, the whole case's, and its failed parts."""
    entry = CheckTrials(hash)
    if own != whole:
        entry.scores = tuple(score for score, _ in own)
        entry.passed = tuple(passed for _, passed in own)
    if any(part != EVERY_PART for failed in parts for part in failed):
        entry.failed_parts = parts
    return entry


def fallen_parts(new: BaselineCase, old: BaselineCase, check: str) -> list[tuple[Count, Count]]:
    """Return the old and the new count of each part of a check that passes less often."""
    if check not in old.checks or not old.checks[check].failed_parts:
        return []
    before, now = old.parts_by(check), new.parts_by(check)
    fallen = []
    for part in parts_in(before, now):
        old_count, new_count = count_of_part(before, part), count_of_part(now, part)
        if new_count[0] * sum(old_count) < old_count[0] * sum(new_count):
            fallen.append((old_count, new_count))
    return fallen


def is_worse(marks: Sequence[Mark], than: Sequence[Mark]) -> bool:
    """Return True if the first trials have a lower score or pass rate, however slightly."""
    if not marks or not than:
        return bool(than)
    if round(mean(marks, "score") - mean(than, "score"), 6) < 0:
        return True
    return mean(marks, "pass_rate") < mean(than, "pass_rate")


def fields_of(case: GoldenExample, fields: Sequence[str]) -> dict[str, str]:
    labels = zip(fields, labels_of(case, fields), strict=True)
    return {field: value for field, value in labels if value}


def masked(
    case: GoldenExample, redact: Callable[[GoldenExample], GoldenExample] = redact_value
) -> GoldenExample:
    """Return the case as the store keeps it. Only memory has the secrets of the true case."""
    if not needs_masking(encode(case)):
        return case
    keep_readable([case.id, case.agent, case.skill, case.category])
    hidden = redact(case)
    expected = dict(zip(case.expected, hidden.expected.values(), strict=False))
    # Baselines hold a hash of the stored metadata, so no pattern may have a say in it.
    return replace(hidden, expected=expected, metadata=redact_known_value(case.metadata))


def case_hashes(case: GoldenExample, folder: Path) -> str:
    """Return the case's hashes, with the content of its images as a part of its input."""
    paths = image_paths([case.input, *(turn.input for turn in case.turns)])
    hashes = hashes_of(case)
    if not paths:
        return hashes
    contents = []
    for path in paths:
        try:
            with (folder / path).open("rb") as image:
                contents.append(hashlib.file_digest(image, "blake2b").hexdigest())
        except (OSError, ValueError):
            contents.append("absent")
    written = input_hash(hashes)
    return digest([written, contents]) + hashes.removeprefix(written)


def check_hash(case: GoldenExample, name: str) -> str:
    parts = [case.expected, *(turn.expected for turn in case.turns)]
    values = [[expected[name]] if name in expected else [] for expected in parts]
    return digest([values, name in case.must_fail])[:8]


def metadata_hash(case: GoldenExample) -> str | None:
    """Return a hash of the metadata, which the agent and the user's own checks can read."""
    hashed = {key: value for key, value in case.metadata.items() if key not in _UNHASHED_METADATA}
    return digest(hashed) if hashed else None


def fingerprint_of(case: GoldenExample) -> str | None:
    """Return what a test is known by under any name, or None for any other case."""
    fingerprint = case.metadata.get(FINGERPRINT)
    if isinstance(fingerprint, str) and list(case.expected) == [TEST_CHECK]:
        return fingerprint
    return None


def with_only(case: GoldenExample, checks: Collection[str]) -> GoldenExample:
    """Return the case as it would be with no other checks than these."""

    def kept(expected: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in expected.items() if name in checks}

    return replace(
        case,
        expected=kept(case.expected),
        turns=tuple(replace(turn, expected=kept(turn.expected)) for turn in case.turns),
        must_fail=tuple(name for name in case.must_fail if name in checks),
    )
