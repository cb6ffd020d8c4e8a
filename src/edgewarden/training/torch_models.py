"""What every PyTorch model shares: the distillation loss, the training loop, the way to ONNX."""

import copy
import io
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

OPSET = 18
WARM_UP_SHARE = 0.1  # Adam's first steps are large enough to wreck pretrained weights
INFERENCE_IMAGES = 32  # keeps a wide convolution's activations to a few hundred MB
INFERENCE_ROWS = 512


class Batch(NamedTuple):
    """Inputs, their true classes, and the teacher's logits when there is a teacher."""

    inputs: NDArray[Any]
    labels: NDArray[Any]
    teacher_logits: NDArray[Any] | None = None

    def loss(
        self,
        logits: torch.Tensor,
        alpha: float,
        temperature: float,
        class_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        labels = torch.as_tensor(self.labels, device=logits.device).long()
        soft = self.teacher_logits
        teacher = None if soft is None else torch.as_tensor(soft, device=logits.device).float()
        return distillation_loss(logits, labels, teacher, alpha, temperature, class_weights)


@dataclass(frozen=True)
class Epoch:
    """One point of a learning curve."""

    loss: float
    accuracy: float
    validation_loss: float
    validation_accuracy: float


def best_device() -> torch.device:
    """The GPU if there is one, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def bfloat16(wanted: bool = True) -> torch.autocast:
    """Mixed precision on a CPU with instructions for it. On any other it would be far slower."""
    return torch.autocast(
        "cpu", enabled=wanted and torch.cpu.get_capabilities().get("avx512_bf16", False)
    )


def distillation_loss(
    logits: torch.Tensor,
    labels: torch.Tensor,
    teacher_logits: torch.Tensor | None,
    alpha: float,
    temperature: float,
    class_weights: torch.Tensor | None = None,
) -> torch.Tensor:
    """alpha * cross-entropy with the truth + (1 - alpha) * T^2 * KL(teacher || student) at T."""
    truth = functional.cross_entropy(logits, labels, weight=class_weights)
    if teacher_logits is None:
        return truth
    divergence = functional.kl_div(
        functional.log_softmax(logits / temperature, dim=1),
        functional.log_softmax(teacher_logits / temperature, dim=1),
        reduction="batchmean",
        log_target=True,
    )
    return alpha * truth + (1 - alpha) * temperature**2 * divergence


def infer(network: nn.Module, inputs: NDArray[Any]) -> NDArray[np.float32]:
    """The network's outputs, in evaluation mode."""
    device = next(network.parameters()).device
    network.eval()
    with torch.no_grad():
        parts = torch.tensor(inputs).split(INFERENCE_IMAGES if inputs.ndim > 2 else INFERENCE_ROWS)
        return torch.cat([network(part.to(device)).float().cpu() for part in parts]).numpy()


def fit_network(
    network: nn.Module,
    batches: Callable[[int], Iterable[Batch]],
    validation: Batch,
    *,
    epochs: int,
    batches_per_epoch: int,
    learning_rate: float,
    weight_decay: float = 0.01,
    alpha: float = 1.0,
    temperature: float = 1.0,
    keep_best: bool = True,
    groups: list[dict[str, Any]] | None = None,
    on_epoch: Callable[[Epoch], object] | None = None,
    mixed_precision: bool = False,
) -> list[Epoch]:
    """Train in place with AdamW under a cosine schedule, and return the learning curve.

    `batches(epoch)` yields one epoch. `keep_best` ends on the epoch with the best validation
    accuracy, not the last. `groups` gives parts of the network their own learning rates.
    """
    network.to(best_device())
    optimizer = torch.optim.AdamW(
        groups or network.parameters(), learning_rate, weight_decay=weight_decay, fused=True
    )
    schedule = LambdaLR(
        optimizer, lambda step: _rate_factor((step + 1) / (epochs * batches_per_epoch + 1))
    )

    def loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        return batch.loss(logits, alpha, temperature)

    def rank(point: Epoch) -> tuple[float, float]:
        return point.validation_accuracy, -point.validation_loss

    each_epoch = map(batches, range(epochs))
    return train(
        network,
        each_epoch,
        validation,
        loss,
        schedule,
        rank if keep_best else None,
        on_epoch,
        mixed_precision=mixed_precision,
    )


def train(
    network: nn.Module,
    epochs: Iterable[Iterable[Batch]],
    validation: Batch,
    loss: Callable[[torch.Tensor, Batch], torch.Tensor],
    schedule: LRScheduler,
    rank: Callable[[Epoch], Any] | None,
    on_epoch: Callable[[Epoch], object] | None = None,
    patience: float = math.inf,
    mixed_precision: bool = False,
) -> list[Epoch]:
    """The training loop. `schedule` holds the optimiser, and steps after each batch.

    With a `rank`, it ends on the weights of the epoch that ranks highest, and stops early once
    `patience` epochs have not bettered that one. The weights and validation are always in float32.
    """
    device = next(network.parameters()).device
    curve: list[Epoch] = []
    best_weights = None
    for batches in epochs:
        network.train()
        total_loss, correct, rows = 0.0, 0, 0
        for batch in batches:
            with bfloat16(mixed_precision):
                logits = network(torch.as_tensor(batch.inputs, device=device)).float()
            value = loss(logits, batch)
            schedule.optimizer.zero_grad()
            torch.autograd.backward(value)
            schedule.optimizer.step()
            schedule.step()
            total_loss += value.item() * len(logits)
            correct += int((logits.argmax(dim=1).cpu().numpy() == batch.labels).sum())
            rows += len(logits)
        curve.append(Epoch(total_loss / rows, correct / rows, *_validate(network, validation)))
        if on_epoch:
            on_epoch(curve[-1])
        stale_epochs = len(curve) - 1 - curve.index(max(curve, key=rank)) if rank else 0
        if rank and not stale_epochs:
            best_weights = copy.deepcopy(network.state_dict())
        if stale_epochs >= patience:
            break
    if best_weights:
        network.load_state_dict(best_weights)
    network.cpu().eval()
    return curve


def _rate_factor(progress: float) -> float:
    return min(1.0, progress / WARM_UP_SHARE) * (1 + math.cos(math.pi * progress)) / 2


def _validate(network: nn.Module, validation: Batch) -> tuple[float, float]:
    logits = torch.from_numpy(infer(network, validation.inputs))
    labels = torch.as_tensor(validation.labels).long()
    accuracy = (logits.argmax(dim=1) == labels).float().mean()
    return functional.cross_entropy(logits, labels).item(), accuracy.item()


def to_onnx(network: nn.Module, example: NDArray[Any]) -> bytes:
    """From a network of logits, a graph of probabilities for any number of rows like `example`."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter warns that it is the older one. The newer one takes ten times as
        # long, and writes stack traces with the paths of the user's machine into the graph.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            nn.Sequential(network, nn.Softmax(dim=1)).cpu().eval(),
            (torch.tensor(example[:1]),),
            file,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["probabilities"],
            dynamic_axes={"input": {0: "rows"}, "probabilities": {0: "rows"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()
