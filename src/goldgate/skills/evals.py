"""Read an eval: a task, the files that it starts from, and its criteria."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from msgspec import Struct

from goldgate.errors import InputError
from goldgate.sandbox.files import BY_PRODUCTS, StartingFile
from goldgate.skills.criteria import Criteria, criteria_from_statements, read_criteria
from goldgate.skills.discovery import SKILL_FILE, folder_name
from goldgate.skills.documents import near_misses, read_document
from goldgate.skills.hydration import is_private, source_context
from goldgate.system.files.document import KeyPath, convert
from goldgate.system.files.text import read_text

TASK_FILE = "task.md"
EVALS_FILE = "evals.json"

_INLINE_START = re.compile(r"^={3,} *FILE: *(.+?) *={3,}[ \t]*\n", re.MULTILINE)
_INLINE_END = re.compile(r"^={3,} *END FILE *={3,}[ \t]*$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Eval:
    name: str
    path: Path
    """Its folder, or the evals.json that holds it."""
    case: str | None = None
    """Its id in an evals.json."""
    task: str
    criteria: Criteria
    files: dict[str, StartingFile] = field(default_factory=dict)
    sources: str = ""
    """Files to show in the prompt of both arms, as XML."""
    test_command: str | None = None
    target: str | None = None
    """The name or path of the skill that it was written for."""
    notes: list[str] = field(default_factory=list)


class _Metadata(Struct):
    target_name: str | None = None
    context_mode: str | None = None
    test_command: str | None = None


class _Statement(Struct):
    """Authors put its words under any of these keys. A `name` beside them is only a label."""

    text: str | None = None
    description: str | None = None
    check: str | None = None


class _File(Struct):
    path: str
    content: str | None = None
    """Without it, the file is copied from the skill's folder."""


class _Case(Struct):
    prompt: str | None = None
    task: str | None = None
    """Some authors write this in place of `prompt`."""
    id: int | str | None = None
    expected_output: str | None = None
    files: list[str | _File] | None = None
    expectations: list[str | _Statement] | None = None
    assertions: list[str | _Statement] | None = None
    test_command: str | None = None

    @property
    def request(self) -> str:
        return self.prompt or self.task or ""


class _EvalsFile(Struct):
    evals: list[_Case]
    skill_name: str | None = None


def read_eval_folder(folder: Path) -> Eval:
    """An eval in skill-bench's layout."""
    task = read_text(folder / TASK_FILE)
    if not task.strip():
        raise InputError("it is empty", "describe the task in it", folder / TASK_FILE)
    notes: list[str] = []
    criteria = read_criteria(folder / "criteria.json", notes)
    metadata = _Metadata()
    if (folder / "metadata.json").exists():
        document = read_document(folder / "metadata.json")
        metadata = convert(document, _Metadata)
        notes += _ignored_keys(document.data, _Metadata)
    paths = dict(_task_files(folder, folder, notes))
    sources = [(name, path) for name, path in paths.items() if name.startswith("source/")]
    bundle = ""
    if metadata.context_mode == "skill_bundle_xml":
        bundle = source_context(sources, notes)
    files = {name: StartingFile.of(path) for name, path in paths.items()}
    return Eval(
        name=folder_name(folder),
        path=folder,
        task=task,
        criteria=criteria,
        files=files | dict(_inline_files(task, folder / TASK_FILE)),
        sources=bundle,
        test_command=criteria.test_command or metadata.test_command,
        target=metadata.target_name,
        notes=notes,
    )


def read_evals_file(path: Path) -> list[Eval]:
    """Read the evals of skill-creator's `<skill>/evals/evals.json`."""
    document = read_document(path)
    at: KeyPath
    if isinstance(document.data, list):
        at, cases, written = (), document.data, _EvalsFile(convert(document, list[_Case]))
    else:
        written = convert(document, _EvalsFile)
        at, cases = ("evals",), document.data["evals"]
    if not written.evals:
        raise document.error(at, "the list of evals is empty", "add a case with a `prompt`")
    beside = Path(os.path.normpath(path.absolute())).parent
    home = beside
    if beside.name == "evals":
        home = beside.parent
    target = written.skill_name
    if (home / SKILL_FILE).is_file():
        target = str(home)
    evals: dict[str, Eval] = {}
    for index, case in enumerate(written.evals):
        case_id = str(index + 1)
        if case.id is not None:
            case_id = str(case.id)
        try:
            if case_id in evals:
                raise InputError(f"the id {case_id} is repeated", "give each case its own")
            notes = _ignored_keys(cases[index], _Case)
            evals[case_id] = Eval(
                name=f"{written.skill_name or home.name}#{case_id}",
                path=path,
                case=case_id,
                task=case.request,
                criteria=_case_criteria(case),
                files=dict(_case_files(case, home, beside, notes)),
                test_command=case.test_command,
                target=target,
                notes=notes,
            )
        except InputError as error:
            raise error.at(path, document.line((*at, index))) from None
    return list(evals.values())


