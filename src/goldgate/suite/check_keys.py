"""This table of built-in checks says where the code of each is, and what kind of value it takes.

To add a check, write a function of its name that takes the suite and returns a `Grader`, in a
module of `goldgate.checks`, and give it a row here. Everything else reads this table.
"""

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
    "must_mention": CheckKey("phrases", "list", revision=2),
    "must_not_mention": CheckKey("phrases", "list", revision=3),
    "answers": CheckKey("phrases", "list", revision=2),
    "decision": CheckKey("exact", "text", revision=2),
    "equals": CheckKey("exact", "text", revision=3),
    "regex": CheckKey("patterns", "text", revision=3),
    "number": CheckKey("numbers", "number", revision=2),
    "json": CheckKey("structured", "json", revision=3),
    "schema": CheckKey("structured", "json", revision=3),
    "max_latency_s": CheckKey("budgets", "number", revision=1),
    "max_tokens": CheckKey("budgets", "number", revision=3),
    "max_cost_usd": CheckKey("budgets", "number", revision=3),
    "similar": CheckKey("meaning", "text", revision=3),
    "rubric": CheckKey("judged", "text", revision=3),
    "reference": CheckKey("judged", "text", revision=2),
    "tools": CheckKey("tool_use", "list", revision=3),
    "trace": CheckKey("trace_values", "json", revision=3),
    "require_prompt_audit": CheckKey("audit", "flag", revision=1),
    "expected_prompt_audit_version": CheckKey("audit", "text", revision=1),
    "expected_prompt_versions": CheckKey("audit", "json", revision=1),
    "require_gatekeeper_rules": CheckKey("audit", "flag", revision=1),
    "any_of": CheckKey("groups", "json", revision=3),
    "final_state": CheckKey("trace_values", "json", revision=3),
    "command_passes": CheckKey("workspace", "list", revision=2),
    "retrieved": CheckKey("retrieval", "list", revision=3),
    "grounded": CheckKey("grounding", "flag", revision=3),
}

CHECKS = Registry(
    "goldgate.checks",
    "check",
    {name: f"goldgate.checks.{key.home}:{name}" for name, key in CHECK_KEYS.items()},
)
"""This finds a check by name, whether it is built in or comes from a plugin."""

ANY_OF = "any_of"

ALIASES = {
    "requirePromptAudit": "require_prompt_audit",
    "expectedPromptAuditVersion": "expected_prompt_audit_version",
    "expectedPromptVersions": "expected_prompt_versions",
    "requireGatekeeperRules": "require_gatekeeper_rules",
}

FORBID = "tools.forbid"
TOOL_RULES = (FORBID, "tools.only", "tools.before", "tools.no_errors")
"""`never_fail` can name these parts of `tools` by themselves. They are also keys of a result's
details, where each holds the tools whose calls broke it, or None if that is unknown."""


def revised_since(revision: int) -> frozenset[str]:
    """Return the built-in checks whose verdicts changed after this `check_revision`."""
    return frozenset(name for name, key in CHECK_KEYS.items() if key.revision > revision)


def takes_mapping(match: str) -> bool:
    """Return True if a mapping may be the value of this check, and need not be a set of checks."""
    return match in CHECK_KEYS and CHECK_KEYS[match].value == "json"


def holds_text(path: KeyPath) -> bool:
    """Return True if the scalar at this path in `expected` is text, however like a number it is."""
    while len(path) > 2 and path[0] == ANY_OF:
        path = path[2:]  # This leaves out `any_of` and the index of the group.
    if not path:
        return True
    name = ALIASES.get(str(path[0]), str(path[0]))
    if name == "expected_prompt_versions":
        return True
    if name not in CHECK_KEYS or CHECK_KEYS[name].value not in ("text", "list"):
        return False
    inside = path[1:]
    if name == "retrieved" and inside[:1] == ("ids",):
        inside = inside[1:]
    return all(isinstance(step, int) or step == "text" for step in inside)
