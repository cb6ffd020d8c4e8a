import av
import numpy as np
import pytest

import edgewarden
from edgewarden.detectors.drone.simulation.flight import fly_drone
from edgewarden.detectors.drone.video.clips import open_clips
from edgewarden.detectors.drone.video.frames import Converter
from edgewarden.errors import InputError
from edgewarden.sources import Intake, find_sources


@pytest.fixture(scope="module")
def clip(record, tmp_path_factory):
    return record(tmp_path_factory.mktemp("clips") / "sky.mp4", lambda p, t: fly_drone(p, t, 42))


def encode(path, codec, pictures, pixel_format="yuv420p", rotation=0, rate=25):
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, rate)
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt, stream.bit_rate = pixel_format, 2_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="bgr24")))
        container.mux(stream.encode())
    return path


def frames_of(path, intake=None):
    return [f for _, frames in open_clips(find_sources(path), intake or Intake()) for f in frames]


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.AVI", "mjpeg", "yuvj422p"),
        ("a.mkv", "ffv1", "yuv420p10le"),
        ("a.ts", "mpeg2video", "yuv420p"),
        ("a.h264", "libx264", "yuv420p"),
    ],
)
def test_common_formats_are_timed_from_zero(tmp_path, view, name, codec, pixel_format):
    frames = frames_of(encode(tmp_path / name, codec, [view()] * 5, pixel_format))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(5) / 25, abs=1e-3)
    assert np.abs(Converter()(frames[0].picture) - view()[..., 0].astype(int)).mean() < 3


def test_a_phone_clip_is_turned_upright(tmp_path, view):
    sideways = np.ascontiguousarray(np.rot90(view()))
    (frame,) = frames_of(encode(tmp_path / "a.mp4", "libx264", [sideways], rotation=-90))
    assert np.abs(Converter()(frame.picture) - view()[..., 0].astype(int)).mean() < 3


def test_bad_clips_are_each_named_and_the_batch_goes_on(model, clip, tmp_path):
    bad = {
        "empty.mp4": b"",
        "text.avi": b"not a video",
        "cut.mp4": clip.read_bytes()[:2000],
        "huge.y4m": b"YUV4MPEG2 W16000 H16000 F25:1 Ip A1:1 C420\nFRAME\n",
        "tiny.y4m": b"YUV4MPEG2 W8 H8 F25:1 Ip A1:1 C420\nFRAME\n" + bytes(96),
    }
    for name, content in bad.items():
        (tmp_path / name).write_bytes(content)
    intake = Intake()
    (incident,) = edgewarden.detect(model, [tmp_path, clip], intake=intake)
    assert incident.subject == str(clip)
    assert all(any(name in line for line in intake.account()) for name in bad)
    with pytest.raises(InputError, match="16000x16000"):
        edgewarden.detect(model, tmp_path / "huge.y4m")


def test_a_playlist_is_not_followed(clip):
    playlist = clip.with_name("list.mp4")
    playlist.write_text(f"ffconcat version 1.0\nfile {clip.name}\n")
    with pytest.raises(InputError, match=r"list\.mp4 cannot be decoded"):
        frames_of(playlist)


def test_damage_in_the_middle_loses_only_the_damaged_frames(tmp_path, view):
    path = encode(tmp_path / "a.avi", "mjpeg", [view()] * 20, "yuvj420p")
    with av.open(path) as container:
        packet = list(container.demux())[5]
    content = bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(content)
    intake = Intake()
    frames = frames_of(path, intake)
    assert (len(frames), frames[-1].time_s) == (19, pytest.approx(19 / 25))
    assert "a.avi" in intake.account()[0]


def test_a_cut_off_clip_and_a_time_lapse_are_pointed_out(tmp_path, view):
    cut = encode(tmp_path / "cut.mov", "mjpeg", [view()] * 75, "yuvj420p")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    encode(tmp_path / "lapse.mp4", "libx264", [view()] * 3, rate=1)
    intake = Intake()
    frames_of(tmp_path, intake)
    assert "cut.mov is cut off at" in intake.notes[0]
    assert "lapse.mp4 has 1 frames a second" in intake.notes[1]


def test_annotate_marks_the_drone_and_keeps_every_frame(model, clip, tmp_path):
    assert len(edgewarden.detect(model, clip, annotate=tmp_path)) == 1
    copy, original = frames_of(tmp_path / "sky.tracks.mp4"), frames_of(clip)
    assert [frame.time_s for frame in copy] == [frame.time_s for frame in original]
    first, last = (
        frame.picture.to_ndarray(format="bgr24").astype(int) for frame in (copy[0], copy[-1])
    )
    assert (first[..., 2] - first[..., 0]).max() < 20 < 60 < (last[..., 2] - last[..., 0]).max()


def test_annotate_overwrites_neither_its_input_nor_a_namesake(model, clip, tmp_path):
    with pytest.raises(InputError, match="overwrit"):
        edgewarden.detect(model, clip, annotate=clip)
    (tmp_path / "sky.mp4").write_bytes(clip.read_bytes())
    edgewarden.detect(model, [clip, tmp_path / "sky.mp4"], annotate=tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 2
