"""What the agent answered when the baseline was recorded, to show beside what it answers now."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from goldgate.baselines.files import Baseline
from goldgate.records import Trial
from goldgate.store.database import Damaged, RunStore, decode_trial
from goldgate.system.layout import RunFolder


class _Id(msgspec.Struct):
    id: str


def typical_output(trials: list[Trial]) -> Any:
    """That of the best trial: what the case could do."""
    return max(trials, key=lambda trial: trial.score or 0).output


def earlier_outputs(baseline: Baseline, place: RunFolder, ids: Collection[str]) -> dict[str, Any]:
    """From the baseline's own file of outputs, or else from its runs, where they are at hand."""
    wanted = set(ids)
    found = {key: output for key, output in baseline.outputs() if key in wanted} if wanted else {}
    stored = {path.stem: path for path in place.files()} if wanted else {}
    decode_id = msgspec.json.Decoder(_Id).decode
    for run in baseline.runs:
        if run not in stored or len(found) == len(wanted):
            continue
        with suppress(Damaged), RunStore.open(stored[run]) as store:
            for case, _, trials in store.cases():
                if trials and (key := decode_id(case).id) in wanted and key not in found:
                    found[key] = typical_output([*map(decode_trial, trials)])
                    if len(found) == len(wanted):
                        break
    return found
