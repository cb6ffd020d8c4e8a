import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine, make_classification
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import edgewarden
from edgewarden import StudentClassifier


@parametrize_with_checks([StudentClassifier()])
def test_it_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("strategy", ["direct", "hard", "soft", None])
def test_every_strategy_learns_unscaled_columns(strategy):
    student = StudentClassifier(strategy=strategy, random_state=0)
    assert cross_val_score(student, *load_wine(return_X_y=True), cv=3).mean() > 0.92


def test_a_search_in_a_pipeline_finds_that_the_classes_need_a_hidden_layer():
    x = np.random.default_rng(0).normal(size=(900, 2))
    pipeline = make_pipeline(MinMaxScaler(), StudentClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"studentclassifier__arch": ["logistic", "mlp:8"]}, cv=3)
    search.fit(x, np.where(x.prod(axis=1) > 0, "same", "other"))
    assert (search.best_params_, search.best_score_ > 0.9) == (
        {"studentclassifier__arch": "mlp:8"},
        True,
    )


def test_its_model_can_be_saved_and_given_a_table(tmp_path):
    x, y = make_classification(600, 4, random_state=0)
    frame = pd.DataFrame(x, columns=list("abcd"))
    student = StudentClassifier(random_state=0).fit(frame, y, groups=np.arange(600) % 20)
    edgewarden.save(student.model_, tmp_path / "m.ewm")
    labels = edgewarden.predict(tmp_path / "m.ewm", frame[list("dcba")])["label"]
    assert labels.to_list() == student.predict(frame).astype(str).tolist()


def test_detail_beside_a_long_tail_is_learned():
    random = np.random.default_rng(0)
    energy = np.where(random.random(4000) < 0.05, 40, 0.1) * random.random(4000)
    x, y = np.c_[energy, random.normal(size=4000)], (energy > 0.03) & (energy < 0.06)
    student = StudentClassifier(random_state=0).fit(x[:3000], y[:3000])
    assert student.score(x[3000:], y[3000:]) > 0.95
