"""The results of `blame` and of `--mutate`, as pages."""

from collections.abc import Iterator

from goldgate.plurals import count, first_few
from goldgate.records import Verdict
from goldgate.reports.page import (
    Block,
    Bullets,
    Code,
    Fields,
    Heading,
    Outcome,
    Page,
    Text,
)
from goldgate.reports.text import plain_text
from goldgate.reports.wording import Row, one_line, table
from goldgate.workflows.causes.findings import (
    Blame,
    Culprit,
    Hunk,
    Mutant,
    Mutation,
    Search,
    Unexplained,
)

_MOST_CASES = 8
_BRIEFLY = {
    "old_code_fails": "the old code fails too",
    "passes_today": "today's code passes",
    "cannot_tell": "goldgate cannot tell",
    "not_reached": "the search was stopped",
}


def describe_blame(result: Blame) -> Page:
    """The culprits come last, which is what stays in view on a terminal."""
    blocks = [*_notes(result)]
    for each in result.unexplained:
        blocks += [Heading(f"No culprit for {_cases(each.cases)}"), Text(_why(each, result.good))]
    for culprit in result.culprits:
        blocks += _culprit(culprit)
    found = sum(len(culprit.cases) for culprit in result.culprits)
    total = found + sum(len(each.cases) for each in result.unexplained)
    title = (
        f"Blame: {count(len(result.culprits), 'culprit')} for {found:,} of {count(total, 'case')}"
    )
    reasons = [result.stopped] if result.stopped else []
    if not result.culprits:
        title = f"Blame: no culprit for {count(total, 'case')}"
        reasons = reasons or [*dict.fromkeys(_BRIEFLY[each.reason] for each in result.unexplained)]
    return Page(
        title=title,
        subtitle=f"{count(result.commits, 'commit')} since {result.good[:9]}, {_spent(result)}",
        data=result,
        verdict="inconclusive" if reasons else None,
        reasons=reasons,
        blocks=blocks,
        outcomes=lambda: _blame_outcomes(result),
        notes=result.notes,
    )


def _why(each: Unexplained, good: str) -> str:
    return {
        "old_code_fails": (
            f"The old code fails too, at {good[:9]}. So the cause is older, or outside git, where "
            "blame cannot see it: the provider, a deployed service, an installed library or an "
            "ignored file."
        ),
        "passes_today": "Today's code passes in a checkout. It is flaky, or has been mended since.",
        "cannot_tell": f"goldgate cannot tell: {each.detail}",
        "not_reached": "The search was stopped first.",
    }[each.reason]


def _name(culprit: Culprit) -> str:
    if culprit.candidates:
        return f"One of the commits {first_few([each[:9] for each in culprit.candidates], 6)}"
    if culprit.commit is None:
        return "Your uncommitted edits"
    return f'Commit {culprit.commit[:9]}, "{one_line(culprit.subject, 60)}",'


def _culprit(culprit: Culprit) -> Iterator[Block]:
    yield Heading(f"{_name(culprit)} broke {count(len(culprit.cases), 'case')}")
    chance = "over 0.99" if culprit.probability > 0.99 else f"{culprit.probability:.2f}"
    if culprit.candidates:
        chance += " each; some do not run, so they cannot be told apart"
    yield Fields(
        [
            ("cases", first_few(culprit.cases, _MOST_CASES)),
            ("probability", chance),
            ("reverted", _confirmation(culprit)),
        ]
    )
    for hunk in culprit.hunks:
        yield from (Text(f"{_place(hunk)}:", "bad"), Code(hunk.diff))


def _confirmation(culprit: Culprit) -> Text:
    if not culprit.hunks:
        return Text("not tried, as no hunk stood out", "warn")
    if not culprit.confirmed:
        return Text("not confirmed: this breaks the old code, but reverting showed nothing", "warn")
    text = f"{culprit.cases[0]} passes again"
    if culprit.reverted_with:
        others = _places(culprit.reverted_with)
        text += f", with {others} reverted too, so that it runs"
    if culprit.fixes_today is False:
        return Text(f"{text}, but not in today's code: a later change breaks it as well", "warn")
    if culprit.fixes_today is None:
        return Text(f"{text}; later changes keep this from being tried in today's code", "good")
    return Text(text, "good")


