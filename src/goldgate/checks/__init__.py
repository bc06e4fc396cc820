"""Each key of a case's `expected` is a check.

`suite/check_keys.py` has the table of the built-in ones, `grader.py` says what a check is, and
`graders.py` finds, validates and runs them. Most other modules hold one check or a few.
"""
