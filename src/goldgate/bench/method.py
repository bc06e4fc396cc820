"""The report's account of how the figures were obtained, as a paper needs it."""

from collections.abc import Iterator

from goldgate.bench.metrics import H1_MINIMUM_F1
from goldgate.bench.prompting import REASONING_CHARS
from goldgate.bench.results import Benchmark
from goldgate.bench.tasks import CALIBRATED, PRIORITIES, TASKS, TRIAGE
from goldgate.plurals import count
from goldgate.reports.page import Block, Bullets, Code, Heading, Text
from goldgate.reports.wording import table
from goldgate.stats.intervals import RESAMPLES
from goldgate.stats.power import ALPHA

_STRATEGIES = {
    "zero-shot": "the instructions and the issue",
    "few-shot-3": "the same three solved examples before every issue",
    "few-shot-6": "the same six solved examples before every issue",
    "cot": f"no examples; the model writes up to {REASONING_CHARS} characters of reasoning first",
    "similar": "the titles and labels of the three past issues that are nearest by TF-IDF",
    CALIBRATED: (
        "no examples; a logistic regression maps the answers' log-probabilities to the true label"
    ),
}


def describe_method(benchmark: Benchmark) -> list[Block]:
    blocks: list[Block] = [Heading("Method"), Text(_sampling(benchmark))]
    if benchmark.conditions:
        strategies = dict.fromkeys(condition.strategy for condition in benchmark.conditions)
        blocks += [
            Text(_prompting(benchmark)),
            Code(TASKS[benchmark.task].instructions),
            Text("The strategies:"),
            Bullets([f"{name}: {_STRATEGIES.get(name, '')}" for name in strategies]),
            *map(Text, dict.fromkeys(fitted_on(benchmark))),
        ]
    return [
        *blocks,
        Text("The baselines:"),
        Bullets([f"{baseline.name}: {baseline.method}" for baseline in benchmark.baselines]),
        Text(_statistics(benchmark)),
    ]


def fitted_on(benchmark: Benchmark) -> Iterator[str]:
    for fit in (each.calibration for each in benchmark.conditions if each.calibration):
        rows = f"{count(len(fit.training_ids), 'row')} outside the sample"
        if fit.folds:
            yield (
                f"`{CALIBRATED}` is cross-fitted, as the file has too few rows to spare: each of "
                f"{fit.folds} folds of the sample is predicted from the other folds and {rows}."
            )
        else:
            yield f"`{CALIBRATED}` is fitted on {rows}, and on no evaluated row."


def describe_provenance(benchmark: Benchmark) -> list[Block]:
    digests = {each.model: each.digest or "unknown" for each in benchmark.conditions}
    items = {f"SHA-256 of {benchmark.sample.file}": benchmark.sample.sha256}
    items |= {f"Digest of {model}": digest for model, digest in digests.items()}
    items |= benchmark.versions
    rows = [{"Item": item, "Value": value} for item, value in items.items()]
    return [Heading("Provenance"), table(rows)]


def _sampling(benchmark: Benchmark) -> str:
    sample = benchmark.sample
    drawn = f"in the order of the SHA-256 of the seed ({sample.seed}) and the issue's id"
    if benchmark.task == TRIAGE.name:
        mapped = "; ".join(
            f"{', '.join(names)} to {target}"
            for target in PRIORITIES
            if (names := [name for name, to in sample.priority_map.items() if to == target])
        )
        return (
            f"Priority names in {sample.file} were mapped to four classes: {mapped}. "
            f"Up to {sample.n_per_class} issues of each class were drawn {drawn}."
        )
    if sample.ordered_by is None:
        return (
            f"Up to {sample.n_per_class} stories of each value of the Fibonacci scale were drawn "
            f"from all of {sample.file}, {drawn}. The others are for training, older or not."
        )
    limit = f", up to {sample.n_per_class} of each value, {drawn}" if sample.n_per_class else ""
    return (
        f"The stories of {sample.file} were split in time, by their {sample.ordered_by}. The "
        f"first 60% are for training, and the last 20% were evaluated{limit}. True story points "
        "were kept as they are, on the Fibonacci scale or not."
    )


def _prompting(benchmark: Benchmark) -> str:
    settings, task = benchmark.settings, TASKS[benchmark.task]
    fallback = "No call went to a fallback model."
    if any(condition.fallback_for for condition in benchmark.conditions):
        fallback = (
            f"A call that took over {settings.fallback_after_s:g} s counts as unreadable too, and "
            f"went to {settings.fallback}, whose answers form a condition of their own."
        )
    return (
        f"Models were called through Ollama, one issue at a time, at temperature "
        f"{settings.temperature:g} and seed {settings.seed}. They saw an issue's title and the "
        f"first {settings.description_chars} characters of its description, with e-mail "
        "addresses, user mentions, issue keys and stated labels masked. No example was an "
        "evaluated issue. Answers were constrained to a JSON Schema and validated against it. An "
        f"unreadable answer counts as {task.unreadable} in every metric. {fallback} "
        "The instructions were:"
    )


def _statistics(benchmark: Benchmark) -> str:
    if benchmark.task == TRIAGE.name:
        paired = "Each issue's correctness was paired with the keyword heuristic's"
        closing = (
            " F1, precision and recall are means over the four classes. H1 holds when a condition "
            f"has macro-F1 of at least {H1_MINIMUM_F1}, a corrected p under {ALPHA}, and is the "
            "better side of that test."
        )
    else:
        paired, closing = "Each story's absolute error was paired with the median's", ""
    return (
        f"{paired} in a two-sided Wilcoxon signed-rank test, without the pairs that tie. The "
        "p-values of the model conditions were corrected by Holm's method. The effect size is "
        "r = Z / sqrt(N), with N all pairs, and is positive where the method is the better side. "
        f"Brackets are 95% percentile intervals from {RESAMPLES:,} bootstrap resamples.{closing}"
    )
