"""A baseline's files are its acceptances, `current.json`, and versions that are never overwritten.

A version holds every case. An acceptance is a small file beside it, which holds only the cases that
`goldgate accept` added, replaced or removed. Since no acceptance edits a file, branches merge with
no conflict. The baseline in force is `current.json` with the acceptances laid over it.
"""

import filecmp
import re
import shutil
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import asdict, replace

from goldgate.baselines.cases import BaselineCase
from goldgate.errors import InputError, suggest
from goldgate.gate.findings import Loosened, Provenance
from goldgate.gate.scores import DEFAULT_AGENT, Mark, mean, status_of
from goldgate.system.files.json import digest, encode_redacted, read_with_cases, write_with_cases
from goldgate.system.files.text import drafts_in, open_bytes, replacing
from goldgate.system.git import git, git_stream

BASELINE_SCHEMA = 3
CURRENT = "current.json"
ACCEPTED = "accepted"
"""This folder, beside `current.json`, holds the acceptances."""
RECORDINGS = "recordings"
"""For a suite with `replay`, this folder holds the calls that the baseline's trials made."""

_VERSION = re.compile(r"v?((\d+)\.(\d+)\.(\d+)(?:-[0-9A-Za-z][0-9A-Za-z.-]*)?)")
_RUN_ID = "[0-9]{8}-[0-9]{6}-[0-9a-f]{4}"
_TIPS_AT_ONCE = 200
_RESTORE = "restore it from git, or delete it and run `goldgate baseline update`"
_Score = Annotated[float, Meta(ge=0, le=1)]


class AgentScores(Struct):
    overall: _Score
    by_skill: dict[str, float] = field(default_factory=dict)


class _Output(Struct):
    id: str
    output: Any


@dataclass(frozen=True)
class Place:
    """A place is a folder of baselines, in the work tree or as a git commit has it."""

    folder: Path
    commit: str | None = None
    reference: str = ""
    """This is how the user named the commit."""

    def name_of(self, file: str) -> str:
        if self.commit:
            return f"git:{self.reference}:{self.folder / file}"
        return str(self.folder / file)

    def open(self, file: str) -> BinaryIO | None:
        if self.commit:
            start, inside = _nearest_folder(self.folder)
            with suppress(OSError):
                return git_stream(start, "cat-file", "blob", f"{self.commit}:./{inside}/{file}")
        elif (self.folder / file).exists():
            return open_bytes(self.folder / file)
        return None

    def acceptance_files(self) -> list[str]:
        if self.commit:
            start, inside = _nearest_folder(self.folder)
            folder = f"./{inside}/{ACCEPTED}/"
            listed = git(start, "ls-tree", "--name-only", "-z", self.commit, "--", folder)
            if listed is None:
                raise InputError("git cannot list the acceptances", _RESTORE, self.name_of(CURRENT))
            paths = [Path(name) for name in listed.split("\0")]
        else:
            paths = list((self.folder / ACCEPTED).glob("*"))
        return sorted(f"{ACCEPTED}/{path.name}" for path in paths if path.suffix == ".json")


class Source(NamedTuple):
    """A head was read from this file, and its cases are read from there when they are needed."""

    place: Place
    file: str
    head: dict[str, Any]
    has_cases: bool

    @property
    def name(self) -> str:
        return self.place.name_of(self.file)


