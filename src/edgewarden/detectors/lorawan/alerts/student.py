"""The model's scores for notable uplinks, and the sequential test that adds them up."""

import math
from typing import NamedTuple

from edgewarden.detectors.lorawan.stream.features import CLASSES, columns_of
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.errors import InputError
from edgewarden.models.model import Floats, Model

THRESHOLDS = "thresholds"  # the model's setting: by class, the score that starts to count
FIRM_SCORES = "firm_scores"  # and the score that is worth waking someone for; 0 if not given
ALERT_NATS = 2.5  # the log-odds beyond the threshold that scores must add up to
LEAST_SCORE = 1e-6  # keeps the log-odds finite


class Opinion(NamedTuple):
    score: float
    firm: bool


class Student:
    """A model raises the threats that are among its classes and have a threshold."""

    def __init__(self, model: Model) -> None:
        self._model, self._columns = model, columns_of(model.features)
        thresholds = model.settings.get(THRESHOLDS, {})
        self._thresholds = {name: thresholds[name] for name in model.classes if name in thresholds}
        if not self._thresholds:
            raise InputError(
                f"This model has no threshold for {' or '.join(CLASSES[1:])}. Train it again."
            )

    def test(self, threat: str, suspicion: Record, features: Floats) -> Opinion | None:
        """Add one uplink to a CUSUM of log-odds. Gives an opinion if the threat now stands."""
        if (threshold := self._thresholds.get(threat)) is None:
            return None
        scores = self._model.predictor.scores(features.take(self._columns, 1))
        score = scores.item(self._model.classes.index(threat))
        odds = (score + LEAST_SCORE) / (1 - score + LEAST_SCORE)
        step = math.log(odds * (1 - threshold) / threshold)
        level = suspicion["level"] = max(float(suspicion["level"]) + step, 0.0)
        if level < ALERT_NATS or step <= 0:
            return None
        suspicion["alerting"] = True
        return Opinion(score, score >= self._model.settings.get(FIRM_SCORES, {}).get(threat, 0.0))
