"""The default photo network: a glance at the whole photo, and a close look at what stands out."""

from collections import OrderedDict
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from edgewarden.detectors.drone.photos.images import Pixels
from edgewarden.detectors.drone.training.photos.crop_branch import OPINION_WIDTH, CropBranch
from edgewarden.detectors.drone.training.photos.networks import pretrained
from edgewarden.detectors.drone.training.photos.pruning import narrow_blocks, narrow_chain
from edgewarden.detectors.drone.training.video.network import CropNetwork, standardised
from edgewarden.training.torch_models import INFERENCE_ROWS

BACKBONE = "mobilenetv3_small_100.lamb_in1k"
SIDE = 160  # at 128, the pretrained features are about 3 points less accurate
# With these two, the student takes under a quarter of LDDm-CNN's time.
BLOCK_TIME_SHARE = 0.46
JUDGE_WIDTHS = (16, 16, 32, 32, 48)
OPINION_WEIGHT = 3.0  # of each of the close look's few features, against one of the glance's many


class Student(nn.Module):
    """Takes uint8 (rows, SIDE, SIDE, RGB). Both parts are narrowed to suit the `sample`."""

    def __init__(self, classes: int, judge: CropNetwork, sample: Pixels) -> None:
        super().__init__()
        planes = _planes(torch.tensor(sample))
        self.glance = _narrowed_backbone(planes)
        self.close_look = CropBranch(SIDE, judge)
        crops = standardised(self.close_look.spot(planes)[0])
        narrow_chain(list(judge.features[::3]), crops, JUDGE_WIDTHS)
        judge.requires_grad_(False)
        with torch.no_grad():
            self.glanced = Standardise(
                torch.cat([self.glance(x) for x in planes.split(INFERENCE_ROWS)])
            )
            self.opined = Standardise(self.close_look(planes), OPINION_WEIGHT)
        self.head = nn.Linear(len(self.glanced.mean) + OPINION_WIDTH, classes)

    def features(self, pixels: torch.Tensor) -> torch.Tensor:
        planes = _planes(pixels)
        parts = [self.glanced(self.glance(planes)), self.opined(self.close_look(planes))]
        return torch.cat(parts, dim=1)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.features(pixels))
        return logits


class Standardise(nn.Module):
    """Centres features as a sample's, and gives them all one gain, to a mean spread of `spread`."""

    def __init__(self, sample: torch.Tensor, spread: float = 1.0) -> None:
        super().__init__()
        self.mean = nn.Buffer(sample.mean(dim=0), persistent=False)
        self.gain = spread / (float(sample.std(dim=0).mean()) + 1e-6)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self.mean) * self.gain


def _planes(pixels: torch.Tensor) -> torch.Tensor:
    return pixels.permute(0, 3, 1, 2).float()


def _narrowed_backbone(planes: torch.Tensor) -> nn.Module:
    """RGB planes from 0 to 255 -> pooled features."""
    backbone = pretrained(BACKBONE)
    _fold_batch_norm(backbone)
    separable, *others, last = (block for stage in backbone.blocks for block in stage)
    blocks = [_first_block(backbone, separable), *others]
    end = nn.Sequential(last, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    narrow_blocks(blocks, end, planes, BLOCK_TIME_SHARE)
    # The first filters cancel to almost nothing on smooth sky, so that one step of Adam swamps
    # their output and every later layer learns from noise.
    blocks[0].requires_grad_(False)
    for block in blocks:
        if hasattr(block.se, "conv_reduce"):
            block.se = _Excitation(block.se)
    return nn.Sequential(*blocks, end)


def _first_block(backbone: Any, separable: Any) -> Any:
    """Normalisation, the stem and the block after it, as one block with the parts of the others."""
    stem = backbone.conv_stem.requires_grad_(False)
    mean, std = (255 * torch.tensor(backbone.pretrained_cfg[key]) for key in ("mean", "std"))
    stem.weight /= std[:, None, None]
    stem.bias -= stem.weight.sum(dim=(2, 3)) @ mean
    parts = OrderedDict(conv_pw=stem, bn1=backbone.bn1, conv_dw=separable.conv_dw)
    parts.update(bn2=separable.bn1, se=separable.se, conv_pwl=separable.conv_pw)
    block: Any = nn.Sequential(parts)
    block.has_skip = False
    return block


def _fold_batch_norm(backbone: nn.Module) -> None:
    """This also keeps ImageNet's statistics: those of a few skies are far noisier."""
    for module in list(backbone.modules()):
        for (name, layer), (next_name, norm) in pairwise(list(module.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, name, nn.utils.fuse_conv_bn_eval(layer, norm))
                setattr(module, next_name, norm.act)


class _Excitation(nn.Module):
    """timm's squeeze-and-excitation, with the pooling that ONNX Runtime has a fast form of."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.gate = nn.Sequential(block.conv_reduce, block.act1, block.conv_expand, block.gate)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gate: torch.Tensor = self.gate(functional.adaptive_avg_pool2d(x, 1))
        return x * gate
