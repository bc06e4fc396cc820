"""Which sentences of a reply its sources do not support, by their words and the entailment model.

The small model alone doubts nearly every sentence that sums up several others, and words alone miss
a negation. So a sentence that the model does not find implied must also bring something new.

A clause that says nothing about the world needs no source. That is a question, or a clause in which
the agent speaks of itself or its sources, if the model finds that it admits to not knowing or
announces a look-up. The other clauses of its sentence are judged without it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from math import fsum, inf, sqrt
from typing import Any, NamedTuple

from goldgate.checks.local_models import Inference, LocalModels
from goldgate.checks.values import quote
from goldgate.checks.words import sentences, words_of
from goldgate.plurals import first_few

THRESHOLD = 0.3
"""The weight from which a sentence is unsupported. benchmarks/grounded.py chooses it."""

_IMPLIED, _DENIED = 0.5, 0.9
_EVIDENCE_SENTENCES = 4
_STEM_LETTERS = 6
_FIELD_CHARACTERS = 80
_GRAMMAR = """a an the and or but if so as of at by for from in into on onto to with without about
over under is are was were be been being am do does did has have had having will would can could may
might shall should must it its this that these those there here they them their he him his she her
we us our you your which who whom whose what when where why how than then also too very just such
some any each all both other more most not no s t d ll re ve m pm don doesn didn isn aren wasn"""
_ABOUT_THE_ANSWER = """yes sure however therefore additionally overall please note thanks thank
sorry unfortunately according based given provided passage passages document documents source
sources context information answer question summary"""
_EMPTY_WORDS = frozenset(f"{_GRAMMAR} {_ABOUT_THE_ANSWER}".split())
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SMALL_TALK = re.compile(
    r"(here(['’]s| is| are) (?!your).*:|(i )?hope (this|that) helps\W*|(hi|hello)\W*"
    r"|(please )?(let me know|feel free to ask) if you [a-z ]*\W*"
    r"|you(['’]re| are) (very )?welcome\W*|(just |one )?(a )?moment(, please)?\W*"
    r"|(i(['’]m| am) )?(happy|glad) to help\W*|have a (nice|good|great) day\W*"
    r"|is there anything else[a-z ]*\?)",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(
    r"[,;:](?!\d)|[–—()]| - "
    r"|\b(?:but|so|because|since|as|although|though|while|yet|however|then|therefore)\b"
    r"|\b(?:except|besides|beyond|other than|apart from)\b"
    r"|\band\b(?= (?:i|we|you|it|they)\b|.*\b(?:is|are|was|were|will|can|has|have|does|do)\b)",
    re.IGNORECASE,
)
_OPENS_A_QUESTION = re.compile(
    r"(?i)(who|what|which|when|where|why|how|is|are|was|were|do|does|did|has|have|can|could|may"
    r"|will|would|shall|should)\b"
)
_OF_ITSELF = re.compile(
    r"(?i)\b(i|me|my|documents?|passages?|sources?|context|information|answer|results?)\b"
)
_NO_CLAIMS = (
    "I do not know.",
    "The information is not available.",
    "It is not mentioned.",
    "I will check.",
)
_CITATION = re.compile(r" ?\[\^?\d{1,3}(?:, ?\d{1,3})*\]")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_AFTERNOON = re.compile(r"\b(1[3-9]|2[0-4]):\d")


class About(NamedTuple):
    """A source whose sentences need a subject before them, as a tool's result needs its call."""

    subject: str
    value: Any


class Doubt(NamedTuple):
    sentence: str
    weight: float
    why: str


def claims_in(output: Any) -> list[str]:
    """Return the sentences of a text, or of a JSON value, that state something."""
    said = dict.fromkeys(_CITATION.sub("", each) for each in _statements(output))
    return [each for each in said if _terms(each) and not _SMALL_TALK.fullmatch(each)]


async def doubts_about(
    models: LocalModels, messages: list[list[str]], sources: Iterable[Any], question: str = ""
) -> list[Doubt]:
    """Return a doubt for each claim that the sources do not imply.

    `messages` has the claims of each of the agent's messages. A source is a text or a JSON value.
    """
    evidence = _Evidence(sources)
    asked = _terms(question)
    doubts = []
    for claims in messages:
        # A longer message rewords more, and has more sentences in which to be doubted by mistake.
        allowance = sqrt(1 + sum(len(_terms(claim)) for claim in claims))
        for doubt in await _weigh(models, claims, evidence, asked, allowance):
            if doubt.weight < THRESHOLD or _new_numbers(doubt.sentence, evidence, asked):
                doubts.append(doubt)
                continue
            clauses = _clauses(doubt.sentence)
            claiming = await _claiming(models, clauses, doubt.sentence.endswith("?"))
            if claiming == clauses:
                doubts.append(doubt)
                continue
            for remaining in await _weigh(models, claiming, evidence, asked, allowance):
                doubts.append(remaining._replace(sentence=doubt.sentence))
    return doubts


async def _weigh(
    models: LocalModels,
    claims: list[str],
    evidence: "_Evidence",
    asked: dict[str, str],
    allowance: float,
) -> list[Doubt]:
    open_claims = [claim for claim in claims if claim not in evidence.sentences]
    inferences = await models.infer([(evidence.nearest(claim), claim) for claim in open_claims])
    doubts = []
    for claim, inference in zip(open_claims, inferences, strict=True):
        doubt = _doubt(claim, inference, evidence, asked, allowance)
        if doubt:
            doubts.append(doubt)
    return doubts


