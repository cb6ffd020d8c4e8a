import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from samples import blob_split
from torch.nn import functional

from edgewarden.training.backprop import add_gradient
from edgewarden.training.dense import Restart, Schedule, TrainingSet
from edgewarden.training.distillation import targets_for

pytestmark = pytest.mark.deep


def autograd_loss(network, tensors, x, targets, row_weights):
    level = torch.tensor((x - network.mean) / network.scale)
    for layer, (weights, biases) in enumerate(tensors):
        level = (level.relu() if layer else level) @ weights + biases
    loss = functional.cross_entropy(level, torch.tensor(targets.labels), reduction="none")
    if targets.soft is not None:
        softened = functional.log_softmax(level / targets.temperature, dim=1)
        divergence = functional.kl_div(softened, torch.tensor(targets.soft), reduction="none")
        taught = targets.temperature**2 * divergence.sum(dim=1)
        loss = targets.alpha * loss + (1 - targets.alpha) * taught
    return (loss * torch.tensor(row_weights)).sum()


def as_tensors(network):
    return [
        [torch.tensor(array, requires_grad=True) for array in layer]
        for layer in zip(network.weights, network.biases, strict=True)
    ]


@pytest.mark.parametrize("hidden", [(), (2,), (8,), (64, 32)])
@pytest.mark.parametrize("strategy", ["direct", "hard", "soft"])
def test_gradient_matches_autograd(hidden, strategy):
    random, split = np.random.default_rng(0), blob_split(rows=300)
    teacher = random.dirichlet([1, 1, 1], len(split.train)).astype(np.float32)
    targets = targets_for(strategy, split.train.y, teacher, alpha=0.3, temperature=4)
    data = TrainingSet(split, targets, Schedule(class_weights=(1, 2, 5)))
    network = data.new_network(hidden, random)
    gradient = np.zeros_like(network.packed)
    rows = random.permutation(len(split.train))
    add_gradient(
        network.packed, data.table, rows, targets.alpha, float(targets.temperature), gradient
    )

    tensors = as_tensors(network)
    autograd_loss(network, tensors, split.train.x, targets, data.table[:, 3]).backward()
    ours = network.with_packed(gradient)
    for (weights, biases), our_weights, our_biases in zip(
        tensors, ours.weights, ours.biases, strict=True
    ):
        np.testing.assert_allclose(our_weights, weights.grad, rtol=1e-3, atol=2e-3)
        np.testing.assert_allclose(our_biases, biases.grad, rtol=1e-3, atol=2e-3)


def test_steps_match_torch_adam():
    split = blob_split(rows=300)
    targets = targets_for("direct", split.train.y)
    data = TrainingSet(split, targets, Schedule(batch_rows=1000))
    network = data.new_network((8,), np.random.default_rng(0))
    run, tensors = Restart(data, network, 0.01, np.random.default_rng(0)), as_tensors(network)
    adam = torch.optim.Adam([tensor for layer in tensors for tensor in layer], lr=0.01)
    for _ in range(20):
        run.epoch()
        adam.zero_grad()
        autograd_loss(network, tensors, split.train.x, targets, 1 / len(split.train)).backward()
        adam.step()
    trained = network.with_packed(run.packed)
    np.testing.assert_allclose(trained.weights[0], tensors[0][0].detach(), atol=1e-3)
