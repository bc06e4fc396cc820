"""Every combination of some settings, measured on one golden set and ranked."""
