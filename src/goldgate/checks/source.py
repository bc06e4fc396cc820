"""A hash of the source that one of the user's check functions rests on.

The hash covers the function, and whatever it reaches by name in the user's own files: helpers,
classes and the statements that set constants. It leaves out the rest of those files, comments,
docstrings, annotations, layout and installed libraries. A constant counts as it is written and not
by its value, so that a date, a path or a cache gives the same hash on every machine.
"""

import ast
import functools
import importlib.util
import inspect
import linecache
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from goldgate.system.files.json import digest
from goldgate.system.importing import is_installed

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IGNORED_FIELDS = {"ctx", "kind", "type_comment", "annotation", "returns"}
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault"}
_MUTATORS |= {"remove", "discard", "pop", "clear"}
_GOLDGATE = Path(__file__).resolve().parents[1]


def source_hash(function: Any, target: str) -> str:
    """Return the hash for a check that the suite names as `file.py:name` or `module:name`."""
    reader = SourceReader({})
    # A check may be made by a statement, as in `polite = mentions("please")`.
    name = target.rpartition(":")[2].partition(".")[0]
    made = getattr(function, "__self__", function)
    for module in list(sys.modules.values()):
        if _globals_of(module).get(name) is made:
            reader.add_statements(file_of(module), name)
    reader.add_value(function)
    return digest(sorted(reader.finish()))


class SourceFile(NamedTuple):
    """This is one of the user's source files, with the package for its relative imports."""

    path: str
    package: str | None


class ParsedFile:
    """This is a file's syntax tree, with an index of its functions and of its global names."""

    def __init__(self, path: str) -> None:
        linecache.checkcache(path)
        try:
            self.tree = ast.parse("".join(linecache.getlines(path)))
        except (SyntaxError, ValueError):  # Importing it will say what is wrong.
            self.tree = ast.Module(body=[], type_ignores=[])
        self.imports: list[ast.Import | ast.ImportFrom] = []
        self.setters: dict[str, list[ast.stmt]] = {}
        """By a name, these are the other statements that bind or change it."""
        for statement in self.tree.body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self.imports.append(statement)
            elif not _is_main_block(statement):
                for name in _set_by(statement):
                    self.setters.setdefault(name, []).append(statement)

    @functools.cached_property
    def functions(self) -> dict[str, list[ast.AST]]:
        """Return the functions at any depth, by the names that their code has."""
        found: dict[str, list[ast.AST]] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, _FUNCTIONS):
                found.setdefault(getattr(node, "name", "<lambda>"), []).append(node)
        return found


