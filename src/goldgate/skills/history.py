"""Past results: goldgate's own history, and the trends file that skill-bench left."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from goldgate.errors import InputError, suggest
from goldgate.skills.config import HISTORY_FILE, TRENDS_FILE
from goldgate.skills.report import Direction, EvalResult, Movement, PastRun, SkillReport
from goldgate.system.files.json import digest, encode_redacted, parse_json
from goldgate.system.files.text import read_text, replacing
from goldgate.system.layout import state_folder
from goldgate.system.processes import locked

_SHOWN_RUNS = 9
_PASSED = {"pass": True, "fail": False, "inconclusive": None}


def read_history(folder: Path, notes: list[str]) -> list[PastRun]:
    """Return both files' runs, oldest first.

    A damaged history is an error, since it would be written over.
    """
    runs = _runs(folder / HISTORY_FILE, _entries(folder / HISTORY_FILE), notes)
    try:
        runs = _runs(folder / TRENDS_FILE, _entries(folder / TRENDS_FILE), notes) + runs
    except InputError as error:
        notes.append(f"{TRENDS_FILE} is left out of the trend: {error.cause}")
    return sorted(runs, key=_moment)


def record(folder: Path, report: SkillReport, past: Sequence[PastRun]) -> None:
    """Give each graded eval its trend, and append it to the history."""
    # A finished run that is resumed gives its results again, and they are no new ones.
    run_id = report.runs.get("context")
    recorded = {each.eval_path for each in past if run_id and each.run == run_id}
    earlier = [each for each in past if each.run != run_id]
    new = []
    for result in report.evals:
        run = _as_past_run(result, report)
        if run:
            result.trend = _trend(run, [each for each in earlier if _same_subject(each, run)])
            if run.eval_path not in recorded:
                new.append(run)
    if not new:
        return
    # The file is replaced whole, so the lock has to be another one.
    with locked(state_folder(folder) / "skill-history.lock"):
        entries = [*_entries(folder / HISTORY_FILE), *new]
        with replacing(folder / HISTORY_FILE) as file:
            file.write(msgspec.json.format(encode_redacted(entries), indent=2) + b"\n")


def past_runs(folder: Path, skill: str | None, notes: list[str]) -> list[PastRun]:
    """Return the runs of one skill, or of all."""
    runs = read_history(folder, notes)
    if skill is None:
        return runs
    name = Path(skill.removesuffix("SKILL.md")).name
    known = {each for run in runs for each in _skills(run)}
    if known and name not in known:
        raise InputError(f"the history has no run of the skill `{skill}`", suggest(name, known))
    return [run for run in runs if name in _skills(run)]


def _entries(path: Path) -> list[Any]:
    if not path.exists():
        return []
    text = read_text(path)
    if not text.strip():
        return []
    try:
        entries = parse_json(text)
    except InputError as error:
        raise error.at(path) from None
    if not isinstance(entries, list):
        raise InputError("it is not a JSON list of runs", "restore it, or move it away", path)
    return entries


def _runs(path: Path, entries: list[Any], notes: list[str]) -> list[PastRun]:
    runs = []
    for number, entry in enumerate(entries, 1):
        try:
            run = msgspec.convert(entry, PastRun, strict=False)
            _moment(run)
            runs.append(run)
        except ValueError as error:
            notes.append(f"entry {number} of {path.name} is left out of the trend: {error}")
    return runs


def _moment(run: PastRun) -> datetime:
    moment = datetime.fromisoformat(run.timestamp)
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _as_past_run(result: EvalResult, report: SkillReport) -> PastRun | None:
    before, after = result.baseline_total, result.context_total
    if not result.graded or before is None or after is None:
        return None
    criteria: list[object] = [
        {name: float(top) for name, top in result.max_scores.items()},
        result.descriptions,
    ]
    if report.flow != "goldgate":
        criteria.append(report.flow)
    return PastRun(
        timestamp=report.timestamp,
        eval_name=result.name,
        skill_names=result.skills,
        verdict=_PASSED[result.verdict],
        baseline_total=before,
        context_total=after,
        deltas=result.deltas,
        run=report.runs["context"],
        eval_path=result.path,
        model=report.model,
        judge=report.judge,
        criteria=digest(criteria),
    )


def _skills(run: PastRun) -> set[str]:
    # skill-bench records an eval and its skills as they were typed: as names or as paths.
    return {Path(skill.removesuffix("SKILL.md")).name for skill in run.skill_names}


def _same_subject(past: PastRun, run: PastRun) -> bool:
    place = Path(past.eval_path or past.eval_name).as_posix()
    same_eval = run.eval_path in (place, f"evals/{place}") or place == run.eval_name
    return same_eval and _skills(past) == _skills(run)


def _trend(run: PastRun, earlier: list[PastRun]) -> Movement | None:
    if not earlier:
        return None
    last = earlier[-1]
    return Movement(
        baseline=_direction(run.baseline_total - last.baseline_total),
        context=_direction(run.context_total - last.context_total),
        changed=[
            name
            for name in ("model", "judge", "criteria")
            if getattr(last, name) not in (None, getattr(run, name))
        ],
        earlier=earlier[-_SHOWN_RUNS:],
    )


def _direction(change: float) -> Direction:
    if abs(change) < 1e-6:
        return "unchanged"
    if change > 0:
        return "improved"
    return "regressed"
