"""How the detector does on labelled clips, counted as an operator would: by incidents."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import msgspec
import numpy as np

from edgewarden.detectors.drone.video.detector import DroneDetector
from edgewarden.detectors.drone.video.frames import Frame
from edgewarden.detectors.drone.video.labels import LabelledClip, labelled_clips, open_labelled
from edgewarden.detectors.drone.video.tracker import DRONE_EVIDENCE, MIN_EVIDENCE
from edgewarden.models.model import Metrics, Model
from edgewarden.progress import track
from edgewarden.sources import Intake, Source
from edgewarden.training.metrics import measure

CLIP_CLASSES = ("no drone", "drone")
BOX_MARGIN_PX = 8  # labelled boxes lag a fast drone


@dataclass(frozen=True, eq=False)
class ClipOutcome:
    clip: LabelledClip
    duration_s: float
    incidents: int
    delay_s: float | None  # from the drone's first box to the first incident on it
    peak_evidence: float

    @property
    def has_drone(self) -> bool:
        return self.clip.first_drone_frame is not None

    @property
    def score(self) -> float:
        """Above a half if the clip raised an incident: on the drone, where there is one."""
        raised = self.delay_s is not None if self.has_drone else self.incidents > 0
        doubt = (self.peak_evidence - MIN_EVIDENCE) / (DRONE_EVIDENCE - MIN_EVIDENCE)
        return 1.0 if raised else 0.49 * min(doubt, 1)


def evaluate_clips(model: Model, sources: Sequence[Source], intake: Intake) -> Metrics:
    return clip_metrics(watch_clips(model, labelled_clips(sources, intake), intake))


def watch_clips(model: Model, clips: Sequence[LabelledClip], intake: Intake) -> list[ClipOutcome]:
    opened = track(open_labelled(clips, intake), "Watching clips", len(clips))
    return [watch_clip(model, clip, frames) for clip, frames in opened]


def watch_clip(model: Model, clip: LabelledClip, frames: Iterable[Frame]) -> ClipOutcome:
    detector, first = DroneDetector(model), clip.first_drone_frame
    incidents, appeared_s, delay_s, peak, now = 0, 0.0, None, MIN_EVIDENCE, 0.0
    for number, frame in enumerate(frames):
        now = frame.time_s
        if number == first:
            appeared_s = now
        for verdict in detector.feed([frame]):
            if verdict.snapshot is None:  # only the verdict that opens an incident has one
                continue
            incidents += 1
            left, top, width, height = verdict.details["box"]
            if delay_s is None and any(
                box.label == "drone"
                and box.holds(left + width / 2, top + height / 2, BOX_MARGIN_PX)
                for box in clip.boxes.get(number, ())
            ):
                delay_s = now - appeared_s
        peak = max(
            [peak, *(t.deciding_evidence for t in detector.cameras[frame.camera].tracker.tracks)]
        )
    duration_s = now * (number + 1) / max(number, 1)  # the last frame lasts as long as the others
    return ClipOutcome(clip, duration_s, incidents, delay_s, peak)


def clip_metrics(outcomes: Sequence[ClipOutcome]) -> Metrics:
    """A row a clip."""
    truth = np.array([outcome.has_drone for outcome in outcomes], np.int64)
    scores = np.array([(1 - outcome.score, outcome.score) for outcome in outcomes], np.float32)
    return msgspec.structs.replace(
        measure(truth, scores, CLIP_CLASSES), incidents=summarise(outcomes)
    )


def summarise(outcomes: Sequence[ClipOutcome]) -> dict[str, Any]:
    """False alarms an hour count incidents in clips without a drone, by the index's `camera`."""
    drones = [outcome for outcome in outcomes if outcome.has_drone]
    others = [outcome for outcome in outcomes if not outcome.has_drone]
    delays = [outcome.delay_s for outcome in drones if outcome.delay_s is not None]
    by_camera = {"": others} | {
        f"_{camera}": [outcome for outcome in others if outcome.clip.camera == camera]
        for camera in sorted({outcome.clip.camera for outcome in others if outcome.clip.camera})
    }
    return {
        "drone_clips": len(drones),
        "drone_clips_raised": len(delays),
        "drone_clips_raised_twice": sum(outcome.incidents > 1 for outcome in drones),
        "median_delay_s": round(median(delays), 2) if delays else None,
        "other_clips": len(others),
        "other_clips_raised": sum(outcome.incidents > 0 for outcome in others),
        **{
            f"false_alarms_per_hour{camera}": round(
                3600 * sum(outcome.incidents for outcome in group) / seconds, 1
            )
            for camera, group in by_camera.items()
            if (seconds := sum(outcome.duration_s for outcome in group))
        },
    }
