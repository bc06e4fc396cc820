"""What runs leave under `.goldgate/`: one SQLite file each, its records, and the queries on it."""
