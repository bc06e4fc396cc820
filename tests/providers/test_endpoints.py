import pytest

from goldgate.errors import InputError
from goldgate.providers.client import ModelClient
from goldgate.providers.endpoints import resolve
from goldgate.suite.spec import ModelSpec
from support.chatting import chat
from support.model_server import ModelServer

KEY = "key-for-the-endpoint-tests"


def endpoint(model, **settings):
    return resolve(ModelSpec(model=model, **settings))


@pytest.mark.parametrize(
    ("provider", "base"),
    [
        ("ollama", "http://127.0.0.1:11434"),
        ("openai", "https://api.openai.com/v1"),
        ("anthropic", "https://api.anthropic.com/v1"),
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("groq", "https://api.groq.com/openai/v1"),
        ("deepseek", "https://api.deepseek.com"),
        ("mistral", "https://api.mistral.ai/v1"),
        ("openrouter", "https://openrouter.ai/api/v1"),
    ],
)
def test_a_named_provider_has_its_address_and_says_which_key_it_lacks(provider, base):
    found = endpoint(f"{provider}/maker/name:7b")
    assert (found.url(""), found.model) == (base, "maker/name:7b")
    if provider == "ollama":
        assert found.missing is None
    else:
        assert found.missing.startswith(f"{provider.upper()}_API_KEY is not set")


@pytest.mark.parametrize(
    ("provider", "variable", "header", "value"),
    [
        *[
            (name, f"{name.upper()}_API_KEY", "Authorization", f"Bearer {KEY}")
            for name in ("ollama", "openai", "gemini", "groq", "deepseek", "mistral", "openrouter")
        ],
        ("gemini", "GOOGLE_API_KEY", "Authorization", f"Bearer {KEY}"),
        ("anthropic", "ANTHROPIC_API_KEY", "x-api-key", KEY),
        ("azure", "AZURE_OPENAI_API_KEY", "api-key", KEY),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "Authorization", f"Bearer {KEY}"),
        ("azure", "AZURE_OPENAI_AD_TOKEN", "Authorization", f"Bearer {KEY}"),
    ],
)
def test_the_key_goes_from_its_variable_into_its_header(
    monkeypatch, provider, variable, header, value
):
    monkeypatch.setenv(variable, f"{KEY}\n")  # As a file or a secret store often leaves it.
    with ModelServer() as server:
        chat(server.settings(provider))
    headers = server.requests[0].headers
    assert headers[header] == value
    assert ("anthropic-version" in headers) == (provider == "anthropic")


def test_one_providers_key_is_not_sent_to_another_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ModelServer() as server:
        chat({"model": "maker/name", "base_url": f"{server.url}/v1"})
        chat(server.settings("groq"))
    assert server.requests[0].body["model"] == "maker/name"
    assert not any("Authorization" in request.headers for request in server.requests)


def test_only_openai_itself_gets_the_newer_name_for_the_token_limit():
    assert endpoint("openai/m").renamed == {"max_tokens": "max_completion_tokens"}
    assert not endpoint("openai/m", base_url="http://127.0.0.1:1/v1").renamed


@pytest.mark.parametrize(
    ("host", "base"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("gpu-box", "http://gpu-box:11434"),
        ("[::1]:9", "http://[::1]:9"),
        ("https://example.org/ollama/", "https://example.org/ollama"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, base):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert endpoint("ollama/m").url("") == base


@pytest.mark.parametrize(
    ("provider", "variable", "given", "path"),
    [
        ("openai", "OPENAI_BASE_URL", "/v1/", "/v1/chat/completions"),
        ("openai", "OPENAI_BASE_URL", "/v1/chat/completions", "/v1/chat/completions"),
        ("anthropic", "ANTHROPIC_BASE_URL", "", "/v1/messages"),
        ("groq", "GROQ_BASE_URL", "", "/openai/v1/chat/completions"),
        ("ollama", "OLLAMA_HOST", "/v1", "/api/chat"),
        ("azure", "AZURE_OPENAI_ENDPOINT", "/", "/openai/v1/chat/completions"),
        (
            "azure",
            "AZURE_OPENAI_ENDPOINT",
            "/openai/deployments/d?api-version=2024-10-21",
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
        ),
    ],
)
def test_a_variable_moves_the_provider(monkeypatch, provider, variable, given, path):
    with ModelServer() as server:
        monkeypatch.setenv(variable, server.url + given)
        chat({"model": f"{provider}/m"})
    assert server.requests[0].path == path


def test_azure_says_that_it_lacks_an_endpoint():
    assert "AZURE_OPENAI_ENDPOINT is not set" in endpoint("azure/m").missing


def test_own_headers_replace_ours_in_any_case():
    with ModelServer() as server:
        chat(server.settings(api_key=KEY, headers={"authorization": "Token other-value"}))
    assert server.requests[0].headers.get_all("Authorization") == ["Token other-value"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "opnai/gpt"}, "did you mean `openai`"),
        ({"model": "gpt-4o"}, "provider/name"),
        ({"model": "openai/"}, "provider/name"),
        ({"model": ""}, "no `model` is given"),
        ({"model": "openai/m", "base_url": "localhost:8000"}, "not an http or https URL"),
        ({"model": "openai/m", "base_url": "http://localhost:port"}, "not an http or https URL"),
        ({"model": "openai/m", "num_ctx": 8}, "only for Ollama"),
        ({"model": "openai/m", "api_key": "first-half\nX-Other: b"}, "cannot be sent"),
    ],
)
def test_wrong_settings_are_refused_before_any_call(settings, message):
    with pytest.raises(InputError, match=message):
        ModelClient(ModelSpec(**settings))


@pytest.mark.parametrize(
    ("provider", "first", "second"),
    [
        ("azure", "AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY"),
        ("gemini", "GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ],
)
def test_of_two_keys_the_one_that_the_sdk_takes_wins(monkeypatch, provider, first, second):
    monkeypatch.setenv(first, "dummy-first-key")
    monkeypatch.setenv(second, "dummy-second-key")
    headers = resolve(ModelSpec(model=f"{provider}/m")).headers
    assert headers["Authorization"] == "Bearer dummy-first-key"


def test_openai_is_told_the_organization(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    assert resolve(ModelSpec(model="openai/m")).headers["OpenAI-Organization"] == "org-1"
    assert "OpenAI-Organization" not in resolve(ModelSpec(model="groq/m")).headers
