"""The sleep paper's ANN and LSTM: trained by PyTorch, run without it."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from edgewarden.errors import InputError
from edgewarden.models.dense import Dense
from edgewarden.models.model import Floats, Labels, Predictor
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.progress import track
from edgewarden.training.distillation import SMALLEST_PROBABILITY, Targets
from edgewarden.training.dropout import Dropout
from edgewarden.training.examples import Examples
from edgewarden.training.splits import Split
from edgewarden.training.torch_models import Batch, best_device, to_onnx, train
from edgewarden.training.windows import window_steps

Settings = Mapping[str, Any]
EpochReport = Callable[[int, float], None]  # the epoch from 1, and its validation loss

PATIENCE = 10  # epochs with no gain in validation loss, as in the paper
_ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU, "tanh": nn.Tanh}
_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "nadam": torch.optim.NAdam,
    "rmsprop": lambda parameters, rate: torch.optim.RMSprop(parameters, rate, alpha=0.9),  # Keras's
}


class Standardise(nn.Module):
    """Every step of a window shares one mean and one scale for each feature."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, x: Floats, steps: int) -> None:
        super().__init__()
        scaler = StandardScaler().fit(x.reshape(len(x) * steps, -1))
        for name, values in (("mean", scaler.mean_), ("scale", scaler.scale_)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).tile(steps))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x - self.mean) / self.scale


class Recurrent(nn.Module):
    """Flat windows to a summary: a second LSTM's last state, or the first one's mean output."""

    def __init__(self, features: int, steps: int, settings: Settings) -> None:
        super().__init__()
        self.window = (steps, features)
        self.first, width = _lstm(features, settings["units_1"], settings["bidir_1"])
        self.between = Dropout(settings["drop_1"])
        self.second = None
        if settings["use_second"]:
            self.second, width = _lstm(width, settings["units_2"], settings["bidir_2"])
        self.after = Dropout(settings.get("drop_2", 0.0))
        self.width = width

    def forward(self, x: torch.Tensor) -> Any:
        outputs = self.between(self.first(x.reshape(-1, *self.window))[0])  # (rows, steps, units)
        if self.second is None:
            return outputs.mean(dim=1)
        _, (last, _) = self.second(outputs)  # (directions, rows, units)
        return self.after(last.transpose(0, 1).reshape(-1, self.width))


def _lstm(inputs: int, units: int, both_ways: bool) -> tuple[nn.LSTM, int]:
    """Started as Keras starts one. An open forget gate lets the earliest steps be learned."""
    layer = nn.LSTM(inputs, units, batch_first=True, bidirectional=both_ways)
    for name, weights in layer.named_parameters():
        if name.startswith("weight"):
            (nn.init.orthogonal_ if "hh" in name else nn.init.xavier_uniform_)(weights)
        else:
            nn.init.zeros_(weights)
            nn.init.constant_(weights[units : 2 * units], 1.0 if "ih" in name else 0.0)
    return layer, units * (1 + both_ways)


def build_ann(examples: Examples, settings: Settings) -> nn.Sequential:
    network, width = nn.Sequential(Standardise(examples.x, 1)), examples.x.shape[1]
    for depth in range(settings["n_hidden_layers"]):
        network.append(nn.Linear(width, width := settings[f"units_{depth}"]))
        if settings["use_bn"]:
            network.append(nn.BatchNorm1d(width))
        network.extend([_ACTIVATIONS[settings["activation"]](), Dropout(settings["dropout"])])
    return network.append(nn.Linear(width, len(examples.classes)))


