"""`golden review`: a person who did not write a case approves or rejects it."""

import getpass
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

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

Decision = Literal["approved", "rejected"]
_WAITING = ("proposed", "pending")
_SHOWN = 20


def current_person(folder: Path) -> str:
    """The name in git's configuration, or else the login name."""
    try:
        return git(folder, "config", "user.name") or getpass.getuser()
    except (OSError, KeyError) as error:
        raise InputError("cannot tell who you are", "give your name with --by") from error


def pending_cases(suite: Suite) -> list[Entry]:
    """The cases that wait for a decision: the pending and the proposed."""
    return [entry for entry in GoldenSet(suite).entries() if entry.status in _WAITING]


def decisions_on(
    suite: Suite, approve: Collection[str], reject: Collection[str]
) -> dict[str, Decision]:
    """Each is an id, or a pattern for cases that wait. An id wins, and then a rejection."""
    named: dict[str, Decision] = dict.fromkeys(approve, "approved")
    named.update(dict.fromkeys(reject, "rejected"))
    if not (patterns := [name for name in named if "*" in name]):
        return named
    statuses = {entry.case.id: entry.status for entry in GoldenSet(suite).entries()}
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
        golden = GoldenSet(suite)
        reviews: dict[str, Review] = {}
        texts: dict[Path, str] = {}
        edits: dict[Path, MetadataEdit] = {}
        # From the end, so that a row which grows moves no row that is still to be changed.
        for entry, position in reversed(find_cases(golden, decisions, seen)):
            review = _reviewed(entry, decisions[entry.case.id], reviewer.strip(), note)
            reviews[entry.case.id] = review
            written = msgspec.to_builtins(review)
            texts |= text_with_field(entry, position, REVIEW_FIELD, written, golden.columns, texts)
            if root := root_of(suite, entry.file):
                edits[root] = edits.get(root) or MetadataEdit(suite, root)
                _recount(edits[root], entry, review)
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
        who = "Anyone" if entries[0].status == "proposed" else "Someone other than the author"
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
    rows += [("description", case.description)] * bool(case.description)
    values = [
        each for turn in case.turns for each in [("input", turn.input), *turn.expected.items()]
    ]
    for name, value in [*(values or _said(case.input, whole)), *case.expected.items()]:
        rows.append((name, clip(value_text(value), limit)))
    rows += [("must_fail", ", ".join(case.must_fail))] * bool(case.must_fail)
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
    cut = 0 if whole else max(len(rows) - 3, 0)
    return [("earlier", count(cut, "message"))] * bool(cut) + rows[cut:]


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
    golden: GoldenSet, ids: Collection[str], seen: Mapping[str, str] | None
) -> list[tuple[Entry, int]]:
    """Each case with its position in its file. One whose revision is not the `seen` is refused."""
    found = [each for each in with_positions(golden) if each[0].case.id in ids]
    for missing in sorted(set(ids) - {entry.case.id for entry, _ in found}):
        known = [entry.case.id for entry in golden.entries() if entry.review]
        fix = suggest(missing, known) if known else "`goldgate golden review` lists pending cases"
        raise InputError(f"there is no case `{missing}`", fix)
    for entry, _ in found if seen else ():
        if seen and seen[entry.case.id] != entry.revision:
            raise InputError(f"case `{entry.case.id}` changed meanwhile", "review it again")
    return found


def with_positions(golden: GoldenSet) -> Iterator[tuple[Entry, int]]:
    before: Counter[Path] = Counter()
    for entry in golden.entries():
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
