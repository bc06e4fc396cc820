"""Record or replay the model calls of one pytest test, with those of the fixtures it sets up."""

from collections.abc import Callable

from goldgate.engine.runners.runner import Outcome
from goldgate.records import Playback, Reply
from goldgate.replay import unseen
from goldgate.replay.evidence import complete_from_calls
from goldgate.replay.recorder import Log, Recorder, Tap
from goldgate.suite.spec import ReplaySpec


def run_recorded(
    run: Callable[[], Outcome],
    spec: ReplaySpec,
    playback: Playback | None,
    on_stop: Callable[[], None],
) -> Outcome:
    """Run a test under a recorder. `on_stop` is called once a replay has become pointless."""
    log = Log(spec, playback, {})
    recorder = Recorder(log, on_stop)
    # The process runs one test at a time, so a call on any thread is this test's.
    with unseen.watching(recorder), unseen.sole_trial(Tap(recorder, "agent")):
        unseen.notice_what_lasts(recorder)
        outcome = run()
    outcome.traffic = recorder.finish(had_agent=True)
    outcome.seconds = round((outcome.seconds or 0) + log.replayed_s, 6)
    outcome.calls = Reply(None)
    complete_from_calls(outcome.calls, log.model_calls, log.unseen)

    if recorder.stop_reason:
        outcome.kind, outcome.reason = "vanished", f"it was not replayed: {recorder.stop_reason}"
    elif log.missing_key:
        outcome.kind, outcome.reason = "outage", log.missing_key
    elif log.outage and outcome.kind in ("failed", "error"):
        outcome.kind, outcome.reason = "outage", f"its last model call failed: {log.outage}"
    return outcome
