import json

import pytest

from goldgate.errors import Unavailable
from goldgate.records import Usage
from goldgate.suite.spec import Price
from support.chatting import HELLO, chat, with_client
from support.model_server import PROTOCOLS, Fault, ModelServer, Say

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
SEARCH = {"name": "search", "description": "Find", "parameters": {"type": "object"}}
SCHEMA = {
    "type": "object",
    "properties": {"maximum": {"type": "integer", "maximum": 5}},
    "required": ["maximum"],
    "additionalProperties": False,
}


def sent(provider, messages=HELLO, *, settings=None, **options):
    with ModelServer() as server:
        chat(server.settings(provider, **(settings or {})), messages, **options)
    return server.requests[0].body


def given(body, provider="openai"):
    with ModelServer(Fault(200, body)) as server:
        return chat(server.settings(provider))


def choice(message, **more):
    return {"choices": [{"message": message, "finish_reason": "stop"}], **more}


@every_protocol
def test_a_reply_has_its_text_tokens_and_the_id_that_the_provider_returned(protocol):
    with ModelServer(Say("héllo", tokens=(7, 3), model="m-2026-01")) as server:
        completion = chat(server.settings(protocol))
    assert (completion.text, completion.model) == ("héllo", "m-2026-01")
    assert completion.usage == Usage(7, 3, None)
    assert not completion.truncated
    paths = {"ollama": "/api/chat", "openai": "/v1/chat/completions", "anthropic": "/v1/messages"}
    assert server.requests[0].path == paths[protocol]


@every_protocol
def test_a_reply_cut_off_at_its_token_limit_says_so(protocol):
    with ModelServer(Say("half a sen", truncated=True)) as server:
        assert chat(server.settings(protocol)).truncated


@every_protocol
def test_no_temperature_or_seed_is_sent_unless_one_is_set(protocol):
    body = json.dumps(sent(protocol))
    assert "temperature" not in body
    assert "seed" not in body
    assert '"temperature": 0' in json.dumps(sent(protocol, settings={"temperature": 0}))


def test_ollama_takes_its_settings_inside_options_and_may_not_cut_the_prompt():
    settings = {"seed": 0, "temperature": 0, "num_ctx": 512, "max_tokens": 9}
    body = sent("ollama", settings=settings | {"extra_body": {"options": {"top_k": 2}}})
    assert body == {
        "model": "scripted",
        "messages": HELLO,
        "stream": False,
        "truncate": False,
        "shift": False,
        "options": {"seed": 0, "temperature": 0, "num_ctx": 512, "num_predict": 9, "top_k": 2},
    }


def test_anthropic_takes_the_system_message_apart_and_always_a_token_limit():
    body = sent("anthropic", [{"role": "system", "content": "Be brief."}, *HELLO])
    assert body == {
        "model": "scripted",
        "max_tokens": 4096,
        "system": "Be brief.",
        "messages": HELLO,
    }


def test_providers_get_fields_under_their_own_names():
    settings = {"seed": 4, "max_tokens": 9}
    assert sent("mistral", settings=settings).keys() >= {"random_seed", "max_tokens"}
    assert "seed" not in sent("mistral", settings=settings)
    assert sent("azure", settings=settings)["max_completion_tokens"] == 9
    assert sent("openai", settings=settings)["max_tokens"] == 9  # A local server, by its URL.


def tool_round(protocol):
    async def use(client):
        first = await client.chat(HELLO, tools=[SEARCH])
        assert [(call.name, call.arguments) for call in first.tool_calls] == calls
        assert len({call.id for call in first.tool_calls}) == 2
        results = [call.result(f"found {call.arguments['q']}") for call in first.tool_calls]
        await client.chat([*HELLO, first.message, *results], tools=[SEARCH])

    calls = [("search", {"q": "a"}), ("search", {"q": "b"})]
    with ModelServer(Say(calls=calls), "done") as server:
        with_client(server.settings(protocol), use)
    return server.requests[1].body