def _place(where: Hunk | Mutant) -> str:
    return f"{where.file}:{where.line}"


def _places(hunks: list[Hunk]) -> str:
    return first_few([_place(hunk) for hunk in hunks], 3)


def _cases(ids: list[str]) -> str:
    if len(ids) <= 3:
        return first_few(ids, 3)
    return f"{count(len(ids), 'case')}: {first_few(ids, 3)}"


def _blame_outcomes(result: Blame) -> Iterator[Outcome]:
    for culprit in result.culprits:
        message = f"{_name(culprit)} broke it"
        if culprit.hunks:
            message += f" at {_places(culprit.hunks)}"
        details = plain_text([*_culprit(culprit)])
        for case in culprit.cases:
            yield Outcome(case, "failed", message, details)
    for each in result.unexplained:
        yield from (Outcome(case, "error", _why(each, result.good)) for case in each.cases)


def describe_mutation(result: Mutation, *, check: bool) -> Page:
    """With `check`, a rule that no case guards fails."""
    mutants = result.mutants
    missed = [mutant for mutant in mutants if mutant.caught is False]
    unjudged = sum(mutant.caught is None for mutant in mutants)
    rows: list[Row] = [
        {"rule": _place(each), "caught by": _catch(each), "text": one_line(each.text, 60)}
        for each in mutants
    ]
    blocks: list[Block] = [table(rows)]
    if len(missed) == len(mutants):
        warning = "Warning: no deletion made any difference. Does the agent read this file?"
        blocks.insert(0, Text(warning, "warn"))
    problems = [
        f"{_place(each)}: {one_line(each.problem, 200)}" for each in mutants if each.problem
    ]
    if problems:
        blocks += [Heading("The agent does not run without these rules"), Bullets(problems)]
    blocks += _notes(result)
    if missed:
        blocks.append(Heading("Add a case for each rule that matters"))
    for mutant in missed:
        blocks += [Text(f"{_place(mutant)}:"), Code(mutant.command or "")]
    verdict: Verdict | None = "pass" if check else None
    reasons = []
    if check and missed:
        verdict, reasons = "fail", [f"no case guards {count(len(missed), 'rule')}"]
    elif unjudged:
        verdict = "inconclusive"
        reasons = [result.stopped or f"{count(unjudged, 'rule')} could not be judged"]
    return Page(
        title=f"{len(missed):,} of {count(len(mutants), 'rule')} can go with no case failing",
        subtitle=f"{count(result.cases, 'passing case')}, {_spent(result)}",
        data=result,
        verdict=verdict,
        reasons=reasons,
        blocks=blocks,
        outcomes=lambda: (_mutant_outcome(each, check) for each in mutants),
        notes=result.notes,
    )


def _catch(mutant: Mutant) -> Text:
    if mutant.caught:
        return Text(first_few(mutant.cases, 1), "good")
    if mutant.problem:
        return Text("does not run", "warn")
    if mutant.caught is None:
        return Text("unknown", "warn")
    return Text("no case", "bad")


def _mutant_outcome(mutant: Mutant, check: bool) -> Outcome:
    name = f"{_place(mutant)} {one_line(mutant.text, 80)}"
    if mutant.caught is None:
        return Outcome(name, "error", "this rule could not be judged", mutant.problem or "")
    if mutant.caught:
        return Outcome(name, "passed")
    message = "no case guards this rule"
    return Outcome(name, "failed" if check else "skipped", message, mutant.command or "")


def _notes(result: Search) -> list[Block]:
    return [Heading("Notes"), Bullets(result.notes)] if result.notes else []


def _spent(result: Search) -> str:
    calls = count(result.agent_calls, "agent call")
    costs = [usage.cost_usd for usage in (result.usage, result.grading_usage) if usage]
    total = sum(each or 0 for each in costs)
    if None in costs or not total:
        return calls
    return f"{calls}, ${total:,.4f}"
