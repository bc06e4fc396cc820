"""Everything that a run needs, checked before the first call is made."""

import time
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import msgspec

from goldgate.agents.build import Agents
from goldgate.baselines.files import Baseline, BaselineFolder
from goldgate.baselines.reference import attach
from goldgate.checks.graders import Graders
from goldgate.datasets.cases import GoldenSet
from goldgate.engine.fingerprint import fingerprint, has_same_filters, refuse_if_changed
from goldgate.engine.options import RunOptions
from goldgate.engine.provenance import Declared, declared_prompts, other_suite
from goldgate.engine.roster import Roster, select
from goldgate.errors import InputError
from goldgate.gate.scores import STANDARD_FIELDS, Reference, slice_fields
from goldgate.records import GoldenExample
from goldgate.store.database import TRIAL_BITS, RunStore, run_files, storage_errors
from goldgate.suite.spec import GateSpec, Suite
from goldgate.system.git import WorkTree, inspect_work_tree
from goldgate.system.redaction import protect_environment


class Start(msgspec.Struct):
    """Stored once a run's cases are, and so what makes it a run that can be resumed."""

    purpose: str
    timestamp: str
    fingerprint: dict[str, str]


@dataclass
class Session:
    suite: Suite
    options: RunOptions
    settings: GateSpec
    graders: Graders
    agents: Agents
    roster: Roster
    tree: WorkTree
    declared: Declared
    baseline: Baseline | None
    reference: Reference | None
    dataset_version: str | None
    notes: list[str]
    store: RunStore | None = None
    resumed: bool = False
    skipped_earlier: int = 0
    """For a regrade, the trials that were still due when the outputs' own run stopped."""

    @property
    def trials(self) -> int:
        return self.options.trials or self.suite.trials


@asynccontextmanager
async def open_session(
    suite: Suite, options: RunOptions, *, stored: bool = True
) -> AsyncIterator[Session]:
    """Read the cases and the baseline. A run that is refused before any trial leaves no trace."""
    protect_environment()
    _check_limits(suite, options)
    _check_outputs(suite, options)
    async with AsyncExitStack() as stack:
        graders, agents = Graders(suite, options.checks), Agents(suite, options.agent)
        stack.push_async_callback(graders.close)
        stack.push_async_callback(agents.close)
        golden = GoldenSet(suite, graders) if options.cases is None else None
        cases: Iterable[GoldenExample] = golden if golden is not None else options.cases or ()
        baseline = _choose_baseline(suite, options)
        store = _reopen(suite, options, stack) if stored and options.resume else None
        resumed = store is not None
        if stored and not store:
            store = _create(suite, stack)
        roster = Roster(slice_fields(suite.gate.by), store)
        rows = roster.enrol(select(cases, options.only, options.keep))
        if store and not resumed:
            store.add_cases(rows)
        else:
            deque(rows, maxlen=0)
        _check_slices(suite, options, roster)
        own = [*options.outputs, *(suite.folder / n for n in (suite.baselines, suite.reports) if n)]
        yield Session(
            suite,
            options,
            _settings(suite, options, golden),
            graders,
            agents,
            roster,
            inspect_work_tree(
                suite.folder, [p for p in own if p.resolve() != suite.folder.resolve()]
            ),
            declared_prompts(suite),
            baseline,
            attach(roster.scores, baseline) if baseline else None,
            golden.version if golden else None,
            [
                *other_suite(None if options.baseline else baseline, suite),
                *(golden.notes if golden else ()),
            ],
            store,
            resumed,
        )


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def begin(session: Session) -> Start:
    """Mark the run as started, or make sure that the one to resume is still the same run."""
    store = session.store
    assert store
    parts = fingerprint(session.suite, session.options, session.tree)
    parts["the golden set"] = session.roster.digest()
    parts |= {f"the prompt {name}": value for name, value in session.declared.hashes.items()}
    if session.resumed:
        start: Start = store.get("start", Start)
        refuse_if_changed(store.id, start.fingerprint, parts)
        store.forget("report")
        return start
    start = Start(session.options.purpose, timestamp(), parts)
    store.put("start", start)
    return start


def _check_limits(suite: Suite, options: RunOptions) -> None:
    for name, value in (("trials", options.trials), ("concurrency", options.concurrency)):
        if value is not None and value < 1:
            raise InputError(f"{name} is {value}", "give 1 or more")
    if (options.trials or suite.trials) >= 1 << TRIAL_BITS:
        raise InputError("that is over a million trials of each case", "ask for fewer")


def _check_outputs(suite: Suite, options: RunOptions) -> None:
    for path in options.outputs:
        target = path.resolve()
        is_baseline = target.parent == (suite.folder / suite.baselines).resolve() and (
            target.name == "current.json" or target.match("v[0-9]*.json")
        )
        if is_baseline or target in (each.resolve() for each in suite.dataset_paths):
            what = "a baseline" if is_baseline else "the golden set"
            raise InputError(f"-o would write a report over {what}", "name another file", path)


def _check_slices(suite: Suite, options: RunOptions, roster: Roster) -> None:
    """A misspelt field would silently gate nothing."""
    if options.only or (options.keep and not options.gated):
        return
    for index, field in enumerate(roster.fields):
        if field not in STANDARD_FIELDS and all(c.labels[index] is None for c in roster.scores):
            fix = (
                "use agent, skill, scenario, category, difficulty, or a key of the cases' metadata"
            )
            raise suite.place(InputError(f"no case has the field `{field}`", fix), "gate", "by")


def _choose_baseline(suite: Suite, options: RunOptions) -> Baseline | None:
    folder = BaselineFolder(suite.folder / suite.baselines)
    named = folder.find(options.baseline) if options.baseline else None
    return None if options.only or not options.gated else named or folder.current()


def _settings(suite: Suite, options: RunOptions, golden: GoldenSet | None) -> GateSpec:
    written = suite.written.data.get("gate") or {}
    defaults = golden.gate_defaults if golden else {}
    changes = {key: value for key, value in defaults.items() if key not in written}
    if options.only or not options.gated:
        changes |= {"minimum_score": None, "minimum_pass_rate": None}
    return msgspec.structs.replace(suite.gate, **changes)


def _create(suite: Suite, stack: AsyncExitStack) -> RunStore:
    if files := run_files(suite.path):
        with RunStore.open(files[-1]):
            pass  # Refuses a store that a newer goldgate has written to.
    store = RunStore.create(suite.path)

    def close(kind: type[BaseException] | None, *_: object) -> None:
        refused = kind is not None and issubclass(kind, InputError) and not store.has_trials()
        store.discard() if refused else store.close()

    stack.push(close)
    stack.enter_context(storage_errors(store.path))
    return store


def _reopen(suite: Suite, options: RunOptions, stack: AsyncExitStack) -> RunStore | None:
    """The latest run of this kind, preferably with the same `--only`."""
    chosen = None
    for path in reversed(run_files(suite.path)):
        with RunStore.open(path) as candidate:
            start = candidate.get("start", Start)
        if start and start.purpose == options.purpose:
            chosen = chosen or path
            if has_same_filters(start.fingerprint, options):
                chosen = path
                break
    if chosen is None:
        return None
    store = stack.enter_context(RunStore.open(chosen))
    store.claim()
    return store
