"""The folder that keeps a preflight's requests, replies and summary."""

import re
from pathlib import Path
from typing import Any

import msgspec

from goldgate.agents.http_request import Request
from goldgate.errors import InputError
from goldgate.providers.transport import Response
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest, encode_redacted
from goldgate.system.files.text import replacing
from goldgate.system.layout import state_folder
from goldgate.system.redaction import MASK
from goldgate.traces.values import decoded
from goldgate.workflows.preflight.results import PreflightResult

_FILES = {
    "ready": "1-ready.json",
    "chat": "2-chat.json",
    "trace": "3-trace.json",
    "feedback": "4-feedback.json",
}


class Bundle:
    def __init__(self, suite: Suite, folder: str | None, session_id: str) -> None:
        if folder is None:
            parent = state_folder(suite.folder) / "preflight"
        else:
            parent = suite.folder / folder
        name = re.sub(r"[^\w-]", "_", session_id, flags=re.ASCII)[:80]
        self.folder = parent / (name if name == session_id else f"{name}-{digest(session_id)}")
        self._exchanges: dict[str, dict[str, Any]] = {}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except (NotADirectoryError, FileExistsError, PermissionError) as error:
            cause = f"cannot keep the bundle in {parent}: {error.strerror}"
            raise InputError(cause, "name another folder in `preflight.bundle`") from error

    def note(self, step: str, request: Request, response: Response | None) -> None:
        """Keep the step's latest exchange: of a trace that was waited for, the last poll."""
        headers = {
            name: value if name.lower() == "content-type" else MASK
            for name, value in request.headers.items()
        }
        body = None if request.body is None else decoded(request.body.decode())
        self._exchanges[step] = {
            "request": request._asdict() | {"headers": headers, "body": body},
            "response": response and {"status": response.status, "body": decoded(response.text)},
        }

    def holds(self, step: str) -> bool:
        """Return True if the step got as far as sending a request."""
        return step in self._exchanges

    def write(self, result: PreflightResult) -> None:
        """Write the files, and name them in the result."""
        for step in result.steps:
            if step.name not in _FILES:
                continue
            path = self.folder / _FILES[step.name]
            if self.holds(step.name):
                _write_json(path, self._exchanges[step.name])
                step.file = str(path)
            else:
                path.unlink(missing_ok=True)  # Left by an earlier preflight of this session.
        summary = self.folder / "summary.json"
        result.bundle = str(self.folder)
        result.paths = [*(step.file for step in result.steps if step.file), str(summary)]
        _write_json(summary, result)


def _write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(msgspec.json.format(encode_redacted(value), indent=2) + b"\n")
