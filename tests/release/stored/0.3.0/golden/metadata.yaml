version: 2.0.0
baselines:
- version: 1.0.0
  date: 2027-01-01
  scores:
    default: 0.8375
    echo: 1.0
    overall: 0.8646
