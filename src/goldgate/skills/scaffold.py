"""Write a configuration, a skill or an eval to start from. Nothing is overwritten unasked."""

import json
import re
from pathlib import Path
from typing import Any

from goldgate.errors import InputError
from goldgate.skills.config import CONFIG_FILE
from goldgate.skills.model_choice import DEFAULT_MODELS
from goldgate.skills.templates import render_template
from goldgate.system.files.text import replacing

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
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
    home = _place(folder / "skills", name)
    text = render_template("skill_md", category, {"skill_name": home.name})
    return _write_new({home / "SKILL.md": text})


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
        if taken := next(filter(Path.is_file, (path, *path.parents)), None):
            raise InputError("it exists already", "choose another name", taken)
    _write(texts)
    return list(texts)


def _write(texts: dict[Path, str]) -> None:
    for path, text in texts.items():
        with replacing(path) as file:
            file.write(text.encode())
