"""What the agent did when the baseline was recorded, to hold beside what it does now."""

import sqlite3
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import msgspec

from goldgate.baselines.files import Baseline
from goldgate.baselines.lines import temporary_lines
from goldgate.baselines.steps import Steps
from goldgate.errors import InputError
from goldgate.records import Trial
from goldgate.store.database import Damaged, RunStore, decode_trial
from goldgate.system.layout import RunFolder


class _Id(msgspec.Struct):
    id: str


class Earlier(NamedTuple):
    """This is a case's output in the baseline, with its trial if the run is still in the store."""

    output: Any = None
    trial: Trial | None = None


def typical_trial(trials: Sequence[Trial], *, worst: bool = False) -> Trial:
    """Return the best trial, which shows what the case can do, or else the worst.

    Wherever two sides of a case differ, the better side shows its best and the other its worst.
    """
    graded = [trial for trial in trials if trial.score is not None]
    choose = min if worst else max
    return choose(graded or trials, key=lambda trial: (trial.passed, trial.score or 0))


def earlier_outputs(
    baseline: Baseline, place: RunFolder, ids: Collection[str], improved: Container[str] = ()
) -> dict[str, Earlier]:
    """Return these cases' outputs from the baseline's runs, or else from its files of outputs."""
    wanted = set(ids)
    found: dict[str, Earlier] = {}
    stored = {path.stem: path for path in place.files()}
    for run in baseline.all_runs():
        if wanted and run in stored:
            with suppress(Damaged), RunStore.open(stored[run]) as store:
                found |= _from_run(store, wanted, improved)
            wanted -= found.keys()
    if wanted:
        for case_id, output in baseline.outputs():
            if case_id in wanted:
                found[case_id] = Earlier(output)
    return found


def _from_run(store: RunStore, wanted: set[str], improved: Container[str]) -> dict[str, Earlier]:
    decode_id = msgspec.json.Decoder(_Id).decode
    found = {}
    for case, _, trials in store.cases():
        case_id = decode_id(case).id
        if not trials or case_id not in wanted:
            continue
        trial = typical_trial([decode_trial(each) for each in trials], worst=case_id in improved)
        for reply in (trial, *trial.turns):
            reply.trace = None
        found[case_id] = Earlier(trial.output, trial)
        if len(found) == len(wanted):
            break
    return found


@contextmanager
def earlier_steps(baseline: Baseline | None) -> Iterator[Callable[[str], Steps | None]]:
    """Give a function that returns a case's usual steps. Its first call reads the baseline."""
    unread = baseline

    def steps_of(case_id: str) -> Steps | None:
        nonlocal unread
        # They only explain a verdict, so they must not cost a run its report.
        with suppress(InputError, sqlite3.Error):
            if unread:
                cases, unread = unread.cases(), None
                for case in cases:
                    if case.steps is not None:
                        lines.put(case)
            if line := lines.get(case_id):
                return line.steps
        return None

    with temporary_lines() as lines:
        yield steps_of
