"""Boxes and captions on pictures: an incident's snapshot, and the frames of an annotated clip."""

from collections.abc import Sequence

import cv2

from edgewarden.detectors.drone.video.finder import Pixels, Spot

Colour = tuple[int, int, int]  # blue, green, red

ALARM: Colour = (40, 40, 255)
CALM: Colour = (255, 255, 255)
MARGIN_PX = 5  # keeps the line off a small object
INSET_CONTEXT = 2
SNAPSHOT_SIDE_PX = 960
SNAPSHOT_QUALITY = 80


def mark(picture: Pixels, spot: Spot, caption: str, colour: Colour) -> None:
    across, down = spot.width / 2 + MARGIN_PX, spot.height / 2 + MARGIN_PX
    left, top, right, bottom = (
        round(edge) for edge in (spot.x - across, spot.y - down, spot.x + across, spot.y + down)
    )
    cv2.rectangle(picture, (left, top), (right, bottom), colour)
    place = (max(left, 0), top - 4 if top > 16 else bottom + 14)
    cv2.putText(picture, caption, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)


def snapshot(picture: Pixels, spots: Sequence[Spot]) -> bytes:
    """A JPEG of the view with the drones boxed, and the first enlarged in the farthest corner."""
    spot = spots[0]
    height, width = picture.shape[:2]
    side = min(height, width) // 3
    view = picture.copy()
    if (shown := round(INSET_CONTEXT * spot.size)) < side / 2:  # a close drone needs no enlarging
        around = cv2.getRectSubPix(picture, (shown, shown), (spot.x, spot.y))
        inset = cv2.resize(around, (side, side), interpolation=cv2.INTER_CUBIC)
        cv2.rectangle(inset, (0, 0), (side - 1, side - 1), ALARM, 2)
        left = 0 if spot.x > width / 2 else width - side
        top = 0 if spot.y > height / 2 else height - side
        view[top : top + side, left : left + side] = inset
    for each in spots:
        mark(view, each, "drone", ALARM)
    scale = min(1, SNAPSHOT_SIDE_PX / max(height, width))
    small = cv2.resize(view, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, SNAPSHOT_QUALITY])[1].tobytes()
