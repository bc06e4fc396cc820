"""The `{{pattern}}` that asks a test runner for some tests by their names.

A report does not always spell a name as the runner's filter sees it. So a test is first asked for
by its own name, then by the name of the test that contains it, and last by running everything.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from enum import IntEnum

from goldgate.engine.runners.junit import NESTING, NODE_CLASS

EVERY_NAME = ".*"

# Linux allows 128 kB for one argument, and cmd.exe 8 kB for a whole command.
_LONGEST_PATTERN = 30_000
if sys.platform == "win32":
    _LONGEST_PATTERN = 6000
# Only these are escaped, since JavaScript, Go and Python disagree about other escapes.
_SPECIAL = re.compile(r"[\\^$.|?*+()\[\]{}]")
_GO_SUBTEST = re.compile(r"(Test\w*)/")


class Breadth(IntEnum):
    OWN_NAME = 0
    PARENT = 1
    EVERYTHING = 2


def patterns_for(ids: Sequence[str], breadth: Breadth) -> Iterator[tuple[str, list[str]]]:
    """Yield patterns that each fit on a command line, with the ids that each asks for."""
    choices: dict[str, None] = {}
    asked: list[str] = []
    size = 0
    for test_id in ids:
        own = [_as_regex(name) for name in _names(test_id, breadth)]
        own_size = len("|".join(own).encode()) + 1
        if own_size > _LONGEST_PATTERN:
            continue
        if size + own_size > _LONGEST_PATTERN:
            yield _any_of(choices), asked
            choices, asked, size = {}, [], 0
        choices.update(dict.fromkeys(own))
        asked.append(test_id)
        size += own_size
    if asked:
        yield _any_of(choices), asked


def has_parent(test_id: str) -> bool:
    """Return True if the test may be one that runs only when another does."""
    return _names(test_id, Breadth.PARENT) != _names(test_id, Breadth.OWN_NAME)


def _names(test_id: str, breadth: Breadth) -> list[str]:
    group, _, name = test_id.partition("::")
    if not name:
        return [test_id]
    if group == NODE_CLASS:
        parts = name.split(NESTING)
        if breadth is Breadth.PARENT:
            return parts
        return parts[-1:]
    subtest = _GO_SUBTEST.match(name)
    if subtest and breadth is Breadth.PARENT:
        return [subtest[1]]
    if "::" in name:  # The class, as in Rust, may have had the separator in it.
        return [name, name.rpartition("::")[2]]
    return [name]


def _as_regex(name: str) -> str:
    """XML turns tabs and line breaks into spaces. vitest's filter sees no `>` between suites."""
    escaped = _SPECIAL.sub(r"\\\g<0>", name)
    return re.sub(r" +", r"\\s+", escaped).replace(r"\s+>\s+", r"\s+(?:>\s+)?")


def _any_of(choices: dict[str, None]) -> str:
    return rf"^\s*(?:{'|'.join(choices)})\s*$"
