"""A project's skills and evals as a page."""

from pathlib import Path

from goldgate.errors import InputError
from goldgate.plurals import count
from goldgate.reports.page import Block, Bullets, Heading, Page, Text
from goldgate.reports.wording import Row, one_line, table
from goldgate.skills.config import Config
from goldgate.skills.discovery import Skill, find_skills, folder_name
from goldgate.skills.evals import Eval
from goldgate.skills.scoring import points
from goldgate.skills.selection import address, find_evals


def describe_project(config: Config, faults: list[InputError]) -> Page:
    """Each file that cannot be read is put in `faults`, and the rest is listed."""
    skills = [_skill(each, config, faults) for each in find_skills(config)]
    evals = find_evals(config, faults=faults)
    blocks: list[Block] = [Heading("Skills"), Text("None. Run `goldgate skill new NAME`.")]
    if skills:
        blocks[-1] = table(
            {
                "skill": each["name"],
                "path": each["path"],
                "description": one_line(each["description"], 60),
            }
            for each in skills
        )
    blocks += [Heading("Evals"), Text("None. Run `goldgate eval new NAME`.")]
    if evals:
        blocks[-1] = table(_row(each) for each in evals)
    if notes := [f"{each.name}: {note}" for each in evals for note in each.notes]:
        blocks += [Heading("Notes"), Bullets(notes)]
    if errors := [str(each) for each in faults]:
        blocks += [Heading("Cannot be read"), Bullets([" ".join(each.split()) for each in errors])]
    listed = [_data(each, config) for each in evals]
    return Page(
        title=f"{count(len(skills), 'skill')}, {count(len(evals), 'eval')}",
        data={"skills": skills, "evals": listed, "notes": notes, "errors": errors},
        blocks=blocks,
    )


def _skill(skill: Skill, config: Config, faults: list[InputError]) -> dict[str, str]:
    description = ""
    try:
        description = skill.description()
    except InputError as error:
        faults.append(error)
    return {"name": skill.name, "path": config.shown(skill.folder), "description": description}


def _target(evaluation: Eval) -> str | None:
    return folder_name(Path(evaluation.target)) if evaluation.target else None


def _row(evaluation: Eval) -> Row:
    criteria = evaluation.criteria
    return {
        "eval": evaluation.name,
        "skill": _target(evaluation) or "-",
        "dimensions": str(len(criteria.dimensions)),
        "max": points(criteria.max_total),
        "threshold": points(criteria.pass_threshold),
        "min delta": points(criteria.minimum_delta),
    }


def _data(evaluation: Eval, config: Config) -> dict[str, object]:
    criteria = evaluation.criteria
    return {
        "name": evaluation.name,
        "path": address(evaluation, config),
        "skill": _target(evaluation),
        "dimensions": criteria.dimensions,
        "max_total": criteria.max_total,
        "pass_threshold": criteria.pass_threshold,
        "minimum_delta": criteria.minimum_delta,
        "files": sorted(evaluation.files),
        "test_command": evaluation.test_command,
    }
