"""A skill evaluation: two runs of the engine, without and with the skill, and their comparison."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from goldgate.engine.options import Progress, RunOptions
from goldgate.engine.run import run_suite_async
from goldgate.engine.session import timestamp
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
from goldgate.suite.spec import Suite
from goldgate.system.files.json import digest
from goldgate.system.redaction import protect_environment
from goldgate.system.threads import run_blocking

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
    protect_environment()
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
    options = RunOptions(gated=False, resume=resume, max_cost=max_cost, progress=progress)
    runs = run_blocking(_run_arms(config, pairings, rig, options))
    report = _report(config, pairings, rig, runs, notes)
    report.reasons += [run.reasons[0] for run in runs.values() if run.counts.skipped_trials]
    history.record(config.folder, report, past)
    return report


def _several(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


async def _run_arms(
    config: Config, pairings: Sequence[Pairing], rig: Rig, options: RunOptions
) -> dict[str, Report]:
    settings = config.settings
    by_name = {each.eval.name: each for each in pairings}
    check = CriteriaCheck(rig.judge, by_name)
    options = replace(
        options,
        cases=[_case(each) for each in pairings],
        checks={CHECK: check.grader()},
        identity=rig.identity | _identity(pairings),
    )
    each_arm = len(pairings) * settings.trials
    arms = {
        name: Arm(by_name, rig.worker, rig.shell, settings.max_trial_time, with_skill=with_skill)
        for name, with_skill in (("baseline", False), ("context", True))
    }

    async def run(name: str, options: RunOptions) -> Report:
        if show := options.progress:
            end = each_arm if name == "baseline" else 2 * each_arm
            options = replace(
                options, progress=lambda done, due: show(end - due + done, 2 * each_arm)
            )
        suite = Suite(
            path=config.folder / f"skill-{name}.yaml",
            trials=settings.trials,
            concurrency=settings.concurrency,
        )
        return await run_suite_async(suite, replace(options, agent=arms[name]))

    try:
        baseline = await run("baseline", options)
        if baseline.score is None or baseline.counts.agent_calls < each_arm:
            return {"baseline": baseline}  # It was halted or all was down: spend no more.
        spent = arms["baseline"].spent_usd + check.spent_usd
        # The purpose lets `resume` find only the context run that belongs to this baseline run.
        paired = replace(options, spent_usd=spent, purpose=f"after {baseline.run}")
        return {"baseline": baseline, "context": await run("context", paired)}
    finally:
        await rig.close()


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
