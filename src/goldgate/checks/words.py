"""Find a text's phrases, words and sentences, ignoring what a reader would not count."""

import re
from functools import lru_cache
from itertools import groupby
from textwrap import wrap
from typing import Literal
from unicodedata import category, combining, normalize

# Models write typographic quotes and hyphens where people type plain ones.
_TYPOGRAPHY = {"‘": "'", "’": "'", "ʼ": "'", "“": '"', "”": '"', "‐": "-", "−": "-"}
_INVISIBLE = "\u00ad\u200b\u2060\ufeff"
_NUMBER_GOES_ON = re.compile(r"\d|,\d{3}(?!\d)|\.0*[1-9]")
_NUMBER_BEGAN = re.compile(r"(?<=\d)|(?<=\d\.)|(?<=\d,)\d{3}(?!\d)")
_DASH = r"(?<=\d) ?[‒–—] ?(?=\d)|[‒–―]|—(?!\d)"
_DASH_AS_MINUS = r"–(?<![^\s(]–)(?<!\d\s–)(?=\d)"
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
_STROKES = {"ø": "o", "ł": "l", "đ": "d", "ı": "i"}
_LETTERS_OF_THEIR_OWN = "йїўѓќ"
# Korean writes counters, particles and "to be" onto the word before them. Any other ending
# makes another word: 인도 is India, and 인도네시아 is Indonesia.
_KOREAN_ENDING = (
    r"(?:(?<=\d)[년월일개명원세살])?"
    r"(?:에서|에게|으로|부터|까지|보다|처럼|(?<!\d)만|[은는이가을를의에와과도로]){0,2}"
    r"(?:입니다|이에요|예요|이?(?:다|야|고|며|죠|요|라고|라는)|(?:이었|였)(?:다|습니다|어요))? "
)
# These are Thai and Lao, kana, and Han. As a pattern, the ranges would take 3 ms to compile.
_UNSPACED_SCRIPTS = (("\u0e00", "\u0eff"), ("\u3040", "\u30ff"), ("\u3400", "\u9fff"))

# The full stop of an initial or a title ends no sentence.
_SENTENCE_END = (
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)\s+(?![a-z])"
    r"|(?<=[。！？])|\n(?![ \t]*[a-z])"
)
_NAME_BREAK = r"[\s_.-]+|(?<=[a-z])(?=[A-Z])"
# Shorter words are too often a letter apart by chance, as `cart` and `card` are.
_SHORTEST_MISSPELT_WORD = 5
_LIST_MARK = r"(?m)^\s*(?:#+|[-*+>]|\d{1,3}[.)])\s+(?:\[[ xX]\]\s+)?"
_LONGEST_SENTENCE = 400


def in_form(form: Literal["NFC", "NFD", "NFKC"], text: str) -> str:
    """Normalize the text to a Unicode form, in time that grows only with its length."""
    if text.isascii():
        return text
    decomposed: Literal["NFD", "NFKD"] = "NFD"
    if form == "NFKC":
        decomposed = "NFKD"

    # `normalize` takes quadratic time to sort a long run of combining marks, so they come sorted.
    def sort_marks(run: re.Match[str]) -> str:
        characters = "".join(normalize(decomposed, each) for each in run[0])
        in_order = []
        for _, group in groupby(characters, lambda each: combining(each) > 0):
            in_order += sorted(group, key=combining)
        return "".join(in_order)

    return normalize(form, re.sub(_MANY_MARKS, sort_marks, text))


def fold(text: str) -> str:
    """Return the text in one Unicode form and one case, with plain quotes and hyphens."""
    if text.isascii():
        return text.lower()
    text = in_form("NFKC", in_form("NFKC", text).casefold())
    for mark, plain in _TYPOGRAPHY.items():  # This is several times quicker than `translate`.
        text = text.replace(mark, plain)
    for mark in _INVISIBLE:
        text = text.replace(mark, "")
    return text


def fold_further(text: str) -> str:
    """Return the folded text with one kind of dash, and with the Turkish İ as a plain i."""
    text = fold(text)
    if text.isascii():
        return text
    return re.sub(_DASH, "-", text).replace("i\u0307", "i")


def on_one_line(text: str) -> str:
    """Make each run of white space one space, or none where a script without spaces wraps."""
    if text.isprintable() and "  " not in text:
        return text

    def close_up(gap: re.Match[str]) -> str:
        before = text[gap.start() - 1 : gap.start()]
        after = text[gap.end() : gap.end() + 1]
        if "\n" in gap[0] and _is_unspaced(before) and _is_unspaced(after):
            return ""
        return " "

    return re.sub(r"\s{2,}|[^\S ]", close_up, text)


def mentions(text: str, phrase: str) -> bool:
    """Return True if the phrase is in the text, other than as a part of a longer number.

    Both must be folded already.
    """
    start = text.find(phrase)
    while start >= 0:
        cut_before = phrase[:1].isdecimal() and _NUMBER_BEGAN.match(text, start)
        cut_after = phrase[-1:].isdecimal() and _NUMBER_GOES_ON.match(text, start + len(phrase))
        if not cut_before and not cut_after:
            return True
        start = text.find(phrase, start + 1)
    return False


