"""Training patches of drawn objects, degraded as a camera and its encoder would."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.drone.simulation.shapes import SHAPES, Random, paste, render
from edgewarden.detectors.drone.video.crops import CLASSES, PATCH_PX, cut
from edgewarden.detectors.drone.video.finder import Pixels, Spot

# Any smaller, a drawing is a smudge that says nothing true about its kind.
SPAN_PX = (12, 48)
SCENERY_SHARE = 0.12
ROLL_SPREAD = {"airplane": 0.15, "bird": 0.4, "clutter": 0.03, "drone": 0.2, "helicopter": 0.13}


def drawn_patches(each: int, scenery: Pixels, rng: Random) -> tuple[Pixels, NDArray[np.int64]]:
    """`each` patches of every class, and their class indices. Some stand before `scenery`."""
    labels = np.repeat(np.arange(len(CLASSES)), each)
    return np.array([_patch(CLASSES[label], scenery, rng) for label in labels]), labels


def _patch(kind: str, scenery: Pixels, rng: Random) -> Pixels:
    span = float(np.exp(rng.uniform(*np.log(SPAN_PX))))
    side = int(max(40, 2.8 * span))
    level = rng.uniform(80, 210)
    clouds = rng.normal(level, rng.choice([0.5, 2, 6]), (4, 4)).astype(np.float32)
    if len(scenery) and rng.random() < SCENERY_SHARE:
        real = scenery[rng.integers(len(scenery))].astype(np.float32)
        clouds = level + (real - real.mean()) * rng.uniform(3, 12) / (real.std() + 1)
    sky = np.asarray(cv2.resize(clouds, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)
    bare = sky.copy()
    if kind == "clutter" and rng.random() < 0.5:
        (_caption if rng.random() < 0.5 else _cloud)(sky, span, rng)
    else:
        paste(sky, _sprite(kind, level, rng), side / 2, side / 2, span, haze=rng.uniform(0, 0.4))
    difference = np.abs(sky - bare)
    left, top, width, height = cv2.boundingRect(
        (difference > 0.25 * difference.max()).view(np.uint8)
    )
    blurred = cv2.GaussianBlur(sky, (0, 0), rng.uniform(0.3, 0.8))
    sharpened = blurred + rng.uniform(0, 0.8) * (blurred - cv2.GaussianBlur(blurred, (0, 0), 1.5))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 98))]
    encoded = cv2.imencode(".jpg", np.clip(sharpened, 0, 255).astype(np.uint8), quality)[1]
    grey = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), np.uint8)
    # The finder's boxes are wider than the object by the reach of its filters.
    spot = Spot(left + width / 2, top + height / 2, width + 3, height + 3, 0)
    if kind == "clutter":
        spot = Spot(side / 2, side / 2, min(width, span) + 3, 0, 0)
    return cut(grey, spot, PATCH_PX)


def _sprite(kind: str, sky_level: float, rng: Random) -> NDArray[np.uint8]:
    parts = SHAPES[kind](rng)
    pale = rng.random() < 0.3
    paint = rng.uniform(sky_level + 50, 270) if pale else rng.uniform(0, sky_level - 55)
    shades = np.clip(rng.normal(paint, rng.choice([5, 20, 60]), len(parts)), 0, 255)
    from_below = abs(rng.normal(0.12, rng.choice([0.12, 0.12, 0.55])))
    elevation = 0.1 if kind == "clutter" else min(from_below, 1.5)
    # Seen from nearly ahead or behind, wings and engines are at their most like arms and motors.
    yaw = rng.uniform(0, 2 * np.pi)
    if kind != "drone" and rng.random() < 0.55:
        yaw = rng.choice([-np.pi, np.pi]) / 2 + rng.normal(0, 0.55)
    sun = rng.uniform(0, 200) * (rng.random() < 0.6)
    sprite = render(parts, shades, yaw, elevation, rng.normal(0, ROLL_SPREAD[kind]), sun)
    # Livery, glints and shadows, so that being mottled is no mark of any class.
    blots = rng.normal(0, rng.choice([0.03, 0.15, 0.35]), (18, 18)).astype(np.float32)
    mottle = cv2.resize(blots, sprite.shape[:2])
    sprite[..., 0] = np.clip(sprite[..., 0] + mottle * sprite[..., 1], 0, sprite[..., 1])
    return sprite


def _caption(sky: NDArray[np.float32], span: float, rng: Random) -> None:
    """A piece of the name or clock that cameras print over the picture."""
    text = "".join(rng.choice(list("0123456789:-/ACHMPWamx"), rng.integers(1, 5)))
    font, weight = cv2.FONT_HERSHEY_SIMPLEX, int(rng.integers(1, 3))
    scale = span / max(cv2.getTextSize(text, font, 1, weight)[0])
    (width, height), _ = cv2.getTextSize(text, font, scale, weight)
    ink = np.zeros(sky.shape, np.uint8)
    cv2.putText(
        ink,
        text,
        ((len(sky) - width) // 2, (len(sky) + height) // 2),
        font,
        scale,
        (255,),
        weight,
        cv2.LINE_AA,
    )
    sky += (rng.choice([0, 255]) - sky) * ink / 255


def _cloud(sky: NDArray[np.float32], span: float, rng: Random) -> None:
    puffs = np.zeros_like(sky)
    for x, y in rng.normal(len(sky) / 2, (span / 4, span / 9), (rng.integers(2, 12), 2)):
        cv2.circle(
            puffs, (int(x), int(y)), int(span * rng.uniform(0.05, 0.2)), (rng.uniform(0.4, 1),), -1
        )
    sky += rng.uniform(15, 70) * cv2.GaussianBlur(
        puffs, (0, 0), max(1.2, span * rng.uniform(0.04, 0.1))
    )
