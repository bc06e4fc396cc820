"""From a tree of spans to what the agent did, with each call counted once.

Instrumentation repeats itself. A model call may sit in three nested spans with the same usage, and
a tool call appears in the model's output, in a span of its own and in every later prompt.
"""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, NamedTuple

from goldgate.records import Document, ModelUsage, Remark, Usage, total_usage
from goldgate.system.files.json import digest
from goldgate.traces.calls import Call
from goldgate.traces.completeness import (
    Reading,
    find_doubts,
    of_kind,
    with_ancestors,
    with_descendants,
)
from goldgate.traces.conventions import Operation, read_operation, results_shown_to, steps_shown_to
from goldgate.traces.dialects import Message
from goldgate.traces.endings import is_cut_off
from goldgate.traces.spans import Span
from goldgate.traces.summary import Summary, only_model
from goldgate.traces.values import as_dict

# This many model calls may run at once and still have their twins found, in linear time.
_MOST_AT_ONCE = 64
# A result that opens like this is a run's state, as JSON or as a repr, and was said to nobody.
_STATE = re.compile(r"\s*([\[{(<]|[\w.]+[(=])")


class Nested(NamedTuple):
    operation: Operation
    apart: bool
    """This is True if a tool or an agent lies between, so this is not the outer span's own call."""


@dataclass(slots=True)
class PlacedCall:
    """This has a call, the span that asked for it and the span that ran it. It may lack one."""

    call: Call
    time: int
    asked_by: Operation | None = None
    ran_in: Operation | None = None


def summarize_spans(spans: list[Span], is_live: bool = False) -> Summary:
    """Return what the spans tell, and how complete that is.

    `is_live` says that the spans were heard as they began, so that no export can have lost any.
    """
    operations = _tree(spans)
    if all(operation.kind == "other" for operation in operations):
        return Summary()
    paid, totals = _paid(operations)
    requests = _requests(operations)
    placed = _tool_calls(operations, requests)
    _results_from_prompts(operations, placed)
    steps = {each: steps_shown_to(each.span) for each in operations if each.kind == "model"}
    _set_overlaps(placed, steps)
    calls = [each.call for each in placed]
    answer, answered_by = _answer(operations)
    remarks, documents = _between(operations, requests, placed, answered_by)
    remarks += _unlike_the_answer(operations, answer, len(calls))

    said = [remark.content for remark in remarks if remark.role == "assistant"]
    reading = Reading(
        operations,
        calls,
        steps,
        said=[*said, str(answer), answered_by.text if answered_by else ""],
        answered_by=answered_by,
        unrecorded=_lacking(operations, lambda model: model.message is not None),
        unrequested=_unrequested(operations, placed),
        is_live=is_live,
    )
    doubts = find_doubts(reading)
    usage_by_call = [_model_usage(operation) for operation in paid]
    return Summary(
        tool_calls=[call.as_tool_call() for call in calls],
        answer=answer,
        usage=total_usage(each.usage for each in usage_by_call),
        usage_by_call=usage_by_call,
        model_calls=len(paid) or None,
        model=only_model({operation.model for operation in paid}),
        truncated=bool(answered_by and is_cut_off(answered_by.finish)),
        documents=documents,
        remarks=remarks,
        text_doubt=doubts.text,
        calls_doubt=doubts.calls,
        usage_doubt=doubts.lost_spans or _uncounted(operations, totals),
        has_nested_calls=_has_nested_calls(operations, placed),
    )


def _has_nested_calls(operations: list[Operation], placed: list[PlacedCall]) -> bool:
    in_tools = with_descendants(operations, of_kind("tool"))
    spans = (each.ran_in or each.asked_by for each in placed)
    return any(operation and operation.parent in in_tools for operation in spans)


def _model_usage(operation: Operation) -> ModelUsage:
    thoughts = Usage(output_tokens=operation.thought_tokens, cost_usd=0.0)
    usage = total_usage([operation.usage, thoughts]) or Usage()
    return ModelUsage(operation.model, usage)