def test_openai_gets_tool_results_by_id():
    body = tool_round("openai")
    assert body["tools"] == [{"type": "function", "function": SEARCH}]
    _, asked, _, second = body["messages"]
    assert asked["tool_calls"][1]["function"] == {"name": "search", "arguments": '{"q": "b"}'}
    assert second == {"role": "tool", "tool_call_id": "call_1", "content": "found b"}


def test_ollama_gets_arguments_as_objects_and_results_by_name():
    _, asked, first, _ = tool_round("ollama")["messages"]
    assert asked["tool_calls"][0]["function"] == {"name": "search", "arguments": {"q": "a"}}
    assert (first["role"], first["tool_name"], first["content"]) == ("tool", "search", "found a")


def test_anthropic_gets_the_results_of_parallel_calls_in_one_turn():
    body = tool_round("anthropic")
    assert body["tools"][0]["input_schema"] == SEARCH["parameters"]
    _, asked, results = body["messages"]
    assert [block["input"] for block in asked["content"]] == [{"q": "a"}, {"q": "b"}]
    assert results["role"] == "user"
    assert [block["tool_use_id"] for block in results["content"]] == ["toolu_0", "toolu_1"]


def test_arguments_that_are_not_json_are_kept_as_text():
    with ModelServer(Say(calls=[("search", '{"q": ')])) as server:
        assert chat(server.settings()).tool_calls[0].arguments == '{"q": '


def test_signed_reasoning_goes_back_with_a_tool_call():
    call = {"id": "1", "function": {"name": "f", "arguments": "{}"}, "extra_content": {"sig": "s"}}
    message = given(choice({"tool_calls": [call], "reasoning_content": "hm"})).message
    assert (message["reasoning_content"], message["tool_calls"][0]["extra_content"]) == (
        "hm",
        {"sig": "s"},
    )

    thought = {"type": "thinking", "thinking": "hm", "signature": "s"}
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
    message = given({"content": [thought, use]}, "anthropic").message
    assert sent("anthropic", [*HELLO, message])["messages"][1]["content"] == [thought, use]


def test_each_protocol_has_its_field_for_a_schema():
    assert sent("ollama", schema=SCHEMA)["format"] == SCHEMA
    form = sent("openai", schema=SCHEMA)["response_format"]["json_schema"]
    assert (form["schema"], form["strict"]) == (SCHEMA, True)
    body = sent("anthropic", schema=SCHEMA)
    limit_described = {"maximum": {"type": "integer", "description": "(maximum: 5)"}}
    assert body["output_config"]["format"]["schema"]["properties"] == limit_described
    assert json.dumps(SCHEMA) in body["system"]  # A look-alike server may ignore the field.


def test_strict_mode_is_not_asked_for_where_openai_would_refuse_it():
    optional = {"type": "array", "items": {"type": "object", "properties": {"a": {}}}}
    schema = SCHEMA | {"properties": {"maximum": optional}}
    assert sent("openai", schema=schema)["response_format"]["json_schema"]["strict"] is False


def test_a_server_that_takes_no_schema_is_asked_in_words_from_then_on():
    def deepseek(request):
        if request.body["response_format"]["type"] == "json_schema":
            return Fault(
                400, {"error": {"message": "This response_format type is unavailable now"}}
            )
        return {"maximum": 1}

    async def twice(client):
        return [await client.chat(HELLO, schema=SCHEMA) for _ in range(2)]

    with ModelServer(deepseek) as server:
        assert with_client(server.settings("deepseek"), twice)[1].text == '{"maximum": 1}'
    kinds = [request.body["response_format"]["type"] for request in server.requests]
    assert kinds == ["json_schema", "json_object", "json_object"]
    assert json.dumps(SCHEMA) in server.requests[-1].text


