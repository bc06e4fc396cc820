"""Say which code, prompts, models and graders made a run's scores, and how a baseline's differ."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from socket import gethostname
from typing import Any, NamedTuple

from goldgate.baselines.files import Baseline
from goldgate.errors import InputError
from goldgate.gate.findings import PromptVersion, Provenance
from goldgate.suite.suite import Suite
from goldgate.system.files.json import content_digest, digest
from goldgate.system.git import WorkTree, git, git_stream

FILE = "the file "
"""The name of a part of the code starts with this if the part is source."""
INPUT = "the input "
"""The name of a part starts with this if the part is a file that the agent may read."""

_PATHS_AT_ONCE = 200


class Declared(NamedTuple):
    """This is the suite's prompt catalog. It says what should have been used, not what was."""

    audit: dict[str, Any] | None = None
    hashes: dict[str, str] = {}  # noqa: RUF012


def declared_prompts(suite: Suite) -> Declared:
    if not suite.prompts:
        return Declared()
    from goldgate.suite.prompts import PromptCatalog

    try:
        catalog = PromptCatalog.load(suite.folder / suite.prompts)
        return Declared(catalog.audit() | {"declared": True}, catalog.hashes())
    except InputError as error:
        raise suite.place(error, "prompts") from error


def prompts_used(declared: Declared, reported: Mapping[str, str]) -> dict[str, PromptVersion]:
    """Return each prompt's version. What the agent reported wins over what the catalog says."""
    listed = {each["name"]: each["version"] for each in (declared.audit or {}).get("prompts", ())}
    used = {}
    for name, version in sorted({**listed, **reported}.items()):
        used[name] = PromptVersion(version)
        # A file's hash says nothing of another version that the agent reports.
        if listed.get(name) == version:
            used[name].hash = declared.hashes.get(name)
    return used


def changed_prompts(before: Provenance, now: Provenance) -> list[str]:
    """Return the prompts whose versions differ. There are none if one side knows no prompts."""
    if not before.prompts or not now.prompts:
        return []
    names = sorted({*before.prompts, *now.prompts})
    return [name for name in names if _version(before, name) != _version(now, name)]


def _version(provenance: Provenance, name: str) -> str:
    if name not in provenance.prompts:
        return "absent"
    return provenance.prompts[name].version


def differences(before: Provenance, now: Provenance) -> Iterator[str]:
    """Yield a note for the report on each thing that differs from the baseline's."""
    for name in changed_prompts(before, now):
        change = f"{_version(before, name)} -> {_version(now, name)}"
        yield f"The prompt {name} changed since the baseline: {change}."
    old_audit, new_audit = before.prompt_audit_version, now.prompt_audit_version
    if _both_differ(old_audit, new_audit):
        yield f"The prompt catalog changed since the baseline: {old_audit} -> {new_audit}."
    for name, prompt in now.prompts.items():
        old = before.prompts.get(name)
        if old and old.version == prompt.version and _both_differ(old.hash, prompt.hash):
            yield f"The file of the prompt {name} changed, but its version is still {old.version}."
    if _both_differ(before.models, now.models):
        yield f"The baseline's models were {', '.join(before.models)}; now {', '.join(now.models)}."
    for name, grader in now.graders.items():
        # An older format names one of the user's functions without the hash of its source.
        if before.graders.get(name, grader) not in (grader, grader.partition(", source ")[0]):
            yield (
                f"The grader of `{name}` was {before.graders[name]} in the baseline and is now "
                f"{grader}, so scores may differ for that reason alone."
            )
    old_set, new_set = before.dataset_version, now.dataset_version
    if _both_differ(old_set, new_set):
        yield f"The golden set was version {old_set} in the baseline, and is now {new_set}."


def _both_differ(old: object, new: object) -> bool:
    """Return True if both are known, and they are not the same."""
    return bool(old and new and old != new)


def this_machine(cluster: str | None) -> str:
    """Return a name for where trials run. Their times compare only under the same name."""
    return digest(os.environ.get("GOLDGATE_MACHINE") or [gethostname(), os.cpu_count(), cluster])


