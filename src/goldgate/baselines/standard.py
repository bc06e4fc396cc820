"""Hold today's suite to the standard that a baseline records, and give each case its history.

The standard is the cases, each of their checks, what grades those checks, the settings of `gate:`
and the baseline itself. Additions need no approval. Any other change could hide a
regression, so it is listed as `Loosened` until somebody accepts it.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, combinations, islice, zip_longest
from math import inf
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from goldgate.baselines.aggregates import agent_scores, skill_scores
from goldgate.baselines.cases import (
    BaselineCase,
    case_hashes,
    check_hash,
    fallen_parts,
    fingerprint_of,
    is_worse,
    masked,
    metadata_hash,
    with_only,
)
from goldgate.baselines.files import CURRENT, Baseline, BaselineFolder, Head
from goldgate.baselines.lines import Lines, temporary_lines
from goldgate.gate.findings import Loosened
from goldgate.gate.reference import Reference
from goldgate.gate.scores import (
    CaseScores,
    Mark,
    Parts,
    checks_of,
    count_of,
    hashes_of,
    input_hash,
    new_breaches,
    shared,
)
from goldgate.gate.slices import LATENCY, Spending
from goldgate.records import GoldenExample
from goldgate.stats.evidence import Count
from goldgate.suite.check_keys import ANY_OF, CHECK_REVISION
from goldgate.suite.spec import GateSpec, ReplaySpec
from goldgate.system.files.json import redact_known_value

_MOST_SUBSETS = 128
_SOURCE = ", source "
_IGNORE = "replay.ignore"
# These parts of a grader's identity are goldgate's own wording and rules, and no user's choice.
_OWN_PARTS = re.compile(r", (prompt|rules) \w+")


@dataclass(frozen=True)
class Standard:
    """A standard is what today's suite asks for, whichever of its cases a run takes."""

    cases: Iterable[GoldenExample]
    """This is the whole golden set, which can be read more than once."""
    checks_used: Callable[[GoldenExample], Iterable[str]]
    """This names each check that grades a case, with those inside its groups."""
    gate: GateSpec
    folder: Path
    baselines: BaselineFolder
    replay: ReplaySpec | None = None

    def settings(self) -> dict[str, Any]:
        """Return the settings that could hide a regression, as a baseline records them."""
        settings = gate_settings(self.gate)
        if self.replay:
            settings[_IGNORE] = list(self.replay.ignore)
        return settings


@dataclass
class Match:
    """A match is a case of the golden set and its line in the baseline. Either may be missing."""

    case: GoldenExample | None
    old: BaselineCase | None
    has_new_input: bool = False
    has_new_metadata: bool = False
    kept: tuple[str, ...] = ()
    """These checks ask what they did, and are graded as they were."""
    added: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    graders: tuple[str, ...] = ()
    """These graders changed, and some check of the case uses them."""

    def edited_counts(self) -> Iterator[tuple[str, Count]]:
        """Yield each check that has another value, grader or input, and how it did before."""
        assert self.case and self.old
        for name in checks_of(self.case):
            if name not in self.kept and name not in self.added:
                yield name, count_of(self.old.marks_by(name) or self.old.marks())

    def loosened(self) -> Iterator[Loosened]:
        if self.old is None:
            return
        if self.case is None:
            yield Loosened("case_removed", self.old.id)
            return
        if self.has_new_input or self.has_new_metadata:
            yield Loosened("case_removed", self.case.id, edited=True)
        for name in self.removed:
            yield Loosened("check_removed", f"{self.case.id}: {name}")
        for name in self.edited:
            yield Loosened("check_changed", f"{self.case.id}: {name}")
        for name in self.graders:
            yield Loosened("check_changed", name)


