"""JMESPath, as suites and cases use it to point into JSON."""

from functools import lru_cache
from typing import Any

from goldgate.errors import InputError, suggest

# Nodes that hand their first child's result, not their own input, to their other children.
_PIPING = {
    "subexpression",
    "index_expression",
    "projection",
    "value_projection",
    "filter_projection",
    "pipe",
}


def require_path(path: str) -> None:
    """Raise InputError unless this is a JMESPath whose functions all exist."""
    _compile(path)


def search(path: str, value: Any) -> Any:
    """Return what the path finds, or None.

    Raises ValueError where a function does not fit its value.
    """
    try:
        return _compile(path).search(value)
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ValueError(f"{error!s:.200}") from error


def has_parent(path: str, value: Any) -> bool:
    """Return True if the object or list in which the path takes its last step exists."""
    return _has_parent(_compile(path).parsed, value)


def _has_parent(node: Any, value: Any) -> bool:
    from jmespath.visitor import TreeInterpreter

    kind, children = node["type"], node["children"]
    if kind == "field":
        return isinstance(value, dict)
    if kind in ("index", "slice"):
        return isinstance(value, list)
    if kind in ("subexpression", "index_expression", "pipe"):
        for step in children[:-1]:
            value = TreeInterpreter().visit(step, value)
        return _has_parent(children[-1], value)
    if kind in ("or_expression", "and_expression"):
        return all(_has_parent(child, value) for child in children)
    if kind.endswith("projection"):
        return TreeInterpreter().visit(node, value) is not None
    return value is not None


def names_not_found(path: str, value: Any) -> dict[str, set[str]]:
    """Map each name that the path never finds to the names that are set where it looks.

    The names that the path itself asks for are left out of those.
    """
    from jmespath.visitor import TreeInterpreter

    found: set[str] = set()
    beside: dict[str, set[str]] = {}

    class Observer(TreeInterpreter):
        def visit_field(self, node: Any, value: Any) -> Any:
            name = node["value"]
            if not isinstance(value, dict):
                return None
            if name in value:
                found.add(name)
                return value[name]
            others = beside.setdefault(name, set())
            others.update(str(key) for key in value if value[key] is not None)
            return None

    Observer().visit(_compile(path).parsed, value)
    return {name: others - found for name, others in beside.items() if name not in found}


@lru_cache(maxsize=1024)
def leading_names(path: str) -> frozenset[str]:
    """Return the fields that the path looks up at the top of a value."""
    names, waiting = set(), [_compile(path).parsed]
    while waiting:
        node = waiting.pop()
        if node["type"] == "field":
            names.add(node["value"])
        elif node["type"] not in ("expref", "slice"):
            waiting += node["children"][: 1 if node["type"] in _PIPING else None]
    return frozenset(names)


@lru_cache(maxsize=1024)
def _compile(path: str) -> Any:
    import jmespath

    try:
        compiled = jmespath.compile(path)
    except (ValueError, RecursionError) as error:
        fix = 'write it like `a.b[0].c`, with double quotes around a name like "gen_ai.system"'
        raise InputError(f"`{path:.100}` is not a JMESPath", fix) from error
    _require_functions(compiled.parsed)
    return compiled


def _require_functions(root: Any) -> None:
    """jmespath itself notices a wrong function only once a value reaches it."""
    from jmespath.functions import Functions

    known: dict[str, Any] = Functions.FUNCTION_TABLE
    waiting = [root]
    while waiting:
        node = waiting.pop()
        waiting += [child for child in node["children"] if isinstance(child, dict)]
        if node["type"] == "function_expression" and node["value"] not in known:
            name = node["value"]
            raise InputError(f"JMESPath has no function `{name}`", suggest(name, known))
