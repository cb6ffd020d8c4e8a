from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from samples import uneven_examples, uneven_split

from edgewarden.models.model import softmax
from edgewarden.training.distillation import Targets, targets_for
from edgewarden.training.examples import Examples
from edgewarden.training.neural import PATIENCE, as_predictor, build_ann, build_lstm, fit_neural
from edgewarden.training.splits import split_by_group
from edgewarden.training.torch_models import infer
from edgewarden.training.tuning.spaces import PAPER_SETTINGS
from edgewarden.training.windows import window_features

pytestmark = pytest.mark.deep

ANN = PAPER_SETTINGS["ann"] | {"units_0": 16, "units_1": 8, "batch_size": 64, "lr": 0.01}
LSTM = PAPER_SETTINGS["lstm"] | {"units_1": 8, "units_2": 6, "dense_units": 8, "lr": 0.02}


def sequences(rows=400, steps=6):
    """The label is the sign of the oldest step, so only a model with memory can tell it."""
    x = np.random.default_rng(0).normal(size=(rows, steps * 2)).astype(np.float32)
    return Examples(
        x=x,
        y=(x[:, 0] > 0).astype(np.int64),
        groups=np.arange(rows) % 10,
        features=window_features(("a", "b"), steps),
        classes=("low", "high"),
    )


def test_the_default_networks_have_the_papers_layers():
    ann = build_ann(replace(uneven_examples(classes=4), x=np.ones((3, 10))), PAPER_SETTINGS["ann"])
    assert as_predictor(ann, np.ones((1, 10))).widths == (10, 1024, 256, 4)
    lstm = build_lstm(sequences(), PAPER_SETTINGS["lstm"])
    matrices = [tuple(p.shape) for p in lstm.parameters() if p.ndim == 2]
    assert matrices == [(512, 2), (512, 128), (384, 128), (384, 96), (256, 96), (2, 256)]


@pytest.mark.parametrize(
    ("build", "settings", "kind"),
    [
        (build_ann, ANN, "dense"),
        (build_ann, ANN | {"use_bn": False}, "dense"),
        (build_ann, ANN | {"activation": "elu"}, "graph"),
        (build_lstm, LSTM, "graph"),
        (build_lstm, LSTM | {"bidir_1": True, "bidir_2": True}, "graph"),
        (build_lstm, LSTM | {"use_second": False, "dense_units": 0}, "graph"),
    ],
)
def test_the_saved_network_answers_as_pytorch_does(build, settings, kind):
    train = sequences()
    network = build(train, settings)
    network(torch.tensor(3 * train.x + 1))  # gives batch normalisation something to fold
    predictor = as_predictor(network, train.x)
    assert predictor.kind == kind
    for rows in (train.x, train.x[:1]):
        np.testing.assert_allclose(predictor.scores(rows), softmax(infer(network, rows)), atol=1e-5)


def test_the_lstm_remembers_the_start_of_its_window():
    split = split_by_group(sequences(), 0, "mote")
    predictor = fit_neural("lstm", split, Targets(split.train.y), LSTM | {"epochs": 20}, 0)
    assert (predictor.predict(split.test.x) == split.test.y).mean() > 0.85


def test_training_stops_after_ten_idle_epochs_and_ends_on_the_best():
    split, losses = uneven_split(rows=200), []
    noise = Targets(np.random.default_rng(0).permutation(split.train.y))
    predictor = fit_neural("ann", split, noise, ANN, 0, lambda _, loss: losses.append(loss))
    assert len(losses) == np.argmin(losses) + 1 + PATIENCE
    part = split.validation
    chances = predictor.scores(part.x)[np.arange(len(part)), part.y]
    assert -np.log(chances).mean() == pytest.approx(min(losses), abs=1e-4)


def test_soft_targets_are_learned_and_the_seed_settles_the_weights():
    split = uneven_split()
    teacher = np.full((len(split.train), 3), [0.1, 0.2, 0.7], np.float32)
    targets = targets_for("soft", split.train.y, teacher, alpha=0.0)
    settings = ANN | {"epochs": 1}
    first, again, other = (
        fit_neural("ann", split, targets, settings | {"lr": 0.2}, seed).scores(split.test.x)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    np.testing.assert_allclose(first.mean(axis=0), teacher[0], atol=0.12)
