dataset: golden.jsonl
agent:
  python: agent.py:answer
checks:
  short: checks.py:short
expected:
  short: 40
prompts: prompts.yaml
concurrency: 1
timeout_s: ${LIMIT:-60}
gate:
  by: [agent, locale]
