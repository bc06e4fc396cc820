"""Pair two sides, and say what the test found."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import msgspec

from goldgate.errors import InputError
from goldgate.plurals import count
from goldgate.reports.page import (
    Abridged,
    Block,
    Cell,
    Fields,
    Heading,
    Link,
    Page,
    Stat,
    Stats,
    Table,
    Text,
    Tone,
)
from goldgate.reports.wording import (
    Estimate,
    Row,
    change,
    p_value,
    percent,
    rate_estimate,
    score,
    short_id,
    some_of,
    table,
)
from goldgate.stats.intervals import wilson_interval
from goldgate.stats.paired import Paired, compare_scores
from goldgate.workflows.compare.sides import Side
from goldgate.workflows.compare.spending import Spent

_MOST_SHOWN = 20_000
_LEAST_KEPT_S = 0.01  # A baseline keeps any shorter time as this one.
_TESTS = {"mcnemar": "exact McNemar test", "wilcoxon": "Wilcoxon signed-rank test"}
_LEFT_OUT = {
    "only_in_a": "only in A",
    "only_in_b": "only in B",
    "changed": "edited",
    "ungraded": "ungraded",
}


def describe_comparison(a: Side, b: Side, *, with_cases: bool = False) -> Page:
    """Describe B against A. `with_cases` is for HTML, which sets their answers side by side."""
    if not (a.has_cases and b.has_cases):
        return _describe_aggregates(a, b)
    left_out = _left_out(a, b)
    edited = set(left_out["changed"])
    shared = {
        key: value for key, value in a.scores.items() if key in b.scores and key not in edited
    }
    if not shared:
        raise _nothing_shared(a, b, left_out)
    result = compare_scores(shared, b.scores)
    blocks: list[Block] = [_figures(result), Heading("Sides"), _sides(a, b, result)]
    least_s = 0.0
    if a.cases is None or b.cases is None:
        least_s = _LEAST_KEPT_S
    spent = a.ledger.spent(shared, least_s), b.ledger.spent(shared, least_s)
    blocks += _spending(a, b, spent)
    if result.better or result.worse:
        moved = Abridged([*_moved(a, b, result, 5)], [*_moved(a, b, result, 1000)])
        blocks += [Heading("Cases that moved"), moved]
    blocks += [*_repeats(a, b), Abridged([*_classes(a, b, 8)], [*_classes(a, b, 1000)])]
    blocks += _left_out_blocks(left_out)
    sides = {
        "a": _side_data(a, result.a, result, spent[0]),
        "b": _side_data(b, result.b, result, spent[1]),
    }
    data = {"schema": 1, **msgspec.structs.asdict(result), **left_out, "sides": sides}
    page = Page(title=_title(result), reasons=[*_findings(result)], data=data, blocks=blocks)
    if not with_cases:
        return page
    ids = dict.fromkeys(islice(chain(result.worse, result.better, shared), _MOST_SHOWN))
    return replace(page, sides=[("A", a.shown_cases(b, ids)), ("B", b.shown_cases(a, ids))])


def _spending(a: Side, b: Side, spent: tuple[Spent, Spent]) -> Iterator[Block]:
    models = [some_of(side.provenance.models, 3) or "-" for side in (a, b)]
    if spent == (Spent(), Spent()) and models == ["-", "-"]:
        return
    yield Heading("Cost, latency and models")
    yield table(
        {"": letter, **each.estimates(), "models": named}
        for letter, each, named in zip("AB", spent, models, strict=True)
    )
    machines = {side.provenance.machine for side in (a, b)}
    if len(machines - {None}) > 1:
        yield Text("The two sides' times are from different machines.", "dim")


def _describe_aggregates(a: Side, b: Side) -> Page:
    shared = sorted(a.aggregates.keys() & b.aggregates, key=lambda key: (key[0], key[1] or ""))
    bare = (b if a.has_cases else a).name
    if not shared:
        cause = f"{bare} has only scores by agent, and the other side has none of its agents"
        raise InputError(cause, "compare it with a run or a baseline of the same agents")
    moves = [(*key, a.aggregates[key], b.aggregates[key]) for key in shared]
    rows = []
    for agent, skill, old, new in moves:
        name = f"{agent} / {skill}" if skill else agent
        rows.append({"agent / skill": short_id(name), **_scores(old, new)})
    blocks: list[Block] = [Fields([("A", a.name), ("B", b.name)]), table(rows)]
    left_out = {
        name: sorted(" / ".join(filter(None, key)) for key in one.aggregates.keys() - shared)
        for name, one in (("only_in_a", a), ("only_in_b", b))
    }
    data = {
        "schema": 1,
        "test": None,
        "scores": [
            {"agent": agent, "skill": skill, "a": old, "b": new, "delta": round(new - old, 9)}
            for agent, skill, old, new in moves
        ],
        **left_out,
        "sides": {"a": {"name": a.name}, "b": {"name": b.name}},
    }
    reason = f"No case can be paired, so nothing is tested: {bare} has only aggregate scores."
    blocks += _left_out_blocks(left_out)
    return Page(title="B against A, by agent", reasons=[reason], data=data, blocks=blocks)


def _left_out_blocks(left_out: dict[str, list[str]]) -> list[Block]:
    rows = []
    for why, ids in left_out.items():
        if ids:
            rows.append((f"{_LEFT_OUT[why]} ({len(ids):,})", some_of(ids)))
    if not rows:
        return []
    return [Heading("Left out"), Fields(rows)]


def _side_data(side: Side, mean: float, result: Paired, spent: Spent) -> dict[str, object]:
    interval = _wilson(mean, result.n) if result.test == "mcnemar" else None
    return {
        "name": side.name,
        "pass_rate_interval": interval,
        "repeats": side.repeats,
        "classes": side.classes,
        "models": side.provenance.models,
        **msgspec.structs.asdict(spent),
    }


def _wilson(rate: float, cases: int) -> tuple[float, float]:
    return wilson_interval(round(rate * cases), cases)


def _left_out(a: Side, b: Side) -> dict[str, list[str]]:
    in_a, in_b = (side.scores.keys() | side.ungraded for side in (a, b))
    edited = {key for key, hashes in a.hashes.items() if b.hashes.get(key, hashes) != hashes}
    return {
        "only_in_a": sorted(in_a - in_b),
        "only_in_b": sorted(in_b - in_a),
        "changed": sorted(edited),
        "ungraded": sorted((in_a & in_b & (a.ungraded | b.ungraded)) - edited),
    }


def _nothing_shared(a: Side, b: Side, left_out: dict[str, list[str]]) -> InputError:
    if left_out["changed"] or left_out["ungraded"]:
        cause = f"each case that {a.name} and {b.name} have in common is edited or ungraded"
        return InputError(cause, "run both on the same cases; `goldgate regrade` updates a run")
    ids = f"A has {some_of(left_out['only_in_a'], 2)}, and B {some_of(left_out['only_in_b'], 2)}"
    return InputError(f"{a.name} and {b.name} have no id in common", f"compare one set; {ids}")


def _title(result: Paired) -> str:
    if not result.significant:
        return "No significant difference between A and B"
    # Ranks and means can disagree: many small gains beside a few large losses.
    if result.delta * (len(result.better) - len(result.worse)) <= 0:
        return "B differs from A, for better and for worse"
    return f"B is {'better' if result.delta > 0 else 'worse'} than A"


def _findings(result: Paired) -> Iterator[str]:
    moved = f"{len(result.better):,} got better and {len(result.worse):,} worse"
    p = p_value(result.p_value)
    p = f"p {p.replace('<', '< ')}" if p.startswith("<") else f"p = {p}"
    yield f"Of {count(result.n, 'case')}, {moved} ({_TESTS[result.test]}, {p})."
    if result.detectable is not None:
        least = _amount(result, result.detectable).removeprefix("+")
        yield (
            f"That does not make them equal: this many cases would show a change of {least} "
            "four times in five, and can easily miss a smaller one."
        )
    elif not result.significant:
        yield "These are too few cases to show any difference; it takes at least 6."


def _amount(result: Paired, delta: float) -> str:
    if result.test == "wilcoxon":
        return change(delta)
    decimals = 1 if result.n <= 2000 else 2
    return f"{delta * 100:+.{decimals}f} points"


def _figures(result: Paired) -> Stats:
    low, high = (_amount(result, end) for end in result.interval)
    interval = f"95% interval {low.removesuffix(' points')} to {high.removesuffix(' points')}"
    stats = [
        Stat("B - A", _amount(result, result.delta), interval),
        Stat("p-value", p_value(result.p_value), "two-sided"),
    ]
    if (size := result.effect_size) is not None:
        stats.append(Stat("effect size", f"{size:+.2f}", "Cohen's d for pairs"))
    return Stats(stats)


def _sides(a: Side, b: Side, result: Paired) -> Table:
    rows = []
    for letter, side, mean in (("A", a, result.a), ("B", b, result.b)):
        row: dict[str, Cell | Estimate] = {"": letter}
        if result.test == "wilcoxon":
            row["mean score"] = score(mean)
        else:
            row["passed"] = f"{round(mean * result.n):,}"
            row["pass rate"] = rate_estimate(mean, _wilson(mean, result.n))
        row["source"] = side.name
        rows.append(row)
    return table(rows)


def _moved(a: Side, b: Side, result: Paired, limit: int) -> Iterator[Block]:
    ids = [*result.worse[:limit], *result.better[:limit]]
    yield table(
        {"case": Link(key, to={"case": key}), **_scores(a.scores[key], b.scores[key])}
        for key in ids
    )
    if more := len(result.worse) + len(result.better) - len(ids):
        yield Text(f"{more:,} more moved; the JSON lists them all.", "dim")


def _scores(old: float, new: float) -> Row:
    tone: Tone = "dim"
    if new > old:
        tone = "good"
    elif new < old:
        tone = "bad"
    return {"A": score(old), "B": score(new), "change": Text(change(new - old), tone)}


def _repeats(a: Side, b: Side) -> Iterator[Block]:
    """Yield pass@k and pass^k, for the largest k that both runs have."""
    in_b = {repeat.k: repeat for repeat in b.repeats}
    shared = [repeat for repeat in a.repeats if repeat.k in in_b]
    if not shared:
        return
    old = shared[-1]
    new = in_b[old.k]
    rates = {
        f"pass@{old.k} (one passes)": (old.pass_at_k, new.pass_at_k),
        f"pass^{old.k} (all pass)": (old.pass_hat_k, new.pass_hat_k),
    }
    yield Heading("Repeated trials")
    yield table({"": name, "A": percent(x), "B": percent(y)} for name, (x, y) in rates.items())


def _classes(a: Side, b: Side, limit: int) -> Iterator[Block]:
    in_b = {each.name: each.f1 for each in b.classes}
    moved = [each for each in a.classes if in_b.get(each.name, each.f1) != each.f1]
    if not moved:
        return
    moved.sort(key=lambda each: -abs(in_b[each.name] - each.f1))
    yield Heading("Classes whose F1 moved most" if len(moved) > limit else "Classes whose F1 moved")
    yield table(
        {"class": short_id(each.name), **_scores(each.f1, in_b[each.name])}
        for each in moved[:limit]
    )