def build_lstm(examples: Examples, settings: Settings) -> nn.Sequential:
    """Rows that are not windows are sequences of one step."""
    steps = window_steps(examples.features)
    recurrent = Recurrent(examples.x.shape[1] // steps, steps, settings)
    network, width = nn.Sequential(Standardise(examples.x, steps), recurrent), recurrent.width
    if settings["dense_units"]:
        dense = nn.Linear(width, width := settings["dense_units"])
        network.extend([dense, nn.ReLU(), Dropout(settings["dense_drop"])])
    return network.append(nn.Linear(width, len(examples.classes)))


def fit_neural(
    arch: str,
    split: Split,
    targets: Targets,
    settings: Settings,
    seed: int,
    on_epoch: EpochReport | None = None,
) -> Predictor:
    """Stops early on the validation part, and keeps the weights of its best epoch."""
    with torch.random.fork_rng(), _without_denormals():
        torch.manual_seed(seed)
        network = (build_lstm if arch == "lstm" else build_ann)(split.train, settings)
        weights = balanced_weights(targets.labels, len(split.train.classes))
        _train(network, split, targets, weights if arch == "lstm" else None, settings, on_epoch)
    return as_predictor(network, split.train.x)


def balanced_weights(labels: Labels, classes: int) -> torch.Tensor:
    counts = np.bincount(labels, minlength=classes)
    return torch.tensor(len(labels) / classes / np.maximum(counts, 1), dtype=torch.float32)


def as_predictor(network: nn.Sequential, example: Floats) -> Predictor:
    """A dense model where it can be one, since that can be exported to C. Otherwise a graph."""
    network.cpu().eval()
    if any(isinstance(layer, Recurrent | nn.ELU | nn.Tanh) for layer in network):
        return OnnxModel(to_onnx(network, example), sum(p.numel() for p in network.parameters()))
    layers: list[nn.Linear] = []
    for layer in network:
        if isinstance(layer, nn.Linear):
            layers.append(layer)
        elif isinstance(layer, nn.BatchNorm1d):
            layers[-1] = nn.utils.fuse_linear_bn_eval(layers[-1], layer)
    return Dense(
        network[0].get_buffer("mean").numpy(),
        network[0].get_buffer("scale").numpy(),
        [layer.weight.detach().numpy().T for layer in layers],
        [layer.bias.detach().numpy() for layer in layers],
    )


@contextmanager
def _without_denormals() -> Iterator[None]:
    """L2 drives unused weights towards zero, where arithmetic is many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _train(
    network: nn.Sequential,
    split: Split,
    targets: Targets,
    class_weights: torch.Tensor | None,
    settings: Settings,
    on_epoch: EpochReport | None,
) -> None:
    network.to(device := best_device())
    x, soft = split.train.x, targets.soft
    weights = None if class_weights is None else class_weights.to(device)
    hidden = [layer.weight for layer in network[:-1] if isinstance(layer, nn.Linear)]
    # Batches of nearly one size, as batch normalisation cannot learn from a last row alone.
    steps, epochs = math.ceil(len(x) / settings["batch_size"]), settings["epochs"]
    teacher = (
        None if soft is None else targets.temperature * np.log(soft.clip(SMALLEST_PROBABILITY))
    )

    def batches() -> Iterator[Batch]:
        for rows in np.array_split(torch.randperm(len(x)).numpy(), steps):
            yield Batch(x[rows], targets.labels[rows], None if teacher is None else teacher[rows])

    def loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        value = batch.loss(logits, targets.alpha, targets.temperature, weights)
        if "l2" in settings:
            value = value + settings["l2"] * sum(matrix.square().sum() for matrix in hidden)
        return value

    def rate_factor(step: int) -> float:
        cosine = settings.get("lr_schedule") == "cosine"
        return (1 + math.cos(math.pi * (step // steps) / epochs)) / 2 if cosine else 1.0

    numbers = count(1)
    curve = train(
        network,
        (batches() for _ in track(range(epochs), "Epochs")),
        Batch(split.validation.x, split.validation.y),
        loss,
        LambdaLR(
            _OPTIMIZERS[settings["optimizer"]](network.parameters(), settings["lr"]), rate_factor
        ),
        rank=lambda point: -point.validation_loss,
        on_epoch=lambda point: on_epoch and on_epoch(next(numbers), point.validation_loss),
        patience=PATIENCE,
        mixed_precision=True,
    )
    if not math.isfinite(curve[0].validation_loss):
        raise InputError("No epoch had a finite loss. Look for extreme values in the features.")
