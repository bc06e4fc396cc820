"""Put the gate's reasons into the words that a run's report keeps."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from goldgate.gate import reasons
from goldgate.gate.findings import Loosened, Regression, SliceChange
from goldgate.gate.reasons import Advice, Grounds, Reason
from goldgate.gate.scores import slice_name
from goldgate.gate.slices import COST, LATENCY, TOKENS
from goldgate.gate.verdict import Decision
from goldgate.plurals import count, digits_apart, first_few, format_change
from goldgate.system.layout import in_ci

_FIGURES = {COST: "cost", TOKENS: "use of tokens", LATENCY: "time", "new_tools": "tools"}
_BREACHES = {
    "tools.forbid": "made a forbidden call",
    "tools.only": "called a tool that `only` does not list",
    "tools.before": "skipped a call that must come first",
}
_UPDATE = "`goldgate baseline update`"


def fill_in_words(decision: Decision) -> None:
    """Write the fields of the decision's findings that are text."""
    if findings := decision.findings:
        for regression, grounds in zip(findings.regressions, decision.grounds, strict=True):
            regression.explanation = _explanation(grounds)
        findings.summary = summarize_changes(
            [_regression(each) for each in findings.regressions],
            [_change(each) for each in findings.improvements],
        )
    if found := decision.sensitivity:
        found.summary = _sensitivity(found.decline, found.unguarded, decision.advice)


def sentence(remark: Reason | str) -> str:
    """Return a warning or a note as a whole sentence."""
    if isinstance(remark, str):
        return remark
    text = clause(remark)
    if text.startswith("gate."):
        return f"{text}."
    return f"{text[0].upper()}{text[1:]}."


def clause(reason: Reason) -> str:
    """Return a reason as it stands in a headline, with no capital and no full stop."""
    for family in (_measured, _unmeasured, _regressed, _breached, _baseline, _replay, _control):
        if text := family(reason):
            return text
    raise TypeError(f"there are no words for {reason!r}")


def _measured(reason: Reason) -> str | None:
    match reason:
        case reasons.CasesPassed(passed, cases):
            return f"{passed:,} of {count(cases, 'case')} passed"
        case reasons.CasesFailed(failed, cases):
            return f"{failed:,} of {count(cases, 'case')} failed"
        case reasons.EveryCasePassed(some_ungraded):
            return "every graded case passed" if some_ungraded else "every case passed"
        case reasons.FloorsMet():
            return "the floors are met"
        case reasons.Miss(metric, value, floor, rounds):
            digits = digits_apart(value, floor)
            name = metric.replace("_", " ")
            text = f"{name} {value:.{digits}f} is under the minimum of {floor:.{digits}f}"
            if rounds > 1:
                text += f", on the mean of {rounds} rounds"
            return text
    return None


def _unmeasured(reason: Reason) -> str | None:
    match reason:
        case reasons.Stopped(why) if in_ci():
            return why  # The trials that `--resume` needs are gone with the runner.
        case reasons.Stopped(why):
            return f"{why}; add --resume to go on"
        case reasons.StoppedEarlier(trials):
            return (
                f"the outputs' own run stopped with {count(trials, 'trial')} due; "
                "resume it, then give its id to `regrade --run`"
            )
        case reasons.Ungraded(trials, error, tolerated):
            text = f"{count(trials, 'trial')} could not be graded"
            if error:
                text += f": {error:.400}"
            if tolerated:
                text += " (within gate.max_ungraded)"
            return text
        case reasons.Unsettled(cases):
            return f"{count(len(cases), 'new failure')} could not be retried ({_some(cases)})"
        case reasons.Outage(cases, in_agents_service=True):
            return (
                f"the agent answered HTTP 500 in {_cases(cases)} and not when it was asked again, "
                "which is an outage or a crash on first asking; run again to tell which"
            )
        case reasons.Outage(cases):
            return (
                f"the errors in {_cases(cases)} read like an outage and did not come back after a "
                "pause, so other trials count in their place"
            )
        case reasons.DoubtfulCases(why):
            return why
        case reasons.SettingUnused(setting, None):
            return f"this run has no baseline, so gate.{setting} does not apply"
        case reasons.SettingUnused(setting, baseline):
            return (
                f"baseline {baseline} does not record the {_figure(setting)}, so gate.{setting} "
                f"cannot be kept; have the agent report it and run {_UPDATE}, or drop the setting"
            )
        case reasons.SettingUnmeasured("new_tools"):
            return "gate.new_tools cannot be kept, as the agent reported no tool calls"
        case reasons.SettingUnmeasured(setting, 0):
            return f"gate.{setting} cannot be kept, as the {_figure(setting)} is unknown"
        case reasons.SettingUnmeasured(setting, known, cases, is_kept_in_part):
            kept = "is kept in part" if is_kept_in_part else "cannot be kept"
            part = f"only {known:,} of {count(cases, 'case')}"
            return f"gate.{setting} {kept}, as the {_figure(setting)} is known for {part}"
        case reasons.OtherMachine():
            return (
                "the baseline's times are from another machine, so they are not compared. "
                "Give machines that are alike the same GOLDGATE_MACHINE"
            )
    return None


