"""Read `goldgate.yaml`, with its overrides and environment variables."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

from goldgate.errors import InputError
from goldgate.suite.check_keys import ANY_OF, holds_text
from goldgate.suite.spec import AGENT_KINDS, AgentSpec
from goldgate.system.files.document import Document, KeyPath, parse_yaml
from goldgate.system.files.text import read_text
from goldgate.system.redaction import is_secret_name, protect, protect_url, protect_variables

SUITE_NAMES = ("goldgate.yaml", "goldgate.yml")
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_TEXT_SECTIONS = {"command", "headers", "columns", "by", "skills", "scenarios"}
_TEXT_KEYS = {"system", "prompt", "api_key", "baselines", "reports", "dataset", "env_file"}
_TEXT_KEYS |= {"workspace", "folder"}
_PUBLIC_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}


def find_suite(path: str | PathLike[str] = ".") -> Path:
    """The suite file, given it or its folder."""
    given = Path(path)
    if given.suffix == ".py":
        raise InputError("this names no suite", f"name the one in it, like {given}:suite", given)
    for candidate in [given / name for name in SUITE_NAMES] if given.is_dir() else [given]:
        if candidate.is_file():
            return candidate
    missing = given / SUITE_NAMES[0] if given.is_dir() else given
    fix = "name a suite file or its folder, or write one with `goldgate init`"
    raise InputError("there is no such suite", fix, missing)


def read_env_file(folder: Path, name: str | None) -> dict[str, str]:
    """A `.env` file's variables. One that is absent, as in CI, has none."""
    if not name or not (folder / name).is_file():
        return {}
    from dotenv import dotenv_values

    text = read_text(folder / name)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError("a variable cannot hold a NUL", "remove it", folder / name, line)
    found = dotenv_values(stream=StringIO(text))
    variables = {key: value for key, value in found.items() if value is not None}
    protect_variables(variables)
    return variables


def _protect_nearest_env_file(folder: Path) -> None:
    """An agent may read its keys from there without ever putting them in the environment."""
    for each in (folder.resolve(), *folder.resolve().parents):
        with suppress(InputError, OSError):
            if read_env_file(each, ".env"):
                return


def _name_plugins(data: dict[str, Any]) -> dict[str, Any]:
    """Move each agent's key that is a plugin's kind under `plugin`."""
    several = data.get("agents")
    for agent in (data.get("agent"), *(several.values() if isinstance(several, dict) else ())):
        if isinstance(agent, dict):
            for key in agent.keys() - {*AgentSpec.__struct_fields__}:
                if key in AGENT_KINDS:
                    agent["plugin"] = {**agent.get("plugin", {}), key: agent.pop(key)}
    return data


def parse_override(text: str) -> tuple[str, Any]:
    """The key and the value of `--set KEY=VALUE`. The value is YAML, or else plain text."""
    key, equals, value = text.partition("=")
    if not equals or not key:
        raise InputError(f"--set {text} has no value", "write it as KEY=VALUE, like trials=3")
    prefix = tuple(key.split("."))
    if prefix[-1] in ("system", "prompt"):
        return key, value

    try:
        return key, parse_yaml(value, None, lambda path: _is_text((*prefix, *path))).data
    except InputError:
        return key, value


def variables_in(value: Any) -> Iterator[str]:
    """The names of the environment variables that a value reads."""
    if isinstance(value, str):
        yield from (found[2] for found in _VARIABLE.finditer(value) if not found[1])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from variables_in(item)


def _is_text(path: KeyPath, inner: Collection[str] = (ANY_OF,)) -> bool:
    if path[:1] == ("expected",):
        return holds_text(path[1:], inner)
    if not path or "body" in path or "schema" in path:
        return False
    return path[-1] in _TEXT_KEYS or (len(path) > 1 and path[-2] in _TEXT_SECTIONS)


def apply_override(written: Document, key: str, value: Any) -> None:
    """Set a dotted key, like `gate.confirm`, in what the suite file gives."""
    path = tuple(key.split("."))
    section = written.data
    for depth, name in enumerate(path[:-1], 1):
        if section.get(name) is None:
            section[name] = {}
            written.flags[path[:depth]] = f"--set {key}"
        section = section[name]
        if not isinstance(section, dict):
            raise InputError(f"cannot set `{key}`: `{name}` is no mapping", "set it as a whole")
    section[path[-1]] = value
    written.flags[path] = f"--set {key}"


def _fill(written: Document, value: Any, path: KeyPath, known: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _fill(written, item, (*path, key), known) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(written, item, (*path, index), known) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value

    def substitute(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if default is not None:
            return known.get(name) or default
        if name not in known:
            fix = f"export it, give a default with ${{{name}:-value}}, or write $${{{name}}}"
            raise written.error(path, f"the environment variable {name} is not set", fix)
        return known[name]

    text = _VARIABLE.sub(substitute, value)
    key = str(path[-1])
    in_headers = path[-2:-1] == ("headers",) and key.lower() not in _PUBLIC_HEADERS
    if (in_headers or is_secret_name(key)) and path[0] not in ("expected", "columns", "checks"):
        protect(text)
    elif "://" in text:
        protect_url(text)
    return text
