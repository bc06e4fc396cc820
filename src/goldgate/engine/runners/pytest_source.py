"""What a pytest test is known by, and a hash of the test code that it rests on.

A test's check is its own source, with the fixtures, helpers, constants and data files that it
reaches in the project's test code, and the hooks and patches that apply to every test. The agent's
code is left out, since that is what the test is there to measure. A test's input is its function
and the values of its parameters, so a parameter keeps its own history when a positional id such as
`case0` shifts. Its fingerprint covers both without its name, so it outlasts a rename or a move.
"""

import ast
import dataclasses
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from enum import Enum
from functools import cached_property
from hashlib import blake2b
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

import pytest
from msgspec.structs import replace

from goldgate.checks.source import (
    DEFINITIONS,
    ParsedFile,
    SourceFile,
    SourceReader,
    absolute_name,
    bound_name,
    file_of,
    find_file,
    is_users,
)
from goldgate.engine.runners.pytest_bounds import READS_SETTING, bound_settings
from goldgate.engine.runners.runner import TEST_FOLDER, FoundTest
from goldgate.system.files.json import digest
from goldgate.system.git import git

_MODULE_SETUP = {"pytestmark", "setup_module", "teardown_module", "setUpModule", "tearDownModule"}
_MODULE_SETUP |= {"setup_function", "teardown_function"}
_RUNNING_HOOKS = ("pytest_runtest_", "pytest_pyfunc_call")
# Any other hook can replace a test or patch the agent. Parameters count by their values.
_HARMLESS_HOOKS = re.compile(r"pytest_(report_|terminal_|html_|assertrepr_|generate_|make_param)")
_PATCHERS = {"setattr", "delattr", "patch", "MonkeyPatch"}
# These marks say how pytest is to run a test, and nothing of what the test is about.
_TECHNICAL_MARKS = {"parametrize", "skip", "skipif", "xfail", "usefixtures", "filterwarnings"}
_TECHNICAL_MARKS |= {"asyncio", "anyio", "trio", "timeout", "flaky"}
_SKIPS = re.compile(r"='(skip|xfail|importorskip|skipTest|SkipTest|skipIf|skipUnless)'")
_TEXT_CONSTANT = re.compile(r"(?:value=|[\[,])'(\w+)'")
_FILE_NAME = re.compile(r"""['/]([\w.@+ -]+)(?=')""")
_LONGEST_PARAMETER = 2000
_DEEPEST_PARAMETER = 12

Phase = Literal["setup", "call"]


class Described(NamedTuple):
    test: FoundTest
    may_skip_in: Phase | None
    """The test's source can skip it as late as in this phase."""


