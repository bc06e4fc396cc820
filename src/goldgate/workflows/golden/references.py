"""Whether a case agrees with itself: its known-good output must pass its other checks."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from goldgate.cases.cases import Entry
from goldgate.cases.folders import read_body
from goldgate.checks.graders import Graders
from goldgate.checks.words import fold, mentions
from goldgate.errors import InputError, Unavailable
from goldgate.records import GoldenExample, Reply
from goldgate.suite.check_keys import ANY_OF, CHECK_KEYS
from goldgate.suite.suite import Suite
from goldgate.system.user_code import EventLoop

# The modules whose checks need nothing but the reply's text: no model, trace or clock.
TEXT_CHECKS = frozenset(
    name
    for name, key in CHECK_KEYS.items()
    if key.home in ("phrases", "exact", "patterns", "numbers", "structured")
)


@contextmanager
def open_graders(suite: Suite) -> Iterator[tuple[Graders, EventLoop]]:
    """Yield the suite's built-in checks, and a loop to run them on. No user's code is loaded."""
    graders = Graders(suite, import_own=False)
    with closing(EventLoop()) as loop:
        try:
            yield graders, loop
        finally:
            loop.run(graders.close())


async def conflicts(graders: Graders, entry: Entry) -> list[InputError]:
    """Return the checks of a case that is in the set which its own output fails."""
    file = entry.pair and entry.pair.output
    found = await conflicts_of(graders, entry.case, read_body(file) if file else None)
    return [error.at(file, 1) if file else error for error in found]


async def conflicts_of(
    graders: Graders, case: GoldenExample, output: str | None = None
) -> list[InputError]:
    """Without `output`, the value of `equals` or `reference` is the known-good output."""
    found = []
    of_text = TEXT_CHECKS | {ANY_OF} if graders.has_groups else TEXT_CHECKS
    for expected, given in [
        *((turn.expected, None) for turn in case.turns),
        (case.expected, output),
    ]:
        checks = {
            name: value
            for name, value in expected.items()
            if of_text.issuperset(graders.names_in({name: value})) and name not in case.must_fail
        }
        found += _opposed(checks.get("must_mention"), checks.get("must_not_mention"))
        good = given or checks.pop("equals", None) or expected.get("reference")
        if good is None or not checks or (not given and "reference" in case.must_fail):
            continue
        fix = "correct the output or the check"
        try:
            results = await graders.grade(case, checks, Reply(good))
        except Unavailable as error:
            found.append(InputError(f"its reference output cannot be graded: {error}", fix))
            continue
        found += [
            InputError(f"its reference output fails `{result.name}`: {result.reason}", fix)
            for result in results
            if not result.passed
        ]
    return found


def _opposed(wanted: object, forbidden: object) -> list[InputError]:
    if not isinstance(wanted, list) or not isinstance(forbidden, list):
        return []
    return [
        InputError(f"it must mention `{one}` and must not mention `{other}`", "remove one of them")
        for one in wanted
        for other in forbidden
        if mentions(fold(str(one)), fold(str(other)))
    ]
