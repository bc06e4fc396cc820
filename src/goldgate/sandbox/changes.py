"""What an agent changed in its workspace, as a unified diff.

Git is not asked: it would obey the configuration, attributes and ignore rules that the agent wrote.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from goldgate.sandbox.files import BY_PRODUCTS, StartingFile, open_regular
from goldgate.system.shortening import fair_share

MAX_DIFF_CHARACTERS = 100_000
_MAX_FILE_BYTES = 512 * 1024
_MAX_CHANGED_FILES = 300
_MAX_DEPTH = 50
_CONTEXT_LINES = 3
_MOST_ALIGNED_LINES = 20_000


class Changes(NamedTuple):
    files: list[str]
    diff: str


def find_changes(start: Mapping[str, StartingFile], folder: Path) -> Changes:
    """List the files that were added, edited or deleted, with a diff that is cut if too long."""
    diffs: dict[str, str] = {}
    missing = {name for name in start if BY_PRODUCTS.isdisjoint(name.split("/"))}
    unlisted = 0
    folder.mkdir(exist_ok=True)  # An agent that removed it has deleted every file.
    for name, after in _contents(folder, start):
        missing.discard(name)
        before = _text(start[name].content) if name in start else None
        if before != after and len(diffs) < _MAX_CHANGED_FILES:
            diffs[name] = _diff(name, before, after)
        elif before != after:
            unlisted += 1
    diffs |= {name: _diff(name, _text(start[name].content), None) for name in missing}
    names = sorted(diffs)
    share = fair_share(diffs.values(), MAX_DIFF_CHARACTERS)
    parts = [_cut(diffs[name], share) for name in names]
    if unlisted:
        parts.append(f"[{unlisted} more changed files are not shown]\n")
    return Changes([_printable(name) for name in names], _printable("".join(parts)))


def link_text(target: str) -> str:
    return f"[link to {target}]\n"


def _contents(folder: Path, start: Mapping[str, StartingFile]) -> Iterator[tuple[str, str]]:
    for here, folders, files, descriptor in os.fwalk(folder):
        place = Path(here).relative_to(folder)
        for name in sorted({*files, *folders} - BY_PRODUCTS):
            path = (place / name).as_posix()
            try:
                yield path, link_text(os.readlink(name, dir_fd=descriptor))
            except OSError:
                if name not in folders:
                    known = len(start[path].content) if path in start else 0
                    yield path, _read(name, descriptor, max(known, _MAX_FILE_BYTES))
        folders[:] = sorted({*folders} - BY_PRODUCTS) if len(place.parts) < _MAX_DEPTH else []


def _read(name: str, folder: int, limit: int) -> str:
    try:
        with open_regular(name, folder) as file:
            content = file.read(limit + 1)
    except OSError as error:
        return f"[{error.strerror}]\n"
    return _text(content) if len(content) <= limit else f"[a file of over {limit} bytes]\n"


def _text(content: bytes) -> str:
    if b"\0" in content or len(content) > _MAX_FILE_BYTES:
        fingerprint = blake2b(content, digest_size=4).hexdigest()
        return f"[a binary or large file of {len(content)} bytes, {fingerprint}]\n"
    return content.decode(errors="replace")


def _diff(name: str, before: str | None, after: str | None) -> str:
    def lines(text: str | None) -> list[str]:
        return text.removesuffix("\n").split("\n") if text else []

    name = name.replace("\n", "\\n")
    old = "/dev/null" if before is None else f"a/{name}"
    new = "/dev/null" if after is None else f"b/{name}"
    hunks = _hunks(lines(before), lines(after))
    return "\n".join([f"diff --git a/{name} b/{name}", f"--- {old}", f"+++ {new}", *hunks, ""])


class _Difference(NamedTuple):
    """A run of old lines, and the run of new lines that takes its place."""

    old: range
    new: range


def _differences(old: Sequence[str], new: Sequence[str]) -> Iterator[_Difference]:
    """Yield the runs of lines that differ, in time that is linear in the files' lengths.

    Aligning takes the product of two lengths, so long files are aligned a window at a time.
    """
    from rapidfuzz.distance import Indel

    # Numbers are compared exactly, where the library would compare the lines' hashes.
    numbers: dict[str, int] = {}
    old_numbers = [numbers.setdefault(line, len(numbers)) for line in old]
    new_numbers = [numbers.setdefault(line, len(numbers)) for line in new]
    old_at = new_at = 0
    while old_at < len(old) or new_at < len(new):
        old_window = old_numbers[old_at : old_at + _MOST_ALIGNED_LINES]
        new_window = new_numbers[new_at : new_at + _MOST_ALIGNED_LINES]
        old_done = new_done = 0
        # The last block is empty, and stands at the end of both windows.
        for block in Indel.opcodes(old_window, new_window).as_matching_blocks():
            is_last_window = max(len(old) - old_at, len(new) - new_at) <= _MOST_ALIGNED_LINES
            is_well_along = old_done + new_done > _MOST_ALIGNED_LINES // 2
            if not block.size and is_well_along and not is_last_window:
                break  # The rest of these windows may match lines of the next ones.
            if (block.a, block.b) != (old_done, new_done):
                yield _Difference(
                    range(old_at + old_done, old_at + block.a),
                    range(new_at + new_done, new_at + block.b),
                )
            old_done, new_done = block.a + block.size, block.b + block.size
        old_at += old_done
        new_at += new_done


def _hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """Yield the lines of a unified diff, from its first `@@`."""
    groups: list[list[_Difference]] = []
    for difference in _differences(old, new):
        if groups and difference.old.start - groups[-1][-1].old.stop <= 2 * _CONTEXT_LINES:
            groups[-1].append(difference)
        else:
            groups.append([difference])
    for group in groups:
        first, last = group[0], group[-1]
        before = min(_CONTEXT_LINES, first.old.start)
        after = min(_CONTEXT_LINES, len(old) - last.old.stop)
        old_lines = range(first.old.start - before, last.old.stop + after)
        new_lines = range(first.new.start - before, last.new.stop + after)
        yield f"@@ -{_span(old_lines)} +{_span(new_lines)} @@"
        shown = old_lines.start
        for difference in group:
            yield from (f" {line}" for line in old[shown : difference.old.start])
            yield from (f"-{old[number]}" for number in difference.old)
            yield from (f"+{new[number]}" for number in difference.new)
            shown = difference.old.stop
        yield from (f" {line}" for line in old[shown : old_lines.stop])


def _span(lines: range) -> str:
    if len(lines) == 1:
        return str(lines.stop)
    if not lines:
        return f"{lines.start},0"
    return f"{lines.start + 1},{len(lines)}"


def _cut(diff: str, limit: int) -> str:
    if len(diff) <= limit:
        return diff
    return f"{diff[:limit]}\n[{len(diff) - limit} more characters of this file are not shown]\n"


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
