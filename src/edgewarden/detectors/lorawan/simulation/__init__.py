"""Simulated networks, and attacks on simulated or real ones."""
