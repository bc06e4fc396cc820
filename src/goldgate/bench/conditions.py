"""One model with one strategy, as a run of the engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum
from pathlib import Path

import msgspec

from goldgate.bench.calibration import Calibrator, calibration_folds
from goldgate.bench.dataset import Dataset
from goldgate.bench.energy import EnergyMeter, total_energy
from goldgate.bench.issues import Issue
from goldgate.bench.metrics import score
from goldgate.bench.predictor import Attempt, Predictor, model_digest
from goldgate.bench.prompting import Prompter
from goldgate.bench.results import Condition, Fitting, Prediction, Settings
from goldgate.bench.tasks import CALIBRATED, Label
from goldgate.checks.grader import Grader
from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.scheduler import Progress
from goldgate.engine.trials import TrialRunner
from goldgate.errors import Unavailable
from goldgate.records import GoldenExample
from goldgate.store.results import Report
from goldgate.system.files.json import digest
from goldgate.system.layout import RunFolder


@dataclass(frozen=True)
class Bench:
    """What the conditions of one benchmark share."""

    dataset: Dataset
    settings: Settings
    reference: Sequence[Label]
    meter: EnergyMeter
    folder: Path
    experiment: Experiment

    def run(self, model: str, prompter: Prompter, progress: Progress | None) -> list[Condition]:
        """The model's condition, and after it the fallback's, if that answered any issue."""
        weights = model_digest(model)
        if prompter.strategy == CALIBRATED:
            return [self._calibrated(model, weights, prompter, progress)]
        attempts = self._ask(self.dataset.evaluated, model, weights, prompter, progress)
        own = self._condition(prompter, {name: tried[0] for name, tried in attempts.items()})
        own.digest = weights
        moved = {name: tried[1] for name, tried in attempts.items() if len(tried) > 1}
        if not moved:
            return [own]
        fallback = self._condition(prompter, moved)
        fallback.fallback_for, fallback.digest = model, model_digest(fallback.model)
        return [own, fallback]

    def _calibrated(
        self, model: str, weights: str | None, prompter: Prompter, progress: Progress | None
    ) -> Condition:
        training, folds = calibration_folds(self.dataset)
        tried = self._ask([*training, *self.dataset.evaluated], model, weights, prompter, progress)
        raw = {name: attempt for name, (attempt,) in tried.items()}
        calibrated: dict[str, Attempt] = {}
        for known, asked in folds:
            calibrate = Calibrator(prompter.task, [(raw[each.id], each.label) for each in known])
            calibrated |= {issue.id: calibrate(raw[issue.id]) for issue in asked}
        condition = self._condition(prompter, calibrated)
        condition.digest = weights
        condition.calibration = Fitting(
            training_ids=[issue.id for issue in training],
            folds=len(folds) if len(folds) > 1 else None,
            energy=total_energy([raw[issue.id].energy for issue in training]),
        )
        return condition

    def _ask(
        self,
        issues: Sequence[Issue],
        model: str,
        weights: str | None,
        prompter: Prompter,
        progress: Progress | None,
    ) -> dict[str, list[Attempt]]:
        cases = [
            GoldenExample(issue.id, prompter.messages(issue), {"truth": issue.label})
            for issue in issues
        ]
        # The name covers all that shapes an answer, so that nothing stale is ever resumed.
        identity = digest([model, weights, self.settings, prompter.schema, cases])
        name = f"bench-{prompter.task.name}-{prompter.strategy}-{identity}"
        predictor = Predictor(
            prompter,
            self.meter,
            model,
            seed=self.settings.seed,
            fallback=self.settings.fallback,
            fallback_after_s=self.settings.fallback_after_s,
        )
        truth = Grader(lambda case, reply, truth: bool(reply.output == truth))
        plan = Plan(
            place=RunFolder(self.folder, name),
            cases=cases,
            executor=TrialRunner(predictor, {"truth": truth}),
            reusable=True,
        )
        report = self.experiment.run(plan, progress)
        if gap := _first_gap(report, len(cases)):
            raise Unavailable(
                f"{model} {prompter.strategy} is unfinished: {gap}\n"
                "  Finished calls are stored; add --resume to go on from them."
            )
        return {
            case.id: msgspec.convert(case.trials[0].trace["attempts"], list[Attempt])
            for case in report.cases
        }

    def _condition(self, prompter: Prompter, attempts: dict[str, Attempt]) -> Condition:
        task, issues = prompter.task, self.dataset.evaluated
        covered = [at for at, issue in enumerate(issues) if issue.id in attempts]
        predictions = [
            Prediction.of(attempts[issues[at].id], issues[at].id, task, prompter.strategy)
            for at in covered
        ]
        metrics = score(
            task,
            [issues[at].label for at in covered],
            [prediction.predicted for prediction in predictions],
            [self.reference[at] for at in covered],
        )
        metrics.unreadable_rate = sum(each.status != "ok" for each in predictions) / len(covered)
        shown = (example for at in covered for example in prompter.examples_for(issues[at]))
        return Condition(
            model=predictions[0].model,
            strategy=prompter.strategy,
            metrics=metrics,
            energy=total_energy([attempt.energy for attempt in attempts.values()]),
            latency_s=fsum(each.latency_s for each in predictions) / len(covered),
            stand_in_examples=any(not example.id for example in shown),
            predictions=predictions,
        )


def _first_gap(report: Report, cases: int) -> str | None:
    """Why an issue has no prediction. None where each has one."""
    trials = [trial for case in report.cases for trial in case.trials]
    errors = [trial.error for trial in trials if trial.error]
    if errors:
        return errors[0]
    return None if len(trials) == cases else "the run stopped early"
