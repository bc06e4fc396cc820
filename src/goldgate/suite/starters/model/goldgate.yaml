# yaml-language-server: $schema=.goldgate/suite.schema.json
dataset: golden.yaml
agent:
  model: openai/gpt-4o-mini  # Or anthropic/NAME, or ollama/NAME for a local one.
  system: file://prompt.md
replay: true  # Once there is a baseline, a run calls the model only for cases that a change touches.
env_file: .env  # OPENAI_API_KEY=..., if it is not in the environment. Keep it out of git.
