"""Keeping a golden set healthy: adding, reviewing, validating and measuring its cases."""
