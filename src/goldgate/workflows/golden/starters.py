"""What `goldgate init` writes: a working example, or the suite for a golden set that is there."""

import ast
import json
import keyword
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from goldgate.cases.folders import agent_folders, agent_of, is_visible, metadata_path
from goldgate.errors import InputError
from goldgate.plurals import first_few
from goldgate.suite.settings import SUITE_NAMES, has_suite_file, parse_override
from goldgate.suite.spec import SuiteFile
from goldgate.suite.suite import is_python_suite
from goldgate.system.files.document import Document, convert
from goldgate.system.files.yaml_edits import dump_yaml
from goldgate.system.git import git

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
_TESTS_SUITE = """\
# yaml-language-server: $schema=.goldgate/suite.schema.json
tests:
  pytest: [{arguments}]  # pytest's own arguments. Add others, such as: -m, llm
env_file: .env  # Keys for your agent, if this file exists. Keep it out of git.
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
    """Return the files of a suite in the cases' folder. With no `agent` there is one to fill in."""
    path, stub = cases.with_name(SUITE_NAMES[0]), cases.with_name("golden_agent.py")
    given = parse_override(f"agent={agent or 'golden_agent.py:answer'}")[1]
    if isinstance(given, str) and not re.fullmatch(r".+:[\w.]+", given):
        fix = "give a function as agent.py:answer, or any kind as '{model: ollama/mistral}'"
        raise InputError(f"--agent {agent} names no agent", fix)
    spec = {"agent": {"python": given} if isinstance(given, str) else given}
    convert(Document(None, spec), SuiteFile)
    texts = {path: _LOGS_SUITE.format(dataset=_quoted(cases.name), agent=dump_yaml(spec))}
    if not agent and not stub.exists():
        texts[stub] = _LOGS_AGENT
    return texts


def suite_for_tests(folder: Path, tests: Sequence[str]) -> dict[str, str]:
    """Return the suite for these pytest files, folders or node ids, by its name in the folder."""
    arguments = []
    for given in tests:
        path, separator, name = given.partition("::")
        if not Path(path).exists():
            fix = "give --tests a file or a folder of pytest tests"
            raise InputError("there is no such file or folder", fix, path)
        relative = Path(os.path.relpath(path, folder)).as_posix()
        arguments.append(_quoted(relative + separator + name))
    return {SUITE_NAMES[0]: _TESTS_SUITE.format(arguments=", ".join(arguments))}


def starter_files(kind: str) -> dict[str, str]:
    found = (each for each in _starters(kind).iterdir() if each.is_file())
    in_order = sorted(found, key=lambda file: (file.name not in SUITE_NAMES, file.name[0] != "g"))
    return {file.name: file.read_text(encoding="utf-8") for file in in_order}


def workflow(suite: Path, branch: str = "main") -> tuple[Path, str]:
    """Return the place where GitHub looks for a workflow, and the text of one for this suite."""
    full = suite.resolve()
    top = Path.cwd()
    if not full.is_relative_to(top):
        top = folder_of(full)
    for folder in (full, *full.parents):
        if (folder / ".git").exists():
            top = folder
            break

    start = top
    if is_python_suite(suite) and Path.cwd().is_relative_to(top):
        start = Path.cwd()
    text = _starters("workflow.yml").read_text(encoding="utf-8")
    for key, path, origin in (("SUITE", full, start), ("FOLDER", start, top)):
        if path != origin:
            relative = Path(os.path.relpath(path, origin)).as_posix()
            text = text.replace(f"{key}: . ", f"{key}: {_quoted(relative)} ")
    if branch != "main":
        text = text.replace("branches: [main]", f"branches: [{_quoted(branch)}]")
    return Path(os.path.relpath(top), ".github/workflows/goldgate.yml"), text


def folder_of(suite: Path) -> Path:
    if is_python_suite(suite) or suite.is_file():
        return suite.parent
    return suite


def default_branch(folder: Path) -> str:
    """Return the remote's default branch, or else one with a usual name, or the current one."""
    folder = next(each for each in (folder, *folder.resolve().parents) if each.is_dir())
    remotes = "refs/remotes/origin/"
    if target := git(folder, "symbolic-ref", "--quiet", f"{remotes}HEAD"):
        return target.removeprefix(remotes)
    for place in (remotes, "refs/heads/"):
        for name in ("main", "master", "trunk"):
            if git(folder, "rev-parse", "--quiet", "--verify", place + name):
                return name
    return git(folder, "branch", "--show-current") or "main"


