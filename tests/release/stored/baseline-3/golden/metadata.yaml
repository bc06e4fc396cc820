version: 2.0.0
statistics:
  total_examples: 2
  by_agent:
    echo: 2
last_updated: 2026-12-31
baselines:
- version: 1.0.0
  date: 2026-12-31
  scores:
    default: 0.8375
    echo: 1.0
    overall: 0.8646
