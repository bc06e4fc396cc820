"""A page's data as JSON."""

from typing import BinaryIO

import msgspec

from goldgate.reports.page import Page
from goldgate.store.queries import write_report
from goldgate.store.results import Report
from goldgate.system.files.json import encode_redacted


def write(page: Page, stream: BinaryIO) -> None:
    if isinstance(page.data, Report):
        write_report(page.data, stream)
    else:
        stream.write(msgspec.json.format(encode_redacted(page.data), indent=2) + b"\n")
