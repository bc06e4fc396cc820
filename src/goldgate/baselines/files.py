"""Baseline files: versions that are never overwritten, and `current.json`."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from goldgate.baselines.cases import BaselineCase
from goldgate.errors import InputError, suggest
from goldgate.gate.findings import Provenance
from goldgate.system.files.json import (
    digest,
    encode,
    encode_redacted,
    read_with_cases,
    write_with_cases,
)
from goldgate.system.files.text import open_bytes, replacing
from goldgate.system.git import git, git_stream

BASELINE_SCHEMA = 3
_VERSION = re.compile(r"v?((\d+)\.(\d+)\.(\d+)(?:-[0-9A-Za-z][0-9A-Za-z.-]*)?)")
_RUN_ID = "[0-9]{8}-[0-9]{6}-[0-9a-f]{4}"
_TIPS_AT_ONCE = 200
_RESTORE = "restore it from git, or record a new one with `goldgate baseline update`"
_Score = Annotated[float, Meta(ge=0, le=1)]


class AgentScores(Struct):
    overall: _Score
    by_skill: dict[str, float] = field(default_factory=dict)


class _Output(Struct):
    id: str
    output: Any


class Baseline(Provenance, kw_only=True):
    """A baseline's head. Its cases stay on disk until they are iterated."""

    schema: int = 1
    version: str
    timestamp: str = ""
    suite: str | None = None
    """The name of the suite's file, since two suites in one folder would share `baselines/`."""
    commit: str | None = None
    dirty: bool = False
    runs: list[str] = field(default_factory=list)
    """The runs that its trials came from, newest first."""
    score: float | None = None
    pass_rate: float | None = None
    case_count: int = 0
    scores: dict[str, AgentScores | _Score]
    checks: dict[str, float] = field(default_factory=dict)
    """Each check's score."""
    tools: list[str] | None = None
    """Those that the agent called. None where some of the trials do not say."""
    source: Any = None

    @property
    def has_cases(self) -> bool:
        """False for a file with only aggregate scores."""
        return bool(self.source.has_cases)

    def head(self) -> dict[str, Any]:
        """The file's content apart from `cases`, with the provenance last."""
        values = msgspec.structs.asdict(self)
        last = Provenance.__struct_fields__
        names = [name for name in values if name not in (*last, "source")]
        return {name: values[name] for name in (*names, *last)}

    def cases(self) -> Iterator[BaselineCase]:
        decode = msgspec.json.Decoder(BaselineCase).decode
        with self.source.open() as stream:
            head, lines = read_with_cases(stream)
            if head != self.source.head:
                cause = f"baseline {self.version} was replaced while it was being read"
                raise InputError(cause, "run the command again", self.source.name)
            for number, line in enumerate(lines or (), 1):
                try:
                    yield decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    cause = f"case {number} of this baseline is damaged: {error}"
                    raise InputError(cause, _RESTORE, self.source.name) from error

    def outputs(self) -> Iterator[tuple[str, Any]]:
        """The outputs that were kept with `baseline update --outputs`, by case id."""
        if stream := self.source.open_sibling(f"v{self.version}.outputs.jsonl"):
            with stream:
                for line in stream:
                    try:
                        row = msgspec.json.decode(line)
                        yield row["id"], row["output"]
                    except (ValueError, KeyError, TypeError):
                        continue  # They only illustrate a report, so they must not stop a run.


class _Source(Struct):
    """Where a baseline is read from: a folder, or that folder in a git commit."""

    name: str
    file: str
    open_sibling: Callable[[str], BinaryIO | None]
    head: dict[str, Any] | None = None
    has_cases: bool = False

    def open(self) -> BinaryIO:
        if stream := self.open_sibling(self.file):
            return stream
        fix = "record one with `goldgate baseline update`, and commit it"
        raise InputError("there is no such baseline", fix, self.name)


def read_baseline(path: Path) -> Baseline:
    def open_sibling(name: str) -> BinaryIO | None:
        return open_bytes(path.parent / name) if (path.parent / name).exists() else None

    return _read(_Source(str(path), path.name, open_sibling))


