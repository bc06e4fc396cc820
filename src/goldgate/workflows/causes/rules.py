"""A prompt's rules: its list items, the sentences of its other lines, and its code blocks."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_ITEM = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s")
_NO_RULE = re.compile(r"\s*(?:#{1,6}\s.*|</?[\w-]+>|\W*)\s*", re.DOTALL)
_FENCE = re.compile(r"\s*(```|~~~)")
_SENTENCE_END = re.compile(
    r"""(?<!\be\.g)(?<!\bi\.e)(?<!\b[A-Z])(?<!\b[A-Z][a-z])[.!?]["')]?\s+(?=[A-Z])|[。！？](?=\S)"""
)
_WRAPPED_AT = 60


class Rule(NamedTuple):
    line: int
    text: str
    start: int
    end: int
    """These offsets mark what to delete of the prompt."""


def rules_in_suite(text: str, file: Path) -> Iterator[Rule]:
    """Yield the rules of the agents' prompts, and none of the suite's other text.

    Without a setting such as `base_url`, a mutant would call another service.
    """
    from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

    from goldgate.system.files.document import compose

    def under(nodes: Iterable[Node], *keys: str) -> list[Node]:
        pairs = (pair for node in nodes if isinstance(node, MappingNode) for pair in node.value)
        return [value for key, value in pairs if not keys or key.value in keys]

    roots = compose(text, file)
    agents = [*under(roots, "agent"), *under(under(roots, "agents"))]
    for node in dict.fromkeys(under(agents, "system", "prompt")):
        if isinstance(node, ScalarNode) and node.value:
            start, end = node.start_mark.index, node.end_mark.index
            if node.style in ("|", ">"):
                start = text.index("\n", start) + 1
            elif node.style:
                start, end = text.index(node.style, start) + 1, end - 1
            lines = text.count("\n", 0, start)
            for rule in rules_of(text[start:end]):
                yield Rule(lines + rule.line, rule.text, start + rule.start, start + rule.end)


def rules_of(prompt: str) -> Iterator[Rule]:
    for start, end in _blocks(prompt):
        block = prompt[start:end]
        cuts = [] if _ITEM.match(block) or _FENCE.match(block) else _sentence_ends(block)
        for begin, stop in zip([0, *cuts], [*cuts, len(block)], strict=True):
            text, first = " ".join(block[begin:stop].split()), start + begin
            if begin and stop == len(block):  # The line's end stays, for the sentence before.
                begin, stop = len(block[:begin].rstrip()), len(block.rstrip())
            elif stop < len(block):  # And its indentation, for the sentence after.
                begin = max(begin, len(block) - len(block.lstrip()))
            yield Rule(prompt.count("\n", 0, first) + 1, text, start + begin, start + stop)


def _sentence_ends(block: str) -> list[int]:
    """List where sentences end, but not inside a quotation."""
    ends = (found.end() for found in _SENTENCE_END.finditer(block))
    return [end for end in ends if block.count('"', 0, end) % 2 == 0]


def _blocks(prompt: str) -> list[tuple[int, int]]:
    """Return the span of each line with those that go on from it, but for headings and tags."""
    blocks: list[tuple[int, int]] = []
    first = previous = ""
    in_fence = False
    for found in re.finditer(r".+\n?|\n", prompt):
        line, is_fence = found[0], bool(_FENCE.match(found[0]))
        if not (in_fence or is_fence) and _NO_RULE.fullmatch(line):
            previous = ""
            continue
        if in_fence or (previous and not is_fence and _goes_on(first, previous, line)):
            blocks[-1] = (blocks[-1][0], found.end())
        else:
            blocks.append(found.span())
            first = line
        in_fence ^= is_fence
        previous = line
    return blocks


def _goes_on(first: str, previous: str, line: str) -> bool:
    if _ITEM.match(line) or _FENCE.match(previous):
        return False
    if _ITEM.match(first) and line[0].isspace():
        return True
    is_cut = len(previous) > _WRAPPED_AT and previous.rstrip()[-1] not in ".!?:\"'"
    return is_cut and line.lstrip()[0].islower()