class SourceReader:
    """This collects a description of each piece of source that a function reaches."""

    def __init__(self, parsed: dict[str, ParsedFile]) -> None:
        """Readers may share `parsed`, which has each file by its path once it has been read."""
        self.parts: set[str] = set()
        self._seen: set[Any] = set()
        self._pending: list[tuple[SourceFile, str, str | None]] = []
        self._parsed = parsed
        self._needs_values = True
        """Bound values stand in for the source only where no statement is known to give them."""

    def add_statements(self, file: SourceFile | None, name: str) -> None:
        """Add the statements that define the check's own name, if this file has any."""
        if file is None:
            return
        for statement in self._parse(file).setters.get(name, ()):
            if isinstance(statement, (ast.Assign, ast.AnnAssign, *DEFINITIONS)):
                self._add_node(file, statement)
                self._needs_values = False

    def add_value(self, value: Any) -> None:
        """Add a callable, with whatever it has bound."""
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, functools.partial):
            self.add_value(value.func)
            self._add_bound("partial", [value.args, value.keywords])
        elif inspect.ismethod(value):
            self.add_value(value.__func__)
            self.add_value(value.__self__)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif hasattr(value, "__wrapped__"):
            self.add_value(value.__wrapped__)
        else:
            self._add_object(value)

    def finish(self) -> set[str]:
        """Follow every name that has been met, and return all the descriptions."""
        while self._pending:
            self._follow(*self._pending.pop())
        return self.parts

    def _add_object(self, value: Any) -> None:
        kind = value if isinstance(value, type) else type(value)
        file = file_of(sys.modules.get(kind.__module__))
        if file is None:
            return
        state: set[str] = set()
        for node in ast.walk(self._parse(file).tree):
            if isinstance(node, ast.ClassDef) and node.name == kind.__name__:
                self._add_node(file, node)
                state.update(_changed_attributes(node))
        if value is not kind:
            for name, held in getattr(value, "__dict__", {}).items():
                if name not in state:
                    self._add_bound(name, held)

    def _add_bound(self, name: str, value: Any) -> None:
        described = self._describe_value(value)  # This adds any function among the values.
        if self._needs_values:
            self.parts.add(f"{name}={described}")

    def _add_function(self, function: FunctionType) -> None:
        code = function.__code__
        mutated: set[str] = set()
        if is_users(code.co_filename):
            file = SourceFile(code.co_filename, function.__globals__.get("__package__"))
            named = self._parse(file).functions.get(code.co_name, [])
            nodes = [node for node in named if _is_source_of(node, code)]
            for node in nodes:
                self._add_node(file, node)
                mutated.update(_mutated_in(node))
            if not nodes:  # It was typed at a prompt, or compiled from a string.
                self.parts.add(code.co_code.hex() + self._describe_value(code.co_consts))
        else:
            self.parts.add(f"{function.__module__}:{code.co_qualname}")
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            # A variable that the function changes is its state, and no part of its definition.
            if name not in mutated:
                try:
                    self._add_bound(name, cell.cell_contents)
                except ValueError:  # The variable has no value yet.
                    continue

    def _describe_value(self, value: Any) -> str:
        if value is None or isinstance(value, str | bytes | int | float):
            return repr(value)
        if isinstance(value, re.Pattern):
            return repr((value.pattern, value.flags))
        if isinstance(value, dict | list | tuple | set | frozenset):
            if ("describing", id(value)) in self._seen:
                return "..."
            self._seen.add(("describing", id(value)))
            items = value.items() if isinstance(value, dict) else value
            described = [self._describe_value(item) for item in items]
            self._seen.remove(("describing", id(value)))
            if isinstance(value, set | frozenset):
                described.sort()
            return f"[{','.join(described)}]"
        if callable(value):
            self.add_value(value)
        return type(value).__name__

    def _add_node(self, file: SourceFile, node: ast.AST) -> None:
        self.parts.add(_describe_node(node))
        used = set(_names_used(node))
        for name, attribute in used:
            self.add_name(file, name, attribute)
        # A function may also import what it needs by itself.
        for inner in ast.walk(node):
            if isinstance(inner, ast.Import | ast.ImportFrom):
                for name, attribute in set(_names_read(node)):
                    self._add_import(file, inner, name, attribute)

    def add_name(self, file: SourceFile | None, name: str, attribute: str | None = None) -> None:
        """Add whatever gives a global name its meaning. `attribute` is what is read from it."""
        if file is None or (file, name, attribute) in self._seen:
            return
        self._seen.add((file, name, attribute))
        self._pending.append((file, name, attribute))

    def _follow(self, file: SourceFile, name: str, attribute: str | None) -> None:
        parsed = self._parse(file)
        for imported in parsed.imports:
            self._add_import(file, imported, name, attribute)
        for statement in parsed.setters.get(name, ()):
            self._add_node(file, statement)
            for inner in ast.walk(statement):  # It may be an import under `try` or `if`.
                if isinstance(inner, ast.Import | ast.ImportFrom):
                    self._add_import(file, inner, name, attribute)

    def _add_import(
        self,
        file: SourceFile,
        statement: ast.Import | ast.ImportFrom,
        name: str,
        attribute: str | None,
    ) -> None:
        """Follow an import into the user's other file, if it is what binds the name."""
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                if bound_name(alias) != name:
                    continue
                if alias.asname or "." not in alias.name:
                    self._add_module(alias.name, attribute)
                elif attribute == alias.name.split(".")[1]:
                    self._add_module(alias.name, None)
            elif alias.name == "*":
                self.add_name(find_file(absolute_name(statement, file)), name, attribute)
            elif bound_name(alias) == name:
                module = absolute_name(statement, file)
                source = find_file(module)
                if source is None:
                    self.parts.add(f"{module}:{alias.name}")
                self.add_name(source, alias.name, attribute)
                submodule = f"{module}.{alias.name}"
                if _is_package(module) and find_file(submodule):
                    self._add_module(submodule, attribute)

    def _add_module(self, module: str, attribute: str | None) -> None:
        """Add one attribute of a module, or all of it where that is not known."""
        file = find_file(module)
        if file is None:
            self.parts.add(module)
        elif attribute:
            self.add_name(file, attribute)
        else:
            for statement in self._parse(file).tree.body:
                for name in _set_by(statement):
                    self.add_name(file, name)

    def _parse(self, file: SourceFile) -> ParsedFile:
        if file.path not in self._parsed:
            self._parsed[file.path] = ParsedFile(file.path)
        return self._parsed[file.path]


@functools.lru_cache(maxsize=1024)
def is_users(path: str) -> bool:
    """Return True for a file that is no part of Python, goldgate or an installed library."""
    file = Path(path).resolve()
    if path.startswith("<frozen") or is_installed(file):
        return False
    return not file.is_relative_to(_GOLDGATE) and not file.is_relative_to(_standard_library())


@functools.cache
def _standard_library() -> Path:
    return Path(sysconfig.get_path("stdlib")).resolve()


def _globals_of(module: object) -> dict[str, Any]:
    """Return a module's variables without waking one that is loaded lazily."""
    if not issubclass(type(module), ModuleType):
        return {}
    found: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return found


def file_of(module: ModuleType | None) -> SourceFile | None:
    path = _globals_of(module).get("__file__")
    if not isinstance(path, str) or not is_users(path):
        return None
    return SourceFile(path, _globals_of(module).get("__package__"))


