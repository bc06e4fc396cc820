"""The `retrieved` check: how well the agent's ranked documents match those that it needed."""

from collections.abc import Callable, Iterable, Mapping
from math import log2
from typing import Any

from goldgate.checks.grader import Grader, undecided
from goldgate.checks.values import as_number, as_text, as_texts, from_cell, quote, require_keys
from goldgate.errors import InputError, suggest
from goldgate.plurals import first_few
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest

_UNREPORTED = "the agent reported no documents; return them in a Reply's `documents` or in a trace"
_UNNAMED = "the agent's documents have no ids; report each as Document(id, text)"
_SHOWN = 5


def _discounted(grades: Iterable[float]) -> float:
    return sum(grade / log2(rank + 1) for rank, grade in enumerate(grades, 1))


# Of the grades that were found, in rank order; all the relevant grades, best first; and k.
_METRICS: dict[str, Callable[[list[float], list[float], int | None], float]] = {
    "recall": lambda found, best, k: sum(map(bool, found)) / len(best),
    "precision": lambda found, best, k: sum(map(bool, found)) / (k or len(found) or 1),
    "mrr": lambda found, best, k: next((1 / at for at, hit in enumerate(found, 1) if hit), 0.0),
    "ndcg": lambda found, best, k: _discounted(found) / _discounted(best[:k]),
}


def retrieved(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, rule: dict[str, Any]) -> CheckResult:
        if reply.documents == ():
            return undecided(_UNREPORTED)
        ids, k, metric, needed = rule["ids"], rule["k"], rule["metric"], rule["threshold"]
        grades = ids if isinstance(ids, dict) else dict.fromkeys(ids, 1)
        ranking = list(dict.fromkeys(str(document.id) for document in reply.documents))
        is_unnamed = ranking and all(each.id == digest(each.text) for each in reply.documents)
        if is_unnamed and grades.keys().isdisjoint(ranking):
            return undecided(_UNNAMED)
        found = [grades.get(id, 0) for id in ranking[:k]]
        score = min(1.0, _METRICS[metric](found, sorted(grades.values(), reverse=True), k))
        reason = f"{metric}{f'@{k}' if k else ''} is {score:.3g}"
        if score >= needed - 1e-9:
            return CheckResult(score, True, reason if score < 1 else "")
        return CheckResult(score, False, f"{reason}, needs {needed:g}: {_why(grades, ranking, k)}")

    return Grader(check, _prepare, failure_needs=None)


def _why(grades: Mapping[str, float], ranking: list[str], k: int | None) -> str:
    ranks = {id: rank for rank, id in enumerate(ranking, 1)}
    missed = [
        quote(id) + (f" at rank {ranks[id]}" if id in ranks else "")
        for id in grades
        if id not in ranks or ranks[id] > (k or len(ranking))
    ]
    got = f"got {first_few(ranking[:k], _SHOWN, quote) or 'nothing'}"
    if missed:
        return f"missed {first_few(missed, _SHOWN)}; {got}"
    return f"wanted {first_few(list(grades), _SHOWN, quote)}; {got}"


def _prepare(value: Any) -> dict[str, Any]:
    value = from_cell(value)
    if isinstance(value, str):  # As in a cell, or in `golden add --expect`.
        value = [id.strip() for id in value.split("|")]
    if not isinstance(value, dict):
        value = {"ids": value}
    require_keys(value, "ids", ("k", "metric", "threshold"))
    metric = as_text(value.get("metric", "recall")).strip().lower()
    if metric not in _METRICS:
        raise InputError(f"`metric` cannot be `{metric}`", suggest(metric, _METRICS))
    k = None if value.get("k") is None else as_number(value["k"], "`k`")
    if k is not None and (isinstance(k, float) or k < 1):
        raise InputError(f"`k` is {k}", "give a whole number from 1, or leave it out")
    threshold = as_number(value.get("threshold", 1), "`threshold`")
    if not 0 <= threshold <= 1:
        raise InputError(f"`threshold` is {threshold}", "give a number from 0 to 1")
    return {"ids": _relevant(value["ids"]), "k": k, "metric": metric, "threshold": threshold}


def _relevant(ids: Any) -> list[str] | dict[str, float]:
    """The ids in one order, since that is no part of a case's meaning, or each with its grade."""
    if not isinstance(ids, dict):
        if isinstance(ids, bool):
            raise InputError(f"{quote(ids)} names no document", "list their ids, like [d1, d7]")
        return sorted({*as_texts(ids)})
    grades = {as_text(id): as_number(grade, f"the grade of `{id}`") for id, grade in ids.items()}
    if not any(grades.values()) or min(grades.values()) < 0:
        raise InputError("`ids` needs a grade above 0, and none below", "write it like {d1: 2}")
    return {id: grade for id, grade in sorted(grades.items()) if grade}
