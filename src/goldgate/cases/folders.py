"""Read a golden set that is a folder: its pairs of files, its files of cases and its metadata."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from goldgate.cases.cells import check_cell
from goldgate.cases.columns import FIELDS, Columns
from goldgate.cases.fields import as_checks
from goldgate.cases.rows import FORMATS, Row
from goldgate.errors import InputError, Note, OnProblem, ignore
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.suite.settings import SUITE_NAMES
from goldgate.suite.spec import GateSpec
from goldgate.suite.suite import Suite
from goldgate.system.files.document import Document, KeyPath, convert, parse_yaml, read_yaml
from goldgate.system.files.json import parse_json
from goldgate.system.files.text import MAX_LINE, drafts_in, read_text

PARTS = ("inputs", "outputs", "cases")
METADATA_NAMES = ("metadata.yaml", "metadata.yml")
_METADATA_TYPES = {
    "statistics": dict,
    "quality_thresholds": dict,
    "skill_coverage": dict,
    "scenario_coverage": dict,
    "version": str,
    "agent": str,
    "baselines": list,
}
_TYPE_WORDS = {dict: "a mapping", str: "text", list: "a list"}
_NUMBER = re.compile(r"[0-9]{1,18}(?![0-9])")
_CLUTTER = re.compile(
    r"[.#].*|~\$.*|.*(~|\.bak|\.orig|\.swp|\.tmp)|thumbs\.db|desktop\.ini|__\w+"
    r"|readme(.*\.(md|txt|rst))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class CaseFiles:
    """These files share a number. `details` holds the case's other fields and further checks."""

    folder: Path
    agent: str | None
    input: Path | None
    output: Path | None
    details: Path | None

    @property
    def file(self) -> Path:
        return self.input or self.details or self.output or self.folder

    @property
    def details_path(self) -> Path:
        return self.details or part_of(self.folder, "cases") / f"{self.file.stem}.yaml"


def visible(folder: Path) -> list[Path]:
    """List a folder in order, without what editors and file managers leave behind."""
    with _reading(folder):
        return sorted((path for path in folder.iterdir() if is_visible(path.name)), key=str)


def _names(folder: Path) -> list[str]:
    """List a folder as names, which is many times quicker than paths if there are thousands."""
    with _reading(folder):
        return os.listdir(folder)  # noqa: PTH208


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", "check the path", folder) from error


def is_visible(name: str) -> bool:
    return not _CLUTTER.fullmatch(name)


def part_of(folder: Path, part: str) -> Path:
    """Return an agent's `inputs`, `outputs` or `cases`, in whatever case its name was typed."""
    if not folder.is_dir():
        return folder / part
    return folder / min((name for name in _names(folder) if name.lower() == part), default=part)


def agent_folders(root: Path) -> list[Path]:
    """Return the folders that hold pairs: the root itself, or those in it."""
    folders = [root, *(path for path in visible(root) if path.is_dir())]
    return [
        each for each in folders if _holds_pairs(each) or (each != root and _awaits_pairs(each))
    ]


def stray_folders(root: Path, folders: list[Path]) -> Iterator[Path]:
    """Yield the other folders that hold numbered files, as one with a misspelt `inputs` does."""
    for folder in visible(root):
        if folder.is_dir() and folder not in folders and folder.name.lower() not in PARTS:
            files = (path for path in folder.rglob("[0-9]*") if path.is_file())
            if any(files):
                yield folder


def agent_of(folder: Path, root: Path) -> str | None:
    """Return the agent that a folder's metadata names, or else the one that its own name does."""
    named: str | None = read_metadata(folder).data.get("agent")
    if named or folder == root:
        return named or None
    return unicodedata.normalize("NFC", folder.name)


def number_of(path: Path) -> int | None:
    found = _NUMBER.match(path.name)
    if not found:
        return None
    return int(found[0])


def find_pairs(
    root: Path, folders: list[Path], on_problem: OnProblem, note: Note = ignore
) -> list[CaseFiles]:
    pairs = []
    for folder in folders:
        try:
            agent = agent_of(folder, root)
        except InputError as error:
            on_problem(error)
            agent = folder.name
        inputs, outputs, details = (_by_number(part_of(folder, part), on_problem) for part in PARTS)
        # The input is moved in last, so without it `golden add` was killed before it had ended.
        drafts = drafts_in(part_of(folder, "inputs"))
        unfinished = {number_of(path) for path in drafts.values()} - inputs.keys()
        for number in sorted({*inputs, *outputs, *details}):
            parts = [files.get(number, []) for files in (inputs, outputs, details)]
            for files in _cases_among(parts, on_problem):
                pair = CaseFiles(folder, agent, *files)
                if number in unfinished:
                    note(f"{pair.file} is not read: its `golden add` was killed, so add it again")
                else:
                    pairs.append(pair)
    return pairs


