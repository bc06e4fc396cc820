"""A benchmark as a page. It reads nothing but the record, so it regenerates byte for byte."""

from collections import Counter
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from msgspec import to_builtins

from goldgate.bench import tables
from goldgate.bench.dataset import FILE_ORDER
from goldgate.bench.figures import plot_confusion, plot_quality_against_energy
from goldgate.bench.method import describe_method, describe_provenance, fitted_on
from goldgate.bench.results import Benchmark, Reproduction
from goldgate.bench.review import HumanReview, describe_review
from goldgate.bench.tasks import TASKS, TRIAGE
from goldgate.plurals import count
from goldgate.records import Verdict
from goldgate.reports.formats import format_of, write_page
from goldgate.reports.page import Block, Bullets, Figure, Heading, Outcome, Page, Text
from goldgate.system.files.text import replacing

_FULL_FORMATS = ("markdown", "html")
_NEARLY_ALL = 0.9  # One answer to so many issues can score well without reading any.
_ENOUGH_ANSWERS = 10
_ADVISORY = "Predictions are advisory: a person decides each issue's priority or points."


def write_report(
    benchmark: Benchmark, path: str | PathLike[str], *, review: HumanReview | None = None
) -> None:
    """Write the report in the format of the path's extension, with any figures beside it."""
    path = Path(path)
    format = format_of(path)
    page = describe_benchmark(benchmark, format, review)
    if format == "markdown":
        write_figures(page, path.parent)
    with replacing(path) as file:
        write_page(page, format, file)


def write_figures(page: Page, folder: Path) -> None:
    for block in page.blocks:
        if isinstance(block, Figure):
            with replacing(folder / block.file) as file:
                file.write(block.png)


def describe_benchmark(
    benchmark: Benchmark, format: str, review: HumanReview | None = None
) -> Page:
    """The whole report for Markdown and HTML, and for other formats the results alone."""
    full = format in _FULL_FORMATS
    blocks: list[Block] = []
    if full:
        blocks += describe_method(benchmark)
    blocks += [*_data(benchmark, full), *_results(benchmark, full)]
    if full:
        blocks += _errors(benchmark)
    if review:
        blocks += describe_review(review)
    blocks += _reproduction(benchmark.reproduction)
    if full:
        blocks += describe_provenance(benchmark)
    blocks += [Text(_ADVISORY, "dim"), *_energy(benchmark, full)]
    verdict: Verdict | None = None
    if benchmark.reproduction:
        verdict = "pass" if benchmark.reproduction.matches else "fail"
    what = "Issue triage" if benchmark.task == TRIAGE.name else "Story point estimation"
    return Page(
        title=f"{what} on {benchmark.sample.file}",
        subtitle="" if full else f"run {benchmark.run}",
        data=to_builtins(benchmark) | ({"review": review} if review else {}),
        verdict=verdict,
        reasons=list(_findings(benchmark)),
        blocks=blocks,
        outcomes=lambda: _outcomes(benchmark),
    )


def _caveats(benchmark: Benchmark) -> Iterator[str]:
    """What limits the figures."""
    sample = benchmark.sample
    if sample.ordered_by == FILE_ORDER:
        yield "The stories lack readable creation dates, so the file is taken as oldest first."
    if sample.short_classes:
        short = ", ".join(f"{name} has {rows}" for name, rows in sample.short_classes.items())
        yield f"The sample is not balanced: of the {sample.n_per_class} a class, {short}."
    if benchmark.task == TRIAGE.name and 0 in sample.class_counts.values():
        yield "A class with no issue has F1 0, and still counts in macro-F1."
    yield from dict.fromkeys(fitted_on(benchmark))
    if any(condition.stand_in_examples for condition in benchmark.conditions):
        yield "Too few rows lie outside the sample, so some examples are goldgate's invented ones."
    for condition in benchmark.conditions:
        answers = Counter(each.predicted for each in condition.predictions)
        ((answer, times),) = answers.most_common(1)
        if answers.total() >= _ENOUGH_ANSWERS and times >= _NEARLY_ALL * answers.total():
            yield f"{condition.name} predicts {answer} for {times} of {answers.total()} issues."


