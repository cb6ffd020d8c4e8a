"""Narrowing pretrained networks: keep the channels that explain the most, and refit the next layer.

A MobileNetV3 cut down to the speed of its half-width sibling tells these photos apart much better
than that sibling does. Every convolution here has a bias, and no batch norm after it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

RANKING_ROWS = 128  # bounds the memory that gradients take
LANES = 8  # channels go in eights, as ONNX Runtime computes them
MAX_GATED_SIDE = 5  # on a larger map, squeeze-and-excitation is worth less than its time
RIDGE = 1e-3  # of the mean variance: a refit stays near the old weights where the sample is silent
# Multiply-adds as slow as one of a depthwise convolution's, and as a value's other handling.
DEPTHWISE_COST, HANDLING_COST = 4, 8


def narrow_blocks(blocks: Sequence[Any], tail: nn.Module, x: torch.Tensor, share: float) -> None:
    """Cuts timm's inverted residual blocks to `share` of their time, judged on their inputs `x`."""
    inputs = [x[:RANKING_ROWS].clone().requires_grad_()]
    for block in blocks:
        inputs.append(block(inputs[-1]))
    features = tail(inputs[-1])
    slopes = torch.autograd.grad((features * torch.randn_like(features)).sum(), inputs[1:])
    with torch.no_grad():
        # A block's error is measured by how far it moves the final features.
        stakes = [
            _root(_rows(slope)) @ block.conv_pwl.weight.flatten(1).double()
            for block, slope in zip(blocks, slopes, strict=True)
        ]
        widths = _share_out(blocks, inputs, stakes, share)
        wanted = x
        for block, stake, width in zip(blocks, stakes, widths, strict=True):
            wanted, expanded = block(wanted), _expanded(block, x)
            gated = block.se(expanded)
            kept = _by_merit(gated, stake)[0][:width]
            if expanded.shape[-1] > MAX_GATED_SIDE:
                usual_gate = _rows(gated).norm(dim=0) / (_rows(expanded).norm(dim=0) + 1e-9)
                block.conv_pwl.weight *= usual_gate[:, None, None]
                block.se = nn.Identity()
            _keep_outputs(kept, block.conv_pw, block.conv_dw)
            if hasattr(block.se, "conv_reduce"):
                _keep_outputs(kept, block.se.conv_expand)
                means = expanded.mean(dim=(2, 3), keepdim=True)
                _refit(block.se.conv_reduce, kept, means[:, kept], block.se.conv_reduce(means))
            # It aims at the whole network's output, so it also mends the errors of those before.
            hidden = block.se(expanded[:, kept])
            _refit(block.conv_pwl, kept, hidden, wanted - x if block.has_skip else wanted)
            x = block(x)


@torch.no_grad()
def narrow_chain(layers: Sequence[Any], x: torch.Tensor, widths: Sequence[int]) -> None:
    """Cuts all but the last of convolutions with ReLUs between them, judged on their inputs `x`."""
    wanted = layers[0](x)
    for layer, after, width in zip(layers[:-1], layers[1:], widths, strict=True):
        wanted, hidden = after(wanted.relu()), layer(x).relu()
        kept = _by_merit(hidden, after.weight.movedim(1, -1).flatten(0, 2).double())[0][:width]
        _keep_outputs(kept, layer)
        x = hidden[:, kept]
        _refit(after, kept, x, wanted)


def _share_out(
    blocks: Sequence[Any], inputs: list[torch.Tensor], stakes: list[torch.Tensor], share: float
) -> list[int]:
    """Each block's width. Channels are bought in order of what they explain for their time."""
    offers = []
    for number, (block, stake) in enumerate(zip(blocks, stakes, strict=True)):
        before, after = inputs[number : number + 2]
        expanding = block.conv_pw.weight[0].numel() + HANDLING_COST
        rest = DEPTHWISE_COST * block.conv_dw.weight[0].numel() + after.shape[1] + 2 * HANDLING_COST
        cost = expanding * block.conv_pw(before[:1])[0, 0].numel() + rest * after[0, 0].numel()
        gains = _by_merit(block.se(_expanded(block, before)), stake)[1].view(-1, LANES).sum(dim=1)
        offers += [(gain / cost, cost, number) for gain in gains.tolist()]
    budget, widths = share * sum(cost for _, cost, _ in offers), [0] * len(blocks)
    for _, cost, number in sorted(offers, reverse=True):
        if cost <= budget or not widths[number]:
            budget -= cost
            widths[number] += LANES
    return widths


def _expanded(block: Any, x: torch.Tensor) -> torch.Tensor:
    expanded: torch.Tensor = block.bn2(block.conv_dw(block.bn1(block.conv_pw(x))))
    return expanded


def _by_merit(hidden: torch.Tensor, stake: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Channels in the order of greedy regression of `stake @ hidden`, and what each explains."""
    covariance = _damped(_rows(hidden).T.cov(), 1e-6)
    unexplained = stake @ covariance
    order: list[int] = []
    gains = torch.zeros(len(covariance))
    for step in range(len(gains)):
        merits = unexplained.square().sum(dim=0) / covariance.diag().abs().clamp(min=1e-12)
        merits[order] = -1
        order.append(best := int(merits.argmax()))
        gains[step], echo = merits[best], covariance[best] / covariance[best, best]
        unexplained = unexplained - unexplained[:, best, None] * echo
        covariance = covariance - covariance[:, best, None] * echo
    return torch.tensor(order), gains


def _keep_outputs(kept: torch.Tensor, *layers: Any) -> None:
    for layer in layers:
        layer.weight, layer.bias = nn.Parameter(layer.weight[kept]), nn.Parameter(layer.bias[kept])
        if layer.groups > 1:
            layer.groups = len(kept)


def _refit(layer: Any, kept: torch.Tensor, x: torch.Tensor, wanted: torch.Tensor) -> None:
    """Least squares, for a layer that now reads only the channels `kept`, which are `x`."""
    weight = layer.weight[:, kept]
    patches = nn.functional.unfold(x, layer.kernel_size, 1, layer.padding, layer.stride)
    seen, old = _rows(patches), weight.flatten(1).double()
    misses, centred = _rows(wanted) - seen @ old.T, seen - seen.mean(dim=0)
    change = torch.linalg.solve(_damped(centred.T @ centred, RIDGE), centred.T @ misses)
    layer.weight = nn.Parameter((old + change.T).float().view_as(weight))
    layer.bias = nn.Parameter((misses.mean(dim=0) - seen.mean(dim=0) @ change).float())


def _rows(maps: torch.Tensor) -> torch.Tensor:
    """(images, channels, ...) -> (places, channels)."""
    return maps.movedim(1, -1).flatten(0, -2).double()


def _root(rows: torch.Tensor) -> torch.Tensor:
    root: torch.Tensor = torch.linalg.cholesky(_damped(rows.T @ rows, 1e-6), upper=True)
    return root


def _damped(square: torch.Tensor, share: float) -> torch.Tensor:
    return square + (share * square.diag().mean() + 1e-12) * torch.eye(len(square))
