"""A hash of the source that a JavaScript or TypeScript test rests on.

It covers the test's own call, the hooks and other statements of the blocks around it, and the
declarations that those reach by name in test code. Comments, layout, other tests and the other rows
of a table are left out, so adding a test changes no hash.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from goldgate.engine.runners.runner import TEST_FOLDER
from goldgate.system.files.json import digest

_SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
_TEST_WORDS = {"test", "it"}
_GROUP_WORDS = {"describe", "suite", "context"}
_TABLE_WORDS = {"each", "for"}
_MODIFIERS = {"skip", "only", "todo", "skipIf", "runIf", "fails", "failing"}
_MODIFIERS |= {"concurrent", "sequential", "serial", "shuffle"}
_FUNCTIONS = ("arrow_function", "function_expression")
_BLOCKS = ("program", "statement_block")
_NAMES = ("identifier", "shorthand_property_identifier")
_BOUND_NAMES = ("identifier", "shorthand_property_identifier_pattern")
# A formatter adds and removes these.
_LAYOUT = {"comment", ";", ",", "'", '"'}
_TYPES = {"type_annotation", "type_arguments", "type_parameters"}
_TABLE_FIELD = re.compile(r"%[a-zA-Z#$]|\$[\w.#]+")
_ESCAPES = {"n": " ", "t": " ", "r": " "}


class _Test(NamedTuple):
    file: "_Script"
    call: Node
    title: list[str]
    """These are the known parts of its full name. Any text may lie between them."""

    @property
    def key(self) -> tuple[Path, int]:
        return self.file.path, self.call.id


class ScriptSources:
    """This finds tests in their files by the names that a report gives them."""

    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self._folder = folder
        self._test_files = {file for file in files if file.suffix in _SUFFIXES}
        self._script = cache(_Script)
        self._by_name: defaultdict[str, list[_Test]] = defaultdict(list)
        self._generated: list[_Test] = []
        for file in sorted(self._test_files):
            for test in self._script(file).tests():
                if len(test.title) == 1:
                    self._by_name[test.title[0]].append(test)
                else:
                    self._generated.append(test)

    def hashes_of(self, reported: Sequence[tuple[str, str]]) -> list[str | None]:
        """Return a hash for each full name and file, or None where the source is not found.

        A table makes its tests in the order of its rows, so each test has its own row if the
        report has one test for each.
        """
        found = [self._find(_plain(name), file) for name, file in reported]
        made_by: defaultdict[tuple[Path, int], list[int]] = defaultdict(list)
        for index, tests in enumerate(found):
            for test in tests:
                made_by[test.key].append(index)

        parts: list[set[str]] = [set() for _ in found]
        for test in {test.key: test for tests in found for test in tests}.values():
            indexes = made_by[test.key]
            table = _table_of(test)
            rows = []
            if table:
                rows = [each for each in table.named_children if each.type != "comment"]
            if len(rows) != len(indexes):
                table, rows = None, []
            own = digest(sorted(self._parts(test.file, _own_nodes(test), table)))
            for index in indexes:
                parts[index].add(own)
            for index, row in zip(indexes, rows, strict=False):
                parts[index] |= self._parts(test.file, [row], table)
        hashes: list[str | None] = [None] * len(found)
        for index, each in enumerate(parts):
            if each:
                hashes[index] = digest(sorted(each))
        return hashes

    def _find(self, name: str, file: str) -> list[_Test]:
        """Return the test of this name, or else those whose generated names fit it best."""
        if tests := self._in_file(self._by_name.get(name, ()), file):
            return tests
        fitting = [each for each in self._in_file(self._generated, file) if _fits(each, name)]
        best = max(map(_known_length, fitting), default=0)
        return [each for each in fitting if _known_length(each) == best]

    def _in_file(self, tests: Iterable[_Test], file: str) -> list[_Test]:
        """Keep the tests of this file, or all of them where the report names none."""
        return [test for test in tests if not file or test.file.path == self._folder / file]

    def _parts(self, file: "_Script", nodes: Iterable[Node], table: Node | None) -> set[str]:
        """Describe these nodes, and whatever they reach in test code except the whole `table`."""
        pending = [(file, node) for node in nodes]
        parts: set[str] = set()
        seen = set()
        while pending:
            script, node = pending.pop()
            if (script.path, node.id) in seen:
                continue
            seen.add((script.path, node.id))
            if script is file and table and _declares(node, table):
                continue
            text, names = script.read(node)
            parts.add(text)
            for name in names:
                declarations = script.declarations(name, node)
                pending += [(script, each) for each in declarations]
                if not declarations and name in script.imports:
                    module, exported = script.imports[name]
                    parts.add(f"{name} is {module}:{exported}")
                    pending += self._exported(script, module, exported)
        return parts

    def _exported(self, script: "_Script", module: str, name: str) -> list[tuple["_Script", Node]]:
        """Return the source of what an import brings from other test code."""
        if not module.startswith("."):
            return []
        path = Path(os.path.normpath(script.path.parent / module))
        choices = [path]
        for suffix in _SUFFIXES:  # TypeScript imports `helpers.ts` as `helpers.js`.
            choices += [Path(f"{path}{suffix}"), path / f"index{suffix}"]
            choices.append(path.parent / f"{path.stem}{suffix}")
        found = next(
            (each for each in choices if each.suffix in _SUFFIXES and each.is_file()), None
        )
        if found is None or not self._is_test_code(found):
            return []
        other = self._script(found)
        # Of a module that is imported whole, everything counts.
        declarations = other.scope(other.root).declared.get(name) or [other.root]
        return [(other, each) for each in declarations]

    def _is_test_code(self, file: Path) -> bool:
        if file in self._test_files:
            return True
        if not file.is_relative_to(self._folder):
            return False
        return any(map(TEST_FOLDER.fullmatch, file.relative_to(self._folder).parent.parts))


class _Scope(NamedTuple):
    declared: dict[str, list[Node]]
    effects: list[Node]
    """These statements declare nothing and hold no test, as a hook or a mock does."""
    required: dict[str, tuple[str, str]]


class _Script:
    """This is one parsed file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        grammar = tree_sitter_typescript.language_tsx()
        if path.suffix in (".ts", ".mts", ".cts"):
            grammar = tree_sitter_typescript.language_typescript()
        source = path.read_bytes().replace(b"\r\n", b"\n")
        self.root = Parser(Language(grammar)).parse(source).root_node
        self.scope = cache(_scope)
        self.read = cache(_read)
        self.makes_tests = cache(self._makes_tests)
        self.imports = dict(_imports(self.root)) | self.scope(self.root).required
        """By a name, this is the module that it comes from, and its name there."""

    def tests(self) -> Iterator[_Test]:
        pending: list[tuple[Node, list[str]]] = [(self.root, [""])]
        while pending:
            node, title = pending.pop()
            if words := _defining_words(node):
                first, *others = _title(node, is_table=bool(words & _TABLE_WORDS))
                title = [*title[:-1], f"{title[-1]} {first}", *others]
                if words.isdisjoint(_GROUP_WORDS):
                    yield _Test(self, node, [_plain(part) for part in title])
            pending += [(child, title) for child in node.named_children]

    def _makes_tests(self, statement: Node) -> bool:
        """Return True for a call of one of the file's own functions that defines tests."""
        if statement.type != "expression_statement":
            return False
        callee = _text(statement.named_children[0].child_by_field_name("function"))
        return any(map(_holds_test, self.declarations(callee, statement)))

    def declarations(self, name: str, user: Node) -> list[Node]:
        """Return the nearest declarations of a name in the blocks around a node."""
        for block in _blocks_around(user):
            if found := self.scope(block).declared.get(name):
                return found
        return []


