"""The copy of a folder that one trial works in, for a suite's `workspace` or a skill's eval."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from goldgate.errors import InputError, Unavailable
from goldgate.sandbox import redirect
from goldgate.sandbox.changes import Changes, find_changes, link_text
from goldgate.sandbox.confinement import (
    MOUNT,
    Confinement,
    existing_paths,
    find_bubblewrap,
    needed_to_run,
)
from goldgate.sandbox.files import BY_PRODUCTS, StartingFile, Workspace
from goldgate.sandbox.shell import CommandResult, Shell, ToolError
from goldgate.suite.suite import Suite
from goldgate.system.git import git_stream
from goldgate.system.processes import scratch_folder

MOST_FILES = 20_000
MOST_BYTES = 256 << 20

_NEVER_COPIED = (".git", ".goldgate", "__pycache__")
# The files in which a virtual environment records absolute paths: its scripts' first lines, and
# the kinds of editable install.
_FILES_WITH_PATHS = (
    "bin/*",
    "lib/*/site-packages/*.pth",
    "lib/*/site-packages/*.egg-link",
    "lib/*/site-packages/*editable*.py",
)
_GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    # A fixed date gives both arms the very same commit.
    "GIT_AUTHOR_DATE": "2000-01-01T00:00:00Z",
    "GIT_COMMITTER_DATE": "2000-01-01T00:00:00Z",
}
_GIT_CONFIG = "[user]\n\tname = Agent\n\temail = agent@example.invalid\n"

trial_copy: "ContextVar[Copy | None]" = ContextVar("trial_copy", default=None)
"""This is the copy that belongs to the trial that is under way, for its checks."""


class Original:
    """These are the files that every trial starts from."""

    folder: Path | None = None
    """Where the user keeps them, if they are one folder."""

    def __init__(
        self,
        files: Mapping[str, StartingFile],
        skill_files: Mapping[str, StartingFile] | None = None,
    ) -> None:
        self.files = files
        self._skill_files = skill_files

    @contextmanager
    def copy(self) -> Iterator["Copy"]:
        """Make a git repository with the files committed. It is removed however goldgate ends."""
        # The outer folder stays private even if the agent opens up the one that it is given.
        with scratch_folder() as root:
            skills = root / "skills" if self._skill_files else None
            copy = Copy(self, root / "project", skills)
            try:
                if copy.skills and self._skill_files:
                    _write_files(copy.skills, self._skill_files)
                self._fill(copy.folder)
                _commit_start(copy.folder, BY_PRODUCTS if self.folder else ())
            except (OSError, ToolError) as error:
                raise Unavailable(f"the sandbox could not be set up: {error}") from error
            yield copy

    def _fill(self, folder: Path) -> None:
        _write_files(folder, self.files)


class SuiteFolder(Original):
    """A suite's `workspace` as it is when the run starts, without the suite's answers."""

    folder: Path

    def __init__(self, suite: Suite) -> None:
        self.folder = _folder_of(suite)
        self._answers = {path.resolve() for path in suite.answer_paths}
        self._is_confined = bool(suite.workspace_spec and suite.workspace_spec.sandbox)
        try:
            require_tools("a `workspace`")
            files = {
                name: file
                for name, file in self._read()
                if not any((self.folder / name).is_relative_to(each) for each in self._answers)
            }
        except InputError as error:
            raise suite.place(error, "workspace") from error
        super().__init__(files)

    def _fill(self, folder: Path) -> None:
        """Copy the folder with its installed packages, which are made to refer to the copy."""
        environments = []
        links: list[Path] = []

        def left_out(here: str, names: list[str]) -> list[str]:
            place = folder / Path(here).relative_to(self.folder)
            if "pyvenv.cfg" in names:
                environments.append(place)
            links.extend(place / name for name in names if Path(here, name).is_symlink())
            return [n for n in names if n in _NEVER_COPIED or Path(here, n) in self._answers]

        shutil.copytree(self.folder, folder, symlinks=True, ignore=left_out)
        for link in links:
            self._relink(link, folder)
        seen_at = Path(MOUNT) if self._is_confined else folder
        for environment in environments:
            for pattern in _FILES_WITH_PATHS:
                for file in environment.glob(pattern):
                    _replace_path(file, self.folder, seen_at)

    def _relink(self, link: Path, folder: Path) -> None:
        """Turn a link of an installed package to the copy, if it leads to the original."""
        if not link.is_symlink() or not link.readlink().is_absolute():
            return
        target = Path(os.path.realpath(link))
        if target.is_relative_to(self.folder):
            link.unlink()
            link.symlink_to(os.path.relpath(folder / target.relative_to(self.folder), link.parent))

    def _read(self) -> Iterator[tuple[str, StartingFile]]:
        count = size = 0
        for here, folders, files in os.walk(self.folder):
            folders[:] = {*folders} - BY_PRODUCTS
            for path in (Path(here, name) for name in {*files, *folders} - BY_PRODUCTS):
                name = path.relative_to(self.folder).as_posix()
                count, size = count + 1, size + path.lstat().st_size
                if count > MOST_FILES or size > MOST_BYTES:
                    limit = f"{MOST_FILES:,} files or {MOST_BYTES >> 20} MiB"
                    raise InputError(f"the workspace has over {limit}", "name a smaller folder")
                if path.is_symlink():
                    target = path.readlink()
                    if target.is_absolute() or not path.resolve().is_relative_to(self.folder):
                        cause = f"the link {name} would lead each trial out of its own copy"
                        raise InputError(cause, "put the file itself there")
                    yield name, StartingFile(os.fsencode(link_text(str(target))))
                elif path.is_file():
                    yield name, StartingFile.of(path)


class Copy(Workspace):
    """This is one trial's copy of an original."""

    def __init__(self, original: Original, folder: Path, skills: Path | None) -> None:
        super().__init__(folder, skills)
        self._original = original
        self._changed: list[str] = []

    def changes(self) -> Changes:
        """Return what has been added, edited or deleted so far."""
        changes = find_changes(self._original.files, self.folder)
        self._changed = changes.files
        return changes

    async def test(self, shell: Shell, command: Sequence[str], timeout_s: float) -> CommandResult:
        """Run a command that judges the agent's work, once `changes` has been read.

        Any Python that it starts imports from the copy what is installed from the original. Raises
        ToolError if the command cannot start, or passes after reading the original all the same.
        """
        original = self._original.folder
        if original is None:
            return await shell.run(command, self.folder, timeout_s)
        self.folder.mkdir(exist_ok=True)
        hooks = Path(mkdtemp(dir=self.folder.parent), "hooks")
        changed = [original / name for name in self._changed if name in self._original.files]
        seen_at = self.folder
        if shell.confinement:
            seen_at = Path(MOUNT)
        redirect.write_hooks(hooks, original, seen_at, changed=changed, any_release=True)
        result = await shell.run(command, self.folder, timeout_s, hooks=hooks)
        leak = redirect.first_note(hooks, redirect.LEAKS)
        if leak and result.exit_code == 0:
            name = os.path.relpath(leak[0], original)
            raise ToolError(
                f"the command read {name} as it was before the agent changed it, from {leak[-1]}; "
                "install the package with `pip install -e`, and use no absolute path to it"
            )
        return result


