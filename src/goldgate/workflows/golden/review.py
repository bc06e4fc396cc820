"""`golden review`: a person who did not write a case approves or rejects it.

The cases under review are those of the golden set, and the proposals that wait outside it.
"""

import getpass
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.editing import curating, save, text_with_field
from goldgate.cases.fields import REVIEW_FIELD, Review
from goldgate.errors import InputError, suggest
from goldgate.plurals import count
from goldgate.providers.templates import is_message_list
from goldgate.reports.page import Block, Code, Detail, Fields, Page, Text
from goldgate.reports.wording import clip, value_text
from goldgate.suite.suite import Suite
from goldgate.system.git import git
from goldgate.workflows.golden.census import UNCOUNTED
from goldgate.workflows.golden.coverage import suite_arguments
from goldgate.workflows.golden.metadata import MetadataEdit, root_of
from goldgate.workflows.golden.proposals import Proposals, proposals_of

Decision = Literal["approved", "rejected"]
_WAITING = ("proposed", "pending")
_SHOWN = 20


class Located(NamedTuple):
    """A case, with what an edit of its file needs."""

    entry: Entry
    position: int
    """This many cases come before it in its file."""
    golden: GoldenSet
    """This is the set that it was read from."""
    proposals: Proposals | None
    """These hold the case, if it is not in the golden set yet."""


def reviewable(suite: Suite) -> Iterator[Located]:
    """Yield the cases of the golden set, and then the proposals for it."""
    golden = GoldenSet(suite)
    ids = set()
    for entry, position in with_positions(golden, missing_ok=True):
        ids.add(entry.case.id)
        yield Located(entry, position, golden, None)
    for proposals in proposals_of(suite):
        for entry, position in with_positions(proposals.cases):
            if entry.case.id not in ids:  # Or else someone with the same log has approved it.
                ids.add(entry.case.id)
                yield Located(entry, position, proposals.cases, proposals)


def current_person(folder: Path) -> str:
    """Return the name in git's configuration, or else the login name."""
    try:
        return git(folder, "config", "user.name") or getpass.getuser()
    except (OSError, KeyError) as error:
        raise InputError("cannot tell who you are", "give your name with --by") from error


def pending_cases(suite: Suite) -> list[Entry]:
    """Return the cases that wait for a decision: the pending and the proposed."""
    return [each.entry for each in reviewable(suite) if each.entry.status in _WAITING]


def decisions_on(
    suite: Suite, approve: Collection[str], reject: Collection[str]
) -> dict[str, Decision]:
    """Return the decision on each case that an id or a pattern names.

    A pattern matches only cases that wait. An id wins over it, and a rejection over an approval.
    """
    named: dict[str, Decision] = dict.fromkeys(approve, "approved")
    named.update(dict.fromkeys(reject, "rejected"))
    if not (patterns := [name for name in named if "*" in name]):
        return named
    statuses = {each.entry.case.id: each.entry.status for each in reviewable(suite)}
    waiting = [case_id for case_id, status in statuses.items() if status in _WAITING]
    matched: dict[str, Decision] = {}
    for pattern in (each for each in patterns if each not in statuses):
        if not (found := [case_id for case_id in waiting if fnmatchcase(case_id, pattern)]):
            fix = "`goldgate golden review` lists them"
            raise InputError(f"no case that waits for review matches `{pattern}`", fix)
        matched |= dict.fromkeys(found, named.pop(pattern))
    return matched | named


def is_author(entry: Entry, person: str) -> bool:
    author = entry.review.author if entry.review else None
    return author is not None and author.casefold().split() == person.casefold().split()


def record_reviews(
    suite: Suite,
    decisions: Mapping[str, Decision],
    reviewer: str,
    note: str | None = None,
    seen: Mapping[str, str] | None = None,
) -> dict[str, Review]:
    """Record the decision on each id. `seen` has the revision that the reviewer was shown."""
    if not reviewer.strip():
        raise InputError("the reviewer has no name", "give your name with --by")
    with curating(suite):
        reviews: dict[str, Review] = {}
        texts: dict[Path, str] = {}
        edits: dict[Path, MetadataEdit] = {}
        decided: dict[Proposals, dict[str, Review]] = {}
        # From the end, so that a row which grows moves no row that is still to be changed.
        for entry, position, golden, proposals in reversed(find_cases(suite, decisions, seen)):
            review = _reviewed(entry, decisions[entry.case.id], reviewer.strip(), note)
            reviews[entry.case.id] = review
            if proposals:
                decided.setdefault(proposals, {})[entry.case.id] = review
                if review.status == "rejected":
                    continue
            else:
                written = msgspec.to_builtins(review)
                columns = golden.columns
                texts |= text_with_field(entry, position, REVIEW_FIELD, written, columns, texts)
            if root := root_of(suite, entry.file):
                edits[root] = edits.get(root) or MetadataEdit(suite, root)
                _recount(edits[root], entry, review)
        for proposals, own in decided.items():
            texts |= proposals.decide(own, texts.get(proposals.destination))
        for edit in edits.values():
            edit.update()
            texts |= edit.texts
        save(texts, suite.dataset_paths)
    return dict(reversed(reviews.items()))