def _defining_words(node: Node) -> set[str]:
    """For a call that defines tests, such as `it.each(rows)(name, body)`, return its words."""
    if node.type != "call_expression" or len(_arguments(node)) < 2:
        return set()
    words = []
    callee = node.child_by_field_name("function")
    while callee and callee.type in ("call_expression", "member_expression"):
        if callee.type == "member_expression":
            words.append(_text(callee.child_by_field_name("property")))
        callee = callee.child_by_field_name("function") or callee.child_by_field_name("object")
    root = _text(callee)
    if not set(words) <= _TEST_WORDS | _GROUP_WORDS | _TABLE_WORDS | _MODIFIERS:
        return set()
    if root in _TEST_WORDS | _GROUP_WORDS:
        return {root, *words}
    # It may be a subtest, as in `t.test`, or come from `test.extend`.
    is_named_so = root.endswith("Test") or not (_TEST_WORDS | _GROUP_WORDS).isdisjoint(words)
    if is_named_so and any(each.type in _FUNCTIONS for each in _arguments(node)):
        return {root, *words}
    return set()


def _own_nodes(test: _Test) -> list[Node]:
    """Return a test's arguments, and the statements around it that apply to it."""
    nodes = _arguments(test.call)
    for block in _blocks_around(test.call):
        effects = test.file.scope(block).effects
        nodes += [each for each in effects if not test.file.makes_tests(each)]
    return nodes


