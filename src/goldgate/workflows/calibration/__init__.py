"""How far a check can be trusted: its verdicts against people's, on outputs that they judged."""