class SourceOfTests:
    """This tells the project's test code from its agent, and describes each collected test."""

    def __init__(self, config: pytest.Config, modules: set[Path]) -> None:
        """`modules` are the files that pytest has collected tests from."""
        self.parsed: dict[str, ParsedFile] = {}
        self._plugins = [
            plugin
            for plugin in config.pluginmanager.get_plugins()
            if isinstance(plugin, ModuleType) and file_of(plugin)
        ]
        self._files = {path.resolve() for path in modules}
        self._files.update(Path(str(plugin.__file__)).resolve() for plugin in self._plugins)
        self._collected = frozenset(self._files)
        self._folders = _test_folders(self._files, config.invocation_params.dir.resolve())
        if config.inipath:
            self._files.add(config.inipath.resolve())
        self._is_test_code: dict[str, bool] = {}
        self._parts: dict[Any, set[str]] = {}
        self._nodes: dict[Any, list[ast.AST]] = {}
        self._config = config
        self._data_files = _DataFiles(self._folders)

    @property
    def paths(self) -> list[Path]:
        """Return the folders and the other files of test code that have been met."""
        files = [file for file in self._files if self._folders.isdisjoint(file.parents)]
        return sorted([*self._folders, *files])

    def is_test_code(self, path: str) -> bool:
        if path not in self._is_test_code:
            is_known = self._is_known_test_code(path)
            self._is_test_code[path] = is_users(path) and (is_known or self._imports_pytest(path))
            if self._is_test_code[path]:
                self._files.add(Path(path).resolve())
        return self._is_test_code[path]

    def _is_known_test_code(self, path: str) -> bool:
        file = Path(path).resolve()
        return file in self._collected or not self._folders.isdisjoint(file.parents)

    def describe(self, item: pytest.Item) -> Described:
        marks = sorted({mark.name for mark in item.iter_markers()} - _TECHNICAL_MARKS)
        test = FoundTest(item.nodeid, item.nodeid.partition("::")[0], marks)
        if not isinstance(item, pytest.Function):
            test.source = digest([_hash_of_other_item(item), self._hash_of_session])
            test.fingerprint = digest([test.source, marks, item.name])
            return Described(test, None)

        parameters = _Parameters(item, self)
        test.input = parameters.input
        own = self._own_parts(item, with_parameters=not parameters.are_plain)
        around = self._hook_parts() | self._module_parts(item.module)
        around |= self._fixture_parts(item, own)
        data = self._data_files.named_in(own | around, item)
        parts = own | around | data
        if bounds := self._bounds(item, own | around, with_parameters=not parameters.are_plain):
            test.narrower = replace(test, source=digest([sorted(parts), self._hash_of_session]))
            parts |= bounds
        test.source = digest([sorted(parts), self._hash_of_session])
        nameless = sorted(_without_names(parts, item))
        test.fingerprint = digest([nameless, self._hash_of_session, marks, parameters.identity])
        if any(_SKIPS.search(part) for part in own):
            return Described(test, "call")
        if any(_SKIPS.search(part) for part in around):
            return Described(test, "setup")
        return Described(test, None)

    def _bounds(self, item: pytest.Function, parts: set[str], *, with_parameters: bool) -> set[str]:
        """Return the settings that the assertions of a test and of its fixtures compare."""
        if not any(READS_SETTING.search(part) for part in parts):
            return set()
        nodes = list(self._nodes[_function_id(item), with_parameters])
        for definitions in item._fixtureinfo.name2fixturedefs.values():
            for definition in definitions:
                nodes += self._nodes[_plain_function(definition.func)]
        return bound_settings(nodes, self._config)

    def _imports_pytest(self, path: str) -> bool:
        if path not in self.parsed:
            self.parsed[path] = ParsedFile(path)
        for statement in self.parsed[path].imports:
            names = [alias.name for alias in statement.names]
            if isinstance(statement, ast.ImportFrom):
                names = [statement.module or ""]
            if "pytest" in names or "pytest_asyncio" in names:
                return True
        return False

    def _own_parts(self, item: pytest.Function, *, with_parameters: bool) -> set[str]:
        key = (_function_id(item), with_parameters)
        if key not in self._parts:
            reader = _Reader(self, item.originalname, with_parameters=with_parameters)
            classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
            global_name = classes[0] if classes else item.originalname
            reader.add_statements(file_of(item.module), global_name)
            if with_parameters:
                for module in (item.module, *self._plugins):
                    reader.add_name(file_of(module), "pytest_generate_tests")
            # The function may have been made by another, or come from a base class.
            reader.add_value(inspect.unwrap(item.function))
            self._parts[key] = reader.finish()
            self._nodes[key] = reader.nodes
        return self._parts[key]

    def _module_parts(self, module: ModuleType) -> set[str]:
        if module not in self._parts:
            reader = _Reader(self)
            for name in _MODULE_SETUP:
                reader.add_name(file_of(module), name)
            self._parts[module] = reader.finish()
        return self._parts[module]

    def _hook_parts(self) -> set[str]:
        if "hooks" not in self._parts:
            reader = _Reader(self)
            for plugin in self._plugins:
                for name in vars(plugin):
                    if name.startswith(_RUNNING_HOOKS):
                        reader.add_name(file_of(plugin), name)
            self._parts["hooks"] = reader.finish()
        return self._parts["hooks"]

    @cached_property
    def _hash_of_session(self) -> str:
        """Hash what can change any test though no test names it: hooks, patches and settings."""
        reader = _Reader(self)
        for plugin in self._plugins:
            for name, value in vars(plugin).items():
                is_hook = name.startswith("pytest_") and callable(value)
                if is_hook and not _HARMLESS_HOOKS.match(name):
                    reader.add_name(file_of(plugin), name)
        for module in list(sys.modules.values()):
            file = file_of(module)
            if file and file.path.endswith(".py") and self._is_known_test_code(file.path):
                reader.add_effects(file, only_patches=module not in self._plugins)
        config = self._config
        filters = [*config.getini("filterwarnings"), *(config.getoption("pythonwarnings") or ())]
        settings = sorted({each for each in filters if each.startswith("error")})
        if config.pluginmanager.has_plugin("doctest"):
            settings += config.getini("doctest_optionflags")
        return digest([sorted(reader.finish()), settings])

    def _fixture_parts(self, item: pytest.Function, own: set[str]) -> set[str]:
        """Return the source of the test's fixtures, and of any that it may ask for by name."""
        manager = item.session._fixturemanager
        parts: set[str] = set()
        for definitions in item._fixtureinfo.name2fixturedefs.values():
            for definition in definitions:
                parts |= self._parts_of_fixture(definition.func)
        if any("getfixturevalue" in part for part in own | parts):
            names = set(_TEXT_CONSTANT.findall("".join(own | parts)))
            if hasattr(item, "callspec"):
                names.update(each for each in item.callspec.params.values() if type(each) is str)
            for name in names:
                for definition in manager.getfixturedefs(name, item) or ():
                    parts |= self._parts_of_fixture(definition.func)
        return parts

    def _parts_of_fixture(self, function: Any) -> set[str]:
        function = _plain_function(function)
        if function not in self._parts:
            reader = _Reader(self)
            if isinstance(function, FunctionType) and is_users(function.__code__.co_filename):
                reader.add_value(function)
            self._parts[function] = reader.finish()
            self._nodes[function] = reader.nodes
        return self._parts[function]