def require_tools(needer: str) -> None:
    """Refuse before any model is called, where no workspace could be made."""
    if os.name != "posix":
        raise InputError(f"{needer} needs Linux or macOS", "on Windows, run it in WSL")
    if not shutil.which("git"):
        raise InputError(f"{needer} needs git", "install it, and put it on PATH")


def locate(arguments: Sequence[str], suite: Suite) -> tuple[list[str], list[Path]]:
    """Return the arguments as they are written in a copy, and the suite's files that they name.

    A name that the copy has means the copy's. The original is never handed to a command.
    """
    original, words, named = _folder_of(suite), [], []
    for word in arguments:
        flag, equals, name = word.partition("=") if word.startswith("-") else ("", "", word)
        path = suite.folder / name
        if name and os.path.exists(path) and not os.path.lexists(original / name):  # noqa: PTH110
            path = path.resolve()
            if path.is_relative_to(original):
                word = f"{flag}{equals}./{path.relative_to(original)}"
            # A bare word such as `test` or `run` is as likely to be a subcommand as a folder.
            elif path.is_file() or "/" in name:
                word = f"{flag}{equals}{path}"
                named.append(path)
        words.append(word)
    return words, named


def shell_for(suite: Suite, program: Path | None, named: Sequence[Path], network: bool) -> Shell:
    """Return the shell for a suite's command, which sees its program and the files it names."""
    spec = suite.workspace_spec
    if not (spec and spec.sandbox):
        return Shell(None)
    try:
        shown = existing_paths(suite.folder / name for name in spec.sandbox_paths)
        bubblewrap, why_not = _bubblewrap()
        if not bubblewrap:
            raise InputError(f"there is no sandbox: {why_not}", "install it, or remove `sandbox`")
    except InputError as error:
        raise suite.place(error, "workspace") from error
    hidden = [path for path in suite.answer_paths if path.is_dir()]
    if suite.folder.resolve() not in shown:
        hidden.insert(0, suite.folder)
    if program:
        shown += needed_to_run(program, suite.folder)
    return Shell(Confinement(bubblewrap, [*shown, *named], hidden, network))


