"""Set a model's reasoning, which it writes between tags, apart from its answer."""

import re

import msgspec

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
    "<|channel|>commentary<|message|>": "<|end|>",
}
# An answer in XML may have an element of this name, so it is reasoning only before the answer.
_LEADING_TAGS = _TAGS | {"<reasoning>": "</reasoning>", "<thoughts>": "</thoughts>"}
# The Harmony format of gpt-oss ends every message with `<|end|>`, not only its reasoning.
_OPENING_OF = {closing: opening for opening, closing in _TAGS.items() if closing != "<|end|>"}
_NEXT_MESSAGE = r"\s*+(?:<\|start\|>assistant)?"
_LEADING = f"{_NEXT_MESSAGE}({'|'.join(map(re.escape, _LEADING_TAGS))})"
_FINAL = rf"(?s){_NEXT_MESSAGE}<\|channel\|>final<\|message\|>(.*?)(?:<\|(?:return|end)\|>|\Z)"


def split_reasoning(text: str) -> tuple[str, str | None]:
    """Return the answer, and any reasoning. A block that never ends leaves no answer."""
    if "<" not in text and "THINK]" not in text and "◁" not in text:
        return text, None
    thoughts = []
    position = 0
    leading = re.compile(_LEADING)
    while opened := leading.match(text, position):
        closing = _LEADING_TAGS[opened[1]]
        end = text.find(closing, opened.end())
        if end < 0:
            end = len(text)
        thoughts.append(text[opened.end() : end])
        position = end + len(closing)
    answer = text[position:]
    final = re.match(_FINAL, answer)
    if final:
        answer = final[1].strip()
    for closing, opening in _OPENING_OF.items():
        if closing in answer and not _only_quotes(answer, opening, closing):
            answer = _without_blocks(answer, opening, closing, thoughts)
    if not thoughts:
        return answer, None
    return answer.strip(), "\n\n".join(thought.strip() for thought in thoughts if thought.strip())


def _only_quotes(text: str, opening: str, closing: str) -> bool:
    """Return True if the tag is only named in mid-sentence, or stands in a string of JSON."""
    before, _, after = text.partition(closing)
    if opening not in before and before.endswith(tuple(" `\"'")) and re.match("[ `\"'.,]", after):
        return True
    unfenced = text.strip().removeprefix("```json").strip("`")
    try:
        return isinstance(msgspec.json.decode(unfenced), dict | list)
    except (ValueError, RecursionError):
        return False


def _without_blocks(text: str, opening: str, closing: str, thoughts: list[str]) -> str:
    """Return the text without its blocks of reasoning, and add those to `thoughts`.

    Some templates open the tag in the prompt, and some models think in mid-answer.
    """
    *pieces, last = text.split(closing)
    answer = []
    for piece in pieces:
        said, opened, thought = piece.partition(opening)
        if not opened and not thoughts:
            said, thought = "", piece
        answer.append(said)
        thoughts.append(thought)
    return "".join(answer) + last
