"""Other versions of the user's tree, checked out in a temporary folder.

The user's repository is only read. Each checkout has a git folder of its own that borrows the
objects, so nothing is registered there, and a kill at any moment leaves nothing to repair.

Old code may treat the user's data as scratch space, so three things keep it from their files.
It gets copies of what git ignores. Links, variables and settings that lead to the user's files
are turned to those copies. And the originals are read-only to it, which also lets it share what
is too large to copy. Where the system cannot make them read-only, nothing is shared.
"""

import os
import re
import shutil
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from goldgate.errors import InputError
from goldgate.sandbox import redirect
from goldgate.sandbox.shell import HOOKS_VARIABLE
from goldgate.system.files.json import digest
from goldgate.system.git import git, git_stream, inspect_work_tree
from goldgate.system.layout import STATE_FOLDER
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
from goldgate.workflows.causes.read_only import find_launcher

_LEFT_OUT = {".git", STATE_FOLDER, "__pycache__"}
# A checkout copies this much of what git ignores, and at most this share of the free space.
MOST_COPIED_FILES, MOST_COPIED_BYTES = 20_000, 1 << 30
_SHARE_OF_DISK = 8
_MOST_READ_ONLY = 200
_SMALL_BYTES = 64 << 10
"""A file of this size is always copied, since it may be code or settings."""
_SCRIPT_SUFFIXES = {".sh", ".bash", ".bat", ".ps1", ".js", ".mjs", ".cjs", ".ts", ".rb", ".go"}
# An absolute path, but not the host of a URL, as in http://app/.
_PATH_IN_TEXT = re.compile(r"(?<![\w.~/-])(?!(?<=:)//[^/])~?/[^\s:;,'\"]+")
_GET_READ_ONLY = "run it where bubblewrap works, on Linux 6.2 or later, or on macOS"
_CORE = ("fsmonitor=false", "splitIndex=false", "sparseCheckout=false", f"hooksPath={os.devnull}")
# Set in git's hooks. They would lead a command in a checkout to the user's repository.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_NO_FILE = "000000"


@dataclass(frozen=True)
class Version:
    """A version is a commit with patches on top. Outside a repository it has no commit."""

    commit: str | None
    patches: tuple[tuple[Edit, ...], ...] = ()

    def plus(self, edits: Sequence[Edit]) -> "Version":
        if not edits:
            return self
        return Version(self.commit, (*self.patches, tuple(edits)))

    @cached_property
    def label(self) -> str:
        base = self.commit or "folder"
        if not self.patches:
            return base
        keys = [sorted(edit.key for edit in patch) for patch in self.patches]
        return f"{base}+{digest(keys)}"


