"""A user's project folder, driven through the real command line."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support import warm

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED = REPOSITORY.parent / "shared"
GOLDGATE = [sys.executable, "-m", "goldgate"]


def shared(relative):
    """A public sample file. The test skips where the samples are absent."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"the public sample ../shared/{relative} is not here")
    return path


class Result:
    def __init__(self, process):
        self.code = process.returncode
        self.out = process.stdout
        self.err = process.stderr

    @property
    def json(self):
        assert self.out, f"no output; exit {self.code}: {self.err}"
        return json.loads(self.out)

    def __repr__(self):
        return f"exit {self.code}\n{self.out[-3000:]}\n{self.err[-3000:]}"


class Project:
    def __init__(self, folder, program=GOLDGATE):
        self.folder = Path(folder)
        self.program = program

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        """Write dedented text, or bytes as they are."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    def jsonl(self, name, rows):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows).encode())

    def suite(self, cases=None, source="def answer(text):\n    return text\n", **settings):
        """Write golden.jsonl, agent.py with its `answer` (an echo by default), and the suite."""
        if cases is not None:
            self.jsonl("golden.jsonl", cases)
        self.write("agent.py", source)
        settings = {"dataset": "golden.jsonl", "agent": {"python": "agent.py:answer"}} | settings
        self.write("goldgate.yaml", json.dumps(settings, indent=2))
        return self

    def run(self, *arguments, env=None, stdin=None, timeout=600):
        """Run `goldgate ARGUMENTS` in the folder."""
        arguments = [str(argument) for argument in arguments]
        env = os.environ | (env or {})
        stdin = stdin or ""
        process = None
        if self.program == GOLDGATE:
            process = warm.run(arguments, self.folder.absolute(), env, stdin, timeout)
        if process is None:
            process = subprocess.run(
                [*self.program, *arguments],
                cwd=self.folder,
                env=env,
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                timeout=timeout,
            )
        return Result(process)

    def json(self, *arguments, **options):
        """Run a command with `--format json`, and return what it printed."""
        return self.run(*arguments, "--format", "json", **options).json

    def start(self, *arguments, env=None):
        """Start a command in the background."""
        return subprocess.Popen(
            [*self.program, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        command = ["git", *identity, "-c", "init.defaultBranch=main", *arguments]
        return subprocess.run(
            command, cwd=self.folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self):
        """Commit everything, in a new repository if need be, and return the hash."""
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Save")
        return self.git("rev-parse", "HEAD")
