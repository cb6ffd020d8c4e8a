"""What a user may choose about training, simulating and studying. None means the default."""

from dataclasses import dataclass
from typing import Any, Literal

from edgewarden.errors import InputError

Strategy = Literal["direct", "hard", "soft"]
STRATEGIES: tuple[Strategy, ...] = ("direct", "hard", "soft")
DEFAULT_SEED = 42
_RANGES = {
    "alpha": (0, 1),
    "temperature": (0.1, 100),
    "epochs": (1, 100_000),
    "tune": (0, 100_000),
    "false_alarms": (0.001, 1_000),
    "devices": (1, 1_000_000),
    "duration_s": (0.1, 10 * 365 * 86_400),
    "period_s": (0.1, 86_400),
    "label_noise": (0, 0.5),
    "seed": (0, 2**31),
}


def _check_ranges(options: object) -> None:
    for name, (low, high) in _RANGES.items():
        value = getattr(options, name, None)
        if value is not None and not low <= value <= high:
            raise InputError(f"{name} must be from {low:,} to {high:,}, not {value}.")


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

    def __post_init__(self) -> None:
        if self.strategy not in (None, *STRATEGIES):
            raise InputError(f'Unknown strategy "{self.strategy}". Choose direct, hard or soft.')
        if self.storage and not self.tune:
            raise InputError("--storage shares a search, so it needs --tune TRIALS.")
        if self.features is not None:
            object.__setattr__(self, "features", tuple(self.features))
            if not self.features or len(set(self.features)) < len(self.features):
                raise InputError("Name each feature once, as in rssi,altitude,battery_level.")
        _check_ranges(self)


@dataclass(frozen=True, kw_only=True)
class SimulateOptions:
    recipe: str | None = None
    devices: int | None = None
    duration_s: float | None = None
    period_s: float | None = None  # between a mote's reports
    label_noise: float = 0.0
    seed: int = DEFAULT_SEED

    def __post_init__(self) -> None:
        _check_ranges(self)


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    quick: bool = False
    teacher: str | None = None
    epochs: int | None = None
    tune: int | None = None
    tune_on: Literal["proxy", "student"] = "proxy"
    storage: str | None = None
    unlabelled: Any = None  # more photos for a teacher to label, given as the data is
    seed: int = DEFAULT_SEED

    def __post_init__(self) -> None:
        _check_ranges(self)
