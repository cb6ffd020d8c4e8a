"""The page, its API, the webhooks and the metrics."""
