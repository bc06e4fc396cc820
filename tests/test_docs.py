"""The examples in the README and the manual run as they are written.

A page's code blocks run in order, in a new folder that holds a copy of `examples/`:

- a block with `title="name"` is written to that file;
- in a `console` block, each `$ command` runs in bash. It must exit 0, or as `# exit N` says, and
  print the lines under it, in order, where `...` stands for any text;
- `python` blocks run last, together, as one script;
- other blocks, such as `sh`, need something that a test does not have, and are not run;
- the comment `<!-- new folder -->` starts all of that afresh.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.project import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *sorted((REPOSITORY / "docs").rglob("*.md"))]
PAGES += sorted((REPOSITORY / "examples").glob("*/README.md"))
BLOCK = re.compile(r'^(`{3,})(\w*)(?: title="([^"]+)")?\n(.*?)^\1$', re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(REPOSITORY))


def has_examples(page):
    return any(kind in ("console", "python") for _, kind, _, _ in BLOCK.findall(page.read_text()))


class Reader:
    """Someone who types what a page says."""

    def __init__(self, folder):
        self.folder = folder
        self.script = ""
        skip = shutil.ignore_patterns(".goldgate", "__pycache__")
        shutil.copytree(REPOSITORY / "examples", folder / "examples", ignore=skip)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = os.environ | {"PATH": path, "COLUMNS": "100", "NO_COLOR": "1"}
        # These plugins come with other tests' libraries, and add a second to each start of pytest.
        self.env["PYTEST_ADDOPTS"] = "-p no:langsmith_plugin -p no:anyio"
        for role in ("AUTHOR", "COMMITTER"):
            self.env |= {f"GIT_{role}_NAME": "reader", f"GIT_{role}_EMAIL": "reader@example.org"}

    def run(self, arguments):
        return subprocess.run(
            arguments,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )

    def write(self, file, text):
        (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / file).write_text(text, encoding="utf-8")

    def type(self, block):
        for entry in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
            command, *shown = entry.splitlines()
            if re.fullmatch(r"cd \S+", command):
                self.folder = (self.folder / shlex.split(command)[1]).resolve(strict=True)
                continue
            done = self.run(["bash", "-c", command])
            code = re.search(r"# exit (\d+)", command)
            assert done.returncode == (int(code[1]) if code else 0), f"$ {command}\n{done.stdout}"
            printed = iter(done.stdout.splitlines())
            for line in filter(str.strip, shown):
                pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
                found = any(re.fullmatch(pattern, " ".join(each.split())) for each in printed)
                assert found, f"$ {command}\ndid not print: {line}\n\n{done.stdout}"

    def run_python(self):
        if self.script:
            done = self.run([sys.executable, "-c", self.script])
            assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=name)
def test_the_examples_run(page, tmp_path):
    for number, part in enumerate(page.read_text(encoding="utf-8").split("<!-- new folder -->")):
        reader = Reader(tmp_path / f"part{number}")
        for _, kind, file, text in BLOCK.findall(part):
            if file:
                reader.write(file, text)
            elif kind == "console":
                reader.type(text)
            elif kind == "python":
                reader.script += text
        reader.run_python()


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", BLOCK.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page_of_the_manual():
    readme = (REPOSITORY / "README.md").read_text(encoding="utf-8")
    manual = [name(page) for page in PAGES if page.is_relative_to(REPOSITORY / "docs")]
    assert [page for page in manual if f"({page})" not in readme] == []
