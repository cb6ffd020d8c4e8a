"""The model's verdicts on notable uplinks, and the sequential test that adds them up.

A small student runs inside the pass over the records. Any other model is asked from Python.
"""

import math

import numpy as np

from edgewarden.detectors.lorawan.stream.features import CLASSES, FEATURES, columns_of
from edgewarden.detectors.lorawan.stream.state import DEPLETION, JAMMING, Record, Records
from edgewarden.errors import InputError
from edgewarden.jit import device_function, kernel
from edgewarden.models.dense import Dense
from edgewarden.models.model import Floats, Model

THRESHOLDS = "thresholds"  # the model's setting: by class, the score that starts to count
ACCUSED_NATS = 2.5  # the log-odds beyond the threshold that verdicts must add up to
MAX_HIDDEN = 32
INPUTS, OUTPUTS = len(FEATURES), len(CLASSES)

STUDENT = np.dtype(
    [
        ("hidden", "i8"),  # 0 where the model is of another kind
        ("first", "f8", (MAX_HIDDEN, INPUTS + 1)),  # on raw features; the bias comes last
        ("second", "f8", (OUTPUTS, MAX_HIDDEN + 1)),
        ("thresholds", "f8", OUTPUTS),
        ("scores", "f8", OUTPUTS),  # of the latest suspect
    ]
)


def as_student(model: Model) -> Records:
    """One STUDENT record."""
    columns, thresholds = columns_of(model.features), model.settings.get(THRESHOLDS, {})
    if model.classes != CLASSES or thresholds.keys() != set(CLASSES[1:]):
        raise InputError(f"This model does not tell {', '.join(CLASSES)} apart. Train it again.")
    students = np.zeros(1, STUDENT)
    student, dense = students[0], model.predictor
    student["thresholds"][1:] = [thresholds[name] for name in CLASSES[1:]]
    if isinstance(dense, Dense) and len(dense.weights) == 2 and dense.widths[1] <= MAX_HIDDEN:
        hidden = student["hidden"] = dense.widths[1]
        scaled = dense.weights[0].T.astype(np.float64) / dense.scale
        student["first"][:hidden, columns] = scaled
        student["first"][:hidden, -1] = dense.biases[0] - scaled @ dense.mean
        student["second"][:, :hidden] = dense.weights[1].T
        student["second"][:, -1] = dense.biases[1]
    return students


@device_function
def consult(student: Record, x: Floats) -> None:
    """Put the class probabilities for these features in `student.scores`."""
    scores = student.scores
    for output in range(OUTPUTS):
        scores[output] = student.second[output, MAX_HIDDEN]
    for unit in range(student.hidden):
        value = student.first[unit, INPUTS]
        for feature in range(INPUTS):
            value += student.first[unit, feature] * x[feature]
        for output in range(OUTPUTS):
            scores[output] += student.second[output, unit] * max(value, 0.0)
    top, total = max(scores[0], scores[1], scores[2]), 0.0
    for output in range(OUTPUTS):
        scores[output] = math.exp(scores[output] - top)
        total += scores[output]
    for output in range(OUTPUTS):
        scores[output] /= total


@kernel
def weigh(student: Record, device: Record, threats: int) -> int:
    """A CUSUM of the scores' log-odds. Returns those of the threats that now stand, as bits."""
    accused = 0
    for threat in range(JAMMING, DEPLETION + 1):
        if threats & threat:
            suspicion = device.jamming if threat == JAMMING else device.depletion
            score, threshold = student.scores[threat], student.thresholds[threat]
            step = math.log((score + 1e-6) / (1 - score + 1e-6) * (1 - threshold) / threshold)
            suspicion.level = max(suspicion.level + step, 0.0)
            if suspicion.level >= ACCUSED_NATS and step > 0:
                suspicion.accused = True
                accused |= threat
    return accused
