"""The providers that goldgate knows by name: where each one is, and how it takes its key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import SplitResult, urlsplit

from goldgate.errors import InputError, suggest
from goldgate.suite.model_spec import ModelSpec
from goldgate.system.redaction import is_secret_name, protect, protect_url


@dataclass(frozen=True)
class Provider:
    url: str | None
    key_variables: tuple[str, ...] = ()
    url_variable: str | None = None
    protocol: Literal["openai", "anthropic", "ollama"] = "openai"
    key_header: str = "Authorization"
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The request's fields that it knows by other names."""


NEWER_TOKEN_LIMIT = {"max_tokens": "max_completion_tokens"}
PROVIDERS = {
    "ollama": Provider("http://127.0.0.1:11434", ("OLLAMA_API_KEY",), "OLLAMA_HOST", "ollama"),
    "openai": Provider("https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"),
    "anthropic": Provider(
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        protocol="anthropic",
        key_header="x-api-key",
    ),
    "azure": Provider(
        None,
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        "AZURE_OPENAI_ENDPOINT",
        key_header="api-key",
        renamed=NEWER_TOKEN_LIMIT,
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
    "groq": Provider("https://api.groq.com/openai/v1", ("GROQ_API_KEY",), "GROQ_BASE_URL"),
    "deepseek": Provider("https://api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    "mistral": Provider(
        "https://api.mistral.ai/v1", ("MISTRAL_API_KEY",), renamed={"seed": "random_seed"}
    ),
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
}
_UNNAMED = Provider(None)


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """Where one model is served."""

    provider: str
    protocol: str
    model: str
    base: SplitResult = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    renamed: Mapping[str, str]
    key_source: str
    """The variable or setting that holds the key, or should."""
    has_key: bool
    is_official: bool
    """False for a proxy, or another server that speaks the provider's protocol."""
    missing: str | None
    """What must be set before a call. Reading a suite, or a dry run, does not need it."""

    def url(self, path: str) -> str:
        return self.base._replace(path=self.base.path + path).geturl()


def resolve(spec: ModelSpec) -> Endpoint:
    """The endpoint that these settings and the environment give. Raises InputError."""
    name, model = _split(spec)
    provider = PROVIDERS.get(name, _UNNAMED)
    if spec.num_ctx and provider.protocol != "ollama":
        raise InputError("`num_ctx` is only for Ollama's own protocol", "remove it, or use ollama/")
    key, key_source = _key(spec, provider)
    # A sign-in token goes where OpenAI's key does, whatever header the provider's own keys use.
    key_header = "Authorization" if key_source.endswith("_TOKEN") else provider.key_header
    headers = _headers(spec, provider, key, key_header)
    base = _base(spec, name, provider)
    has_key = bool(key or base.password or any(map(is_secret_name, spec.headers)))
    if base.password:
        headers.pop("Authorization", None)
    is_official = base.hostname == urlsplit(provider.url or "").hostname
    missing = None
    if not base.hostname:
        missing = f"{provider.url_variable} is not set; export it, or give `base_url`"
    elif not has_key and is_official and name != "ollama":
        missing = f"{key_source} is not set; export it, or give `api_key: ${{VARIABLE}}`"
    return Endpoint(
        provider=name,
        protocol=provider.protocol,
        model=model,
        base=base,
        headers=headers,
        # OpenAI's reasoning models refuse the older name, and local servers ignore the newer.
        renamed=NEWER_TOKEN_LIMIT if name == "openai" and is_official else provider.renamed,
        key_source=key_source,
        has_key=has_key,
        is_official=is_official,
        missing=missing,
    )


def _split(spec: ModelSpec) -> tuple[str, str]:
    name, slash, model = spec.model.partition("/")
    if name in PROVIDERS and model:
        return name, model
    if spec.base_url and spec.model and not (name in PROVIDERS and slash):
        return "", spec.model
    if not model:
        fix = "write it like ollama/mistral:7b or openai/gpt-4o-mini, or give `base_url`"
        cause = f"the model `{spec.model}` is not of the form provider/name"
        raise InputError(cause if spec.model else "no `model` is given", fix)
    fix = f"{suggest(name, PROVIDERS)} (any other server needs `base_url`)"
    raise InputError(f"unknown provider `{name}`", fix)


def _key(spec: ModelSpec, provider: Provider) -> tuple[str, str]:
    if spec.api_key is not None or not provider.key_variables:
        return (spec.api_key or "").strip(), "`api_key`"
    for variable in provider.key_variables:
        if key := os.environ.get(variable, "").strip():
            return key, variable
    return "", provider.key_variables[0]


def _headers(spec: ModelSpec, provider: Provider, key: str, key_header: str) -> dict[str, str]:
    protect(key)
    headers = {"Content-Type": "application/json"}
    if provider.protocol == "anthropic":
        headers["anthropic-version"] = "2023-06-01"  # The next one takes no `temperature`.
    if key:
        headers[key_header] = f"Bearer {key}" if key_header == "Authorization" else key
    for name, value in spec.headers.items():
        if is_secret_name(name):
            protect(value)
        headers = {ours: each for ours, each in headers.items() if ours.lower() != name.lower()}
        headers[name] = value.strip()
    for name, value in headers.items():
        if not (name + value).isprintable():
            fix = "remove the line break or control character from it"
            raise InputError(f"the value for the header {name!r} cannot be sent", fix)
    return headers


def _base(spec: ModelSpec, name: str, provider: Provider) -> SplitResult:
    source = "`base_url`" if spec.base_url else provider.url_variable or ""
    url = (spec.base_url or os.environ.get(source) or provider.url or "").strip()
    if not url:
        return urlsplit("")
    protect_url(url)
    try:
        base = urlsplit(_ollama_url(url) if name == "ollama" else url)
        if base.scheme not in ("http", "https") or not base.hostname or base.port == 0:
            raise ValueError(url)
    except ValueError:
        fix = "write it like http://localhost:8000/v1"
        raise InputError(f"{source} is not an http or https URL", fix) from None
    return base._replace(path=_base_path(name, base.path.rstrip("/")), fragment="")


def _base_path(name: str, path: str) -> str:
    """The path that the protocol's own goes after, however much of it the user wrote."""
    if name == "ollama":
        return path.removesuffix("/api/chat").removesuffix("/api").removesuffix("/v1")
    if name == "anthropic":
        return path.removesuffix("/messages").removesuffix("/v1") + "/v1"
    if name in ("azure", "groq") and path in ("", "/openai"):
        return "/openai/v1"
    return path.removesuffix("/chat/completions")


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST as Ollama reads it: the scheme, the host and the port may each be left out."""
    if "://" in host:
        return host
    parts = urlsplit(f"http://{host}")
    name = "127.0.0.1" if parts.hostname in (None, "0.0.0.0") else str(parts.hostname)
    name = f"[{name}]" if ":" in name else name
    return f"http://{name}:{parts.port or 11434}{parts.path}"
