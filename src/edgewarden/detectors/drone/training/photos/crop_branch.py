"""A second opinion on the one thing that stands out in a photo, from the network for video.

A distant drone is a few pixels to a network that sees the whole photo. This finds it as the video
finder does, as an island of detail in a calm ring, but in tensor operations, so that the search is
part of the exported graph.
"""

import torch
from torch import nn
from torch.nn import functional

from edgewarden.detectors.drone.training.video.network import CropNetwork
from edgewarden.detectors.drone.video.crops import CLASSES, CROP_PX
from edgewarden.detectors.drone.video.finder import CELL_PX

LUMA = (0.299, 0.587, 0.114)
RADII = (2, 4, 7, 12)  # cells; the widest encloses over half of the photo's width
RING_CELLS = 2
NOISE_FLOOR = 4.0  # grey levels, below which compression alone makes islands
SIZE_PENALTY = 1.5  # the power of the radius; at less, a box takes in clouds beside the object
BORDER_PENALTY = 4  # the power of the share of a ring that is in the photo: logos sit in corners
CROP_SPREADS = 5.0  # a crop's side, in standard deviations of the object's detail
MIN_CROP_PX = 18
HALF_TRUST_SALIENCE = 27.0  # detail is cubed, so this is three times the ring's
MIN_PROBABILITY = 1e-4
OPINION_WIDTH = len(CLASSES) + 1


class SaliencyCrop(nn.Module):
    """Grey photos (rows, side, side) -> the best island's crop, and its salience."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side, self.cells = side, side // CELL_PX
        middles = torch.arange(self.cells) + 0.5
        apart = (torch.arange(1, self.cells, 2)[:, None] - middles).abs()  # (places, cells)
        radii = torch.tensor(RADII)[:, None, None]
        # Along one axis, each (radii, places, cells). Two such products sum a box.
        box, wide = (apart < radii).float(), (apart < radii + RING_CELLS).float()
        ring_cells = _areas(wide) - _areas(box)
        whole_ring_cells = 4 * ((radii + RING_CELLS) ** 2 - radii**2)
        merit = (ring_cells / whole_ring_cells) ** BORDER_PENALTY / radii**SIZE_PENALTY
        self.windows = _constant(torch.cat([box, wide]))
        self.merit = _constant(merit * ring_cells)
        self.floor = _constant(NOISE_FLOOR**3 * ring_cells)
        # For each candidate, the rows of `windows` that are its extent down and across.
        scale, down, across = torch.meshgrid(*map(torch.arange, merit.shape), indexing="ij")
        extents = scale[..., None] * len(apart) + torch.stack([down, across], dim=-1)
        self.extents = _constant(extents.view(-1, 2).short())
        self.powers = _constant((CELL_PX * middles[:, None]) ** torch.arange(3))
        self.offsets = _constant(torch.arange(CROP_PX)[:, None] - (CROP_PX - 1) / 2)
        self.pixels = _constant(torch.arange(side) + 0.5)

    def forward(self, grey: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        detail = self._ranges(grey) ** 3  # so that one sharp object outweighs much faint cloud
        box, wide = (self.windows @ detail @ _flipped(self.windows)).split(len(RADII), dim=1)
        islands = box * self.merit / (wide - box + self.floor)
        salience, best = islands.flatten(1).max(dim=1)
        extent = self.windows.flatten(0, 1)[self.extents[best].long()]  # (rows, 2, cells)
        profiles = extent * (extent.flip(1)[:, :, None] @ _both_ways(detail)).squeeze(2)
        return self._crop(grey, profiles), salience[:, None]

    def _ranges(self, grey: torch.Tensor) -> torch.Tensor:
        """Brightest less darkest in each cell, (rows, 1, cells, cells)."""
        bands = grey.view(-1, self.cells, CELL_PX, self.side)
        brightest, minus_darkest = (
            functional.max_pool1d(extremes, CELL_PX + 2, CELL_PX, 1)
            for extremes in (bands.amax(dim=2), -bands.amin(dim=2))
        )
        return (brightest + minus_darkest)[:, None]

    def _crop(self, grey: torch.Tensor, profiles: torch.Tensor) -> torch.Tensor:
        """An antialiased resize, as two products, centred on the detail and scaled to it."""
        mass, first, second = ((profiles + 1e-3) @ self.powers)[..., None].split(1, dim=2)
        centre = first / mass  # (rows, 2, 1, 1), down and across
        spread = (second / mass - centre**2).amax(dim=1, keepdim=True).relu().sqrt()
        step = (CROP_SPREADS * spread).clamp(min=MIN_CROP_PX) / CROP_PX
        places = (centre + step * self.offsets).clamp(0.5, self.side - 0.5)
        tents = (step.clamp(min=1) - (places - self.pixels).abs()).relu()
        down, across = (tents / tents.sum(dim=3, keepdim=True)).split(1, dim=1)
        crops: torch.Tensor = down @ grey[:, None] @ _flipped(across)
        return crops


class CropBranch(nn.Module):
    """RGB planes (rows, 3, side, side) -> class log-odds, which fade where nothing stands out."""

    def __init__(self, side: int, judge: CropNetwork) -> None:
        super().__init__()
        self.side, self.spotter, self.judge = side, SaliencyCrop(side), judge
        self.luma = _constant(torch.tensor([LUMA]))

    def spot(self, planes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        crops, salience = self.spotter(
            (self.luma @ planes.flatten(2)).view(-1, self.side, self.side)
        )
        return crops, salience

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        crops, salience = self.spot(planes)
        opinion = (self.judge(crops).softmax(dim=1) + MIN_PROBABILITY).log()
        trust = salience / (salience + HALF_TRUST_SALIENCE)
        return torch.cat([trust * (opinion - opinion.mean(dim=1, keepdim=True)), trust], dim=1)


def _areas(windows: torch.Tensor) -> torch.Tensor:
    lengths = windows.sum(dim=2)
    return lengths[:, :, None] * lengths[:, None]


def _both_ways(detail: torch.Tensor) -> torch.Tensor:
    return torch.cat([_flipped(detail), detail], dim=1)


def _flipped(matrices: torch.Tensor) -> torch.Tensor:
    return matrices.transpose(-1, -2)


def _constant(values: torch.Tensor) -> torch.Tensor:
    return nn.Buffer(values, persistent=False)