class Matcher:
    """This pairs the golden set's cases with a baseline's lines, and says how each pair differs."""

    def __init__(self, baseline: Baseline, standard: Standard, graders: Mapping[str, str]) -> None:
        """`graders` has the identity of each check that is loaded, which may be empty text."""
        self._baseline = baseline
        self._standard = standard
        self._changed_graders = {}
        for head in (baseline.base, *baseline.acceptances):
            self._changed_graders[id(head)] = {
                name
                for name, identity in graders.items()
                if _is_other_grader(self._identity(head, name), identity, head.schema)
            }

    def is_plainly_same(self, old: BaselineCase, hashes: str, metadata: str | None) -> bool:
        """Return True if the hashes alone show that nothing about the case has changed."""
        if old.hashes != hashes or old.never_fail:
            return False
        origin = self._baseline.origin_of(old)
        if origin.schema >= 3 and old.metadata_hash != metadata:
            return False
        changed = self._changed_graders[id(origin)]
        if not changed:
            return True
        return bool(old.checks) and changed.isdisjoint(old.checks) and ANY_OF not in old.checks

    def match(self, lines: Lines, skipped: Collection[str] = ()) -> Iterator[Match]:
        """Yield a match for every case that is not skipped, and for every line. It empties `lines`.

        A case is looked for under its id. Since it may have been renamed, it is then looked for by
        its input, or a test by its fingerprint, among the lines that no case has taken.
        """
        waiting: set[str] = set()
        for case in self._standard.cases:
            if case.id in skipped:
                continue
            old = lines.get(case.id)
            if old and any(input_hash(each) == old.input_hash for each in self._hashes(case)):
                lines.remove(old.id)
                yield self._compare(case, old)
            else:
                waiting.add(case.id)

        for find in (self._by_content, self._by_fingerprint, self._by_input, self._by_id):
            if not waiting or not len(lines):
                break
            for case in self._standard.cases:
                if case.id not in waiting:
                    continue
                old = find(case, lines)
                if old:
                    waiting.remove(case.id)
                    lines.remove(old.id)
                    yield self._compare(case, old)

        if waiting:
            for case in self._standard.cases:
                if case.id in waiting:
                    yield Match(case, None)
        for old in lines:
            yield Match(None, old)

    def _hashes(self, case: GoldenExample) -> Iterator[str]:
        """Yield the hashes that a baseline may have for this very case."""
        yield case_hashes(case, self._standard.folder)
        yield hashes_of(case)  # Formats 1 and 2 leave out the content of images.
        yield hashes_of(masked(case, redact_known_value))  # Format 1 masks known secrets.

    def _by_content(self, case: GoldenExample, lines: Lines) -> BaselineCase | None:
        for hashes in self._hashes(case):
            first = input_hash(hashes)
            if old := lines.with_input(first, hashes.removeprefix(first)):
                return old
        return None

    def _by_fingerprint(self, case: GoldenExample, lines: Lines) -> BaselineCase | None:
        return lines.with_fingerprint(fingerprint_of(case))

    def _by_input(self, case: GoldenExample, lines: Lines) -> BaselineCase | None:
        for hashes in self._hashes(case):
            if old := lines.with_input(input_hash(hashes)):
                return old
        return None

    def _by_id(self, case: GoldenExample, lines: Lines) -> BaselineCase | None:
        return lines.get(case.id)

    def _compare(self, case: GoldenExample, old: BaselineCase) -> Match:
        if old.fingerprint and old.fingerprint == fingerprint_of(case):
            return Match(case, old, kept=checks_of(case))
        if all(input_hash(each) != old.input_hash for each in self._hashes(case)):
            return Match(case, old, has_new_input=True)
        match = Match(case, old)
        origin = self._baseline.origin_of(old)
        hidden = masked(case)
        if origin.schema >= 3:
            same_hash = old.metadata_hash in (metadata_hash(case), metadata_hash(hidden))
            same_rules = not old.never_fail or old.never_fail == hidden.metadata.get("never_fail")
            match.has_new_metadata = not (same_hash and same_rules)

        names = checks_of(case)
        unedited = self._all_old_checks(case, old)
        if unedited is None:
            match.removed = tuple(name for name in old.checks if name not in names)
            match.edited = self._edited_checks(case, hidden, old)
            unedited = [name for name in names if name in old.checks and name not in match.edited]
        match.added = tuple(name for name in names if name not in (*unedited, *match.edited))

        changed = self._changed_graders[id(origin)]
        kept = []
        for name in unedited:
            used = set()
            if changed:
                used = changed.intersection(self._standard.checks_used(with_only(case, [name])))
            match.graders += tuple(sorted(used))
            if not used:
                kept.append(name)
        match.kept = tuple(kept)
        return match

    def _all_old_checks(self, case: GoldenExample, old: BaselineCase) -> Sequence[str] | None:
        """Return the checks that the line had, if the case still has them all as they were."""
        names = checks_of(case)
        choices: Iterable[Sequence[str]]
        if old.checks:
            choices = [names, [name for name in names if name in old.checks]]
        else:  # Format 1 does not name them, so they are found by trying.
            subsets = (combinations(names, size) for size in range(len(names), -1, -1))
            choices = islice(chain.from_iterable(subsets), _MOST_SUBSETS)
        for choice in choices:
            if old.hashes in self._hashes(with_only(case, choice)):
                return choice
        return None

    def _edited_checks(
        self, case: GoldenExample, hidden: GoldenExample, old: BaselineCase
    ) -> tuple[str, ...]:
        """Return the checks that are not known to be as they were, in a case that was edited."""
        names = checks_of(case)
        if not old.checks:
            return names
        both = tuple(name for name in names if name in old.checks)
        edited = []
        for name in both:
            if old.checks[name].hash not in (check_hash(case, name), check_hash(hidden, name)):
                edited.append(name)
        if not edited and len(both) == len(old.checks):
            return both  # The edit is in a secret, which a check's own hash does not cover.
        return tuple(edited)

    def _identity(self, origin: Head, name: str) -> str:
        """Return what graded a check. For an older format, the first acceptance adds the source."""
        identity = origin.graders.get(name, "")
        if identity and _SOURCE not in identity:
            for each in self._baseline.acceptances:
                if each.graders.get(name, "").startswith(identity + _SOURCE):
                    return each.graders[name]
        return identity