def other_suite(baseline: Baseline | None, suite: Suite) -> list[str]:
    """Return a note if the baseline is that of another suite in the same folder."""
    if baseline is None or baseline.suite in (None, suite.path.name):
        return []
    return [
        f"Baseline {baseline.version} was recorded for {baseline.suite}, not for "
        f"{suite.path.name}. Unless they are to share it, give each suite its own `baselines`."
    ]


class CodeVersion(NamedTuple):
    commit: str | None
    parts: Mapping[str, str] | None
    """This has a hash of each thing that the commit does not pin. It is None if not recorded."""


def code_changes(
    old: CodeVersion, new: CodeVersion, folder: Path, ignored: Sequence[Path]
) -> Iterator[str]:
    """Yield in words what differs. It goes by content, so committing a file is no change.

    `ignored` are the files and folders that shape no trial, or that are compared otherwise.
    """
    if not old.parts or not new.parts:
        yield "its code, which the earlier goldgate did not record,"
        return
    folder = folder.resolve()
    old_parts = {name.replace(INPUT, FILE, 1): value for name, value in old.parts.items()}
    new_parts = {name.replace(INPUT, FILE, 1): value for name, value in new.parts.items()}
    names = {*old_parts, *new_parts}
    if old.commit and new.commit and old.commit != new.commit:
        root = git(folder, "rev-parse", "--show-toplevel")
        listed = git(folder, "diff", "--name-only", "--no-renames", "-z", old.commit, new.commit)
        if root is None or listed is None:
            yield "the git commit"
            return
        for name in filter(None, listed.split("\0")):
            names.add(FILE + os.path.relpath(Path(root, name), folder))

    skipped = [path.resolve() for path in ignored]
    for name in sorted(names):
        then, now = old_parts.get(name), new_parts.get(name)
        if name.startswith(FILE):
            file = name.removeprefix(FILE)
            if _is_no_code((folder / file).resolve(), skipped):
                continue
            then = then or _committed(old, file, folder)
            now = now or _committed(new, file, folder)
            is_input = INPUT + file in old.parts or INPUT + file in new.parts
            is_source = name in old.parts or name in new.parts
            if is_input and not is_source and None in (then, now):
                continue  # Reports and logs come and go.
        if then != now:
            yield name


def _is_no_code(path: Path, skipped: Sequence[Path]) -> bool:
    return path.name.startswith(".git") or any(path.is_relative_to(each) for each in skipped)


def _committed(code: CodeVersion, file: str, folder: Path) -> str | None:
    if code.commit:
        name = f"{code.commit}:./{Path(file).as_posix()}"
        with suppress(OSError), git_stream(folder, "cat-file", "blob", name) as stream:
            return content_digest(stream.read())
    return None


def tree_hash(folder: Path, tree: WorkTree, ignored: Sequence[Path]) -> str | None:
    """Return a hash of the repository's files, as the commit and the edits on top of it have them.

    Any commit with the same content has the same hash, so it finds the code again once the edits
    are committed, or the commit is squashed. It is None where git cannot tell.
    """
    top = git(folder, "rev-parse", "--show-toplevel")
    if top is None or tree.commit is None:
        return None
    root = Path(top).resolve()
    listed = git(root, "ls-tree", "-r", "-z", tree.commit)
    if listed is None:
        return None
    objects = {}
    for entry in filter(None, listed.split("\0")):
        description, _, name = entry.partition("\t")
        objects[root / name] = description.split()[2]

    skipped = [path.resolve() for path in ignored]
    edited = []
    for path in (*tree.modified, *tree.untracked):
        objects.pop(path, None)
        if path.is_file() and not _is_no_code(path, skipped) and not _is_left_lying(path):
            edited.append(path)
    for at in range(0, len(edited), _PATHS_AT_ONCE):
        some = edited[at : at + _PATHS_AT_ONCE]
        hashed = git(root, "hash-object", "--", *(str(path) for path in some))
        if hashed is None:
            return None
        objects.update(zip(some, hashed.split(), strict=True))

    code = {}
    for path, content in objects.items():
        if not _is_no_code(path, skipped) and not _is_left_lying(path):
            code[path.relative_to(root).as_posix()] = content
    return digest(code)


def _is_left_lying(path: Path) -> bool:
    """Return True for a log or a file of keys, which people forget to ignore."""
    return path.suffix == ".log" or path.name.startswith(".env") or "__pycache__" in path.parts
