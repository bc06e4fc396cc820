"""The gate knows a case only by its slices and by the marks of its trials.

A check may have *parts*, such as its phrases, which let the gate see a failing check fail further.
A failed result names the parts that failed. One that names none, as when the agent crashed, fails
every part. Each turn of a conversation is a part too, and holds the parts of its own result.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import sqrt
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from goldgate.records import GoldenExample, Status, Trial
from goldgate.stats.evidence import Count
from goldgate.system.files.json import digest, encode

Metric = Literal["score", "pass_rate"]
Mark = tuple[float, bool]
"""A mark is a graded trial's score, and whether it passed."""
Marks = tuple[Mark | None, ...]
"""These are a case's trials in order. None is one that is ungraded, or was not run."""
Parts = tuple[tuple[str, ...], ...]
"""For each trial in order, these are the parts of one check that failed."""
Labels = tuple[str | None, ...]
SliceKey = tuple[str, str]

OVERALL: SliceKey = ("overall", "overall")
CHECK = "check"
"""This is the field of the slices that hold one check's marks."""
DEFAULT_AGENT = "default"
STANDARD_FIELDS = ("agent", "skill", "category", "difficulty")
SAFETY_RULES = ("tools.forbid", "tools.only", "tools.before")
"""One breach of these fails a case whose baseline never had the same one."""
EVERY_PART = ""
_END_OF_TURN = "/"
# Baselines keep six decimals, and 0.90 - 0.85 is more than 0.05 in floating point.
TOLERANCE = 1e-6


class Recorded(NamedTuple):
    """This says how many outputs of a case are at hand, and how many of those are rounds."""

    trials: int
    rounds: int
    is_replay: bool = False
    """The trials replay the baseline's first ones, and so pair with them one by one."""


class CaseScores(Struct, gc=False):
    """This holds one case's marks. Equal marks or labels share a tuple, so a million cases fit.

    The scheduler adds to the marks and the errors, and the policy sets `rounds`. The rest is fixed
    before the first trial.
    """

    id: str
    labels: Labels
    """This has the case's value for each of the run's slice fields."""
    hashes: str = ""
    """This is the hash of the case's input, followed by that of its expectation."""
    position: int = 0
    marks: Marks = ()
    rounds: int = 0
    """This many of `marks` count. The rest are retries, which must not flatter a score."""
    errors: int = 0
    """This has a bit for each trial, from the lowest, which is set if the agent had an error."""
    outages: int = 0
    """This has those bits of `errors` whose error reads like the outage of a service."""
    before: tuple[Mark, ...] = ()
    """These are the baseline's trials, if the case has the same input and all the checks it had."""
    edit: Literal["added", "changed"] | None = None
    recorded: Recorded | None = None
    """This is set where its outputs exist already, so that no further trial can be had."""
    checks: tuple[str, ...] = ()
    check_marks: tuple[Marks, ...] = ()
    """These are the marks of each check, if the case has several."""
    kept_marks: Marks = ()
    """With `new_checks`, these are the other checks' marks together, to compare with `before`."""
    checks_before: tuple[tuple[Mark, ...], ...] = ()
    """These are each check's marks in the baseline. A check that it does not vouch for has none."""
    parts_before: tuple[Parts, ...] = ()
    """This is what failed of each check in the baseline. It is empty if a check named no part."""
    parts: tuple[Parts, ...] = ()
    """This is what failed of each check in this run, up to the last trial that failed."""
    new_checks: tuple[str, ...] = ()
    """These checks were added to the case or edited since the baseline."""
    edited_checks: tuple[tuple[str, Count], ...] = ()
    """These checks, or their input, were edited. Each has its passes and failures before that."""
    breached_before: tuple[str, ...] | None = None
    """Baseline trials surely had these breaches of tool rules. None means that it is unrecorded."""
    errors_before: int | None = None
    """This many baseline trials ended in an agent's error. None means that it is unrecorded."""

    @property
    def is_replayed(self) -> bool:
        """Return True if the change did not touch the case, so that its trials have no noise."""
        return self.recorded is not None and self.recorded.is_replay

    def crashed_in(self, at: int) -> bool:
        """Return True if the agent failed with an error in the trial of this index."""
        return bool(self.errors >> at & 1)

    def had_outage_in(self, at: int) -> bool:
        """Return True if the trial of this index has an error that reads like an outage."""
        return bool(self.outages >> at & 1)

    def compared_marks(self) -> Marks:
        """Return the case's marks by the checks that the baseline has too."""
        return self.kept_marks or self.marks

    def marks_by(self, check: str) -> Marks:
        if not self.check_marks:
            return self.marks
        return self.check_marks[self.checks.index(check)]

    def before_by(self, check: str) -> tuple[Mark, ...]:
        """Return the baseline's marks for one check. They are empty where it does not tell."""
        if self.checks_before:
            return self.checks_before[self.checks.index(check)]
        if len(self.checks) == 1:
            return self.before
        return ()


