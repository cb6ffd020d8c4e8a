"""Whether a track has swerved: changed its velocity as only something small and light can.

Measured in the object's own lengths, acceleration does not depend on distance or zoom. A drone
of half a metre gains several lengths a second each second; an aircraft of 15 m, a fraction of one.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from edgewarden.detectors.drone.video.finder import Spot

WINDOW_S = 1.0
MIN_POINTS = 6
SWERVE_LENGTHS_PER_S2 = 1.5
# The acceleration must be this many standard errors, so that jitter is not taken for it.
SWERVE_ERRORS = 4.5
MIN_JITTER_PX = 0.4
MEMORY_S = 2.0
HOVER_LENGTHS_PER_S = 0.4


@dataclass(eq=False)
class Trajectory:
    points: list[tuple[float, float, float]] = field(default_factory=list)  # time, x, y
    scene_x: float = 0.0  # how far the scene has moved since the track began
    scene_y: float = 0.0
    swerved_s: float = -math.inf

    def carry(self, shift: tuple[float, float]) -> None:
        self.scene_x += shift[0]
        self.scene_y += shift[1]

    def add(self, now: float, spot: Spot) -> None:
        self.points = [point for point in self.points if now - point[0] <= WINDOW_S]
        self.points.append((now, spot.x - self.scene_x, spot.y - self.scene_y))
        if len(self.points) >= MIN_POINTS:
            acceleration, error = _acceleration(self.points)
            if acceleration > max(SWERVE_LENGTHS_PER_S2 * spot.size, SWERVE_ERRORS * error):
                self.swerved_s = now

    @property
    def travel_px(self) -> float:
        """Net, against the scene, over the window: a box that only flickers goes nowhere."""
        return math.dist(self.points[0][1:], self.points[-1][1:])

    def hovers(self, length_px: float) -> bool:
        span_s = self.points[-1][0] - self.points[0][0]
        return span_s >= WINDOW_S / 2 and self.travel_px < HOVER_LENGTHS_PER_S * length_px * span_s

    def has_swerved(self, now: float) -> bool:
        return now - self.swerved_s <= MEMORY_S


def _acceleration(points: list[tuple[float, float, float]]) -> tuple[float, float]:
    """Of the parabola through the points, in pixels a second squared, and its standard error."""
    table = np.array(points)
    table -= table.mean(axis=0)
    times, places = table[:, 0], table[:, 1:]
    # With the bend made orthogonal to the straight line, each is fitted on its own.
    bend = times**2 / 2
    bend -= bend.mean() + times * (bend @ times) / (times @ times)
    velocity, acceleration = times @ places / (times @ times), bend @ places / (bend @ bend)
    misses = places - np.outer(times, velocity) - np.outer(bend, acceleration)
    jitter = max(math.sqrt((misses**2).sum() / (len(points) - 3)), MIN_JITTER_PX)
    return math.hypot(*acceleration), jitter / math.sqrt(bend @ bend)
