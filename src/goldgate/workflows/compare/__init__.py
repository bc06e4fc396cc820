"""Is B better than A? Two runs, baselines or result files, paired by case."""
