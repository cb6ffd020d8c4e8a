"""One drone is one case, however often its track breaks."""

import math
from dataclasses import dataclass, field

from edgewarden.detectors.drone.video.crops import DRONE
from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.detectors.drone.video.tracker import Track
from edgewarden.incidents import Verdict, format_duration

# A drone that is out of sight for less than this, behind trees or off the frame, is the same one.
HOLD_S = 15.0
# A case whose track has not looked like a drone for this long passes to another track that does.
HANDOVER_S = 0.25
UPDATE_S = 5.0
# A drone that stays this long is not passing by.
LOITER_S = 30.0


@dataclass(eq=False)
class DroneAlert:
    number: int
    track: int
    spot: Spot
    start_s: float
    seen_s: float  # when its track last looked like a drone
    ends_s: float
    looks: int
    drone_looks: int
    score: float
    told_s: float = -math.inf

    def follow(self, track: Track, now: float) -> None:
        self.looks += 1
        if track.log_odds > 0 and track.evidence > 0:
            self.drone_looks += 1
            self.track, self.spot, self.seen_s = track.number, track.spot, now
            self.ends_s = now + HOLD_S
            self.score = max(self.score, float(track.shares[DRONE]))

    def box(self, scale: float) -> list[int]:
        """Left, top, width and height in the pixels of the frame."""
        spot = self.spot
        box = spot.x - spot.width / 2, spot.y - spot.height / 2, spot.width, spot.height
        return [round(value * scale) for value in box]

    def verdict(self, camera: str, time: float, scale: float, *, ongoing: bool = True) -> Verdict:
        left, top, width, height = box = self.box(scale)
        in_view_s = self.seen_s - self.start_s
        return Verdict(
            case=f"{camera}/{self.number}",
            time=time,
            ongoing=ongoing,
            threat="drone",
            scope="camera",
            subject=camera,
            devices=(camera,),
            start=self.start_s,
            severity="high" if in_view_s >= LOITER_S else "medium",
            score=self.score,
            evidence=(
                f"An object looked like a drone in {self.drone_looks:,} of {self.looks:,} looks "
                f"over {format_duration(in_view_s)}. It was last {width}x{height} px, at "
                f"x={left + width // 2}, y={top + height // 2}. Check the snapshot, then the "
                "camera's view."
            ),
            details={"last_box": box, "in_view_s": round(in_view_s, 2)},
        )


@dataclass(eq=False)
class DroneAlerts:
    """The open cases of one camera."""

    open: list[DroneAlert] = field(default_factory=list)
    made: int = 0

    def review(self, tracks: list[Track], now: float) -> list[DroneAlert]:
        """Takes the tracks that were judged in this look. Returns the cases that it opened."""
        unheld = {track.number: track for track in tracks}
        for case in self.open:
            if case.track in unheld:
                case.follow(unheld.pop(case.track), now)
        opened = []
        for track in unheld.values():
            if not track.is_drone:
                continue
            if lost := [case for case in self.open if now - case.seen_s > HANDOVER_S]:
                min(lost, key=lambda case: _apart(case.spot, track.spot)).follow(track, now)
            # It is another drone only if all the known ones are in view elsewhere, right now.
            elif all(c.seen_s == now and _apart(c.spot, track.spot) > 1 for c in self.open):
                opened.append(self._open(track, now))
        return opened

    def expire(self, now: float) -> list[DroneAlert]:
        ended = sorted((c for c in self.open if c.ends_s <= now), key=lambda case: case.ends_s)
        self.open = [case for case in self.open if case.ends_s > now]
        return ended

    def _open(self, track: Track, now: float) -> DroneAlert:
        self.made += 1
        case = DroneAlert(
            number=self.made,
            track=track.number,
            spot=track.spot,
            start_s=track.first_s,
            seen_s=now,
            ends_s=now + HOLD_S,
            looks=track.looks,
            drone_looks=track.drone_looks,
            score=float(track.shares[DRONE]),
        )
        self.open.append(case)
        return case


def _apart(one: Spot, other: Spot) -> float:
    """The distance between two spots, in units of their joint size."""
    return math.hypot(one.x - other.x, one.y - other.y) / (one.size + other.size)
