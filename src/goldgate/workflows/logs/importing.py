"""`golden import --from logs`: read the logs, choose among them, and propose cases for review."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import msgspec

from goldgate.cases.cases import GoldenSet
from goldgate.cases.editing import curating, save, writable_format
from goldgate.cases.fields import ANY_REPLY
from goldgate.cases.rows import Row
from goldgate.checks.graders import Graders
from goldgate.errors import InputError, suggest
from goldgate.plurals import count, first_few
from goldgate.providers.templates import is_message_list
from goldgate.records import GoldenExample, Reply
from goldgate.reports.page import Block, Bullets, Code, Fields, Heading, Page, Table, Text
from goldgate.reports.wording import table
from goldgate.suite.suite import Suite
from goldgate.workflows.golden.coverage import suite_arguments
from goldgate.workflows.golden.proposals import Proposals
from goldgate.workflows.golden.starters import suite_for_cases
from goldgate.workflows.importers.drafts import Importing
from goldgate.workflows.importers.transfer import is_part, usual_destination
from goldgate.workflows.logs.conversations import LogReader
from goldgate.workflows.logs.duplicates import NearDuplicates, Wording, wording_of
from goldgate.workflows.logs.masking import UNCAUGHT, Masker
from goldgate.workflows.logs.proposals import propose
from goldgate.workflows.logs.records import log_files
from goldgate.workflows.logs.sampling import sample
from goldgate.workflows.logs.traffic import Group, Traffic

_MOST_NAMED = 1000


@dataclass(frozen=True)
class LogOptions:
    sample: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    match: str | None = None
    agent: str | None = None
    """The suite's name for the agent that answers the cases, or for a new suite the agent."""
    turns: bool = False


class BadRecord(msgspec.Struct):
    file: str
    line: int | None
    why: str


class ImportedLogs(msgspec.Struct, kw_only=True):
    tool: str = "logs"
    source: str
    destination: str
    """An approval writes a case to this file."""
    cases: int = 0
    """This many cases were proposed."""
    already_there: int = 0
    conversations: int = 0
    distinct: int = 0
    """This many inputs are left once near-duplicates are merged."""
    traffic_share: float = 0
    """This share of the conversations are a chosen case or a near-duplicate of one."""
    kind_share: float = 0
    """This share of the conversations have the same tools and errors as a chosen case."""
    tools: list[str] = []
    tools_without_case: list[str] = []
    masked: dict[str, int] = {}
    bad_records: int = 0
    bad: list[BadRecord] = []
    """These are the first of the bad records."""
    files: list[str] = []
    """These are the files of a new suite."""
    notes: list[str] = []


def import_logs(
    source: Path, to: Path | None, suite: Suite | None, options: LogOptions
) -> ImportedLogs:
    """Propose cases. With no suite and no destination, write a suite for them too."""
    destination = to or usual_destination(suite)
    files = [path for path in log_files(source) if path.resolve() != destination.resolve()]
    if not files and not source.is_dir():
        raise InputError("the import would change its own source", "name another file", source)
    writable_format(destination)
    result = ImportedLogs(source=str(source), destination=str(destination))
    starter = {} if suite or to else suite_for_cases(destination, options.agent)
    writer = _Writer(result, suite, options, None if starter else options.agent)
    if suite and not is_part(destination, suite):
        note = f"list {destination} under `dataset` in {suite.path} to review and use the cases"
        result.notes.append(note)
        suite = None
    elif to and not suite:
        result.notes.append(f"review the cases with a suite whose `dataset` is {destination}")
    with closing(Traffic()) as traffic:
        _read(files, options.columns, traffic, result)
        with curating(suite) if suite else nullcontext():
            owner = suite or Suite(path=Path(), dataset=str(destination))
            writer.write(traffic, GoldenSet(owner), Proposals(owner, destination))
    result.files = [str(path) for path in starter]
    if starter and not destination.exists():
        starter[destination] = ""  # The new suite names this file, which is empty until a review.
    save(starter)
    return result


