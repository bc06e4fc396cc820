"""Other versions of the user's tree, checked out in a temporary folder.

The user's repository is only read. Each checkout has a git folder of its own that borrows the
objects, so nothing is registered there, and a kill at any moment leaves nothing to repair.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from goldgate.errors import InputError
from goldgate.system.files.json import digest
from goldgate.system.git import git, git_stream, inspect_work_tree
from goldgate.system.layout import STATE_FOLDER
from goldgate.workflows.causes import redirect
from goldgate.workflows.causes.edits import (
    EXECUTABLE,
    LINK,
    PLAIN,
    SUBMODULE,
    Edit,
    File,
    edited,
    edits_between,
)

_LEFT_OUT = {".git", STATE_FOLDER, "__pycache__"}
# Past these, an ignored file or folder is linked and not copied.
_MOST_COPIED_FILES, _MOST_COPIED_BYTES = 500, 16 << 20
_MOST_COPIED_IN_ALL = 256 << 20
_CORE = ("fsmonitor=false", "splitIndex=false", "sparseCheckout=false", f"hooksPath={os.devnull}")
# Set in git's hooks. They would lead a command in a checkout to the user's repository.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_NO_FILE = "000000"


@dataclass(frozen=True)
class Version:
    """A commit with patches on top. Outside a repository, the folder as it is has no commit."""

    commit: str | None
    patches: tuple[tuple[Edit, ...], ...] = ()

    def plus(self, edits: Sequence[Edit]) -> "Version":
        return Version(self.commit, (*self.patches, (*edits,))) if edits else self

    @cached_property
    def label(self) -> str:
        keys = [sorted(edit.key for edit in patch) for patch in self.patches]
        return (self.commit or "folder") + (f"+{digest(keys)}" if keys else "")


class Source:
    """The user's repository, or the suite's folder where there is none."""

    def __init__(self, folder: Path, outputs: Sequence[Path] = ()) -> None:
        """`outputs` are the files and folders that are no part of the agent."""
        top = git(folder, "rev-parse", "--show-toplevel")
        self.root = Path(top or folder).resolve()
        self._outputs = [path.resolve() for path in outputs]
        self._tree = inspect_work_tree(self.root, self._outputs)
        self.head = self._tree.commit if top else None

    def git(self, *arguments: str) -> str | None:
        return git(self.root, *arguments)

    def find(self, reference: str) -> str | None:
        """The commit that a reference names, if this clone has it."""
        return self.git(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{reference}^{{commit}}"
        )

    @cached_property
    def today(self) -> Version:
        """The working tree, with its uncommitted edits and its new files."""
        if self.head is None:
            return Version(None)
        new = [path for path in self._tree.untracked if not self._forgotten(path)]
        names = {path.relative_to(self.root).as_posix() for path in (*self._tree.modified, *new)}
        return Version(self.head).plus(self.edits_since(self.head, names))

    def edits(self, old: str, new: str, only: Sequence[str] = ()) -> list[Edit]:
        """The hunks between two commits."""
        return [
            edit
            for name, before, after in self._changes(old, new, only)
            if not any(map((self.root / name).is_relative_to, self._outputs))
            for edit in edits_between(name, self._blob(name, *before), self._blob(name, *after))
        ]

    def edits_since(self, commit: str, names: Iterable[str]) -> list[Edit]:
        """The hunks of these files, from a commit to the working tree."""
        edits = []
        for name in sorted(names):
            old, new = self._committed(commit, name), read_file(self.root / name)
            if (self.root / name / ".git").exists():
                new = File(SUBMODULE, (git(self.root / name, "rev-parse", "HEAD") or "").encode())
            edits += edits_between(name, old, new)
        return edits

    def changed_since(self, version: Version) -> set[str]:
        """The files that the version may have otherwise than the working tree."""
        own = set(version.patches) ^ set(self.today.patches)
        names = {edit.path for patch in own for edit in patch}
        # An untracked file that old code knows of is state from outside git, unless it is mutated.
        names -= {path.relative_to(self.root).as_posix() for path in self._tree.untracked}
        names |= {edit.path for patch in version.patches[1:] for edit in patch}
        if version.commit and self.head:
            names |= {name for name, _, _ in self._changes(version.commit, self.head)}
        return {n for n in names if not any(map((self.root / n).is_relative_to, self._outputs))}

    def name_in(self, commit: str, path: Path) -> str | None:
        """What the file was called in a commit, if it was there."""
        names = [path.relative_to(self.root).as_posix()]
        if not self._committed(commit, names[0]):
            flags = ["--follow", "--first-parent", "-m", "--format=", "--name-status", "-z"]
            log = self.git("--literal-pathspecs", "log", *flags, "--diff-filter=RC", "--", *names)
            fields = (log or "").split("\0")
            # The file that it was copied from is another one.
            steps = takewhile(lambda at: fields[at].strip()[:1] == "R", range(0, len(fields), 3))
            names = [fields[at + 1] for at in steps]
        return next((name for name in names if self._committed(commit, name)), None)

    @cached_property
    def ignored(self) -> list[Path]:
        """What git does not keep, and an agent may need: keys, environments, data."""
        if self.head is None:
            return []
        flags = ["-z", "--others", "--ignored", "--exclude-standard", "--directory"]
        names = (self.git("ls-files", *flags) or "").split("\0")
        paths = {self.root / name for name in names if name}
        paths.update(filter(None, map(self._forgotten, self._tree.untracked)))
        return sorted(
            path
            for path in paths
            if paths.isdisjoint(path.parents)
            and _LEFT_OUT.isdisjoint(path.relative_to(self.root).parts)
        )

    def ignores(self, path: Path) -> bool:
        """Whether a file is one that every version gets as it is today."""
        return any(map(path.is_relative_to, self.ignored))

    def _forgotten(self, path: Path) -> Path | None:
        """For an untracked file that is no edit, what the user forgot to ignore."""
        if path.suffix == ".log" or path.name.startswith(".env") or path.is_dir():
            return path
        inside = (each for each in reversed(path.parents) if self.root in each.parents)
        return next(filter(is_environment, inside), None)

    def _changes(
        self, old: str, new: str, only: Sequence[str] = ()
    ) -> Iterator[tuple[str, tuple[str, str], tuple[str, str]]]:
        """Each file's name, with its mode and its object on each side."""
        command = ["--literal-pathspecs", "diff-tree", "-r", "-z", "--no-renames", old, new]
        with git_stream(self.root, *command, "--", *only) as stream:
            fields = os.fsdecode(stream.read()).split("\0")
        for head, name in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, old_object, new_object, _ = head[1:].split()
            yield name, (old_mode, old_object), (new_mode, new_object)

    def _committed(self, commit: str, name: str) -> File | None:
        entry = (self.git("--literal-pathspecs", "ls-tree", commit, "--", name) or "").split()
        return self._blob(name, entry[0], entry[2]) if entry and entry[1] != "tree" else None

    def _blob(self, name: str, mode: str, id: str) -> File | None:
        """As a checkout would write it, with the user's line ends and filters."""
        if mode in (_NO_FILE, SUBMODULE):
            return File(mode, id.encode()) if mode == SUBMODULE else None
        how = ["blob"] if mode == LINK else ["--filters", f"--path={name}"]
        with git_stream(self.root, "cat-file", *how, id) as stream:
            return File(mode, stream.read())


