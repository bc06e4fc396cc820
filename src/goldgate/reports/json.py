"""Write a page's data as JSON."""

from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from goldgate.reports.page import Page
from goldgate.reports.several import Several
from goldgate.store.queries import write_report
from goldgate.store.results import Report
from goldgate.system.files.json import encode_redacted


def write(page: Page, stream: BinaryIO) -> None:
    if isinstance(page.data, Report):
        write_report(page.data, stream)
    elif isinstance(page.data, Several):
        head = msgspec.json.format(encode_redacted(replace(page.data, suites=[])), indent=2)
        stream.write(head.removesuffix(b"]\n}"))
        for index, data in enumerate(page.data.suites):  # One at a time, since each is streamed.
            stream.write(b",\n" if index else b"\n")
            write(Page(title="", data=data), stream)
        stream.write(b"]\n}\n")
    else:
        stream.write(msgspec.json.format(encode_redacted(page.data), indent=2) + b"\n")
