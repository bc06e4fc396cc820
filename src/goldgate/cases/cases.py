"""The suite's golden set as a stream of validated cases."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from goldgate.cases.columns import LABELS, UNKNOWN, Columns, UnknownColumns
from goldgate.cases.fields import (
    REVIEW_FIELD,
    Review,
    ReviewStatus,
    as_checks,
    build_case,
    check_gradable,
    derive_id,
    label,
    read_review,
)
from goldgate.cases.folders import (
    CaseFiles,
    agent_folders,
    case_files,
    find_pairs,
    gate_defaults,
    own_files,
    read_metadata,
    read_pairs,
    stray_folders,
)
from goldgate.cases.rows import Row
from goldgate.cases.tables import loose, split_sheet
from goldgate.checks.graders import Graders
from goldgate.errors import InputError, OnProblem, stop, suggest
from goldgate.records import GoldenExample, Reply
from goldgate.suite.spec import with_user
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.system.processes import folders_locked

_MAX_NOTES = 20
_Found = tuple[Path, int, Row, CaseFiles | None]


class Entry(msgspec.Struct, gc=False):
    """A case, with where and how it is written."""

    case: GoldenExample
    file: Path
    line: int
    row: Row
    pair: CaseFiles | None
    review: Review | None

    @property
    def folder(self) -> Path | None:
        """The agent folder that holds it, if it is in the folder layout."""
        return self.pair.folder if self.pair else None

    @property
    def content(self) -> str:
        """A hash of what a reviewer vouches for, which the suite's settings do not move."""
        written = {key: self.row.get(key) or None for key in ("expected", "turns", "must_fail")}
        if self.pair and self.pair.output:  # Its check is another once the suite has a judge.
            (_, output), *further = self.row["expected"].items()
            written["expected"] = [output, dict(further)]
        labels = [getattr(self.case, name) for name in LABELS if name != "id"]
        return digest([labels, self.case.input, self.case.metadata, written])

    @property
    def status(self) -> ReviewStatus | None:
        """None for a case that never went through `golden add` or `golden review`."""
        if self.review is None:
            return None
        return self.review.status_of(self.content if self.review.content else "")

    @property
    def revision(self) -> str:
        """A hash that moves with any edit of the case, and with any decision on it."""
        return digest([self.content, msgspec.to_builtins(self.review)])


