"""From a suite, and what a command or a call says beside it, to a plan."""

from collections.abc import Callable, Iterator, Sequence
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
from goldgate.engine.plan import Diagnose, Origin, Plan, measure
from goldgate.engine.resume import fingerprint, input_files
from goldgate.engine.subsets import Subset, passes_filters, select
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
from goldgate.suite.settings import read_env_file
from goldgate.suite.spec import GateSpec
from goldgate.suite.suite import Suite
from goldgate.system.git import inspect_work_tree
from goldgate.system.importing import own_modules
from goldgate.system.layout import RunFolder
from goldgate.system.redaction import MASK, is_secret_name, redact
from goldgate.system.user_code import environment_defaults

if TYPE_CHECKING:
    from goldgate.engine.runners.cases import CasesOfTests


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What one run may do differently from its suite."""

    trials: int | None = None
    concurrency: int | None = None
    only: Sequence[str] = ()
    """`FIELD=VALUE` filters. Values of one field add up; different fields must all match."""
    subset: Subset | None = None
    gated: bool = True
    """False only measures: no baseline, no floors, no retries, and failures are no `fail`."""
    baseline: str | None = None
    agent: Callable[..., Any] | None = None
    """In place of the suite's agents."""
    in_worker: bool = False
    """Run the suite's own code in a worker process, and not in the caller's."""
    cluster: str | None = None
    outputs: Sequence[Path] = ()
    """Files that the caller writes, which are therefore no change to the work tree."""
    diagnose: Diagnose | None = None
    """This explains a run that does not pass."""
    dry_run: bool = False
    """The plan will only be forecast, so no test may be run in order to list it."""
    live: bool = False
    """In a suite with `replay`, this makes every trial live."""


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


