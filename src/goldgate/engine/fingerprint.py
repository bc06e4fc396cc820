"""What must be unchanged for a run to be resumed, with a name for each part."""

import os
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from pathlib import Path

from goldgate.engine.options import RunOptions
from goldgate.errors import InputError
from goldgate.plurals import first_few
from goldgate.suite.load import variables_in
from goldgate.suite.spec import Suite
from goldgate.system.files.json import digest
from goldgate.system.git import WorkTree
from goldgate.system.redaction import is_secret_name, redact_value

# Other untracked files are more likely an agent's logs or caches than something that it reads.
_SOURCE_SUFFIXES = {".py", ".js", ".ts", ".sh", ".rb", ".go", ".md", ".j2", ".prompt"}
_SOURCE_SUFFIXES |= {".yaml", ".yml", ".toml"}
_MOST_UNTRACKED = 2000


def fingerprint(suite: Suite, options: RunOptions, tree: WorkTree) -> dict[str, str]:
    """Secrets are left out: they are never stored, and mending a key must not bar a resume."""
    written = suite.written.data
    parts = {f"the suite's `{key}`": digest(redact_value(value)) for key, value in written.items()}
    for name in variables_in(written):
        if not is_secret_name(name):
            parts[f"the variable {name}"] = digest(redact_value(os.environ.get(name)))
    parts["the number of trials"] = str(options.trials or suite.trials)
    parts["--only"] = digest(sorted(options.only))
    parts |= {name: digest(value) for name, value in options.identity.items()}
    if options.cases is not None and not written:
        return parts  # A workflow's suite has no files of its own, and names what matters.
    parts["the git commit"] = tree.commit or ""
    sources = [path for path in tree.untracked if path.suffix in _SOURCE_SUFFIXES]
    folder = suite.folder.resolve()
    for path in (*tree.modified, *sources[:_MOST_UNTRACKED], *_named_files(suite)):
        if (name := os.path.relpath(path.resolve(), folder)) != suite.path.name:
            parts[f"the file {name}"] = file_digest(path)
    return parts


def has_same_filters(stored: Mapping[str, str], options: RunOptions) -> bool:
    return stored.get("--only") == digest(sorted(options.only))


def refuse_if_changed(run: str, stored: Mapping[str, str], current: Mapping[str, str]) -> None:
    changed = [name for name in {**stored, **current} if stored.get(name) != current.get(name)]
    if changed:
        names = first_few(changed, 5)
        fix = "undo the change, or run without --resume"
        if "the number of trials" in changed:
            fix = f"give --trials {stored['the number of trials']}, or run without --resume"
        raise InputError(f"cannot resume run {run}: {names} changed since", fix)


def _named_files(suite: Suite) -> Iterator[Path]:
    specs = [spec for spec in (suite.agent, *suite.agents.values()) if spec]
    for target in (*(spec.python for spec in specs if spec.python), *suite.checks.values()):
        yield from _python_files(target.rpartition(":")[0], suite.folder)
    for spec in specs:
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


def file_digest(path: Path) -> str:
    try:
        status = path.stat()
        if status.st_size > 1 << 24 or not path.is_file():
            return f"{status.st_size}:{status.st_mtime_ns}"
        return blake2b(path.read_bytes(), digest_size=8).hexdigest()
    except OSError:
        return "absent"
