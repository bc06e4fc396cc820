"""Time and peak memory as the golden set grows tenfold.

python benchmarks/scale.py [--cases 1000000]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import measure, write_echo_suite

STEPS = {
    "run": ["run"],
    "JSON report": ["report", "-o", "report.json"],
    "baseline, 5 trials a case": ["baseline", "update", "--trials", "5"],
    "gated run": ["run"],
}


def costs(count):
    with tempfile.TemporaryDirectory() as name:
        folder = write_echo_suite(Path(name), count)
        for step, arguments in STEPS.items():
            cost = measure([sys.executable, "-m", "goldgate", *arguments], folder)
            print(count, step, cost[:3], file=sys.stderr, flush=True)
            yield cost


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=1_000_000)
    count = parser.parse_args().cases
    rows = list(zip(STEPS, list(costs(count // 10)), list(costs(count)), strict=True))
    print(f"| | {count // 10:,} cases | {count:,} cases | ratio | peak memory |")
    print("|---|---:|---:|---:|---:|")
    for step, small, large in rows:
        times = f"{small.wall_s:.1f} s | {large.wall_s:.1f} s | {large.wall_s / small.wall_s:.1f}"
        print(f"| {step} | {times} | {large.peak_mb:.0f} MB |")


if __name__ == "__main__":
    main()
