"""The state that is kept for each device, and its update by each record."""