def _clauses(sentence: str) -> list[str]:
    """Return the sentence's clauses, leaving out those that only lead in, such as "Sorry"."""
    pieces = [piece.strip() for piece in _CLAUSE_END.split(sentence)]
    return [piece for piece in pieces if _terms(piece)]


async def _claiming(models: LocalModels, clauses: list[str], is_question: bool) -> list[str]:
    """Return those clauses of a sentence that say something about the world."""
    claiming = []
    for clause in clauses:
        if is_question and _OPENS_A_QUESTION.match(clause):
            continue
        if _OF_ITSELF.search(clause):
            inferences = await models.infer([(clause, each) for each in _NO_CLAIMS])
            if any(inference.entails >= _IMPLIED for inference in inferences):
                continue
        claiming.append(clause)
    return claiming


def _new_numbers(claim: str, evidence: "_Evidence", asked: dict[str, str]) -> list[str]:
    """Return the claim's numbers that are neither in a source nor in the input."""
    return [
        word
        for term, word in _terms(claim).items()
        if term[0].isdecimal() and term not in evidence.counts and term not in asked
    ]


class _Evidence:
    def __init__(self, sources: Iterable[Any]) -> None:
        said = (sentence for source in sources for sentence in _statements(source))
        self.sentences = {each: {*_terms(each), *_other_forms(each)} for each in said}
        self.counts = Counter(term for terms in self.sentences.values() for term in terms)

    def nearest(self, claim: str) -> str:
        """Return the few sentences that together have most of the claim's rarer words."""
        wanted = _terms(claim).keys()
        missing = {*wanted}
        shared = {each: both for each, terms in self.sentences.items() if (both := terms & wanted)}
        chosen: list[str] = []

        def gain(sentence: str) -> float:
            return fsum(
                (1 if term in missing else 0.1) / sqrt(self.counts[term])
                for term in shared[sentence]
            )

        while len(chosen) < _EVIDENCE_SENTENCES and any(each & missing for each in shared.values()):
            best = max(shared, key=gain)
            chosen.append(best)
            missing -= shared.pop(best)
        in_order = [each for each in self.sentences if each in chosen]
        return " ".join(in_order or [*self.sentences][:1])


def _doubt(
    claim: str, inference: Inference, evidence: _Evidence, asked: dict[str, str], allowance: float
) -> Doubt | None:
    terms = _terms(claim)
    new = {term: word for term, word in terms.items() if term not in evidence.counts}
    # The model would let "at least 20" follow from "at least 16".
    numbers = _new_numbers(claim, evidence, asked)
    if numbers:
        return Doubt(claim, inf, f"no source has the number {first_few(numbers, 3)}")
    if inference.entails >= _IMPLIED:
        return None
    # The model sees contradiction in any two unlike sentences, so only one that is near counts.
    if inference.contradicts >= _DENIED and len(new) <= max(1, len(terms) / 3):
        return Doubt(claim, inf, f"it contradicts {quote(evidence.nearest(claim), 160)}")
    weight = len(new) * (1 - inference.entails) / allowance
    return Doubt(claim, weight, f"no source speaks of {first_few([*new.values()], 5, quote)}")


def _terms(text: str) -> dict[str, str]:
    """Map the text's numbers, and the stems of its meaningful words, to what it has written."""
    terms: dict[str, str] = {}
    for word in words_of(text):
        if numbers := _NUMBER.findall(word):
            terms |= {_bare(each): each for each in numbers if each.strip("0.")}
        elif word not in _EMPTY_WORDS:
            terms[re.sub(r"(?<=...)(ing|ed|es|s|ly|e)$", "", word)[:_STEM_LETTERS]] = word
    return terms


def _bare(number: str) -> str:
    whole, _, fraction = number.partition(".")
    return f"{whole.lstrip('0') or 0}.{fraction}".rstrip("0").removesuffix(".")


def _other_forms(text: str) -> Iterator[str]:
    """A source's `five` may be a reply's 5, and its 17:00 a reply's 5 pm."""
    words = {*words_of(text)}
    for number, word in enumerate(_NUMBER_WORDS.split()):
        if word in words or str(number) in words:
            yield from (str(number), *_terms(word))
    yield from (str(int(hour) - 12) for hour in _AFTERNOON.findall(text))


def _statements(value: Any, subject: str = "") -> Iterator[str]:
    """Yield a text's sentences, or a JSON value in words, with its short fields together."""
    if isinstance(value, About):
        yield from _statements(value.value, value.subject)
    elif isinstance(value, list):
        for item in value:
            yield from _statements(item, subject)
    elif isinstance(value, dict):
        fields = {in_words(str(key)): item for key, item in value.items() if item is not None}
        short = {name: _plainly(item) for name, item in fields.items() if _is_short(item)}
        if short:
            yield from _statements(", ".join(map(" is ".join, short.items())) + ".", subject)
        for name in [name for name in fields if name not in short]:
            yield from _statements(fields[name], f"{subject} {name}".strip())
    elif value is not None:
        yield from sentences(f"{subject}: {_plainly(value)}" if subject else _plainly(value))


def in_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()


def _is_short(value: Any) -> bool:
    return not isinstance(value, dict | list) and len(str(value)) <= _FIELD_CHARACTERS


def _plainly(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
