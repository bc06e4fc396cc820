"""The datasets of Pydantic Evals, whose evaluators say how each case is graded."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goldgate.checks.values import as_number, as_text
from goldgate.errors import InputError
from goldgate.system.files.document import read_yaml
from goldgate.workflows.importers.assertions import Checks, NotCarried, literal, merge
from goldgate.workflows.importers.drafts import ImportedCase, Importing, Location
from goldgate.workflows.importers.samples import expect_answer

# A file may give an evaluator's first argument without its name.
_FIRST_ARGUMENTS = {
    "Equals": "value",
    "EqualsExpected": "evaluation_name",
    "Contains": "value",
    "MaxDuration": "seconds",
    "LLMJudge": "rubric",
}
_READ_ARGUMENTS = {"evaluation_name", "case_sensitive", "as_strings", "include_input"}
_NO_CHECK = "goldgate has no check that is just the same; write one of its checks, or your own"


def read(path: Path, importing: Importing) -> Iterator[ImportedCase]:
    dataset = read_yaml(path)
    if not isinstance(dataset.data, dict) or not isinstance(dataset.data.get("cases"), list):
        raise InputError("it has no list of `cases`", "name a file that `to_file` wrote", path)
    if importing.columns:
        importing.note("--column was not used, since the fields of this format are fixed")
    for evaluator in _listed(dataset.data, "report_evaluators"):
        place = Location(path, dataset.line(("report_evaluators",)))
        importing.omit(place, f"`{_parsed(evaluator)[0]}`", "it grades a whole run, and no case")
    shared = _listed(dataset.data, "evaluators")
    for at, case in enumerate(dataset.data["cases"]):
        place = Location(path, dataset.line(("cases", at)))
        if not isinstance(case, dict) or case.get("inputs") is None:
            raise place.error("this case has no `inputs`", "give it some, or remove it")
        yield _case(case, [*_listed(case, "evaluators"), *shared], place, importing)


def _case(
    case: dict[str, Any], evaluators: list[Any], place: Location, importing: Importing
) -> ImportedCase:
    draft = ImportedCase(place, case["inputs"])
    if case.get("name") is not None:
        draft.id = str(case["name"])
    if isinstance(metadata := case.get("metadata"), dict):
        draft.metadata |= metadata
    elif metadata is not None:
        draft.metadata["metadata"] = metadata
    answer = case.get("expected_output")
    parsed = [_parsed(evaluator) for evaluator in evaluators]
    if answer is not None and all(name != "EqualsExpected" for name, _ in parsed):
        if importing.match:
            expect_answer(draft, importing.match, [answer], importing)
        else:
            why = "no `EqualsExpected` compares it with the reply; name a check with --match"
            importing.omit(place, "`expected_output`", why)
    for name, arguments in parsed:
        if name == "EqualsExpected" and answer is None:
            continue  # It asserts nothing of such a case.
        draft.assertions += 1
        try:
            key, value = _check(name, arguments, answer)
            importing.validate(key, value)
            merge(draft.expected, key, value)
        except NotCarried as reason:
            importing.omit(place, f"`{name}`", str(reason))
            continue
        except InputError as error:
            importing.omit(place, f"`{name}`", error.cause)
            continue
        draft.carried += 1
        for unread in sorted(
            map(str, arguments.keys() - _READ_ARGUMENTS - {_FIRST_ARGUMENTS[name]})
        ):
            importing.omit(place, f"the `{unread}` of `{name}`", "checks have no such setting")
    return draft


def _parsed(evaluator: Any) -> tuple[str, dict[str, Any]]:
    """Return the name and arguments of `Name`, `{Name: value}` or `{Name: {argument: value}}`."""
    if not isinstance(evaluator, dict) or len(evaluator) != 1:
        return str(evaluator), {}
    ((name, given),) = evaluator.items()
    if isinstance(given, dict):
        return str(name), given
    return str(name), {_FIRST_ARGUMENTS.get(name, "value"): given}


def _check(name: str, arguments: dict[str, Any], answer: Any) -> Checks:
    """Return the check that passes the same replies as this evaluator. Raises NotCarried."""
    if name not in _FIRST_ARGUMENTS:
        raise NotCarried(_NO_CHECK)
    value = answer if name == "EqualsExpected" else arguments.get(_FIRST_ARGUMENTS[name])
    if name == "MaxDuration":
        return "max_latency_s", as_number(value, "its `seconds`")
    if name == "LLMJudge":
        if arguments.get("include_expected_output"):
            raise NotCarried("a `rubric` is judged without the expected output; use `reference`")
        if arguments.get("assertion") is False:
            raise NotCarried("it gives only a score, and never fails")
        return "rubric", as_text(value)
    if name == "Contains":
        # In a list or a mapping it looks for an item, where a pattern would find any part of one.
        is_text = isinstance(value, str) and not isinstance(answer, dict | list)
        if not (is_text or arguments.get("as_strings")):
            raise NotCarried(_NO_CHECK)
        if arguments.get("case_sensitive") is False:
            return "regex", f"(?i:{literal(as_text(value))})"
        return "regex", literal(as_text(value))
    if isinstance(value, dict | list):
        return "equals", value
    return "equals", as_text(value)


def _listed(owner: dict[str, Any], key: str) -> list[Any]:
    value = owner.get(key) or []
    if isinstance(value, list):
        return value
    return [value]
