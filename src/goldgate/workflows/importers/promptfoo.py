"""promptfoo's tests as cases. Its prompts and providers are the agent's business."""

import re
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from goldgate.cases.rows import format_of
from goldgate.errors import InputError
from goldgate.records import Reply
from goldgate.suite.check_keys import ANY_OF
from goldgate.system.files.document import Document, read_yaml
from goldgate.workflows.importers.assertions import (
    DIFFERENCES,
    LOOSER,
    NotCarried,
    enough_of,
    merge,
    translate,
)
from goldgate.workflows.importers.drafts import ImportedCase, Importing, Location, is_given
from goldgate.workflows.importers.promptfoo_files import SourceFiles, Test

CONFIG_KEYS = frozenset({"tests", "scenarios", "defaultTest", "prompts", "providers"})

_READ_FROM_CONFIG = {"tests", "scenarios", "defaultTest", "description", "assertionTemplates"}
_READ_FROM_TEST = {"vars", "assert", "description", "metadata", "options"}
_READ_FROM_ASSERTION = {"type", "value", "threshold", "assert"}
_SHAPES = {"vars": dict, "metadata": dict, "options": dict, "assert": list}
_WHY_NOT = {
    "prompts": "a prompt belongs to the agent; give it as the `prompt` of a `model` agent",
    "providers": "name the model as the suite's `agent`",
    "threshold": "here every check of a case must pass",
}
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_MOST_COMBINATIONS = 10_000
_DEEPEST_VARIABLE = 2  # Each pass doubles the length of the chains that are filled in.


def read(path: Path, importing: Importing) -> Iterator[ImportedCase]:
    if importing.columns or importing.match:
        cause = "--column and --match are not for promptfoo, whose tests say how they are graded"
        raise InputError(cause, "leave them out")
    reader = _Reader(path, importing)
    if format_of(path) != "table" and path.suffix != ".jsonl":
        config = read_yaml(path)
        if isinstance(config.data, dict) and config.data.keys() & CONFIG_KEYS:
            return reader.config(config, path)
    return (draft for test in reader.files.tests_in(path) for draft in reader.drafts([test]))


