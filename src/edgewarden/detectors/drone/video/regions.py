"""Zones to watch and masks to ignore, as polygons in shares of the frame's width and height."""

import re
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edgewarden.errors import InputError


class Regions:
    """Each region is written `x,y,x,y,...`. Two points are opposite corners of a rectangle."""

    def __init__(self, zones: Sequence[str] = (), masks: Sequence[str] = ()) -> None:
        self._zones = [_polygon("zone", text) for text in zones]
        self._masks = [_polygon("mask", text) for text in masks]

    def watches(self, x: float, y: float) -> bool:
        """Whether a place is in no mask, and in a zone if there are any."""

        def within(polygons: list[NDArray[np.float32]]) -> bool:
            return any(cv2.pointPolygonTest(one, (x, y), False) >= 0 for one in polygons)

        return (not self._zones or within(self._zones)) and not within(self._masks)


def _polygon(kind: str, text: str) -> NDArray[np.float32]:
    try:
        points = np.array(re.findall(r"[^\s,;()\[\]]+", text), np.float32).reshape(-1, 2)
    except ValueError:
        points = np.empty((0, 2), np.float32)
    if len(points) == 2:
        (left, top), (right, bottom) = points
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    if len(points) < 3 or not ((points >= 0) & (points <= 1)).all() or not cv2.contourArea(points):
        raise InputError(
            f'The {kind} "{text[:80]}" is no region. Give x,y for two opposite corners, or for '
            "each corner of a polygon, from 0 to 1 of the frame's width and height. The upper half "
            "is 0,0,1,0.5."
        )
    return points
