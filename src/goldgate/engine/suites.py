"""Turn a suite, and the options of one run, into a plan."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from goldgate.agents.kinds import agents_of
from goldgate.agents.python import FunctionAgent
from goldgate.baselines.files import ACCEPTED, CURRENT, Baseline, BaselineFolder
from goldgate.baselines.provenance import declared_prompts, other_suite, this_machine
from goldgate.baselines.standard import Standard
from goldgate.cases.cases import GoldenSet
from goldgate.checks.grader import Grader
from goldgate.checks.graders import Graders
from goldgate.engine.executor import Executor
from goldgate.engine.plan import Diagnose, MakePolicy, Origin, Plan, measure
from goldgate.engine.resume import fingerprint, input_files
from goldgate.engine.subsets import NothingToRun, Subset, passes_filters, select
from goldgate.engine.trials import TrialRunner
from goldgate.errors import InputError, suggest
from goldgate.gate.guards import check_of
from goldgate.gate.mending import MendingGate
from goldgate.gate.policy import Gate, Policy
from goldgate.gate.reference import Reference
from goldgate.gate.scores import (
    STANDARD_FIELDS,
    CaseScores,
    checks_of,
    field_value,
    label,
    slice_fields,
)
from goldgate.records import GoldenExample
from goldgate.store.queries import latest_run
from goldgate.suite.settings import parse_override, read_env_file
from goldgate.suite.spec import GateSpec
from goldgate.suite.suite import Suite, is_python_suite, read_suite, with_overrides
from goldgate.system.git import inspect_work_tree
from goldgate.system.importing import own_modules
from goldgate.system.layout import RunFolder
from goldgate.system.redaction import MASK, is_secret_name, redact
from goldgate.system.user_code import environment_defaults

if TYPE_CHECKING:
    from goldgate.engine.runners.cases import CasesOfTests


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """These are the ways in which one run may differ from its suite."""

    trials: int | None = None
    concurrency: int | None = None
    only: Sequence[str] = ()
    """These are `FIELD=VALUE` filters. Values of one field add up, and all fields must match."""
    subset: Subset | None = None
    gated: bool = True
    """A run that is not gated only measures. It has no baseline, floors or retries."""
    baseline: str | None = None
    agent: Callable[..., Any] | None = None
    """This function is called in place of the suite's agents."""
    in_worker: bool = False
    """This runs the suite's own code in a worker process, and not in the caller's."""
    cluster: str | None = None
    outputs: Sequence[Path] = ()
    """The caller writes these files, so they do not count as changes to the work tree."""
    diagnose: Diagnose | None = None
    """This explains a run that does not pass."""
    dry_run: bool = False
    """The plan will only be forecast, so no test may be run in order to list it."""
    live: bool = False
    """In a suite with `replay`, this makes every trial live."""
    is_new_baseline: bool = False
    """The run's trials will replace the baseline, so its cases owe nothing to that."""


class Cases(Protocol):
    """These are a suite's cases: a golden set, or the project's own tests."""

    notes: list[str]

    def __iter__(self) -> Iterator[GoldenExample]: ...

    @property
    def doubts(self) -> list[str]: ...

    @property
    def version(self) -> str | None: ...

    @property
    def gate_defaults(self) -> dict[str, Any]: ...


def read_suite_here(path: Path, overrides: Sequence[str] = (), *, calls_here: bool = True) -> Suite:
    """Read a suite for the command line, and apply its `--set` flags.

    A Python suite is imported in a worker. If this process calls no agent, keys may be missing.
    """
    changes = dict(map(parse_override, overrides))
    if not is_python_suite(path):
        return read_suite(path, changes, need_secrets=calls_here)
    from goldgate.engine.worker import import_suite_in_worker

    return with_overrides(import_suite_in_worker(str(path)), changes)


def is_local(cluster: str | None) -> bool:
    """Return True if the trials run on this machine."""
    return cluster in (None, "local")