class Source:
    """This is the user's repository, or the suite's folder where there is none."""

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
        """Return the commit that a reference names, if this clone has it."""
        return self.git(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{reference}^{{commit}}"
        )

    @cached_property
    def today(self) -> Version:
        """This is the working tree, with its uncommitted edits and its new files."""
        if self.head is None:
            return Version(None)
        new = [path for path in self._tree.untracked if not self._forgotten(path)]
        names = {path.relative_to(self.root).as_posix() for path in (*self._tree.modified, *new)}
        return Version(self.head).plus(self.edits_since(self.head, names))

    def edits(self, old: str, new: str, only: Sequence[str] = ()) -> list[Edit]:
        """List the hunks between two commits."""
        return [
            edit
            for name, before, after in self._changes(old, new, only)
            if not self._is_output(name)
            for edit in edits_between(name, self._blob(name, *before), self._blob(name, *after))
        ]

    def edits_since(self, commit: str, names: Iterable[str]) -> list[Edit]:
        """List the hunks of these files, from a commit to the working tree."""
        edits = []
        for name in sorted(names):
            old, new = self._committed(commit, name), read_file(self.root / name)
            if (self.root / name / ".git").exists():
                new = File(SUBMODULE, (git(self.root / name, "rev-parse", "HEAD") or "").encode())
            edits += edits_between(name, old, new)
        return edits

    def changed_since(self, version: Version) -> set[str]:
        """Return the names of the files that may differ between a version and the work tree."""
        own = set(version.patches) ^ set(self.today.patches)
        names = {edit.path for patch in own for edit in patch}
        # An untracked file that old code knows of is state from outside git, unless it is mutated.
        names -= {path.relative_to(self.root).as_posix() for path in self._tree.untracked}
        names |= {edit.path for patch in version.patches[1:] for edit in patch}
        if version.commit and self.head:
            names |= {name for name, _, _ in self._changes(version.commit, self.head)}
        return {name for name in names if not self._is_output(name)}

    def name_in(self, commit: str, path: Path) -> str | None:
        """Return what the file was called in a commit, if it was there."""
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
        """These are what git does not keep and an agent may need: keys, libraries and data."""
        if self.head is None:
            return []
        paths = set(_ignored_in(self.root))
        paths.update(filter(None, map(self._forgotten, self._tree.untracked)))
        return sorted(
            path
            for path in paths
            if paths.isdisjoint(path.parents)
            and _LEFT_OUT.isdisjoint(path.relative_to(self.root).parts)
        )

    @cached_property
    def kept_elsewhere(self) -> list[Path]:
        """These folders of the project may lie outside its tree, as its libraries may."""
        paths = [*self._outputs, *_pythons()]
        if self.head:
            paths.append(self.root / (self.git("rev-parse", "--git-common-dir") or ".git"))
        return [path.resolve() for path in paths if path.is_dir()]

    def ignores(self, path: Path) -> bool:
        """Return True if a file is one that every version gets as it is today."""
        return any(path.is_relative_to(ignored) for ignored in self.ignored)

    def _is_output(self, name: str) -> bool:
        return any((self.root / name).is_relative_to(output) for output in self._outputs)

    def _forgotten(self, path: Path) -> Path | None:
        """If an untracked file is no edit, return the path that the user forgot to ignore."""
        if path.suffix == ".log" or path.name.startswith(".env") or path.is_dir():
            return path
        inside = (each for each in reversed(path.parents) if self.root in each.parents)
        return next(filter(is_environment, inside), None)

    def _changes(
        self, old: str, new: str, only: Sequence[str] = ()
    ) -> Iterator[tuple[str, tuple[str, str], tuple[str, str]]]:
        """Yield each changed file's name, with its mode and its object on each side."""
        command = ["--literal-pathspecs", "diff-tree", "-r", "-z", "--no-renames", old, new]
        with git_stream(self.root, *command, "--", *only) as stream:
            fields = os.fsdecode(stream.read()).split("\0")
        for head, name in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, old_object, new_object, _ = head[1:].split()
            yield name, (old_mode, old_object), (new_mode, new_object)

    def _committed(self, commit: str, name: str) -> File | None:
        """Return a file as a commit has it. A submodule's file is as that one's HEAD has it."""
        for folder in Path(name).parents[:-1]:
            if (self.root / folder / ".git").exists():
                inside = Path(name).relative_to(folder).as_posix()
                return Source(self.root / folder)._committed("HEAD", inside)
        entry = (self.git("--literal-pathspecs", "ls-tree", commit, "--", name) or "").split()
        if not entry or entry[1] == "tree":
            return None
        return self._blob(name, mode=entry[0], id=entry[2])

    def _blob(self, name: str, mode: str, id: str) -> File | None:
        """Return a file as a checkout would write it, with the user's line ends and filters."""
        if mode == _NO_FILE:
            return None
        if mode == SUBMODULE:
            return File(mode, id.encode())
        how = ["blob"] if mode == LINK else ["--filters", f"--path={name}"]
        with git_stream(self.root, "cat-file", *how, id) as stream:
            return File(mode, stream.read())


