"""Live cameras."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from edgewarden.detectors.live import LiveInputs

if TYPE_CHECKING:
    from edgewarden.detectors.drone.video.frames import Frame

TIMEOUT_S = 10.0


def camera_frames(
    address: str, kind: Literal["clip", "device", "stream"], name: str
) -> Iterator["Frame"]:
    """Frames on the camera's own clock. A fault is an OSError that does not quote the address."""
    import av

    from edgewarden.detectors.drone.video.clips import CONTAINERS
    from edgewarden.detectors.drone.video.frames import read_frames

    options = {"format_whitelist": CONTAINERS} if kind == "clip" else {"rtsp_transport": "tcp"}
    driver = "v4l2" if kind == "device" else None
    try:
        with av.open(address, format=driver, options=options, timeout=TIMEOUT_S) as container:
            yield from read_frames(container, name)
    except av.FFmpegError as error:
        raise ConnectionError(error.strerror) from None


INPUTS = LiveInputs(camera=camera_frames)
