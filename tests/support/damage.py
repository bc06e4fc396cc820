"""Damage a JSON value as exporters, proxies, size limits and new versions do.

    for damage in damages(trace, seed=1, most=200):
        assert is_innocent(damage) or not passes(damage.value), damage

This module knows no dialect and no reader. Each test brings its own oracle for what is still whole.
"""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

JSON_TEXT = "<json>"
"""A path has this step where it enters JSON that is held in a string."""
SHORTEST_CUT = 24
"""No size limit is so low that it cuts a name, a role or a type."""

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Damage:
    """This is one harm at one place.

    | kind | what happened at `path` |
    |---|---|
    | dropped | the field is gone |
    | renamed | the field has a name that nobody knows |
    | retyped | the value of a `type`, `kind` or `role` is one that nobody knows |
    | cut | only the first half of the text is left |
    | lost | the item is gone from its list |
    | ended | the item is gone, with all that follow it |
    """

    kind: str
    path: Path
    original: Any = field(repr=False)

    @property
    def value(self) -> Any:
        """Return the damaged value. It shares what is unharmed with the original."""
        return _apply(self.original, self.path, self.kind)

    @property
    def harmed(self) -> Any:
        """Return what stood at the path before the damage."""
        return at(self.original, self.path)


def damages(value: Any, seed: int = 0, most: int | None = None) -> list[Damage]:
    """Return every single damage to the value, or a seeded sample if there are more than `most`."""
    found = [Damage(kind, path, value) for kind, path in _places(value, ())]
    if most is not None and len(found) > most:
        return random.Random(seed).sample(found, most)
    return found


def at(value: Any, path: Path) -> Any:
    for step in path:
        if step == JSON_TEXT:
            value = json.loads(value)
            continue
        value = value[step]
    return value


def _places(value: Any, path: Path) -> Iterator[tuple[str, Path]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield "dropped", (*path, key)
            yield "renamed", (*path, key)
            if isinstance(inner, str) and key.lower().endswith(("type", "kind", "role")):
                yield "retyped", (*path, key)
            yield from _places(inner, (*path, key))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield "lost", (*path, index)
            if index < len(value) - 1:
                yield "ended", (*path, index)
            yield from _places(inner, (*path, index))
    elif isinstance(value, str):
        holds_json = _holds_json(value)
        if holds_json or len(value) >= SHORTEST_CUT:
            yield "cut", path
        if holds_json:
            yield from _places(json.loads(value), (*path, JSON_TEXT))


def _holds_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except ValueError:
        return False


def _apply(value: Any, path: Path, kind: str) -> Any:
    if not path:
        if kind == "cut":
            return value[: len(value) // 2]
        return "novel"
    step, rest = path[0], path[1:]
    if step == JSON_TEXT:
        return json.dumps(_apply(json.loads(value), rest, kind))
    copy = value.copy()
    if rest or kind in ("cut", "retyped"):
        copy[step] = _apply(value[step], rest, kind)
    elif kind == "ended":
        del copy[step:]
    elif kind == "renamed":
        copy["novel"] = copy.pop(step)
    else:
        del copy[step]
    return copy
