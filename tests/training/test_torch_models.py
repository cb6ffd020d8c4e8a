import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch import nn

from edgewarden.models.model import softmax
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.torch_models import Batch, distillation_loss, fit_network, infer, to_onnx

pytestmark = pytest.mark.deep


@pytest.mark.parametrize(("alpha", "temperature"), [(1, 3), (0, 1), (0.183, 8)])
def test_alpha_weighs_the_truth(alpha, temperature):
    student, teacher = np.random.default_rng(0).normal(0, 3, (2, 5, 3))
    labels = np.array([0, 1, 2, 1, 0])
    truth = -np.log(softmax(student)[range(5), labels]).mean()
    wanted, given = softmax(teacher / temperature), softmax(student / temperature)
    divergence = (wanted * np.log(wanted / given)).sum(axis=1).mean()
    loss = distillation_loss(*map(torch.tensor, (student, labels, teacher)), alpha, temperature)
    expected = alpha * truth + (1 - alpha) * temperature**2 * divergence
    assert loss.item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("keep_best", "accuracy"), [(True, 1), (False, 0)])
def test_training_ends_on_the_best_epoch_or_the_last(keep_best, accuracy):
    torch.manual_seed(0)
    x, y, network = np.eye(2, dtype=np.float32), np.array([0, 1]), nn.Linear(2, 2)
    curve = fit_network(
        network,
        lambda epoch: [Batch(x, y if epoch == 0 else 1 - y)] * 30,
        Batch(x, y),
        epochs=4,
        batches_per_epoch=30,
        learning_rate=0.2,
        keep_best=keep_best,
    )
    assert [curve[0].validation_accuracy, curve[-1].validation_accuracy] == [1, 0]
    assert (infer(network, x).argmax(axis=1) == y).mean() == accuracy


def test_the_graph_gives_the_networks_probabilities_for_any_number_of_rows():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Dropout(), nn.Flatten(), nn.Linear(16, 3))
    x = np.random.default_rng(0).normal(size=(7, 1, 4, 4)).astype(np.float32)
    graph = OnnxModel(to_onnx(network, x), 0)
    assert graph.scores(x) == pytest.approx(softmax(infer(network, x)), abs=1e-6)
