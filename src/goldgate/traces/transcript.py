"""What happened in a trial, in order. Checks, judges and reports all read this one account."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from goldgate.records import Document, Remark, Reply, ToolCall, Trial, Turn, total_usage

END = "[END]"
"""A simulated user ends the conversation with this mark, alone or after some last words."""


class Step(Struct, omit_defaults=True):
    kind: Literal["system", "user", "assistant", "tool", "documents"]
    turn: int
    content: Any = None
    """A message's text or JSON value."""
    call: ToolCall | None = None
    documents: Sequence[Document] = ()
    is_given: bool = False
    """This marks an earlier answer in the case's input, which the agent did not say."""
    is_output: bool = False
    """This marks the message that is its turn's output."""


class Asked(Protocol):
    """A case, as it is run or as a report has it."""

    @property
    def input(self) -> Any: ...

    @property
    def turns(self) -> Sequence[Turn]: ...


def transcript(case: Asked, reply: Reply) -> list[Step]:
    """The steps from the case's input to the output, or as far as a trial with no reply got."""
    answered = not isinstance(reply, Trial) or reply.replied
    if not isinstance(reply, Trial) or not (reply.turns or case.turns):
        return list(_steps(case.input, reply, 1, answered, is_whole=True))
    # A turn that the case does not script has the user's message as its first remark.
    inputs = [turn.input for turn in case.turns] or [case.input]
    steps: list[Step] = []
    for index, each in enumerate(reply.turns if answered else [*reply.turns, reply]):
        asked = inputs[index] if index < len(inputs) else None
        steps += _steps(asked, each, index + 1, each is not reply, is_whole=False)
    return steps


def whole_conversation(inputs: Sequence[Any], replies: Sequence[Reply]) -> Reply:
    """The last reply, with the steps, tokens and time of all turns."""
    calls: list[ToolCall] = []
    documents: list[Document] = []
    remarks: list[Remark] = []
    for number, (asked, reply) in enumerate(zip(inputs, replies, strict=True), 1):
        remarks.append(Remark("user", asked, len(calls)))
        for step in _steps(None, reply, number, number < len(replies), is_whole=False):
            if step.call:
                calls.append(replace(step.call, turn=number))
            elif step.documents:
                documents += step.documents
                remarks.append(Remark("retriever", len(step.documents), len(calls)))
            elif step.kind == "assistant":
                remarks.append(Remark("assistant", step.content, len(calls)))
    times = [reply.latency_s for reply in replies if reply.latency_s is not None]
    return replace(
        replies[-1],
        output=_last_answer(inputs, replies),
        tool_calls=calls if any(reply.reports_tools for reply in replies) else (),
        documents=documents if any(reply.documents != () for reply in replies) else (),
        remarks=remarks,
        usage=total_usage(reply.usage for reply in replies),
        truncated=any(reply.truncated for reply in replies),
        latency_s=sum(times) if len(times) == len(replies) else None,
        first_token_s=replies[0].first_token_s,
        text_doubt=_first_doubt(reply.text_doubt for reply in replies),
        calls_doubt=_calls_doubt(replies),
        usage_doubt=_usage_doubt(replies),
    )


def agent_messages(reply: Reply) -> list[Any]:
    """Return all that the agent said, in the order of its transcript's steps."""
    remarks = [remark for remark in reply.remarks if remark.role == "assistant"]
    messages = [remark.content for remark in remarks]
    if any(remark.is_output and remark.content == reply.output for remark in remarks):
        return messages
    output = reply.output
    asked = [remark.content for remark in reply.remarks if remark.role == "user"]
    if asked and last_words(asked[-1]) and isinstance(output, str):
        # Such an output begins with the answer before it, which is listed already.
        for earlier in reversed(messages):
            if output.startswith(f"{earlier}\n\n"):
                output = output.removeprefix(f"{earlier}\n\n")
                break
    return [*messages, output]


