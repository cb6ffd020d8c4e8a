"""When two sets of answers count as the same."""

from dataclasses import dataclass

import numpy as np

from edgewarden.errors import InputError
from edgewarden.models.model import Floats, Labels
from edgewarden.training.examples import UNLABELLED, Examples
from edgewarden.training.metrics import macro_f1

Answers = tuple[Labels, Floats]

MIN_AGREEMENT = 0.995
MIN_ATTACK_AGREEMENT = 0.99
MAX_F1_LOSS = 0.005
NORMAL = "normal"  # every other class counts as an attack


class MismatchError(InputError):
    """The export does not answer as the model does."""


@dataclass(frozen=True)
class Tolerance:
    score: float  # how far a probability may be off
    tie: float  # how close the top two must be for either label to do; below 0, never


EXACT = Tolerance(score=0.0, tie=-1.0)
# Float32 sums depend on their order. Far outside the training range, logits run into thousands.
ROUNDING = Tolerance(score=1e-3, tie=1e-4)


def require_same(where: str, got: Answers, expected: Answers, tolerance: Tolerance) -> None:
    (labels, scores), (wanted_labels, wanted_scores) = got, expected
    if len(labels) != len(wanted_labels):
        raise MismatchError(f"{where} answered {len(labels):,} of {len(wanted_labels):,} rows.")
    chosen = np.arange(wanted_scores.shape[1]) == labels[:, None]
    behind = wanted_scores.max(axis=1) - np.where(chosen, wanted_scores, -1).max(axis=1)
    same = (labels == wanted_labels) | (behind <= tolerance.tie)
    same &= (np.abs(scores - wanted_scores) <= tolerance.score).all(axis=1)
    if not same.all():
        row = int(same.argmin())
        raise MismatchError(
            f"{where} differs from Python on {(~same).sum():,} of {len(same):,} rows, so nothing "
            f"was written. First: class {labels[row]} {scores[row].round(5)} against "
            f"{wanted_labels[row]} {wanted_scores[row].round(5)}. Please report this."
        )


@dataclass(frozen=True)
class Fidelity:
    """How well the int8 form follows the float model on real rows."""

    rows: int
    agreement: float
    attack_rows: int  # so labelled, or so called by the float model
    attack_agreement: float
    macro_f1_loss: float | None  # None with no labels

    @property
    def acceptable(self) -> bool:
        return (
            self.agreement >= MIN_AGREEMENT
            and self.attack_agreement >= MIN_ATTACK_AGREEMENT
            and (self.macro_f1_loss or 0) <= MAX_F1_LOSS
        )

    def __str__(self) -> str:
        text = f"agrees with the float model on {self.agreement:.2%} of {self.rows:,} rows"
        if self.attack_rows:
            text += f" and {self.attack_agreement:.2%} of {self.attack_rows:,} attack rows"
        if self.macro_f1_loss is not None:
            text += f"; macro F1 changes by {-100 * self.macro_f1_loss:+z.2f} points"
        return text


def fidelity(examples: Examples, float_labels: Labels, int8_labels: Labels) -> Fidelity:
    same, labelled = float_labels == int8_labels, examples.y != UNLABELLED
    is_attack = np.array([name.lower() != NORMAL for name in examples.classes])
    attacks = is_attack[float_labels] | (labelled & is_attack[examples.y])
    loss = None
    if labelled.any():
        before, after = (
            macro_f1(examples.y[labelled], labels[labelled], len(examples.classes))
            for labels in (float_labels, int8_labels)
        )
        loss = before - after
    attack_agreement = float(same[attacks].mean()) if attacks.any() else 1.0
    return Fidelity(len(same), float(same.mean()), int(attacks.sum()), attack_agreement, loss)


def require_faithful(found: Fidelity) -> Fidelity:
    if not found.acceptable:
        raise MismatchError(
            f"The int8 form {found}. It needs {MIN_AGREEMENT:.1%}, {MIN_ATTACK_AGREEMENT:.0%} and "
            f"a loss under {100 * MAX_F1_LOSS:g}, so nothing was written. Export without --int8, "
            "or train an int8 model with --budget."
        )
    return found
