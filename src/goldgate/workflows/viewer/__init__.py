"""`view --serve`: the report's page over every stored run, with review."""