@lru_cache(maxsize=1 << 16)
def shared(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return one shared copy for all equal tuples."""
    return values


def graded(marks: Marks) -> tuple[Mark, ...]:
    return tuple(mark for mark in marks if mark is not None)


@lru_cache(maxsize=1 << 12)
def count_of(marks: Marks) -> Count:
    """Return how many of these trials passed, and how many failed."""
    passed = [passed for _, passed in graded(marks)]
    return sum(passed), len(passed) - sum(passed)


def is_solid(marks: Marks) -> bool:
    """Return True if there are graded trials, and all of them passed."""
    passes, failures = count_of(marks)
    return passes > 0 and failures == 0


def only_failed(marks: Marks) -> bool:
    """Return True if there are graded trials, and none of them passed."""
    passes, failures = count_of(marks)
    return failures > 0 and passes == 0


def fails_anew(before: Marks, now: Marks) -> bool:
    """Return True if any trial fails that passed before. The two must be the same trials."""
    return any(old and new and old[1] and not new[1] for old, new in zip(before, now, strict=False))


def exceeds(amount: float, limit: float) -> bool:
    """Return True if a change is really larger than the limit, whatever floating point says."""
    return amount > limit + TOLERANCE


def severity_of(delta: float, critical_drop: float) -> Literal["warning", "critical"]:
    return "critical" if exceeds(-delta, critical_drop) else "warning"


def mean(marks: Sequence[Mark], metric: Metric) -> float:
    column = 0 if metric == "score" else 1
    return sum(mark[column] for mark in marks) / len(marks)


def status_of(marks: Sequence[Mark]) -> Status:
    """A case passes when most of its graded rounds did."""
    if not marks:
        return "ungraded"
    return "pass" if mean(marks, "pass_rate") > 0.5 else "fail"


def hashes_of(case: GoldenExample) -> str:
    """Hash what makes a case the same as in the baseline. Descriptions and tags do not count."""
    user = () if case.simulated_user is None else (case.simulated_user,)
    if not case.turns:
        return digest((case.agent, case.input, *user)) + digest(
            (case.expected, sorted(case.must_fail))
        )
    inputs = [turn.input for turn in case.turns]
    expected = [turn.expected for turn in case.turns]
    return digest((case.agent, None, inputs, *user)) + digest(
        (case.expected, sorted(case.must_fail), expected)
    )


def input_hash(hashes: str) -> str:
    return hashes[: len(hashes) // 2]


def checks_of(case: GoldenExample) -> tuple[str, ...]:
    """Return the names of the case's checks, including those of its turns."""
    if not case.turns:
        return shared(tuple(case.expected))
    parts = [*(turn.expected for turn in case.turns), case.expected]
    return shared(tuple(dict.fromkeys(name for expected in parts for name in expected)))


def mark_of_check(trial: Trial, name: str) -> Mark | None:
    """Return one check's mark over all turns. An agent that gave no reply failed every check."""
    if trial.score is None:
        return None
    if not trial.replied:
        return 0.0, False
    results = [result for result in trial.checks if result.name == name]
    if not results:
        return None
    score = sum(result.score for result in results) / len(results)
    return score, all(result.passed for result in results)


def failed_parts(trial: Trial, check: str) -> tuple[str, ...]:
    """Return the parts of a check that a graded trial failed."""
    if not trial.replied:
        return (EVERY_PART,)
    results = [result for result in trial.checks if result.name == check]
    failed: set[str] = set()
    for result in results:
        if result.passed:
            continue
        turn = ""
        if result.turn or len(results) > 1:
            turn = f"{result.turn or 0}{_END_OF_TURN}"
        failed.update(turn + part for part in result.failed_parts or [EVERY_PART])
    return shared(tuple(sorted(failed)))


def fails_part(failed: Sequence[str], part: str) -> bool:
    """Return True if a trial with these failed parts fails this one, by itself or with its turn."""
    if part in failed or EVERY_PART in failed:
        return True
    return any(each.endswith(_END_OF_TURN) and part.startswith(each) for each in failed)


def parts_in(*trials: Parts) -> list[str]:
    """Return each part that any of these trials failed."""
    return sorted({part for parts in trials for failed in parts for part in failed})


def marks_of_part(parts: Parts, part: str) -> Marks:
    return tuple((1.0, not fails_part(failed, part)) for failed in parts)


def count_of_part(parts: Parts, part: str) -> Count:
    return count_of(marks_of_part(parts, part))


@lru_cache(maxsize=1 << 12)
def guarded_parts(before: Parts, now: Parts = ()) -> tuple[tuple[str, Count], ...]:
    """Return the parts that fail on either side, each with its count in the baseline.

    A part that did no better there than its check is left out, since it is guarded with the check.
    """
    passes_of_check = before.count(())
    counts = [(part, count_of_part(before, part)) for part in parts_in(before, now)]
    return tuple((part, count) for part, count in counts if count[0] > passes_of_check)


def add_failed_parts(case: CaseScores, trial: Trial) -> None:
    """Keep what a trial failed of the checks whose parts the baseline tells apart."""
    if not case.parts_before or trial.passed or trial.score is None:
        return
    by_check = []
    for index, name in enumerate(case.checks):
        trials: list[tuple[str, ...]] = []
        if case.parts:
            trials += case.parts[index]
        if case.parts_before[index]:
            trials += [()] * (trial.number - len(trials))
            trials[trial.number - 1] = failed_parts(trial, name)
        by_check.append(tuple(trials))
    case.parts = shared(tuple(by_check))


def part_series(case: CaseScores, trials: int) -> Iterator[tuple[str, str, Marks, Marks]]:
    """Yield each guarded part of the case as its check, its name, and its marks before and now."""
    for check, before, now in zip(case.checks, case.parts_before, case.parts, strict=False):
        now = now[:trials] + ((),) * (trials - len(now))
        of_check = case.marks_by(check)
        for part, _ in guarded_parts(before, now):
            marks = list(marks_of_part(now, part))
            for at in range(trials):
                if at >= len(of_check) or of_check[at] is None:
                    marks[at] = None
            yield check, part, marks_of_part(before, part), tuple(marks)


def is_known_failure(case: CaseScores, trial: Trial, check: str) -> bool:
    """Return True if whatever the trial failed of a check had failed most baseline trials too."""
    if check not in case.checks:
        return False
    counts = [count_of(case.before_by(check))]
    if case.parts_before:
        before = case.parts_before[case.checks.index(check)]
        if before:
            counts = [count_of_part(before, part) for part in failed_parts(trial, check)]
    return all(failures > passes for passes, failures in counts)


def loses_part(case: CaseScores, trial: Trial) -> bool:
    """Return True if a replayed trial fails a part that held in the same trial of the baseline."""
    for check, before in zip(case.checks, case.parts_before, strict=False):
        if not before or mark_of_check(trial, check) is None:
            continue
        then = before[trial.number - 1]
        if not all(fails_part(then, part) for part in failed_parts(trial, check)):
            return True
    return False


def breaches_of(trial: Trial, rules: Sequence[str] = SAFETY_RULES) -> Iterator[tuple[str, bool]]:
    """Yield each tool rule that did not hold in the trial, and whether it was surely broken."""
    for result in trial.checks:
        if result.passed or not isinstance(result.details, dict):
            continue
        for rule in rules:
            if result.details.get(rule):
                yield rule, True
            elif rule in result.details and result.details[rule] is None:
                yield rule, False


def sure_breaches(trial: Trial) -> set[str]:
    """Return the trial's breaches of the safety rules, each like `tools.forbid: delete`."""
    parts = {part for result in trial.checks for part in result.failed_parts}
    breaches = set()
    for rule, is_sure in breaches_of(trial):
        if is_sure:
            named = {part for part in parts if part.startswith(f"{rule}: ")}
            breaches |= named or {rule}
    return breaches


def rule_of(breach: str) -> str:
    return breach.partition(": ")[0]


def new_breaches(breaches: Iterable[str], known: Sequence[str]) -> set[str]:
    """Return the breaches that are not known. A rule that is known with no tool covers them all."""
    return {each for each in breaches if each not in known and rule_of(each) not in known}


def slice_fields(by: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*STANDARD_FIELDS, *by]))


