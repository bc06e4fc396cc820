{
  "dataset": [
    "golden.jsonl",
    "golden"
  ],
  "agent": {
    "python": "agent.py:answer"
  },
  "match": "equals",
  "prompts": "prompts.yaml"
}