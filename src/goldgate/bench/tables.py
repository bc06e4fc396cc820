"""The tables of a benchmark's report."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import UNSET

from goldgate.bench.dataset import Sample
from goldgate.bench.issues import LeftOut
from goldgate.bench.results import Benchmark, Condition, Metrics
from goldgate.bench.tasks import PRIORITIES, TASKS, TRIAGE, Label, Task
from goldgate.reports.page import Table, Text
from goldgate.reports.wording import one_line, p_value, percent, table

_WORST_ERRORS = 10


def metrics_table(task: Task, methods: Mapping[str, Metrics]) -> Table:
    if task is TRIAGE:
        shown = {"Macro-F1": "f1_macro", "Precision": "precision", "Recall": "recall"}
    else:
        shown = {"MAE": "mae", "RMSE": "rmse"}
    rows = []
    for name, metrics in methods.items():
        row = {"Method": name, "n": str(metrics.n)}
        for column, key in shown.items():
            row[column] = _with_interval(metrics, key, getattr(metrics, key))
        row["Unreadable"] = percent(metrics.unreadable_rate)
        rows.append(row)
    return table(rows)


def literal_f1_notes(methods: Mapping[str, Metrics]) -> list[Text]:
    """Where scikit-learn's default gives another macro-F1 than the mean over the four classes."""
    figures = [
        f"{name} {literal:.3f}"
        for name, each in methods.items()
        if (literal := each.f1_macro_sklearn) is not UNSET and abs(literal - each.headline) > 1e-9
    ]
    rule = 'f1_score(average="macro") goes by the labels that occur, Unknown among them, and gives'
    return [Text(f"{rule}: {', '.join(figures)}.")] if figures else []


def tests_table(methods: Mapping[str, Metrics]) -> Table:
    rows = [
        {
            "Method": name,
            "W": f"{metrics.wilcoxon_stat:.1f}",
            "p": p_value(metrics.p_value),
            "p (Holm)": "-" if metrics.p_holm is None else p_value(metrics.p_holm),
            "r": _with_interval(metrics, "effect_r", metrics.effect_r or 0.0),
        }
        for name, metrics in methods.items()
        if metrics.p_value is not None
    ]
    return table(rows)


def class_f1_table(methods: Mapping[str, Metrics]) -> Table:
    rows = []
    for name, metrics in methods.items():
        row = {"Method": name}
        for label, f1 in (metrics.f1_per_class or {}).items():
            row[label] = _with_interval(metrics, f"f1_{label}", f1)
        rows.append(row)
    return table(rows)


def energy_table(conditions: Sequence[Condition]) -> Table:
    rows = [
        {
            "Condition": each.name,
            "Mean s": f"{each.latency_s:.2f}",
            "Max s": f"{max(prediction.latency_s for prediction in each.predictions):.2f}",
            "Wh": f"{each.energy.energy_wh:.3g}",
            "g CO2eq": f"{each.energy.emissions_gco2:.3g}",
            "g an issue": f"{each.energy.emissions_gco2 / each.metrics.n:.3g}",
            "Energy is": each.energy.source,
        }
        for each in conditions
    ]
    return table(rows)


def flow_table(sample: Sample) -> Table:
    """Every row of the file, from the export to the sample, as a PRISMA diagram has it."""
    reasons = Counter(row.reason for row in sample.left_out)
    steps = [
        ("In the file", sample.rows),
        *((f"Left out: {reason}", rows) for reason, rows in reasons.most_common()),
        ("Usable", sample.usable),
        ("For examples and for training baselines", sample.training),
    ]
    if unused := sample.usable - sample.training - len(sample.ids):
        steps.append(("Not used: the validation split, and any not drawn", unused))
    steps.append(("Evaluated", len(sample.ids)))
    return table({"Step": step, "Rows": f"{rows:,}"} for step, rows in steps)


def distribution_table(sample: Sample) -> Table:
    rows = [
        {
            "Label": name,
            "Usable": f"{usable:,}",
            "Evaluated": f"{sample.class_counts.get(name, 0):,}",
        }
        for name, usable in sample.class_distribution.items()
    ]
    return table(rows)


def left_out_table(left_out: Sequence[LeftOut]) -> Table:
    lines = defaultdict(list)
    for row in left_out:
        lines[row.reason].append(str(row.line))
    return table({"Reason": reason, "Lines": ", ".join(at)} for reason, at in lines.items())


def confusion(
    benchmark: Benchmark, predicted: Mapping[str, Label]
) -> tuple[list[str], dict[str, list[int]]]:
    """The predicted labels, and for each true label how often each was predicted."""
    task = TASKS[benchmark.task]
    pairs = Counter(
        (issue.truth, predicted[issue.id]) for issue in benchmark.issues if issue.id in predicted
    )
    said = list(dict.fromkeys([*task.answers, task.unreadable]))
    true = PRIORITIES if task is TRIAGE else sorted({truth for truth, _ in pairs})
    rows = {str(truth): [pairs[truth, label] for label in said] for truth in true}
    return list(map(str, said)), rows


def confusion_table(benchmark: Benchmark, predicted: Mapping[str, Label]) -> Table:
    labels, counts = confusion(benchmark, predicted)
    rows = []
    for truth, numbers in counts.items():
        row = {"True": truth}
        for label, number in zip(labels, numbers, strict=True):
            row[label] = str(number)
        rows.append(row)
    return table(rows)


def errors_table(benchmark: Benchmark, condition: Condition) -> Table:
    """The predictions that lie furthest from the truth. An unreadable class is furthest of all."""
    task, predicted = TASKS[benchmark.task], benchmark.predicted_by(condition)
    wrong = [issue for issue in benchmark.issues if predicted[issue.id] != issue.truth]
    wrong.sort(key=lambda issue: -task.distance(issue.truth, predicted[issue.id]))
    rows = [
        {
            "Issue": issue.id,
            "Title": one_line(issue.title, 100),
            "True": str(issue.truth),
            "Predicted": str(predicted[issue.id]),
        }
        for issue in wrong[:_WORST_ERRORS]
    ]
    return table(rows)


def _with_interval(metrics: Metrics, name: str, value: float) -> str:
    low, high = metrics.intervals[name]
    return f"{value:z.3f} [{low:z.2f}, {high:z.2f}]"
