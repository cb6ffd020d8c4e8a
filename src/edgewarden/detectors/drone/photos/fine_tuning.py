"""What the pretrained student needs beyond the common training loop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from edgewarden.detectors.drone.photos.lessons import Lessons
from edgewarden.detectors.drone.photos.networks import STUDENT_BACKBONE, Student, pretrained
from edgewarden.models.model import Floats
from edgewarden.training.torch_models import Batch, best_device, distillation_loss, infer

HINT_WIDTH = 96
HINT_WEIGHT = 2.0
HEAD_VIEWS = 4  # of each photo
HEAD_L2 = 0.02  # strong: a head that leans on many features a little carries over best
IMAGENET_KIN = {  # ImageNet has 59 birds, an airliner and a warplane, and no drone
    "bird": (*range(7, 25), *range(80, 101), *range(127, 147)),
    "airplane": (404, 895),
}
RECALLED_ROWS = 400
RECALLED_WEIGHT = 0.15  # of the class's own photos; with more, drones start to become birds
RECALL_STEPS = 30


def principal_directions(features: Floats) -> Floats:
    """A teacher's features, cut down to what a small student could match, and half whitened."""
    places, spreads, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    return np.asarray((places * np.sqrt(spreads))[:, :HINT_WIDTH], np.float32)


class HintLoss(nn.Module):
    """Feature distillation: the student's pooled features must predict the teacher's.

    Three labels say so little that fine-tuning on them alone forgets what pretraining taught.
    """

    def __init__(self, student: Student, width: int) -> None:
        super().__init__()
        self.projection = nn.Linear(student.head.in_features, width, device=best_device())
        student.features.register_forward_hook(self._keep)

    def _keep(self, _module: nn.Module, _inputs: object, pooled: torch.Tensor) -> None:
        self.pooled = pooled

    def forward(self, batch: Batch) -> torch.Tensor:
        wanted = torch.as_tensor(batch.teacher_features, device=self.pooled.device)
        likeness = functional.cosine_similarity(self.projection(self.pooled), wanted)
        return HINT_WEIGHT * ((1 - likeness) * wanted.any(dim=1)).mean()


def fit_head(student: Student, lessons: Lessons, classes: Sequence[str]) -> None:
    """Solve the last layer on fresh views, and on what ImageNet remembers of each class."""
    batches = [
        batch._replace(inputs=infer(student.features, batch.inputs))
        for epoch in range(HEAD_VIEWS)
        for batch in lessons.batches(epoch)
    ]
    pooled = torch.from_numpy(np.concatenate([batch.inputs for batch in batches]))
    labels = torch.from_numpy(np.concatenate([batch.labels for batch in batches]))
    soft = [batch.teacher_logits for batch in batches if batch.teacher_logits is not None]
    teacher_logits = torch.from_numpy(np.concatenate(soft)) if soft else None
    mean, spread = pooled.mean(dim=0), pooled.std(dim=0).mean()
    recalled = _recall(pooled, spread, classes)
    head, targets = nn.Linear(len(mean), len(classes)), lessons.targets
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def total_loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = head((pooled - mean) / spread)
        loss = distillation_loss(logits, labels, teacher_logits, targets.alpha, targets.temperature)
        for label, features in recalled.items():
            surprise = -head((features - mean) / spread).log_softmax(dim=1)[:, label].mean()
            loss = loss + RECALLED_WEIGHT * (labels == label).float().mean() * surprise
        loss = loss + HEAD_L2 * head.weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(total_loss)
    weight = head.weight.detach() / spread
    student.head.load_state_dict({"weight": weight, "bias": head.bias.detach() - weight @ mean})


def _recall(
    pooled: torch.Tensor, spread: torch.Tensor, classes: Sequence[str]
) -> dict[int, torch.Tensor]:
    """Features of things that the photos lack, such as a bird seen close up, for each class.

    Each is a real view's, moved the least that makes the discarded ImageNet head see that thing.
    """
    imagenet = pretrained(STUDENT_BACKBONE, with_head=True).requires_grad_(False)
    recalled = {}
    for label, name in enumerate(classes):
        if name not in IMAGENET_KIN:
            continue
        kin = torch.tensor(IMAGENET_KIN[name])
        wanted = kin[torch.randint(len(kin), (RECALLED_ROWS,))]
        starts = pooled[torch.randint(len(pooled), (RECALLED_ROWS,))]
        moves = torch.zeros_like(starts, requires_grad=True)
        optimizer = torch.optim.Adam([moves], 0.1)
        for _ in range(RECALL_STEPS):
            optimizer.zero_grad()
            logits = imagenet.forward_head((starts + spread * moves)[:, :, None, None])
            (functional.cross_entropy(logits, wanted) + moves.square().mean()).backward()
            optimizer.step()
        recalled[label] = starts + spread * moves.detach()
    return recalled
