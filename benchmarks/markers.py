"""How often a report names a field: when the failures fall at random, and when one marks them out.

python benchmarks/markers.py [--runs 2000]
"""

import argparse
import random

from goldgate.stats.enrichment import marking_labels

VALUES = (2, 2, 3, 3, 5, 5, 8, 12, 20, 50)
"""How many values each field of the cases has."""
MARKED = (4, 0)
"""A value that one case in five has."""


def named(draw, cases, rate, marked_rate):
    failing, others = [], []
    for _ in range(cases):
        labels = [(field, draw.randrange(values)) for field, values in enumerate(VALUES)]
        fails = draw.random() < (marked_rate if MARKED in labels else rate)
        (failing if fails else others).append(labels)
    return marking_labels(failing, others)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    print("| cases | that fail | of the marked value's | it is named | another is named |")
    print("|---:|---:|---:|---:|---:|")
    for cases in (50, 200, 1000):
        for rate, marked_rate in ((0.05, 0.05), (0.3, 0.3), (0.02, 0.5), (0.1, 1)):
            draw = random.Random(0)
            found = [named(draw, cases, rate, marked_rate) for _ in range(runs)]
            true = [MARKED] if marked_rate > rate else []
            right = f"{sum(MARKED in each for each in found) / runs:.1%}" if true else "-"
            wrong = sum(any(label not in true for label in each) for each in found) / runs
            share = f"{marked_rate:.0%}" if true else "the same"
            print(f"| {cases:,} | {rate:.0%} | {share} | {right} | {wrong:.2%} |", flush=True)


if __name__ == "__main__":
    main()
