"""How an eval is scored: criteria.json in its two forms, or skill-creator's statements."""

import re
from collections.abc import Sequence
from math import fsum
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from goldgate.checks.judged.forms import Dimension
from goldgate.skills.documents import read_document, refuse_misspelt_keys
from goldgate.system.files.document import Document, convert

ADHERENCE = "skill_adherence"

# Both are shares of the highest total, which is 100 in most criteria.
_THRESHOLD_PERCENT = 70
_DELTA_PERCENT = 10
_LARGEST = 1e9


class _WrittenDimension(Struct):
    name: Annotated[str, Meta(pattern=r"\S")]
    max_score: Annotated[float, Meta(gt=0, le=_LARGEST)]
    description: str | None = None


USUAL_DIMENSIONS = (
    Dimension("correctness", 30, "The work does all that the task asks, edge cases included."),
    Dimension(ADHERENCE, 25, "The work follows the rules and patterns that the skill lays down."),
    Dimension(
        "code_quality", 20, "The code is clear, well named and no bigger than it needs to be."
    ),
    Dimension("test_coverage", 15, "Tests pin the new behaviour and its failures, and could fail."),
    Dimension("documentation", 10, "A newcomer can learn from the work how to use it, and why."),
)


class Criteria(Struct, frozen=True):
    dimensions: tuple[Dimension, ...] = USUAL_DIMENSIONS
    context: str = ""
    pass_threshold: float = _THRESHOLD_PERCENT
    minimum_delta: float = _DELTA_PERCENT
    test_command: str | None = None

    @property
    def max_total(self) -> float:
        return fsum(dimension.max_score for dimension in self.dimensions)


class _CriteriaFile(Struct):
    context: str | None = None
    dimensions: list[_WrittenDimension] | None = None
    checklist: list[_WrittenDimension] | None = None
    pass_threshold: Annotated[float, Meta(ge=0, le=_LARGEST)] | None = None
    minimum_delta: Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)] | None = None
    test_command: str | None = None


def read_criteria(path: Path, notes: list[str]) -> Criteria:
    """The criteria in this file, or the usual ones. What was assumed is added to `notes`."""
    usual = "the five usual dimensions are used: " + ", ".join(
        f"{each.name} {each.max_score:g}" for each in USUAL_DIMENSIONS
    )
    if not path.exists() and not path.is_symlink():
        notes.append(f"there is no criteria.json, so {usual}")
        return Criteria()
    document = read_document(path)
    written = convert(document, _CriteriaFile)
    refuse_misspelt_keys(document, _CriteriaFile.__struct_fields__)
    dimensions = _dimensions(document, written)
    if not dimensions:
        notes.append(f"criteria.json names no dimensions, so {usual}")
        dimensions = USUAL_DIMENSIONS
    criteria = _with_thresholds(dimensions, written)
    total = criteria.max_total
    if round(total, 6) != 100 and None in (written.pass_threshold, written.minimum_delta):
        notes.append(
            f"the dimensions add up to {total:g}, so pass_threshold is "
            f"{criteria.pass_threshold:g} and minimum_delta is {criteria.minimum_delta:g}"
        )
    if criteria.pass_threshold > round(total, 6):
        notes.append(
            f"it cannot pass: pass_threshold is {criteria.pass_threshold:g}, "
            f"but the dimensions add up to {total:g}"
        )
    return criteria


def criteria_from_statements(statements: Sequence[str], good_result: str) -> Criteria:
    """One point for each statement that is true of the work."""
    dimensions = tuple(
        Dimension(f"expectation_{number}", 1, statement)
        for number, statement in enumerate(statements or [good_result], 1)
    )
    context = "Each dimension is a statement: give 1 if it is true of the work, and 0 if not."
    if good_result:
        context += f"\nA good result: {good_result}"
    return _with_thresholds(dimensions, _CriteriaFile(context=context))


def _with_thresholds(dimensions: tuple[Dimension, ...], written: _CriteriaFile) -> Criteria:
    total = fsum(dimension.max_score for dimension in dimensions)
    threshold, delta = written.pass_threshold, written.minimum_delta
    return Criteria(
        dimensions,
        written.context or "",
        round(total * _THRESHOLD_PERCENT / 100, 6) if threshold is None else threshold,
        round(total * _DELTA_PERCENT / 100, 6) if delta is None else delta,
        written.test_command,
    )


def _dimensions(document: Document, written: _CriteriaFile) -> tuple[Dimension, ...]:
    if written.dimensions and written.checklist:
        cause = "it has both `dimensions` and `checklist`"
        raise document.error(("checklist",), cause, "keep one of them")
    key = "checklist" if written.checklist else "dimensions"
    described = {each.name: each.description for each in USUAL_DIMENSIONS}
    found: dict[str, Dimension] = {}
    for index, each in enumerate(written.checklist or written.dimensions or ()):
        refuse_misspelt_keys(document, _WrittenDimension.__struct_fields__, (key, index))
        name = each.name.strip()
        # The judge's reply is read without regard to case, spaces, dashes and underscores.
        spoken = re.sub(r"[\s_-]+", "_", name.casefold())
        if spoken in found:
            cause = f"the name `{name}` is repeated"
            raise document.error((key, index, "name"), cause, "give each a name of its own")
        description = each.description or described.get(name, "")
        found[spoken] = Dimension(name, each.max_score, description)
    return tuple(found.values())
