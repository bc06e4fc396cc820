"""`golden review`: a person who did not write a case approves or rejects it.

The cases under review are those of the golden set, and the proposals that wait outside it.
"""

import getpass
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.columns import FIELDS
from goldgate.cases.editing import curating, save, text_with_field
from goldgate.cases.fields import REVIEW_FIELD, Review, ReviewStatus
from goldgate.cases.removing import text_without_case
from goldgate.cases.rows import Row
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
_EARLIER = "Earlier, "


class Located(NamedTuple):
    """This is a case, with what an edit of its file needs."""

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
            if entry.case.id not in ids:  # Or else it has been approved.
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
    patterns = [name for name in named if "*" in name]
    if not patterns:
        return named
    statuses = {each.entry.case.id: each.entry.status for each in reviewable(suite)}
    waiting = [case_id for case_id, status in statuses.items() if status in _WAITING]
    matched: dict[str, Decision] = {}
    for pattern in patterns:
        if pattern in statuses:
            continue
        found = [case_id for case_id in waiting if fnmatchcase(case_id, pattern)]
        if not found:
            fix = "`goldgate golden review` lists them"
            raise InputError(f"no case that waits for review matches `{pattern}`", fix)
        matched |= dict.fromkeys(found, named.pop(pattern))
    return matched | named


def is_author(entry: Entry, person: str) -> bool:
    if entry.review is None or entry.review.author is None:
        return False
    return entry.review.author.casefold().split() == person.casefold().split()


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
        cases = find_cases(suite, decisions, seen)
        reviews = {}
        for located in cases:
            case_id = located.entry.case.id
            reviews[case_id] = _reviewed(located, decisions[case_id], reviewer.strip(), note)
        _save_reviews(suite, cases, reviews)
    return reviews


def replace_review(suite: Suite, case_id: str, review: Review, seen: str) -> None:
    """Give a case this review, such as the one that it had before a decision."""
    with curating(suite):
        _save_reviews(suite, find_cases(suite, [case_id], {case_id: seen}), {case_id: review})


def reopened(entry: Entry) -> Review:
    """Return the case's review without its decision, so that the case waits again."""
    review = entry.review or Review("pending")
    status: ReviewStatus = "pending"
    if review.was_proposed or review.is_proposal or review.logged:
        status = "proposed"
    note = _with_earlier_note(None, review)
    return msgspec.structs.replace(
        review, status=status, reviewer=None, date=None, content=None, was_proposed=False, note=note
    )


def is_from_log(located: Located) -> bool:
    """Return True if the case is in a tracked file only because someone approved its proposal."""
    review = located.entry.review
    if review is None or located.proposals or located.entry.pair:
        return False
    return review.status == "approved" and review.was_proposed


def _save_reviews(suite: Suite, cases: Sequence[Located], reviews: Mapping[str, Review]) -> None:
    """Write each case's review, and move a case from a log into the set or out of it."""
    texts: dict[Path, str] = {}
    metadata: dict[Path, MetadataEdit] = {}
    proposed: dict[Path, list[str]] = {}
    returned: dict[str, Row] = {}
    # From the end, so that a row which grows or goes moves no row that is still to be changed.
    for located in reversed(cases):
        entry, position, golden, proposals = located
        case_id = entry.case.id
        review = reviews[case_id]
        if proposals:
            proposed.setdefault(proposals.destination, []).append(case_id)
            if review.status != "approved":
                continue
        elif is_from_log(located) and review.status != "approved":
            proposed.setdefault(entry.file, []).append(case_id)
            returned[case_id] = {key: value for key, value in entry.row.items() if key in FIELDS}
            texts |= text_without_case(entry, position, golden.columns, texts)
        else:
            written = msgspec.to_builtins(review)
            texts |= text_with_field(entry, position, REVIEW_FIELD, written, golden.columns, texts)
        root = root_of(suite, entry.file)
        if root:
            if root not in metadata:
                metadata[root] = MetadataEdit(suite, root)
            _recount(metadata[root], entry, review)

    for destination, ids in proposed.items():
        own = {case_id: reviews[case_id] for case_id in reversed(ids)}
        moved = Proposals(suite, destination).decide(own, returned, texts.get(destination))
        # The proposals are written first, so that a case which leaves the set is never nowhere.
        texts = moved | {path: text for path, text in texts.items() if path not in moved}
    for edit in metadata.values():
        edit.update()
        texts |= edit.texts
    save(texts, suite.dataset_paths)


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
            "reason": state_in_words(entry),
        }
        for entry in entries
    ]
    return Page(
        title=f"{count(len(entries), 'case')} pending review",
        data={"pending": pending},
        blocks=blocks,
    )


