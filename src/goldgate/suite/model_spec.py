"""The suite's settings for models: agents, judges and prices."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from msgspec import UNSET, Meta, UnsetType, field, structs

from goldgate.records import Usage
from goldgate.suite.section import Count, Positive, Section
from goldgate.system.files.text import read_text


class ModelSpec(Section, kw_only=True):
    """A model, as `provider/name`, and how to call it."""

    model: str = ""
    system: str | None = None
    prompt: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    temperature: Annotated[float, Meta(ge=0)] | None = None
    seed: int | None = None
    max_tokens: Positive | None = None
    num_ctx: Positive | None = None
    schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    extra_body: dict[str, Any] = field(default_factory=dict)
    retries: Count = 4
    requests_per_minute: Annotated[float, Meta(gt=0)] | None = None
    # Unset, it is left out of the JSON that a stored run's settings are compared by.
    api: Literal["chat", "responses"] | UnsetType = UNSET


class JudgeSpec(ModelSpec, kw_only=True):
    """The model behind `rubric` and `reference`."""

    cache: bool = True


class Price(Section, kw_only=True):
    """US dollars for a million tokens."""

    input: Annotated[float, Meta(ge=0)]
    output: Annotated[float, Meta(ge=0)]
    cached_input: Annotated[float, Meta(ge=0)] | None = None
    cache_write: Annotated[float, Meta(ge=0)] | UnsetType = UNSET

    def cost(self, usage: Usage) -> float:
        """Tokens that are read from the cache, or written to it, by default cost as other input."""
        cached = min(usage.cached_input_tokens, usage.input_tokens)
        written = min(usage.cache_write_tokens, usage.input_tokens - cached)
        return (
            (usage.input_tokens - cached - written) * self.input
            + cached * (self.input if self.cached_input is None else self.cached_input)
            + written * (self.input if self.cache_write is UNSET else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6


Spec = TypeVar("Spec", bound=ModelSpec)


def prompt_files(spec: ModelSpec, folder: Path) -> dict[str, Path]:
    """The file that each of `system` and `prompt` names with `file://`, from the suite's folder."""
    return {
        key: folder / text.removeprefix("file://").strip()
        for key, text in (("system", spec.system), ("prompt", spec.prompt))
        if text and text.startswith("file://")
    }


def with_prompts_read(spec: Spec, folder: Path) -> Spec:
    """The settings with each prompt file's text in place of its name."""
    texts = {key: read_text(path) for key, path in prompt_files(spec, folder).items()}
    return structs.replace(spec, **texts)