def plan_of(suite: Suite, options: RunOptions) -> Plan:
    """Return the plan for one run of the suite. Its cases are read only once it runs."""
    _check_outputs(suite, options.outputs)
    graders = Graders(suite, import_own=False)
    baseline = _choose_baseline(suite, options)
    golden: Cases
    tests = None
    if suite.tests:
        tests, executor = _tests_of(suite, options, baseline)
        golden = tests
    else:
        golden = GoldenSet(suite, graders)
        executor = executor_of(suite, options, graders)
    own = written_by_goldgate(suite, options.outputs)
    tree = inspect_work_tree(suite.folder, own)
    baseline_notes = other_suite(baseline, suite) if options.baseline is None else []
    gate = _settings(suite, golden)
    applied = gate
    if options.only or options.subset:  # The floors are for the whole set.
        applied = msgspec.structs.replace(gate, minimum_score=None, minimum_pass_rate=None)
    policy: MakePolicy = measure
    reports = None
    if options.gated:
        policy = partial(_gate, applied, options.subset, suite.runs)
        if suite.reports:
            reports = suite.folder / suite.reports
    trials = options.trials
    if trials is None:
        trials = suite.trials
    concurrency = options.concurrency
    if concurrency is None:
        concurrency = suite.concurrency
    plan = Plan(
        place=suite.runs,
        cases=_cases(suite, options, golden),
        doubts=lambda: golden.doubts,
        executor=executor,
        non_trial_calls=tests,
        policy=policy,
        trials=trials,
        fields=slice_fields(suite.gate.by),
        concurrency=concurrency,
        baseline=baseline,
        standard=Standard(
            golden, graders.used_by, gate, suite.folder, _baselines(suite), suite.replay_spec
        ),
        checks=partial(_built_in_check, graders),
        checks_of=graders.used_by,
        identity=fingerprint(suite, tree),
        inputs=input_files(suite, tree, own),
        scope=partial(scope_of, suite),
        reports=reports,
        diagnose=options.diagnose,
        origin=Origin(
            suite=suite.reference,
            tree=tree,
            only=options.only,
            subset=options.subset.flags if options.subset else None,
            machine=this_machine(options.cluster),
            overrides=[_override_text(key, value) for key, value in suite.overrides.items()],
            baseline_reference=options.baseline,
            declared=declared_prompts(suite),
            dataset_version=golden.version,
            notes=lambda: [*baseline_notes, *golden.notes],
        ),
    )
    if suite.replay_spec and baseline and not options.live:
        from goldgate.engine.replaying import with_replay

        return with_replay(plan, baseline, bool(suite.replay_spec.hosts))
    return plan


def _tests_of(
    suite: Suite, options: RunOptions, baseline: Baseline | None
) -> tuple["CasesOfTests", Executor]:
    """Return the cases and the executor of a suite of tests."""
    from goldgate.engine.runners.cases import CasesOfTests, EarlierRun
    from goldgate.engine.runners.executor import BatchExecutor

    if options.cluster is not None:
        raise InputError("a suite of tests runs on this machine", "drop --cluster")
    if options.agent:
        raise InputError("the suite's tests call the agent themselves", "pass no `agent`")

    def known() -> Baseline | None:
        return baseline or _baselines(suite).current()

    earlier = None
    if options.subset and options.subset.earlier:
        earlier = EarlierRun(partial(options.subset.earlier, suite.runs), is_subject=True)
    elif options.subset or options.only:
        earlier = EarlierRun(partial(latest_run, suite.runs), is_subject=False)
    tests = CasesOfTests(
        suite,
        known,
        options.concurrency,
        may_run=not options.dry_run,
        is_selected=partial(passes_filters, options.only),
        earlier=earlier,
        is_new_baseline=options.is_new_baseline,
    )
    return tests, BatchExecutor(tests)


def _override_text(key: str, value: Any) -> str:
    """Return a `--set` flag as a report shows it, without any secret."""
    if is_secret_name(key):
        return f"{key}={MASK}"
    return f"{key}={redact(label(value) or 'null')}"


def _built_in_check(graders: Graders, name: str) -> Grader | None:
    if name not in graders.names or graders.is_own(name):
        return None
    return graders[name]


def written_by_goldgate(suite: Suite, outputs: Sequence[Path]) -> list[Path]:
    """Return the paths that goldgate itself writes, which are no change of the user's."""
    paths = list(outputs)
    for name in (suite.baselines, suite.reports):
        if name:
            paths.append(suite.folder / name)
    return [path for path in paths if path.resolve() != suite.folder.resolve()]


def executor_of(suite: Suite, options: RunOptions, graders: Graders | None = None) -> Executor:
    """Return the executor that runs the suite's agents and checks."""
    if suite.tests:
        cause = "this command needs an agent or checks, and this suite has only tests"
        raise suite.place(InputError(cause, "use `goldgate run`"), "tests")
    graders = graders or Graders(suite, import_own=False)
    if options.cluster is not None:
        from goldgate.engine.cluster import ClusterExecutor

        if options.agent:
            fix = "name the agent in the suite file"
            raise InputError("a function that is passed in cannot be sent to a cluster", fix)
        return ClusterExecutor(suite, options.cluster, options.concurrency, options.outputs)
    agents = FunctionAgent(options.agent) if options.agent else agents_of(suite)
    here = TrialRunner(agents, graders, suite)
    if not options.in_worker:
        return here
    from goldgate.engine.worker import WorkerExecutor

    return WorkerExecutor(suite, graders, here)


