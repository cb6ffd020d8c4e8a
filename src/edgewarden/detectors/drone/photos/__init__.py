"""Telling drones from birds and airplanes in photos."""
