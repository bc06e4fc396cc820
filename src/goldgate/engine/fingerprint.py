"""What a suite's trials depend on, and so must be unchanged for its run to be resumed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from goldgate.engine.resume import file_digest
from goldgate.suite.settings import read_env_file, variables_in
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest, redact_known_value
from goldgate.system.git import WorkTree
from goldgate.system.redaction import is_secret_name

# An untracked file of another kind may be the agent's log or cache, so it is only an input.
_SOURCE_SUFFIXES = {".py", ".js", ".ts", ".sh", ".rb", ".go", ".md", ".j2", ".prompt"}
_SOURCE_SUFFIXES |= {".yaml", ".yml", ".toml"}
_NOT_READ = {"__pycache__", "node_modules", "site-packages"}
_MOST_FILES = 2000
_MOST_INPUT_BYTES = 32 << 20


def fingerprint(suite: Suite, tree: WorkTree) -> dict[str, str]:
    """Secrets are left out: they are never stored, and mending a key must not bar a resume."""
    written = suite.written.data
    parts = {
        f"the suite's `{key}`": digest(redact_known_value(value)) for key, value in written.items()
    }
    from_file = read_env_file(suite.folder, suite.env_file)
    for name in (*variables_in(written), *from_file):
        if not is_secret_name(name):
            value = os.environ.get(name, from_file.get(name))
            parts[f"the variable {name}"] = digest(redact_known_value(value))
    parts["the git commit"] = tree.commit or ""
    sources = [path for path in tree.untracked if path.suffix in _SOURCE_SUFFIXES]
    folder = suite.folder.resolve()
    for path in (*tree.modified, *sources[:_MOST_FILES], *_named_files(suite)):
        name = os.path.relpath(path.resolve(), folder)
        if suite.code or name != suite.path.name:
            parts[f"the file {name}"] = file_digest(path)
    return parts


def input_files(suite: Suite, tree: WorkTree, outputs: Sequence[Path]) -> list[Path]:
    """The files that an agent may read, such as a prompt, and that git would not show changed."""
    folder = suite.folder.resolve()
    others = [suite.path, *suite.dataset_paths, *outputs, folder / (suite.env_file or ".env")]
    left_out = [path.resolve() for path in others]
    nearby = _files_under(folder, deep=tree.commit is None)
    room, files = _MOST_INPUT_BYTES, []
    for path in dict.fromkeys([*islice(nearby, _MOST_FILES), *tree.untracked[:_MOST_FILES]]):
        is_left_out = path.suffix == ".log" or path.name.startswith(".env")
        if is_left_out or any(map(path.is_relative_to, left_out)):
            continue
        with suppress(OSError):
            # An empty file is most likely where a shell is about to put this command's output.
            if 0 < (size := path.stat().st_size) <= room:
                room -= size
                files.append(path)
    return files


def _files_under(folder: Path, *, deep: bool) -> Iterator[Path]:
    """The nearest first."""
    folders = [folder]
    for each in islice(folders, _MOST_FILES // 10):
        with suppress(OSError), os.scandir(each) as entries:
            for entry in entries:
                if entry.is_file():
                    yield Path(entry.path)
                elif deep and entry.is_dir(follow_symlinks=False):
                    is_read = entry.name[0] != "." and entry.name not in _NOT_READ
                    folders += [Path(entry.path)] * is_read


def _named_files(suite: Suite) -> Iterator[Path]:
    for target in suite.python_targets:
        yield from _python_files(target.rpartition(":")[0], suite.folder)
    if workspace := suite.workspace_spec:
        folder = (suite.folder / workspace.folder).resolve()
        if not suite.folder.resolve().is_relative_to(folder):  # Or it has the reports too.
            yield from islice(_files_under(folder, deep=True), _MOST_FILES)
    for spec in suite.agent_specs:
        # Of a command's arguments, only those that look like its code: another may be its log.
        program, *arguments = spec.command or [""]
        scripts = [each for each in arguments if Path(each).suffix in _SOURCE_SUFFIXES]
        for name in (spec.recorded, program, *arguments[:1], *scripts):
            if name and os.path.isfile(suite.folder / name):  # noqa: PTH113
                yield suite.folder / name


def _python_files(source: str, folder: Path) -> list[Path]:
    """The agent's file with its neighbours, which it is likely to import, or its package."""
    if source.endswith(".py"):
        return sorted((folder / source).parent.glob("*.py"))
    from importlib.machinery import PathFinder

    top = source.partition(".")[0]
    spec = PathFinder.find_spec(top, [str(folder)]) or PathFinder.find_spec(top)
    if spec and spec.submodule_search_locations:
        roots = map(Path, spec.submodule_search_locations)
        return sorted(path for root in roots for path in root.rglob("*.py"))
    return [Path(spec.origin)] if spec and spec.origin else []
