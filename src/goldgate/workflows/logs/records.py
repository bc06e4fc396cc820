"""The JSON values or rows of a log, one at a time, however large the file is."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from goldgate.cases.folders import visible
from goldgate.cases.rows import FORMATS, MAX_JSON_BYTES, format_of, read_rows
from goldgate.errors import InputError, OnProblem
from goldgate.system.files.json import parse_json, plain
from goldgate.system.files.text import MAX_LINE, MIB, open_log

_GAP = re.compile(r"[\s,\ufeff]*")
_UNDECODED = re.compile("[\udc80-\udcff]")
_decode = msgspec.json.Decoder().decode


def log_files(source: Path) -> Iterator[Path]:
    """Yield the file, or those in a folder and below it."""
    if not source.is_dir():
        yield source
        return
    for path in visible(source):
        is_log = FORMATS.get(path.suffix.lower(), "yaml") != "yaml" or path.suffix == ".log"
        if not path.is_symlink() if path.is_dir() else is_log:
            yield from log_files(path)


def read_records(
    path: Path, columns: Collection[str], on_problem: OnProblem
) -> Iterator[tuple[int, Any]]:
    """Yield each record with its line.

    A record that cannot be read is reported, and the next one follows.
    """
    if path.exists() and not path.is_file():
        raise InputError("a log is read twice, so it cannot be a pipe", "save it first", path)
    if _has_lines(path):
        return _lines(path, on_problem)
    if format_of(path) in ("json", "jsonl"):
        return _documents(path, on_problem)
    return read_rows(path, columns, on_problem=on_problem)


def _has_lines(path: Path) -> bool:
    """Return True if each record has a line.

    The first lines may be cut, as those of a rotated log are.
    """
    if FORMATS.get(path.suffix.lower()) in ("table", "yaml"):
        return False
    with open_log(path) as file:
        lines = filter(str.strip, iter(lambda: file.readline(MAX_LINE // 4), ""))
        head = [line.removeprefix("\ufeff").rstrip() for line in islice(lines, 20)]
    if not head or head[0] in ("[", "{") or len(head) == 1:
        return False
    return any(line[0] in "[{" and _is_json(line) for line in head)


def _is_json(text: str) -> bool:
    try:
        parse_json(text)
    except InputError:
        return False
    return True


def _lines(path: Path, on_problem: OnProblem) -> Iterator[tuple[int, Any]]:
    with open_log(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            try:
                if len(line) == MAX_LINE and not line.endswith("\n"):
                    while (rest := file.readline(MAX_LINE)) and not rest.endswith("\n"):
                        pass
                    raise InputError(f"the line is over {MAX_LINE // MIB} MiB")
                if line.strip("\ufeff \t\n"):
                    yield number, _value(line.removeprefix("\ufeff"))
            except InputError as error:
                on_problem(InputError(error.cause, "", path, number))


def _value(line: str) -> Any:
    try:
        return _decode(line)
    except (ValueError, RecursionError):
        if _UNDECODED.search(line):
            raise InputError("it is not UTF-8") from None
        return parse_json(line)


def _documents(path: Path, on_problem: OnProblem) -> Iterator[tuple[int, Any]]:
    """Yield the items of an array, or documents in a row.

    After a fault no next one can be found.
    """
    decoder = json.JSONDecoder()
    with open_log(path) as file:
        text, at, line, in_array, is_whole = "", 0, 1, False, False
        while True:
            gap = _GAP.match(text, at)
            start = gap.end() if gap else at
            line, at = line + text.count("\n", at, start), start
            if text[at : at + 1] == ("]" if in_array else "["):
                at, in_array = at + 1, not in_array
                continue
            try:
                value, end = decoder.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                if is_whole and at == len(text) and not in_array:
                    return
                if cause := _fault(error, text, at, is_whole):
                    line += text.count("\n", at, getattr(error, "pos", at))
                    on_problem(InputError(f"{cause}, so the rest is not read", "", path, line))
                    return
                more = file.read(max(MIB, min(len(text) - at, MAX_JSON_BYTES + at - len(text))))
                text, at, is_whole = text[at:] + more, 0, not more
            else:
                yield line, plain(value)
                line, at = line + text.count("\n", at, end), end


def _fault(error: Exception, text: str, start: int, is_whole: bool) -> str | None:
    """Say what is wrong, or return None if the value may go on past the text read so far."""
    if not isinstance(error, json.JSONDecodeError):
        return "a value is nested too deep, or a number is too long"
    if _UNDECODED.match(text, error.pos):
        return "it is not UTF-8"
    if error.pos < len(text) - 10 and not error.msg.startswith("Unterminated"):
        return f"not valid JSON: {error.msg.removesuffix(' at')}"
    if len(text) - start >= MAX_JSON_BYTES:
        return f"one record is over {MAX_JSON_BYTES // MIB} MiB; export the log as JSONL"
    return "the file is cut short" if is_whole else None