def last_words(message: Any) -> str | None:
    """Return what a simulated user said as they left, or None if this message does not leave."""
    if isinstance(message, str) and message.endswith(END):
        return message.removesuffix(END).strip()
    return None


def _last_answer(inputs: Sequence[Any], replies: Sequence[Reply]) -> Any:
    """Return the output that the checks of a whole conversation read.

    A user's last words may be a confirmation or only thanks, and nothing in them says which. So the
    answer that made the user leave and the reply to those words count as one answer.
    """
    is_simulated = Remark("user", inputs[-1]) in replies[-1].remarks[:1]
    if len(replies) > 1 and is_simulated and last_words(inputs[-1]):
        before, after = replies[-2].output, replies[-1].output
        if isinstance(before, str) and isinstance(after, str):
            return f"{before}\n\n{after}"
    return replies[-1].output


def _calls_doubt(replies: Sequence[Reply]) -> str | None:
    """Return why a conversation's calls may be incomplete, or None.

    Where other turns list their calls, a turn that tells nothing of its steps may have lost them,
    as when the agent catches an error and returns a bare apology.
    """
    doubt = _first_doubt(reply.calls_doubt for reply in replies)
    if doubt or not any(reply.reports_tools for reply in replies):
        return doubt
    is_traced = any(reply.trace is not None for reply in replies)
    for number, reply in enumerate(replies, 1):
        states_its_steps = reply.documents != () and not is_traced
        if not reply.reports_tools and not states_its_steps:
            return f"turn {number} reported no calls; return its trace, or `tool_calls=[]` for none"
    return None


def _usage_doubt(replies: Sequence[Reply]) -> str | None:
    """Return why a conversation's tokens may be too few, as when only some turns count theirs."""
    doubt = _first_doubt(reply.usage_doubt for reply in replies)
    silent = [number for number, reply in enumerate(replies, 1) if reply.usage is None]
    if doubt is None and 0 < len(silent) < len(replies):
        return f"turn {silent[0]} reported no tokens; return `usage=Usage(0, 0, 0)` if it used none"
    return doubt


def _first_doubt(doubts: Iterable[str | None]) -> str | None:
    return next(filter(None, doubts), None)


def _steps(asked: Any, reply: Reply, turn: int, answered: bool, is_whole: bool) -> Iterator[Step]:
    remarks = list(reply.remarks)
    if remarks and remarks[0].role == "user" and not remarks[0].after:
        asked = remarks.pop(0).content
    yield from _opening(asked, turn)
    made = found = 0
    for remark in remarks:
        yield from (Step("tool", turn, call=call) for call in reply.tool_calls[made : remark.after])
        made = max(made, remark.after)
        if remark.role != "retriever":
            turn += remark.role == "user" and is_whole
            yield Step(remark.role, turn, remark.content, is_output=remark.is_output)
        elif documents := reply.documents[found : found + int(remark.content)]:
            found += len(documents)
            yield Step("documents", turn, documents=documents)
    yield from (Step("tool", turn, call=call) for call in reply.tool_calls[made:])
    if reply.documents[found:]:
        yield Step("documents", turn, documents=reply.documents[found:])
    if answered and not any(remark.is_output for remark in remarks):
        yield Step("assistant", turn, reply.output, is_output=True)


def is_chat(input: Any) -> bool:
    """Return True if an input is a list of messages."""
    if not isinstance(input, list) or not input:
        return False
    return all(isinstance(each, dict) and "role" in each for each in input)


def _opening(asked: Any, turn: int) -> Iterator[Step]:
    """An input that is a list of messages gives a step for each. Its calls are not the trial's."""
    if not is_chat(asked):
        if asked is not None:
            yield Step("user", turn, asked)
        return
    for each in asked:
        rest = {key: value for key, value in each.items() if key != "role" and value is not None}
        kind: Any = each["role"] if each["role"] in ("user", "assistant") else "system"
        content = rest["content"] if rest.keys() == {"content"} else rest
        yield Step(kind, turn, content, is_given=kind == "assistant")
