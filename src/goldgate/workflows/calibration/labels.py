"""Keep people's marks on checks' verdicts, as rows that `judge calibrate` reads."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import msgspec

from goldgate.cases.rows import Row
from goldgate.engine.trials import to_grade
from goldgate.errors import InputError
from goldgate.records import CheckResult, Reply, Trial
from goldgate.store.results import CaseReport
from goldgate.system.files.json import encode, parse_json
from goldgate.system.files.text import encode_like, read_text, replacing
from goldgate.system.layout import state_folder
from goldgate.system.processes import locked
from goldgate.workflows.calibration.labelled import LABEL_FIELD, Label


def labels_in(path: Path, run: str) -> Iterator[Label]:
    for _, label in _lines(path):
        if label and label.run == run:
            yield label


def save_label(path: Path, case: CaseReport, label: Label) -> bool | None:
    """Replace the reviewer's own mark on a verdict, and return what it said before.

    A label whose `right` is None only removes the mark.
    """
    if not label.reviewer.strip():
        raise InputError("the reviewer has no name", "give your name")
    row = _row(case, label)
    with locked(state_folder(path.parent) / "labels.lock"):
        earlier = None
        lines = []
        for line, other in _lines(path):
            if other and other.key == label.key:
                earlier = other.right
            else:
                lines.append(line)
        if label.right is not None:
            lines.append(encode(row).decode())
        content = encode_like(path, "".join(f"{line}\n" for line in lines))
        with replacing(path) as file:
            file.write(content)
    return earlier


def _lines(path: Path) -> Iterator[tuple[str, Label | None]]:
    """Yield each line as it is written, since a user may keep rows of their own among the marks."""
    if not path.exists():
        return
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        label = None
        try:
            row = parse_json(line)
            if isinstance(row, dict):
                label = Label.of(row)
        except InputError as error:
            raise InputError(error.cause, error.fix, path, number) from error
        yield line, label


def _row(case: CaseReport, label: Label) -> Row:
    """Return the row of a mark, with all that the check was given."""
    trial, result = _marked(case, label)
    parts = to_grade(case.example(), trial.turns or [trial])
    asked, graded = next((asked, reply) for asked, reply, turn in parts if turn == label.turn)
    fields = {name: getattr(graded, name) for name in Reply.__struct_fields__}
    without_output = msgspec.structs.replace(Reply(**fields), output=None)
    # `must_fail` turned the check's own verdict around, and calibration measures that one.
    passed = result.passed != (label.check in case.must_fail)
    row: Row = {
        "id": case.id,
        "human": passed == label.right,
        "input": asked.input,
        "expected": asked.expected,
        "output": graded.output,
    }
    if case.metadata:
        row["metadata"] = case.metadata
    today = date.today().isoformat()
    row[LABEL_FIELD] = msgspec.structs.replace(label, date=today, reply=without_output)
    return row


def _marked(case: CaseReport, label: Label) -> tuple[Trial, CheckResult]:
    for trial in case.trials:
        for result in trial.checks:
            if (trial.number, result.turn, result.name) == (label.trial, label.turn, label.check):
                return trial, result
    raise InputError(f"trial {label.trial} of `{case.id}` has no verdict of `{label.check}`")