def _read(source: _Source) -> Baseline:
    with source.open() as stream:
        try:
            head, cases = read_with_cases(stream)
        except InputError as error:
            raise error.at(source.name) from error
    if isinstance(schema := head.get("schema"), int) and schema > BASELINE_SCHEMA:
        cause = f"this baseline has format {schema}, newer than this goldgate's {BASELINE_SCHEMA}"
        raise InputError(cause, "upgrade goldgate", source.name)
    try:
        baseline = msgspec.convert(head, Baseline)
    except msgspec.ValidationError as error:
        raise InputError(f"this is not a baseline: {error}", _RESTORE, source.name) from error
    source.head, source.has_cases = head, cases is not None
    baseline.source = source
    return baseline


def _version_order(version: str) -> tuple[int, ...]:
    found = _VERSION.fullmatch(version)
    return tuple(map(int, found.groups()[1:])) if found else (0, 0, 0)


class BaselineFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def versions(self) -> list[str]:
        """The versions that have a file, oldest first."""
        names = (file.stem for file in self.path.glob("v*.json"))
        found = [name[1:] for name in names if _VERSION.fullmatch(name)]
        return sorted(found, key=lambda version: (_version_order(version), version))

    def all(self) -> list[Baseline]:
        """Every version, oldest first, with a current one that has no file of its own."""
        found = [read_baseline(self._file(version)) for version in self.versions()]
        current = self.current()
        if current and current.version not in (each.version for each in found):
            found.append(current)
        return found

    def readable(self) -> Iterator[Baseline]:
        """The versions that open, oldest first."""
        for version in self.versions():
            with suppress(InputError):
                yield read_baseline(self._file(version))

    def current(self) -> Baseline | None:
        """`current.json`, or else the newest version."""
        for path in (self.path, self.path / "current.json"):
            if path.is_file():
                return read_baseline(path)
        versions = self.versions()
        return read_baseline(self._file(versions[-1])) if versions else None

    def named_runs(self) -> set[str]:
        """The runs behind any baseline here, or at the tip of any git branch or tag."""
        is_file = self.path.is_file()
        files = [*self.path.glob("v[0-9]*.json"), *self.path.glob("current.json")]
        named = {
            run for file in ([self.path] if is_file else files) for run in read_baseline(file).runs
        }
        folder = self.path.resolve()
        start = next(each for each in (folder, *folder.parents) if each.is_dir())
        refs = ("refs/heads", "refs/remotes", "refs/tags", "refs/stash")
        tips = sorted(
            {*(git(start, "for-each-ref", "--format=%(objectname)", *refs) or "").split()}
        )
        for at in range(0, len(tips), _TIPS_AT_ONCE):
            search = ("grep", "--no-color", "-hoE", _RUN_ID, *tips[at : at + _TIPS_AT_ONCE])
            found = git(start, *search, "--", f":(literal){folder.relative_to(start).as_posix()}")
            named.update(re.findall(_RUN_ID, found or ""))
        return named

    def find(self, reference: str) -> Baseline:
        """The baseline that a version, `current`, a path or `git:REF` names."""
        if not reference.strip():
            fix = "name a version, a file or git:REF; if it comes from a variable, set that"
            raise InputError("the baseline's name is empty", fix)
        if reference.startswith("git:"):
            return self._from_git(reference.removeprefix("git:"))
        version = reference.removeprefix("v")
        if version in self.versions():
            return read_baseline(self._file(version))
        if Path(reference).is_file():
            return read_baseline(Path(reference))
        is_folder = Path(reference).is_dir()
        current = BaselineFolder(Path(reference)).current() if is_folder else self.current()
        if current and (is_folder or reference == "current" or current.version == version):
            return current
        fix = "record one with `goldgate baseline update`"
        known = self.versions()
        raise InputError(
            f"there is no baseline `{reference}`", suggest(version, known) if known else fix
        )

    def next_version(self, wanted: str | None = None) -> str:
        """The version that an update gets. One that is taken or malformed is refused."""
        if self.path.is_file():
            raise InputError("this is a file", "set `baselines` to a folder", self.path)
        current = self.current()
        taken = self.versions() + ([current.version] if current else [])
        if wanted is None:
            major, minor, _ = max(map(_version_order, taken), default=(1, -1, 0))
            return f"{major}.{minor + 1}.0"
        if not (found := _VERSION.fullmatch(wanted)):
            raise InputError(f"`{wanted}` is no version", "write it like 1.2.0")
        if found[1] in taken:
            fix = "leave out --version, or choose another: baselines are never overwritten"
            raise InputError(f"baseline {found[1]} exists", fix, self.path)
        return found[1]

    def write(
        self,
        baseline: Baseline,
        cases: Iterable[bytes],
        outputs: Iterable[tuple[str, Any]] | None = None,
    ) -> Baseline:
        """Add a version that `next_version` gave, and make it current."""
        if (self.path / "current.json").is_file():
            self.kept_copy(read_baseline(self.path / "current.json"))
        file = self._write_version(baseline, cases, outputs)
        _copy(file, self.path / "current.json")
        return read_baseline(file)

    def _write_version(
        self, baseline: Baseline, cases: Iterable[bytes], outputs: Iterable[tuple[str, Any]] | None
    ) -> Path:
        file = self._file(baseline.version)
        if outputs is not None:
            with replacing(file.with_name(f"{file.stem}.outputs.jsonl")) as stream:
                for case_id, output in outputs:
                    stream.write(encode_redacted(_Output(case_id, output)) + b"\n")
        with replacing(file) as stream:
            write_with_cases(stream, baseline.head(), cases)
        return file

    def _file(self, version: str) -> Path:
        return self.path / f"v{version}.json"

    def kept_copy(self, current: Baseline) -> Baseline:
        """The current baseline under its version's name, which is written if no file has it."""
        import filecmp

        file = Path(current.source.name)
        found = _VERSION.fullmatch(current.version)
        version = found[1] if found else "0.0.0"
        # One that was edited in place differs from its version's file, and is kept beside it.
        copy, edits = self._file(version), 0
        while copy.exists() and not filecmp.cmp(copy, file, shallow=False):
            edits += 1
            copy = self.path / f"v{version}+edited.{edits}.json"
        if not copy.exists():
            _copy(file, copy)
        return read_baseline(copy)

    def settle_conflicts(self) -> list[Baseline]:
        """Where git could not merge two branches' baselines, keep both. Returns their latest.

        Our files keep their names. Each version of theirs that has the same name gets a suffix.
        """
        listed = git(self.path, "diff", "--name-only", "--diff-filter=U", "--relative", "-z")
        names = sorted({*filter(None, (listed or "").split("\0"))})
        if "current.json" not in names:
            fix = "run this while `git merge` or `git rebase` waits on a conflict in the baselines"
            raise InputError("git has no conflict in current.json", fix, self.path)
        ours, theirs = (
            self._from_git_objects(f":{stage}:.", self.path, f"{side} current.json")
            for stage, side in ((2, "our"), (3, "their"))
        )
        renamed = {}
        for name in names:
            with git_stream(self.path, "cat-file", "blob", f":2:./{name}") as blob:
                _copy_stream(blob, self.path / name)
            if _VERSION.fullmatch(name.removesuffix(".json")):
                other = _read(replace(theirs.source, file=name))
                version = renamed[other.version] = f"{other.version}-{digest(other.head())[:6]}"
                lines, outputs = map(encode, other.cases()), [*other.outputs()] or None
                self._write_version(replace(other, version=version), lines, outputs)
        return [self.find(ours.version), self.find(renamed.get(theirs.version, theirs.version))]

    def _from_git(self, ref: str) -> Baseline:
        folder = self.path.resolve()
        # The folder may be gone from the work tree, which is the very change this guards against.
        start = next(each for each in (folder, *folder.parents) if each.is_dir())

        commit = ref[:1] != "-" and git(start, "rev-parse", "--verify", f"{ref}^{{commit}}")
        if not commit:
            fix = "fetch it first; with actions/checkout, set fetch-depth: 0"
            raise InputError(f"git knows no commit `{ref}` in {start}", fix)
        inside = f"{commit}:./{folder.relative_to(start).as_posix()}"
        return self._from_git_objects(inside, start, f"git:{ref}:{self.path / 'current.json'}")

    def _from_git_objects(self, tree: str, start: Path, name: str) -> Baseline:
        def open_sibling(file: str) -> BinaryIO | None:
            with suppress(OSError):
                return git_stream(start, "cat-file", "blob", f"{tree}/{file}")
            return None

        return _read(_Source(name, "current.json", open_sibling))


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as original:
        _copy_stream(original, target)


def _copy_stream(source: BinaryIO, target: Path) -> None:
    with replacing(target) as copy:
        shutil.copyfileobj(source, copy)
