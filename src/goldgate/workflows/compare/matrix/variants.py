"""From `--vary` to the variants, and from each to its plan."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from goldgate.engine.plan import Plan
from goldgate.engine.suites import RunOptions, plan_of
from goldgate.errors import InputError
from goldgate.gate.scores import label
from goldgate.suite.settings import parse_override
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.system.files.text import read_text
from goldgate.system.layout import RunFolder
from goldgate.system.redaction import MASK, is_secret_name, protect, redact_known

_MOST_VARIANTS = 200
_VARIABLE = "env."
_SHAPE_CASES = ("dataset", "expected", "columns", "match")
_EXAMPLE = "write it as KEY=A,B, like agent.temperature=0,0.7"
# A quote opens only where a value or an item does, so that an apostrophe is just text.
_TOKEN = re.compile(r"""(?<![^,:\[{])\s*(?:"(?:[^"\\]|\\.)*"|'[^']*')|.""", re.DOTALL)
_READS_A_VARIABLE = re.compile(r"\$(?=\{[A-Za-z_]\w*(?::-[^}]*)?\})")


class Setting(NamedTuple):
    key: str
    value: Any
    shown: Any
    """This is what reports show: a file by its name, and a secret not at all."""


@dataclass(frozen=True)
class Variant:
    choices: tuple[Setting, ...]

    @property
    def settings(self) -> dict[str, Any]:
        return {choice.key: choice.shown for choice in self.choices}

    def plan(self, read: Callable[[Mapping[str, Any]], Suite], options: RunOptions) -> Plan:
        """`read` gives the suite with these keys set. A variant's runs have their own folder."""
        values = {choice.key: choice.value for choice in self.choices}
        names = [key for key in values if key.startswith(_VARIABLE)]
        variables = {key.removeprefix(_VARIABLE): values.pop(key) for key in names}
        with _environment(variables):
            try:
                plan = plan_of(read(values), replace(options, gated=False))
            except InputError as error:
                if (key := str(error.file).removeprefix("--set ")) in values:
                    error.file = f"--vary {key}"
                raise

        @contextmanager
        def scope() -> Iterator[None]:
            with _environment(variables), plan.scope():
                yield

        hashes = {
            f"the variable {name}": digest(redact_known(text)) for name, text in variables.items()
        }
        shown = [f"{key}={label(value)}" for key, value in self.settings.items()]
        return replace(
            plan,
            place=RunFolder(
                plan.place.project, f"{plan.place.name}.matrix-{digest(self.settings)}"
            ),
            purpose="matrix",
            scope=scope,
            identity={**plan.identity, **hashes},
            origin=replace(plan.origin, suite="", overrides=shown),
        )


def variants_of(flags: Sequence[str]) -> list[Variant]:
    """Return every combination. A key that is given again gains those values."""
    axes: dict[str, list[Setting]] = {}
    for flag in flags:
        key, _, values = flag.partition("=")
        key = key.strip()
        if not key or not values or key == _VARIABLE:
            raise InputError(f"--vary {flag} has no {'values' if key else 'key'}", _EXAMPLE)
        if key.partition(".")[0] in _SHAPE_CASES:
            cause = f"--vary {key} would give each variant other cases, so none could be paired"
            raise InputError(cause, "run a matrix for each, with --set")
        axis = axes.setdefault(key, [])
        for text in _split(values):
            choice = _choice(key, text, len(axis) + 1)
            if any(label(each.shown) == label(choice.shown) for each in axis):
                raise InputError(f"--vary {key} has {choice.shown} twice", "give each value once")
            axis.append(choice)
    total = prod(len(axis) for axis in axes.values())
    if total < 2:
        raise InputError("there is only one variant, and so nothing to compare", _EXAMPLE)
    if total > _MOST_VARIANTS:
        fix = f"vary fewer keys at a time; the most is {_MOST_VARIANTS}"
        raise InputError(f"these values make {total:,} variants", fix)
    return [Variant(choices) for choices in product(*axes.values())]


def _split(values: str) -> list[str]:
    """Split the values at the commas that are in no brackets and no quotes."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(values):
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}") and depth:
            depth -= 1
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _choice(key: str, text: str, number: int) -> Setting:
    is_variable = key.startswith(_VARIABLE)
    if not text:
        raise InputError(f"--vary {key} has an empty value", "remove its comma, or write ''")
    value: Any
    if text.startswith("@"):
        value = read_text(Path(text[1:]))
        if not is_variable:
            value = _READS_A_VARIABLE.sub("$$", value)
    elif text[0] == text[-1] and text[0] in "'\"" and len(text) > 1:
        value = parse_override(f"text={text}")[1]
    elif is_variable:
        value = text
    else:
        value = parse_override(f"{key}={text}")[1]
    if is_variable and "\0" in value:
        raise InputError(f"a variable cannot hold the NUL in {text}", "name a text file")
    if is_secret_name(key.rpartition(".")[2]) and isinstance(value, str):
        protect(value)
        return Setting(key, value, f"{MASK} {number}")
    return Setting(key, value, text if text.startswith("@") else value)


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