def field_value(case: GoldenExample, field: str) -> Any:
    """Return a field of the case, or else of its metadata."""
    if field in ("id", "scenario", "description", *STANDARD_FIELDS):
        return getattr(case, field)
    return case.metadata.get(field, case.metadata.get(field.removeprefix("metadata.")))


def label(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else encode(value).decode()


def labels_of(case: GoldenExample, fields: Sequence[str]) -> Labels:
    labels: Labels = (case.agent, case.skill, case.category, case.difficulty)
    if len(fields) > len(labels):
        labels += tuple(label(field_value(case, field)) for field in fields[len(labels) :])
    return shared(labels)


class Pair(NamedTuple):
    """A pair is a case's graded trials in the baseline, and the ones that count in this run."""

    before: tuple[Mark, ...]
    now: tuple[Mark, ...]


Tally = Counter[Pair]
"""A tally counts a slice's cases by their pairs. Most are alike, so its statistics are quick."""


def tally_slices(cases: Iterable[CaseScores], fields: tuple[str, ...]) -> dict[SliceKey, Tally]:
    """Return the tally of the whole set, and of each value of each field."""
    alike = Counter((case.labels, case.before, case.marks[: case.rounds]) for case in cases)
    slices: dict[SliceKey, Tally] = {OVERALL: Counter()}
    for (labels, before, marks), count in alike.items():
        pair = Pair(before, graded(marks))
        for key in slices_of(labels, fields):
            slices.setdefault(key, Counter())[pair] += count
    unnamed = ("agent", DEFAULT_AGENT)
    if not any(labels[0] for labels, _, _ in alike):
        slices.pop(unnamed, None)  # It would only repeat `overall`.
    return slices


def tally_checks(cases: Iterable[CaseScores]) -> dict[SliceKey, Tally]:
    """Return the tally of each check, over the cases that have it."""
    alike = Counter(
        (case.checks, case.before, case.checks_before, case.marks, case.check_marks, case.rounds)
        for case in cases
    )
    checks: dict[SliceKey, Tally] = {}
    for (names, before, checks_before, marks, check_marks, rounds), count in alike.items():
        case = CaseScores("", (), marks=marks, before=before, checks=names)
        case.checks_before, case.check_marks = checks_before, check_marks
        for name in names:
            pair = Pair(case.before_by(name), graded(case.marks_by(name)[:rounds]))
            checks.setdefault((CHECK, name), Counter())[pair] += count
    return checks


@lru_cache(maxsize=1 << 12)
def slices_of(labels: Labels, fields: tuple[str, ...]) -> tuple[SliceKey, ...]:
    """Return the slices that a case with these labels belongs to, apart from its checks'."""
    keys = [OVERALL]
    for field, value in zip(fields, (labels[0] or DEFAULT_AGENT, *labels[1:]), strict=True):
        if value is not None:
            keys.append((field, value))
    return tuple(keys)


def statuses(tally: Tally) -> Counter[Status]:
    counts: Counter[Status] = Counter()
    for pair, count in tally.items():
        counts[status_of(pair.now)] += count
    return counts


def current_mean(tally: Tally, metric: Metric) -> float | None:
    """Return the mean over the graded cases, each of which weighs the same."""
    means = [(mean(pair.now, metric), count) for pair, count in tally.items() if pair.now]
    total = sum(count for _, count in means)
    return sum(value * count for value, count in means) / total if total else None


def comparable(tally: Tally) -> Tally:
    return Counter({pair: count for pair, count in tally.items() if pair.before and pair.now})


def paired_means(tally: Tally, metric: Metric) -> tuple[float, float] | None:
    """Return the baseline's mean and the current one, over the cases that both have graded."""
    both = comparable(tally)
    current = current_mean(both, metric)
    if current is None:
        return None
    before = sum(mean(pair.before, metric) * count for pair, count in both.items())
    return before / both.total(), current


def standard_error(overall: Tally, metric: Metric, typical: float) -> float:
    """Return the standard error of the sum of the cases' means.

    A case with one trial is given the most noise that it can have at the `typical` mean.
    """
    column = 0 if metric == "score" else 1
    variance = 0.0
    for (before, now), count in overall.items():
        if not now:
            continue
        trials = before + now
        centre = mean(trials, metric)
        squares = sum((mark[column] - centre) ** 2 for mark in trials)
        spread = squares / (len(trials) - 1) if len(trials) > 1 else typical * (1 - typical)
        variance += count * spread / len(now)
    return sqrt(variance)


def slice_name(key: SliceKey) -> str:
    return "overall" if key == OVERALL else " ".join(key)
