import numpy as np
import pytest
from made_up_models import dense, model, rows_for

from edgewarden.errors import InputError
from edgewarden.export.probes import ranges_of
from edgewarden.export.quantization import quantize
from edgewarden.models.file import load_model, save_model
from edgewarden.models.quantized import CERTAIN, Quantized, fixed_point


@pytest.fixture(scope="module")
def pair():
    network = dense(5, 9, 6, 4)
    return network, quantize(network, ranges_of(model(network)))


def test_the_kernel_is_the_formula_in_its_docstring(pair):
    network, quantized = pair
    x = rows_for(network) * np.float32([1, 1, 1, 1, 3])
    value, at = fixed_point(x, quantized.input_scales).astype(np.int64), 0
    for weight in quantized.weights:
        units = slice(at, at := at + weight.shape[1])
        value = ((value - quantized.floors[units]) >> quantized.shifts[units]).clip(0, 65535)
        value = value @ weight.T
    assert np.array_equal(quantized.predict(x), (value - quantized.floors[at:]).argmax(axis=1))


def test_scores_are_probabilities_whose_top_is_the_label(pair):
    network, quantized = pair
    x = rows_for(network)
    scores = quantized.scores(x)
    assert np.array_equal(scores.argmax(axis=1), quantized.predict(x))
    assert np.abs(scores.sum(axis=1) - 1).max() <= quantized.outputs / CERTAIN


def test_it_survives_the_model_file(pair, tmp_path):
    network, quantized = pair
    save_model(model(quantized), tmp_path / "int8.ewm")
    loaded, x = load_model(tmp_path / "int8.ewm"), rows_for(network)
    assert np.array_equal(loaded.scores(x), quantized.scores(x))
    assert loaded.parameters == network.parameters


def test_a_value_that_is_not_finite_is_refused(pair):
    with pytest.raises(InputError, match="Row 1 has nan for feature 2"):
        model(pair[1]).predict([[0, 0, 0, 0, 0], [0, 0, np.nan, 0, 0]])


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("shifts", lambda t: t + 32, "out of range"),
        ("shifts", lambda t: t[1:], "do not fit"),
        ("input_scales", lambda t: -t, "out of range"),
        ("softmax", lambda t: t * 0, "out of range"),
        ("weights1", lambda t: t[:, 1:], "do not fit"),
        ("floors", lambda t: np.full_like(t, 2**31 - 1), "overflow"),
    ],
)
def test_tensors_that_would_be_unsafe_in_c_are_refused(pair, name, change, cause):
    tensors = pair[1].tensors()
    with pytest.raises(ValueError, match=cause):
        Quantized.from_tensors(tensors | {name: change(tensors[name])})
