"""Small pictures of drawn objects, degraded as a camera and its encoder would.

A few clips hold few airframes, and hardly any weather or insects. Drawings supply others.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.simulation.shapes import SHAPES, Random, paste, render
from edgewarden.detectors.drone.video.finder import Pixels, Spot

Layer = NDArray[np.float32]  # grey

DRAWN_CLASSES = ("airplane", "bird", "drone", "helicopter", NOTHING)
# Any smaller, an airframe is a smudge that says nothing true about its kind.
SPAN_PX = (12, 48)
FLAKE_SPAN_PX = (5, 30)
SCENERY_SHARE = 0.2
NIGHT_SHARE = 0.12
CLUTTER_SHARES = {
    "furniture": 0.25,
    "insect": 0.22,
    "flake": 0.2,
    "drop": 0.13,
    "caption": 0.1,
    "cloud": 0.1,
}
ROLL_SPREAD = {
    "airplane": 0.15,
    "bird": 0.4,
    "drone": 0.2,
    "helicopter": 0.13,
    "furniture": 0.03,
    "insect": 0.5,
}
BLUE_SKY = np.array([-45, -5, 50], np.float32)  # RGB, less its grey


def draw(label: str, scenery: Sequence[Pixels], rng: Random) -> tuple[Pixels, Spot]:
    """An RGB picture of a class, and the spot that the finder would give. Some show `scenery`."""
    kind = label
    if label == NOTHING:
        kind = str(rng.choice(list(CLUTTER_SHARES), p=list(CLUTTER_SHARES.values())))
    span = float(np.exp(rng.uniform(*np.log(FLAKE_SPAN_PX if kind == "flake" else SPAN_PX))))
    side = int(max(64, 3.2 * span))
    # Insects are seen by a camera's own lamp.
    at_night = rng.random() < (0.6 if kind == "insect" else NIGHT_SHARE)
    level = rng.uniform(10, 60) if at_night else rng.uniform(80, 210)
    bare = _backdrop(side, level, scenery, rng)
    grey = bare.copy()
    if kind in SHAPES:
        paste(grey, _sprite(kind, level, rng), side / 2, side / 2, span, haze=rng.uniform(0, 0.4))
    else:
        _PAINTERS[kind](grey, span, rng)
    difference = np.abs(grey - bare)
    left, top, width, height = cv2.boundingRect(
        (difference > 0.25 * difference.max()).view(np.uint8)
    )
    # The finder's boxes are wider than the object by the reach of its filters.
    spot = Spot(left + width / 2, top + height / 2, width + 3, height + 3, 0)
    if kind == "furniture":  # its pole is no part of the spot
        spot = Spot(side / 2, side / 2, min(width, span) + 3, 0, 0)
    tint = rng.uniform(-0.3, 1) * (rng.random() < 0.7) * level / 150 * BLUE_SKY
    return _filmed(grey[..., None] + np.exp(-difference / 40)[..., None] * tint, rng), spot


def _backdrop(side: int, level: float, scenery: Sequence[Pixels], rng: Random) -> Layer:
    clouds = rng.normal(level, rng.choice([0.5, 2, 6]), (5, 5)).astype(np.float32)
    if scenery and rng.random() < SCENERY_SHARE:
        real = scenery[int(rng.integers(len(scenery)))][..., 1].astype(np.float32)
        clouds = level + (real - real.mean()) * rng.uniform(3, 16) / (real.std() + 1)
    return np.asarray(cv2.resize(clouds, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


def _filmed(rgb: Layer, rng: Random) -> Pixels:
    blurred = cv2.GaussianBlur(rgb.astype(np.float32), (0, 0), rng.uniform(0.3, 0.8))
    sharpened = blurred + rng.uniform(0, 0.8) * (blurred - cv2.GaussianBlur(blurred, (0, 0), 1.5))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 98))]
    encoded = cv2.imencode(".jpg", np.clip(sharpened, 0, 255).astype(np.uint8), quality)[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)


def _sprite(kind: str, sky_level: float, rng: Random) -> NDArray[np.uint8]:
    parts = SHAPES[kind](rng)
    pale = rng.random() < 0.3 or sky_level < 80
    paint = rng.uniform(sky_level + 50, 270) if pale else rng.uniform(0, sky_level - 55)
    shades = np.clip(rng.normal(paint, rng.choice([5, 20, 60]), len(parts)), 0, 255)
    from_below = abs(rng.normal(0.12, rng.choice([0.12, 0.12, 0.55])))
    elevation = 0.1 if kind == "furniture" else min(from_below, 1.5)
    # Seen from nearly ahead or behind, wings and engines are at their most like arms and motors.
    yaw = rng.uniform(0, 2 * np.pi)
    if kind == "insect" or (kind != "drone" and rng.random() < 0.55):
        yaw = rng.choice([-np.pi, np.pi]) / 2 + rng.normal(0, 0.55)
    sun = rng.uniform(0, 200) * (rng.random() < 0.6)
    sprite = render(parts, shades, yaw, elevation, rng.normal(0, ROLL_SPREAD[kind]), sun)
    # Livery, glints and shadows, so that being mottled is no mark of any class.
    blots = rng.normal(0, rng.choice([0.03, 0.15, 0.35]), (18, 18)).astype(np.float32)
    mottle = cv2.resize(blots, sprite.shape[:2])
    sprite[..., 0] = np.clip(sprite[..., 0] + mottle * sprite[..., 1], 0, sprite[..., 1])
    return sprite


def _caption(sky: Layer, span: float, rng: Random) -> None:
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


def _cloud(sky: Layer, span: float, rng: Random) -> None:
    puffs = np.zeros_like(sky)
    for x, y in rng.normal(len(sky) / 2, (span / 4, span / 9), (rng.integers(2, 12), 2)):
        cv2.circle(
            puffs, (int(x), int(y)), int(span * rng.uniform(0.05, 0.2)), (rng.uniform(0.4, 1),), -1
        )
    sky += rng.uniform(15, 70) * cv2.GaussianBlur(
        puffs, (0, 0), max(1.2, span * rng.uniform(0.04, 0.1))
    )


def _flake(sky: Layer, span: float, rng: Random) -> None:
    """Snow, rain or dust out of focus: a bright disc, or the streak of one."""
    ink = np.zeros(sky.shape, np.uint8)
    length = rng.uniform(0, 0.8) * span * (rng.random() < 0.4)
    turn = rng.uniform(0, np.pi)
    reach = length / 2 * np.array([np.cos(turn), np.sin(turn)])
    ends = np.rint([len(sky) / 2 - reach, len(sky) / 2 + reach]).astype(np.int32)
    cv2.polylines(ink, [ends], False, (255,), max(2, round(span - length)), cv2.LINE_AA)
    soft = cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.3, 1 + span / 12))
    sky += rng.uniform(0.3, 1) * (255 - sky) * soft / 255


def _drop(sky: Layer, span: float, rng: Random) -> None:
    """Water on the lens: it shows the view upside down, most strongly at its rim."""
    down, across = (np.indices(sky.shape) - len(sky) / 2) / (span / 2)
    down *= rng.uniform(0.75, 1.1)
    radius, turn = np.hypot(down, across), rng.normal(0, 0.6)
    slope = np.tanh(rng.uniform(1, 6) * (down * np.cos(turn) + across * np.sin(turn)))
    shade = rng.choice([-1, 1]) * rng.uniform(20, 80) * slope - rng.uniform(0, 40)
    sky += shade * np.minimum(radius, 1) ** rng.uniform(0.5, 4) * np.clip(8 * (1 - radius), 0, 1)


_PAINTERS = {"caption": _caption, "cloud": _cloud, "flake": _flake, "drop": _drop}
