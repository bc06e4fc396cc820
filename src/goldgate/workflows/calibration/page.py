"""A calibration as a page."""

from goldgate.checks.values import shorten
from goldgate.records import Reply
from goldgate.reports.page import Block, Detail, Fields, Heading, Page, Table, Text
from goldgate.reports.wording import some_of, table
from goldgate.workflows.calibration.agreement import Interval
from goldgate.workflows.calibration.measure import Calibration, Disagreement


def describe_calibration(result: Calibration, shown: int) -> Page:
    """`shown` is how many disagreements of each kind to spell out. The JSON has them all."""
    blocks: list[Block] = [_measures(result)]
    if result.unlabelled:
        blocks.append(Text(f"Rows left out for having no verdict: {result.unlabelled}", "dim"))
    if result.disputed:
        cases = some_of(result.disputed)
        blocks.append(Text(f"Verdicts left out because their reviewers disagree: {cases}", "warn"))
    for title, check in (("False passes", True), ("False fails", False)):
        rows = [row for row in result.disagreements if row.check is check]
        if rows and shown:
            blocks += [Heading(title), *map(_detail, rows[:shown])]
            if len(rows) > shown:
                blocks.append(Text(f"and {len(rows) - shown} more; see --show N", "dim"))
    reasons = []
    if result.ungraded:
        ungraded = f"{result.ungraded} of the rows could not be graded"
        reasons = [f"{ungraded}; --resume asks just those again", *result.errors]
    return Page(
        title=f"`{result.check}` against people's verdicts",
        subtitle=", ".join(filter(None, [result.file, f"{result.n:,} rows", result.grader])),
        data=result,
        verdict="inconclusive" if result.ungraded else None,
        reasons=reasons,
        blocks=blocks,
    )


def _measures(result: Calibration) -> Table:
    agreed = result.n - result.false_pass - result.false_fail
    rejected = result.n - result.human_passes
    measures = [
        (
            "agreement",
            _figures(result.agreement, result.agreement_interval),
            f"{agreed:,} of {result.n:,}",
        ),
        ("Cohen's kappa", _figures(result.kappa, result.kappa_interval), ""),
        (
            "false passes",
            _figures(result.false_pass_rate, result.false_pass_interval),
            f"{result.false_pass:,} of the {rejected:,} that people rejected",
        ),
        (
            "false fails",
            _figures(result.false_fail_rate, result.false_fail_interval),
            f"{result.false_fail:,} of the {result.human_passes:,} that people accepted",
        ),
    ]
    return table(
        {"measure": name, "value": value, "95% interval": interval, "rows": rows}
        for name, (value, interval), rows in measures
    )


def _figures(value: float | None, interval: Interval | None) -> list[str]:
    if value is None or interval is None:
        return ["n/a", ""]
    return [f"{value:.3f}", f"{interval[0]:.3f} to {interval[1]:.3f}"]


def _detail(row: Disagreement) -> Detail:
    values = {"input": row.input, "expected": row.expected, "output": row.output}
    texts = {name: " ".join(Reply(value).text.split()) for name, value in values.items()}
    texts["reason"] = row.reason
    fields = [(name, shorten(text, 240)) for name, text in texts.items() if text]
    return Detail(row.id, Text(f"line {row.line}", "dim"), [Fields(fields)])
