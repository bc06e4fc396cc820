"""Find a phrase in a text, leaving aside the differences that a reader would not count."""

import re
from functools import lru_cache
from itertools import groupby
from typing import Literal
from unicodedata import category, combining, normalize

# Models write typographic quotes and hyphens where people type plain ones.
_TYPOGRAPHY = dict(zip("‘’ʼ“”‐−", "'''\"\"--", strict=True))
_TYPOGRAPHY |= dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
_NUMBER_GOES_ON = re.compile(r"\d|,\d{3}(?!\d)|\.0*[1-9]")
_NUMBER_BEGAN = re.compile(r"(?<=\d)|(?<=\d\.)|(?<=\d,)\d{3}(?!\d)")
_DASH = r"(?<=\d) ?[‒–—] ?(?=\d)|[‒–―]|—(?!\d)"
_MANY_MARKS = r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){32,}+"

_ARTICLES = frozenset({"a", "an", "the"})
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_JOINER = re.compile(r"(?<=[^\W\d])[-.'](?=\w)|(?<=\d)[-'](?=[^\W\d])")
# A decimal point, a minus sign and the ending of C++ or C# change what a word means.
_WORD = re.compile(
    r'(?:(?<![^\s(\["=$])-(?=\d))?'
    r"(?:[^\s!-/:-@\[-`{-~]|(?<=\d)\.(?=\d))+(?:(?:\+\+|#)(?!\w))?"
)
_LIGATURES = {"æ": "ae", "œ": "oe"}
_STROKES = dict(zip("øłđı", "oldi", strict=True))
_LETTERS_OF_THEIR_OWN = "йїўѓќ"
# Korean writes counters, particles and "to be" onto the word before them. Any other ending
# makes another word: 인도 is India, and 인도네시아 is Indonesia.
_KOREAN_ENDING = (
    r"(?:(?<=\d)[년월일개명원세살])?"
    r"(?:에서|에게|으로|부터|까지|보다|처럼|(?<!\d)만|[은는이가을를의에와과도로]){0,2}"
    r"(?:입니다|이에요|예요|이?(?:다|야|고|며|죠|요|라고|라는)|(?:이었|였)(?:다|습니다|어요))? "
)
# Thai and Lao, kana, and Han. As a pattern, these ranges take 3 ms to compile.
_UNSPACED_SCRIPTS = (("\u0e00", "\u0eff"), ("\u3040", "\u30ff"), ("\u3400", "\u9fff"))


def in_form(form: Literal["NFC", "NFD", "NFKC"], text: str) -> str:
    """As `unicodedata.normalize`, which alone takes quadratic time to sort a long run of marks."""

    def in_order(run: re.Match[str]) -> str:
        apart = "".join(normalize("NFKD" if form == "NFKC" else "NFD", each) for each in run[0])
        groups = groupby(apart, lambda each: combining(each) > 0)
        return "".join("".join(sorted(group, key=combining)) for _, group in groups)

    return text if text.isascii() else normalize(form, re.sub(_MANY_MARKS, in_order, text))


def fold(text: str) -> str:
    """The text in one Unicode form and one case."""
    if text.isascii():
        return text.lower()
    text = in_form("NFKC", in_form("NFKC", text).casefold())
    for mark, plain in _TYPOGRAPHY.items():  # Several times quicker than `translate`.
        text = text.replace(mark, plain)
    return text


def fold_further(text: str) -> str:
    """The folded text with one kind of dash, and with the Turkish İ as a plain i."""
    text = fold(text)
    return text if text.isascii() else re.sub(_DASH, "-", text).replace("i\u0307", "i")


def on_one_line(text: str) -> str:
    """Each run of white space as one space, or as none where a script without spaces wraps."""

    def joint(gap: re.Match[str]) -> str:
        sides = text[gap.start() - 1 : gap.start()], text[gap.end() : gap.end() + 1]
        return "" if "\n" in gap[0] and all(map(_is_unspaced, sides)) else " "

    if text.isprintable() and "  " not in text:
        return text
    return re.sub(r"\s{2,}|[^\S ]", joint, text)


def mentions(text: str, phrase: str) -> bool:
    """Whether the phrase is in the text, other than as part of a longer number. Fold both first."""
    start = text.find(phrase)
    while start >= 0:
        cut_before = phrase[:1].isdecimal() and _NUMBER_BEGAN.match(text, start)
        cut_after = phrase[-1:].isdecimal() and _NUMBER_GOES_ON.match(text, start + len(phrase))
        if not (cut_before or cut_after):
            return True
        start = text.find(phrase, start + 1)
    return False


def words_of(text: str) -> list[str]:
    """The text's words, without case, accents or punctuation."""
    return _WORD.findall(_unaccented(_spaced(text)))


def find_answer(text: str, answers: list[str]) -> str | None:
    """The first answer that the text holds as whole words, apart from articles."""
    readings = _readings(text)
    for answer in answers:
        for words in _readings(answer):
            if any(_holds(reading, words) for reading in readings) if words else answer in text:
                return answer
    return None


def _readings(text: str) -> list[list[str]]:
    """Punctuation may part words (Coca-Cola, Coca Cola) or not (U.S., US), so read it both ways."""
    spaced = _spaced(text)
    return [_WORD.findall(each) for each in {spaced, _JOINER.sub("", spaced)}]


def _holds(words: list[str], wanted: list[str]) -> bool:
    # The last word of "vitamin A" is no article.
    dropped = _ARTICLES - {_unaccented(wanted[-1])}
    text, needle = (
        " " + " ".join(word for word in each if _unaccented(word) not in dropped)
        for each in (words, wanted)
    )
    text += " "
    if text.isascii() and needle.isascii():
        return f"{needle} " in text
    bare_text, bare_needle = _unaccented(text), _unaccented(needle)
    ending = re.compile(_KOREAN_ENDING)
    start = bare_text.find(bare_needle)
    while start >= 0:
        end = start + len(needle)
        # An accent may be left out, as in cafe. Another accent makes another word: bán, bàn.
        letters = zip(text[start:end], needle, bare_needle, strict=True)
        if ending.match(text, end) and all(a == b or bare in (a, b) for a, b, bare in letters):
            return True
        start = bare_text.find(bare_needle, start + 1)
    return False


def _spaced(text: str) -> str:
    """The folded text, in which only ASCII's punctuation and spaces part words."""
    text = _THOUSANDS.sub("", fold(text))
    if text.isascii():
        return text
    text = re.sub(r"–(?<![^\s(]–)(?<!\d\s–)(?=\d)", "-", text)
    return in_form("NFC", text.translate({ord(each): _in_words(each) for each in set(text)}))


@lru_cache(maxsize=1 << 14)
def _in_words(character: str) -> str:
    if character.isascii():
        return character
    if "\u0300" <= character <= "\u036f":
        return ""
    if category(character)[0] in "PSZC":
        return " "
    if _is_unspaced(character) and category(character)[0] == "L":
        return f" {character} "
    return _LIGATURES.get(character, character)


def _is_unspaced(character: str) -> bool:
    return any(first <= character <= last for first, last in _UNSPACED_SCRIPTS)


def _unaccented(text: str) -> str:
    """A text of the same length."""
    return text if text.isascii() else "".join(map(_base_letter, text))


@lru_cache(maxsize=1 << 14)
def _base_letter(letter: str) -> str:
    base, *marks = [*normalize("NFD", letter)]
    if letter in _LETTERS_OF_THEIR_OWN or not all("\u0300" <= mark <= "\u036f" for mark in marks):
        return letter
    return _STROKES.get(base, base)
