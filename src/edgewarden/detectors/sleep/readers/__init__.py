"""Power logs and tables, as records."""