class _Reader:
    def __init__(self, path: Path, importing: Importing) -> None:
        self.files = SourceFiles(path, importing)
        self._importing = importing

    def config(self, config: Document, path: Path) -> Iterator[ImportedCase]:
        for key in config.data:
            if key not in _READ_FROM_CONFIG:  # Values stay unshown: providers and env hold keys.
                why = _WHY_NOT.get(key, "it is no part of a case")
                self._importing.omit(Location(path, config.line((key,))), f"`{key}`", why)
        defaults = self._under(config, "defaultTest")
        for test in self._under(config, "tests"):
            yield from self.drafts([*defaults, test])
        for place, scenario in self._under(config, "scenarios"):
            inner = Document(place.file, scenario, {(): place.line or 1})
            for setting, test in product(self._under(inner, "config"), self._under(inner, "tests")):
                yield from self.drafts([*defaults, setting, test])

    def drafts(self, layers: list[Test]) -> Iterator[ImportedCase]:
        """Yield the cases of one test, which is the last of `layers`, over its defaults."""
        place = layers[-1][0]
        try:
            layers = [(at, self._shaped(layer, at)) for at, layer in layers]
            options = {key: value for _, each in layers for key, value in each["options"].items()}
            variables = {
                name: self.files.value_of(value, at)
                for at, layer in layers
                for name, value in layer["vars"].items()
            }
            if not variables:
                raise NotCarried("it has no `vars`, so there is no input")
            combinations = _combinations(variables, not options.get("disableVarExpansion"))
        except NotCarried as reason:
            self._importing.omit(place, "a test, with its assertions", str(reason))
            return
        self._importing.note(_input_note(variables))
        for values in map(_resolved, combinations):
            draft = ImportedCase(place, next(iter(values.values())) if len(values) == 1 else values)
            for at, layer in layers:
                draft.description = layer.get("description") or draft.description
                draft.metadata |= layer["metadata"]
                self._omit_settings(layer, at)
            asserting = layers[-1:] if options.get("disableDefaultAsserts") else layers
            for at, layer in asserting:
                for assertion in layer["assert"]:
                    self._assert(draft, assertion, values, at, _transforms(options))
            yield draft

    def _under(self, document: Document, key: str) -> list[Test]:
        if key not in document.data:
            return []
        return list(self.files.tests_at(document, (key,)))

    def _shaped(self, test: dict[str, Any], place: Location) -> dict[str, Any]:
        shaped = dict(test)
        for key, kind in _SHAPES.items():
            value = test.get(key) or kind()
            if key == "vars" and isinstance(value, str):
                value = f"file://{value.removeprefix('file://')}"
            shaped[key] = self.files.value_of(value, place)
            if not isinstance(shaped[key], kind):
                raise NotCarried(f"its `{key}` is not a {'list' if kind is list else 'mapping'}")
        return shaped

    def _omit_settings(self, test: dict[str, Any], place: Location) -> None:
        options = test["options"].keys() - {"disableVarExpansion", "disableDefaultAsserts"}
        for key in sorted((test.keys() - _READ_FROM_TEST) | options):
            self._importing.omit(place, f"`{key}`", _WHY_NOT.get(key, "cases have no such setting"))

    def _assert(
        self,
        draft: ImportedCase,
        assertion: Any,
        values: dict[str, Any],
        place: Location,
        blocked: str,
    ) -> None:
        """Carry an assertion over, or say why not. `blocked` is a reason that is known already."""
        if not isinstance(assertion, dict):
            assertion = {"type": "an assertion", "value": assertion}
        kind = str(assertion.get("type"))
        blocked = blocked or _transforms(assertion)
        if assertion.get("weight") == 0:
            blocked = "with weight 0 it never fails"
        if kind == "assert-set" and isinstance(assertion.get("assert"), list):
            if assertion.get("threshold") not in (None, 1):
                self._assert_enough(draft, assertion, values, place, blocked)
                return
            for member in assertion["assert"]:
                self._assert(draft, member, values, place, blocked)
            return
        draft.assertions += 1
        try:
            if blocked:
                raise NotCarried(blocked)
            groups = self._importing.has_groups and ANY_OF not in draft.expected
            merge(draft.expected, *self._check_for(kind, assertion, values, place, groups))
        except NotCarried as reason:
            self._importing.omit(place, f"`{kind}`", str(reason), assertion.get("value"))
            return
        draft.carried += 1
        if kind in DIFFERENCES:
            self._importing.note(DIFFERENCES[kind])
        if looser := LOOSER.get(kind.partition(":")[0]):
            self._importing.omit(place, *looser)
        unread = assertion.keys() - _READ_FROM_ASSERTION
        if "threshold" in assertion and kind.partition(":")[0] not in (
            "cost",
            "latency",
            "similar",
        ):
            unread.add("threshold")
        for key in sorted(unread):
            self._importing.omit(place, f"the `{key}` of `{kind}`", "checks have no such setting")

    def _assert_enough(
        self,
        draft: ImportedCase,
        given: dict[str, Any],
        values: dict[str, Any],
        place: Location,
        blocked: str,
    ) -> None:
        """Carry over an `assert-set` of which only some members need pass."""
        if not self._importing.has_groups:
            blocked = blocked or "its `assert-set` needs `any_of`, which the suite has redefined"
        members, carried = [], 0
        for member in given["assert"]:
            part, weight = ImportedCase(place, None), 1
            if isinstance(member, dict) and member.get("weight") is not None:
                member = dict(member)
                weight = member["weight"] and member.pop("weight")
            self._assert(part, member, values, place, blocked)
            members.append((part.expected, weight))
            draft.assertions += part.assertions
            carried += part.carried
        if not carried:
            return
        try:
            merge(draft.expected, *enough_of(members, given["threshold"]))
        except NotCarried as reason:
            self._importing.omit(place, "`assert-set`", str(reason))
            return
        draft.carried += carried
        self._importing.note(DIFFERENCES["assert-set"])

    def _check_for(
        self,
        kind: str,
        assertion: dict[str, Any],
        values: dict[str, Any],
        place: Location,
        groups: bool,
    ) -> tuple[str, Any]:
        value = assertion.get("value")
        if kind.removeprefix("not-") not in ("javascript", "python", "ruby"):
            value = _filled(self.files.value_of(value, place), values)
        key, value = translate(kind, value, assertion.get("threshold"), groups=groups)
        try:
            self._importing.validate(key, value)
        except InputError as error:
            raise NotCarried(error.cause) from error
        return key, value


def _input_note(variables: dict[str, Any]) -> str:
    names = ", ".join(f"`{name}`" for name in sorted(map(str, variables)))
    return f"the agent's input is the {'value' if len(variables) == 1 else 'mapping'} of {names}"


def _transforms(settings: dict[str, Any]) -> str:
    if any(is_given(settings.get(key)) for key in ("transform", "postprocess")):
        return "it checks what a `transform` makes of the output, and that code is never run"
    return ""


def _combinations(variables: dict[str, Any], expand: bool) -> list[dict[str, Any]]:
    """promptfoo runs a test once for each item of a variable that is a list of texts."""
    choices = []
    for value in variables.values():
        if expand and isinstance(value, list) and value and type(value[0]) is str:
            choices.append(value)
        else:
            choices.append([value])
    if prod(map(len, choices)) > _MOST_COMBINATIONS:
        raise NotCarried(f"its lists of variables make over {_MOST_COMBINATIONS:,} cases")
    return [dict(zip(variables, each, strict=True)) for each in product(*choices)]


def _resolved(variables: dict[str, Any]) -> dict[str, Any]:
    """A variable may use the others. Braces that name none of them are its own text."""

    def text_of(match: re.Match[str]) -> str:
        return Reply(variables[match[1]]).text if match[1] in variables else match[0]

    def filled(name: str, value: Any) -> Any:
        if isinstance(value, str) and name not in _VARIABLE.findall(value):
            return _VARIABLE.sub(text_of, value)
        return value

    for _ in range(_DEEPEST_VARIABLE):
        variables = {name: filled(name, value) for name, value in variables.items()}
    return variables


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    """The value with each `{{name}}` filled in. Any other template is a program, so is refused."""
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    unknown = set(_VARIABLE.findall(value)) - variables.keys()
    if unknown or re.search(r"\{[{%]", _VARIABLE.sub("", value)):
        raise NotCarried("its template is more than the test's own {{variables}}")
    return _VARIABLE.sub(lambda match: Reply(variables[match[1]]).text, value)