def _read(
    files: list[Path], columns: Mapping[str, str], traffic: Traffic, result: ImportedLogs
) -> None:
    first: list[InputError] = []

    def on_problem(error: InputError) -> None:
        result.bad_records += 1
        if len(first) < _MOST_NAMED:
            first.append(error)

    reader = LogReader(columns, on_problem)
    for path in files:
        try:
            for talk in reader.read(path):
                try:
                    traffic.add(talk)
                except (InputError, RecursionError) as error:
                    cause = getattr(error, "cause", "it is nested too deep")
                    on_problem(InputError(cause, "", talk.file, talk.line))
        except InputError as error:
            on_problem(error.at(path))
    traffic.finish()
    first.sort(key=lambda each: (str(each.file), each.line or 0))
    if not traffic.conversations:
        fault = first[0] if first else InputError("it is empty", "check the path", result.source)
        cause = f"no conversation could be read: {Masker().text(fault.cause)}"
        fix = fault.fix or "export the log as JSONL, with `messages` in each line"
        raise InputError(cause, fix, fault.file, fault.line)
    result.bad = [BadRecord(str(each.file), each.line, Masker().text(each.cause)) for each in first]
    result.conversations = traffic.conversations
    result.distinct = sum(each.conversations > 0 for each in traffic.groups)


class _Writer:
    def __init__(
        self, result: ImportedLogs, suite: Suite | None, options: LogOptions, agent: str | None
    ) -> None:
        self._result, self._options, self._agent = result, options, agent
        self._masker = Masker()
        self._ids: set[str] = set()
        self._seen: Counter[str] = Counter()
        names = Graders(suite or Suite(path=Path())).names
        if options.match and options.match not in names:
            raise InputError(f"--match {options.match} is no check", suggest(options.match, names))
        match = options.match
        if suite:
            match = match or suite.match
            if not match and suite.judge:
                match = "reference"
        self._importing = Importing(match=match)
        if agent and not (suite and suite.agents):
            fix = "leave it out; it is for a new suite, or for one that has several `agents`"
            raise InputError("--agent has no use here", fix)
        if suite and len(suite.agents) == 1 and not suite.agent:
            self._agent = agent or next(iter(suite.agents))
        if suite and suite.agents and not suite.agent and self._agent not in suite.agents:
            fix = f"add --agent with one of: {', '.join(suite.agents)}"
            raise InputError("the cases must name one of the suite's agents", fix)

    def write(self, traffic: Traffic, golden: GoldenSet, proposals: Proposals) -> None:
        known = NearDuplicates()
        for entry in chain(golden.entries(missing_ok=True), proposals.entries()):
            self._ids.add(entry.case.id)
            if entry.case.agent == self._agent:
                known.add(_wording_of(entry.case))
        wordings = traffic.inputs.wordings
        chosen = sample(traffic.groups, wordings, self._options.sample or len(wordings))
        new = [g for g in chosen if not known.wordings or known.find(wordings[g.index]) is None]
        if new:
            proposals.add(self._rows(traffic, new))
        self._account(traffic, chosen)

    def _rows(self, traffic: Traffic, groups: list[Group]) -> Iterator[Row]:
        for group in groups:
            logged = traffic.example(group)
            self._importing.omissions.clear()
            row = propose(
                logged, group.conversations, self._importing, self._options.turns, self._masker
            )
            if row["id"] in self._ids:
                continue
            expected = row.get("expected") or row["turns"][-1]["expected"]
            self._seen.update(expected.keys() if expected != ANY_REPLY else ["any"])
            self._seen["context"] += is_message_list(row.get("input"))
            self._ids.add(row["id"])
            self._result.cases += 1
            if self._agent:
                row = {"id": row["id"], "agent": self._agent} | row
            yield row

    def _account(self, traffic: Traffic, chosen: list[Group]) -> None:
        result, total = self._result, traffic.conversations
        result.already_there = len(chosen) - result.cases
        result.traffic_share = sum(each.conversations for each in chosen) / total
        result.kind_share = sum(traffic.kinds[kind] for kind in {g.kind for g in chosen}) / total
        result.tools = sorted({tool for each in traffic.groups for tool in each.kind.tools})
        covered = {tool for each in chosen for tool in each.kind.tools}
        result.tools_without_case = [tool for tool in result.tools if tool not in covered]
        result.masked = {
            mask.strip("[]"): n for mask, n in sorted(self._masker.counts.items()) if n
        }
        result.notes += [
            note.format(count(self._seen[key], "case"))
            for key, note in _NOTES.items()
            if self._seen[key]
        ]


