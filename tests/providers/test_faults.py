import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.errors import AgentFailure, Refused, Unavailable
from goldgate.providers.chat import Question
from goldgate.providers.client import ModelClient
from goldgate.providers.transport import Response
from goldgate.suite.spec import ModelSpec
from goldgate.system.files.json import encode
from support.chatting import chat
from support.model_server import PROTOCOLS, Cut, Fault, ModelServer

OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."


def error(status, message, **fields):
    return Fault(status, {"error": {"message": message, **fields}})


def gemini_quota(period):
    details = [{"violations": [{"quotaId": f"RequestsPer{period}"}]}, {"retryDelay": "0s"}]
    return Fault(429, [{"error": {"code": 429, "message": OVER_QUOTA, "details": details}}])


PASSING = {
    "500": Fault(500, "oops"),
    "503 page": Fault(503, "<html>down</html>"),
    "529": error(529, "Overloaded", type="overloaded_error"),
    "odd charset": Fault(503, "down é", {"Content-Type": "text/html; charset=idna"}),
    "408": Fault(408),
    "429": error(429, "Rate limit reached", code="rate_limit_exceeded"),
    "429 for this minute": gemini_quota("Minute"),
    "429 that advertises quota": error(429, "Exceeded token rate limit. See /quotaincrease"),
    "cut at once": Cut(),
    "cut midway": Cut(midway=True),
    "not JSON": Fault(200, "<html>Sign in</html>"),
    "half JSON": Fault(200, '{"choices": [{"mess'),
    "empty": Fault(200, ""),
    "other JSON": Fault(200, {"choices": []}),
    "error under 200": error(200, "upstream failed", code=502),
    "error in a choice": Fault(200, {"choices": [{"message": {}, "finish_reason": "error"}]}),
    "broken off": Fault(
        200,
        {
            "choices": [
                {"message": {"content": "Th"}, "finish_reason": "insufficient_system_resource"}
            ]
        },
    ),
    "402 that names a wait": Fault(402, "in_flight_budget_exhausted", {"Retry-After": "0"}),
    "impossible count": Fault(
        200, {"choices": [{"message": {"content": "x"}}], "usage": {"prompt_tokens": -5}}
    ),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_a_passing_fault_is_retried(protocol, fault):
    with ModelServer(fault, fault, "at last") as server:
        assert chat(server.settings(protocol)).text == "at last"


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_one_that_stays_is_an_outage_and_never_an_empty_answer(fault):
    with ModelServer(fault) as server, pytest.raises(Unavailable, match="tried 3 times") as caught:
        chat(server.settings(retries=2))
    assert not isinstance(caught.value, Refused)
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("provider", "fault", "fix"),
    [
        ("openai", error(401, "Incorrect API key provided"), "OPENAI_API_KEY"),
        ("anthropic", error(401, "invalid x-api-key"), "ANTHROPIC_API_KEY"),
        ("gemini", Fault(400, [{"error": {"message": "API key not valid."}}]), "GEMINI_API_KEY"),
        ("groq", error(403, "Forbidden"), "GROQ_API_KEY"),
        ("openai", error(429, OVER_QUOTA, code="insufficient_quota"), "quota is used up"),
        ("openai", Fault(429, "quota exhausted"), "quota is used up"),
        ("gemini", gemini_quota("Day"), "quota is used up"),
        ("groq", error(429, "Rate limit reached on tokens per day (TPD)"), "quota is used up"),
        ("openrouter", error(403, "Budget limit exceeded"), "quota is used up"),
        ("anthropic", error(400, "Your credit balance is too low"), "quota is used up"),
        ("deepseek", error(402, "Insufficient Balance"), "quota is used up"),
        ("openrouter", error(200, "Add more credits", code=402), "quota is used up"),
        ("ollama", Fault(404, {"error": "model 'scripted' not found"}), "ollama pull scripted"),
        ("openai", error(404, "No such thing", code="model_not_found"), "`scripted` exists"),
        ("deepseek", error(400, "Model Not Exist"), "`scripted` exists"),
        ("mistral", Fault(400, {"message": "Invalid model: scripted"}), "`scripted` exists"),
        ("openrouter", error(400, "scripted is not a valid model ID"), "`scripted` exists"),
        ("azure", error(404, "No such thing", code="DeploymentNotFound"), "deployment `scripted`"),
        ("openai", Fault(404, "404 page not found"), "`base_url`"),
        ("openai", error(400, "Unsupported value: 'temperature'"), "remove that setting"),
        ("openai", error(400, "Too large", param="max_tokens"), "remove that setting"),
        ("anthropic", error(400, "max_tokens: 100000 > 64000"), "remove that setting"),
        ("openai", error(400, '"auto" tool choice requires a flag'), "remove that setting"),
        ("anthropic", error(400, "This organization has been disabled."), "check the account"),
        ("openai", Fault(429, headers={"Retry-After": "86400"}), "wait of 86400 s"),
    ],
)
def test_what_waiting_will_not_mend_stops_at_once_with_the_fix(provider, fault, fix):
    with ModelServer(fault) as server, pytest.raises(Refused, match=fix):
        chat(server.settings(provider))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("provider", "fault", "message"),
    [
        ("ollama", Fault(400, {"error": "the input length exceeds the context length"}), "num_ctx"),
        ("anthropic", error(400, "prompt is too long: 210000 tokens"), "shorten the prompt"),
        ("azure", error(400, "It was filtered", code="content_filter"), "It was filtered"),
        ("openrouter", error(403, "Your input was flagged"), "flagged"),
        ("groq", error(400, "Tool choice is required", code="tool_use_failed"), "is required"),
        ("groq", error(400, "Bad JSON", failed_generation="Insufficient balance."), "Bad JSON"),
        ("mistral", Fault(422, {"detail": [{"msg": "odd", "input": "invalid api key"}]}), "odd"),
        ("openrouter", error(400, "Provider returned error", metadata={"raw": "No PDF"}), "No PDF"),
    ],
)
def test_a_request_that_is_rejected_fails_only_itself(provider, fault, message):
    with ModelServer(fault) as server, pytest.raises(AgentFailure, match=message):
        chat(server.settings(provider))
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_over_the_accounts_limit_is_not_the_agents_fault_and_is_not_retried(status):
    fault = error(status, "Request too large on tokens per minute (TPM): Limit 6000")
    with ModelServer(fault) as server, pytest.raises(Unavailable, match="rate limit") as caught:
        chat(server.settings("groq"))
    assert (type(caught.value), len(server.requests)) == (Unavailable, 1)