@contextmanager
def scope_of(suite: Suite) -> Iterator[None]:
    """Set the suite's variables and modules, and keep them from the next suite in this process."""
    with (
        environment_defaults(read_env_file(suite.folder, suite.env_file)),
        own_modules((suite.folder.resolve(), *suite.python_targets)),
    ):
        yield


def _gate(
    settings: GateSpec,
    subset: Subset | None,
    place: RunFolder,
    cases: Sequence[CaseScores],
    trials: int,
    fields: tuple[str, ...],
    reference: Reference | None,
) -> Policy:
    if subset and subset.failures:
        return MendingGate(cases, trials, fields, settings, reference, subset.failures(place))
    return Gate(cases, trials, fields, settings, reference)


def _cases(suite: Suite, options: RunOptions, golden: Cases) -> Iterable[GoldenExample]:
    """Return the cases that the run takes."""
    is_whole_set = not options.only and not options.subset
    cases = _with_gate_names_checked(suite, golden, is_whole_set)
    if is_whole_set:
        return cases
    return _selected(suite, options, golden, cases)


def _selected(
    suite: Suite, options: RunOptions, golden: Cases, cases: Iterable[GoldenExample]
) -> Iterator[GoldenExample]:
    """Yield those of the cases that `--only` and the subset choose."""
    ids = None
    if options.subset:
        ids = options.subset.ids(suite, select(golden, options.only, None))
        options.subset.refuse_lost_failures(suite.runs, golden)
    yield from select(cases, options.only, ids)


def _with_gate_names_checked(
    suite: Suite, golden: Cases, is_whole_set: bool
) -> Iterator[GoldenExample]:
    """Yield every case, and then refuse any name under `gate` that no case had.

    A misspelt name would silently gate nothing.
    """
    unseen_fields = set(suite.gate.by) - set(STANDARD_FIELDS)
    checks: set[str] = set()
    is_empty = True
    for case in golden:
        is_empty = False
        if unseen_fields:
            unseen_fields = {field for field in unseen_fields if field_value(case, field) is None}
        if suite.gate.never_fail:
            checks.update(checks_of(case))
        yield case
    if is_empty:
        raise NothingToRun("there are no cases to run", "add some to the golden set")
    if unseen_fields and is_whole_set:
        cause = f"no case has the field `{min(unseen_fields)}`"
        fix = "use agent, skill, scenario, category, difficulty, or a key of the cases' metadata"
        raise suite.place(InputError(cause, fix), "gate", "by")
    for key in suite.gate.never_fail:
        if check_of(key) not in checks:
            error = InputError(f"no case has the check `{key}`", suggest(key, checks))
            raise suite.place(error, "gate", "never_fail")


def _check_outputs(suite: Suite, outputs: Sequence[Path]) -> None:
    """Refuse to write a report over a baseline or the golden set."""
    for path in outputs:
        target = path.resolve()
        baselines = (suite.folder / suite.baselines).resolve()
        is_version = target.name == CURRENT or target.match("v[0-9]*.json")
        is_baseline = (is_version and target.parent == baselines) or (
            target.parent == baselines / ACCEPTED
        )
        if is_baseline or target in (each.resolve() for each in suite.dataset_paths):
            what = "a baseline" if is_baseline else "the golden set"
            raise InputError(f"-o would write a report over {what}", "name another file", path)


def _baselines(suite: Suite) -> BaselineFolder:
    return BaselineFolder(suite.folder / suite.baselines)


def _choose_baseline(suite: Suite, options: RunOptions) -> Baseline | None:
    """Return the baseline that the run is held to, or None if every case must pass."""
    folder = _baselines(suite)
    named = None if options.baseline is None else folder.find(options.baseline)
    if not options.gated or (options.only and not named and not options.subset):
        return None
    baseline = named or folder.current()
    if baseline and not baseline.has_cases and (options.only or options.subset):
        return None  # The whole set's scores say nothing of a part's, so every case must pass.
    return baseline


def _settings(suite: Suite, golden: Cases) -> GateSpec:
    """Return the suite's `gate`, with the golden set's own defaults for what it leaves out."""
    written = suite.written.data.get("gate") or {}
    changes = {key: value for key, value in golden.gate_defaults.items() if key not in written}
    return msgspec.structs.replace(suite.gate, **changes)
