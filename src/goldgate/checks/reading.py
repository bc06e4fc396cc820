"""Read a reply's text as a person does, without escapes, colour codes, LaTeX or Markdown."""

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
# These tags map to what they show. Others stay, since `<answer>` and `List<String>` are no markup.
_TAGS = {
    **dict.fromkeys(["a", "b", "i", "u", "em", "strong", "span", "code", "mark", "sub"], ""),
    **dict.fromkeys(["br", "/p", "p", "div", "ul", "ol", "h1", "h2", "h3", "h4"], "\n"),
    "li": "\n• ",
    "/li": "",
    "sup": "^",
    "/sup": "",
}
# Markdown does not close bold between a Chinese full stop and the next word.
_STRAY_BOLD = r"\*\*(?:(?<=[^\x00-\x7f]\*\*)|(?=[^\x00-\x7f]))"
_COLOUR = r"\x1b\[[0-9;:]*+[mK]"
_DEEPEST = 20


def unescaped(text: str) -> str:
    """Undo JSON's escapes wherever they stand, since the JSON around them may be cut off."""
    if "\\" not in text:
        return text
    return re.sub(_ESCAPES, lambda found: json.loads(f'"{found[0]}"'), text)


def as_read(text: str) -> str:
    """Return what the text shows. Its lines stay apart, and a plain text comes back as it is."""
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
    if "-\n" in text:  # A word with a hyphen was wrapped there.
        text = re.sub(r"-(?<=\w-)\n(?=\w)", "-", text)
    return text


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    # These rules would hide text: an indented line, a line of HTML, and `[Answer]: 42`.
    hiding = ["code", "html_block", "reference"]
    return MarkdownIt("commonmark", {"maxNesting": _DEEPEST}).disable(hiding)


@lru_cache(maxsize=1)  # The checks of a trial read the same text, one after another.
def _rendered(text: str, is_fenced: bool = False) -> str:
    blocks = _parser().parse(text)
    if any(block.level >= _DEEPEST - 1 for block in blocks):  # The parser drops what lies deeper.
        blocks = _parser().parseInline(text)
    shown = []
    for at, block in enumerate(blocks):
        if block.type == "inline":
            shown += [_inline(block), "\n\n"]
        elif block.type == "fence":
            shown += [_fenced(block, is_nested=is_fenced), "\n\n"]
        elif block.type == "list_item_open" and block.info:
            shown.append(f"{block.info}{block.markup} ")  # The reply `42.` is such an item.
        elif block.type == "list_item_open" and blocks[at - 1].type == "list_item_close":
            shown.append("• ")
    return "".join(shown).strip()


def _fenced(block: Token, is_nested: bool) -> str:
    """Read what is inside a code fence, since models fence JSON and Markdown as well as code."""
    content = block.content
    names_language = content and re.fullmatch(r"[\w+#-]*", block.info.strip())
    if not names_language:
        content = f"{block.info}\n{content}"
    if is_nested:
        return _inline(_parser().parseInline(content)[0])
    return _rendered(content, True)


def _inline(block: Token) -> str:
    """Return the text of one paragraph or heading, without its emphasis, links and tags."""
    tokens = [token for token in block.children or () if token.type != "text" or token.content]
    shown = []
    before = " "
    in_citation = False
    for at, token in enumerate(tokens):
        after = ""
        if at + 1 < len(tokens):
            after = tokens[at + 1].content
        piece = token.content
        if token.type == "text":
            piece = re.sub(_STRAY_BOLD, "", piece)
        elif token.type in ("softbreak", "hardbreak"):
            piece = "\n"
        elif token.type == "html_inline":
            piece = _tag_as_text(piece)
        elif token.type == "link_open" and after.isdecimal() and not before.isspace():
            # The brackets keep a citation's digits apart from a number before them.
            piece, in_citation = "[", True
        elif token.type == "link_close" and in_citation:
            piece, in_citation = "]", False
        elif token.tag in ("em", "strong") and re.fullmatch(r"[A-Za-z\d)]\d", before + after[:1]):
            piece = token.markup  # 2*3*4 is a product.
        if piece:
            shown.append(piece)
            before = piece[-1]
    return "".join(shown)


def _tag_as_text(html: str) -> str:
    tag = re.match(r"<(/?(\w+))[\s/>]", html.lower())
    if tag is None:
        return html
    with_slash, name = tag.groups()
    return _TAGS.get(with_slash, _TAGS.get(name, html))
