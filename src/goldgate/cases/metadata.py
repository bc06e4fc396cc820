"""`metadata.yaml`, at the top of a golden set's folder and in each agent's."""

from pathlib import Path
from typing import Any

from goldgate.errors import InputError
from goldgate.suite.spec import GateSpec
from goldgate.system.files.document import Document, KeyPath
from goldgate.system.files.typed import convert
from goldgate.system.files.yaml import parse_yaml, read_yaml

METADATA_NAMES = ("metadata.yaml", "metadata.yml")
_MAPPINGS = ("statistics", "quality_thresholds", "skill_coverage", "scenario_coverage")


def metadata_path(folder: Path) -> Path:
    """The folder's metadata file, or where it would be."""
    paths = [folder / name for name in METADATA_NAMES]
    return next((path for path in paths if path.is_file()), paths[0])


def read_metadata(folder: Path, text: str | None = None) -> Document:
    """The folder's metadata, or this draft of it. Its data is `{}` where there is none."""
    path = metadata_path(folder)
    if text is not None:
        document = parse_yaml(text, path, _is_text)
    else:
        document = read_yaml(path, _is_text) if path.is_file() else Document(path)
    if document.data is None:
        document.data = {}
    if not isinstance(document.data, dict):
        raise InputError("the metadata is not a mapping", "start it with `version: 1.0.0`", path, 1)
    kinds = [(key, dict, "a mapping") for key in _MAPPINGS]
    others = [("version", str, "text"), ("agent", str, "text"), ("baselines", list, "a list")]
    for key, kind, word in [*kinds, *others]:
        if document.data.get(key) is not None and not isinstance(document.data[key], kind):
            raise document.error((key,), f"`{key}` is not {word}", f"give {word}, or remove it")
    if not isinstance((document.data.get("statistics") or {}).get("by_agent") or {}, dict):
        fix = "give each agent's count, like `router: 20`"
        raise document.error(("statistics", "by_agent"), "`by_agent` is not a mapping", fix)
    return document


def _is_text(path: KeyPath) -> bool:
    return path[-1:] == ("version",) or path == ("agent",)


def gate_defaults(metadata: Document) -> dict[str, Any]:
    """The `quality_thresholds`, which take the keys of a suite's `gate`."""
    written = metadata.data.get("quality_thresholds") or {}
    lines = {
        keys[1:]: line
        for keys, line in metadata.lines.items()
        if keys[:1] == ("quality_thresholds",)
    }
    gate = convert(Document(metadata.file, written, lines), GateSpec)
    return {key: getattr(gate, key) for key in written}
