"""Read one side of a comparison: a score for each case, from wherever the user keeps it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import fsum, isclose
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from goldgate.baselines.aggregates import agent_scores, skill_scores
from goldgate.baselines.files import Baseline, BaselineFolder, read_baseline
from goldgate.cases.cells import flag_in, number_in
from goldgate.cases.rows import read_rows
from goldgate.errors import InputError, suggest
from goldgate.gate.findings import Provenance
from goldgate.gate.scores import DEFAULT_AGENT, status_of
from goldgate.records import Status, Trial
from goldgate.reports.html_cases import KeptAnswer
from goldgate.store.queries import open_report
from goldgate.store.results import CaseReport, ClassReport, Repeats, Report
from goldgate.system.files.json import read_with_cases
from goldgate.system.files.text import open_bytes
from goldgate.system.layout import RunFolder
from goldgate.workflows.compare.spending import Ledger

# Baselines keep this many, and a run must not differ from its own baseline by the rest.
_DECIMALS = 6
_SUMMARIES = ("total", "sum", "grand total", "mean", "average")
_ROW = 'give each row an id and a score, like {"id": "a", "score": 1}'


@dataclass
class Side:
    name: str
    scores: dict[str, float] = field(default_factory=dict)
    """This has each case's mean over its graded trials."""
    ungraded: set[str] = field(default_factory=set)
    hashes: dict[str, str] = field(default_factory=dict)
    """These are the hashes of each case's input and checks. A result file has none."""
    repeats: list[Repeats] = field(default_factory=list)
    classes: list[ClassReport] = field(default_factory=list)
    """Only a run has repeats and classes."""
    aggregates: dict[tuple[str, str | None], float] = field(default_factory=dict)
    """These are the scores by agent and skill, where None is all of an agent's skills."""
    has_cases: bool = True
    ledger: Ledger = field(default_factory=Ledger)
    provenance: Provenance = field(default_factory=Provenance)
    statuses: dict[str, Status] = field(default_factory=dict)
    """This lists a baseline's cases that pass with less than a full score."""
    cases: Sequence[CaseReport] | None = None
    """Only a run has its cases whole."""
    kept: Callable[[Collection[str]], Mapping[str, CaseReport]] = lambda ids: {}
    """Any other side gives here what it has kept of these cases' inputs and trials."""

    def shown_cases(self, other: "Side", ids: Collection[str]) -> Sequence[CaseReport]:
        """Return the cases for a page. One whose text was not kept borrows the other side's."""
        if self.cases is not None:
            return self.cases
        texts = {case.id: case for case in other.cases or () if case.id in ids}
        kept = self.kept(ids)
        shown = []
        for case_id in ids:
            score = self.scores[case_id]
            status = self.statuses.get(case_id, "pass" if score >= 1 else "fail")
            case = kept.get(case_id) or _bare_case(case_id, [])
            if not case.expected and case_id in texts:
                case = replace(texts[case_id], trials=case.trials)
            shown.append(replace(case, status=status, score=score, finding=None, before=None))
        return shown

    def add(self, case_id: str, scores: Iterable[float | None]) -> None:
        if graded := [score for score in scores if score is not None]:
            self.scores[case_id] = fsum(graded) / len(graded)
        else:
            self.ungraded.add(case_id)


def _bare_case(case_id: str, trials: list[Trial], input: Any = None) -> CaseReport:
    """Return a case of which little is known but its trials."""
    return CaseReport(case_id, "ungraded", None, len(trials), input, {}, "", "", trials)


def _answer(output: Any, number: int, score: float | None, passed: bool) -> Trial:
    return KeptAnswer(
        output, number=number, score=score, passed=passed, error=None, latency_s=None, checks=[]
    )


def read_side(reference: str, place: RunFolder, baselines: Callable[[], BaselineFolder]) -> Side:
    """Read a file, a baseline (a version, `current` or `git:REF`) or a run (an id or `latest`)."""
    path = Path(reference)
    if reference == "current" or reference.startswith("git:"):
        return _from_baseline(baselines().find(reference), place)
    if path.exists() and not path.is_dir():
        return _from_file(path, place)
    if reference.removeprefix("v")[:1].isdigit() and reference.count(".") >= 2:
        return _from_baseline(baselines().find(reference), place)
    if path.suffix or path.is_dir() or len(path.parts) > 1:
        cause = "this is a folder" if path.is_dir() else "there is no such file"
        raise InputError(cause, "name a result file, a JSON report or a baseline's file", path)
    return side_of_run(open_report(place, reference))


def _from_file(path: Path, place: RunFolder) -> Side:
    if path.suffix.lower() == ".xml":
        return _from_junit(path)
    head = _document_head(path)
    if "verdict" in head:
        return side_of_run(open_report(place, str(path)))
    if "version" in head and "scores" in head:
        return _from_baseline(read_baseline(path), place)
    return _from_rows(path)


def _document_head(path: Path) -> dict[str, Any]:
    """Return a JSON object's fields, or none for another file, which is then read as rows."""
    if not path.is_file() or path.suffix.lower() != ".json":
        return {}
    with open_bytes(path) as stream:
        try:
            return read_with_cases(stream)[0]
        except InputError:
            return {}


def side_of_run(report: Report) -> Side:
    side = Side(f"run {report.run}", repeats=report.repeats, classes=report.classes)
    side.provenance, side.cases = report.provenance, report.cases
    groups: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    for case in report.cases:
        scores = (trial.score for trial in case.trials[: case.rounds])
        side.add(case.id, (score and round(score, _DECIMALS) for score in scores))
        side.ledger.add_trials(case.id, case.trials[: case.rounds])
        side.hashes[case.id] = case.true_hashes()
        if case.id not in side.scores:
            continue
        for skill in {None, case.skill}:
            groups[case.agent or DEFAULT_AGENT, skill].append(side.scores[case.id])
    side.aggregates = {key: fmean(scores) for key, scores in groups.items()}
    return side


