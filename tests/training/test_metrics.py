import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from edgewarden.training.metrics import measure


@given(st.integers(0, 1000))
def test_matches_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth = np.concatenate([[0, 1, 2], random.integers(3, size=60)])
    scores = random.integers(1, 4, (len(truth), 3)).astype(np.float32)  # with many ties
    scores /= scores.sum(axis=1, keepdims=True)
    ours, predicted = measure(truth, scores, "abc"), scores.argmax(axis=1)
    assert ours.accuracy == pytest.approx(reference.accuracy_score(truth, predicted))
    assert ours.macro_f1 == pytest.approx(reference.f1_score(truth, predicted, average="macro"))
    assert ours.macro_auc == pytest.approx(
        reference.roc_auc_score(truth, scores, multi_class="ovr")
    )
    assert ours.confusion == reference.confusion_matrix(truth, predicted).tolist()
    precision = reference.precision_score(truth, predicted, average=None, zero_division=0)
    assert [one.precision for one in ours.per_class.values()] == pytest.approx(precision)


def test_a_class_absent_from_the_truth_is_left_out_of_the_averages():
    ours = measure(np.array([0, 0]), np.array([[0.9, 0.1], [0.8, 0.2]], np.float32), "ab")
    assert (ours.macro_f1, ours.macro_auc, ours.per_class["b"].rows) == (1.0, None, 0)
