dataset: acting.jsonl
baselines: acting-baselines
agent: {python: acting.py:answer}
environment: acting.py:shop
simulator: {python: acting.py:customer}