def _regressed(reason: Reason) -> str | None:
    match reason:
        case reasons.NoRegression(baseline, has_unconfirmed):
            noun = "confirmed regression" if has_unconfirmed else "regression"
            return f"no {noun} against baseline {baseline}"
        case reasons.Broke():
            return _breakage(reason)
        case reasons.ChecksDropped(drops, held):
            text = first_few([_change(drop, "dropped ") for drop in drops], 3)
            if held:
                text += f", while {first_few(held, 3)} held"
            return text
        case reasons.SliceDropped(drop):
            return _change(drop, "dropped ")
        case reasons.MoreSlicesDropped(slices):
            return f"{count(slices, 'more slice')} dropped"
        case reasons.Crashed(cases):
            return f"the agent had errors in {_cases(cases)}, where the baseline had none"
        case reasons.Mended(results, result):
            named = [f"{each.case} passed {each.passes} of {each.trials}" for each in results]
            state = {True: "mended", False: "not mended", None: "not shown to be mended"}[result]
            verb = "is" if len(results) == 1 else "are"
            return f"{count(len(results), 'case')} {verb} {state} ({first_few(named, 3)})"
        case reasons.Better(cases):
            return f"{_cases(cases)} did better than the baseline, which does not guard that gain"
    return None


def _breached(reason: Reason) -> str | None:
    match reason:
        case reasons.Breach(key, cases, "never_fail"):
            return f"`{key}` must never fail, and did in {_cases(cases)}"
        case reasons.Breach(key, cases, "new"):
            return f"the agent {_BREACHES[key]} in {_cases(cases)}, which the baseline never did"
        case reasons.Breach(key, cases):
            return (
                f"the agent {_BREACHES[key]} in {_cases(cases)}. "
                f"`gate.never_fail: [{key}]` fails the build for any"
            )
        case reasons.BreachUnknown(key, cases):
            return f"`{key}` must never fail, and is unknown for {_some(cases)}"
        case reasons.NeverFailMisnamed(case, key):
            return f"the `never_fail` of {case} names `{key:.60}`, which the case does not check"
        case reasons.NewTools(tools):
            named = [f"{tool.name} (in {first_few(tool.cases, 3)})" for tool in tools]
            called = count(len(tools), "tool")
            return f"the agent called {called} that the baseline never did: {_some(named)}"
        case reasons.Rise(increase, past_limit):
            times = f"{increase.ratio:.3g}" if increase.ratio < 100 else f"{increase.ratio:,.0f}"
            text = f"the {_FIGURES[increase.metric]} rose to {times} times the baseline's"
            if past_limit is not None:
                text += f", past gate.max_increase.{increase.metric} of {past_limit:g}"
            elif not increase.confirmed:
                text += ", which chance could still explain"
            return text
    return None


