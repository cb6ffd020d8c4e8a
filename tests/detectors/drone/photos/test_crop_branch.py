import pytest

pytest.importorskip("torch")

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import edgewarden
from edgewarden.detectors.drone.training.photos.crop_branch import CropBranch, SaliencyCrop
from edgewarden.detectors.drone.training.video.network import restored
from edgewarden.detectors.drone.video.crops import CROP_PX, CROP_ROLE
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.torch_models import infer, to_onnx

pytestmark = pytest.mark.deep

SIDE = 160


@pytest.fixture(scope="module")
def crop_graph():
    return edgewarden.load("drone").auxiliary[CROP_ROLE]


def sky_with_disc(x, y, radius):
    down, across = np.mgrid[:SIDE, :SIDE]
    inside = np.clip(radius + 0.5 - np.hypot(across - x, down - y), 0, 1)
    return torch.tensor(150 + 0.3 * down - 110 * inside, dtype=torch.float32)


@settings(max_examples=30)
@given(st.integers(35, 125), st.integers(35, 125), st.integers(3, 14))
def test_an_object_of_any_size_comes_out_centred_and_whole(x, y, radius):
    crop = SaliencyCrop(SIDE)(sky_with_disc(x, y, radius)[None])[0][0, 0].numpy()
    dark = np.argwhere(crop < 120)
    assert np.abs(dark.mean(axis=0) - CROP_PX / 2).max() < CROP_PX / 5
    assert 0 < dark.min() < dark.max() < CROP_PX - 1
    assert np.ptp(dark, axis=0).min() > CROP_PX / 5


def test_an_object_in_clear_sky_beats_busier_ground():
    photo = sky_with_disc(60, 40, 4)
    photo[110:] = torch.tensor(np.random.default_rng(0).integers(256, size=(50, SIDE)))
    crops, _ = SaliencyCrop(SIDE)(torch.stack([photo, sky_with_disc(60, 40, 4)]))
    assert torch.allclose(crops[0], crops[1], atol=0.01)


def test_there_is_no_opinion_of_an_empty_sky(crop_graph):
    photos = torch.stack(
        [sky_with_disc(-50, -50, 1), torch.zeros(SIDE, SIDE), sky_with_disc(80, 80, 5)]
    )
    opinions = infer(
        CropBranch(SIDE, restored(crop_graph)), photos[:, None].repeat(1, 3, 1, 1).numpy()
    )
    assert np.abs(opinions[:2]).max() < 0.02
    assert opinions[2, -1] > 0.95


def test_the_exported_search_finds_the_same_in_each_photo_of_a_batch(crop_graph):
    look = CropBranch(SIDE, restored(crop_graph))
    photos = torch.stack([sky_with_disc(30 + 20 * n, 120 - 15 * n, 3 + 2 * n) for n in range(5)])
    planes = photos[:, None].repeat(1, 3, 1, 1).numpy()
    expected = torch.from_numpy(infer(look, planes)).softmax(dim=1)
    assert np.allclose(OnnxModel(to_onnx(look, planes), 0).scores(planes), expected, atol=1e-3)


def test_a_restored_network_answers_as_its_graph(crop_graph):
    crops = np.random.default_rng(0).uniform(0, 255, (8, 1, CROP_PX, CROP_PX)).astype(np.float32)
    logits = torch.from_numpy(infer(restored(crop_graph), crops))
    assert np.allclose(logits.softmax(dim=1), crop_graph.scores(crops), atol=1e-4)
