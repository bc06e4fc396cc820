dataset: replayed.jsonl
baselines: replayed-baselines
agents:
  code: {python: replayed.py:answer}
  prompt: {model: parrot, base_url: "${MODEL_URL}/v1", system: Repeat the question.}
replay: true