def test_a_gateway_that_wants_the_newer_token_limit_gets_it():
    said = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    with ModelServer(Fault(400, {"error": {"message": said}}), "ok") as server:
        assert chat(server.settings(max_tokens=9)).text == "ok"
    assert server.requests[1].body["max_completion_tokens"] == 9
    assert "max_tokens" not in server.requests[1].body


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("openai", choice({"content": "<think>a refund?</think>\nDenied."})),
        ("deepseek", choice({"content": "Denied.", "reasoning_content": "a refund?"})),
        ("groq", choice({"content": "Denied.", "reasoning": "a refund?"})),
        ("ollama", {"message": {"content": "Denied.", "thinking": "a refund?"}}),
        (
            "anthropic",
            {"content": [{"type": "thinking", "thinking": "a refund?"}, {"text": "Denied."}]},
        ),
        (
            "mistral",
            choice({"content": [{"thinking": [{"text": "a refund?"}]}, {"text": "Denied."}]}),
        ),
    ],
)
def test_reasoning_is_kept_but_is_not_the_answer(provider, body):
    completion = given(body, provider)
    assert (completion.text, completion.reasoning) == ("Denied.", "a refund?")


def test_tokens_that_a_provider_counts_apart_are_added_in():
    thinking = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50}
    assert given(choice({"content": "x"}, usage=thinking), "gemini").usage == Usage(10, 40)
    cached = {"input_tokens": 3, "cache_read_input_tokens": 100, "output_tokens": 2}
    assert given({"content": [], "usage": cached}, "anthropic").usage == Usage(103, 2, None, 100)


def test_tokens_that_are_not_reported_are_unknown_and_not_zero():
    assert given(choice({"content": "x"})).usage is None


@pytest.mark.parametrize(
    ("name", "cost"),
    [("openai/scripted", 3.0), ("scripted", 3.0), ("scripted-0125", 3.0), ("script", None)],
)
def test_cost_comes_from_the_price_of_exactly_this_model(name, cost):
    with ModelServer(Say("x", tokens=(10**6, 10**5), model="scripted-0125")) as server:
        usage = chat(server.settings(), prices={name: Price(input=2, output=10)}).usage
    assert usage.cost_usd == cost


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": -1}, None),
    ],
)
def test_a_cost_that_the_provider_states_is_kept(stated, cost):
    usage = {"prompt_tokens": 1, "completion_tokens": 1, **stated}
    assert given(choice({"content": "x"}, usage=usage), "openrouter").usage.cost_usd == cost


@pytest.mark.parametrize(
    ("provider", "usage"),
    [
        ("openai", {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}}),
        ("deepseek", {"prompt_tokens": 1000, "prompt_cache_hit_tokens": 900}),
        ("anthropic", {"input_tokens": 100, "cache_read_input_tokens": 900}),
    ],
)
def test_cached_input_has_its_own_price_where_one_is_set(provider, usage):
    prices = [Price(input=10, output=1, cached_input=cached) for cached in (None, 1)]
    with ModelServer(Fault(200, choice({}, content=[], usage=usage))) as server:
        costs = [chat(server.settings(provider), prices={"scripted": p}).usage for p in prices]
    assert costs == [Usage(1000, 0, 0.01, 900), Usage(1000, 0, 0.0019, 900)]


def test_a_reply_that_spent_its_limit_on_thinking_is_cut_off_and_no_outage():
    completion = given({"choices": [{"finish_reason": "length"}]}, "gemini")
    assert (completion.text, completion.truncated) == ("", True)


def test_a_reply_cut_inside_a_character_is_still_read():
    assert given(b'{"choices": [{"message": {"content": "hi \\ud83d"}}]}').text == "hi \ufffd"


def test_an_image_is_translated_or_refused_but_never_dropped():
    def looking_at(url):
        parts = [
            {"type": "text", "text": "what?"},
            {"type": "image_url", "image_url": {"url": url}},
        ]
        return [{"role": "user", "content": parts}]

    inline = looking_at("data:image/png;base64,AAAA")
    assert sent("ollama", inline)["messages"] == [
        {"role": "user", "content": "what?", "images": ["AAAA"]}
    ]
    source = sent("anthropic", inline)["messages"][0]["content"][1]["source"]
    assert source == {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    with pytest.raises(Unavailable, match="base64"):
        sent("ollama", looking_at("http://127.0.0.1/cat.png"))