class _Reader(SourceReader):
    """This reads only test code, and the functions elsewhere that do nothing but assert."""

    def __init__(
        self, source: SourceOfTests, test_name: str = "", *, with_parameters: bool = True
    ) -> None:
        super().__init__(source.parsed)
        self.nodes: list[ast.AST] = []
        self._is_test_code = source.is_test_code
        self._test_name = test_name
        self._with_parameters = with_parameters

    def add_effects(self, file: SourceFile, *, only_patches: bool) -> None:
        """Add what importing a file does besides defining names, or only what it patches."""
        tree = self._parse(file).tree
        for statement in tree.body:
            if _patches(statement, tree) or (not only_patches and _has_effect(statement)):
                self._add_node(file, statement)

    def _add_function(self, function: FunctionType) -> None:
        path = function.__code__.co_filename
        if self._is_test_code(path) or not is_users(path):
            super()._add_function(function)

    def _add_node(self, file: SourceFile, node: ast.AST) -> None:
        if self._is_test_code(file.path):
            node = self._without_other_tests(node)
        elif not _only_asserts(node):
            return
        self.nodes.append(node)
        super()._add_node(file, node)

    def _add_import(
        self,
        file: SourceFile,
        statement: ast.Import | ast.ImportFrom,
        name: str,
        attribute: str | None,
    ) -> None:
        if self._is_test_code(file.path):
            self._add_origin(statement, name)
        # The libraries that the agent imports are no part of a test.
        if self._is_test_code(file.path) or (
            isinstance(statement, ast.ImportFrom)
            and any(name == (alias.asname or alias.name) for alias in statement.names)
            and find_file(absolute_name(statement, file))
        ):
            super()._add_import(file, statement, name, attribute)

    def _add_origin(self, statement: ast.Import | ast.ImportFrom, name: str) -> None:
        """Add where a name is imported from, so that a stand-in cannot take the agent's place."""
        module = getattr(statement, "module", None) or ""
        for alias in statement.names:
            if name == bound_name(alias):
                self.parts.add(f"{name} is {module}:{alias.name}")
            elif alias.name == "*":
                self.parts.add(f"all of {module}")

    def _add_module(self, module: str, attribute: str | None) -> None:
        file = find_file(module)
        if file is None or attribute or self._is_test_code(file.path):
            super()._add_module(module, attribute)

    def _without_other_tests(self, node: Any) -> Any:
        """Return a definition without its other test methods, and its other tests' parameters."""
        if not isinstance(node, DEFINITIONS):
            return node
        node = copy(node)
        if not self._with_parameters:
            node.decorator_list = [each for each in node.decorator_list if not _parametrizes(each)]
        if isinstance(node, ast.ClassDef):
            members = [each for each in node.body if not self._is_other_test(each)]
            node.body = [self._without_other_tests(each) for each in members]
        return node

    def _is_other_test(self, member: ast.stmt) -> bool:
        if not isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
            return False
        return member.name.startswith("test") and member.name != self._test_name