class Head(Provenance, kw_only=True):
    """A head is what a version and an acceptance both say of where their trials came from."""

    schema: int = 1
    version: str
    timestamp: str = ""
    commit: str | None = None
    dirty: bool = False
    tree: str | None = None
    """This hash of the files' content finds the code again after a commit or a squash."""
    runs: list[str] = field(default_factory=list)
    """The trials came from these runs, newest first."""
    tools: list[str] | None = None
    """The agent called these tools. It is None where some of the trials do not say."""
    gate: dict[str, Any] = field(default_factory=dict)
    """These are the settings of `gate:`. An acceptance lists only those that it changes."""
    keys: list[str] = field(default_factory=list)
    """The recorded calls took their keys from the environment variables of these names."""
    source: Any = None

    def head(self) -> dict[str, Any]:
        """Return the file's content apart from `cases`, with the provenance last."""
        values = asdict(self)
        values.pop("source")
        values.pop("overlay", None)
        if not self.keys:
            del values["keys"]
        for name in ("tools", "gate", *Provenance.__struct_fields__):
            values[name] = values.pop(name)
        return values

    def own_cases(self) -> Iterator[BaselineCase]:
        """Yield the cases of this one file."""
        decode = msgspec.json.Decoder(BaselineCase).decode
        source: Source = self.source
        with _open(source.place, source.file) as stream:
            head, lines = read_with_cases(stream)
            if head != source.head:
                cause = f"baseline {self.version} was replaced while it was being read"
                raise InputError(cause, "run the command again", source.name)
            for number, line in enumerate(lines or (), 1):
                try:
                    yield decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    cause = f"case {number} of this baseline is damaged: {error}"
                    raise InputError(cause, _RESTORE, source.name) from error

    @property
    def stem(self) -> str:
        """Return the name, without `.json`, of the file that first held this head."""
        return f"v{self.version}"

    def own_outputs(self) -> Iterator[tuple[str, Any]]:
        """Yield the outputs that were kept beside this one file, by case id."""
        stream = self.source.place.open(f"{self.stem}.outputs.jsonl")
        if stream is None:
            return
        with stream:
            for line in stream:
                try:
                    row = msgspec.json.decode(line)
                    yield row["id"], row["output"]
                except (ValueError, KeyError, TypeError):
                    continue  # They only illustrate a report, so they must not stop a run.


class Acceptance(Head, kw_only=True):
    """This is the head of one acceptance. Its `version` is the one that it was made onto."""

    id: str
    reason: str | None = None
    loosened: list[Loosened] = field(default_factory=list)
    """These changes to the standard were taken in. The first 1,000 are for the reviewer."""
    removed: list[str] = field(default_factory=list)
    onto: str
    """This tells the version from another branch's that has the same number."""
    follows: list[str] = field(default_factory=list)
    """The acceptance overrules these earlier ones, which speak of some of the same cases."""

    @property
    def stem(self) -> str:
        return f"{ACCEPTED}/{self.id}"


