"""What the narrowed student needs beyond the common training loop."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from edgewarden.detectors.drone.photos.images import Pixels
from edgewarden.detectors.drone.training.photos.networks import pooling
from edgewarden.detectors.drone.training.photos.student_network import (
    BACKBONE,
    Standardise,
    Student,
)
from edgewarden.training.distillation import Targets
from edgewarden.training.torch_models import Batch, best_device, distillation_loss, infer

HINT_SIDE = 224  # the backbone's own, at which it sees twice the student's pixels
HINT_WEIGHT = 3.0
HEAD_RATE = 1e-4
HEAD_L2 = 0.04  # strong: a head that leans on many features a little carries over best
RECALLED_WEIGHT = 0.14  # of the class's own photos; with more, drones start to become birds
STEP_SHARE = 8  # times the learning rate, as a share of a layer's usual weight


class HintLoss(nn.Module):
    """Feature distillation: the student must see in a view what the whole backbone sees in it.

    That wins back much of what narrowing lost. Three labels alone would make it forget more.
    """

    def __init__(self, student: Student, large_views: Pixels) -> None:
        super().__init__()
        self.whole = pooling(BACKBONE).to(best_device())
        self.whole.append(Standardise(torch.from_numpy(infer(self.whole, large_views))))
        self.whole.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        student.glanced.register_forward_hook(self._keep)

    def _keep(self, _module: nn.Module, _inputs: object, glanced: torch.Tensor) -> None:
        self.glanced = glanced

    def forward(self, batch: Batch) -> torch.Tensor:
        assert batch.teacher_inputs is not None
        wanted = torch.from_numpy(infer(self.whole, batch.teacher_inputs)).to(self.glanced.device)
        return HINT_WEIGHT * functional.mse_loss(self.glanced, wanted)


def rate_groups(student: Student, rate: float) -> list[dict[str, Any]]:
    """With batch norm folded in, layers' weights differ a hundredfold, and so must their steps."""
    layers = [layer for layer in student.glance.modules() if isinstance(layer, nn.Conv2d)]
    sizes = [layer.weight.detach().square().mean(dim=(1, 2, 3)).median().sqrt() for layer in layers]
    return [
        *(
            {"params": [layer.weight], "lr": STEP_SHARE * rate * float(size)}
            for layer, size in zip(layers, sizes, strict=True)
        ),
        {"params": [layer.bias for layer in layers]},
        {"params": student.head.parameters(), "lr": HEAD_RATE},
    ]


def fit_head(
    student: Student, batches: Iterable[Batch], targets: Targets, recalled: dict[int, torch.Tensor]
) -> None:
    """Solves the last layer, on these views and on the features that are `recalled` by class."""
    with torch.no_grad():
        seen = [
            (student.features(torch.tensor(b.inputs)), b.labels, b.teacher_logits) for b in batches
        ]
    parts, truths, soft = zip(*seen, strict=True)
    features, labels = torch.cat(parts), torch.from_numpy(np.concatenate(truths))
    teacher_logits = None if targets.soft is None else torch.from_numpy(np.concatenate(soft))
    head = student.head
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def total_loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = head(features)
        loss = distillation_loss(logits, labels, teacher_logits, targets.alpha, targets.temperature)
        for label, imagined in recalled.items():
            surprise = -head(imagined).log_softmax(dim=1)[:, label].mean()
            loss = loss + RECALLED_WEIGHT * (labels == label).float().mean() * surprise
        loss = loss + HEAD_L2 * head.weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(total_loss)
