import csv
import io

import numpy as np
import pytest
from drawn_photos import CLASSES, scenery, write_class_folders
from PIL import Image, ImageEnhance, ImageOps

import edgewarden
from edgewarden.detectors.drone.photos.folders import label_by_folder
from edgewarden.detectors.drone.training.duplicates import group_near_duplicates
from edgewarden.detectors.drone.training.photos.dataset import read_photo_set
from edgewarden.sources import Intake, find_sources


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (".", {"Birds/a": "bird", "UAV/b": "drone", "Aeroplanes/c": "airplane"}),
        (".", {"train/bird/a": "bird", "val/bird/b": "bird", "val/drone/dji/c": "drone"}),
        (".", {"bird/a": "bird", "Kite/red/b": "kite", "loose": None}),
        (".", {"kite/a": "kite", "balloon/b": "balloon"}),
        (".", {"photos/bird/a": "bird", "photos/drone/b": "drone", "unsorted/c": None}),
        ("drone", {"drone/bird/a": "bird", "drone/kite/b": "kite", "drone/index.csv": None}),
        ("bird drone", {"bird/a": "bird", "drone/b": "drone"}),
        ("bird drone", {"bird/gulls/a": "bird", "drone/dji/b": "drone", "drone/c": "drone"}),
        ("bird/a drone/b", {"bird/a": "bird", "drone/b": "drone"}),
    ],
)
def test_class_folders_as_people_lay_them_out(tmp_path, monkeypatch, given, expected):
    monkeypatch.chdir(tmp_path)
    for name in expected:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    labels = label_by_folder(find_sources(given.split()))
    found = {source.path.as_posix(): label for source, label in labels.items()}
    assert found == {name: label for name, label in expected.items() if label}


def recompressed(photo):
    photo.save(file := io.BytesIO(), "JPEG", quality=25)
    return Image.open(file)


@pytest.mark.parametrize(
    "copy",
    [
        recompressed,
        ImageOps.mirror,
        lambda photo: photo.resize((90, 120)),
        lambda photo: ImageOps.crop(photo, (12, 9)),
        lambda photo: ImageEnhance.Brightness(photo).enhance(0.7),
    ],
)
def test_a_copy_joins_its_original_even_under_another_label(copy):
    originals = [scenery(seed) for seed in range(12)]
    groups = group_near_duplicates(originals + [copy(p) for p in originals], np.repeat([0, 1], 12))
    assert groups.tolist() == [*range(12)] * 2


def test_the_frames_of_a_pan_are_one_group():
    view = scenery(0, (600, 150))
    frames = [view.crop((x, 0, x + 400, 150)) for x in range(0, 200, 50)]
    groups = group_near_duplicates([*frames, scenery(1, (400, 150))], np.zeros(5, int))
    assert groups.tolist() == [0, 0, 0, 0, 1]


def test_damaged_and_blank_photos_are_reported_and_left_out(tmp_path):
    write_class_folders(tmp_path, each=2)
    (tmp_path / "bird/cut.png").write_bytes((tmp_path / "bird/0.png").read_bytes()[:200])
    Image.new("RGB", (50, 50)).save(tmp_path / "bird/black.png")
    dataset = read_photo_set(find_sources(tmp_path), 16, intake := Intake())
    assert (dataset.inputs.shape, dataset.classes) == ((6, 16, 16, 3), CLASSES)
    assert [note.rpartition("/")[2] for note in intake.account()] == [
        "black.png: a blank image.",
        "cut.png: a damaged or cut-off image.",
    ]


def test_one_class_is_too_few(tmp_path):
    write_class_folders(tmp_path, each=1)
    with pytest.raises(edgewarden.InputError, match="only bird"):
        read_photo_set(find_sources(tmp_path / "bird"), 16, Intake())


def test_evaluation_leaves_out_a_class_that_the_model_lacks(tmp_path):
    write_class_folders(tmp_path, each=2)
    (tmp_path / "bird").rename(tmp_path / "kite")
    assert edgewarden.evaluate("drone", tmp_path, intake=(intake := Intake())).rows == 4
    assert "not kite" in intake.notes[0]


def test_real_groups_agree_with_the_data_sets_own(data):
    sources = find_sources(data / "drone/photos")
    dataset = read_photo_set(sources, 16, Intake())
    with (data / "drone/photos.csv").open() as index:
        group_of = {row["file"]: row["split_group"] for row in csv.DictReader(index)}
    theirs = np.array([group_of[s.path.relative_to(s.folder).as_posix()] for s in sources])
    related = (theirs[:, None] == theirs) & ~np.eye(len(theirs), dtype=bool)
    found = related & (dataset.groups[:, None] == dataset.groups)
    assert found.any(axis=1).sum() > 0.9 * related.any(axis=1).sum()
    assert np.bincount(dataset.groups).max() < 40
