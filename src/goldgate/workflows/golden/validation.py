"""`golden validate`: every problem of a golden set, in one pass."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from goldgate.cases.cases import Entry, GoldenSet
from goldgate.cases.editing import curating, save
from goldgate.cases.tables import split_sheet
from goldgate.checks.graders import Graders
from goldgate.errors import InputError, suggest
from goldgate.plurals import count
from goldgate.records import GoldenExample
from goldgate.reports.page import Block, Bullets, Heading, Outcome, Page, Text
from goldgate.suite.suite import Suite
from goldgate.system.files.json import digest
from goldgate.system.processes import folders_locked
from goldgate.workflows.golden.metadata import MetadataEdit, Miscount
from goldgate.workflows.golden.references import conflicts

_SHOWN = 100


class Problem(Struct, frozen=True):
    file: str
    line: int
    message: str
    fix: str = ""

    def __str__(self) -> str:
        text = f"{self.file}:{self.line}: {self.message}"
        if self.fix:
            text += f"\nfix: {self.fix}"
        return text


class Validation(Struct):
    cases: int = 0
    pending: int = 0
    proposed: int = 0
    rejected: int = 0
    version: str | None = None
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)


async def validate_set(suite: Suite, *, fix: bool = False) -> Validation:
    """Check the set without calling an agent or a model.

    With `fix`, counts in the metadata are corrected.
    """
    for path in suite.dataset_paths:
        if not split_sheet(path)[0].exists():
            error = InputError(f"there is no file or folder {path}", "check the path")
            raise suite.place(error, "dataset")
    graders = Graders(suite)
    try:
        validator = _Validator(suite, graders)
        await validator.check_cases()
        validator.check_metadata(fix)
    finally:
        await graders.close()
    return validator.result


def describe_validation(result: Validation) -> Page:
    blocks: list[Block] = []
    for title, items in (
        ("Problems", result.problems),
        ("Warnings", result.warnings),
        ("Corrected", result.fixed),
    ):
        if items:
            blocks += [Heading(title), Bullets([str(item) for item in items[:_SHOWN]])]
        if len(items) > _SHOWN:
            blocks.append(Text(f"and {len(items) - _SHOWN:,} more; --format json lists all", "dim"))
    reviews = [(status, getattr(result, status)) for status in ("proposed", "pending", "rejected")]
    found = count(len(result.problems), "problem") if result.problems else "no problems"
    outcomes = [
        Outcome(f"{each.file}:{each.line}", "failed", each.message, str(each))
        for each in result.problems
    ]
    return Page(
        title="Golden set" + (f" {result.version}" if result.version else ""),
        data=result,
        verdict="fail" if result.problems else "pass",
        reasons=[f"{count(result.cases, 'case')}, {found}"],
        subtitle=", ".join(f"{number:,} {status}" for status, number in reviews if number),
        blocks=blocks,
        outcomes=lambda: outcomes or [Outcome("golden set", "passed")],
        notes=result.warnings,
    )


def check_agent(suite: Suite, case: GoldenExample) -> None:
    """Refuse a case that none of the suite's agents would answer."""
    if suite.agents and not suite.agent and case.agent not in suite.agents:
        cause = f"the suite has no agent `{case.agent}`" if case.agent else "it names no agent"
        raise InputError(cause, suggest(case.agent or "", suite.agents))


