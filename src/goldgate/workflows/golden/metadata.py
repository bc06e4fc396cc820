"""Keep each `metadata.yaml` true to its folder: counts, dates and the list of baselines."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from goldgate.baselines.files import Baseline
from goldgate.cases.cases import Entry
from goldgate.cases.editing import curating, save
from goldgate.cases.folders import agent_folders, agent_of, metadata_path, read_metadata
from goldgate.records import GoldenExample
from goldgate.suite.suite import Suite
from goldgate.system.files.document import Document, KeyPath
from goldgate.system.files.text import read_text
from goldgate.system.files.yaml_edits import set_value
from goldgate.workflows.golden.census import (
    Census,
    Tally,
    count_cases,
    count_folder,
    exact_counts,
    reconcile,
    spelling_of,
)


@dataclass(frozen=True)
class Miscount:
    """A count in the metadata that differs from the content."""

    metadata: Document
    keys: KeyPath
    written: Any
    actual: int


class MetadataEdit:
    """This changes the metadata of one folder of a golden set, in memory until it is saved."""

    def __init__(self, suite: Suite, root: Path, entries: Iterable[Entry] | None = None) -> None:
        """`entries` are the whole set's, if they have been read."""
        self.root = root
        self.texts: dict[Path, str] = {}
        if entries is not None:
            inside = "" if root == Path() else f"{root}{os.sep}"  # Paths compare slowly.
            self._census = count_cases(e for e in entries if str(e.file).startswith(inside))
        else:
            self._census = count_folder(suite, root) if root.is_dir() else Census()
        self._folders = agent_folders(root) if root.is_dir() else []
        self._documents: dict[Path, Document] = {}

    def count(self, case: GoldenExample, folder: Path | None, times: int) -> None:
        """Count a case that is about to join the set, or with -1 to leave it."""
        self._census.add(case, folder, times)
        if not folder:
            return
        if folder not in self._folders:
            self._folders.append(folder)
        # The metadata may count cases that carry no label, so move its own figure too.
        for key, name in (("skill_coverage", case.skill), ("scenario_coverage", case.scenario)):
            written = self._read(folder).data.get(key) or {}
            if name and type(written.get(name := spelling_of(name, written))) is int:
                self.set(folder, (key, name), max(written[name] + times, 0))

    def start(self, folder: Path) -> None:
        """Write the metadata of a set, or of an agent's folder, that has just got its first case.

        A later case adds no key. Counts and dates conflict where two git branches add cases, so a
        team must be able to do without them.
        """
        is_first_of_set = sum(tally.cases for tally in self._census.agents.values()) == 1
        if is_first_of_set and not self._read(self.root).data:
            self.set(self.root, ("version",), "1.0.0")
            self.set(self.root, ("created",), date.today())
            self.set(self.root, ("last_updated",), date.today())
        if is_first_of_set and self._read(self.root).data.get("statistics") is None:
            self.set(self.root, ("statistics",), {"total_examples": 0, "by_agent": {}})
        tally = self._census.folders[folder]
        if tally.cases > 1:
            return
        if not self._read(folder).data:
            self.set(folder, ("agent",), agent_of(folder, self.root))
        for key, labelled in _coverage(tally):
            if labelled and self._read(folder).data.get(key) is None:
                self.set(folder, (key,), dict(labelled))

    def miscounts(self, *, strict: bool) -> Iterator[Miscount]:
        """Yield the wrong counts. Those that only their author can put right need `strict`."""
        top = self._read(self.root)
        statistics = top.data.get("statistics") or {}
        by_agent = {name: tally.cases for name, tally in self._census.agents.items()}
        if "total_examples" in statistics:
            yield from _differing(
                top, ("statistics",), statistics, {"total_examples": sum(by_agent.values())}
            )
        if "by_agent" in statistics:
            written = statistics["by_agent"] or {}
            yield from _differing(
                top, ("statistics", "by_agent"), written, dict.fromkeys(written, 0) | by_agent
            )
        for folder in self._folders:
            metadata, tally = self._read(folder), self._census.folders[folder]
            for key, labelled in _coverage(tally):
                if key in metadata.data:
                    written = metadata.data[key] or {}
                    counts = reconcile(written, labelled, tally.cases)
                    if counts is not None or strict:
                        yield from _differing(
                            metadata, (key,), written, counts or exact_counts(written, labelled)
                        )

    def update(self, *, strict: bool = False) -> None:
        """Correct the counts and the date, as far as the metadata has them."""
        for miscount in list(self.miscounts(strict=strict)):
            assert miscount.metadata.file
            self.set(miscount.metadata.file.parent, miscount.keys, miscount.actual)
        if "last_updated" in self._read(self.root).data:
            self.set(self.root, ("last_updated",), date.today())

    def has_metadata(self, folder: Path) -> bool:
        return bool(self._read(folder).data)

    def append(self, key: str, item: Any) -> None:
        self.set(self.root, (key, len(self._read(self.root).data.get(key) or ())), item)

    def set(self, folder: Path, keys: KeyPath, value: Any) -> None:
        path = metadata_path(folder)
        text = self.texts.get(path) or (read_text(path) if path.exists() else "")
        self.texts[path] = set_value(text, keys, value, path)
        self._documents[folder] = read_metadata(folder, self.texts[path])

    def _read(self, folder: Path) -> Document:
        if folder not in self._documents:
            self._documents[folder] = read_metadata(folder)
        return self._documents[folder]


def root_of(suite: Suite, file: Path) -> Path | None:
    """Return the folder of the suite's `dataset` that holds this file."""
    folders = (path for path in suite.dataset_paths if path.is_dir())
    return next((folder for folder in folders if file.is_relative_to(folder)), None)


def record_baseline(suite: Suite, baseline: Baseline) -> None:
    """Add a new baseline to the list in the metadata of each folder of the set that has any."""
    roots = [root for root in suite.dataset_paths if root.is_dir() and read_metadata(root).data]
    if not roots:
        return
    with curating(suite):
        texts: dict[Path, str] = {}
        for root in roots:
            edit = MetadataEdit(suite, root)
            edit.append("baselines", _summary(baseline))
            edit.update()
            texts |= edit.texts
        save(texts)


def _summary(baseline: Baseline) -> dict[str, Any]:
    scores = {
        agent: round(each if isinstance(each, int | float) else each.overall, 4)
        for agent, each in baseline.scores.items()
    }
    if baseline.score is not None:
        scores["overall"] = round(baseline.score, 4)
    return {"version": baseline.version, "date": date.today(), "scores": scores}


def _coverage(tally: Tally) -> list[tuple[str, Any]]:
    return [("skill_coverage", tally.skills), ("scenario_coverage", tally.scenarios)]


def _differing(
    metadata: Document, keys: KeyPath, written: dict[str, Any], actual: dict[str, int]
) -> Iterator[Miscount]:
    for name, count in actual.items():
        if written.get(name, 0) != count:
            yield Miscount(metadata, (*keys, name), written.get(name), count)
