"""The built-in keys of `expected`: what kind of value each takes, and where its code is."""

from typing import Literal, NamedTuple

from goldgate.registry import Registry
from goldgate.system.files.document import KeyPath


class CheckKey(NamedTuple):
    home: str
    """The module of `goldgate.checks` whose function of the key's name builds the grader."""
    value: Literal["text", "list", "number", "json", "flag"]
    """The key's simplest value. Text and lists of text are kept as written: `007`, `1.10`."""


CHECK_KEYS = {
    "must_mention": CheckKey("phrases", "list"),
    "must_not_mention": CheckKey("phrases", "list"),
    "answers": CheckKey("phrases", "list"),
    "decision": CheckKey("exact", "text"),
    "equals": CheckKey("exact", "text"),
    "regex": CheckKey("patterns", "text"),
    "number": CheckKey("numbers", "number"),
    "json": CheckKey("structured", "json"),
    "schema": CheckKey("structured", "json"),
    "max_latency_s": CheckKey("budgets", "number"),
    "max_tokens": CheckKey("budgets", "number"),
    "max_cost_usd": CheckKey("budgets", "number"),
    "similar": CheckKey("meaning", "text"),
    "rubric": CheckKey("judged", "text"),
    "reference": CheckKey("judged", "text"),
    "tools": CheckKey("tool_use", "list"),
    "trace": CheckKey("trace_values", "json"),
    "require_prompt_audit": CheckKey("audit", "flag"),
    "expected_prompt_audit_version": CheckKey("audit", "text"),
    "expected_prompt_versions": CheckKey("audit", "json"),
    "require_gatekeeper_rules": CheckKey("audit", "flag"),
}

ANY_OF = "any_of"
"""The check that is made of others. It is a name only inside `expected`, and only in a suite that
has no check of its own by that name, so it is not among the keys above."""

FORBID = "tools.forbid"
"""The part of `tools` that `never_fail` can name by itself, and its key in a result's details.
There it holds the forbidden tools that were called, or None where the calls are unknown."""

CHECKS = Registry(
    "goldgate.checks",
    "check",
    {name: f"goldgate.checks.{key.home}:{name}" for name, key in CHECK_KEYS.items()},
)
CHECK_REVISION = 2
"""Rises with each release that corrects a built-in check. Runs and baselines record it."""

ALIASES = {
    "requirePromptAudit": "require_prompt_audit",
    "expectedPromptAuditVersion": "expected_prompt_audit_version",
    "expectedPromptVersions": "expected_prompt_versions",
    "requireGatekeeperRules": "require_gatekeeper_rules",
}


def holds_text(path: KeyPath, *, groups: bool = True) -> bool:
    """Whether the scalar at this path inside `expected` is text, however much like a number."""
    while groups and len(path) > 2 and path[0] == ANY_OF:
        path = path[2:]
    if not path:
        return True
    name = ALIASES.get(str(path[0]), str(path[0]))
    if name == "expected_prompt_versions":
        return True
    if name not in CHECK_KEYS or CHECK_KEYS[name].value not in ("text", "list"):
        return False
    return all(isinstance(step, int) or step == "text" for step in path[1:])
