"""A skill evaluation: two runs of the engine, without and with the skill, and their comparison."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from os import PathLike
from pathlib import Path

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
        named = config.settings.provider or model or judge
        why = "the agent or the judge is `mock`" if named else f"no {CONFIG_FILE} names one"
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
            results = arms.compare(pairings, confirm=confirm and bool(setup.judge))
        finally:
            experiment.loop.run(setup.close())
    report = _report(config, results, setup, arms.runs, notes)
    report.reasons += [run.reasons[0] for run in arms.runs.values() if run.counts.skipped_trials]
    history.record(config.folder, report, past)
    return report


def _several(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


@dataclass
class _Arms:
    config: Config
    setup: Setup
    experiment: Experiment
    progress: Progress | None
    runs: dict[str, Report] = field(default_factory=dict)
    _trials: dict[tuple[str, str], list[Trial]] = field(default_factory=lambda: defaultdict(list))

    def compare(self, pairings: Sequence[Pairing], *, confirm: bool) -> list[EvalResult]:
        """To `confirm`, the trials of each eval that passes within noise are doubled."""
        settings = self.config.settings
        totals = [settings.trials]
        while confirm and totals[-1] < settings.max_trials:
            totals.append(min(2 * totals[-1], settings.max_trials))
        results: dict[str, EvalResult] = {}
        for wave, (had, total) in enumerate(pairwise([0, *totals]), 1):
            is_whole = self._run_wave(pairings, total - had, wave)
            for each in pairings:
                name = each.eval.name
                both = self._trials["baseline", name], self._trials["context", name]
                results[name] = score_eval(each, *both, total, looks=len(totals))
            pairings = [each for each in pairings if results[each.eval.name].passes_in_noise]
            if not (pairings and is_whole):  # A resume must come to the same next wave.
                break
        for result in (results[each.eval.name] for each in pairings if confirm):
            result.verdict = "inconclusive"
            result.reasons[0] += f" after {count(len(result.context.trials), 'trial')} an arm"
        return [*results.values()]

    def _run_wave(self, pairings: Sequence[Pairing], trials: int, wave: int) -> bool:
        """Whether every trial was graded."""
        baseline = self._run("baseline", pairings, trials, wave)
        if baseline.score is None or baseline.counts.agent_calls < len(pairings) * trials:
            return False  # It was halted or all was down: spend no more.
        return baseline.verdict == self._run("context", pairings, trials, wave).verdict == "pass"

    def _run(self, arm: str, pairings: Sequence[Pairing], trials: int, wave: int) -> Report:
        settings, setup, progress = self.config.settings, self.setup, self.progress
        by_name = {each.eval.name: each for each in pairings}
        with_skill, is_fair = arm == "context", settings.flow == "goldgate"
        agent = Arm(
            by_name, setup.solver, setup.shell, settings.max_trial_time, with_skill=with_skill
        )
        check = CriteriaCheck(setup.judge, by_name, sees_skill=with_skill or is_fair)
        identity = setup.identity | _identity(pairings) | ({} if is_fair else {"the flow": 1})
        plan = Plan(
            place=RunFolder(self.config.folder, f"skill-{arm}"),
            cases=[_case(each) for each in pairings],
            executor=TrialRunner(agent, {CHECK: check.grader()}),
            trials=trials,
            concurrency=settings.concurrency,
            purpose="run" if wave == 1 else f"confirmation {wave}",
            identity={part: digest(value) for part, value in identity.items()},
        )
        each_arm = len(pairings) * trials
        end = 2 * each_arm if with_skill else each_arm
        run = self.experiment.run(
            plan, progress and (lambda done, due: progress(end - due + done, 2 * each_arm))
        )
        self.runs[arm if wave == 1 else f"{arm} {wave}"] = run
        for case in run.cases:
            self._trials[arm, case.id] += case.trials
        return run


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
    if not setup.judge:
        for each in evals:
            each.verdict, each.reasons = "inconclusive", [_MOCKED]
    verdict, reasons = _conclude(evals) if setup.judge else ("inconclusive", [_MOCKED])
    paired = paired_test(evals)
    lowered = [each for each in evals if each.verdict != "inconclusive" and (each.delta or 0) < 0]
    return SkillReport(
        verdict=verdict,
        reasons=list(reasons),
        notes=notes,
        timestamp=timestamp(),
        model=setup.agent_name,
        judge=setup.judge.identity if setup.judge else MOCK,
        mock=not setup.judge,
        trials=config.settings.trials,
        flow=config.settings.flow,
        runs={arm: run.run for arm, run in runs.items()},
        usage=total_usage(run.usage for run in runs.values()),
        grading_usage=total_usage(run.grading_usage for run in runs.values()),
        paired=paired,
        paired_without_skill_adherence=paired_test(evals, with_adherence=False),
        worse=[each.name for each in sorted(lowered, key=lambda e: (e.delta or 0) / e.max_total)],
        evals=evals,
    )


def _conclude(evals: Sequence[EvalResult]) -> tuple[Verdict, list[str]]:
    if len(evals) == 1:
        return evals[0].verdict, evals[0].reasons
    short = [each for each in evals if each.verdict != "pass"]
    reasons = [f"{len(evals) - len(short)} of {len(evals)} evals pass"]
    if noisy := sum(each.passes_in_noise for each in evals):
        reasons[0] += f", {noisy} of them within noise"
    reasons += [f"{each.name}: {'; '.join(each.reasons)}" for each in short[:_MOST_REASONS]]
    if any(each.verdict == "fail" for each in short):
        return "fail", reasons
    return "inconclusive" if short else "pass", reasons
