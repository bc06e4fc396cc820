"""A person's word on a check's verdict, kept as a row that `judge calibrate` reads."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import msgspec

from goldgate.cases.rows import Row
from goldgate.engine.trials import to_grade
from goldgate.errors import InputError
from goldgate.records import Reply
from goldgate.store.results import CaseReport
from goldgate.system.files.json import encode, parse_json
from goldgate.system.files.text import encode_like, read_text, replacing
from goldgate.system.layout import state_folder
from goldgate.system.processes import locked
from goldgate.workflows.calibration.labelled import LABEL_FIELD, Label


def labels_in(path: Path, run: str) -> Iterator[Label]:
    return (label for _, label in _lines(path) if label and label.run == run)


def save_label(path: Path, case: CaseReport, label: Label) -> None:
    """It replaces only its own reviewer's label of that verdict. One with no `right` removes it."""
    if not label.reviewer.strip():
        raise InputError("the reviewer has no name", "give your name")
    row = _row(case, label)
    with locked(state_folder(path.parent) / "labels.lock"):
        lines = [line for line, other in _lines(path) if not (other and other.key == label.key)]
        lines += [encode(row).decode()] * (label.right is not None)
        content = encode_like(path, "".join(f"{line}\n" for line in lines))
        with replacing(path) as file:
            file.write(content)


def _lines(path: Path) -> Iterator[tuple[str, Label | None]]:
    """Each line as it is written, since a user may keep rows of their own among them."""
    text = read_text(path) if path.exists() else ""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                row = parse_json(line)
                yield line, Label.of(row) if isinstance(row, dict) else None
            except InputError as error:
                raise InputError(error.cause, error.fix, path, number) from error


def _row(case: CaseReport, label: Label) -> Row:
    trial = next((each for each in case.trials if each.number == label.trial), None)
    results = (each for each in (trial.checks if trial else ()) if each.turn == label.turn)
    result = next((each for each in results if each.name == label.check), None)
    if trial is None or result is None:
        raise InputError(f"trial {label.trial} of `{case.id}` has no verdict of `{label.check}`")
    parts = to_grade(case.example(), trial.turns or [trial])
    asked, graded = next((asked, reply) for asked, reply, turn in parts if turn == label.turn)
    reply = Reply(**{name: getattr(graded, name) for name in Reply.__struct_fields__})
    # `must_fail` turned the check's own verdict around, and calibration measures that one.
    passed = result.passed != (label.check in case.must_fail)
    return {
        "id": case.id,
        "human": passed == label.right,
        "input": asked.input,
        "expected": asked.expected,
        "output": reply.output,
        **({"metadata": case.metadata} if case.metadata else {}),
        LABEL_FIELD: msgspec.structs.replace(
            label, date=date.today().isoformat(), reply=msgspec.structs.replace(reply, output=None)
        ),
    }
