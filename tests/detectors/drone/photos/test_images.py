import csv
import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from drawn_photos import drawn_photo, scenery
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edgewarden
from edgewarden.detectors.drone.photos.images import UnreadableImageError, read_image, resize

PHOTO = scenery(0)
ORIENTATION = 0x0112


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def distance(content, expected):
    read = np.asarray(read_image(io.BytesIO(content)), float)
    return np.abs(read - np.asarray(expected.convert("RGB"))).mean()


def png_claiming(side):
    content = saved(PHOTO, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("form", "mode"),
    [
        *[(form, "RGB") for form in ("JPEG", "PNG", "WEBP", "BMP")],
        *[("PNG", mode) for mode in ("RGBA", "P", "L", "LA", "1")],
        ("JPEG", "CMYK"),
        ("JPEG", "L"),
        ("GIF", "P"),
    ],
)
def test_every_form_reads_as_it_looks(form, mode):
    image = PHOTO.convert(mode)
    assert distance(saved(image, form), image) < 3


def test_sixteen_bits_are_scaled_and_not_clipped():
    grey = PHOTO.convert("L")
    assert distance(saved(Image.fromarray(np.asarray(grey, np.uint16) * 257), "PNG"), grey) == 0


def test_what_is_transparent_is_white():
    white = Image.new("RGB", (8, 8), "white")
    assert distance(saved(Image.new("RGBA", (8, 8), (9, 9, 9, 0)), "PNG"), white) == 0
    assert distance(saved(Image.new("P", (8, 8)), "GIF", transparency=0), white) == 0


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(("orientation", "degrees"), [(0, 0), (3, 180), (6, 90), (8, 270)])
def test_exif_rotation_is_applied(form, orientation, degrees):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    assert distance(saved(PHOTO.rotate(degrees, expand=True), form, exif=exif), PHOTO) < 3


def test_a_large_jpeg_decoded_small_gives_the_same_input():
    content = saved(drawn_photo("drone", 0).resize((3200, 1800)), "JPEG")
    quick, whole = read_image(io.BytesIO(content)), Image.open(io.BytesIO(content))
    assert quick.width < whole.width
    assert np.abs(resize(quick, 250).astype(int) - resize(whole, 250)).mean() < 0.5


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(UnreadableImageError, match="80 megapixels"):
        read_image(io.BytesIO(png_claiming(side)))


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP"]), st.data())
def test_damage_gives_an_image_or_a_cause(form, data):
    content = bytearray(saved(PHOTO.resize((40, 30)), form))
    content[data.draw(st.integers(0, 120))] = data.draw(st.integers(0, 255))
    content = content[: data.draw(st.integers(0, 2 * len(content)))]
    try:
        image = read_image(io.BytesIO(content))
    except UnreadableImageError:
        return
    assert resize(image, 8).shape == (8, 8, 3)


def test_each_bad_file_is_named_and_the_batch_goes_on(tmp_path):
    whole = saved(PHOTO, "JPEG")
    bad = {"cut.jpg": whole[:900], "big.png": png_claiming(20_000), "empty.jpg": b""}
    bad |= {f"page{n}.jpg": b"<html>" for n in range(5)} | {"notes.txt": b"hello"}
    for name, content in (bad | {"really_a_jpeg.png": whole, "no_extension": whole}).items():
        (tmp_path / name).write_bytes(content)
    intake = edgewarden.Intake()
    assert len(edgewarden.predict("drone", tmp_path, intake=intake)) == 2
    assert all(name in "".join(intake.account()) for name in bad)


def test_no_readable_photo_is_an_error(tmp_path):
    (tmp_path / "a.jpg").write_text("<html>")
    with pytest.raises(edgewarden.InputError, match=r"no photo .*a\.jpg"):
        edgewarden.predict("drone", tmp_path / "a.jpg")


def test_the_model_cannot_see_an_images_shape(tmp_path):
    for number, size in enumerate([(400, 400), (900, 300), (300, 700)]):
        drawn_photo("bird", 0).resize(size).save(tmp_path / f"{number}.png")
    scores = edgewarden.predict("drone", tmp_path)["scores"].struct.unnest().to_numpy()
    assert np.ptp(scores, axis=0).max() < 0.03


def test_predicting_imports_nothing_that_trains(tmp_path):
    PHOTO.save(tmp_path / "a.png")
    script = "import sys, edgewarden; edgewarden.predict('drone', 'a.png'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert not {"torch", "timm", "sklearn", "onnx", "cv2"} & set(loaded.split())


def test_real_odd_files_are_all_read_and_mostly_right(data):
    with (data / "drone/odd.csv").open() as index:
        truth = {data / "drone/odd" / row["file"]: row["label"] for row in csv.DictReader(index)}
    labels = edgewarden.predict("drone", list(truth))["label"]
    assert sum(a == b for a, b in zip(labels, truth.values(), strict=True)) >= 9
