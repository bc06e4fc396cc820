"""Ask an executor for recorded and replayed trials, with no gate and no store around it."""

import asyncio
from contextlib import closing, contextmanager

from goldgate import Suite, load_suite
from goldgate.cases.cases import GoldenSet
from goldgate.checks.graders import Graders
from goldgate.engine.executor import Uses
from goldgate.engine.suites import RunOptions, executor_of, scope_of
from goldgate.records import Playback
from goldgate.system.user_code import EventLoop


class Trials:
    """Each method makes one trial of every case, all at once."""

    def __init__(self, executor, loop, cases):
        self.executor = executor
        self.loop = loop
        self.cases = cases

    def record(self, exchanges=()):
        return self.run([Playback("record", list(exchanges)) for _ in self.cases])

    def replay(self, recorded):
        return self.run([Playback("replay", trial.traffic.exchanges) for trial in recorded])

    def run(self, playbacks):
        async def together():
            pairs = zip(self.cases, playbacks, strict=True)
            return await asyncio.gather(*(self.executor.run(c, 1, playback=p) for c, p in pairs))

        return self.loop.run(together())


@contextmanager
def trials_of(project, in_worker=False, keys=()):
    """Yield the trials of a project's suite, or of a Suite."""
    suite = project if isinstance(project, Suite) else load_suite(project.folder)
    graders = Graders(suite, import_own=False)
    cases = list(GoldenSet(suite, graders))
    checks = {name for case in cases for name in case.expected}
    with scope_of(suite), closing(EventLoop()) as loop:
        executor = executor_of(suite, RunOptions(in_worker=in_worker))
        try:
            executor.load(Uses([None], checks, keys=keys))
            yield Trials(executor, loop, cases)
        finally:
            loop.run(executor.close())
