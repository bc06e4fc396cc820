"""From logs of real traffic to proposed cases."""
