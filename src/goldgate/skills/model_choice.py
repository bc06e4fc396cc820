"""skill-bench's providers and environment variables, as settings for goldgate's model client."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Meta, Struct

from goldgate.errors import InputError, suggest
from goldgate.providers.endpoints import PROVIDERS
from goldgate.suite.spec import Count, ModelSpec, Positive

# skill-bench's own defaults, so that a file which names no model means the same here, except
# where the provider has retired that model.
DEFAULT_MODELS = {
    "openai": "gpt-4o",
    "anthropic": "claude-opus-4-7",
    "gemini": "gemini-flash-latest",
    "ollama": "qwen:7b",
    "azure": "gpt-4",
    "groq": "openai/gpt-oss-120b",
    "deepseek": "deepseek-flash",
    "mistral": "mistral-large-latest",
    "opencode": "opencode-model",
    "openrouter": "anthropic/claude-sonnet-4.6",
    "mock": "mock",
}
_FROM_ENVIRONMENT = (
    *("api_key", "model", "base_url"),
    *("endpoint", "api_version", "location", "project_id"),
)
_PASSED_ON = (
    *("api_key", "temperature", "seed", "max_tokens"),
    *("num_ctx", "retries", "extra_body", "api"),
)


class ProviderSettings(Struct, kw_only=True):
    api_key: str | None = None
    model: str | None = None
    base_url: str | None = None
    endpoint: str | None = None
    api_version: str | None = None
    location: str | None = None
    project_id: str | None = None
    temperature: Annotated[float, Meta(ge=0)] | None = None
    seed: int | None = None
    max_tokens: Positive | None = None
    num_ctx: Positive | None = None
    retries: Count | None = None
    extra_body: dict[str, Any] | None = None
    api: Literal["chat", "responses"] | None = None
    max_iterations: Positive | None = None
    """skill-bench's name for `max_steps`."""


@dataclass(frozen=True)
class ModelChoice:
    provider: str
    configured: Mapping[str, ProviderSettings] = field(repr=False)
    overrides: dict[str, Any] = field(default_factory=dict, repr=False)
    """Settings that win over the environment, as the environment does over the file."""

    def switched(self, model: str) -> "ModelChoice":
        provider, _, name = model.partition("/")
        if provider not in DEFAULT_MODELS and provider not in PROVIDERS:
            if self.provider == "mock":
                fix = "write it like ollama/mistral:7b, or run `goldgate skill init`"
                raise InputError(f"the model `{model}` names no known provider", fix)
            provider, name = self.provider, model
        kept = self.overrides if provider == self.provider else {}
        return replace(self, provider=provider, overrides=kept | ({"model": name} if name else {}))

    def spec(self) -> ModelSpec | None:
        """None for the mock."""
        if self.provider == "mock":
            return None
        settings = self._settings()
        model = settings.model or DEFAULT_MODELS.get(self.provider, "")
        url = _base_url(self.provider, model, settings)
        if self.provider == "gemini" and settings.project_id and not settings.base_url:
            model = f"google/{model.removeprefix('google/')}"
        if self.provider == "opencode" and not url:
            raise InputError("opencode needs a `base_url`", "set it, or OPENCODE_BASE_URL")
        passed = {key: value for key in _PASSED_ON if (value := getattr(settings, key)) is not None}
        if self.provider == "opencode":
            # It speaks OpenAI's protocol, and must never be sent OpenAI's key.
            passed.setdefault("api_key", "")
            return ModelSpec(model=f"openai/{model}", base_url=url, **passed)
        return ModelSpec(model=f"{self.provider}/{model}", base_url=url, **passed)

    def _settings(self) -> ProviderSettings:
        names = ["AZURE", "AZURE_OPENAI"] if self.provider == "azure" else [self.provider.upper()]
        prefixes = [f"SKILL_BENCH_{name}" for name in names] + names
        found: dict[str, Any] = {}
        for key in _FROM_ENVIRONMENT:
            values = (os.environ.get(f"{prefix}_{key.upper()}", "").strip() for prefix in prefixes)
            if value := next(filter(None, values), None):
                found[key] = value
        written = self.configured.get(self.provider, ProviderSettings())
        return msgspec.structs.replace(written, **found | self.overrides)


def check_provider(name: str) -> None:
    if name not in DEFAULT_MODELS and name not in PROVIDERS:
        raise InputError(f"unknown provider `{name}`", suggest(name, {*DEFAULT_MODELS, *PROVIDERS}))


def _base_url(provider: str, model: str, settings: ProviderSettings) -> str | None:
    if url := settings.base_url:
        # skill-bench takes a bare host, and adds the /v1 itself.
        bare = "://" in url and "/" not in url.partition("://")[2].rstrip("/")
        return f"{url.rstrip('/')}/v1" if bare and provider != "azure" else url
    if provider == "azure" and settings.endpoint and settings.api_version:
        path = f"/openai/deployments/{quote(model)}"
        query = f"api-version={quote(settings.api_version)}"
        return urlsplit(settings.endpoint)._replace(path=path, query=query).geturl()
    if provider == "gemini" and settings.project_id:
        region = quote(settings.location or "us-central1", safe="")
        host = "aiplatform" if region == "global" else f"{region}-aiplatform"
        path = f"projects/{quote(settings.project_id)}/locations/{region}/endpoints/openapi"
        return f"https://{host}.googleapis.com/v1/{path}"
    return settings.endpoint if provider == "azure" else None
