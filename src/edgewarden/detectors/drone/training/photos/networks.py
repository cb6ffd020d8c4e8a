"""The paper's LDDm-CNN, and pretrained networks from timm."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import timm
import torch
from torch import nn

from edgewarden.errors import InputError
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.dropout import Dropout
from edgewarden.training.torch_models import to_onnx

LDDM_SIDE = 250
LDDM_FILTERS = 32
LDDM_DROPOUT = 0.25  # the paper gives no rate


class FromPixels(nn.Module):
    """Makes normalisation part of the network, so that it is exported with it."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.gain = nn.Buffer(1 / (255 * torch.tensor(std).view(3, 1, 1)), persistent=False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) * self.gain


class Flatten(nn.Module):
    """Channels last, as in Keras. In PyTorch's order, training takes nearly twice as long."""

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


def lddm(classes: int) -> nn.Module:
    """Table 1 of the paper, layer for layer, on pixels scaled from 0 to 1."""
    pooled_side = (LDDM_SIDE - 2) // 2
    return nn.Sequential(
        FromPixels((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
        nn.Conv2d(3, LDDM_FILTERS, 3),  # 248 x 248 x 32
        nn.MaxPool2d(2),  # 124 x 124 x 32
        nn.ReLU(),  # the paper has it before the pooling: the same values, at four times the work
        Dropout(LDDM_DROPOUT),
        nn.BatchNorm2d(LDDM_FILTERS),
        Dropout(LDDM_DROPOUT),
        Flatten(),  # 492,032
        nn.Linear(pooled_side**2 * LDDM_FILTERS, classes),
    )


def pretrained(name: str, with_head: bool = False) -> Any:
    """A timm network that gives pooled features, or else logits. Downloaded at first use."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it advertises tokens
    try:
        return timm.create_model(name, pretrained=True, num_classes=None if with_head else 0).eval()
    except Exception as error:  # timm, the hub and its HTTP client share no base class
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise InputError(
            f'Cannot load the pretrained network "{name}": {cause}.\n'
            "Check the name against timm's list and that huggingface.co can be reached."
        ) from error


def from_pixels(backbone: Any) -> nn.Sequential:
    """A pretrained network, with the normalisation that it was trained with."""
    settings = backbone.pretrained_cfg
    return nn.Sequential(FromPixels(settings["mean"], settings["std"]), backbone)


def count_parameters(network: nn.Module) -> int:
    """With the batch-norm statistics, as Keras and so the paper count them."""
    return sum(t.numel() for t in network.state_dict().values() if t.is_floating_point())


def as_graph(network: nn.Module, side: int) -> OnnxModel:
    example = np.zeros((1, side, side, 3), np.uint8)
    return OnnxModel(to_onnx(network, example), count_parameters(network))
