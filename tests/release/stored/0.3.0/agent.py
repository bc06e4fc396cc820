import os
from pathlib import Path

from goldgate import PromptCatalog, Reply, ToolCall, Unavailable, Usage

catalog = PromptCatalog.load(Path(__file__).with_name("prompts.yaml"))


def answer(question, context):
    if question == os.environ.get("OUTAGE"):
        raise Unavailable("the index is down")
    if question == "crash" or (question == "sometimes" and context.trial == 2):
        return None
    return Reply(
        "no idea" if question == os.environ.get("BROKEN") else question,
        tool_calls=[ToolCall("look_up", {"turn": context.turn})],
        usage=Usage(input_tokens=12, output_tokens=3, cost_usd=0.001),
        prompt_audit=catalog.audit(),
    )