class Baseline(Head, kw_only=True):
    """This is a baseline's head. Its cases stay on disk until they are iterated."""

    suite: str | None = None
    """This names the suite's file, since two suites in one folder would share `baselines/`."""
    score: float | None = None
    pass_rate: float | None = None
    case_count: int = 0
    scores: dict[str, AgentScores | _Score]
    checks: dict[str, float] = field(default_factory=dict)
    """This holds each check's score."""
    folded: dict[str, str | None] = field(default_factory=dict)
    """The version takes the place of these acceptances, each of which is given with its reason."""
    overlay: Any = None

    @property
    def has_cases(self) -> bool:
        """Return False for a file with only aggregate scores."""
        return bool(self.source.has_cases)

    @property
    def base(self) -> "Baseline":
        """Return the version as its own file has it, without any acceptance."""
        return self.overlay.base if self.overlay else self

    @property
    def acceptances(self) -> Sequence[Acceptance]:
        """Return the acceptances that are laid over the version, oldest first."""
        return self.overlay.acceptances if self.overlay else ()

    @property
    def identity(self) -> str:
        return digest([self.version, self.timestamp, self.runs])

    def all_runs(self) -> list[str]:
        """Return the runs of the acceptances and of the version, newest first."""
        return [run for head in (*reversed(self.acceptances), self) for run in head.runs]

    def origin_of(self, case: BaselineCase, check: str | None = None) -> Head:
        """Return the head that has the commit and the models of a case's or a check's trials."""
        if not self.overlay:
            return self
        run = case.runs[0] if case.runs else None
        if check in case.checks and case.checks[check].run is not None:
            run = case.checks[check].run
        origin: Head = self.overlay.origins.get(run, self.base)
        return origin

    def acceptances_of(self, ids: Container[str]) -> list[str]:
        """Return the ids of the acceptances that speak of any of these cases."""
        found = []
        for each in self.acceptances:
            if any(case_id in ids for case_id, _ in _named_by(each)):
                found.append(each.id)
        return found

    def cases(self) -> Iterator[BaselineCase]:
        for head in (self.base, *self.acceptances):
            for case in head.own_cases():
                if self._holder_of(case.id) is head:
                    yield case

    def outputs(self) -> Iterator[tuple[str, Any]]:
        """Yield the outputs that were kept with `--outputs`, by case id."""
        for head in (self.base, *self.acceptances):
            for case_id, output in head.own_outputs():
                if self._holder_of(case_id) is head:
                    yield case_id, output

    def _holder_of(self, case_id: str) -> Head | None:
        if not self.overlay:
            return self
        holder: Head | None = self.overlay.holders.get(case_id, self.base)
        return holder

    def set_totals(self, cases: Iterable[BaselineCase]) -> None:
        """Work out the scores of the whole set, of each agent and skill, and of each check."""
        # Most cases are alike, so counting them first is quick.
        by_skill: Counter[tuple[str, str | None, tuple[Mark, ...]]] = Counter()
        by_check: dict[str, Counter[tuple[Mark, ...]]] = {}
        for case in cases:
            agent = case.fields.get("agent", DEFAULT_AGENT)
            by_skill[agent, case.fields.get("skill"), case.marks()] += 1
            for name in case.checks:
                if marks := case.marks_by(name):
                    by_check.setdefault(name, Counter())[marks] += 1

        overall: Counter[tuple[Mark, ...]] = Counter()
        agents: dict[str, Counter[tuple[Mark, ...]]] = {}
        skills: dict[tuple[str, str], Counter[tuple[Mark, ...]]] = {}
        for (agent, skill, marks), alike in by_skill.items():
            overall[marks] += alike
            agents.setdefault(agent, Counter())[marks] += alike
            if skill:
                skills.setdefault((agent, skill), Counter())[marks] += alike

        scores = {agent: AgentScores(_mean_score(agents[agent])) for agent in sorted(agents)}
        for agent, skill in sorted(skills):
            scores[agent].by_skill[skill] = _mean_score(skills[agent, skill])
        passing = sum(alike for marks, alike in overall.items() if status_of(marks) == "pass")
        self.case_count = overall.total()
        self.score = _mean_score(overall)
        self.pass_rate = round(passing / max(self.case_count, 1), 6)
        self.scores = dict(scores)
        self.checks = {name: _mean_score(by_check[name]) for name in sorted(by_check)}


def _mean_score(tally: Counter[tuple[Mark, ...]]) -> float:
    total = sum(mean(marks, "score") * alike for marks, alike in tally.items())
    return round(total / max(tally.total(), 1), 6)


class _Entry(NamedTuple):
    """An entry is what one file says of a case. A removal has no hashes."""

    head: Head
    hashes: str | None
    quality: tuple[float, float] = (0, 0)


class _Overlay:
    """This has the acceptances on a version, and the file that holds each case that they name."""

    def __init__(self, base: Baseline, acceptances: list[Acceptance]) -> None:
        self.base = base
        self.acceptances = acceptances
        self.origins = {run: each for each in acceptances for run in each.runs}
        self.holders: dict[str, Head | None] = {}
        named_again = set()
        for each in acceptances:
            for case_id, holder in _named_by(each):
                if case_id in self.holders:
                    named_again.add(case_id)
                self.holders[case_id] = holder
        # An acceptance that was made onto another version knows nothing of this one's trials.
        if any(each.onto != base.identity for each in acceptances):
            named_again.update(case.id for case in base.own_cases() if case.id in self.holders)
        for case_id, entries in self._entries(named_again).items():
            self.holders[case_id] = self._settle(entries)

    def _entries(self, ids: set[str]) -> dict[str, list[_Entry]]:
        """Return what each file says of these cases, oldest first."""
        entries: dict[str, list[_Entry]] = {case_id: [] for case_id in ids}
        if not ids:
            return entries
        for head in (self.base, *self.acceptances):
            if isinstance(head, Acceptance):
                for case_id in ids.intersection(head.removed):
                    entries[case_id].append(_Entry(head, None))
            for case in head.own_cases():
                if case.id in ids:
                    entries[case.id].append(_entry(head, case))
        return entries

    def _settle(self, entries: list[_Entry]) -> Head | None:
        """Return the file whose line stands, or None if the case is removed.

        An acceptance overrules whatever it knew of. Where two branches accepted the same case, the
        better trials stand, so that a merge never excuses a failure that one side had fixed.
        """
        standing = [entry for entry in entries if not self._is_overruled(entry.head, entries)]
        lines = [entry for entry in standing if entry.hashes is not None]
        is_removed = len(lines) < len(standing)
        if is_removed:
            lines = [entry for entry in lines if entry.head is not self.base]
        if not lines:
            return None
        alike = [entry for entry in reversed(lines) if entry.hashes == lines[-1].hashes]
        return max(alike, key=lambda entry: entry.quality).head

    def _is_overruled(self, head: Head, entries: list[_Entry]) -> bool:
        for other, _, _ in entries:
            if not isinstance(other, Acceptance):
                continue
            if isinstance(head, Acceptance):
                if head.id in other.follows:
                    return True
            elif other.onto == self.base.identity:
                return True
        return False