def _table_of(test: _Test) -> Node | None:
    """Return the nearest array or object that makes a test for each row, if the file has it."""
    table = _table_around(test.call)
    while table and table.type not in ("array", "object"):
        if table.type in ("as_expression", "satisfies_expression"):
            table = table.named_children[0]
        elif _text(table.child_by_field_name("function")).startswith("Object."):
            table = next(iter(_arguments(table)), None)
        else:
            # Only an earlier declaration is followed, so that this ends.
            declarations = test.file.declarations(_text(table), table)
            earlier = [each for each in declarations if each.end_byte <= table.start_byte]
            if not earlier:
                return None
            table = earlier[0].child_by_field_name("value")
    return table


def _declares(node: Node, value: Node) -> bool:
    is_around = node.start_byte <= value.start_byte and value.end_byte <= node.end_byte
    return node.type == "variable_declarator" and is_around and not _holds_test(node)


def _table_around(call: Node) -> Node | None:
    node: Node | None = call
    while node:
        if node.type == "for_in_statement":
            return node.child_by_field_name("right")
        callee = node.child_by_field_name("function")
        if callee and _defining_words(node) & _TABLE_WORDS:
            return next(iter(_arguments(callee)), None)
        if callee and _text(callee.child_by_field_name("property")) == "forEach":
            return callee.child_by_field_name("object")
        node = node.parent
    return None


def _arguments(call: Node) -> list[Node]:
    arguments = call.child_by_field_name("arguments")
    if arguments is None or arguments.type != "arguments":
        return []
    return [each for each in arguments.named_children if each.type != "comment"]


def _title(call: Node, *, is_table: bool) -> list[str]:
    """Return the known parts of a test's or a group's own name."""
    name = _arguments(call)[0]
    if name.type not in ("string", "template_string"):
        return ["", ""]
    parts = [""]
    for child in name.named_children:
        text = _text(child)
        if child.type == "string_fragment":
            parts[-1] += text
        elif child.type == "escape_sequence" and len(text) == 2:
            parts[-1] += _ESCAPES.get(text[1], text[1])
        else:
            parts.append("")
    if is_table:
        return [piece for part in parts for piece in _TABLE_FIELD.split(part)]
    return parts


def _plain(name: str) -> str:
    """Drop the spaces and the `>` that runners put between the parts of a name."""
    return re.sub(r"[\s>]+", "", name)


def _fits(test: _Test, name: str) -> bool:
    first, *middle, last = test.title
    if not name.startswith(first):
        return False
    end = len(first)
    for part in middle:
        start = name.find(part, end)
        if start < 0:
            return False
        end = start + len(part)
    return name[end:].endswith(last)


