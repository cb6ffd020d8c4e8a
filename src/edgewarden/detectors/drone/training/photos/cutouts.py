"""Lift a flying object off its sky, so that training can put it elsewhere at another size."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from edgewarden.detectors.drone.photos.images import Pixels

EDGE_STEP = 18  # grey levels across 3 px: above clouds and JPEG noise, below an outline
GAP_PX = 7  # joins rotors and wing tips to the body
MIN_LENGTH_PX = 20  # anything smaller has no shape left to learn
MIN_EDGE_SHARE = 0.6  # the object must be what the photo is of, not one thing among many
MARGIN_SHARE = 0.1  # captions and horizons sit here, and do not count against the object
MAX_BORDER_CONTACT = 0.06  # of the photo's perimeter: a nose or a wing tip, but not the ground
SKY_SCALE = 0.25  # a sky is smooth, and filling it in at full size is slow
OPAQUE_STEP = 30.0  # grey levels from the sky at which a pixel is wholly object
FRAGMENT_GRID = 6  # random values to a side, which bend a fragment's outline


@dataclass(frozen=True, eq=False)
class Cutout:
    sprite: Image.Image  # RGBA
    sky: Image.Image  # the photo without the object


def cut_out(photo: Image.Image) -> Cutout | None:
    """The one object in an otherwise smooth photo, or None if there is no such thing."""
    pixels, (width, height) = np.asarray(photo), photo.size
    steps = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    edges = steps > EDGE_STEP
    top, left = int(height * MARGIN_SHARE), int(width * MARGIN_SHARE)
    inner = np.s_[top : height - top, left : width - left]
    energy = (steps * edges)[inner].astype(np.float32) ** 2
    gap = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (GAP_PX, GAP_PX))
    joined = cv2.dilate(edges.astype(np.uint8), gap)
    for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, w, h = cv2.boundingRect(outline)
        if max(w, h) < MIN_LENGTH_PX + GAP_PX:
            continue
        region = np.zeros((height, width), np.uint8)
        cv2.drawContours(region, [outline], 0, (1,), cv2.FILLED)
        contact = (region[[0, -1]].sum() + region[:, [0, -1]].sum()) / (2 * (width + height))
        is_subject = (energy * region[inner]).sum() > MIN_EDGE_SHARE * energy.sum()
        if is_subject and contact <= MAX_BORDER_CONTACT:
            return _lift(pixels, region, (x, y, x + w, y + h))
    return None


def fragment(photo: Image.Image, random: np.random.Generator) -> Image.Image:
    """The photo as RGBA, opaque within a ragged outline about its centre."""
    across, down = (np.linspace(-1, 1, length) for length in photo.size)
    radii = random.uniform(0.35, 1, (FRAGMENT_GRID, FRAGMENT_GRID))
    outline = cv2.resize(radii, photo.size, interpolation=cv2.INTER_CUBIC)
    sprite = photo.copy()
    sprite.putalpha(Image.fromarray(np.hypot(across, down[:, None]) < outline))
    return sprite


def _lift(pixels: Pixels, region: Pixels, box: tuple[int, int, int, int]) -> Cutout:
    """Opacity inside `region` grows with the distance from the sky that would be behind it."""
    small, hole = (
        cv2.resize(layer, None, fx=SKY_SCALE, fy=SKY_SCALE, interpolation=cv2.INTER_AREA)
        for layer in (pixels, 255 * region)
    )
    filled = cv2.resize(cv2.inpaint(small, hole, 2, cv2.INPAINT_NS), region.shape[::-1])
    sky = np.where(region[..., None], filled, pixels)
    distance = cv2.absdiff(pixels, sky).max(axis=2) / OPAQUE_STEP
    opacity = (255 * region * np.clip(1.5 * distance - 0.5, 0, 1)).astype(np.uint8)
    sprite = Image.fromarray(np.dstack([pixels, opacity])).crop(box)
    return Cutout(sprite, Image.fromarray(sky))
