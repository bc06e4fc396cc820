"""Put a skill's files, or a task's sources, into a prompt as escaped XML."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from goldgate.errors import InputError
from goldgate.plurals import count, first_few
from goldgate.sandbox.confinement import SKILLS_MOUNT
from goldgate.sandbox.files import BY_PRODUCTS, StartingFile
from goldgate.skills.config import CONFIG_FILE, HISTORY_FILE, TRENDS_FILE
from goldgate.skills.discovery import SKILL_FILE, Skill
from goldgate.system.files.text import read_text

TEXT_TYPES = (".md", ".rb", ".json", ".yml", ".yaml", ".txt")
MAX_FILE_BYTES = 50 * 1024
_MAX_SKILL_BYTES = 200 * 1024**2

_PRIVATE_FILES = ("criteria.json", "evals.json", CONFIG_FILE, HISTORY_FILE, TRENDS_FILE)
_OPENING_BYTES = 64 * 1024
_REPORT_OPENING = re.compile(
    rb"""
      (\#\#\ \S+\ )?(PASS|FAIL|INCONCLUSIVE)[:\ ]\ skill\          # text and Markdown
    | <!doctype.*<title>(PASS|FAIL|INCONCLUSIVE):\ skill\         # HTML
    | <\?xml[^>]*>\s*<testsuites\ name="skill\                    # JUnit
    | \{\s*"schema":.*"paired_without_skill_adherence":           # JSON
    """,
    re.VERBOSE | re.DOTALL,
)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def skill_context(skills: Sequence[Skill], notes: list[str]) -> tuple[str, dict[str, StartingFile]]:
    """Return the context arm's text, and the skills' files if that does not hold them all.

    Each file that is left out is named in `notes`.
    """
    elements: list[str] = []
    on_disk: dict[str, Path] = {}
    for skill in skills:
        main = skill.folder / SKILL_FILE
        if not _text_of(main).strip():
            raise InputError("it is empty", "write the skill's instructions in it", main)
        files = [main, *_companions(skill, notes)]
        # With the skill's name in their paths, a model takes it for a folder to write its work in.
        named = {file.relative_to(skill.folder).as_posix(): file for file in files}
        texts = {name: file for name, file in named.items() if file.suffix.lower() in TEXT_TYPES}
        elements += _elements(texts.items(), notes, skill.name)
        if others := [name for name in named if name not in texts]:
            notes.append(
                f"{skill.name} has {count(len(others), 'file')} in {SKILLS_MOUNT}/{skill.name} "
                f"only, and not in the prompt: {first_few(others, 5)}"
            )
        on_disk |= {f"{skill.name}/{name}": file for name, file in named.items() if file.is_file()}
    if len(on_disk) == len(elements):
        on_disk = {}
    if sum(file.stat().st_size for file in on_disk.values()) > _MAX_SKILL_BYTES:
        largest = max(on_disk.values(), key=lambda file: file.stat().st_size)
        fix = "move large files out; `sandbox_paths` can show them"
        raise InputError("the skills' files are over 200 MB, and this is the largest", fix, largest)
    copies = {name: StartingFile.of(file) for name, file in on_disk.items()}
    return _wrap("agent_context", elements), copies


def source_context(files: Iterable[tuple[str, Path]], notes: list[str]) -> str:
    """Return a task's sources, which both arms get, or "" if none of them fits."""
    elements = _elements(files, notes)
    if not elements:
        return ""
    return _wrap("source_files", elements)


def is_private(file: Path) -> bool:
    """Return True if a file holds criteria, scores or keys, which no agent may see.

    A backup of such a file counts, and so does a link to one.
    """
    stems = tuple(name.lstrip(".") for name in _PRIVATE_FILES)
    for name in (file.name, Path(os.path.realpath(file)).name):
        if name.lower().lstrip(".#").startswith(stems):
            return True
    return _is_report(file)


def _is_report(file: Path) -> bool:
    """Return True for a report of `skill run`, which gives the criteria away under any name."""
    if not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as opened:
        return bool(_REPORT_OPENING.match(opened.read(_OPENING_BYTES)))


def _companions(skill: Skill, notes: list[str]) -> Iterator[Path]:
    root = skill.folder.resolve()
    for name, folders, files in os.walk(skill.folder):
        here = Path(name)
        entries = sorted({*files} - BY_PRODUCTS) + sorted({*folders} - BY_PRODUCTS)
        folders.clear()
        for path in (here / entry for entry in entries):
            if path == skill.folder / SKILL_FILE:
                continue
            if reason := _withheld(path, root):
                shown = path.relative_to(skill.folder).as_posix()
                notes.append(f"{skill.name}/{shown} is left out of the prompt: {reason}")
            elif path.is_dir():
                folders.append(path.name)
            else:
                yield path


def _withheld(path: Path, root: Path) -> str | None:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root):
        return "it is a link that leaves the skill"
    if "evals" in real.relative_to(root).parts or (path / "criteria.json").is_file():
        return "it holds evals, which the agent may not see"
    if is_private(path):
        return "it holds criteria, scores or settings, which the agent may not see"
    if path.name.startswith("."):
        return "it is hidden, and such files often hold keys"
    if path.is_dir() and path.is_symlink():
        return "it is a link to a folder"
    if (path / SKILL_FILE).is_file():
        return "it is another skill"
    return None


def _text_of(file: Path) -> str:
    if file.suffix.lower() not in TEXT_TYPES:
        raise InputError(f"only {', '.join(TEXT_TYPES)} files are read", file=file)
    if not file.is_file():
        raise InputError("it is not a regular file", file=file)
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError("it is over 50 KB", "split it into several files", file)
    return read_text(file)


def _elements(files: Iterable[tuple[str, Path]], notes: list[str], skill: str = "") -> list[str]:
    folder = owner = ""
    if skill:
        folder = f"{skill}/"
        owner = f" skill={quoteattr(skill)}"
    elements = []
    for name, file in files:
        try:
            content = escape(_text_of(file).strip("\n"))
        except InputError as error:
            notes.append(f"{folder}{name} is left out of the prompt: {error.cause}")
        else:
            elements.append(f"<file path={quoteattr(name)}{owner}>\n{content}\n</file>")
    return elements


def _wrap(tag: str, elements: Sequence[str]) -> str:
    return _NOT_IN_XML.sub("\ufffd", "\n".join([f"<{tag}>", *elements, f"</{tag}>"]))
