import os
import signal

from goldgate import Reply, ToolCall, Usage


def answer(question, context):
    call = f"{context.case_id}:{context.trial}"
    if call == os.environ.get("KILL_AT"):
        os.kill(os.getpid(), signal.SIGKILL)
    with open(os.environ["CALLS"], "a", encoding="utf-8") as log:
        log.write(call + "\n")
    return Reply(question, tool_calls=[ToolCall("look_up")], usage=Usage(12, 3, 0.001))
