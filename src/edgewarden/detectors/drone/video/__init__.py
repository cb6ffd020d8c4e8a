"""Drones in video: find small objects, follow them, and judge each track by its crops."""