def plan_of(suite: Suite, options: RunOptions) -> Plan:
    _check_outputs(suite, options.outputs)
    graders = Graders(suite, import_own=False)
    baseline = _choose_baseline(suite, options)
    golden: Cases
    join = None
    if suite.tests:
        tests, executor = _tests_of(suite, options, baseline)
        golden, join = tests, tests.join
    else:
        golden = GoldenSet(suite, graders)
        executor = executor_of(suite, options, graders)
    own = written_by_goldgate(suite, options.outputs)
    tree = inspect_work_tree(suite.folder, own)
    foreign = other_suite(baseline if options.baseline is None else None, suite)
    gate = _settings(suite, golden)
    applied = gate
    if options.only or options.subset:  # The floors are for the whole set.
        applied = msgspec.structs.replace(gate, minimum_score=None, minimum_pass_rate=None)
    plan = Plan(
        place=suite.runs,
        cases=_cases(suite, options, golden),
        doubts=lambda: golden.doubts,
        executor=executor,
        join=join,
        policy=partial(_gate, applied, options.subset, suite.runs) if options.gated else measure,
        trials=suite.trials if options.trials is None else options.trials,
        fields=slice_fields(suite.gate.by),
        concurrency=suite.concurrency if options.concurrency is None else options.concurrency,
        baseline=baseline,
        standard=Standard(
            golden, graders.used_by, gate, suite.folder, _baselines(suite), suite.replay_spec
        ),
        checks=partial(_built_in_check, graders),
        checks_of=graders.used_by,
        identity=fingerprint(suite, tree),
        inputs=input_files(suite, tree, own),
        scope=partial(scope_of, suite),
        reports=suite.folder / suite.reports if suite.reports and options.gated else None,
        diagnose=options.diagnose,
        origin=Origin(
            suite=suite.reference,
            tree=tree,
            only=options.only,
            subset=options.subset.flags if options.subset else None,
            machine=this_machine(options.cluster),
            overrides=[
                f"{key}={MASK if is_secret_name(key) else redact(label(value) or 'null')}"
                for key, value in suite.overrides.items()
            ],
            baseline_reference=options.baseline,
            declared=declared_prompts(suite),
            dataset_version=golden.version,
            notes=lambda: [*foreign, *golden.notes],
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
    from goldgate.engine.runners.cases import CasesOfTests
    from goldgate.engine.runners.executor import BatchExecutor

    if options.cluster is not None:
        raise InputError("a suite of tests runs on this machine", "drop --cluster")
    if options.agent:
        raise InputError("the suite's tests call the agent themselves", "pass no `agent`")

    def known() -> Baseline | None:
        return baseline or _baselines(suite).current()

    tests = CasesOfTests(
        suite,
        known,
        options.concurrency,
        may_run=not options.dry_run,
        is_selected=partial(passes_filters, options.only),
    )
    return tests, BatchExecutor(tests)


def _built_in_check(graders: Graders, name: str) -> Grader | None:
    if name not in graders.names or graders.is_own(name):
        return None
    return graders[name]


def written_by_goldgate(suite: Suite, outputs: Sequence[Path]) -> list[Path]:
    paths = [*outputs, *(suite.folder / n for n in (suite.baselines, suite.reports) if n)]
    return [path for path in paths if path.resolve() != suite.folder.resolve()]


def executor_of(suite: Suite, options: RunOptions, graders: Graders | None = None) -> Executor:
    """Where the suite's agents and checks run."""
    if suite.tests:
        cause = "this command needs an agent or checks, and this suite has only tests"
        raise suite.place(InputError(cause, "use `goldgate run`"), "tests")
    graders = graders or Graders(suite, import_own=False)
    if options.cluster is not None:
        from goldgate.engine.cluster import ClusterExecutor

        if options.agent:
            fix = "name the agent in the suite file"
            raise InputError("a function that is passed in cannot be sent to a cluster", fix)
        return ClusterExecutor(suite, options.cluster, options.concurrency)
    agents = FunctionAgent(options.agent) if options.agent else agents_of(suite)
    here = TrialRunner(agents, graders, suite)
    if not options.in_worker:
        return here
    from goldgate.engine.worker import WorkerExecutor

    return WorkerExecutor(suite, graders, here)


@contextmanager
def scope_of(suite: Suite) -> Iterator[None]:
    """The suite's own variables and modules, which the next suite in this process must not meet."""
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


def _cases(suite: Suite, options: RunOptions, golden: Cases) -> Iterator[GoldenExample]:
    """Refuses a name under `gate` that no case has: a misspelt one would silently gate nothing."""
    keep = None
    if options.subset:
        ids = options.subset.ids(suite, select(golden, options.only, None))
        keep = lambda case: case.id in ids  # noqa: E731
    fields = [] if options.only or keep else [*set(suite.gate.by) - {*STANDARD_FIELDS}]
    checks: set[str] = set()

    def all_cases() -> Iterator[GoldenExample]:
        for case in golden:
            checks.update(checks_of(case))
            yield case

    for case in select(all_cases() if suite.gate.never_fail else golden, options.only, keep):
        if fields:
            fields = [field for field in fields if field_value(case, field) is None]
        yield case
    if fields:
        fix = "use agent, skill, scenario, category, difficulty, or a key of the cases' metadata"
        raise suite.place(InputError(f"no case has the field `{min(fields)}`", fix), "gate", "by")
    for key in suite.gate.never_fail:
        if check_of(key) not in checks:
            error = InputError(f"no case has the check `{key}`", suggest(key, checks))
            raise suite.place(error, "gate", "never_fail")


def _check_outputs(suite: Suite, outputs: Sequence[Path]) -> None:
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
    folder = _baselines(suite)
    named = None if options.baseline is None else folder.find(options.baseline)
    if not options.gated or (options.only and not named and not options.subset):
        return None
    baseline = named or folder.current()
    if baseline and not baseline.has_cases and (options.only or options.subset):
        return None  # The whole set's scores say nothing of a part's, so every case must pass.
    return baseline


def _settings(suite: Suite, golden: Cases) -> GateSpec:
    written = suite.written.data.get("gate") or {}
    changes = {key: value for key, value in golden.gate_defaults.items() if key not in written}
    return msgspec.structs.replace(suite.gate, **changes)
