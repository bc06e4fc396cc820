dataset: accepted.jsonl
baselines: accepted-baselines
agent: {python: own.py:answer}
checks: {brief: own.py:brief}
