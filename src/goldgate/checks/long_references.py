"""Compare a reply with a long reference, sentence by sentence, so that all of it counts."""

from dataclasses import dataclass
from itertools import pairwise

from goldgate.checks.local_models import LocalModels
from goldgate.checks.passages import sentences
from goldgate.checks.values import quote
from goldgate.checks.words import words_of
from goldgate.records import CheckResult

_THRESHOLD = 0.75
_STATEMENT_WORDS = 40
_STATEMENT_SENTENCES = 3
# Cosines: sentences that only share a subject, and sentences that reword each other.
_UNRELATED, _REWORDED = 0.35, 0.8
# Entailment models see contradiction in any two unlike sentences, so only a sure one between
# sentences that are plainly each other's counterpart fails the check.
_COUNTERPART, _SURE = 0.6, 0.9


@dataclass
class _Point:
    """A sentence of the reference, and how far the reply makes it."""

    text: str
    support: float = 1.0
    denied_by: str | None = None


def is_document(reference: str) -> bool:
    """Whether the reference makes too many points to be judged as one statement."""
    points = len(sentences(reference))
    return points > _STATEMENT_SENTENCES or (
        points > 0 and len(words_of(reference)) > _STATEMENT_WORDS
    )


async def compare_document(
    models: LocalModels, text: str, reference: str, threshold: float | None
) -> CheckResult:
    """The share of the reference that the reply covers, with each sentence weighed by length."""
    points = [_Point(sentence) for sentence in sentences(reference)]
    said = sentences(text) or [text]
    same, wanted = set(said), {point.text for point in points}
    if open_points := [point for point in points if point.text not in same]:
        await _weigh(models, open_points, said, wanted)
    size = sum(len(point.text) for point in points)
    score = sum(point.support * len(point.text) for point in points) / size
    if denied := next((point for point in points if point.denied_by), None):
        reason = f"{quote(denied.denied_by, 120)} contradicts {quote(denied.text, 120)}"
        return CheckResult(score, False, reason)
    needed = threshold or _THRESHOLD
    if score >= needed:
        return CheckResult(score, True)
    weakest = sorted(open_points, key=lambda point: (point.support - 1) * len(point.text))[:3]
    reason = f"covers {score:.2f} of the reference, needs {needed:g}; most missed: "
    return CheckResult(score, False, reason + ", ".join(quote(point.text) for point in weakest))


async def _weigh(
    models: LocalModels, points: list[_Point], said: list[str], wanted: set[str]
) -> None:
    """Find each point's nearest place in the reply, and ask whether that says or denies it."""
    import numpy

    # A sentence that is the reference's own stands for itself, and so for no look-alike.
    free = [sentence for sentence in said if sentence not in wanted]
    if not free:
        for point in points:
            point.support = 0.0
        return
    places = [*free, *map(" ".join, pairwise(free))]  # A point may be made in two sentences.
    vectors = numpy.array(await models.embed([*(point.text for point in points), *places]))
    cosines = vectors[: len(points)] @ vectors[len(points) :].T
    nearest = cosines.argmax(axis=1)
    inferences = await models.infer(
        [(places[place], point.text) for point, place in zip(points, nearest, strict=True)]
    )
    for row, (point, place, inference) in enumerate(zip(points, nearest, inferences, strict=True)):
        cosine = float(cosines[row, place])
        closeness = min(1.0, max(0.0, (cosine - _UNRELATED) / (_REWORDED - _UNRELATED)))
        point.support = max(closeness * (1 - inference.contradicts), inference.entails)
        is_counterpart = cosine >= max(_COUNTERPART, float(cosines[:, place].max()))
        if is_counterpart and inference.contradicts >= _SURE:
            point.denied_by = places[place]
