"""What a judge is shown of a trial: the input, the steps in their order, and the reply."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from goldgate.checks.judged.forms import Form
from goldgate.checks.judged.images import set_images_apart, without_media
from goldgate.checks.judged.judge import Judge, Judgement, T
from goldgate.providers.images import with_images
from goldgate.providers.templates import as_text
from goldgate.records import CheckResult, GoldenExample, Reply, ToolCall
from goldgate.system.redaction import redact_known
from goldgate.system.shortening import fair_share
from goldgate.traces.transcript import Step, transcript

_ON_STEPS = (
    "The transcript has what happened on the way to the reply, in order, as one JSON object a "
    "line: messages, tool calls with their results or errors, and retrieved documents."
)
_LEAST_ROOM = 2000
_SHORTEST_LINE = 200


class Material(NamedTuple):
    texts: dict[str, str]
    """This maps the name of each tag to its text."""
    images: list[str]
    left_out: int = 0
    """This many characters of the transcript are hidden from the judge, media included."""
    is_cut: bool = False
    """This is set if some of the transcript's text did not fit."""

    async def put_to(self, judge: Judge, task: str, form: Form[T]) -> Judgement[T]:
        if "transcript" in self.texts:
            task = f"{task}\n\n{_ON_STEPS}"
        return await judge.ask(task, self.texts, form, self.images)

    def noted(self, result: CheckResult) -> CheckResult:
        if self.left_out:
            result.reason = (
                f"{result.reason} (the transcript was shortened for the judge, "
                f"by {self.left_out:,} characters)"
            )
        return result

    def held_to_whole(self, result: CheckResult, must_fail: bool) -> CheckResult:
        """Put in doubt a verdict that counts as a pass, if the judge did not see every step."""
        if self.is_cut and (result.passed or must_fail):
            result.score, result.passed, result.in_doubt = 0.0, False, True
            result.reason = (
                f"the transcript is too long for the judge, by {self.left_out:,} characters, so "
                "a step that breaks the rubric may be hidden; set the judge's `num_ctx` to the "
                "tokens that its model can read"
            )
            return result
        return self.noted(result)


def material_of(
    case: GoldenExample,
    reply: Reply,
    folder: Path,
    room: int,
    given: Mapping[str, str] | None = None,
) -> Material:
    """Gather what the judge sees, with any `given` texts. Shorten the transcript to fit `room`."""
    input = with_images(case.input, folder)
    texts = {"input": as_text(input), **(given or {})}
    steps = _steps_to_show(case, reply)
    if reply.tool_calls and not steps:
        texts["tool_calls"] = as_text([ToolCall(c.name, c.arguments) for c in reply.tool_calls])
    texts, images = set_images_apart(texts | {"reply": reply.text}, input)
    if not steps:
        return Material(texts, images)
    # Secrets are masked first, since half of one is no longer recognised.
    lines = [redact_known(as_text(entry)) for step in steps for entry in _entries(step)]
    room = max(_LEAST_ROOM, room - sum(map(len, texts.values())))
    bare = [without_media(line) for line in lines]
    shown, cut = _within(bare, room)
    media = sum(max(0, len(line) - len(each)) for line, each in zip(lines, bare, strict=True))
    last = {"transcript": "\n".join(shown), "reply": texts.pop("reply")}
    return Material(texts | last, images, cut + media, is_cut=cut > 0)


def _steps_to_show(case: GoldenExample, reply: Reply) -> list[Step]:
    """Return the steps between input and reply, or none if a list of calls would say as much."""
    steps, plain = transcript(case, reply), transcript(case, Reply(reply.output))

    def said(some: Sequence[Step]) -> list[tuple[str, str]]:
        return [(step.kind, as_text(step.content)) for step in some if step.kind != "tool"]

    has_details = any(call.has_outcome or call.turn is not None for call in reply.tool_calls)
    if said(steps) == said(plain) and not has_details:
        return []
    # The input and the reply have tags of their own.
    if said(steps[-1:]) == said(plain[-1:]):
        steps = steps[:-1]
    opening = plain[:-1]
    if steps[: len(opening)] == opening:
        steps = steps[len(opening) :]
    return steps


def _entries(step: Step) -> list[dict[str, Any]]:
    call = step.call
    if call:
        outcome = {"result": call.result, "error": call.error}
        known = {key: value for key, value in outcome.items() if value is not None}
        if call.arguments_doubt:
            known["arguments_are_incomplete"] = True
        return [{"tool": call.name, "arguments": call.arguments} | known]
    if step.kind == "documents":
        return [{"document": each.id, "text": each.text} for each in step.documents]
    return [{step.kind: step.content}]


def _within(lines: list[str], room: int) -> tuple[list[str], int]:
    """Return the lines cut to fit, and how much is gone. The longest lose their middles first."""
    if sum(map(len, lines)) <= room:
        return lines, 0
    cap = fair_share(lines, room)
    if cap >= _SHORTEST_LINE:
        gone = sum(max(0, len(line) - cap) for line in lines)
        return [_without_middle(line, cap) for line in lines], gone
    half = room // _SHORTEST_LINE // 2
    kept, gone = _within([*lines[:half], *lines[-half:]], room)
    dropped = lines[half:-half]
    gap = f"[{len(dropped):,} steps left out]"
    return [*kept[:half], gap, *kept[half:]], gone + sum(map(len, dropped))


def _without_middle(line: str, cap: int) -> str:
    if len(line) <= cap:
        return line
    head = cap * 2 // 3
    return f"{line[:head]}[{len(line) - cap:,} characters left out]{line[head - cap :]}"
