"""Run a trial under its recorder. This is all that the engine and the agents know of replay."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from goldgate.providers.client import recording
from goldgate.records import Caller, Context, Playback, Reply, Trial, total_usage
from goldgate.replay import hooks, unseen
from goldgate.replay.evidence import complete_from_calls
from goldgate.replay.keys import stand_in_keys
from goldgate.replay.recorder import Log, Recorder, Tap
from goldgate.suite.spec import ReplaySpec

# A stopped replay gets this long to end by itself, before it is cut short in a retry's back-off.
_GRACE_S = 0.1


class Replayer:
    """This records or replays the trials of one executor."""

    def __init__(self, spec: ReplaySpec, keys: Collection[str], folder: Path) -> None:
        """Make this before the agent is imported, since that may build an SDK's client."""
        self._spec = spec
        self._held = ExitStack()
        self._held.enter_context(stand_in_keys(keys, folder))
        hooks.install()

    loading = staticmethod(unseen.loading_agent)
    unwatched = staticmethod(unseen.tapped)

    def close(self) -> None:
        self._held.close()

    async def run(
        self,
        make_trial: Callable[[], Awaitable[Trial]],
        number: int,
        playback: Playback | None,
        context: Context | None,
    ) -> Trial:
        """Make a trial, and give it its traffic. With no `context`, it only grades."""
        loop = asyncio.get_running_loop()
        limit = asyncio.timeout(None)

        def cut_short() -> None:
            with suppress(RuntimeError):  # The trial has ended already.
                limit.reschedule(loop.time() + _GRACE_S)

        def on_stop() -> None:
            with suppress(RuntimeError):  # An abandoned thread may outlive the loop.
                loop.call_soon_threadsafe(cut_short)

        recorder = Recorder(Log(self._spec, playback, _placeholders(context)), on_stop)
        trial = Trial(
            None, number=number, score=None, passed=False, error=None, latency_s=None, checks=[]
        )
        try:
            with unseen.watching(recorder), unseen.tapped(Tap(recorder, "judge", watches=False)):
                async with limit:
                    trial = await make_trial()
        except TimeoutError:
            if not limit.expired():
                raise
        trial.traffic = recorder.finish(had_agent=context is not None)
        if recorder.stop_reason:
            _leave_ungraded(trial, f"it was not replayed: {recorder.stop_reason}")
            trial.replied = False
        elif recorder.log.missing_key:
            _leave_ungraded(trial, recorder.log.missing_key)
            trial.replied = False
        elif recorder.log.outage and _may_have_failed_by_outage(trial):
            _leave_ungraded(trial, f"the agent's last model call failed: {recorder.log.outage}")
            trial.replied = False
        return trial

    @contextmanager
    def calls_of(self, caller: Caller, in_process: bool = True) -> Iterator["Turn"]:
        """Count the block's calls as this caller's. Only code in this process is watched."""
        tap = recording.get()
        assert isinstance(tap, Tap)
        if in_process:
            unseen.notice_what_lasts(tap.recorder)
        with unseen.tapped(Tap(tap.recorder, caller, watches=in_process)):
            yield Turn(tap.recorder)
        if in_process:  # The block may have imported a local model's library.
            unseen.notice_what_lasts(tap.recorder)


class Turn:
    """This is the part of a trial's traffic that belongs to one reply of the agent."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._earlier_calls = len(recorder.log.model_calls)
        self._earlier_s = recorder.log.replayed_s

    def complete(self, reply: Reply, timeout_s: float) -> None:
        """Add what the model calls tell, and the time that the replayed calls once took."""
        log = self._recorder.log
        complete_from_calls(reply, log.model_calls[self._earlier_calls :], log.unseen)
        if reply.latency_s is not None:
            reply.latency_s = round(reply.latency_s + log.replayed_s - self._earlier_s, 6)
        if self._recorder.is_replay and log.replayed_s - self._earlier_s > timeout_s:
            self._recorder.doubt("the recorded calls took longer than the suite's `timeout_s`")


def lend_log() -> bytes:
    """Return the current trial's log, for the process that is to call the agent."""
    tap = recording.get()
    assert isinstance(tap, Tap)
    return msgspec.msgpack.encode(tap.recorder.log)


def take_back_log(encoded: bytes) -> None:
    """Carry on from the log that the agent's process has returned."""
    tap = recording.get()
    assert isinstance(tap, Tap)
    tap.recorder.carry_on_from(msgspec.msgpack.decode(encoded, type=Log))


class _Stopped(KeyboardInterrupt):
    """This ends a stopped replay in the agent's own process. An event loop lets it through."""


def call_with_log(
    encoded: bytes, call_agent: Callable[[], bytes], loop: asyncio.AbstractEventLoop
) -> tuple[bytes, bytes]:
    """In the agent's own process, call it on the main thread. Return its outcome and the log."""
    is_calling = True

    def interrupt(*_: object) -> None:
        if is_calling:
            raise _Stopped

    def on_stop() -> None:
        if is_calling:
            signal.setitimer(signal.ITIMER_REAL, _GRACE_S)

    recorder = Recorder(msgspec.msgpack.decode(encoded, type=Log), on_stop)
    tap = Tap(recorder, "agent")
    outcome = b""
    if recorder.is_replay:
        signal.signal(signal.SIGALRM, interrupt)
    with suppress(_Stopped), unseen.sole_trial(tap), unseen.tapped(tap):
        try:
            unseen.notice_what_lasts(recorder)
            outcome = call_agent()
        finally:
            is_calling = False
    recorder.is_over = True
    if recorder.stop_reason:
        for task in asyncio.all_tasks(loop):
            task.cancel()
    return outcome, msgspec.msgpack.encode(recorder.log)


def _placeholders(context: Context | None) -> dict[str, str]:
    if context is None:
        return {}
    placeholders = {context.session_id: "{{session_id}}"}
    if context.workspace:
        placeholders[context.workspace] = "{{workspace}}"
    return placeholders


def _may_have_failed_by_outage(trial: Trial) -> bool:
    """Return True for a failure, unless it broke a prohibition before it was cut short."""
    return trial.score is not None and not trial.passed and (trial.replied or not trial.checks)


def _leave_ungraded(trial: Trial, why: str) -> None:
    spent = [trial.grading_usage, *(result.usage for result in trial.checks)]
    trial.grading_usage = total_usage(spent)
    trial.score = None
    trial.passed = False
    trial.checks = []
    trial.error = why
