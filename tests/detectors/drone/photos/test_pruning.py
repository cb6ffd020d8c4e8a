import pytest

pytest.importorskip("torch")

import torch
from timm.models._efficientnet_blocks import InvertedResidual
from torch import nn

from edgewarden.detectors.drone.training.photos.pruning import narrow_blocks, narrow_chain

pytestmark = pytest.mark.deep


@torch.no_grad()
def repeat_first_channels(count, *layers):
    for layer in layers:
        for values in (layer.weight, layer.bias):
            values.copy_(values[torch.arange(len(values)) % count])


def error(got, wanted):
    return ((got - wanted).norm() / (wanted - wanted.mean()).norm()).item()


def test_a_chain_loses_nothing_with_channels_that_are_copies():
    torch.manual_seed(0)
    first, second, last = nn.Conv2d(1, 24, 3, 2, 1), nn.Conv2d(24, 16, 3, 1, 1), nn.Conv2d(16, 4, 3)
    repeat_first_channels(8, first, second)
    chain = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)
    sample, unseen = torch.randn(2, 40, 1, 16, 16)
    wanted = chain(unseen)
    narrow_chain([first, second, last], sample, (8, 8))
    assert [layer.weight.shape[:2] for layer in (second, last)] == [(8, 8), (4, 8)]
    assert error(chain(unseen), wanted) < 0.05


def block_of_64_channels(distinct):
    block = InvertedResidual(16, 16, exp_ratio=4)
    block.conv_pw, block.conv_pwl = nn.Conv2d(16, 64, 1), nn.Conv2d(64, 16, 1)
    block.conv_dw = nn.Conv2d(64, 64, 3, padding=1, groups=64)
    block.bn1, block.bn2, block.bn3 = nn.ReLU(), nn.ReLU(), nn.Identity()
    repeat_first_channels(distinct, block.conv_pw, block.conv_dw)
    return block


def test_the_time_goes_to_the_block_that_needs_it():
    torch.manual_seed(0)
    blocks = [block_of_64_channels(8), block_of_64_channels(56)]
    tail = nn.Sequential(nn.Conv2d(16, 32, 1), nn.Flatten())
    sample, unseen = torch.randn(2, 60, 16, 8, 8)
    change = nn.Sequential(*blocks)(unseen) - unseen
    narrow_blocks(blocks, tail, sample, 0.5)
    assert [len(block.conv_dw.weight) for block in blocks] == [8, 56]
    assert error(nn.Sequential(*blocks)(unseen) - unseen, change) < 0.05
