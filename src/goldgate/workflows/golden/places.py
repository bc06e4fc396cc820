"""Where a new case goes: which file or agent folder, and under which number."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from goldgate.cases.cases import Entry
from goldgate.cases.editing import writable_format
from goldgate.cases.folders import (
    PARTS,
    agent_folders,
    agent_of,
    case_files,
    is_visible,
    number_of,
    own_files,
    part_of,
    visible,
)
from goldgate.errors import InputError, suggest
from goldgate.suite.suite import Suite

_FOLDER_NAME = re.compile(r"\w([\w .-]{0,80}\w)?")
_NUMBER_IN_ID = re.compile(r"(?:^|/)(\d{1,9})(?:-|$)")


@dataclass(frozen=True)
class Place:
    path: Path
    """This is a file of cases, or an agent's folder. It may not exist yet."""
    agent: str | None
    root: Path | None = None
    """This is the folder of the set that holds `path`, where `path` is an agent's folder."""

    def next_name(self, words: str, entries: Iterable[Entry]) -> str:
        """A name like `011-late-return`, with a number that no case here has."""
        if self.root:
            parts = [part_of(self.path, part) for part in PARTS]
            files = [file for part in parts if part.is_dir() for file in visible(part)]
            taken = [number_of(file) or 0 for file in files]
        else:
            found = [
                _NUMBER_IN_ID.search(each.case.id)
                for each in entries
                if each.case.agent == self.agent
            ]
            taken = [len(found), *(int(each[1]) for each in found if each)]
        return f"{max(taken, default=0) + 1:03d}-{slug(words)}"


def find_place(suite: Suite, entries: Iterable[Entry], agent: str | None, to: Path | None) -> Place:
    """Beside the agent's last case, unless `to` names another part of the set."""
    homes = {entry.case.agent: entry.file for entry in entries}
    if agent is None and len(homes) == 1 and None not in homes:
        agent = next(iter(homes))
    if agent is None and len(suite.agents) == 1 and not suite.agent:
        agent = next(iter(suite.agents))
    home = homes.get(agent)
    paths = suite.dataset_paths
    if to:
        path = _named_part(suite, to)
    else:
        path = next((each for each in paths if home and home.is_relative_to(each)), paths[0])
    if path.is_dir() or not (path.suffix or path.exists()):
        files = []
        if path.exists() and not agent_folders(path):
            files = list(case_files(path, own_files(suite)))
        if not files:
            return _agent_folder(path, agent)
        path = home if home in files and home else files[0]
    writable_format(path)
    return Place(path, agent)


def _named_part(suite: Suite, to: Path) -> Path:
    paths = suite.dataset_paths
    of_files = [path for path in paths if path.is_dir() and not agent_folders(path)]
    parts = [
        *paths,
        *(file for folder in of_files for file in case_files(folder, own_files(suite))),
    ]
    for part in parts:
        if part.resolve() in (to.resolve(), (suite.folder / to).resolve()):
            return part
    raise InputError(f"{to} is no part of the suite's `dataset`", suggest(str(to), map(str, parts)))


def _agent_folder(root: Path, agent: str | None) -> Place:
    folders = {}
    if root.exists():
        folders = {agent_of(each, root): each for each in agent_folders(root)}
    if agent in folders:
        return Place(folders[agent], agent, root)
    if agent is None and not folders:
        return Place(root, None, root)
    if agent is None:
        names = ", ".join(str(name) for name in folders)
        raise InputError("the set has a folder for each agent", f"add --agent with one of: {names}")
    if not _FOLDER_NAME.fullmatch(agent) or agent.lower() in PARTS or not is_visible(agent):
        fix = "use letters, digits, - and _"
        raise InputError(f"the agent's name `{agent}` cannot be a folder's", fix)
    for name, folder in folders.items():
        if folder != root and folder.name.casefold() == agent.casefold():
            raise InputError(f"the folder {folder} is the agent `{name}`", f"use --agent {name}")
    return Place(root / agent, agent, root)


def slug(words: str) -> str:
    letters = unicodedata.normalize("NFKD", words[:200]).encode("ascii", "ignore").decode()
    found = re.findall("[a-z0-9]+", letters.lower().replace("'", ""))
    return "-".join(found[:5])[:40].strip("-") or "case"
