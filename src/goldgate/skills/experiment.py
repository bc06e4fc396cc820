"""A skill evaluation: two runs of the engine, without and with the skill, and their comparison."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

from goldgate.engine.experiment import Experiment
from goldgate.engine.plan import Plan
from goldgate.engine.resume import timestamp
from goldgate.engine.scheduler import Progress
from goldgate.engine.trials import TrialRunner
from goldgate.records import GoldenExample, Verdict, total_usage
from goldgate.skills import history
from goldgate.skills.attempt import Arm
from goldgate.skills.config import CONFIG_FILE, Config, load_config
from goldgate.skills.judging import CHECK, CriteriaCheck
from goldgate.skills.results import EvalResult, SkillReport
from goldgate.skills.rig import MOCK, Rig, build_rig
from goldgate.skills.scoring import paired_test, score_eval
from goldgate.skills.selection import Pairing, select
from goldgate.skills.workspace import require_tools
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
    require_tools()
    config = load_config(
        Path(folder),
        trials=trials,
        concurrency=concurrency,
        max_steps=max_steps,
        allow_host_execution=allow_host_execution or None,
    )
    notes: list[str] = []
    pairings = select(config, _several(evals), _several(skills), notes)
    past = history.read_history(config.folder, notes)
    rig = build_rig(
        config,
        pairings,
        notes,
        model=model,
        judge=judge,
        agent_command=agent_command,
        max_cost=max_cost,
    )
    if not rig.judge:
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
            runs = _run_arms(config, pairings, rig, experiment, progress)
        finally:
            experiment.loop.run(rig.close())
    report = _report(config, pairings, rig, runs, notes)
    report.reasons += [run.reasons[0] for run in runs.values() if run.counts.skipped_trials]
    history.record(config.folder, report, past)
    return report


def _several(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _run_arms(
    config: Config,
    pairings: Sequence[Pairing],
    rig: Rig,
    experiment: Experiment,
    progress: Progress | None,
) -> dict[str, Report]:
    settings = config.settings
    by_name = {each.eval.name: each for each in pairings}
    checks = {CHECK: CriteriaCheck(rig.judge, by_name).grader()}
    identity = rig.identity | _identity(pairings)
    each_arm = len(pairings) * settings.trials

    def run(name: str, *, with_skill: bool) -> Report:
        arm = Arm(by_name, rig.solver, rig.shell, settings.max_trial_time, with_skill=with_skill)
        plan = Plan(
            place=RunFolder(config.folder, f"skill-{name}"),
            cases=[_case(each) for each in pairings],
            executor=TrialRunner(arm, checks),
            trials=settings.trials,
            concurrency=settings.concurrency,
            identity={part: digest(value) for part, value in identity.items()},
        )
        end = 2 * each_arm if with_skill else each_arm
        return experiment.run(
            plan, progress and (lambda done, due: progress(end - due + done, 2 * each_arm))
        )

    baseline = run("baseline", with_skill=False)
    if baseline.score is None or baseline.counts.agent_calls < each_arm:
        return {"baseline": baseline}  # It was halted or all was down: spend no more.
    return {"baseline": baseline, "context": run("context", with_skill=True)}


def _case(pairing: Pairing) -> GoldenExample:
    evaluation = pairing.eval
    return GoldenExample(evaluation.name, evaluation.task, {CHECK: digest(evaluation.criteria)})


def _identity(pairings: Sequence[Pairing]) -> dict[str, object]:
    identity: dict[str, object] = {"the skill": [each.context for each in pairings]}
    for evaluation in (each.eval for each in pairings):
        parts = [evaluation.task, evaluation.criteria, evaluation.files, evaluation.sources]
        identity[f"the eval {evaluation.name}"] = [*parts, evaluation.test_command]
    return identity


def _report(
    config: Config, pairings: Sequence[Pairing], rig: Rig, runs: dict[str, Report], notes: list[str]
) -> SkillReport:
    trials = {(arm, case.id): case.trials for arm, run in runs.items() for case in run.cases}
    evals = [
        score_eval(
            each,
            trials["baseline", each.eval.name],
            trials.get(("context", each.eval.name), []),
            config.settings.trials,
        )
        for each in pairings
    ]
    if not rig.judge:
        for each in evals:
            each.verdict, each.reasons = "inconclusive", [_MOCKED]
    verdict, reasons = _conclude(evals) if rig.judge else ("inconclusive", [_MOCKED])
    paired = paired_test(evals)
    lowered = [each for each in evals if each.verdict != "inconclusive" and (each.delta or 0) < 0]
    return SkillReport(
        verdict=verdict,
        reasons=list(reasons),
        notes=notes,
        timestamp=timestamp(),
        model=rig.agent_name,
        judge=rig.judge.identity if rig.judge else MOCK,
        mock=not rig.judge,
        trials=config.settings.trials,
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
    reasons += [f"{each.name}: {'; '.join(each.reasons)}" for each in short[:_MOST_REASONS]]
    if any(each.verdict == "fail" for each in short):
        return "fail", reasons
    return "inconclusive" if short else "pass", reasons