def _ignored_keys(keys: Iterable[str], kind: type[Struct]) -> list[str]:
    """Only a warning, since these files have no schema and their authors add keys freely."""
    misses = near_misses(keys, kind.__struct_fields__)
    return [f"the key `{key}` is ignored; did you mean `{near}`?" for key, near in misses]


def _case_criteria(case: _Case) -> Criteria:
    items = [*(case.expectations or ()), *(case.assertions or ())]
    statements = [_words(item).strip() for item in items]
    good_result = (case.expected_output or "").strip()
    if not case.request.strip():
        raise InputError("a case has no `prompt`, or it is empty", "describe the task in it")
    if not all(statements):
        fix = "write it out, as a string or under `text` or `description`, or remove it"
        raise InputError("a case has an empty statement", fix)
    if not statements and not good_result:
        raise InputError("a case has nothing to judge", "add `expectations` or `expected_output`")
    return criteria_from_statements(statements, good_result)


def _words(item: str | _Statement) -> str:
    if isinstance(item, str):
        return item
    return item.text or item.description or item.check or ""


def _case_files(
    case: _Case, home: Path, beside: Path, notes: list[str]
) -> Iterator[tuple[str, StartingFile]]:
    """Yield a case's files, which are sought in the skill's folder and then beside evals.json."""
    for item in case.files or ():
        if isinstance(item, str):
            name = item
        elif item.content is None:
            name = item.path
        else:
            yield _inside(item.path), StartingFile(item.content.encode(errors="replace"))
            continue
        root = beside
        if (home / _inside(name)).exists():
            root = home
        path = root / _inside(name)
        if not path.exists():
            raise InputError(f"the file `{name}` is not in {home}", "add it, or mend the path")
        for shown, file in _task_files(path, root, notes):
            yield shown, StartingFile.of(file)


def _task_files(path: Path, root: Path, notes: list[str]) -> Iterator[tuple[str, Path]]:
    """Yield the files at or under `path` that the agent may have, named from `root`."""
    name = path.relative_to(root).as_posix()
    real, real_root = Path(os.path.realpath(path)), root.resolve()
    if path.name in BY_PRODUCTS or real == real_root / "metadata.json":
        return
    if is_private(path):
        if path.parent != root:
            notes.append(
                f"{name} is left out of the sandbox: it looks like criteria, scores or settings"
            )
    elif not real.is_relative_to(real_root):
        notes.append(f"{name} is left out of the sandbox: it is a link that leaves its folder")
    elif real == real_root / SKILL_FILE:
        notes.append(f"{name} is left out of the sandbox: the baseline may not see the skill")
    elif path.is_file():
        yield name, path
    elif path.is_dir() and (path == root or not path.is_symlink()):
        for child in sorted(path.iterdir()):
            yield from _task_files(child, root, notes)
    else:
        notes.append(f"{name} is left out of the sandbox: it is no plain file or folder")


def _inline_files(task: str, file: Path) -> Iterator[tuple[str, StartingFile]]:
    starts = list(_INLINE_START.finditer(task))
    for index, start in enumerate(starts, 1):
        # Without its END FILE line, a file runs to the next one or to the end of the task.
        limit = len(task)
        if index < len(starts):
            limit = starts[index].start()
        end = _INLINE_END.search(task, start.end(), limit)
        if end:
            limit = end.start()
        try:
            name = _inside(start[1])
        except InputError as error:
            raise error.at(file, task.count("\n", 0, start.start()) + 1) from None
        yield name, StartingFile(task[start.end() : limit].encode())


def _inside(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or not path.parts or {"..", ".git"} & {*map(str.lower, path.parts)}:
        fix = "give a relative path, without `..` or `.git`"
        raise InputError(f"the file `{name}` would be outside the task's folder", fix)
    return path.as_posix()
