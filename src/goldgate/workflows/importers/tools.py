"""The tools whose files can be imported, and how to tell their files apart."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from goldgate.cases.rows import format_of
from goldgate.cases.tables import loose
from goldgate.errors import InputError, suggest
from goldgate.system.files.document import read_yaml
from goldgate.workflows.importers import adk, promptfoo, pydantic_evals, samples
from goldgate.workflows.importers.drafts import ImportedCase, Importing

READERS: dict[str, Callable[[Path, Importing], Iterator[ImportedCase]]] = {
    "promptfoo": promptfoo.read,
    "deepeval": samples.read_deepeval,
    "inspect": samples.read_inspect,
    "openai-evals": samples.read_openai_evals,
    "adk": adk.read,
    "pydantic-evals": pydantic_evals.read,
}

LOGS = "logs"

_TOOLS = [*READERS, LOGS]
_OTHER_NAMES = {"openai": "openai-evals", "evals": "openai-evals", "inspectai": "inspect"}
_OTHER_NAMES |= dict.fromkeys(("log", "traces", "langfuse", "langsmith", "atif"), LOGS)
_PROMPTFOO_COLUMNS = ("__expected", "__metadata", "__description")
# In the order of how surely they give the tool away.
_TELLING_FIELDS = {
    "adk": ("eval_cases",),
    "promptfoo": ("vars", "assert"),
    "openai-evals": ("ideal",),
    "deepeval": (
        "expected_output",
        "actual_output",
        "expected_tools",
        "retrieval_context",
        "expected_outcome",
        "expectations",
    ),
    "inspect": (*samples.TARGET_NAMES, "choices"),
}


def tool_named(name: str) -> str | None:
    return ({loose(tool): tool for tool in _TOOLS} | _OTHER_NAMES).get(loose(name))


def choose_tool(path: Path, named: str | None, importing: Importing) -> str:
    """Return the tool that the user named, or else the one whose fields the file has."""
    if named:
        if tool := tool_named(named):
            return tool
        raise InputError(f"there is no importer for `{named}`", suggest(named, _TOOLS))
    if format_of(path) == "yaml" or path.name.startswith("promptfooconfig"):
        config = read_yaml(path, several=True).data
        if isinstance(config, dict) and config.keys() & promptfoo.CONFIG_KEYS:
            return "promptfoo"
    telling = [field for fields in _TELLING_FIELDS.values() for field in fields]
    rows = islice(samples.named_rows(path, [*telling, "__expected", "__expected1"]), 50)
    fields = {str(field): None for _, row in rows for field in row}
    if "inputs" in fields and _has_cases(path):
        return "pydantic-evals"
    if any(field.lower().startswith(_PROMPTFOO_COLUMNS) for field in fields):
        return "promptfoo"
    for tool, names in _TELLING_FIELDS.items():
        if fields.keys() & names:
            return tool
    if importing.columns:
        return "inspect"
    if not fields:
        raise InputError("there are no cases in this file", "check the path", path)
    if {"input", "expected"} <= fields.keys():
        fix = "list it under `dataset` in the suite; it needs no import"
        raise InputError("this file already holds goldgate's cases", fix, path)
    cause = f"cannot tell which tool this is from; its fields are {', '.join(list(fields)[:12])}"
    raise InputError(cause, f"add --from with one of: {', '.join(_TOOLS)}", path)


def _has_cases(path: Path) -> bool:
    """Return True if the file is one mapping with its rows under `cases`."""
    if format_of(path) not in ("yaml", "json"):
        return False
    document = read_yaml(path, several=True).data
    return isinstance(document, dict) and "cases" in document
