import json

import pytest

pytest.importorskip("torch")

import numpy as np
import timm
import torch
from drawn_photos import CLASSES, drawn_photo, scenery, write_class_folders
from safetensors.torch import save_file

import edgewarden
from edgewarden.detectors.drone.training.photos import networks
from edgewarden.detectors.drone.training.photos.augmentation import StagedViews
from edgewarden.detectors.drone.training.photos.cutouts import cut_out
from edgewarden.detectors.drone.training.photos.student_network import BACKBONE
from edgewarden.detectors.drone.training.photos.teacher import TIMM_NAMES, embed

pytestmark = pytest.mark.deep

SMALL_TEACHER = f"timm/{BACKBONE}"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """Hugging Face's cache was placed when it was imported, so only ours moves."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_lddm_is_table_1():
    network, x = networks.lddm(3), torch.zeros(2, 250, 250, 3, dtype=torch.uint8)
    rows = []
    for layer in network:
        x = layer(x)
        rows.append((type(layer).__name__, tuple(x.shape[1:]), networks.count_parameters(layer)))
    assert rows[1:] == [
        ("Conv2d", (32, 248, 248), 896),
        ("ReLU", (32, 248, 248), 0),
        ("MaxPool2d", (32, 124, 124), 0),
        ("Dropout", (32, 124, 124), 0),
        ("BatchNorm2d", (32, 124, 124), 128),
        ("Dropout", (32, 124, 124), 0),
        ("Flatten", (492_032,), 0),
        ("Linear", (3,), 1_476_099),
    ]
    assert networks.count_parameters(network) == 1_477_123


def test_an_object_is_lifted_off_its_sky():
    photo = drawn_photo("airplane", 0)
    cutout = cut_out(photo)
    sprite, is_red = np.asarray(cutout.sprite), np.asarray(photo)[..., 1] == 0
    assert (sprite[..., 3] > 128).sum() == is_red.sum()
    assert np.asarray(cutout.sky).min() > 150
    assert cut_out(cutout.sky) is None


def test_a_view_shows_the_object_of_the_row_that_it_names():
    labels = np.repeat([0, 1], 6)
    photos = [drawn_photo(("airplane", "drone")[k], seed) for seed, k in enumerate(labels)]
    views = StagedViews(photos, labels, ("airplane", "drone"), 64, seed=0)
    drawn = [views.draw(0) for _ in range(600)]
    redness = [(view[..., 0].astype(int) - view[..., 2]) for _, view in drawn]
    shows_blue = np.array([-one.min() > one.max() for one in redness])
    named = labels[[row for row, _ in drawn]]
    assert 20 < named.sum() < 70
    assert shows_blue[named == 1].mean() > 0.75
    assert shows_blue[named == 0].mean() < 0.1


def test_a_drawn_bird_is_named_as_one_of_the_birds():
    """Nothing can be cut out of scenery, so only drawings stand for another row."""
    photos, labels = [scenery(seed) for seed in range(6)], np.array([0, 0, 0, 1, 1, 2])
    views = StagedViews(photos, labels, CLASSES, 64, seed=0)
    assert {views.draw(5)[0] for _ in range(100)} == {3, 4, 5}


def test_the_teachers_outputs_are_cached_by_content(tmp_path):
    first = embed(SMALL_TEACHER, [scenery(0), scenery(1), scenery(2)])
    second = embed(SMALL_TEACHER, [scenery(3), scenery(1)])
    assert (first.cached, second.cached) == (0, 1)
    assert np.array_equal(first.features[1], second.features[1])
    for entry in (tmp_path / "cache").rglob("*.npy"):
        entry.write_bytes(b"cut off")
    assert np.array_equal(embed(SMALL_TEACHER, [scenery(0)]).features[0], first.features[0])


def test_the_papers_resnet50v2_runs_as_a_teacher(tmp_path):
    """With random weights, from a folder: the published ones are 100 MB."""
    assert set(TIMM_NAMES.values()) <= set(timm.list_pretrained())
    model = timm.create_model(TIMM_NAMES["resnet50v2"])
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": "resnetv2_50", "pretrained_cfg": model.pretrained_cfg}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert embed(f"local-dir:{tmp_path}", [scenery(0)]).features.shape == (1, 2048)


def test_a_student_learns_and_its_file_gives_the_same_answers(tmp_path):
    photos = write_class_folders(tmp_path / "photos", each=14)
    model = edgewarden.train("drone", photos, teacher=SMALL_TEACHER, epochs=1, tune=2)
    assert model.classes == CLASSES
    assert model.origin.test.accuracy > 0.8
    assert model.origin.training["temperature"] in range(1, 11)
    assert len(model.predictor.onnx_bytes) < 1_400_000
    assert model.auxiliary.keys() == edgewarden.load("drone").auxiliary.keys()
    edgewarden.save(model, tmp_path / "site.ewm")
    assert edgewarden.predict(tmp_path / "site.ewm", photos).equals(
        edgewarden.predict(model, photos)
    )


def test_the_papers_network_trains_into_a_model(tmp_path):
    photos = write_class_folders(tmp_path / "photos", each=4)
    model = edgewarden.train("drone", photos, arch="lddm", strategy="direct", epochs=1)
    assert (model.arch, model.parameters) == ("lddm", 1_477_123)
    assert len(edgewarden.predict(model, photos)) == 12


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"arch": "forest"}, "student or lddm"),
        ({"features": ("rssi",)}, "no --features"),
        ({"tune": 3, "alpha": 0.5}, "--tune searches"),
        ({"teacher": "no_such_network"}, 'network "no_such_network"'),
    ],
)
def test_a_wrong_choice_is_named(tmp_path, choices, message):
    with pytest.raises(edgewarden.InputError, match=message):
        edgewarden.train("drone", write_class_folders(tmp_path / "photos", each=4), **choices)


def test_the_default_model_is_a_quarter_of_lddm():
    model = edgewarden.load("drone")
    networks_in_it = (model.predictor, *model.auxiliary.values())
    assert sum(len(network.onnx_bytes) for network in networks_in_it) < 1_400_000
