"""Find skills: folders that hold a SKILL.md, named by the folder."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from goldgate.errors import InputError, suggest
from goldgate.sandbox.files import BY_PRODUCTS
from goldgate.skills.config import Config
from goldgate.system.files.document import parse_yaml
from goldgate.system.files.text import read_text

SKILL_FILE = "SKILL.md"

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Skill:
    name: str
    folder: Path

    def description(self) -> str:
        """The front matter's `description`, or else the first paragraph."""
        fields, text = self._read()
        prose = re.sub(r"(?m)^#.*$", "", text).strip().partition("\n\n")[0]
        return " ".join(str(fields.get("description") or prose).split())

    def answers_to(self, name: str) -> bool:
        """Whether it has this name in its front matter, or got its own from `skill new NAME`."""
        with suppress(InputError):
            return self.name == standard_name(name) or self._read()[0].get("name") == name
        return False

    def _read(self) -> tuple[dict[str, object], str]:
        """The front matter, and the text after it."""
        text = read_text(self.folder / SKILL_FILE)
        if not (front := _FRONT_MATTER.match(text)):
            return {}, text
        fields = None
        with suppress(InputError):  # Agents read such front matter happily, so it is no error here.
            fields = parse_yaml(front[1]).data
        return fields if isinstance(fields, dict) else {}, text[front.end() :]


def standard_name(name: str) -> str:
    """As the Agent Skills specification wants it: lower-case words, joined by single hyphens."""
    return "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).lower()))


def folders_holding(root: Path, file_name: str) -> Iterator[Path]:
    """Each folder under `root` that has such a file. Links are followed, each folder once."""
    seen: set[Path] = set()
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(set(folders) - BY_PRODUCTS)
        if file_name in files:
            yield folder


def skill_roots(config: Config) -> list[Path]:
    """skills/ and the `skill_sources`. A project with no skills/ is searched whole."""
    own = config.folder / "skills"
    return [own if own.is_dir() else config.folder, *config.skill_sources]


def find_skills(config: Config) -> list[Skill]:
    found: dict[Path, Skill] = {}
    for root in skill_roots(config):
        for folder in folders_holding(root, SKILL_FILE):
            # A skill inside an evals folder is some task's material.
            if "evals" not in folder.relative_to(root).parts[:-1]:
                found.setdefault(folder.resolve(), _skill_at(folder))
    return list(found.values())


def resolve_skill(name: str, config: Config) -> Skill:
    """The skill of this name or, where it has a `/`, at this path."""
    if is_path(name):
        path = config.folder / name
        folder = path.parent if path.name == SKILL_FILE else path
        if not (folder / SKILL_FILE).is_file():
            raise InputError(f"it holds no {SKILL_FILE}", "name a skill's folder", folder)
        return _skill_at(folder)
    skills = find_skills(config)
    matches = [skill for skill in skills if skill.name == name]
    matches = matches or [skill for skill in skills if skill.answers_to(name)]
    if len(matches) > 1:
        candidates = ", ".join(config.shown(skill.folder) for skill in matches)
        raise InputError(f"several skills are named `{name}`: {candidates}", "give one's path")
    if not matches:
        fix = f"put a {SKILL_FILE} in skills/{name}/, or run `goldgate skill new {name}`"
        names = {skill.name for skill in skills}
        raise InputError(f"no skill is named `{name}`", suggest(name, names) if names else fix)
    return matches[0]


def is_path(name: str) -> bool:
    return "/" in name or os.sep in name or name in (".", "..")


def folder_name(folder: Path) -> str:
    """Its own name, also for `.`, and a link's name rather than that of its target."""
    return Path(os.path.normpath(folder.absolute())).name


def _skill_at(folder: Path) -> Skill:
    return Skill(folder_name(folder), folder)
