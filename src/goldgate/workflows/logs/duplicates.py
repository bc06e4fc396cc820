"""Find an input's near-duplicate among very many, in about constant time.

Two inputs are near-duplicates if their wordings are equal. They also are if their questions are
85% alike and at most 20 edits apart, the ends of their contexts are 85% alike, and they have the
same kind and number of English negations. Past 2,000 inputs, only those that share a hashed pair
of words are compared, so a few near-duplicates stay apart.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from hashlib import blake2b
from heapq import nsmallest
from itertools import pairwise
from string import digits, punctuation
from typing import NamedTuple
from zlib import crc32

import regex
from rapidfuzz.distance import Indel
from rapidfuzz.process import extract_iter

from goldgate.checks.words import fold
from goldgate.workflows.logs.masking import Masker

NEAR = 0.85
# Inputs that share a long template are alike by any ratio, so few characters may differ as well.
_MOST_EDITS = 20
_LONGEST = 600
_CONTEXT = 240
_ALL_COMPARED = 2000
_SIGNS = 4
_PER_SIGN = 12
_PLAIN = bytes.maketrans(f"{punctuation}{digits}".encode(), b" " * len(punctuation) + b"0" * 10)
_NO_WORD = regex.compile(r"\W+")  # Unlike `re`, it keeps the vowel signs of Hindi and Thai.
_NUMBER = re.compile("0(?: ?0)+")
_NEGATION = re.compile(r"\b(?:no|not|never|t|dont|cant|cannot|without)\b")


class Wording(NamedTuple):
    """This is an input without its case, punctuation, figures and personal data."""

    question: str
    context: str
    """The end of what was said before it."""


def wording_of(question: str, earlier: Sequence[str]) -> Wording:
    words = _words(question) or question.strip()
    if len(words) > _LONGEST:  # Memory stays small, and only an equal text is as good as equal.
        mark = blake2b(words.encode(errors="replace"), digest_size=32).hexdigest()
        words = f"{words[: _LONGEST // 2]} {mark} {words[-_LONGEST // 2 :]}"
    before = " ".join(text[-2 * _CONTEXT :] for text in earlier[-3:])[-2 * _CONTEXT :]
    return Wording(words, _words(before)[-_CONTEXT:])


def _words(text: str) -> str:
    text = fold(_masker.text(text))
    if not text.isascii():
        text = _NO_WORD.sub(" ", text)
    plain = " ".join(text.encode(errors="replace").translate(_PLAIN).decode().split())
    return _NUMBER.sub("0", plain) if "0" in plain else plain


class NearDuplicates:
    """A small log is compared in full, and a large one where inputs share a pair of words."""

    def __init__(self) -> None:
        self.wordings: list[Wording] = []
        self._equal: dict[Wording, int] = {}
        self._kinds: dict[Hashable, int] = {}
        self._first: defaultdict[int, dict[int, str]] = defaultdict(dict)
        self._by_sign: dict[int, tuple[int, ...]] = {}

    def find(self, wording: Wording, kind: Hashable = None) -> int | None:
        """Return the index of an input that is the same, or nearly so and of the same kind."""
        if (index := self._equal.get(wording)) is not None:
            return index
        block, question = self._block(wording, kind), wording.question
        known = self._first[block]
        if len(self.wordings) > _ALL_COMPARED:
            signed = (self._by_sign.get(sign, ()) for sign in _signs(wording, block))
            known = {at: self.wordings[at].question for each in signed for at in each}
        most = min(_MOST_EDITS, int(2 * len(question) * (1 - NEAR) / NEAR))
        for other, _, at in extract_iter(question, known, scorer=Indel.distance, score_cutoff=most):
            if _are_near(question, other) and _are_near(wording.context, self.wordings[at].context):
                return int(at)
        return None

    def add(self, wording: Wording, kind: Hashable = None) -> int:
        index, block = len(self.wordings), self._block(wording, kind)
        self.wordings.append(wording)
        self._equal.setdefault(wording, index)
        if index <= _ALL_COMPARED:
            self._first[block][index] = wording.question
        for sign in _signs(wording, block):
            if len(known := self._by_sign.get(sign, ())) < _PER_SIGN:
                self._by_sign[sign] = (*known, index)
        return index

    def _block(self, wording: Wording, kind: Hashable) -> int:
        """`I want to cancel` is nothing like `I do not want to cancel`."""
        key = kind, len(_NEGATION.findall(wording.question))
        return self._kinds.setdefault(key, len(self._kinds))


def _are_near(text: str, other: str) -> bool:
    return text == other or Indel.normalized_similarity(text, other, score_cutoff=NEAR) > 0


def _signs(wording: Wording, block: int) -> list[int]:
    """Return the least hashes of its pairs of words. A near-duplicate shares some (MinHash)."""
    text = wording.question
    if len(text) <= 30:
        text = " ".join(reversed(wording))[-90:]
    words = text.encode(errors="replace").split()
    if len(words) < 3:  # As in a script without spaces.
        words = [text[at : at + 2].encode(errors="replace") for at in range(len(text))]
    hashes = {crc32(second, crc32(first)) for first, second in pairwise(words)}
    return [each | block << 32 for each in nsmallest(_SIGNS, hashes)]


_masker = Masker()
