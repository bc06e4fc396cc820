"""The `retrieved` check: how well the agent's ranked documents match those that it needed."""

from collections.abc import Iterable, Mapping
from math import log2
from typing import Any

from goldgate.checks.grader import Grader, undecided
from goldgate.checks.values import (
    as_number,
    as_text,
    as_texts,
    from_cell,
    naming_parts,
    quote,
    require_keys,
)
from goldgate.errors import InputError, suggest
from goldgate.plurals import first_few
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest

_UNREPORTED = "the agent reported no documents; return them in a Reply's `documents` or in a trace"
_UNNAMED = "the agent's documents have no ids; report each as Document(id, text)"
_SHOWN = 5
_METRICS = ("recall", "precision", "mrr", "ndcg")


def retrieved(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, rule: dict[str, Any]) -> CheckResult:
        if reply.documents == ():
            return undecided(_UNREPORTED)
        k, metric, needed = rule["k"], rule["metric"], rule["threshold"]
        grades = rule["ids"]
        if not isinstance(grades, dict):
            grades = dict.fromkeys(grades, 1)
        ranking = list(dict.fromkeys(str(document.id) for document in reply.documents))
        is_unnamed = ranking and all(each.id == digest(each.text) for each in reply.documents)
        if is_unnamed and grades.keys().isdisjoint(ranking):
            return undecided(_UNNAMED)
        found = [grades.get(id, 0) for id in ranking[:k]]
        score = min(1.0, _score(metric, found, sorted(grades.values(), reverse=True), k))
        if score == 1:
            return CheckResult(1.0)
        if k:
            metric = f"{metric}@{k}"
        reason = f"{metric} is {score:.3g}"
        if score >= needed - 1e-9:
            return CheckResult(score, True, reason)
        result = CheckResult(
            score, False, f"{reason}, needs {needed:g}: {_why(grades, ranking, k)}"
        )
        if rule["metric"] == "recall" and needed >= 1:  # Only then is each document asked for.
            return naming_parts(result, [id for id in grades if id not in ranking[:k]])
        return result

    return Grader(check, _prepare, pass_needs=_evidence_for_pass, failure_needs=_all_searches)


def _all_searches(reply: Reply, rule: dict[str, Any]) -> str | None:
    """Return why a search may be missing from the reply, or None."""
    # A lost span may have held calls or tokens, so it is what raises both of these doubts.
    if reply.calls_doubt and reply.usage_doubt:
        return f"the agent may have retrieved more: {reply.usage_doubt}"
    return None


def _evidence_for_pass(reply: Reply, rule: dict[str, Any]) -> str | None:
    """Only recall over all the documents cannot fall when more of them come to light."""
    if rule["metric"] == "recall" and rule["k"] is None:
        return None
    return _all_searches(reply, rule)


def _score(metric: str, found: list[float], best: list[float], k: int | None) -> float:
    """`found` has the grades in rank order, and `best` all the relevant grades, highest first."""
    hits = [rank for rank, grade in enumerate(found, 1) if grade]
    if not hits:
        return 0.0
    if metric == "recall":
        return len(hits) / len(best)
    if metric == "precision":
        return len(hits) / (k or len(found))
    if metric == "mrr":
        return 1 / hits[0]
    return _discounted(found) / _discounted(best[:k])


def _discounted(grades: Iterable[float]) -> float:
    return sum(grade / log2(rank + 1) for rank, grade in enumerate(grades, 1))


def _why(grades: Mapping[str, float], ranking: list[str], k: int | None) -> str:
    ranks = {id: rank for rank, id in enumerate(ranking, 1)}
    missed = []
    for id in grades:
        if id not in ranks:
            missed.append(quote(id))
        elif k and ranks[id] > k:
            missed.append(f"{quote(id)} at rank {ranks[id]}")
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
    k = value.get("k")
    if k is not None:
        k = as_number(k, "`k`")
        if isinstance(k, float) or k < 1:
            raise InputError(f"`k` is {k}", "give a whole number from 1, or leave it out")
    threshold = as_number(value.get("threshold", 1), "`threshold`")
    if not 0 <= threshold <= 1:
        raise InputError(f"`threshold` is {threshold}", "give a number from 0 to 1")
    return {"ids": _relevant(value["ids"]), "k": k, "metric": metric, "threshold": threshold}


def _relevant(ids: Any) -> list[str] | dict[str, float]:
    """Return the ids, with any grades. They are sorted, since their order means nothing."""
    if not isinstance(ids, dict):
        if isinstance(ids, bool):
            raise InputError(f"{quote(ids)} names no document", "list their ids, like [d1, d7]")
        return sorted({*as_texts(ids)})
    grades = {as_text(id): as_number(grade, f"the grade of `{id}`") for id, grade in ids.items()}
    if not any(grades.values()) or min(grades.values()) < 0:
        raise InputError("`ids` needs a grade above 0, and none below", "write it like {d1: 2}")
    return {id: grade for id, grade in sorted(grades.items()) if grade}