_bubblewrap = cache(find_bubblewrap)


def _folder_of(suite: Suite) -> Path:
    if not (spec := suite.workspace_spec):
        error = InputError("the suite has no `workspace`", "name the folder that the agent edits")
        raise suite.place(error, "workspace")
    if not (folder := (suite.folder / spec.folder).resolve()).is_dir():
        error = InputError(f"`{spec.folder}` is no folder", "give its path from the suite's folder")
        raise suite.place(error, "workspace")
    return folder


def _write_files(folder: Path, files: Mapping[str, StartingFile]) -> None:
    folder.mkdir()
    workspace = Workspace(folder)
    for name, file in files.items():
        workspace.write(name, file.content)
        (folder / name).chmod(0o755 if file.executable else 0o644)


def _replace_path(file: Path, old: Path, new: Path) -> None:
    """In a text file, make each mention of one folder name another."""
    if file.is_symlink() or not file.is_file():
        return
    with file.open("rb") as opened:
        if b"\0" in opened.read(1024):  # A compiled program can be large, and cannot be edited.
            return
    content = file.read_bytes()
    mention = re.escape(os.fsencode(old)) + rb"(?![\w.-])"
    replaced = re.sub(mention, lambda _: os.fsencode(new), content)
    if replaced != content:
        mode = file.stat().st_mode
        file.unlink()
        file.write_bytes(replaced)
        file.chmod(mode)


def _commit_start(folder: Path, ignored: Iterable[str]) -> None:
    """Git runs on the host only here, before the agent has written anything."""

    def git(*arguments: str) -> None:
        environment = _GIT_ENVIRONMENT | {"PATH": os.environ.get("PATH", os.defpath)}
        settings = ["-c", "init.defaultBranch=main", "-c", "gc.auto=0"]
        git_stream(folder, *settings, *arguments, env=environment).close()

    git("init", "--quiet", "--template=")
    with (folder / ".git" / "config").open("a", encoding="utf-8") as config:
        config.write(_GIT_CONFIG)
    (folder / ".git" / "info").mkdir()
    (folder / ".git" / "info" / "exclude").write_text("\n".join(ignored), encoding="utf-8")
    git("add", "--all")
    git("commit", "--quiet", "--allow-empty", "--message", "Start")