def _known_length(test: _Test) -> int:
    return sum(map(len, test.title))


def _blocks_around(node: Node) -> Iterator[Node]:
    block: Node | None = node
    while block:
        if block.type in _BLOCKS:
            yield block
        block = block.parent


def _scope(block: Node) -> _Scope:
    scope = _Scope(defaultdict(list), [], {})
    for child in block.named_children:
        statement = child.child_by_field_name("declaration") or child
        declarations: Sequence[Node] = [statement]
        if statement.type in ("lexical_declaration", "variable_declaration"):
            declarations = statement.named_children
        for node in declarations:
            if block.parent is None and (required := _required(node)):
                scope.required.update(required)
            elif name := node.child_by_field_name("name"):
                for bound in _bound_names(name):
                    scope.declared[bound].append(node)
            elif node.type not in ("comment", "import_statement") and not _holds_test(node):
                scope.effects.append(node)
    return scope


def _holds_test(node: Node) -> bool:
    """Return True for a statement that defines tests, or notes one to write, as `it.todo` does."""
    for each in _walk(node):
        callee = _text(each.child_by_field_name("function"))
        if _defining_words(each) or callee.partition(".")[2] == "todo":
            return True
    return False


def _read(node: Node) -> tuple[str, set[str]]:
    """Return a node's tokens, without any tests inside it, and the outer names that it uses."""
    tokens = []
    used: set[str] = set()
    local: set[str] = set()
    pending = [node]
    while pending:
        each = pending.pop()
        if each.type in _LAYOUT or each.type in _TYPES or _is_test_statement(each):
            continue
        if each.type == "formal_parameters":
            local.update(_bound_names(each))
        elif each.type == "variable_declarator" and each != node:
            local.update(_bound_names(each.child_by_field_name("name")))
        elif each.type in _NAMES:
            used.add(_text(each))
        if not each.children:
            tokens.append(_text(each))
        elif each.type == "formal_parameters":  # A lone parameter may have no brackets.
            pending += reversed(each.named_children)
        else:
            pending += reversed(each.children)
    return digest(tokens), used - local


def _is_test_statement(node: Node) -> bool:
    if node.type != "expression_statement":
        return False
    call = node.named_children[0]
    if call.type == "await_expression":
        call = call.named_children[-1]
    return bool(_defining_words(call))


def _bound_names(pattern: Node | None) -> Iterator[str]:
    """Yield the names that a pattern binds, and none that its default values use."""
    pending = [pattern]
    while pending:
        node = pending.pop()
        if node is None:
            continue
        if node.type in (*_BOUND_NAMES, "type_identifier"):
            yield _text(node)
        elif inner := node.child_by_field_name("pattern") or node.child_by_field_name("left"):
            pending.append(inner)
        else:
            pending += node.named_children


def _imports(root: Node) -> Iterator[tuple[str, tuple[str, str]]]:
    for statement in root.named_children:
        if statement.type != "import_statement":
            continue
        module = _text(statement.child_by_field_name("source"))[1:-1]
        for node in _walk(statement):
            if node.type == "import_specifier":
                name = _text(node.child_by_field_name("name"))
                yield _text(node.child_by_field_name("alias")) or name, (module, name)
            elif node.type in ("import_clause", "namespace_import"):
                for child in node.named_children:
                    if child.type == "identifier":
                        yield _text(child), (module, "*")


def _required(declaration: Node) -> dict[str, tuple[str, str]]:
    """Return what a declaration such as `const { a } = require("b")` imports."""
    call = declaration.child_by_field_name("value")
    if call is None or _text(call.child_by_field_name("function")) != "require":
        return {}
    module = "".join(_text(each)[1:-1] for each in _arguments(call))
    names = _bound_names(declaration.child_by_field_name("name"))
    return {name: (module, name) for name in names}


def _walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += node.named_children


def _text(node: Node | None) -> str:
    if node is None or node.text is None:
        return ""
    return node.text.decode(errors="replace")
