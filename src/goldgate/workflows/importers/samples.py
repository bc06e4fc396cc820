"""The formats that hold one sample a row: DeepEval, Inspect and OpenAI Evals."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from goldgate.cases.cells import structure_in
from goldgate.cases.rows import Row, format_of, read_rows
from goldgate.cases.tables import loose
from goldgate.checks.values import as_text, as_texts
from goldgate.errors import InputError, suggest
from goldgate.providers.templates import is_message_list
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.system.files.document import KeyPath
from goldgate.workflows.importers.drafts import ImportedCase, Importing, Location, is_given

INPUT_NAMES = ("input", "question", "prompt", "query", "problem")
TARGET_NAMES = ("target", "answer", "answers")

_DEEPEVAL_RESULTS = ("actual_output", "tools_called")
_DEEPEVAL_CONTEXTS = ("context", "retrieval_context")
_DEEPEVAL_METADATA = ("additional_metadata", "custom_column_key_values")
_DEEPEVAL_FIELDS = (
    *("expected_tools", "name", "comments", "source_file", "scenario", "turns", "expectations"),
    *(_DEEPEVAL_RESULTS + _DEEPEVAL_CONTEXTS + _DEEPEVAL_METADATA),
)
_ARGUMENT_NAMES = ("input_parameters", "inputParameters", "input", "arguments")
_INSPECT_SANDBOX = ("sandbox", "files", "setup")
_INSPECT_SAMPLE = {"metadata", "description"}
_PAST_RESULT = "it is a past result, not an expectation"
# The agent reads `metadata`, and nothing grades by it, so a field of such a name stays out.
_GRADING_FIELD = re.compile(
    r"expected.*|(evaluator|assert|assertion|grader|scorer|rubric|check|metric)s?|criteria"
)


def read_deepeval(path: Path, importing: Importing) -> Iterator[ImportedCase]:
    match = importing.match or ("reference" if importing.has_judge else "similar")
    for place, row in _rows(path, importing, "expected_output", _DEEPEVAL_FIELDS):
        if "input" not in row and row.keys() & {"scenario", "turns"}:
            why = "DeepEval has a model play the user; write the user's side as `turns`"
            importing.omit(place, "the conversation", why, row.get("scenario"))
            continue
        draft = _draft(place, row)
        name = row.pop("name", None)
        draft.description = row.pop("comments", None) or name
        if name and name != draft.description:
            draft.metadata["name"] = name
        if "expected_output" in row:
            expect_answer(draft, match, [row.pop("expected_output")], importing)
        if "expected_tools" in row:
            draft.expect("tools", _tools(row.pop("expected_tools"), place))
        if "expectations" in row:
            _expect_conditions(draft, row.pop("expectations"), importing)
        for key in _DEEPEVAL_RESULTS:
            if row.pop(key, None) is not None:
                importing.omit(place, f"`{key}`", _PAST_RESULT)
        for key in _DEEPEVAL_CONTEXTS:
            if isinstance(row.get(key), str):
                row[key] = structure_in(row[key]) or [each.strip() for each in row[key].split("|")]
        yield _with_metadata(draft, row, importing, *_DEEPEVAL_METADATA)


def read_inspect(path: Path, importing: Importing) -> Iterator[ImportedCase]:
    for place, row in _rows(path, importing, "target", ("choices", "metadata", *_INSPECT_SANDBOX)):
        if str(row.get("epoch", 1)) != "1":
            continue  # A log has each sample once for every epoch.
        draft = _draft(place, row)
        choices = _choices(row.pop("choices", []), place)
        targets = _listed(row.pop("target", []))
        if choices:
            targets = [part for each in targets for part in _split_letters(each, choices)]
            draft.metadata["choices"] = choices
            draft.input = _with_choices(draft.input, choices, several=len(targets) > 1)
            importing.note("`choices` were added to the input, which asks for the letter alone")
        if choices and targets:
            draft.expect("decision", ", ".join(sorted(_letters(targets, choices, place))))
        elif targets:
            expect_answer(draft, importing.match or "answers", targets, importing)
        for key in _INSPECT_SANDBOX:
            if key in row:
                importing.omit(place, f"`{key}`", "the agent brings its own sandbox", row.pop(key))
        if "output" in row:
            importing.omit(place, "`output`", _PAST_RESULT)
            del row["output"]
        if "epoch" in row or "scores" in row:  # The rest of a log's sample tells of that run too.
            row = {key: value for key, value in row.items() if key in _INSPECT_SAMPLE}
            importing.note("this is the log of a run, so only each sample's own fields were kept")
        yield _with_metadata(draft, row, importing, "metadata")


def read_openai_evals(path: Path, importing: Importing) -> Iterator[ImportedCase]:
    for place, row in _rows(path, importing, "ideal", ("metadata",)):
        draft = _draft(place, row)
        if "ideal" in row:
            expect_answer(draft, importing.match or "answers", _listed(row.pop("ideal")), importing)
        yield _with_metadata(draft, row, importing, "metadata")


def named_rows(path: Path, names: Collection[str]) -> Iterator[tuple[int, Row]]:
    """Yield the rows with these names for their fields, even for `expectedOutput` or `Answer`."""
    spellings = {loose(name): name for name in names}

    @cache
    def spelt(key: Any) -> Any:
        return key if key in names else spellings.get(loose(str(key)), key)

    def is_text(keys: KeyPath) -> bool:
        return bool(keys) and spelt(keys[0]) in ("id", "ideal", "expected_output", *TARGET_NAMES)

    for line, row in read_rows(path, names, is_text=is_text):
        renamed = {spelt(key): value for key, value in row.items()}
        yield line, renamed if len(renamed) == len(row) else row


def _rows(
    path: Path, importing: Importing, answer: str, names: Collection[str]
) -> Iterator[tuple[Location, Row]]:
    """Yield the rows under the tool's own names, without the fields that are not set."""
    is_table = format_of(path) == "table"
    wanted = [answer, *names, *INPUT_NAMES, *TARGET_NAMES, *importing.columns.values()]
    columns = None
    for line, row in named_rows(path, wanted):
        place = Location(path, line)
        if columns is None:
            columns = _columns(row, importing, answer, place)
        renamed = {field: row.pop(column, None) for field, column in columns.items()}
        row = {key: value for key, value in (row | renamed).items() if is_given(value)}
        if is_table:
            for key in ("input", "target", "ideal"):
                cell = structure_in(row.get(key, ""))
                if isinstance(cell, list) and (key != "input" or is_message_list(cell)):
                    row[key] = cell
        yield place, row


