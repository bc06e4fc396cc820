"""`golden add`: from an input and a known-good output to a pending case in the set."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import msgspec

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.columns import LABELS
from goldgate.cases.editing import curating, pair_texts, require_files, save, text_with_cases
from goldgate.cases.fields import REVIEW_FIELD, Review, build_case, check_gradable
from goldgate.cases.folders import default_id, output_value
from goldgate.cases.rows import Row
from goldgate.checks.graders import Graders
from goldgate.checks.words import fold
from goldgate.errors import InputError
from goldgate.records import GoldenExample
from goldgate.reports.wording import value_text
from goldgate.suite.suite import Suite
from goldgate.system.files.text import MAX_LINE, MIB
from goldgate.system.processes import folders_locked
from goldgate.workflows.golden.metadata import MetadataEdit, root_of
from goldgate.workflows.golden.places import Place, find_place
from goldgate.workflows.golden.references import conflicts_of
from goldgate.workflows.golden.validation import check_agent

_ORDER = (*LABELS, "input", "turns", "expected", "must_fail", "metadata", REVIEW_FIELD)
_NEAR = 0.85
_COMPARED_CHARACTERS = 300
_COMPARED_WORDS = 2000


@dataclass(frozen=True)
class Saved:
    case: GoldenExample
    files: list[Path]


class Draft:
    """This is a case on its way into the set.

    Nothing is written before `save`.

    `row` holds the case's fields, with any further checks under `expected`. The output will stand
    for the check `match`. All that can be refused without the output is refused here.
    `inherited` has checks of the case that this one was made from. They give way to the others.
    """

    def __init__(
        self,
        suite: Suite,
        graders: Graders,
        row: Row,
        match: str | None,
        to: Path | None,
        inherited: Row | None = None,
    ) -> None:
        self._suite = suite
        self._graders = graders
        self._to = to
        self._golden = GoldenSet(suite, graders)
        self._stamps: object = None
        self._known: list[Entry] = []
        require_files(suite)
        with folders_locked(suite.dataset_paths, shared=True):
            entries = self._entries()
            self._place = find_place(suite, entries, row.get("agent"), to)
        self._usual_match = self._golden.columns.match
        if self._place.root:
            self._usual_match = self._golden.pair_columns.match
        self.match = match or self._usual_match
        kept = {name: value for name, value in (inherited or {}).items() if name != self.match}
        expected = kept | (row.get("expected") or {})
        self._row = _in_order({"agent": self._place.agent, **row, "expected": expected or None})
        self.case = self._build(self._row.get("id") or "new", None)
        """This is the case so far, which is enough to ask an agent."""
        self._check_id()
        check_agent(suite, self.case)
        if not graders.is_own(self.match):
            graders[self.match]  # An unknown check raises.
        root = self._root(self._place)
        if root:
            MetadataEdit(suite, root, entries).update()

    def warnings(self) -> Iterator[str]:
        """Yield a warning for a case that this one nearly repeats, and for a new agent."""
        words = _words_of(self.case)
        agents = set()
        alike = []
        for entry in self._known:
            agents.add(entry.case.agent)
            if entry.case.agent != self.case.agent or entry.status == "rejected":
                continue
            likeness = _likeness(words, _words_of(entry.case))
            if likeness >= _NEAR:
                alike.append((likeness, entry.case.id, f"{entry.file}:{entry.line}"))
        for likeness, case_id, place in sorted(alike, reverse=True)[:3]:
            how = "a duplicate"
            if likeness < 1:
                how = f"a near-duplicate ({int(likeness * 100)}% alike)"
            yield f"the input is {how} of case `{case_id}` at {place}"
        if agents and self.case.agent and self.case.agent not in agents:
            yield f"this is the first case of the agent `{self.case.agent}`"

    async def check(self, output: str | None) -> GoldenExample:
        """Return the case with this output. Refuse one that is empty or fails another check."""
        if output is not None and not output.strip():
            raise InputError(
                "the output is empty, so nothing was added", "give a known-good output"
            )
        if len((value_text(self._row) + (output or "")).encode()) > MAX_LINE // 2:
            raise InputError(f"the case is over {MAX_LINE // 2 // MIB} MiB", "shorten it")
        case = self._build(self.case.id, output)
        check_gradable(case)
        for conflict in await conflicts_of(self._graders, case, output):
            raise InputError(f"the new case contradicts itself: {conflict.cause}", conflict.fix)
        return case

    def save(self, output: str | None, author: str) -> Saved:
        """Take the next number, and write the case and the metadata together."""
        origin = self._row.get(REVIEW_FIELD, {})
        review = Review("pending", author, date.today().isoformat(), **origin)
        with curating(self._suite):
            entries = self._entries()
            self._check_id()
            place = find_place(self._suite, entries, self._place.agent, self._to)
            words = self.case.scenario or value_text((self.case.turns or [self.case])[0].input)
            name = place.next_name(words, entries)
            case = self._build(self._row.get("id") or default_id(place.agent, Path(name)), output)
            row = _in_order(self._with(output) | {REVIEW_FIELD: msgspec.to_builtins(review)})
            texts = self._texts(place, name, case.id, row, output)
            root = self._root(place)
            if root:
                edit = MetadataEdit(self._suite, root, entries)
                edit.count(case, place.root and place.path, 1)
                if place.root:
                    edit.start(place.path)
                edit.update()
                texts |= edit.texts
            save(texts, self._suite.dataset_paths)
        return Saved(case, list(texts))

    def _texts(
        self, place: Place, name: str, case_id: str, row: Row, output: str | None
    ) -> dict[Path, str]:
        if not place.root:
            written = text_with_cases(place.path, [{"id": case_id, **row}], self._golden.columns)
            return {place.path: written}
        details = self._row | {REVIEW_FIELD: row[REVIEW_FIELD]}
        details.pop("agent", None)  # The folder says it.
        if output is not None and self.match != self._usual_match:
            details = {"match": self.match, **details}
        return pair_texts(place.path, name, details, output)

    def _with(self, output: str | None) -> Row:
        further = self._row.get("expected") or {}
        if output is None:
            return self._row
        if self.match in further:
            cause = f"--expect gives `{self.match}`, which the output stands for"
            raise InputError(
                cause, "add --checks-only, or give the output another check with --match"
            )
        return self._row | {"expected": {self.match: output_value(self.match, output), **further}}

    def _build(self, case_id: str, output: str | None) -> GoldenExample:
        return build_case(self._with(output), case_id, self._golden.prepare)

    def _check_id(self) -> None:
        if "id" not in self._row:
            return
        for entry in self._known:
            if entry.case.id == self.case.id:
                cause = f"the id `{self.case.id}` is taken"
                raise InputError(cause, "choose another, or leave --id out", entry.file, entry.line)

    def _root(self, place: Place) -> Path | None:
        return place.root or root_of(self._suite, place.path)

    def _entries(self) -> list[Entry]:
        """Return the set's cases. They are read again only if its files have changed."""
        stamps = [stamp_of(path) for path in self._suite.dataset_paths]
        if stamps != self._stamps:
            self._stamps = stamps
            self._known = list(self._golden.entries(missing_ok=True))
        return self._known


def stamp_of(path: Path) -> list[tuple[int, int, int]]:
    """Return what changes when a file is written, or is moved into a folder, as `save` does."""
    paths = [path]
    for top, folders, _ in os.walk(path):
        paths += [Path(top, name) for name in folders]
    states = [each.stat() for each in paths if each.exists()]
    return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in states]


def _in_order(row: Row) -> Row:
    return {field: row[field] for field in _ORDER if row.get(field) is not None}


def _words_of(case: GoldenExample) -> list[str]:
    return fold(" ".join(value_text(turn.input) for turn in case.turns or [case])).split()


def _likeness(words: list[str], others: list[str]) -> float:
    """Return a likeness from 0 to 1. Long inputs are compared by their first words alone."""
    from rapidfuzz.distance.Indel import normalized_similarity

    if words == others:
        return 1
    ours: Sequence[str] = " ".join(words)
    theirs: Sequence[str] = " ".join(others)
    if len(ours) > _COMPARED_CHARACTERS:
        ours, theirs = words[:_COMPARED_WORDS], others[:_COMPARED_WORDS]
    return min(normalized_similarity(ours, theirs, score_cutoff=_NEAR), 0.99)
