"""Evaluate a skill: run the engine without it and with it, and compare the two arms."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.resume import timestamp
from goldgate.engine.scheduler import Progress
from goldgate.engine.trials import TrialRunner
from goldgate.plurals import count
from goldgate.records import GoldenExample, Trial, Verdict, total_usage
from goldgate.sandbox.copies import require_tools
from goldgate.skills import history
from goldgate.skills.arms import MOCK, Arm, Setup, set_up
from goldgate.skills.config import CONFIG_FILE, Config, Flow, load_config
from goldgate.skills.judging import CHECK, CriteriaCheck
from goldgate.skills.report import EvalResult, SkillReport
from goldgate.skills.scoring import paired_test, score_eval
from goldgate.skills.selection import Pairing, select
from goldgate.store.results import Report
from goldgate.system.files.json import digest
from goldgate.system.layout import RunFolder

_MOCKED = "the mock provider ran: no model was called, so these scores measure nothing"
_MOST_REASONS = 10


def evaluate_skill(
    evals: str | Sequence[str] = (),
    skills: str | Sequence[str] = (),
    *,
    folder: str | PathLike[str] = ".",
    trials: int | None = None,
    confirm: bool = False,
    max_trials: int | None = None,
    flow: Flow | None = None,
    concurrency: int | None = None,
    model: str | None = None,
    judge: str | None = None,
    agent_command: str | Sequence[str] | None = None,
    max_steps: int | None = None,
    max_cost: float | None = None,
    allow_host_execution: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
    warn: Callable[[str], None] | None = None,
) -> SkillReport:
    """Do what `goldgate skill run` does, in the project at `folder`. No `evals` means all.

    `warn` gets each of the report's notes before the first call to a model.
    """
    require_tools("`skill run`")
    config = load_config(
        Path(folder),
        trials=trials,
        max_trials=max_trials,
        flow=flow,
        concurrency=concurrency,
        max_steps=max_steps,
        allow_host_execution=allow_host_execution or None,
    )
    notes: list[str] = []
    pairings = select(config, _several(evals), _several(skills), notes)
    past = history.read_history(config.folder, notes)
    setup = set_up(
        config,
        pairings,
        notes,
        model=model,
        judge=judge,
        agent_command=agent_command,
        max_cost=max_cost,
    )
    if not setup.judge:
        why = f"no {CONFIG_FILE} names one"
        if config.settings.provider or model or judge:
            why = "the agent or the judge is `mock`"
        notes.append(
            f"no model is called, since {why}: the mock provider runs, and is kept out of the "
            "history; run `goldgate skill init --provider NAME` to choose a real one"
        )
    if warn:
        for note in notes:
            warn(note)
    with Experiment(resume=resume, max_cost=max_cost) as experiment:
        try:
            arms = _Arms(config, setup, experiment, progress)
            results = arms.compare(pairings, confirm=confirm)
        finally:
            experiment.loop.run(setup.close())
    report = _report(config, results, setup, arms.runs, notes)
    report.reasons += [run.reasons[0] for run in arms.runs.values() if run.counts.skipped_trials]
    history.record(config.folder, report, past)
    return report


def _several(names: str | Sequence[str]) -> Sequence[str]:
    if isinstance(names, str):
        return [names]
    return names


class _Wave(NamedTuple):
    """A wave adds `trials` to each arm of an eval, which has `earlier_trials` already."""

    number: int
    earlier_trials: int
    trials: int


@dataclass
class _Arms:
    """This runs both arms in waves. A later wave adds trials to the evals that are in doubt."""

    config: Config
    setup: Setup
    experiment: Experiment
    progress: Progress | None
    runs: dict[str, Report] = field(default_factory=dict)
    _trials: dict[tuple[str, str], list[Trial]] = field(default_factory=lambda: defaultdict(list))

    def compare(self, pairings: Sequence[Pairing], *, confirm: bool) -> list[EvalResult]:
        """Score each eval, and double its trials for as long as it passes within noise."""
        totals = self._trial_totals()
        results: dict[str, EvalResult] = {}
        for wave, (had, total) in enumerate(pairwise([0, *totals]), 1):
            is_whole = self._run_wave(pairings, _Wave(wave, had, total - had))
            in_doubt = []
            for pairing in pairings:
                name = pairing.eval.name
                must_be_clear = self._must_be_clear(pairing, confirm)
                looks = 1
                if must_be_clear:
                    looks = len(totals)
                baseline = self._trials["baseline", name]
                context = self._trials["context", name]
                results[name] = score_eval(pairing, baseline, context, total, looks)
                if must_be_clear and results[name].passes_in_noise:
                    in_doubt.append(pairing)
            pairings = in_doubt
            if not (pairings and is_whole):  # A resume must come to the same next wave.
                break
        for pairing in pairings:
            result = results[pairing.eval.name]
            result.verdict = "inconclusive"
            result.reasons[0] += f" after {count(len(result.context.trials), 'trial')} an arm"
        return list(results.values())

    def _trial_totals(self) -> list[int]:
        """Return how many trials an arm has after each wave."""
        settings = self.config.settings
        totals = [settings.trials]
        while totals[-1] < settings.max_trials:
            totals.append(min(2 * totals[-1], settings.max_trials))
        return totals

    def _must_be_clear(self, pairing: Pairing, confirm: bool) -> bool:
        """Return True if the eval passes only with a delta that is clear of noise.

        Unless `confirm` is set, two kinds need not: a run of one trial, which asks for no measure
        of noise, and an eval that asks for no gain.
        """
        if not self.setup.judge:
            return False
        if confirm:
            return True
        return self.config.settings.trials > 1 and pairing.eval.criteria.minimum_delta > 0

    def _run_wave(self, pairings: Sequence[Pairing], wave: _Wave) -> bool:
        """Run both arms, and return True if every trial was graded."""
        baseline = self._run_arm("baseline", pairings, wave)
        if baseline.score is None or baseline.counts.agent_calls < len(pairings) * wave.trials:
            return False  # It was halted or all was down: spend no more.
        context = self._run_arm("context", pairings, wave)
        return baseline.verdict == "pass" and context.verdict == "pass"

    def _run_arm(self, arm: str, pairings: Sequence[Pairing], wave: _Wave) -> Report:
        settings = self.config.settings
        by_name = {each.eval.name: each for each in pairings}
        with_skill = arm == "context"
        is_blind = settings.flow == "goldgate"
        agent = Arm(
            by_name,
            self.setup.solver,
            self.setup.shell,
            settings.max_trial_time,
            with_skill=with_skill,
            earlier_trials=wave.earlier_trials,
        )
        check = CriteriaCheck(self.setup.judge, by_name, sees_skill=with_skill or is_blind)
        identity = self.setup.identity | _identity(pairings)
        if not is_blind:
            identity["the flow"] = 1
        purpose = "run"
        run_name = arm
        if wave.number > 1:
            purpose = f"confirmation {wave.number}"
            run_name = f"{arm} {wave.number}"
        plan = Plan(
            place=RunFolder(self.config.folder, f"skill-{arm}"),
            cases=[_case(each) for each in pairings],
            executor=TrialRunner(agent, {CHECK: check.grader()}),
            trials=wave.trials,
            concurrency=settings.concurrency,
            purpose=purpose,
            identity={part: digest(value) for part, value in identity.items()},
        )
        progress = self._progress_of(len(pairings) * wave.trials, is_second=with_skill)
        run = self.experiment.run(plan, progress)
        self.runs[run_name] = run
        for case in run.cases:
            self._trials[arm, case.id] += case.trials
        return run

    def _progress_of(self, arm_trials: int, *, is_second: bool) -> Progress | None:
        """Return a callback that shows one arm's progress as a part of its wave's."""
        progress = self.progress
        if progress is None:
            return None
        end = arm_trials
        if is_second:
            end += arm_trials
        return lambda done, due: progress(end - due + done, 2 * arm_trials)


def _case(pairing: Pairing) -> GoldenExample:
    evaluation = pairing.eval
    return GoldenExample(evaluation.name, evaluation.task, {CHECK: digest(evaluation.criteria)})


def _identity(pairings: Sequence[Pairing]) -> dict[str, object]:
    identity: dict[str, object] = {"the skill": [each.context for each in pairings]}
    if any(each.files for each in pairings):
        identity["the skill's files"] = [each.files for each in pairings]
    for evaluation in (each.eval for each in pairings):
        parts = [evaluation.task, evaluation.criteria, evaluation.files, evaluation.sources]
        identity[f"the eval {evaluation.name}"] = [*parts, evaluation.test_command]
    return identity


def _report(
    config: Config, evals: list[EvalResult], setup: Setup, runs: dict[str, Report], notes: list[str]
) -> SkillReport:
    verdict: Verdict
    if setup.judge:
        judge = setup.judge.identity
        verdict, reasons = _conclude(evals)
    else:
        judge = MOCK
        verdict = "inconclusive"
        reasons = [_MOCKED]
        for each in evals:
            each.verdict = "inconclusive"
            each.reasons = [_MOCKED]
            each.graded = False
    lowered = [each for each in evals if each.graded and (each.delta or 0) < 0]
    lowered.sort(key=lambda each: (each.delta or 0) / each.max_total)
    return SkillReport(
        verdict=verdict,
        reasons=list(reasons),
        notes=notes,
        timestamp=timestamp(),
        model=setup.agent_name,
        judge=judge,
        mock=not setup.judge,
        trials=config.settings.trials,
        flow=config.settings.flow,
        runs={arm: run.run for arm, run in runs.items()},
        usage=total_usage(run.usage for run in runs.values()),
        grading_usage=total_usage(run.grading_usage for run in runs.values()),
        paired=paired_test(evals),
        paired_without_skill_adherence=paired_test(evals, with_adherence=False),
        worse=[each.name for each in lowered],
        evals=evals,
    )


def _conclude(evals: Sequence[EvalResult]) -> tuple[Verdict, list[str]]:
    if len(evals) == 1:
        return evals[0].verdict, evals[0].reasons
    others = [each for each in evals if each.verdict != "pass"]
    headline = f"{len(evals) - len(others)} of {len(evals)} evals pass"
    noisy = sum(each.passes_in_noise for each in evals)
    if noisy:
        headline += f", {noisy} of them within noise"
    reasons = [headline]
    for each in others[:_MOST_REASONS]:
        reasons.append(f"{each.name}: {'; '.join(each.reasons)}")
    if any(each.verdict == "fail" for each in others):
        return "fail", reasons
    if others:
        return "inconclusive", reasons
    return "pass", reasons
