"""Which labels mark out the failing cases from the others, beyond chance."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from math import exp, lgamma, log
from typing import TypeVar

Label = TypeVar("Label", bound=Hashable)

FALSE_NAMING = 0.01
"""Where the failures fall at random, any label is named at most this often."""
_MOST_NAMED = 6


def marking_labels(
    failing: Iterable[Iterable[Label]], others: Iterable[Iterable[Label]]
) -> list[Label]:
    """Given each case's labels. The strongest comes first, with any that the same cases have.

    Its cases are then set aside, so that a label which only overlaps with it is not named too.
    """
    holders: defaultdict[Label, set[int]] = defaultdict(set)
    failed: set[int] = set()
    left: set[int] = set()
    for group in (failing, others):
        failed |= left
        for number, labels in enumerate(group, len(left)):
            left.add(number)
            for label in labels:
                holders[label].add(number)
    # Bonferroni's correction. A label of one case, such as an id, marks out nothing.
    tested = {label: cases for label, cases in holders.items() if 1 < len(cases) < len(left)}
    bar = log(FALSE_NAMING / max(1, len({*map(frozenset, tested.values())})))
    named: list[Label] = []
    while failed and tested and len(named) < _MOST_NAMED:
        chances = {
            label: _log_tail(len(cases & failed), len(cases & left), len(failed), len(left))
            for label, cases in tested.items()
        }
        best = min(chances, key=chances.__getitem__)
        if chances[best] > bar:
            break
        taken = tested[best]
        named += [label for label, cases in tested.items() if cases == taken]
        failed, left = failed - taken, left - taken
    return named[:_MOST_NAMED]


def _log_tail(hits: int, drawn: int, marked: int, total: int) -> float:
    """Return fisher's one-sided exact test, as a log, since scipy takes a second to import.

    The chance that `drawn` of `total` cases hold at least `hits` of the `marked` ones. It is taken
    to be 1 where no more than that are expected.
    """
    if hits * total <= drawn * marked:
        return 0.0
    logs = [
        _log_comb(marked, k) + _log_comb(total - marked, drawn - k) - _log_comb(total, drawn)
        for k in range(hits, min(drawn, marked) + 1)
    ]
    top = max(logs)
    return top + log(sum(exp(each - top) for each in logs))


def _log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
