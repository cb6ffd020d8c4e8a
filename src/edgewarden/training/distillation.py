"""What a student is taught, for every detector and trainer.

    loss = alpha * CE(z, labels) + (1 - alpha) * T^2 * KL(soft || softmax(z / T))

These are equations 2 to 8 of the LoRaWAN paper. Alpha always weighs the ground truth.
"""

from dataclasses import dataclass

import numpy as np

from edgewarden.models.model import Floats, Labels, softmax
from edgewarden.training.options import Strategy

PAPER_ALPHA = 0.5
PAPER_TEMPERATURE = 3.0
SMALLEST_PROBABILITY = 1e-12  # a forest gives exact zeros, which have no logarithm


@dataclass(frozen=True, eq=False)
class Targets:
    labels: Labels
    soft: Floats | None = None  # (rows, classes), already at `temperature`
    alpha: float = 1.0
    temperature: float = 1.0
    strategy: Strategy = "direct"

    def record(self, teacher: str) -> dict[str, object]:
        """How a student was taught, for the model file."""
        record: dict[str, object] = {} if self.strategy == "direct" else {"teacher": teacher}
        if self.strategy == "soft":
            record |= {"alpha": self.alpha, "temperature": self.temperature}
        return record


def soften(probabilities: Floats, temperature: float) -> Floats:
    return softmax(np.log(np.maximum(probabilities, SMALLEST_PROBABILITY)) / temperature)


def targets_for(
    strategy: Strategy,
    truth: Labels,
    teacher_scores: Floats | None = None,
    alpha: float | None = None,
    temperature: float | None = None,
) -> Targets:
    """The targets for rows with this truth, to which the teacher gave these probabilities."""
    alpha = PAPER_ALPHA if alpha is None else alpha
    temperature = PAPER_TEMPERATURE if temperature is None else temperature
    if strategy == "direct":
        return Targets(truth)
    if teacher_scores is None:
        raise ValueError(f"The {strategy} strategy needs a teacher's scores.")
    if strategy == "hard":
        return Targets(teacher_scores.argmax(axis=1), strategy=strategy)
    return Targets(truth, soften(teacher_scores, temperature), alpha, temperature, strategy)
