"""Write a page in the format that was asked for."""

from pathlib import Path
from typing import BinaryIO

from goldgate.errors import InputError
from goldgate.registry import Registry
from goldgate.reports.page import Page

FORMATS = Registry(
    "goldgate.reports",
    "report format",
    {
        name: f"goldgate.reports.{name}:write"
        for name in ("text", "json", "markdown", "junit", "html")
    },
)
_EXTENSIONS = {
    ".txt": "text",
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".xml": "junit",
    ".html": "html",
    ".htm": "html",
}


def format_of(path: Path) -> str:
    """Return the format that a file's extension stands for. A plugin's extension is its name."""
    ending = path.suffix.lower()
    format = _EXTENSIONS.get(ending, ending[1:])
    if format not in FORMATS:
        fix = "end its name with .txt, .json, .md, .xml (JUnit) or .html"
        raise InputError("its extension names no report format", fix, path)
    return format


def write_page(page: Page, format: str, stream: BinaryIO) -> None:
    """Write the whole page as UTF-8."""
    FORMATS.load(format)(page, stream)
