"""Resume a run, unless something that shaped its trials has changed since.

A run stores a fingerprint when it starts: a hash of each setting, variable and source file that
its trials depend on. It also stores the installed libraries' versions, and a hash of each file that
the agent may read.
"""

import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Self

import msgspec

from goldgate.baselines.provenance import INPUT, CodeVersion
from goldgate.engine.plan import Plan
from goldgate.engine.roster import Roster
from goldgate.errors import InputError
from goldgate.plurals import first_few
from goldgate.store.database import RunStore
from goldgate.suite.settings import read_env_file, variables_in
from goldgate.suite.suite import Suite
from goldgate.system.files.json import content_digest, digest, redact_known_value
from goldgate.system.git import WorkTree
from goldgate.system.layout import RunFolder
from goldgate.system.redaction import is_secret_name

# An untracked file of another kind may be the agent's log or cache, so it is only an input.
SOURCE_SUFFIXES = {".py", ".js", ".ts", ".sh", ".rb", ".go", ".md", ".j2", ".prompt"}
SOURCE_SUFFIXES |= {".yaml", ".yml", ".toml"}
_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_MOST_FILES = 2000
_MOST_FOLDERS = 200
_MOST_INPUT_BYTES = 32 << 20
_MOST_INPUTS_IN_BASELINE = 200
_LARGEST_HASHED_BYTES = 16 << 20
_CHECK_EVERY_S = 1.0
_LIBRARY = "the library "
RECORDINGS_USED = "--live, or the baseline that is replayed,"
# These parts of a fingerprint do not change what the agent does with a case.
_NOT_CODE = {"the number of trials", "--only", "the golden set", "the git commit"} | {
    f"the suite's `{key}`"
    for key in ("dataset", "trials", "concurrency", "baselines", "reports", "gate", "coverage")
}
_NOT_CODE |= {RECORDINGS_USED, "the suite's `replay`"}


class Start(msgspec.Struct):
    """A run stores this after its cases. From then on it can be resumed."""

    purpose: str
    timestamp: str
    fingerprint: dict[str, str]
    """The fingerprint's keys are part of the store's format, and errors show them."""
    experiment: str | None = None
    """This is the id of the first run of the same experiment."""
    inputs: dict[str, str] = {}
    """This holds a hash of each of the plan's input files."""


def timestamp() -> str:
    """Return the present time in UTC, as reports and baselines write it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def reopen(plan: Plan, experiment: str | None, stack: ExitStack) -> RunStore | None:
    """Open the latest run of the plan's purpose, preferably one with the same `--only`.

    After an experiment's first plan, only its own runs count, since another's would be stale.
    """
    chosen = None
    for path in reversed(plan.place.files()):
        with RunStore.open(path) as candidate:
            start: Start | None = candidate.get("start", Start)
        if start is None:
            continue
        if start.purpose == f"after {experiment}":  # Release 0.1.0 stored a skill's arms so.
            start.purpose = plan.purpose
            start.experiment = experiment
        belongs = plan.reusable or experiment in (None, start.experiment)
        if start.purpose == plan.purpose and belongs:
            chosen = chosen or path
            if start.fingerprint.get("--only") == _selection_digest(plan):
                chosen = path
                break
    if chosen is None:
        return None
    store = stack.enter_context(RunStore.open(chosen))
    store.claim()
    return store


def trials_to_resume(place: RunFolder, purpose: str) -> int | None:
    """Return how many trials of each case the latest run of this purpose asked for."""
    for path in reversed(place.files()):
        with RunStore.open(path) as candidate:
            start: Start | None = candidate.get("start", Start)
        if start and start.purpose == purpose:
            return int(start.fingerprint["the number of trials"])
    return None


def begin(plan: Plan, roster: Roster, store: RunStore, experiment: str) -> Start:
    """Mark the run as started, or make sure that the one to resume is still the same run."""
    start: Start | None = store.get("start", Start)
    parts = _parts(plan)
    digests = roster.digests()
    parts["the golden set"] = digests[0]
    if start is None:
        start = Start(plan.purpose, timestamp(), parts, experiment, _input_digests(plan))
        store.put("start", start)
        return start

    if start.fingerprint.get("the golden set") in digests:
        parts["the golden set"] = start.fingerprint["the golden set"]
    changed = list(_changed_parts(start.fingerprint, parts))
    if store.has_trials():
        written = set(store.get("written") or ())
        for name, stored_digest in start.inputs.items():
            if name not in written and file_digest(plan.place.project / name) != stored_digest:
                changed.append(f"the file {name}")
    if changed:
        fix = "undo the change, or run without --resume"
        if "the number of trials" in changed:
            fix = f"give --trials {start.fingerprint['the number of trials']}, or drop --resume"
        names = first_few(list(dict.fromkeys(changed)), 5)
        raise InputError(f"cannot resume run {store.id}: {names} changed since", fix)
    store.forget("report")
    return start


def present_code(plan: Plan) -> CodeVersion:
    """Return the version of the code that a run of the plan would record."""
    start = Start(plan.purpose, "", _parts(plan), None, _input_digests(plan))
    return CodeVersion(plan.origin.tree.commit, code_of(start, ()))


def code_of(start: Start, written: Collection[str]) -> dict[str, str]:
    """Return hashes of what shaped a run's trials besides its commit and its cases."""
    parts = dict(start.fingerprint)
    read_inputs = [name for name in start.inputs if name not in written]
    for name in read_inputs[:_MOST_INPUTS_IN_BASELINE]:
        parts[INPUT + name] = start.inputs[name]
    # Machines that share a baseline need not have the same libraries.
    names = [name for name in parts if name not in _NOT_CODE and not name.startswith(_LIBRARY)]
    return {name: parts[name] for name in sorted(names)}


