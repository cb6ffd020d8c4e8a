"""Follows spots from look to look, and weighs the evidence that each track is a drone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgewarden.detectors.drone.video.crops import CLASSES, DRONE
from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.detectors.drone.video.trajectory import Trajectory
from edgewarden.models.model import Floats

Classify = Callable[[Sequence[Spot]], Floats]  # class probabilities, a row a spot

# A track survives this long unseen: a pole or a branch may hide its object.
COAST_S = 0.7
# How far from its predicted place an object may be found: shake, its own size, and a swerve.
GATE_PX = 14
GATE_PX_PER_S = 150
MAX_GATE_PX = 70
MAX_JUMP_PX = 160  # whatever was predicted
MAX_SIZE_RATIO = 2.5
VELOCITY_GAIN = 0.5

# Evidence is log-odds above the bar, summed over seconds. One look's say is limited to this.
MAX_STEP = 3.0
BAR_LOG_ODDS = 0.5
# A look stands for the time since the last, up to this: a slow camera gives fewer opinions.
MAX_LOOK_S = 0.2
FIRST_LOOK_S = 1 / 15
# An aircraft seen from ahead can look just like a drone, but it holds its course. So a track that
# has not swerved must clear this higher bar, as a cruising drone in plain view does.
STEADY_BAR_LOG_ODDS = 3.0
# No airplane hovers, but a lamp seems to.
HOVER_BAR_LOG_ODDS = 1.0
# The floor lets a drone that began as a speck be recognised once it is nearer.
MIN_EVIDENCE = -2.0
DRONE_EVIDENCE = 1.0
MAX_EVIDENCE = 3.0
# A track at the floor is classified only this often, which saves most of the network's work.
DISMISSED_GAP_S = 0.3
SHARES_MEMORY_S = 1.0

# A track flies once it has differed from the scenery twice running, and for this long after.
# That outlasts any pause in a real hover, and ends an alarm at something that has come to stay.
FLYING_S = 20.0
FLYING_RECHECK_S = 2.0
MIN_DEPARTURES = 2

# The verifier has a veto over the crop network. Of an object this large, it may decide alone.
LARGE_PX = 28
MIN_LARGE_LOOKS = 4
VETO_LOG_ODDS = 1.2
MIN_VERIFICATIONS = 2
# What appears and stays where it is, is more often a drop on the lens or a lamp switched on.
STILL_LENGTHS = 0.3
STILL_PX = 6  # a speck's box flickers by this much
STILL_LOG_ODDS = 3.5
# The verifier alone decides only of what has travelled. Shown the same waiting vehicle again and
# again, it would repeat one mistake.
ALONE_LENGTHS = 1.0
ALONE_LOG_ODDS = 1.5
MIN_VERIFICATIONS_ALONE = 4
VERIFIER_MEMORY = 6  # answers
MAX_ANSWER = 5.0  # log-odds
# A track that the verifier has settled, either way, is shown to it only this often.
SETTLED_GAP_S = 1.0
REJECTED_LOG_ODDS = -2.0


@dataclass(eq=False)
class Track:
    number: int
    origin: Spot
    spot: Spot
    first_s: float
    seen_s: float
    x: float  # where it was last seen, carried along with the scene since
    y: float
    shares: Floats  # recent mean of the class probabilities
    velocity: tuple[float, float] = (0.0, 0.0)  # against the scene, pixels a second
    judged_s: float = -math.inf
    looks: int = 0
    log_odds: float = 0.0  # of the latest look
    evidence: float = 0.0
    plain_evidence: float = 0.0  # against the bars for a track that has not swerved
    trajectory: Trajectory = field(default_factory=Trajectory)
    departures: int = 0  # how many times running it has differed from the scenery
    departed_s: float = -math.inf
    verifications: int = 0
    verified_s: float = -math.inf
    verifier_log_odds: float = 0.0  # the recent mean

    @property
    def deciding_evidence(self) -> float:
        return self.evidence if self.trajectory.has_swerved(self.seen_s) else self.plain_evidence

    @property
    def is_large(self) -> bool:
        return self.spot.size >= LARGE_PX and self.looks >= MIN_LARGE_LOOKS

    @property
    def is_promising(self) -> bool:
        return self.evidence > 0 or self.verifier_log_odds > 0

    @property
    def is_candidate(self) -> bool:
        """Whether it is worth comparing with the scenery, and showing to the verifier."""
        return self.evidence > 0 or self.is_large

    @property
    def looks_like_drone(self) -> bool:
        """To the crop network."""
        return self.deciding_evidence >= DRONE_EVIDENCE and self.log_odds > 0

    @property
    def is_drone(self) -> bool:
        travel_px = self.spot.distance(self.origin)
        if self.looks_like_drone:
            has_moved = travel_px > max(STILL_LENGTHS * self.spot.size, STILL_PX)
            answers, bar = MIN_VERIFICATIONS, VETO_LOG_ODDS if has_moved else STILL_LOG_ODDS
        elif self.is_large and travel_px > ALONE_LENGTHS * self.spot.size:
            answers, bar = MIN_VERIFICATIONS_ALONE, ALONE_LOG_ODDS
        else:
            return False
        return self.verifications >= answers and self.verifier_log_odds > bar

    def is_flying(self, now: float) -> bool:
        return now - self.departed_s <= FLYING_S

    def needs_scenery_check(self, now: float) -> bool:
        return now - self.departed_s >= FLYING_RECHECK_S

    def note_scenery(self, is_scenery: bool, now: float) -> None:
        self.departures = 0 if is_scenery else self.departures + 1
        if self.departures >= MIN_DEPARTURES:
            self.departed_s = now

    def needs_verifying(self, now: float) -> bool:
        settled = self.is_drone or self.verifier_log_odds < REJECTED_LOG_ODDS
        return not settled or now - self.verified_s >= SETTLED_GAP_S

    def note_verifier(self, log_odds: float, now: float) -> None:
        self.verifications, self.verified_s = self.verifications + 1, now
        answer = min(max(log_odds, -MAX_ANSWER), MAX_ANSWER)
        weight = 1 / min(self.verifications, VERIFIER_MEMORY)
        self.verifier_log_odds += weight * (answer - self.verifier_log_odds)

    @property
    def label(self) -> str:
        return CLASSES[int(self.shares.argmax())]

    def distance(self, spot: Spot, shift: tuple[float, float], now: float) -> float:
        """From the predicted place, where 1 is the farthest that can still be this object."""
        ratio = max(spot.size, self.spot.size) / min(spot.size, self.spot.size)
        if ratio > MAX_SIZE_RATIO:
            return math.inf
        gap_s = now - self.seen_s
        x, y = spot.x - self.x, spot.y - self.y
        # A camera may follow the object, which then stays put while the scene moves.
        off = min(
            math.hypot(x - self.velocity[0] * gap_s, y - self.velocity[1] * gap_s),
            math.hypot(x + shift[0], y + shift[1]),
        )
        swerve = GATE_PX_PER_S * gap_s * (3 if self.seen_s == self.first_s else 1)
        return off / (min(GATE_PX + swerve, MAX_GATE_PX) + self.spot.size / 2) + math.log(ratio) / 3

    def move_to(self, spot: Spot, now: float) -> None:
        gap_s = now - self.seen_s
        gain = 1.0 if self.seen_s == self.first_s else VELOCITY_GAIN
        across, down = self.velocity
        self.velocity = (
            across + gain * ((spot.x - self.x) / gap_s - across),
            down + gain * ((spot.y - self.y) / gap_s - down),
        )
        self.spot, self.seen_s, self.x, self.y = spot, now, spot.x, spot.y

    def weigh(self, probabilities: Floats, now: float) -> None:
        span_s = min(now - self.judged_s, MAX_LOOK_S) if self.looks else FIRST_LOOK_S
        drone = min(max(float(probabilities[DRONE]), 1e-6), 1 - 1e-6)
        self.log_odds = math.log(drone / (1 - drone))
        self.trajectory.add(now, self.spot)

        def moved(evidence: float, bar: float) -> float:
            step = min(max(self.log_odds - bar, -MAX_STEP), MAX_STEP)
            return min(max(evidence + step * span_s, MIN_EVIDENCE), MAX_EVIDENCE)

        self.evidence = moved(self.evidence, BAR_LOG_ODDS)
        hovers = self.trajectory.hovers(self.spot.size)
        bar = HOVER_BAR_LOG_ODDS if hovers else STEADY_BAR_LOG_ODDS
        self.plain_evidence = moved(self.plain_evidence, bar)
        self.looks += 1
        self.shares += max(1 / self.looks, span_s / SHARES_MEMORY_S) * (probabilities - self.shares)
        self.judged_s = now


@dataclass(eq=False)
class Tracker:
    tracks: list[Track] = field(default_factory=list)
    made: int = 0

    def advance(
        self, spots: Sequence[Spot], shift: tuple[float, float], now: float, classify: Classify
    ) -> None:
        """Takes the spots of a later look and the scene's shift."""
        self.tracks = [track for track in self.tracks if now - track.seen_s <= COAST_S]
        for track in self.tracks:
            track.x += shift[0]
            track.y += shift[1]
            track.trajectory.carry(shift)
        pairs = sorted(
            # A track that was seen a moment ago has the better claim.
            (distance + now - track.seen_s, row, column)
            for row, track in enumerate(self.tracks)
            for column, spot in enumerate(spots)
            if math.hypot(spot.x - track.x, spot.y - track.y) < MAX_JUMP_PX
            and (distance := track.distance(spot, shift, now)) < 1
        )
        unclaimed = dict(enumerate(spots))
        for _, row, column in pairs:
            if column in unclaimed and self.tracks[row].seen_s < now:
                self.tracks[row].move_to(unclaimed.pop(column), now)
        for spot in unclaimed.values():
            self.made += 1
            shares = np.zeros(len(CLASSES), np.float32)
            self.tracks.append(Track(self.made, spot, spot, now, now, spot.x, spot.y, shares))
        due = [
            track
            for track in self.tracks
            if track.seen_s == now
            and (track.evidence > MIN_EVIDENCE or now - track.judged_s >= DISMISSED_GAP_S)
        ]
        if due:
            for track, probabilities in zip(due, classify([t.spot for t in due]), strict=True):
                track.weigh(probabilities, now)
