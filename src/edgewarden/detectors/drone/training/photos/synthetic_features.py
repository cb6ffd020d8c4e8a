"""What the backbone's ImageNet head remembers of birds, of which the photos show little."""

import torch
from torch.nn import functional

from edgewarden.detectors.drone.photos.images import Pixels
from edgewarden.detectors.drone.training.photos.crop_branch import OPINION_WIDTH
from edgewarden.detectors.drone.training.photos.networks import pooling, pretrained
from edgewarden.detectors.drone.training.photos.student_network import BACKBONE, Student
from edgewarden.training.torch_models import INFERENCE_ROWS, infer

IMAGENET_BIRDS = torch.tensor([*range(7, 25), *range(80, 101), *range(127, 147)])
STEPS, RATE = 30, 0.1


def recalled_birds(student: Student, views: Pixels, large_views: Pixels) -> torch.Tensor:
    """The student's features of each view, moved the least that makes ImageNet see a bird.

    The move is found on the whole backbone's features, which the glance's were taught to match.
    """
    features = torch.from_numpy(infer(pooling(BACKBONE), large_views))
    spread = features.std(dim=0).mean()
    imagenet = pretrained(BACKBONE, with_head=True).requires_grad_(False)
    wanted = IMAGENET_BIRDS[torch.randint(len(IMAGENET_BIRDS), (len(features),))]
    moves = torch.zeros_like(features, requires_grad=True)
    optimizer = torch.optim.Adam([moves], RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        logits = imagenet.forward_head((features + spread * moves)[:, :, None, None])
        torch.autograd.backward(functional.cross_entropy(logits, wanted) + moves.square().mean())
        optimizer.step()
    with torch.no_grad():
        seen = [student.features(part) for part in torch.tensor(views).split(INFERENCE_ROWS)]
        return torch.cat(seen) + functional.pad(moves, (0, OPINION_WIDTH))
