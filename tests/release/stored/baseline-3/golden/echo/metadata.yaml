agent: echo
scenario_coverage:
  second: 1
last_verified: 2026-12-31
