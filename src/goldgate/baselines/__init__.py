"""Baselines: their files, and how a run lines up with one."""