class GoldenSet:
    """Iterating reads the files, and raises InputError at the first problem.

    Without `graders` no check is built or validated, which is enough for counting cases.
    """

    def __init__(self, suite: Suite, graders: Graders | None = None) -> None:
        self._suite = suite
        self._graders = graders
        self._shared: dict[str, Any] = {}
        self.notes: list[str] = []
        """What a report should say about the set. Complete once it has been read."""
        graders = graders or Graders(suite)
        names = graders.names
        if suite.match and suite.match not in names:
            error = InputError(
                f"`match` is `{suite.match}`, which is no check", suggest(suite.match, names)
            )
            raise suite.place(error, "match")
        names -= graders.inner  # Columns of these names are metadata.
        try:
            self.columns = Columns(
                suite.columns, names, suite.match or "equals", self._note, bool(suite.expected)
            )
        except InputError as error:
            raise suite.place(error, "columns") from error
        for_outputs = suite.match or ("reference" if suite.judge else "similar")
        kept = {key: name for key, name in suite.columns.items() if isinstance(name, list)}
        self.pair_columns = Columns(dict(kept), names, for_outputs, self._note)
        note = partial(self._note, always=True)
        self._unknown = UnknownColumns(self.columns.match, self._is_read, note)

    @property
    def version(self) -> str | None:
        """The `version` in the metadata of each folder of the set."""
        versions = [read_metadata(folder).data.get("version") for folder in self.folders]
        return "+".join(filter(None, versions)) or None

    @property
    def gate_defaults(self) -> dict[str, Any]:
        """Gate settings that the set brings. The suite's own win."""
        defaults: dict[str, Any] = {}
        for metadata in map(read_metadata, self.folders):
            for key, value in gate_defaults(metadata).items():
                if defaults.setdefault(key, value) != value and key not in self._own_gate:
                    cause = f"`{key}` is {value} here, and {defaults[key]} in another folder"
                    fix = f"make them agree, or set `gate.{key}` in the suite"
                    raise metadata.error(("quality_thresholds", key), cause, fix)
        return defaults

    @property
    def folders(self) -> list[Path]:
        return [path for path in self._suite.dataset_paths if path.is_dir()]

    @property
    def left_out(self) -> tuple[ReviewStatus, ...]:
        """The review states whose cases are not run."""
        strict = self._suite.gate.approved_only
        if not strict and "approved_only" not in self._own_gate:
            strict = self.gate_defaults.get("approved_only", False)
        return ("proposed", "pending", "rejected") if strict else ("proposed", "rejected")

    def __iter__(self) -> Iterator[GoldenExample]:
        left_out = dict.fromkeys(self.left_out, 0)
        found = False
        for entry in self.entries(for_run=True):
            if entry.review and (status := entry.status) in left_out:
                left_out[status] += 1
            else:
                found = True
                has_user = isinstance(entry.case.metadata.get("simulated_user"), dict)
                if has_user and not self._suite.simulator:
                    note = "the suite has no `simulator`, so `simulated_user` is only metadata"
                    self._note(note, always=True)
                yield with_user(entry.case, self._suite.simulator)
        counts = " and ".join(f"{count} {status}" for status, count in left_out.items() if count)
        if counts:
            self._note(f"cases left out: {counts}; see `goldgate golden review`", always=True)
        if not found:
            raise self._no_cases(counts)

    def entries(
        self,
        on_problem: OnProblem = stop,
        *,
        missing_ok: bool = False,
        repeats_ok: bool = False,
        for_run: bool = False,
    ) -> Iterator[Entry]:
        """Every case, whatever its review says. `missing_ok` is for a set that is being started.

        `for_run` leaves the checks of proposals as written, so that none of them can stop a run.
        """
        if not self._suite.dataset and self._suite.cases is None:
            error = InputError("the suite has no `dataset`", "add `dataset: golden.jsonl`")
            raise self._suite.place(error, "dataset")
        try:
            self._shared = self.prepare(self._suite.expected, False)
        except InputError as error:
            on_problem(self._suite.place(error, "expected"))
        paths = self._suite.dataset_paths
        if missing_ok:
            paths = [path for path in paths if split_sheet(path)[0].exists()]
        rows = chain(self._given_rows(), *(self._rows(path, on_problem) for path in paths))
        return self._entries(rows, repeats_ok, for_run, on_problem)

    def prepare(self, expected: Any, shared: bool) -> dict[str, Any]:
        """A written `expected` as validated checks, with or without the suite's own."""
        checks = as_checks(expected, self.columns.match)
        prepared = self._graders.prepare(checks) if self._graders else checks
        if shared and self._shared:
            return prepared | {
                key: value
                for key, value in self._shared.items()
                if key not in prepared and checks.get(key) is not False
            }
        return prepared

    def _entries(
        self, rows: Iterator[_Found], repeats_ok: bool, for_run: bool, on_problem: OnProblem
    ) -> Iterator[Entry]:
        ids = Ids()
        for file, line, row, pair in rows:
            case_id = None
            try:
                case_id = label(row, "id")
                unique = case_id or ids.unused(derive_id(row))
                if not (repeats_ok and case_id):
                    ids.claim(unique, file, line)
                review = read_review(row[REVIEW_FIELD]) if row.get(REVIEW_FIELD) else None
                if for_run and review and review.is_proposal:
                    case = build_case(row, unique, self._as_written)
                else:
                    case = build_case(row, unique, self.prepare)
                    self._check_gradable(case, row, file)
            except InputError as error:
                subject = f"case `{case_id}`" if case_id else "this case"
                placed = InputError(f"{subject}: {error.cause}", error.fix, file, line)
                on_problem(error if error.file else placed)
            else:
                yield Entry(case, file, line, row, pair, review)

    def _as_written(self, expected: Any, shared: bool) -> dict[str, Any]:
        return as_checks(expected, self.columns.match)

    @property
    def _own_gate(self) -> dict[str, Any]:
        return self._suite.written.data.get("gate") or {}

    def _check_gradable(self, case: GoldenExample, row: Row, file: Path) -> None:
        if not self._graders:
            return
        if unknown := row.get(UNKNOWN):
            has_own = bool(as_checks(row.get("expected"), self.columns.match))
            has_own = has_own or any(turn.expected for turn in case.turns)
            may_be_graded = has_own or any(map(self._graders.is_own, case.expected))
            self._unknown.check(case, unknown, file, may_be_graded=may_be_graded)
        check_gradable(with_user(case, self._suite.simulator))

    def _is_read(self, file: Path, column: str) -> bool:
        """Whether the suite slices by the column, plays its user, or replays it as a reply."""
        if column == "simulated_user" and self._suite.simulator:
            return True
        if {column, f"metadata.{column}"} & {*self._suite.gate.by}:
            return True
        recorded = [spec.recorded for spec in self._suite.agent_specs if spec.recorded]
        is_replayed = any(
            (self._suite.folder / name).resolve() == file.resolve() for name in recorded
        )
        return is_replayed and loose(column) in map(loose, ("error", *Reply.__struct_fields__))

    def _given_rows(self) -> Iterator[_Found]:
        place = Path(f"<cases of {self._suite.path.stem}>")
        for number, row in enumerate(self._suite.cases or (), 1):
            yield place, number, self.columns.arrange(row), None

    def _rows(self, path: Path, on_problem: OnProblem) -> Iterator[_Found]:
        with folders_locked([path], shared=True):  # A case that is being added has several files.
            pairs, files = self._contents(path, on_problem)
        for pair, row in read_pairs(pairs, self.pair_columns, on_problem):
            if row.get("input") == "":
                self._note(f"{pair.file}: the input is empty, so the agent is given empty text")
            yield pair.details or pair.file, 1, row, pair
        for file in files:
            try:
                for line, row in self.columns.read(file, on_problem):
                    yield file, line, row, None
            except InputError as error:
                on_problem(error)

    def _contents(self, path: Path, on_problem: OnProblem) -> tuple[list[CaseFiles], list[Path]]:
        """The pairs that a `dataset` entry stands for, or else its files of cases."""
        if not path.is_dir():
            return [], [path]
        if not (folders := agent_folders(path)):
            return [], list(case_files(path, own_files(self._suite)))
        read = own_files(self._suite) | {folder.resolve() for folder in folders}
        for file in () if path in folders else case_files(path, read):
            self._note(f"{file} is not read; list it under `dataset` if it holds cases")
        for folder in stray_folders(path, folders):
            if folder.resolve() not in read:
                self._note(f"{folder} is not read, since it has no `inputs` folder")
        return find_pairs(path, folders, on_problem, self._note), []

    def _note(self, text: str, *, always: bool = False) -> None:
        if text not in self.notes and (always or len(self.notes) < _MAX_NOTES):
            self.notes.append(text)

    def _no_cases(self, left_out: str) -> InputError:
        path = next(iter(self._suite.dataset_paths), None)
        if left_out:
            fix = "approve some with `goldgate golden review`"
            return InputError(f"no cases are left to run: {left_out}", fix, path)
        return InputError("there are no cases", "add one with `goldgate golden add`", path)


