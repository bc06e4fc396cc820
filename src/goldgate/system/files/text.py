"""Read text files in whatever encoding they were saved, and replace files without harming them."""

import codecs
import io
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from goldgate.errors import InputError

MIB = 1024 * 1024
MAX_LINE = 16 * MIB
MAX_FILE = 256 * MIB
"""A file that is read whole may have at most this many bytes."""

BYTE_ORDER_MARK = "\ufeff"

_UNICODE_FORMS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# cp1250 is left out. With it, chardet takes short Western files for Central European, and reads
# £ as Ł.
_CODE_PAGES = ("cp1251", "cp1252", "cp932", "cp949", "gb18030", "big5")

# How some files that are given in place of text begin, with the cause and the fix to show.
_NOT_TEXT = {
    b"version https://git-lfs": ("this is a Git LFS pointer, not the data", "run `git lfs pull`"),
    b"\x1f\x8b": ("this file is compressed", "unpack it with gunzip"),
    b"PK\x03\x04": ("this is a zip archive or a workbook, not text", "unpack or export it"),
    b"\xd0\xcf\x11\xe0": ("this is an old or protected Office file", "save it as xlsx or CSV"),
    b"PAR1\x15": ("this is a Parquet file", "export it as JSONL or CSV"),
    b"{\\rtf": ("this is rich text", "save it as plain text"),
}
_SAVE_AS_UTF8 = "save the file as UTF-8"


def open_bytes(path: Path) -> BinaryIO:
    """Open a user's file, or say why that cannot be done."""
    try:
        return path.open("rb")
    except (OSError, ValueError) as error:
        cause = f"cannot read it: {getattr(error, 'strerror', error)}"
        raise InputError(cause, "check the path", path) from error


def read_text(path: Path, limit: int = MAX_FILE) -> str:
    """Return the whole file, with its line ends as `\\n`. One of over `limit` bytes is refused."""
    with _open_text(path, limit) as file:
        return file.read().removeprefix(BYTE_ORDER_MARK)


def read_lines(path: Path) -> Iterator[str]:
    """Yield the file's lines, each ending in `\\n`. Only CR and LF end a line, never U+2028."""
    with _open_text(path) as file:
        number = 0
        while line := file.readline(MAX_LINE + 2):
            number += 1
            # A character takes at most four bytes, so only a long line needs to be measured.
            if len(line) > MAX_LINE // 4 and len(line.encode()) > MAX_LINE + 1:
                fix = "give each case its own line, and keep large inputs in files of their own"
                raise InputError(f"the line is over {MAX_LINE // MIB} MiB", fix, path, number)
            # Where files were joined, later lines start with a mark too.
            yield line.removeprefix(BYTE_ORDER_MARK)


def first_line(path: Path) -> str:
    """Return the first line that is not blank, or its start if it is very long."""
    with open_bytes(path) as file:
        start = file.read(MIB)
        encoding = _encoding(io.BytesIO(start), path)
        file.seek(0)
        text = io.TextIOWrapper(file, encoding, "replace")
        while line := text.readline(MAX_LINE):
            content = line.removeprefix(BYTE_ORDER_MARK).strip()
            if content:
                return content
    return ""


def open_log(path: Path) -> io.TextIOWrapper:
    """Open a log as UTF-8. A bad byte becomes a surrogate, so that only its own line is lost."""
    file = open_bytes(path)
    return io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")


def describe_guess(path: Path) -> str | None:
    """Say which code page a text file is read in. Return None if it is Unicode, or no text."""
    if not path.is_file():
        return None
    with suppress(InputError), open_bytes(path) as file:
        encoding = _encoding(file, path)
        if not encoding.startswith("utf"):
            return _guess_in_words(path, encoding)
    return None


def _guess_in_words(path: Path, encoding: str) -> str:
    fix = "if any letters come out wrong, save it as UTF-8"
    return f"{path} is not UTF-8, and is read as {encoding}; {fix}"


@lru_cache(maxsize=1024)
def _warn_once(message: str) -> None:
    logging.getLogger("goldgate").warning(message)


