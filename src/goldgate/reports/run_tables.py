"""The viewer reads these from here."""

from goldgate.reports.run_page import USUAL_FIELDS, score_trend, shows_trend

__all__ = ["USUAL_FIELDS", "score_trend", "shows_trend"]
