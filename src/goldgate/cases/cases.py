"""Read a suite's golden set as a stream of validated cases."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from goldgate.cases.columns import LABELS, UNKNOWN, Columns, GradedBy, UnknownColumns
from goldgate.cases.fields import (
    REVIEW_FIELD,
    Review,
    ReviewStatus,
    as_checks,
    awaits_check,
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
from goldgate.plurals import count, first_few
from goldgate.records import GoldenExample, Reply
from goldgate.suite.spec import with_user
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.system.files.text import describe_guess
from goldgate.system.processes import folders_locked

_MAX_NOTES = 20
_WRITE_A_CHECK = "replace the placeholder in `expected` with a real check, or remove the case"


class Entry(msgspec.Struct, gc=False):
    """An entry is a case, with where and how it is written."""

    case: GoldenExample
    file: Path
    line: int
    row: Row
    pair: CaseFiles | None
    review: Review | None

    @property
    def folder(self) -> Path | None:
        """Return the agent's folder that holds the case, if it is in the folder layout."""
        if self.pair is None:
            return None
        return self.pair.folder

    @property
    def content(self) -> str:
        """Return a hash of what a reviewer vouches for. The suite's settings do not change it."""
        written = {key: self.row.get(key) or None for key in ("expected", "turns", "must_fail")}
        if self.pair and self.pair.output:
            # The output's check is left unnamed, since it changes once the suite has a judge.
            (_, output), *further_checks = self.row["expected"].items()
            written["expected"] = [output, dict(further_checks)]
        labels = [getattr(self.case, name) for name in LABELS if name != "id"]
        return digest([labels, self.case.input, self.case.metadata, written])

    @property
    def status(self) -> ReviewStatus | None:
        """Return the review's status, or None if the case was never added or reviewed here."""
        if self.review is None:
            return None
        if not self.review.content:
            return self.review.status_of("")
        return self.review.status_of(self.content)

    @property
    def revision(self) -> str:
        """Return a hash that changes with any edit of the case, and with any decision on it."""
        return digest([self.content, msgspec.to_builtins(self.review)])


class _Source(NamedTuple):
    """A source is one file of cases, one case of the folder layout, or a Python suite's cases."""

    file: Path
    rows: Iterable[tuple[int, Row]]
    """Each row comes with its line."""
    pair: CaseFiles | None = None


