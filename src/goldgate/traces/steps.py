"""From a tree of spans to what the agent did, with each call counted once.

Instrumentation repeats itself. A model call may sit in three nested spans with the same usage, and
a tool call appears in the model's output, in a span of its own and in every later prompt.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from goldgate.records import ToolCall, Usage, total_usage
from goldgate.system.files.json import digest
from goldgate.traces.conventions import Step, read_step
from goldgate.traces.dialects import Call, is_cut_off, wants_tools
from goldgate.traces.spans import Span
from goldgate.traces.summary import Summary, only_model

# How many model calls may run at once and still have their twins found, in linear time.
_MOST_AT_ONCE = 64


class Nested(NamedTuple):
    step: Step
    apart: bool
    """Whether a tool or an agent lies between, so that this cannot be the outer span's own call."""


def summarize_spans(spans: list[Span]) -> Summary:
    steps = _tree(spans)
    if all(step.kind == "other" for step in steps):
        return Summary()
    paid = _paid_steps(steps)
    calls = _tool_calls(steps)
    # With content capture off, a trace may show that tools were called, but not which.
    hidden = not calls and any(wants_tools(step.finish) for step in steps)
    answer, final = _answer(steps)
    return Summary(
        tool_calls=None if hidden else calls,
        answer=answer,
        usage=total_usage(step.usage for step in paid),
        model_calls=len(paid) if paid else None,
        model=only_model({step.model for step in paid}),
        truncated=bool(final and is_cut_off(final.finish)),
    )


def _tree(spans: list[Span]) -> list[Step]:
    """The steps, each after its parent. One whose parent is absent, or in a cycle, is a root."""
    steps = {span.key: read_step(span) for span in spans}
    ordered: dict[Step, None] = {}
    for step in steps.values():
        lineage: dict[Step, None] = {}
        while step not in ordered and step not in lineage:
            lineage[step] = None
            parent = steps.get((step.span.key[0], step.span.parent_id))
            if parent and parent not in lineage:
                step.parent, step = parent, parent
        ordered.update(dict.fromkeys(reversed(lineage)))
    return list(ordered)


def _nesting(steps: list[Step], counts: Callable[[Step], Any]) -> dict[Step, list[Nested]]:
    """For each step that counts, the nearest ones below it that count too."""
    below: dict[Step, list[Nested]] = {}
    above: dict[Step | None, tuple[Step | None, bool]] = {None: (None, False)}
    for step in steps:
        outer, apart = above[step.parent]
        if counts(step):
            below[step] = []
            above[step] = step, False
            if outer:
                below[outer].append(Nested(step, apart))
        else:
            above[step] = outer, apart or step.kind in ("tool", "agent", "aside")
    return below


def _paid_steps(steps: list[Step]) -> list[Step]:
    """The steps whose usage is no repeat, and no total, of the usage below them."""
    nesting = _nesting(steps, lambda step: _tokens(step.usage) != (0, 0))
    innermost = [step for step, inner in nesting.items() if not _repeats(step, inner)]
    return _without_twins(innermost, lambda step: _tokens(step.usage)) + _unstated(steps, innermost)


def _unstated(steps: list[Step], paid: list[Step]) -> list[Step]:
    """Model calls with no counts, each given what a total above it has beyond the other calls."""
    sums = {step: _tokens(step.usage) for step in paid}
    counted = set(paid)
    silent: dict[Step, Step] = {}
    found = []
    for step in reversed(steps):
        below, own = sums.get(step, (0, 0)), _tokens(step.usage)
        if step.kind == "model" and own == below == (0, 0):
            silent.setdefault(step, step)
        elif step in counted:
            silent.pop(step, None)
        elif step in silent and own != below and own[0] >= below[0] and own[1] >= below[1]:
            found.append(silent.pop(step))
            found[-1].usage, below = Usage(own[0] - below[0], own[1] - below[1]), own
        if step.parent:
            above = sums.get(step.parent, (0, 0))
            sums[step.parent] = above[0] + below[0], above[1] + below[1]
            if step in silent:
                silent.setdefault(step.parent, silent[step])
    return found


def _tokens(usage: Usage | None) -> tuple[int, int]:
    return (usage.input_tokens, usage.output_tokens) if usage else (0, 0)


def _repeats(step: Step, inner: list[Nested]) -> bool:
    if not inner or step.kind != "model":
        return bool(inner)
    own = _tokens(step.usage)
    close = [each.step for each in inner if not each.apart]
    for nested in close:
        if nested.usage and step.usage and _same_call(own, _tokens(nested.usage)):
            nested.model = nested.model or step.model
            if nested.usage.cost_usd is None:
                nested.usage.cost_usd = step.usage.cost_usd
            return True
    return any(
        len(group) > 1 and own == _tokens(total_usage(each.usage for each in group))
        for group in (close, [each.step for each in inner])
    )


def _same_call(outer: tuple[int, int], inner: tuple[int, int]) -> bool:
    # Libraries differ on whether cached tokens are input, so equal output is enough.
    return outer == inner or outer[1] == inner[1] > 0


