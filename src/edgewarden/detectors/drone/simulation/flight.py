"""A labelled clip: a drawn drone flies in and hovers while a bird passes, in any sky."""

from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path

import cv2
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.drone.simulation import shapes
from edgewarden.detectors.drone.video.clips import clip_writer, clips_among, open_clips
from edgewarden.detectors.drone.video.finder import Pixels
from edgewarden.detectors.drone.video.frames import Converter
from edgewarden.errors import InputError
from edgewarden.output import check_writable
from edgewarden.sources import Intake, Source
from edgewarden.tables import write_table
from edgewarden.training.options import SimulateOptions

WIDTH, HEIGHT, RATE = 640, 512, 30
DURATION_S = 6.0
DURATION_LIMITS_S = (1, 600)
DRONE_FROM_SHARE = 0.25  # of the clip, which begins with the bird alone
APPROACH_S = 2.0
DRONE_SPAN_PX, BIRD_SPAN_PX = 30, 20
WINGBEATS_PER_S = 3.1
BIRD_CROSSING_S = 7.0

Box = tuple[float, float, float, float]  # left, top, width, height


def simulate(
    sources: Sequence[Source], output: Path, options: SimulateOptions, intake: Intake
) -> str:
    """Writes the clip, and its boxes beside it as a CSV. Given a clip, flies over its frames."""
    if options.recipe or options.devices or options.period_s or options.label_noise:
        raise InputError("simulate drone takes only --from, --duration and --seed.")
    duration_s = DURATION_S if options.duration_s is None else options.duration_s
    if not DURATION_LIMITS_S[0] <= duration_s <= DURATION_LIMITS_S[1]:
        raise InputError(
            f"A simulated clip lasts {DURATION_LIMITS_S[0]} to {DURATION_LIMITS_S[1]} s, not "
            f"{duration_s:g}. Change --duration."
        )
    table = output.with_suffix(".csv")
    # The boxes of the clip that is flown over are not ours to replace.
    own_boxes = [source.path.with_suffix(".csv") for source in sources if source.path]
    check_writable(table, [Source(str(path), path) for path in own_boxes if path.exists()])
    rng = np.random.default_rng(options.seed)
    views = _filmed(sources, intake) if sources else _landscape(rng)
    drone_from_s = DRONE_FROM_SHARE * duration_s
    rows = []
    with clip_writer(output) as write:
        for number, (time_s, picture) in enumerate(takewhile(lambda v: v[0] < duration_s, views)):
            rows.append((number, *fly_bird(picture, time_s, options.seed), "bird"))
            if time_s >= drone_from_s:
                box = fly_drone(picture, time_s - drone_from_s, options.seed)
                rows.append((number, *box, "drone"))
            write(time_s, picture)
        if rows[-1][-1] != "drone":
            raise InputError(
                f"{sources[0].name} ends at {time_s:.1f} s. Give a --duration within it."
            )
    write_table(pl.DataFrame(rows, ["frame", "x", "y", "w", "h", "label"], orient="row"), table)
    return (
        f"Wrote {output} and its boxes, {table.name}: {number + 1} frames, with a bird "
        f"throughout and a drone from {drone_from_s:.1f} s."
    )


def fly_drone(picture: Pixels, time_s: float, seed: int, goal: float = 0.55) -> Box:
    """Draws a drone `time_s` into its flight to a hover at `goal`, a share of the width."""
    height, width = picture.shape[:2]
    rng = np.random.default_rng(seed)
    parts, shade = shapes.drone(rng), rng.uniform(15, 50)
    to_go = max(0, 1 - time_s / APPROACH_S) ** 2
    x = width * (goal + 0.3 * to_go) + 3 * np.sin(1.3 * time_s)
    y = height * (0.35 - 0.1 * to_go) + 2 * np.sin(2.1 * time_s)
    sprite = shapes.render(parts, np.full(len(parts), shade), 0.4 * time_s, 0.3, 0.25 * to_go, 60)
    return _lay(picture, sprite, x, y, DRONE_SPAN_PX)


def fly_bird(picture: Pixels, time_s: float, seed: int) -> Box:
    height, width = picture.shape[:2]
    parts = shapes.bird(np.random.default_rng(seed), 2 * np.pi * WINGBEATS_PER_S * time_s)
    x = width * (0.05 + 0.9 * (time_s / BIRD_CROSSING_S % 1))
    y = height * (0.12 + 0.02 * np.sin(time_s))
    sprite = shapes.render(parts, np.full(len(parts), 35.0), 0.5, 0.4, 0)
    return _lay(picture, sprite, x, y, BIRD_SPAN_PX)


def _lay(picture: Pixels, sprite: NDArray[np.uint8], x: float, y: float, span_px: int) -> Box:
    left, top = max(int(x) - span_px, 0), max(int(y) - span_px, 0)
    window = picture[top : top + 2 * span_px, left : left + 2 * span_px]
    for channel in np.moveaxis(window, 2, 0):
        sky = channel.astype(np.float32)
        shapes.paste(sky, sprite, x - left, y - top, span_px)
        channel[:] = np.clip(sky, 0, 255)
    return round(x - span_px / 2, 1), round(y - span_px / 2, 1), span_px, span_px


def _filmed(sources: Sequence[Source], intake: Intake) -> Iterator[tuple[float, Pixels]]:
    if len(clips_among(sources)) > 1:
        raise InputError("simulate drone flies over one clip. Give --from a single file.")
    convert = Converter("bgr24")
    for _, frames in open_clips(sources, intake):
        for frame in frames:
            yield frame.time_s, convert(frame.picture).copy()


def _landscape(rng: shapes.Random) -> Iterator[tuple[float, Pixels]]:
    """An endless view of sky, clouds and a line of trees, from a camera that sways a little."""
    sway_px = 4
    size = (WIDTH + 2 * sway_px, HEIGHT + 2 * sway_px)

    def noise(columns: int, rows: int) -> NDArray[np.float64]:
        coarse = rng.normal(size=(rows, columns))
        return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC), np.float64)

    depth = np.linspace(0, 1, size[1])[:, None]
    view = np.array([205, 140, 85]) + depth[..., None] * np.array([30, 80, 125])
    clouds = np.clip(0.3 * (noise(6, 8) + 0.4 * noise(18, 24) + 0.15 * noise(50, 60) - 0.4), 0, 0.9)
    view = view + clouds[..., None] * (245 - view)
    trees = depth > 0.84 + 0.02 * noise(14, 1) + 0.006 * noise(120, 1)
    leaves = np.array([45, 75, 50]) + 9 * noise(200, 120)[..., None]
    still = np.clip(np.where(trees[..., None], leaves, view), 0, 255).astype(np.uint8)
    for number in count():
        time_s = number / RATE
        left, top = (round(sway_px + 2 * np.sin(turns * time_s)) for turns in (1.7, 1.1))
        yield time_s, still[top : top + HEIGHT, left : left + WIDTH].copy()
