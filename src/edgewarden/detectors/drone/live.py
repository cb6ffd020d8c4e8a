"""Live cameras."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from edgewarden.detectors.live import NO_PICTURE, LiveInputs, Recorder

if TYPE_CHECKING:
    from edgewarden.detectors.drone.video.frames import Frame

TIMEOUT_S = 10.0


def camera_frames(
    address: str, kind: Literal["clip", "device", "stream"], name: str
) -> Iterator["Frame"]:
    """Frames on the wall clock, or a clip's on its own.

    A fault is an OSError that does not quote the address.
    """
    import av

    from edgewarden.detectors.drone.video.clips import CONTAINERS
    from edgewarden.detectors.drone.video.frames import read_frames
    from edgewarden.detectors.drone.video.stream import live_frames

    options = {"format_whitelist": CONTAINERS} if kind == "clip" else {"rtsp_transport": "tcp"}
    driver = "v4l2" if kind == "device" else None
    try:
        with av.open(address, format=driver, options=options, timeout=TIMEOUT_S) as container:
            yield from (read_frames if kind == "clip" else live_frames)(container, name)
    except av.ExitError:  # which is how the timeout shows
        raise ConnectionError(NO_PICTURE) from None
    except av.FFmpegError as error:
        raise ConnectionError(error.strerror) from None


def recorder() -> Recorder:
    from edgewarden.detectors.drone.video.recorder import ClipRecorder

    return ClipRecorder()


INPUTS = LiveInputs(camera=camera_frames, recorder=recorder)
