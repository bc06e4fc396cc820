"""The calls that a baseline's trials made, in one file of JSON lines for each case.

A file's name ends in a hash of its content, and the case's line in the baseline names the file. So
branches never edit the same file, and a recording that was damaged or swapped is known by its hash.

The first line is a header. Each further line is a call, or a *part* that later calls name by its
hash: a message, a tool's schema or a reply. A long part that several cases send, such as the system
prompt, has a file of its own under `shared/`.

A list in a request is stored as the number of opening items that it shares with the same list in
the trial's previous request, followed by the hashes of the others. A conversation is therefore
stored once, and not once for each of its turns.
"""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from goldgate.baselines.files import RECORDINGS, Place
from goldgate.errors import InputError
from goldgate.records import Exchange
from goldgate.system.files.json import content_digest, encode

_SHARED = "shared"
_NAME = re.compile(r"[\w-]*\.([0-9a-f]{16})", re.ASCII)
_PART = re.compile(r"[0-9a-f]{16}")
_LONGEST_INLINE = 80
"""Text of more characters than this is stored as a part, and a part of more bytes can be shared."""
_SHARED_IN_MEMORY = 256


class Recording(NamedTuple):
    """A recording holds the calls of a case's first trials, in the order of the baseline's line."""

    trials: Sequence[list[Exchange]]
    timestamp: str = ""
    doubt: str | None = None
    """This says why it must not be replayed. It then holds only the calls to `hosts`."""


class Unreadable(Exception):
    """A recording is missing or is not the one that the baseline names."""


class _Header(msgspec.Struct, omit_defaults=True):
    case: str
    trials: int
    timestamp: str = ""
    doubt: str | None = None
    shared: list[str] = []


class _Line(msgspec.Struct, omit_defaults=True):
    """A line holds either a part with its value, or a call with its trial's number."""

    part: str = ""
    value: msgspec.Raw = msgspec.Raw()
    trial: int = 0
    call: Exchange | None = None


_decode_line = msgspec.json.Decoder(_Line).decode


class Packer:
    """This turns a case's recording into lines. Parts whose hashes are in `shared` are left out."""

    def __init__(self, case_id: str, recording: Recording, shared: Container[str] = ()) -> None:
        self.parts: dict[str, bytes] = {}
        self._shared = shared
        self._lines: list[bytes] = []
        for number, exchanges in enumerate(recording.trials, 1):
            previous: dict[str, list[str]] = {}
            for exchange in exchanges:
                request = self._request(exchange.request, previous)
                call = replace(exchange, request=request, response=self._part(exchange.response))
                self._lines.append(encode(_Line(trial=number, call=call)))
        self.left_out = [name for name in self.parts if name in shared]
        trials, timestamp, doubt = recording
        header = _Header(case_id, len(trials), timestamp, doubt, self.left_out)
        self.content = b"\n".join([encode(header), *self._lines])

    def _request(self, request: Any, previous: dict[str, list[str]]) -> Any:
        if not isinstance(request, dict):
            return self._part(request)
        fields: dict[str, Any] = {}
        for key, value in request.items():
            if isinstance(value, list):
                names = [self._part(item) for item in value]
                kept = _common_length(names, previous.get(key, []))
                fields[key] = [kept, *names[kept:]]
                previous[key] = names
            elif isinstance(value, dict) or len(str(value)) > _LONGEST_INLINE:
                fields[key] = {"part": self._part(value)}
            else:
                fields[key] = value
        return fields

    def _part(self, value: Any) -> str:
        body = encode(value)
        name = content_digest(body)
        if name not in self.parts:
            self.parts[name] = body
            if name not in self._shared:
                self._lines.append(encode(_Line(name, msgspec.Raw(body))))
        return name


def _common_length(one: Sequence[str], other: Sequence[str]) -> int:
    length = 0
    for a, b in zip(one, other, strict=False):
        if a != b:
            break
        length += 1
    return length


def unpack(content: bytes, parts: dict[str, Any]) -> Recording:
    """Return the recording that a `Packer` made, given the values of the parts that it left out."""
    first, *lines = content.split(b"\n")
    header = msgspec.json.decode(first, type=_Header)
    trials: list[list[Exchange]] = [[] for _ in range(header.trials)]
    previous: list[dict[str, list[Any]]] = [{} for _ in trials]
    for text in lines:
        line = _decode_line(text)
        if line.call is None:
            parts[line.part] = msgspec.json.decode(line.value)
            continue
        line.call.request = _unpack_request(line.call.request, parts, previous[line.trial - 1])
        line.call.response = parts[line.call.response]
        trials[line.trial - 1].append(line.call)
    return Recording(trials, header.timestamp, header.doubt)