_NOTES = {
    "context": "in {} the input is a list of messages, which ends with the question; for an agent "
    "that takes one message at a time, import with --turns",
    "tools": "in {} tools are checked, so the agent must report its calls",
    "must_mention": "in {} the answer is checked by its key phrases; to check its meaning, give "
    "the suite a `judge`, or import with --match similar",
    "any": "in {} nothing is checked, since the log has no answer to go by; "
    "say in review what is right, as no run passes with such a case approved",
}


def _wording_of(case: GoldenExample) -> Wording:
    if is_message_list(case.input):
        said = [each.get("content") for each in case.input if each["role"] in ("user", "assistant")]
    else:
        said = [turn.input for turn in case.turns] or [case.input]
    *earlier, question = [Reply(each).text for each in said if each] or [""]
    return wording_of(question, earlier)


def describe_logs(result: ImportedLogs, suite: Suite | None) -> Page:
    warning = f"Masking cannot catch {UNCAUGHT}. Read each case before you approve it."
    blocks: list[Block] = [_figures(result), Text(warning, "warn")]
    if result.bad:
        blocks += [Heading(f"Skipped {count(result.bad_records, 'bad record')}"), _faults(result)]
    if result.notes:
        blocks += [Heading("Notes"), Bullets(result.notes)]
    if result.cases:
        blocks += [Heading("Next"), *_next_steps(result, suite)]
    return Page(title="Import from logs", subtitle=result.source, data=result, blocks=blocks)


def _figures(result: ImportedLogs) -> Fields:
    merged = f"{result.conversations:,}, or {result.distinct:,} without near-duplicates"
    rows = [
        ("conversations", merged),
        ("proposed", f"{count(result.cases, 'case')} for {result.destination}"),
    ]
    if result.already_there:
        rows.append(("already there", count(result.already_there, "case")))
    share = f"{_percent(result.traffic_share)} of the conversations, with their near-duplicates"
    if result.tools:
        share += f"; {_percent(result.kind_share)} have the same tools and errors as one of them"
    rows.append(("they stand for", share))
    if result.tools:
        lacking = result.tools_without_case
        covered = f"{len(result.tools) - len(lacking)} of {len(result.tools)} have a case"
        if lacking:
            covered += f"; not {first_few(lacking, 8)}"
        rows.append(("tools", covered))
    masked = ", ".join(f"{number:,} [{name}]" for name, number in result.masked.items())
    rows.append(("masked", masked or "nothing"))
    return Fields(rows)


def _faults(result: ImportedLogs) -> Table:
    places: dict[str, list[str]] = {}
    for each in result.bad:
        place = Path(each.file).name
        if each.line:
            place += f":{each.line}"
        places.setdefault(each.why.partition(":")[0], []).append(place)
    rows = [{"why": why, "where": first_few(where, 5)} for why, where in places.items()]
    return table(rows[:20])


def _next_steps(result: ImportedLogs, suite: Suite | None) -> list[Block]:
    advice = []
    if result.files:
        advice.append(f"Wrote the suite {result.files[0]}.")
    if len(result.files) > 1:
        advice.append(f"Call your agent from {result.files[-1]}.")
    advice.append(
        "The cases stay out of git until you approve them. Review, then record a baseline:"
    )
    where = ""
    if suite:
        where = "".join(f" {shlex.quote(each)}" for each in suite_arguments(suite))
    review = f"goldgate view --serve{where}  # or: goldgate golden review{where}"
    return [Text(" ".join(advice)), Code(f"{review}\ngoldgate baseline update{where}")]


def _percent(share: float) -> str:
    """Round a share, but never to 0% or 100% if it is only near them."""
    if 0 < share < 0.01:
        return "under 1%"
    if 0.99 < share < 1:
        return "over 99%"
    return f"{share:.0%}"