def _parts(plan: Plan) -> dict[str, str]:
    parts = dict(plan.identity)
    parts["the number of trials"] = str(plan.trials)
    parts["--only"] = _selection_digest(plan)
    for name, value in plan.origin.declared.hashes.items():
        parts[f"the prompt {name}"] = value
    return parts


def _selection_digest(plan: Plan) -> str:
    """Return a hash of the flags that chose the plan's cases."""
    flags = list(plan.origin.only)
    if plan.origin.subset:
        flags.append(plan.origin.subset)
    return digest(sorted(flags))


def _changed_parts(stored: Mapping[str, str], current: Mapping[str, str]) -> Iterator[str]:
    for name in {**stored, **current}:
        if name.startswith(_LIBRARY) and not (name in stored and name in current):
            continue  # Installing what a check lacked must not bar a resume.
        # An earlier release knew fewer names of secrets, and stored a hash of the others.
        is_secret = name.startswith("the variable ") and is_secret_name(name.rpartition(" ")[2])
        if stored.get(name) != current.get(name) and not is_secret:
            yield name


class InputWatch:
    """This notes the input files that change during a run, which are its logs and caches."""

    def __init__(self, plan: Plan, store: RunStore) -> None:
        self._store = store
        self._paths = _named_inputs(plan)
        self._stamps = {name: _stamp(path) for name, path in self._paths.items()}
        self._next_check = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.written()

    def written(self) -> list[str]:
        """Return the names of the input files that have changed so far."""
        self._next_check = 0.0
        self.check()
        return self._store.get("written") or []

    def check(self) -> None:
        """Store the names of the files that have changed. This looks at most once a second."""
        if not self._paths or time.monotonic() < self._next_check:
            return
        changed = [name for name, path in self._paths.items() if _stamp(path) != self._stamps[name]]
        if changed:
            earlier = self._store.get("written") or []
            self._store.put("written", earlier + changed)
            for name in changed:
                del self._paths[name]
        self._next_check = time.monotonic() + _CHECK_EVERY_S


def _named_inputs(plan: Plan) -> dict[str, Path]:
    project = plan.place.project.resolve()
    return {os.path.relpath(path, project): path for path in plan.inputs}


def _input_digests(plan: Plan) -> dict[str, str]:
    return {name: file_digest(path) for name, path in _named_inputs(plan).items()}


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def file_digest(path: Path) -> str:
    """Return a hash of the file's content, or its size and time if it is very large."""
    try:
        status = path.stat()
        if status.st_size > _LARGEST_HASHED_BYTES or not path.is_file():
            return f"{status.st_size}:{status.st_mtime_ns}"
        return content_digest(path.read_bytes())
    except OSError:
        return "absent"


