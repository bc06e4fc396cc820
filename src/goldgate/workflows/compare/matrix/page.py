"""Describe a matrix as a page: the choice, one table of the variants, and quality against cost."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import isclose
from typing import Any

from msgspec.structs import replace

from goldgate.gate.scores import label
from goldgate.plurals import count, first_few
from goldgate.reports.page import (
    Abridged,
    Block,
    Bullets,
    Cell,
    Code,
    Heading,
    Interval,
    Outcome,
    Page,
    Point,
    Scatter,
    Text,
    cell_text,
)
from goldgate.reports.wording import (
    Estimate,
    Row,
    change,
    dollars,
    one_line,
    percent,
    score,
    seconds,
    short_id,
    table,
)
from goldgate.stats.power import FEWEST_PAIRS
from goldgate.store.results import Report
from goldgate.workflows.compare.matrix.ranking import (
    Matrix,
    Measure,
    Result,
    measure_of,
    possible_loss,
    rank,
)
from goldgate.workflows.compare.spending import per_thousand
from goldgate.workflows.forecast import Forecast

Settings = dict[str, Any]
_WORDS = {"cost": ("cheaper", "cheapest"), "latency": ("faster", "fastest")}


def describe_matrix(runs: Sequence[tuple[Settings, Report]], suite: str, tolerance: float) -> Page:
    """Rank the runs. `suite` is the flag with which `goldgate compare` finds them, if any."""
    matrix = rank(runs, tolerance)
    reports = [report for _, report in runs]
    labels = _names([settings for settings, _ in runs])
    names = {report.run: name for report, name in zip(reports, labels, strict=True)}
    gaps = {each.run: "; ".join(each.reasons) for each in reports if each.verdict != "pass"}
    notes = [*_notes(reports, names), *_doubts(matrix, names)]

    blocks: list[Block] = [_table(matrix, names), Abridged([], list(_scatter(matrix, names)))]
    if notes:
        blocks += [Heading("Notes"), Bullets(notes)]
    if matrix.best and not gaps:
        other = _rival(matrix).run
        blocks += [
            Heading("Next"),
            Text(f"See where {names[other]} differs from the best:"),
            Code(f"goldgate compare {matrix.best} {other}{suite}"),
        ]

    reasons = []
    for why in dict.fromkeys(gaps.values()):
        stopped = [names[run] for run in gaps if gaps[run] == why]
        reasons.append(f"{first_few(stopped, 3)}: {why}")
    reasons += _findings(matrix, names)

    def outcomes() -> Iterator[Outcome]:
        for run, name in names.items():
            if run in gaps:
                yield Outcome(name, "error", gaps[run])
            else:
                yield Outcome(name, "passed")

    return Page(
        title=f"Matrix of {count(len(runs), 'variant')} on {count(matrix.cases, 'case')}",
        subtitle=count(matrix.agent_calls, "agent call"),
        data=matrix,
        verdict="inconclusive" if gaps else None,
        reasons=reasons,
        blocks=blocks,
        outcomes=outcomes,
        notes=notes,
        sides=[(names[report.run], report.cases) for report in reports],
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

    def row(name: str, agent_calls: int, judge_calls: int, cost: float | None) -> Row:
        return {
            "variant": name,
            "agent calls": f"{agent_calls:,}",
            "judge calls": f"{judge_calls:,}",
            "cost, at its last run's price a call": dollars(cost),
        }

    rows = []
    for name, due in zip(_names([settings for settings, _ in forecasts]), dues, strict=True):
        rows.append(row(name, due.usual_calls, due.usual_judge_calls, due.usual_cost_usd))
    rows.append(row("all", calls, judged, total))
    size = f"{count(len(dues), 'variant')} on {count(dues[0].cases, 'case')}"
    notes = [*dict.fromkeys(note for due in dues for note in due.notes)]
    remarks: list[Block] = [Heading("Notes"), Bullets(notes)] if notes else []
    return Page(
        title=f"Dry run: {size}. No agent was called.",
        data={"agent_calls": calls, "judge_calls": judged, "cost_usd": total, "variants": variants},
        blocks=[table(rows), *remarks],
    )


def _names(variants: Sequence[Settings]) -> list[str]:
    """Name each variant by the keys that vary, without their sections if that is clear enough."""
    keys = [key for key in variants[0] if len({label(each[key]) for each in variants}) > 1]
    shown = {key: key.rpartition(".")[2] for key in keys}
    if len(set(shown.values())) < len(keys):
        shown = {key: key for key in keys}
    names = []
    for settings in variants:
        names.append(" ".join(f"{shown[key]}={_value(settings[key])}" for key in keys))
    if len(set(names)) < len(names):
        return [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return names


def _value(value: Any) -> str:
    if value is None:
        return "null"
    return short_id(label(value) or "''", 40)


def _ranked(matrix: Matrix) -> list[Result]:
    return sorted(matrix.variants, key=lambda each: (each.run != matrix.best, -(each.score or 0)))


def _variant(matrix: Matrix, run: str) -> Result:
    return next(each for each in matrix.variants if each.run == run)


def _cheaper(matrix: Matrix) -> list[Result]:
    """Return the variants that cost less than the chosen one, the highest score first."""
    if matrix.cheapest is None:
        return []
    by = matrix.cheapest.by
    limit = _variant(matrix, matrix.cheapest.run).price(by) or 0
    priced = [each for each in _ranked(matrix) if each.price(by) is not None]
    return [each for each in priced if (each.price(by) or 0) < limit]


def _rival(matrix: Matrix) -> Result:
    """Return the variant that is most worth a look beside the best."""
    if matrix.cheapest and matrix.cheapest.run != matrix.best:
        return _variant(matrix, matrix.cheapest.run)
    return (_cheaper(matrix) or _ranked(matrix)[1:])[0]


def _findings(matrix: Matrix, names: dict[str, str]) -> Iterator[str]:
    if matrix.best is None:
        return
    best = _variant(matrix, matrix.best)
    which = "variant"
    if not all(each.complete for each in matrix.variants):
        which = "variant that is complete"
    yield f"The best {which} is {names[best.run]}, with a score of {score(best.score)}."
    choice = matrix.cheapest
    if choice is None:
        return

    comparative, superlative = _WORDS[choice.by]
    near = f"shown to be within {score(matrix.tolerance)} of it"
    if choice.run != best.run:
        chosen = _variant(matrix, choice.run)
        yield (
            f"The {superlative} that is {near} is {names[chosen.run]}: "
            f"{_prices(chosen, best, choice.by)}. "
            f"It could be worse by up to {score(choice.possible_loss)}."
        )
    elif _cheaper(matrix):
        yield f"No {comparative} variant is {near} (`gate.regression_alert`)."
    elif any(each.price(choice.by) is None for each in matrix.variants):
        yield f"It is also the {superlative} of those whose {choice.by} is known."
    else:
        yield f"It is also the {superlative}."

    for each in _cheaper(matrix):
        against = each.against_best
        if each.complete and against and round(-against.delta, 9) <= matrix.tolerance:
            yield (
                f"{names[each.run]} is {comparative} ({_prices(each, best, choice.by)}), but could "
                f"be worse by up to {score(possible_loss(against))}. More cases would narrow that."
            )
            break


def _prices(variant: Result, best: Result, by: Measure) -> str:
    if by == "cost":
        own, other = per_thousand(variant.price(by)), per_thousand(best.price(by))
        return f"{own} for 1,000 trials, against {other}"
    own, other = seconds(variant.price(by) or 0), seconds(best.price(by) or 0)
    return f"{own} at p95, against {other}"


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
    """Return the table of variants, the best first, for a terminal and for a wide page."""
    has_pass_rate = any(
        not isclose(each.score or 0, each.pass_rate or 0, abs_tol=1e-5) for each in matrix.variants
    )
    narrow: list[Row] = []
    wide: list[Row] = []
    for result in _ranked(matrix):
        name, standing = names[result.run], _standing(matrix, result)
        figures = _figures(result, has_pass_rate)
        wide.append({"variant": name, "": standing, **figures})
        values: dict[str, Cell] = {"variant": name}
        intervals: dict[str, Cell] = {"variant": standing}
        for title, figure in figures.items():
            if isinstance(figure, str):
                values[title] = figure
                continue
            values[title] = figure.value
            if figure.interval != "-":
                intervals[title] = Text(cell_text(figure.interval), "dim")
        narrow += [values, intervals]
    legend = Text("Under each figure is its 95% interval.", "dim")
    return Abridged([table(narrow), legend], [table(wide)])


def _figures(result: Result, has_pass_rate: bool) -> dict[str, str | Estimate]:
    interval: Cell = "-"
    if result.score is not None:
        low, high = result.score_interval
        text = f"{score(low)} to {score(high)}"
        interval = Interval(text, "dim", low=low, value=result.score, high=high)
    figures: dict[str, str | Estimate] = {"score": Estimate(score(result.score), interval)}
    if has_pass_rate:
        figures["pass rate"] = percent(result.pass_rate)
    figures |= result.estimates()
    against_best = Estimate("-", "-")
    if paired := result.against_best:
        low, high = paired.interval
        against_best = Estimate(change(paired.delta), f"{change(low)} to {change(high)}")
    figures["against the best"] = against_best
    return figures


def _standing(matrix: Matrix, result: Result) -> Text:
    if not result.complete:
        return Text("(incomplete)", "warn")
    if result.run == matrix.best:
        return Text("(best)", "good")
    if matrix.cheapest and matrix.cheapest.run == result.run:
        if _cheaper(matrix):
            return Text("(chosen)", "good")
        _, superlative = _WORDS[matrix.cheapest.by]
        return Text(f"({superlative})", "good")
    if result.against_best and result.against_best.worse:
        return Text("(worse)", "bad")
    return Text("")


def _scatter(matrix: Matrix, names: dict[str, str]) -> Iterator[Block]:
    """Yield the chart. Its marked points are the frontier: no other is as good for less."""
    by = measure_of(matrix.variants)
    placed = []
    left_out = []
    for each in _ranked(matrix):
        price = each.price(by)
        if not each.complete or each.score is None or price is None:
            left_out.append(names[each.run])
        elif by == "cost":
            placed.append(Point(names[each.run], price * 1000, each.score, each.score_interval))
        else:
            placed.append(Point(names[each.run], price, each.score, each.score_interval))
    if len(placed) < 2:
        return

    def is_beaten(point: Point) -> bool:
        as_good = [other for other in placed if other.x <= point.x and other.y >= point.y]
        return any(other.x < point.x or other.y > point.y for other in as_good)

    points = [replace(point, marked=not is_beaten(point)) for point in placed]
    yield Heading(f"Quality against {by}")
    yield Scatter("USD for 1,000 trials" if by == "cost" else "p95 latency (s)", "score", points)
    legend = "The line joins the variants that no other beats. Bars are 95% intervals."
    if left_out:
        legend += f" Not drawn, as incomplete or of unknown {by}: {first_few(left_out, 6)}."
    yield Text(legend, "dim")
