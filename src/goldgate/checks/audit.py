"""The audit checks: did the agent say which prompts, and which Gatekeeper rules, it ran on?"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from goldgate.checks.grader import Grader
from goldgate.checks.trace_values import NO_TRACE
from goldgate.checks.values import as_text, from_cell, listing, naming_parts, quote, require_keys
from goldgate.errors import InputError
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.spec import AuditSpec
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest, plain
from goldgate.traces.reading import find_object
from goldgate.traces.values import as_dict, as_list

_RULE_FIELDS = ("id", "enabled", "default_severity")
_PAIR = re.compile(r"([^=@:]+)[=@:](.+)")


def require_prompt_audit(suite: Suite) -> Grader:
    def problems(audit: dict[str, Any], required: bool) -> Iterator[str]:
        if not _label(audit.get("version")):
            yield "prompt_audit.version is missing"

    return _audit_grader(suite, problems, _flag)


def expected_prompt_audit_version(suite: Suite) -> Grader:
    def problems(audit: dict[str, Any], wanted: str) -> Iterator[str]:
        if not (version := _label(audit.get("version"))):
            yield f"prompt_audit.version is missing; expected {quote(wanted)}"
        elif version != wanted:
            yield f"prompt_audit.version: expected {quote(wanted)}, got {quote(version)}"

    return _audit_grader(suite, problems, _version)


def expected_prompt_versions(suite: Suite) -> Grader:
    def problems(audit: dict[str, Any], wanted: dict[str, str]) -> Iterator[str]:
        listed = [as_dict(each) for each in as_list(audit.get("prompts"))]
        for name, version in wanted.items():
            found = [_label(each.get("version")) for each in listed if each.get("name") == name]
            if not found:
                yield f"prompt_audit.prompts has no {name}; expected version {quote(version)}"
            elif version not in found:
                got = quote(found[0]) if found[0] else "no version"
                yield f"prompt_audit.prompts: {name}: expected {quote(version)}, got {got}"

    return replace(_audit_grader(suite, problems, _versions), unset=({}, []))


def require_gatekeeper_rules(suite: Suite) -> Grader:
    path = suite.audit.gatekeeper_result

    def check(case: GoldenExample, reply: Reply, required: bool) -> CheckResult:
        result = find_object(reply.trace, path)
        if result is None:
            return listing([f"gatekeeper_result.rules is missing: {_not_at(path, reply)}"])
        return listing(_rule_problems(result.get("rules")), most=None)

    return Grader(check, _flag, failure_needs=None, identity=_identity(suite))


def _rule_problems(rules: Any) -> Iterator[str]:
    if rules is None:
        yield "gatekeeper_result.rules is missing"
    elif not isinstance(rules, list):
        yield "gatekeeper_result.rules is not a list"
    elif not rules:
        yield "gatekeeper_result.rules is empty"
    for index, rule in enumerate(as_list(rules)):
        # `enabled: false` is there: the audit asks what ran, not that everything did.
        absent = [name for name in _RULE_FIELDS if as_dict(rule).get(name) in (None, "")]
        if absent:
            yield f"gatekeeper_result.rules[{index}] has no {', '.join(absent)}"


def _audit_grader(
    suite: Suite,
    problems: Callable[[dict[str, Any], Any], Iterable[str]],
    prepare: Callable[[Any], Any],
) -> Grader:
    path = suite.audit.prompt_audit

    def check(case: GoldenExample, reply: Reply, wanted: Any) -> CheckResult:
        audit = reply.prompt_audit
        declared = bool(as_dict(audit).get("declared"))
        if audit is None or declared:
            audit = find_object(reply.trace, path)
        if audit is not None:
            found = as_dict(plain(audit))
            result = listing(problems(found, wanted), most=None)
            if not isinstance(wanted, dict):
                return result
            unmet = (name for name in wanted if any(problems(found, {name: wanted[name]})))
            return naming_parts(result, unmet)
        # The suite's catalog says what should have run. Only the agent can say what did.
        note = "; the one declared by the suite's catalog does not count" if declared else ""
        first = next(iter(problems({}, wanted)))
        return listing([f"{first}: {_not_at(path, reply)}{note}"])

    return Grader(check, prepare, failure_needs=None, identity=_identity(suite))


def _identity(suite: Suite) -> str:
    """Name the suite's own paths to the audit, so that a baseline notices when they change."""
    if suite.audit == AuditSpec():
        return ""
    return f"settings {digest(plain(suite.audit))}"


def _not_at(path: str, reply: Reply) -> str:
    if reply.trace is None:
        return NO_TRACE
    return f"the trace has nothing at {path}"


def _label(value: Any) -> str:
    """Return a version as text, or "" if it is none. JSON may give a version as a number."""
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        return str(value).strip()
    return ""


def _flag(value: Any) -> bool:
    if value is True or (isinstance(value, str) and value.strip().lower() in ("true", "yes")):
        return True
    raise InputError(f"{quote(value)} is neither true nor false", "write true, without quotes")


def _version(value: Any) -> str:
    return as_text(value).strip()


def _versions(value: Any) -> dict[str, str]:
    value = from_cell(value)
    if isinstance(value, str):
        value = value.split("|")
    versions: dict[str, str] = {}
    if not isinstance(value, list | tuple):
        value = [value]
    for item in value:
        for name, version in _pairs(item):
            if versions.setdefault(name, version) != version:
                raise InputError(f"`{name}` is listed with two versions", "keep one of them")
    if not versions:
        raise InputError("it is empty, so it checks nothing", "name a prompt, or remove it")
    return versions


def _pairs(item: Any) -> list[tuple[str, str]]:
    if isinstance(item, dict) and "name" in item:
        require_keys(item, "version", ("name", "resource"))
        item = {_version(item["name"]): item["version"]}
    elif isinstance(item, str) and (pair := _PAIR.fullmatch(item)):
        item = {pair[1]: pair[2]}
    if not isinstance(item, dict):
        fix = "write {planner: v1}, or [{name: planner, version: v1}]"
        raise InputError(f"{quote(item)} is no pair of a prompt's name and version", fix)
    return [(_version(name), _version(version)) for name, version in item.items()]
