import json

import numpy as np
import onnx
import onnxruntime
import pytest
from made_up_models import classical, dense, examples, model, rows_for
from onnx import TensorProto, helper
from PIL import Image

from edgewarden.errors import InputError
from edgewarden.export import export_model
from edgewarden.export.agreement import MismatchError
from edgewarden.export.onnx import graphs
from edgewarden.models.file import load_model
from edgewarden.models.model import Origin
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.onnx_builder import Builder


def run(path, x):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(["label", "scores"], {"x": x})


def small_cnn():
    random, add = np.random.default_rng(0), Builder()
    pixels = add("Transpose", add("Cast", "in", to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    pixels = add("Sub", add("Div", pixels, np.float32(255)), np.float32(0.5))
    maps = add("Conv", pixels, random.normal(0, 0.1, (32, 3, 8, 8)).astype("f4"), strides=[8, 8])
    flat = add("Flatten", add("Relu", maps))
    logits = add("Gemm", flat, random.normal(0, 0.2, (3, 512)).astype("f4"), transB=1)
    add("Softmax", logits, into="out")
    ends = (
        [helper.make_tensor_value_info("in", TensorProto.UINT8, ["n", 32, 32, 3])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, ["n", 3])],
    )
    graph = helper.make_graph(add.nodes, "cnn", *ends, add.constants)
    whole = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    return OnnxModel(whole.SerializeToString(), 7680)


@pytest.mark.parametrize(
    ("arch", "classes", "settings"),
    [
        ("logistic", 2, {}),
        ("tree", 2, {"max_depth": 6}),
        ("forest", 4, {"n_estimators": 7, "max_depth": 6}),
        ("svm", 3, {}),
        ("knn", 3, {"n_neighbors": 5}),
    ],
)
def test_every_kind_takes_raw_values(arch, classes, settings, tmp_path):
    data = examples(600, classes=classes)
    named = model(classical(arch, data, **settings))
    (path,) = export_model(named, tmp_path, to="onnx", examples=data).files
    labels, scores = run(path, data.x)
    assert np.array_equal(labels, named.predict(data.x))
    assert np.allclose(scores, named.scores(data.x), atol=1e-5)
    stored = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    assert stored == {"features": list(named.features), "classes": list(named.classes)}


def test_int8_has_the_labels_of_its_python_form(tmp_path):
    network = dense(5, 9, 6, 4)
    export_model(model(network), tmp_path, to="onnx", int8=True)
    x = rows_for(network, 20_000)
    labels, _ = run(tmp_path / "ew_lorawan.onnx", x)
    assert np.array_equal(labels, load_model(tmp_path / "ew_lorawan_int8.ewm").predict(x))


def test_an_image_model_takes_a_picture_of_any_size(tmp_path):
    cnn = small_cnn()
    named = model(cnn, features=(), detector="drone", auxiliary={"../crops": cnn})
    files = export_model(named, tmp_path, to="onnx").files
    assert [path.name for path in files] == ["ew_drone.onnx", "ew_drone_crops.onnx"]
    picture = Image.effect_mandelbrot((211, 97), (-2, -1, 1, 1), 30).convert("RGB")
    _, scores = run(files[0], np.asarray(picture)[None])
    resized = np.asarray(picture.resize((32, 32), Image.Resampling.BILINEAR))
    assert np.allclose(scores, cnn.scores(resized[None]), atol=0.005)


def test_int8_shrinks_an_image_model_and_keeps_its_scores(tmp_path):
    named = model(small_cnn(), features=())
    whole, small = (
        export_model(named, tmp_path / str(int8), to="onnx", int8=int8).files[0]
        for int8 in (False, True)
    )
    assert small.stat().st_size < 0.35 * whole.stat().st_size
    x = np.random.default_rng(0).integers(256, size=(50, 32, 32, 3), dtype=np.uint8)
    assert np.allclose(run(small, x)[1], run(whole, x)[1], atol=0.02)


def test_a_wrong_graph_fails_and_leaves_nothing(tmp_path, monkeypatch):
    build = graphs._dense
    monkeypatch.setattr(graphs, "_dense", lambda add, _: build(add, dense(3, 4, 3, seed=9)))
    with pytest.raises(MismatchError, match="differs from Python"):
        export_model(model(dense(3, 4, 3)), tmp_path / "out", to="onnx")
    assert not list(tmp_path.iterdir())


def test_a_model_that_is_its_rows_says_so(tmp_path):
    knn = classical("knn", examples(100), n_neighbors=3)
    named = model(knn, origin=Origin(holds_training_rows=True))
    assert "training rows" in export_model(named, tmp_path, to="onnx").notes[0]


def test_trees_have_no_int8_graph(tmp_path):
    with pytest.raises(InputError, match="Leave out --int8"):
        export_model(model(classical("tree", max_depth=2)), tmp_path, to="onnx", int8=True)
