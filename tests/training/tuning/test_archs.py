from dataclasses import replace

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import uneven_examples, uneven_split

from edgewarden.training.distillation import Targets
from edgewarden.training.fitting import CLASSICAL_ARCHS, NEURAL_ARCHS, fit, validation_f1
from edgewarden.training.options import TrainOptions
from edgewarden.training.tuning import archs
from edgewarden.training.tuning.folds import group_folds
from edgewarden.training.tuning.spaces import PAPER_SETTINGS, draw_settings


@pytest.mark.filterwarnings("error")  # Optuna warns of a value outside its range
@pytest.mark.parametrize("arch", PAPER_SETTINGS)
def test_the_papers_settings_are_one_point_of_the_search(arch):
    trial = optuna.trial.FixedTrial(PAPER_SETTINGS[arch])
    assert draw_settings(arch, trial) == PAPER_SETTINGS[arch]


@pytest.mark.filterwarnings("error::FutureWarning", "error::UserWarning")
@pytest.mark.parametrize(
    "arch",
    [*CLASSICAL_ARCHS, "mlp:4", *(pytest.param(a, marks=pytest.mark.deep) for a in NEURAL_ARCHS)],
)
def test_whatever_the_search_draws_can_be_trained(arch):
    split = uneven_split(rows=90)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(6):
        settings = draw_settings(arch, study.ask())
        settings |= {name: 2 for name in ("epochs", "n_estimators") if name in settings}
        predictor = archs.fit_settings(arch, split, Targets(split.train.y), settings, 0)
        assert np.allclose(predictor.scores(split.test.x).sum(axis=1), 1, atol=1e-4)


@given(st.integers(0, 99), st.integers(2, 14))
def test_folds_keep_groups_whole_and_score_each_row_once(seed, groups):
    train = uneven_examples(120, seed=seed, groups=groups)
    folds = group_folds(train, 10, seed)
    assert sorted(np.concatenate([scored for _, scored in folds])) == list(range(120))
    assert not any(set(train.groups[a]) & set(train.groups[b]) for a, b in folds)


def test_a_search_beats_settings_that_overfit_and_never_reads_the_test_part():
    split = uneven_split()
    noisy = np.where(np.arange(len(split.train)) % 4, split.train.y, (split.train.y + 1) % 3)
    split = replace(split, train=replace(split.train, y=noisy))
    blind = replace(split, test=replace(split.test, x=split.test.x * np.nan))
    paper, tuned = (fit(blind, TrainOptions(arch="knn", tune=trials)) for trials in (1, 8))
    assert paper.training.items() >= PAPER_SETTINGS["knn"].items()
    assert tuned.training["search_macro_f1"] > paper.training["search_macro_f1"]
    assert validation_f1(tuned.predictor, split) > validation_f1(paper.predictor, split)


@pytest.mark.parametrize(
    ("arch", "strategy", "groups", "folds"),
    [
        ("mlp:4", "soft", 20, 3),
        pytest.param("ann", None, 20, 3, marks=pytest.mark.deep),
        ("tree", "hard", 3, 0),
    ],
)
def test_tuning_works_for_students_and_networks_and_one_training_group(
    arch, strategy, groups, folds
):
    split = uneven_split(groups=groups)
    fitted = fit(split, TrainOptions(arch=arch, strategy=strategy, tune=2, epochs=6))
    assert fitted.training["folds"] == folds
    assert validation_f1(fitted.predictor, split) > 0.85


def test_poor_trials_are_pruned_before_their_last_fold(monkeypatch):
    fits, fit_settings = [], archs.fit_settings
    monkeypatch.setattr(archs, "fit_settings", lambda *a: fits.append(a) or fit_settings(*a))
    fit(uneven_split(rows=200), TrainOptions(arch="tree", tune=12))
    assert 12 < len(fits) < 12 * 10
