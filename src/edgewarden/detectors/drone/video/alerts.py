"""A camera's drones are one alert, however many they are and however often their tracks break."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.incidents import Verdict, format_duration

# A drone that is out of sight for less than this, behind trees or off the frame, is the same one.
HOLD_S = 15.0
UPDATE_S = 5.0
RECOUNT_S = 1.0
# A drone that stays this long is not passing by, and this many are no hobbyist's.
LOITER_S = 30.0
SWARM = 3


class Sighting(NamedTuple):
    """A drone in one frame."""

    spot: Spot
    since_s: float  # when its track began
    score: float


@dataclass(eq=False)
class DroneAlert:
    number: int
    first_spot: Spot
    spot: Spot
    start_s: float
    seen_s: float
    ends_s: float
    score: float = 0.0
    count: int = 1  # the most in view at once
    is_fixed: bool = True
    told_s: float = -math.inf
    told_count: int = 0

    def follow(self, sightings: Sequence[Sighting], now: float) -> None:
        self.spot = min((one.spot for one in sightings), key=self.spot.distance)
        self.seen_s, self.ends_s = now, now + HOLD_S
        self.score = max(self.score, *(one.score for one in sightings))
        self.count = max(self.count, len(sightings))
        self.is_fixed &= self.spot.is_at(self.first_spot)

    def is_due(self, now: float) -> bool:
        return now - self.told_s >= (RECOUNT_S if self.count > self.told_count else UPDATE_S)

    def verdict(self, camera: str, time: float, scale: float, *, ongoing: bool = True) -> Verdict:
        """`scale` is the frame's pixels per pixel searched."""
        left, top, width, height = last_box = self.spot.box(scale)
        in_view_s = self.seen_s - self.start_s
        what = "A drone was" if self.count == 1 else f"At least {self.count} drones were"
        return Verdict(
            case=f"{camera}/{self.number}",
            time=time,
            ongoing=ongoing,
            threat="drone",
            scope="camera",
            subject=camera,
            devices=(camera,),
            start=self.start_s,
            severity="high" if in_view_s >= LOITER_S or self.count >= SWARM else "medium",
            score=self.score,
            evidence=(
                f"{what} in view for {format_duration(in_view_s)}. "
                f"{'It' if self.count == 1 else 'One'} was last seen at x={left + width // 2}, "
                f"y={top + height // 2}, {width}x{height} px in size. Check the snapshot, then "
                "the camera's view."
            ),
            details={
                "box": self.first_spot.box(scale),
                "last_box": last_box,
                "in_view_s": round(in_view_s, 2),
                "count": self.count,
                "fixed_spot": self.is_fixed,
            },
        )
