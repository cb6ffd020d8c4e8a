"""What a user may choose about training, simulating and studying. None means the default."""

from dataclasses import dataclass
from typing import Literal

Strategy = Literal["direct", "hard", "soft"]
STRATEGIES: tuple[Strategy, ...] = ("direct", "hard", "soft")
DEFAULT_SEED = 42


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    arch: str | None = None
    features: tuple[str, ...] | None = None
    strategy: Strategy | None = None  # by default, whichever validates best
    teacher: str | None = None  # an arch, or for photos a timm name
    alpha: float | None = None  # the weight of the ground truth in soft distillation
    temperature: float | None = None
    epochs: int | None = None
    tune: int = 0  # Optuna trials
    tune_on: Literal["proxy", "student"] = "proxy"  # what scores a trial for photos
    storage: str | None = None  # a database URL, to share the search
    false_alarms: float | None = None  # incidents a day to allow on the training logs
    seed: int = DEFAULT_SEED


@dataclass(frozen=True, kw_only=True)
class SimulateOptions:
    recipe: str | None = None
    devices: int | None = None
    duration_s: float | None = None
    period_s: float | None = None  # between a mote's reports
    label_noise: float = 0.0
    seed: int = DEFAULT_SEED


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    quick: bool = False
    teacher: str | None = None
    epochs: int | None = None
    tune: int | None = None
    tune_on: Literal["proxy", "student"] = "proxy"
    storage: str | None = None
    seed: int = DEFAULT_SEED
