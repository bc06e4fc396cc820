"""`{{input}}` and its kin in prompts, URLs and bodies. What is filled in is never read again."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from goldgate.errors import InputError, Unavailable, suggest
from goldgate.records import Context, Reply
from goldgate.system.files.json import strings_in

NAMES = (
    *("input", "metadata", "case_id", "trial", "session_id", "turn", "history", "messages", "env"),
)
_PLACEHOLDER = re.compile(r"(\\?)\{\{\s*([^\W\d]\w*(?:\.[^\s.{}]+)*)\s*\}\}")


def fill(
    value: Any, input: Any, context: Context, escape: Callable[[str], str] | None = None
) -> Any:
    """The JSON value with each placeholder filled in.

    A string that is one placeholder and nothing else becomes that value, with its type. With
    `escape`, such as a URL's quoting, all that is filled in is text and passes through it.
    """
    if isinstance(value, dict):
        return {key: fill(item, input, context, escape) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, input, context, escape) for item in value]
    if not isinstance(value, str) or "{{" not in value:
        return value
    if not escape and (whole := _PLACEHOLDER.fullmatch(value)) and not whole[1]:
        return _look_up(whole[2], input, context)
    return fill_text(value, input, context, escape)


def fill_text(
    template: str, input: Any, context: Context, escape: Callable[[str], str] | None = None
) -> str:
    """The text with each placeholder filled in. A value that is not text is written as JSON."""

    def substitute(found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        text = as_text(_look_up(found[2], input, context))
        return escape(text) if escape else text

    return _PLACEHOLDER.sub(substitute, template)


def as_text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else Reply(value).text


def placeholders(value: Any) -> set[str]:
    """The names that a template uses. An unknown one raises InputError, so call this early."""
    names = {path.partition(".")[0] for path in _paths(value)}
    for name in sorted(names - set(NAMES)):
        fix = (
            f"{suggest(name, NAMES)} (a field of the input is {{{{input.{name}}}}}; "
            f"\\{{{{{name}}}}} keeps the braces)"
        )
        raise InputError(f"unknown placeholder {{{{{name}}}}}", fix)
    return names


def is_message_list(input: Any) -> bool:
    """Whether a case's input is a list of `{role, content}` messages."""
    return (
        isinstance(input, list)
        and bool(input)
        and all(isinstance(each, dict) and isinstance(each.get("role"), str) for each in input)
    )


def _paths(value: Any) -> Iterator[str]:
    for text in strings_in(value):
        for found in _PLACEHOLDER.finditer(text):
            if not found[1]:
                yield found[2]


def _look_up(path: str, input: Any, context: Context) -> Any:
    name, *steps = path.split(".")
    if name == "input":
        value = input
    elif name == "history":
        value = list(context.history)
    elif name == "messages":
        latest = input if is_message_list(input) else [{"role": "user", "content": as_text(input)}]
        value = [*context.history, *latest]
    elif name in NAMES:
        value = getattr(context, name)
    else:
        raise Unavailable(f"unknown placeholder {{{{{path}}}}}; {suggest(name, NAMES)}")
    for step in steps:
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif name == "env":
            raise Unavailable(f"the environment's settings have nothing for {{{{{path}}}}}")
        else:
            raise Unavailable(f"this case has nothing for {{{{{path}}}}}; add `{step}` to it")
    return value
