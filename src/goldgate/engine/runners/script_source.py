"""A hash of the source that a JavaScript or TypeScript test rests on.

It covers the test's own call, the hooks and other statements of the blocks around it, and the
declarations that those reach by name in test code. Comments, layout, other tests and the other rows
of a table are left out, so adding a test changes no hash. Where a test's own row cannot be told,
the whole table counts.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from goldgate.engine.runners.runner import SCRIPT_SUFFIXES, TEST_FOLDER
from goldgate.system.files.json import digest

_TEST_WORDS = {"test", "it"}
_GROUP_WORDS = {"describe", "suite", "context"}
_TABLE_WORDS = {"each", "for"}
_MODIFIERS = {"skip", "only", "todo", "skipIf", "runIf", "fails", "failing"}
_MODIFIERS |= {"concurrent", "sequential", "serial", "shuffle"}
_FUNCTIONS = ("arrow_function", "function_expression")
_DECLARATIONS = ("function_declaration", "variable_declarator")
_BLOCKS = ("program", "statement_block")
_NAMES = ("identifier", "shorthand_property_identifier")
_BOUND_NAMES = ("identifier", "shorthand_property_identifier_pattern")
# A formatter adds and removes these.
_LAYOUT = {"comment", ";", ",", "'", '"'}
_TYPES = {"type_annotation", "type_arguments", "type_parameters"}
_TABLE_FIELD = re.compile(r"%[a-zA-Z#$]|\$[\w.#]+")
_DEEPEST_TABLE = 20  # Names may lead to each other in a circle.
_ESCAPES = {"n": " ", "t": " ", "r": " "}

_Place = tuple["_Script", Node]
_Row = list[_Place]


class _Test(NamedTuple):
    file: "_Script"
    call: Node
    title: tuple[str, ...]
    """These are the known parts of its full name. Any text may lie between them."""


class ScriptSources:
    """This finds tests in their files by the names that a report gives them."""

    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self._folder = folder
        self._test_files = {file for file in files if file.suffix in SCRIPT_SUFFIXES}
        self._script = cache(_Script)
        self._exported = cache(self._read_export)
        self._by_name: defaultdict[str, list[_Test]] = defaultdict(list)
        self._generated: list[_Test] = []
        for file in sorted(self._test_files):
            for test in self._script(file).tests():
                if len(test.title) == 1:
                    self._by_name[test.title[0]].append(test)
                else:
                    self._generated.append(test)

    def hashes_of(
        self, reported: Sequence[tuple[str, str]], *, nameless: bool = False
    ) -> list[str | None]:
        """Return a hash for each full name and file, or None where the source is not found.

        A `nameless` hash stays the same when its test is renamed or moved.
        """
        made_by: defaultdict[tuple[_Test, ...], list[int]] = defaultdict(list)
        for index, (name, file) in enumerate(reported):
            if tests := self._find(_plain(name), file):
                made_by[tuple(tests)].append(index)

        hashes: dict[int, str] = {}
        for definitions, indexes in made_by.items():
            names = [reported[index][0] for index in indexes]
            hashes.update(zip(indexes, self._hashes(definitions, names, nameless), strict=True))
        return [hashes.get(index) for index in range(len(reported))]

    def _hashes(self, tests: Sequence[_Test], names: Sequence[str], nameless: bool) -> list[str]:
        """Return a hash for each of the reported tests that these definitions have made.

        Tables make their tests in the order of their rows, so each test has its own rows if the
        numbers agree. Otherwise each has the whole tables.
        """
        by_row = []
        whole: list[_Place] = []
        for test in sorted(tests, key=lambda each: each.call.start_byte):
            own = [(test.file, node) for node in _own_nodes(test)]
            if nameless:
                del own[0]
            tables = [(test.file, node) for node in _tables_around(test.call)]
            followed: set[_Place] = set()
            rows = [self._rows(table, followed) for table in tables]
            own_parts = self._parts(own, followed, nameless)
            for choice in product(*rows):
                row_parts = self._parts(chain(*choice), followed, nameless)
                by_row.append(digest(sorted(own_parts | row_parts)))
            whole += [*own, *tables]
            for row in chain(*rows):
                whole += row
        if len(by_row) == len(names) and len({test.file for test in tests}) == 1:
            return by_row
        of_all = digest(sorted(self._parts(whole, set(), nameless)))
        if nameless:  # Only their names tell these tests apart.
            return [digest([of_all, name]) for name in names]
        return [of_all] * len(names)

    def _rows(self, table: _Place, followed: set[_Place], depth: int = 0) -> list[_Row]:
        """Return a table's rows, or none if only running the code would show them.

        The declarations that lead to the rows are added to `followed`.
        """
        script, node = table
        children = [each for each in node.named_children if each.type != "comment"]
        if depth > _DEEPEST_TABLE:
            return []
        if node.type in _DECLARATIONS:
            name = _text(node.child_by_field_name("name"))
            calls = [each for each in _walk(script.root) if _callee(each) == name]
            calls.sort(key=lambda call: call.start_byte)
            return [[(script, each) for each in _arguments(call)] for call in calls]
        if node.type == "template_string":
            cells = [(script, each) for each in children if each.type == "template_substitution"]
            width = _text(node).partition("${")[0].count("|") + 1
            return [cells[start : start + width] for start in range(0, len(cells), width)]
        if node.type in ("array", "object"):
            rows = []
            for child in children:
                if child.type == "spread_element":
                    rows += self._rows((script, child), followed, depth + 1)
                else:
                    rows.append([(script, child)])
            return rows
        if node.type in ("as_expression", "satisfies_expression", "spread_element"):
            return self._rows((script, children[0]), followed, depth + 1)
        if _callee(node).startswith("Object.") and _arguments(node):
            return self._rows((script, _arguments(node)[0]), followed, depth + 1)
        for other, declaration in self._declarations(script, _text(node), node):
            if value := declaration.child_by_field_name("value"):
                followed.add((other, declaration))
                return self._rows((other, value), followed, depth + 1)
        return []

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

    def _parts(self, places: Iterable[_Place], left_out: set[_Place], nameless: bool) -> set[str]:
        """Describe these nodes, and whatever they reach in test code that is not `left_out`."""
        pending = list(places)
        parts: set[str] = set()
        seen = set(left_out)
        while pending:
            script, node = pending.pop()
            if (script, node) in seen:
                continue
            seen.add((script, node))
            text, names = script.read(node)
            parts.add(text)
            for name in names:
                pending += self._declarations(script, name, node)
                if name in script.imports and not script.declarations(name, node):
                    module, exported = script.imports[name]
                    if nameless and module.startswith("."):
                        path = os.path.relpath(script.path.parent / module, self._folder)
                        module = f"./{Path(path).as_posix()}"
                    parts.add(f"{name} is {module}:{exported}")
        return parts

    def _declarations(self, script: "_Script", name: str, user: Node) -> list[_Place]:
        """Return what declares a name that a node uses, in its own file or in other test code."""
        declarations = script.declarations(name, user)
        if not declarations and name in script.imports:
            return self._exported(script, *script.imports[name])
        return [(script, each) for each in declarations]

    def _read_export(self, script: "_Script", module: str, name: str) -> list[_Place]:
        """Return the source of what an import brings from other test code."""
        if not module.startswith("."):
            return []
        path = Path(os.path.normpath(script.path.parent / module))
        choices = [path]
        for suffix in SCRIPT_SUFFIXES:  # TypeScript imports `helpers.ts` as `helpers.js`.
            choices += [Path(f"{path}{suffix}"), path / f"index{suffix}"]
            choices.append(path.parent / f"{path.stem}{suffix}")
        found = next(
            (each for each in choices if each.suffix in SCRIPT_SUFFIXES and each.is_file()), None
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
                    yield _Test(self, node, tuple(_plain(part) for part in title))
            pending += [(child, title) for child in node.named_children]

    def _makes_tests(self, statement: Node) -> bool:
        """Return True for a call of one of the file's own functions that defines tests."""
        if statement.type != "expression_statement":
            return False
        callee = _callee(statement.named_children[0])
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


def _tables_around(call: Node) -> list[Node]:
    """Return the tables that make a test for each row, with the outermost first.

    A named function that holds the test is one too, and its rows are its calls.
    """
    tables: list[Node | None] = []
    node: Node | None = call
    while node:
        callee = node.child_by_field_name("function")
        if node.type in _DECLARATIONS:
            tables.append(node)
        elif node.type == "for_in_statement":
            tables.append(node.child_by_field_name("right"))
        elif callee and _defining_words(node) & _TABLE_WORDS:
            tables += _arguments(callee)[:1] or [callee.child_by_field_name("arguments")]
        elif callee and _text(callee.child_by_field_name("property")) in ("forEach", "map"):
            tables.append(callee.child_by_field_name("object"))
        node = node.parent
    return [table for table in reversed(tables) if table]


def _callee(node: Node) -> str:
    return _text(node.child_by_field_name("function"))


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
        if _defining_words(each) or _callee(each).partition(".")[2] == "todo":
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
    if call is None or _callee(call) != "require":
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