def _named_by(acceptance: Acceptance) -> Iterator[tuple[str, Acceptance | None]]:
    """Yield each case's id, with the acceptance if it holds the case, or None if it removes it."""
    for case_id in acceptance.removed:
        yield case_id, None
    for case in acceptance.own_cases():
        yield case.id, acceptance


def _entry(head: Head, case: BaselineCase) -> _Entry:
    marks = case.marks()
    return _Entry(head, case.hashes, (mean(marks, "pass_rate"), mean(marks, "score")))


def _with_acceptances(base: Baseline) -> Baseline:
    place: Place = base.source.place
    found = [_read(place, file, Acceptance) for file in place.acceptance_files()]
    acceptances = [each for each in found if each.id not in base.folded]
    if not acceptances or not base.has_cases:
        return base
    merged = replace(base, overlay=_Overlay(base, acceptances))
    for each in acceptances:
        merged.gate = merged.gate | each.gate
        merged.graders = merged.graders | each.graders
        merged.models = sorted({*merged.models, *each.models})
        merged.keys = sorted({*merged.keys, *each.keys})
        if merged.tools is not None:
            merged.tools = sorted({*merged.tools, *(each.tools or ())})
    merged.set_totals(merged.cases())
    return merged


def read_baseline(path: Path) -> Baseline:
    """Read a baseline's file. A `current.json` comes with the acceptances beside it."""
    baseline = _read(Place(path.parent), path.name, Baseline)
    if path.name == CURRENT:
        return _with_acceptances(baseline)
    return baseline


_AnyHead = TypeVar("_AnyHead", Baseline, Acceptance)


def _read(place: Place, file: str, kind: type[_AnyHead]) -> _AnyHead:
    name = place.name_of(file)
    with _open(place, file) as stream:
        try:
            head, cases = read_with_cases(stream)
        except InputError as error:
            stream.seek(0)
            if any(line.startswith(b"<<<<<<<") for line in stream):
                fix = (
                    "two branches each recorded a version. Keep one side's files with `git "
                    f"checkout --theirs {place.folder}`, and then run `goldgate accept`"
                )
                raise InputError("this baseline has a merge conflict", fix, name) from error
            raise error.at(name) from error
    schema = head.get("schema")
    if isinstance(schema, int) and schema > BASELINE_SCHEMA:
        cause = f"this baseline has format {schema}, newer than this goldgate's {BASELINE_SCHEMA}"
        raise InputError(cause, "upgrade goldgate", name)
    try:
        found = msgspec.convert(head | {"overlay": None}, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"this is not a baseline: {error}", _RESTORE, name) from error
    found.source = Source(place, file, head, cases is not None)
    return found


def _open(place: Place, file: str) -> BinaryIO:
    stream = place.open(file)
    if stream is None:
        fix = "record one with `goldgate baseline update`, and commit it"
        raise InputError("there is no such baseline", fix, place.name_of(file))
    return stream


