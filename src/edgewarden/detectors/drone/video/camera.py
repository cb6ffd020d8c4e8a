"""All that is known of one camera's view, and the search of each of its frames."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from edgewarden.detectors.drone.video.alerts import DroneAlert, Sighting
from edgewarden.detectors.drone.video.close_search import CloseSearch, without_small_spots
from edgewarden.detectors.drone.video.crops import DRONE, cut
from edgewarden.detectors.drone.video.finder import Finder, Pixels, Spot
from edgewarden.detectors.drone.video.regions import Regions
from edgewarden.detectors.drone.video.scenery import Scenery
from edgewarden.detectors.drone.video.tracker import Track, Tracker
from edgewarden.detectors.drone.video.verifier import Verifier
from edgewarden.models.model import Floats, Predictor

# These bound the verifier's work, whatever the view shows.
VERIFY_GAP_S = 0.12
TRACKS_PER_VERIFICATION = 2
UNPROMISING_GAP_S = 0.25  # most large things that move are cars and people


@dataclass(frozen=True, eq=False)
class Search:
    """What every camera is searched with."""

    crops: Predictor
    verifier: Verifier | None
    regions: Regions


@dataclass(eq=False)
class Camera:
    finder: Finder = field(default_factory=Finder)
    tracker: Tracker = field(default_factory=Tracker)
    close: CloseSearch = field(default_factory=CloseSearch)
    scenery: Scenery = field(default_factory=Scenery)
    drones: list[Sighting] = field(default_factory=list)  # in the frame last searched
    alert: DroneAlert | None = None
    alerts: int = 0  # how many it has raised
    scale: float = 1.0  # frame pixels per pixel searched
    frames: int = 0
    searches: int = 0
    last_s: float = -math.inf
    searched_s: float = -math.inf
    verified_s: float = -math.inf

    def drop_tracks(self) -> None:
        self.finder, self.close = Finder(), CloseSearch()
        self.tracker.tracks.clear()
        self.drones = []

    def find_drones(
        self,
        search: Search,
        grey: Pixels,
        in_colour: Callable[[], Pixels],
        now: float,
        quiet: Sequence[Spot],
    ) -> list[Sighting]:
        """The drones in a frame. Nothing that stays at one of the `quiet` spots is one."""
        height, width = grey.shape

        def watches(spot: Spot) -> bool:
            return search.regions.watches(spot.x / width, spot.y / height)

        def is_quiet(*spots: Spot) -> bool:
            return any(all(one.is_at(place) for one in spots) for place in quiet)

        def classify(spots: Sequence[Spot]) -> Floats:
            crops = np.array([cut(grey, spot) for spot in spots], np.float32)
            return search.crops.scores(crops.reshape(len(spots), -1))

        self.searches, self.searched_s = self.searches + 1, now
        spots, shift = self.finder.find(grey, watches)
        self.scenery.learn(grey, shift, now)
        self.tracker.advance(spots, shift, now, classify)
        tracks = [
            track
            for track in self.tracker.tracks
            if track.seen_s == now and track.is_candidate and not is_quiet(track.origin, track.spot)
        ]
        for track in tracks:
            if track.needs_scenery_check(now):
                track.note_scenery(self.scenery.shows(grey, track.spot), now)
        flying = [track for track in tracks if track.is_flying(now)]
        if (verifier := search.verifier) is None:
            return _distinct([_sighting(track) for track in flying if track.looks_like_drone])
        rgb = cache(in_colour)
        self._verify(flying, lambda spot: verifier.log_odds(rgb(), spot), now)
        drones = [_sighting(track) for track in flying if track.is_drone]
        if drones:  # a large view of a known drone adds nothing
            self.close = CloseSearch()
            return _distinct(drones)
        views = self.close.propose(grey, now, lambda spot: watches(spot) and not is_quiet(spot))
        if views is not None:
            answers = [self._close_log_odds(verifier, grey, rgb(), view, spots) for view in views]
            self.close.weigh(list(zip(answers, views, strict=True)), now)
        if (close := self.close).spot is None or not close.is_drone:
            return []
        return [Sighting(close.spot, close.first_s, _probability(close.log_odds))]

    def _verify(self, tracks: list[Track], verify: Callable[[Spot], float], now: float) -> None:
        due = [track for track in tracks if track.needs_verifying(now)]
        if promising := [track for track in due if track.is_promising]:
            due, most, gap_s = promising, TRACKS_PER_VERIFICATION, VERIFY_GAP_S
        else:
            most, gap_s = 1, UNPROMISING_GAP_S
        if due and not 0 <= now - self.verified_s < gap_s:
            self.verified_s = now
            due.sort(key=lambda track: (track.verified_s, -track.evidence))
            for track in due[:most]:
                track.note_verifier(verify(track.spot), now)

    def _close_log_odds(
        self, verifier: Verifier, grey: Pixels, rgb: Pixels, view: Spot, found: Sequence[Spot]
    ) -> float:
        """That the view shows a close drone, rather than scenery or what the finder has `found`."""
        log_odds = verifier.log_odds(rgb, view)
        if log_odds <= 0:
            return log_odds
        # Trees move in the wind. Of a view that is changing, no large part can be compared.
        if not self.scenery.is_changing and self.scenery.shows(grey, view):
            return 0.0
        return min(log_odds, verifier.log_odds(without_small_spots(rgb, found), view))


def _probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


def _sighting(track: Track) -> Sighting:
    verified = _probability(track.verifier_log_odds) if track.verifications else 0
    return Sighting(track.spot, track.first_s, max(float(track.shares[DRONE]), verified))


def _distinct(sightings: list[Sighting]) -> list[Sighting]:
    """The largest first, less those that are parts of a larger one."""
    kept: list[Sighting] = []
    for one in sorted(sightings, key=lambda one: -one.spot.size):
        if not any(one.spot.distance(other.spot) < other.spot.size for other in kept):
            kept.append(one)
    return kept