def is_misspelling(name: str, other: str) -> bool:
    """Return True if two names of fields differ only in style, or by one slip in a word.

    Names with other digits are ids, such as `order-1` and `order-2`, and so are not alike.
    """
    if name == other or re.findall(r"\d+", name) != re.findall(r"\d+", other):
        return False
    words = [word.casefold() for word in re.split(_NAME_BREAK, name)]
    other_words = [word.casefold() for word in re.split(_NAME_BREAK, other)]
    if "".join(words) == "".join(other_words):
        return True
    if len(words) != len(other_words):
        return False
    differing = [pair for pair in zip(words, other_words, strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    word, other_word = differing[0]
    if not (word + other_word).isalpha():
        return False
    if max(len(word), len(other_word)) < _SHORTEST_MISSPELT_WORD:
        return False
    from rapidfuzz.distance import OSA

    return OSA.distance(word, other_word, score_cutoff=1) == 1


def words_of(text: str) -> list[str]:
    """Return the text's words, without case, accents or punctuation."""
    return _WORD.findall(_unaccented(_spaced(text)))


def sentences(text: str) -> list[str]:
    """Return the sentences, headings and list items that have words. A long one comes in parts."""
    found = []
    for piece in re.split(_SENTENCE_END, re.sub(_LIST_MARK, "\n\n", text)):
        for part in wrap(" ".join(piece.split()), _LONGEST_SENTENCE):
            if words_of(part):
                found.append(part)
    return found


def find_answer(text: str, answers: list[str]) -> str | None:
    """Return the first answer that the text holds as whole words, apart from articles."""
    readings = _readings(text)
    for answer in answers:
        for words in _readings(answer):
            if not words:  # An answer such as `?` is sought as it is written.
                if answer in text:
                    return answer
            elif any(_holds(reading, words) for reading in readings):
                return answer
    return None


def _readings(text: str) -> list[list[str]]:
    """Split the text into words in two ways, since Coca-Cola is Coca Cola, but U.S. is US."""
    spaced = _spaced(text)
    joined = _JOINER.sub("", spaced)
    return [_WORD.findall(each) for each in {spaced, joined}]


def _holds(words: list[str], wanted: list[str]) -> bool:
    """Return True if the wanted words stand in a row among the words, apart from articles."""
    articles = _ARTICLES - {_unaccented(wanted[-1])}  # The last word of "vitamin A" is no article.
    text = f" {_joined_without(articles, words)} "
    needle = f" {_joined_without(articles, wanted)}"
    if text.isascii() and needle.isascii():
        return f"{needle} " in text
    bare_text, bare_needle = _unaccented(text), _unaccented(needle)
    ending = re.compile(_KOREAN_ENDING)
    start = bare_text.find(bare_needle)
    while start >= 0:
        end = start + len(needle)
        if ending.match(text, end) and _accents_agree(text[start:end], needle, bare_needle):
            return True
        start = bare_text.find(bare_needle, start + 1)
    return False


def _joined_without(articles: frozenset[str], words: list[str]) -> str:
    return " ".join(word for word in words if _unaccented(word) not in articles)


def _accents_agree(first: str, second: str, unaccented: str) -> bool:
    """Allow an accent to be left out, as in cafe, but not changed: bán and bàn are two words."""
    for one, other, bare in zip(first, second, unaccented, strict=True):
        if one != other and bare not in (one, other):
            return False
    return True


def _spaced(text: str) -> str:
    """Return the folded text, rewritten so that only ASCII's punctuation and spaces part words."""
    text = _THOUSANDS.sub("", fold(text))
    if text.isascii():
        return text
    text = re.sub(_DASH_AS_MINUS, "-", text)
    replacements = {ord(character): _respelt(character) for character in set(text)}
    return in_form("NFC", text.translate(replacements))


@lru_cache(maxsize=1 << 14)
def _respelt(character: str) -> str:
    if character.isascii():
        return character
    if _is_accent(character):
        return ""
    kind = category(character)[0]
    if kind in "PSZC":  # These are punctuation, symbols, separators and control characters.
        return " "
    if kind == "L" and _is_unspaced(character):  # Each such letter counts as a word.
        return f" {character} "
    return _LIGATURES.get(character, character)


def _is_unspaced(character: str) -> bool:
    return any(first <= character <= last for first, last in _UNSPACED_SCRIPTS)


def _is_accent(character: str) -> bool:
    return "\u0300" <= character <= "\u036f"


def _unaccented(text: str) -> str:
    """Return the text without accents. Its length stays the same."""
    if text.isascii():
        return text
    return "".join(map(_base_letter, text))


@lru_cache(maxsize=1 << 14)
def _base_letter(letter: str) -> str:
    decomposed = normalize("NFD", letter)
    base, marks = decomposed[0], decomposed[1:]
    if letter in _LETTERS_OF_THEIR_OWN or not all(_is_accent(mark) for mark in marks):
        return letter
    return _STROKES.get(base, base)
