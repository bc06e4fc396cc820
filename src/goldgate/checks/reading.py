"""A reply's text as a person reads it: without escapes, colour codes, LaTeX or Markdown."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# The `\t` of `\times`, `\text` and `\tfrac` is no tab.
_ESCAPES = r'(?:\\(?:u[0-9a-fA-F]{4}|[nr"/\\]|t(?!imes|ext|frac)))++'
_LATEX = [
    (r"\\(?:text(?:bf|it|rm)?|math(?:bf|it|rm)|mbox)\{([^{}]*+)\}", r"\1"),
    (r"(?<=\d)\{([,.])\}|(?<=\d)(,?)\\!", r"\1\2"),
    (r"\\[,;: ]|\\q?quad\b", " "),
    (r"\\(?:times|cdot)(?![a-z])", "×"),
]
_MARKUP = r"[*`]|\]\(|</?[A-Za-z]|&#?\w+;|\\\W|_(?<![^\W_]_)|(?m:^[ \t]*+(?:[#>]|[-+] |~~~))"
# Other tags stay, since `<answer>` and `List<String>` are not formatting.
_TAGS = dict.fromkeys(["a", "b", "i", "u", "em", "strong", "span", "code", "mark", "sub"], "")
_TAGS |= dict.fromkeys(["br", "/p", "p", "div", "ul", "ol", "h1", "h2", "h3", "h4"], "\n")
_TAGS |= {"li": "\n• ", "/li": "", "sup": "^", "/sup": ""}
# Bold that Markdown does not close, as between a Chinese full stop and the next word.
_STRAY_BOLD = r"\*\*(?:(?<=[^\x00-\x7f]\*\*)|(?=[^\x00-\x7f]))"
_COLOUR = r"\x1b\[[0-9;:]*+[mK]"
_DEEPEST = 20


def unescaped(text: str) -> str:
    """The text with JSON's escapes undone, wherever they stand: the JSON may be cut off."""
    if "\\" not in text:
        return text
    return re.sub(_ESCAPES, lambda found: json.loads(f'"{found[0]}"'), text)


def as_read(text: str) -> str:
    """What the text shows. Its lines stay apart, and a plain text comes back as it is."""
    if text.startswith('"'):
        with suppress(ValueError):
            text = json.loads(text)
    if "\\" in text or "{" in text:
        text = unescaped(unescaped(text))  # JSON is often a string inside other JSON.
        for pattern, shown in _LATEX:
            text = re.sub(pattern, shown, text)
    if "\x1b" in text:
        text = re.sub(_COLOUR, "", text)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if re.search(_MARKUP, text):
        text = _rendered(text)
    return re.sub(r"-(?<=\w-)\n(?=\w)", "-", text) if "-\n" in text else text


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    # These rules would hide text: an indented line, a line of HTML, and `[Answer]: 42`.
    hiding = ["code", "html_block", "reference"]
    return MarkdownIt("commonmark", {"maxNesting": _DEEPEST}).disable(hiding)


@lru_cache(maxsize=1)  # The checks of a trial follow each other.
def _rendered(text: str, is_fenced: bool = False) -> str:
    blocks = _parser().parse(text)
    if any(block.level >= _DEEPEST - 1 for block in blocks):  # The parser drops what lies deeper.
        blocks = _parser().parseInline(text)
    shown = []
    for at, block in enumerate(blocks):
        if block.type == "inline":
            shown += [_inline(block), "\n\n"]
        elif block.type == "fence":  # Models fence JSON and Markdown as well as code.
            is_language = block.content and re.fullmatch(r"[\w+#-]*", block.info.strip())
            inner = block.content if is_language else f"{block.info}\n{block.content}"
            read = _inline(_parser().parseInline(inner)[0]) if is_fenced else _rendered(inner, True)
            shown += [read, "\n\n"]
        elif block.type == "list_item_open" and block.info:
            shown.append(f"{block.info}{block.markup} ")  # The reply `42.` is such an item.
        elif block.type == "list_item_open" and blocks[at - 1].type == "list_item_close":
            shown.append("• ")
    return "".join(shown).strip()


def _inline(block: Token) -> str:
    tokens = [each for each in block.children or () if each.type != "text" or each.content]
    shown, closing = [" "], ""
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        before, after = shown[-1][-1], following.content if following else ""
        piece = token.content
        if token.type == "text":
            piece = re.sub(_STRAY_BOLD, "", piece)
        elif token.type in ("softbreak", "hardbreak"):
            piece = "\n"
        elif token.type == "html_inline" and (tag := re.match(r"<(/?(\w+))[\s/>]", piece.lower())):
            piece = _TAGS.get(tag[1], _TAGS.get(tag[2], piece))
        elif token.type == "link_open" and after.isdecimal() and not before.isspace():
            piece, closing = "[", "]"  # A citation, whose digits belong to no number before it.
        elif token.type == "link_close":
            piece, closing = closing, ""
        elif token.tag in ("em", "strong") and re.fullmatch(r"[A-Za-z\d)]\d", before + after[:1]):
            piece = token.markup  # 2*3*4 is a product.
        if piece:
            shown.append(piece)
    return "".join(shown[1:])
