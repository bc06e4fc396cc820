"""skill-bench.json, from the home folder and the project."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from goldgate.errors import InputError
from goldgate.skills.documents import read_document, refuse_misspelt_keys
from goldgate.skills.model_choice import ModelChoice, ProviderSettings, check_provider
from goldgate.suite.spec import Positive, Price, Seconds, Section
from goldgate.system.files.document import KeyPath, convert
from goldgate.system.redaction import protect

CONFIG_FILE = "skill-bench.json"
HISTORY_FILE = ".skill-bench-history.json"
TRENDS_FILE = ".skill-bench-trends.json"
Flow = Literal["goldgate", "skill-bench"]
"""skill-bench's has one trial an arm, and judges the baseline without the skill's text."""


class OwnAgent(Section, kw_only=True):
    """A command-line agent, in place of the built-in one."""

    command: Annotated[list[str], Meta(min_length=1)]
    env: list[str] = msgspec.field(default_factory=list)
    """The names of the host's variables that it may have, such as its key."""
    network: bool = True


class _JudgeSettings(ProviderSettings, kw_only=True):
    provider: str | None = None


class SkillSettings(Struct, kw_only=True):
    provider: str | None = None
    current_llm_provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    config: ProviderSettings | None = None
    providers: dict[str, ProviderSettings] = {}
    skill_sources: dict[str, str] = {}
    max_execution_time: Seconds = 30
    allowed_commands: list[str] | None = None
    command_argument_constraints: dict[str, list[str]] = {}
    allow_host_execution: bool = False

    # What skill-bench itself does not have.
    judge: _JudgeSettings | None = None
    agent: OwnAgent | None = None
    flow: Flow = "goldgate"
    trials: Positive = 3
    max_trials: Positive = 24
    concurrency: Positive = 4
    max_steps: Positive = 25
    max_trial_time: Seconds = 600
    max_trial_cost: Annotated[float, Meta(gt=0)] | None = None
    sandbox_paths: list[str] = []
    prices: dict[str, Price] = {}


@dataclass(frozen=True)
class Config:
    folder: Path
    settings: SkillSettings = field(default_factory=SkillSettings)

    @property
    def skill_sources(self) -> list[Path]:
        return [self.path(name) for name in self.settings.skill_sources.values()]

    def path(self, name: str) -> Path:
        try:
            path = self.folder / Path(name).expanduser()
            os.access(path, os.F_OK)  # It raises on a NUL, and on letters that the locale lacks.
        except (ValueError, RuntimeError) as error:
            fix = f"mend it in {CONFIG_FILE}, or use a UTF-8 locale"
            raise InputError(f"the path {name!r} cannot be used: {error}", fix) from None
        return path

    def shown(self, path: Path) -> str:
        """The path as the user would type it in the project's folder."""
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def agent_model(self, given: str | None = None) -> ModelChoice:
        """`given` is `provider/name`, or the name of another model of the configured provider."""
        settings = self.settings
        configured = ModelChoice(settings.provider or "mock", settings.providers)
        return configured.switched(given) if given else configured

    def judge_model(self, agent: ModelChoice, given: str | None = None) -> ModelChoice:
        chosen = agent
        if own := self.settings.judge:
            provider = own.provider or agent.provider
            inherited = agent.overrides if provider == agent.provider else {}
            overrides = inherited | _stated(own)
            overrides.pop("provider", None)
            chosen = ModelChoice(provider, agent.configured, overrides)
        return chosen.switched(given) if given else chosen


def load_config(folder: Path, **overrides: Any) -> Config:
    """The project's settings over the home folder's, under any `overrides` that are not None."""
    merged: dict[str, Any] = {}
    providers: dict[str, dict[str, Any]] = {}
    for path in (Path.home() / CONFIG_FILE, folder / CONFIG_FILE):
        if path.exists():
            stated, settings = _read(path)
            merged |= stated
            # Each file's `config` is for its own provider, so one's key never goes to another.
            provider = settings.current_llm_provider or settings.provider or merged.get("provider")
            merged["provider"] = provider
            for name, each in _provider_settings(settings, provider, path):
                providers[name] = providers.get(name, {}) | each
    if steps := providers.get(merged.get("provider") or "", {}).get("max_iterations"):
        merged.setdefault("max_steps", steps)
    merged |= {key: value for key, value in overrides.items() if value is not None}
    if merged.get("flow") == "skill-bench":
        merged.setdefault("trials", 1)
    try:
        return Config(
            folder, msgspec.convert(merged | {"providers": providers}, SkillSettings, strict=False)
        )
    except msgspec.ValidationError as error:
        raise InputError(f"a setting is wrong: {error}", "see docs/reference/skills.md") from None


def _read(path: Path) -> tuple[dict[str, Any], SkillSettings]:
    document = read_document(path)
    if isinstance(document.data, dict):
        document.data = {key: value for key, value in document.data.items() if value is not None}
    settings = convert(document, SkillSettings)
    refuse_misspelt_keys(document, SkillSettings.__struct_fields__)
    # A misspelt `base_url` would send the task and the key to the provider's own address.
    sections: list[KeyPath] = [(key,) for key in ("config", "judge") if key in document.data]
    for section in [*sections, *(("providers", name) for name in settings.providers)]:
        refuse_misspelt_keys(document, _JudgeSettings.__struct_fields__, section)
    for keys, name in (
        (("provider",), settings.provider),
        (("current_llm_provider",), settings.current_llm_provider),
        (("judge", "provider"), settings.judge and settings.judge.provider),
    ):
        try:
            check_provider(name or "mock")
        except InputError as error:
            raise error.at(path, document.line(keys)) from None
    for each in (settings.config, settings.judge, *settings.providers.values()):
        protect(each.api_key if each else None)
    return document.data, settings


def _provider_settings(
    settings: SkillSettings, provider: str | None, path: Path
) -> list[tuple[str, dict[str, Any]]]:
    own = _stated(ProviderSettings(model=settings.model, base_url=settings.base_url))
    own |= _stated(settings.config) if settings.config else {}
    if own and not provider:
        raise InputError("it sets up a model but names no `provider`", "add `provider`", path)
    named = [(name, _stated(each)) for name, each in settings.providers.items()]
    return [*named, (settings.provider or provider, own)] if provider else named


def _stated(settings: ProviderSettings) -> dict[str, Any]:
    values = msgspec.structs.asdict(settings)
    return {key: value for key, value in values.items() if value not in (None, "")}