def _cases_among(parts: list[list[Path]], on_problem: OnProblem) -> list[list[Path | None]]:
    """Sort the inputs, outputs and details that share a number into cases.

    Two git branches that each add a case give it the same number. So several cases may share one,
    as long as the files' whole names tell them apart.
    """
    repeats = [files for files in parts if len(files) > 1]
    if repeats:
        if cases := _paired_by_name(parts):
            return cases
        fix = "give one of them the next free number"
        for first, *others in repeats:
            for path in others:
                cause = f"the number {number_of(path)} is repeated; {first.name} has it too"
                on_problem(InputError(cause, fix, path, 1))
    return [[next(iter(files), None) for files in parts]]


def _paired_by_name(parts: list[list[Path]]) -> list[list[Path | None]]:
    """Return the files of each name, or nothing unless every name makes one whole case."""
    cases: dict[str, list[Path | None]] = {}
    for part, files in enumerate(parts):
        for path in files:
            case = cases.setdefault(path.stem, [None, None, None])
            if case[part]:
                return []
            case[part] = path
    for input_file, output_file, details_file in cases.values():
        if not details_file and not (input_file and output_file):
            return []
    return [cases[name] for name in sorted(cases)]


def read_pairs(
    pairs: Iterable[CaseFiles], columns: Columns, on_problem: OnProblem
) -> Iterator[tuple[CaseFiles, Row]]:
    """Yield each case's fields. The known-good output is the value of the check `columns.match`."""
    for pair in pairs:
        try:
            row = _read_pair(pair, columns)
        except InputError as error:
            on_problem(error.at(pair.details or pair.file, 1))
            continue
        yield pair, {"id": default_id(pair.agent, pair.file), "agent": pair.agent} | row


def default_id(agent: str | None, file: Path) -> str:
    name = unicodedata.normalize("NFC", file.stem)  # macOS spells accents apart.
    if agent:
        return f"{agent}/{name}"
    return name


def read_body(path: Path) -> str:
    """Read an input or an output, without the line ends that editors add or remove at its end."""
    return read_text(path, MAX_LINE).rstrip("\n")


def output_value(check: str, output: str) -> Any:
    """Return a known-good output as the value of the check that it stands for."""
    if check not in CHECK_KEYS or CHECK_KEYS[check].value == "text":
        return output
    return check_cell(check, output)


def _holds_pairs(folder: Path) -> bool:
    if part_of(folder, "inputs").is_dir() or part_of(folder, "outputs").is_dir():
        return True
    details = part_of(folder, "cases")  # Conversations need no other file.
    if not details.is_dir():
        return False
    files = visible(details)
    return bool(files) and all(
        number_of(file) is not None and file.suffix == ".yaml" for file in files
    )


def _awaits_pairs(folder: Path) -> bool:
    """Git keeps no empty folders, so an agent with no cases yet has only its metadata."""
    names = [name for name in _names(folder) if is_visible(name)]
    return names == [metadata_path(folder).name]


def _by_number(folder: Path, on_problem: OnProblem) -> dict[int, list[Path]]:
    files: dict[int, list[Path]] = {}
    if not folder.is_dir():
        return files
    fix = "name a case's files like 001-refund.txt, or move this out of the folder"
    for path in visible(folder):
        number = number_of(path)
        if path.is_dir():
            on_problem(InputError("this is a folder, so it pairs with nothing", fix, path, 1))
        elif number is None:
            cause = "the name starts with no number, so it pairs with nothing"
            on_problem(InputError(cause, fix, path, 1))
        else:
            files.setdefault(number, []).append(path)
    return files