def read_examples(path: str | PathLike[str]) -> Iterator[GoldenExample]:
    """The cases of a file or folder as written, with no suite: checks and ids may be any."""
    given = Path(path)
    suite = Suite(path=Path(), dataset=str(given))
    return (entry.case for entry in GoldenSet(suite).entries(repeats_ok=True))


class Ids:
    """Holds 64-bit hashes in place of the ids: a million collide once in 30 million sets."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._hashes = array("q")
        self._lines = array("I")
        self._files: list[Path] = []
        self._file_starts: list[int] = []
        self._repeats: dict[str, int] = {}

    def claim(self, case_id: str, file: Path, line: int) -> None:
        key = hash(case_id)
        if key in self._seen:
            index = self._hashes.index(key)
            first = self._files[bisect_right(self._file_starts, index) - 1]
            place = "line " if first == file else f"{first}:"
            cause = f"the id is repeated; it is first used at {place}{self._lines[index]}"
            raise InputError(cause, "give each case its own id")
        if not self._files or self._files[-1] is not file:
            self._files.append(file)
            self._file_starts.append(len(self._hashes))
        self._seen.add(key)
        self._hashes.append(key)
        self._lines.append(line)

    def unused(self, derived: str) -> str:
        """A derived id, with a suffix where rows share it."""
        case_id = derived
        while hash(case_id) in self._seen:
            self._repeats[derived] = self._repeats.get(derived, 1) + 1
            case_id = f"{derived}-{self._repeats[derived]}"
        return case_id