class _DataFiles:
    """These are the files among the tests that hold no code, such as expected replies."""

    def __init__(self, folders: set[Path]) -> None:
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)
        self._by_stem: defaultdict[str, list[Path]] = defaultdict(list)
        self._folder_of: dict[Path, Path] = {}
        self._hashes: dict[Path, str] = {}
        for folder in folders:
            for file in _files_not_ignored(folder):
                if file.suffix not in (".py", ".pyc") and file.is_file():
                    self._folder_of[file] = folder
                    self._by_name[file.name].append(file)
                    self._by_stem[file.stem].append(file)

    def named_in(self, parts: set[str], item: pytest.Function) -> set[str]:
        """Return a hash of each file that the source or a parameter names.

        A file also counts if its stem is a parameter or the test's name, as a snapshot's is.
        """
        if not self._by_name:
            return set()
        names = {name for part in parts for name in _FILE_NAME.findall(part)}
        stems = {item.originalname, item.name}
        for value in getattr(getattr(item, "callspec", None), "params", {}).values():
            if isinstance(value, str | Path):
                stems.add(PurePath(value).name)
        files = [file for name in names | stems for file in self._by_name.get(name, ())]
        files += [file for stem in stems for file in self._by_stem.get(stem, ())]
        # Each of a project's packages may have its own tests, with files of the same names.
        above = set(item.path.resolve().parents)
        near = [file for file in files if self._folder_of[file] in above]
        near_names = {file.name for file in near}
        files = near + [file for file in files if file.name not in near_names]
        for file in files:
            if file not in self._hashes:
                self._hashes[file] = _hash_of_file(file)
        return {f"{file.name} holds {self._hashes[file]}" for file in files}


class _Parameters:
    """This writes a test's parameters out as JSON values that are the same in every process."""

    def __init__(self, item: pytest.Function, source: SourceOfTests) -> None:
        self.are_plain = True
        """If a value cannot be written out whole, the source that lists it counts as well."""
        self.input: Any = None
        self.identity: list[Any] = []
        """This tells the test from the others of its function."""
        self._source = source
        callspec = getattr(item, "callspec", None)
        if callspec is None:
            return
        values = {}
        for name, value in callspec.params.items():
            is_positional = re.search(rf"(^|-){re.escape(name)}\d+($|-)", callspec.id) is not None
            described = self._describe(value, is_positional, 0)
            if len(repr(described)) > _LONGEST_PARAMETER:
                described = f"{described!s:.200}... ({digest(described)})"
            values[name] = described
        self.input = {"test": _function_id(item), "parameters": values}
        self.identity = [values]
        if not self.are_plain:
            self.input["test"] = item.nodeid
            self.identity.append(callspec.id)

    def _describe(self, value: Any, is_positional: bool, depth: int) -> Any:
        def inner(part: Any) -> Any:
            return self._describe(part, is_positional, depth + 1)

        if isinstance(value, Enum):
            return f"{type(value).__name__}.{value.name}"
        if value is None or type(value) in (bool, str):
            return value
        if isinstance(value, int | float) and abs(value) < 1 << 53 and type(value) in (int, float):
            return value
        if isinstance(value, str | bytes | int | float | re.Pattern):
            return repr(value)
        if depth < _DEEPEST_PARAMETER:
            if isinstance(value, list | tuple):
                return [inner(each) for each in value]
            if isinstance(value, set | frozenset):
                return sorted((inner(each) for each in value), key=repr)
            if isinstance(value, dict):
                return {str(inner(key)): inner(each) for key, each in value.items()}
            fields = self._fields(value, is_positional)
            if fields is not None:
                return {type(value).__name__: inner(fields)}
        self.are_plain = False
        if isinstance(value, Path):
            return value.name
        return f"<{getattr(value, '__qualname__', type(value).__name__)}>"

    def _fields(self, value: Any, is_positional: bool) -> dict[str, Any] | None:
        """Return the fields of an object that is data. One that has a name may be the agent."""
        if callable(value):
            return None
        file = file_of(inspect.getmodule(type(value)))
        is_of_tests = file is not None and self._source.is_test_code(file.path)
        if not is_of_tests and not is_positional:
            return None
        if dataclasses.is_dataclass(value):
            return {
                each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)
            }
        is_model = hasattr(type(value), "model_fields")
        if not hasattr(value, "__dict__") or not (file or is_model):
            return None
        if not is_model:  # Its methods may hold assertions.
            self.are_plain = False
        return {name: each for name, each in vars(value).items() if not name.startswith("_")}