class _Validator:
    def __init__(self, suite: Suite, graders: Graders) -> None:
        self.result = Validation()
        self._suite = suite
        self._graders = graders
        self._golden = GoldenSet(suite, graders)
        self._problems: dict[Problem, None] = {}
        self._inputs: dict[str, tuple[str, str, str]] = {}

    async def check_cases(self) -> None:
        for entry in self._golden.entries(self._report):
            self.result.cases += 1
            status = entry.status
            self.result.pending += status == "pending"
            self.result.proposed += status == "proposed"
            self.result.rejected += status == "rejected"
            if status == "rejected":
                continue
            if status != "proposed" and self._golden.awaits_check(entry.case):
                warning = f"case `{entry.case.id}` has only a placeholder, so no run can pass"
                self.result.warnings.append(f"{entry.file}:{entry.line}: {warning}")
            errors = [*await conflicts(self._graders, entry), *self._faults(entry)]
            for error in errors:
                placed = error.at(entry.file, entry.line)
                cause = f"case `{entry.case.id}`: {error.cause}"
                self._report(InputError(cause, error.fix, placed.file, placed.line))
        if not self.result.cases and not self._problems:
            fix = "add one with `goldgate golden add`"
            place = next(iter(self._suite.dataset_paths), self._suite.path)
            self._report(InputError("there are no cases", fix, place))
        self.result.warnings[:0] = [*self._golden.doubts, *self._golden.notes]

    def check_metadata(self, fix: bool) -> None:
        for root in self._golden.folders:
            try:
                if fix:
                    self._correct(root)
                with folders_locked([root], shared=True):
                    miscounts = list(MetadataEdit(self._suite, root).miscounts(strict=True))
                for each in miscounts:
                    cause = f"{_name(each)} is {_written(each)}, but the cases give {each.actual}"
                    self._report(each.metadata.error(each.keys, cause, _fix_for(each)))
            except InputError as error:
                self._report(error)
        try:
            self.result.version = self._golden.version
            self._golden.gate_defaults  # noqa: B018 (reading them checks them)
        except InputError as error:
            self._report(error)
        self.result.problems = sorted(self._problems, key=lambda each: (each.file, each.line))

    def _correct(self, root: Path) -> None:
        with curating(self._suite):
            edit = MetadataEdit(self._suite, root)
            if miscounts := list(edit.miscounts(strict=True)):
                edit.update(strict=True)
                save(edit.texts)
        self.result.fixed += [
            f"{each.metadata.file}: {_name(each)} was {_written(each)}, and is now {each.actual}"
            for each in miscounts
        ]

    def _faults(self, entry: Entry) -> Iterator[InputError]:
        case = entry.case
        try:
            check_agent(self._suite, case)
        except InputError as error:
            yield error
        said = digest([case.agent, _even(case.input), [_even(turn.input) for turn in case.turns]])
        asked = digest([case.expected, [turn.expected for turn in case.turns]])
        setting = digest([case.metadata, case.must_fail])
        first, first_asked, first_setting = self._inputs.setdefault(said, (case.id, asked, setting))
        agent = self._suite.agents.get(case.agent or "") or self._suite.agent
        if first == case.id or (agent and agent.recorded):  # Recorded replies go by id.
            return
        # A case that pins the stored reply to another repeats that one's input on purpose,
        # and a proposal may be the better of the two.
        is_taken = entry.review and (entry.review.from_case == first or entry.review.is_proposal)
        if asked != first_asked and setting == first_setting and not is_taken:
            cause = f"it is a duplicate of `{first}` with different expectations"
            yield InputError(cause, "merge their checks into one case, or remove one")
        else:
            how = "" if asked == first_asked else ", with other expectations"
            warning = f"case `{case.id}` has the same input as `{first}`{how}"
            self.result.warnings.append(f"{entry.file}:{entry.line}: {warning}")

    def _report(self, error: InputError) -> None:
        file = str(error.file or self._suite.path)
        self._problems[Problem(file, error.line or 1, error.cause, error.fix)] = None


def _even(input: Any) -> Any:
    return input.strip() if isinstance(input, str) else input


def _name(miscount: Miscount) -> str:
    return f"`{'.'.join(map(str, miscount.keys))}`"


def _written(miscount: Miscount) -> str:
    return "missing" if miscount.written is None else f"{miscount.written!r:.30}"


def _fix_for(miscount: Miscount) -> str:
    fix = "run `goldgate golden validate --fix`"
    kind = str(miscount.keys[0]).removesuffix("_coverage")
    if kind == "statistics":
        return fix
    return f"give each case its `{kind}`, or {fix}"