class Checkout:
    """A checkout is one version on disk, and what it takes to run it there."""

    def __init__(
        self, source: Source, version: Version, folder: Path, libraries: Path | None = None
    ) -> None:
        """Check the version out in a new folder. Raises InputError if that cannot be done.

        Where installed libraries have to be copied, checkouts share the copy in `libraries`.
        """
        if folder.is_relative_to(source.root):
            fix = "set TMPDIR to a folder outside it"
            raise InputError(f"the temporary folder is inside {source.root}", fix)
        self.source, self.version, self.folder = source, version, folder
        self.root = self.place_of(source.root)
        self.hooks = folder / "hooks"
        """This folder goes first on the import path of each Python that runs the version."""
        self._launcher = find_launcher()
        self._libraries = libraries or folder / "libraries"
        self._outside_targets: set[Path] = set()
        self._installed: list[Path] = []
        self._too_large: list[Path] = []
        self._to_carry: deque[Path] = deque()
        self.root.mkdir(parents=True)
        (folder / "tmp").mkdir()
        self._files_left = MOST_COPIED_FILES
        self._bytes_left = min(MOST_COPIED_BYTES, shutil.disk_usage(folder).free // _SHARE_OF_DISK)

        if version.commit:
            _check_out(source.root, version.commit, self.root)
        for patch in version.patches:
            self._apply(patch)
        self._to_carry.extend(source.ignored if version.commit else [source.root])
        self._redirect_own_files()
        # Breadth first, so that one deep and large folder cannot use up the others' room.
        while self._to_carry:
            self._carry(self._to_carry.popleft())
        self._write_hooks(source.changed_since(version))

    def place_of(self, path: Path) -> Path:
        """Return what stands for an absolute path here. The folder mirrors the file system."""
        return self.folder / "tree" / path.relative_to(path.anchor)

    def moved(self, text: str) -> str:
        """Return the text with each absolute path into the user's tree leading to the checkout."""

        def through_links(found: re.Match[str]) -> str:
            real = Path(os.path.realpath(os.path.expanduser(found[0])))  # noqa: PTH111
            if not real.is_relative_to(self.source.root):
                return found[0]
            leading_slashes = found[0].removesuffix(found[0].lstrip("/"))  # As in sqlite:////a.db
            return leading_slashes[1:] + str(self.place_of(real))

        if "\0" in text:
            return text
        text = self._root_pattern.sub(lambda _: str(self.root), text)
        return _PATH_IN_TEXT.sub(through_links, text)

    @cached_property
    def _root_pattern(self) -> re.Pattern[str]:
        """This also finds a root with spaces in its name, which `_PATH_IN_TEXT` would cut."""
        root = re.escape(str(self.source.root))
        return re.compile(rf"(?<![\w.-])(?<!:/){root}(?![^/\\\s:;,'\"])")

    def take_from_today(self, paths: Iterable[Path]) -> None:
        """Replace these files and folders of the version with today's."""
        for path in paths:
            if not path.is_relative_to(self.source.root) or self.source.ignores(path):
                continue
            place = self.place_of(path)
            self._make_room(place)
            if place.is_dir() and not place.is_symlink():
                shutil.rmtree(place)
            place.unlink(missing_ok=True)
            self._to_carry.append(path)
        while self._to_carry:
            self._carry(self._to_carry.popleft())

    def launcher(self) -> list[str]:
        """Return the words that start a command with the user's files read-only, if any can."""
        if self._launcher is None:
            return []
        return self._launcher(self._read_only(), self.folder)

    def _read_only(self) -> list[Path]:
        paths = {self.source.root, *self.source.kept_elsewhere}
        paths |= _fewest_covering(self._outside_targets)
        return sorted(path for path in paths if paths.isdisjoint(path.parents))

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return these variables as the version's processes are to have them."""
        moved = {
            name: self.moved(value) for name, value in variables.items() if name not in _GIT_PLACES
        }
        moved["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(self.hooks), moved.get("PYTHONPATH")])
        )
        moved[HOOKS_VARIABLE] = str(self.hooks)
        moved["PYTHONDONTWRITEBYTECODE"] = "1"
        moved["TMPDIR"] = str(self.folder / "tmp")
        # `uv run` would point the shared environment's editable install at the checkout.
        moved["UV_NO_SYNC"] = "1"
        return moved

    def refuse_leaks(self) -> None:
        """Raise WrongCode if the version's Python has read a file that is today's."""
        leak = redirect.first_note(self.hooks, redirect.LEAKS)
        if not leak:
            return
        todays, read = leak[0], leak[-1]
        name = os.path.relpath(todays, self.source.root)
        if read == todays:
            cause = f"the agent reads today's {name} by its absolute path, whichever version runs"
            raise WrongCode(
                cause, "have it find the file from its own place, or the suite's folder"
            )
        cause = f"the agent loads {read}, a copy of today's {name}, whichever version runs"
        raise WrongCode(cause, "install it in editable mode, with `pip install -e`")

    def blocked_write(self) -> str | None:
        """Say which of the user's files the version's Python was kept from writing, if any."""
        written = redirect.first_note(self.hooks, redirect.WRITES)
        if not written:
            return None
        path = Path(written[0])
        if any(path.is_relative_to(each) for each in self._too_large):
            return f"it was kept from writing to {path}, which is too large to copy for it"
        return f"it was kept from writing to {path}, which it finds by an absolute path"

    def _apply(self, patch: Sequence[Edit]) -> None:
        by_file: dict[str, list[Edit]] = {}
        for edit in patch:
            by_file.setdefault(edit.path, []).append(edit)

        def turn(name: str) -> tuple[bool, bool]:
            # A submodule comes before its files. Deletions are next, since a folder may take a
            # file's place.
            is_submodule = any(SUBMODULE in (edit.modes or ()) for edit in by_file[name])
            return not is_submodule, any(edit.new for edit in by_file[name])

        for name in sorted(by_file, key=turn):
            path, original = self.root / name, self.source.root / name
            self._make_room(path)
            is_outside_git = self.version.commit is None or self.source.ignores(original)
            is_to_come = is_outside_git and not path.exists()
            old = read_file(original if is_to_come else path)
            new = edited(old, by_file[name])
            for move in (edit for edit in by_file[name] if edit.is_move):
                path.unlink(missing_ok=True)
                path = self.root / move.final_path
                self._make_room(path)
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

    def _redirect_own_files(self) -> None:
        """Turn the links and the env files that came from git away from the user's files."""
        for here, folders, files in os.walk(self.root):
            folders[:] = [name for name in folders if name != ".git"]
            for name in (*folders, *files):
                place = Path(here, name)
                if place.is_symlink():
                    self._redirect_own_link(place)
                elif place.is_file():
                    self._redirect_file(place)

    def _redirect_own_link(self, place: Path) -> None:
        target = place.readlink()
        original = self.source.root / place.relative_to(self.root)
        named = Path(os.path.normpath(original.parent / target))
        if target.is_absolute() or not named.is_relative_to(self.source.root):
            place.unlink()
            self._link(place, named)

    def _redirect_file(self, place: Path) -> None:
        if place.name.startswith(".env") or place.suffix == ".env":
            text = os.fsdecode(place.read_bytes())
            if self.moved(text) != text:
                place.unlink()  # It may be read-only.
                place.write_bytes(os.fsencode(self.moved(text)))
        elif self._launcher is None and place.suffix in _SCRIPT_SUFFIXES:
            # Only Python can be kept from writing without the kernel's help.
            script = os.fsdecode(place.read_bytes())
            if self._root_pattern.search(script):
                raise WrongCode(
                    f"{place.name} names {self.source.root}, which cannot be made read-only here",
                    f"use a relative path there, or {_GET_READ_ONLY}",
                )

    def _link(self, place: Path, target: Path) -> None:
        """Make a link to what stands for the target, which is carried in if it is outside."""
        real = Path(os.path.realpath(target))
        counterpart = os.path.relpath(self.place_of(real), place.parent)
        if real.is_relative_to(self.source.root):
            place.symlink_to(counterpart)
        elif os.path.exists(real) and not (real.is_file() or real.is_dir()):  # noqa: PTH110
            place.symlink_to(real)  # A device or a socket holds no data.
        else:
            place.symlink_to(counterpart)
            holds_ours = self.source.root.is_relative_to(real) or self.folder.is_relative_to(real)
            if os.path.exists(real) and not holds_ours:  # noqa: PTH110
                self._outside_targets.add(real)
                self._to_carry.append(real)

    def _carry(self, original: Path) -> None:
        """Bring in a file or a folder of today's, unless the version has its own."""
        place = self.place_of(original)
        if original.name in _LEFT_OUT or place.is_symlink() or place.is_file():
            return
        if place.parent.resolve() != place.parent:  # This version has a link in the way.
            return
        place.parent.mkdir(parents=True, exist_ok=True)
        if place.exists():
            if original.is_dir() and not original.is_symlink():
                self._to_carry.extend(sorted(original.iterdir()))
        elif original.is_symlink():
            self._link(place, original)
        elif not os.access(original, os.R_OK):
            return
        elif _is_installed(original):
            self._share_library(original, place)
        elif original.is_dir():
            self._carry_folder(original, place)
        elif original.is_file():
            self._carry_file(original, place)
        elif original.is_socket():
            place.symlink_to(original)

    def _carry_folder(self, original: Path, place: Path) -> None:
        children = sorted(original.iterdir())
        # Outside git any folder may hold the agent. Packages are shared one by one.
        if self.version.commit and "node_modules" not in original.parts:
            if len(children) > self._files_left and self._launcher:
                self._share_read_only(original, place)
                return
            self._files_left -= len(children)
        place.mkdir()
        self._to_carry.extend(children)

    def _carry_file(self, original: Path, place: Path) -> None:
        size = original.stat().st_size
        is_outside = not original.is_relative_to(self.source.root)
        if self._launcher and is_outside and "bin" in original.parts:
            place.symlink_to(original)  # A program finds its libraries from its own place.
            return
        if size > max(self._bytes_left, _SMALL_BYTES):
            self._share_read_only(original, place)
            return
        self._bytes_left -= size
        shutil.copy2(original, place)
        self._redirect_file(place)

    def _share_read_only(self, original: Path, place: Path) -> None:
        if self._launcher is None:
            raise WrongCode(
                f"{original} is too large to copy for each version, and cannot be made read-only",
                f"move it out of {self.source.root}, or {_GET_READ_ONLY}",
            )
        place.symlink_to(original)
        self._too_large.append(original)

    def _share_library(self, original: Path, place: Path) -> None:
        self._installed.append(original)
        if self._launcher:
            place.symlink_to(original)
            return
        copy = self._libraries / original.relative_to(original.anchor)
        if not copy.exists():
            _copy_library(original, copy, self.source.root, self._libraries)
        place.symlink_to(copy)

    def _write_hooks(self, changed: set[str]) -> None:
        own = Path(redirect.__file__).resolve().parents[1]  # It may be installed from this tree.
        libraries = [*self._installed, *_pythons(), own]
        shared = [*libraries, *self._too_large]
        if own.parent != self.source.root:
            shared.append(own.parent)
        different = []
        for name in changed:
            todays = self.source.root / name
            differs = read_file(todays) not in (None, read_file(self.root / name))
            if differs and not todays.is_relative_to(own):
                different.append(todays)
        redirect.write_hooks(
            self.hooks,
            self.source.root,
            self.root,
            changed=different,
            shared=[path for path in shared if path.is_relative_to(self.source.root)],
            read_only=self._read_only(),
            libraries=libraries,
            writable=[self.folder, self._libraries],
            is_enforced=self._launcher is not None,
        )


class WrongCode(InputError):
    """Another version would run some of today's code, or could write to the user's files."""


def is_environment(path: Path) -> bool:
    """Return True if the folder holds installed packages."""
    is_python = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    return is_python or path.name == "node_modules"


def read_file(path: Path) -> File | None:
    if path.is_symlink():
        return File(LINK, os.fsencode(path.readlink()))
    if not path.is_file():
        return None
    return File(EXECUTABLE if path.stat().st_mode & 0o100 else PLAIN, path.read_bytes())


def _fewest_covering(paths: set[Path]) -> set[Path]:
    """Return paths that hold all these, and are few enough for one command line.

    A data set may be thousands of links, whose targets are then covered by their folders.
    """
    depth = max((len(path.parts) for path in paths), default=0)
    while len(paths) > _MOST_READ_ONLY and depth > 2:
        depth -= 1
        paths = {Path(*path.parts[:depth]) for path in paths}
    return paths


def _pythons() -> list[Path]:
    """List the environments that goldgate runs in, or that the user has activated."""
    names = [sys.prefix, os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")]
    return [Path(name).resolve() for name in names if name and is_environment(Path(name))]


def _is_installed(path: Path) -> bool:
    """Return True for a Python environment, or for one package in `node_modules`.

    `node_modules` itself is rebuilt, since a workspace's packages are links back into the tree.
    """
    if not path.is_dir() or path.name == "node_modules":
        return False
    if "node_modules" in path.parts[-3:]:
        is_ours_to_fill = path.name in (".bin", ".cache", ".vite") or path.name.startswith("@")
        return not is_ours_to_fill and ".cache" not in path.parts[-2:]
    return is_environment(path)


def _copy_library(original: Path, copy: Path, root: Path, libraries: Path) -> None:
    """Copy installed packages, so that none of their links leads back into the user's tree."""
    shutil.copytree(original, copy, symlinks=True)
    for here, folders, files in os.walk(copy):
        for name in (*folders, *files):
            link = Path(here, name)
            if not link.is_symlink() or not link.readlink().is_absolute():
                continue
            real = Path(os.path.realpath(link))
            if real.is_relative_to(root):
                link.unlink()
                link.symlink_to(libraries / real.relative_to(real.anchor))


def _ignored_in(repository: Path) -> Iterator[Path]:
    """Yield what git ignores in a repository and in its submodules."""
    flags = ["-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    for name in (git(repository, "ls-files", *flags) or "").split("\0"):
        if name:
            yield repository / name
    for name, _ in _submodules(repository, "HEAD", repository):
        if (repository / name / ".git").exists():
            yield from _ignored_in(repository / name)


def _submodules(repository: Path, commit: str, tree: Path) -> Iterator[tuple[str, str]]:
    """Yield the name and the commit of each submodule of a commit that is checked out at `tree`."""
    if not (tree / ".gitmodules").exists():
        return
    for entry in (git(repository, "ls-tree", "-r", "-z", commit) or "").split("\0"):
        if entry.startswith(SUBMODULE):
            head, _, name = entry.partition("\t")
            yield name, head.split()[2]


def _check_out(repository: Path, commit: str, place: Path) -> None:
    """Check a commit out with the repository's filters, but with its own index and HEAD."""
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
    for name, its_commit in _submodules(repository, commit, place):
        _check_out_submodule(repository / name, its_commit, place / name)


def _check_out_submodule(original: Path, commit: str, place: Path) -> None:
    if (original / ".git").exists():  # One that the user has not fetched stays empty.
        _check_out(original, commit, place)
