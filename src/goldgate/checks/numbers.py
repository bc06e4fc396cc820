"""The `number` check, and the reading of numbers as people write them."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from goldgate.checks.grader import Grader
from goldgate.checks.reading import as_read
from goldgate.checks.values import as_number, from_cell, require_keys, shorten
from goldgate.errors import InputError
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite

_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"trillion": 10**12}
_BELOW_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: value for value, word in enumerate(_BELOW_TWENTY.split())}
_SMALL |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALE, _ANY_WORD = "|".join(_SCALES), "|".join([*_SMALL, *_SCALES])

_IN_DIGITS = re.compile(
    rf"""
    (?: (?<![a-z\d)%-]) (?P<minus> [-−–] | (?:minus|negative)\ ) [$€£¥]? )?  # not the dash of 3-5
    (?<![a-z\d]) (?<![a-z]-)                                   # not in H2O or GPT-4
    (?: (?<![\d/]/) (?: (?P<whole> \d{{1,9}} )\ )? (?P<over> \d{{1,9}} )
        / (?P<under> [1-9]\d{{0,8}} ) (?! \d | [/.,]\d )         # 1 1/2, but not 1/2/2025
      | (?P<digits> \d+ (?: [.,]\d+ | ['’\u00a0\u2009\u202f]\d{{3}}(?!\d) )* | (?<![.)])\.\d+ )
        (?: (?: e | \ ?[x×*]\ ?10\^ ) (?P<exponent> [-+]?\d{{1,3}} ) (?!\d) )?
    )
    (?: \ (?P<scale> {_SCALE} ) \b | (?P<thousands> k ) \b )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_IN_WORDS = re.compile(
    rf"\b(?:(?:minus|negative) )?(?:{_ANY_WORD})\b"
    rf"(?:(?:[ -]|(?:(?<=hundred)|(?<=thousand)|(?<=illion)) and )(?:{_ANY_WORD})\b){{0,30}}"
)
_SPELLINGS: list[tuple[re.Pattern[str], Callable[[re.Match[str]], str]]] = [
    (re.compile(r"(?<=[\w.%)\]])\[\d{1,3}\]|\b[Nn]o[ -]one\b"), lambda found: " "),  # 42[1]
    (
        re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}"),
        lambda found: _fraction(found, f"{found[1]}/{found[2]}"),
    ),
    (
        re.compile(r"[¼-¾⅐-⅞]"),
        lambda found: _fraction(found, normalize("NFKC", found[0]).replace("\u2044", "/")),
    ),
    (re.compile(r"\b(?:USD|EUR|GBP)(?=\d)"), lambda found: "$"),
    (
        re.compile(r"(?<![\d.,x×*])(?<![x×*] )(\d{1,6})\^(\d{1,2})(?!\d|\.\d)"),
        lambda found: str(int(found[1]) ** int(found[2])),
    ),
]
_COMMA_GROUPS = re.compile(r"[^0,.]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?")  # also India's 1,20,000
_DECIMAL_COMMA = re.compile(r"\d+,\d+|\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\.\d{3}){2,}")
_MOST_DIGITS = 400

_MARKED = (
    r"(?im)\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}"
    r"|<answer>([^<]*+)</answer>"
    r"|^(?:final )?answer:\s*+([-−$€£¥]*+\d[\d.,/%$]*+(?: [a-z]++){0,2})\.? *+$"
)
_OTHER_FORMS = str.maketrans("０１２３４５６７８９－﹣／％＄￥٫٬", "0123456789--/%$¥.,")
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_MYRIADS = dict.fromkeys("百백", 100) | dict.fromkeys("千천", 1000) | dict.fromkeys("万萬만", 10**4)
_MYRIADS |= dict.fromkeys("亿億억", 10**8)
# 千克 is a kilogram and 百分 a percent, so those count no thousands or hundreds.
_MYRIAD = f"(?:[{''.join(_MYRIADS)}](?!(?<=[千百])[克米瓦卡分帕])){{1,3}}"
_AMOUNT = r"\d{1,12}+(?:,\d{3}){0,3}+(?:\.\d{1,12})?+"
# These come before `last_number`, in this order.
_NOTATIONS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\n(?<!\n\n)(?!\n)(?:(?<!\d\n)|(?!\d))", " "),  # a wrapped line
    (r" (?:(?<!\d ) ++| ++(?!\d))", " "),  # Between digits, a wide gap parts two columns.
    (r"．(?<=\d．)(?=\d)", "."),
    (r"\[\^\d{1,3}\^?\]|\^\[\d{1,3}\]", " "),  # a footnote
    (r"10(?<!\d10)(⁻?[⁰¹²³⁴-⁹]+)", lambda found: f"10^{found[1].translate(_RAISED)}"),
    (r"\^[{(]([-−+]?\d+)[})]", r"^\1"),
    (r"\^−", "^-"),
    (r"\^(?<=[^\W\d]\^)-?\d+", " "),  # the 2 of m^2
    (r"10(?<![\d.,x×*]10)(?<![x×*] 10)\^(?=-\d)", "1e"),
    (
        r"[1-9](?<![\dA-Za-z.,/:^].)(?<![A-Za-z]-.)\d{0,2}(?: \d{3}(?![\d/]))+",  # 7 250
        lambda found: found[0].replace(" ", ""),
    ),
    (
        rf"(?=\d)(?<![\d.])(?:{_AMOUNT} ?{_MYRIAD}(?: (?={_AMOUNT}{_MYRIAD}))?){{1,6}}\d{{0,4}}",
        lambda found: _from_myriads(found[0]),
    ),
]


def number(suite: Suite) -> Grader:
    return Grader(_is_the_number, _prepare)


def _answer_of(text: str) -> tuple[Decimal | None, str]:
    """Return the number that the text marks as its answer, or else its last, and say which."""
    text = as_read(text)
    if not text.isascii():
        text = text.translate(_OTHER_FORMS)
    marked = _last_match(re.finditer(_MARKED, text))
    if marked:
        found = last_number(_in_plain_notation("".join(marked.groups(""))))
        if found is not None:
            return found, "marked"
    return last_number(_in_plain_notation(text)), "last"


def _last_match(matches: Iterator[re.Match[str]]) -> re.Match[str] | None:
    last = None
    for match in matches:
        last = match
    return last


def _in_plain_notation(text: str) -> str:
    for pattern, plainly in _NOTATIONS:
        text = re.sub(pattern, plainly, text)
    return text


def _from_myriads(written: str) -> str:
    """Each sign multiplies all that is smaller before it: 1億2千500万 is 125,000,000."""
    parts: list[Decimal] = []
    for digits, sign in re.findall(r"([\d.]*)(\D?)", re.sub("[ ,]", "", written)):
        scale, amount = _MYRIADS.get(sign, 1), Decimal(digits or 0)
        while parts and parts[-1] < scale:
            amount += parts.pop()
        parts.append(amount * scale)
    return f"{sum(parts, Decimal()).normalize():f}"


def last_number(text: str) -> Decimal | None:
    """Return the last number. Words count only without digits, because of "5 is the only one"."""
    for pattern, plainly in _SPELLINGS:
        text = pattern.sub(plainly, text)
    in_digits = _last_match(_IN_DIGITS.finditer(text))
    if in_digits:
        return _from_digits(in_digits)
    in_words = _last_match(_IN_WORDS.finditer(text.lower()))
    if in_words:
        return _from_words(re.split("[ -]", in_words[0]))
    return None


def _fraction(found: re.Match[str], written: str) -> str:
    """Set a fraction apart from a whole number before it, but not from a minus sign."""
    before = found.string[found.start() - 1 : found.start()]
    if before.isdecimal():
        return f" {written}"
    return written


def _from_digits(match: re.Match[str]) -> Decimal:
    if match["over"]:
        value = int(match["whole"] or 0) + Decimal(match["over"]) / Decimal(match["under"])
    else:
        digits = _without_grouping(match["digits"][:_MOST_DIGITS].rstrip(".,"))
        value = Decimal(f"{digits}e{match['exponent'] or 0}")
    if match["scale"] or match["thousands"]:
        value *= _SCALES.get((match["scale"] or "").casefold(), 1000)
    if match["minus"]:
        return value.copy_negate()
    return value


def _without_grouping(digits: str) -> str:
    digits = re.sub(r"[^\d.,]", "", digits)
    if _COMMA_GROUPS.fullmatch(digits):
        return digits.replace(",", "")
    if _DECIMAL_COMMA.fullmatch(digits):
        return digits.replace(".", "").replace(",", ".")
    last = digits.rpartition(",")[2]  # The digits are a list, such as 1,2,3.
    if last.count(".") < 2:
        return last
    return last.rpartition(".")[2]


def _from_words(words: list[str]) -> Decimal:
    total = group = 0
    for word in words:
        if word in _SMALL:
            # Units go on from tens, and tens from hundreds. Anything else starts a new number.
            step = 100
            if _SMALL[word] < 10:
                step = 10
            if group % step != 0 or group % 100 == 10:
                group = 0
            group += _SMALL[word]
        elif word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
    if words[0] in ("minus", "negative"):
        return Decimal(-total - group)
    return Decimal(total + group)


def _prepare(value: Any) -> Any:
    value = from_cell(value)
    if not isinstance(value, dict):
        return _written_number(value, "it")
    require_keys(value, "value", ["tolerance"])
    wanted = _written_number(value["value"], "`value`")
    tolerance = as_number(value.get("tolerance", 0), "`tolerance`")
    if tolerance < 0:
        raise InputError(f"`tolerance` is {tolerance}", "give a number of 0 or more")
    if tolerance:
        return {"value": wanted, "tolerance": tolerance}
    return wanted


def _written_number(value: Any, subject: str) -> int | float:
    """A spreadsheet saves a number as it shows it, such as `$1,200.00`."""
    if isinstance(value, str):
        match = _IN_DIGITS.fullmatch(value.strip(" $€£¥%"))
        if match:
            value = format(_from_digits(match), "f")
    return as_number(value, subject)


def _is_the_number(case: GoldenExample, reply: Reply, value: Any) -> CheckResult:
    given, which = _answer_of(reply.text)
    wanted, tolerance = value, 0
    if isinstance(value, dict):
        wanted, tolerance = value["value"], value["tolerance"]
    # These are decimals, since in floating point 1.1 is further than 0.1 from 1.
    if given is not None and abs(given - Decimal(str(wanted))) <= Decimal(str(tolerance)):
        return CheckResult(1.0, True, "")
    expected = f"expected {wanted}"
    if tolerance:
        expected += f" within {tolerance}"
    if given is None:
        return CheckResult(0.0, False, f"{expected}, but the reply has no number")
    shown = shorten(f"{given:f}")
    return CheckResult(0.0, False, f"{expected}, but the {which} number is {shown}")