@contextmanager
def _open_text(path: Path, limit: int | None = None) -> Iterator[io.TextIOWrapper]:
    with open_bytes(path) as opened:
        file = opened
        if not opened.seekable():  # A pipe can be read only once, so it is kept in memory.
            limit = limit or MAX_FILE
            file = io.BytesIO(opened.read(limit + 1))
        if limit and file.seek(0, os.SEEK_END) > limit:
            fix = "split it, or keep cases as JSONL or CSV, which have no limit"
            raise InputError(f"the file is over {limit // MIB} MiB", fix, path)
        encoding = _encoding(file, path)
        if not encoding.startswith("utf"):
            _warn_once(_guess_in_words(path, encoding))
        file.seek(0)
        text = io.TextIOWrapper(file, encoding)
        try:
            yield text
        except UnicodeDecodeError as error:
            cause = f"this line is not {encoding.upper()}, as the start of the file is"
            line = _first_undecodable_line(text)
            raise InputError(cause, f"retype it, and {_SAVE_AS_UTF8}", path, line) from error


def _encoding(file: BinaryIO, path: Path) -> str:
    """Return the name of the file's encoding.

    Loading chardet would add half to the time of a small run, so a file that is valid UTF-8 is
    not shown to it. It sees the first block that is not, which keeps memory flat.
    """
    file.seek(0)
    block = file.read(MIB)
    for start, (cause, fix) in _NOT_TEXT.items():
        if block.startswith(start):
            raise InputError(cause, fix, path)
    if block.startswith(codecs.BOM_UTF8):
        return "utf-8"
    decoder = codecs.getincrementaldecoder("utf-8")()
    while block and _is_utf8(block, decoder):
        block = file.read(MIB)
    if not block:
        return "utf-8"

    import chardet

    encoding = chardet.detect(
        block,
        max_bytes=len(block),
        include_encodings=_UNICODE_FORMS + _CODE_PAGES,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise InputError("this is not a text file", _SAVE_AS_UTF8, path)
    return encoding


def _is_utf8(block: bytes, decoder: codecs.IncrementalDecoder) -> bool:
    # English in UTF-16 with no byte-order mark is valid UTF-8 too, but half of it is NULs.
    if block.count(0, 0, 256) > min(len(block), 256) / 4:
        return False
    try:
        decoder.decode(block, final=len(block) < MIB)
    except UnicodeDecodeError:
        return False
    return True


def _first_undecodable_line(text: io.TextIOWrapper) -> int | None:
    text.seek(0)
    text.reconfigure(errors="replace")
    for number, line in enumerate(text, 1):
        if "\N{REPLACEMENT CHARACTER}" in line:
            return number
    return None


def encode_like(path: Path, text: str) -> bytes:
    """Encode a file's new text with the encoding, byte-order mark and line ends that it has.

    Text that would not read back that way is encoded as UTF-8, with a mark that says so.
    """
    old = b""
    if path.exists():
        with open_bytes(path) as file:
            old = file.read()
    encoding = _encoding(io.BytesIO(old), path)
    if old.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        encoding += "-be"  # Python would write its own byte order.
    old_text = old.decode(encoding, "replace")
    text = _with_line_ends_of(old_text.removeprefix(BYTE_ORDER_MARK), text)
    marked = text
    if old_text.startswith(BYTE_ORDER_MARK):
        marked = BYTE_ORDER_MARK + text
    with suppress(UnicodeError, InputError):
        content = marked.encode(encoding)
        read_back = content.decode(_encoding(io.BytesIO(content), path))
        if read_back.removeprefix(BYTE_ORDER_MARK) == text:
            return content
    return text.encode("utf-8-sig")


def _with_line_ends_of(old: str, text: str) -> str:
    """Give each line the end that it had in the old text, and a new line the first line's end."""
    if "\r" not in old:
        return text
    # A file may mix them: Excel ends a row with CRLF, and a line inside a cell with LF.
    parts = re.split("(\r\n?|\n)", old)
    old_lines, old_ends = parts[::2], parts[1::2]
    end_of = dict(zip(old_lines, old_ends, strict=False))
    *ended, last = text.split("\n")
    return "".join(line + end_of.get(line, old_ends[0]) for line in ended) + last


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a draft that takes the file's place only once all of it is written."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def drafts_in(folder: Path) -> dict[Path, Path]:
    """Map each draft that `replacing` has in the folder to the file that it is to replace.

    Unless another process is writing, these are what a killed process left behind.
    """
    drafts = folder.glob(".*." + "[0-9a-f]" * 8 + ".tmp")
    return {draft: folder / draft.name[1:].rsplit(".", 2)[0] for draft in drafts}