def describe_case(entry: Entry, *, whole: bool = False) -> Detail:
    case = entry.case
    limit = 100_000 if whole else 600
    rows = [("file", f"{entry.file}:{entry.line}")]
    for name in ("agent", "skill", "scenario", "description"):
        if getattr(case, name):
            rows.append((name, getattr(case, name)))

    values: list[tuple[str, Any]] = []
    for turn in case.turns:
        values += [("input", turn.input), *turn.expected.items()]
    if not case.turns:
        values += _said(case.input, whole)
    values += case.expected.items()
    if case.must_fail:
        values.append(("must_fail", ", ".join(case.must_fail)))
    logged = entry.review and entry.review.logged
    if logged:
        in_log = {
            "logged reply": logged.output,
            "logged tools": ", ".join(logged.tools),
            "logged error": logged.error,
            "stands for": count(logged.conversations, "conversation"),
        }
        values += [(name, value) for name, value in in_log.items() if value]
    rows += [(name, clip(value_text(value), limit)) for name, value in values]
    return Detail(case.id, Text(state_in_words(entry), "warn"), [Fields(rows)])


def _said(input: Any, whole: bool) -> list[tuple[str, Any]]:
    """Return a row for each message. The last is the question, so the first ones are cut."""
    if not is_message_list(input):
        return [("input", input)]
    rows = []
    for message in input:
        said = message.get("content") or message.get("tool_calls")
        if message["role"] == "tool":
            said = clip(value_text(said), 300)
        rows.append((message["role"], said))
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


def state_in_words(entry: Entry) -> str:
    """Return why the case waits, or who decided on it."""
    review = entry.review
    if review is None:
        return "never reviewed"
    if entry.status not in _WAITING:
        return f"{review.status} by {review.reviewer} on {review.date}"
    if review.status == "proposed":
        if review.logged:
            return f"proposed from {review.logged.source}"
        return "proposed"
    if review.status != "pending":
        return f"edited since {review.reviewer} {review.status} it on {review.date}"
    if review.author:
        return f"added by {review.author} on {review.added}"
    return "not yet reviewed"


def find_cases(
    suite: Suite, ids: Collection[str], seen: Mapping[str, str] | None = None
) -> list[Located]:
    """Return the cases with these ids. One whose revision is not the `seen` one is refused."""
    found = [each for each in reviewable(suite) if each.entry.case.id in ids]
    missing = set(ids) - {each.entry.case.id for each in found}
    if missing:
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


def _reviewed(located: Located, decision: Decision, reviewer: str, note: str | None) -> Review:
    entry = located.entry
    if decision == "approved" and is_author(entry, reviewer):
        cause = f"{reviewer} added case `{entry.case.id}`, and so cannot approve it"
        raise InputError(cause, "ask a second person to review it", entry.file, entry.line)
    earlier = entry.review or Review(decision)
    enters_git = located.proposals is not None and decision == "approved"
    if not enters_git:  # An earlier note on a proposal may quote the log, so it stays behind.
        note = _with_earlier_note(note, earlier)
    return msgspec.structs.replace(
        earlier,
        status=decision,
        reviewer=reviewer,
        date=date.today().isoformat(),
        note=note,
        content=entry.content,
        was_proposed=is_from_log(located) or (earlier.is_proposal and decision == "rejected"),
    )


def _with_earlier_note(note: str | None, earlier: Review) -> str | None:
    """Return the note, followed by that of the decision before, under its writer's name."""
    kept = earlier.note
    if not kept or kept == note:
        return note
    if earlier.reviewer and not kept.startswith(_EARLIER):
        kept = f"{_EARLIER}{earlier.reviewer}: {kept}"
    if note:
        return f"{note}\n{kept}"
    return kept


def _recount(edit: MetadataEdit, entry: Entry, review: Review) -> None:
    folder = entry.folder
    was_counted = entry.status not in UNCOUNTED
    is_counted = review.status not in UNCOUNTED
    if is_counted != was_counted:
        edit.count(entry.case, folder, 1 if is_counted else -1)
    if folder and review.status == "approved" and edit.has_metadata(folder):
        edit.set(folder, ("last_verified",), date.today())
