# yaml-language-server: $schema=.goldgate/suite.schema.json
dataset: golden.jsonl
agent:
  python: agent.py:answer
env_file: .env  # Keys for your agent, if this file exists. Keep it out of git.

# The agent can also be a program, a service or a model:
#   command: [node, agent.js]
#   http: {url: "http://127.0.0.1:8000/chat", body: {message: "{{input}}"}, output: reply}
#   model: ollama/mistral:7b

# With no baseline and no floor, every case must pass. `goldgate baseline update` records today's
# results, and from then on only a change for the worse fails.
# gate:
#   minimum_pass_rate: 0.8