def _unpack_request(packed: Any, parts: dict[str, Any], previous: dict[str, list[Any]]) -> Any:
    if not isinstance(packed, dict):
        return parts[packed]
    request = {}
    for key, value in packed.items():
        if isinstance(value, list):
            kept, *names = value
            previous[key] = previous.get(key, [])[:kept] + [parts[name] for name in names]
            request[key] = previous[key]
        elif isinstance(value, dict):
            request[key] = parts[value["part"]]
        else:
            request[key] = value
    return request


class RecordingReader:
    """This reads one recording at a time, from the work tree or from the baseline's commit."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._shared_part = lru_cache(_SHARED_IN_MEMORY)(self._read_shared_part)

    def read(self, name: str) -> Recording:
        """Return the recording that a baseline's line names, or raise Unreadable."""
        found = _NAME.fullmatch(name)
        if found is None:
            raise Unreadable("its recording has a name that goldgate did not give")
        # Git may have checked the file out with other line ends.
        content = b"\n".join(self._content(f"{name}.jsonl").splitlines())
        if content_digest(content) != found[1]:
            raise Unreadable("its recording is damaged, or is not the baseline's")
        try:
            header = msgspec.json.decode(content.partition(b"\n")[0], type=_Header)
            return unpack(content, {part: self._shared_part(part) for part in header.shared})
        except (ValueError, LookupError, TypeError) as error:
            raise Unreadable("its recording is damaged") from error

    def _read_shared_part(self, name: str) -> Any:
        if not _PART.fullmatch(name):
            raise ValueError(name)
        value = msgspec.json.decode(self._content(f"{_SHARED}/{name}.json"))
        if content_digest(encode(value)) != name:
            raise ValueError(name)
        return value

    def _content(self, file: str) -> bytes:
        with suppress(InputError, OSError):
            stream = self._place.open(f"{RECORDINGS}/{file}")
            if stream is not None:
                with stream:
                    return stream.read()
        raise Unreadable(f"a file of its recording is missing from {RECORDINGS}/")


class RecordingWriter:
    """This adds recordings to a folder of baselines."""

    def __init__(self, baselines: Path, coming: Iterable[Recording]) -> None:
        """`coming` has the recordings that will be written, to find the parts that they share."""
        self._folder = baselines / RECORDINGS
        self._shared = {path.stem for path in (self._folder / _SHARED).glob("*.json")}
        self._written: set[str] = set()
        seen: set[str] = set()
        for recording in coming:
            parts = Packer("", recording).parts
            long_parts = {name for name, body in parts.items() if len(body) > _LONGEST_INLINE}
            self._shared |= long_parts & seen
            seen |= long_parts

    def write(self, case_id: str, recording: Recording) -> str:
        """Write a case's recording, and return the name for its line."""
        packed = Packer(case_id, recording, self._shared)
        for part in packed.left_out:
            if part not in self._written:
                self._write(f"{_SHARED}/{part}.json", msgspec.json.format(packed.parts[part]))
                self._written.add(part)
        label = re.sub(r"[^\w-]+", "-", case_id, flags=re.ASCII)[:40]
        name = f"case-{label}.{content_digest(packed.content)}"
        self._write(f"{name}.jsonl", packed.content)
        return name

    def _write(self, file: str, content: bytes) -> None:
        # No baseline names the file yet, and its hash would tell if it were cut short.
        path = self._folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content + b"\n")


def remove_recordings(baselines: Path, kept: Collection[str]) -> None:
    """Delete every recording but these, and the shared parts that none of these has."""
    folder = baselines / RECORDINGS
    needed: set[str] = set()
    for path in _own_files(folder, "*.jsonl", _NAME):
        if path.stem not in kept:
            path.unlink()
            continue
        with path.open("rb") as stream, suppress(ValueError):
            needed.update(msgspec.json.decode(stream.readline(), type=_Header).shared)
    for path in _own_files(folder / _SHARED, "*.json", _PART):
        if path.stem not in needed:
            path.unlink()
    for emptied in (folder / _SHARED, folder):
        with suppress(OSError):
            emptied.rmdir()


def _own_files(folder: Path, pattern: str, stem: re.Pattern[str]) -> Iterator[Path]:
    for path in sorted(folder.glob(pattern)):
        if stem.fullmatch(path.stem):
            yield path
