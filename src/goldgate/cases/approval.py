"""Who added a case and who reviewed it, kept in the case's own `golden_review` field."""

from typing import Any, Literal

import msgspec

from goldgate.errors import InputError

REVIEW_FIELD = "golden_review"
ReviewStatus = Literal["proposed", "pending", "approved", "rejected"]


class FromLog(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What a log showed, for the reviewer. It is no metadata, since the agent is shown that."""

    source: str
    conversations: int = 1
    """How many logged conversations the case stands for."""
    output: Any = None
    tools: list[str] = []
    error: str | None = None


class Review(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    status: ReviewStatus
    author: str | None = None
    added: str | None = None
    from_run: str | None = None
    from_case: str | None = None
    """The run and the case whose stored trial this case was made from."""
    logged: FromLog | None = None
    editor: str | None = None
    reviewer: str | None = None
    date: str | None = None
    note: str | None = None
    content: str | None = None
    """A hash of what the reviewer saw. A case that no longer has it is pending again."""
    was_proposed: bool = False

    @property
    def is_proposal(self) -> bool:
        """Whether a machine made the case, and no person stands behind it."""
        return self.status == "proposed" or (self.was_proposed and self.status == "rejected")

    def status_of(self, content: str) -> ReviewStatus:
        """An edit neither brings a proposal into the gate nor takes an approved case out of it."""
        if self.content == content:
            return self.status
        return "proposed" if self.is_proposal else "pending"


def read_review(value: Any) -> Review:
    try:
        return msgspec.convert(value, Review, strict=False)  # YAML gives all of it as text.
    except msgspec.ValidationError as error:
        fix = "restore it, or remove it; `goldgate golden review` writes it"
        raise InputError(f"`{REVIEW_FIELD}` is damaged: {error}", fix) from error