def suite_to_gate(named: Path) -> Path | None:
    """Return the suite that is named, or the only one in that folder, or None if it has none.

    Wherever there are signs of a suite that cannot be named, it refuses. Otherwise the workflow
    would gate a starter's toy agent, and pass whatever the real one did.
    """
    if is_python_suite(named):
        file = Path(str(named).rpartition(":")[0])
        if not file.is_file():
            raise InputError("there is no such file", "name the file that has the suite", file)
        return named
    if named.is_file() or has_suite_file(named):
        return named

    suites: list[Path] = []
    signs: list[Path] = []
    for folder in _folders(named):
        inner = [each for each in sorted(folder.glob("*/")) if is_visible(each.name)]
        suites += [each for each in inner if has_suite_file(each)]
        signs += folder.glob(".goldgate/*/*.sqlite")
        for file in sorted(folder.glob("*.py")):
            source = file.read_bytes()
            if b"Suite.of(" in source:
                signs.insert(0, file)
                suites += [Path(f"{file}:{name}") for name in _suite_variables(source)]
        for file in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
            source = file.read_bytes()
            if re.search(rb"(?m)^dataset:", source) and re.search(rb"(?m)^agents?:", source):
                suites.append(file)
    if len(suites) == 1:
        return suites[0]
    if suites:
        listed = first_few([str(each) for each in suites], 5)
        fix = f"name the one to gate: goldgate init --ci {shlex.quote(str(suites[0]))}"
        raise InputError(f"there are several suites: {listed}", fix)
    if signs:
        fix = "name it as you do for `goldgate run`, like: goldgate init --ci evals.py:suite"
        raise InputError("there is a suite here, but its name cannot be told", fix, signs[0])
    return None


def _suite_variables(source: bytes) -> Iterator[str]:
    """Yield the names that a module assigns a `Suite.of(...)` to. The module is not run."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return
    for statement in statements:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(name)], value=ast.Call(function))
                | ast.AnnAssign(target=ast.Name(name), value=ast.Call(function))
            ):
                if ast.unparse(function).endswith("Suite.of"):
                    yield name


def _starters(name: str) -> Traversable:
    return files("goldgate.suite") / "starters" / name


def find_golden_set(folder: Path) -> Path | None:
    """Find the first folder near the top that has a metadata.yaml, inputs and outputs."""
    found = (each for each in _folders(folder) if metadata_path(each).is_file())
    return next((each for each in found if agent_folders(each)), None)


def suite_files(folder: Path, golden: Path) -> dict[str, str]:
    """Until they are filled in, the agents are unavailable, so that no run can pass."""
    kept = golden.parent / "regression"
    if golden == folder or not kept.is_dir():
        kept = folder
    paths = {"dataset": golden, "baselines": kept / "baselines", "reports": kept / "reports"}
    suite = _SUITE.format_map(
        {k: _quoted(v.relative_to(folder).as_posix()) for k, v in paths.items()}
    )
    source = "from goldgate import Unavailable\n"
    agents = dict.fromkeys(agent_of(each, golden) or "default" for each in agent_folders(golden))
    for number, agent in enumerate(agents, 1):
        function = re.sub(r"\W", "_", agent)
        is_apt = function.isidentifier() and not keyword.iskeyword(function)
        if not is_apt or f" {function}(" in source:
            function = f"agent_{number}"
        suite += f"  {_quoted(agent)}: {{python: golden_agents.py:{function}}}\n"
        source += _FUNCTION.format(function=function)
    return {"goldgate.yaml": suite, "golden_agents.py": source}


def _folders(top: Path) -> Iterator[Path]:
    for path, names, _ in os.walk(top):
        folder = Path(path)
        if len(folder.relative_to(top).parts) >= _DEEPEST:
            names.clear()
        names[:] = sorted(name for name in names if _is_searched(folder / name))
        yield folder


def _is_searched(folder: Path) -> bool:
    if folder.name == "node_modules" or (folder / "pyvenv.cfg").exists():
        return False
    if has_suite_file(folder):  # That suite has claimed the cases in it.
        return False
    # `__tests__` is where JavaScript projects keep theirs.
    return is_visible(folder.name) or folder.name == "__tests__"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
