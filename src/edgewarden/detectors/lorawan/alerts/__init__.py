"""The detector: findings, grouped by cause and put into words."""