def _plain_function(fixture: Any) -> Any:
    return inspect.unwrap(getattr(fixture, "__func__", fixture))


def _function_id(item: pytest.Function) -> str:
    assert item.parent
    return f"{item.parent.nodeid}::{item.originalname}"


def _without_names(parts: set[str], item: pytest.Function) -> Iterator[str]:
    """Yield the parts of a test's source, less the names of its function and of its classes."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    for part in parts:
        for name in (item.originalname, *classes):
            part = part.replace(f"name={name!a}", "name=")
        yield part


def _hash_of_other_item(item: pytest.Item) -> str:
    """Hash a doctest by its examples, and a plugin's own kind of test by its whole file."""
    doctest = getattr(item, "dtest", None)
    if doctest:
        return digest([[example.source, example.want] for example in doctest.examples])
    if not item.path.is_file():
        return digest(item.nodeid)
    return _hash_of_file(item.path)


def _hash_of_file(path: Path) -> str:
    """Hash a file, whichever line ends git has given it."""
    return blake2b(path.read_bytes().replace(b"\r\n", b"\n"), digest_size=16).hexdigest()


def _files_not_ignored(folder: Path) -> list[Path]:
    """Return a folder's files, less any that git ignores, since the tests may write those."""
    listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if listed is None:
        return list(folder.rglob("*"))
    return [folder / name for name in listed.split("\0") if name]


def _test_folders(files: set[Path], start: Path) -> set[Path]:
    """Return the outermost folders in the project that hold these files and are named for tests."""
    top = next((each for each in (start, *start.parents) if (each / ".git").exists()), start)
    folders = set()
    for file in files:
        for folder in reversed(file.parents):
            if top in folder.parents and TEST_FOLDER.fullmatch(folder.name):
                folders.add(folder)
                break
    return folders


def _parametrizes(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and getattr(decorator.func, "attr", "") == "parametrize"


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the parts of a statement, less its functions, its classes and a block for scripts."""
    if isinstance(node, (*DEFINITIONS, ast.Lambda)):
        return
    if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
        return
    yield node
    for child in ast.iter_child_nodes(node):
        yield from _run_at_import(child)


def _patches(statement: ast.stmt, module: ast.Module) -> bool:
    """Return True for a statement that replaces a part of another module when it is imported."""
    for node in _run_at_import(statement):
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            owner = ast.unparse(node).partition(".")[0]
            if owner in _imported_names(module):
                return True
        if isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.modules":
            return True
        if isinstance(node, ast.Call) and _PATCHERS & set(ast.unparse(node.func).split(".")):
            return True
    return False


def _imported_names(module: ast.Module) -> set[str]:
    aliases = (node for node in _run_at_import(module) if isinstance(node, ast.alias))
    return {bound_name(alias) for alias in aliases}


def _has_effect(statement: ast.stmt) -> bool:
    """Return True for a statement that calls something for its effect, or sets an item."""
    for node in _run_at_import(statement):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return True
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            return True
    return False


def _only_asserts(node: ast.AST) -> bool:
    """Return True for a function that has assertions and returns nothing."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    asserts = False
    for inner in ast.walk(node):
        if isinstance(inner, ast.Yield) or (isinstance(inner, ast.Return) and inner.value):
            return False
        if isinstance(inner, ast.Assert) or getattr(inner, "id", "") == "AssertionError":
            asserts = True
    return asserts