def _nearest_folder(path: Path) -> tuple[Path, str]:
    """Return the nearest folder that exists, for git to run in, and the way from there to `path`.

    A branch may have deleted the baselines, which is one of the changes that `git:REF` guards.
    """
    path = path.resolve()
    start = next(each for each in (path, *path.parents) if each.is_dir())
    return start, path.relative_to(start).as_posix()


def _version_order(version: str) -> tuple[int, ...]:
    found = _VERSION.fullmatch(version)
    if found is None:
        return (0, 0, 0)
    return tuple(int(number) for number in found.groups()[1:])


class BaselineFolder:
    """This is a suite's `baselines`, which may also be a single file that is only read."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def versions(self) -> list[str]:
        """Return the versions that have a file, oldest first."""
        names = (file.stem for file in self.path.glob("v*.json"))
        found = [name[1:] for name in names if _VERSION.fullmatch(name)]
        return sorted(found, key=lambda version: (_version_order(version), version))

    def all(self) -> list[Baseline]:
        """Return every version, oldest first, and a current one that has no file of its own."""
        found = [read_baseline(self._file(version)) for version in self.versions()]
        current = self.current()
        if current and current.version not in (each.version for each in found):
            found.append(current)
        return found

    def readable(self) -> Iterator[Baseline]:
        """Yield the versions that open, oldest first."""
        for version in self.versions():
            with suppress(InputError):
                yield read_baseline(self._file(version))

    def current(self) -> Baseline | None:
        """Return `current.json`, or else the newest version, with the acceptances."""
        for path in (self.path, self.path / CURRENT):
            if path.is_file():
                return read_baseline(path)
        versions = self.versions()
        if not versions:
            return None
        return _with_acceptances(read_baseline(self._file(versions[-1])))

    def find(self, reference: str) -> Baseline:
        """Return the baseline that a version, `current`, a path or `git:REF` names."""
        if not reference.strip():
            fix = "name a version, a file or git:REF; if it comes from a variable, set that"
            raise InputError("the baseline's name is empty", fix)
        if reference.startswith("git:"):
            return self._from_git(reference.removeprefix("git:"))
        version = reference.removeprefix("v")
        known = self.versions()
        if version in known:
            return read_baseline(self._file(version))
        if Path(reference).is_file():
            return read_baseline(Path(reference))
        if Path(reference).is_dir():
            found = BaselineFolder(Path(reference)).current()
        else:
            found = self.current()
            if found and reference != "current" and found.version != version:
                found = None
        if found:
            return found
        fix = suggest(version, known) if known else "record one with `goldgate baseline update`"
        raise InputError(f"there is no baseline `{reference}`", fix)

    def is_untouched_since(self, commit: str) -> bool:
        """Return True if this branch has not changed the folder since it left the commit's."""
        start, inside = _nearest_folder(self.path)
        folder = f":(literal){inside}"
        if git(start, "status", "--porcelain", "--untracked-files=all", "--", folder) != "":
            return False
        return git(start, "diff", "--name-only", f"{commit}...HEAD", "--", folder) == ""

    def named_runs(self) -> set[str]:
        """Return the runs behind any baseline here, or at the tip of any git branch or tag."""
        named: set[str] = set()
        if self.path.is_file():
            files = [self.path]
        else:
            files = [*self.path.glob("v[0-9]*.json"), *self.path.glob(CURRENT)]
        for file in files:
            named.update(_read(Place(file.parent), file.name, Baseline).runs)
        for name in Place(self.path).acceptance_files():
            named.update(_read(Place(self.path), name, Acceptance).runs)

        start, inside = _nearest_folder(self.path)
        refs = ("refs/heads", "refs/remotes", "refs/tags", "refs/stash")
        listed = git(start, "for-each-ref", "--format=%(objectname)", *refs) or ""
        tips = sorted(set(listed.split()))
        for at in range(0, len(tips), _TIPS_AT_ONCE):
            # A head lists each run on a line of its own. The cases' lines only repeat them.
            search = ("grep", "--no-color", "-hE", f'^ *"{_RUN_ID}"|"runs": ')
            some = tips[at : at + _TIPS_AT_ONCE]
            found = git(start, *search, *some, "--", f":(literal){inside}")
            named.update(re.findall(_RUN_ID, found or ""))
        return named

    def require_folder(self) -> None:
        if self.path.is_file():
            raise InputError("this is a file", "set `baselines` to a folder", self.path)

    def next_version(self, wanted: str | None = None) -> str:
        """Return the version that an update gets. One that is taken or malformed is refused."""
        self.require_folder()
        taken = self.versions()
        if (self.path / CURRENT).is_file():
            taken.append(_read(Place(self.path), CURRENT, Baseline).version)
        if wanted is None:
            if not taken:
                return "1.0.0"
            major, minor, _ = max(_version_order(version) for version in taken)
            return f"{major}.{minor + 1}.0"
        found = _VERSION.fullmatch(wanted)
        if found is None:
            raise InputError(f"`{wanted}` is no version", "write it like 1.2.0")
        if found[1] in taken:
            fix = "leave out --version, or choose another: baselines are never overwritten"
            raise InputError(f"baseline {found[1]} exists", fix, self.path)
        return found[1]

    def write_version(
        self,
        baseline: Baseline,
        lines: Iterable[bytes],
        outputs: Iterable[tuple[str, Any]] | None = None,
    ) -> Baseline:
        """Add a version that `next_version` gave, make it current, and delete the acceptances."""
        place = Place(self.path)
        if (self.path / CURRENT).is_file():
            self._keep_current()
        acceptances = [_read(place, file, Acceptance) for file in place.acceptance_files()]
        # The version names them, so any that outlive a crash or come back in a merge are ignored.
        baseline.folded = {each.id: each.reason for each in acceptances}
        file = self.write(baseline, lines, outputs)
        _copy(file, self.path / CURRENT)
        for each in acceptances:
            accepted = self.path / each.source.file
            accepted.unlink(missing_ok=True)
            accepted.with_suffix(".outputs.jsonl").unlink(missing_ok=True)
        with suppress(OSError):
            (self.path / ACCEPTED).rmdir()
        return read_baseline(file)

    def write(
        self, head: Head, lines: Iterable[bytes], outputs: Iterable[tuple[str, Any]] | None
    ) -> Path:
        """Write the files of a version or an acceptance, and return the one that has its cases."""
        # The caller has the lock, so any draft here is that of a command that was killed.
        for draft in [*drafts_in(self.path), *drafts_in(self.path / ACCEPTED)]:
            draft.unlink(missing_ok=True)
        if outputs is not None:
            with replacing(self.path / f"{head.stem}.outputs.jsonl") as stream:
                for case_id, output in outputs:
                    stream.write(encode_redacted(_Output(case_id, output)) + b"\n")
        file = self.path / f"{head.stem}.json"
        with replacing(file) as stream:
            write_with_cases(stream, head.head(), lines)
        return file

    def _file(self, version: str) -> Path:
        return self.path / f"v{version}.json"

    def _keep_current(self) -> None:
        """Save `current.json` under its version's name, unless a file has it already."""
        current = self.path / CURRENT
        found = _VERSION.fullmatch(_read(Place(self.path), CURRENT, Baseline).version)
        version = found[1] if found else "0.0.0"
        # One that was edited in place differs from its version's file, and is kept beside it.
        copy = self._file(version)
        edits = 0
        while copy.exists() and not filecmp.cmp(copy, current, shallow=False):
            edits += 1
            copy = self.path / f"v{version}+edited.{edits}.json"
        if not copy.exists():
            _copy(current, copy)

    def _from_git(self, reference: str) -> Baseline:
        start, _ = _nearest_folder(self.path)
        commit = None
        if not reference.startswith("-"):
            commit = git(start, "rev-parse", "--verify", f"{reference}^{{commit}}")
        if not commit:
            fix = "fetch it first; with actions/checkout, set fetch-depth: 0"
            raise InputError(f"git knows no commit `{reference}` in {start}", fix)
        return _with_acceptances(_read(Place(self.path, commit, reference), CURRENT, Baseline))


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as original, replacing(target) as copy:
        shutil.copyfileobj(original, copy)
