"""Results go to standard output. Everything else, an agent's prints too, goes to standard error."""

import os
import re
import sys
from contextlib import suppress
from functools import cache
from typing import BinaryIO

from goldgate.system.processes import divert_prints
from goldgate.system.redaction import redact

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@cache
def results_stream() -> BinaryIO:
    """The real standard output. From the first call on, any other write to it is diverted."""
    stream = os.fdopen(os.dup(1), "wb")
    divert_prints()
    return stream


def warn(message: str) -> None:
    """Write a line to standard error, without secrets or terminal control codes."""
    shown = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], redact(message))
    with suppress(OSError):  # A full disk must not change the exit code.
        sys.stderr.write(shown + "\n")
        sys.stderr.flush()


def warn_of(doubt: object) -> None:
    warn(f"warning: {doubt}")
