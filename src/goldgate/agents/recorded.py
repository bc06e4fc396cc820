"""Outputs that were recorded earlier, as an agent. Rows with the same id are further trials."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from goldgate.agents.agent import Agent
from goldgate.agents.replies import reply_from_fields
from goldgate.cases.cells import flag_in, list_cell, number_in, structure_in
from goldgate.cases.rows import format_of, read_rows
from goldgate.errors import AgentFailure, InputError, Unavailable
from goldgate.records import Context, Reply
from goldgate.suite.spec import AgentSpec
from goldgate.suite.suite import Suite
from goldgate.traces.messages import Logged

_Recorded = Reply | str | dict[str, Any]
"""A reply, an error, or a row that is read once its input is known."""


def recorded_agent(spec: AgentSpec, suite: Suite) -> Agent:
    return RecordedAgent(suite.folder / str(spec.recorded), suite.folder)


class RecordedAgent(Agent):
    def __init__(self, path: Path, suite_folder: Path) -> None:
        self._path = path
        self._folders = (path.parent, suite_folder)
        self._trials: dict[str, list[list[_Recorded]]] = {}
        self._inputs: dict[tuple[str, int], list[Any]] = {}
        is_table = format_of(path) == "table"
        for line, row in read_rows(path, ["error", "turns", *Reply.__struct_fields__]):
            try:
                row = {name: _cell(name, cell) for name, cell in row.items()} if is_table else row
                if row.get("id") in (None, ""):
                    raise InputError("this row has no `id`", "give it the id of its case")
                turns = self._read_turns(row)
            except InputError as error:
                raise error.at(path, line) from error
            trials = self._trials.setdefault(str(row["id"]), [])
            trials.append(turns)
            if len(turns) > 1:
                inputs = [turn.get("input") or "(not recorded)" for turn in _turns(row)]
                self._inputs[str(row["id"]), len(trials)] = inputs
        if not self._trials:
            raise InputError("it has no rows", "add rows of {id, output}", path)
        self.recorded = {case_id: len(trials) for case_id, trials in self._trials.items()}

    async def __call__(self, input: Any, context: Context) -> Reply:
        try:
            recorded = self._trials[context.case_id][context.trial - 1][context.turn - 1]
        except LookupError:
            raise Unavailable(f"{self._path.name} has no output for this case") from None
        if isinstance(recorded, dict):
            recorded = self._read(recorded, Logged(input))
        if isinstance(recorded, str):
            raise AgentFailure(recorded)
        return recorded

    def next_input(self, context: Context) -> Any:
        inputs = self._inputs.get((context.case_id, context.trial), ())
        return inputs[context.turn] if context.turn < len(inputs) else None

    def _read_turns(self, row: dict[str, Any]) -> list[_Recorded]:
        """How much of a log of messages is the trial's depends on the case's input."""
        turns = [self._read(turn) for turn in _turns(row)]
        is_log = not row.get("turns") and isinstance(turns[0], Reply) and turns[0].trace
        return [row] if is_log else [*turns]

    def _read(self, row: dict[str, Any], asked: Logged | None = None) -> Reply | str:
        """The reply, or the error that was recorded in its place."""
        if row.get("error"):
            return "an error was recorded" if row["error"] is True else str(row["error"])
        if "output" not in row and not row.get("trace"):
            raise InputError("this row has no `output`", "give it an `output`, a `trace` or both")
        if isinstance(trace := row.get("trace"), str) and trace:
            row = row | {"trace": self._read_trace(trace)}
        try:
            return reply_from_fields(row, asked)
        except AgentFailure as error:
            raise InputError(str(error), "correct the row") from error

    def _read_trace(self, name: str) -> Any:
        from goldgate.traces.reading import read_trace_file

        for folder in self._folders:
            if (folder / name).is_file():
                return read_trace_file(folder / name)
        raise InputError(f"there is no trace file {name!r:.200}", "give its path from this file")


def _cell(name: str, cell: str) -> Any:
    """What a table's text stands for. What cannot be read stays text, and is refused later."""
    if not cell.strip() or name in ("id", "output"):
        return cell if name == "output" else cell.strip()
    if name == "tool_calls":
        return list_cell(name, cell)
    readers: dict[str, Callable[[str], Any]] = {"latency_s": number_in}
    if name == "error":  # Any other word, such as `rejected`, is the error itself.
        return {"false": "", "no": "", "0": "", "true": True}.get(cell.strip().lower(), cell)
    readers["truncated"] = flag_in
    readers |= dict.fromkeys(["usage", "prompt_audit", "trace", "turns"], structure_in)
    readers |= dict.fromkeys(["documents", "state"], structure_in)
    if name not in readers:
        return cell
    value = readers[name](cell)
    return cell if value is None else value


def _turns(row: dict[str, Any]) -> list[dict[str, Any]]:
    turns = row.get("turns") or [row]
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        raise InputError("`turns` is no list of objects", "give each turn as {output}")
    return turns
