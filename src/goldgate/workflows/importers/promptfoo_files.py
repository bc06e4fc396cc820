"""promptfoo's tests, gathered from a config, a table, and the data files that they refer to."""

import re
from collections.abc import Iterator
from glob import glob
from pathlib import Path
from typing import Any

from goldgate.cases.rows import FORMATS, Row, format_of, read_rows
from goldgate.errors import InputError
from goldgate.system.files.document import Document, read_yaml
from goldgate.system.files.json import parse_json
from goldgate.system.files.text import MAX_LINE, read_text
from goldgate.workflows.importers.assertions import NotCarried, is_code_file, parse_cell
from goldgate.workflows.importers.drafts import Importing, Location, is_given

Test = tuple[Location, dict[str, Any]]

_TEST_FIELDS = ("__description", "__threshold", "__providerOutput")
_COLUMNS = ("__expected", "__expected1", "__metric", *_TEST_FIELDS)


class SourceFiles:
    """This reads data only, and only from the folder of the first file or the current one."""

    def __init__(self, first: Path, importing: Importing) -> None:
        self._folders = [first.resolve().parent, Path.cwd().resolve()]
        self._config_folder = first.parent
        self._importing = importing
        self._being_read = [first.resolve()]

    def tests_in(self, path: Path) -> Iterator[Test]:
        """Yield the tests of a file that is nothing but tests."""
        if format_of(path) == "table":
            for line, row in read_rows(path, _COLUMNS):
                yield Location(path, line), _from_cells(row)
        elif format_of(path) == "jsonl":
            yield from ((Location(path, line), row) for line, row in read_rows(path))
        else:
            document = read_yaml(path)
            has_key = isinstance(document.data, dict) and "tests" in document.data
            yield from self.tests_at(document, ("tests",) if has_key else ())

    def tests_at(self, document: Document, keys: tuple[Any, ...]) -> Iterator[Test]:
        """Yield the tests under these keys: written there, or in the files that are named there."""
        assert document.file
        value = document.data
        for key in keys:
            value = value[key]
        place = Location(document.file, document.line(keys))
        if isinstance(value, list):
            for index in range(len(value)):
                yield from self.tests_at(document, (*keys, index))
        elif isinstance(value, dict) and "path" not in value:
            try:
                yield place, inline(value, document.data)
            except NotCarried as reason:
                self._importing.omit(place, "a test", str(reason))
        elif value is not None:
            yield from self._referred_to(value["path"] if type(value) is dict else value, place)

    def value_of(self, value: Any, place: Location) -> Any:
        """Return the value, or the content of the data file that it names.

        Raises NotCarried.

        A pattern gives a list of contents. promptfoo looks from the config's folder.
        """
        if not (isinstance(value, str) and value.startswith(("file://", "package:"))):
            return value
        if is_code_file(value):
            raise NotCarried(f"{value} is code, which is never run")
        name = value.removeprefix("file://")
        for folder in (self._config_folder, place.file.parent):
            if (folder / name).is_file():
                return self._content(folder / name, value)
            if found := sorted(glob(name, root_dir=folder, recursive=True)):  # noqa: PTH207
                return [self._content(folder / each, value) for each in found]
        return self._content(self._config_folder / name, value)

    def _content(self, path: Path, value: str) -> Any:
        self._allowed(path)
        try:
            if path.suffix in (".yaml", ".yml"):
                return read_yaml(path).data
            text = read_text(path, MAX_LINE)
            return parse_json(text) if path.suffix == ".json" else text.strip()
        except InputError as error:
            raise NotCarried(f"{value}: {error.cause}") from error

    def _referred_to(self, reference: Any, place: Location) -> Iterator[Test]:
        name = str(reference).removeprefix("file://")
        try:
            if "://" in name:
                raise NotCarried("nothing is fetched; save the tests as a file and import that")
            if is_code_file(f"file://{name}"):
                raise NotCarried("it is code, which is never run; save its tests as a file")
            found = sorted(glob(name, root_dir=place.file.parent, recursive=True))  # noqa: PTH207
            for each in found or [name]:
                path = self._allowed(place.file.parent / each)
                if path.suffix.lower() not in FORMATS:
                    raise NotCarried(f"{each} is no table, JSON or YAML")
                if path.resolve() in self._being_read:
                    raise NotCarried(f"{each} refers back to itself")
                self._being_read.append(path.resolve())
                yield from self.tests_in(path)
                self._being_read.pop()
        except NotCarried as reason:
            self._importing.omit(place, "the tests of", str(reason), reference)

    def _allowed(self, path: Path) -> Path:
        if not any(path.resolve().is_relative_to(folder) for folder in self._folders):
            raise NotCarried(
                f"{path} is outside this folder; run the import from one that holds it"
            )
        if not path.is_file():
            raise NotCarried(f"there is no file {path}")
        return path


def _from_cells(row: Row) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for column, cell in row.items():
        kind, _, key = column.partition(":")
        kind = kind.lower()
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif not is_given(cell):
            continue
        elif kind.startswith("__expected"):
            test["assert"].append(parse_cell(cell))
        elif kind == "__metadata" and key.endswith("[]"):
            items = (item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell))
            test["metadata"][key.removesuffix("[]")] = list(filter(None, items))
        elif kind in ("__metadata", "__metric"):
            test["metadata"][key or kind.removeprefix("__")] = cell
        elif column in _TEST_FIELDS:
            test[column.removeprefix("__")] = cell
        else:
            test["options"][column.removeprefix("__")] = cell
    return test


def inline(value: Any, root: Any) -> Any:
    """Return the value with each `$ref: "#/..."` replaced by that part of its file."""
    left = 100_000  # References to references can multiply, as YAML's aliases can.

    def walk(value: Any, depth: int, in_schema: bool) -> Any:
        nonlocal left
        left -= 1
        if left < 0 or depth > 100:
            raise NotCarried("its `$ref`s expand without end")
        if isinstance(value, list):
            return [walk(item, depth + 1, in_schema) for item in value]
        if not isinstance(value, dict):
            return value
        if (target := _pointed_at(value.get("$ref"), root)) is not None:
            return walk(target, depth + 1, in_schema)
        if "$ref" in value and not in_schema:
            raise NotCarried(f"its `$ref` {value['$ref']} is not in the same file")
        return {
            key: walk(item, depth + 1, in_schema or key == "value") for key, item in value.items()
        }

    return walk(value, 0, False)


def _pointed_at(pointer: Any, root: Any) -> Any:
    if not (isinstance(pointer, str) and pointer.startswith("#/")):
        return None
    for step in pointer[2:].split("/"):
        if isinstance(root, list):
            root = {str(index): item for index, item in enumerate(root)}
        root = root.get(step) if isinstance(root, dict) else None
    return root