class Checkout:
    """One version on disk, and what it takes to run it there."""

    def __init__(self, source: Source, version: Version, folder: Path) -> None:
        """`folder` is a new one. Raises InputError for a version that cannot be checked out."""
        if folder.is_relative_to(source.root):
            fix = "set TMPDIR to a folder outside it"
            raise InputError(f"the temporary folder is inside {source.root}", fix)
        self.source, self.version, self.folder = source, version, folder
        self.root = folder / "tree" / source.root.name
        self.hooks = folder / "hooks"
        """Goes first on the import path of each Python that runs the version."""
        self._shared: list[Path] = []
        self._room = _MOST_COPIED_IN_ALL
        self.root.mkdir(parents=True)
        if version.commit:
            _check_out(source.root, version.commit, self.root)
        else:
            self._carry(source.root, self.root)
        for patch in version.patches:
            self._apply(patch)
        for path in source.ignored:
            self._carry(path, self.root / path.relative_to(source.root))
        self._write_hooks(source.changed_since(version))

    def moved(self, text: str) -> str:
        """The text, with each absolute path to a versioned file leading to the checkout."""

        def move(found: re.Match[str]) -> str:
            path = Path(found[0])
            return found[0] if self.source.ignores(path) else str(self.place_of(path))

        root = re.escape(str(self.source.root))
        return re.sub(rf"(?<![\w.-]){root}(?:/[^\s:;,'\"]*|(?![^\s:;,'\"]))", move, text)

    def place_of(self, path: Path) -> Path:
        """Its counterpart in the checkout, or itself if there is none."""
        if path.is_relative_to(self.source.root):
            moved = self.root / path.relative_to(self.source.root)
            return moved if moved.exists() else path
        return path

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        moved = {name: self.moved(value) for name, value in variables.items()}
        path = os.pathsep.join(filter(None, [str(self.hooks), moved.get("PYTHONPATH")]))
        # `uv run` would point the shared environment's editable install at the checkout.
        moved |= {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1", "UV_NO_SYNC": "1"}
        return {name: value for name, value in moved.items() if name not in _GIT_PLACES}

    def refuse_leaks(self) -> None:
        """Raise InputError if the version's Python has read a file that is today's."""
        if not (leaks := self.hooks / redirect.LEAKS).exists():
            return
        todays, read = json.loads(leaks.read_text(encoding="utf-8").partition("\n")[0])
        name = os.path.relpath(todays, self.source.root)
        if read == todays:
            cause = f"the agent reads today's {name} by its absolute path, whichever version runs"
            raise WrongCode(
                cause, "have it find the file from its own place, or the suite's folder"
            )
        cause = f"the agent loads {read}, a copy of today's {name}, whichever version runs"
        raise WrongCode(cause, "install it in editable mode, with `pip install -e`")

    def _apply(self, patch: Sequence[Edit]) -> None:
        by_file: dict[str, list[Edit]] = {}
        for edit in patch:
            by_file.setdefault(edit.path, []).append(edit)
        # Deletions first, since a folder may take a file's place.
        for name in sorted(by_file, key=lambda name: any(edit.new for edit in by_file[name])):
            path, original = self.root / name, self.source.root / name
            self._make_room(path)
            is_to_come = self.source.ignores(original) and not path.exists()
            old = read_file(original if is_to_come else path)
            new = edited(old, by_file[name])
            for move in (edit for edit in by_file[name] if edit.is_move):
                path.unlink(missing_ok=True)
                self._make_room(path := self.root / move.final_path)
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
            if new is None:
                continue
            if new.mode == SUBMODULE:
                _check_out_submodule(original, new.content.decode(), path)
            elif new.mode == LINK:
                path.symlink_to(os.fsdecode(new.content))
            else:
                path.write_bytes(new.content)
                path.chmod(0o755 if new.mode == EXECUTABLE else 0o644)

    def _make_room(self, path: Path) -> None:
        """Give the path real folders, so that nothing is ever written through a link."""
        for folder in reversed(path.parents[: len(path.parts) - len(self.root.parts) - 1]):
            if folder.is_symlink() or folder.is_file():
                folder.unlink()
            folder.mkdir(exist_ok=True)

    def _carry(self, original: Path, place: Path) -> None:
        """Bring in what the version lacks."""
        if original.name in _LEFT_OUT or place.is_symlink() or place.is_file():
            return
        if place.parent.resolve() != place.parent:  # This version has a link in the way.
            return
        place.parent.mkdir(parents=True, exist_ok=True)
        is_new = not place.exists()
        if original.is_symlink():
            if is_new:  # A package of a JavaScript workspace is such a link, back into the tree.
                target = original.resolve()
                if target.is_relative_to(self.source.root) and not self.source.ignores(target):
                    target = self.root / target.relative_to(self.source.root)
                place.symlink_to(target)
        elif is_new and _is_shared(original, keep_code=self.source.head is None):
            place.symlink_to(original)
            self._shared.append(original)
        elif original.is_dir():
            place.mkdir(exist_ok=True)
            for child in sorted(original.iterdir()):
                self._carry(child, place / child.name)
        elif is_new:
            self._room -= original.stat().st_size
            if self._room > 0 and os.access(original, os.R_OK):
                shutil.copy2(original, place)
            else:
                place.symlink_to(original)

    def _write_hooks(self, changed: set[str]) -> None:
        own = Path(redirect.__file__).resolve().parents[2]  # It may be installed from this tree.
        shared = [*self._shared, own, *[own.parent] * (own.parent != self.source.root)]
        names: dict[str, list[str]] = {}
        for name in changed:
            todays = self.source.root / name
            differs = read_file(todays) not in (None, read_file(self.root / name))
            if differs and not todays.is_relative_to(own):
                names.setdefault(todays.name, []).append(str(todays))
        places = [str(path) for path in shared if path.is_relative_to(self.source.root)]
        settings = {"root": str(self.source.root), "checkout": str(self.root), "changed": names}
        self.hooks.mkdir()
        (self.hooks / redirect.SETTINGS).write_text(json.dumps(settings | {"shared": places}))
        shutil.copy(redirect.__file__, self.hooks / "sitecustomize.py")


class WrongCode(InputError):
    """Another version would run some of today's code, so its trials would mean nothing."""


def is_environment(path: Path) -> bool:
    """Whether the folder holds installed packages."""
    is_python = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    return is_python or path.name == "node_modules"


def read_file(path: Path) -> File | None:
    if path.is_symlink():
        return File(LINK, os.fsencode(path.readlink()))
    if not path.is_file():
        return None
    return File(EXECUTABLE if path.stat().st_mode & 0o100 else PLAIN, path.read_bytes())


def _is_shared(path: Path, *, keep_code: bool) -> bool:
    """Whether to link to it. With `keep_code`, a large folder may hold the agent, and is copied."""
    if not path.is_dir():
        return not path.is_file() or path.stat().st_size > _MOST_COPIED_BYTES
    if not os.access(path, os.R_OK | os.X_OK):
        return True
    if "node_modules" in path.parts[-3:]:
        return path.name != "node_modules" and not path.name.startswith("@")
    if is_environment(path) or keep_code:
        return is_environment(path)
    files = [*islice(path.rglob("*"), _MOST_COPIED_FILES)]
    size = sum(file.lstat().st_size for file in files)
    return len(files) == _MOST_COPIED_FILES or size > _MOST_COPIED_BYTES


def _check_out(repository: Path, commit: str, place: Path) -> None:
    """With the repository's own settings and filters, but an index and a HEAD of its own."""
    own = place / ".git"
    (own / "refs").mkdir(parents=True)
    (own / "objects/info").mkdir(parents=True)
    (own / "HEAD").write_text(f"{commit}\n")
    objects, shallow = (
        repository / (git(repository, "rev-parse", "--git-path", name) or name)
        for name in ("objects", "shallow")
    )
    (own / "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
    if shallow.is_file():
        shutil.copy(shallow, own)
    settings = [word for each in _CORE for word in ("-c", f"core.{each}")]
    command = [*settings, f"--work-tree={place}", "read-tree", "--no-recurse-submodules"]
    variables = os.environ | {"GIT_INDEX_FILE": str(own / "index")}
    try:
        git_stream(repository, *command, "--reset", "-u", commit, env=variables).close()
    except OSError as error:
        raise InputError(f"cannot check out {commit[:9]}: {error}") from error
    if (place / ".gitmodules").exists():
        for entry in (git(repository, "ls-tree", "-r", "-z", commit) or "").split("\0"):
            if entry.startswith(SUBMODULE):
                head, _, name = entry.partition("\t")
                _check_out_submodule(repository / name, head.split()[2], place / name)


def _check_out_submodule(original: Path, commit: str, place: Path) -> None:
    if (original / ".git").exists():  # One that the user has not fetched stays empty.
        _check_out(original, commit, place)
