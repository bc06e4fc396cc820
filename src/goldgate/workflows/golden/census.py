"""How many cases a golden set has, by agent and by what they cover."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.tables import loose
from goldgate.errors import ignore
from goldgate.gate.scores import DEFAULT_AGENT
from goldgate.records import GoldenExample
from goldgate.suite.suite import Suite

UNCOUNTED = ("proposed", "rejected")


@dataclass
class Tally:
    cases: int = 0
    skills: Counter[str] = field(default_factory=Counter)
    scenarios: Counter[str] = field(default_factory=Counter)
    categories: Counter[str] = field(default_factory=Counter)
    difficulties: Counter[str] = field(default_factory=Counter)

    def add(self, case: GoldenExample, times: int = 1) -> None:
        self.cases += times
        self.categories[case.category] += times
        self.difficulties[case.difficulty] += times
        if case.skill:
            self.skills[case.skill] += times
        if case.scenario:
            self.scenarios[case.scenario] += times


@dataclass
class Census:
    agents: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    folders: defaultdict[Path, Tally] = field(default_factory=lambda: defaultdict(Tally))
    """These are the same cases by the agent folder that holds them, where one does."""

    def add(self, case: GoldenExample, folder: Path | None, times: int = 1) -> None:
        self.agents[case.agent or DEFAULT_AGENT].add(case, times)
        if folder:
            self.folders[folder].add(case, times)


def count_cases(entries: Iterable[Entry]) -> Census:
    """A proposed or rejected case is in its file, but is no part of the set."""
    census = Census()
    for entry in entries:
        if entry.status not in UNCOUNTED:
            census.add(entry.case, entry.folder)
    return census


def count_folder(suite: Suite, root: Path) -> Census:
    """Count the cases that can be read in one folder of the set, even if their checks are wrong."""
    name = root.relative_to(suite.folder) if root.is_relative_to(suite.folder) else root
    part = msgspec.structs.replace(suite, dataset=str(name))
    return count_cases(GoldenSet(part).entries(ignore))


def reconcile(
    declared: Mapping[str, Any], labelled: Counter[str], cases: int
) -> dict[str, int] | None:
    """The count of each skill or scenario, or None where the metadata cannot be true.

    A set may name its skills only in the metadata, so a count above that of the labelled cases
    is believed as long as there are enough cases with no label to make it up.
    """
    labelled = _respelt(labelled, declared)
    counts = {
        name: max(_count(declared.get(name)), labelled[name]) for name in [*declared, *labelled]
    }
    if sum(counts.values()) <= cases:
        return counts
    return exact_counts(declared, labelled) if labelled.total() == cases else None


def exact_counts(declared: Mapping[str, Any], labelled: Counter[str]) -> dict[str, int]:
    """Count the labelled cases alone. A name with none stays, at 0, as a gap to fill."""
    labelled = _respelt(labelled, declared)
    return {name: labelled[name] for name in [*declared, *labelled]}


def spelling_of(name: str, known: Collection[str]) -> str:
    """The name as it is already written: `api-integration` counts under `api_integration`."""
    if name in known:
        return name
    return next((each for each in known if loose(each) == loose(name)), name)


def _respelt(labelled: Counter[str], known: Collection[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, number in labelled.items():
        counts[spelling_of(name, known)] += number
    return counts


def _count(written: Any) -> int:
    return written if type(written) is int else 0