def _read_pair(pair: CaseFiles, columns: Columns) -> Row:
    row: Row = {}
    match = columns.match
    if pair.details:
        row, match = _read_details(pair.details, columns)
    if pair.input:
        if "input" in row:
            raise InputError(f"`input` is also given by {pair.input.name}", "keep one of them")
        row["input"] = read_input(pair.input)
    elif "input" not in row and "turns" not in row:
        fix = f"add inputs/{pair.file.stem}.txt, or remove this file"
        raise InputError(
            "this is an orphan: no input has its number", fix, pair.output or pair.file, 1
        )
    row["expected"] = as_checks(row.get("expected"), match)
    if pair.output:
        output = read_body(pair.output)
        if not output.strip():
            raise InputError("the output is empty", "write the known-good output", pair.output, 1)
        if match in row["expected"]:
            cause = f"`expected` has `{match}`, which {pair.output.name} stands for"
            raise InputError(
                cause, "keep one of them, or give the output another check with `match`"
            )
        row["expected"] = {match: output_value(match, output), **row["expected"]}
    elif not row["expected"] and "turns" not in row:
        fix = f"add outputs/{pair.file.stem}.md, or checks in cases/{pair.file.stem}.yaml"
        raise InputError("this is an orphan: no output has its number", fix, pair.file, 1)
    return row


def _read_details(path: Path, columns: Columns) -> tuple[Row, str]:
    """Return the fields in a case's YAML file, and the check that its output stands for."""
    row = read_yaml(path, columns.is_text).data or {}
    if not isinstance(row, dict):
        raise InputError("this is not a mapping", "write fields like `skill: returns`", path, 1)
    match = str(row.pop("match", None) or columns.match)
    if not FIELDS.issuperset(row):
        row = columns.arrange(row)
    return row, match


def read_input(path: Path) -> Any:
    text = read_body(path)
    if path.suffix.lower() != ".json":
        return text
    try:
        return parse_json(text)
    except InputError as error:
        raise error.at(path, 1) from error


def case_files(folder: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    """Yield the files of cases in a folder and below it."""
    for path in visible(folder):
        if path.name in (*METADATA_NAMES, *SUITE_NAMES) or path.resolve() in skipped:
            continue
        if not path.is_dir():
            if path.suffix.lower() in FORMATS:
                yield path
        elif not path.is_symlink():
            yield from case_files(path, skipped)


def own_files(suite: Suite) -> set[Path]:
    """Return the suite's other files, which hold no cases even where they lie among them."""
    recorded = [agent.recorded for agent in suite.agent_specs]
    names = [suite.path.name, suite.baselines, suite.reports, suite.prompts, *recorded]
    return {(suite.folder / name).resolve() for name in [*names, labels_path(suite).name] if name}


def labels_path(suite: Suite) -> Path:
    """Return the file that keeps reviewers' labels of the checks' verdicts."""
    if suite.runs.name == "goldgate":
        return suite.folder / "labelled.jsonl"
    return suite.folder / f"{suite.runs.name}.labelled.jsonl"


def metadata_path(folder: Path) -> Path:
    """Return the folder's metadata file, or where it would be."""
    paths = [folder / name for name in METADATA_NAMES]
    return next((path for path in paths if path.is_file()), paths[0])


def read_metadata(folder: Path, text: str | None = None) -> Document:
    """Read the folder's metadata, or this draft of it. Its data is `{}` where there is none."""
    path = metadata_path(folder)
    if text is not None:
        document = parse_yaml(text, path, _is_text)
    elif path.is_file():
        document = read_yaml(path, _is_text)
    else:
        document = Document(path)
    if document.data is None:
        document.data = {}
    if not isinstance(document.data, dict):
        raise InputError("the metadata is not a mapping", "start it with `version: 1.0.0`", path, 1)
    for key, kind in _METADATA_TYPES.items():
        if document.data.get(key) is not None and not isinstance(document.data[key], kind):
            word = _TYPE_WORDS[kind]
            raise document.error((key,), f"`{key}` is not {word}", f"give {word}, or remove it")
    if not isinstance((document.data.get("statistics") or {}).get("by_agent") or {}, dict):
        fix = "give each agent's count, like `router: 20`"
        raise document.error(("statistics", "by_agent"), "`by_agent` is not a mapping", fix)
    return document


def _is_text(path: KeyPath) -> bool:
    return path[-1:] == ("version",) or path == ("agent",)


def gate_defaults(metadata: Document) -> dict[str, Any]:
    """Return the `quality_thresholds`, which take the keys of a suite's `gate`."""
    written = metadata.data.get("quality_thresholds") or {}
    lines = {
        keys[1:]: line
        for keys, line in metadata.lines.items()
        if keys[:1] == ("quality_thresholds",)
    }
    gate = convert(Document(metadata.file, written, lines), GateSpec)
    return {key: getattr(gate, key) for key in written}