def _findings(benchmark: Benchmark) -> Iterator[str]:
    if check := benchmark.reproduction:
        outcome = "match" if check.matches else "do not match"
        yield f"The results {outcome} those of run {check.baseline}, within {check.tolerance:g}."
    if benchmark.h1:
        yield benchmark.h1.verdict
    metric, choose = ("macro-F1", max) if benchmark.task == TRIAGE.name else ("MAE", min)
    rival = choose(benchmark.baselines, key=lambda baseline: baseline.metrics.headline)
    for kind, method in (("condition", benchmark.best), ("baseline", rival)):
        if method:
            yield f"The best {kind} is {method.name}, with {metric} {method.metrics.headline:.3f}."
    yield from _caveats(benchmark)


def _data(benchmark: Benchmark, full: bool) -> Iterator[Block]:
    sample = benchmark.sample
    yield from (Heading("Data"), tables.flow_table(sample), tables.distribution_table(sample))
    if full and sample.left_out:
        yield from (Text("The rows that were left out:"), tables.left_out_table(sample.left_out))


def _results(benchmark: Benchmark, full: bool) -> Iterator[Block]:
    task = TASKS[benchmark.task]
    methods = {method.name: method.metrics for method in benchmark.methods}
    yield from (Heading("Results"), tables.metrics_table(task, methods))
    yield from tables.literal_f1_notes(methods)
    yield from (Text(f"Against the {task.reference} baseline:"), tables.tests_table(methods))
    if full and task is TRIAGE:
        yield from (Text("F1 of each class:"), tables.class_f1_table(methods))


def _energy(benchmark: Benchmark, full: bool) -> Iterator[Block]:
    """It comes last, and holds all that a rerun changes."""
    if full or benchmark.conditions:
        yield Heading("Time and energy")
    if full:
        yield Text(f"Run {benchmark.run}, on {benchmark.machine}.")
    if benchmark.conditions:
        yield tables.energy_table(benchmark.conditions)
    if benchmark.conditions and full:
        grid = benchmark.settings.country or "the world on average"
        yield Text(
            "CodeCarbon tracked the whole client machine during each call, offline, with the grid "
            f"of {grid}. Measured energy comes from the processor's counters. Estimated energy is "
            "inferred from load and elapsed time, and is only good for comparing conditions."
        )
        yield plot_quality_against_energy(benchmark)


def _errors(benchmark: Benchmark) -> Iterator[Block]:
    if not (best := benchmark.best):
        return
    yield from (Heading("Confusion matrices"), plot_confusion(benchmark, best))
    for method in benchmark.methods if benchmark.task == TRIAGE.name else benchmark.conditions:
        yield Text(f"{method.name}, with a column for each prediction:")
        yield tables.confusion_table(benchmark, benchmark.predicted_by(method))
    yield Heading("Errors")
    for condition in benchmark.conditions:
        statuses = Counter(each.status for each in condition.predictions if each.status != "ok")
        if statuses:
            kinds = ", ".join(f"{status} {calls}" for status, calls in statuses.items())
            yield Text(
                f"{condition.name}: no valid answer in {count(statuses.total(), 'call')} ({kinds})."
            )
    if (worst := tables.errors_table(benchmark, best)).rows:
        yield from (Text(f"The largest errors of {best.name}:"), worst)
    else:
        yield Text(f"{best.name} made no error.")


def _reproduction(check: Reproduction | None) -> Iterator[Block]:
    if check and (check.differences or check.notes):
        yield Heading(f"Against run {check.baseline}")
        yield Bullets([*check.differences, *check.notes])


def _outcomes(benchmark: Benchmark) -> Iterator[Outcome]:
    if check := benchmark.reproduction:
        yield Outcome(
            "reproduces the baseline",
            "passed" if check.matches else "failed",
            details="\n".join(check.differences),
        )
    for method in benchmark.methods:
        yield Outcome(method.name, "passed", f"{method.metrics.headline:.4f}", group=benchmark.task)
