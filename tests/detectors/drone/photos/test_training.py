import json
from dataclasses import replace

import pytest

pytest.importorskip("torch")

import numpy as np
import polars as pl
import timm
import torch
from drawn_photos import CLASSES, drawn_photo, scenery, write_class_folders
from PIL import ImageOps
from safetensors.torch import save_file

import edgewarden
from edgewarden.detectors.drone.training.collection import part_of
from edgewarden.detectors.drone.training.photos import networks, students
from edgewarden.detectors.drone.training.photos.cutouts import cut_out
from edgewarden.detectors.drone.training.photos.dataset import PhotoSet
from edgewarden.detectors.drone.training.photos.localization import with_drones_boxed
from edgewarden.detectors.drone.training.photos.mining import HardNegatives
from edgewarden.detectors.drone.training.photos.mobilenet import BACKBONE, Student
from edgewarden.detectors.drone.training.photos.students import TrainingRun
from edgewarden.detectors.drone.training.photos.teacher import TIMM_NAMES, Teacher, embed
from edgewarden.detectors.drone.training.photos.views import Views
from edgewarden.detectors.drone.training.samples import Sample, backgrounds, sampling_chances
from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.training.examples import UNLABELLED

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
        ("MaxPool2d", (32, 124, 124), 0),
        ("ReLU", (32, 124, 124), 0),  # commutes with the pooling
        ("Dropout", (32, 124, 124), 0),
        ("BatchNorm2d", (32, 124, 124), 128),
        ("Dropout", (32, 124, 124), 0),
        ("Flatten", (492_032,), 0),
        ("Linear", (3,), 1_476_099),
    ]
    assert networks.count_parameters(network) == 1_477_123


def test_folding_the_batch_norms_keeps_the_pretrained_features():
    pixels, backbone = torch.tensor(np.asarray(scenery(0)))[None], networks.pretrained(BACKBONE)
    expected = backbone.forward_features(networks.from_pixels(backbone)[0](pixels))
    student = Student(3).eval()
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in student.modules())
    assert torch.allclose(student.features(pixels), expected, atol=1e-2)


def test_an_object_is_lifted_off_its_sky():
    photo = drawn_photo("airplane", 0)
    cutout = cut_out(photo)
    sprite, is_red = np.asarray(cutout.sprite), np.asarray(photo)[..., 1] == 0
    assert (sprite[..., 3] > 128).sum() == is_red.sum()
    assert np.asarray(cutout.sky).min() > 150
    assert cut_out(cutout.sky) is None


def test_a_view_keeps_its_object_in_sight():
    photos = [np.asarray(drawn_photo("drone", seed)) for seed in range(6)]
    views = Views([Sample(photo, "drone", str(k)) for k, photo in enumerate(photos)], seed=0)
    drawn = [views.draw(row % 6, 64) for row in range(200)]
    assert {view.shape for view in drawn} == {(64, 64, 3)}
    assert min(np.ptp(view.mean(axis=2)) for view in drawn) > 40


def test_a_large_group_does_not_dominate_its_class():
    groups = {("drone", "pan"): 100, ("drone", "one"): 1, ("bird", "other"): 1}
    samples = [Sample(None, *key) for key, size in groups.items() for _ in range(size)]
    chances = sampling_chances(samples, {"photo": 1}, {"drone": 3})
    assert chances[-1] == pytest.approx(1 / 4)
    assert chances[100] > 3 * chances[0]


def test_hard_negatives_gain_only_what_easy_ones_lose():
    mining = HardNegatives(np.full(4, 0.25), np.array([True, True, True, False]))
    mining.note(np.arange(4), np.array([0, 4, 400, 4]))
    easy, hard, mislabelled, positive = mining.chances()
    assert 0 < easy < 0.25 < hard == mislabelled
    assert (positive, easy + hard + mislabelled) == pytest.approx((0.25, 0.75))


def drawn_box(photo):
    rows, columns = np.nonzero(photo[..., 1] == 0)
    return Spot.of_box((columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1))


def test_a_background_holds_nothing_of_its_drone():
    photos = [np.asarray(drawn_photo("drone", seed)) for seed in range(20)]
    found = list(backgrounds([Sample(photo, "drone", "", (drawn_box(photo),)) for photo in photos]))
    assert {background.label for background in found} == {"nothing"}
    assert all(background.pixels[..., 1].min() > 0 for background in found)