def _from_baseline(baseline: Baseline, place: RunFolder) -> Side:
    side = Side(f"baseline {baseline.version}", has_cases=baseline.has_cases)
    side.provenance = baseline
    side.kept = partial(_kept_by_baseline, baseline, place)
    side.aggregates = {(agent, None): score for agent, score in agent_scores(baseline).items()}
    side.aggregates.update(skill_scores(baseline).items())
    for case in baseline.cases():
        side.add(case.id, case.scores)
        side.ledger.add_line(case)
        if side.scores[case.id] < 1 and status_of(case.marks()) == "pass":
            side.statuses[case.id] = "pass"
        side.hashes[case.id] = case.input_hash + case.expected_hash
    return side


def _kept_by_baseline(
    baseline: Baseline, place: RunFolder, ids: Collection[str]
) -> dict[str, CaseReport]:
    """Return these cases whole from the baseline's runs, or else with the one answer it kept."""
    kept: dict[str, CaseReport] = {}
    stored = {path.stem for path in place.files()}
    for run in baseline.all_runs():
        if run not in stored:
            continue
        with suppress(InputError):  # They only illustrate the comparison.
            for case in open_report(place, run).cases:
                if case.id in ids and case.trials:
                    kept.setdefault(case.id, case)
    outputs = {key: output for key, output in baseline.outputs() if key in ids and key not in kept}
    for line in baseline.cases():
        if line.id in outputs:
            # A baseline keeps the answer of a case's best trial.
            passed, score = max((passed, score) for score, passed in line.marks())
            answer = _answer(outputs[line.id], 1, score, bool(passed))
            kept[line.id] = _bare_case(line.id, [answer])
    return kept


def _from_rows(path: Path) -> Side:
    trials: defaultdict[str, list[float | None]] = defaultdict(list)
    for line, row in read_rows(path):
        try:
            case_id, score = _id(row), _score(row)
            if case_id.lower().rstrip(":") in _SUMMARIES and _sums_up(score, trials.values()):
                raise InputError(f"the row `{case_id}` sums up the others", "delete it")
            trials[case_id].append(score)
        except InputError as error:
            raise error.at(path, line) from None
    if not trials:
        raise InputError("it holds no results", _ROW, path)
    side = Side(str(path), kept=partial(_kept_in_rows, path))
    for case_id, scores in trials.items():
        side.add(case_id, scores)
    return side


def _from_junit(path: Path) -> Side:
    from goldgate.engine.runners.junit import read_junit
    from goldgate.engine.runners.runner import trial_of

    report = read_junit(path)
    if report.problems:
        raise InputError(report.problems[0], "mend that, and run the tests again", path)
    if not report.tests:
        raise InputError("it holds no tests", "check that the runner finds some", path)
    cases: dict[str, CaseReport] = {}
    side = Side(str(path), kept=lambda ids: cases)
    for test in report.tests:
        if test.id in cases:
            fix = "give each its own name, and turn off the runner's retries"
            raise InputError(f"two tests have the id `{test.id}`", fix, path, test.line)
        trial = trial_of(test.outcome, 1)
        cases[test.id] = _bare_case(test.id, [trial], test.id)
        side.add(test.id, [trial.score])
    return side


def _kept_in_rows(path: Path, ids: Collection[str]) -> dict[str, CaseReport]:
    """Return these cases with their rows' `input`, and a trial for each row with an `output`."""
    kept: dict[str, CaseReport] = {}
    for _, row in read_rows(path):
        case_id = _id(row)
        if case_id not in ids:
            continue
        case = kept.setdefault(case_id, _bare_case(case_id, [], row.get("input")))
        if row.get("output") is not None:
            score = _score(row)
            passed = score is not None and score >= 1
            case.trials.append(_answer(row["output"], len(case.trials) + 1, score, passed))
    return kept


def _sums_up(value: float | None, trials: Iterable[list[float | None]]) -> bool:
    """Return True if the value is the sum or mean of the scores so far, and so is no case's."""
    scores = [score for case in trials for score in case if score is not None]
    if value is None or value in (0, 1) or len(scores) < 2:
        return False
    return any(isclose(value, fsum(scores) / n, abs_tol=0.005) for n in (1, len(scores)))


def _field(row: dict[str, Any], name: str) -> Any:
    if name not in row:
        misspelt = [key for key in row if suggest(str(key), [name]).startswith("did you")]
        fix = f"rename `{misspelt[0]}` to `{name}`" if misspelt else _ROW
        raise InputError(f"this row has no `{name}`", fix)
    return row[name]


def _id(row: dict[str, Any]) -> str:
    value = _field(row, "id")
    if type(value) not in (str, int) or not str(value).strip():
        raise InputError(f"the id {value!r:.40} is no name or whole number", _ROW)
    return str(value).strip()


def _score(row: dict[str, Any]) -> float | None:
    """Return a row's score. A null or an empty cell gives None, which is an ungraded trial."""
    value = _field(row, "score")
    text = str(value).strip().lower()
    if value is None or not text:
        return None
    flag = flag_in(text)
    score = number_in(text) if flag is None else float(flag)
    if score is None or abs(score) > 1e100:
        fix = "give a number, higher being better, or null for a trial that was not graded"
        raise InputError(f"the score {value!r:.40} is not a number that can be compared", fix)
    return score
