"""Read a suite's settings from its file, from `--set` and from environment variables."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

from goldgate.errors import InputError
from goldgate.suite.check_keys import holds_text
from goldgate.suite.spec import AGENT_KINDS, AgentSpec, SuiteFile
from goldgate.system.files.document import Document, KeyPath, convert, parse_yaml, read_yaml
from goldgate.system.files.json import strings_in
from goldgate.system.files.text import read_text
from goldgate.system.redaction import (
    NO_KEY,
    is_secret_name,
    protect,
    protect_url,
    protect_variables,
)

SUITE_NAMES = ("goldgate.yaml", "goldgate.yml")

# This matches ${NAME} and ${NAME:-default}. A second $ before it keeps it from being filled in.
_VARIABLE = re.compile(r"\$(?P<escape>\$?)\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")

# The values of these keys, and the values in these sections, are text even if like numbers.
_TEXT_KEYS = {"system", "prompt", "api_key", "baselines", "reports", "dataset", "env_file"}
_TEXT_KEYS |= {"workspace", "folder"}
_TEXT_SECTIONS = {"command", "pytest", "headers", "columns", "by", "skills", "scenarios"}

# A test brings its own input, agent and assertions, so a suite of tests would ignore other keys.
_KEYS_WITH_TESTS = {"tests", "env_file", "trials", "concurrency", "timeout_s", "baselines"}
_KEYS_WITH_TESTS |= {"reports", "gate", "prices", "prompts", "replay"}

_PUBLIC_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}


def has_suite_file(folder: Path) -> bool:
    return any((folder / name).is_file() for name in SUITE_NAMES)


def find_suite(path: str | PathLike[str] = ".") -> Path:
    """Return the suite file, given it or its folder."""
    given = Path(path)
    if given.suffix == ".py":
        raise InputError("this names no suite", f"name the one in it, like {given}:suite", given)
    candidates = [given]
    if given.is_dir():
        candidates = [given / name for name in SUITE_NAMES]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    fix = "name a suite file or its folder, or write one with `goldgate init`"
    raise InputError("there is no such suite", fix, candidates[0])


def read_suite_file(file: Path) -> Document:
    """Return a suite file's values as they are written."""
    written = read_yaml(file, _is_text)
    if not isinstance(written.data, dict):
        fix = "a suite is a mapping with `dataset` and `agent`; `goldgate init` writes one"
        raise InputError("this is not a suite", fix, file, 1)
    return written


def _is_text(path: KeyPath) -> bool:
    if path[:1] == ("expected",):
        return holds_text(path[1:])
    if not path or "body" in path or "schema" in path:
        return False
    return path[-1] in _TEXT_KEYS or (len(path) > 1 and path[-2] in _TEXT_SECTIONS)


def parse_override(text: str) -> tuple[str, Any]:
    """Return the key and the value of `--set KEY=VALUE`. The value is YAML, or else plain text."""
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


def resolve_settings(
    written: Document, folder: Path, variables: Mapping[str, str], defaults: Mapping[str, str]
) -> SuiteFile:
    """Fill in each `${NAME}`, and check the result against the schema.

    A name is looked up in `variables`, the environment, the `env_file` and `defaults`, in turn.
    """
    known = {**os.environ, **variables}
    env_file = _fill(written, written.data.get("env_file"), ("env_file",), known)
    if isinstance(env_file, str):
        known = read_env_file(folder, env_file) | known
    read_nearest_env_file(folder)  # This learns its secrets.
    filled = _fill(written, written.data, (), {**defaults, **known})
    _gather_plugin_keys(filled)
    settings = convert(replace(written, data=filled), SuiteFile)
    _check_output_folders(settings, written, folder)
    _check_replay(settings, written)
    if settings.tests:
        _refuse_keys_beside_tests(written)
    return settings


def read_env_file(folder: Path, name: str | None) -> dict[str, str]:
    """Return a `.env` file's variables. One that is absent, as in CI, has none."""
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


def read_nearest_env_file(folder: Path) -> dict[str, str]:
    """Return the variables of the nearest `.env`, which an agent may read for itself."""
    start = folder.resolve()
    for each in (start, *start.parents):
        with suppress(InputError, OSError):
            variables = read_env_file(each, ".env")
            if variables:
                return variables
    return {}


def variables_in(value: Any) -> Iterator[str]:
    """Yield the names of the environment variables that a value reads."""
    for text in strings_in(value):
        for found in _VARIABLE.finditer(text):
            if not found["escape"]:
                yield found["name"]


def _fill(written: Document, value: Any, path: KeyPath, known: Mapping[str, str]) -> Any:
    """Return a copy of the value with its variables filled in, and learn the secrets in it."""
    if isinstance(value, dict):
        return {key: _fill(written, item, (*path, key), known) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(written, item, (*path, index), known) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value

    def substitute(found: re.Match[str]) -> str:
        name = found["name"]
        if found["escape"]:
            return found[0].removeprefix("$")
        if found["default"] is not None:
            return known.get(name) or found["default"]
        if not known.get(name) and written.data.get("replay") and is_secret_name(name):
            return NO_KEY
        if name not in known:
            fix = f"export it, give a default with ${{{name}:-value}}, or write $${{{name}}}"
            raise written.error(path, f"the environment variable {name} is not set", fix)
        return known[name]

    text = _VARIABLE.sub(substitute, value)
    if _holds_secret(path):
        protect(text)
    elif "://" in text:
        protect_url(text)
    return text


def _holds_secret(path: KeyPath) -> bool:
    if path[0] in ("expected", "columns", "checks"):
        return False
    key = str(path[-1])
    is_header = len(path) > 1 and path[-2] == "headers"
    return is_secret_name(key) or (is_header and key.lower() not in _PUBLIC_HEADERS)


def _gather_plugin_keys(data: dict[str, Any]) -> None:
    """Move each key of an agent that names a plugin's kind under `plugin`, as the schema has it."""
    agents = [data.get("agent")]
    if isinstance(data.get("agents"), dict):
        agents += data["agents"].values()
    for agent in agents:
        if not isinstance(agent, dict):
            continue
        for key in agent.keys() - AgentSpec.__struct_fields__:
            if key in AGENT_KINDS:
                agent["plugin"] = {**agent.get("plugin", {}), key: agent.pop(key)}


def _refuse_keys_beside_tests(written: Document) -> None:
    for key in written.data:
        if key not in _KEYS_WITH_TESTS:
            fix = "remove it, or give the tests a suite file of their own"
            raise written.error((key,), f"`{key}` has no effect in a suite with `tests`", fix)


def _check_output_folders(settings: SuiteFile, written: Document, folder: Path) -> None:
    """Refuse a folder that would otherwise fail only after the calls were paid for."""
    for key, name in (("baselines", settings.baselines), ("reports", settings.reports)):
        if name is None:
            continue
        try:
            (folder / name).stat()
        except FileNotFoundError:
            continue
        except (OSError, ValueError) as error:
            cause = f"`{key}` cannot be used: {getattr(error, 'strerror', error)}"
            raise written.error((key,), cause, "name another folder") from None
        if key == "reports" and not (folder / name).is_dir():
            raise written.error((key,), f"`reports` is the file {name}", "name a folder")


def _check_replay(settings: SuiteFile, written: Document) -> None:
    agents = [settings.agent, *settings.agents.values()]
    if settings.replay_spec and any(agent and agent.http for agent in agents):
        cause = "an `http` agent cannot be replayed, since its service makes the model calls"
        fix = "remove `replay`, or run the agent as `python` or `command`"
        raise written.error(("replay",), cause, fix)