class GoldenSet:
    """Iterating over a golden set reads its files, and raises InputError at the first problem.

    Without `graders` no check is built or validated, which is enough for counting cases.
    """

    def __init__(self, suite: Suite, graders: Graders | None = None) -> None:
        if suite.tests:
            cause = "this command needs a golden set, and this suite's cases are its tests"
            fix = "add, edit or remove the tests themselves, and then use `goldgate run`"
            raise suite.place(InputError(cause, fix), "tests")
        self._suite = suite
        self._graders = graders
        self._shared_checks: dict[str, Any] = {}
        self._unchecked: list[str] = []
        self.notes: list[str] = []
        """A report should say these things about the set. They are complete once it is read."""

        graders = graders or Graders(suite)
        if suite.match and suite.match not in graders.names:
            cause = f"`match` is `{suite.match}`, which is no check"
            raise suite.place(InputError(cause, suggest(suite.match, graders.names)), "match")
        own_checks = [name for name in graders.names if graders.is_own(name)]
        try:
            self.columns = Columns(
                suite.columns,
                graders.names,
                suite.match or "equals",
                self._note,
                own_checks=own_checks,
                has_shared_checks=bool(suite.expected),
            )
        except InputError as error:
            raise suite.place(error, "columns") from error

        # The folder layout has no columns to rename, and its outputs are compared by meaning.
        output_check = "similar"
        if suite.judge:
            output_check = "reference"
        metadata = {key: names for key, names in suite.columns.items() if isinstance(names, list)}
        self.pair_columns = Columns(
            metadata, graders.names, suite.match or output_check, self._note, own_checks=own_checks
        )
        self._unknown = UnknownColumns(self.columns, self._is_read, self._always_note)

    @property
    def doubts(self) -> list[str]:
        """Return the reasons why no run of this set can pass. They are known once it is read."""
        doubts = list(self._unknown.doubts.values())
        if self._unchecked:
            doubts.append(f"{_too_loose(self._unchecked)}; {_WRITE_A_CHECK}")
        return doubts

    @property
    def folders(self) -> list[Path]:
        return [path for path in self._suite.dataset_paths if path.is_dir()]

    @property
    def version(self) -> str | None:
        """Return the `version` in the metadata of each folder of the set, joined by `+`."""
        versions = [read_metadata(folder).data.get("version") for folder in self.folders]
        return "+".join(version for version in versions if version) or None

    @property
    def gate_defaults(self) -> dict[str, Any]:
        """Return the gate's settings that the set's metadata gives. The suite's own win."""
        defaults: dict[str, Any] = {}
        for folder in self.folders:
            metadata = read_metadata(folder)
            for key, value in gate_defaults(metadata).items():
                earlier = defaults.setdefault(key, value)
                if earlier != value and not self._suite_sets(key):
                    cause = f"`{key}` is {value} here, and {earlier} in another folder"
                    fix = f"make them agree, or set `gate.{key}` in the suite"
                    raise metadata.error(("quality_thresholds", key), cause, fix)
        return defaults

    def _suite_sets(self, gate_key: str) -> bool:
        return gate_key in (self._suite.written.data.get("gate") or {})

    @property
    def left_out(self) -> tuple[ReviewStatus, ...]:
        """Return the review states whose cases are not run."""
        approved_only = self._suite.gate.approved_only
        if not approved_only and not self._suite_sets("approved_only"):
            approved_only = self.gate_defaults.get("approved_only", False)
        if approved_only:
            return ("proposed", "pending", "rejected")
        return ("proposed", "rejected")

    def __iter__(self) -> Iterator[GoldenExample]:
        """Yield the cases that a run takes."""
        left_out = dict.fromkeys(self.left_out, 0)
        has_cases = False
        unchecked = []
        for entry in self.entries(for_run=True):
            if entry.review and entry.status in left_out:
                left_out[entry.status] += 1
                continue
            if self.awaits_check(entry.case):
                unchecked.append(entry.case.id)
                continue
            has_cases = True
            if self._suite.simulator:
                yield with_user(entry.case, self._suite.simulator)
                continue
            if isinstance(entry.case.metadata.get("simulated_user"), dict):
                note = "the suite has no `simulator`, so `simulated_user` is only metadata"
                self._always_note(note)
            yield entry.case

        self._unchecked = unchecked
        counts = " and ".join(f"{cases} {status}" for status, cases in left_out.items() if cases)
        if counts:
            self._always_note(f"cases left out: {counts}; see `goldgate golden review`")
        if unchecked and not has_cases:
            path = next(iter(self._suite.dataset_paths), None)
            raise InputError(_too_loose(unchecked), _WRITE_A_CHECK, path)
        if not has_cases:
            raise self._no_cases(counts)

    def awaits_check(self, case: GoldenExample) -> bool:
        """Return True if the case has only an import's placeholder, so that runs leave it out."""
        return awaits_check(case, self._shared_checks)

    def entries(
        self,
        on_problem: OnProblem = stop,
        *,
        missing_ok: bool = False,
        repeats_ok: bool = False,
        for_run: bool = False,
    ) -> Iterator[Entry]:
        """Return every case, whatever its review says.

        `missing_ok` is for a set that is being started. `for_run` leaves the checks of proposals
        as they are written, so that none of them can stop a run.
        """
        if not self._suite.dataset and self._suite.cases is None:
            error = InputError("the suite has no `dataset`", "add `dataset: golden.jsonl`")
            raise self._suite.place(error, "dataset")
        try:
            self._shared_checks = self.prepare(self._suite.expected, False)
        except InputError as error:
            on_problem(self._suite.place(error, "expected"))
        paths = self._suite.dataset_paths
        if missing_ok:
            paths = [path for path in paths if split_sheet(path).file.exists()]
        return self._entries(self._sources(paths, on_problem), repeats_ok, for_run, on_problem)

    def prepare(self, expected: Any, shared: bool) -> dict[str, Any]:
        """Validate a written `expected`. With `shared`, add the checks that every case gets."""
        written = as_checks(expected, self.columns.match)
        checks = written
        if self._graders:
            checks = self._graders.prepare(written)
        if not shared or not self._shared_checks:
            return checks
        checks = dict(checks)
        for name, value in self._shared_checks.items():
            if written.get(name) is not False:  # With `false`, a case switches the check off.
                checks.setdefault(name, value)
        return checks

    def _entries(
        self, sources: Iterator[_Source], repeats_ok: bool, for_run: bool, on_problem: OnProblem
    ) -> Iterator[Entry]:
        ids = _Ids()
        for file, rows, pair in sources:
            for line, row in rows:
                written_id = None
                try:
                    written_id = label(row, "id")
                    case_id = written_id or ids.unused(derive_id(row))
                    if not (repeats_ok and written_id):
                        ids.claim(case_id, file, line)
                    review = None
                    if row.get(REVIEW_FIELD):
                        review = read_review(row[REVIEW_FIELD])
                    if for_run and review and review.is_proposal:
                        case = build_case(row, case_id, self._as_written)
                    else:
                        case = build_case(row, case_id, self.prepare)
                        self._check_gradable(case, row, file)
                except InputError as error:
                    on_problem(_about_case(error, written_id, file, line))
                else:
                    yield Entry(case, file, line, row, pair, review)

    def _as_written(self, expected: Any, shared: bool) -> dict[str, Any]:
        return as_checks(expected, self.columns.match)

    def _check_gradable(self, case: GoldenExample, row: Row, file: Path) -> None:
        if not self._graders:
            return
        if UNKNOWN in row:
            self._unknown.check(case, row[UNKNOWN], file, self._graded_by(case, row))
        if self._suite.simulator:
            case = with_user(case, self._suite.simulator)
        check_gradable(case)

    def _graded_by(self, case: GoldenExample, row: Row) -> GradedBy:
        assert self._graders
        for checks in (case.expected, *(turn.expected for turn in case.turns)):
            if any(self._graders.is_own(name) for name in checks):
                return "user's code"
        if as_checks(row.get("expected"), self.columns.match):
            return "case"
        if any(turn.expected for turn in case.turns):
            return "case"
        return "suite"

    def _is_read(self, file: Path, column: str) -> bool:
        """Return True if the suite slices by the column, plays its user, or replays it."""
        if column == "simulated_user" and self._suite.simulator:
            return True
        if column in self._suite.gate.by or f"metadata.{column}" in self._suite.gate.by:
            return True
        for agent in self._suite.agent_specs:
            if agent.recorded and (self._suite.folder / agent.recorded).resolve() == file.resolve():
                return loose(column) in {
                    loose(name) for name in ("error", *Reply.__struct_fields__)
                }
        return False

    def _sources(self, paths: list[Path], on_problem: OnProblem) -> Iterator[_Source]:
        if self._suite.cases:
            rows = (self.columns.arrange(row) for row in self._suite.cases)
            yield _Source(Path(f"<cases of {self._suite.path.stem}>"), enumerate(rows, 1))
        for path in paths:
            if path.is_dir():
                yield from self._sources_in_folder(path, on_problem)
            else:
                yield _Source(path, self._read_file(path, on_problem))

    def _read_file(self, file: Path, on_problem: OnProblem) -> Iterator[tuple[int, Row]]:
        self._note_guessed_encoding(file)
        try:
            yield from self.columns.read(file, on_problem)
        except InputError as error:
            on_problem(error)

    def _sources_in_folder(self, folder: Path, on_problem: OnProblem) -> Iterator[_Source]:
        with folders_locked([folder], shared=True):  # A case that is being added has several files.
            pairs, files = self._list_folder(folder, on_problem)
        for pair, row in read_pairs(pairs, self.pair_columns, on_problem):
            for file in (pair.input, pair.output, pair.details):
                if file:
                    self._note_guessed_encoding(file)
            if row.get("input") == "":
                self._note(f"{pair.file}: the input is empty, so the agent is given empty text")
            yield _Source(pair.details or pair.file, [(1, row)], pair)
        for file in files:
            yield _Source(file, self._read_file(file, on_problem))

    def _list_folder(self, root: Path, on_problem: OnProblem) -> tuple[list[CaseFiles], list[Path]]:
        """Return the pairs in a folder, or else its files of cases. It is never read as both."""
        folders = agent_folders(root)
        if not folders:
            return [], list(case_files(root, own_files(self._suite)))
        accounted_for = own_files(self._suite) | {folder.resolve() for folder in folders}
        if root not in folders:
            for file in case_files(root, accounted_for):
                self._note(f"{file} is not read; list it under `dataset` if it holds cases")
        for folder in stray_folders(root, folders):
            if folder.resolve() not in accounted_for:
                self._note(f"{folder} is not read, since it has no `inputs` folder")
        return find_pairs(root, folders, on_problem, self._note), []

    def _note_guessed_encoding(self, file: Path) -> None:
        guess = describe_guess(file)
        if guess:
            self._note(guess)

    def _note(self, text: str) -> None:
        """Keep a note, unless the report has enough of them. One may come from every row."""
        if len(self.notes) < _MAX_NOTES:
            self._always_note(text)

    def _always_note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _no_cases(self, left_out: str) -> InputError:
        path = next(iter(self._suite.dataset_paths), None)
        if left_out:
            fix = "approve some with `goldgate golden review`"
            return InputError(f"no cases are left to run: {left_out}", fix, path)
        fix = "add one with `goldgate golden add`, or approve one with `goldgate golden review`"
        return InputError("there are no cases", fix, path)