def _uncounted(operations: list[Operation], totals: set[Operation]) -> str | None:
    """Return a doubt if a model call has no tokens, none below it, and none of `totals` above."""
    counted = with_descendants(operations, totals.__contains__)
    counted |= with_ancestors(operations, _has_usage)
    for model in _lacking(operations, _has_usage):
        if model not in counted:
            return f"the span `{model.span.name:.60}` counts no tokens; have it record its usage"
    return None


def _has_usage(operation: Operation) -> bool:
    """Return True if a span counts tokens. Libraries write 0 for counts that they never got."""
    return operation.tokens != (0, 0)


def _lacking(operations: list[Operation], has: Callable[[Operation], bool]) -> list[Operation]:
    """Return the model calls for which none of the spans that record them has something.

    One call may be recorded by spans inside one another, or by two libraries side by side.
    """
    in_asides = with_descendants(operations, of_kind("aside"))
    nesting = _nesting(operations, lambda operation: operation.kind == "model")
    covered = {model for model in nesting if has(model)}
    having = sorted(covered, key=lambda model: model.span.start)
    lacking = []
    for model, inner in nesting.items():
        # A request that failed, and was perhaps sent again, has no output to record.
        close = [each.operation for each in inner if not each.apart]
        answered = [each for each in close if not each.failed]
        if model in covered and len(answered) == 1:
            covered.add(answered[0])
        if model in covered or close or model in in_asides:
            continue
        if model.failed and not model.tokens[1]:
            continue
        at = bisect_left(having, model.span.start, key=lambda other: other.span.start)
        nearby = having[max(at - _MOST_AT_ONCE, 0) : at + _MOST_AT_ONCE]
        alike = [other for other in nearby if model.tokens in (other.tokens, (0, 0))]
        if not any(_is_twin(other, model) or _is_twin(model, other) for other in alike):
            lacking.append(model)
    return lacking


def _unrequested(operations: list[Operation], placed: list[PlacedCall]) -> list[Operation]:
    """Return the tool spans that have a request's id, though no model's output has the request."""
    if not any(operation.kind == "model" for operation in operations):
        return []
    in_tools = with_descendants(operations, of_kind("tool"))
    requested = {each.call.id for each in placed if each.asked_by}
    return [
        each.ran_in
        for each in placed
        if each.ran_in and each.ran_in.parent not in in_tools
        if each.call.id and each.call.id not in requested
    ]


def shows_its_end(spans: list[Span]) -> bool:
    """Return True if there are spans, and all of them lie under roots that have finished.

    A model's or a tool's span with no parent is one step, and says nothing of the steps after it.
    """
    tops = [operation for operation in _tree(spans) if not operation.parent]
    for top in tops:
        is_root = not top.span.parent_id or top.span.has_remote_parent
        # An export that gives no ends at all counts its spans as ended, so the time must show it.
        has_finished = top.span.has_ended and top.span.end > top.span.start
        if not (is_root and has_finished and top.kind in ("agent", "other")):
            return False
    return bool(tops)


def _tree(spans: list[Span]) -> list[Operation]:
    """Return the operations, each after its parent. One in a cycle counts as a root."""
    operations = {span.key: read_operation(span) for span in spans}
    ordered: dict[Operation, None] = {}
    for operation in operations.values():
        lineage: dict[Operation, None] = {}
        while operation not in ordered and operation not in lineage:
            lineage[operation] = None
            parent = operations.get((operation.span.key[0], operation.span.parent_id))
            if parent and parent not in lineage:
                operation.parent, operation = parent, parent
        ordered.update(dict.fromkeys(reversed(lineage)))
    return list(ordered)


def _nesting(
    operations: list[Operation], counts: Callable[[Operation], Any]
) -> dict[Operation, list[Nested]]:
    """Map each operation that counts to the nearest ones below it that count too."""
    below: dict[Operation, list[Nested]] = {}
    above: dict[Operation | None, tuple[Operation | None, bool]] = {None: (None, False)}
    for operation in operations:
        outer, apart = above[operation.parent]
        if counts(operation):
            below[operation] = []
            above[operation] = operation, False
            if outer:
                below[outer].append(Nested(operation, apart))
        else:
            above[operation] = outer, apart or operation.kind in ("tool", "agent", "aside")
    return below


