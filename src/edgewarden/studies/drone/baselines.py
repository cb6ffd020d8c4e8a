"""Stand-ins for the plain and the lightweight CNN of Figure 9, whose layers the paper omits."""

from itertools import pairwise

from torch import nn

from edgewarden.detectors.drone.training.photos.networks import LDDM_SIDE, Flatten, FromPixels


def _stem() -> list[nn.Module]:
    return [FromPixels((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)), nn.Conv2d(3, 16, 3, stride=2, padding=1)]


def plain_cnn(classes: int) -> nn.Module:
    """Four convolutions, each pooled, under a dense layer."""
    layers = [*_stem(), nn.MaxPool2d(2), nn.ReLU()]
    for before, after in pairwise((16, 32, 64, 128)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
    dense = nn.Linear(128 * (LDDM_SIDE // 32) ** 2, 256)
    return nn.Sequential(
        *layers, Flatten(), dense, nn.ReLU(), nn.Dropout(0.5), nn.Linear(256, classes)
    )


def lightweight_cnn(classes: int) -> nn.Module:
    """Four depthwise-separable convolutions and global average pooling, as in MobileNet."""
    layers = [*_stem(), nn.MaxPool2d(2), nn.BatchNorm2d(16), nn.ReLU()]
    for before, after in pairwise((16, 32, 64, 128, 256)):
        depthwise = nn.Conv2d(before, before, 3, stride=2, padding=1, groups=before, bias=False)
        pointwise = nn.Conv2d(before, after, 1, bias=False)
        layers += [depthwise, pointwise, nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(256, classes)
    )
