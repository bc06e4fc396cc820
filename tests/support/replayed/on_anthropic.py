"""A synchronous loop on Anthropic's SDK, whose replies are streamed."""

import shop
from anthropic import Anthropic

client = Anthropic()
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
TOOLS = [{"name": name, "input_schema": SCHEMA} for name in ("order_status", "refund")]


def answer(text):
    messages = [{"role": "user", "content": text}]
    settings = {"model": "scripted", "max_tokens": 100, "system": shop.setting("prompt")}
    while True:
        with client.messages.stream(messages=messages, tools=TOOLS, **settings) as stream:
            reply = stream.get_final_message()
        if reply.stop_reason != "tool_use":
            return shop.finish(reply.content[0].text)
        results = []
        for call in reply.content:
            result = getattr(shop, call.name)(**call.input)
            results.append({"type": "tool_result", "tool_use_id": call.id, "content": result})
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})
