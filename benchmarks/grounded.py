"""How far `grounded: local` agrees with people, beside plain word overlap.

    python benchmarks/grounded.py begin.jsonl ragtruth.jsonl

Rows are {question?, context, output, label}, and a label is `grounded` or `hallucinated`. A hash of
the context splits each file in two. Thresholds are chosen on one half and measured on the other.
"""

import asyncio
import json
import sys
import time
import zlib
from math import inf, sqrt
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from goldgate import Suite
from goldgate.checks import support
from goldgate.checks.local_models import LocalModels
from goldgate.checks.words import words_of
from goldgate.traces.values import decoded

THRESHOLDS = [step / 20 for step in range(1, 20)]


class Scored(NamedTuple):
    is_held_out: bool
    is_hallucinated: bool
    task: str
    local: float
    """The weight of the greatest doubt."""
    overlap: float
    """The share of the output's words that are not in the context."""


async def score(path):
    models, scored = LocalModels.of(Suite(path=Path())), []
    for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        claims = support.claims_in(decoded(row["output"]))
        sources = [decoded(row["context"])]
        doubts = await support.doubts_about(models, [claims], sources, row.get("question", ""))
        known = set(words_of(row["context"]))
        scored.append(
            Scored(
                zlib.crc32(row["context"].encode()) % 2 == 1,
                row["label"] == "hallucinated",
                row.get("task", ""),
                max([0, *(doubt.weight for doubt in doubts)]) if claims else inf,
                mean([word not in known for word in words_of(row["output"])] or [1]),
            )
        )
    await models.close()
    return scored


def rates(rows, method, threshold):
    """The share of hallucinated rows that fail, and of grounded ones that pass, with counts."""
    for label in (True, False):
        flagged = [
            getattr(row, method) >= threshold for row in rows if row.is_hallucinated == label
        ]
        yield mean(each == label for each in flagged), len(flagged)


def choose(files, method):
    halves = [[row for row in rows if not row.is_held_out] for rows in files]
    return max(THRESHOLDS, key=lambda t: sum(r for h in halves for r, _ in rates(h, method, t)))


def show(label, rows, method, threshold):
    (caught, bad), (kept, good) = rates(rows, method, threshold)
    margin = 1.96 * sqrt(caught * (1 - caught) / bad + kept * (1 - kept) / good) / 2
    print(
        f"  {label:42} {len(rows):4} rows  balanced accuracy {(caught + kept) / 2:.3f} "
        f"± {margin:.3f}  false passes {1 - caught:.2f}  false fails {1 - kept:.2f}"
    )


def main(paths):
    files = {path.name: asyncio.run(score(path)) for path in map(Path, paths)}
    chosen, shared = (choose(files.values(), method) for method in ("local", "overlap"))
    print(f"the first halves choose {chosen} for local, and goldgate uses {support.THRESHOLD}")
    for name, rows in files.items():
        held_out = [row for row in rows if row.is_held_out]
        own = choose([rows], "overlap")
        print(name)
        show("local, held out", held_out, "local", support.THRESHOLD)
        for task in sorted({row.task for row in rows} - {""}):
            show(f"  {task}", [r for r in held_out if r.task == task], "local", support.THRESHOLD)
        show("local, both halves", rows, "local", support.THRESHOLD)
        show(f"overlap at {shared} for all files, held out", held_out, "overlap", shared)
        show(f"overlap at {own} for this file, held out", held_out, "overlap", own)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main(sys.argv[1:])