def find_file(module: str) -> SourceFile | None:
    """Return the user's file for a module, which need not have been imported."""
    if module in sys.modules:
        return file_of(sys.modules[module])
    top = module.partition(".")[0]
    if top != module and not _is_package(top):
        return None  # To look inside a library would import it.
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    if spec is None or not spec.has_location or not is_users(str(spec.origin)):
        return None
    return SourceFile(str(spec.origin), spec.parent)


def _is_package(module: str) -> bool:
    """Return True for a package of the user's own."""
    top = module.partition(".")[0]
    if top != module and not _is_package(top):
        return False
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return False
    if spec is None:
        return False
    return any(is_users(folder) for folder in spec.submodule_search_locations or ())


def absolute_name(statement: ast.ImportFrom, file: SourceFile) -> str:
    name = "." * statement.level + (statement.module or "")
    try:
        return importlib.util.resolve_name(name, file.package)
    except ImportError:
        return statement.module or ""


def bound_name(alias: ast.alias) -> str:
    """Return the name that an import binds."""
    return alias.asname or alias.name.partition(".")[0]


def _is_source_of(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.Lambda):
        if code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
            return False
        # One line may hold several, so the last thing that this one computes must lie in it.
        ends = [(line, column) for _, line, _, column in code.co_positions() if line and column]
        last = (node.end_lineno or 0, node.end_col_offset or 0)
        return not ends or (node.lineno, node.col_offset) < max(ends) <= last
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        first = min(each.lineno for each in (node, *node.decorator_list))
        return node.name == code.co_name and first == code.co_firstlineno
    return False


def _is_main_block(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__name__" in dict(_names_read(statement.test))


def _children(node: ast.AST) -> Iterator[ast.AST]:
    for name, value in ast.iter_fields(node):
        if name in _IGNORED_FIELDS:
            continue
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield child


def _set_by(node: ast.AST) -> set[str]:
    """Return the names that a statement binds or changes in its own scope."""
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Lambda | ast.comprehension):
        return set()
    if isinstance(node, ast.alias):
        return {bound_name(node)}
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return {node.id}
    names = set(_mutated_by(node))
    for child in _children(node):
        names |= _set_by(child)
    return names


def _mutated_by(node: ast.AST) -> Iterator[str]:
    """Yield the variable that this very node changes in place, as `seen.add(x)` does."""
    if isinstance(node, ast.Nonlocal):
        yield from node.names
    elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Name):
        is_mutator = isinstance(node, ast.Attribute) and node.attr in _MUTATORS
        if is_mutator or not isinstance(node.ctx, ast.Load):
            yield node.value.id


def _mutated_in(node: ast.AST) -> Iterator[str]:
    for inner in ast.walk(node):
        yield from _mutated_by(inner)


def _changed_attributes(definition: ast.ClassDef) -> Iterator[str]:
    """Yield the attributes that a class changes after it is set up. They are its state."""
    for method in definition.body:
        if getattr(method, "name", "") in ("__init__", "__post_init__"):
            continue
        for node in ast.walk(method):
            if not isinstance(node, ast.Attribute | ast.Subscript):
                continue
            is_stored = not isinstance(node.ctx, ast.Load)
            if is_stored and isinstance(node, ast.Attribute):
                yield node.attr
            is_mutator = getattr(node, "attr", "") in _MUTATORS
            if (is_stored or is_mutator) and isinstance(node.value, ast.Attribute):
                yield node.value.attr


def _names_read(node: ast.AST) -> Iterator[tuple[str, str | None]]:
    """Yield each name that is read, with the attribute that is taken from it, if any."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        yield node.value.id, node.attr
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield node.id, None
    else:
        for child in _children(node):
            yield from _names_read(child)


def _names_used(node: ast.AST) -> Iterator[tuple[str, str | None]]:
    """Yield what `_names_read` does, without the local variables of functions."""
    if isinstance(node, ast.Name) or _is_attribute_of_name(node):
        yield from _names_read(node)
        return
    local: set[str] = set()
    if isinstance(node, _FUNCTIONS):
        local = _locals_of(node)
        for default in (*node.args.defaults, *filter(None, node.args.kw_defaults)):
            yield from _names_used(default)
    for child in _children(node):
        for name, attribute in _names_used(child):
            if name not in local:
                yield name, attribute


def _is_attribute_of_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)


def _locals_of(function: ast.AST) -> set[str]:
    local, declared = set(), set()
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            local.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            local.add(node.id)
        elif isinstance(node, ast.Global):
            declared.update(node.names)
    return local - declared


def _describe_node(node: Any) -> str:
    """Write a syntax tree out in a form that is the same in every version of Python."""
    if isinstance(node, list):
        return f"[{','.join(_describe_node(item) for item in node if not _is_text(item))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        # Some versions put empty texts among the parts of an f-string.
        parts = [part for part in node.values if getattr(part, "value", None) != ""]
        return "f" + _describe_node(parts)
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = []
    for name, value in sorted(ast.iter_fields(node)):
        if name not in _IGNORED_FIELDS and value is not None and value != []:
            fields.append(f"{name}={_describe_node(value)}")
    return f"{type(node).__name__}({','.join(fields)})"


def _is_text(node: Any) -> bool:
    """Return True for a statement that is only a constant, as a docstring is."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
