"""skill-bench's JSON files, read as it reads them, and so that an error in one has a line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import reduce
from operator import getitem
from pathlib import Path

from goldgate.errors import InputError
from goldgate.system.files.document import Document, KeyPath, parse_yaml
from goldgate.system.files.json import parse_json
from goldgate.system.files.text import read_text

# Strings are matched too, so that the `//` of a URL starts no comment.
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(//[^\n]*|/\*.*?(?:\*/|\Z))', re.DOTALL)


class _JsonDocument(Document):
    def line(self, path: KeyPath) -> int | None:
        # JSON is YAML, whose reader knows lines but is too slow to use where nothing is wrong.
        if self.file and not self.lines:
            with suppress(InputError):
                self.lines = parse_yaml(_without_comments(self.file).replace("\t", " ")).lines
        return super().line(path)


def read_document(path: Path) -> Document:
    if not (text := _without_comments(path)).strip():
        raise InputError("it is empty", "write a JSON object in it, or delete it", path)
    try:
        return _JsonDocument(path, parse_json(text))
    except InputError as error:
        raise error.at(path) from None


def _without_comments(path: Path) -> str:
    """Ruby's JSON parser takes comments, so files that were written for it may have them."""

    def blank(found: re.Match[str]) -> str:
        return " " + "\n" * found[1].count("\n") if found[1] else found[0]

    return _STRING_OR_COMMENT.sub(blank, read_text(path))


def near_misses(keys: Iterable[str], known: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each unknown key that looks like a known one. Any other may be another tool's own."""
    for key in keys:
        if key not in known and (near := get_close_matches(key.lower(), known, 1, cutoff=0.85)):
            yield key, near[0]


def refuse_misspelt_keys(document: Document, known: Sequence[str], at: KeyPath = ()) -> None:
    for key, near in near_misses(reduce(getitem, at, document.data), known):
        raise document.error((*at, key), f"unknown key `{key}`", f"did you mean `{near}`?")
