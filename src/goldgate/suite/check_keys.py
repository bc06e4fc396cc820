"""The built-in keys of `expected`: what kind of value each takes, and where its code is."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from goldgate.registry import Registry
from goldgate.system.files.document import KeyPath

CHECK_REVISION = 3
"""Runs and baselines record this. It is 1 for release 0.1.0, and rises with each release that
changes the verdicts of a built-in check."""


class CheckKey(NamedTuple):
    home: str
    """This module of `goldgate.checks` has a function of the key's name that builds the grader."""
    value: Literal["text", "list", "number", "json", "flag"]
    """This is the key's simplest value. Texts are kept as written, such as `007` and `1.10`."""
    revision: int
    """This is the `CHECK_REVISION` that added the check or last changed its verdicts."""


CHECK_KEYS = {
    "must_mention": CheckKey("phrases", "list", 2),
    "must_not_mention": CheckKey("phrases", "list", 3),
    "answers": CheckKey("phrases", "list", 2),
    "decision": CheckKey("exact", "text", 2),
    "equals": CheckKey("exact", "text", 3),
    "regex": CheckKey("patterns", "text", 3),
    "number": CheckKey("numbers", "number", 2),
    "json": CheckKey("structured", "json", 3),
    "schema": CheckKey("structured", "json", 1),
    "max_latency_s": CheckKey("budgets", "number", 1),
    "max_tokens": CheckKey("budgets", "number", 3),
    "max_cost_usd": CheckKey("budgets", "number", 3),
    "similar": CheckKey("meaning", "text", 2),
    "rubric": CheckKey("judged", "text", 3),
    "reference": CheckKey("judged", "text", 2),
    "tools": CheckKey("tool_use", "list", 3),
    "trace": CheckKey("trace_values", "json", 3),
    "require_prompt_audit": CheckKey("audit", "flag", 1),
    "expected_prompt_audit_version": CheckKey("audit", "text", 1),
    "expected_prompt_versions": CheckKey("audit", "json", 1),
    "require_gatekeeper_rules": CheckKey("audit", "flag", 1),
}

ANY_OF = "any_of"
"""The check that is made of others."""

INNER_KEYS = {
    ANY_OF: CheckKey("groups", "json", 3),
    "final_state": CheckKey("trace_values", "json", 3),
    "command_passes": CheckKey("workspace", "list", 2),
    "retrieved": CheckKey("retrieval", "list", 2),
    "grounded": CheckKey("grounding", "flag", 3),
}
"""Checks that are names only inside `expected`, and only where neither the suite nor a plugin has
a check by that name. Projects already use these words for columns, fields and JSON values, so
every new check belongs here."""

FORBID = "tools.forbid"
TOOL_RULES = (FORBID, "tools.only", "tools.before", "tools.no_errors")
"""The parts of `tools` that `never_fail` can name by themselves, and their keys in a result's
details. There each holds the tools whose calls broke it, or None where that is unknown."""

CHECKS = Registry(
    "goldgate.checks",
    "check",
    {name: f"goldgate.checks.{key.home}:{name}" for name, key in CHECK_KEYS.items()},
)

ALIASES = {
    "requirePromptAudit": "require_prompt_audit",
    "expectedPromptAuditVersion": "expected_prompt_audit_version",
    "expectedPromptVersions": "expected_prompt_versions",
    "requireGatekeeperRules": "require_gatekeeper_rules",
}


def revised_since(revision: int) -> frozenset[str]:
    """Return the built-in checks whose verdicts changed after this `check_revision`."""
    keys = CHECK_KEYS | INNER_KEYS
    return frozenset(name for name, key in keys.items() if key.revision > revision)


def inner_keys(own: Iterable[str]) -> frozenset[str]:
    """The inner keys that are goldgate's, in a suite with these checks of its own."""
    return frozenset(INNER_KEYS.keys() - {*CHECKS, *own})


def takes_mapping(match: str) -> bool:
    """Whether an `expected` that is a mapping may be this check's value, and not checks."""
    return match in CHECK_KEYS and CHECK_KEYS[match].value == "json"


def holds_text(path: KeyPath, inner: Collection[str] = (ANY_OF,)) -> bool:
    """Whether the scalar at this path inside `expected` is text, however much like a number.

    `inner` has those of the inner keys that are known to be goldgate's checks here.
    """
    while ANY_OF in inner and len(path) > 2 and path[0] == ANY_OF:
        path = path[2:]
    if not path:
        return True
    name = ALIASES.get(str(path[0]), str(path[0]))
    if name == "expected_prompt_versions":
        return True
    key = INNER_KEYS[name] if name in inner else CHECK_KEYS.get(name)
    if key is None or key.value not in ("text", "list"):
        return False
    if name == "retrieved" and path[1:2] == ("ids",):
        path = path[1:]
    return all(isinstance(step, int) or step == "text" for step in path[1:])
