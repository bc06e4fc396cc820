"""The environment variables and pytest options that set a bound in a test's assertions.

Most settings belong to the agent, as a model's name does, and a change to one is for the gate to
measure. One that an assertion compares, as in `assert score >= threshold`, is part of the check.
"""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pytest

READS_SETTING = re.compile(r"='(environ|getenv|getoption|getini|option)'")
"""This is found in the description of any source that may read a setting."""

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_ORDERING_METHODS = {"assertLess", "assertLessEqual", "assertGreater", "assertGreaterEqual"}
_ARITHMETIC = {"int", "float", "Decimal", "Fraction", "round", "min", "max"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def bound_settings(source: Sequence[ast.AST], config: pytest.Config) -> set[str]:
    """Describe each setting, with its value, that is a bound in this source of one test."""
    nodes = [node for each in source for node in ast.walk(each)]
    values = _values_by_name(nodes)
    pending = [side for node in nodes for side in _compared_by(node)]
    found = set()
    while pending:
        value = pending.pop()
        if setting := _setting_read_by(value, config):
            found.add(setting)
        elif isinstance(value, ast.Name | ast.Attribute):
            pending += values.pop(_last_name(value), [])
        elif isinstance(value, ast.Call) and _last_name(value.func) in _ARITHMETIC:
            pending += value.args
        elif isinstance(value, ast.Call):
            pending.append(value.func)
        elif isinstance(value, ast.BinOp | ast.BoolOp | ast.UnaryOp | ast.IfExp):
            pending += [each for each in ast.iter_child_nodes(value) if isinstance(each, ast.expr)]
    return found


def _compared_by(node: ast.AST) -> Iterator[ast.expr]:
    """Yield both sides of each ordering in an assertion."""
    if isinstance(node, ast.Call) and _last_name(node.func) in _ORDERING_METHODS:
        yield from node.args[:2]
    if not isinstance(node, ast.Assert):
        return
    for inner in ast.walk(node.test):
        if isinstance(inner, ast.Compare) and isinstance(inner.ops[0], _ORDERINGS):
            yield inner.left
            yield from inner.comparators


def _values_by_name(nodes: Sequence[ast.AST]) -> dict[str, list[ast.expr]]:
    """Return what each name is given. A function or a fixture stands for what it returns."""
    values: defaultdict[str, list[ast.expr]] = defaultdict(list)
    parameters: dict[str, list[str]] = {}
    for node in nodes:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                values[_last_name(target)].append(node.value)
        elif isinstance(node, ast.AnnAssign) and node.value:
            values[_last_name(node.target)].append(node.value)
        elif isinstance(node, ast.keyword) and node.arg:
            values[node.arg].append(node.value)
        elif isinstance(node, _FUNCTIONS):
            names = [each.arg for each in node.args.args if each.arg != "self"]
            parameters[node.name] = names
            for name, default in zip(reversed(names), reversed(node.args.defaults), strict=False):
                values[name].append(default)
            for inner in ast.walk(node):
                if isinstance(inner, ast.Return | ast.Yield) and inner.value:
                    values[node.name].append(inner.value)
    for node in nodes:
        if isinstance(node, ast.Call):
            names = parameters.get(_last_name(node.func), [])
            for name, argument in zip(names, node.args, strict=False):
                values[name].append(argument)
    values.pop("", None)
    return values


def _setting_read_by(node: ast.expr, config: pytest.Config) -> str | None:
    if isinstance(node, ast.Attribute) and _last_name(node.value) == "option":
        return f"option {node.attr} is {config.getoption(node.attr, None)}"
    if isinstance(node, ast.Subscript):
        reader, key = node.value, node.slice
    elif isinstance(node, ast.Call) and node.args:
        reader, key = node.func, node.args[0]
    else:
        return None
    if not isinstance(key, ast.Constant) or not isinstance(key.value, str):
        return None

    name, words = key.value, ast.unparse(reader)
    if words.endswith(("environ", "environ.get", "getenv")):
        return f"variable {name} is {os.environ.get(name)}"
    if words.endswith("getoption"):
        return f"option {name} is {config.getoption(name, None)}"
    if words.endswith("getini"):
        with suppress(ValueError):  # Running the test reports an unknown key.
            return f"key {name} is {config.getini(name)}"
    return None


def _last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""
