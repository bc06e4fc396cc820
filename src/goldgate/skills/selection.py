"""Turn what the user named into evals, each with the skills to try on it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from goldgate.errors import InputError, suggest
from goldgate.sandbox.files import StartingFile
from goldgate.skills.config import Config
from goldgate.skills.discovery import (
    SKILL_FILE,
    Skill,
    folder_name,
    folders_holding,
    is_path,
    resolve_skill,
    skill_roots,
)
from goldgate.skills.evals import EVALS_FILE, TASK_FILE, Eval, read_eval_folder, read_evals_file
from goldgate.skills.hydration import skill_context
from goldgate.system.files.text import read_text


@dataclass(frozen=True)
class Pairing:
    """An eval, and the skills that its context arm gets."""

    eval: Eval
    address: str
    skills: Sequence[Skill]
    context: str
    files: Mapping[str, StartingFile]
    """The skills' folders, where they hold more than `context` does."""


def select(
    config: Config, eval_names: Sequence[str], skill_names: Sequence[str], notes: list[str]
) -> list[Pairing]:
    """The named evals, or else all. With no skill named, each eval gets the one that it names."""
    given = tuple(dict.fromkeys(resolve_skill(name, config) for name in skill_names))
    if eval_names:
        evals = _distinct((e for name in eval_names for e in _resolve(name, config)), config)
    elif not (evals := find_evals(config, given)):
        raise InputError("there are no evals in evals/", "run `goldgate eval new NAME`")
    contexts: dict[tuple[Skill, ...], tuple[str, dict[str, StartingFile]]] = {}
    pairings = []
    for each in evals:
        skills = given or (_own_skill(each, config),)
        if skills not in contexts:
            contexts[skills] = skill_context(skills, notes)
        _refuse_leak(each, skills)
        notes += [f"{each.name}: {note}" for note in each.notes]
        pairings.append(Pairing(each, address(each, config), skills, *contexts[skills]))
    return pairings


def find_evals(
    config: Config, skills: Sequence[Skill] = (), faults: list[InputError] | None = None
) -> list[Eval]:
    """All that is in evals/, and the evals.json of these skills, or else of every skill.

    Given `faults`, what cannot be read is put there and left out.
    """
    paths = _eval_paths(config.folder / "evals")
    if skills:
        paths += filter(Path.is_file, (skill.folder / "evals" / EVALS_FILE for skill in skills))
    else:
        paths += _evals_files_of_skills(config)
    return _distinct(_read(dict.fromkeys(paths), faults), config)


def address(evaluation: Eval, config: Config) -> str:
    """What names this eval and no other, on the command line and in the history."""
    return config.shown(evaluation.path) + (f"#{evaluation.case}" if evaluation.case else "")


def _resolve(name: str, config: Config) -> list[Eval]:
    place, _, case = name.rpartition("#")
    if not place or _plain_path(name, config).exists():
        return list(_read(_locate(name, config)))
    listed = [each for each in _readable_cases(config) if each.name == name]
    if len(listed) > 1:
        raise _ambiguity(name, (address(each, config) for each in listed))
    if listed:
        return listed
    evals = _resolve(place, config)
    if chosen := [each for each in evals if each.case == case]:
        return chosen
    ids = [each.case for each in evals if each.case]
    raise InputError(f"`{place}` has no case with the id `{case}`", suggest(case, ids))


def _plain_path(name: str, config: Config) -> Path:
    return config.folder / (name if is_path(name) else f"evals/{name}")


def _locate(name: str, config: Config) -> list[Path]:
    path = _plain_path(name, config)
    if path.is_file() and path.name == TASK_FILE:
        return [path.parent]
    if (path.is_file() and path.suffix == ".json") or (path / TASK_FILE).is_file():
        return [path]
    if within := _eval_paths(path):
        return within
    if path.exists() or is_path(name):
        cause = f"it holds no {TASK_FILE}" if path.exists() else "there is no such eval"
        raise InputError(cause, f"name a folder with a {TASK_FILE}, or an {EVALS_FILE}", path)
    known = _known_paths(config)
    matches = [each for each in known if _name(each) == name] or list(
        dict.fromkeys(e.path for e in _readable_cases(config) if e.name == f"{name}#{e.case}")
    )
    if len(matches) > 1:
        raise _ambiguity(name, map(config.shown, matches))
    if not matches:
        fix = suggest(name, set(map(_name, known))) if known else f"run `goldgate eval new {name}`"
        raise InputError(f"there is no eval `{name}` in evals/", fix)
    return matches


def _ambiguity(name: str, places: Iterable[str]) -> InputError:
    return InputError(f"several evals are named `{name}`: {', '.join(places)}", "give one's path")


def _known_paths(config: Config) -> list[Path]:
    paths = [*_eval_paths(config.folder / "evals"), *_evals_files_of_skills(config)]
    return list({path.resolve(): path for path in paths}.values())


def _readable_cases(config: Config) -> Iterator[Eval]:
    """Those of every evals.json. They are named by its `skill_name`, whatever its folder's is."""
    return _read(filter(Path.is_file, _known_paths(config)), faults=[])


def _name(path: Path) -> str:
    return folder_name(path.parent.parent if path.name == EVALS_FILE else path)


def _eval_paths(root: Path) -> list[Path]:
    folders = list(folders_holding(root, TASK_FILE))
    files = [folder / EVALS_FILE for folder in folders_holding(root, EVALS_FILE)]
    # What lies inside an eval is its material, even a file with one of these names.
    return [path for path in folders + files if not any(map(folders.__contains__, path.parents))]


def _evals_files_of_skills(config: Config) -> list[Path]:
    return [
        folder / EVALS_FILE
        for root in skill_roots(config)
        for folder in folders_holding(root, EVALS_FILE)
        if folder.name == "evals" and "evals" not in folder.relative_to(root).parts[:-1]
    ]


def _read(paths: Iterable[Path], faults: list[InputError] | None = None) -> Iterator[Eval]:
    for path in paths:
        try:
            yield from [read_eval_folder(path)] if path.is_dir() else read_evals_file(path)
        except InputError as error:
            if faults is None:
                raise
            faults.append(error)


def _distinct(evals: Iterable[Eval], config: Config) -> list[Eval]:
    """Each eval once. Those that share a name go by their paths."""
    unique = {(each.path.resolve(), each.case): each for each in evals}.values()
    names = Counter(each.name for each in unique)
    return [
        replace(each, name=address(each, config)) if names[each.name] > 1 else each
        for each in unique
    ]


def _own_skill(evaluation: Eval, config: Config) -> Skill:
    if not evaluation.target:
        fix = "add --skill NAME, or give it a metadata.json with a `target_name`"
        raise InputError(f"the eval `{evaluation.name}` names no skill", fix)
    try:
        return resolve_skill(evaluation.target, config)
    except InputError as error:
        raise error.at(evaluation.path) from None


def _refuse_leak(evaluation: Eval, skills: Sequence[Skill]) -> None:
    for skill in skills:
        text = read_text(skill.folder / SKILL_FILE).split()
        for name, file in evaluation.files.items():
            if name.endswith(".md") and file.content.decode("utf-8-sig", "replace").split() == text:
                cause = f"its file {name} is the skill `{skill.name}`, so both arms would have it"
                raise InputError(cause, "move the skill out of the eval", evaluation.path)