def _is_other_grader(old: str, new: str, schema: int) -> bool:
    if _SOURCE in old and _SOURCE in new:  # A function may move to another file.
        return old.rpartition(_SOURCE)[2] != new.rpartition(_SOURCE)[2]
    if _SOURCE in new:
        return old != new.rpartition(_SOURCE)[0]
    if schema < 3 and not old:  # Fewer graders had an identity then.
        return False
    return _OWN_PARTS.sub("", old) != _OWN_PARTS.sub("", new)


def attach(
    cases: Sequence[CaseScores],
    metadata_hashes: Sequence[str | None],
    baseline: Baseline,
    standard: Standard,
    graders: Mapping[str, str],
) -> Reference:
    """Give each case of a run its history, and list how the standard has been loosened.

    The whole golden set is compared, even if the run takes a part of it. Otherwise a sample would
    pass once its failing cases were deleted.
    """
    if baseline.has_cases:
        matcher = Matcher(baseline, standard, graders)
        reference = _attach_cases(cases, metadata_hashes, baseline, matcher)
    else:
        reference = Reference(
            baseline.version, aggregate=agent_scores(baseline), by_skill=skill_scores(baseline)
        )
    reference.setting_values = looser_settings(baseline.gate, standard.settings())
    reference.loosened += [Loosened("gate", name) for name in reference.setting_values]

    commit = baseline.source.place.commit
    if commit and not standard.baselines.is_untouched_since(commit):
        own = standard.baselines.current()
        for name in _weakened(baseline, own, standard, set(reference.removed)):
            reference.loosened.append(Loosened("baseline", name))
    return reference


