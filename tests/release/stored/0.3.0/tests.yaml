tests: {pytest: [brief_tests.py]}
baselines: tests-baselines
replay: true