def _baseline(reason: Reason) -> str | None:
    match reason:
        case reasons.StandardLoosened(changes, setting_values):
            return _loosened(changes, setting_values)
        case reasons.CheckRevised(check, cases):
            return (
                f"goldgate's check `{check}` changed since the baseline was recorded, and "
                f"{_cases(cases)} failed it anew; look at them, then record the baseline again "
                f"with {_UPDATE}"
            )
        case reasons.NothingGuarded(baseline):
            return (
                f"nothing passed in baseline {baseline}, so it guards nothing; mend the agent, "
                f"then run {_UPDATE}"
            )
        case reasons.TooFewCompared(compared, size, noun):
            return (
                f"only {compared:,} of the baseline's {count(size, noun)} can be compared; "
                f"if that was meant, run {_UPDATE}"
            )
        case reasons.NoRetries(why, None):
            cause = "the outputs are recorded" if why == "recorded" else "gate.confirm is false"
            rule = "the trials at hand count, and every drop of score past the alert fails"
            return f"{cause}, so {rule}"
        case reasons.NoRetries(_, int(recorded)):
            return (
                f"the outputs of {count(recorded, 'case')} are recorded, so their trials at hand "
                "count, and a slice of only such cases fails on any drop past the alert"
            )
        case reasons.Renamed(old_ids):
            names = [f"{old} -> {new}" for new, old in old_ids.items()]
            return f"known by their content under another id: {_some(names)}"
        case reasons.NewChecks(checks, False):
            return (
                f"the baseline lacks {_quoted(checks)} in its present form, so those cases are not "
                "compared with it. One that used to pass is broken if it never does"
            )
        case reasons.NewChecks(checks):
            return (
                f"the baseline lacks {_quoted(checks)} in its present form. Cases are compared by "
                "their other checks, and one is broken if it never passes a new check"
            )
        case reasons.NewChecksFlaky(checks, cases):
            return (
                f"the new {_quoted(checks)} fails at times in {_cases(cases)}. The baseline cannot "
                "tell whether that is worse; `gate.never_fail` fails the build for any such failure"
            )
        case reasons.AggregatesOnly(baseline):
            return (
                f"baseline {baseline} has only aggregate scores, so noise cannot be told from "
                f"breakage, and every drop past the alert fails. {_UPDATE} records each case"
            )
        case reasons.AggregatesUnused("agent", names):
            return f"no case names the agents {', '.join(names)}"
        case reasons.AggregatesUnused(_, names):
            return (
                f"its scores for the skills {_some(names)} were not compared, since no case of "
                "their agents has them. `goldgate golden label` gives cases their skills"
            )
        case reasons.SkillsDropped(drops):
            fell = _some([_change(drop, "dropped ") for drop in drops])
            return f"the {fell}. `gate.by: [agent, skill]` fails the build for that"
    return None


def _replay(reason: Reason) -> str | None:
    match reason:
        case reasons.Replayed(untouched, cases):
            return f"{untouched:,} of {count(cases, 'case')} replayed"
        case reasons.MovesApart():
            return (
                "a slice's drop or gain is measured on its live cases alone, or on its replayed "
                "ones, so that neither kind dilutes the other"
            )
        case reasons.TimeNotReplayed():
            return (
                "gate.max_increase.latency_s is not kept for the replayed cases, which waited for "
                "no model. `goldgate run --live` measures them"
            )
    return None


def _control(reason: Reason) -> str | None:
    match reason:
        case reasons.ChangeBroke(cases, commit):
            return f"your change broke {_cases(cases)}, which the old code at {commit} passes"
        case reasons.OldCodeDoesBetter(commit, pairs, old, new):
            return (
                f"your change does worse: of {count(pairs, 'fresh pair')} of trials, the old code "
                f"at {commit} passed {old:,} and today's {new:,}"
            )
        case reasons.OldCodeFailsToo(cases, commit, explains_all=True):
            return (
                f"the old code fails too, at {commit}, on {_cases(cases)}; suspect the provider, "
                "or a deployed service or an installed library, which the control cannot see"
            )
        case reasons.OldCodeFailsToo(cases):
            return f"the old code fails too, on {_cases(cases)}"
        case reasons.PairsAlike(commit, pairs, old, new):
            return (
                f"the control does not tell today's code from that at {commit}: of "
                f"{count(pairs, 'fresh pair')} of trials, the old code passed {old:,} and today's "
                f"{new:,}; the run may have been unlucky, so run it again"
            )
        case reasons.WithoutControl(failures):
            causes = "; ".join(clause(each) for each in failures)
            return f"without the control, the run fails: {causes}"
    return None


def _breakage(broke: reasons.Broke) -> str:
    parts = []
    if broke.cases:
        parts.append(f"{count(broke.cases, 'case')} broke")
    if broke.by_new_check:
        parts.append(f"{count(broke.by_new_check, 'case')} failed a new check")
    if broke.new_or_edited:
        parts.append(f"{count(broke.new_or_edited, 'new or edited case')} failed")
    if broke.not_retried:
        parts.append(f"and {broke.not_retried:,} more failed without being retried")
    return ", ".join(parts)