def describe_pending(suite: Suite, entries: list[Entry]) -> Page:
    blocks: list[Block] = [describe_case(entry) for entry in entries[:_SHOWN]]
    if len(entries) > _SHOWN:
        blocks.append(Text(f"and {len(entries) - _SHOWN:,} more; --format json lists all", "dim"))
    if entries:
        words = ["goldgate", "golden", "review", *suite_arguments(suite)]
        commands = [
            shlex.join([*words, how, entries[0].case.id]) for how in ("--approve", "--reject")
        ]
        who = "Someone other than the author"
        if entries[0].status == "proposed":
            who = "Anyone"
        blocks += [Text(f"{who} decides:"), Code("\n".join(commands))]
    pending = [
        {
            "id": entry.case.id,
            "file": str(entry.file),
            "line": entry.line,
            "status": entry.status,
            "author": entry.review and entry.review.author,
            "reason": why_pending(entry),
        }
        for entry in entries
    ]
    return Page(
        title=f"{count(len(entries), 'case')} pending review",
        data={"pending": pending},
        blocks=blocks,
    )


def describe_case(entry: Entry, *, whole: bool = False) -> Detail:
    case, limit = entry.case, 100_000 if whole else 600
    labels = {"agent": case.agent, "skill": case.skill, "scenario": case.scenario}
    rows = [("file", f"{entry.file}:{entry.line}"), *((k, v) for k, v in labels.items() if v)]
    if case.description:
        rows.append(("description", case.description))
    values: list[tuple[str, Any]] = []
    for turn in case.turns:
        values += [("input", turn.input), *turn.expected.items()]
    for name, value in [*(values or _said(case.input, whole)), *case.expected.items()]:
        rows.append((name, clip(value_text(value), limit)))
    if case.must_fail:
        rows.append(("must_fail", ", ".join(case.must_fail)))
    if logged := entry.review and entry.review.logged:
        seen = {"logged reply": logged.output, "logged tools": ", ".join(logged.tools)}
        seen |= {"logged error": logged.error}
        rows += [(name, clip(value_text(each), limit)) for name, each in seen.items() if each]
        rows.append(("stands for", count(logged.conversations, "conversation")))
    return Detail(case.id, Text(why_pending(entry), "warn"), [Fields(rows)])


def _said(input: Any, whole: bool) -> list[tuple[str, Any]]:
    """A list of messages as a row for each. The last is the question, so the first are cut."""
    if not is_message_list(input):
        return [("input", input)]
    rows = [(each["role"], each.get("content") or each.get("tool_calls")) for each in input]
    rows = [(role, clip(value_text(said), 300) if role == "tool" else said) for role, said in rows]
    if whole or len(rows) <= 3:
        return rows
    return [("earlier", count(len(rows) - 3, "message")), *rows[-3:]]


def describe_reviews(reviews: Mapping[str, Review]) -> Page:
    rows = [
        (name, f"{each.status} by {each.reviewer} on {each.date}") for name, each in reviews.items()
    ]
    data = {
        "reviewed": [{"id": name, **msgspec.to_builtins(each)} for name, each in reviews.items()]
    }
    return Page(title=f"Reviewed {count(len(reviews), 'case')}", data=data, blocks=[Fields(rows)])


def why_pending(entry: Entry) -> str:
    review = entry.review
    assert review
    if review.status == "proposed":
        return "proposed" + (f" from {review.logged.source}" if review.logged else "")
    if review.status != "pending":
        return f"edited since {review.reviewer} {review.status} it on {review.date}"
    return f"added by {review.author} on {review.added}" if review.author else "not yet reviewed"


def find_cases(
    suite: Suite, ids: Collection[str], seen: Mapping[str, str] | None = None
) -> list[Located]:
    """Return the cases with these ids. One whose revision is not the `seen` one is refused."""
    found = [each for each in reviewable(suite) if each.entry.case.id in ids]
    if missing := set(ids) - {each.entry.case.id for each in found}:
        known = [each.entry.case.id for each in reviewable(suite) if each.entry.review]
        fix = "`goldgate golden review` lists pending cases"
        if known:
            fix = suggest(min(missing), known)
        raise InputError(f"there is no case `{min(missing)}`", fix)
    for entry, *_ in found:
        if seen and seen[entry.case.id] != entry.revision:
            raise InputError(f"case `{entry.case.id}` changed meanwhile", "review it again")
    return found


def with_positions(golden: GoldenSet, *, missing_ok: bool = False) -> Iterator[tuple[Entry, int]]:
    before: Counter[Path] = Counter()
    for entry in golden.entries(missing_ok=missing_ok):
        yield entry, before[entry.file]
        before[entry.file] += 1


def _reviewed(entry: Entry, decision: Decision, reviewer: str, note: str | None) -> Review:
    if decision == "approved" and is_author(entry, reviewer):
        cause = f"{reviewer} added case `{entry.case.id}`, and so cannot approve it"
        raise InputError(cause, "ask a second person to review it", entry.file, entry.line)
    return msgspec.structs.replace(
        entry.review or Review(decision),
        status=decision,
        reviewer=reviewer,
        date=date.today().isoformat(),
        note=note,
        content=entry.content,
        was_proposed=bool(entry.review and entry.review.is_proposal and decision == "rejected"),
    )


def _recount(edit: MetadataEdit, entry: Entry, review: Review) -> None:
    folder = entry.folder
    if change := (entry.status in UNCOUNTED) - (review.status in UNCOUNTED):
        edit.count(entry.case, folder, change)
    if folder and review.status == "approved" and edit.has_metadata(folder):
        edit.set(folder, ("last_verified",), date.today())
