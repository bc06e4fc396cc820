"""A suite of tests: the tests that a project already has, as cases on the one engine."""
