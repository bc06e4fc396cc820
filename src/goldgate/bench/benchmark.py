"""A whole benchmark: the baselines, every model with every strategy, and the verdict."""

import os
import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from msgspec.structs import replace

from goldgate.bench.baselines import run_baselines
from goldgate.bench.conditions import Bench
from goldgate.bench.dataset import Dataset, prepare_dataset
from goldgate.bench.energy import EnergyMeter, check_country
from goldgate.bench.examples import Examples
from goldgate.bench.masking import excerpt
from goldgate.bench.metrics import decide_h1, with_holm
from goldgate.bench.predictor import DEFAULT_MODELS, FALLBACK_AFTER_S, FALLBACK_MODEL
from goldgate.bench.prompting import DESCRIPTION_CHARS, TITLE_CHARS, Prompter
from goldgate.bench.reproduction import TOLERANCE, check_amount, check_reproduction
from goldgate.bench.results import Benchmark, Condition, Evaluated, Settings
from goldgate.bench.stored import open_benchmark, save_benchmark
from goldgate.bench.tasks import TRIAGE, find_task
from goldgate.engine.experiment import Experiment
from goldgate.engine.scheduler import Progress
from goldgate.errors import InputError, missing_extra
from goldgate.system.files.json import digest
from goldgate.version import __version__

_LIBRARIES = ("codecarbon", "matplotlib", "numpy", "pandas", "scikit-learn", "scipy", "seaborn")

Watcher = Callable[[str], AbstractContextManager[Progress | None]]
"""Given a condition's name, it follows that condition's progress."""


def run_benchmark(
    task: str,
    dataset_path: str | os.PathLike[str],
    models: Sequence[str] = DEFAULT_MODELS,
    strategies: Sequence[str] = (),
    *,
    n_per_class: int | None = None,
    balanced: bool = False,
    seed: int = 42,
    priority_map: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    description_chars: int = DESCRIPTION_CHARS,
    fallback: str | None = FALLBACK_MODEL,
    fallback_after_s: float = FALLBACK_AFTER_S,
    country: str | None = None,
    resume: bool = False,
    baseline: str | os.PathLike[str] | None = None,
    tolerance: float = TOLERANCE,
    folder: str | os.PathLike[str] = ".",
    watch: Watcher = lambda name: nullcontext(),
) -> Benchmark:
    """Run `triage` or `estimation`, by default with every strategy but `calibrated`.

    With no models it runs the baselines alone. Calls are stored under `folder` as they finish.
    Raises Unavailable if any could not be made.
    """
    spec, versions = find_task(task), _versions()
    check_amount("the tolerance", tolerance)
    check_amount("the time before the fallback", fallback_after_s)
    earlier = open_benchmark(os.fspath(baseline), Path(folder)) if baseline else None
    settings = Settings(
        seed=seed,
        description_chars=description_chars,
        fallback=fallback,
        fallback_after_s=fallback_after_s,
        country=check_country(country),
    )
    dataset = prepare_dataset(
        Path(dataset_path), spec, n_per_class, seed, priority_map, columns, balanced
    )
    examples = Examples(spec, dataset.spare, seed)
    prompters = [
        Prompter(spec, strategy, examples, description_chars)
        for strategy in _distinct(strategies) or spec.default_strategies
    ]
    baselines = run_baselines(dataset)
    reference = next(each.predictions for each in baselines if each.name == spec.reference)
    conditions: list[Condition] = []
    if models:
        with Experiment(resume=resume) as experiment:
            meter = EnergyMeter(country)
            bench = Bench(dataset, settings, reference, meter, Path(folder), experiment)
            # Model by model, so that the server loads each one once.
            for model in _distinct([name.removeprefix("ollama/") for name in _distinct(models)]):
                for prompter in prompters:
                    with watch(f"{model} {prompter.strategy}") as progress:
                        conditions += bench.run(model, prompter, progress)
    benchmark = Benchmark(
        run=f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(2).hex()}",
        task=spec.name,
        settings=settings,
        versions=versions,
        machine=f"{platform.system()} {platform.machine()}, {os.cpu_count()} logical cores",
        h1=None,
        sample=dataset.sample,
        conditions=[],
        baselines=baselines,
        issues=_evaluated(dataset),
    )
    benchmark = _concluded(benchmark, conditions)
    if earlier:
        benchmark.reproduction = check_reproduction(benchmark, earlier, tolerance)
    return save_benchmark(benchmark, Path(folder))


def combine(benchmarks: Sequence[Benchmark]) -> Benchmark:
    """Runs on one sample as one, with Holm's correction and H1 over all of their conditions."""
    first, *others = benchmarks
    if not others:
        return first
    conditions = list(first.conditions)
    for other in others:
        for part in ("task", "sample", "settings", "versions", "machine"):
            if getattr(other, part) != getattr(first, part):
                cause = f"the runs {first.run} and {other.run} differ in their {part}"
                raise InputError(cause, "report on them one at a time")
        for name in {each.name for each in conditions} & {each.name for each in other.conditions}:
            raise InputError(f"two of the runs have the condition {name}", "leave one run out")
        conditions += other.conditions
    run = f"{first.run}-with-{digest([other.run for other in others])[:4]}"
    return _concluded(replace(first, run=run, reproduction=None), conditions)


def _concluded(benchmark: Benchmark, conditions: list[Condition]) -> Benchmark:
    conditions = with_holm(conditions)
    whole = {each.name: each.metrics for each in conditions if not each.fallback_for}
    h1 = decide_h1(whole) if whole and benchmark.task == TRIAGE.name else None
    return replace(benchmark, conditions=conditions, h1=h1)


def _versions() -> dict[str, str]:
    """Asked for first, so that a missing library is not found out after hours of calls."""
    try:
        libraries = {name: version(name) for name in _LIBRARIES}
    except PackageNotFoundError as error:
        raise missing_extra("bench", error) from error
    return {"goldgate": __version__, "python": platform.python_version(), **libraries}


def _evaluated(dataset: Dataset) -> list[Evaluated]:
    return [
        Evaluated(
            issue.id,
            excerpt(issue.title, issue, TITLE_CHARS),
            excerpt(issue.description, issue, DESCRIPTION_CHARS),
            issue.label,
        )
        for issue in dataset.evaluated
    ]


def _distinct(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))
