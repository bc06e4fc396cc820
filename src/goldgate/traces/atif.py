"""A trajectory in the Agent Trajectory Interchange Format, as a list of messages."""

from collections.abc import Iterator
from typing import Any

from goldgate.traces.results import read_result
from goldgate.traces.values import as_dict, as_list, as_text

Fields = dict[str, Any]
_ELSEWHERE = "some steps are in another trajectory's file; embed them in this one"
_STEP_FIELDS = {"source", "message", "observation", "model_name", "extra"}


def is_trajectory(trace: Any) -> bool:
    steps = as_list(as_dict(trace).get("steps"))
    return bool(steps) and {"step_id", "source"} <= as_dict(steps[0]).keys()


def as_messages(trajectory: Fields) -> Fields:
    """Return its `messages`, and its `usage` where only the totals are given."""
    messages = list(_messages(trajectory))
    if any(message.get("usage") for message in messages):
        return {"messages": messages}
    totals = as_dict(trajectory.get("final_metrics")).items()
    return {"messages": messages, "usage": {k.removeprefix("total_"): v for k, v in totals}}


def _messages(trajectory: Fields) -> Iterator[Fields]:
    embedded = {}
    for inner in map(as_dict, as_list(trajectory.get("subagent_trajectories"))):
        embedded[as_text(inner.get("trajectory_id"))] = inner
    model = as_dict(trajectory.get("agent")).get("model_name")
    steps = [as_dict(each) for each in as_list(trajectory.get("steps"))]
    for step in steps:
        if step.get("source") == "agent":
            message = {key: value for key, value in step.items() if key not in _STEP_FIELDS}
            message["role"] = "assistant"
            if "message" in step:
                message["content"] = step["message"]
            message["model"] = step.get("model_name") or model
            if not step.get("is_copied_context"):
                message["usage"] = step.get("metrics")
        else:
            role = "user" if step.get("source") == "user" else "system"
            yield {"role": role, "content": step.get("message") or ""}
            message = {"role": "assistant", "content": ""}
        yield from _with_calls(message, step, embedded)
    if doubt := _what_is_missing(trajectory, steps, embedded):
        yield {"role": "system", "content": "", "text_doubt": doubt, "calls_doubt": doubt}


def _with_calls(message: Fields, step: Fields, embedded: dict[str, Fields]) -> Iterator[Fields]:
    """Yield the step's message with its calls, after a message for each sub-agent's tokens."""
    results = [as_dict(each) for each in as_list(as_dict(step.get("observation")).get("results"))]
    own = [_call(as_dict(each), results) for each in as_list(step.get("tool_calls"))]
    asked = {call.get("tool_call_id") for call in own if as_text(call.get("tool_call_id"))}
    calls = list(own)
    for result in results:
        if as_text(result.get("source_call_id")) and result["source_call_id"] not in asked:
            message["calls_doubt"] = "a step has a result with no call; export all of its calls"
        # A sub-agent's calls and tokens count, but what it says is not the answer.
        for reference in map(as_dict, as_list(result.get("subagent_trajectory_ref"))):
            inner = embedded.pop(as_text(reference.get("trajectory_id")), None)
            if not inner:
                message["calls_doubt"] = _ELSEWHERE
            for each in _messages(inner or {}):
                # The calls of each of its steps waited for those of the steps before.
                later = {"step": len(calls)}
                calls += [call | later for call in each.get("tool_calls", ())]
                message["calls_doubt"] = message.get("calls_doubt") or each.get("calls_doubt")
                if each.get("usage"):
                    counted = {"usage": each["usage"], "model": each.get("model")}
                    yield {"role": "assistant", "content": ""} | counted
    if step.get("source") == "agent" or calls or message.get("calls_doubt"):
        yield message | {"tool_calls": calls}


def _what_is_missing(trajectory: Fields, steps: list[Fields], unused: Fields) -> str | None:
    if trajectory.get("continued_trajectory_ref"):
        return _ELSEWHERE
    if unused:
        return "no step refers to one of the sub-agents' trajectories; export all of the steps"
    total = as_dict(trajectory.get("final_metrics")).get("total_steps")
    # The format numbers the steps from 1, and lets `notes` explain a total that differs.
    has_gap = any(step.get("step_id") != number for number, step in enumerate(steps, 1))
    if has_gap or (isinstance(total, int) and total > len(steps) and not trajectory.get("notes")):
        return "the trajectory lacks some of its steps; export all of them"
    if any(step.get("source") not in ("agent", "user", "system") for step in steps):
        return "a step has no `source` that is known; write agent, user or system"
    return None


def _call(call: Fields, results: list[Fields]) -> Fields:
    fields = {"name": call.get("function_name")} | call
    own = [each for each in results if each.get("source_call_id") == call.get("tool_call_id")]
    if not own and len(results) == 1 and not results[0].get("source_call_id"):
        own = results
    if not own:
        return fields
    result = read_result(as_dict(own[0].get("extra")) | own[0])
    if result.failed:
        return fields | {"error": result.value or True}
    return fields | {"result": result.value}
