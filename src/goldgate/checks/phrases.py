"""The checks `must_mention`, `must_not_mention` and `answers` look for phrases."""

import re

from goldgate.checks.grader import Grader, undecided, whole_text
from goldgate.checks.reading import as_read, unescaped
from goldgate.checks.values import as_texts, naming_parts, shorten
from goldgate.checks.words import find_answer, fold, fold_further, mentions, on_one_line
from goldgate.plurals import first_few
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.suite import Suite
from goldgate.system.files.json import strings_in
from goldgate.traces.transcript import agent_messages

_LETTER_OR_NUMBER = r"\w|-?\d[\d.,]*"


def must_mention(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, phrases: list[str]) -> CheckResult:
        missing = _missing(reply, phrases)
        if not missing:
            return CheckResult(1.0, True, "")
        share_found = (len(phrases) - len(missing)) / len(phrases)
        result = CheckResult(share_found, False, f"missing: {_listed(missing)}")
        return naming_parts(result, missing)

    return Grader(check, as_texts)


def must_not_mention(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, phrases: list[str]) -> CheckResult:
        # A later message takes nothing back, so all that the agent said counts.
        unsaid = _missing(reply, phrases)
        for remark in reply.remarks:
            if remark.role == "assistant":
                unsaid = _missing(Reply(remark.content), unsaid)
        said = [phrase for phrase in phrases if phrase not in unsaid]
        if said:
            places = [
                at
                for at, message in enumerate(agent_messages(reply))
                if _missing(Reply(message), said) != said
            ]
            reason = f"mentioned: {_listed(said)}"
            result = CheckResult(0.0, False, reason, details={"said": places})
            if whole_text(reply):  # To lack some of the text is a failure of its own.
                return naming_parts(result, [*said, None])
            return naming_parts(result, said)
        if reply.output is None:
            return undecided("the reply has no output to look through")
        return CheckResult(1.0, True, "")

    return Grader(check, as_texts, pass_needs=whole_text, failure_needs=None)


def answers(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, accepted: list[str]) -> CheckResult:
        written = reply.text
        read = as_read(written)
        found = find_answer(read, accepted)
        if found is None and read != written:
            # An answer may stand in a link's address, but a letter or a number there is chance.
            longer = [each for each in accepted if not re.fullmatch(_LETTER_OR_NUMBER, each)]
            found = find_answer(written, longer)
        if found is None:
            return CheckResult(0.0, False, f"none of these is there: {_listed(accepted)}")
        return CheckResult(1.0, True, "")

    return Grader(check, as_texts)


def _missing(reply: Reply, phrases: list[str]) -> list[str]:
    """Return the phrases that are in the reply neither as it is written nor as a person reads it.

    The cheapest reading comes first, since it finds most phrases.
    """
    text = reply.text
    written = text
    if not isinstance(reply.output, str) and "\\" in text:
        # The escapes in a JSON value's text could hide a phrase that one of its strings holds.
        written = "\0".join([text, *strings_in(reply.output)])
    missing = _absent_from(written, phrases)
    if not missing:
        return missing

    without_escapes = unescaped(text)
    if without_escapes != text:
        missing = _absent_from(without_escapes, missing)

    read = on_one_line(fold_further(as_read(text)))
    still_missing = []
    for phrase in missing:
        # A phrase of marks alone, such as a dash, asks about those very marks.
        has_words = any(character.isalnum() for character in phrase)
        if not has_words or not mentions(read, fold_further(phrase)):
            still_missing.append(phrase)
    return still_missing


def _absent_from(text: str, phrases: list[str]) -> list[str]:
    folded = fold(text)
    return [phrase for phrase in phrases if not mentions(folded, fold(phrase))]


def _listed(phrases: list[str]) -> str:
    return first_few(phrases, 20, shorten)