def _attach_cases(
    cases: Sequence[CaseScores],
    metadata_hashes: Sequence[str | None],
    baseline: Baseline,
    matcher: Matcher,
) -> Reference:
    reference = Reference(baseline.version)
    if baseline.tools is not None:
        reference.tools = frozenset(baseline.tools)
    spending = Spending(len(cases))
    unmatched = {case.id: case for case in cases}

    def take(case: CaseScores, old: BaselineCase, kept: Sequence[str], is_whole: bool) -> None:
        give_history(case, old, kept, is_whole=is_whole)
        if old.recording:
            reference.recordings[case.id] = old.recording
        if baseline.acceptances and baseline.check_revision < CHECK_REVISION:
            revisions = {baseline.origin_of(old, name).check_revision for name in kept}
            if revisions == {CHECK_REVISION}:
                reference.measured_since.add(case.id)
        times_compare = baseline.origin_of(old).machine == baseline.machine
        for metric, amounts in old.spent.items():
            if times_compare or metric != LATENCY:
                spending.add(case.position, metric, amounts)

    with ExitStack() as stack:
        # Most lines are settled by their hashes. The golden set is read again only for the others.
        unsettled = None
        for old in baseline.cases():
            case = unmatched.get(old.id)
            if case and matcher.is_plainly_same(old, case.hashes, metadata_hashes[case.position]):
                take(unmatched.pop(old.id), old, case.checks, True)
                reference.size += 1
                continue
            if unsettled is None:
                unsettled = stack.enter_context(temporary_lines())
            unsettled.put(old)

        loosened: dict[Loosened, None] = {}
        matches: Iterable[Match] = ()
        if unsettled is not None:
            matches = matcher.match(unsettled, {case.id for case in cases} - unmatched.keys())
        for match in matches:
            loosened.update(dict.fromkeys(match.loosened()))
            if match.old is None:
                continue
            if match.case is None:
                reference.removed.append(match.old.id)
                reference.size += 1
                continue
            case = unmatched.pop(match.case.id, None)
            if case is None:
                reference.left_out[count_of(match.old.marks())] += 1
                continue
            reference.size += 1
            is_whole = not (match.has_new_input or match.edited or match.removed or match.graders)
            if not is_whole:
                case.edit = "changed"
                case.edited_checks = shared(tuple(match.edited_counts()))
            if not match.has_new_input:
                take(case, match.old, match.kept, is_whole)
            if case.id != match.old.id:
                reference.renamed[case.id] = match.old.id

    for case in unmatched.values():
        case.edit = "added"
    reference.loosened = list(loosened)
    if spending.metrics:
        reference.spending = spending
    return reference


def give_history(
    case: CaseScores, old: BaselineCase, kept: Sequence[str], *, is_whole: bool = True
) -> None:
    """Give a case the trials of its kept checks. `is_whole` says that the line has no others."""
    case.breached_before = shared(old.breached) if old.breached is not None else None
    case.errors_before = old.errors
    if any(trials.failed_parts for trials in old.checks.values()):
        case.parts_before = _named_parts(old, case.checks, kept)
    if is_whole:
        case.before = old.marks()
    if len(kept) < len(case.checks):
        case.new_checks = shared(tuple(name for name in case.checks if name not in kept))
    if is_whole and len(case.checks) == 1:
        # An acceptance may have kept the check's history beside worse trials of the case.
        case.before = old.marks_by(case.checks[0]) or case.before
        return
    histories: list[tuple[Mark, ...]] = []
    for name in case.checks:
        if name not in kept:
            histories.append(())
        elif is_whole and len(kept) == 1:  # Format 1 has a check's trials only as the case's.
            histories.append(old.marks_by(name) or case.before)
        else:
            histories.append(old.marks_by(name))
    case.checks_before = shared(tuple(histories))


def _named_parts(
    old: BaselineCase, checks: Sequence[str], kept: Sequence[str]
) -> tuple[Parts, ...]:
    by_check: list[Parts] = []
    for name in checks:
        if name in kept and name in old.checks:
            by_check.append(old.checks[name].failed_parts)
        else:
            by_check.append(())
    return shared(tuple(by_check))


