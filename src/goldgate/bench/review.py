"""People's validation: a sheet of predictions to check, and what their corrections show."""

from collections.abc import Iterator
from math import ceil
from pathlib import Path

from msgspec import Struct

from goldgate.bench.dataset import shuffle_key
from goldgate.bench.issues import read_label
from goldgate.bench.metrics import score
from goldgate.bench.results import Benchmark, Condition, Metrics
from goldgate.bench.sheets import read_sheet, write_sheet
from goldgate.bench.tables import metrics_table
from goldgate.bench.tasks import FIBONACCI, PRIORITIES, TASKS, TRIAGE, Label
from goldgate.errors import InputError, suggest
from goldgate.plurals import count
from goldgate.reports.page import Block, Heading, Text
from goldgate.reports.wording import percent, table

SAMPLE_SIZE = 20
_SAMPLED = "sampled"
_LEAST_SURE = 0.2
_FAR_APART = 2  # Steps on the scale of answers.


class Agreement(Struct):
    checked: int
    with_model: int
    with_tracker: int


class HumanReview(Struct, kw_only=True):
    """What people said of one condition's predictions. The condition's own metrics never change."""

    task: str
    condition: str
    unchecked: int
    corrections: dict[str, Label]
    sampled: Agreement
    doubtful: Agreement
    model_alone: Metrics
    with_corrections: Metrics


def find_condition(benchmark: Benchmark, name: str | None) -> Condition:
    """The condition of this name, or else the best."""
    if benchmark.best is None:
        raise InputError(f"run {benchmark.run} has no model's predictions", "run it with --model")
    conditions = {condition.name: condition for condition in benchmark.conditions}
    if name and name not in conditions:
        raise InputError(
            f"run {benchmark.run} has no condition `{name}`", suggest(name, conditions)
        )
    return conditions[name] if name else benchmark.best


def export_review(benchmark: Benchmark, condition: Condition, path: Path, sample: int) -> int:
    """Write the doubtful predictions and a random few, and return how many that is.

    The tracker's label is not in the sheet and has no part in the choice, so the check is blind.
    """
    predicted = benchmark.predicted_by(condition)
    shuffled = sorted(predicted, key=lambda name: shuffle_key(benchmark.settings.seed, f"?{name}"))
    doubts = dict(_doubts(benchmark, condition))
    rows = []
    for issue in benchmark.issues:
        reasons = [_SAMPLED * (issue.id in shuffled[:sample]), doubts.get(issue.id)]
        if why := "; ".join(filter(None, reasons)):
            advice = str(predicted[issue.id])
            rows.append([issue.id, issue.title, issue.description, advice, "", why, condition.name])
    header = [
        "id",
        "title",
        "description",
        "advisory_prediction",
        "human_label",
        "why",
        "condition",
    ]
    write_sheet(path, header, rows)
    return len(rows)


