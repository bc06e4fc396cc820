"""Time and peak memory of `golden import --from logs`, and of `golden add` on a large set.

python benchmarks/logs.py [--conversations 100000]

The logs are made up, from a fixed seed. Nine in ten questions differ from all others, which is
the hard case for memory.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from measuring import measure, write_echo_suite

GOLDGATE = [sys.executable, "-m", "goldgate"]
TOOLS = [f"tool_{name}" for name in "abcdefghijkl"]


class Talks:
    def __init__(self):
        self.chance = random.Random(0)
        letters = "etaoinshrdlcumwfgypb"
        self.words = ["".join(self.chance.choices(letters, k=2 + n % 7)) for n in range(5000)]
        self.common = [self.text(12) for _ in range(100)]

    def text(self, words):
        ranks = (int(len(self.words) ** self.chance.random()) - 1 for _ in range(words))
        return " ".join(self.words[rank] for rank in ranks)

    def exchange(self, number):
        """A question, an answer, and half of the time a call of a tool."""
        is_common = number % 10 == 0
        question = self.chance.choice(self.common) if is_common else self.text(15)
        call = None
        if not is_common and self.chance.random() < 0.5:
            failed = self.chance.random() < 0.03
            result = "Error: not found" if failed else json.dumps({"found": self.text(30)})
            call = self.chance.choice(TOOLS), json.dumps({"id": number}), result
        return question, call, f"{self.text(40)} {number}."

    def chat(self, number):
        messages = []
        for _ in range(1 + number % 10 % 5):
            question, call, answer = self.exchange(number)
            messages.append({"role": "user", "content": question})
            if call:
                asked = {"id": "c", "function": {"name": call[0], "arguments": call[1]}}
                messages.append({"role": "assistant", "content": None, "tool_calls": [asked]})
                messages.append({"role": "tool", "tool_call_id": "c", "content": call[2]})
            messages.append({"role": "assistant", "content": answer})
        yield {"id": number, "messages": messages}

    def runs(self, number):
        question, call, answer = self.exchange(number)
        steps = [("chain", "agent", question, answer)]
        steps += [("tool", *call)] if call else []
        steps.append(("llm", "chat", question, answer))
        for at, (kind, name, input, output) in enumerate(steps):
            yield {
                "id": f"{number}-{at}",
                "trace_id": str(number),
                "parent_run_id": f"{number}-0" if at else None,
                "name": name,
                "run_type": kind,
                "start_time": f"2025-01-01T10:00:0{at}",
                "end_time": f"2025-01-01T10:00:0{at + 1 if at else 9}",
                "inputs": {"input": input},
                "outputs": {"output": output},
            }


def import_rows(folder, count):
    for kind, records in (("chat messages", Talks().chat), ("LangSmith runs", Talks().runs)):
        log = folder / "log.jsonl"
        with log.open("w") as file:
            for number in range(count):
                file.writelines(json.dumps(record) + "\n" for record in records(number))
        for options in (["--sample", "200"], []):
            command = ["golden", "import", "log.jsonl", "--from", "logs", "--to", "cases.jsonl"]
            cost = measure([*GOLDGATE, *command, *options, "--format", "json"], folder)
            result = json.loads(cost.printed)
            assert (result["conversations"], result["bad_records"]) == (count, 0), result
            (folder / ".goldgate/cases.jsonl.proposals.jsonl").unlink()
            size = f"{log.stat().st_size / 1e6:.0f} MB"
            yield f"import {size} of {kind}, as {result['cases']:,} cases", cost


def add_row(folder):
    write_echo_suite(folder, 5000)
    command = [*GOLDGATE, "golden", "add", "--by", "author", "--output", "Yes.", "--input"]
    costs = [measure([*command, f"Can I change order {n}?"], folder) for n in range(5)]
    return "`golden add` on 5,000 cases, median of 5", sorted(costs)[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--conversations", type=int, default=100_000)
    count = parser.parse_args().conversations
    print("| | CPU | wall | peak memory |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as name:
        for rows in ([add_row(Path(name, "add"))], import_rows(Path(name), count)):
            for what, cost in rows:
                figures = f"{cost.cpu_s:.2f} s | {cost.wall_s:.2f} s | {cost.peak_mb:.0f} MB"
                print(f"| {what} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
