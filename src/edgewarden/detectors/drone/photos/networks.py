"""The paper's LDDm-CNN and the default student. Both take uint8 (rows, side, side, RGB)."""

import logging
from collections.abc import Sequence
from typing import Any, Self

import timm
import torch
from torch import nn
from torch.nn import functional

from edgewarden.errors import InputError

LDDM_SIDE = 250
LDDM_FILTERS = 32
LDDM_DROPOUT = 0.25  # the paper gives no rate
STUDENT_BACKBONE = "mobilenetv3_small_050.lamb_in1k"
STUDENT_SIDE = 160


class FromPixels(nn.Module):
    """Makes normalisation part of the network, so that it is exported with it."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.gain = nn.Buffer(1 / (255 * torch.tensor(std).view(3, 1, 1)), persistent=False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) * self.gain


def lddm(classes: int) -> nn.Module:
    """Table 1 of the paper, layer for layer, on pixels scaled from 0 to 1."""
    pooled_side = (LDDM_SIDE - 2) // 2
    return nn.Sequential(
        FromPixels((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
        nn.Conv2d(3, LDDM_FILTERS, 3),  # 248 x 248 x 32
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),  # 124 x 124 x 32
        nn.Dropout(LDDM_DROPOUT),
        nn.BatchNorm2d(LDDM_FILTERS),
        nn.Dropout(LDDM_DROPOUT),
        nn.Flatten(),  # 492,032
        nn.Linear(pooled_side**2 * LDDM_FILTERS, classes),
    )


class Student(nn.Module):
    """A pretrained MobileNetV3 without its ImageNet head, under one linear layer."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        backbone = pretrained(STUDENT_BACKBONE)
        for stage in backbone.blocks:
            for block in stage:
                if hasattr(getattr(block, "se", None), "conv_reduce"):
                    block.se = _Excitation(block.se)
        self.features = nn.Sequential(
            FromPixels(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"]),
            backbone.conv_stem,
            backbone.bn1,
            backbone.blocks,
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
        self.dropout = nn.Dropout(0.1)
        self.head = nn.Linear(backbone.num_features, classes)
        # The first filters cancel to almost nothing on smooth sky, so that one step of Adam
        # swamps their output and every later layer learns from noise.
        for part in (backbone.conv_stem, backbone.bn1, backbone.blocks[0]):
            part.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps ImageNet's statistics: those of a few skies are far noisier."""
        super().train(mode)
        self.features.eval()
        return self

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.dropout(self.features(pixels)))
        return logits


class _Excitation(nn.Module):
    """timm's squeeze-and-excitation, with the pooling that ONNX Runtime has a fast form of."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.gate = nn.Sequential(block.conv_reduce, block.act1, block.conv_expand, block.gate)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gate: torch.Tensor = self.gate(functional.adaptive_avg_pool2d(x, 1))
        return x * gate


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


def count_parameters(network: nn.Module) -> int:
    """With the batch-norm statistics, as Keras and so the paper count them."""
    return sum(t.numel() for t in network.state_dict().values() if t.is_floating_point())