def _paid(operations: list[Operation]) -> tuple[list[Operation], set[Operation]]:
    """Return the operations whose usage is no repeat, and no total, of the usage below them.

    Also return those whose counts cover the model calls below them that have none.
    """
    nesting = _nesting(operations, _has_usage)
    innermost = [
        operation for operation, inner in nesting.items() if not _repeats(operation, inner)
    ]
    once = _without_twins(innermost, lambda operation: operation.tokens)
    unstated = _unstated(operations, innermost)
    return [*once, *unstated.values()], {*innermost, *unstated}


def _unstated(operations: list[Operation], paid: list[Operation]) -> dict[Operation, Operation]:
    """Map each total that has tokens left over to a model call with no counts, which gets them."""
    sums = {operation: operation.tokens for operation in paid}
    counted = set(paid)
    silent: dict[Operation, Operation] = {}
    found = {}
    for operation in reversed(operations):
        below, own = sums.get(operation, (0, 0)), operation.tokens
        if operation.kind == "model" and own == below == (0, 0):
            silent.setdefault(operation, operation)
        elif operation in counted:
            silent.pop(operation, None)
        elif operation in silent and own != below and own[0] >= below[0] and own[1] >= below[1]:
            found[operation] = silent.pop(operation)
            found[operation].usage = Usage(own[0] - below[0], own[1] - below[1])
            below = own
        if operation.parent:
            above = sums.get(operation.parent, (0, 0))
            sums[operation.parent] = above[0] + below[0], above[1] + below[1]
            if operation in silent:
                silent.setdefault(operation.parent, silent[operation])
    return found


def _repeats(operation: Operation, inner: list[Nested]) -> bool:
    """Return True if an operation's usage is that of the ones below it, which get its details."""
    if not inner or operation.kind != "model":
        return bool(inner)
    own = operation.tokens
    close = [each.operation for each in inner if not each.apart]
    for nested in close:
        if nested.usage and operation.usage and _same_call(own, nested.tokens):
            nested.model = nested.model or operation.model
            if nested.usage.output_tokens == own[1]:
                nested.thought_tokens = nested.thought_tokens or operation.thought_tokens
            if nested.usage.input_tokens == own[0] and not nested.usage.cached_input_tokens:
                nested.usage.cached_input_tokens = operation.usage.cached_input_tokens
            if nested.usage.cost_usd is None:
                nested.usage.cost_usd = operation.usage.cost_usd
            return True
    for group in (close, [each.operation for each in inner]):
        total = sum(each.tokens[0] for each in group), sum(each.tokens[1] for each in group)
        if len(group) > 1 and own == total:
            return True
    return False


def _same_call(outer: tuple[int, int], inner: tuple[int, int]) -> bool:
    # Libraries differ on whether cached tokens are input, so equal output is enough.
    return outer == inner or outer[1] == inner[1] > 0


def _without_twins(
    operations: list[Operation], content: Callable[[Operation], Hashable]
) -> list[Operation]:
    """Drop a span that a second library recorded, side by side, for the same response."""
    kept = []
    latest: dict[Hashable, deque[Operation]] = defaultdict(lambda: deque(maxlen=_MOST_AT_ONCE))
    for operation in sorted(
        operations, key=lambda operation: (operation.span.start, -operation.span.end)
    ):
        alike = latest[content(operation)]
        if not any(_is_twin(other, operation) for other in alike):
            kept.append(operation)
            alike.append(operation)
    return kept


def _is_twin(outer: Operation, inner: Operation) -> bool:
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


def _tool_calls(
    operations: list[Operation], requests: list[tuple[Operation, Call]]
) -> list[PlacedCall]:
    """Return each call that ran or was asked for, in the order of starting."""
    runs = _runs(operations)
    run_of = _pair([call for _, call in requests], [call for _, call in runs])
    placed = [PlacedCall(call, operation.span.start, ran_in=operation) for operation, call in runs]
    previous: PlacedCall | None = None
    for index, (model, request) in enumerate(requests):
        if index in run_of:
            current = placed[run_of[index]]
            _complete(current.call, request)
        else:
            # A call with no span keeps its place among those of its message.
            current = PlacedCall(request, model.span.start)
            if previous and previous.asked_by is model:
                current.time = previous.time
            placed.append(current)
        current.asked_by = model
        previous = current
    named = [each for each in placed if each.call.name]
    return sorted(named, key=lambda each: each.time)


