"""The metrics of predictions that were made anywhere."""

from collections.abc import Iterable, Mapping
from io import BytesIO
from statistics import median, mode
from typing import Any

from msgspec import to_builtins

from goldgate.bench.issues import read_label
from goldgate.bench.metrics import decide_h1, score
from goldgate.bench.tables import literal_f1_notes, metrics_table, tests_table
from goldgate.bench.tasks import PRIORITIES, TRIAGE, Label, Task, find_task, priority_table
from goldgate.errors import InputError
from goldgate.reports.formats import write_page
from goldgate.reports.page import Block, Page, Text


def evaluate(
    predictions: Iterable[Any],
    ground_truth: Iterable[Any],
    task: str,
    *,
    baseline: Iterable[Any] | None = None,
    priority_map: Mapping[str, str] | None = None,
) -> tuple[dict[str, Any], str]:
    """Return the metrics, and a Markdown report of them.

    A prediction is an agent's result or a bare label. The Wilcoxon test is against the
    `baseline`'s predictions of the same issues, and with them triage's metrics also have `h1`.
    By default it is against the best constant answer: the truth's commonest class, or its median.
    """
    spec, priorities = find_task(task), priority_table(priority_map)
    truth = [_truth(spec, value, priorities) for value in ground_truth]
    if not truth:
        raise InputError("there is nothing to evaluate", "pass at least one true label")
    read = _read(spec, predictions, priorities, len(truth))
    if baseline is None:
        constant = mode(truth) if spec is TRIAGE else median(map(float, truth))
        kind = "commonest true class" if spec is TRIAGE else "median of the true points"
        reference, against = [constant] * len(truth), f"always {constant}, the {kind}"
    else:
        reference = [label for label, _ in _read(spec, baseline, priorities, len(truth))]
        against = "the given predictions"
    metrics = score(spec, truth, [label for label, _ in read], reference)
    metrics.unreadable_rate = sum(not readable for _, readable in read) / len(read)
    metrics.p_holm = metrics.p_value
    result: dict[str, Any] = to_builtins(metrics) | {"baseline": against}
    reasons = []
    if baseline is not None and spec is TRIAGE:
        h1 = decide_h1({"the model": metrics})
        result["h1"] = h1.holds
        reasons.append(h1.verdict)
    methods = {"the model": metrics}
    blocks: list[Block] = [metrics_table(spec, methods), *literal_f1_notes(methods)]
    blocks += [Text(f"Against the baseline, which is {against}:"), tests_table(methods)]
    page = Page(title=f"Metrics for {task}", data=result, reasons=reasons, blocks=blocks)
    write_page(page, "markdown", report := BytesIO())
    return result, report.getvalue().decode()


def _truth(task: Task, value: Any, priorities: Mapping[str, str]) -> Label:
    try:
        return read_label(task, str(value).strip(), priorities)
    except ValueError as reason:
        fix = "leave that issue out, or map its name with `priority_map`"
        raise InputError(f"a true label is of no use: {reason}", fix) from None


def _read(
    task: Task, predictions: Iterable[Any], priorities: Mapping[str, str], wanted: int
) -> list[tuple[Label, bool]]:
    """Each prediction's label, and whether it was readable."""
    rows = [
        each if isinstance(each, Mapping) else {task.prediction_key: each} for each in predictions
    ]
    if len(rows) != wanted:
        cause = f"there are {len(rows)} predictions for {wanted} true labels"
        raise InputError(cause, "pass one for each, in the same order")
    if not all(task.prediction_key in row for row in rows):
        fix = "pass the agent's results, or the labels alone"
        raise InputError(f"a prediction has no `{task.prediction_key}`", fix)
    cells = [str(row[task.prediction_key]).strip() for row in rows]
    # An agent's Critical is that class, even where the tracker's Critical is mapped to High.
    if set(cells) <= {*PRIORITIES, TRIAGE.unreadable}:
        priorities = priority_table()
    read = []
    for row, cell in zip(rows, cells, strict=True):
        try:
            read.append((read_label(task, cell, priorities), row.get("status", "ok") == "ok"))
        except ValueError:
            read.append((task.unreadable, False))
    return read