def fingerprint(suite: Suite, tree: WorkTree) -> dict[str, str]:
    """Return a hash of each setting, variable and source file that a suite's trials depend on.

    Secrets are left out. They are never stored, and mending a key must not bar a resume.
    """
    parts = {}
    for key, value in suite.written.data.items():
        parts[f"the suite's `{key}`"] = digest(redact_known_value(value))
    from_file = read_env_file(suite.folder, suite.env_file)
    for name in (*variables_in(suite.written.data), *from_file):
        if not is_secret_name(name):
            value = os.environ.get(name, from_file.get(name))
            parts[f"the variable {name}"] = digest(redact_known_value(value))
    parts["the git commit"] = tree.commit or ""
    sources = [path for path in tree.untracked if path.suffix in SOURCE_SUFFIXES]
    folder = suite.folder.resolve()
    for path in (*tree.modified, *sources[:_MOST_FILES], *named_files(suite)):
        name = os.path.relpath(path.resolve(), folder)
        if suite.code or name != suite.path.name:  # A suite file is hashed key by key, above.
            parts[f"the file {name}"] = file_digest(path)
    if suite.python_targets or suite.tests or any(spec.command for spec in suite.agent_specs):
        parts |= _library_versions()
    return parts


def _library_versions() -> dict[str, str]:
    """Return the version of each library on the import path, apart from goldgate itself.

    The names of the metadata folders tell. `importlib.metadata` would read a file for each.
    """
    versions: dict[str, str] = {}
    for folder in sys.path:
        with suppress(OSError):
            for entry in sorted(os.listdir(folder)):  # noqa: PTH208
                name, _, version = entry.removesuffix(".dist-info").partition("-")
                if entry.endswith(".dist-info") and name != "goldgate":
                    versions.setdefault(_LIBRARY + name.lower(), version)
    return versions


def input_files(suite: Suite, tree: WorkTree, outputs: Sequence[Path]) -> list[Path]:
    """Return the files that an agent may read, such as a prompt, whose changes git would miss."""
    folder = suite.folder.resolve()
    not_inputs = [suite.path, *suite.dataset_paths, *outputs, folder / (suite.env_file or ".env")]
    not_inputs = [path.resolve() for path in not_inputs]
    nearby = islice(_files_under(folder, deep=tree.commit is None), _MOST_FILES)
    room = _MOST_INPUT_BYTES
    files = []
    for path in dict.fromkeys([*nearby, *tree.untracked[:_MOST_FILES]]):
        if path.suffix == ".log" or path.name.startswith(".env"):
            continue
        if any(path.is_relative_to(other) for other in not_inputs):
            continue
        with suppress(OSError):
            size = path.stat().st_size
            # An empty file is most likely where a shell is about to put this command's output.
            if 0 < size <= room:
                room -= size
                files.append(path)
    return files


def _files_under(folder: Path, *, deep: bool) -> Iterator[Path]:
    """Yield the folder's files, and with `deep` those of its subfolders, the nearest first."""
    folders = [folder]
    for current in islice(folders, _MOST_FOLDERS):
        with suppress(OSError), os.scandir(current) as entries:
            for entry in entries:
                is_skipped = entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS
                if entry.is_file():
                    yield Path(entry.path)
                elif deep and not is_skipped and entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry.path))


def named_files(suite: Suite) -> Iterator[Path]:
    """Yield the files of the code, the workspace and the recorded outputs that a suite names."""
    for target in suite.python_targets:
        yield from python_files(target.rpartition(":")[0], suite.folder)
    if suite.workspace_spec:
        folder = (suite.folder / suite.workspace_spec.folder).resolve()
        if not suite.folder.resolve().is_relative_to(folder):  # Otherwise it has the reports too.
            yield from islice(_files_under(folder, deep=True), _MOST_FILES)
    for spec in suite.agent_specs:
        # Only those of a command's arguments count that look like its code. Another may be its log.
        program, *arguments = spec.command or [""]
        scripts = [each for each in arguments if Path(each).suffix in SOURCE_SUFFIXES]
        for name in (spec.recorded, program, *arguments[:1], *scripts):
            if name and os.path.isfile(suite.folder / name):  # noqa: PTH113
                yield suite.folder / name


def python_files(source: str, folder: Path) -> list[Path]:
    """Return a file with its neighbours, which it is likely to import, or a module's package."""
    if source.endswith(".py"):
        return sorted((folder / source).parent.glob("*.py"))
    from importlib.machinery import PathFinder

    top = source.partition(".")[0]
    spec = PathFinder.find_spec(top, [str(folder)]) or PathFinder.find_spec(top)
    if spec is None:
        return []
    if spec.submodule_search_locations:
        roots = [Path(root) for root in spec.submodule_search_locations]
        return sorted(path for root in roots for path in root.rglob("*.py"))
    if spec.origin:
        return [Path(spec.origin)]
    return []
