"""A matrix as a page: the choice, one table of the variants, and quality against cost."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from goldgate.gate.scores import label
from goldgate.plurals import count, first_few
from goldgate.reports.page import (
    Abridged,
    Block,
    Bullets,
    Code,
    Heading,
    Interval,
    Outcome,
    Page,
    Point,
    Scatter,
    Table,
    Text,
    cell_text,
)
from goldgate.reports.wording import change, dollars, one_line, percent, score, seconds
from goldgate.stats.power import FEWEST_PAIRS
from goldgate.store.results import Report
from goldgate.workflows.compare.matrix.ranking import Matrix, Result, rank
from goldgate.workflows.compare.spending import COLUMNS, per_thousand
from goldgate.workflows.forecast import Forecast

Settings = dict[str, Any]


def describe_matrix(runs: Sequence[tuple[Settings, Report]], suite: str) -> Page:
    """`suite` is the flag with which `goldgate compare` finds the runs, where it needs one."""
    matrix = rank(runs)
    names = dict(zip((r.run for _, r in runs), _names([each for each, _ in runs]), strict=True))
    gaps = {r.run: "; ".join(r.reasons) for _, r in runs if r.verdict != "pass"}
    notes = [*_notes([report for _, report in runs], names), *_doubts(matrix, names)]
    blocks: list[Block] = [_table(matrix, names), Abridged([], [*_scatter(matrix, names)])]
    blocks += [Heading("Notes"), Bullets(notes)] if notes else []
    ranked = sorted(matrix.variants, key=lambda each: (each.run != matrix.best, -(each.score or 0)))
    if matrix.best and not gaps:
        chosen = matrix.cheapest.run if matrix.cheapest else matrix.best
        other = ranked[1].run if chosen == matrix.best else chosen
        blocks += [
            Heading("Next"),
            Text(f"See where {names[other]} differs from the best:"),
            Code(f"goldgate compare {matrix.best} {other}{suite}"),
        ]

    def outcomes() -> Iterator[Outcome]:
        for run, name in names.items():
            yield Outcome(name, "error", gaps[run]) if run in gaps else Outcome(name, "passed")

    stopped = [
        f"{first_few([names[run] for run in gaps if gaps[run] == why], 3)}: {why}"
        for why in dict.fromkeys(gaps.values())
    ]
    return Page(
        title=f"Matrix of {count(len(runs), 'variant')} on {count(matrix.cases, 'case')}",
        subtitle=count(matrix.agent_calls, "agent call"),
        data=matrix,
        verdict="inconclusive" if gaps else None,
        reasons=[*stopped, *_findings(matrix, names, " that is complete" * bool(gaps))],
        blocks=blocks,
        outcomes=outcomes,
        notes=notes,
        sides=[(names[report.run], report.cases) for _, report in runs],
    )


def describe_forecasts(forecasts: Sequence[tuple[Settings, Forecast]]) -> Page:
    dues = [due for _, due in forecasts]
    costs = [due.usual_cost_usd for due in dues if due.usual_cost_usd is not None]
    calls, judged = sum(d.usual_calls for d in dues), sum(d.usual_judge_calls for d in dues)
    total = sum(costs) if len(costs) == len(dues) else None
    variants = [
        {
            "settings": settings,
            "agent_calls": due.usual_calls,
            "judge_calls": due.usual_judge_calls,
            "cost_usd": due.usual_cost_usd,
        }
        for settings, due in forecasts
    ]
    rows = [
        [name, f"{due.usual_calls:,}", f"{due.usual_judge_calls:,}", dollars(due.usual_cost_usd)]
        for name, due in zip(_names([each for each, _ in forecasts]), dues, strict=True)
    ]
    rows.append(["all", f"{calls:,}", f"{judged:,}", dollars(total)])
    columns = ["variant", "agent calls", "judge calls", "cost, at its last run's price a call"]
    size = f"{count(len(dues), 'variant')} on {count(dues[0].cases, 'case')}"
    notes = [*dict.fromkeys(note for due in dues for note in due.notes)]
    remarks: list[Block] = [Heading("Notes"), Bullets(notes)] if notes else []
    return Page(
        title=f"Dry run: {size}. No agent was called.",
        data={"agent_calls": calls, "judge_calls": judged, "cost_usd": total, "variants": variants},
        blocks=[Table(columns, rows), *remarks],
    )


def _names(variants: Sequence[Settings]) -> list[str]:
    """By the keys that vary, without the sections that they are in, where that tells them apart."""
    keys = [key for key in variants[0] if len({label(each[key]) for each in variants}) > 1]
    short = [key.rpartition(".")[2] for key in keys]
    shown = dict(zip(keys, short if len({*short}) == len(keys) else keys, strict=True))
    names = [
        " ".join(
            f"{shown[key]}={one_line(label(each[key]) or _blank(each[key]), 40)}" for key in keys
        )
        for each in variants
    ]
    if len({*names}) < len(names):
        return [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return names


def _blank(value: Any) -> str:
    return "null" if value is None else "''"


def _findings(matrix: Matrix, names: dict[str, str], among: str) -> Iterator[str]:
    by_run = {each.run: each for each in matrix.variants}
    if matrix.best is None:
        return
    best = by_run[matrix.best]
    yield f"The best variant{among} is {names[best.run]}, with a score of {score(best.score)}."
    if (choice := matrix.cheapest) is None:
        return
    word = "cheapest" if choice.by == "cost" else "fastest"
    if choice.run == best.run:
        yield f"It is also the {word} that is not shown to be worse."
        return
    chosen = by_run[choice.run]
    prices = [
        per_thousand(each.cost_per_trial_usd)
        if choice.by == "cost"
        else seconds(each.latency_p95_s or 0)
        for each in (chosen, best)
    ]
    unit = "for 1,000 trials" if choice.by == "cost" else "at p95"
    yield (
        f"The {word} that is not shown to be worse is {names[chosen.run]}: {prices[0]} {unit}, "
        f"against {prices[1]}. It could still be worse by up to {score(choice.possible_loss)}."
    )


def _notes(reports: Sequence[Report], names: dict[str, str]) -> Iterator[str]:
    for note in dict.fromkeys(note for report in reports for note in report.notes):
        which = [names[report.run] for report in reports if note in report.notes]
        yield note if len(which) == len(reports) else f"{first_few(which, 3)}: {note}"
    for report in reports:
        trials = (trial for case in report.cases for trial in case.trials)
        errors = Counter(t.error for t in trials if t.error and t.score == 0 and not t.replied)
        for commonest, _ in errors.most_common(1):
            failed = f"{count(errors.total(), 'trial')} ended in an error"
            yield f"{names[report.run]}: {failed}, such as {one_line(commonest, 200)}"


def _doubts(matrix: Matrix, names: dict[str, str]) -> Iterator[str]:
    complete = [each for each in matrix.variants if each.complete]
    if unknown := [names[each.run] for each in complete if each.cost_per_trial_usd is None]:
        which = "every variant" if len(unknown) == len(complete) else first_few(unknown, 3)
        yield (
            f"The cost of {which} is unknown, and plays no part in the choice. An agent reports it "
            "as `usage`, and the suite's `prices` gives a model's price."
        )
    if matrix.cases < FEWEST_PAIRS:
        yield f"It takes at least {FEWEST_PAIRS} cases to show that any variant is worse."


def _table(matrix: Matrix, names: dict[str, str]) -> Abridged:
    """The best first. A terminal has room for the intervals only on a line of their own."""
    columns = ["variant", "score", "95% interval", "pass rate", *COLUMNS]
    columns += ["against the best", "95% interval", ""]
    ranked = sorted(matrix.variants, key=lambda each: (each.run != matrix.best, -(each.score or 0)))
    rows = [_row(matrix, each, names[each.run]) for each in ranked]
    alike = all(each.score == each.pass_rate for each in ranked)
    # Each column of the narrow table, with what stands under it.
    pairs = [(0, 10), (1, 2), *([] if alike else [(3, None)]), (4, 5), (6, 7), (8, 9)]
    narrow: list[list[str | Text]] = []
    for row in rows:
        below = [cell_text(row[at]) if at else "" for _, at in pairs[1:]]
        narrow.append([row[at] for at, _ in pairs])
        narrow.append([row[10], *(Text("" if text == "-" else text, "dim") for text in below)])
    legend = Text("Under each figure is its 95% interval.", "dim")
    order = [at for pair in pairs for at in pair if at is not None]
    wide = Table([columns[at] for at in order], [[row[at] for at in order] for row in rows])
    return Abridged([Table([columns[at] for at, _ in pairs], narrow), legend], [wide])


def _row(matrix: Matrix, result: Result, name: str) -> list[str | Text]:
    low, high = result.score_interval
    interval: str | Text = "-"
    if result.score is not None:
        text = f"{score(low)} to {score(high)}"
        interval = Interval(text, "dim", low=low, value=result.score, high=high)
    against = result.against_best
    standing = Text("")
    if not result.complete:
        standing = Text("(incomplete)", "warn")
    elif result.run == matrix.best:
        standing = Text("(best)", "good")
    elif against and against.worse:
        standing = Text("(worse)", "bad")
    elif matrix.cheapest and matrix.cheapest.run == result.run:
        standing = Text("(cheapest)" if matrix.cheapest.by == "cost" else "(fastest)", "good")
    return [
        name,
        score(result.score),
        interval,
        percent(result.pass_rate),
        *result.cells(),
        change(against.delta) if against else "-",
        " to ".join(map(change, against.interval)) if against else "-",
        standing,
    ]


def _scatter(matrix: Matrix, names: dict[str, str]) -> Iterator[Block]:
    """The marked points are the frontier: no other variant is as good for less."""
    by_cost = any(each.cost_per_trial_usd for each in matrix.variants if each.complete)
    placed = [
        (each, x, each.score)
        for each in matrix.variants
        if each.complete and each.score is not None
        if (x := each.cost_per_trial_usd if by_cost else each.latency_p95_s) is not None
    ]
    points = [
        Point(
            names[each.run],
            x * 1000 if by_cost else x,
            y,
            each.score_interval,
            not any(x2 <= x and y2 >= y and (x2, y2) != (x, y) for _, x2, y2 in placed),
        )
        for each, x, y in placed
    ]
    if len(points) > 1:
        yield Heading(f"Quality against {'cost' if by_cost else 'latency'}")
        yield Scatter("USD for 1,000 trials" if by_cost else "p95 latency (s)", "score", points)