def _columns(first: Row, importing: Importing, answer: str, place: Location) -> dict[str, str]:
    """Map the tool's fields to the file's, as the user says or by their usual names."""
    aliases = ("expected", "target", "ideal", "expected_output")
    columns = {answer if key in aliases else key: name for key, name in importing.columns.items()}
    for name in columns.values():
        if name not in first:
            raise place.error(f"there is no field `{name}`", suggest(name, first))
    for field, usual in (("input", INPUT_NAMES), (answer, TARGET_NAMES)):
        found = [name for name in usual if name in first and name not in columns.values()]
        if field not in first and field not in columns and len(found) == 1:
            columns[field] = found[0]
            importing.note(
                f"`{found[0]}` was read as `{field}`; --column {field}=NAME changes that"
            )
    return columns


def _draft(place: Location, row: Row) -> ImportedCase:
    if "input" not in row:
        fields = ", ".join(map(str, row)) or "none"
        fix = f"fill it in, or name its field with --column input=NAME; it has {fields}"
        raise place.error("this row has no `input`", fix)
    return ImportedCase(place, row.pop("input"), id=str(row.pop("id")) if "id" in row else None)


def expect_answer(
    draft: ImportedCase, match: str, answers: list[Any], importing: Importing
) -> None:
    # Any one of the answers is right, so a check that needs all of a list gets only the first.
    takes_several = match in ("answers", "similar", "must_not_mention") or match not in CHECK_KEYS
    try:
        if match in ("json", "schema") or (match == "equals" and type(answers[0]) is dict):
            values = answers
        else:
            values = as_texts(answers)
        importing.validate(match, values[0])
    except InputError as error:
        draft.assertions += 1
        importing.omit(draft.place, "the answer", f"{error.cause}; try another --match", answers)
        return
    is_list = match in CHECK_KEYS and CHECK_KEYS[match].value == "list"
    kept = values if takes_several else values[:1]
    draft.expect(match, kept if is_list or len(kept) > 1 else kept[0])
    for value in values[len(kept) :]:
        importing.omit(draft.place, "the further answer", f"`{match}` accepts only one", value)
    if not importing.match:
        importing.note(f"the file does not say how to grade, so `{match}` does; see --match")


