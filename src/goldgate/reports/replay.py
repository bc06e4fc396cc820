"""A run's block on replay: how many cases were replayed, and why the others were not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from goldgate.plurals import count, first_few
from goldgate.reports.page import Abridged, Block, Code, Heading, Text
from goldgate.store.results import Replay, Touched

_MOST_GROUPS = 3
_MOST_DIFF_LINES = 16


def replay_blocks(replay: Replay, is_pass: bool) -> Iterator[Block]:
    yield Heading("Replay")
    yield Text(_summary(replay))
    groups = groups_of(replay.touched)
    for alike in groups[:_MOST_GROUPS]:
        first = alike[0]
        yield Text(f"{named(alike)} could not be replayed: {first.why}.")
        if first.diff:
            # On a pass, the difference matters only if the reader is asked to judge it.
            diff = [Code(_shortened(first.diff))]
            yield Abridged(diff, diff, verbose=is_pass and not first.ignore)
        if first.ignore:
            yield Text("If that is no change, add this to the suite, and run `goldgate accept`:")
            yield Code(ignore_line(first.ignore))
    others = [each for alike in groups[_MOST_GROUPS:] for each in alike]
    if others:
        yield Text(f"{named(others)} could not be replayed either, as the JSON report explains.")
    if replay.hosts:
        names = ", ".join(replay.hosts)
        yield Text(f"The agent reached {names}, which is not recorded. To record it:", "warn")
        yield Code(f"replay: {{hosts: [{', '.join(_quoted(host) for host in replay.hosts)}]}}")
    if replay.touched:
        how = "`goldgate accept --case ID` or `goldgate baseline update`"
        yield Text(f"A changed case runs live until {how} records it again.", "dim")


def ignore_line(pattern: str) -> str:
    """Return the line of a suite file that has replay ignore a pattern."""
    return f"replay: {{ignore: [{_quoted(pattern)}]}}"


def _summary(replay: Replay) -> str:
    text = f"{count(replay.untouched, 'case')} untouched and replayed, "
    text += f"{len(replay.touched):,} touched. "
    text += f"{count(replay.replayed_calls, 'model call')} replayed, {replay.live_calls:,} live."
    if replay.recorded_from and replay.recorded_until:
        first, last = replay.recorded_from[:10], replay.recorded_until[:10]
        if first == last:
            text += f" Recorded on {first}."
        else:
            text += f" Recorded from {first} to {last}."
    return text


def groups_of(touched: Sequence[Touched]) -> list[list[Touched]]:
    """Return the cases that were touched for the same reason, the largest group first."""
    groups: defaultdict[str, list[Touched]] = defaultdict(list)
    for each in touched:
        groups[each.ignore or each.why].append(each)
    return sorted(groups.values(), key=len, reverse=True)


def _shortened(diff: str) -> str:
    lines = diff.split("\n")
    if len(lines) <= _MOST_DIFF_LINES:
        return diff
    left_out = count(len(lines) - _MOST_DIFF_LINES, "more line")
    return "\n".join([*lines[:_MOST_DIFF_LINES], f"({left_out})"])


def named(alike: Sequence[Touched]) -> str:
    """Count these cases, and name the first few."""
    return f"{count(len(alike), 'case')} ({first_few([each.case for each in alike], 5)})"


def _quoted(text: str) -> str:
    escaped = text.replace("'", "''")
    return f"'{escaped}'"