def test_boxes_are_learned_from_the_photos_that_have_them():
    photos = [np.asarray(drawn_photo("drone", seed)) for seed in range(24)]
    boxed = [Sample(photo, "drone", "", (drawn_box(photo),)) for photo in photos[:20]]
    empty = np.asarray(cut_out(drawn_photo("airplane", 0)).sky)
    unboxed = [Sample(photo, "drone", "") for photo in (*photos[20:], empty)]
    found = with_drones_boxed([*boxed, Sample(empty, "nothing", ""), *unboxed], seed=0)[21:]
    assert len(found) == 4
    for sample in found:
        (spot,), truth = sample.spots, drawn_box(sample.pixels)
        assert spot.distance(truth) < truth.size / 4


def test_the_default_models_sources_are_each_on_one_side_and_on_its_card(data):
    photos = pl.read_csv(data / "drone" / "photos_more.csv")
    parts = pl.Series([part_of(source) for source in photos["source"]])
    assert (
        photos.group_by(part=parts)
        .agg("group")
        .explode("group")
        .unique()["group"]
        .is_unique()
        .all()
    )
    assert set(photos.filter(parts == "test")["label"]) == set(photos["label"])
    card = edgewarden.load("drone").origin.card
    assert all(name in card for name in {*photos["source"], *photos["licence"]})


def test_the_teachers_outputs_are_cached_by_content(tmp_path):
    first = embed(SMALL_TEACHER, [scenery(0), scenery(1), scenery(2)])
    second = embed(SMALL_TEACHER, [scenery(3), scenery(1)])
    assert (first.cached, second.cached) == (0, 1)
    assert np.array_equal(first.features[0, 1], second.features[0, 1])
    for entry in (tmp_path / "cache").rglob("*.npy"):
        entry.write_bytes(b"cut off")
    again = embed(SMALL_TEACHER, [scenery(0), scenery(1), scenery(2)])
    assert np.array_equal(again.features, first.features)


def test_each_view_is_taught_the_teachers_answer_for_that_view(monkeypatch):
    """The teacher's answer is the bright side, which only the mirror image has on the right."""
    inputs = np.zeros((12, 4, 4, 3), np.uint8)
    inputs[:, :, 0] = 255
    labels = np.array([0, 1] * 5 + [UNLABELLED] * 2)
    dataset = PhotoSet([None] * 10, inputs, labels[:10], np.arange(10), ("left", "right"))
    teacher = Teacher(np.float32([[[0.9, 0.1]] * 12, [[0.1, 0.9]] * 12]), 0, [], 0)
    split = dataset.split(0)
    run = TrainingRun(replace(dataset, labels=labels), split, 0, "soft", teacher, 0.5, 1, True)
    batches = []
    monkeypatch.setattr(
        students, "fit_network", lambda _, each, *__, **___: batches.extend(each(0))
    )
    monkeypatch.setattr(networks, "as_graph", lambda *_: None)
    students.RECIPES["lddm"].train(run)
    pixels, taught, logits = (np.concatenate(column) for column in zip(*batches, strict=True))
    assert (len(taught), set(taught)) == (2 * len(split.train), {0, 1})
    assert set(logits.argmax(axis=1)) == {0, 1}
    assert np.array_equal(logits.argmax(axis=1), pixels[:, 0, -1, 0] > 0)
    both = embed(SMALL_TEACHER, [scenery(0), ImageOps.mirror(scenery(0))], mirrored=True).features
    assert np.abs(both[1, 0] - both[0, 1]).sum() < np.abs(both[1, 0] - both[0, 0]).sum() / 3


def test_the_papers_resnet50v2_runs_as_a_teacher(tmp_path):
    """With random weights, from a folder: the published ones are 100 MB."""
    assert set(TIMM_NAMES.values()) <= set(timm.list_pretrained())
    model = timm.create_model(TIMM_NAMES["resnet50v2"])
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": "resnetv2_50", "pretrained_cfg": model.pretrained_cfg}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert embed(f"local-dir:{tmp_path}", [scenery(0)]).features.shape == (1, 1, 2048)


def test_a_student_learns_and_its_file_gives_the_same_answers(tmp_path):
    photos = write_class_folders(tmp_path / "photos", each=14)
    model = edgewarden.train("drone", photos, teacher=SMALL_TEACHER, epochs=8, tune=2)
    assert model.classes == CLASSES
    assert model.origin.test.accuracy > 0.8
    assert model.origin.training["temperature"] in range(1, 11)
    assert len(model.predictor.onnx_bytes) < 5_600_000
    assert model.auxiliary["verifier"].onnx_bytes == edgewarden.load("drone").predictor.onnx_bytes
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


def test_the_default_model_is_smaller_than_lddm():
    model = edgewarden.load("drone")
    networks_in_it = (model.predictor, *model.auxiliary.values())
    assert sum(len(network.onnx_bytes) for network in networks_in_it) < 5_600_000