def _complete(run: Call, request: Call) -> None:
    """Give a tool span's call what only the model's request for it recorded."""
    run.id = run.id or request.id
    run.name = run.name or request.name
    is_known = as_dict(run.arguments) and not run.arguments_doubt
    if not is_known and request.arguments is not None:
        run.arguments, run.arguments_doubt = request.arguments, request.arguments_doubt


def _set_overlaps(placed: list[PlacedCall], steps: dict[Operation, list[Message]]) -> None:
    """Tell each call how many of those after it were asked for before it had returned.

    A model has asked without knowing a result if it began before that result came, or if it asked
    for both calls in one message. Clocks may differ, so a prompt that shows a result outweighs the
    time of the tool's span.
    """
    uses_of_id = Counter(each.call.id for each in placed)
    first_shown: dict[str, float] = defaultdict(lambda: math.inf)
    for model, messages in steps.items():
        for result in chain.from_iterable(message.results for message in messages):
            if result.id and uses_of_id[result.id] == 1:
                first_shown[result.id] = min(first_shown[result.id], model.span.start)
    asked = [each.asked_by.span.start if each.asked_by else each.time for each in placed]
    earliest_from = list(accumulate(reversed(asked), min))[::-1]
    last_of_message = {each.asked_by: at for at, each in enumerate(placed) if each.asked_by}
    for at, each in enumerate(placed):
        last = last_of_message[each.asked_by] if each.asked_by else at
        if each.ran_in:
            span = each.ran_in.span
            returned = min(span.end if span.has_ended else math.inf, first_shown[each.call.id])
            last = max(last, bisect_left(earliest_from, returned) - 1)
        each.call.overlaps = last - at


def _results_from_prompts(operations: list[Operation], placed: list[PlacedCall]) -> None:
    """Settle each call whose span has no result, or that has no span, from a later prompt."""
    due = deque(each for each in placed if not each.call.has_outcome)
    waiting: list[Call] = []
    models = (each.span for each in operations if each.kind == "model")
    for span in sorted(models, key=lambda span: span.start):
        while due and due[0].time < span.start:
            waiting.append(due.popleft().call)
        if not waiting:
            continue
        # A prompt repeats the earlier results, so the newest go to the newest calls.
        for result in reversed(results_shown_to(span)):
            for call in reversed(waiting):
                fits = call.id == result.id if call.id and result.id else call.name == result.name
                if fits and not call.has_outcome:
                    result.settle(call)
                    break
        waiting = [call for call in waiting if not call.has_outcome][-_MOST_AT_ONCE:]


def _between(
    operations: list[Operation],
    requests: list[tuple[Operation, Call]],
    placed: list[PlacedCall],
    answered_by: Operation | None,
) -> tuple[list[Remark], list[Document] | None]:
    """Place among the calls what models said on the way to the answer, and what was retrieved."""
    times = [each.time for each in placed]
    retrievers = _retrievers(operations)
    speakers = {model for model, _ in requests}
    remarks = []
    for operation in sorted([*retrievers, *speakers], key=lambda each: each.span.start):
        if operation.documents:
            # A retriever that a tool runs starts no earlier than that tool.
            after = bisect_left(times, operation.span.start + 1)
            remarks.append(Remark("retriever", len(operation.documents), after))
            continue
        after = bisect_left(times, operation.span.start)
        for text in (*operation.earlier_texts, operation.text):
            if text:
                remarks.append(Remark("assistant", text, after))
    if answered_by and answered_by not in speakers:
        remarks += [Remark("assistant", text, len(times)) for text in answered_by.earlier_texts]
    documents = [document for each in retrievers for document in each.documents or ()]
    return remarks, documents or None


