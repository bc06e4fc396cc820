"""A registry finds checks, agent kinds, providers or report formats by name.

An entry, built in or from a plugin, is a `module:attribute` that is imported on first use. So a
command pays only for what it uses, and a broken plugin stops only the suites that name it.
"""

import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from goldgate.errors import InputError, suggest


class EntryPoint(NamedTuple):
    target: str
    package: str | None = None
    """This is the installed package that brings the entry, or None for a built-in one."""


class Registry:
    """This holds built-in entries and those of an entry-point group. The built-in ones win."""

    def __init__(self, group: str, noun: str, built_in: Mapping[str, str]) -> None:
        self._group = group
        self._noun = noun
        self.built_in = built_in

    def __iter__(self) -> Iterator[str]:
        return iter({**self.built_in, **self._installed()})

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self._installed()

    def entry(self, name: str) -> EntryPoint:
        """Return where the named thing is, without importing it."""
        if name in self.built_in:
            return EntryPoint(self.built_in[name])
        if name not in self:
            raise InputError(f"unknown {self._noun} `{name}`", suggest(name, self))
        first, *others = self._installed()[name]
        if others:
            cause = f"both {first.package} and {others[0].package} add the {self._noun} `{name}`"
            raise InputError(cause, "uninstall one of them")
        return first

    def load(self, name: str) -> Any:
        """Import the named thing, and return it."""
        target, package = self.entry(name)
        if package is None:
            return resolve_name(target)
        try:
            return resolve_name(target)
        except (Exception, SystemExit) as error:
            cause = f"the plugin {package} cannot load its {self._noun} `{name}` from {target}"
            fix = f"mend, upgrade or reinstall {package}"
            raise InputError(f"{cause}: {type(error).__name__}: {error}", fix) from error

    def _installed(self) -> Mapping[str, list[EntryPoint]]:
        return _entry_points(tuple(sys.path)).get(self._group, {})


@lru_cache(maxsize=8)
def _entry_points(path: tuple[str, ...]) -> dict[str, dict[str, list[EntryPoint]]]:
    """Return the installed entry points, by group and then by name.

    importlib.metadata would add a quarter to a small run's time, so it is asked only about the
    packages that mention goldgate.
    """
    groups: dict[str, dict[str, list[EntryPoint]]] = {}
    seen = set()
    for folder in path:
        for file in Path(folder).glob("*-info/entry_points.txt"):
            if b"[goldgate." not in file.read_bytes():
                continue
            from importlib.metadata import PathDistribution

            package = PathDistribution(file.parent)
            if package.name in seen:
                continue
            seen.add(package.name)
            for point in package.entry_points:
                entries = groups.setdefault(point.group, {}).setdefault(point.name, [])
                entries.append(EntryPoint(f"{point.module}:{point.attr or ''}", package.name))
    return groups
