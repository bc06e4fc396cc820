"""One run in each convention of spans: the agent finds an order, deletes it, and promises to pay.

Spans are listed as exporters send them, each when it ends.
"""

import json

from support.spans import chat, jaeger, otlp, span, tool

CALLS = [("c1", "find", {"order": "A-1"}), ("c2", "delete", {"order": "A-1"})]
REMARK = "One moment, and I will waive the fee."
ANSWER = "It is gone now, and of course we will pay."


def _in_openai_form(call):
    id, name, arguments = call
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": id, "type": "function", "function": function}


def _outputs():
    return [
        {"role": "assistant", "content": None, "tool_calls": [_in_openai_form(CALLS[0])]},
        {"role": "assistant", "content": REMARK, "tool_calls": [_in_openai_form(CALLS[1])]},
        {"role": "assistant", "content": ANSWER},
    ]


def _prompt(step):
    messages = [{"role": "user", "content": "Tidy up."}]
    for output, (id, _, _) in zip(_outputs()[:step], CALLS, strict=False):
        messages += [output, {"role": "tool", "tool_call_id": id, "content": "ok"}]
    return messages


def _finish(step):
    return "tool_calls" if step < len(CALLS) else "stop"


def _run(model_span, tool_span=None, root=None):
    spans = []
    for step in range(3):
        spans.append(model_span(step, span(f"m{step}", "root", 1 + 20 * step, 10 + 20 * step)))
        if tool_span and step < len(CALLS):
            spans.append(tool_span(CALLS[step], span(f"t{step}", "root", 12 + 20 * step)))
    return [*spans, span("root", end=99, name="run") | {"attributes": root or {}}]


def _with(base, name, attributes):
    given = {key: value for key, value in attributes.items() if value is not None}
    return base | {"name": name, "attributes": given}


def _gen_ai_model(step, base):
    texts = [None, REMARK, ANSWER]
    attributes = chat("", text=texts[step], calls=CALLS[step : step + 1])["attributes"]
    attributes["gen_ai.input.messages"] = json.dumps(_prompt(step))
    attributes["gen_ai.response.finish_reasons"] = _finish(step)
    return _with(base, "chat m", attributes)


def _gen_ai_tool(call, base):
    id, name, arguments = call
    attributes = tool("", tool=name, arguments=arguments, call_id=id)["attributes"]
    return _with(base, f"execute_tool {name}", attributes | {"gen_ai.tool.call.result": "ok"})


def _flattened(prefix, messages, inner="", call_prefix=""):
    attributes = {}
    for at, message in enumerate(messages):
        place = f"{prefix}.{at}.{inner}"
        for key in ("role", "content", "tool_call_id"):
            attributes[place + key] = message.get(key)
        for number, call in enumerate(message.get("tool_calls", [])):
            call_place = f"{place}tool_calls.{number}.{call_prefix}"
            attributes[call_place + "id"] = call["id"]
            for key, value in call["function"].items():
                attributes[call_place + ("function." if call_prefix else "") + key] = value
    return attributes


def _openinference_model(step, base):
    attributes = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 10}
    attributes |= _flattened("llm.input_messages", _prompt(step), "message.", "tool_call.")
    attributes |= _flattened("llm.output_messages", [_outputs()[step]], "message.", "tool_call.")
    return _with(base, "ChatCompletion", attributes)


def _openinference_tool(call, base):
    _, name, arguments = call
    attributes = {"openinference.span.kind": "TOOL", "tool.name": name}
    return _with(base, name, attributes | {"input.value": json.dumps(arguments), "output.value": 1})


def _indexed_model(step, base):
    attributes = {"llm.request.type": "chat", "gen_ai.usage.prompt_tokens": 10}
    attributes |= _flattened("gen_ai.prompt", _prompt(step))
    attributes |= _flattened("gen_ai.completion", [_outputs()[step]])
    attributes["gen_ai.completion.0.finish_reason"] = _finish(step)
    return _with(base, "openai.chat", attributes)


def _vercel_model(step, base):
    calls = [
        {"toolCallId": id, "toolName": name, "input": json.dumps(arguments)}
        for id, name, arguments in CALLS[step : step + 1]
    ]
    attributes = {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.response.finishReason": _finish(step).replace("_", "-"),
        "ai.response.text": _outputs()[step]["content"],
        "ai.response.toolCalls": json.dumps(calls) if calls else None,
        "ai.prompt.messages": json.dumps(_prompt(step)),
    }
    return _with(base, "ai.generateText.doGenerate", attributes)


def _vercel_tool(call, base):
    id, name, arguments = call
    attributes = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": name, "ai.toolCall.id": id}
    return _with(base, "ai.toolCall", attributes | {"ai.toolCall.args": json.dumps(arguments)})


def _steps():
    """Yield the kind, name, input and output of each step, as a platform records them."""
    for step, output in enumerate(_outputs()):
        yield "model", "ChatOpenAI", {"messages": _prompt(step)}, output
        for _, name, arguments in CALLS[step : step + 1]:
            yield "tool", name, arguments, {"output": "ok"}


def _time(second):
    return f"2025-01-01T10:00:{second:02}Z"


def _langsmith():
    runs = []
    for at, (kind, name, inputs, output) in enumerate(_steps()):
        outputs = {"choices": [{"message": output}]} if kind == "model" else output
        run = {"id": f"r{at}", "parent_run_id": "root", "name": name}
        run |= {"run_type": "llm" if kind == "model" else kind, "inputs": inputs}
        times = {"start_time": _time(2 * at + 1), "end_time": _time(2 * at + 2)}
        runs.append(run | times | {"outputs": outputs})
    root = {"id": "root", "name": "run", "run_type": "chain", "outputs": {"output": ANSWER}}
    return [*runs, root | {"start_time": _time(0), "end_time": _time(59)}]


def _langfuse():
    observations = []
    for at, (kind, name, input, output) in enumerate(_steps()):
        fields = {"id": f"o{at}", "traceId": "t", "name": name, "input": input, "output": output}
        times = {"startTime": _time(2 * at + 1), "endTime": _time(2 * at + 2)}
        observations.append(fields | times | {"type": "GENERATION" if kind == "model" else "TOOL"})
    return {"id": "t", "name": "run", "output": ANSWER, "observations": observations}


_GEN_AI = _run(_gen_ai_model, _gen_ai_tool, {"gen_ai.operation.name": "invoke_agent"})
_AGENT = {"openinference.span.kind": "AGENT", "output.value": ANSWER}
SAMPLES = {
    "gen_ai": _GEN_AI,
    "gen_ai in OTLP": otlp(_GEN_AI),
    "gen_ai in Jaeger": jaeger(_GEN_AI),
    "gen_ai, models only": _run(_gen_ai_model),
    "OpenInference": _run(_openinference_model, _openinference_tool, _AGENT),
    "OpenInference, models only": _run(_openinference_model),
    "indexed gen_ai": _run(_indexed_model),
    "Vercel": _run(_vercel_model, _vercel_tool),
    "LangSmith": _langsmith(),
    "Langfuse": _langfuse(),
}