def read_examples(path: str | PathLike[str]) -> Iterator[GoldenExample]:
    """Read the cases of a file or a folder with no suite, so checks and ids may be any."""
    suite = Suite(path=Path(), dataset=str(Path(path)))
    return (entry.case for entry in GoldenSet(suite).entries(repeats_ok=True))


def _too_loose(case_ids: list[str]) -> str:
    cases = count(len(case_ids), "imported case")
    return f"any reply would pass {cases} ({first_few(case_ids, 5)}), which runs leave out"


def _about_case(error: InputError, case_id: str | None, file: Path, line: int) -> InputError:
    """Return the error with the case's id and place, unless it already names a file."""
    if error.file:
        return error
    subject = "this case"
    if case_id:
        subject = f"case `{case_id}`"
    return InputError(f"{subject}: {error.cause}", error.fix, file, line)


class _Ids:
    """This keeps ids unique across a golden set, in a few bytes a case.

    It holds 64-bit hashes in place of the ids. A million of those collide once in 30 million sets.
    """

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._repeats: dict[str, int] = {}
        # These are only for saying where a repeated id was first used.
        self._hashes = array("q")
        self._lines = array("I")
        self._files: list[Path] = []
        self._file_starts: list[int] = []

    def claim(self, case_id: str, file: Path, line: int) -> None:
        """Record an id, or raise InputError if an earlier case has it."""
        key = hash(case_id)
        if key in self._seen:
            cause = f"the id is repeated; it is first used at {self._first_use(key, file)}"
            raise InputError(cause, "give each case its own id")
        if not self._files or self._files[-1] is not file:
            self._files.append(file)
            self._file_starts.append(len(self._hashes))
        self._seen.add(key)
        self._hashes.append(key)
        self._lines.append(line)

    def unused(self, derived: str) -> str:
        """Return a derived id, with a suffix like `-2` if an earlier case has it."""
        case_id = derived
        while hash(case_id) in self._seen:
            self._repeats[derived] = self._repeats.get(derived, 1) + 1
            case_id = f"{derived}-{self._repeats[derived]}"
        return case_id

    def _first_use(self, key: int, current_file: Path) -> str:
        index = self._hashes.index(key)
        file = self._files[bisect_right(self._file_starts, index) - 1]
        if file == current_file:
            return f"line {self._lines[index]}"
        return f"{file}:{self._lines[index]}"
