"""Training and running the LoRaWAN paper's networks, against their peers, on one thread each."""

import warnings

import numpy as np
import onnxruntime
import torch
from harness import data_folder, race, report, report_race
from onnx import TensorProto, helper, numpy_helper
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from edgewarden.models.dense import Dense
from edgewarden.sources import Intake, find_sources
from edgewarden.studies.lorawan import paper_examples
from edgewarden.training.dense import Restart, Schedule, TrainingSet, fit_dense
from edgewarden.training.distillation import Targets
from edgewarden.training.fitting import Fit, assemble
from edgewarden.training.metrics import macro_f1
from edgewarden.training.splits import Split, split_by_group

EPOCH_ROWS, BATCH_ROWS, CALL_ROWS = 177_000, 1024, 25_000
EQUAL_F1 = 0.001


def student_epoch(split: Split) -> None:
    data = TrainingSet(split, Targets(split.train.y), Schedule(batch_rows=BATCH_ROWS))
    random = np.random.default_rng(0)
    run = Restart(data, data.new_network((8,), random), 0.001, random)
    x, y = (split.train.x - data.mean) / data.scale, split.train.y
    scikit = MLPClassifier((8,), batch_size=BATCH_ROWS, max_iter=1, warm_start=True)
    network = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.ReLU(), torch.nn.Linear(8, 3))
    adam = torch.optim.Adam(network.parameters(), fused=True)

    def torch_epoch() -> None:
        order = torch.randperm(len(x))
        inputs, labels = torch.from_numpy(x)[order], torch.from_numpy(y)[order]
        for batch, truth in zip(inputs.split(BATCH_ROWS), labels.split(BATCH_ROWS), strict=True):
            adam.zero_grad()
            torch.nn.functional.cross_entropy(network(batch), truth).backward()
            adam.step()

    runners = {
        "edgewarden": run.epoch,
        "scikit-learn": lambda: scikit.fit(x, y),
        "PyTorch": torch_epoch,
    }
    report_race(f"Student (8), one epoch of {len(x):,} rows", race(runners), 10)


def teacher(split: Split) -> None:
    """Each side trains as it does by default, and then for the fewest epochs that reach the F1."""
    mean, scale = split.train.x.mean(axis=0), split.train.x.std(axis=0)
    x, test_x = (split.train.x - mean) / scale, (split.test.x - mean) / scale

    def ours(epochs: int) -> float:
        targets, schedule = Targets(split.train.y), Schedule(epochs=epochs)
        network = fit_dense(split, (64, 32), targets, schedule, seed=42)
        return macro_f1(split.test.y, network.predict(split.test.x), 3)

    def theirs(epochs: int) -> float:
        network = MLPClassifier((64, 32), max_iter=epochs, random_state=42).fit(x, split.train.y)
        return macro_f1(split.test.y, network.predict(test_x), 3)

    goal, reached = theirs(500), ours(Schedule().epochs)
    report(
        "Teacher, macro F1",
        f"within {EQUAL_F1} of scikit-learn",
        f"{reached:.4f} against {goal:.4f}",
        reached >= goal - EQUAL_F1,
    )
    whole = {"edgewarden": lambda: ours(Schedule().epochs), "scikit-learn": lambda: theirs(500)}
    report_race("Teacher, each to its own stopping rule", race(whole, rounds=1), 4)
    few, their_few = (
        next(n for n in range(1, 61) if train(n) >= goal - EQUAL_F1) for train in (ours, theirs)
    )
    least = {"edgewarden": lambda: ours(few), "scikit-learn": lambda: theirs(their_few)}
    report_race(f"Teacher, to equal macro F1 ({few} and {their_few} epochs)", race(least, 3), 4)


def lean_session(network: Dense) -> onnxruntime.InferenceSession:
    """The quickest graph for the labels: the scaler folded in, and no softmax."""
    first = network.weights[0] / network.scale[:, None]
    arrays = (
        first,
        network.biases[0] - network.mean @ first,
        network.weights[1],
        network.biases[1],
    )
    nodes = [
        helper.make_node("Gemm", ["x", "t0", "t1"], ["sum"]),
        helper.make_node("Relu", ["sum"], ["hidden"]),
        helper.make_node("Gemm", ["hidden", "t2", "t3"], ["logits"]),
        helper.make_node("ArgMax", ["logits"], ["label"], axis=1, keepdims=0),
    ]
    graph = helper.make_graph(
        nodes,
        "student",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 3])],
        [helper.make_tensor_value_info("label", TensorProto.INT64, [None])],
        [numpy_helper.from_array(array, f"t{i}") for i, array in enumerate(arrays)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def inference(split: Split) -> None:
    network = fit_dense(split, (8,), Targets(split.train.y), Schedule(), seed=42)
    model, session = assemble("lorawan", Fit(network, "mlp:8"), split, 42), lean_session(network)
    for rows, calls, target in ((CALL_ROWS, 50, 5), (1, 5000, 3)):
        x = split.train.x[:rows]
        assert (model.predict(x) == session.run(["label"], {"x": x})[0]).mean() > 0.9999
        runners = {
            "edgewarden": lambda x=x: model.predict(x),
            "ONNX Runtime": lambda x=x: session.run(["label"], {"x": x}),
        }
        work = f"Student (8), {rows:,} row{'s' * (rows > 1)} through `Model.predict`"
        report_race(work, race(runners, 15, calls), target)


def main() -> None:
    warnings.simplefilter("ignore")  # scikit-learn warns that one epoch has not converged
    torch.set_num_threads(1)
    examples = paper_examples(find_sources(data_folder() / "lorawan/loed"), Intake(), seed=42)[0]
    whole = split_by_group(examples, 42, "device")
    train = whole.train.take(np.arange(EPOCH_ROWS) % len(whole.train))
    split = Split(train, whole.validation, whole.test, whole.method)
    with threadpool_limits(1):
        student_epoch(split)
        inference(split)
        teacher(split)


if __name__ == "__main__":
    main()
