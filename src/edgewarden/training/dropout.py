"""Dropout for the CPU, where PyTorch's own spends longer on its mask than on the layer before."""

import numpy as np
import torch
from torch import nn

LEVELS = 2**16  # each value gets 16 random bits, so one draw of 64 serves four


class Dropout(nn.Dropout):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        seed = int(torch.randint(2**62, ()))  # so that `torch.manual_seed` decides the mask
        draws = np.random.SFC64(seed).random_raw(input.numel() // 4 + 1).view(np.uint16)
        kept = torch.from_numpy((draws >= round(self.p * LEVELS)).view(np.uint8))
        mask = torch.empty_like(input)
        mask.copy_(kept.as_strided(mask.shape, mask.stride()))
        return (input * mask).mul_(1 / (1 - self.p))