def _retrievers(operations: list[Operation]) -> list[Operation]:
    """Return the outermost spans that have documents. A reranker replaces those that it read."""
    nesting = _nesting(operations, lambda operation: operation.documents)
    inner = {each.operation for below in nesting.values() for each in below}
    found: list[Operation] = []
    for operation in sorted(nesting.keys() - inner, key=lambda each: each.span.start):
        if operation.reranks:
            kept = _contents(operation)
            found = [each for each in found if kept.isdisjoint(_contents(each))]
        found.append(operation)
    return found


def _contents(operation: Operation) -> set[str]:
    return {document.text or document.id for document in operation.documents or ()}


def _runs(operations: list[Operation]) -> list[tuple[Operation, Call]]:
    """Return the tool spans, without those that only repeat the span around them."""
    repeats = set()
    for operation, inner in _nesting(operations, lambda operation: operation.call).items():
        for nested, apart in inner:
            outer, call = operation.call, nested.call
            if apart or not outer or not call or outer.name != call.name:
                continue
            if outer.arguments is None:
                outer.arguments, outer.arguments_doubt = call.arguments, call.arguments_doubt
            if call.arguments in (None, outer.arguments) or (call.id and call.id == outer.id):
                repeats.add(nested)
                if not outer.has_outcome:
                    outer.result, outer.error = call.result, call.error
    runs = [
        (operation, operation.call)
        for operation in operations
        if operation.call and operation not in repeats
    ]
    return sorted(runs, key=lambda run: run[0].span.start)


def _requests(operations: list[Operation]) -> list[tuple[Operation, Call]]:
    """Return the calls in models' outputs, each from the innermost span that shows it."""
    nesting = _nesting(operations, lambda operation: operation.requests)
    asking = [
        operation
        for operation, inner in nesting.items()
        if not any(operation.kind != "model" or not each.apart for each in inner)
    ]
    once = _without_twins(
        asking, lambda operation: digest([each.as_tool_call() for each in operation.requests])
    )
    return [(operation, call) for operation in once for call in operation.requests]


def _pair(requests: list[Call], runs: list[Call]) -> dict[int, int]:
    """Map each request's index to its run's, by id, or else by arguments, or else by name."""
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


def _answer(operations: list[Operation]) -> tuple[Any, Operation | None]:
    """Return the final answer and the span that gave it, or None where no span clearly did.

    The answer is the last thing said outside any tool, since a sub-agent's is not the final one.
    """
    inside = with_descendants(operations, of_kind("tool", "aside"))
    speakers = [operation for operation in operations if operation.text or operation.requests]
    outside = [operation for operation in speakers if operation not in inside]
    last = max(reversed(outside or speakers), key=lambda each: each.span.end, default=None)
    agent = _outermost_agent(operations)
    if last and outside and not last.awaits_tools:
        # A code agent's model asks for tools in its text, and the agent returns what they give.
        ran_after = any(each.call and each.span.start >= last.span.end for each in operations)
        if agent and ran_after and not agent.is_step and _is_plain(agent.result):
            return agent.result, agent
        return last.text, last
    if agent:  # The run ended in a tool, or the trace has no messages.
        return agent.result, agent
    return (last.text or None) if last else None, None


def _outermost_agent(operations: list[Operation]) -> Operation | None:
    """Return the agent or chain outside any tool that was the last to give a result."""
    inside = with_descendants(operations, of_kind("tool", "aside"))
    agents = [each for each in operations if each.kind == "agent" and each not in inside]
    finished = [each for each in agents if each.result or each.result == 0]
    return max(finished, key=lambda each: each.span.end, default=None)


def _is_plain(result: Any) -> bool:
    if isinstance(result, str):
        return not _STATE.match(result)
    return isinstance(result, int | float)


def _unlike_the_answer(operations: list[Operation], answer: Any, after: int) -> list[Remark]:
    """Return as a remark the text that the run returned, if it says more than its model did."""
    agent = _outermost_agent(operations)
    if not agent or not isinstance(agent.result, str) or not _is_plain(agent.result):
        return []
    is_last = all(each.span.end <= agent.span.end for each in operations if each.kind == "model")
    if not is_last or agent.result.strip() in str(answer):
        return []
    return [Remark("assistant", agent.result, after)]