def _without_twins(steps: list[Step], content: Callable[[Step], Hashable]) -> list[Step]:
    """Drop a span that a second library recorded, side by side, for the same response."""
    kept = []
    latest: dict[Hashable, deque[Step]] = defaultdict(lambda: deque(maxlen=_MOST_AT_ONCE))
    for step in sorted(steps, key=lambda step: (step.span.start, -step.span.end)):
        alike = latest[content(step)]
        if not any(_is_twin(other, step) for other in alike):
            kept.append(step)
            alike.append(step)
    return kept


def _is_twin(outer: Step, inner: Step) -> bool:
    if inner.span.start >= outer.span.end:
        return False
    if outer.response_id and inner.response_id:
        return outer.response_id == inner.response_id
    # A framework's span and its model client's often have neither a parent nor an id in common.
    # Equal calls that merely run at once come from one library, which describes them alike.
    return (
        inner.span.end <= outer.span.end
        and inner.span.name != outer.span.name
        and inner.span.attributes.keys() != outer.span.attributes.keys()
        and not (inner.message and outer.message and inner.message.text != outer.message.text)
    )


def _tool_calls(steps: list[Step]) -> list[ToolCall]:
    """Each call that ran or was asked for, in the order of starting."""
    runs = _runs(steps)
    requests = _requests(steps)
    run_of = _pair([call for _, call in requests], [call for _, call in runs])
    timed = dict(enumerate((step.span.start, call) for step, call in runs))
    previous: tuple[Step | None, int] = None, 0
    for index, (step, request) in enumerate(requests):
        if index in run_of:
            time, run = timed[run_of[index]]
            if not (isinstance(run.arguments, dict) and run.arguments):
                run.arguments = run.arguments if request.arguments is None else request.arguments
        else:
            time = previous[1] if previous[0] is step else step.span.start
            timed[len(runs) + index] = time, request
        previous = step, time
    ordered = sorted(timed.values(), key=lambda each: each[0])
    return [call.as_tool_call() for _, call in ordered]


def _runs(steps: list[Step]) -> list[tuple[Step, Call]]:
    """The tool spans, without those that only repeat the span around them."""
    repeats = set()
    for step, inner in _nesting(steps, lambda step: step.call).items():
        for nested, apart in inner:
            outer, call = step.call, nested.call
            if apart or not outer or not call or outer.name != call.name:
                continue
            if outer.arguments is None:
                outer.arguments = call.arguments
            if call.arguments in (None, outer.arguments) or (call.id and call.id == outer.id):
                repeats.add(nested)
    runs = [(step, step.call) for step in steps if step.call and step not in repeats]
    return sorted(runs, key=lambda run: run[0].span.start)


def _requests(steps: list[Step]) -> list[tuple[Step, Call]]:
    """The calls in models' outputs, each from the innermost span that shows it."""
    nesting = _nesting(steps, _calls_in)
    asking = [
        step
        for step, inner in nesting.items()
        if not any(step.kind != "model" or not each.apart for each in inner)
    ]
    once = _without_twins(
        asking, lambda step: digest([each.as_tool_call() for each in _calls_in(step)])
    )
    return [(step, call) for step in once for call in _calls_in(step)]


def _calls_in(step: Step) -> list[Call]:
    return step.message.calls if step.message else []


def _pair(requests: list[Call], runs: list[Call]) -> dict[int, int]:
    """The index of each request's run: found by id, or else by arguments, or else by name."""
    ways: list[Callable[[Call], Hashable]] = [
        lambda call: call.id and (call.id, call.name),
        lambda call: (call.name, digest(call.arguments or {})),
        lambda call: call.id,
        lambda call: call.name,
    ]
    run_of: dict[int, int] = {}
    for way in ways:
        taken = set(run_of.values())
        free: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, run in enumerate(runs):
            if index not in taken and (key := way(run)):
                free[key].append(index)
        for index, request in enumerate(requests):
            if index not in run_of and (matches := free.get(way(request))):
                run_of[index] = matches.popleft()
    return run_of


def _answer(steps: list[Step]) -> tuple[Any, Step | None]:
    """The last thing said outside any tool, since a sub-agent's answer is not the final one."""
    inside: set[Step | None] = set()
    for step in steps:
        if step.kind in ("tool", "aside") or step.parent in inside:
            inside.add(step)
    speakers = [step for step in steps if step.message]
    outside = [step for step in speakers if step not in inside]
    last = max(reversed(outside or speakers), key=lambda step: step.span.end, default=None)
    if outside and last and last.message and not last.message.calls:
        return last.message.text, last
    # The run ended in a tool, or the trace has no messages: the outermost result is the answer.
    results = [
        step for step in steps if step.kind == "agent" and step.result and step not in inside
    ]
    if results:
        return max(results, key=lambda step: step.span.end).result, None
    return (last.message.text or None, last) if last and last.message else (None, None)