def _expect_conditions(draft: ImportedCase, written: Any, importing: Importing) -> None:
    """DeepEval has a model judge each of these sentences."""
    conditions = structure_in(written) if isinstance(written, str) else written
    if not isinstance(conditions, dict):
        fix = 'write it like {"must": ["..."], "must_not": ["..."]}'
        raise draft.place.error("`expectations` is not a mapping", fix)
    for key, given in conditions.items():
        if lead := {"must": "This must hold", "mustnot": "This must not hold"}.get(loose(key)):
            for condition in _listed(given or []):
                draft.expect("rubric", f"{lead}: {condition}")
        elif is_given(given):
            importing.omit(draft.place, f"the `{key}` of `expectations`", "it is not known", given)


def _with_metadata(
    draft: ImportedCase, rest: Row, importing: Importing, *groups: str
) -> ImportedCase:
    """Keep the row's other fields, and those inside `groups`, as the case's metadata."""
    for key in list(rest):
        if _GRADING_FIELD.fullmatch(loose(str(key))):
            draft.assertions += 1
            why = "this importer does not read it; write it as a check"
            importing.omit(draft.place, f"`{key}`", why, rest.pop(key))
    for group in groups:
        value = rest.get(group)
        if isinstance(value, str):
            value = structure_in(value)
        if isinstance(value, dict):
            draft.metadata |= value
            del rest[group]
    draft.metadata |= rest
    return draft


def _tools(value: Any, place: Location) -> list[Any]:
    if isinstance(value, str):
        value = structure_in(value) or [name.strip() for name in value.split(";") if name.strip()]
    calls = []
    for tool in _listed(value):
        name = tool.get("name") if isinstance(tool, dict) else tool
        if not isinstance(name, str) or name.startswith(("[", "{")):
            fix = 'write them like [{"name": "search", "input_parameters": {"query": "..."}}]'
            raise place.error("`expected_tools` is not a list of tools", fix)
        given = (tool[key] for key in _ARGUMENT_NAMES if isinstance(tool, dict) and tool.get(key))
        arguments = next(given, None)
        calls.append({"name": name, "arguments": arguments} if arguments else name)
    return calls


def _choices(value: Any, place: Location) -> list[str]:
    if isinstance(value, str):
        value = structure_in(value) or value.split("," if "," in value else None)
    if not isinstance(value, list) or len(value) > len(ascii_uppercase):
        raise place.error("`choices` is not a list of up to 26", "give one text for each letter")
    return [str(choice).strip() for choice in value]


def _split_letters(target: Any, choices: list[str]) -> list[Any]:
    """`AB` and `A,B` are two letters, unless a choice reads so."""
    if not isinstance(target, str) or target.strip() in choices:
        return [target]
    letters = re.sub(r"[\s,]", "", target)
    if letters and set(letters) <= set(ascii_uppercase[: len(choices)]):
        return list(letters)
    return [target]


def _letters(targets: list[Any], choices: list[str], place: Location) -> Iterator[str]:
    letters = list(ascii_uppercase[: len(choices)])
    for target in targets:
        # A number could be a choice's text, or its place from 0 or from 1.
        if isinstance(target, str) and target.strip().upper() in letters:
            yield target.strip().upper()
        elif isinstance(target, str) and target.strip() in choices:
            yield letters[choices.index(target.strip())]
        else:
            fix = f"give the letter of a choice, from A to {letters[-1]}"
            raise place.error(f"the target {target!r:.40} is none of the choices", fix)


def _with_choices(input: Any, choices: list[str], several: bool) -> Any:
    options = "\n".join(f"{ascii_uppercase[at]}) {choice}" for at, choice in enumerate(choices))
    ask = "the letters alone, in order, like A, B" if several else "the letter alone"
    text = f"{options}\n\nReply with {ask}."
    if is_message_list(input):
        return [*input, {"role": "user", "content": text}]
    return f"{as_text(input)}\n\n{text}"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
