"""The streaming drone detector: frames from any number of cameras in, verdicts out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import polars as pl

from edgewarden import checkpoint
from edgewarden.detectors.display import Display, Quantity
from edgewarden.detectors.drone.video.alerts import HOLD_S, DroneAlert
from edgewarden.detectors.drone.video.camera import Camera, Search
from edgewarden.detectors.drone.video.crops import crop_network
from edgewarden.detectors.drone.video.drawing import snapshot
from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.detectors.drone.video.frames import Converter, Frame, is_due, search_scale
from edgewarden.detectors.drone.video.regions import Regions
from edgewarden.detectors.drone.video.verifier import verifier_of
from edgewarden.detectors.protocol import Detector
from edgewarden.incidents import Incident, Verdict
from edgewarden.models.model import Model

# One frame shows nothing move, and a few decide nothing.
MIN_SEARCHES = 5


@dataclass(eq=False)
class _State:
    cameras: dict[str, Camera]


class DroneDetector(Detector):
    display = Display((Quantity("frames", "Frames"), Quantity("drones", "Drones")))
    device_count = over_limit = 0  # cameras are configured, so there is no limit to keep

    def __init__(self, model: Model, regions: Regions | None = None) -> None:
        self._search = Search(crop_network(model), verifier_of(model), regions or Regions())
        self._converters: dict[str, tuple[Converter, Converter]] = defaultdict(
            lambda: (Converter(), Converter("rgb24"))
        )
        self._quiet: dict[str, list[Sequence[float]]] = {}  # boxes, by camera
        self.cameras: dict[str, Camera] = {}

    def feed(self, batch: Sequence[Frame]) -> list[Verdict]:
        verdicts = []
        for frame in batch:
            verdicts += self.tick(frame.time_s)
            if frame.camera not in self.cameras:
                self.cameras[frame.camera] = Camera()
            camera = self.cameras[frame.camera]
            camera.frames += 1
            camera.last_s = frame.time_s
            if is_due(frame.time_s, camera.searched_s):
                verdicts += self._judge(camera, frame)
        return verdicts

    def _judge(self, camera: Camera, frame: Frame) -> list[Verdict]:
        now, (to_grey, to_rgb) = frame.time_s, self._converters[frame.camera]
        if now < camera.searched_s:
            _set_back(camera, camera.searched_s - now)
        camera.scale = search_scale(frame.picture)
        quiet = [Spot.of_box(box, camera.scale) for box in self._quiet.get(frame.camera, ())]
        camera.drones = drones = camera.find_drones(
            self._search, to_grey(frame.picture), lambda: to_rgb(frame.picture), now, quiet
        )
        if not drones:
            return []
        picture = None
        if camera.alert is None:
            camera.alerts += 1
            spot, start_s = drones[0].spot, min(drone.since_s for drone in drones)
            camera.alert = DroneAlert(camera.alerts, spot, spot, start_s, now, now)
            picture = snapshot(Converter("bgr24")(frame.picture), [one.spot for one in drones])
        alert = camera.alert
        alert.follow(drones, now)
        if not alert.is_due(now):
            return []
        alert.told_s, alert.told_count = now, alert.count
        verdict = alert.verdict(frame.camera, now, camera.scale)
        return [msgspec.structs.replace(verdict, snapshot=picture)]

    def tick(self, now: float) -> list[Verdict]:
        verdicts = []
        for name, camera in self.cameras.items():
            if (alert := camera.alert) and alert.ends_s <= now:
                verdicts.append(alert.verdict(name, alert.ends_s, camera.scale, ongoing=False))
                camera.alert = None
        return sorted(verdicts, key=lambda verdict: verdict.time)

    def refresh(self) -> list[Verdict]:
        return [
            camera.alert.verdict(name, camera.last_s, camera.scale)
            for name, camera in self.cameras.items()
            if camera.alert
        ]

    def outage(self, start: float, end: float) -> None:
        for camera in self.cameras.values():
            if camera.alert and camera.alert.ends_s > start:
                camera.alert.ends_s = max(camera.alert.ends_s, end + HOLD_S)

    def rewind(self, now: float) -> None:
        """Each camera notices by itself, at its next frame."""

    def reconnect(self) -> None:
        """The streams start again. Tracks and alerts are dropped, and the scenery is kept."""
        for camera in self.cameras.values():
            camera.drop_tracks()
            camera.alert = None

    def dismiss(self, false_alarms: Iterable[Incident]) -> None:
        """Keeps quiet the fixed spots among these, in place of any that were given before."""
        quiet = defaultdict(list)
        for incident in false_alarms:
            if incident.details.get("fixed_spot"):
                quiet[incident.subject].append(incident.details["box"])
        self._quiet = quiet

    def forget(self, device: str, now: float) -> list[Verdict]:
        self._converters.pop(device, None)
        camera = self.cameras.pop(device, Camera())
        return (
            [camera.alert.verdict(device, now, camera.scale, ongoing=False)] if camera.alert else []
        )

    def devices(self) -> pl.DataFrame:
        rows = [
            (name, c.last_s, c.searches < MIN_SEARCHES, c.frames, c.alert.count if c.alert else 0)
            for name, c in self.cameras.items()
        ]
        schema = {"device": str, "last_seen": float, "learning": bool, "frames": int, "drones": int}
        return pl.DataFrame(rows, schema, orient="row")

    def save(self) -> bytes:
        return checkpoint.dump(_State(self.cameras))

    def restore(self, state: bytes) -> None:
        self.cameras = checkpoint.load(state, _State, _from_format_1).cameras


def _set_back(camera: Camera, step_s: float) -> None:
    """The clock was set back: tracks start afresh, and an open alert moves with the clock."""
    camera.drop_tracks()
    if alert := camera.alert:
        alert.start_s -= step_s
        alert.seen_s -= step_s
        alert.ends_s -= step_s
        alert.told_s -= step_s


def _from_format_1(saved: bytes) -> _State:
    """That format has an alert for each drone. The first goes on, and counts the others."""
    _, cameras = msgspec.msgpack.decode(saved, type=tuple[Literal[1], dict[str, dict[str, Any]]])
    for camera in cameras.values():
        cases = camera["cases"]
        del camera["finder"], camera["tracker"]
        camera.update(alerts=cases["made"], searches=camera["frames"])
        for case in cases["open"][:1]:
            camera["alert"] = case | {"first_spot": case["spot"], "count": len(cases["open"])}
    return msgspec.convert({"cameras": cameras}, _State)