def gate_settings(gate: GateSpec) -> dict[str, Any]:
    """Return the settings as a baseline records them."""
    settings: dict[str, Any] = msgspec.to_builtins(gate)
    return settings


def looser_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return the old and the new value of each setting that is not as strict as it was."""
    looser = {}
    for name, value in new.items():
        if name in old and old[name] != value and not _is_stricter(name, old[name], value):
            looser[name] = old[name], value
    return looser


def _is_stricter(name: str, old: Any, new: Any) -> bool:
    """Return True only where the new value is known to fail whatever the old one did."""
    try:
        if name in ("regression_alert", "critical_drop", "max_broken", "max_ungraded"):
            return new is not None and (old is None or new <= old)
        if name in ("minimum_score", "minimum_pass_rate"):
            return new is not None and (old is None or new >= old)
        if name in ("by", "never_fail"):
            return set(old) <= set(new)
        if name == _IGNORE:
            return set(new) <= set(old)
        if name == "max_increase":
            return all(new.get(metric, inf) <= limit for metric, limit in dict(old).items())
        if name == "new_tools":
            order = ["ignore", "warn", "fail"]
            return order.index(new) >= order.index(old)
    except (TypeError, ValueError):  # The baseline's value was edited by hand.
        return False
    # A case that `approved_only` leaves out is listed by itself, as removed.
    return name == "approved_only"


def _weakened(
    held: Baseline, own: Baseline | None, standard: Standard, removed: set[str]
) -> Iterator[str]:
    """Yield what a branch's own baseline would guard less well than the one it is held against."""
    if own is None or (held.has_cases and not own.has_cases):
        yield CURRENT
        return
    if not held.has_cases:
        scores = agent_scores(own)
        for agent, score in agent_scores(held).items():
            if scores.get(agent, own.score or 0) < score:
                yield agent
        return

    gate = standard.gate
    already = looser_settings(held.gate, standard.settings())
    for name in looser_settings(held.gate, own.gate):
        if name not in already:
            yield f"gate.{name}"
    if held.gate and not own.gate:
        yield "gate"
    guards_tools = gate.new_tools == "fail" and held.tools is not None
    if guards_tools and (own.tools is None or set(own.tools).difference(held.tools or ())):
        yield "tools"

    with temporary_lines() as lost, temporary_lines() as gained:
        for old, new in zip_longest(held.cases(), own.cases()):
            if old != new and old:
                lost.put(old)
            if old != new and new:
                gained.put(new)
        for old in lost:
            new = gained.get(old.id) or gained.with_input(old.input_hash)
            new = new or gained.with_fingerprint(old.fingerprint)
            if new is None:
                if old.id not in removed:
                    yield old.id
            elif _guards_less(new, old, gate):
                yield old.id


def _guards_less(new: BaselineCase, old: BaselineCase, gate: GateSpec) -> bool:
    if old.breached is not None and (
        new.breached is None or new_breaches(new.breached, old.breached)
    ):
        return True
    if any(fallen_parts(new, old, name) for name in old.checks):
        return True
    for metric, limit in gate.max_increase.items():
        if metric == LATENCY or not old.spent.get(metric):
            continue
        if fmean(new.spent.get(metric) or [inf]) > (1 + limit) * fmean(old.spent[metric]):
            return True
    if any(_shows_less(new.marks_by(name), old.marks_by(name)) for name in old.checks):
        return True
    if new.expected_hash != old.expected_hash and old.checks:
        return False  # A new check may well fail, and so lower the whole case's trials.
    return _shows_less(new.marks(), old.marks())


def _shows_less(new: Sequence[Mark], old: Sequence[Mark]) -> bool:
    """Return True if the new trials are worse than the old, or are fewer and no better."""
    return is_worse(new, old) or (len(new) < len(old) and not is_worse(old, new))
