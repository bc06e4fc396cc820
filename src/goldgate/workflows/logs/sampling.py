"""Choose a few groups that between them show the most of a log.

The sample first takes a group for each tool that failed or was used, starting with errors and rare
tools. It adds more errors, up to a quarter of its size. The rest are the groups least like those
already chosen, with a bonus for common ones, and one that is 80% like a chosen group comes last.
In a large log it draws from 5,000 groups: the commonest, and one for each combination of tools and
errors. The same log always gives the same sample.
"""

from collections import Counter
from collections.abc import Sequence
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from goldgate.workflows.logs.duplicates import Wording
from goldgate.workflows.logs.traffic import Group, Kind

_CONSIDERED = 5000
_COMPARED = 128
_TOO_ALIKE = 0.8


def sample(groups: Sequence[Group], wordings: Sequence[Wording], size: int) -> list[Group]:
    """First each error and each tool, then more errors up to a quarter, then the most different."""
    if len(groups) <= size:
        return list(groups)
    pool = _Pool(_considered(groups, wordings, max(_CONSIDERED, 2 * size)), wordings)
    traits = {kind: _traits(kind) for kind in dict.fromkeys(each.kind for each in pool.groups)}
    counts = Counter(trait for each in groups for trait in traits.get(each.kind, ()))
    while counts and len(pool.chosen) < size:
        worth = {kind: _worth(own, counts) for kind, own in traits.items()}
        best = max(worth.values())
        chosen = pool.take(np.array([worth[each.kind] == best for each in pool.groups]))
        for trait in traits[chosen.kind]:
            del counts[trait]
    failed = np.array([bool(each.kind.failed) for each in pool.groups])
    while len(pool.chosen) < size:
        if 4 * failed[pool.chosen].sum() < size:
            wanted = failed & pool.unlike
        else:
            wanted = ~failed & pool.unlike
        pool.take(wanted if wanted.any() else np.ones_like(failed))
    return [pool.groups[at] for at in pool.chosen]


def _traits(kind: Kind) -> set[tuple[bool, str]]:
    return {(True, name) for name in kind.failed} | {(False, name) for name in kind.tools}


def _worth(traits: set[tuple[bool, str]], lacking: Counter[tuple[bool, str]]) -> tuple[bool, float]:
    new = sorted(traits & lacking.keys())
    return any(failed for failed, _ in new), sum(1 / lacking[each] for each in new)


def _considered(groups: Sequence[Group], wordings: Sequence[Wording], most: int) -> list[Group]:
    """Of a large log, keep some of every kind, the commonest, and others by a fixed chance."""
    if len(groups) <= most:
        return list(groups)
    seen: Counter[Kind] = Counter()
    mixed = sorted(
        groups, key=lambda g: (-g.conversations, crc32(repr(wordings[g.index]).encode()))
    )
    kept, others = list[Group](), list[Group]()
    for group in mixed:
        seen[group.kind] += 1
        (kept if seen[group.kind] == 1 else others).append(group)
    return kept + others[: most - 1]


class _Pool:
    """This takes the group that is furthest from those taken, with a bonus for a common one."""

    def __init__(self, groups: list[Group], wordings: Sequence[Wording]) -> None:
        self.groups = groups
        self.chosen: list[int] = []
        own = [wordings[each.index] for each in groups]
        self._views = [
            [each.question[-_COMPARED:] for each in own],
            [f"{each.context} {each.question}"[-2 * _COMPARED :] for each in own],
            [each.said for each in groups],
        ]
        self._weight = 1 + np.log1p([each.conversations for each in groups])
        # With neither an answer nor an error, the log suggests nothing to check.
        self._weight *= [1 if each.is_sound or any(each.kind) else 0.5 for each in groups]
        self._likeness = np.zeros(len(groups))

    @property
    def unlike(self) -> NDArray[np.bool_]:
        return self._likeness < _TOO_ALIKE

    def take(self, among: NDArray[np.bool_]) -> Group:
        # A group that is too like a chosen one comes only after all that are not.
        scores = self._weight * (1.001 - self._likeness) + 1000 * self.unlike
        scores[self.chosen] = -1
        at = int(np.argmax(np.where(among, scores, -2)))
        self.chosen.append(at)
        for view in self._views:
            alike = cdist([view[at]], view, scorer=Indel.normalized_similarity)[0]
            self._likeness = np.maximum(self._likeness, alike)
        return self.groups[at]
