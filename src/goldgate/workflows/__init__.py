"""Workflows build plans or read stored runs. The core imports none of them."""
