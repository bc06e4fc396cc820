dataset: golden.yaml
agent: {python: "agent.py:answer"}
replay: true
