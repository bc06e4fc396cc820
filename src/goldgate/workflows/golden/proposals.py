"""Cases that were proposed from logs, which stay out of git until a person approves them.

No pattern finds every name or address in a log. So the proposals for a file of cases wait in the
`.goldgate/` beside it, which git ignores, and only an approval copies one into the file. The
proposal stays behind with its logged answer, which it needs if the approval is taken back.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.editing import append_lines, text_with_cases
from goldgate.cases.fields import REVIEW_FIELD, Review, read_review
from goldgate.cases.rows import Row
from goldgate.suite.suite import Suite
from goldgate.system.files.json import encode, parse_json
from goldgate.system.files.text import read_text
from goldgate.system.layout import STATE_FOLDER, state_folder

_SUFFIX = ".proposals.jsonl"


class Proposals:
    """These are the proposals for one file of cases, the rejected ones included."""

    def __init__(self, suite: Suite, destination: Path) -> None:
        self.destination = destination
        self.file = destination.parent / STATE_FOLDER / f"{destination.name}{_SUFFIX}"
        # They are in goldgate's own layout, whatever the suite calls its columns.
        own = msgspec.structs.replace(suite, columns={}, cases=None)
        self.cases = _set_of(own, self.file)
        self._suite = suite

    def entries(self) -> Iterator[Entry]:
        return self.cases.entries(missing_ok=True)

    def add(self, rows: Iterable[Row]) -> None:
        state_folder(self.destination.parent)
        append_lines(self.file, rows, self.cases.columns)

    def decide(
        self, reviews: Mapping[str, Review], returned: Mapping[str, Row], edited: str | None
    ) -> dict[Path, str]:
        """Return the files' new texts, with each approved case copied into the destination.

        `returned` has the rows that leave the destination, by id. `edited` is the destination's
        text, if that has changes which are not saved yet.
        """
        state_folder(self.destination.parent)
        rows: dict[str, Row] = {}
        if self.file.exists():
            for line in read_text(self.file).split("\n"):
                if line.strip():
                    row = parse_json(line)
                    rows[row["id"]] = row
        approved = []
        for case_id, review in reviews.items():
            if review.status == "approved":
                approved.append(rows[case_id])
                continue
            if case_id in rows and not review.logged:
                logged = read_review(rows[case_id][REVIEW_FIELD]).logged
                review = msgspec.structs.replace(review, logged=logged)
            row = returned.get(case_id) or rows[case_id]
            rows[case_id] = row | {"id": case_id, REVIEW_FIELD: msgspec.to_builtins(review)}

        texts = {self.file: "".join(encode(row).decode() + "\n" for row in rows.values())}
        if approved:
            texts[self.destination] = self._text_with(approved, reviews, edited)
        return texts

    def _text_with(self, rows: list[Row], reviews: Mapping[str, Review], edited: str | None) -> str:
        """Return the destination's text with these approved cases at its end."""
        columns = GoldenSet(self._suite).columns
        with TemporaryDirectory(dir=self.file.parent) as folder:
            before = self.destination
            if edited is not None:
                before = Path(folder, f"edited-{self.destination.name}")
                before.write_bytes(edited.encode())
            # An approval holds a hash of the case as its file gives it back, and a table or a
            # YAML file gives some values back as text. So a draft is written and read first.
            draft = Path(folder, self.destination.name)
            draft.write_bytes(text_with_cases(before, _signed(rows, reviews, {}), columns).encode())
            written = {each.case.id: each.content for each in _set_of(self._suite, draft).entries()}
            hashes = {}
            for entry in self.entries():
                review = reviews.get(entry.case.id)
                # An approval that is put back may have lapsed, and then it stays so.
                if review and review.status == "approved" and review.content == entry.content:
                    hashes[entry.case.id] = written[entry.case.id]
            return text_with_cases(before, _signed(rows, reviews, hashes), columns)


def _signed(rows: list[Row], reviews: Mapping[str, Review], hashes: Mapping[str, str]) -> list[Row]:
    signed = []
    for row in rows:
        # A reviewer cannot edit what the log showed, so that stays behind.
        review = reviews[row["id"]]
        content = hashes.get(row["id"], review.content)
        review = msgspec.structs.replace(review, logged=None, content=content, was_proposed=True)
        signed.append(row | {REVIEW_FIELD: msgspec.to_builtins(review)})
    return signed


def proposals_of(suite: Suite) -> Iterator[Proposals]:
    """Yield the proposals for each file of the suite's `dataset` that has any."""
    for path in suite.dataset_paths:
        destinations = [path]
        if path.is_dir():
            files = sorted(path.glob(f"**/{STATE_FOLDER}/*{_SUFFIX}"))
            destinations = [
                file.parent.with_name(file.name.removesuffix(_SUFFIX)) for file in files
            ]
        for destination in destinations:
            proposals = Proposals(suite, destination)
            if proposals.file.exists():
                yield proposals


def _set_of(suite: Suite, file: Path) -> GoldenSet:
    """Return the set that the suite would have with this file as its `dataset`."""
    name = file.absolute()
    if file.is_relative_to(suite.folder):  # Messages then name it as they do the suite.
        name = file.relative_to(suite.folder)
    return GoldenSet(msgspec.structs.replace(suite, dataset=str(name)))
