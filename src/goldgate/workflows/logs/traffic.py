"""A log's conversations as groups of near-duplicates, each with one example that waits on disk."""

import sqlite3
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import msgspec

from goldgate.errors import InputError
from goldgate.system.files.json import encode
from goldgate.system.files.text import MAX_LINE, MIB
from goldgate.workflows.logs.conversations import Conversation
from goldgate.workflows.logs.duplicates import NearDuplicates, wording_of
from goldgate.workflows.logs.exchanges import Exchange, Part, parts_of

_SAID = 120
_LARGEST = MAX_LINE // 4


class Kind(NamedTuple):
    """This says what happened in an exchange."""

    tools: frozenset[str]
    failed: frozenset[str]
    """These tools failed, and `""` stands for the agent itself."""


class Group(msgspec.Struct, gc=False):
    index: int
    kind: Kind
    said: str
    """This is the end of what the user said, over all turns."""
    is_sound: bool
    """This is True if its example has an answer and no error, and so suggests what is right."""
    conversations: int = 0


class Traffic:
    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.conversations = 0
        self.inputs = NearDuplicates()
        self.kinds: Counter[Kind] = Counter()
        self._same: dict[Kind, Kind] = {}
        self._tools: set[str] = set()
        self._spare: dict[str, Part] = {}
        self._examples = sqlite3.connect("")
        self._examples.executescript("PRAGMA page_size = 32768; PRAGMA journal_mode = OFF")
        self._examples.execute("CREATE TABLE examples (id INTEGER PRIMARY KEY, exchange)")

    def add(self, talk: Conversation) -> None:
        """A conversation counts once, by its most telling exchange."""
        parts = parts_of(talk)
        if not parts:
            raise InputError("the user says nothing in it", "", talk.file, talk.line)
        self._group(parts[0]).conversations += 1
        self.conversations += 1
        self.kinds[self._kind(parts[0])] += 1
        for part in parts[1:]:
            for tool in part.tools - self._tools:
                self._spare.setdefault(tool, part)

    def finish(self) -> None:
        """A tool that was only ever used in other exchanges gets a case from one of those."""
        for tool, part in sorted(self._spare.items()):
            if tool not in self._tools:
                with suppress(InputError):
                    self._group(part)

    def example(self, group: Group) -> Exchange:
        found = self._examples.execute("SELECT exchange FROM examples WHERE id = ?", [group.index])
        return msgspec.json.decode(found.fetchone()[0], type=Exchange)

    def close(self) -> None:
        self._examples.close()

    def _group(self, part: Part) -> Group:
        *before, asked = part.talk.messages[: part.at + 1]
        earlier = [each.text for each in before if each.role in ("user", "assistant") and each.text]
        wording, kind = wording_of(asked.text, earlier), self._kind(part)
        is_sound = bool(part.answer) and not kind.failed
        at = self.inputs.find(wording, part.tools) if part.tools <= self._tools else None
        if at is None:
            example = _encoded(part)
            self._tools |= part.tools
            users = [each.text[-_SAID:] for each in (*before, asked) if each.role == "user"]
            said = " ".join(users[-5:])[-_SAID:].casefold()
            group = Group(self.inputs.add(wording, part.tools), kind, said, is_sound)
            self.groups.append(group)
        else:
            group = self.groups[at]
            if not kind.failed <= group.kind.failed:
                group.kind = Kind(group.kind.tools, group.kind.failed | kind.failed)
            if group.is_sound or not is_sound or not group.kind.tools <= part.tools:
                return group
            example, group.is_sound = _encoded(part), True
        self._examples.execute("REPLACE INTO examples VALUES (?, ?)", (group.index, example))
        return group

    def _kind(self, part: Part) -> Kind:
        kind = Kind(part.tools, part.failed | {""} if part.error else part.failed)
        return self._same.setdefault(kind, kind)  # One copy, for memory.


def _encoded(part: Part) -> bytes:
    """A case must fit a line of its file, with room for its checks and for escapes."""
    if len(encoded := encode(part.exchange())) > _LARGEST:
        raise InputError(f"it would make a case of over {_LARGEST // MIB} MiB")
    return encoded
