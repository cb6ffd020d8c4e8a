"""Drawn airframes, birds and clutter, for simulated clips and for training."""
