"""Read `goldgate.yaml`, with its overrides and environment variables."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from goldgate.errors import InputError
from goldgate.suite.check_keys import holds_text
from goldgate.suite.spec import Suite, SuiteFile
from goldgate.system.files.typed import convert
from goldgate.system.files.yaml import Document, KeyPath, parse_yaml, read_yaml
from goldgate.system.redaction import is_secret_name, protect, protect_environment, protect_url

SUITE_NAMES = ("goldgate.yaml", "goldgate.yml")
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_TEXT_SECTIONS = {"command", "headers", "columns", "by", "skills", "scenarios"}
_TEXT_KEYS = {"system", "prompt", "api_key", "baselines", "reports", "dataset"}
_PUBLIC_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}


def find_suite(path: str | PathLike[str] = ".") -> Path:
    """The suite file, given it or its folder."""
    given = Path(path)
    for candidate in [given / name for name in SUITE_NAMES] if given.is_dir() else [given]:
        if candidate.is_file():
            return candidate
    missing = given / SUITE_NAMES[0] if given.is_dir() else given
    fix = "name a suite file or its folder, or write one with `goldgate init`"
    raise InputError("there is no such suite", fix, missing)


def load_suite(
    path: str | PathLike[str] = ".", overrides: Mapping[str, Any] | None = None
) -> Suite:
    """Read and check a suite. `overrides` maps dotted keys, like `gate.confirm`, to values."""
    return read_suite(path, overrides or {})


def read_suite(
    path: str | PathLike[str], overrides: Mapping[str, Any], *, need_secrets: bool = True
) -> Suite:
    """Without `need_secrets`, a variable that is named like a secret may be unset."""
    file = find_suite(path)
    written = read_yaml(file, _is_text)
    if not isinstance(written.data, dict):
        fix = "a suite is a mapping with `dataset` and `agent`; `goldgate init` writes one"
        raise InputError("this is not a suite", fix, file, 1)
    for key, value in overrides.items():
        apply_override(written, key, value)
    absent = (name for name in variables_in(written.data) if name not in os.environ)
    blanks = {} if need_secrets else {name: "" for name in absent if is_secret_name(name)}
    suite = build_suite(written, file, blanks)
    suite.overrides = dict(overrides)
    return suite


def build_suite(written: Document, file: Path, variables: Mapping[str, str]) -> Suite:
    """The suite that these values give. Other variables come from this process's environment."""
    protect_environment()
    filled = _fill(written, written.data, (), {**os.environ, **variables})
    settings = convert(replace(written, data=filled), SuiteFile)
    suite = Suite(**msgspec.structs.asdict(settings), path=file, written=written)
    _check_paths(suite)
    return suite


def _check_paths(suite: Suite) -> None:
    """Refuse now what would otherwise fail after the calls were paid for."""
    for key in ("baselines", "reports"):
        if (name := getattr(suite, key)) is None:
            continue
        try:
            (suite.folder / name).stat()
        except FileNotFoundError:
            continue
        except (OSError, ValueError) as error:
            cause = f"`{key}` cannot be used: {getattr(error, 'strerror', error)}"
            raise suite.written.error((key,), cause, "name another folder") from None
        if key == "reports" and not (suite.folder / name).is_dir():
            raise suite.written.error((key,), f"`reports` is the file {name}", "name a folder")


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


def _is_text(path: KeyPath) -> bool:
    if path[:1] == ("expected",):
        return holds_text(path[1:])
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
