"""The prompt catalog: which prompts an agent runs on, and the version of each.

Agents import this in production, so it loads neither the engine nor, until it is needed, YAML.
"""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from goldgate.errors import InputError, suggest
from goldgate.system.files.text import read_text

if TYPE_CHECKING:
    from goldgate.system.files.document import Document, KeyPath


class Prompt(NamedTuple):
    name: str
    version: str
    resource: str
    """This is the prompt's file, relative to the catalog."""


class PromptCatalog:
    """This has the names, versions and files of prompts. Build one with `load`."""

    def __init__(self, version: str, texts: dict[Prompt, str]) -> None:
        self.version = version
        self._prompts = {prompt.name: prompt for prompt in texts}
        self._texts = {prompt.name: text for prompt, text in texts.items()}

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "PromptCatalog":
        """Read a catalog and its files at once, so that the audit describes the texts in use."""
        from goldgate.system.files.document import read_yaml

        file = Path(path)
        document = read_yaml(file, is_text=lambda path: True)
        _require_keys(document, (), document.data, ("version", "prompts"))
        version = _text_at(document, ("version",), document.data["version"])
        texts: dict[Prompt, str] = {}
        for place, prompt in _entries(document):
            if any(prompt.name == other.name for other in texts):
                cause = f"the prompt `{prompt.name}` is listed twice"
                raise document.error(place, cause, "keep one of them")
            try:
                texts[prompt] = read_text(file.parent / prompt.resource.replace("\\", "/"))
            except InputError as error:
                if not isinstance(error.__cause__, OSError | ValueError):
                    raise  # The file is there, and the error says what is wrong inside it.
                cause = f"cannot read `{prompt.resource}`, the file of `{prompt.name}`"
                fix = "give its path from the catalog's folder"
                raise document.error((*place, "resource"), cause, fix) from error
        return cls(version, texts)

    def text(self, name: str) -> str:
        """Return the content of a prompt's file."""
        return self._texts[self._find(name).name]

    def audit(self, *names: str) -> dict[str, Any]:
        """Return the `prompt_audit` object, for these prompts or for all.

        It holds no text or hash.
        """
        prompts = [self._find(name) for name in names or self._prompts]
        return {"version": self.version, "prompts": [prompt._asdict() for prompt in prompts]}

    def hashes(self) -> dict[str, str]:
        """Return a hash of each prompt's text, whatever its file's encoding and line ends."""
        from goldgate.system.files.json import digest

        return {name: digest(text) for name, text in self._texts.items()}

    def __repr__(self) -> str:
        return f"PromptCatalog({self.version!r}, {list(self._prompts)})"

    def _find(self, name: str) -> Prompt:
        if name not in self._prompts:
            raise InputError(f"the catalog has no prompt `{name}`", suggest(name, self._prompts))
        return self._prompts[name]


def _entries(document: "Document") -> Iterator[tuple["KeyPath", Prompt]]:
    """Yield the prompts, from a list or from a mapping by name."""
    listed = document.data["prompts"]
    if not listed or not isinstance(listed, list | dict):
        fix = "list each prompt with its name, version and resource"
        raise document.error(("prompts",), "`prompts` lists no prompt", fix)
    entries = listed.items() if isinstance(listed, dict) else enumerate(listed)
    for key, entry in entries:
        place = ("prompts", key)
        if isinstance(key, str) and isinstance(entry, dict):
            entry = {"name": key} | entry
        _require_keys(document, place, entry, Prompt._fields)
        values = [_text_at(document, (*place, field), entry[field]) for field in Prompt._fields]
        yield place, Prompt(*values)


def _require_keys(
    document: "Document", place: "KeyPath", value: Any, keys: tuple[str, ...]
) -> None:
    subject = "this prompt" if place else "the catalog"
    if not isinstance(value, dict):
        raise document.error(place, f"{subject} is no mapping", f"give its {', '.join(keys)}")
    for key in value:
        if key not in keys:
            raise document.error((*place, key), f"unknown key `{key}`", suggest(key, keys))
    for key in keys:
        if key not in value:
            raise document.error(place, f"{subject} has no `{key}`", f"add `{key}`")


def _text_at(document: "Document", place: "KeyPath", value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise document.error(place, f"`{place[-1]}` is empty or no text", "give it a short text")
    return value.strip()