def _loosened(changes: Sequence[Loosened], setting_values: Mapping[str, tuple[Any, Any]]) -> str:
    if changes[0].kind == "baseline":
        names = [change.name for change in changes]
        return (
            f"this branch weakens the baseline that it is held against ({_some(names)}), "
            "which a reviewer must approve"
        )
    return f"{changes_in_words(changes, setting_values)}; if that was meant, run `goldgate accept`"


def changes_in_words(
    changes: Sequence[Loosened], setting_values: Mapping[str, tuple[Any, Any]]
) -> str:
    """Word changes of one kind to the cases, the checks or the gate."""
    names = [change.name for change in changes]
    if changes[0].kind == "gate":
        names = [_setting_change(name, *setting_values[name]) for name in names]
    noun, verb = {
        "case_removed": ("case", "edited" if changes[0].edited else "removed"),
        "check_removed": ("check", "removed"),
        "check_changed": ("check", "changed"),
        "gate": ("gate setting", "loosened"),
    }[changes[0].kind]
    were = "was" if len(names) == 1 else "were"
    return f"{count(len(names), noun)} {were} {verb} since the baseline ({_some(names)})"


def _setting_change(name: str, old: Any, new: Any) -> str:
    before, now = json.dumps(old, ensure_ascii=False), json.dumps(new, ensure_ascii=False)
    return f"{name} from {before} to {now}"


def _explanation(grounds: Grounds) -> str:
    odds = f"odds of {_odds(grounds.evidence)} to 1"
    short = f"{odds}, and it takes {_odds(grounds.bar)}"
    return {
        "broken": f"{grounds.broken} of its cases broke",
        "exact": "the same recorded replies score lower, so chance has no part in it",
        "proven": f"too large a drop for chance ({odds})",
        "threshold": "past the alert; there were no further trials to tell it from noise",
        "score_held": "its score held, and the trials at hand do not confirm this",
        "chance": "an unchanged agent often drops this much by chance",
        "moot": f"left open, since the build fails anyway ({short})",
        "undecided": f"still within chance after {count(grounds.rounds, 'round')} ({short})",
    }[grounds.kind]


def _sensitivity(decline: float | None, unguarded: Sequence[str], advice: Advice | None) -> str:
    text = "This pass could have missed even a large fall in all pass rates"
    if decline:
        fall = f"an even fall of {decline:.0%} in all pass rates"
        text = f"This pass would catch {fall} four times in five"
    if unguarded:
        text += f", but not the loss of {count(len(unguarded), 'case')} ({first_few(unguarded, 3)})"
    if advice:
        way = {
            "alert": f"`gate.regression_alert: {advice.amount:g}`",
            "trials": f"`goldgate baseline extend --trials {advice.amount:g}`",
            "cases": "twice as many cases",
        }[advice.way]
        text += f"; {way} would bring it down to {advice.decline:.0%}"
    return f"{text}."


def _regression(regression: Regression) -> str:
    if regression.confirmed:
        return f"{_change(regression)} ({regression.severity})"
    return f"{_change(regression)} ({regression.severity}, not confirmed)"


def _change(change: SliceChange, verb: str = "") -> str:
    name = slice_name((change.field, change.value))
    if change.metric == "pass_rate":
        name += " pass rate"
    return f"{name} {verb}{format_change(change.baseline, change.current)}"


def _odds(evidence: float) -> str:
    return "over a million" if evidence > 1e6 else f"{int(evidence):,}"


def _figure(setting: str) -> str:
    return _FIGURES[setting.removeprefix("max_increase.")]


def _cases(ids: Sequence[str]) -> str:
    return f"{count(len(ids), 'case')} ({_some(ids)})"


def _some(names: Sequence[str]) -> str:
    return first_few(names, 5)


def _quoted(checks: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in checks)


def summarize_changes(regressions: Sequence[str], improvements: Sequence[str]) -> str:
    """Return one sentence on the changes, each of which is given in words."""
    parts = []
    for noun, changes in (("regression", regressions), ("improvement", improvements)):
        shown = list(changes[:5])
        if len(changes) > 5:
            shown.append("...")
        if changes:
            parts.append(f"{count(len(changes), noun)}: {', '.join(shown)}")
    if not parts:
        return "No regressions and no improvements."
    return "; ".join(parts) + "."
