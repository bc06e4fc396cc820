"""What `goldgate init` writes: a working example, or the suite for a golden set that is there."""

import json
import keyword
import os
import re
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from goldgate.cases.folders import agent_folders, agent_of, is_visible, metadata_path
from goldgate.errors import InputError
from goldgate.suite.settings import SUITE_NAMES, parse_override
from goldgate.suite.spec import SuiteFile
from goldgate.system.files.document import Document, convert
from goldgate.system.files.yaml_edits import dump_yaml

_RUN_IT = "Run it, put your own agent and cases in, and then record a baseline:"
STARTERS = {
    "function": _RUN_IT,
    "model": "Name your model in goldgate.yaml, export its key, put your cases in, and then:",
    "service": "Describe your service in goldgate.yaml, start it, put your cases in, and then:",
    "tools": _RUN_IT,
}
"""By the kind of agent, what to do once its files are written."""
_DEEPEST = 3
_SUITE = """\
# yaml-language-server: $schema=.goldgate/suite.schema.json
dataset: {dataset}
baselines: {baselines}
reports: {reports}
env_file: .env  # Keys for your agents, if this file exists. Keep it out of git.

# Each known-good output is compared by meaning: `similar`, or `reference` if there is a judge.
# An agent can also be a `command`, an `http` service or a `model`.
agents:
"""
_FUNCTION = """

def {function}(text):
    raise Unavailable("call your agent from `{function}` in golden_agents.py")
"""
_LOGS_SUITE = """\
dataset: {dataset}
{agent}\
env_file: .env  # Keys for your agent, if this file exists. Keep it out of git.
"""
_LOGS_AGENT = '''\
from goldgate import Unavailable


def answer(question):
    """`question` is a text, or a list of {role, content} messages that ends with the user's."""
    raise Unavailable("call your agent from `answer` in golden_agent.py")
'''


def suite_for_cases(cases: Path, agent: str | None) -> dict[Path, str]:
    """The files of a suite in the cases' folder. With no `agent` there is one to fill in."""
    path, stub = cases.with_name(SUITE_NAMES[0]), cases.with_name("golden_agent.py")
    given = parse_override(f"agent={agent or 'golden_agent.py:answer'}")[1]
    if isinstance(given, str) and not re.fullmatch(r".+:[\w.]+", given):
        fix = "give a function as agent.py:answer, or any kind as '{model: ollama/mistral}'"
        raise InputError(f"--agent {agent} names no agent", fix)
    spec = {"agent": {"python": given} if isinstance(given, str) else given}
    convert(Document(None, spec), SuiteFile)
    texts = {path: _LOGS_SUITE.format(dataset=_quoted(cases.name), agent=dump_yaml(spec))}
    return texts if agent or stub.exists() else texts | {stub: _LOGS_AGENT}


def starter_files(kind: str) -> dict[str, str]:
    found = (each for each in _starters(kind).iterdir() if each.is_file())
    in_order = sorted(found, key=lambda file: (file.name not in SUITE_NAMES, file.name[0] != "g"))
    return {file.name: file.read_text(encoding="utf-8") for file in in_order}


def workflow(folder: Path) -> tuple[Path, str]:
    """Where GitHub looks for it, at the top of the repository, and its text for this suite."""
    here = folder.resolve()
    nearest = Path.cwd() if here.is_relative_to(Path.cwd()) else here
    top = next((each for each in (here, *here.parents) if (each / ".git").exists()), nearest)
    text = _starters("workflow.yml").read_text(encoding="utf-8")
    if here != top:
        text = text.replace("SUITE: . ", f"SUITE: {_quoted(here.relative_to(top).as_posix())} ")
    return Path(os.path.relpath(top), ".github/workflows/goldgate.yml"), text


def _starters(name: str) -> Traversable:
    return files("goldgate.suite") / "starters" / name


def find_golden_set(folder: Path) -> Path | None:
    """The first folder, near the top, that has a metadata.yaml and agents' inputs and outputs."""
    found = (each for each in _folders(folder) if metadata_path(each).is_file())
    return next((each for each in found if agent_folders(each)), None)


def suite_files(folder: Path, golden: Path) -> dict[str, str]:
    """Until they are filled in, the agents are unavailable, so that no run can pass."""
    kept = golden.parent / "regression"
    kept = kept if kept.is_dir() and golden != folder else folder
    paths = {"dataset": golden, "baselines": kept / "baselines", "reports": kept / "reports"}
    suite = _SUITE.format_map(
        {k: _quoted(v.relative_to(folder).as_posix()) for k, v in paths.items()}
    )
    source = "from goldgate import Unavailable\n"
    agents = dict.fromkeys(agent_of(each, golden) or "default" for each in agent_folders(golden))
    for number, agent in enumerate(agents, 1):
        function = re.sub(r"\W", "_", agent)
        is_apt = function.isidentifier() and not keyword.iskeyword(function)
        function = function if is_apt and f" {function}(" not in source else f"agent_{number}"
        suite += f"  {_quoted(agent)}: {{python: golden_agents.py:{function}}}\n"
        source += _FUNCTION.format(function=function)
    return {"goldgate.yaml": suite, "golden_agents.py": source}


def _folders(top: Path) -> Iterator[Path]:
    for path, names, _ in os.walk(top):
        # `__tests__` is where JavaScript projects keep theirs.
        kept = (n for n in names if (is_visible(n) or n == "__tests__") and n != "node_modules")
        # A folder with a suite of its own has claimed the cases in it.
        kept = (n for n in kept if not any(Path(path, n, each).is_file() for each in SUITE_NAMES))
        names[:] = sorted(kept) if len(Path(path).relative_to(top).parts) < _DEEPEST else []
        yield Path(path)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
