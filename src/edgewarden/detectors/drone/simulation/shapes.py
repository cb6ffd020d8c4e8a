"""Random three-dimensional drones, birds, airplanes, helicopters and street furniture.

Training draws them to show the network more airframes than any set of clips holds, and the
simulator flies them. Axes: x forward, y to the left, z up; a shape spans about -1 to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float, float]
Random = np.random.Generator

# Shapes are drawn this large and reduced, which smooths their edges as a lens does.
CANVAS_PX = 144
UNIT_PX = 50


@dataclass(frozen=True)
class Solid:
    """A rod through two points or a plate through more. Opacity below 1 is a spinning rotor."""

    points: tuple[Point, ...]
    thickness: float
    opacity: float = 1.0


def _rod(start: Point, end: Point, thickness: float, opacity: float = 1.0) -> Solid:
    return Solid((start, end), thickness, opacity)


def _mirrored(*parts: Solid) -> list[Solid]:
    others = [
        Solid(tuple((x, -y, z) for x, y, z in p.points), p.thickness, p.opacity) for p in parts
    ]
    return [*parts, *others]


def _rotor(rng: Random, hub: Point, radius: float, blades: int, opacity: float) -> list[Solid]:
    x, y, z = hub
    angles = rng.uniform(0, np.pi) + np.arange(blades) * 2 * np.pi / blades
    tips = [(x + radius * np.cos(angle), y + radius * np.sin(angle), z) for angle in angles]
    return [_rod(hub, tip, 0.035, opacity) for tip in tips]


def drone(rng: Random) -> list[Solid]:
    between = rng.uniform
    arms = int(rng.choice([4, 6, 8], p=[0.85, 0.1, 0.05]))
    arm, body, length = between(0.04, 0.13), between(0.15, 0.38), between(0.03, 0.25)
    reach, rise, motor = between(0.65, 0.8), between(0, 0.12), between(0.07, 0.14)
    rotor_opacity = between(0.05, 0.55)
    parts = [_rod((-length, 0, 0), (length, 0, 0), body)]
    for angle in (np.arange(arms) + 0.5) * 2 * np.pi / arms:
        x, y = reach * np.cos(angle), reach * np.sin(angle)
        parts += [_rod((0, 0, 0), (x, y, rise), arm), _rod((x, y, rise), (x, y, rise + 0.1), motor)]
        parts += _rotor(rng, (x, y, rise + 0.17), 1.5 / arms, 2, rotor_opacity)
    drop, leg, gear = between(0.2, 0.55), between(0.03, 0.08), rng.integers(3)
    if gear == 0:  # skids
        parts += _mirrored(
            _rod((0.2, 0.15, 0), (0.25, 0.3, -drop), leg),
            _rod((-0.2, 0.15, 0), (-0.25, 0.3, -drop), leg),
            _rod((0.25, 0.3, -drop), (-0.25, 0.3, -drop), leg),
        )
    elif gear == 1:  # a leg under each arm
        at = reach * between(0.3, 0.7)
        parts += _mirrored(*(_rod((x, at, 0), (x, at, -0.7 * drop), leg) for x in (at, -at)))
    if rng.random() < 0.5:  # a camera
        parts.append(_rod((0.1, 0, -0.1), (0.1, 0, -between(0.15, 0.35)), between(0.1, 0.25)))
    return parts


def bird(rng: Random, beat: float | None = None) -> list[Solid]:
    """`beat` is the phase of the wings in radians."""
    between = rng.uniform
    phase = between(0, 2 * np.pi) if beat is None else beat
    inner, outer = 0.2 + 0.8 * np.sin(phase), 0.9 * np.sin(phase - 0.8) - 0.1
    chord, sweep, tail = between(0.18, 0.45), between(0, 0.45), between(0.35, 0.65)
    wrist_y, wrist_z = 0.45 * np.cos(inner), 0.45 * np.sin(inner)
    tip = (-sweep, wrist_y + 0.55 * np.cos(outer), wrist_z + 0.55 * np.sin(outer))
    front, back = (0.18, wrist_y, wrist_z), (0.18 - chord, wrist_y, wrist_z)
    fan = between(0.03, 0.2)
    return [
        _rod((-0.15, 0, 0), (0.12, 0, 0), between(0.15, 0.28)),
        _rod((0.1, 0, 0), (between(0.25, 0.5), 0, 0.02), between(0.08, 0.14)),
        Solid(((-0.1, 0, 0), (-tail, fan, 0), (-tail, -fan, 0)), 0.05),
        *_mirrored(
            Solid(((0.12, 0, 0), front, back, (0.1 - chord, 0, 0)), 0.05),
            Solid((front, tip, back), 0.04),
        ),
    ]


def airplane(rng: Random) -> list[Solid]:
    between = rng.uniform
    hull, span, sweep = between(0.15, 0.32), between(0.75, 1.15), between(-0.1, 0.55)
    root = rng.choice([-0.08, 0.1])
    tip, fin = root + between(0, 0.18), between(0.3, 0.55)
    stabiliser = rng.choice([0.05, 0.1, fin])
    wing = (0.3, 0, root), (0.15 - sweep, span, tip), (0.02 - sweep, span, tip), (-0.08, 0, root)
    tail = (-0.72, 0, stabiliser), (-0.92, between(0.25, 0.45), stabiliser), (-0.93, 0, stabiliser)
    parts = [
        _rod((-0.45, 0, 0), (0.8, 0, 0), hull),
        _rod((-0.9, 0, 0.05), (-0.45, 0, 0), 0.6 * hull),
        Solid(((-0.55, 0, 0.05), (-0.85, 0, fin), (-0.98, 0, fin), (-0.9, 0, 0.05)), 0.03),
        *_mirrored(Solid(wing, between(0.03, 0.07)), Solid(tail, 0.03)),
    ]
    out, height, girth = between(0.25, 0.38), root + between(-0.1, 0.05), between(0.09, 0.19)
    propellers = between(0.3, 0.9) * (rng.random() < 0.5)
    for y in (out, 1.9 * out)[: rng.choice([0, 1, 1, 1, 2])]:  # engines
        parts += _mirrored(_rod((0.1, y, height), (0.4, y, height), girth))
        if propellers:
            blade = (0.42, y, height - 0.19), (0.42, y, height + 0.19)
            parts += _mirrored(_rod(*blade, 0.04, propellers))
    if rng.random() < 0.65:  # wheels
        drop = hull / 2 + between(0.08, 0.2)
        for x, y in ((0, out), (0, -out), (0.65, 0)):
            wheel = (x, y, -drop)
            parts += [_rod((x, y, 0), wheel, 0.04), _rod(wheel, wheel, between(0.05, 0.13))]
    return parts


def helicopter(rng: Random) -> list[Solid]:
    between = rng.uniform
    cabin, rise = between(0.3, 0.45), between(0, 0.15)
    parts = [
        _rod((0, 0, 0), (between(0.2, 0.45), 0, -0.03), cabin),
        _rod((-0.05, 0, 0.15), (0.2, 0, 0.17), 0.6 * cabin),
        _rod((0, 0, 0.05), (-0.9, 0, rise), between(0.07, 0.15)),
        _rod((-0.87, 0, rise - 0.05), (-1, 0, rise + between(0.15, 0.35)), between(0.05, 0.14)),
        _rod((-0.72, 0.2, rise), (-0.72, -0.2, rise), 0.04),
        _rod((0.1, 0, 0.1), (0.1, 0, 0.36), 0.06),
        *_rotor(
            rng, (0.1, 0, 0.36), between(0.8, 1), int(rng.choice([2, 4, 4, 5])), between(0.1, 0.9)
        ),
    ]
    if rng.random() < 0.7:
        parts += _mirrored(
            _rod((-0.1, 0.2, -0.3), (0.45, 0.2, -0.3), 0.03),
            _rod((0.1, 0.1, 0), (0.1, 0.2, -0.3), 0.03),
        )
    return parts


def furniture(rng: Random) -> list[Solid]:
    """The top of a lamp post, aerial or mast, on a pole that runs out of the picture."""
    between = rng.uniform
    parts = [_rod((0, 0, between(0, 0.6)), (0, 0, -9), between(0.05, 0.2), between(0.4, 1))]
    for _ in range(rng.integers(1, 4)):
        height, reach = between(-0.5, 0.5), between(0.2, 0.9)
        end = (reach, between(-0.3, 0.3), height + between(0, 0.2))
        for side in (1, -1)[: rng.integers(1, 3)]:
            head = (side * end[0], side * end[1], end[2])
            parts += [
                _rod((0, 0, height), head, between(0.04, 0.15)),
                _rod(head, head, between(0.05, 0.4)),
            ]
    return parts


def insect(rng: Random) -> list[Solid]:
    """A moth or a fly near the lens, which shows its body and the blur of its wings."""
    between = rng.uniform
    length, rise, blur = between(0.15, 0.5), between(-0.4, 0.5), between(0.4, 1)
    parts = [_rod((0, 0, -length), (0, 0, length), between(0.15, 0.45))]
    turns = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    for pair in range(rng.integers(1, 3)):
        reach, chord = between(0.35, 0.5), between(0.1, 0.35)
        out = reach * (1 - np.cos(turns))
        outline = zip(0 * out, out, chord * np.sin(turns) + (rise - 0.6 * pair) * out, strict=True)
        parts += _mirrored(Solid(tuple(outline), 0.02, blur))
    return parts


SHAPES: dict[str, Callable[[Random], list[Solid]]] = {
    "airplane": airplane,
    "bird": bird,
    "drone": drone,
    "helicopter": helicopter,
    "furniture": furniture,
    "insect": insect,
}


def render(
    parts: list[Solid],
    shades: NDArray[np.float64],
    yaw: float,
    elevation: float,
    roll: float,
    sun: float = 0,
) -> NDArray[np.uint8]:
    """(CANVAS_PX, CANVAS_PX, 2): shade times opacity, and opacity, seen from `elevation` below.

    `sun` is how many grey levels brighter the top of a rod is than its underside.
    """
    right = np.array([np.cos(yaw), -np.sin(yaw), 0])
    ahead = np.array([np.sin(yaw), np.cos(yaw), 0])
    up = np.cos(elevation) * np.array([0, 0, 1]) - np.sin(elevation) * ahead
    away = np.cross(up, right)
    view = np.array(
        [np.cos(roll) * right + np.sin(roll) * up, np.sin(roll) * right - np.cos(roll) * up, away]
    )
    points = np.array([point for part in parts for point in part.points]) @ view.T
    pixels = np.rint(points[:, :2] * UNIT_PX + CANVAS_PX / 2).astype(np.int32)
    ends = np.cumsum([len(part.points) for part in parts]).tolist()
    canvas = np.zeros((CANVAS_PX, CANVAS_PX, 2), np.uint8)
    # Rotors first, since they hide nothing; then from far to near.
    for index in sorted(
        range(len(parts)), key=lambda i: (parts[i].opacity, -points[ends[i] - 1, 2])
    ):
        part = parts[index]
        outline = pixels[ends[index] - len(part.points) : ends[index]]
        colour = (float(shades[index]) * part.opacity, 255 * part.opacity)
        if len(outline) > 2:
            cv2.fillPoly(canvas, [outline], colour)
        thickness = max(1, round(part.thickness * UNIT_PX))
        cv2.polylines(canvas, [outline], True, colour, thickness)
        if sun and thickness > 3:
            lit = (min(colour[0] + sun, 255) * part.opacity, colour[1])
            cv2.polylines(canvas, [outline - (0, thickness // 4)], False, lit, thickness // 2)
    return canvas


def paste(
    sky: NDArray[np.float32],
    sprite: NDArray[np.uint8],
    x: float,
    y: float,
    span_px: float,
    haze: float = 0,
) -> None:
    """Lays a rendered shape on a grey picture, `span_px` across and centred at (x, y)."""
    side = max(2, round(span_px * CANVAS_PX / (2 * UNIT_PX)))
    small = cv2.resize(sprite, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)
    place = np.array([[1, 0, x - side / 2], [0, 1, y - side / 2]])
    placed = cv2.warpAffine(small * (1 - haze), place, sky.shape[::-1])
    sky += placed[..., 0] - sky * placed[..., 1] / 255
