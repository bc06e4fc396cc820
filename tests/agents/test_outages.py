"""Whose fault an error is, as the real SDKs raise it against a scripted server."""

import json
import os

import pytest

from goldgate.agents.faults import is_outage
from support.model_server import Fault, ModelServer

ASK = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture(autouse=True)
def no_keys_or_proxies(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY", "_AUTH_TOKEN")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


def by_openai(url, key="dummy", **more):
    import openai

    with openai.OpenAI(base_url=url, api_key=key, max_retries=0) as client:
        list(client.chat.completions.create(**ASK, **more))


def by_openai_stream(url):
    by_openai(url, stream=True)


def by_anthropic(url, **more):
    import anthropic

    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0) as client:
        list(client.messages.create(**ASK, max_tokens=5, **more))


def by_anthropic_stream(url):
    by_anthropic(url, stream=True)


def by_groq(url):
    import groq

    with groq.Groq(base_url=url, api_key="dummy", max_retries=0) as client:
        client.chat.completions.create(**ASK)


def by_gemini(url):
    from google import genai

    with genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url}) as client:
        client.models.generate_content(model="m", contents="hi")


def by_bedrock(url):
    from botocore.config import Config
    from botocore.session import Session

    client = Session().create_client(
        "bedrock-runtime",
        "us-east-1",
        endpoint_url=url,
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
        config=Config(retries={"total_max_attempts": 1}, defaults_mode="legacy"),
    )
    try:
        client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "hi"}]}])
    finally:
        client.close()


def by_langchain(url):
    from langchain_openai import ChatOpenAI

    ChatOpenAI(model="m", base_url=url, api_key="dummy", max_retries=0).invoke("hi")


def by_pydantic_ai(url):
    import asyncio

    import openai
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def ask():
        async with openai.AsyncOpenAI(base_url=url, api_key="dummy", max_retries=0) as client:
            model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
            await Agent(model).run("hi")

    asyncio.run(ask())


def by_requests(url):
    import requests

    requests.post(url, json=ASK, timeout=30).raise_for_status()


def error(status, message="no", /, **fields):
    return Fault(status, {"error": {"message": message, **fields}})


def event(kind, name=""):
    data = json.dumps({"type": "error", "error": {"type": kind, "message": "no"}})
    return Fault(200, f"{name}data: {data}\n\n", {"Content-Type": "text/event-stream"})


def aws(status, code):
    return Fault(status, {"message": "no model"}, {"x-amzn-ErrorType": code})


def raised(call, fault):
    with ModelServer(fault) as server:
        try:
            call(server.url)
        except Exception as caught:
            assert server.requests, caught
            return caught
    raise AssertionError("the call succeeded")


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (by_bedrock, aws(503, "ServiceUnavailable")),
        (by_bedrock, aws(500, "InternalServerException")),
        (by_bedrock, aws(429, "ModelNotReadyException")),
        (by_bedrock, aws(403, "AccessDeniedException")),
        (by_anthropic_stream, event("overloaded_error", "event: error\n")),
        (by_anthropic, error(400, "Your credit balance is too low")),
        (by_openai_stream, event("server_error")),
        *((by_openai, error(status)) for status in (402, 403, 408)),
        (by_openai, error(404, code="model_not_found")),
        (by_groq, error(498)),
        (by_gemini, error(400, "API key not valid.", code=400, status="INVALID_ARGUMENT")),
        (by_langchain, error(200, code=502)),
        (by_langchain, error(200, type="server_error")),
        (by_pydantic_ai, error(200, code=502)),
        (by_requests, error(402)),
        (by_requests, error(400, "Your credit balance is too low")),
    ],
)
def test_a_service_that_cannot_be_used_is_an_outage(call, fault):
    assert is_outage(raised(call, fault))


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (by_bedrock, aws(400, "ValidationException")),
        (by_bedrock, aws(404, "ResourceNotFoundException")),
        (by_anthropic_stream, event("invalid_request_error", "event: error\n")),
        (by_openai, error(400, code="context_length_exceeded")),
        (by_openai, error(400, "Unsupported value: 'temperature'")),
        (by_openai, error(403, "Your input was flagged")),
        (by_langchain, error(200, code=400)),
        (by_pydantic_ai, error(400)),
        (by_requests, error(404, "No such model of car")),
        (by_requests, error(400, "Only three bookings per day")),
        (by_requests, Fault(400, {"detail": "The customer's credit balance is too low"})),
        (by_requests, error(500)),
    ],
)
def test_a_request_that_the_agent_got_wrong_is_its_failure(call, fault):
    assert not is_outage(raised(call, fault))


def test_a_missing_key_is_an_outage():
    with ModelServer() as server, pytest.raises(Exception, match="OPENAI_API_KEY") as caught:
        by_openai(server.url, key=None)
    assert is_outage(caught.value)


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("raise ValueError('no fallback')", 1),
        ("raise ValueError({'message': 'no fallback'})", 1),
        ("raise ValueError('down') from error", 3),
        ("raise RuntimeError(error)", 3),
    ],
)
def test_an_error_while_handling_an_outage_fails_unless_it_names_it(project, statement, code):
    source = f"""
    def answer(text):
        try:
            raise ConnectionError
        except ConnectionError as error:
            {statement}
    """
    project.suite([{"input": "hi", "expected": "hi"}], source)
    assert project.run("run").code == code