def read_review(benchmark: Benchmark, path: Path) -> HumanReview:
    """Set a filled-in sheet beside the predictions that it was made from."""
    task = TASKS[benchmark.task]
    rows = read_sheet(path, ["id", "advisory_prediction", "human_label", "why", "condition"])
    if not rows:
        raise InputError("it has no rows", "write one with `goldgate bench review`", path)
    try:
        condition = find_condition(benchmark, rows[0][1]["condition"])
    except InputError as error:
        raise error.at(path, rows[0][0]) from None
    predicted = benchmark.predicted_by(condition)
    labels: dict[str, Label] = {}
    for line, row in rows:
        if row["condition"] != condition.name or (
            row["advisory_prediction"] != str(predicted.get(row["id"]))
        ):
            cause = f"this row is no prediction of {condition.name} in run {benchmark.run}"
            fix = "name the run that the sheet was made from, and fill in only `human_label`"
            raise InputError(cause, fix, path, line)
        if row["id"] in labels:
            raise InputError(f"`{row['id']}` was checked above", "keep one row", path, line)
        if row["human_label"]:
            labels[row["id"]] = _human_label(benchmark, row["human_label"], path, line)
    truth = {issue.id: issue.truth for issue in benchmark.issues if issue.id in predicted}

    def agreement(names: list[str]) -> Agreement:
        checked = [name for name in names if name in labels]
        agreed = (
            sum(side[name] == labels[name] for name in checked) for side in (predicted, truth)
        )
        return Agreement(len(checked), *agreed)

    corrected = score(task, list(truth.values()), [labels.get(n, predicted[n]) for n in truth])
    unread = sum(each.status != "ok" and each.id not in labels for each in condition.predictions)
    corrected.unreadable_rate = unread / len(truth)
    return HumanReview(
        task=task.name,
        condition=condition.name,
        unchecked=len(rows) - len(labels),
        corrections={name: label for name, label in labels.items() if label != predicted[name]},
        sampled=agreement([row["id"] for _, row in rows if _SAMPLED in row["why"]]),
        doubtful=agreement([row["id"] for _, row in rows if row["why"] != _SAMPLED]),
        model_alone=condition.metrics,
        with_corrections=corrected,
    )


def describe_review(review: HumanReview) -> list[Block]:
    groups = {"Sampled at random": review.sampled, "Doubtful": review.doubtful}
    rows = []
    for name, group in groups.items():
        row = {"Predictions": name, "Checked": str(group.checked)}
        for side, agreed in (("model", group.with_model), ("tracker", group.with_tracker)):
            row[f"Agree with the {side}"] = percent(
                agreed / group.checked if group.checked else None
            )
        rows.append(row)
    sides = {"the model alone": review.model_alone, "with corrections": review.with_corrections}
    return [
        Heading("Human validation"),
        Text(
            f"People corrected {count(len(review.corrections), 'prediction')} of "
            f"{review.condition}, and left {count(review.unchecked, 'row')} of the sheet blank. "
            "No other figure in this report includes their corrections."
        ),
        table(rows),
        metrics_table(TASKS[review.task], sides),
    ]


def _doubts(benchmark: Benchmark, condition: Condition) -> Iterator[tuple[str, str]]:
    """Predictions that are unreadable, the least sure, or far from most methods that read them."""
    others = [
        benchmark.predicted_by(method)
        for method in benchmark.methods
        if method is not condition and method.name not in ("majority", "mean", "median")
    ]
    rated = [(each.confidence, each.id) for each in condition.predictions if each.confidence]
    unsure = {name: share for share, name in sorted(rated)[: ceil(_LEAST_SURE * len(rated))]}
    for prediction in condition.predictions:
        opinions = [other[prediction.id] for other in others if prediction.id in other]
        steps = [_step(label) for label in opinions if label != TRIAGE.unreadable]
        if prediction.status != "ok":
            yield prediction.id, f"no valid answer ({prediction.status})"
            continue
        far = sum(abs(step - _step(prediction.predicted)) >= _FAR_APART for step in steps)
        if far and 2 * far >= len(steps):
            yield prediction.id, f"far from {far} of {len(steps)} other methods"
        elif prediction.id in unsure:
            yield prediction.id, f"low confidence ({percent(unsure[prediction.id])})"


def _step(label: Label) -> int:
    if isinstance(label, str):
        return PRIORITIES.index(label)
    return min(range(len(FIBONACCI)), key=lambda at: abs(FIBONACCI[at] - label))


def _human_label(benchmark: Benchmark, cell: str, path: Path, line: int) -> Label:
    task = TASKS[benchmark.task]
    # The four classes mean themselves, even where the tracker's `Critical` was mapped to High.
    names = benchmark.sample.priority_map | {name.casefold(): name for name in PRIORITIES}
    try:
        return read_label(task, cell, names)
    except ValueError as reason:
        fix = f"write one of {', '.join(map(str, task.answers))}, or leave it empty"
        raise InputError(str(reason), fix, path, line) from None
