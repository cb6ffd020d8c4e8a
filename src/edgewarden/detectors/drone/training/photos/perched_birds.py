"""Drawings of birds seen close up.

Photos of birds in the sky show specks, so a network that has seen only those takes any large
subject among leaves for a drone.
"""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Random = np.random.Generator
Picture = NDArray[np.floating]  # (SIDE, SIDE, channels)
Place = tuple[float, float]  # from -1 to 1, towards the beak and downwards

SIDE = 224
PLUMAGE_LEVELS = (25, 70, 120, 220)
BROWN = (1.25, 1.0, 0.7)


def perched_bird(background: Image.Image, rng: Random) -> Image.Image:
    """A random bird in profile, before this background or a blur of it."""
    layer = Image.new("RGBA", (SIDE, SIDE))
    _draw(ImageDraw.Draw(layer), rng)
    drawn = np.asarray(layer, np.float32)
    colour: Picture = drawn[..., :3]
    opacity = drawn[..., 3] / 255
    softness = rng.uniform(0.8, 2.5)
    colour = _blurred(colour, softness) / (_blurred(opacity, softness)[..., None] + 0.02)
    feathers = _noise(rng, rng.integers(12, 40), rng.integers(40, 110)) * rng.uniform(0.03, 0.25)
    feathers += _noise(rng, 12, 14) * rng.uniform(0.05, 0.2)
    light = np.linspace(1.35, 0.6, SIDE)[:, None] * (0.7 + 0.35 * _blurred(opacity, 8))
    colour = (colour + (colour + 30) * feathers) * light[..., None]
    bird = Image.fromarray(_bytes(np.dstack([colour, 255 * _blurred(opacity, 0.8)])))
    side = round(SIDE * rng.uniform(0.65, 1.5))
    bird = bird.rotate(rng.uniform(-5, 50), Image.Resampling.BILINEAR).resize((side, side))
    view = Image.fromarray(_bytes(_out_of_focus(background, rng)))
    left, top = np.rint(rng.normal((SIDE - side) / 2, 0.05 * SIDE, 2)).astype(int).tolist()
    view.paste(bird, (left, top), bird)
    return view


def _draw(pen: ImageDraw.ImageDraw, rng: Random) -> None:
    between = rng.uniform

    def pixels(*places: Place) -> list[Place]:
        return [(SIDE * (1 + x) / 2, SIDE * (1 + y) / 2) for x, y in places]

    def oval(x: float, y: float, across: float, down: float, fill: tuple[int, ...]) -> None:
        pen.ellipse(pixels((x - across, y - down), (x + across, y + down)), fill)

    def marking() -> tuple[int, ...]:
        return _plumage(rng) if rng.random() < 0.55 else coat

    coat, length, girth = _plumage(rng), between(0.38, 0.52), between(0.2, 0.33)
    neck = between(0, 0.1) if rng.random() < 0.75 else between(0.2, 0.5)
    head, x, y = between(0.15, 0.21) * (1 - neck), 0.8 * length + 0.4 * neck, -0.55 * girth - neck
    tip, fan, rump = -length - between(0.15, 0.45), between(0.03, 0.1), -length / 2
    pen.polygon(
        pixels((rump, -0.6 * girth), (tip, -fan), (tip, fan), (rump, 0.7 * girth)), marking()
    )
    ground, horn = girth + between(0.1, 0.2) + 0.6 * neck, _plumage(rng)
    for hip in (-0.05, 0.08):
        leg = pixels((hip, 0), (hip + between(0, 0.15), ground), (hip + 0.2, ground))
        pen.line(leg, horn, int(rng.integers(2, 5)))
    oval(0, 0, length, girth, coat)
    oval(0.25 * length, 0.35 * girth, 0.65 * length, 0.62 * girth, marking())  # breast
    hood, throat = marking(), head * SIDE * (1 if neck < 0.2 else 0.6)
    pen.line(pixels((0.55 * length, -0.1 * girth), (x, y)), hood, round(throat))
    oval(x, y, 1.15 * head, head, hood)
    oval(-0.25 * length, -0.15 * girth, 0.8 * length, 0.6 * girth, marking())  # wing
    bill = between(0.1, 0.3)
    point = (x + head + bill, y + bill * between(0.1, 0.6))
    pen.polygon(pixels((x + 0.8 * head, y - head / 4), point, (x + 0.7 * head, y + head / 2)), horn)
    oval(x + 0.35 * head, y - 0.15 * head, 0.03, 0.03, (0, 0, 0))


def _plumage(rng: Random) -> tuple[int, ...]:
    tints = (np.array(BROWN), np.ones(3), rng.uniform(0.2, 1.8, 3))
    level = rng.choice(PLUMAGE_LEVELS) + rng.uniform(-20, 20)
    return tuple(_bytes(level * tints[rng.choice(3, p=(0.4, 0.3, 0.3))]).tolist())


def _out_of_focus(background: Image.Image, rng: Random) -> Picture:
    """As a long lens leaves it: often blurred, and often foliage."""
    view: Picture = np.asarray(background.resize((SIDE, SIDE)), np.float32)
    if rng.random() < 0.5:
        view = _blurred(view, rng.uniform(2, 9))
    if rng.random() < 0.4:
        green = rng.uniform(50, 160) * rng.uniform((0.7, 1, 0.3), (1.2, 1, 0.8))
        view = green + 25 * _noise(rng, 4, 4) + 0.4 * (view - view.mean())
    return view


def _noise(rng: Random, columns: np.integer | int, rows: np.integer | int) -> Picture:
    coarse = rng.normal(size=(rows, columns))
    smooth = cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return np.asarray(smooth, np.float32)[..., None]


def _blurred(picture: Picture, sigma_px: float) -> Picture:
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), sigma_px), np.float32)


def _bytes(values: Picture) -> NDArray[np.uint8]:
    return values.clip(0, 255).astype(np.uint8)
