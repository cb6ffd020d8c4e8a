"""Video files: which they are, reading them without letting one spoil a batch, and writing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av

from edgewarden.detectors.drone.video.finder import Pixels
from edgewarden.detectors.drone.video.frames import MAX_PIXELS, Frame, read_frames
from edgewarden.detectors.protocol import Recording
from edgewarden.errors import InputError
from edgewarden.output import whole_file
from edgewarden.sources import Intake, Source

# Plain containers only: a playlist would have the decoder open the files and URLs it lists.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,dhav,h264,hevc,mjpeg,yuv4mpegpipe,gif"
SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".asf", ".ogv"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".dav"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".y4m"}
)
MIN_RATE = 5  # frames a second; at fewer, a track cannot be followed from one to the next
WRITABLE_SUFFIXES = (".mp4", ".mkv", ".mov")
TICK_S = Fraction(1, 90_000)
# Cameras write tags that are not UTF-8. PyAV 19, which needs Python 3.12, always allows them.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}


def is_clip(source: Source) -> bool:
    return source.suffix in SUFFIXES


def clips_among(sources: Sequence[Source]) -> list[Source]:
    """A file that is named outright is tried whatever it is called, but for a clip's box CSV."""
    return [s for s in sources if is_clip(s) or (s.folder is None and s.suffix != ".csv")]


def open_clips(
    sources: Sequence[Source], intake: Intake
) -> Iterator[tuple[Source, Iterator[Frame]]]:
    """Each clip that can be decoded, with its frames. The others are named in `intake`."""
    clips = clips_among(sources)
    if not clips:
        raise InputError(
            f"Found no video in {sources[0].folder or sources[0].name}. Give clips such as MP4, "
            "MKV or AVI files. For photos, use predict."
        )
    for source in sources:
        if not is_clip(source) and source.suffix != ".csv" and source not in clips:
            intake.skip("not a video; for photos, use predict", source.name)
    failures = []
    for source in clips:
        frames = _decode(source, intake)
        try:
            first = next(frames)
        except InputError as error:
            failures.append(str(error))
            if len(clips) > 1:
                intake.note(f"Left out: {error}")
        else:
            yield source, chain([first], frames)
    if len(failures) == len(clips):
        more = f" Nor can the other {len(clips) - 1} be read." if len(clips) > 1 else ""
        raise InputError(failures[0] + more)


def _decode(source: Source, intake: Intake) -> Iterator[Frame]:
    """Raises InputError instead of a first frame. Later trouble goes into `intake`."""

    def on_damage(time_s: float) -> None:
        intake.skip(f"damaged frames of {source.name}", f"{time_s:.1f} s")

    last = None
    options = {"format_whitelist": CONTAINERS, "max_pixels": str(2 * MAX_PIXELS)}
    try:
        with (
            source.open() as file,
            av.open(file, "r", options=options, **_ANY_TAGS) as container,
        ):
            for last in read_frames(container, source.name, on_damage):
                yield last
            if last is not None:
                _note_shortfalls(container.streams.video[0], last, intake)
    except (av.FFmpegError, OSError, InputError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        if last is not None:
            intake.note(f"{source.name} was read only up to {last.time_s:.1f} s: {cause}.")
        elif isinstance(error, InputError):
            raise
        else:
            raise InputError(
                f"{source.name} cannot be decoded as video: {cause}. Check that it plays, and "
                "that it was copied whole. For photos, use predict."
            ) from error
    if last is None:
        raise InputError(f"{source.name} holds no frames. Check that it was copied whole.")


def _note_shortfalls(stream: av.VideoStream, last: Frame, intake: Intake) -> None:
    """Silence from a clip that could not be watched in full must not pass for an empty sky."""
    if stream.guessed_rate and stream.guessed_rate < MIN_RATE:
        intake.note(
            f"{last.camera} has {float(stream.guessed_rate):.2g} frames a second. Under "
            f"{MIN_RATE}, drones are missed: record at a higher rate."
        )
    elif stream.duration and stream.time_base:
        stated_s = float(stream.duration * stream.time_base)
        if stated_s > last.time_s + 1:
            intake.note(f"{last.camera} is cut off at {last.time_s:.1f} s of {stated_s:.1f} s.")


def recordings(sources: Sequence[Source], intake: Intake) -> Iterator[Recording]:
    for source, frames in open_clips(sources, intake):
        yield Recording(source.name, ([frame] for frame in frames))


@contextmanager
def clip_writer(path: Path) -> Iterator[Callable[[float, Pixels], None]]:
    """Gives a function that takes a time and a BGR picture. The first picture sets the size."""
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise InputError(f"Cannot write video as {path.name}. End its name with .mp4.")
    # With its index first, a browser can play the file as it loads.
    options = {} if path.suffix.lower() == ".mkv" else {"movflags": "+faststart"}
    with (
        whole_file(path) as draft,
        av.open(str(draft.resolve()), "w", container_options=options) as container,
    ):
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "20"})
        encoder = stream.codec_context
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = stream.time_base = TICK_S
        encoder.thread_count = 1  # so that the same pictures give the same file

        def write(time_s: float, pixels: Pixels) -> None:
            if not encoder.is_open:  # H.264 needs even sides
                encoder.height, encoder.width = (side // 2 * 2 for side in pixels.shape[:2])
            picture = av.VideoFrame.from_ndarray(pixels, format="bgr24")
            picture.pts, picture.time_base = round(time_s / TICK_S), TICK_S
            container.mux(stream.encode(picture))

        yield write
        container.mux(stream.encode())
