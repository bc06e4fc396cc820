"""Write a configuration, a skill or an eval to start from. Nothing is overwritten unasked."""

import json
import re
from pathlib import Path
from typing import Any

from goldgate.errors import InputError
from goldgate.skills.config import CONFIG_FILE
from goldgate.skills.discovery import SKILL_FILE, standard_name
from goldgate.skills.model_choice import DEFAULT_MODELS
from goldgate.skills.templates import render_template
from goldgate.system.files.document import parse_yaml
from goldgate.system.files.text import replacing

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_LONGEST_SKILL_NAME = 64
_BLANKS = {"azure": ("endpoint",), "opencode": ("base_url",), "ollama": ("base_url",)}


def write_config(
    folder: Path, provider: str, model: str | None, base_url: str | None, *, force: bool
) -> Path:
    settings: dict[str, Any] = {"provider": provider, "max_execution_time": 30}
    if provider != "mock":
        settings["config"] = {"api_key": None, "model": model or DEFAULT_MODELS[provider]}
        settings["config"] |= dict.fromkeys(_BLANKS.get(provider, ()))
        settings["config"] |= {"base_url": base_url} if base_url else {}
    path = folder / CONFIG_FILE
    if path.exists() and not force:
        raise InputError("it exists already", "edit it, or add --force to replace it", path)
    _write({path: json.dumps(settings, indent=2) + "\n"})
    return path


def write_skill(folder: Path, name: str, category: str) -> list[Path]:
    """The skill and its folder get the nearest name that agents accept."""
    asked = _place(folder / "skills", name)
    standard = standard_name(asked.name)
    if not 0 < len(standard) <= _LONGEST_SKILL_NAME:
        fix = f"use 1 to {_LONGEST_SKILL_NAME} lower-case letters, digits and hyphens"
        raise InputError(f"`{asked.name}` cannot be a skill's name", fix)
    _refuse_taken(asked / SKILL_FILE)
    text = render_template("skill_md", category, {"skill_name": standard})
    if parse_yaml(standard).data != standard:  # Such as 404, which YAML takes for a number.
        text = text.replace(f"name: {standard}\n", f'name: "{standard}"\n', 1)
    return _write_new({asked.with_name(standard) / SKILL_FILE: text})


def write_eval(folder: Path, name: str, category: str, skill: str | None) -> list[Path]:
    home = _place(folder / "evals", name)
    variables = {"skill_name": skill or home.name}
    texts = {
        home / "task.md": render_template("task_md", category, {"skill_name": home.name}),
        home / "criteria.json": render_template("criteria_json", category, variables),
    }
    if skill:
        metadata = {"id": home.name, "target_type": "skill", "target_name": skill}
        texts[home / "metadata.json"] = json.dumps(metadata, indent=2) + "\n"
    return _write_new(texts)


def _place(root: Path, name: str) -> Path:
    if not _NAME.fullmatch(name) or len(name.encode()) > 200:
        fix = "use letters, digits, `-` and `_`, with `/` between folders"
        raise InputError(f"`{name}` cannot be a name", fix)
    return root / name.removeprefix(f"{root.name}/")


def _write_new(texts: dict[Path, str]) -> list[Path]:
    for path in texts:
        _refuse_taken(path)
    _write(texts)
    return list(texts)


def _refuse_taken(path: Path) -> None:
    if taken := next(filter(Path.is_file, (path, *path.parents)), None):
        raise InputError("it exists already", "choose another name", taken)


def _write(texts: dict[Path, str]) -> None:
    for path, text in texts.items():
        with replacing(path) as file:
            file.write(text.encode())
