"""The best model whose exported C fits a given amount of flash."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgewarden.errors import InputError
from edgewarden.export.c.feature_extractor import FeatureExtractor
from edgewarden.export.c.program import CODE_BYTES, CPredictor, Program, layered_flash_bytes
from edgewarden.export.quantization import quantize
from edgewarden.extras import installed, require
from edgewarden.models.model import Floats
from edgewarden.models.quantized import Quantized
from edgewarden.models.trees import Trees
from edgewarden.progress import track
from edgewarden.training.dense import default_schedule, fit_dense
from edgewarden.training.distillation import PAPER_TEMPERATURE, Targets, targets_for
from edgewarden.training.fitting import (
    DEFAULT_TEACHER,
    Fit,
    hidden_layers,
    teacher_scores,
    validation_f1,
)
from edgewarden.training.options import STRATEGIES, Strategy, TrainOptions
from edgewarden.training.splits import Split

WIDTHS = (2, 4, 8, 16, 32, 64)  # of one hidden layer; the widest that fits is tried as well
DEEPER = ((8, 4), (16, 8), (32, 16), (64, 32))
FINALISTS = 2  # the networks that go on from the first strategy to the others
ALPHAS, TEMPERATURES = (0.2, 0.8), (1.5, 6.0)  # on either side of the paper's
FOREST_TREES = 8
SPLIT_BYTES = 12  # a typical split with its leaf, for a first guess at how many fit
MIN_LEAVES, MAX_LEAVES = 4, 2048  # past this a tree only learns its training rows by heart
MAX_TREE_ROWS = 20_000  # that each tree of a forest draws
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}


def parse_size(text: str) -> int:
    """Bytes in "2KB", "1.5 kB", "900" or "1MiB". As in a data sheet, a KB is 1,024 bytes."""
    found = re.fullmatch(
        r"(\d{1,3}(?:,\d{3})+|\d{1,12}(?:\.\d{1,6})?) *(?:([km])i?)?(?:b|bytes?)?",
        str(text).strip().lower(),
    )
    if not found:
        raise InputError(f'"{text}" is not a size. Write the budget as 2KB, 1.5KB or 1800B.')
    return int(float(found[1].replace(",", "")) * _UNITS[found[2] or ""])


@dataclass(frozen=True, eq=False)
class Candidate:
    fit: Fit
    flash_bytes: int
    macro_f1: float  # on the validation part

    @property
    def label(self) -> str:
        fit = self.fit
        label = f"{fit.arch}{' int8' * isinstance(fit.predictor, Quantized)}, {fit.strategy}"
        if fit.strategy == "soft":
            label += f" (α {fit.training['alpha']:.2g}, T {fit.training['temperature']:.2g})"
        return label


class BudgetFitter:
    """Stands in for `fitting.fit`. Afterwards, `tried` holds every candidate and `best` the winner.

    `asked` is what the user fixed: an arch, a strategy, alpha or T given there is not searched.
    """

    def __init__(
        self,
        size_bytes: int,
        asked: TrainOptions,
        feature_extractor: FeatureExtractor | None = None,
    ) -> None:
        self.size_bytes, self.asked, self.feature_extractor = size_bytes, asked, feature_extractor
        self.tried: list[Candidate] = []
        self.best: Candidate | None = None
        arch = asked.arch
        if arch and hidden_layers(arch) is None and arch not in ("logistic", "tree", "forest"):
            raise InputError(f"{arch} does not fit a microcontroller. Distil it: --teacher {arch}.")
        if arch in ("tree", "forest"):
            require("train", f"Training a {arch}")
            if asked.strategy == "soft":
                raise InputError(f"A {arch} cannot learn from soft targets. Use --strategy hard.")

    def __call__(self, split: Split, options: TrainOptions) -> Fit:
        extractor = self.feature_extractor
        feature_bytes = extractor.flash_bytes_for(split.train.features) if extractor else 0
        search = _Search(split, options, self.asked, self.size_bytes, feature_bytes)
        self.tried, self.best = search.tried, search.run()
        sizes = {"budget_bytes": self.size_bytes, "flash_bytes": self.best.flash_bytes}
        int8 = isinstance(self.best.fit.predictor, Quantized)
        return replace(self.best.fit, training={**self.best.fit.training, **sizes, "int8": int8})


class _Search:
    """Every architecture under one strategy, then the best few under the others."""

    def __init__(
        self, split: Split, options: TrainOptions, asked: TrainOptions, size: int, features: int
    ) -> None:
        self.split, self.options, self.asked = split, options, asked
        self.size_bytes, self.feature_bytes = size, features
        self.strategies = (asked.strategy,) if asked.strategy else STRATEGIES
        self.ranges = split.train.ranges()
        self.tried: list[Candidate] = []

    def run(self) -> Candidate:
        first, *others = self.strategies
        scores = {
            hidden: self.try_network(hidden, first)
            for hidden in track(self.networks(), "Trying networks")
        }
        for hidden in track(sorted(scores, key=lambda h: -scores[h])[:FINALISTS], "Distilling"):
            later = {strategy: self.try_network(hidden, strategy) for strategy in others}
            if "soft" in self.strategies:
                self.tune_soft(hidden, later.get("soft", scores[hidden]))
        for arch, strategy in track(list(self.tree_trials()), "Trying trees"):
            self.try_trees(arch, strategy)
        fitting = [one for one in self.tried if one.flash_bytes <= self.size_bytes]
        if not fitting:
            raise self.too_small()
        return max(fitting, key=lambda one: (one.macro_f1, -one.flash_bytes))

    def too_small(self) -> InputError:
        sizes = [self.network_bytes(hidden) for hidden in self.shapes()]
        least = min(sizes + [one.flash_bytes for one in self.tried])
        parts = "code and features" if self.feature_bytes else "code"
        return InputError(
            f"No model fits {self.size_bytes:,} bytes of flash, its {parts} included. "
            f"The smallest budget that works is {least} bytes: --budget {least}B."
        )

    def shapes(self) -> list[tuple[int, ...]]:
        if self.asked.arch in ("tree", "forest"):
            return []
        if self.asked.arch:
            return [hidden_layers(self.asked.arch) or ()]
        fitting = (w for w in range(2, WIDTHS[-1]) if self.network_bytes((w,)) <= self.size_bytes)
        return [(), *((w,) for w in sorted({*WIDTHS, max(fitting, default=2)})), *DEEPER]

    def networks(self) -> list[tuple[int, ...]]:
        return [shape for shape in self.shapes() if self.network_bytes(shape) <= self.size_bytes]

    def network_bytes(self, hidden: tuple[int, ...]) -> int:
        train = self.split.train
        widths = (train.x.shape[1], *hidden, len(train.classes))
        return layered_flash_bytes(widths, integer=True) + self.feature_bytes

    def try_network(
        self,
        hidden: tuple[int, ...],
        strategy: Strategy,
        alpha: float | None = None,
        temperature: float | None = None,
    ) -> float:
        """Train it, keep it in float and in int8, and return the better score of those that fit."""
        targets = self.targets(strategy, alpha, temperature)
        schedule = default_schedule(self.split.train, self.options.epochs)
        dense = fit_dense(self.split, hidden, targets, schedule, self.options.seed)
        arch = f"mlp:{','.join(map(str, hidden))}" if hidden else "logistic"
        forms = dense, quantize(dense, self.ranges, self.split.train.x)
        kept = [self.keep(form, arch, targets) for form in forms]
        return max(one.macro_f1 for one in kept if one.flash_bytes <= self.size_bytes)

    def tune_soft(self, hidden: tuple[int, ...], score: float) -> None:
        """T, then alpha, either side of the paper's; then `--tune` more pairs at random."""
        alpha, temperature = self.asked.alpha, self.asked.temperature
        if temperature is None:
            scores = {t: self.try_network(hidden, "soft", alpha, t) for t in TEMPERATURES}
            scores[PAPER_TEMPERATURE] = score
            temperature = max(scores, key=lambda t: scores[t])
        for other in ALPHAS if alpha is None else ():
            self.try_network(hidden, "soft", other, temperature)
        draws = np.random.default_rng(self.options.seed).uniform(
            [0, 1], [1, 10], (self.asked.tune, 2)
        )
        for drawn_alpha, drawn_temperature in draws.tolist():
            self.try_network(hidden, "soft", drawn_alpha, drawn_temperature)

    def tree_trials(self) -> Iterator[tuple[str, Strategy]]:
        """Without scikit-learn, the search is over networks alone."""
        wanted = self.asked.arch
        strategies = [one for one in self.strategies if one != "soft"]
        for arch in ("tree", "forest") if installed("train") else ():
            if wanted in (None, arch) and self.leaves_that_fit(arch) >= MIN_LEAVES:
                yield from ((arch, one) for one in strategies)
            elif wanted == arch or (not wanted and arch == "tree" and not self.networks()):
                # One split may still fit, or else be the smallest model there is.
                yield from ((arch, one) for one in strategies[:1])

    def leaves_that_fit(self, arch: str) -> int:
        room = self.size_bytes - self.feature_bytes - CODE_BYTES["float trees"]
        return min(room // SPLIT_BYTES // (FOREST_TREES if arch == "forest" else 1), MAX_LEAVES)

    def try_trees(self, arch: str, strategy: Strategy) -> None:
        """The largest that fits, then ever smaller ones for as long as they score better."""
        from edgewarden.training.classical import fit_classical

        train, targets = self.split.train, self.targets(strategy)
        settings = {}
        if arch == "forest":
            settings = {"n_estimators": FOREST_TREES, "max_samples": min(MAX_TREE_ROWS, len(train))}
        leaves, best = max(self.leaves_that_fit(arch), 2), -1.0
        while True:
            settings["max_leaf_nodes"] = leaves
            trees = fit_classical(
                arch, train.x, targets.labels, len(train.classes), settings, self.options.seed
            )
            assert isinstance(trees, Trees)
            one = self.keep(trees, arch, targets, max_leaf_nodes=leaves)
            fits = one.flash_bytes <= self.size_bytes
            if leaves == 2 or (fits and one.macro_f1 < best):
                return
            best = one.macro_f1 if fits else best
            leaves = max(leaves // 3 if fits else leaves * 2 // 3, 2)

    def targets(
        self, strategy: Strategy, alpha: float | None = None, temperature: float | None = None
    ) -> Targets:
        asked = self.asked
        return targets_for(
            strategy,
            self.split.train.y,
            None if strategy == "direct" else self.teacher,
            alpha if asked.alpha is None else asked.alpha,
            temperature if asked.temperature is None else asked.temperature,
        )

    def keep(self, predictor: CPredictor, arch: str, targets: Targets, **more: int) -> Candidate:
        training = targets.record(self.options.teacher or DEFAULT_TEACHER) | more
        program = Program(predictor, integer=isinstance(predictor, Quantized))
        self.tried.append(
            Candidate(
                Fit(predictor, arch, targets.strategy, training),
                program.flash_bytes + self.feature_bytes,
                validation_f1(predictor, self.split),
            )
        )
        return self.tried[-1]

    @cached_property
    def teacher(self) -> Floats:
        return teacher_scores(self.split, self.options)
