import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_models import dense, model, rows_for

from edgewarden.export.probes import ranges_of
from edgewarden.export.quantization import quantize
from edgewarden.models.dense import Dense


def agreement(network, x, ranges=None, rows=None):
    quantized = quantize(network, ranges_of(model(network)) if ranges is None else ranges, rows)
    return (quantized.predict(x) == network.predict(x)).mean()


@given(st.lists(st.integers(2, 24), min_size=2, max_size=4), st.integers(0, 1000))
def test_any_network_keeps_its_scores(widths, seed):
    network = dense(*widths, seed=seed)
    x = rows_for(network)
    quantized = quantize(network, ranges_of(model(network)))
    assert np.abs(quantized.scores(x) - network.scores(x)).mean() < 0.01


def test_rows_far_out_in_a_heavy_tail_are_not_clipped():
    weights = [[[1.0, 0.0], [0.0, 1.0]]]
    network = Dense([0, 0], [1, 1], weights, [[0, 0]])
    x = np.random.default_rng(0).uniform(200, 500, (2000, 2)).astype(np.float32)
    assert agreement(network, x, np.array([[-3.0, 500.0]] * 2)) > 0.995


@pytest.mark.parametrize(("mean", "scale"), [(868.1e6, 2e5), (4e9, 1e9), (0.0, 1e-6), (3e12, 1e11)])
def test_raw_values_of_any_size_fit_the_input(mean, scale):
    shape = dense(2, 4, 3)
    network = Dense([mean, 0], [scale, 1], shape.weights, shape.biases)
    assert agreement(network, rows_for(network)) > 0.99


def test_dead_units_constant_features_and_an_unseen_class_do_no_harm():
    shape = dense(4, 6, 3)
    (first, last), (hidden_bias, class_bias) = shape.weights, shape.biases
    first[:, 0], first[1], hidden_bias[1], last[2], class_bias[2] = 0, 0, -1e4, 0, -1e9
    network = Dense(shape.mean, shape.scale, [first, last], [hidden_bias, class_bias])
    assert agreement(network, rows_for(network)) > 0.995


def test_a_wide_layer_cannot_overflow_its_sum():
    network = dense(3, 700, 3)
    assert agreement(network, rows_for(network)) > 0.98


def test_real_rows_sharpen_the_rounding_where_features_move_together():
    network = dense(16, 12, 4)
    random = np.random.default_rng(0)
    z = random.normal(size=(20_000, 2)) @ random.normal(size=(2, 16)) / 2**0.5
    x = (network.mean + network.scale * z).astype(np.float32)
    forms = (quantize(network, ranges_of(model(network)), rows) for rows in (None, x[:5000]))
    blind, informed = (np.abs(q.scores(x[5000:]) - network.scores(x[5000:])).mean() for q in forms)
    assert informed < blind