@pytest.mark.parametrize("protocol", ["ollama", "anthropic"])
def test_messages_of_the_wrong_shape_are_not_the_agents_fault(protocol):
    with ModelServer() as server, pytest.raises(Unavailable, match="list of parts"):
        chat(server.settings(protocol), [{"role": "user", "content": 5}])


@pytest.mark.parametrize("padding", [0, 390])
def test_a_key_that_an_error_repeats_is_masked_even_where_the_message_is_cut(padding):
    key = "sk-echoed-0123456789abcdef"
    with ModelServer(error(401, "x" * padding + key)) as server, pytest.raises(Refused) as caught:
        chat(server.settings(api_key=key))
    assert "sk-echo" not in str(caught.value)
    assert "check `api_key`" in str(caught.value)


FIELDS = st.sampled_from(
    [
        *("choices", "message", "content", "tool_calls", "function", "name", "arguments", "id"),
        *("usage", "prompt_tokens", "input_tokens", "eval_count", "cost", "model", "error"),
        *("code", "type", "text", "thinking", "input"),
    ]
)
REPLIES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "x", "tool_use", "{}"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=4),
)


@given(st.sampled_from(PROTOCOLS), st.sampled_from([200, 200, 400]), REPLIES, REPLIES)
def test_any_json_from_a_server_is_a_completion_or_a_clear_error(protocol, status, message, usage):
    client = ModelClient(ModelSpec(model=f"{protocol}/m", base_url="http://127.0.0.1:1/v1"))
    body = {
        "choices": [{"message": message}],
        "message": message,
        "content": message,
        "usage": usage,
    }
    for each in (body, message):
        try:
            response = Response("http://127.0.0.1:1", status, {}, encode(each), 0)
            completion = client._read(Question(model="m", messages=[]), client._wording, response)
        except (Unavailable, AgentFailure) as refusal:
            assert f"HTTP {status}" in str(refusal)
        else:
            assert isinstance(completion.text, str)


def test_a_refusal_for_reaching_the_token_limit_cuts_off_only_that_reply():
    message = "Could not finish the message because max_tokens or model output limit was reached."
    with ModelServer(error(400, message)) as server:
        completion = chat(server.settings(max_tokens=5))
    assert (completion.text, completion.truncated) == ("", True)


def test_a_schema_that_is_too_large_to_compile_is_sent_in_words():
    with ModelServer(error(400, "The compiled grammar is too large"), "{}") as server:
        assert chat(server.settings("anthropic"), schema={"type": "object"}).text == "{}"
    assert "output_config" not in server.requests[1].body


def test_groq_being_out_of_capacity_is_retried():
    with ModelServer(error(498, "capacity_exceeded"), "at last") as server:
        assert chat(server.settings("groq")).text == "at last"


@pytest.mark.parametrize(
    "reason", ["function_call_filter: MALFORMED_FUNCTION_CALL", "model_context_window_exceeded"]
)
def test_a_reply_that_was_stopped_says_why_and_is_not_an_empty_answer(reason):
    reply = {"choices": [{"message": {"role": "assistant"}, "finish_reason": reason}]}
    with ModelServer(Fault(200, reply)) as server, pytest.raises(AgentFailure, match=reason):
        chat(server.settings("gemini"))


def test_thinking_that_uses_up_the_default_limit_is_not_the_models_fault():
    reply = {"content": [{"type": "thinking", "thinking": "Hm"}], "stop_reason": "max_tokens"}
    with ModelServer(Fault(200, reply)) as server:
        with pytest.raises(Unavailable, match="4,096 tokens on thinking"):
            chat(server.settings("anthropic"))
        assert chat(server.settings("anthropic", max_tokens=9)).truncated
