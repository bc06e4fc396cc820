"""The providers that goldgate knows by name: where each one is, and how it takes its key."""

import os
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, get_args
from urllib.parse import SplitResult, urlsplit

from goldgate.errors import InputError, suggest
from goldgate.registry import Registry
from goldgate.suite.spec import ModelSpec
from goldgate.system.redaction import is_secret_name, protect, protect_url

Protocol = Literal["openai", "responses", "anthropic", "ollama"]


@dataclass(frozen=True)
class Provider:
    """A service that serves models. A package adds one under `goldgate.providers`."""

    url: str | None
    key_variables: tuple[str, ...] = ()
    """The environment variables that may hold its key. The first that is set wins."""
    url_variable: str | None = None
    _: KW_ONLY
    protocol: Protocol = "openai"
    key_header: str = "Authorization"
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The request's fields that it knows by other names."""
    priced_as: str | None = None
    """Its id in genai-prices."""


NEWER_TOKEN_LIMIT = {"max_tokens": "max_completion_tokens"}
# Where there are two keys, their order is that of the provider's own SDK.
OLLAMA = Provider("http://127.0.0.1:11434", ("OLLAMA_API_KEY",), "OLLAMA_HOST", protocol="ollama")
OPENAI = Provider(
    "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", priced_as="openai"
)
ANTHROPIC = Provider(
    "https://api.anthropic.com/v1",
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "ANTHROPIC_BASE_URL",
    protocol="anthropic",
    key_header="x-api-key",
    priced_as="anthropic",
)
AZURE = Provider(
    None,
    ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY"),
    "AZURE_OPENAI_ENDPOINT",
    key_header="api-key",
    renamed=NEWER_TOKEN_LIMIT,
    priced_as="azure",
)
GEMINI = Provider(
    "https://generativelanguage.googleapis.com/v1beta/openai",
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    priced_as="google",
)
GROQ = Provider(
    "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), "GROQ_BASE_URL", priced_as="groq"
)
DEEPSEEK = Provider("https://api.deepseek.com", ("DEEPSEEK_API_KEY",), priced_as="deepseek")
MISTRAL = Provider(
    "https://api.mistral.ai/v1",
    ("MISTRAL_API_KEY",),
    renamed={"seed": "random_seed"},
    priced_as="mistral",
)
OPENROUTER = Provider(
    "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), priced_as="openrouter"
)
_BUILT_IN = (
    *("ollama", "openai", "anthropic", "azure", "gemini"),
    *("groq", "deepseek", "mistral", "openrouter"),
)
PROVIDERS = Registry(
    "goldgate.providers", "provider", {name: f"{__name__}:{name.upper()}" for name in _BUILT_IN}
)
# Models whose weights are not published, so that a reply from one was not made locally.
_SOLD_ONLY_BY = {r"gpt-\d|o\d\b": OPENAI, r"claude-": ANTHROPIC, r"(models/)?gemini-": GEMINI}
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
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
    seller: str | None
    """Whose list prices apply, as genai-prices names it. None for any other server."""
    missing: str | None
    """What must be set before a call. Reading a suite, or a dry run, does not need it."""

    def url(self, path: str) -> str:
        base = self.base.path
        if self.provider == "azure" and path == "/responses":  # It has one for all deployments.
            base = base.partition("/deployments/")[0]
        return self.base._replace(path=base + path).geturl()


def resolve(spec: ModelSpec) -> Endpoint:
    """The endpoint that these settings and the environment give. Raises InputError."""
    name, model = _split(spec)
    provider = _load(name) if name else _UNNAMED
    if spec.api and provider.protocol not in ("openai", "responses"):
        fix = "remove it, or use openai/ with the server's `base_url`"
        raise InputError("`api` chooses between OpenAI's two protocols", fix)
    protocol = {"chat": "openai", "responses": "responses"}.get(spec.api or "", provider.protocol)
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
    is_sellers = is_official or (name == "azure" and str(base.hostname).endswith(".azure.com"))
    missing = None
    if not base.hostname:
        missing = "give `base_url`"
        if provider.url_variable:
            missing = f"{provider.url_variable} is not set; export it, or {missing}"
    elif not has_key and is_official and provider.key_variables and provider.protocol != "ollama":
        missing = f"{key_source} is not set; export it, or give `api_key: ${{VARIABLE}}`"
    return Endpoint(
        provider=name,
        protocol=protocol,
        model=model,
        base=base,
        headers=headers,
        # OpenAI's reasoning models refuse the older name, and local servers ignore the newer.
        renamed=NEWER_TOKEN_LIMIT if name == "openai" and is_official else provider.renamed,
        key_source=key_source,
        has_key=has_key,
        is_official=is_official,
        seller=provider.priced_as if is_sellers else None,
        missing=missing,
    )


def likely_seller(model: str) -> str | None:
    """Whose list prices apply to a reply that an agent fetched itself, from this model."""
    for names, provider in _SOLD_ONLY_BY.items():
        if re.match(names, model):
            moved_to = os.environ.get(provider.url_variable or "")
            is_official = not moved_to or _host(moved_to) == _host(provider.url or "")
            return provider.priced_as if is_official else None
    return None


def _host(url: str) -> str:
    return url.partition("://")[2].partition("/")[0]


def _load(name: str) -> Provider:
    provider = PROVIDERS.load(name)
    if isinstance(provider, Provider) and provider.protocol in get_args(Protocol):
        return provider
    target, package = PROVIDERS.entry(name)
    cause = f"the plugin {package} gives {target} as its provider `{name}`"
    protocols = ", ".join(get_args(Protocol))
    raise InputError(cause, f"make that a goldgate.Provider, with a protocol of: {protocols}")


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
    # The one to advise is a key, since a sign-in token soon expires.
    return "", min(provider.key_variables, key=lambda name: (name.endswith("_TOKEN"), name))


def _headers(spec: ModelSpec, provider: Provider, key: str, key_header: str) -> dict[str, str]:
    protect(key)
    headers = {"Content-Type": "application/json"}
    if provider.protocol == "anthropic":
        headers["anthropic-version"] = "2023-06-01"  # The next one takes no `temperature`.
    if provider is OPENAI and (spec.api_key is None or not spec.base_url):
        stated = {name: os.environ.get(each, "").strip() for name, each in _OPENAI_HEADERS.items()}
        headers |= {name: value for name, value in stated.items() if value}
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
    return path.removesuffix("/chat/completions").removesuffix("/responses")


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST as Ollama reads it: the scheme, the host and the port may each be left out."""
    if "://" in host:
        return host
    parts = urlsplit(f"http://{host}")
    name = "127.0.0.1" if parts.hostname in (None, "0.0.0.0") else str(parts.hostname)
    name = f"[{name}]" if ":" in name else name
    return f"http://{name}:{parts.port or 11434}{parts.path}"
