"""Run a suite, or record its baseline, from Python. The suite's code stays in this process."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from goldgate.baselines.files import Baseline
from goldgate.engine.experiment import Experiment
from goldgate.engine.subsets import Subset
from goldgate.engine.suites import RunOptions, plan_of
from goldgate.errors import suggest
from goldgate.store.queries import open_report
from goldgate.store.results import Report
from goldgate.suite.suite import Suite, load_suite
from goldgate.workflows.causes import diagnose

_OF_EXPERIMENT = {"resume", "max_calls", "max_cost"}
_SHARED_OPTIONS = {*_OF_EXPERIMENT, "trials", "concurrency", "agent", "cluster"}
OPTIONS = {
    "run_suite": {*_SHARED_OPTIONS, "only", "baseline", "sample", "seed", "failed", "live"},
    "update_baseline": _SHARED_OPTIONS,
    "accept": _SHARED_OPTIONS,
}


def run_suite(suite: Suite | str | PathLike[str], **options: Any) -> Report:
    """Run, grade and store a suite, and return its report. A failed gate is no exception.

    The options are those of `goldgate run`: `trials`, `concurrency`, `only` (a mapping, or a list
    of `FIELD=VALUE`), `resume`, `baseline`, `sample`, `seed`, `failed`, `live`, `max_calls`,
    `max_cost` and `cluster`. `agent` is a function to run in place of the suite's agents.
    """
    limits, run = _split("run_suite", options)
    plan = plan_of(_loaded(suite), run)
    with Experiment(**limits) as experiment:
        return experiment.run(plan)


def update_baseline(
    suite: Suite | str | PathLike[str],
    *,
    version: str | None = None,
    from_run: Report | str | PathLike[str] | None = None,
    outputs: bool = False,
    allow_errors: bool = False,
    **options: Any,
) -> Baseline:
    """Record the suite's next baseline, as `goldgate baseline update` does, and return its head.

    The further options are those of `run_suite`, but for `baseline`, `live` and those that choose
    cases.
    """
    from goldgate.workflows.golden.metadata import record_baseline
    from goldgate.workflows.recording import Recorder, Update

    limits, run = _split("update_baseline", options)
    suite = _loaded(suite)
    if from_run is not None and not isinstance(from_run, Report):
        from_run = open_report(suite.runs, str(from_run))
    update = Update(version, from_run, outputs, allow_errors)
    with Experiment(**limits) as experiment:
        baseline = Recorder(suite, run, experiment, warnings.warn).update(update).baseline
    record_baseline(suite, baseline)
    return baseline


def accept(
    suite: Suite | str | PathLike[str],
    *,
    cases: Sequence[str] | str = (),
    fixed: bool = False,
    reason: str | None = None,
    **options: Any,
) -> Path | None:
    """Take changes into the baseline, as `goldgate accept` does, and return the file to commit.

    It returns None if there was nothing to accept. The further options are `update_baseline`'s.
    """
    from goldgate.workflows import accepting
    from goldgate.workflows.recording import Recorder

    limits, run = _split("accept", options)
    if isinstance(cases, str):
        cases = [cases]
    with Experiment(**limits) as experiment:
        recorder = Recorder(_loaded(suite), run, experiment, warnings.warn)
        outcome = accepting.accept(recorder, accepting.Request(cases, fixed, reason))
    if outcome.refused:
        warnings.warn(accepting.refusal(outcome), stacklevel=2)
    return Path(outcome.file) if outcome.file else None


def _loaded(suite: Suite | str | PathLike[str]) -> Suite:
    return suite if isinstance(suite, Suite) else load_suite(suite)


def _split(function: str, options: dict[str, Any]) -> tuple[dict[str, Any], RunOptions]:
    for name in options.keys() - OPTIONS[function]:
        raise TypeError(f"{function} has no option `{name}`: {suggest(name, OPTIONS[function])}")
    limits = {name: options.pop(name) for name in _OF_EXPERIMENT & options.keys()}
    only = options.get("only") or ()
    if isinstance(only, Mapping):
        filters = []
        for field, values in only.items():
            if not isinstance(values, list | tuple | set):
                values = [values]
            filters += [f"{field}={value}" for value in values]
        only = filters
    options["only"] = [only] if isinstance(only, str) else only
    if options.get("baseline") is not None:
        options["baseline"] = str(options["baseline"])
    sample = options.pop("sample", None)
    seed = options.pop("seed", None)
    failed = bool(options.pop("failed", False))
    subset = None
    if failed or sample is not None or seed is not None:
        subset = Subset.chosen(sample, seed, failed, limits.get("resume", False))
    return limits, RunOptions(**options, subset=subset, diagnose=diagnose)
